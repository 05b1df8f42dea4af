"""The steps that make a view that stays cheaper to run."""

from dataclasses import dataclass
from datetime import timedelta

from featcost_plugin.config.costs import LIFETIME
from featcost_plugin.phrases import how_often, listing
from featcost_plugin.pricing.measurements import OVERLAP
from featcost_plugin.registry.catalog import View
from featcost_plugin.result.cost import Trim
from featcost_plugin.retirement.editing.definition_edits import DropFields, SetAttributes
from featcost_plugin.retirement.editing.edits import Edit
from featcost_plugin.retirement.editing.settings_edits import SetSchedule
from featcost_plugin.retirement.editing.snippets import Days, duration
from featcost_plugin.retirement.serving import current_cadence
from featcost_plugin.retirement.steps.base import PlanStep
from featcost_plugin.selection.schedules import SLOWER


@dataclass(frozen=True)
class _TrimStep(PlanStep):
    """A step that makes a view that stays cheaper to run."""

    view: View
    trim: Trim


class Reschedule(_TrimStep):
    reaches = "rescheduled"
    undo = "Revert the edits, apply, and run it as before. The next run catches up."

    @property
    def _longer_ttl(self) -> Days | None:
        """The ttl that the slower schedule needs, or None once the view has it."""
        ttl = Days(self.trim.ttl_days or 0)
        return ttl if self.view.ttl and self.view.ttl < ttl else None

    @property
    def _new_schedule(self) -> str | None:
        """The `every` to write in `featcost.yaml`. None once the view runs about that seldom."""
        catalog, config = self.context.catalog, self.context.config
        every = timedelta(self.trim.every_days or 0)
        now = config.settings_of(self.view.name).every or current_cadence(self.view, catalog, config)
        return None if now and now * SLOWER > every else duration(every)

    def done(self) -> bool:
        """Return whether the slower schedule and its ttl are in place, and no stream feeds the view."""
        return not (self.edits() or self.view.feed)

    def edits(self) -> list[Edit]:
        """Return the edits that raise the view's ttl and set its `every`, where each is still needed."""
        name, ttl, every = self.view.name, self._longer_ttl, self._new_schedule
        raise_ttl: list[Edit] = [SetAttributes(name, {"ttl": ttl})] if ttl else []
        return [*raise_ttl, SetSchedule(name, every)] if every else raise_ttl

    def describe(self) -> list[str]:
        """Tell the user to raise the ttl if need be, run the view less often, and detach any stream."""
        view, sentences = self.view, []
        if ttl := self._longer_ttl:
            sentences.append(
                f"First raise its ttl to {ttl.days} days and run `feast apply`, "
                "or values expire between runs."
            )
        sentences.append(f"Materialize it {how_often(self.trim.every_days or 0)}.")
        if every := self._new_schedule:
            sentences.append(f"Set its `every` to `{every}` under `views` in `featcost.yaml`.")
        if self.context.config.settings_of(view.name).reads:
            others = listing(self.context.sharing_source(view), 3)
            otherwise = f"otherwise as often as is needed by {others}, on the same source"
            sentences.append(
                f"Run the job that computes it just before, and {otherwise if others else 'no more often'}."
            )
        if view.feed:
            sentences.append("Make its batch source its `source` and run `feast apply`.")
            sentences.append(f"Keep that source filled, and stop what brings {view.feed} into this view.")
        return sentences


class MaterializeIncrementally(_TrimStep):
    reaches = "incremental"
    undo = "Run `feast materialize` over the whole range again."

    def done(self) -> bool:
        """Return whether the view's latest materialization starts later than the one before it."""
        ranges = self.view.materializations
        return len(ranges) > 1 and ranges[-1][0] > ranges[-2][0]

    def describe(self) -> list[str]:
        """Tell the user to start each run shortly before the last one ended, and what that may miss."""
        return [
            f"Start each `feast materialize` {OVERLAP.days} days before the last one ended, and not at the "
            "start of its history.",
            "That overlap picks up rows that land late. One that is changed or added later still will need "
            "a backfill.",
        ]


class KeepRunningTotals(_TrimStep):
    reaches = "incremental"
    undo = "Restore the job and the `window`. One full run gives the totals anew."

    def done(self) -> bool:
        """Return whether the view's `window` in `featcost.yaml` is no longer `lifetime`."""
        return self.context.config.settings_of(self.view.name).window != LIFETIME

    def describe(self) -> list[str]:
        """Tell the user to have the job add new rows to its last totals, and then to shorten `window`."""
        return [
            "If it holds only sums, counts, extremes or latest values, have its job add the new rows "
            "to the last run's totals.",
            "Then set its `window` in `featcost.yaml` to the time between runs.",
        ]


class DropColumns(_TrimStep):
    reaches = "dropped"
    undo = "Restore the columns, apply, backfill and materialize."

    @property
    def _left(self) -> list[str]:
        """The columns to drop that the registered view still has."""
        return [column for column in self.trim.columns if column in self.view.columns]

    def done(self) -> bool:
        """Return whether the registered view has none of the columns to drop."""
        return not self._left

    def edits(self) -> list[Edit]:
        """Return the edit that takes the remaining columns out of the view's `schema`, if any remain."""
        return [DropFields(self.view.name, self._left)] if self._left else []

    def describe(self) -> list[str]:
        """Tell the user to drop the columns and apply, and only then to stop computing them."""
        others = listing(self.context.sharing_source(self.view), 3)
        return [
            f"Take {listing(self._left or self.trim.columns, 20)} out of its `schema`.",
            "Run `feast apply`, and only then stop computing the columns.",
            *([f"Keep computing those that {others} may read from the same source."] if others else []),
        ]


class ReadOriginal(_TrimStep):
    reaches = "merged"
    undo = "Move the readers back."

    def done(self) -> bool:
        """Return whether the registered view no longer has any of the duplicated columns."""
        return self.view.columns.keys().isdisjoint(self.trim.columns)

    def describe(self) -> list[str]:
        """Tell the user which original column to read in place of each duplicate."""
        pairs = zip(self.trim.same_as, self.trim.columns, strict=True)
        swaps = listing([f"{original} in place of {column}" for original, column in pairs])
        return [f"Have its readers read {swaps}.", "The next audit shows what is then unread."]
