"""Which of the jobs and streams that fill a view stop with it, and what the plan says of them."""

from collections.abc import Iterator

from featcost_plugin.phrases import listing
from featcost_plugin.registry.jobs import Job
from featcost_plugin.retirement.context import PlanContext
from featcost_plugin.retirement.editing.dbt import DisableModel


def about_producers(view_name: str, context: PlanContext) -> Iterator[str]:
    """Say which of a view's producers to stop, and which also feed a view that is read for longer."""
    if not (view := context.catalog.views.get(view_name)):
        return
    fed = [name for name, other in context.catalog.views.items() if view.feed and other.feed == view.feed]
    same_feed = context.read_for_longer(view.name, fed)
    same_data = context.read_for_longer(view.name, context.sharing_source(view))
    if same_feed:
        yield f"Keep sending to {view.feed}, which also feeds {listing(same_feed, 3)}."
        if view.kind == "push":
            yield "Feast needs this view's columns in each push until the view is removed."
        else:
            yield "Stop only this view's own stream job, if it has one."
    elif view.feed:
        if same_data and view.kind == "push":
            yield (
                f"Pushes to the offline store also feed {listing(same_data, 3)}: "
                "first send those rows with `write_to_offline_store` on such a view."
            )
        yield f"Stop the pushes or the stream job that bring {view.feed} into Feast."
    if context.catalog.pipelines.of(view.name):
        yield from _about_jobs(view.name, context)
    elif same_data:
        others = listing(same_data, 3)
        yield f"Keep the job that fills the source {view.source} for {others}, and every column read there."
    elif view.source and view.kind != "derived":
        yield f"Stop filling the source {view.source}, unless it is read outside this project."


def job_edits(view: str, context: PlanContext) -> list[DisableModel]:
    """Return the edits that stop a view's dbt models."""
    return [DisableModel(job.name, job.file) for job in _jobs_to_stop(view, context) if job.origin == "dbt"]


def _jobs_to_stop(view: str, context: PlanContext) -> list[Job]:
    """Return the running jobs that nothing needs once nothing reads this view, and those built from them.

    dbt refuses a project in which an enabled model reads a disabled one, so those go in the same step.
    """
    pipelines = context.catalog.pipelines
    names = [job.name for job in pipelines.of(view) if job.stops_with(_unread_views(job, view, context))]
    for name in names:
        names += [child for child in pipelines.jobs[name].children if child not in names]
    jobs = (pipelines.jobs[name] for name in names)
    return [job for job in jobs if job.enabled and (job.origin == "dbt" or job.is_running)]


def _unread_views(job: Job, view: str, context: PlanContext) -> set[str]:
    """Return those of a job's views that are no longer read once this one is not."""
    return {view, *job.views.difference(context.read_for_longer(view, job.views))}


def _about_jobs(view: str, context: PlanContext) -> Iterator[str]:
    """Name each of a view's jobs that is to stop, with its file, and each that stays, with its readers."""
    pipelines, stopping = context.catalog.pipelines, _jobs_to_stop(view, context)
    for job in stopping:
        what = "Disable the dbt model" if job.origin == "dbt" else "Stop the job that writes"
        yield f"{what} {job.name}{f', in {job.file}' if job.file else ''}."
    for job in pipelines.of(view):
        if readers := pipelines.readers_besides(job, _unread_views(job, view, context)):
            what = "the dbt model" if job.origin == "dbt" else "the job that writes"
            yield f"Keep {what} {job.name}, which is also read by {listing(readers, 20)}."
