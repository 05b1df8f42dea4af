"""List the jobs that the views need, each with its other readers, its scans and its cost."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from featcost_plugin.config.names import is_path
from featcost_plugin.config.project import Project
from featcost_plugin.errors import FeatcostError
from featcost_plugin.phrases import listing
from featcost_plugin.pipelines.code import Uses, find_uses
from featcost_plugin.pipelines.graph import JobGraph
from featcost_plugin.pipelines.job_history import JobHistory, read_job_history
from featcost_plugin.pipelines.manifest import Manifest, read_manifest
from featcost_plugin.pipelines.scans import ScanFinder
from featcost_plugin.pipelines.sources import SourceMatcher
from featcost_plugin.pipelines.tables import TableName
from featcost_plugin.registry.jobs import Job, Pipelines
from featcost_plugin.usage.code.files import Tree, relative_path

_MONTH = timedelta(days=27)  # From the first job to the last, of an export of the shortest month.


def with_pipelines(project: Project, as_of: datetime | None = None, is_advice: bool = True) -> Project:
    """Add the views' upstream jobs to the catalog, each with whatever else needs it.

    A price list is no advice. It searches the code only if a job is priced, and only notes a failed search.
    """
    config, settings, repo = project.config, project.config.pipelines, project.repo
    declares_jobs = any(view.reads or view.monthly_usd for view in config.views.values())
    if not (is_advice or declares_jobs or config.pricing.bill or settings.dbt or settings.jobs):
        return project
    manifest = read_manifest(repo / settings.dbt) if settings.dbt else None
    now = as_of or datetime.now(UTC)
    history = read_job_history(repo / settings.jobs, settings.ignore_users, now) if settings.jobs else None
    records = [manifest.path.parent if manifest.root else manifest.path] if manifest else []
    records += [repo / settings.jobs] if settings.jobs else []
    # These name every table and column, and read none.
    unsearched = (*project.catalog.model_files, *(relative_path(path, repo) for path in records))
    project = replace(project, catalog=replace(project.catalog, model_files=unsearched))
    pipelines = _UpstreamJobs(project, manifest, history).pipelines(is_advice)
    return replace(project, catalog=replace(project.catalog, pipelines=pipelines))


class _UpstreamJobs:
    """Follows the graph of jobs up from the views' sources."""

    def __init__(self, project: Project, manifest: Manifest | None, history: JobHistory | None) -> None:
        self._project, self._manifest, self._history = project, manifest, history
        self._graph = JobGraph(manifest, history)
        self._sources = SourceMatcher(project, self._graph)
        self._disabled_files = {*map(self._file, manifest.parsed_disabled if manifest else ())}

    def pipelines(self, is_advice: bool) -> Pipelines:
        """Return the jobs that some view needs."""
        catalog, config, manifest = self._project.catalog, self._project.config, self._manifest
        direct, unmatched = defaultdict(set), defaultdict(set)
        for view in catalog.views.values():
            if view.source and view.kind != "derived":
                writers = self._sources.writers_of(view.source)
                for name in writers:
                    direct[name].add(view.name)
                if not writers:
                    unmatched[view.source].add(view.name)
        views = self._graph.upstream(direct)
        for name in catalog.views.keys() & config.views.keys():  # A view's `reads` keeps that source's job.
            writers = self._sources.writers_of(config.views[name].reads)
            for job in self._graph.upstream({job: {name} for job in writers}).keys() & views.keys():
                views[job].add(name)
        if manifest:
            tables = {table[-1] for source in unmatched for table in self._sources.tables_of(source)}
            manifest.require_current(views.keys() & self._graph.nodes.keys(), tables)

        unknown = self._sources.unknown_jobs(unmatched)
        wanted: dict[str, list[TableName | str]] = {name: [table] for name, (table, _) in unknown.items()}
        wanted |= {name: [self._graph.tables[name], self._graph.paths.get(name, "")] for name in views}
        dismissed = [*filter(is_path, config.ignore_consumers), *catalog.model_files]
        try:
            uses = find_uses(Tree(self._project.repo, config.readers, dismissed), wanted)
        except FeatcostError as error:
            if is_advice:
                raise
            uses = defaultdict(Uses)
            self._sources.notes.append(f"Savings may count jobs whose tables code still reads. {error}")
        finder = ScanFinder(manifest, self._graph.models) if manifest else None
        jobs = {
            name: self._described(self._job(name, views, direct.get(name, ()), uses[name]), finder)
            for name in sorted(views)
        }
        jobs = _with_inherited_readers(jobs)
        for name, (_, readers) in unknown.items():
            if places := tuple(uses[name].readers):
                file = next(iter(uses[name].writers), "")
                jobs[name] = Job(name, "code", readers, readers, (), places, table=name, file=file)
        return Pipelines(
            jobs,
            finder.dialect if finder else "",
            manifest.generated_at if manifest else None,
            {name: writer.runs for name, writer in self._graph.writers.items()},
            bool(self._history and self._history.span >= _MONTH),
            frozenset(self._graph.unread_models() - views.keys()),
            tuple(self._all_notes(unmatched)),
        )

    def _all_notes(self, unmatched: Mapping[str, set[str]]) -> Iterator[str]:
        """Yield the notes so far, and any on sources that no job writes or on a short job history."""
        yield from dict.fromkeys(self._sources.notes)
        if unmatched and (self._manifest or self._history):
            views = sorted(view for readers in unmatched.values() for view in readers)
            yield (
                f"No job in `pipelines` writes the source of {listing(views)}. If one should, check that the "
                "manifest or the history is production's, or give the view the tag `dbt.model`."
            )
        if self._history and self._history.span < _MONTH:
            yield f"The job history covers {self._history.span.days} days, so it may lack a monthly reader."

    def _file(self, name: str) -> str:
        """Return the file that defines a dbt job, relative to the repo, or "" if there is none."""
        file = self._manifest.file(name) if self._manifest and name in self._graph.nodes else None
        return relative_path(file, self._project.repo) if file else ""

    def _job(self, name: str, views: Mapping[str, set[str]], direct: Iterable[str], uses: Uses) -> Job:
        """Return one upstream job for the catalog, with the views and all else that read its table."""
        children = sorted(self._graph.children.get(name, ()))
        # A child that the views do not reach this job through, such as a snapshot, keeps it running.
        inside = [child for child in children if child in views and views[child] <= views[name]]
        declared = {*map(self._file, (name, *children)), *self._disabled_files}
        code = [place for place in uses.readers if place.rpartition(":")[0] not in declared]
        outside = [child for child in children if child not in inside]
        return Job(
            name,
            "dbt" if name in self._graph.nodes else "history",
            frozenset(views[name]),
            frozenset(direct),
            tuple(inside),
            (*outside, *self._other_readers(name), *code),
            table=".".join(self._graph.tables[name]),
            file=self._file(name) if name in self._graph.nodes else next(iter(uses.writers), ""),
            enabled=self._graph.is_enabled(name),
        )

    def _other_readers(self, name: str) -> Iterator[str]:
        """Yield the accounts that query a job's table, other dbt projects, and the models' labels."""
        yield from (f"queries by {user}" for user in sorted(self._graph.users[name]))
        if name in self._graph.nodes and self._graph.nodes[name].access == "public":
            yield "other dbt projects, since its access is public"
        for model, settings in self._project.config.models.items():
            labels = settings.labels
            path = os.path.realpath(self._project.repo / labels) if isinstance(labels, Path) else None
            words = re.findall(r"[\w$]+", str(getattr(labels, "sql", "")).casefold())
            if (path and path == self._graph.paths.get(name)) or self._graph.tables[name][-1] in words:
                yield f"the labels of {model}"

    def _described(self, job: Job, finder: ScanFinder | None) -> Job:
        """Add what a job reads and costs. The history's mean run is preferred to dbt's last."""
        if self._manifest and finder and job.origin == "dbt":
            result = self._manifest.results.get(job.name)
            response = result.adapter_response if result else {}
            size = response.get("bytes_billed") or response.get("data_scanned_in_bytes")
            scans, is_plain = finder.scans(job.name)
            job = replace(
                job,
                scans=scans,
                is_plain=is_plain,
                rebuilds=self._graph.nodes[job.name].materialized in ("table", "external"),
                usage={"bytes": size} if size and isinstance(size, int | float) else {},
                seconds=result.execution_time if result else None,
            )
        if writer := self._graph.writers.get(job.name):
            rebuilds = job.rebuilds if job.origin == "dbt" else writer.rebuilds
            job = replace(job, runs=writer.runs, usage=writer.usage or job.usage, rebuilds=rebuilds)
        return job


def _with_inherited_readers(jobs: Mapping[str, Job]) -> dict[str, Job]:
    """Make a job that stays for an outside reader an outside reader of the jobs that it reads from."""
    staying = {name for name, job in jobs.items() if job.outside_readers}
    while more := {name for name, job in jobs.items() if staying.intersection(job.children)} - staying:
        staying |= more
    return {
        name: replace(
            job, outside_readers=(*job.outside_readers, *sorted(staying.intersection(job.children)))
        )
        for name, job in jobs.items()
    }
