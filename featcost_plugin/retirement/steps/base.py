"""What every step of the plan can tell: whether it is done, its edits, and what to say."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from featcost_plugin.result.plan import Stage, TrimStage
from featcost_plugin.retirement.context import PlanContext
from featcost_plugin.retirement.editing.edits import Edit
from featcost_plugin.retirement.editing.snippets import Snippet


@dataclass(frozen=True)
class PlanStep(ABC):
    """One step of a retirement or a trim, which takes it to the stage that `reaches` names."""

    context: PlanContext

    reaches: ClassVar[Stage | TrimStage]
    undo: ClassVar[str]

    @abstractmethod
    def done(self) -> bool:
        """Return whether the registry and the settings show that the step has been taken."""

    @property
    def owners(self) -> set[str]:
        """Who takes the step, besides the owner of its view: the owners of the models that it is taken on."""
        return set()

    def edits(self) -> Sequence[Edit]:
        """Return what the step changes in the repo's files. The patch makes exactly these edits."""
        return []

    @abstractmethod
    def describe(self) -> list[str]:
        """Return the sentences that tell the user what to do."""

    def code_to_change(self) -> list[str]:
        """Return each `file:line` that the user must change and deploy before the edits may be made."""
        return []

    def snippets(self) -> list[Snippet]:
        """Return the edits as code, for a user who makes them by hand."""
        return [snippet for edit in self.edits() if (snippet := edit.snippet(self.context.catalog))]
