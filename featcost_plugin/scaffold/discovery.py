"""Gather a repo's models from its services, its lists of features in code, MLflow and its saved files."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.feature_lists import read_data, read_feature_list
from featcost_plugin.models.inspection import StandIn
from featcost_plugin.models.matching import features_of, match_columns, merged
from featcost_plugin.models.mlflow import Mlflow
from featcost_plugin.models.registered import last_retrieval, registered_readers
from featcost_plugin.registry.catalog import Catalog, Consumer, inputs_from_refs
from featcost_plugin.scaffold.saved_files import SavedFile, find_saved_files
from featcost_plugin.scaffold.training_code import TrainingCode
from featcost_plugin.usage.code import FeatureList, search_code

# The words of a variable, file or folder that say nothing about which model it is.
_GENERIC = re.compile(
    r"feast|features?|refs?|list|names|cols|columns|models?|train(ing|ed)?|main|app|config|params|settings|"
    r"constants|utils?|src|ml|scripts?|notebooks?|artifacts?|outputs?|data|repo|pipeline|bundle|predict|"
    r"serve|serving|inference|online|offline|all|best|final|latest|init|v?\d+|"
)
_LIVE_ALIASES = ("champion", "production", "prod")


@dataclass
class DiscoveredModel:
    """What `init` has found out about one model."""

    name: str
    reader: Consumer
    listed: FeatureList | None = None
    features_from: str | None = None
    sources: list[str] = field(default_factory=list)
    """The saved models that may be this one. Only a lone one is taken for it."""
    columns: Sequence[str] = ()
    """The columns that its saved model takes, none of which is the target."""
    logged_labels: Sequence[str] = ()
    """The columns of the labels that Feast logged in its MLflow run."""
    learner: tuple[StandIn, str] | None = None
    """The kind that its training code makes, and that code's file."""

    @property
    def source(self) -> str | None:
        """The model's saved file, or None unless exactly one was found."""
        return self.sources[0] if len(self.sources) == 1 else None


def find_models(repo: Path, catalog: Catalog, mlflow: Mlflow) -> list[DiscoveredModel]:
    """Return the repo's models, each under a name of its own."""
    models = [DiscoveredModel(name, service) for name, service in catalog.services.items()]
    for listed in search_code(repo, catalog, dismissed=mlflow.own_folders).lists:
        reader = Consumer("model", "", inputs_from_refs(listed.features))
        is_new = all(reader.features != model.reader.features for model in models)
        # A booster's own file holds its columns as text.
        if listed.is_list and listed.is_exact and is_new and not listed.references[0].is_result_name:
            name = _name([listed.name, *_path_parts(listed.file)], catalog)
            models.append(DiscoveredModel(name, reader, listed, _features_from(listed, repo, catalog)))
    if mlflow.is_on:
        _add_registered(models, catalog, mlflow)
    _add_saved(models, list(find_saved_files(repo)), catalog)
    code = TrainingCode(repo)
    for model in models:
        model.learner = code.learner(_words_for(model, models), model.listed.file if model.listed else "")
    return _with_distinct_names(models)


def _words_for(model: DiscoveredModel, models: Sequence[DiscoveredModel]) -> list[str] | None:
    """Return the words by which code names a model: its service or its list. None for a repo's only model."""
    if len(models) == 1:
        return None
    if not model.listed:
        return [model.reader.name]
    variables = [other.listed.name for other in models if other.listed]
    return [model.listed.name] if variables.count(model.listed.name) == 1 else []


def _path_parts(path: str) -> list[str]:
    """Return a file's stem, and then its folders from the nearest."""
    file = PurePosixPath(path)
    return [file.name.partition(".")[0], *reversed(file.parent.parts)]


def _name(phrases: Iterable[str], catalog: Catalog) -> str:
    """Return the telling words of the first phrase that has any, as `churn` of `train_churn_model`."""
    for phrase in phrases:
        words = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", phrase).lower())
        if telling := [word for word in words if not _GENERIC.fullmatch(word)]:
            return "_".join(telling)
    return catalog.project


def _with_distinct_names(models: list[DiscoveredModel]) -> list[DiscoveredModel]:
    """Rename in place each model whose name is taken, by adding `_2`, `_3` and so on."""
    taken: set[str] = set()
    for model in models:
        names = (model.name if number == 1 else f"{model.name}_{number}" for number in count(1))
        model.name = next(name for name in names if name not in taken)
        taken.add(model.name)
    return models


def _features_from(listed: FeatureList, repo: Path, catalog: Catalog) -> str | None:
    """Return the `features_from` that gives exactly this list, or None if only a copy would."""
    try:
        is_python = listed.file.endswith(".py")
        keys = [listed.name] if is_python else _keys_to(listed.features, read_data(repo / listed.file))
        source = ":".join(filter(None, [listed.file, ".".join(keys or ())]))
        return (
            source if [*dict.fromkeys(read_feature_list(source, repo, catalog))] == listed.features else None
        )
    except FeatcostError:
        logging.getLogger(__name__).debug("The list in %s is copied", listed.file, exc_info=True)
        return None


def _keys_to(features: list[str], value: object) -> list[str] | None:
    """Return the keys that lead to this list in a YAML or JSON document, or None if none do."""
    if value == features:
        return []
    for key, inner in value.items() if isinstance(value, dict) else ():
        if (keys := _keys_to(features, inner)) is not None:
            return [key, *keys]
    return None


def _add_registered(models: list[DiscoveredModel], catalog: Catalog, mlflow: Mlflow) -> None:
    """Make a model of each version that has an alias, in place of the service or the list that it reads."""
    readers, seen = registered_readers(mlflow, catalog), set[tuple[str, str]]()
    for uri in sorted(readers, key=lambda uri: not uri.lower().endswith(_LIVE_ALIASES)):
        version, reader = readers[uri]
        if (version.name, version.number) in seen:
            continue
        is_first = all(name != version.name for name, _ in seen)
        seen.add((version.name, version.number))
        service = last_retrieval(version, catalog).service
        served = service if service and reader.features <= service.features else reader
        twin = next((model for model in models if model.reader.features == served.features), None)
        model = DiscoveredModel("", served if served is service or not twin else twin.reader)
        model.name = version.name if is_first else f"{version.name}_{uri.rpartition('@')[2]}"
        model.sources, model.columns = [uri], mlflow.signature(uri) or ()
        if twin:
            model.listed, model.features_from = twin.listed, twin.features_from
        if mlflow.logged_labels(uri):
            model.logged_labels = version.tags.get("feast.entity_df_columns", "").split(",")
        models[:] = [other for other in models if other.sources or other.reader != model.reader] + [model]


def _add_saved(models: list[DiscoveredModel], files: Sequence[SavedFile], catalog: Catalog) -> None:
    """Give each saved file to the model that it fits, or else make a model of it."""
    registered = [model for model in models if model.sources]
    for file in files:
        fitting = _fitting(file, models, catalog)
        name = _name(_path_parts(file.source), catalog)
        if len(fitting) > 1 or not (file.inspection.columns or len(files) == len(models) == 1):
            fitting = [model for model in fitting if model.name in (name, *_path_parts(file.source))]
        if not fitting and (reader := _reader_of(file, catalog)) and not _fitting(file, models, catalog):
            models.append(DiscoveredModel(name, reader))
            fitting = models[-1:]
        if len(fitting) == 1 and fitting[0] not in registered:
            fitting[0].sources.append(file.source)
            fitting[0].columns = file.inspection.columns or ()


def _fitting(file: SavedFile, models: Sequence[DiscoveredModel], catalog: Catalog) -> list[DiscoveredModel]:
    """Return the models that have exactly a file's features or, if there are none, those that have more."""
    names = file.inspection.columns
    if names is None:
        return [model for model in models if len(model.reader.features) == file.inspection.width]

    def having(exactly: bool) -> Iterator[DiscoveredModel]:
        """Yield the models with exactly the file's features or, if not `exactly`, with those and more."""
        for model in models:
            read = features_of(match_columns(names, model.reader.inputs, catalog))
            if read and (read == model.reader.features if exactly else read < model.reader.features):
                yield model

    return [*having(exactly=True)] or [*having(exactly=False)]


def _reader_of(file: SavedFile, catalog: Catalog) -> Consumer | None:
    """Return what a file reads, if most of its columns are views' and none is in doubt."""
    matches = match_columns(file.inspection.columns or (), (), catalog).values()
    reads = [candidates[0] for candidates in matches if candidates]
    if 2 * len(reads) <= len(matches) or any(candidates[1:] for candidates in matches):
        return None
    return Consumer("model", "", merged(reads))
