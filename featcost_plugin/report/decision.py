"""What a check or a what-if does to the retirement plan that earlier runs left."""

from featcost_plugin.phrases import listing
from featcost_plugin.report import money
from featcost_plugin.report.standing import named, planned
from featcost_plugin.result import Report
from featcost_plugin.wording.losses import against_margin, worst


def effect_on_plan(report: Report) -> list[str]:
    """Return a line on the plan, where this run replaces it or earlier advice still stands."""
    if not (timeline := report.timeline):
        return []
    names, nothing = listing([*planned(report)]), "none of these views" if report.owner else "no view"
    if report.what_if:
        return [f"Unchanged. Real runs have confirmed the retirement of {names or nothing}."]
    if displaced := timeline.displaced:
        saving = money.saved(report, displaced.saving)
        return [
            f"This set replaces that of run {displaced.run}{f', which saved {saving}' * bool(saving)}. "
            f"No longer in the plan: {listing(displaced.views)}, and any slower refreshes and columns to "
            "drop of that run."
        ]
    if report.passed is False:
        out = [change.view for change in timeline.changes if change.kind == "withdrawn"]
        effect = f"This takes {listing(out)} out of the plan." if out else "Unchanged."
        whole = money.saved(report, timeline.saving) if timeline.saving else ""
        rest = f"Still to retire: {names}.{f' The whole plan saves {whole}.' * bool(whole)}"
        return [f"{effect} {rest if names else f'It holds {nothing}.'}"]
    earlier = named(report, "planned")
    return [f"Still being retired, as confirmed earlier: {listing(earlier)}."] * bool(earlier)


def two_sets_warning(report: Report) -> list[str]:
    """Return a warning against retiring both a checked set and the one that it pushed out of the plan."""
    if report.what_if or not (displaced := report.timeline and report.timeline.displaced):
        return []
    if (conflict := displaced.conflict) and conflict.losses:
        without = f"Without all {len(conflict.views)}, {against_margin(worst(conflict.losses))}"
        return [f"Do not retire both sets: they failed together in run {displaced.run}. {without}."]
    return ["Do not retire both sets on the strength of this check, which tested only its own."]
