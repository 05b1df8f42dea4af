"""What the page's charts show. Each draws losses against the margin, on the scale that the tables use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from featcost_plugin.phrases import compact, count
from featcost_plugin.report import details, money
from featcost_plugin.report.choices import TITLES, shown_plans
from featcost_plugin.report.drawing import Axis, Plot, Row, Rows, Spot, axis, calendar_axis
from featcost_plugin.report.standing import standing
from featcost_plugin.result import Report
from featcost_plugin.result.evidence import Evidence, Loss, ModelResult
from featcost_plugin.wording.losses import Scale, against_margin, worst

MAX_ROWS = 15
MAX_MARGINS = 3
"""An axis of losses ends here, so that one large loss does not squash the close calls."""

TONES = dict(zip(TITLES.values(), ("keep", "retire", "inconclusive"), strict=True))
"""The colour of each choice, in the chart and in the table."""


def _percent(share: float) -> str:
    """Format a tick as a percentage, with no needless zeros."""
    return f"{share * 100:,g}%"


@dataclass(frozen=True)
class _Ruler:
    """Places losses on one axis: on their scale if they share a margin, or else as shares of each one's."""

    scale: Scale | None
    margin: float

    @classmethod
    def of(cls, subjects: Sequence[Loss | ModelResult]) -> Self:
        """Return the ruler for these losses, or for those of these models. Each must have a margin."""
        margins = {replace(Scale.of(subject), digits=1).amount(subject.margin) for subject in subjects}
        if len(margins) > 1:
            return cls(None, 1)
        scale = Scale.of(subjects[0])
        return cls(scale, scale.value(subjects[0].margin) or 1)

    def place(self, subject: Loss | ModelResult, share: float | None) -> float | None:
        """Return where a share of the lift falls, given the loss or model whose margin it is held against."""
        return None if share is None else self.margin * share / (subject.margin or 1)

    def axis(self, values: Sequence[float | None], reach: float = 0) -> Axis:
        """Return an axis that shows the margin, `reach`, and as much of the values as is near them."""
        end = max(MAX_MARGINS * self.margin, reach)
        near = [min(max(value, -end), end) for value in values if value is not None]
        show: Callable[[float], str] = count if self.scale and self.scale.limit == "absolute" else _percent
        return axis(
            self.scale.title if self.scale else "Share of the margin used", [self.margin, *near], show
        )


def _can_draw(*losses: Loss) -> bool:
    """Return whether each loss has a bound, and some margin left to hold it against."""
    return all(loss.upper is not None and (loss.margin or 0) > 0 for loss in losses)


def saving_against_loss(report: Report) -> Plot | None:
    """Return the chart of what each choice, and each other set that was tested, saves and may lose."""
    choices = [choice for choice in shown_plans(report) if choice.saving.share is not None]
    sets = [(TITLES[choice.name], choice.changes, choice.saving.share, choice.losses) for choice in choices]
    sets += [
        ("", rung.changes, rung.saving, rung.losses)
        for rung in (report.retirement.ladder if report.retirement else [])
        if rung.saving
        and rung.losses
        and _can_draw(*rung.losses)
        and all(rung.changes != choice.changes for choice in choices)
    ]
    nearest = [worst(losses) for *_, losses in sets if losses]
    if report.command != "audit" or not (choices and nearest and _can_draw(*nearest)):
        return None
    ruler, spots = _Ruler.of(nearest), []
    total = (money.in_dollars(report) and report.totals.monthly_usd) or 0
    for label, changes, share, losses in reversed(sets):
        loss = worst(losses) if losses else None
        words = against_margin(loss) if loss else "no model is affected"
        bound = ruler.place(loss, loss.upper) if loss else 0
        tooltip = f"{label or details.describe_set(report, changes)}: {words}"
        spots.append(
            Spot((share or 0) * (total or 1), bound or 0, TONES.get(label, "unchecked"), tooltip, label)
        )
    x = axis(
        "Saving, USD a month" if total else "Saving, as a share of the total",
        [spot.x for spot in spots],
        (lambda usd: f"${usd:,g}" if usd < 1000 else f"${compact(usd)}") if total else _percent,
    )
    y = ruler.axis([spot.y for spot in spots], max((spot.y for spot in spots if spot.label), default=0))
    caption = "Each dot is the loss bound of one set of changes"
    caption += ", for the model nearest its margin." if len(report.models) > 1 else "."
    arrows = " An arrow is beyond the scale." * any(spot.y > y.high for spot in spots)
    key = [("unchecked", f"Other tested sets, listed under Evidence.{arrows}")]
    key *= any(not spot.label for spot in spots)
    return Plot("Saving against loss", caption, x, y, ruler.margin, spots, key)


def of_model(report: Report, model: ModelResult) -> list[Rows | Plot]:
    """Return one model's charts: the losses that decided, the plan's over time, and each view's alone."""
    return [
        *_verdicts(report, model),
        *_periods(report, model),
        *_alone(model, model.view_evidence, "view"),
        *_alone(model, model.column_evidence, "column"),
    ]


def _joint(report: Report, model: ModelResult) -> Iterator[tuple[str, Loss]]:
    """Yield the name of the checked set or of the plan, with the model's worst loss under it, if any."""
    name, losses = "The recommended plan", report.plan().losses
    if report.command == "check" and report.retirement and report.retirement.ladder:
        is_part = report.passed is False and not report.retirement.failed_losses
        name = "The part that could be tested" if is_part else "The checked set, together"
        losses = losses or report.retirement.ladder[0].losses
    if felt := [loss for loss in losses if loss.model == model.name and _can_draw(loss)]:
        yield name, worst(felt)


def _rows(title: str, caption: str, ruler: _Ruler, rows: Sequence[Row]) -> Rows:
    """Return a chart of the first of these rows, whose caption says if there are more."""
    shown = rows[:MAX_ROWS]
    cut = f" The first {MAX_ROWS} of {len(rows)} are drawn." * (len(rows) > MAX_ROWS)
    x = ruler.axis([end for row in shown for end in (row.low, row.high)])
    return Rows(title, caption + cut, x, ruler.margin, shown)


def _verdicts(report: Report, model: ModelResult) -> Iterator[Rows]:
    """Yield the chart of the interval of each loss that decided a verdict."""
    entries = [(name, loss, "retire" if loss.passed else "blocked") for name, loss in _joint(report, model)]
    on_top = report.retirement and model.felt(report.retirement.changes)
    for view in report.views:
        status = standing(report, view)
        if status.loss and status.word != "retire":
            name = f"Also without {view.name}" if on_top else f"Without {view.name} alone"
            losses = [loss for loss in view.losses or [status.loss] if loss.model == model.name]
            entries += [(name, loss, status.word) for loss in losses if _can_draw(loss)]
    if not entries:
        return
    ruler = _Ruler.of([loss for _, loss, _ in entries])
    rows = [
        Row(
            name,
            Scale.of(loss).cell(loss.upper),
            tone,
            *(ruler.place(loss, share) for share in (loss.share, loss.lower, loss.upper)),
        )
        for name, loss, tone in entries
    ]
    caption = (
        "The dot is the best estimate, and the figure is the loss bound, which must stay under the margin."
    )
    caption += " “Also” is on top of the plan's retirements and slower refreshes." * bool(on_top and rows[1:])
    yield _rows("The losses that decided", caption, ruler, rows)


def _periods(report: Report, model: ModelResult) -> Iterator[Plot]:
    """Yield the chart of the plan's loss in each period, on a calendar."""
    for name, loss in _joint(report, model):
        ruler, spots, key = _Ruler.of([loss]), [], []
        for tone, meaning, periods in (
            ("unchecked", "Trained on some entities, scored on the rest", loss.year_periods),
            ("keep", "Trained on the past, scored on what followed", loss.periods),
        ):
            key += [(tone, meaning)] * bool(periods)
            for period, share in periods.items():
                days = [date.fromisoformat(day).toordinal() for day in period.split(" to ")]
                tooltip = f"{period}: {Scale.of(loss).amount(share)}"
                if (place := ruler.place(loss, share)) is not None:
                    spots.append(Spot(days[0], place, tone, tooltip, until=days[-1]))
        if len({spot.x for spot in spots}) > 1:
            ends = min(spot.x for spot in spots), max(spot.until or 0 for spot in spots)
            x = calendar_axis(*(date.fromordinal(int(end)) for end in ends))
            caption = f"{name}. One period is noisy, and fails a set only when it is clearly past the margin."
            y = ruler.axis([spot.y for spot in spots], max(abs(spot.y) for spot in spots))
            yield Plot("Loss in each period", caption, x, y, ruler.margin, spots, key)


def _alone(model: ModelResult, evidence: Evidence | None, unit: str) -> Iterator[Rows]:
    """Yield the chart of what a retrained model loses without each view, or each column, by itself."""
    if not (evidence and evidence.units and model.margin and (lift := model.lift)):
        return
    ruler = _Ruler.of([model])
    rows = [
        Row(
            entry.name,
            Scale.of(model).cell(entry.drop.value and entry.drop.value / lift),
            "keep",
            *(
                ruler.place(model, end and end / lift)
                for end in (entry.drop.value, entry.drop.low, entry.drop.high)
            ),
        )
        for entry in sorted(evidence.units, key=lambda entry: -(entry.drop.value or 0))
    ]
    caption = f"With every other {unit} in place, on the validation rows. These estimates decided nothing."
    yield _rows(f"Each {unit} dropped alone", caption, ruler, rows)
