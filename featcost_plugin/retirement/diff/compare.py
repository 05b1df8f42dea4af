"""Put together what each change to the definitions costs, and whether it is safe or has been reviewed."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from featcost_plugin.config.proposal import Proposal
from featcost_plugin.errors import redact
from featcost_plugin.phrases import compact, listing
from featcost_plugin.pricing import Prices
from featcost_plugin.registry.catalog import Consumer
from featcost_plugin.registry.differences import Difference
from featcost_plugin.result.cost import Cost, Totals
from featcost_plugin.result.diff import ChangeKind, Diff, Risk, ServiceChange, StoreChange, ViewChange
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.diff import wording
from featcost_plugin.retirement.diff.budget import Budget
from featcost_plugin.retirement.diff.changes import ChangedView, changed_services, changed_views, duplicates
from featcost_plugin.retirement.diff.compatible import is_operational
from featcost_plugin.retirement.diff.risks import SafetyCheck
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.findings import sentence

_FREE = Cost(rows_per_month=0, monthly_usd=0)


def make_diff(
    proposal: Proposal,
    prices: tuple[Prices, Prices] | None,
    evidence: RecordedEvidence,
    budget: Budget | None,
    drift: Sequence[str] = (),
) -> Diff:
    """Price and judge every change. `prices` are those before and after, and None where no view changes."""
    safety, changes = SafetyCheck(proposal, evidence), changed_views(proposal, evidence).values()
    views = [_view(change, proposal, prices, safety) for change in changes] if prices else []
    views.sort(key=lambda view: (view.safe, -abs(view.rows_per_month_change or 0)))
    services, store = [*_services(proposal, safety)], [*_store(proposal, safety)]
    over = budget.exceeded(prices[0].totals, prices[1].totals, views) if budget and prices else None
    notes = wording.not_compared(proposal.scripted)
    notes += _price_notes(views, prices, proposal, evidence.runs) if prices else []
    notes += [
        f"The source of {change.name} has no column {listing(columns)} yet, so it cannot be materialized."
        for change in changes
        if not change.old and (columns := proposal.missing_columns.get(change.name))
    ]
    takes_away = any(change.new is None or change.switched_off or change.lost_columns for change in changes)
    if takes_away and not evidence.runs:
        notes.append("No audit is recorded, so this is judged by the known readers alone.")
    return Diff(
        project=proposal.applied.catalog.project,
        passed=all(change.safe or change.reviewed for change in [*views, *services, *store]) and not over,
        views=views,
        services=services,
        store=store,
        drift=[*drift],
        over_budget=over,
        notes=notes,
        **(_rise(prices[0].totals, prices[1].totals) if prices else _rise(_FREE, _FREE)),
    )


def _judged(name: str, what: object, findings: Sequence[Finding], proposal: Proposal) -> dict[str, Any]:
    """Return the fields that say if a change is safe: its risks, its review key and any recorded review.

    A review's key is a hash of `what` changes and of the kinds of risk, so it lets no other change through.
    """
    risks = [*dict.fromkeys(Risk(code=finding.code, text=sentence(finding)) for finding in findings)]
    exactly = redact(repr((_in_order(what), sorted({risk.code for risk in risks}))))
    key = f"{name}@{hashlib.sha256(exactly.encode()).hexdigest()[:10]}" if risks else None
    reviewed = proposal.applied.config.reviewed.get(key or "")
    return {"name": name, "safe": not risks, "risks": risks, "review_key": key, "reviewed": reviewed}


def _in_order(value: object) -> object:
    """Return nested values with each mapping sorted, so that their text is the same in every process."""
    if isinstance(value, Difference):
        return value.path, _in_order(value.old), _in_order(value.new)
    if isinstance(value, Mapping):
        return sorted((str(key), repr(_in_order(inner))) for key, inner in value.items())
    return [*map(_in_order, value)] if isinstance(value, list | tuple) else value


def _price_notes(
    views: Sequence[ViewChange], prices: tuple[Prices, Prices], proposal: Proposal, runs: Sequence[Run]
) -> Iterator[str]:
    """Yield a note on each unknown price, and on each removed view that the last run priced much higher.

    A deleted `views:` entry that git does not hold takes the price of the upstream job with it.
    """
    recorded = {view.name: view.cost.rows_per_month or 0 for run in runs[-1:] for view in run.report.views}
    for view in views:
        is_unlisted = view.change == "removed" and view.name not in proposal.applied.config.views
        if view.rows_per_month_change is None:
            causes = prices[view.change != "removed"].costs[view.name].notes[:2]
            yield " ".join([f"The change in the price of {view.name} is unknown.", *causes])
        elif is_unlisted and recorded.get(view.name, 0) > -2 * view.rows_per_month_change:
            rows = f"{compact(recorded[view.name])} rows a month"
            yield f"Run {runs[-1].number} priced {view.name} at {rows}, with any job that computes it."


def _kind(old: object, new: object) -> ChangeKind:
    """Return whether a thing was added, removed or changed, by which side lacks it."""
    return "added" if old is None else "removed" if new is None else "changed"


def _rise(before: Cost | Totals, after: Cost | Totals) -> dict[str, float | None]:
    """Return the change in rows and in dollars a month, each None where either side is unknown."""
    pairs = {
        name: (getattr(before, name), getattr(after, name)) for name in ("rows_per_month", "monthly_usd")
    }
    return {f"{name}_change": None if None in pair else pair[1] - pair[0] for name, pair in pairs.items()}


def _view(
    change: ChangedView, proposal: Proposal, prices: tuple[Prices, Prices], safety: SafetyCheck
) -> ViewChange:
    """Describe one changed view: what differs, its risks, and the change in its cost."""
    old, new, kind = change.old, change.new, _kind(change.old, change.new)
    applied, proposed = proposal.applied.catalog, proposal.proposed.catalog
    what = change.differences or (kind, new and new.columns)
    details = [wording.detail(difference, new) for difference in change.differences] if new else []
    return ViewChange(
        change=kind,
        owner=(new and new.owner) or (old and old.owner) or "",
        details=[*dict.fromkeys(details)],
        duplicates=duplicates(new, proposed, applied.views) if new and not old else [],
        **_judged(change.name, what, safety.view_risks(change), proposal),
        **_rise(*(side.costs.get(change.name, _FREE) for side in prices)),
    )


def _services(proposal: Proposal, safety: SafetyCheck) -> Iterator[ServiceChange]:
    """Yield a description of each changed feature service, with its risks."""

    def inputs(service: Consumer | None) -> object:
        return service and [vars(read) for read in service.inputs]

    for change in changed_services(proposal):
        what = inputs(change.old), inputs(change.new), change.differences
        judged = _judged(change.name, what, safety.service_risks(change), proposal)
        yield ServiceChange(change=_kind(change.old, change.new), **judged)


def _store(proposal: Proposal, safety: SafetyCheck) -> Iterator[StoreChange]:
    """Yield the changes to `feature_store.yaml` and to the permissions."""
    for (kind, name), differences in proposal.differences.items():
        unknown = [difference for difference in differences if not is_operational(difference)]
        if kind == "store" and unknown:
            judged = _judged(name, unknown, safety.store_risks(unknown), proposal)
            yield StoreChange(details=[*map(str, unknown)], **judged)
