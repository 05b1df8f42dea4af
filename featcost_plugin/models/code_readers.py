"""Add the feature lists that the search finds to the catalog, as readers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.models import ModelSettings
from featcost_plugin.config.names import is_path
from featcost_plugin.config.project import Project
from featcost_plugin.models.files import HEAD_BYTES, ModelFile, format_of
from featcost_plugin.registry.catalog import Catalog, Consumer, ConsumerKind, Drift, Input, inputs_from_refs
from featcost_plugin.usage.code.files import path_matcher
from featcost_plugin.usage.code.references import Reference
from featcost_plugin.usage.code.search import FeatureList, search_code


def with_code_readers(
    project: Project, leaving: Collection[str] = (), undo_digests: Collection[str] = ()
) -> Project:
    """Add a consumer for each list of features in code, unless it is an audited model's own.

    Each is named after the `file:line` where its list first names a view.
    `leaving` holds the views that are being retired: a model's list is its own with them or without.
    A model that is saved as text is a reader too, named after its file, unless it has one of `undo_digests`.
    The catalog also gets the places that name each service and each view, those that write a view online,
    and the files that were skipped.
    """
    from featcost_plugin.registry.read import with_versions  # This loads Feast.

    catalog, config = project.catalog, project.config
    dismissed = [name for name in config.ignore_consumers if is_path(name)]
    dismissed += catalog.model_files
    result = search_code(project.repo, catalog, config.readers, dismissed)
    is_dismissed = path_matcher(dismissed).match
    models = [_Model.of(name, settings, catalog) for name, settings in config.models.items()]
    references: defaultdict[tuple[ConsumerKind, str], list[str]] = defaultdict(list)
    drifts: dict[str, Drift | None] = {}
    digests = {file: _model_digest(project.repo / file) for file in {listed.file for listed in result.lists}}
    for listed, kind, unaudited in _unaudited(result.lists, models, leaving):
        if digest := digests[listed.file]:
            if digest in undo_digests:
                continue
            kind = "unaudited saved model"
        drift = _drift(listed, models, leaving) if kind == "code" else None
        first_places: dict[str, str] = {}
        for reference in unaudited:
            if not is_dismissed(place := f"{listed.file}:{reference.line}"):
                place = first_places.setdefault(reference.feature.view, listed.file if digest else place)
                references[kind, place].append(str(reference))
                drifts[place] = drifts.get(place) or drift
    readers = [
        Consumer(kind, place, inputs_from_refs(refs), drift=drifts[place])
        for (kind, place), refs in references.items()
    ]
    catalog = replace(
        catalog,
        consumers=(*catalog.consumers, *readers),
        service_mentions=result.services,
        view_mentions=result.mentions,
        online_writes=result.online_writes,
        skipped_files=result.skipped,
    )
    return replace(project, catalog=with_versions(project.store, catalog))


def _model_digest(path: Path) -> str | None:
    """Return the digest of a file that the search has read, or None unless it is a saved model."""
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
        return (kind := format_of(head)) and ModelFile(path.name, head + stream.read(), kind).digest


@dataclass(frozen=True)
class _Model:
    """A model of `featcost.yaml`, as far as it tells which lists in code are its own."""

    name: str
    reader: Consumer
    target: str
    left_out: frozenset[str]

    @classmethod
    def of(cls, name: str, settings: ModelSettings, catalog: Catalog) -> "_Model":
        """Take a model's inputs, its target and the views that it leaves out from its settings."""
        target = settings.target.rpartition("__")[2]
        return cls(name, settings.reader(name, catalog), target, catalog.downstream(settings.leave_out))

    def learned(
        self, inputs: Iterable[Input], without: Collection[str] = ()
    ) -> set[tuple[FeatureRef, int | None]]:
        """Return the features, with their versions, that a model would train on from these inputs.

        That is all but its target, its `leave_out` and the views in `without`.
        """
        return {
            (feature, read.version)
            for read in inputs
            for feature in read.features
            if feature.column != self.target and self.left_out.isdisjoint([read.view, str(feature)])
            if read.view not in without
        }

    def owns(self, listed: FeatureList, leaving: Collection[str]) -> bool:
        """Return whether a list is the model's features, with or without the views that are leaving."""
        code, audited = inputs_from_refs(listed.features), self.reader.inputs
        return listed.is_exact and (
            self.learned(code) in (self.learned(audited), self.learned(audited, leaving))
            or self.learned(code, leaving) == self.learned(audited)
        )


def _unaudited(
    lists: list[FeatureList], models: list[_Model], leaving: Collection[str]
) -> Iterator[tuple[FeatureList, ConsumerKind, list[Reference]]]:
    """Yield each list of features in code, with its kind and the references that no audit covers.

    Those are all of them or, in an audited model's own list, the ones to views that the model has left.
    """
    owners = {listed: [model.reader for model in models if model.owns(listed, leaving)] for listed in lists}
    retrieved: defaultdict[str, set[FeatureRef]] = defaultdict(set)
    for listed in lists:
        retrieved[listed.file].update(feature for owner in owners[listed] for feature in owner.features)
    for listed in lists:
        views = {view for owner in owners[listed] for view in owner.views}
        unaudited = [
            reference
            for reference in listed.references
            if reference.feature.view not in views
            # A model's own code may pick columns out of what it retrieved.
            and not (reference.is_result_name and reference.feature in retrieved[listed.file])
        ]
        yield listed, "model code" if owners[listed] else "code", unaudited


def _drift(listed: FeatureList, models: Iterable[_Model], leaving: Collection[str]) -> Drift | None:
    """Return the features by which a list in code differs from a model that it nearly equals, or None."""
    drifts = []
    for model in models if listed.is_exact else ():
        code, audited = (
            {feature for feature, _ in model.learned(inputs, leaving)}
            for inputs in (inputs_from_refs(listed.features), model.reader.inputs)
        )
        # Up to two features may differ, or a quarter of the model's. A list further off is another model's.
        if 0 < len(code ^ audited) <= min(len(code & audited), max(2, len(audited) // 4)):
            drifts.append(Drift(model.name, tuple(sorted(code - audited)), tuple(sorted(audited - code))))
    return min(drifts, key=lambda drift: len(drift.added) + len(drift.removed), default=None)
