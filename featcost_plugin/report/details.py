"""The folded part of a report: each view's price and evidence, and each model's."""

from itertools import groupby

from featcost_plugin.changes import ChangeSet, FeatureRef
from featcost_plugin.phrases import count, how_often, listing, percent, plural, points, rate, size, usd
from featcost_plugin.report import money, trims
from featcost_plugin.report.blocks import Section, TextTable
from featcost_plugin.report.standing import standing
from featcost_plugin.result import Confirmation, Report, ViewResult
from featcost_plugin.result.cost import Charge, Cost, Stops
from featcost_plugin.result.evidence import Estimate, Evidence, Exposure, ModelResult, UnitEvidence
from featcost_plugin.wording.losses import (
    Scale,
    against_margin,
    metric_name,
    model_margin,
    negligible_loss,
    unnegated,
    who,
    worst,
)

_RESULTS = {True: "passed", False: "failed", None: "not tested"}
_BYTES = {"TB": (1e12, "TB"), "GB-months": (1e9, "GB a month")}
_ENDS_WITH: dict[Stops, str] = {
    "materialization": "materialization stops",
    "removal": "the view is removed",
    "upstream": "you stop the job that computes it",
    "cleanup": "you delete its online data",
    "never": "never: it is fixed",
}
_SPLIT = "The total is billed or declared. The items are estimates, at rates scaled to add up to it."
_ALONE = (
    "Each loss is for that one change, on the scale of the loss bound, and decided nothing. Dropped is for a "
    "retrained model, on earlier labels than the verdict's. The others are for today's model, which may lean "
    "on what retraining can replace. A negative loss is a gain. An unclear loss may be chance: its 95% "
    "interval includes 0."
)


def view_details(report: Report, view: ViewResult) -> list[Section]:
    """Return the sections on one view: what decided, its trims, its price and its part in each model."""
    alone = [
        {"Model": model.name, **_importance(model, unit)}
        for model in report.models
        for unit in (model.view_evidence.units if model.view_evidence else [])
        if unit.name == view.name
    ]
    sections = [
        Section("What decided", [*_losses(report, view), *_record(report, view)]),
        Section("Trims", [trims.advice(report, view.name, trim) for trim in report.trims_of(view)]),
        _charges(report, view.cost),
        price_figures(report, view.cost),
        _figures("If only this view changes", alone, [_ALONE]),
    ]
    return [section for section in sections if section]


def _figures(title: str, rows: list[dict[str, str]], lines: list[str]) -> Section:
    """Return a section with a table of named rows of figures, or an empty one if there are no rows."""
    return Section(title, lines, [TextTable.of(rows, range(1, len(rows[0])))]) if rows else Section(title)


def _losses(report: Report, view: ViewResult) -> list[str]:
    """Give each model's loss behind a view's verdict, with the set of changes that it was measured for."""
    if not (deciding := standing(report, view).loss):
        return []
    plan, lines = report.retirement or Confirmation(), []
    losses = {loss.model: loss for loss in [*view.losses, deciding]}
    for model in (model for model in report.models if model.name in losses):
        loss, felt = losses[model.name], model.felt(plan.changes)
        tested = describe_set(report, ChangeSet(change for change in felt if change.view != view.name))
        changes = f"Without it, on top of {tested}" if tested else "Without it alone"
        # The reason for `keep` quotes the test that showed a loss, which may not be this estimate's.
        estimate = f" The best estimate is {Scale.of(loss).figure(loss.share)}." * (view.verdict != "keep")
        lines.append(f"{changes}, {against_margin(loss)}.{estimate}")
        unslowed = [
            loss
            for rung in plan.ladder
            if view.verdict == "retire"
            and felt.schedules
            and model.felt(rung.changes) == ChangeSet.of(felt.views)
            for loss in rung.losses
            if loss.model == model.name
        ]
        if unslowed:
            lines.append(f"With every schedule as it is today, {against_margin(worst(unslowed))}.")
    return lines


def _record(report: Report, view: ViewResult) -> list[str]:
    """Give the reads that were counted of a view, and its verdicts and cost over the recorded runs."""
    lines = []
    if reads := view.reads:
        unexplained = f", {count(reads.unexplained)} of them unexplained" if reads.unexplained else ""
        gaps = "" if reads.covered else " The record has gaps, so there may have been more."
        lines.append(f"Reads in {count(reads.days)} days: {count(reads.count)}{unexplained}.{gaps}")
    points = report.timeline.trends.get(view.name, []) if report.timeline else []
    if len(points) > 1 and report.totals.objective != "given":
        judged = groupby((point for point in points if point.verdict), lambda point: point.verdict)
        spells = [f"{verdict} from run {next(runs).run}" for verdict, runs in judged]
        first, last = (money.amount(report, getattr(points[n], report.totals.objective)) for n in (0, -1))
        lines += [f"Its verdicts: {', then '.join(spells)}."] * bool(spells)
        lines += [f"{money.unit(report)}: {first} on {points[0].at:%Y-%m-%d}, and {last} now."] * (
            first != last
        )
    return lines


def describe_set(report: Report, changes: ChangeSet, most: int = 6) -> str:
    """Name a set of changes, as in "retiring a and b, and refreshing c every 7 days"."""
    days = {name: age.total_seconds() / 86400 for name, age in changes.schedules.items()}
    parts = {
        "retiring": changes.views,
        "dropping": [*map(str, changes.columns)],
        "refreshing": [f"{name} {how_often(age)}" for name, age in trims.scheduled(report, days).items()],
    }
    return ", and ".join(f"{verb} {listing(names, most)}" for verb, names in parts.items() if names)


def _quantity_and_rate(charge: Charge) -> str:
    """Word a charge as a product, with its quantity in plain units: "2,959 rows × $98.43 per million"."""
    quantity, price = charge.quantity, rate(charge.rate)
    if charge.unit == "month":
        return "flat"
    if charge.unit in _BYTES:
        scale, per = _BYTES[charge.unit]
        return f"{size(quantity and quantity * scale)} × {price} per {per}"
    if (things := charge.unit.removeprefix("million ")) != charge.unit:
        size_of_one, _, requests = things.rpartition(" ")
        named = f"{requests} of {size_of_one}" if size_of_one else things
        return f"{count(quantity and quantity * 1e6)} {named} × {price} per million"
    return f"{count(quantity)} {charge.unit} × {price} per {charge.unit.removesuffix('s')}"


def _charges(report: Report, cost: Cost) -> Section:
    """Return the table of a view's monthly charges, each as quantity × rate."""
    rows = [
        {
            "Item": charge.item,
            "USD": usd(charge.usd),
            "Quantity × rate": _quantity_and_rate(charge),
            "Basis": "measured or declared" if charge.basis == "measured" else charge.basis,
            "Ends when": _ENDS_WITH[charge.stops],
        }
        for charge in cost.charges
    ]
    title = "What a month of it costs" + ", at default rates" * money.at_default_rates(report)
    is_split = cost.basis.get("monthly_usd") == "measured" and any(
        charge.basis != "measured" for charge in cost.charges
    )
    return Section(title, [_SPLIT] * is_split, [TextTable.of(rows, right=[1])])


def price_figures(report: Report, cost: Cost) -> Section:
    """Return the table of the work and the sizes behind a view's price, each with its basis."""
    basis, cost, is_batch = money.bases(cost), money.with_average_run(cost), cost.cost_model == "batch"
    figures = [
        ("rows_scanned", "Rows in an average run", count, is_batch),
        ("runs_per_month", "Runs a month", count, is_batch),
        ("rows_per_month", "Rows a month" if is_batch else "Events a month", count, True),
        ("entities_held", "Entities held online", count, True),
        ("bytes_per_entity", "Online size, for each entity", size, True),
        ("state_bytes", "Streaming state, for all entities", size, not is_batch),
    ]
    rows = [
        {"Figure": label, "Value": show(value), "Basis": basis.get(field, "")}
        for field, label, show, applies in figures
        if applies and (value := getattr(cost, field))
    ]
    lines, unit = [], "" if money.in_dollars(report) else " rows"
    if (other := cost.alternative) and cost.rows_per_month:
        amount = money.amount(report, getattr(other, report.totals.objective, None))
        lines.append(f"As {other.cost_model}, it would cost {amount}{unit} a month.")
    if (runs := cost.break_even_runs_per_month) is not None:
        lines.append(
            f"Counted in{unit or ' dollars'}, streaming is cheaper above {count(runs)} runs a month."
        )
    return Section(f"Its work, as {cost.cost_model}", lines, [TextTable.of(rows, right=[1])])


def model_facts(model: ModelResult) -> list[str]:
    """Describe how a model was trained and scored, and its margin."""
    lines = [f"It has {plural(model.rows, 'label row')}."]
    if model.unlabelled_rows:
        lines.append(f"{model.unlabelled_rows:,} more have no label.")
    if model.learner:
        lines.append(f"Its {model.task} task was learned by {model.learner}.")
    if model.test_score is not None and model.no_skill_score is not None:
        score, guess = (points(unnegated(model, x)) for x in (model.test_score, model.no_skill_score))
        test = model.splits.get("test")
        dates = f", from {test.first} to {test.last}," if test and test.first else ""
        lines.append(
            f"Its {metric_name(model)} on the test rows{dates} is {score}, and guessing scores {guess}. "
            "The gap is its lift."
        )
    if model.margin is not None:
        lines.append(f"Its margin is {model_margin(model)}.")
    if model.spent.share:
        lines.append(f"Earlier retirements spent {Scale.of(model).amount(model.spent.share)}.")
    if model.inputs:
        lines.append(f"It also got the label columns {listing(model.inputs)}.")
    if model.variants:
        lines.append(f"Each set also had to pass for the model {'; '.join(model.variants)}.")
    return lines


def _harm(model: ModelResult, loss: Estimate | None) -> str:
    """Format a loss in the metric's unit on the model's scale, and mark one that may be chance."""
    if not loss or loss.value is None or not model.lift:
        return "-"
    is_unclear = loss.value >= negligible_loss(model) and (loss.low or 0) < 0
    return Scale.of(model).cell(loss.value / model.lift) + " (unclear)" * is_unclear


def _importance(model: ModelResult, unit: UnitEvidence) -> dict[str, str]:
    """Return the cells of what a model loses if only this view or column changes."""
    cells = {"Dropped": _harm(model, unit.drop), "Shuffled": _harm(model, unit.shuffle)}
    if not FeatureRef.parse(unit.name).column:
        exposure = model.exposure.get(unit.name, Exposure())
        cells["Frozen a month"] = _harm(model, exposure.frozen_month)
        cells["Missing"] = _harm(model, exposure.missing)
        covered = model.coverage.get(unit.name, {}).get("test")
        cells["Test rows covered"] = "-" if covered is None else percent(covered)
    return cells


def model_details(model: ModelResult) -> list[Section]:
    """Return the tables of one model's evidence, by view and by column."""

    def section(unit: str, evidence: Evidence) -> Section:
        rows = [{unit: entry.name, **_importance(model, entry)} for entry in evidence.units]
        families = [family.summary for family in evidence.families if family.summary]
        return _figures(f"Evidence by {unit.lower()}", rows, [_ALONE, *families, *evidence.remarks])

    by_unit = {"View": model.view_evidence, "Column": model.column_evidence}
    return [section(unit, evidence) for unit, evidence in by_unit.items() if evidence and evidence.units]


def tested_sets(report: Report) -> Section:
    """Return the table of the candidate sets, each with its saving, its worst loss and its result."""
    rows = []
    for confirmation in filter(None, (report.retirement, report.column_advice)):
        for rung in sorted(confirmation.ladder, key=lambda rung: rung.saving or 0):
            loss = worst(rung.losses) if rung.losses else None
            words = describe_set(report, rung.changes, most=12)
            rows.append(
                {
                    "Set": words[:1].upper() + words[1:],
                    "Saves": percent(rung.saving),
                    "Loss bound": Scale.of(loss).cell(loss.upper) if loss else "-",
                    "Margin": Scale.of(loss).cell(loss.margin) if loss else "-",
                    "Model": who(loss) if loss else "-",
                    "Result": _RESULTS[rung.passed],
                }
            )
    return Section("The sets that were tested", tables=[TextTable.of(rows, right=[1, 2, 3])])
