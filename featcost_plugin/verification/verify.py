"""Compare two versions of one model, and say which of the plan's changes that speaks for."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from featcost_plugin.changes import NO_CHANGES, ChangeSet, FeatureRef, ViewOrFeature, removal_of
from featcost_plugin.config.models import ModelSettings
from featcost_plugin.config.project import Project
from featcost_plugin.dataset.build import label_columns
from featcost_plugin.dataset.labels import load_labels
from featcost_plugin.dataset.labels.cells import fold
from featcost_plugin.errors import FeatcostError, suggest
from featcost_plugin.models.files import ModelFile, read_model_file, split_key
from featcost_plugin.models.matching import features_of, single_columns
from featcost_plugin.models.mlflow import MODEL_CARD, is_mlflow_uri
from featcost_plugin.models.registered import mlflow_of
from featcost_plugin.registry.catalog import Catalog, Consumer, inputs_from_refs
from featcost_plugin.result.evidence import ModelResult, Spent
from featcost_plugin.result.verification import Verification
from featcost_plugin.stores.labels import read_feast_labels
from featcost_plugin.verification.saved import compare_saved, trace_versions
from featcost_plugin.verification.tables import compare_tables


@dataclass(frozen=True)
class FollowedAdvice:
    """What the retrained model is meant to follow."""

    run: int | None = None
    audited: ModelResult | None = None
    """The model as that run saw it."""
    changes: ChangeSet = NO_CHANGES


def verify_model(
    name: str,
    sources: Sequence[str],
    folder: Path,
    project: Project,
    advice: FollowedAdvice,
    spent: Callable[[Collection[str], Collection[FeatureRef]], Spent],
) -> Verification:
    """Compare the tables or saved models that `sources` name: the one before, and the one after.

    Paths start from `folder`, or else from the repo. `spent` gives what earlier retirements cost the model
    when it read some views and features.

    Raises for an unknown model, or if one is a table and the other a saved model.
    """
    catalog, models = project.catalog, project.config.models
    if name not in models:
        raise FeatcostError(f"featcost.yaml has no model '{name}' with labels. {suggest(name, models)}")
    settings, reader = _as_audited(models[name], advice.audited), models[name].reader(name, catalog)
    before, after = (_opened(source, folder, project) for source in sources)
    raw = load_labels(settings, project.repo, partial(read_feast_labels, project.store))
    audited = inputs_from_refs(advice.audited.columns if advice.audited else ())
    features = (advice.audited or reader).features
    changes, notes = advice.changes, []
    if isinstance(before, Path) and isinstance(after, Path):
        keys = label_columns([*reader.inputs, *audited], catalog)[0]
        keys = {key: kind for key, kind in keys.items() if fold(key) in map(fold, raw.columns)}
        comparison = compare_tables(before, after, raw, keys, settings)
    elif isinstance(before, ModelFile) and isinstance(after, ModelFile):
        traced = trace_versions([before, after], settings, project, single_columns(audited))
        comparison = compare_saved(name, traced, raw, settings, project)
        old, new = (features_of(version.matches) for version in traced)
        features, changes = features | old, _followed(advice.changes, old, new, catalog)
        if unfollowed := sorted(map(str, advice.changes - changes)):
            notes.append(f"{after.source} still reads {', '.join(unfollowed)}, which the plan takes away.")
    else:
        raise FeatcostError(
            "Give --before and --after alike: two tables of predictions, or two saved models."
        )
    views = catalog.upstream(feature.view for feature in features)
    losses = comparison.losses(name, settings.margin, spent(views, features))
    return Verification(
        model=name,
        at=datetime.now(UTC),
        before=sources[0],
        after=sources[1],
        run=advice.run,
        views=changes.views,
        columns=[*map(str, changes.columns)],
        scored=comparison.scored,
        losses=losses,
        passed=all(loss.passed for loss in losses),
        notes=[*notes, *comparison.notes],
    )


def _as_audited(settings: ModelSettings, audited: ModelResult | None) -> ModelSettings:
    """Fill in the task and the metrics that the audit took from the saved model, unless they are set."""
    if settings.metric or not (audited and audited.saved_model and audited.metrics):
        return settings
    return settings.model_copy(update={"metric": audited.metrics, "task": settings.task or audited.task})


def _opened(source: str, folder: Path, project: Project) -> ModelFile | Path:
    """Return the saved model that an argument names or, if it is none, the path of its table.

    Raises if there is no such file.
    """
    if not is_mlflow_uri(source):
        folder = next(
            (base for base in (folder, project.repo) if split_key(source, base)[0].exists()), folder
        )
        path = split_key(source, folder)[0]
        if not path.exists():
            raise FeatcostError(f"There is no {path}. Give a table of predictions, or a saved model.")
        if path.is_dir() and not (path / MODEL_CARD).exists():
            return path
    file = read_model_file(source, folder, mlflow_of(project.store))
    return file if file.format or is_mlflow_uri(source) else path


def _followed(advised: ChangeSet, old: set[FeatureRef], new: set[FeatureRef], catalog: Catalog) -> ChangeSet:
    """Return what a model has gone without: the advice that it follows, and whatever else it has dropped."""
    reader = Consumer("saved model", "", inputs_from_refs(map(str, new)))
    views = catalog.upstream(feature.view for feature in old)
    subjects: set[ViewOrFeature] = {*advised.views, *advised.columns, *views, *old}
    gone = ChangeSet(removal_of(subject) for subject in subjects if not catalog.needs(subject)(reader))
    return ChangeSet.of(gone.views, (feature for feature in gone.columns if feature.view not in gone.views))
