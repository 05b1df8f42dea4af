"""Whether a model has really been retrained without what is leaving, by its own file and by `verify`."""

from collections.abc import Iterator, Sequence
from itertools import chain

from featcost_plugin.changes import ChangeSet, FeatureRef, ViewOrFeature, removal_of, view_of
from featcost_plugin.config import Config
from featcost_plugin.registry.catalog import Catalog, Consumer, inputs_from_refs
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.result.run import Run
from featcost_plugin.result.saved_model import SavedModel
from featcost_plugin.result.verification import Verification
from featcost_plugin.retirement.history.advised import advised_changes
from featcost_plugin.retirement.history.what_if import without_what_ifs


def was_read(subject: ViewOrFeature, model: ModelResult) -> bool:
    """Return whether a model read this view or column in the run that it is from."""
    is_whole = isinstance(subject, str) or not model.columns
    return view_of(subject) in model.views if is_whole else subject in model.features


def _audits_of(name: str, runs: Sequence[Run]) -> Iterator[tuple[Run, ModelResult]]:
    """Yield each real run that audited a model, with what it found of it, newest first."""
    for run in reversed(without_what_ifs(runs)):
        yield from ((run, model) for model in run.report.models if model.name == name and model.views)


def _is_registered(subject: ViewOrFeature, catalog: Catalog) -> bool:
    """Return whether the registry still has this view or column."""
    view = catalog.views.get(view_of(subject))
    return view is not None and (not isinstance(subject, FeatureRef) or subject.column in view.columns)


def advice_for(name: str, runs: Sequence[Run], catalog: Catalog) -> tuple[int, ModelResult, ChangeSet] | None:
    """Return the number of the last run that advised a model to do without something still registered.

    With it come the model as that run saw it, and those views and columns.
    """
    for run, model in _audits_of(name, runs):
        advised = advised_changes(run.report)
        subjects: list[ViewOrFeature] = [*advised.views, *advised.columns]
        read = (subject for subject in subjects if was_read(subject, model))
        if leaving := [subject for subject in read if _is_registered(subject, catalog)]:
            return run.number, model, ChangeSet(map(removal_of, leaving))
    return None


def latest_verifications(subject: ViewOrFeature, runs: Sequence[Run]) -> dict[str, Verification]:
    """Return, for each model, the latest verification of it without this view or column."""
    recorded = (verification for run in runs for verification in run.verifications)
    return {verified.model: verified for verified in recorded if verified.changes.removes(subject)}


def failed_verifications(subject: ViewOrFeature, runs: Sequence[Run], config: Config) -> list[str]:
    """Return the models whose last `verify` without this view or column lost more than their margin."""
    latest = latest_verifications(subject, runs)
    return sorted(name for name in latest.keys() & config.models.keys() if not latest[name].passed)


def undo_digests(runs: Sequence[Run], config: Config, catalog: Catalog) -> set[str]:
    """Return the digests of the audited models whose retraining has since been verified or redeployed.

    A file with such a digest is kept to undo the redeploy, and is no new reader.
    """
    digests = set()
    for name, settings in config.models.items():
        now, reader = catalog.saved_models.get(name), settings.reader(name, catalog)
        views = catalog.upstream(reader.views)
        for run, audited in _audits_of(name, runs):
            if not (digest := audited.saved_model and audited.saved_model.digest):
                continue
            since = chain(*(later.verifications for later in runs if later.number >= run.number))
            is_verified = {verification.model: verification.passed for verification in since}.get(name)
            reads_less = audited.features - reader.features or {*audited.views} - views
            if is_verified or (reads_less and now and now.digest not in ("", digest)):
                digests.add(digest)
    return digests


def stale_models(
    subject: ViewOrFeature, runs: Sequence[Run], config: Config, catalog: Catalog
) -> dict[str, SavedModel]:
    """Return the models whose saved file still reads a view or a column, or may well do."""
    needs, verified, stale = catalog.needs(subject), latest_verifications(subject, runs), {}
    for name in sorted(catalog.saved_models.keys() & config.models.keys()):
        saved = catalog.saved_models[name]
        if needs(Consumer("saved model", name, inputs_from_refs(saved.columns))):
            stale[name] = saved
        elif not (saved.is_traced or (name in verified and verified[name].passed)):
            audited = next((model for _, model in _audits_of(name, runs) if was_read(subject, model)), None)
            listed = config.models[name].reader(name, catalog).features
            if audited and _is_registered(subject, catalog) and not _shows_change(saved, audited, listed):
                stale[name] = saved
    return stale


def _shows_change(saved: SavedModel, audited: ModelResult, listed: frozenset[FeatureRef]) -> bool:
    """Return whether a saved model with unnamed features has evidently dropped those no longer listed."""
    then = audited.saved_model
    if saved.problem:
        return False
    if then is None:  # The audit had no file to compare with.
        return bool(saved.columns) or (saved.width or 0) < len(audited.columns) + len(audited.inputs)
    if then.is_traced and saved.columns:  # Its other names are label columns, as that audit saw.
        return True
    if saved.width is None or then.width is None:
        return saved.digest != then.digest
    has_all = not then.columns and then.width >= len(audited.columns)
    return then.width - saved.width >= (max(len(audited.features - listed), 1) if has_all else 1)
