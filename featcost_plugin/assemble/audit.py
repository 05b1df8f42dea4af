"""Take a repo, or one DataFrame, through the stages of an audit."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from featcost_plugin.assemble.context import RunContext, project_context
from featcost_plugin.assemble.diagnosis import diagnose
from featcost_plugin.assemble.inputs import gather_inputs, history_of
from featcost_plugin.assemble.judgement import judge
from featcost_plugin.assemble.report import build_report
from featcost_plugin.assemble.unread import unread_notes
from featcost_plugin.changes import ChangeSet
from featcost_plugin.config.load import load_config
from featcost_plugin.config.models import AuditSettings
from featcost_plugin.config.options import Options
from featcost_plugin.config.project import Project
from featcost_plugin.dataset.frame import frame_data
from featcost_plugin.errors import Failures, FeatcostError
from featcost_plugin.pricing import given_prices
from featcost_plugin.refit.metrics import implied_task
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.report.diagnosis import describe
from featcost_plugin.result import Report
from featcost_plugin.result.evidence import Spent
from featcost_plugin.retirement.history.advised import confirmed_changes, leaving_views
from featcost_plugin.retirement.history.what_if import overrides
from featcost_plugin.retirement.proof import proofs
from featcost_plugin.retirement.serving import alarms
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.schedules import find_schedules, untrimmed_views
from featcost_plugin.selection.unlabelled import with_unlabelled_trims
from featcost_plugin.verdict.rules import Facts

CACHE = ".featcost/cache"

logger = logging.getLogger(__name__)


def audit_project(project: Project, options: Options, cache: bool) -> Report:
    """Audit a repo and record the run, or raise with every cause that shows without a fit."""
    failures = Failures()
    inputs = gather_inputs(project, options, cache, failures)
    if failures or not inputs.possible:
        raise FeatcostError("\n".join(map(describe, diagnose(inputs, failures).problems)))
    project, runs, facts, possible = inputs.project, inputs.runs, inputs.facts, inputs.possible
    catalog, config, history = project.catalog, project.config, history_of(project)
    datasets = [model.data for model in inputs.models]
    spent = {
        data.name: history.spent(data.name, catalog.upstream(data.consumer.views), data.consumer.features)
        for data in datasets
    }
    folder = project.repo / CACHE if cache else None
    logger.debug("Retraining %d models", len(datasets))
    judgement = judge(facts, possible, datasets, spent, options, folder, confirmed_changes(runs))
    notes = []
    if options.check is None:
        verdicts = judgement.decisions.items()
        staying = {view for view, decision in verdicts if decision.verdict in ("keep", "inconclusive")}
        advice = with_unlabelled_trims(
            judgement.advice,
            facts,
            possible,
            decisions=judgement.decisions,
            untrimmed=untrimmed_views(catalog, config),
            leaving=ChangeSet.of(leaving_views(runs) - staying),
        )
        judgement = replace(judgement, advice=advice)
        notes = unread_notes(facts, possible.prices, leaving_views(runs))
    overridden = overrides(load_config(project.repo), config, options.cost_model)
    removed = proofs(catalog, runs, possible.prices.totals.bill).values()
    raised = [*alarms(catalog), *(alarm for proof in removed for alarm in proof.alarms)]
    context = project_context(project, possible.prices, options, raised, notes, overridden)
    return history.record(build_report(judgement, possible, options, context))


def audit_table(
    frame: pd.DataFrame, catalog: Catalog, model: AuditSettings, options: Options, cache: Path | None
) -> Report:
    """Audit the groups of a DataFrame's columns that the catalog calls views."""
    catalog.require([*options.costs, *options.every, *(options.check or ())])
    prices = given_prices(
        options.costs, {name: [*view.columns] for name, view in catalog.views.items()}, options.every
    )
    possible = ChangeCatalog(
        catalog, prices, find_schedules(catalog, prices, () if model.trims else catalog.views, {}, {})
    )
    data = frame_data(
        frame, model, catalog, options.as_of, implied_task(model), possible.schedules.ages(catalog.views)
    )
    facts = Facts(catalog, audited=[data.consumer], pins=dict.fromkeys(model.search.pins, data.name))
    judgement = judge(facts, possible, [data], {data.name: Spent()}, options, cache)
    return build_report(judgement, possible, options, RunContext(prices.notes))
