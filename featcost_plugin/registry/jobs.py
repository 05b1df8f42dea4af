"""The upstream jobs that fill the views' sources. `pipelines/` finds them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

Meter = Literal["bytes", "slot_hours", "credits"]
"""What a warehouse charges a query for."""


@dataclass(frozen=True)
class TimeBound:
    """One end of the period that a query reads: `offset` after a fixed time, or after one that moves."""

    anchor: datetime | Literal["now", "today", "newest_row", "last_run"]
    offset: timedelta = timedelta(0)
    inclusive: bool = True


@dataclass(frozen=True)
class Scan:
    """One pass of a job over a table or a file."""

    relation: str
    """The table, in the SQL of the job's store. Empty for a file."""
    path: str = ""
    """The file, or the DuckDB database that holds the table."""
    column: str = ""
    """The time column that the bounds are on, in the same SQL."""
    since: TimeBound | None = None
    until: TimeBound | None = None


@dataclass(frozen=True)
class JobRuns:
    """What a warehouse's history shows of the job that writes one table."""

    every: timedelta
    last: datetime
    has_stopped: bool


@dataclass(frozen=True)
class Job:
    """What writes one table, and who needs that table."""

    name: str
    """dbt's unique id, or the table written."""
    origin: Literal["dbt", "history", "code"]
    """`code` is a job of which nothing is known but that the work tree reads its table."""
    views: frozenset[str] = frozenset()
    """The views that need it, directly or through other jobs."""
    direct_views: frozenset[str] = frozenset()
    """The views that read its table themselves."""
    children: tuple[str, ...] = ()
    """The jobs of views that read its table."""
    outside_readers: tuple[str, ...] = ()
    """Whatever else keeps it running, even once every view is gone."""
    table: str = ""
    file: str = ""
    """Where it is defined, relative to the repo."""
    enabled: bool = True
    scans: tuple[Scan, ...] = ()
    is_plain: bool = True
    """Whether its SQL shows all that it reads. If not, the scans are assumed."""
    rebuilds: bool = False
    """Whether each run does the same work however long ago the last was, so that fewer runs cost less."""
    usage: Mapping[Meter, float] = field(default_factory=dict)
    """What the warehouse measured of one run."""
    seconds: float | None = None
    runs: JobRuns | None = None

    @property
    def is_running(self) -> bool:
        """Whether it is enabled, and no job history shows that it has stopped."""
        return self.enabled and not (self.runs and self.runs.has_stopped)

    def stops_with(self, views: Collection[str]) -> bool:
        """Return whether nothing needs the job once these views are gone."""
        return not self.outside_readers and self.views.issubset(views)


@dataclass(frozen=True)
class Pipelines:
    """The jobs of a project's views, and what is known of those whose views may be gone."""

    jobs: Mapping[str, Job] = field(default_factory=dict)
    dialect: str = ""
    """sqlglot's name for the SQL of the scans."""
    compiled_at: datetime | None = None
    """The time that "now" meant in that SQL."""
    runs: Mapping[str, JobRuns] = field(default_factory=dict)
    """Every job in the warehouse's history, by its name."""
    covers_a_month: bool = False
    """Whether that history is so long that a job which it lacks has stopped."""
    unread_models: frozenset[str] = frozenset()
    """The dbt models that are enabled, and that no view and nothing in dbt reads."""
    notes: tuple[str, ...] = ()

    def of(self, view: str) -> list[Job]:
        """Return the jobs that a view needs, starting with those that write its source."""
        jobs = (job for job in self.jobs.values() if view in job.views)
        return sorted(jobs, key=lambda job: (view not in job.direct_views, job.name))

    def readers_besides(self, job: Job, views: Collection[str]) -> list[str]:
        """Return what still reads a job's table once these views, and the jobs that stop with them, go."""
        staying = [child for child in job.children if not self.jobs[child].stops_with(views)]
        other_views = [f"feature view {view}" for view in sorted(job.views.difference(views))]
        return [*dict.fromkeys([*job.outside_readers, *staying, *other_views])]
