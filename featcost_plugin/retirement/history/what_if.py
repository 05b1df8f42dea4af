"""Which runs are evidence for the plan, and which only try something out."""

import hashlib
import re
from collections.abc import Sequence

from featcost_plugin.config import Config
from featcost_plugin.phrases import listing
from featcost_plugin.result import Report
from featcost_plugin.result.run import Run

_PASSED_ANEW = ("labels", "split")
"""A weekly job passes new values for these each time, so their values are not compared."""


def overrides(written: Config, used: Config, cost_model: str | None) -> dict[str, str]:
    """Return the settings in which a run departs from `featcost.yaml`, each with a digest of its value."""
    departures = {"cost_model": cost_model} if cost_model else {}
    for name, model in used.models.items():
        model_settings = dict(written.models.get(name, ()))
        for key, value in model:
            usual = model_settings.get(key, type(model).model_fields[key].default)
            if type(value) is not type(usual) or value != usual:
                departures[f"{name}.{key}"] = "" if key in _PASSED_ANEW else _digest(value)
    return departures


def _digest(value: object) -> str:
    """Hash a setting's value, without the memory addresses that the text of an estimator may hold."""
    return hashlib.sha256(re.sub(r" at 0x\w+", "", repr(value)).encode()).hexdigest()[:12]


def without_what_ifs(runs: Sequence[Run]) -> list[Run]:
    """Return the runs that are evidence for the plan."""
    return [run for run in runs if not run.report.what_if]


def with_what_if_reason(run: Run, earlier: Sequence[Run]) -> Run:
    """Return the run with `what_if` set to the reason, if any, why it must not change the plan."""
    reason = run.report.what_if or _reason(run, earlier)
    return run.model_copy(update={"report": run.report.model_copy(update={"what_if": reason})})


def _reason(run: Run, earlier: Sequence[Run]) -> str | None:
    """Say why a run is only a what-if, and so must not replace earlier verdicts, or return None."""
    last = next((past for past in reversed(earlier) if not past.report.what_if), None)
    if last is None:
        return None  # However it was set up, it is all the evidence there is.
    report, then = run.report, last.report
    if _looks_back(run, last):
        return f"it looks at older data than run {last.number}"
    if report.overrides is None:  # Not recorded, so only a wider margin on the same labels gives one away.
        is_trial = _wider_margin(report, then) and not _newer_labels(report, then)
        return f"it has a wider margin than run {last.number}, on the same labels" if is_trial else None
    new = [key for key, value in report.overrides.items() if (then.overrides or {}).get(key) != value]
    return f"it overrides {listing(new, 3)}" if new and not _is_routine(report, last, earlier) else None


def _looks_back(run: Run, last: Run) -> bool:
    """Return whether a run is a backtest: its caller chose data older than the last real run's."""
    report = run.report
    chose_data = report.as_of or any(key.endswith(".labels") for key in report.overrides or ())
    if not chose_data or _newer_labels(report, last.report):
        return False
    return _newer_labels(last.report, report) or (report.as_of is not None and run.at < last.at)


def _is_routine(report: Report, last: Run, earlier: Sequence[Run]) -> bool:
    """Return whether a run's overrides of the settings are routine, and so no what-if.

    They are if they have come back with newer labels, as those of a scheduled job do.
    """
    if last.report.overrides is None and not _wider_margin(report, last.report):
        return _newer_labels(report, last.report)
    return any(
        run.number > last.number
        and run.report.overrides == report.overrides
        and not _looks_back(run, last)
        and _newer_labels(report, run.report)
        for run in earlier
    )


def _newer_labels(report: Report, other: Report) -> bool:
    """Return whether this report's labels end later than the other's."""
    return bool(report.data_until and other.data_until and report.data_until > other.data_until)


def _wider_margin(report: Report, other: Report) -> bool:
    """Return whether the settings differ, and some model has a wider margin here than in the other."""
    margins = {model.name: model.margin for model in other.models}
    return report.fingerprints.settings != other.fingerprints.settings and any(
        model.margin and model.margin > (margins.get(model.name) or model.margin) for model in report.models
    )
