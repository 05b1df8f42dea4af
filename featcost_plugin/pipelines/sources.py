"""Match the views' sources with the jobs that write them: by dbt's tags, by file and by table name."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from featcost_plugin.config.project import Project
from featcost_plugin.errors import FeatcostError
from featcost_plugin.phrases import listing
from featcost_plugin.pipelines.graph import JobGraph
from featcost_plugin.pipelines.scans import dialect_named, tables_in
from featcost_plugin.pipelines.tables import TableName, table_name
from featcost_plugin.registry.catalog import View
from featcost_plugin.usage.code.files import relative_path


class SourceMatcher:
    """Finds the jobs that write each of a project's sources."""

    def __init__(self, project: Project, graph: JobGraph) -> None:
        self._project, self._graph = project, graph
        self.notes: list[str] = []
        self._by_tags = defaultdict[str | None, list[str]](list)
        for view in project.catalog.views.values():
            self._by_tags[view.source] += self._tagged(view)

    def writers_of(self, source: str | None) -> list[str]:
        """Return the jobs that write a source: by name, and by the tags of any view with the same data."""
        tagged = (job for same in self._project.catalog.same_data(source) for job in self._by_tags[same])
        return sorted({*tagged, *self._named_by(source)})

    def tables_of(self, source: str | None) -> list[TableName]:
        """Return the tables that a source names, or that its query selects from."""
        if not (location := self._project.catalog.locations.get(source or "")) or location.path:
            return []
        if not location.sql.startswith("("):
            return [table] if (table := table_name(location.sql)) else []
        names = tables_in(location.sql, dialect_named(self._project.store.config.offline_store.type))
        return [*filter(None, map(table_name, names or re.findall(r"[\w.`\"$-]+", location.sql)))]

    def _tagged(self, view: View) -> list[str]:
        """Return the model that `feast dbt import` made the view from, by its tags or its source's.

        Raises if the tags name a model that the manifest lacks.
        """
        location = self._project.catalog.locations.get(view.source or "")
        unique_id = view.tags.get("dbt.unique_id", "")
        model = view.tags.get("dbt.model") or (location and location.dbt_model)
        if not self._graph.manifest or not (unique_id or model):
            return []
        named = [name for name in self._graph.paths if self._graph.nodes[name].name == model]
        tagged = [unique_id] if unique_id in self._graph.paths else named if len(named) == 1 else []
        if not tagged and not named and unique_id.startswith(f"model.{self._graph.manifest.project}."):
            raise FeatcostError(
                f"The view {view.name} is tagged with {unique_id}, which {self._graph.manifest.path} lacks. "
                "Run `dbt compile`, or correct the tag."
            )
        return tagged

    def _named_by(self, source: str | None) -> list[str]:
        """Return the jobs that write a source's file or tables."""
        location = self._project.catalog.locations.get(source or "")
        if location and location.path:
            exact = [
                name for name, path in self._graph.paths.items() if path and location.overlaps_path(path)
            ]
            # A model with no `location` writes under a root that only the profile knows.
            return exact or [
                name
                for name, path in self._graph.paths.items()
                if Path(path).name == Path(location.path).name
                and not self._graph.nodes[name].config.get("location")
            ]
        store, writers = self._project.store.config.offline_store, []
        schema = getattr(store, "db_schema", None) or getattr(store, "schema_", None)
        for table in self.tables_of(source) if self._graph.tables else ():
            matches = self._graph.index.find(table)
            if len(matches) > 1 and len(table) == 1:
                matches = self._graph.index.find((*table_name(schema), *table)) or matches
            if len(matches) > 1:
                self.notes.append(
                    f"The source {source} may be the table of {listing(matches)}, so none is stopped. "
                    "Give the source its table's full name."
                )
                for name in matches:
                    self._graph.children[name].add(f"source {source}")
            else:
                writers += matches
        return writers

    def unknown_jobs(
        self, unmatched: Mapping[str, set[str]]
    ) -> dict[str, tuple[TableName | str, frozenset[str]]]:
        """Return the table or file of each source that has no known job, with the views that read it."""
        jobs: dict[str, tuple[TableName | str, frozenset[str]]] = {}
        for source, views in unmatched.items():
            location = self._project.catalog.locations.get(source)
            path = location.path if location else ""
            shown = path if "://" in path else relative_path(path or ".", self._project.repo)
            named: dict[str, TableName | str] = {".".join(table): table for table in self.tables_of(source)}
            for name, table in ({shown: path} if path else named).items():
                jobs[name] = table, frozenset(views).union(jobs[name][1] if name in jobs else ())
        return jobs
