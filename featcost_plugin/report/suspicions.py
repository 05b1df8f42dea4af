"""The patterns in the data that may be breaks or leaks, each told once."""

import json
from collections import defaultdict

from featcost_plugin.phrases import listing
from featcost_plugin.report import money
from featcost_plugin.report.blocks import Section
from featcost_plugin.result import Report
from featcost_plugin.result.evidence import Suspicion

_PREFACE = (
    "Healthy data shows these patterns too, so a plan must pass whether or not each is a fault. If the "
    "values are sound, list them under the model's `vouch`."
)


def suspicions(report: Report, view: str | None = None) -> Section:
    """Return the section that lists each suspicion, or those about one view, with what `vouch` would gain."""
    shown = {view} if view else {result.name for result in report.views}
    by_text: dict[str, dict[str, Suspicion]] = defaultdict(dict)
    for model in report.models:
        for suspicion in model.suspicions:
            if shown.intersection(suspicion.views or model.views):
                by_text[suspicion.text][model.name] = suspicion
    lines = [_describe(report, cause, by_model) for cause, by_model in by_text.items()]
    return Section("Suspicions", [_PREFACE, *lines] if lines else [])


def _describe(report: Report, cause: str, by_model: dict[str, Suspicion]) -> str:
    """Word one suspicion for all the models that share it: what it holds back, and what vouching gains."""
    alike = by_model.values()
    held = sorted({view for suspicion in alike if suspicion.holds_view for view in suspicion.views})
    entries = [*dict.fromkeys(entry for suspicion in alike for entry in suspicion.vouch)]
    best = max(alike, key=lambda suspicion: len(suspicion.vouch_retires))
    models = f" under {listing([*by_model], 3)}" * (len(report.models) > 1)
    vouch = f"`vouch: {json.dumps(entries, ensure_ascii=False)}`{models}"
    if best.vouch_retires:
        saving = money.saved(report, best.vouch_saving) if best.vouch_saving else ""
        others = {suspicion.text for model in report.models for suspicion in model.suspicions} - {cause}
        gain = (
            f"With {vouch}{', and the others vouched for too' * bool(others)}, "
            f"{listing(best.vouch_retires)} could be retired as well"
            f"{f', to save {saving}' * bool(saving)}."
        )
    elif report.command == "audit" and not any(model.problem for model in report.models):
        gain = f"With {vouch}, no more views would be retired."
    else:
        gain = f"{vouch} would settle it."  # No search shows what else could go.
    holds = f"It keeps {listing(held)} from being judged." * bool(held)
    return " ".join(filter(None, [cause, holds, gain * bool(entries)]))
