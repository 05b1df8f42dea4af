"""Cost and verdicts over time, for a terminal, as Markdown or as JSON."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from featcost_plugin.phrases import UNKNOWN, compact, listing, percent, usd
from featcost_plugin.report.blocks import Block, Document, Paragraphs, TextTable
from featcost_plugin.report.output import print_as
from featcost_plugin.result import ViewResult
from featcost_plugin.result.cost import Cost, Saving, Totals
from featcost_plugin.result.run import Run
from featcost_plugin.result.verification import Verification
from featcost_plugin.wording.losses import Scale

_SPELLS = 4  # How many of a view's latest verdicts fit a line.


def show_history(runs: Sequence[Run], format: str, verifications: Sequence[Verification] = ()) -> None:
    """Print a table of the runs, one of each view's cost and verdicts over them, and any verifications."""
    blocks: list[Block] = [Paragraphs(["No runs yet. Run `featcost audit` first."])]
    if runs:
        blocks = [TextTable.of([_run_row(run, runs) for run in runs], [0, 4, 5, 6, 7], False), _views(runs)]
    blocks.append(TextTable.of([*map(_verification_row, verifications)], can_narrow=False))
    data = {
        "format_version": 1,
        "runs": [_as_json(run) for run in runs],
        "verifications": [verification.model_dump(mode="json") for verification in verifications],
    }
    print_as(format, Document(blocks), data)


def _verification_row(verification: Verification) -> dict[str, str]:
    """Return one verification's row in the history: its model, what went, and its worst loss."""
    worst = verification.worst
    return {
        "Verified (UTC)": f"{verification.at:%Y-%m-%d %H:%M}",
        "Model": verification.model,
        "Without": listing([*verification.views, *verification.columns], 2),
        "Loss, at most": Scale.of(worst).cell(worst.upper),
        "Passed": "yes" if verification.passed else "no",
    }


def _as_json(run: Run) -> dict[str, Any]:
    """Return the few fields of a run that the history's JSON holds."""
    amounts = {"rows_per_month", "monthly_usd"}
    fields: dict[str, Any] = {
        **dict.fromkeys(("command", "what_if", "as_of", "data_until", "fingerprints"), True),
        "totals": amounts,
        "retirement": {"views": True, "saving": amounts},
        "models": {"__all__": {"name", "margin", "spent"}},
        "views": {"__all__": {"name": True, "verdict": True, "cost": amounts}},
    }
    recorded = {"run": run.number, "recorded_at": run.recorded_at.isoformat()}
    return recorded | run.report.model_dump(mode="json", include=fields)


def _amount(cost: Cost | Saving | Totals, runs: Sequence[Run]) -> str:
    """Format a cost in the unit that the latest search minimised, so that a column has one unit."""
    if runs[-1].report.totals.objective == "monthly_usd":
        return usd(cost.monthly_usd)
    return f"{compact(cost.rows_per_month)} rows"


def _run_row(run: Run, runs: Sequence[Run]) -> dict[str, str]:
    """Return one run's row in the table of runs."""
    report = run.report
    retire = sum(view.verdict == "retire" for view in report.views)
    return {
        "Run": str(run.number),
        "Command": f"{report.command} (what-if)" if report.what_if else report.command,
        "As of (UTC)": f"{run.at:%Y-%m-%d %H:%M}",
        "Labels to": f"{report.data_until:%Y-%m-%d}" if report.data_until else UNKNOWN,
        "Cost a month": _amount(report.totals, runs),
        "Retire": f"{retire} of {len(report.views)}",
        "Would save": _amount(report.retirement.saving, runs) if report.retirement and retire else "",
        "Lift spent": percent(max((model.spent.share for model in report.models), default=None), 2),
    }


def _views(runs: Sequence[Run]) -> TextTable:
    """Return the table of each view's first and latest cost, and its verdicts over the real runs."""
    seen: dict[str, list[tuple[int, ViewResult]]] = {}
    runs = [run for run in runs if not run.report.what_if]
    for run in runs:
        for view in run.report.views:
            seen.setdefault(view.name, []).append((run.number, view))
    rows = []
    for name, past in sorted(seen.items()):
        (_, first), (last_run, last) = past[0], past[-1]
        now = _amount(last.cost, runs) if last_run == runs[-1].number else "removed"
        rows.append([name, _amount(first.cost, runs), now, _spells(past)])
    return TextTable(
        ["View", "First cost", "Latest cost", "Verdicts (runs)"], rows, right=[1, 2], can_narrow=False
    )


def _spells(past: Sequence[tuple[int, ViewResult]]) -> str:
    """Sum up a view's verdicts over the runs, as in "keep (1-3), retire (4)"."""
    spells = []
    judged = [(number, view.verdict) for number, view in past if view.verdict]
    for verdict, group in groupby(judged, key=lambda pair: pair[1]):
        first, *rest = (number for number, _ in group)
        spells.append(f"{verdict} ({first}-{rest[-1]})" if rest else f"{verdict} ({first})")
    return ", ".join(["...", *spells[-_SPELLS:]] if len(spells) > _SPELLS else spells)
