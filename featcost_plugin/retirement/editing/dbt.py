"""Switch off a dbt model in its own file."""

from dataclasses import dataclass
from pathlib import Path

from featcost_plugin.pipelines.manifest import DISABLING_LINE
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.registry.git import git_root
from featcost_plugin.result.plan import ManualEdit
from featcost_plugin.retirement.editing.edits import Edit
from featcost_plugin.retirement.editing.snippets import Snippet, quoted


@dataclass(frozen=True)
class DisableModel(Edit):
    file: str
    """The model's file, relative to the repo. It is empty for a package's model, or one not at hand."""

    def snippet(self, catalog: Catalog) -> Snippet:
        """Return a comment that says to disable the dbt model."""
        return Snippet(f"# Set `enabled: false` on the dbt model {quoted(self.name)}")

    def applied(self, repo: Path) -> bytes | None:
        """Return the edited file. None unless it is SQL, and in the work tree that the patch is for."""
        path = (repo / self.file).resolve()
        if path.suffix != ".sql" or not path.is_relative_to(git_root(repo)):
            return None
        code = path.read_bytes()
        newline = b"\r\n" if b"\r\n" in code else b"\n"
        return code + newline * (not code.endswith(b"\n")) + DISABLING_LINE.encode() + newline

    def by_hand(self) -> ManualEdit:
        """Tell the user to set `enabled: false` on the dbt model, and in which file."""
        where = f", in {self.file}" if self.file else ""
        return ManualEdit(text=f"Set `enabled: false` on the dbt model {self.name}{where}.")
