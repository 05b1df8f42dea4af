"""The steps that stop, disable and remove a view once nothing reads it."""

from dataclasses import dataclass

from featcost_plugin.phrases import listing
from featcost_plugin.registry.catalog import View
from featcost_plugin.retirement.editing.definition_edits import DeleteView, SetAttributes
from featcost_plugin.retirement.editing.edits import Edit
from featcost_plugin.retirement.editing.settings_edits import ForgetView
from featcost_plugin.retirement.steps.base import PlanStep
from featcost_plugin.retirement.steps.producers import about_producers, job_edits


@dataclass(frozen=True)
class _ViewStep(PlanStep):
    """A step that is taken on a view that is being retired."""

    name: str

    @property
    def view(self) -> View | None:
        """The registered view, or None once it has been removed."""
        return self.context.catalog.views.get(self.name)

    def _about_mentions(self) -> list[str]:
        """Name the places that mention the view. They block nothing, but one may hide a reader."""
        places = self.context.catalog.view_mentions.get(self.name)
        return [f"First check the places that still name it: {listing(places, 20)}."] if places else []


class StopMaterializing(_ViewStep):
    reaches = "stopped"
    undo = "Revert the edit and apply, restart the producers, backfill and materialize."

    @property
    def _flags(self) -> list[str]:
        """The view's flags to set to False, so that materialization writes it nowhere."""
        online = "write_to_online_store" if self.view and self.view.kind == "on_demand" else "online"
        return [online, "offline"] if self.view and self.view.offline else [online]

    def done(self) -> bool:
        """Return whether the view is gone, or is no longer materialized and has no dbt model left to stop."""
        return self.view is None or not (self.view.materialized or job_edits(self.name, self.context))

    def edits(self) -> list[Edit]:
        """Return the edits that turn off the view's writes, and disable the dbt models that stop with it."""
        return [
            SetAttributes(self.name, dict.fromkeys(self._flags, False)),
            *job_edits(self.name, self.context),
        ]

    def describe(self) -> list[str]:
        """Tell the user which flags to set to False, and which of the view's producers to stop."""
        return [
            f"Set {listing([f'`{flag}=False`' for flag in self._flags])} and run `feast apply`.",
            "Take the stopped view out of any `--views` list.",
            *about_producers(self.name, self.context),
        ]


class DisableView(_ViewStep):
    reaches = "disabled"
    undo = "Revert the edit and apply. The online data is still there."

    def done(self) -> bool:
        """Return whether the registry has the view as disabled, or no longer has it."""
        return self.view is None or not self.view.enabled

    def edits(self) -> list[Edit]:
        """Return the edit that sets `enabled=False`, and tags the view `retiring: disabled`."""
        return [SetAttributes(self.name, {"enabled": False}, stage="disabled")]

    def describe(self) -> list[str]:
        """Tell the user where the view is still mentioned, to disable it, and to wait for missed readers."""
        return [
            *self._about_mentions(),
            "Set `enabled=False` and run `feast apply`.",
            "A reader that was missed now gets an error, so wait until the rarest job has run.",
        ]


class RemoveView(_ViewStep):
    reaches = "removed"
    undo = "Restore the code and the job, apply, and materialize anew: Feast drops the online data."

    def done(self) -> bool:
        """Return whether the view has left the registry."""
        return self.view is None

    def edits(self) -> list[Edit]:
        """Return the deletion of the view's definition, and of any entry for it in `featcost.yaml`."""
        has_entry = self.name in self.context.config.views
        return [DeleteView(self.name), *([ForgetView(self.name)] if has_entry else [])]

    def describe(self) -> list[str]:
        """Tell the user to delete the view from the code and the settings, and to apply that."""
        return [
            *([] if self.context.catalog.can_disable else self._about_mentions()),
            "Remove the view from the code and from `featcost.yaml`, and run `feast apply`.",
            "Delete only the producers that you have stopped.",
        ]


class DisableUnreadView(DisableView):
    def describe(self) -> list[str]:
        """Tell the user to disable the view, but to leave its producers running for now."""
        return [
            *super().describe(),
            "Take the view out of any `--views` list, and leave its producers running for now.",
        ]


class RemoveUnreadView(RemoveView):
    def describe(self) -> list[str]:
        """Tell the user to remove the view, and which of its producers to stop only now."""
        return [*super().describe(), *about_producers(self.name, self.context)]
