"""The figures and notes that a report shows for one view's cost."""

from bisect import bisect_left
from dataclasses import replace

from featcost_plugin.phrases import listing
from featcost_plugin.pricing.arithmetic import product, weakest
from featcost_plugin.pricing.lines import Line
from featcost_plugin.pricing.measurements import MONTH
from featcost_plugin.pricing.month import ViewMonth
from featcost_plugin.pricing.rates import UNITS
from featcost_plugin.pricing.work import ViewWorkload, scans_whole
from featcost_plugin.result.cost import Alternative, Basis, Charge, Cost

CADENCES = [1.1**n for n in range(-70, 155)]  # Runs a month, up to one a second.


def view_cost(month: ViewMonth, pulls_latest: bool, objective: str) -> Cost:
    """Return a view's figures for the report, each with its basis, and the notes that explain them."""
    work, measured, size = month.work, month.work.measured, month.work.size
    alternative = month.changed(work, "streaming" if month.model == "batch" else "batch")
    sized = size.sample.basis if size else "measured"
    per_run = measured.schedule.basis if work.is_pulled else "measured"
    is_bill = month.tariff.is_billed and month.model == work.native_model
    dollars = "measured" if is_bill else weakest("measured", *(line.basis for line in month.priced))
    scanned = "measured" if measured.window else per_run
    if work.job_rows:
        scanned = weakest(*(count.basis for count in measured.job_rows.values()))
    only_latest = pulls_latest or work.view.kind == "on_demand"
    figures: dict[str, tuple[float | None, Basis]] = {
        "rows_scanned": (_whole(work.rows_scanned), scanned),
        "rows_per_month": (
            month.figure("rows_per_month"),
            weakest(*(line.basis for line in month.lines if line.counts_rows)),
        ),
        "monthly_usd": (month.figure("monthly_usd"), dollars),
        "runs_per_month": (work.runs, measured.schedule.basis if work.is_computed else "measured"),
        "rows_pulled": (work.rows_pulled(only_latest) if work.is_pulled else 0, per_run),
        "entities_written": (work.entities_written if work.is_written else 0, per_run),
        "entities_held": (_whole(work.entities_held) if work.has_online_data else 0, "estimated"),
        "bytes_per_entity": (_whole(work.bytes_per_entity), weakest("estimated", sized)),
        "bytes_dense": (size.sample.dense if size else None, sized),
        "bytes_sparse": (size.sample.sparse if size else None, sized),
        "bytes_serialized": (size.serialized if size else None, sized),
        "state_bytes": (work.state_bytes, "assumed"),
        "break_even_runs_per_month": (_break_even(month, objective), "estimated"),
    }
    if (events := measured.events) and work.is_computed and not work.job_rows:
        grown = replace(work, measured=replace(measured, events=replace(events, rows=events.rows_in_a_year)))
        figures["rows_scanned_in_a_year"] = (_whole(grown.rows_scanned), "estimated")
        if month.model == "batch" and work.pricing.scan != "shared":
            usd = month.changed(grown).figure("monthly_usd")
            figures["monthly_usd_in_a_year"] = (usd, weakest("estimated", dollars))
    return Cost.model_validate(
        {name: value for name, (value, _) in figures.items()}
        | {
            "cost_model": month.model,
            "bytes_stored": {store: round(stored) for store, stored in size.stored.items()} if size else {},
            "alternative": Alternative(
                cost_model=alternative.model,
                rows_per_month=alternative.figure("rows_per_month"),
                monthly_usd=alternative.figure("monthly_usd"),
            ),
            "charges": list(map(_charge, month.priced)),
            "basis": {name: basis for name, (value, basis) in figures.items() if value is not None},
            "notes": [*_describe(work), *measured.notes],
        }
    )


def _whole(size: float | None) -> int | None:
    """Round a size to a whole number, unless it is unknown."""
    return None if size is None else round(size)


def _break_even(month: ViewMonth, objective: str) -> float | None:
    """Return the runs a month above which streaming is cheaper, or None if no cadence makes it so."""
    work, streaming = month.work, month.changed(month.work, "streaming").figure(objective)

    def excess(runs: float) -> float:
        batch = month.changed(work.rescheduled(MONTH / runs), "batch").figure(objective)
        return (batch or 0) - (streaming or 0)

    schedule = work.measured.schedule
    rereads = work.measured.window or schedule.lookback or schedule.full_share
    if not rereads or streaming is None or excess(CADENCES[-1]) <= 0:
        return None
    if not (n := bisect_left(CADENCES, 0.0, key=excess)):
        return 0
    low, high = CADENCES[n - 1 : n + 1]
    return low + (high - low) * excess(low) / (excess(low) - excess(high))


def _describe(work: ViewWorkload) -> list[str]:
    """Return the notes on whatever is unusual in how the view is priced."""
    view, schedule, notes = work.view, work.measured.schedule, []
    if view.is_computed_on_read:
        notes.append(
            "It is computed at request time: nothing is scanned or stored, and that compute is not priced."
        )
    elif not work.is_pulled:
        kept = " Its online data stays until it is removed." if work.has_online_data else ""
        notes.append(
            f"It is {'offline only' if view.enabled else 'disabled'}, so Feast does not materialize it.{kept}"
        )
    elif view.kind == "on_demand":
        notes.append("Each `materialize-incremental` reads its parents' sources again, over their whole ttl.")
    elif view.kind == "derived":
        notes.append("Materializing it reads its parents' sources again.")
    if schedule.left_out and work.is_pulled:
        notes.append(
            f"Its price leaves out {schedule.left_out} of {len(view.materializations)} recorded runs: "
            "backfills, retries, catch-ups, odd dates or an earlier schedule."
        )
    if any(map(scans_whole, (*work.measured.feeds, work.measured.events))):
        notes.append("Its source is not partitioned by time, so each run is billed for the whole table.")
    notes += [
        f"The job {job.name} stays, and saves nothing: it is also read by {listing(job.outside_readers, 4)}."
        for job in work.jobs_upstream
        if job.outside_readers
    ]
    notes += [note for count in work.measured.job_rows.values() for note in count.notes]
    if work.leftover and work.has_online_data:
        notes.append(
            f"Feast leaves its online data when it is removed. To free that storage, {work.leftover}."
        )
    if work.size and work.size.sample.basis == "assumed":
        notes.append("Some of its columns could not be sampled, so their size is assumed from their types.")
    return notes


def _charge(line: Line) -> Charge:
    """Turn a priced line into the report's charge: a quantity in the rate's unit, a rate and dollars."""
    unit, size = UNITS[line.rate][:2] if line.rate else ("requests", 1)
    return Charge(
        item=line.item,
        quantity=product(line.quantity, line.part, 1 / size),
        unit=unit,
        rate=line.usd_per_unit,
        usd=product(line.usd_alone, line.part),
        basis=line.basis,
        stops=line.stops,
    )
