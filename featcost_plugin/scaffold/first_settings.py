"""Write a first `featcost.yaml`, for the models that were found and the labels that fit them."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

import yaml

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.labels import LabelSettings
from featcost_plugin.config.load import CONFIG_FILE
from featcost_plugin.dataset.labels.cells import fold
from featcost_plugin.dataset.labels.files import read_file
from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.mlflow import Mlflow
from featcost_plugin.pipelines.manifest import PROJECT_FILE
from featcost_plugin.registry.catalog import Catalog, Consumer
from featcost_plugin.scaffold.discovery import DiscoveredModel, find_models
from featcost_plugin.scaffold.saved_files import paths_around
from featcost_plugin.usage.code.files import Tree, relative_path

_TIMESTAMP = LabelSettings.model_fields["timestamp"].default
_ROLE_TAG = "feast.io/field-role"
_TABLE_SUFFIXES = (".parquet", ".pq", ".parq", ".gzip", ".gz", ".csv", ".tsv", ".xlsx", "")
_UNREADABLE = re.compile(r"Bytes|(Array|Set)\((Array|Set|\w*Map|Struct|Json)")  # in the name of a Feast type

_MODELS = """\
# Settings for featcost. `featcost price` needs none; `featcost audit` needs one model's labels and target.

# A model with both left blank is not audited, and the views that it reads are never retired.
# Delete the entries that you do not train.
# labels is the path of a Parquet, CSV or Excel file, or {sql: QUERY, url: "${DATABASE_URL}"},
# or {saved_dataset: NAME}, or {label_view: NAME}.
# model is the deployed model's file or MLflow URI. An audit loads it, which runs a pickle's code, and
# retrains it. Without one, learner names a stand-in: lightgbm for boosted trees, forest or linear.
# Left blank too, a set of views must pass for both a booster and a linear model, so fewer retire.
# inputs lists the label columns that the model reads too, or is [] for none. Left blank, any may be one.
models:
"""
_NO_SERVICE = """\
  # No feature service or list of features was found, so list all the features that your model reads.
"""
_VIEWS = """
# What Feast does not record: the data source that a view is computed from, over what window, and how often.
# Without an entry, a view is priced by what a materialization reads from its own source.
views:
"""


@dataclass(frozen=True)
class _LabelSource:
    """A file or a label view that may hold labels."""

    setting: str
    """What to write after `labels:`."""
    name: str
    columns: tuple[str, ...]
    targets: tuple[str, ...]


def write_config(repo: Path, catalog: Catalog, mlflow: Mlflow | None = None) -> Path:
    """Write the repo's `featcost.yaml`, or raise if it has one or cannot be written to."""
    path = repo / CONFIG_FILE
    if path.exists():
        raise FeatcostError(f"{path} exists already. Edit it, or move it away to start again.")
    models = find_models(repo, catalog, mlflow or Mlflow())
    text = (
        _MODELS
        + "\n".join(_models(repo, catalog, models))
        + _pipelines(repo)
        + _VIEWS
        + "".join(_views(catalog))
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if not isinstance(error, FileExistsError) and path.exists():
            path.unlink()  # Half a file would stop the next try.
        raise FeatcostError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _pipelines(repo: Path) -> str:
    """Return the entry for a dbt project in the work tree. It is a comment unless just one is built."""
    projects = [Path(file) for file in Tree(repo).files if Path(file).name == PROJECT_FILE]
    targets = [file.with_name("target").as_posix() for file in projects if "dbt_packages" not in file.parts]
    if not targets:
        return ""
    built = [target for target in targets if (repo / target / "manifest.json").is_file()]
    entry = f"pipelines: {{dbt: {_quoted((built or targets)[0])}}}"
    about = "# dbt's manifest says which jobs stop with a view, and what they read."
    return (
        f"\n{about}\n{entry}\n" if len(built) == 1 else f"\n{about} Run `dbt compile`, then set:\n# {entry}\n"
    )


def _quoted(name: str) -> str:
    """Return a name as YAML that stays on one line, be it a key, a value or part of a comment."""
    plain = re.fullmatch(r"[A-Za-z_][\w./-]*", name) and yaml.safe_load(name) == name
    return name if plain else yaml.safe_dump(name, default_style='"', allow_unicode=True, width=inf).strip()


def _listed(names: list[str]) -> str:
    """Join names with commas, each quoted for YAML where it must be."""
    return ", ".join(map(_quoted, names))


def _needs(model: Consumer, catalog: Catalog) -> list[str]:
    """Return the label columns that Feast needs to serve this model's features."""
    columns = []
    for read in model.inputs:
        for name in sorted(catalog.upstream([read.view])):
            view = catalog.views[name]
            columns += [*(read.key_map.get(key, key) for key in view.keys), *view.request_columns]
    return list(dict.fromkeys([*columns, _TIMESTAMP]))


def _plain(name: str) -> str:
    """Return the name of a model or a table without its extensions or the word "label"."""
    return re.sub(r"_?labels?_?", "", fold(name.partition(".")[0]))


def _names(model: DiscoveredModel) -> set[str]:
    """Return what a model's labels may be named after: the model, its service or its saved file.

    The labels of `churn_v2` may also be named `churn`.
    """
    names = [model.name, model.reader.name, *(Path(source).name for source in model.sources)]
    return {_plain(form) for name in names for form in (name, re.sub(r"_v\d+$", "", name))} - {""}


def _label_sources(repo: Path, catalog: Catalog, models: Sequence[DiscoveredModel]) -> Iterator[_LabelSource]:
    """Yield the label views, the repo's tables named "label", and the work tree's named after a model."""
    for view in catalog.views.values():
        if view.kind == "label":
            marked = [name for name in view.columns if view.tags.get(f"{_ROLE_TAG}:{name}") == "label"]
            targets = marked or [name for name in view.columns if name != "labeler"]
            columns = (*view.keys, *view.columns, _TIMESTAMP)
            yield _LabelSource(f"{{label_view: {_quoted(view.name)}}}", view.name, columns, tuple(targets))
    names = {name for model in models for name in _names(model)}
    headings = {column for model in models for column in _needs(model.reader, catalog)}
    features = {
        fold(name) for view in catalog.views.values() if view.kind != "label" for name in view.columns
    }
    labelled = {path for path in (*repo.glob("*"), *repo.glob("[!.]*/*")) if "label" in path.name.lower()}
    named = {path for path in paths_around(repo) if path.suffix and _plain(path.name) in names}
    for path in sorted(labelled | named):
        if path.suffix.lower() in _TABLE_SUFFIXES:
            try:
                table = read_file(path, sorted(headings))
            except FeatcostError:
                logging.getLogger(__name__).debug("%s is not taken for labels", path, exc_info=True)
                continue
            columns = tuple(name for name in table.columns if name and "__index_level_" not in name)
            # A view's own source may be named like a model too.
            if len(table) and (path in labelled or features.isdisjoint(map(fold, columns))):
                setting = _quoted(relative_path(path, repo))
                yield _LabelSource(setting, path.name, columns, columns)


def _models(repo: Path, catalog: Catalog, models: Sequence[DiscoveredModel]) -> Iterator[str]:
    """Yield the entry of each model or, where none was found, one to fill in."""
    if not models:
        view = next((view for view in catalog.views.values() if view.columns), None)
        # Only a comment: the audit takes a list for all that the model reads, and advises dropping the rest.
        example = f"   # each like {_quoted(str(view.features[0]))}" if view else ""
        blank = DiscoveredModel("my_model", Consumer("model", "", ()))
        yield _NO_SERVICE + _entry(
            blank, [f"features:{example}"], f"the join keys, {_TIMESTAMP}", *_hints([], [])
        )
        return
    sources = list(_label_sources(repo, catalog, models))
    for model in models:
        needs = _needs(model.reader, catalog)
        foreign = {name for other in models for name in _names(other)} - _names(model)
        possible = [source for source in sources if _plain(source.name) not in foreign]
        labels, target = _labels(model, needs, possible, is_alone=len(models) == 1)
        entry = _entry(model, list(_what_it_reads(model)), _listed(needs), labels, target)
        yield entry + ("" if model.source else _leave_out(model.reader, catalog))


def _what_it_reads(model: DiscoveredModel) -> Iterator[str]:
    """Yield the lines that name a model's file, and its service or list. A copy is the last resort."""
    if model.source:
        yield f"model: {_quoted(model.source)}   # check that this is the deployed one"
    elif model.sources:
        yield f"model:   # the deployed one: perhaps {' or '.join(map(_quoted, model.sources[:4]))}"
    if model.reader.kind == "feature service":
        yield f"feature_service: {_quoted(model.reader.name)}"
    elif model.features_from:
        yield f"features_from: {_quoted(model.features_from)}"
    elif listed := model.listed:
        yield f"features:   # from {_quoted(listed.file)}, line {listed.references[0].line}"
        yield from (f"  - {_quoted(feature)}" for feature in listed.features)
    elif not model.source:
        yield f"features: [{_listed(sorted(map(str, model.reader.features)))}]"


def _labels(
    model: DiscoveredModel, needs: list[str], sources: list[_LabelSource], is_alone: bool
) -> tuple[str, str]:
    """Return what follows `labels:` and `target:`: a guess where only one fits, and otherwise hints."""
    taken = set(map(fold, needs))
    if model.logged_labels:
        columns = tuple(model.logged_labels)
        sources = [_LabelSource(f"{{mlflow: {_quoted(str(model.source))}}}", model.name, columns, columns)]
    fitting = [source for source in sources if taken <= set(map(fold, source.columns))]
    # Another model's labels would retire views that this one needs, so labels that fit two models
    # are only suggested, unless they are named after one.
    keys = taken - {fold(_TIMESTAMP)}
    named = [s for s in sources if _plain(s.name) in _names(model) and keys <= set(map(fold, s.columns))]
    chosen = fitting if model.logged_labels else named or (fitting if is_alone else [])
    offered = dict.fromkeys(target for source in chosen or fitting for target in source.targets)
    targets = [target for target in offered if fold(target) not in {*taken, *map(fold, model.columns)}]
    if len(chosen) == len(targets) == 1 and chosen[0] in fitting:
        return f" {chosen[0].setting}   # a guess: check it", f" {_quoted(targets[0])}"
    labels, target = _hints(chosen or fitting, targets)
    return labels or _near_misses(sources, needs), target


def _near_misses(candidates: list[_LabelSource], needs: list[str]) -> str:
    """Return the comment that says why no labels were suggested."""
    lacks = {
        source.setting: [name for name in needs if fold(name) not in map(fold, source.columns)]
        for source in candidates
    }
    nearest = sorted(lacks, key=lambda setting: len(lacks[setting]))[:3]
    misses = "; ".join(f"{setting} lacks {_listed(lacks[setting])}" for setting in nearest)
    return f"   # {misses}" if misses else ""


def _leave_out(model: Consumer, catalog: Catalog) -> str:
    """Return a line that leaves out unreadable types, as a comment: the model may well read them."""
    columns = {
        f"{read.view}:{name}"
        for read in model.inputs
        for name, kind in catalog.views[read.view].columns.items()
        if read.includes(FeatureRef(read.view, name)) and _UNREADABLE.search(kind)
    }
    return (
        "    # The built-in learners cannot read maps, structs, JSON or bytes. If the model does not\n"
        "    # read these columns, uncomment the next line. If it does, set model.\n"
        f"    # leave_out: [{_listed(sorted(columns))}]\n"
    ) * bool(columns)


def _hints(fits: list[_LabelSource], targets: list[str]) -> tuple[str, str]:
    """Return the comments that follow a blank `labels` and a blank `target`."""
    labels = f"   # perhaps {' or '.join(source.setting for source in fits)}" if fits else ""
    perhaps = f": perhaps {' or '.join(map(_quoted, targets[:8]))}" if targets else ""
    return labels, f"   # the column to predict{perhaps}"


def _entry(model: DiscoveredModel, reads: list[str], needs: str, labels: str, target: str) -> str:
    """Return one model's lines. A saved model needs no word on its learner or its inputs."""
    learner = "   # lightgbm, forest or linear"
    if model.learner:
        learner = f" {model.learner[0]}   # as in {_quoted(model.learner[1])}"
    lines = [
        *reads,
        f"# The labels need {needs} and the target.",
        f"labels:{labels}",
        f"target:{target}",
        f"# timestamp: {_TIMESTAMP}   # the label column with the time of each prediction",
        *([] if model.source else [f"learner:{learner}"]),
        *([] if model.source and model.columns else ["inputs:"]),
        "# horizon: 30d   # how far ahead a label looks, so that training never overlaps the test",
    ]
    return f"  {_quoted(model.name)}:\n" + "".join(f"    {line}\n" for line in lines)


def _views(catalog: Catalog) -> Iterator[str]:
    """Yield a commented entry for each view whose window and schedule Feast does not record."""
    stored = {view.source for view in catalog.views.values()}
    for view in catalog.views.values():
        # A view's own aggregations already give its window and its events.
        if view.source and view.kind != "label" and not view.aggregations:
            span = re.search(r"(?:^|_)(\d+[hdw]|lifetime)(?:_|$)", view.name)
            # A table that holds a view's values is not the one that they are computed from.
            raw = [name for name in catalog.sources if name not in stored]
            reads = f"reads: {_quoted(raw[0])}, " if len(raw) == 1 else ""
            entry = f"{{{reads}window: {span[1]}, every: 1d}}" if span else "{every: 1d}"
            yield f"  # {_quoted(view.name)}: {entry}\n"
