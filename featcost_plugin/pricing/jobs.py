"""What each view's upstream jobs cost, and whether they would stop with it."""

from collections.abc import Iterable, Mapping

from featcost_plugin.pricing.arithmetic import sum_or_unknown
from featcost_plugin.pricing.month import ViewMonth
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.registry.jobs import Job
from featcost_plugin.result.cost import UpstreamJob


def upstream_jobs(catalog: Catalog, months: Mapping[str, ViewMonth]) -> dict[str, list[UpstreamJob]]:
    """Return each view's upstream jobs for the report. A job that views share is listed whole under each."""
    pipelines = catalog.pipelines
    usd = {
        name: _monthly_usd(job, map(months.__getitem__, job.views & months.keys()))
        for name, job in pipelines.jobs.items()
    }

    def describe(job: Job, view: str) -> UpstreamJob:
        """Return a job's entry under one view: its cost, its other readers, and if it stops with the view."""
        leaving = catalog.downstream([view])
        return UpstreamJob(
            name=job.name,
            stops_with_view=job.stops_with(leaving),
            other_readers=pipelines.readers_besides(job, leaving),
            monthly_usd=usd[job.name],
            file=job.file or None,
            views=sorted(job.views),
            needed_outside=bool(job.outside_readers),
            seconds=job.seconds,
            last_run=job.runs.last if job.runs else None,
        )

    return {view: [describe(job, view) for job in pipelines.of(view)] for view in months}


def _monthly_usd(job: Job, months: Iterable[ViewMonth]) -> float | None:
    """Return a job's dollars a month, summed over its views' parts. None where its query runs unpriced."""
    lines = [line for month in months for line in month.priced if line.job == job.name]
    if not lines:
        return 0 if not job.is_running or (job.origin == "dbt" and job.is_plain and not job.scans) else None
    return sum_or_unknown(line.usd_alone and line.usd_alone * line.part for line in lines)
