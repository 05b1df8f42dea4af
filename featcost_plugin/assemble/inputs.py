"""Gather what an audit needs before its first fit, and go on after an error so that all of them are named."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from featcost_plugin.config.load import no_models_error
from featcost_plugin.config.options import Options
from featcost_plugin.config.project import Project
from featcost_plugin.errors import Failures
from featcost_plugin.models.code_readers import with_code_readers
from featcost_plugin.models.readers import declared_inputs, require_readable, with_model_readers
from featcost_plugin.pipelines import with_pipelines
from featcost_plugin.pricing import Prices, price_views
from featcost_plugin.pricing.bill import Bill, read_bill
from featcost_plugin.refit.estimator import load_estimator
from featcost_plugin.refit.metrics import implied_task, is_own
from featcost_plugin.refit.models import Model, require_one_model, unfitted_model
from featcost_plugin.refit.own_metric import import_metric
from featcost_plugin.result.evidence import Spent
from featcost_plugin.result.lifecycle import Reads
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.history import History, open_history
from featcost_plugin.retirement.history.advised import advised_schedules, leaving_views
from featcost_plugin.retirement.redeploy import undo_digests
from featcost_plugin.retirement.services import replacement_services
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.schedules import find_schedules, untrimmed_views
from featcost_plugin.usage import read_usage
from featcost_plugin.verdict.readers import project_facts
from featcost_plugin.verdict.rules import Facts

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditInputs:
    """All that is known before the first fit. It is whole only if no step failed."""

    project: Project
    """With its saved models and the readers in code."""
    runs: Sequence[Run]
    facts: Facts
    possible: ChangeCatalog | None
    """None where pricing failed."""
    models: Sequence[Model]
    """Those whose data could be loaded, not yet fitted."""


def gather_inputs(
    project: Project, options: Options, cache: bool, failures: Failures, trial_fits: bool = True
) -> AuditInputs:
    """Read the history, the readers, the prices and each model's data. Each step's errors go to `failures`.

    Without `trial_fits`, a saved model is loaded but not tried on its data.

    Raises if the settings have no model with labels.
    """
    from featcost_plugin.stores.training import load_training_data  # This loads Feast.

    if not project.config.models and not failures:
        raise no_models_error(project.repo)
    project.catalog.require(options.check or ())
    project = _with_readable_models(project, failures)
    lacks_models, config, now = bool(failures), project.config, datetime.now(UTC)
    runs: Sequence[Run] = []
    reads: Mapping[str, Reads] = {}
    possible = None
    _try_imports(project, failures)
    with failures.caught():
        runs = history_of(project).runs()
    with failures.caught():
        reads = reads_of(project)
    with failures.caught():
        project = with_pipelines(project, options.as_of)
    with failures.caught():
        project = with_live_code_readers(project, runs)
    with failures.caught():
        possible = _possible_changes(project, prices_of(project, options, reads, cache, runs), runs)
    logger.debug("Loading the labels and features of %s", ", ".join(config.models))
    ages = possible.schedules.ages if possible else lambda views: ()
    counted = possible.prices.daily_rows if possible else {}
    datasets = load_training_data(project, options.as_of, implied_task, ages, failures, trial_fits, counted)
    if datasets and len(datasets) == len(config.models):
        with failures.caught():
            require_one_model(datasets)
    models = []
    for data in datasets:
        with failures.caught(f"Model {data.name}: "):
            models.append(unfitted_model(data, Spent()))
    facts = project_facts(project, reads, options.as_of or now)
    facts = replace(facts, replacement_services=replacement_services(project.catalog, config, runs))
    if lacks_models:  # Any reader may be one of theirs.
        facts = replace(facts, audited=project.catalog.consumers)
    return AuditInputs(project, runs, facts, possible, models)


def history_of(project: Project) -> History:
    """Open the record of the project's runs."""
    return open_history(project.repo, project.config.history, project.catalog.project)


def with_live_code_readers(project: Project, runs: Sequence[Run]) -> Project:
    """Add the readers in code, allowing for the views that these runs retire and the models kept for undo."""
    undo = undo_digests(runs, project.config, project.catalog)
    return with_code_readers(project, leaving_views(runs), undo)


def reads_of(project: Project) -> Mapping[str, Reads]:
    """Return each view's online reads, or none if the settings name no source of them."""
    usage = project.config.usage
    return read_usage(usage, project.catalog, project.repo, datetime.now(UTC)) if usage else {}


def bill_of(project: Project, runs: Sequence[Run] | None = None) -> Bill | None:
    """Read the bill that the settings name, if they name one. The history tells which views were retired."""
    if not (settings := project.config.pricing.bill):
        return None
    views, retired = project.catalog.views, leaving_views(runs or ())
    if runs is None and not views.keys() >= set(settings.resources.values()):
        retired = leaving_views(history_of(project).runs())
    return read_bill(project.repo, settings, views, retired)


def prices_of(
    project: Project,
    options: Options,
    reads: Mapping[str, Reads],
    cache: bool = True,
    runs: Sequence[Run] | None = None,
) -> Prices:
    """Measure the views in their stores, and price them."""
    from featcost_plugin.stores.measure import measure  # This loads Feast.

    catalog, config = project.catalog, project.config
    bill = bill_of(project, runs)  # A bad one should fail now, not after the scans.
    logger.debug("Pricing %d views", len(catalog.views))
    measurements = measure(project.store, catalog, config, options.as_of, reuse=cache)
    return price_views(catalog, measurements, config, options.cost_model, reads, bill)


def _possible_changes(project: Project, prices: Prices, runs: Sequence[Run]) -> ChangeCatalog:
    """Return the changes that the search may try, with their prices."""
    catalog, config = project.catalog, project.config
    untrimmed = untrimmed_views(catalog, config)
    limits = {
        name: view.max_staleness for name, view in config.views.items() if view.max_staleness is not None
    }
    schedules = find_schedules(catalog, prices, untrimmed, limits, advised_schedules(runs))
    return ChangeCatalog(catalog, prices, schedules, config.min_saving)


def _with_readable_models(project: Project, failures: Failures) -> Project:
    """Add what the models read by their files and lists, and leave out each model that cannot be read."""
    readable = []
    for name, settings in project.config.models.items():
        with failures.caught(f"models.{name}.features_from: "):
            declared_inputs(settings, project)
            readable.append(name)
    project = with_model_readers(_with_only(project, readable))
    with failures.caught():
        require_readable(project)
    unreadable = {name for name, saved in project.catalog.saved_models.items() if saved.problem}
    return _with_only(project, project.config.models.keys() - unreadable)


def _with_only(project: Project, names: Collection[str]) -> Project:
    """Return the project with only these of its models in its settings."""
    models = {name: model for name, model in project.config.models.items() if name in names}
    return replace(project, config=project.config.model_copy(update={"models": models}))


def _try_imports(project: Project, failures: Failures) -> None:
    """Load each model's estimator and metrics, which needs no labels."""
    for name, settings in project.config.models.items():
        prefix = f"Model {name}: "
        with failures.caught(prefix):
            implied_task(settings)
        for metric in filter(is_own, settings.metric or ()):
            with failures.caught(prefix):
                import_metric(metric)
        if settings.estimator is not None:
            with failures.caught(prefix):
                load_estimator(settings.estimator)
