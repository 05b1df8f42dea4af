"""Trims in words."""

from collections.abc import Mapping

from featcost_plugin.phrases import how_often, listing, plural
from featcost_plugin.report import money
from featcost_plugin.result import Report
from featcost_plugin.result.cost import Trim

_UNCOUNTED = {
    "incremental": " Not counted: it suits only sums, counts, extremes and latest values.",
    "duplicate": " Not counted: its readers must move first.",
}


def all_trims(report: Report) -> list[tuple[str, Trim]]:
    """Return each trim with its view's name: first those that need no redeploy, and then the largest."""
    pairs = [(view.name, trim) for view in report.views for trim in report.trims_of(view)]
    return sorted(pairs, key=lambda pair: (pair[1].needs_redeploy, -(pair[1].share or 0)))


def scheduled(report: Report, every_days: Mapping[str, float]) -> dict[str, float]:
    """Return the schedules without those of on-demand views, which only age with their parents."""
    following = {view.name for view in report.views if money.is_at_request_time(view)}
    return {name: days for name, days in every_days.items() if name not in following}


def in_brief(trim: Trim) -> str:
    """Name a trim in the few words that fit a table."""
    columns = plural(len(trim.columns), "column")
    return {
        "refresh": f"refresh {how_often(trim.every_days or 0)}",
        "columns": f"drop {columns}",
        "incremental": "read only new rows",
        "duplicate": f"read {columns} from other views",
    }[trim.kind]


def suggestion(report: Report, name: str, trim: Trim) -> str:
    """Say in one short sentence what to do to a view and what that saves, with no list of columns."""
    return f"{name}: {in_brief(trim)}{_to_save(report, trim)}.{_uncounted(trim)}"


def action(name: str, trim: Trim) -> str:
    """Say in a few words what to do to the view."""
    columns = listing(trim.columns, len(trim.columns))
    return {
        "refresh": f"Refresh {name} {how_often(trim.every_days or 0)}",
        "columns": f"Drop the column{'s' * (len(trim.columns) > 1)} {columns} from {name}",
        "incremental": f"Compute {name} from new events only",
        "duplicate": f"Read {listing(trim.same_as, len(trim.same_as))} in place of {columns} of {name}"
        + ", and then retire it" * trim.retires_view,
    }[trim.kind]


def advice(report: Report, name: str, trim: Trim) -> str:
    """Say what to do to the view, what that saves, and when it can be done."""
    today = f" instead of {how_often(trim.from_days)}" if trim.from_days else ""
    today += " instead of as a stream" * (trim.from_days == 0)
    bases = (view.cost.basis.get("runs_per_month") for view in report.views if view.name == name)
    if trim.from_days and "assumed" in bases:
        today += " (assumed, as the registry shows no cadence)"
    ttl = f" First raise its ttl to {plural(trim.ttl_days, 'day')}." if trim.ttl_days else ""
    when = "Wait until the models are redeployed." if trim.needs_redeploy else "This needs no redeploy."
    return f"{action(name, trim)}{today}{_to_save(report, trim)}.{ttl} {when}{_uncounted(trim)}"


def _to_save(report: Report, trim: Trim) -> str:
    """Return ", to save ...", or nothing where the saving is unknown."""
    return f", to save {money.saved(report, trim)}" if trim.share else ""


def _uncounted(trim: Trim) -> str:
    """Say why the report's saving leaves a trim out, if it does."""
    return "" if trim.counted else _UNCOUNTED.get(trim.kind, "")
