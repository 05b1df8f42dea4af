"""The steps that retire or trim each view, and how far they have got."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from featcost_plugin.phrases import grouped
from featcost_plugin.result.base import Number, Record
from featcost_plugin.result.cost import Trim

Stage = Literal["confirmed", "replaced", "redeployed", "unread", "stopped", "disabled", "removed"]
TrimStage = Literal["rescheduled", "incremental", "dropped", "merged"]


class Step(Record):
    reaches: Stage | TrimStage
    done: bool
    action: str
    edit: str | None = None
    undo: str
    sentences: list[str] = Field([], exclude=True)
    """`action`, a sentence at a time, so that what several views share can be told once."""
    snippets: list[tuple[str, str]] = Field([], exclude=True)
    """`edit`, a piece of code at a time, each after the line that says where it goes."""


def by_place(snippets: Iterable[tuple[str, str]]) -> list[str]:
    """Join pieces of code under the lines that say where they go, with each piece and each line once."""
    groups = grouped(dict.fromkeys(snippets))
    return ["\n".join(filter(None, [place, *pieces])) for place, pieces in groups.items()]


class Realised(Record):
    """A month's saving, as priced when the views were confirmed. It is expected, and may not be seen yet."""

    rows_per_month: Number = None
    monthly_usd: Number = None


class ViewPlan(Record):
    name: str
    owner: str
    run: int | None
    """The run that confirmed it. None for a view that is declared unread, and that no run has seen."""
    declared_unread: bool = False
    """Whether it is in the plan on its owner's word alone."""
    stage: Stage
    steps: list[Step]
    hold: str | None = None
    """Why the next step must wait."""

    @property
    def next_step(self) -> Step | None:
        """The first step that is not done, or None once the view is removed."""
        return next((step for step in self.steps if not step.done and self.stage != "removed"), None)


class TrimPlan(Record):
    name: str
    """The view's."""
    owner: str
    run: int
    trim: Trim
    steps: list[Step] = []
    done: bool = False

    @property
    def next_step(self) -> Step | None:
        """The first step that is not done, or None once the trim is made."""
        return next((step for step in self.steps if not step.done and not self.done), None)

    @property
    def dropped(self) -> list[str]:
        """Each `view:column` that the trim drops."""
        return [f"{self.name}:{column}" for column in self.trim.columns if self.trim.kind == "columns"]


class Scheduled(Record):
    every_days: float | None
    """None for the views that go on as they do now, at no schedule that is known."""
    views: list[str]
    materialize: str


class Plan(Record):
    format_version: Literal[1] = 1
    project: str
    run: int | None
    """The latest run. None before the first audit."""
    views: list[ViewPlan]
    """A view comes before those that it is computed from."""
    realised: Realised
    expected: Realised
    """Once every step is done."""
    seen_usd: Number = None
    """The dollars a month that a later bill or job history shows to be saved. None until one does."""
    materialize: str | None
    """The command for the views that must still run. None where there are none."""
    alarms: list[str]
    notes: list[str]
    owner: str | None = None
    """Whose part of the plan this is. None for the whole."""
    trims: list[TrimPlan] = []
    """Those that need no redeploy come first. `realised` and `expected` leave them out."""
    schedules: list[Scheduled] = []
    """`materialize`, split by how often the views are to run. Empty where that makes no difference."""


class ManualEdit(Record):
    """An edit that the user must make, because the patch cannot."""

    text: str
    code: str = ""


class Patch(Record):
    """The edits of the plan's next step."""

    root: str
    """The folder that the diff's paths start from."""
    stage: Stage | TrimStage | None
    """What the step reaches. None where no view can take one now."""
    views: list[str]
    diff: bytes = b""
    by_hand: list[ManualEdit] = []
