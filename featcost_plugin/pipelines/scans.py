"""Work out from a dbt model's compiled SQL which tables it reads, and over which period."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, build_scope

from featcost_plugin.pipelines.manifest import Manifest
from featcost_plugin.pipelines.periods import CLOCKS, Limit, bare, limits
from featcost_plugin.pipelines.tables import TableIndex, table_name
from featcost_plugin.registry.jobs import Scan


def dialect_named(name: str) -> str:
    """Return sqlglot's dialect for a dbt adapter or a Feast store, or "" for its generic one."""
    name = name.partition(".")[0].lower()
    return name if sqlglot.Dialect.get(name) else ""


def _parse_sql(sql: str, dialect: str) -> Any:
    """Return the syntax tree of a SQL statement, or None if it cannot be parsed."""
    try:
        return sqlglot.parse_one(sql, read=dialect)
    except (SqlglotError, RecursionError):
        logging.getLogger(__name__).debug("A query cannot be parsed.", exc_info=True)
        return None


def tables_in(query: str, dialect: str) -> list[str] | None:
    """Return the tables that a query selects from, or None if it cannot be parsed."""
    if not (tree := _parse_sql(query, dialect)):
        return None
    ctes = {cte.alias for cte in tree.find_all(exp.CTE)}
    return [_dotted(table) for table in tree.find_all(exp.Table) if table.db or table.name not in ctes]


def _dotted(table: exp.Table) -> str:
    """Return a parsed table's name as `catalog.schema.table`, with the parts that it has."""
    return ".".join(filter(None, [table.catalog, table.db, table.name]))


class ScanFinder:
    """Follows a model's query through its CTEs and dbt's views, down to the tables that are stored."""

    def __init__(self, manifest: Manifest, index: TableIndex) -> None:
        self._manifest, self._index, self.dialect = manifest, index, dialect_named(manifest.adapter)
        self._parsed: dict[str, Scope | None] = {}
        self._model, self._is_plain = "", True

    def scans(self, model: str) -> tuple[tuple[Scan, ...], bool]:
        """Return the tables and periods that one run of a dbt model reads, and whether its SQL showed all."""
        node = self._manifest.nodes[model]
        self._model, self._is_plain = model, True
        scans = tuple(dict.fromkeys(self._of_model(model, (), (model,)))) if node.is_stored else ()
        # A first build is compiled without the filter that later runs have.
        lacks_filter = node.materialized == "incremental" and not any(scan.since for scan in scans)
        return scans, self._is_plain and not lacks_filter

    def _of_model(self, model: str, outer: Sequence[Limit], through: Sequence[str]) -> Iterator[Scan]:
        """Yield the tables that a dbt model reads, each with its time bounds.

        With no SQL to go by, it reads the whole of what it depends on.
        """
        if scope := self._parse(model):
            yield from self._of_query(scope, outer, through)
            return
        self._is_plain = False
        for name in self._manifest.nodes[model].depends_on.nodes:
            if (parent := self._manifest.nodes.get(name)) and name not in through:
                if not parent.is_stored:
                    yield from self._of_model(name, (), (*through, name))
                elif query := _parse_sql(f"SELECT 1 FROM {parent.relation_name or ''}", self.dialect):
                    for table in query.find_all(exp.Table):
                        yield from self._of_table(table, (), through)

    def _parse(self, model: str) -> Scope | None:
        """Parse a dbt model's compiled SQL once, or return None if it has none that can be parsed."""
        if model not in self._parsed:
            node, self._parsed[model] = self._manifest.nodes[model], None
            if node.compiled_code and not node.original_file_path.endswith(".py"):
                try:
                    tree = sqlglot.parse_one(node.compiled_code, read=self.dialect)
                    self._parsed[model] = build_scope(tree)
                except (SqlglotError, RecursionError):
                    logging.getLogger(__name__).debug(
                        "The SQL of %s is not understood.", model, exc_info=True
                    )
        return self._parsed[model]

    def _of_query(self, scope: Scope, outer: Sequence[Limit], through: Sequence[str]) -> Iterator[Scan]:
        """Yield the tables that one SQL query reads, each with its time bounds.

        `outer` are the bounds that an enclosing query puts on this one's result.
        """
        if not isinstance(select := scope.expression, exp.Select):
            # The branches of a UNION. sqlglot has renamed its own list of them.
            for branch in scope.traverse():
                if branch.parent is scope and not branch.is_cte:
                    yield from self._of_query(branch, outer, through)
            return
        bounds, understood = [*_pushed_down(outer, select)], list[exp.Select]()
        for condition in _conditions(select):
            if new := [*limits(condition, self._is_own_table)]:
                bounds += new
                understood += condition.find_all(exp.Select)
            elif condition.find(exp.Interval, *CLOCKS) and condition.find_ancestor(exp.Where):
                self._is_plain = False
        for alias, source in _sources(scope):
            applying = [limit for limit in bounds if limit.column.table.lower() in ("", alias.lower())]
            if isinstance(source, exp.Table):
                yield from self._of_table(source, applying, through)
            else:
                yield from self._of_query(source, applying, through)
        for subquery in scope.subquery_scopes:
            if subquery.expression not in understood:
                yield from self._of_query(subquery, (), through)

    def _is_own_table(self, table: exp.Table) -> bool:
        """Return whether this is the table that the model itself writes."""
        return self._model in self._index.find(table_name(_dotted(table)))

    def _of_table(self, table: exp.Table, bounds: Sequence[Limit], through: Sequence[str]) -> Iterator[Scan]:
        """Yield the scan of a table or a file or, for one of dbt's views, those of its query."""
        manifest, relation, path = self._manifest, "", ""
        if self.dialect == "duckdb" and (file := _file_read(table)):
            path = manifest.resolve(file)
        elif not table.name:  # A function that makes rows, such as a series of dates.
            return
        else:
            model = next(iter(self._index.find(table_name(_dotted(table)))), None) if table.db else None
            if model in through:
                return
            if model and not manifest.nodes[model].is_stored:
                yield from self._of_model(model, bounds, (*through, model))
                return
            if not (path := manifest.output_path(model) if model else ""):
                parts = {part: table.args.get(part) for part in ("this", "db", "catalog")}
                relation = exp.Table(**parts).copy().sql(self.dialect)
                path = self._databases.get(table.catalog, "")
        lead = next((limit for limit in bounds if limit.side == "since"), bounds[0] if bounds else None)
        name = lead.column.name.lower() if lead else None
        ends = {limit.side: limit.bound for limit in reversed(bounds) if limit.column.name.lower() == name}
        column = lead.column.this.sql(self.dialect) if lead else ""
        yield Scan(relation, path, column, ends.get("since"), ends.get("until"))

    @cached_property
    def _databases(self) -> dict[str, str]:
        """The DuckDB files in and beside the project, by the name of the database that each holds."""
        root = Path(self._manifest.resolve("."))
        patterns = ("../*/*.duckdb", "../*.duckdb", "*/*.duckdb", "*.duckdb") * (self.dialect == "duckdb")
        return {file.stem: str(file.resolve()) for pattern in patterns for file in root.glob(pattern)}


def _sources(scope: Scope) -> Iterator[tuple[str, exp.Table | Scope]]:
    """Yield the tables and subqueries that a SQL query selects from, each under its alias.

    The files that dbt reads have no alias.
    """
    for alias, node in scope.references:
        source = scope.sources.get(alias)
        if isinstance(source, Scope):
            yield alias, source
        elif isinstance(node, exp.Table):
            yield alias, node


def _conditions(select: exp.Select) -> Iterator[exp.Expression]:
    """Yield the conditions that must all hold: those of WHERE, and those of the inner joins."""
    joins = [join.args.get("on") for join in select.args.get("joins") or () if not join.side]
    pending = [*filter(None, joins), *([where.this] if (where := select.args.get("where")) else [])]
    while pending:
        condition = pending.pop().unnest()
        if isinstance(condition, exp.And):
            pending += [condition.expression, condition.this]
        else:
            yield condition


def _pushed_down(outer: Sequence[Limit], select: exp.Select) -> Iterator[Limit]:
    """Yield the time bounds on a SQL query's result as bounds on its inputs, where that is sound.

    It is where the column passes through unchanged, and the query has no LIMIT or window function.
    """
    if select.args.get("limit") or any(selected.find(exp.Window) for selected in select.selects):
        return
    outputs = {selected.alias_or_name.lower(): bare(selected) for selected in select.expressions}
    for limit in outer:
        column = outputs.get(limit.column.name.lower(), outputs.get("*"))
        if column is not None and column.is_star:
            yield limit._replace(column=exp.column(limit.column.this.copy(), column.text("table") or None))
        elif isinstance(column, exp.Column):
            yield limit._replace(column=column)


def _file_read(table: exp.Table) -> str | None:
    """Return the path in DuckDB's `FROM 'events.parquet'` or `FROM read_parquet('events.parquet')`."""
    if isinstance(table.this, exp.Func):
        function = table.this.name if isinstance(table.this, exp.Anonymous) else table.this.sql_name()
        literal = table.this.find(exp.Literal)
        return literal.name if literal and function.lower().startswith(("read_", "parquet_")) else None
    return table.name if not table.db and "." in table.name else None
