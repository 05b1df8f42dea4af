"""Join dbt's models and the job history into one graph of jobs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from featcost_plugin.pipelines.job_history import JobHistory, Writer
from featcost_plugin.pipelines.manifest import Manifest
from featcost_plugin.pipelines.tables import TableIndex, table_name


class JobGraph:
    """Every known job, by its name, with the jobs whose tables it reads."""

    def __init__(self, manifest: Manifest | None, history: JobHistory | None) -> None:
        self.manifest = manifest
        self.nodes = manifest.nodes if manifest else {}
        self.tables = {name: node.table for name, node in self.nodes.items() if node.resource_type == "model"}
        self.models = TableIndex((table, name) for name, table in self.tables.items())
        self.paths = {name: manifest.output_path(name) for name in self.tables} if manifest else {}
        self.writers: dict[str, Writer] = {}
        for table, writer in history.writers.items() if history else ():
            name = next(iter(self.models.find(table_name(table))), table)
            self.writers[name] = writer
            self.tables.setdefault(name, table_name(table))
        self.index = TableIndex((table, name) for name, table in self.tables.items())
        self._parents = {name: set(self._parents_of(name)) - {name} for name in {*self.nodes, *self.writers}}
        self.children = defaultdict(set)
        for name in filter(self.is_enabled, self._parents):
            for parent in self._parents[name]:
                self.children[parent].add(name)
        self.users = defaultdict[str, set[str]](set)
        for table, users in history.users.items() if history else ():
            for name in self.index.find(table_name(table)):
                self.users[name] |= users

    def is_enabled(self, name: str) -> bool:
        """Return whether dbt builds this job. One that dbt does not know counts as enabled."""
        return not self.manifest or name not in self.nodes or self.manifest.is_enabled(name)

    def unread_models(self) -> set[str]:
        """Return the dbt models that are enabled, and that no job reads."""
        return set(filter(self.is_enabled, self.paths.keys() - self.children.keys()))

    def upstream(self, direct: Mapping[str, set[str]]) -> dict[str, set[str]]:
        """Return these jobs and those that they read from, each with the views that need it."""
        views: dict[str, set[str]] = defaultdict(set)
        pending = [*direct.items()]
        while pending:
            name, new = pending.pop()
            if new := new - views[name]:
                views[name] |= new
                pending += [(parent, new) for parent in self._parents[name] if self._may_stop(parent, name)]
        return dict(views)

    def _parents_of(self, name: str) -> Iterator[str]:
        """Yield the jobs that this one reads from, by dbt's manifest and by the job history."""
        for parent in self.nodes[name].depends_on.nodes if name in self.nodes else ():
            is_source = parent in self.nodes and self.nodes[parent].resource_type == "source"
            # A source may be another name for a model's table. What else fills it is outside the project.
            yield from self.models.find(self.nodes[parent].table) if is_source else [parent]
        for table in self.writers[name].reads if name in self.writers else ():
            yield from self.index.find(table_name(table))

    def _may_stop(self, name: str, child: str) -> bool:
        """Return whether an upstream job can stop once the job `child` no longer needs it.

        One that loads raw data cannot: no rerun would restore what it missed.
        """
        if name in self.nodes:
            return self.nodes[name].resource_type == "model"
        return name in self.writers and not self.writers[name].is_load and child not in self.nodes
