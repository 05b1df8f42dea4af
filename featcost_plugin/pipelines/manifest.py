"""Read the files that dbt leaves in its `target` folder. dbt itself is never imported or run."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from featcost_plugin.errors import FeatcostError
from featcost_plugin.pipelines.tables import TableName, table_name

PROJECT_FILE = "dbt_project.yml"
DISABLING_LINE = "{{ config(enabled=false) }} {# Retired with its feature view. Delete this line to undo. #}"
"""The line that disables a model. It goes at the end of the file, since the last `config` wins."""
_REFRESH = "Run `dbt compile` or `dbt build` for the production target."
_OLDEST_SCHEMA = 7  # dbt 1.3, which named `compiled_code` and `raw_code`.
_CHECKS = ("test", "unit_test")  # dbt disables these together with the models that they check.


class _Dependencies(BaseModel):
    nodes: list[str] = []


class Node(BaseModel):
    """A model, or anything else that may read one, under the manifest's own names."""

    resource_type: str = ""
    name: str
    package_name: str = ""
    original_file_path: str = ""
    database: str | None = None
    schema_name: str | None = Field(None, alias="schema")
    alias: str | None = None
    identifier: str | None = None
    relation_name: str | None = None
    access: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None
    config: dict[str, Any] = {}
    depends_on: _Dependencies = _Dependencies()

    @property
    def table(self) -> TableName:
        """The name of the table that the node builds or, for a source, stands for."""
        return table_name(self.database, self.schema_name, self.identifier or self.alias or self.name)

    @property
    def materialized(self) -> str:
        """How dbt builds the node, such as `table` or `incremental`. The default is `view`."""
        return str(self.config.get("materialized") or "view")

    @property
    def is_stored(self) -> bool:
        """Whether building it runs its query. A view's query runs inside those of its readers."""
        return self.resource_type != "model" or self.materialized not in ("view", "ephemeral")


class _Metadata(BaseModel):
    dbt_schema_version: str = Field(pattern=r"/manifest/v\d+")
    generated_at: datetime | None = None
    project_name: str | None = None
    adapter_type: str | None = None


class _ManifestFile(BaseModel):
    metadata: _Metadata
    nodes: dict[str, Node]
    sources: dict[str, Node] = {}
    exposures: dict[str, Node] = {}
    metrics: dict[str, Node] = {}
    semantic_models: dict[str, Node] = {}
    saved_queries: dict[str, Node] = {}
    functions: dict[str, Node] = {}
    disabled: dict[str, list[Node]] | None = None


class RunResult(BaseModel):
    """How one model's last build went."""

    unique_id: str
    status: str
    execution_time: float | None = None
    adapter_response: dict[str, Any] = {}


class _RunResultsFile(BaseModel):
    results: list[RunResult]
    args: dict[str, Any] = {}


@dataclass(frozen=True)
class Manifest:
    """A dbt project as it was last parsed."""

    path: Path
    root: Path | None
    """The project's folder. None where the manifest was copied away from it."""
    project: str
    adapter: str
    generated_at: datetime | None
    nodes: dict[str, Node]
    """Every node but the tests, by its unique id. Disabled models are among them."""
    parsed_disabled: frozenset[str]
    results: dict[str, RunResult]

    def file(self, name: str) -> Path | None:
        """Return the file that defines a node, unless it belongs to a package or is not at hand."""
        node = self.nodes[name]
        is_here = node.original_file_path and node.package_name == self.project
        return self.root / node.original_file_path.replace("\\", "/") if self.root and is_here else None

    def is_enabled(self, name: str) -> bool:
        """Return whether dbt builds a model. A patch or its undo counts at once, before dbt has parsed it."""
        text = self._code.get(file) if (file := self.file(name)) else None
        if text is not None and DISABLING_LINE in text + (self.nodes[name].raw_code or ""):
            return DISABLING_LINE not in text
        return name not in self.parsed_disabled

    def output_path(self, name: str) -> str:
        """Return the file that dbt-duckdb's `external` model writes, or "" for any other."""
        node = self.nodes[name]
        if node.materialized != "external":
            return ""
        default = f"{node.alias or node.name}.{node.config.get('format') or 'parquet'}"
        return self.resolve(str(node.config.get("location") or default))

    def resolve(self, path: str) -> str:
        """Return a path as dbt, run in its project's folder, would open it."""
        return path if "://" in path else os.path.realpath((self.root or self.path.parent.parent) / path)

    @cached_property
    def _code(self) -> dict[Path, str]:
        """The text of each file that may define a model or an exposure, as it is now."""
        files = filter(None, map(self.file, self.nodes))
        folders = {self.root / file.relative_to(self.root).parts[0] for file in files} if self.root else ()
        return {
            file: file.read_text("utf-8", "replace")
            for folder in folders
            for file in folder.rglob("*")
            if file.suffix in (".sql", ".py", ".yml", ".yaml") and not file.name.startswith((".", "#", "~"))
            if file.is_file()
        }

    def require_current(self, models: Collection[str], tables: Collection[str]) -> None:
        """Raise if the project has changed in a way that bears on these models, or on these tables' names."""
        if change := next(self._changes(models, tables), None):
            raise FeatcostError(f"dbt's manifest {self.path} is out of date: {change}. {_REFRESH}")

    def _changes(self, models: Collection[str], tables: Collection[str]) -> Iterator[str]:
        """Yield each way in which the dbt project's files have changed since the manifest was written."""
        parsed = {
            file: node.raw_code
            for name, node in self.nodes.items()
            if node.raw_code is not None and (file := self.file(name))
        }
        files = {file for name in models if (file := self.file(name))}
        yield from (f"{file.name} is gone" for file in sorted(files) if not file.is_file())
        names = {self.nodes[name].name for name in models}
        exposed = {
            self.nodes[parent].name
            for node in self.nodes.values()
            if node.resource_type == "exposure"
            for parent in node.depends_on.nodes
            if parent in self.nodes
        }
        for file, text in sorted(self._code.items()):
            if file.suffix in (".yml", ".yaml"):
                section = re.search(r"(?ms)^exposures:.*?(?=^\w|\Z)", re.sub(r"#.*", "", text))
                if section and "enabled" not in section[0] and _refs(section[0]) & (names - exposed):
                    yield f"{file.name} has a new exposure"
            elif "endsnapshot" in text:  # The manifest has only the inside of such a block.
                continue
            elif file not in parsed:
                if _refs(text) & names or file.stem.casefold() in tables:
                    yield f"{file.name} is new"
            elif _essence(text) != _essence(parsed[file]) and (
                file in files or _refs(text) & names != _refs(parsed[file]) & names
            ):
                yield f"{file.name} has changed"


def _refs(code: str) -> set[str]:
    """Return the names of the models that this dbt code passes to `ref()`."""
    return set(re.findall(r"""\bref\(\s*(?:["'][^"']+["']\s*,\s*)?["']([^"']+)["']""", code))


def _essence(code: str) -> list[str]:
    """Return the words of a model's code, ignoring layout and the line by which a patch disables it."""
    return code.replace(DISABLING_LINE, "").split()


def read_manifest(path: Path) -> Manifest:
    """Read a manifest, given the file, its `target` folder or the project, and the last run's results.

    Raises if it is missing, or older than dbt 1.3.
    """
    choices = (path, path / "manifest.json", path / "target" / "manifest.json")
    if not (file := next((choice for choice in choices if choice.is_file()), None)):
        raise FeatcostError(
            f"There is no dbt manifest at {path}. {_REFRESH} `pipelines.dbt` is relative to the repo."
        )
    stored = _read(file, _ManifestFile, "manifest")
    metadata = stored.metadata
    if int(re.findall(r"/manifest/v(\d+)", metadata.dbt_schema_version)[0]) < _OLDEST_SCHEMA:
        raise FeatcostError(f"The manifest {file} is from before dbt 1.3. Make it with a newer dbt.")
    nodes: dict[str, Node] = {}
    for section in (value for _, value in stored if isinstance(value, dict) and value is not stored.disabled):
        nodes |= {name: node for name, node in section.items() if node.resource_type not in _CHECKS}
    disabled = {
        name: versions[0]
        for name, versions in (stored.disabled or {}).items()
        if name not in nodes and versions and versions[0].resource_type == "model"
    }
    root = next((folder for folder in file.resolve().parents[:3] if (folder / PROJECT_FILE).is_file()), None)
    made = metadata.generated_at
    return Manifest(
        file,
        root,
        metadata.project_name or next((node.package_name for node in nodes.values()), ""),
        metadata.adapter_type or "",
        made and made.replace(tzinfo=made.tzinfo or UTC),
        nodes | disabled,
        frozenset(disabled),
        _results(file.with_name("run_results.json")),
    )


def _results(file: Path) -> dict[str, RunResult]:
    """Return the models' results in the last command, if that built them as a scheduled run would."""
    if not file.is_file():
        return {}
    stored = _read(file, _RunResultsFile, "run results")
    is_usual = stored.args.get("which", "run") in ("run", "build")
    if not is_usual or stored.args.get("full_refresh") or stored.args.get("empty"):
        return {}
    return {result.unique_id: result for result in stored.results if result.status == "success"}


_File = TypeVar("_File", bound=BaseModel)


def _read(file: Path, shape: type[_File], what: str) -> _File:
    """Read one of dbt's JSON artifacts, or raise with the first thing that is wrong in it."""
    try:
        return shape.model_validate_json(file.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise FeatcostError(f"Cannot read {file}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise FeatcostError(f"{file} does not hold dbt's {what} ({problem}). {_REFRESH}") from None
