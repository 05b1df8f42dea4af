"""The table of choices: what each plan saves, which models it retrains, and what each of them may lose."""

from collections.abc import Iterator

from featcost_plugin.phrases import count, how_often, listing, percent_up
from featcost_plugin.report import money, trims
from featcost_plugin.report.blocks import Section, TextTable
from featcost_plugin.result import Choice, Report
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.wording.losses import Scale, against_margin, before_and_after, is_part_spent

MAX_MODELS = 3
"""A plan's other models are nearer to no loss than these, and share one row."""
TITLES = {"no_redeploy": "No redeploy", "recommended": "Recommended", "bolder": "Bolder"}
_LIMITS = {
    "lift": "Lift: the model's gain over guessing.",
    "error": "Error: its distance from a perfect score, shown where the limit on that is the tighter one.",
}
_HEADER = ["Plan", "Saving", "Retires", "Model", "Retrain", "Loss", "Margin"]


def shown_plans(report: Report) -> list[Choice]:
    """Return the plans that a reader has to choose between, or none if no plan changes anything.

    An owner's report has none: its savings are that owner's part, and its plans are the whole project's.
    """
    plans = [] if report.owner or report.command == "price" else report.plans
    if not any(plan.changes or plan.saving.share for plan in plans):
        return []
    needs_redeploy = report.command == "audit" and report.plan().redeploys
    return [plan for plan in plans if plan.name != "no_redeploy" or needs_redeploy]


def choices_table(report: Report) -> TextTable:
    """Return the table of plans, with a row for each model that a plan affects."""
    rows = []
    for plan in shown_plans(report):
        title = "Checked" if report.command == "check" else TITLES[plan.name]
        about = [title, money.cell(report, plan.saving), str(len(plan.views))]
        for position, cells in enumerate([*_model_cells(plan)] or [["-", "no", "-", "-"]]):
            rows.append([*([""] * len(about) if position else about), *cells])
    return TextTable(_HEADER, rows, right=[1, 2, 5, 6], can_narrow=False)


def _model_cells(plan: Choice) -> Iterator[list[str]]:
    """Yield the name, the need to retrain, the loss bound and the margin of each model under a plan."""
    losses = {loss.model: loss for loss in plan.losses}
    models = [*dict.fromkeys([*losses, *plan.redeploys])]
    rest = models[MAX_MODELS:] if models[MAX_MODELS + 1 :] else []
    for model in models[: len(models) - len(rest)]:
        cells = ["-", "-"]
        if loss := losses.get(model):
            scale = Scale.of(loss)
            cells = [scale.bound(loss.upper), scale.figure(loss.margin) + " left" * is_part_spent(loss)]
        yield [model, "yes" if model in plan.redeploys else "no", *cells]
    if rest:
        yield [f"{len(rest)} more", str(sum(model in plan.redeploys for model in rest)), "less", "-"]


def choices_notes(report: Report) -> list[str]:
    """Return the sentences under the table: how to read a loss, and what the bolder plan does and needs."""
    plans = shown_plans(report)
    losses = [loss for plan in plans for loss in plan.losses]
    limits = {Scale.of(loss).limit for loss in losses}
    terms = "".join(f" {meaning}" for limit, meaning in _LIMITS.items() if limit in limits)
    spent = " Earlier retirements used a part of the margin." * any(map(is_part_spent, losses))
    legend = f"Loss: a whole plan's 95% upper bound.{terms}{spent}"
    return [*[legend] * bool(losses), *(_bolder(report, plan) for plan in plans if not plan.confirmed)]


def _bolder(report: Report, plan: Choice) -> str:
    """Say how the bolder plan differs from the recommended one, and what would confirm it."""
    base = report.plan()
    slower, slower_now = (trims.scheduled(report, choice.every_days) for choice in (plan, base))
    differences = {
        "also retires" if {*plan.views} & {*base.views} else "retires": [
            name for name in plan.views if name not in base.views
        ],
        "refreshes": [
            f"{name} {how_often(days)}" for name, days in slower.items() if days > slower_now.get(name, 0)
        ],
        "keeps": [name for name in base.views if name not in plan.views],
        "gives up slowing": [
            name for name, days in slower_now.items() if name not in plan.views and days > slower.get(name, 0)
        ],
    }
    parts = [f"{verb} {listing(names, 2)}" for verb, names in differences.items() if names]
    parts += ["drops no column that a model reads"] * bool(base.columns)
    failing = listing([loss.model for loss in plan.losses if not loss.passed], 3)
    worst = plan.losses[0]
    allowing = f" (for {Scale.of(worst).amount(worst.upper)})" * (Scale.of(worst).limit != "lift")
    labels = f" or, if it loses nothing, about {count(round(plan.labels or 0, 1))} times the labels"
    return (
        f"Bolder {'; '.join(parts)}. It is not confirmed: {failing} would need "
        f"`margin: {percent_up(plan.margin or 0)}`{allowing}{labels * bool(plan.labels)}."
    )


def risks(report: Report) -> Section:
    """Return the section on what each model may lose. An owner's own sections say that instead."""
    models = [model for loss in report.plan().losses for model in report.models if model.name == loss.model]
    lines = [line for model in models for line in model_risks(report, model)]
    return Section("Risk", [] if report.owner else lines)


def model_risks(report: Report, model: ModelResult) -> Iterator[str]:
    """Say what a model may lose under the whole plan, and by the slower refreshes until it is retrained."""
    plan = report.plan()
    retrained = " and once retrained" * (model.name in plan.redeploys)
    for loss in plan.losses:
        if loss.model == model.name:
            scores = before_and_after(model, loss)
            yield f"With all the plan's changes{retrained}, {against_margin(loss)}.{scores}"
    for loss in report.plan("no_redeploy").losses:
        if loss.model == model.name and loss.deployed:
            yield f"With only the slower refreshes, {against_margin(loss)}."
