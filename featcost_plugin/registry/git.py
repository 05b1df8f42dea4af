"""What git knows of a repo."""

import logging
import os
import subprocess
from pathlib import Path

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
# Git sets these for a hook. With them, it takes the folder that it runs in for the top of the hook's tree.
_HOOK_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX"}


def git(folder: Path, *arguments: str) -> bytes | None:
    """Run git in a folder and return what it prints, or None where it fails or is not installed."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    command = ["git", "-c", "core.fsmonitor=", *arguments]  # A file monitor is a program that git would run.
    try:
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        logging.getLogger(__name__).debug("`git %s` failed in %s", arguments[0], folder, exc_info=True)
        return None


def base_commit(repo: Path) -> str:
    """Return the commit at which the current work leaves the default branch.

    A pull request's checkout may have no branch. It is then a merge, whose first parent is that branch.
    """
    for branch in _DEFAULT_BRANCHES:
        if commit := git(repo, "merge-base", "HEAD", branch):
            return commit.decode().strip()
    return "HEAD^1" if git(repo, "rev-parse", "--verify", "HEAD^2") else "HEAD"


def git_root(repo: Path) -> Path:
    """Return the top of the work tree around the repo, or the repo itself outside one."""
    return next((folder for folder in (repo, *repo.parents) if (folder / ".git").exists()), repo)
