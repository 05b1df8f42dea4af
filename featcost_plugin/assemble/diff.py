"""Gather the prices, the readers and the recorded evidence by which `diff` judges a change."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from featcost_plugin.assemble.inputs import bill_of, history_of, with_live_code_readers
from featcost_plugin.config.proposal import Proposal, either_side
from featcost_plugin.models.readers import read_models
from featcost_plugin.pipelines import with_pipelines
from featcost_plugin.pricing import price_change
from featcost_plugin.result.diff import Diff
from featcost_plugin.retirement.diff import Budget, changed_views, make_diff, to_measure
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.history.advised import without_models
from featcost_plugin.verdict.rules import drift_finding
from featcost_plugin.wording.findings import sentence


def judge_proposal(proposal: Proposal, limit: Budget | None, decommissioned: Sequence[str]) -> Diff:
    """Price the changes that a proposal makes, and say which of them are safe."""
    from featcost_plugin.stores.measure import measure  # This loads Feast.

    proposal = _with_models(proposal)
    applied, proposed, config = proposal.applied, proposal.proposed, proposal.applied.config
    runs = without_models(history_of(applied).runs(), {*decommissioned} - config.models.keys())
    evidence = RecordedEvidence(runs, config, datetime.now(UTC).date())
    prices = None
    if changed := changed_views(proposal, evidence).keys():
        applied = with_pipelines(applied)
        proposed = replace(proposed, catalog=replace(proposed.catalog, pipelines=applied.catalog.pipelines))
        before = measure(applied.store, applied.catalog, config, None)
        again = measure(proposed.store, to_measure(proposed.catalog, changed), config, None)
        after = replace(before, views={**before.views, **again.views})
        prices = price_change((applied.catalog, before), (proposed.catalog, after), config, bill_of(applied))
    proposal = proposal.with_readers_of(with_live_code_readers(applied, runs))
    lists = {reader.drift: reader for reader in reversed(proposal.applied.catalog.consumers)}
    drift = [*map(sentence, filter(None, map(drift_finding, lists.values())))]
    return make_diff(proposal, prices, evidence, limit, drift)


def _with_models(proposal: Proposal) -> Proposal:
    """Add the saved and registered models to both sides. They may read what only one side has."""
    applied, proposed = proposal.applied, proposal.proposed
    models = read_models(replace(applied, catalog=either_side(applied.catalog, proposed.catalog)))
    return replace(proposal, applied=models.added_to(applied), proposed=models.added_to(proposed))
