"""Turn a view's workload into the quantities that it is charged for in a month, under either cost model."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from featcost_plugin.config.costs import LIFETIME
from featcost_plugin.pricing.arithmetic import product, sum_or_unknown, weakest
from featcost_plugin.pricing.measurements import MONTH, ScanBilling
from featcost_plugin.pricing.rates import (
    EVENT_BYTES,
    METER_RATES,
    READ,
    SCAN,
    SCAN_BYTES,
    STATE,
    STORAGE,
    STREAM,
    UNITS,
    WRITE,
)
from featcost_plugin.pricing.work import ViewWorkload
from featcost_plugin.registry.jobs import Job
from featcost_plugin.result.cost import Basis, CostModel, Stops

KEY_AND_TIME_BYTES = 16


@dataclass(frozen=True)
class Line:
    """A quantity a month, and its price once it has one."""

    item: str
    quantity: float | None
    rate: str | None
    """The name of its rate on the rate card."""
    basis: Basis
    stops: Stops
    counts_rows: bool = False
    """Whether its `rows` are part of `rows_per_month`."""
    rows: float | None = None
    pool: Hashable = None
    """Lines with the same pool are one pass over a source, which their views share."""
    part: float = 1
    """How much of it this view is charged, where others share the pass."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """The share of it that goes with each column."""
    usd_per_unit: float | None = None
    job: str | None = None
    """The upstream job whose work it is."""

    @property
    def usd_alone(self) -> float | None:
        """The dollars that the line would cost if no other view shared its scan, or None if unknown."""
        return product(self.quantity, self.usd_per_unit, 1 / UNITS[self.rate].size) if self.rate else None


def view_lines(work: ViewWorkload, model: CostModel) -> list[Line]:
    """Return the quantities that the view uses in a month under this cost model."""
    lines = []
    if work.view.is_computed_on_read:
        lines.append(Line("compute at request time", None, None, "assumed", "removal"))
    if work.is_computed:
        processing = _batch(work) if model == "batch" else _streaming(work)
        lines += _with_jobs(work, processing) if model in ("batch", work.native_model) else processing
    else:
        lines.append(Line("rows scanned", 0, SCAN, "measured", "materialization", counts_rows=True, rows=0))
    if work.has_online_data:
        size = product(work.entities_held, work.bytes_per_entity)
        lines.append(_sized(work, "online storage", size, STORAGE, "cleanup" if work.leftover else "removal"))
        if work.reads_per_month:
            units = work.size.read_units if work.size else 1
            is_half_price = work.online.kind == "dynamodb" and not work.online.consistent_reads
            reads = work.reads_per_month / 2 if is_half_price else work.reads_per_month
            lines.append(_requests(work, "online reads", reads, units, READ, "removal"))
    if work.only_variable:
        return [replace(line, quantity=0, rows=0) if line.stops == "never" else line for line in lines]
    return lines


def _with_jobs(work: ViewWorkload, lines: list[Line]) -> list[Line]:
    """Put the upstream jobs' lines before these.

    Where the jobs' rows are known, they count in place of the rows that Feast pulls.
    """
    if work.job_rows:
        renamed = {"rows scanned": "rows pulled by Feast"}
        lines = [replace(line, item=renamed.get(line.item, line.item), counts_rows=False) for line in lines]
    return [*_job_lines(work), *lines]


def _job_lines(work: ViewWorkload) -> Iterator[Line]:
    """Yield each job's month: what the warehouse measured or, failing that, the rows that it reads."""
    for job in work.priced_jobs:
        runs, cadence = _job_runs(work, job)
        rows = product(work.job_rows.get(job.name), runs)
        amounts = {METER_RATES[meter]: amount * runs for meter, amount in job.usage.items()}
        basis = (
            cadence if amounts or rows is None else weakest(cadence, work.measured.job_rows[job.name].basis)
        )
        for rate, amount in (amounts or ({} if rows is None else {SCAN: rows})).items():
            stops: Stops = "never" if work.job_stays(job) else "upstream"
            pool = (job.name, rate)
            yield Line(
                f"job {job.name}", amount, rate, basis, stops, rows is not None, rows, pool, job=job.name
            )
            rows = None


def _job_runs(work: ViewWorkload, job: Job) -> tuple[float, Basis]:
    """Return a job's runs a month, and how well they are known. By default it keeps the view's pace."""
    every, basis = work.usual_schedule.every, work.usual_schedule.basis
    is_free = job.rebuilds and not work.job_stays(job)
    if job.runs and not (work.settings.every and is_free):
        every, basis = job.runs.every, "measured"
    return MONTH / max(every, work.slowed_to or every) if is_free else MONTH / every, basis


def _batch(work: ViewWorkload) -> list[Line]:
    """Return the scans and the writes of a month of scheduled runs."""
    schedule, feeds, events = work.measured.schedule, work.measured.feeds, work.measured.events
    basis = schedule.basis if work.measured.window else "estimated"
    scan = _scan(
        work, "rows scanned", product(work.mean_rows_scanned, work.runs), SCAN, basis, schedule.every
    )
    billing = feeds[0].billing if feeds else None
    # A columnar store bills for the columns that are read, which for Feast are the view's.
    width = work.size.sample.dense + KEY_AND_TIME_BYTES if work.size else EVENT_BYTES
    if events:
        lines = [_billed(work, scan, events.billing, events.billing and events.billing.bytes_per_row)]
    else:
        lines = [_billed(work, scan, billing, width)]
    if work.is_pulled and work.settings.reads:
        rows = product(work.rows_read_by_feast, work.runs)
        pull = Line("rows pulled by Feast", rows, SCAN, "estimated", "materialization")
        lines.append(_billed(work, pull, billing, width))
    written = max((work.mean_run(feed, entities=True) for feed in feeds), default=None)
    return lines + _writes(work, product(written, work.runs), "materialization")


def _billed(work: ViewWorkload, line: Line, billing: ScanBilling | None, width: float | None) -> Line:
    """Price a scan by its bytes where the store bills so, unless the user's only rate is for rows."""
    rates = work.pricing.rates
    if not billing or (rates.scan_per_million_rows is not None and rates.scan_per_tb is None):
        return line
    size, basis = product(line.quantity, width or EVENT_BYTES), weakest(line.basis, "estimated")
    return replace(line, quantity=size, rate=SCAN_BYTES, basis=basis if width else "assumed")


def _streaming(work: ViewWorkload) -> list[Line]:
    """Return the events, the state and the writes of a month as a stream."""
    events, feeds, window = work.measured.events, work.measured.feeds, work.measured.window
    added, expired = (events.added_per_month, events.expired_per_month) if events else (None, None)
    if not window:
        added, expired = sum(feed.rows_per_month for feed in feeds) if feeds else None, 0
    lines = [_scan(work, "events added", product(added, work.scans_per_run), STREAM, "measured", "stream")]
    if window not in (None, LIFETIME):
        lines.append(
            _scan(work, "events expired", product(expired, work.scans_per_run), STREAM, "measured", None)
        )
    if window:
        lines.append(
            replace(_sized(work, "stream state", work.state_bytes, STATE, "upstream"), basis="assumed")
        )
    return lines + _writes(work, sum_or_unknown([added, expired]), "upstream")


def _scan(work: ViewWorkload, item: str, rows: float | None, rate: str, basis: Basis, pace: Hashable) -> Line:
    """Return the line for reading these rows.

    Views of one source can share that scan if they have the same `pace`.
    """
    source = work.measured.events.source if work.measured.events else work.view.source
    is_shared = work.pricing.scan == "shared" and source and pace
    pool: Hashable = (source, pace, work.incremental) if is_shared else None
    writer = next(iter(work.source_writers), None) if work.settings.reads else None
    if writer and writer.origin != "code" and len(writer.views) > 1:
        pool = pool or (writer.name, item)
    stops: Stops = "upstream" if rate == STREAM else "materialization"
    return Line(
        item,
        rows,
        rate,
        basis,
        work.upstream_stops if work.settings.reads else stops,
        counts_rows=True,
        rows=rows,
        pool=pool,
        shares=work.scan_shares,
        job=writer.name if writer else None,
    )


def _writes(work: ViewWorkload, entities: float | None, stops: Stops) -> list[Line]:
    """Return the line for writing this many entities online, or none if the view is not written."""
    units = work.size.write_units if work.size else None
    return [_requests(work, "online writes", entities, units, WRITE, stops)] if work.is_written else []


def _requests(
    work: ViewWorkload, item: str, count: float | None, units: float | None, rate: str, stops: Stops
) -> Line:
    """Return a line for this many requests to the online store, each billed as `units` units."""
    # The first unit of a request is paid for as long as any column is left.
    return _sized(work, item, product(count, units), rate, stops, 1 - 1 / units if units else 0)


def _sized(
    work: ViewWorkload, item: str, quantity: float | None, rate: str, stops: Stops, part: float = 1
) -> Line:
    """Return a line whose cost, or this `part` of it, is shared among the columns by their bytes."""
    if not work.size:
        return Line(item, quantity, rate, "estimated", stops)
    shares = {name: part * share for name, share in work.size.shares.items()}
    return Line(item, quantity, rate, weakest("estimated", work.size.sample.basis), stops, shares=shares)
