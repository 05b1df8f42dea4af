"""Whether the saving of a removed view has arrived, by the bills and the job histories since."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.result.cost import BillSummary, UpstreamJob
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.history.advised import Retirement, retirements_by_run
from featcost_plugin.retirement.history.what_if import without_what_ifs
from featcost_plugin.verdict.finding import Finding

_TOLERANCE = 1.25  # A job that stays may cost this many times what it did, before that is an alarm.


@dataclass(frozen=True)
class Proof:
    """What is seen today of one removed view."""

    alarms: Sequence[Finding]
    """The signs that the view is still being paid for."""
    billed_usd: float
    """What it cost a month on its own bill, if a later bill is without it."""
    stopped_jobs: dict[str, float]
    """The jobs that the history shows to have stopped, with what each cost a month."""


def proofs(catalog: Catalog, runs: Sequence[Run], bill: BillSummary | None) -> dict[str, Proof]:
    """Return, for each retired view that has left the registry, what shows that its cost has stopped."""
    runs = without_what_ifs(runs)
    return {
        name: _proof(retirement, catalog, runs, bill)
        for name, retirement in sorted(retirements_by_run(runs)[-1].items())
        if name not in catalog.views
    }


def seen_usd(proofs: Sequence[Proof]) -> float | None:
    """Add up the savings that are seen, each job's once. None where nothing shows any yet."""
    arrived = [proof for proof in proofs if not proof.alarms]
    # A view's own bill already holds its jobs.
    jobs = {
        name: usd for proof in arrived if not proof.billed_usd for name, usd in proof.stopped_jobs.items()
    }
    return sum(proof.billed_usd for proof in arrived) + sum(jobs.values()) or None


def _proof(retirement: Retirement, catalog: Catalog, runs: Sequence[Run], bill: BillSummary | None) -> Proof:
    """Return whether a removed view's jobs and charges have stopped, and the saving that this shows."""
    name = retirement.view.name
    # Only what is newer than the last run that had the view can speak of the time after it.
    last, view = next((run, view) for run in reversed(runs) for view in run.report.views if view.name == name)
    before = last.report.totals.bill
    month = before.month if before else f"{last.report.as_of or last.recorded_at:%Y-%m}"
    later = bill if bill and bill.month > month else None
    # A model that was disabled by then no longer showed what it is built from.
    known = [*{job.name: job for job in (*retirement.view.jobs, *view.jobs)}.values()]
    jobs = [job for job in known if not job.needed_outside and catalog.views.keys().isdisjoint(job.views)]
    alarms = [*_still_running(name, jobs, catalog)]
    # What a job that has to stay costs was never expected as a saving.
    kept_usd = sum(job.monthly_usd or 0 for job in known if job not in jobs)
    usd = (later.ongoing_usd or {}).get(name, 0) if later else 0
    if later and usd and (jobs == known or usd > _TOLERANCE * kept_usd > 0):
        resources = (*later.unknown_resources.get(name, ()), *(job.name for job in jobs))
        alarms.insert(0, Finding("still_charged", view=name, names=resources, since=later.month, total=usd))
    confirmed = retirement.run.report.totals.bill
    billed = (confirmed.ongoing_usd or {}).get(name, 0) if confirmed and later else 0
    priced = {job.name: job.monthly_usd or 0 for job in retirement.view.jobs}
    return Proof(
        alarms,
        min(max(billed - usd, 0), retirement.view.saving.monthly_usd or 0),
        {job.name: priced.get(job.name, 0) for job in jobs if job.last_run and _has_stopped(job, catalog)},
    )


def _has_stopped(job: UpstreamJob, catalog: Catalog) -> bool:
    """Return whether today's job history shows that a job no longer runs."""
    pipelines = catalog.pipelines
    runs = pipelines.runs.get(job.name)
    return runs.has_stopped if runs else pipelines.covers_a_month


def _still_running(view: str, jobs: Sequence[UpstreamJob], catalog: Catalog) -> Iterator[Finding]:
    """Yield an alarm for the jobs that have run again, and go on running, or that dbt still builds."""
    pipelines, running = catalog.pipelines, []
    for job in jobs:
        runs = pipelines.runs.get(job.name)
        has_run_again = runs and job.last_run and runs.last > job.last_run and not runs.has_stopped
        if job.name in pipelines.unread_models or has_run_again:
            running.append(f"{job.name} ({job.file})" if job.file else job.name)
    if running:
        yield Finding("job_still_runs", view=view, names=tuple(running))
