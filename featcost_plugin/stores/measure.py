"""Measure every view where its data lives: only counts and samples come back."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from feast import FeatureStore, FileSource

from featcost_plugin.config import Config
from featcost_plugin.config.costs import LIFETIME
from featcost_plugin.errors import FeatcostError, explained, suggest
from featcost_plugin.phrases import listing
from featcost_plugin.pricing.measurements import Events, Feed, Measurement, Measurements, OnlineStore, Sample
from featcost_plugin.registry.catalog import Catalog, View
from featcost_plugin.registry.feast_compat import list_views
from featcost_plugin.stores.counting.digests import column_digests
from featcost_plugin.stores.counting.file_tables import FileTable, RemoteTable
from featcost_plugin.stores.counting.job_inputs import JobInputs
from featcost_plugin.stores.counting.kept_counts import TableCounts
from featcost_plugin.stores.counting.sources import STALE, CountedSource
from featcost_plugin.stores.counting.sql_tables import SqlTable
from featcost_plugin.stores.counting.tables import DAY_SECONDS, SAMPLE_ROWS, Day, SourceTable, midnight
from featcost_plugin.stores.jobs import stored_name
from featcost_plugin.stores.schedule import LOOKBACK_WITHOUT_TTL, schedule
from featcost_plugin.stores.windows.window_sql import FUNCTIONS

KEPT_COUNTS = ".featcost/counts"
NAMED = 3  # How many sources a note lists.
T = TypeVar("T")


def measure(
    store: FeatureStore,
    catalog: Catalog,
    config: Config,
    as_of: datetime | None,
    now: datetime | None = None,
    reuse: bool = True,
) -> Measurements:
    """Count and sample the source of every view. What cannot be measured is left unknown, with a note.

    Without `as_of`, each source is measured just after its newest row up to `now`. With `reuse`, the counts
    of a table that has not changed come from the last run.
    """
    folder = Path(store.repo_path, KEPT_COUNTS) if reuse else None
    return ProjectSources(store, catalog, config, as_of, now or datetime.now(UTC), folder).measure()


class ProjectSources:
    """The sources of one project. Each is opened once, or fails once. A `dry_run` collects the queries."""

    def __init__(
        self,
        store: FeatureStore,
        catalog: Catalog,
        config: Config,
        as_of: datetime | None,
        now: datetime,
        folder: Path | None,
        dry_run: list[str] | None = None,
    ) -> None:
        self._store, self.catalog, self.config, self.now = store, catalog, config, now
        self._as_of = as_of and (as_of.astimezone(UTC) if as_of.tzinfo else as_of.replace(tzinfo=UTC))
        self._folder, self._dry_run = folder, dry_run
        self.views: dict[str, Any] = {view.name: view for view in list_views(store, store.project)}
        self._registered = {source.name: source for source in store.registry.list_data_sources(store.project)}
        self._sources: dict[str, CountedSource] = {}
        self.failures: dict[str, str] = {}

    def measure(self) -> Measurements:
        """Measure every view, and save the counts for the next run."""
        counters = {name: _ViewCounter(self, view) for name, view in self.catalog.views.items()}
        views = {name: counter.measure() for name, counter in counters.items()}
        views = {name: self._with_job_rows(name, measured) for name, measured in views.items()}
        digests = column_digests(
            (view, self.read_by(view)[0][0])
            for view in self.catalog.views.values()
            if views[view.name].feeds and view.is_plain
        )
        for source in self._sources.values():
            source.counts.save()
        online = self._store.config.online_store
        kind = getattr(online, "type", "")
        deletes = bool(getattr(online, "full_scan_for_deletion", kind != "remote"))
        key_ttl = getattr(online, "key_ttl_seconds", None)
        return Measurements(
            views,
            OnlineStore(kind, key_ttl, deletes, getattr(online, "consistent_reads", False)),
            self._store.config.materialization_config.pull_latest_features,
            self.notes(),
            digests,
            {name: source.counts.days for name, source in self._sources.items()},
        )

    def _with_job_rows(self, view: str, measured: Measurement) -> Measurement:
        """Add what each of a view's upstream jobs reads in a run, unless its `reads` is typed."""
        settings, counts = self.config.settings_of(view), {}
        for job in () if settings.reads else self.catalog.pipelines.of(view):
            if job.is_running and (job.scans or not job.is_plain):
                every = job.runs.every if job.runs else measured.schedule.every
                window = settings.window if view in job.direct_views else None
                counts[job.name] = self._job_inputs.rows(job, every, window)
        return replace(measured, job_rows=counts)

    @cached_property
    def _job_inputs(self) -> JobInputs:
        """The counter of the jobs' input rows, which queries through any source in the jobs' store."""
        pipelines = self.catalog.pipelines
        tables = (source.counts.table for source in self._sources.values())
        in_store = (t for t in tables if isinstance(t, SqlTable) and t.dialect.name == pipelines.dialect)
        return JobInputs(pipelines, next((table.send for table in in_store), None), self._as_of, self.now)

    def named(self, name: str) -> CountedSource:
        """Return the counts of the registered source with this name, or raise if there is none."""
        if name not in self._registered:
            raise FeatcostError(f"no source is named '{name}'. {suggest(name, self._registered)}")
        return self._open(self._registered[name])

    def read_by(self, view: View) -> list[tuple[CountedSource, list[str]]]:
        """Return the sources that materializing a view reads, with their keys: a child's are its parents'."""
        if view.kind in ("derived", "on_demand"):
            self.catalog.require(parent.view for parent in view.parents)
            return [feed for parent in view.parents for feed in self.read_by(self.catalog.views[parent.view])]
        source = getattr(self.views[view.name], "batch_source", None)
        return [(self._open(source), list(view.keys))] if source else []

    def _open(self, source: Any) -> CountedSource:
        """Count one of Feast's sources by day, once, or raise the error that the first attempt met."""
        # A stream cannot be counted, but the batch source that logs it can.
        source = getattr(source, "batch_source", None) or source
        if source.name not in self._sources and source.name not in self.failures:
            try:
                counts = TableCounts(self._table(source), self._folder, self.now)
                if self._dry_run is not None:  # The later queries need days to choose their dates from.
                    today = midnight(int((self._as_of or self.now).timestamp()))
                    starts = range(today - 400 * DAY_SECONDS, today, DAY_SECONDS)
                    counts.days = [Day(start, start + DAY_SECONDS - 1, SAMPLE_ROWS) for start in starts]
                    counts.days.append(Day(today, today, SAMPLE_ROWS))
                self._sources[source.name] = CountedSource(source, counts, self._as_of, self.now)
            except Exception as error:  # Each store and driver raises its own kinds.
                logging.getLogger(__name__).debug("%s cannot be counted.", source.name, exc_info=True)
                self.failures[source.name] = explained(error)
        if source.name in self.failures:
            raise FeatcostError(f"source '{source.name}' could not be read: {self.failures[source.name]}")
        return self._sources[source.name]

    def _table(self, source: Any) -> SourceTable:
        """Return the table that runs queries on this source, by the kind of its store.

        In a dry run, raises for a source that would be sent no SQL.
        """
        timestamp = stored_name(source, source.timestamp_field)
        is_remote = self._store.config.offline_store.type == "remote"
        if not is_remote and not isinstance(source, FileSource):
            return SqlTable(self._store, source, timestamp, self.config.pricing.max_scan_gb, self._dry_run)
        if self._dry_run is not None:
            raise FeatcostError("its time and key columns are read, and no SQL is sent")
        if is_remote:
            return RemoteTable(self._store, source, timestamp)
        return FileTable(source, Path(self._store.repo_path), timestamp)

    def notes(self) -> list[str]:
        """Return notes on the sources that are unreadable, empty, or no longer written."""
        notes = [f"Source '{name}' could not be read: {why}" for name, why in sorted(self.failures.items())]
        dates, once = dict[str, list[str]](), list[str]()
        for name, source in sorted(self._sources.items()):
            if not source.newest:
                notes.append(f"Source '{name}' has no rows up to the time that is priced.")
            elif source.is_one_load and not source.rows_per_month:
                once.append(name)
            elif (self._as_of or self.now) - source.newest > STALE:
                dates.setdefault(f"{source.newest:%Y-%m-%d}", []).append(name)
        if dates:
            ends = "; ".join(
                f"{listing(names, NAMED)} on {date}" for date, names in list(dates.items())[:NAMED]
            )
            effect = (
                "Recent windows are empty" if self._as_of else "Each source is priced as of its newest row"
            )
            notes.append(f"The data ends long ago: {ends}{'; and others' * (len(dates) > NAMED)}. {effect}.")
        if once:
            notes.append(f"Loaded once, long ago, so priced as getting no new rows: {listing(once, NAMED)}.")
        return notes


class _ViewCounter:
    """Measures one view. It first tells its sources what to count, so that a query serves all their views."""

    def __init__(self, sources: ProjectSources, view: View) -> None:
        settings = sources.config.settings_of(view.name)
        self._sources, self._view, self._reads = sources, view, settings.reads
        self._schedule, self._notes = (
            schedule(view, sources.catalog, sources.config, sources.now),
            list[str](),
        )
        declared = view.aggregations if view.kind != "on_demand" else ()
        self._window = settings.window or max(
            (aggregation.window or LIFETIME for aggregation in declared), default=None
        )
        if not self._window and (settings.reads or settings.distinct):
            self._window = LIFETIME
            self._notes.append("No window is declared, so it is priced as reading all history.")
        counted = (term.column for term in declared if FUNCTIONS.get(term.function) == "count_distinct")
        self._distinct = {*settings.distinct, *counted}
        self._is_stored = view.kind != "on_demand" or view.online
        with suppress(FeatcostError):  # Measuring meets the same error, and notes it.
            for source, keys in sources.read_by(view) if self._is_stored else ():
                source.sampled |= {*keys, *view.columns}
                source.windows.add(self._span(source))
        with suppress(FeatcostError):
            if self._window:
                self._event_source().windows.add(self._window)

    def measure(self) -> Measurement:
        """Count what Feast pulls for the view and its events, and size it. What fails leaves a note."""
        feeds = self._try("What Feast pulls", self._pulled) if self._is_stored else None
        events = self._try("What it is computed from", self._events)
        sample = self._try("Its size", self._sample) if feeds else None
        return Measurement(self._schedule, self._window, feeds or (), events, sample, self._notes)

    def _try(self, what: str, step: Callable[[], T]) -> T | None:
        """Return what a step measures or, if it fails, None after noting why."""
        try:
            return step()
        except Exception as error:  # Users' data reaches Feast's encoders, which raise many kinds.
            logging.getLogger(__name__).debug("%s of %s is unknown.", what, self._view.name, exc_info=True)
            self._notes.append(f"{what} is unknown: {explained(error)}")
            return None

    def _feeds(self) -> list[tuple[CountedSource, list[str]]]:
        """Return the sources that materializing the view reads, with their keys, or raise if it has none."""
        if not (feeds := self._sources.read_by(self._view)):
            raise FeatcostError("it has no batch source to count")
        return feeds

    def _require_log(self, source: CountedSource) -> None:
        """Raise if a stream's batch source is empty, which does not show that the stream is idle."""
        if self._view.kind in ("stream", "push") and not source.newest:
            raise FeatcostError("its batch source logs none of its events")

    def _span(self, source: CountedSource) -> timedelta:
        """Return how far back in this source a materialization of the view would read now."""
        usual = self._schedule
        if usual.full_from and usual.full_share > 0.5:
            return source.since(usual.full_from)
        first = self._view.ttl or LOOKBACK_WITHOUT_TTL
        return usual.lookback or (first if usual.basis == "assumed" else usual.every)

    def _pulled(self) -> list[Feed]:
        """Count the rows and keys that a run pulls from each source. Raise if a stream's log is empty."""
        self._require_log(self._feeds()[0][0])
        return [source.feed(keys, self._span(source)) for source, keys in self._feeds()]

    def _event_source(self) -> CountedSource:
        """Return the source of the view's events: the one that `reads` names, or else its first."""
        return self._sources.named(self._reads) if self._reads else self._feeds()[0][0]

    def _events(self) -> Events | None:
        """Count the events in the view's window, or return None if it has no window."""
        if not (window := self._window):
            return None
        source = self._event_source()
        self._require_log(source)
        distinct = self._try(
            "Its distinct state",
            lambda: sum(source.distinct([*self._view.keys, column], window) for column in self._distinct),
        )
        return source.events(window, distinct)

    def _sample(self) -> Sample:
        """Size a sample of the view's features and keys, as an online store would hold them."""
        feast_view = self._sources.views[self._view.name]
        keys = [key for key in feast_view.entity_columns if key.name in self._view.keys]
        return self._feeds()[0][0].sizes(feast_view.features, keys)
