"""The work that one view causes: its runs, the rows that they read and the entities that it holds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from featcost_plugin.config.costs import LIFETIME, PricingSettings, ViewCosts
from featcost_plugin.pricing.arithmetic import product
from featcost_plugin.pricing.measurements import (
    MONTH,
    OVERLAP,
    Events,
    Feed,
    Measurement,
    OnlineStore,
    Schedule,
)
from featcost_plugin.pricing.prices import evenly
from featcost_plugin.pricing.rates import EVENT_BYTES
from featcost_plugin.pricing.storage import EntitySize
from featcost_plugin.registry.catalog import View
from featcost_plugin.registry.jobs import Job
from featcost_plugin.result.cost import CostModel, Stops

DISTINCT_VALUE_BYTES = 16


@dataclass(frozen=True)
class ViewWorkload:
    """One view's settings and measurements, from which `lines.view_lines` works out its month."""

    view: View
    settings: ViewCosts
    pricing: PricingSettings
    measured: Measurement
    size: EntitySize | None
    online: OnlineStore
    usual_schedule: Schedule
    """The schedule on which the view runs today, whichever one is being tried in `measured`."""
    leftover: str | None = None
    """Where removing the view leaves its online data in place: how to free it."""
    reads_per_month: float | None = None
    incremental: bool = False
    """Whether to price it as if each row were read only as it enters the window and as it leaves."""
    jobs_upstream: Sequence[Job] = ()
    """The jobs that it needs, starting with those that write its source."""
    partly_declared_jobs: Collection[str] = ()
    """The jobs that some views price by `reads` and others do not. No part of one counts as saved."""
    only_variable: bool = False
    """Whether to leave out the work that goes on without the view, which no change to it can save."""
    slowed_to: timedelta | None = None
    """A slower schedule on trial, which the jobs that run only for views would take too."""

    def rescheduled(self, every: timedelta | None, incremental: bool = False) -> "ViewWorkload":
        """Return the same view at another cadence, or no longer reading everything at each run."""
        schedule = self.measured.schedule.at(every or self.measured.schedule.every)
        if incremental:
            reach = schedule.every + OVERLAP
            lookback = reach if schedule.full_share else schedule.lookback and min(schedule.lookback, reach)
            schedule = Schedule(schedule.every, schedule.basis, lookback)
        measured = replace(self.measured, schedule=schedule)
        return replace(self, measured=measured, incremental=incremental, slowed_to=every)

    @property
    def native_model(self) -> CostModel:
        """The cost model that it runs under today: streaming for a stream or push view, and else batch."""
        return "streaming" if self.view.kind in ("stream", "push") else "batch"

    @property
    def is_written(self) -> bool:
        """Whether anything writes it online. A push goes on writing a view that materialization skips."""
        return self.native_model == "streaming" or (self.view.online and self.view.enabled)

    @property
    def is_pulled(self) -> bool:
        """Whether Feast reads its source, to write it online or offline."""
        return self.is_written or self.view.materialized

    @property
    def has_online_data(self) -> bool:
        """Whether it has data online. Switching a view off leaves that in place."""
        return self.is_written or bool(self.view.materializations)

    @property
    def is_computed(self) -> bool:
        """Whether any job runs for it: Feast's, or the user's upstream."""
        return self.is_pulled or bool(self.settings.reads or self.priced_jobs)

    @property
    def priced_jobs(self) -> list[Job]:
        """The running upstream jobs, each priced by its own work. None are if the settings give `reads`."""
        return [] if self.settings.reads else [job for job in self.jobs_upstream if job.is_running]

    @property
    def job_rows(self) -> dict[str, int]:
        """The rows that one run of each upstream job reads, where they could be counted."""
        counted = ((job.name, self.measured.job_rows.get(job.name)) for job in self.priced_jobs)
        return {name: count.rows for name, count in counted if count and count.rows is not None}

    @property
    def upstream_stops(self) -> Stops:
        """When the charges of the job that writes its source end: "never" if others need that job."""
        return "never" if any(map(self.job_stays, self.source_writers)) else "upstream"

    def job_stays(self, job: Job) -> bool:
        """Return whether a job goes on without this view: outsiders read it, or it is priced in parts.

        It is priced in parts where only some of its views set `reads`.
        """
        return bool(job.outside_readers) or job.name in self.partly_declared_jobs

    @property
    def source_writers(self) -> list[Job]:
        """The upstream jobs that write this view's source themselves."""
        return [job for job in self.jobs_upstream if self.view.name in job.direct_views]

    @property
    def is_upstream_unpriced(self) -> bool:
        """Whether a job writes its source whose work is unknown, so that its own bill may be for that job."""
        is_measured = self.job_rows or any(job.usage for job in self.priced_jobs)
        return bool(self.source_writers) and not self.settings.reads and not is_measured

    @property
    def runs(self) -> float:
        """How many times it runs in a month, which is 0 if no job runs for it."""
        return MONTH / self.measured.schedule.every if self.is_computed else 0

    @property
    def scans_per_run(self) -> int:
        """How many times one run is charged for its scan: once, or once a column under `scan: per_column`."""
        return len(self.view.columns) if self.pricing.scan == "per_column" else 1

    @property
    def scan_shares(self) -> Mapping[str, float]:
        """The share of a scan that goes with each column."""
        return evenly(self.view.columns) if self.pricing.scan == "per_column" else {}

    @property
    def bytes_per_entity(self) -> float | None:
        """The bytes of one entity in this project's online store, or None if no sample was sized."""
        return self.size.stored.get(self.online.kind, self.size.serialized) if self.size else None

    def mean_run(self, feed: Feed, entities: bool = False) -> float:
        """Return the rows that a mean run reads from this source or, with `entities`, its distinct keys."""
        schedule, count = self.measured.schedule, feed.entities_in if entities else feed.rows_in
        usual = count(schedule.lookback or schedule.every)
        full = count(max(feed.end - schedule.full_from, schedule.every)) if schedule.full_from else usual
        return usual + schedule.full_share * (full - usual)

    def rows_pulled(self, only_latest: bool) -> int | None:
        """Count the rows that Feast would pull in a run now: all in its range, or one for each key."""
        runs = [feed.run for feed in self.measured.feeds]
        return sum(run.entities if only_latest else run.rows for run in runs) if runs else None

    @property
    def entities_written(self) -> int | None:
        """The distinct keys that one run writes, by its largest source. None if none was counted."""
        return max((feed.run.entities for feed in self.measured.feeds), default=None)

    @property
    def entities_held(self) -> float | None:
        """The distinct keys in the online store: all ever written, or the recent ones if keys expire."""
        schedule, ttl = self.measured.schedule, timedelta(seconds=self.online.key_ttl_seconds or 0)
        expires = ttl and not schedule.full_share and schedule.lookback != LIFETIME
        reach = ttl + (schedule.lookback or timedelta(0)) if expires else LIFETIME
        return max((feed.entities_in(reach) for feed in self.measured.feeds), default=None)

    @property
    def rows_read_by_feast(self) -> float | None:
        """The rows that Feast reads in a mean run, over all the view's sources. None if none was counted."""
        feeds = self.measured.feeds
        return sum(f.rows if scans_whole(f) else self.mean_run(f) for f in feeds) if feeds else None

    @property
    def rows_scanned(self) -> float | None:
        """What one run at the time that is priced would read. The month's figures use the mean run."""
        if self.job_rows:
            return sum(self.job_rows.values())
        if self.measured.window or not self.is_computed or not self.measured.feeds:
            return self.mean_rows_scanned
        return self.scans_per_run * sum(f.rows if scans_whole(f) else f.run.rows for f in self.measured.feeds)

    @property
    def mean_rows_scanned(self) -> float | None:
        """The rows that a mean run scans: its window's events or, with no window, what Feast reads."""
        events = self.measured.events
        if not self.is_computed:
            return 0
        if not self.measured.window:
            return product(self.rows_read_by_feast, self.scans_per_run)
        if not events:
            return None
        if scans_whole(events):
            return events.table_rows * self.scans_per_run
        changed = (events.added_per_month + events.expired_per_month) / self.runs
        return (min(changed, events.rows) if self.incremental else events.rows) * self.scans_per_run

    @property
    def state_bytes(self) -> float | None:
        """What a stream keeps: each entity's values, the events yet to expire, and distinct values."""
        events, held = self.measured.events, self.entities_held
        if not self.measured.window or not self.is_computed:
            return 0
        if not (events and self.size) or held is None or events.distinct_values is None:
            return None
        waiting = 0 if self.measured.window == LIFETIME else events.rows * EVENT_BYTES
        return held * self.size.sample.dense + waiting + events.distinct_values * DISTINCT_VALUE_BYTES


def scans_whole(source: Feed | Events | None) -> bool:
    """Return whether each run is billed for the whole table."""
    return bool(source and source.billing and source.billing.whole_table)
