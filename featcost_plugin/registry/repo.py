"""Open a Feast repo for reading."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, redirect_stdout
from pathlib import Path

from feast.repo_config import load_repo_config
from feast.repo_operations import apply_total
from feast.utils import get_default_yaml_file_path
from google.protobuf.message import DecodeError

from featcost_plugin.errors import FeatcostError, OutageError, cause, explain_import
from featcost_plugin.registry.feast_compat import keeping_signal_handlers
from featcost_plugin.registry.git import git_root
from featcost_plugin.registry.read_only import ReadOnlyStore
from featcost_plugin.registry.store_yaml import check_store_yaml, explain_failure


def unreadable_registry(error: Exception) -> FeatcostError:
    """Return the error, with its fix, for a registry that Feast cannot read."""
    fix = explain_import(error) or (
        "If it can be reached, it is damaged or was written by a much older Feast: "
        "restore it from a backup, or move it away and run `feast apply`."
    )
    return OutageError(f"Feast cannot read the registry: {cause(error)}. {fix}")


@contextmanager
def _inside(repo: Path) -> Iterator[None]:
    """Run a block in the repo's folder, with its code importable and its output on standard error.

    Feast resolves relative paths from the working directory, imports the repo's code, and prints.
    """
    with _importable(repo, 0), chdir(repo), redirect_stdout(sys.stderr):
        yield


def importing_from_git_root(repo: Path) -> AbstractContextManager[None]:
    """Let the packages at the top of the repo's git work tree be imported, after any that are installed."""
    return _importable(git_root(repo), len(sys.path))


@contextmanager
def _importable(folder: Path, position: int) -> Iterator[None]:
    """Put a folder on the import path, and afterwards forget the modules that came from it."""
    loaded = set(sys.modules)
    sys.path.insert(position, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        # Stored code is imported by name, so the next repo's `definitions` would otherwise be this one's.
        new = set(sys.modules) - loaded
        packages = {name for name in new if "." not in name and _is_from(folder, sys.modules[name])}
        for name in new:
            if name.partition(".")[0] in packages:
                del sys.modules[name]


def _is_from(repo: Path, module: object) -> bool:
    """Return whether a module's file, or a package's folder, lies directly in the repo."""
    paths = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
    return any(Path(path).parent == repo for path in paths)


def store_yaml_path(repo: Path, given: Path | None) -> Path:
    """Return the path of the repo's `feature_store.yaml`: the given one, or the one that Feast would read."""
    return (given or get_default_yaml_file_path(repo)).resolve()


@contextmanager
def open_store(repo: Path, store_yaml: Path | None = None) -> Iterator[ReadOnlyStore]:
    """Open the repo's store with a read-only registry.

    The repo is the working directory meanwhile. Raises if there is no `feature_store.yaml`, or Feast cannot
    open the repo.
    """
    repo = repo.resolve()
    store_yaml = store_yaml_path(repo, store_yaml)
    if not repo.is_dir() or not store_yaml.is_file():
        raise FeatcostError(
            f"There is no {store_yaml if repo.is_dir() else repo}. "
            "Run featcost in a Feast repo, or name one with -c DIR."
        )
    check_store_yaml(store_yaml)
    with _inside(repo):
        try:
            store = ReadOnlyStore(repo, load_repo_config(repo, store_yaml))
            _ = store.registry
        except FeatcostError:
            raise
        except DecodeError as error:
            raise unreadable_registry(error) from None
        except Exception as error:  # Each store and driver raises its own kinds.
            raise FeatcostError(f"Feast cannot open the repo: {explain_failure(error, store_yaml)}") from None
        with keeping_signal_handlers():
            yield store


def apply(repo: Path) -> None:
    """Run `feast apply`, for the repo that `featcost demo` has just made and for no other."""
    repo = repo.resolve()
    with _inside(repo):
        apply_total(load_repo_config(repo, repo / "feature_store.yaml"), repo, skip_source_validation=False)
