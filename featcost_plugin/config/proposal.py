"""A repo as it is applied, and as its working tree would have it. Both have the working tree's settings."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml

from featcost_plugin.config import Config, ViewSettings
from featcost_plugin.config.load import CONFIG_FILE, load_config, parse, unlabelled_models
from featcost_plugin.config.project import Project, with_settings
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.registry.differences import Difference, differences
from featcost_plugin.registry.git import base_commit, git

_COMMITS = 10  # How many versions of the settings are searched for a deleted entry.


@dataclass(frozen=True)
class Proposal:
    """A repo as it is applied and as it is proposed, and the differences between the two."""

    applied: Project
    proposed: Project
    differences: Mapping[tuple[str, str], Sequence[Difference]]
    """The fields that differ and that the catalogs lack, by `view`, `service` or `store`, and name."""
    missing_columns: Mapping[str, Sequence[str]]
    """By view, the columns that it newly declares and that its source does not have."""
    schedules_before: Mapping[str, timedelta]
    """Each view's `every` in the commit that the change starts from, or outside git as it is now."""
    scripted: Mapping[str, str]
    """The views and services that are not compared, each with the script that may define it."""

    def with_readers_of(self, applied: Project) -> "Proposal":
        """Give both sides the readers in code that were found for the applied side."""
        catalog = self.proposed.catalog
        in_files = [
            reader
            for reader in applied.catalog.consumers
            if reader.is_code or reader.kind == "unaudited saved model"
        ]
        catalog = replace(catalog, consumers=(*catalog.consumers, *in_files))
        return replace(self, applied=applied, proposed=replace(self.proposed, catalog=catalog))


@contextmanager
def open_proposal(repo: Path | str, store_yaml: Path | str | None = None) -> Iterator[Proposal]:
    """Open a repo both as it is applied and as its working tree defines it.

    Raises if a file of definitions cannot be imported.
    """
    from featcost_plugin.registry.proposed import read_sides  # These load Feast.
    from featcost_plugin.registry.repo import open_store, store_yaml_path

    repo = Path(repo).resolve()
    store_file = store_yaml_path(repo, Path(store_yaml) if store_yaml else None)
    with open_store(repo, store_file) as store:
        sides = read_sides(store)
        ignored = load_config(repo).ignore_consumers
        if file := min(sides.failures.keys() - ignored, default=None):
            raise FeatcostError(
                f"{file} cannot be imported, so `feast apply` would fail too: {sides.failures[file]}. "
                "Mend it, install what it needs, or list it in .feastignore."
            )
        either = either_side(sides.applied, sides.proposed)
        files = [either.unknown_readers("unreadable file", *failure) for failure in sides.failures.items()]
        config = load_config(repo, replace(either, consumers=(*either.consumers, *files)))
        unlabelled = unlabelled_models(repo, config, either)
        if removed := sides.applied.views.keys() - sides.proposed.views.keys() - config.views.keys():
            config = config.model_copy(update={"views": {**config.views, **_committed(repo, removed)}})
        yield Proposal(
            with_settings(Project(repo, store, sides.applied, config), unlabelled),
            with_settings(Project(repo, sides.store, sides.proposed, config), unlabelled),
            {**sides.differences, **_store_differences(store_file)},
            sides.missing_columns,
            _schedules_before(repo, config),
            sides.scripted,
        )


def _parse_yaml(text: bytes) -> Any:
    """Parse YAML with its variables left unfilled. `${NAME}` is not valid between braces, but `$NAME` is."""
    return yaml.safe_load(re.sub(rb"\$\{(\w+)\}", rb"$\1", text))


def _yaml_at(path: Path, commit: str) -> Any:
    """Return a YAML file's values in a commit. None without git, or if the commit has no such valid file."""
    try:
        return _parse_yaml(git(path.parent, "show", f"{commit}:./{path.name}") or b"")
    except (yaml.YAMLError, ValueError):  # Their text may quote a password.
        logging.getLogger(__name__).debug("%s is not valid YAML in %s.", path.name, commit)
        return None


def _store_differences(path: Path) -> dict[tuple[str, str], list[Difference]]:
    """Compare `feature_store.yaml` with the commit that the change starts from. No registry holds it."""
    if not isinstance(before := _yaml_at(path, base_commit(path.parent)), dict):
        return {}
    return {("store", path.name): [*differences(before, _parse_yaml(path.read_bytes()))]}


def _view_entries(settings: Any) -> dict[str, ViewSettings]:
    """Return the `views:` entries of an earlier `featcost.yaml`, or none if they cannot be read."""
    entries = settings.get("views") if isinstance(settings, dict) else None
    try:
        entries = entries if isinstance(entries, dict) else {}
        return {name: parse(ViewSettings, entry or {}) for name, entry in entries.items()}
    except FeatcostError:
        logging.getLogger(__name__).debug("Earlier settings cannot be read.", exc_info=True)
        return {}


def _schedules_before(repo: Path, config: Config) -> dict[str, timedelta]:
    """Return each view's `every` in the base commit's `featcost.yaml`, or today's if git has none."""
    settings = _yaml_at(repo / CONFIG_FILE, base_commit(repo))
    entries = config.views if settings is None else _view_entries(settings)
    return {name: entry.every for name, entry in entries.items() if entry.every}


def _committed(repo: Path, views: Collection[str]) -> dict[str, ViewSettings]:
    """Return these views' last `views:` entries in git, to price a view that is removed with its entry."""
    commits = git(repo, "rev-list", f"--max-count={_COMMITS}", "HEAD", "--", CONFIG_FILE) or b""
    return {
        name: entry.model_copy(update={"exempt": None})
        for commit in reversed(commits.decode().split())
        for name, entry in _view_entries(_yaml_at(repo / CONFIG_FILE, commit)).items()
        if name in views
    }


def either_side(applied: Catalog, proposed: Catalog) -> Catalog:
    """Merge the applied and the proposed catalog, since the settings may name what only one has."""
    views = {
        name: replace(view, columns={**applied.views.get(name, view).columns, **view.columns})
        for name, view in {**applied.views, **proposed.views}.items()
    }
    sources = tuple(sorted({*applied.sources, *proposed.sources}))
    return replace(applied, views=views, sources=sources, consumers=(*applied.consumers, *proposed.consumers))
