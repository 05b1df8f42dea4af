"""What the refits showed. A loss is positive where the model gets worse."""

import sys
from collections.abc import Iterable, Mapping
from datetime import timedelta
from math import inf
from typing import Literal

from pydantic import Field

from featcost_plugin.changes import ChangeSet, DropColumn, FeatureRef
from featcost_plugin.result.base import Number, Record
from featcost_plugin.result.cost import Saving
from featcost_plugin.result.saved_model import SavedModel

Test = Literal[
    "forward", "smaller", "year", "recent", "latest", "season", "ranking", "unpruned", "side", "suspicion"
]
Limit = Literal["lift", "error", "absolute"]
"""The part of a margin that allows least: the share of the lift, the growth of the error, or points."""

AS_DEPLOYED = "before it is retrained"  # ends the `variant` of such a model's loss


class Estimate(Record):
    value: Number
    low: Number
    """With `high`, a two-sided 95% interval."""
    high: Number
    spread: Number
    """The standard deviation over seeds."""


class Loss(Record):
    """What one retrained model loses without a set of views or columns, as shares of its lift."""

    model: str
    variant: str | None = None
    """Where the settings leave the model open, which of the other plausible ones this is."""
    deployed: bool = False
    """Whether it is what slower schedules alone cost the model as it is, with no view removed."""
    metric: str | None = None
    segment: str | None = None
    part: str = "test"
    """Or "valid", for a view that stays in a table too large to retrain in full once a view."""
    share: Number
    lower: Number
    """One-sided 95% bound."""
    upper: Number
    """The figure that decided: the highest of `tests`, and so at least a one-sided 95% bound."""
    margin: Number
    """What `upper` must stay under: the model's margin, less what earlier retirements spent."""
    spent: Number = None
    """What earlier retirements took off `margin`."""
    limit: Limit | None = None
    """Which limit set `margin`. None in a run of featcost 0.2.0 or earlier, which had no limit on error."""
    lift: Number = None
    """The whole model's lift, in the metric's unit. The shares here are of this."""
    error: Number = None
    """The whole model's distance from a perfect score, in the metric's unit."""
    needs: Number = None
    """The smallest `margin` setting at which this would pass."""
    decided_by: Test = "forward"
    tests: dict[Test, Number] = {}
    """Each figure that must stay under the margin. docs/method.md defines them."""
    points: Number
    """The loss in the metric's own unit."""
    periods: dict[str, Number] = {}
    year_share: Number = None
    """The loss over the last twelve months, each entity scored by models of the others."""
    year_lower: Number = None
    """Its one-sided 95% bound."""
    year_periods: dict[str, Number] = {}
    drifting: bool = False
    """Whether the latest period alone is clearly past the margin, which fails the set whatever the mean."""
    recent_share: Number = None
    """That loss in the last third of those months."""
    passed: bool

    @property
    def severity(self) -> tuple[bool, float]:
        """A sort key that ranks a failed loss above any that passed, and then by its share of its margin."""
        if self.upper is None or self.margin is None:
            return not self.passed, inf
        return not self.passed, self.upper / self.margin if self.margin > 0 else sys.float_info.max

    def as_error_growth(self, share: float | None) -> float | None:
        """Convert a share of the lift, such as `upper` or `margin`, to the growth of the model's error."""
        return share * self.lift / self.error if share is not None and self.lift and self.error else None


def change_set(views: Iterable[str], columns: Iterable[str], every_days: Mapping[str, float]) -> ChangeSet:
    """Read the changes of a plan from the three fields in which a result holds them."""
    schedules = {view: timedelta(days) for view, days in every_days.items()}
    return ChangeSet.of(views, map(FeatureRef.parse, columns), schedules)


class Rung(Record):
    """One plan that was tested, of those that were fixed before looking at test."""

    views: list[str]
    columns: list[str] = []
    every_days: dict[str, float] = {}
    saving: Number
    """As a share of the total cost."""
    losses: list[Loss] = []
    passed: bool | None = None
    """None where it was never tested."""

    @property
    def changes(self) -> ChangeSet:
        """The retired views, dropped columns and slower schedules of this candidate, as one set."""
        return change_set(self.views, self.columns, self.every_days)


class Offer(Record):
    """A plan that did not pass, and what it would take."""

    views: list[str]
    every_days: dict[str, float] = {}
    saving: Saving
    """With the trims that need no labels."""
    model: str
    """The one that stands in its way."""
    margin: float
    """The smallest margin at which it passes, as a share of the lift."""
    labels: Number = None
    """Or about this many times the labels, if it truly loses nothing. None where it measurably does."""

    @property
    def changes(self) -> ChangeSet:
        """The retired views and slower schedules of this plan, as one set."""
        return change_set(self.views, (), self.every_days)


class Confirmation(Record):
    """The plans that were tested, and the passing one that saves most."""

    views: list[str] = []
    columns: list[str] = []
    every_days: dict[str, float] = {}
    """The views that stay and may be this old."""
    saving: Saving = Saving()
    """Of the views and columns."""
    losses: list[Loss] = []
    ladder: list[Rung] = []
    offers: list[Offer] = []
    set_aside: list[str] = []
    """The views and columns that were not to blame for a failed check. It confirms none of them."""
    other_views: list[str] = []
    """In one owner's part of a report: the other owners' views that were tested, and go, with `views`."""

    @property
    def all_views(self) -> list[str]:
        """The whole set that was tested, whoever owns its views."""
        return sorted([*self.views, *self.other_views])

    @property
    def changes(self) -> ChangeSet:
        """The confirmed views of all owners, the dropped columns and the slower schedules, as one set."""
        return change_set(self.all_views, self.columns, self.every_days)

    @property
    def failed_losses(self) -> list[Loss]:
        """The losses that were past their margin, of every set that was tested."""
        return [loss for rung in self.ladder for loss in rung.losses if not loss.passed]

    def unread_by(self, models: Iterable["ModelResult"]) -> list[str]:
        """Return the confirmed views that none of these models reads."""
        return sorted({*self.all_views}.difference(*(model.views for model in models)))

    def unconfirmed(self, checked: Iterable[str]) -> list[str]:
        """Return the views and columns that a check named, or tested with those, and that did not pass."""
        asked = {*checked, *(name for rung in self.ladder for name in (*rung.views, *rung.columns))}
        cleared = {*self.views, *self.columns, *self.set_aside}
        return sorted(name for name in asked - cleared if FeatureRef.parse(name).view not in cleared)

    def confirms(self, checked: Iterable[str]) -> bool:
        """Return whether all the views and columns that a check named can go together."""
        return bool(self.views or self.columns) and not self.unconfirmed(checked)

    def all_set_aside(self) -> "Confirmation":
        """Return this result for a failed check: it keeps the tests, but confirms no view or column."""
        set_aside = [*self.set_aside, *self.views, *self.columns]
        return Confirmation(ladder=self.ladder, every_days=self.every_days, set_aside=set_aside)


class Exposure(Record):
    """What the deployed, not retrained, model loses on test, in the metric's unit."""

    frozen_week: Estimate | None = None
    frozen_month: Estimate | None = None
    missing: Estimate | None = None


class UnitEvidence(Record):
    """One view, or one `view:column`. Losses are on valid, in the metric's unit."""

    name: str
    drop: Estimate
    shuffle: Estimate
    shuffle_train: Estimate
    overfit: bool
    gain_share: Estimate | None
    """None where the learner has no trees to read it from."""
    splits: Estimate | None
    mutual_information: Estimate
    kept_share: Number
    """The share of seeds whose cut list holds it."""


class Family(Record):
    name: str
    declared: bool
    parts: list[list[str]]
    part_losses: list[Estimate]
    whole: Estimate
    interaction: Estimate
    """The whole's loss less the sum of the parts'."""
    summary: str = ""


class Selection(Record):
    """A list of units to keep, with its cost and its mean score on valid."""

    kept: list[str]
    cost: Number
    score: Number


class Cut(Record):
    """One step of an elimination."""

    dropped: list[str]
    kept: int
    loss: Number
    """Against the full model, on valid, in the metric's unit."""


class Elimination(Record):
    """Backward elimination, once at each seed."""

    tolerance: float
    cut_lists: list[list[str]]
    best_lists: list[list[str]]
    majority: list[str]
    distinct_lists: int
    frontier: list[Selection]
    """Cheapest first; each point scores better than all the cheaper ones."""
    within_budget: Selection | None = None
    """The best point of the frontier that `search.budget` allows."""
    chosen: Selection | None = None
    """The confirmed list, on the same scale as the frontier."""
    cost_today: Number = None
    """With nothing removed, on that scale."""
    paths: list[list[Cut]] = []
    """Each seed's steps, as the search scored them."""


class Evidence(Record):
    units: list[UnitEvidence]
    families: list[Family]
    elimination: Elimination
    agreement: dict[str, Number]
    """Spearman correlations of the rankings, keyed like `shuffle~drop`."""
    remarks: list[str] = []
    margin: Number = Field(None, exclude=True)
    """In the metric's unit, for wording the remarks."""


class Part(Record):
    rows: int
    first: str | None
    last: str | None


class Spent(Record):
    """The loss that earlier retirements cost a model, as shares of its lift."""

    share: float = 0.0
    slack: float = 0.0
    """How far its one-sided 95% upper bound lies above `share`."""
    by_scope: dict[tuple[str | None, str | None], "Spent"] = Field({}, exclude=True)
    """By metric and segment. `share` and `slack` are those of the worst."""

    def within(self, metric: str, segment: str | None) -> "Spent":
        """Return how much of one metric's margin earlier retirements used, on all rows or in one segment."""
        return self.by_scope.get((metric, segment), self)


class Suspicion(Record):
    """A pattern that may be a break or a leak, and that healthy data shows too. Plans pass both ways."""

    code: str
    views: list[str]
    """The views that it is about. Empty for a column of the labels."""
    text: str
    holds_view: bool = False
    """Whether it keeps those views from being judged."""
    vouch: list[str]
    """The entries of `vouch` that would settle it."""
    vouch_retires: list[str] = []
    """The further views that would be retired if this and the model's other suspicions were vouched for."""
    vouch_saving: Saving | None = None
    """What retiring those as well would save."""


class ModelResult(Record):
    name: str
    rows: int
    unlabelled_rows: int = 0
    feature_service: str | None = None
    views: list[str] = []
    """The views that it reads, directly or not."""
    columns: list[str] = []
    """The `view:column`s that it reads."""
    inputs: list[str] = []
    """The label columns that it was trained with: always, if `inputs` names them, or else in one variant."""
    task: str | None = None
    metric: str | None = None
    metrics: list[str] = []
    """`metric`, and the others that must pass too."""
    learner: str | None = None
    stand_in: bool = False
    """Whether a built-in learner did the judging, in place of the team's own model or estimator."""
    saved_model: SavedModel | None = None
    owner: str = ""
    variants: list[str] = []
    """The other plausible models that each plan had to pass for."""
    seeds: int | None = None
    splits: dict[str, Part] = {}
    origins: list[str] = []
    """The days on which the models that were scored on test were trained."""
    unseen_months: list[int] = []
    """The months of the year, from 1, that under a year of labels never reach."""
    coverage: dict[str, dict[str, Number]] = {}
    """View -> split -> the share of label rows that the join found values for."""
    valid_score: Number = None
    test_score: Number = None
    no_skill_score: Number = None
    """On test."""
    ranking_score: Number = None
    """Average precision over the last twelve months, where no metric is named and it may veto."""
    margin: Number = None
    """As a share of the lift."""
    limit: Limit | None = None
    """Which limit sets `margin`."""
    perfect_score: Number = None
    """On test. The model's error is its distance from this."""
    spent: Spent = Spent()
    problem: str | None = None
    """Why this model cannot be audited."""
    suspicions: list[Suspicion] = []
    notes: list[str] = []
    view_evidence: Evidence | None = None
    column_evidence: Evidence | None = None
    exposure: dict[str, Exposure] = {}

    @property
    def lift(self) -> float | None:
        """How much better than guessing it scores on test, in the metric's unit."""
        if self.test_score is None or self.no_skill_score is None:
            return None
        return abs(self.test_score - self.no_skill_score) or None

    @property
    def error(self) -> float | None:
        """How far it is from a perfect score on test, in the metric's unit."""
        if self.test_score is None or self.perfect_score is None:
            return None
        return abs(self.perfect_score - self.test_score)

    @property
    def features(self) -> frozenset[FeatureRef]:
        """The view columns that the model read, as references."""
        return frozenset(map(FeatureRef.parse, self.columns))

    def felt(self, changes: ChangeSet) -> ChangeSet:
        """Return those of the changes that reach this model."""
        views, features = {*self.views}, self.features
        return ChangeSet(
            change
            for change in changes
            if (change.feature in features if isinstance(change, DropColumn) else change.view in views)
        )
