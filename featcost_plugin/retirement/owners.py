"""One team's part of a report."""

from collections.abc import Iterable, Sequence

from featcost_plugin.errors import FeatcostError, suggest
from featcost_plugin.pricing.arithmetic import sum_or_unknown
from featcost_plugin.pricing.totals import known_sums
from featcost_plugin.result import Report, Service
from featcost_plugin.result.cost import Saving, Trim
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.retirement.savings import own_saving


def require_owner(owner: str, owners: Iterable[str]) -> None:
    """Raise, with a suggestion, unless this is one of the known owners."""
    if owner not in (known := {*owners}):
        raise FeatcostError(
            f"No view, model or service has the owner '{owner}'. {suggest(owner, known - {''})}"
        )


def _total_saving(parts: Sequence[Saving | Trim]) -> Saving:
    """Add savings up. Where views share a scan, the sum is a lower bound."""
    figures = ("rows_per_month", "monthly_usd", "share")
    return Saving.model_validate(
        {name: sum_or_unknown(getattr(part, name) for part in parts) for name in figures}
    )


def report_of(report: Report, owner: str | None) -> Report:
    """Return the part of a report on the views that an owner has, or whose readers the owner has.

    The losses stay those of the whole set that was confirmed.
    """
    if owner is None:
        return report
    readers: list[ModelResult | Service] = [*report.models, *report.services]
    require_owner(owner, [*(view.owner for view in report.views), *(reader.owner for reader in readers)])
    read = {name for reader in readers if reader.owner == owner for name in reader.views}
    views = [view for view in report.views if view.owner == owner or view.name in read]
    whose = f"that {owner} owns or reads" if read else f"of {owner}"
    names, totals = {view.name for view in views}, known_sums(view.cost for view in views)
    note = f"These are the views {whose}. Shares, losses and models are those of the whole project."
    # An alarm on a view that has been removed names no owner, so it stays everybody's.
    unrelated = {view.name for view in report.views} - names
    hidden = {alarm.text for alarm in report.alarm_details if alarm.view in unrelated}
    part = {
        "alarms": [text for text in report.alarms if text not in hidden],
        "alarm_details": [alarm for alarm in report.alarm_details if alarm.text not in hidden],
        "owner": owner,
        "views": views,
        "totals": report.totals.model_copy(update={**totals, "by_owner": [], "by_tag": []}),
        "notes": [note, *report.notes],
    }
    if timeline := report.timeline:
        changes = [change for change in timeline.changes if change.view in names]
        part["timeline"] = timeline.model_copy(update={"changes": changes})
    if report.saving != Saving() and len(views) < len(report.views):
        saves = [own_saving(view) for view in views if view.verdict == "retire"]
        part["saving"] = _total_saving(
            [*saves, *(trim for view in views for trim in view.trims if trim.counted)]
        )
    # A check passes or fails as a whole.
    if report.command == "audit" and report.retirement and not names >= {*report.retirement.views}:
        retired = [view for view in views if view.name in report.retirement.views]
        mine = {
            "views": [view.name for view in retired],
            "saving": _total_saving([*map(own_saving, retired)]),
        }
        others = [name for name in report.retirement.views if name not in names]
        part["retirement"] = report.retirement.model_copy(update={**mine, "other_views": others})
    return report.model_copy(update=part)
