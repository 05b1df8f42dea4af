"""Describe each of a model's suspicions once, with what `vouch` would gain."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from featcost_plugin.changes import FeatureRef
from featcost_plugin.dataset.suspicions import Suspicion
from featcost_plugin.phrases import listing
from featcost_plugin.refit.models import Model
from featcost_plugin.result import evidence
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.findings import cause_of


def describe_suspicions(
    model: Model, freed: Collection[str], possible: ChangeCatalog
) -> Iterator[evidence.Suspicion]:
    """Yield each suspicion as the report holds it. `freed` are the views that `vouch` would retire."""
    catalog, alike = possible.catalog, defaultdict(list)
    for suspicion in model.suspicions:
        alike[_subject(suspicion.finding)].append(suspicion)
    for suspicions in alike.values():
        first, entries = suspicions[0], [*dict.fromkeys(filter(None, map(_vouch_entry, suspicions)))]
        views = [*dict.fromkeys(member.finding.view for member in suspicions if member.finding.view)]
        others = f" The same goes for {listing(entries[1:])}." if len(views) == 1 < len(entries) else ""
        reach = (
            catalog.downstream(views)
            if first.sides or first.hold
            else catalog.upstream(model.data.consumer.views)
        )
        gained = sorted(reach.intersection(freed))
        yield evidence.Suspicion(
            code=first.finding.code,
            views=views,
            text=cause_of(first.finding) + others,
            holds_view=any(member.hold for member in suspicions),
            vouch=entries,
            vouch_retires=gained,
            vouch_saving=possible.prices.saving(gained) if gained else None,
        )


def _subject(finding: Finding) -> Finding:
    """Return the key by which findings merge into one suspicion: a missing key, or a view's change."""
    if finding.code in ("keyless_labels", "online_unread"):
        return Finding(finding.code, column=finding.column)
    return replace(finding, column="") if finding.since else finding


def _vouch_entry(suspicion: Suspicion) -> str:
    """Return the view, or the `view:column`, that the suspicion is about."""
    finding = suspicion.finding
    is_of_view = finding.code == "keyless_labels" or not (finding.view and finding.column)
    return finding.view if is_of_view else str(FeatureRef(finding.view, finding.column))
