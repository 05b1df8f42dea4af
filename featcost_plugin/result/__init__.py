"""The one versioned result that every format renders."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import computed_field

from featcost_plugin.result.base import Record
from featcost_plugin.result.choices import Choice, ChoiceName, bolder, no_redeploy, recommended
from featcost_plugin.result.cost import Cost, Saving, Totals, Trim, UpstreamJob
from featcost_plugin.result.evidence import Confirmation, Loss, ModelResult
from featcost_plugin.result.lifecycle import Reads, StandingWord, Timeline, Verdict, ViewKind
from featcost_plugin.result.stored import migrated

__all__ = ["Alarm", "Choice", "Confirmation", "Fingerprints", "Report", "Service", "ViewResult"]


class ViewResult(Record):
    """One view's verdict, price and trims."""

    name: str
    verdict: Verdict | None = None
    reason: str | None = None
    reason_code: str | None = None
    """A stable word for the reason."""
    kind: ViewKind = "batch"
    owner: str = ""
    description: str = ""
    consumers: list[str] = []
    cost: Cost = Cost()
    saving: Saving = Saving()
    """Of removing this view alone, with the views computed from it."""
    loss: Loss | None = None
    """The worst loss behind the verdict: of the `retire` set, plus this view where it is not in that set."""
    losses: list[Loss] = []
    """Each model's own loss without that same set, in its worst segment."""
    trims: list[Trim] = []
    reads: Reads | None = None
    jobs: list[UpstreamJob] = []
    """The upstream jobs that it needs, starting with those that write its source."""

    @property
    def advised_trims(self) -> list[Trim]:
        """The trims that save enough to be worth anyone's time."""
        return [trim for trim in self.trims if not trim.minor]


class Service(Record):
    """A feature service of the registry."""

    name: str
    owner: str = ""
    views: list[str] = []
    """The views that it reads, directly or not."""


class Alarm(Record):
    """Something that is wrong in production now."""

    code: str
    """A stable word for what is wrong."""
    view: str
    text: str


class Skipped(Record):
    """Files or folders that the search for readers did not read."""

    reason: Literal["binary", "too_large", "ignored"]
    """`ignored` is for what git ignores, installed packages and links to folders."""
    count: int
    paths: list[str]
    """The first of them, relative to the repo."""


class Fingerprints(Record):
    """Digests of what a run was given, by which the next run tells what changed."""

    registry: str = ""
    data: str = ""
    settings: str = ""
    release: str = ""
    """Of featcost. Another release may take the digests another way."""
    each_setting: dict[str, str] = {}
    """Keyed by its place in `featcost.yaml`, such as `models.churn.margin` or `views.clicks`."""


class Report(Record):
    """The result of `price`, `audit` or `check`."""

    format_version: Literal[1] = 1
    command: Literal["price", "audit", "check"]
    project: str
    as_of: datetime | None = None
    """The time that was asked for with `--as-of`."""
    data_until: datetime | None = None
    """The time of the newest label row."""
    checked: list[str] = []
    """The views and `view:column`s that a `check` named."""
    what_if: str | None = None
    """Why this run is no evidence for the plan, the loss budget or later reports. None for a real run."""
    overrides: dict[str, str] | None = None
    """The settings that departed from `featcost.yaml`, each with a digest. None where not recorded."""
    owner: str | None = None
    """Whose part of the report this is. None for the whole of it."""
    has_settings: bool = True
    """Whether the repo has a `featcost.yaml`."""
    models: list[ModelResult] = []
    services: list[Service] = []
    views: list[ViewResult]
    """Sorted by saving, largest first."""
    totals: Totals = Totals()
    saving: Saving = Saving()
    """Of the retirements and the trims together."""
    saving_without_redeploy: Saving | None = None
    """The part of `saving` that needs no model to be retrained. None in a run of 0.2.0 or earlier."""
    retirement: Confirmation | None = None
    """Every `retire` view and slower schedule, and what they lose together. None in a price list."""
    column_advice: Confirmation | None = None
    notes: list[str] = []
    alarms: list[str] = []
    """What is wrong in production now."""
    alarm_details: list[Alarm] = []
    """The same alarms, each with its code and its view."""
    skipped: list[Skipped] = []
    """What the search for readers left out."""
    fingerprints: Fingerprints = Fingerprints()
    timeline: Timeline | None = None

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **options: Any) -> Self:
        """Read a stored report, whichever release wrote it."""
        return cls.model_validate(migrated(json_data), **options)

    @property
    def unconfirmed(self) -> list[str]:
        """The views and columns that a `check` named, or that go with those, and that did not pass."""
        return (
            (self.retirement or Confirmation()).unconfirmed(self.checked) if self.command == "check" else []
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        """Whether all that a `check` named can go together. None for other commands."""
        return (self.retirement or Confirmation()).confirms(self.checked) if self.command == "check" else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def standings(self) -> dict[str, StandingWord | None]:
        """The word that every format shows for each view: its verdict, or else `planned` where an earlier
        run's `retire` still stands, or `unchecked` where a check passed it over."""
        return {view.name: self.standing_of(view) for view in self.views}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def plans(self) -> list[Choice]:
        """The choices, the most careful first: `no_redeploy`, `recommended` and, where a plan that saves more
        came near to passing, `bolder`. A price list has only the first, and a failed check has none."""
        if self.passed is False:
            return []
        retirement, free = self.retirement or Confirmation(), self.saving_without_redeploy
        offered = [
            free and no_redeploy(retirement, self.models, free),
            self.command != "price" and recommended(retirement, self.column_advice, self.models, self.saving),
            self.command == "audit" and bolder(retirement, self.models, self.saving),
        ]
        return [choice for choice in offered if choice]

    @property
    def shown_models(self) -> list[ModelResult]:
        """The models to speak of: all, or in an owner's part those that are theirs or read its views.

        One that could not be audited may list no views, and so is always shown.
        """
        names = {view.name for view in self.views}
        return [
            model
            for model in self.models
            if self.owner in (None, model.owner) or not model.views or names.intersection(model.views)
        ]

    def plan(self, name: ChoiceName = "recommended") -> Choice:
        """Return the choice of this name, or an empty one if the report does not offer it."""
        return next((choice for choice in self.plans if choice.name == name), Choice(name=name))

    def trims_of(self, view: ViewResult) -> list[Trim]:
        """Return a view's advised trims, with the columns that 0.1.0 stored only as `column_advice`."""
        advised = self.column_advice.changes.columns if self.column_advice else []
        columns = [feature.column for feature in advised if feature.view == view.name]
        if columns and all(trim.kind != "columns" for trim in view.trims):
            return [*view.advised_trims, Trim(kind="columns", columns=columns, needs_redeploy=True)]
        return view.advised_trims

    def standing_of(self, view: ViewResult) -> StandingWord | None:
        """Return the word that every format shows for this view."""
        planned = self.timeline.planned if self.timeline and not self.what_if else {}
        if view.name in planned and view.verdict != "retire":
            return "planned"
        return view.verdict or ("unchecked" if self.command == "check" else None)

    @property
    def findings(self) -> set[str]:
        """The verdicts that occur, and `change` and `alarm` where there are any."""
        news = {"change": self.timeline and self.timeline.changes, "alarm": self.alarms}
        return {view.verdict for view in self.views if view.verdict} | {kind for kind in news if news[kind]}

    def to_dict(self) -> dict[str, Any]:
        """Return the report as the plain values of its JSON."""
        return self.model_dump(mode="json")
