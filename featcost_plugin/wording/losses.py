"""What a plan may cost a model, worded by the limit of its margin that decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isclose
from typing import Self

from featcost_plugin.phrases import count, percent
from featcost_plugin.result.evidence import Limit, Loss, ModelResult

MARGIN_ROUNDING = 0.06
"""The most by which rounding may misstate a margin, so that 0.25% never reads as 0.2%."""
_NO_LOSS = {"lift": "loses none of its lift", "error": "has no more error", "absolute": "loses nothing"}
_SPELLED = {"roc auc": "ROC AUC", "r2": "R²", "f1": "F1"}


@dataclass(frozen=True)
class Scale:
    """Words a loss, which results hold as a share of the lift, in the terms of one limit of the margin.

    One loss reads "0.3% of its lift", "4.1% more error" or "0.0027 in log loss".
    """

    limit: Limit
    metric: str
    lift: float | None = None
    error: float | None = None
    digits: int = 1
    """The decimals of a percentage."""

    @classmethod
    def of(cls, subject: Loss | ModelResult) -> Self:
        """Return the scale of the limit that binds this loss or model.

        It has the fewest decimals that show the margin much as it is, and tell a loss's bound from it.
        """
        limit = subject.limit or "lift"
        is_known = subject.lift and (subject.error or limit != "error")
        scale = cls(limit if is_known else "lift", metric_name(subject), subject.lift, subject.error)
        margin = 100 * (scale.value(subject.margin) or 0)
        upper = 100 * (scale.value(subject.upper) or 0) if isinstance(subject, Loss) else 0
        enough = (
            digits
            for digits in range(1, 5)
            if isclose(round(margin, digits), margin, rel_tol=MARGIN_ROUNDING)
            and (round(upper, digits) != round(margin, digits) or upper in (0, margin))
        )
        return replace(scale, digits=next(enough, 1))

    @property
    def verb(self) -> str:
        """The verb for a loss on this scale: models "have" more error, but "lose" lift or points."""
        return "have" if self.limit == "error" else "lose"

    @property
    def title(self) -> str:
        """The title of a chart's axis."""
        titles = {"lift": "Share of the lift lost", "error": "Growth of the error"}
        return titles.get(self.limit, f"Loss in {self.metric}")

    def value(self, share: float | None) -> float | None:
        """Convert a loss from a share of the lift over guessing to this scale: lift, error or points."""
        if share is None or self.limit == "lift" or not self.lift:
            return share
        return share * self.lift / (self.error if self.limit == "error" and self.error else 1)

    def figure(self, share: float | None) -> str:
        """Return the bare number, such as "4.1%"."""
        value = self.value(share)
        return count(value) if self.limit == "absolute" else percent(value, self.digits)

    def cell(self, share: float | None) -> str:
        """Return the number for a table, where a plain percentage is of the lift."""
        return self.figure(share) + " error" * (self.limit == "error" and share is not None)

    def bound(self, upper: float | None) -> str:
        """Return an upper bound for a table, with its unit. One at or below zero is no loss."""
        units = {"lift": "of lift", "error": "error", "absolute": self.metric}
        if upper is None or upper <= 0:
            return "unbounded" if upper is None else "none"
        return f"{'+' * (self.limit == 'error')}{self.figure(upper)} {units[self.limit]}"

    def amount(self, share: float | None) -> str:
        """Return the number with its unit, such as "4.1% more error"."""
        units = {"lift": "of its lift", "error": "more error", "absolute": f"in {self.metric}"}
        return f"{self.figure(share)} {units[self.limit]}"

    def loses(self, share: float | None, qualifier: str = "") -> str:
        """Return what follows a model's name, such as "has at most 4.1% more error"."""
        return " ".join(
            filter(None, ["has" if self.limit == "error" else "loses", qualifier, self.amount(share)])
        )

    def in_points(self, share: float | None) -> str:
        """Return ", or 0.0027 in log loss", to follow a percentage. Older reports do not hold the lift."""
        if share is None or not self.lift or self.limit == "absolute":
            return ""
        return f", or {count(share * self.lift)} in {self.metric}"


def metric_name(subject: Loss | ModelResult) -> str:
    """Return the metric as a reader would write it: "log loss" for `neg_log_loss`."""
    name = subject.metric or "score"
    name = name if ":" in name else name.removeprefix("neg_").replace("_", " ")
    return _SPELLED.get(name, name)


def is_lower_better(model: ModelResult) -> bool:
    """Return whether the model's metric is an error, which results hold negated."""
    return (model.metric or "").startswith("neg_")


def unnegated(model: ModelResult, score: float) -> float:
    """Return a stored score with the sign that its metric usually has."""
    return -score if is_lower_better(model) else score


def negligible_loss(model: ModelResult) -> float:
    """Return the loss, in the metric's unit, under which a report says that there is no difference."""
    return (model.margin or 0) * (model.lift or 0) / 4


def worst(losses: Sequence[Loss]) -> Loss:
    """Return the loss that uses most of its margin, of those that failed if any did."""
    return max(losses, key=lambda loss: loss.severity)


def who(loss: Loss) -> str:
    """Name the model that bears a loss, with its variant and segment."""
    return " ".join(filter(None, [loss.model, loss.variant, loss.segment and f"in segment {loss.segment}"]))


def is_part_spent(loss: Loss) -> bool:
    """Return whether earlier retirements took enough off a loss's margin for the figure to show it."""
    scale = Scale.of(loss)
    return scale.figure(loss.spent or 0) != scale.figure(0)


def margin_left(loss: Loss) -> str:
    """Word the margin that a loss had to stay under, such as "2.0%, or 0.0027 in log loss"."""
    scale = Scale.of(loss)
    after = " after earlier retirements" * is_part_spent(loss)
    return f"{scale.figure(loss.margin)}{after}{scale.in_points(loss.margin)}"


def model_margin(model: ModelResult) -> str:
    """Word a model's whole margin, such as "5.0% more error, or 0.0005 in R²"."""
    scale = Scale.of(model)
    return scale.amount(model.margin) + scale.in_points(model.margin)


def deciding_figure(loss: Loss) -> str:
    """Word the test that decided a loss, to follow the model's name."""
    if loss.upper is None:
        return "has a loss that cannot be bounded"
    scale, periods = Scale.of(loss), loss.year_periods
    worst_period = max(periods, key=lambda name: periods[name] or 0, default="")
    up_to, at_least = f"{scale.verb} up to {scale.amount(loss.upper)}", scale.loses(loss.upper, "at least")
    return {
        "forward": f"may {up_to}",
        "smaller": f"{scale.loses(loss.upper)} beyond what a smaller set costs it",
        "year": f"may {up_to} once earlier months are scored too",
        "recent": f"has been losing more of late, and may now {up_to}",
        "latest": f"{at_least} in the latest period, {next(reversed(periods), '')}",
        "season": f"{scale.loses(2 * loss.upper, 'at least')} in one period, where twice the margin is "
        f"allowed, and most in {worst_period}",
        "ranking": "clearly loses more than its margin in how well it ranks the cases",
        "unpruned": f"{at_least} when its trees are grown whole",
        "side": f"may {up_to} on the labels to one side of a suspicion",
        "suspicion": f"{scale.loses(loss.upper)} once a suspicion is allowed for",
    }[loss.decided_by]


def against_margin(loss: Loss) -> str:
    """Say who loses what, against which margin. An older report may not hold the figure that decided."""
    figure, scale = deciding_figure(loss), Scale.of(loss)
    if not loss.tests and loss.drifting:
        period, share = [*loss.periods.items()][-1]
        figure = f"{scale.loses(share)} in the latest period, {period}"
    elif not loss.passed and None not in (loss.upper, loss.margin) and (loss.upper or 0) < (loss.margin or 0):
        figure = "lost too much when it was retrained on the latest labels"
    elif loss.passed and (loss.upper or 0) <= 0:
        figure = _NO_LOSS[scale.limit]
    return f"{who(loss)} {figure}, against a margin of {margin_left(loss)}"


def before_and_after(model: ModelResult, loss: Loss) -> str:
    """Give a model's score today and its bound after the plan, if the loss is of its metric on all rows."""
    is_overall = not loss.segment and not loss.variant and loss.metric in (None, model.metric)
    if not is_overall or loss.upper is None or model.lift is None or model.test_score is None:
        return ""
    scores = [model.test_score, model.test_score - max(loss.upper, 0) * model.lift, model.no_skill_score or 0]
    today, after, guess = _told_apart([unnegated(model, score) for score in scores])
    limit = "at most" if is_lower_better(model) else "at least"
    return f" Its {metric_name(model)} is {today} today and {limit} {after} after; guessing scores {guess}."


def _told_apart(scores: Sequence[float]) -> list[str]:
    """Format scores with the fewest digits that tell the first two apart."""
    digits = range(3, 7) if abs(scores[0]) < 10 else range(4)
    enough = next((n for n in digits if round(scores[0], n) != round(scores[1], n)), digits[0])
    return [f"{score:z,.{enough}f}" for score in scores]
