"""Make edits in memory, and keep each only if the edited definitions then load and say what they should."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import libcst as cst

from featcost_plugin.config.document import Document, read_document
from featcost_plugin.config.load import CONFIG_FILE
from featcost_plugin.config.project import Project
from featcost_plugin.registry.catalog import Catalog, Variable
from featcost_plugin.registry.definitions import read_definitions, repo_files
from featcost_plugin.registry.scripts import named_in_scripts
from featcost_plugin.result.plan import ManualEdit
from featcost_plugin.retirement.editing.dbt import DisableModel
from featcost_plugin.retirement.editing.definition_edits import DefinitionEdit
from featcost_plugin.retirement.editing.edits import ChangeElsewhere, Edit
from featcost_plugin.retirement.editing.settings_edits import ForgetView, SettingsEdit
from featcost_plugin.retirement.editing.tree import EditedTree
from featcost_plugin.retirement.services import served_features


def make_edits(project: Project, edits: Sequence[Edit]) -> tuple[dict[str, bytes], list[ManualEdit]]:
    """Return the edited files by their paths in the repo, and the edits that are left to the user."""
    files: dict[str, bytes] = {}
    by_hand, failed = list[ManualEdit](), list[DefinitionEdit]()
    if in_python := [edit for edit in edits if isinstance(edit, DefinitionEdit)]:
        editor = _DefinitionEditor(project)
        files, failed = editor.make(in_python)
        by_hand += map(editor.by_hand, failed)
    # A view that cannot be stopped goes on reading its table.
    for model in (edit for edit in edits if isinstance(edit, DisableModel)):
        if failed or (edited := model.applied(project.repo)) is None:
            by_hand.append(model.by_hand())
        else:
            files[model.file] = edited
    premature = [ForgetView(edit.name) for edit in failed]
    in_yaml = [edit for edit in edits if isinstance(edit, SettingsEdit) and edit not in premature]
    settings, left = _edit_settings(project.repo / CONFIG_FILE, in_yaml)
    if settings is not None:
        files[CONFIG_FILE] = settings
    elsewhere = [ManualEdit(text=edit.instruction) for edit in edits if isinstance(edit, ChangeElsewhere)]
    return files, [*by_hand, *left, *elsewhere]


def _edit_settings(path: Path, edits: Sequence[SettingsEdit]) -> tuple[bytes | None, list[ManualEdit]]:
    """Return the edited `featcost.yaml`, or None if no edit was made, and the edits left to the user."""
    document = read_document(path) if path.exists() else Document({})
    try:
        text = original = path.read_bytes().decode()
    except (FileNotFoundError, UnicodeDecodeError):  # A patch can only change lines of UTF-8.
        return None, [edit.by_hand(document) for edit in edits]
    by_hand = []
    for edit in edits:
        if (edited := edit.applied(text, document)) is None:
            by_hand.append(edit.by_hand(document))
        else:
            text = edited
    return None if text == original else text.encode(), by_hand


class _DefinitionEditor:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._tree = EditedTree.read(project.repo, repo_files(project.repo))
        self._start = read_definitions(project.repo, project.catalog)
        self._still_used: dict[Variable, str] = {}

    def make(self, edits: Sequence[DefinitionEdit]) -> tuple[dict[str, bytes], list[DefinitionEdit]]:
        """Return the edited files, and the edits that could not be made."""
        defined = self._start.catalog
        # What the definitions do not show is either edited already, or defined where they cannot be seen.
        unseen = named_in_scripts([edit.name for edit in edits], repo_files(self._project.repo))
        now = _meaning(defined)
        todo = [edit for edit in edits if _meaning(edit.expected(defined)) != now]
        failed = [e for e in edits if e not in todo and (e.name in unseen or self._start.failures)]
        tree, _ = self._make(todo, self._tree, defined, failed) if todo else (self._tree, defined)
        return tree.edited, failed

    def _make(
        self, edits: Sequence[DefinitionEdit], tree: EditedTree, wanted: Catalog, failed: list[DefinitionEdit]
    ) -> tuple[EditedTree, Catalog]:
        """Try all the edits at once, since loading is slow, and where that fails each half in turn."""
        result = wanted
        for edit in edits:
            result = edit.expected(result)
        for attempt in (
            self._attempts(edits[0], tree) if len(edits) == 1 else self._first_attempts(edits, tree)
        ):
            if self._gives(attempt, result, edits):
                return attempt, result
        if len(edits) == 1:
            failed += edits
            return tree, wanted
        half = len(edits) // 2
        return self._make(edits[half:], *self._make(edits[:half], tree, wanted, failed), failed)

    def _attempts(self, edit: DefinitionEdit, tree: EditedTree) -> Iterator[EditedTree]:
        """Yield the files after each way of making the edit, stopping at any that gives invalid Python."""
        with suppress(cst.ParserSyntaxError, cst.CSTValidationError):
            yield from filter(None, edit.attempts(tree, self._start.catalog))

    def _first_attempts(self, edits: Sequence[DefinitionEdit], tree: EditedTree) -> Iterator[EditedTree]:
        """Make each edit in turn in its best way, yielding the files after each, until one has no way."""
        for edit in edits:
            if not (after := next(self._attempts(edit, tree), None)):
                return
            tree = after
        yield tree

    def _gives(self, tree: EditedTree, wanted: Catalog, edits: Sequence[DefinitionEdit]) -> bool:
        """Return whether the edited files define exactly what is wanted."""
        # Scripts are not loaded here, but `feast apply` imports them too, so none may use what is deleted.
        deleted = [variable for edit in edits if (variable := edit.deleted_variable(self._start.catalog))]
        if users := tree.users(deleted):
            self._still_used |= users
            return False
        loaded = read_definitions(tree.repo, self._project.catalog, edited=tree.edited)
        breaks_nothing = loaded.failures.keys() <= self._start.failures.keys()
        return breaks_nothing and _meaning(loaded.catalog) == _meaning(wanted)

    def by_hand(self, edit: DefinitionEdit) -> ManualEdit:
        """Word an edit for the user to make, and name any file that still uses what it deletes."""
        place = edit.deleted_variable(self._start.catalog)
        user = self._still_used.get(place) if place else None
        manual = edit.by_hand(self._start.catalog)
        return ManualEdit(text=f"{manual.text} {user} still uses it.", code=manual.code) if user else manual


def _meaning(catalog: Catalog) -> object:
    """Return a catalog's views and consumers for comparison, without what is derived from other objects."""
    views = {name: replace(view, writers=(), precomputed=False) for name, view in catalog.views.items()}
    readers = {str(reader): (served_features(reader.inputs), reader.settings) for reader in catalog.consumers}
    return views, readers
