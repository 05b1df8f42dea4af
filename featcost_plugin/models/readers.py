"""Add to a project's catalog what its models read, by their files, their lists in code and MLflow."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.load import draft_models
from featcost_plugin.config.models import ModelSettings
from featcost_plugin.config.project import Project
from featcost_plugin.errors import FeatcostError, suggest
from featcost_plugin.models.feature_lists import read_feature_list
from featcost_plugin.models.files import ModelFile, read_model_file, split_key
from featcost_plugin.models.inspection import Inspection, inspect_model
from featcost_plugin.models.matching import (
    Matches,
    entity_columns,
    features_of,
    match_columns,
    merged,
    normalised,
    single_columns,
)
from featcost_plugin.models.mlflow import Mlflow, is_mlflow_uri
from featcost_plugin.models.registered import LoggedRetrieval, last_retrieval, mlflow_of, registered_readers
from featcost_plugin.registry.catalog import Catalog, Consumer, Input, inputs_from_refs
from featcost_plugin.result.saved_model import SavedModel

ALL_REGISTERED = "models:/*"
"""In `ignore_consumers`, this leaves MLflow's registry unread."""


@dataclass(frozen=True)
class TracedModel:
    """A saved model, with the view columns that its own columns stand for."""

    file: ModelFile
    inspection: Inspection
    service: Consumer | None
    """The one that the settings name, or else one that evidently serves it."""
    declared: list[Input]
    """What the settings, or else MLflow's tags, say that it reads: one input for each column, in order."""
    matches: Matches
    is_traced: bool
    """Whether each of its columns is one view's, or is known to come with the labels."""

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The view columns that the model's column names may stand for, grouped by view."""
        return merged(read for candidates in self.matches.values() for read in candidates)


def declared_inputs(settings: ModelSettings, project: Project) -> list[Input]:
    """Return the columns of a model's `feature_service`, `features` or `features_from`, in order.

    Raises for a listed name that is in no view, or could be in several.
    """
    catalog = project.catalog
    if settings.feature_service in catalog.services:
        return single_columns(catalog.services[str(settings.feature_service)].inputs)
    if not settings.features_from:
        return [read for ref in settings.features or () for read in inputs_from_refs([ref])]
    names = read_feature_list(settings.features_from, project.repo, catalog)
    pinned = [read for name in names for read in inputs_from_refs([name]) if read.version is not None]
    matches = match_columns(names, pinned, catalog, settings.inputs or ())
    from_labels = {*(settings.inputs or ()), *entity_columns(catalog)}
    for name, candidates in matches.items():
        if len(candidates) > 1:
            raise FeatcostError(
                f"{settings.features_from} names {_ambiguity(name, candidates)}. Write it whole."
            )
        if not candidates and name not in from_labels:
            known = [str(feature) for view in catalog.views.values() for feature in view.features]
            raise FeatcostError(
                f"{settings.features_from} names '{name}', which is in no view. {suggest(name, known)} "
                "If it is a column of the labels, add it to `inputs`."
            )
    return [read for candidates in matches.values() for read in candidates]


def _ambiguity(name: str, candidates: list[Input]) -> str:
    """Word an ambiguous column name with the features that it may be, for an error message."""
    return f"'{name}', which may be {' or '.join(str(read.features[0]) for read in candidates)}"


def trace_model(
    file: ModelFile, settings: ModelSettings, project: Project, mlflow: Mlflow, earlier: Sequence[Input] = ()
) -> TracedModel:
    """Inspect a model's file, and trace its columns to views. None of its code is run.

    `earlier` is what the model is known to have read before, which settles names as the settings do.
    """
    catalog, inspection = project.catalog, inspect_model(file)
    names = inspection.columns or ()
    label_columns = [*(settings.inputs or ()), settings.target, settings.timestamp]
    service = catalog.services.get(settings.feature_service or "")
    declared = declared_inputs(settings, project)
    if not declared:
        version = mlflow.version(file.source) if is_mlflow_uri(file.source) else None
        tagged = last_retrieval(version, catalog) if version else LoggedRetrieval(None, None, None)
        known = [read for read in tagged.inputs or () if read.view in catalog.views]
        service = _service_of(names, tagged.service, catalog, label_columns)
        declared = single_columns(service.inputs if service else known)
    listed = {feature for read in declared for feature in read.features}
    declared += [read for read in earlier if listed.isdisjoint(read.features)]
    matches = match_columns(names, declared, catalog, label_columns)
    from_labels = {*map(normalised, label_columns), *map(normalised, entity_columns(catalog))}
    is_traced = bool(matches) and all(
        len(candidates) == 1 or (not candidates and normalised(name) in from_labels)
        for name, candidates in matches.items()
    )
    return TracedModel(file, inspection, service, declared, matches, is_traced)


def _service_of(
    names: Sequence[str], tagged: Consumer | None, catalog: Catalog, label_columns: Sequence[str]
) -> Consumer | None:
    """Return the tagged service if it has all of a model's features, or else the one with just those."""

    def features(service: Consumer) -> set[FeatureRef]:
        return features_of(match_columns(names, service.inputs, catalog, label_columns))

    if tagged and features(tagged) <= tagged.features:
        return tagged
    exact = [service for service in catalog.services.values() if features(service) == service.features]
    return exact[0] if len(exact) == 1 and exact[0].features else None


@dataclass(frozen=True)
class ModelReaders:
    """What a project's models read, by their files, their lists in code and MLflow."""

    by_model: Mapping[str, Consumer]
    """For each model that names no service, and has a `model` or a `features_from`."""
    saved: Mapping[str, SavedModel]
    others: Sequence[Consumer]
    """The registered models that no setting names, and saved models that read beyond their service."""
    files: tuple[str, ...]
    """Where they are kept. A booster's own file is text, and would otherwise be taken for code."""

    def added_to(self, project: Project) -> Project:
        """Return the project with these readers in its catalog."""
        from featcost_plugin.registry.read import with_versions  # This loads Feast.

        catalog, by_model = project.catalog, {}
        for name, reader in self.by_model.items():
            # An audit of another model of the same service does not speak for one without labels.
            is_served = reader.kind == "feature service" and name in project.config.models
            service = catalog.services.get(reader.name) if is_served else None
            by_model[name] = service or Consumer("model", name, reader.inputs)
        kept = [
            reader for reader in catalog.consumers if reader.kind != "model" or reader.name not in by_model
        ]
        consumers = [*kept, *(reader for reader in by_model.values() if reader.kind == "model"), *self.others]
        catalog = replace(
            catalog,
            consumers=tuple(sorted(consumers, key=str)),
            model_readers=by_model,
            saved_models=self.saved,
            model_files=self.files,
        )
        return replace(project, catalog=with_versions(project.store, catalog))


def read_models(project: Project) -> ModelReaders:
    """Read the saved models, the `features_from` lists and MLflow's registry. No model's code is run.

    A model that cannot be read is kept with its problem, and may read any view unless the settings say which.

    Raises if a `features_from` list cannot be read.
    """
    mlflow = mlflow_of(project.store)
    models = {**draft_models(project.repo, project.config, project.catalog), **project.config.models}
    by_model, saved, others = {}, {}, []
    for name, settings in sorted(models.items()):
        if not (settings.model or settings.features_from):
            continue
        try:
            reader = Consumer("model", name, merged(declared_inputs(settings, project)))
        except FeatcostError as error:
            raise FeatcostError(f"models.{name}.features_from: {error}") from None
        if settings.model:
            reader, saved[name] = _saved_reader(reader, settings, project, mlflow)
            if unserved := saved[name].features - reader.features:
                others.append(Consumer("saved model", name, inputs_from_refs(sorted(map(str, unserved)))))
        if not settings.feature_service:
            by_model[name] = reader
    sources = [model.source for model in saved.values()]
    paths = [split_key(source, project.repo)[0] for source in sources if not is_mlflow_uri(source)]
    files = (*(os.path.relpath(path, project.repo) for path in paths), *mlflow.own_folders)
    return ModelReaders(by_model, saved, [*others, *_registered(project, mlflow, sources)], files)


def with_model_readers(project: Project) -> Project:
    """Return the project with its saved models, `features_from` lists and registered models as readers."""
    return read_models(project).added_to(project)


def _saved_reader(
    declared: Consumer, settings: ModelSettings, project: Project, mlflow: Mlflow
) -> tuple[Consumer, SavedModel]:
    """Return the consumer that stands for a saved model, and what its file shows."""
    source, any_view = str(settings.model), tuple(map(Input, project.catalog.views))
    try:
        traced = trace_model(read_model_file(source, project.repo, mlflow), settings, project, mlflow)
    except FeatcostError as error:
        return replace(declared, inputs=declared.inputs or any_view), SavedModel(
            source=source, problem=str(error)
        )
    # A list in the team's code is retrieved whole, as a service is, whatever the model takes of it.
    is_whole = traced.is_traced and traced.inputs and not settings.features_from
    inputs = traced.inputs if is_whole else merged([*traced.declared, *traced.inputs])
    problems = [
        f"reads {_ambiguity(name, reads)}" for name, reads in traced.matches.items() if len(reads) > 1
    ]
    problems += [] if inputs else ["names no column of any view"]
    advice = "Say what it reads, with `feature_service` or `features_from`."
    return traced.service or replace(declared, inputs=inputs or any_view), SavedModel(
        source=source,
        digest=traced.file.digest,
        kind=traced.inspection.kind,
        width=traced.inspection.width,
        columns=sorted(map(str, features_of(traced.matches))),
        is_traced=traced.is_traced,
        problem=f"{source} {problems[0]}. {advice}" if problems and not traced.declared else None,
    )


def _registered(project: Project, mlflow: Mlflow, sources: list[str]) -> Iterator[Consumer]:
    """Yield the registered models that read views, but for the versions that the settings name."""
    ignored = project.config.ignore_consumers
    if not mlflow.is_on or ALL_REGISTERED in ignored:
        return
    try:
        readers = registered_readers(mlflow, project.catalog)
        named = [mlflow.version(source) for source in sources if is_mlflow_uri(source)]
    except FeatcostError as error:
        yield project.catalog.unknown_readers("model registry", ALL_REGISTERED, str(error))
        return
    for uri, (version, reader) in readers.items():
        if version not in named and not any(fnmatchcase(uri, pattern) for pattern in ignored):
            yield reader


def require_readable(project: Project) -> None:
    """Raise if a saved model or MLflow could not be read. An audit must not record verdicts without them."""
    catalog = project.catalog
    problems = [
        *(reader.doubt for reader in catalog.consumers if reader.kind == "model registry"),
        *(
            f"Model {name}: {saved.problem}"
            for name, saved in catalog.saved_models.items()
            if saved.problem and name in project.config.models
        ),
    ]
    if problems:
        raise FeatcostError("\n".join(map(str, problems)))
