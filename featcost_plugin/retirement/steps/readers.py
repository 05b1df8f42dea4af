"""The steps that move every reader off a view, or off some of its columns."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from featcost_plugin.changes import FeatureRef, ViewOrFeature, view_of
from featcost_plugin.phrases import listing
from featcost_plugin.registry.catalog import Consumer, inputs_from_refs
from featcost_plugin.result.lifecycle import Reads
from featcost_plugin.result.saved_model import SavedModel
from featcost_plugin.retirement.editing.definition_edits import AddService, DeleteService
from featcost_plugin.retirement.editing.edits import ChangeElsewhere, Edit
from featcost_plugin.retirement.editing.settings_edits import MoveModel
from featcost_plugin.retirement.redeploy import failed_verifications, stale_models
from featcost_plugin.retirement.steps.base import PlanStep

IF_NO_READER = "Add any such line that reads no features to `ignore_consumers`."


@dataclass(frozen=True)
class _ReaderStep(PlanStep):
    """A step that is taken on the readers of one view, or of some of its columns."""

    subjects: Sequence[ViewOrFeature]

    @cached_property
    def models(self) -> dict[str, Consumer]:
        """The models that still need the view or columns, each with its service or its list of features."""
        return dict(model for subject in self.subjects for model in self.context.models(subject).items())

    @cached_property
    def readers(self) -> list[Consumer]:
        """The services, code and other consumers that still need the view or the columns."""
        return [reader for subject in self.subjects for reader in self.context.catalog.readers(subject)]

    @property
    def owners(self) -> set[str]:
        """The owners of the models and the services that still need the view or the columns."""
        return {*map(self.context.owner_of, self.models), *(reader.settings.owner for reader in self.readers)}

    @property
    def _named(self) -> str:
        """What the step's sentences call the things that go: "the view", or the columns by name."""
        is_view = not isinstance(self.subjects[0], FeatureRef)
        return "the view" if is_view else listing([*map(str, self.subjects)], 20)


class AddReplacementServices(_ReaderStep):
    reaches = "replaced"
    undo = "Delete the new service and apply."

    def done(self) -> bool:
        """Return whether every service that a model must leave has its replacement in the registry."""
        return not self.edits()

    def edits(self) -> list[AddService]:
        """Return an edit that adds each replacement service which is not registered yet."""
        context = self.context
        old = {
            context.replacements[reader.name]: reader
            for reader in self.models.values()
            if reader.kind == "feature service"
        }
        return [
            AddService(name, service, context.changes)
            for name, service in old.items()
            if name not in context.catalog.services
        ]

    def describe(self) -> list[str]:
        """Tell the user to add and apply the new services, and to precompute those that need it."""
        precomputed = [edit.name for edit in self.edits() if edit.old.settings.precompute_online]
        return [
            f"Add a feature service without {self._named}, beside the old one, and run `feast apply`.",
            *(f"Then run `{shlex.join(['feast', 'precompute', name])}`." for name in precomputed),
        ]


class RedeployModels(_ReaderStep):
    reaches = "redeployed"
    undo = "Redeploy the previous model and revert `featcost.yaml`."

    @cached_property
    def _moves(self) -> list[MoveModel]:
        """The edits of the models that need the view or columns, or whose `features` still list them."""
        context, moves = self.context, []
        for name, settings in context.config.models.items():
            listed = Consumer("model", name, inputs_from_refs(settings.features or ()))
            if name in self.models or any(
                context.catalog.needs(subject)(listed) for subject in self.subjects
            ):
                service = context.replacements.get(settings.feature_service or "")
                moves.append(MoveModel(name, service, settings.features or [], context.changes))
        return moves

    @cached_property
    def _stale(self) -> dict[str, SavedModel]:
        """The models whose saved file still reads, or may read, the view or the columns."""
        context, stale = self.context, dict[str, SavedModel]()
        for subject in self.subjects:
            stale |= stale_models(subject, context.runs, context.config, context.catalog)
        return stale

    @cached_property
    def _to_retrain(self) -> list[str]:
        """The models that still list what goes, have a file that reads it, or failed their verification."""
        runs, config = self.context.runs, self.context.config
        failed = [name for subject in self.subjects for name in failed_verifications(subject, runs, config)]
        return sorted({*(move.name for move in self._moves), *self._stale, *failed})

    @property
    def owners(self) -> set[str]:
        """The owners of the models that have yet to be retrained."""
        return {*map(self.context.owner_of, self._to_retrain)}

    def done(self) -> bool:
        """Return whether no model is left to retrain."""
        return not self._to_retrain

    def edits(self) -> list[Edit]:
        """Return the edits of the models' entries in `featcost.yaml`, and of their files and lists."""
        return [*self._moves, *(ChangeElsewhere(*change) for change in self._changes_elsewhere())]

    def _changes_elsewhere(self) -> Iterator[tuple[str, str]]:
        """Yield each model whose file or list is not yet as the step needs it, with what to do about that."""
        for name in self.models:
            if source := self.context.config.models[name].features_from:
                yield name, f"Take what is leaving out of {source}."
        for name, saved in self._stale.items():
            fix = f"Replace {saved.source}, which still reads what is leaving, with the retrained {name}."
            yield name, saved.problem or fix

    def describe(self) -> list[str]:
        """Tell the user to retrain and redeploy, with the `featcost verify` command for each model."""
        then = ", then change `featcost.yaml` to match" if self.done() or self.snippets() else ""
        sentences = [f"Retrain and redeploy without {self._named}{then}."]
        for name in self._to_retrain:
            owner = self.context.owner_of(name)
            command = shlex.join(["featcost", "verify", name, "--before", "OLD", "--after", "NEW"])
            sentences.append(
                f"Before {f'{owner} deploys' if owner else 'you deploy'} {name}, run `{command}` "
                "on the two saved models, or on their predictions."
            )
        return [*sentences, *(instruction for _, instruction in self._changes_elsewhere())]


@dataclass(frozen=True)
class DeleteOldServices(_ReaderStep):
    reads: Reads | None = None
    """What the feature server recorded of the view in the latest run."""

    reaches = "unread"
    undo = "Restore the old service and apply."

    def done(self) -> bool:
        """Return whether no model, service or code reads what goes, and no online reads are counted."""
        is_registered = view_of(self.subjects[0]) in self.context.catalog.views
        is_read = is_registered and self.reads and self.reads.count
        return not (self.models or self.edits() or self.code_to_change() or is_read)

    def edits(self) -> list[DeleteService]:
        """Return the deletion of each feature service that still needs the view or the columns."""
        services = (reader.name for reader in self.readers if reader.kind == "feature service")
        return [*map(DeleteService, dict.fromkeys(services))]

    def code_to_change(self) -> list[str]:
        """Return each `file:line` that still reads what goes, or names a service that does."""
        mentions = self.context.catalog.service_mentions
        places = [reader.name for reader in self.readers if reader.is_code]
        places += [place for edit in self.edits() for place in mentions.get(edit.name, ())]
        return [*dict.fromkeys(places)]

    def describe(self) -> list[str]:
        """Tell the user to change the code that reads it, see that reads stop, and delete the services."""
        services, code = listing([edit.name for edit in self.edits()]), listing(self.code_to_change(), 5)
        deletion = f", then delete {services} and run `feast apply`" if services else ""
        first = [f"Change the code that still reads it, at {code}. {IF_NO_READER}"] if code else []
        return [*first, f"Confirm that reads have stopped{deletion}."]
