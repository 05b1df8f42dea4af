"""What a step changes in the repo's Python definitions, and how to tell a person to do the same."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePath
from typing import TYPE_CHECKING, ClassVar

from featcost_plugin.changes import ChangeSet
from featcost_plugin.registry.catalog import Catalog, Consumer, Variable
from featcost_plugin.result.plan import ManualEdit
from featcost_plugin.retirement.editing.edits import Edit
from featcost_plugin.retirement.editing.snippets import (
    Days,
    Snippet,
    assignments,
    quoted,
    service_definition,
    variable_name,
    without_columns,
)
from featcost_plugin.retirement.services import next_name, remaining_inputs

if TYPE_CHECKING:  # LibCST is slow to load, and only a patch needs it.
    from featcost_plugin.retirement.editing.tree import EditedTree


class DefinitionEdit(Edit, ABC):
    """An edit to the repo's Python. It is kept only if the definitions then load as it expects."""

    @abstractmethod
    def attempts(self, tree: "EditedTree", defined: Catalog) -> Iterator["EditedTree | None"]:
        """Yield the tree after each way of making the edit, best first. None if the code rules one out."""

    @abstractmethod
    def expected(self, defined: Catalog) -> Catalog:
        """Return what the definitions must say after the edit."""

    @abstractmethod
    def by_hand(self, defined: Catalog) -> ManualEdit:
        """Return what to tell the user where no attempt gives the expected definitions."""

    def deleted_variable(self, defined: Catalog) -> Variable | None:
        """Return the variable that the edit deletes, and that no code may use afterwards."""
        return None


@dataclass(frozen=True)
class AddService(DefinitionEdit):
    old: Consumer
    removals: ChangeSet

    def _variable(self, catalog: Catalog) -> str:
        """Return the new service's variable: the next version of the old one's, or else its own name."""
        variables = {name: variable.name for name, variable in catalog.service_variables.items()}
        old = variables.pop(self.old.name, self.old.name)
        taken = [*variables.values(), *map(next_name, variables.values())]
        taken += [variable.name for variable in catalog.view_variables.values()]
        follows_old = old != self.old.name and old.isidentifier() and next_name(old) not in taken
        return next_name(old) if follows_old else variable_name(self.name)

    def snippet(self, catalog: Catalog, by_name: bool = False, variable: str = "") -> Snippet:
        """Return the new service's definition: the old one's, without the removed views and columns."""
        inputs = remaining_inputs(self.old, self.removals)
        return service_definition(
            self.name, inputs, catalog, self.old, by_name, variable or self._variable(catalog)
        )

    def attempts(self, tree: "EditedTree", defined: Catalog) -> Iterator["EditedTree | None"]:
        """Yield the files with the new service added: as a copy of the old one's code, then written anew."""
        from featcost_plugin.retirement.editing import python

        if not (variable := defined.service_variables.get(self.old.name)):
            return
        module, views = tree.module(variable.file), self.removals.views
        leaving = {*views, *(held.name for view, held in defined.view_variables.items() if view in views)}
        new_variable = self._variable(defined)
        is_free = not re.search(rf"\b{new_variable}\b", module.code)
        if is_free and self.old.features.isdisjoint(self.removals.columns):
            copied = python.copy_service(module, variable.name, new_variable, self.name, leaving)
            yield tree.with_module(variable.file, copied)
        new_variable = new_variable if is_free else variable_name(self.name)
        for by_name, imports in product((False, True), ("", "from feast import FeatureService\n")):
            code = imports + self.snippet(defined, by_name, new_variable).code
            yield tree.with_module(variable.file, python.add_after(module, variable.name, code, apart=True))

    def expected(self, defined: Catalog) -> Catalog:
        """Return the catalog with the new service beside the old one."""
        old = defined.services.get(self.old.name, self.old)
        new = replace(old, name=self.name, inputs=tuple(remaining_inputs(self.old, self.removals)))
        return replace(defined, consumers=(*_other_consumers(defined, new.kind, new.name), new))

    def by_hand(self, defined: Catalog) -> ManualEdit:
        """Tell the user to add the new service and keep the old one, with the code to paste."""
        return ManualEdit(
            text=f"Add this service, and keep {self.old.name}:", code=str(self.snippet(defined))
        )


def _other_consumers(catalog: Catalog, kind: str, name: str) -> tuple[Consumer, ...]:
    """Return all the catalog's consumers but the one of this kind and name."""
    return tuple(consumer for consumer in catalog.consumers if (consumer.kind, consumer.name) != (kind, name))


@dataclass(frozen=True)
class SetAttributes(DefinitionEdit):
    values: Mapping[str, bool | Days]
    """The new values, by Feast's names for the attributes."""
    stage: str | None = None
    """The value of the `retiring` tag, without which `feast apply` may see no change."""

    @property
    def _tags(self) -> dict[str, str]:
        """The `retiring` tag that records the view's stage, or no tag if the edit has no stage."""
        return {"retiring": self.stage} if self.stage else {}

    def snippet(self, catalog: Catalog) -> Snippet:
        """Return the assignments that set the attributes, and any `retiring` tag, on the view."""
        return assignments(self.name, catalog, self.values, self.stage)

    def attempts(self, tree: "EditedTree", defined: Catalog) -> Iterator["EditedTree | None"]:
        """Yield the files with the values set as constructor arguments, and then by assignments after it."""
        from featcost_plugin.retirement.editing import python

        if not (variable := defined.view_variables.get(self.name)):
            return
        module = tree.module(variable.file)
        values = {**({"version": "latest"} if defined.views[self.name].pinned else {}), **self.values}
        yield tree.with_module(variable.file, python.set_in_call(module, variable.name, values, self._tags))
        for imports in ["", "from datetime import timedelta\n"] if "ttl" in self.values else [""]:
            code = imports + self.snippet(defined).code
            yield tree.with_module(variable.file, python.add_after(module, variable.name, code))

    def expected(self, defined: Catalog) -> Catalog:
        """Return the catalog in which the view has the new values and tag, and is pinned to no version."""
        if not (view := defined.views.get(self.name)):
            return defined
        fields = {"online" if name == "write_to_online_store" else name: v for name, v in self.values.items()}
        changed = replace(view, pinned=False, tags={**view.tags, **self._tags}, **fields)  # type: ignore[arg-type]
        return replace(defined, views={**defined.views, self.name: changed})

    def by_hand(self, defined: Catalog) -> ManualEdit:
        """Tell the user to set the attributes after the view is built, with the code to paste."""
        variable = defined.view_variables.get(self.name)
        where = f"in {variable.file}" if variable else "wherever it is defined"
        return ManualEdit(
            text=f"Set this on the view {quoted(self.name)} alone, once it is built {where}:",
            code=self.snippet(replace(defined, view_variables={})).code,
        )


@dataclass(frozen=True)
class DropFields(DefinitionEdit):
    columns: Collection[str]

    def snippet(self, catalog: Catalog) -> Snippet:
        """Return the code that takes the columns out of the view after it is built."""
        return without_columns(self.name, catalog, self.columns)

    def attempts(self, tree: "EditedTree", defined: Catalog) -> Iterator["EditedTree | None"]:
        """Yield the files with the columns cut from the `schema` list, and then by code added after it."""
        from featcost_plugin.retirement.editing import python

        if variable := defined.view_variables.get(self.name):
            module = tree.module(variable.file)
            yield tree.with_module(variable.file, python.drop_fields(module, variable.name, self.columns))
            yield tree.with_module(
                variable.file, python.add_after(module, variable.name, self.snippet(defined).code)
            )

    def expected(self, defined: Catalog) -> Catalog:
        """Return the catalog in which the view lacks the dropped columns."""
        if not (view := defined.views.get(self.name)):
            return defined
        kept = {name: kind for name, kind in view.columns.items() if name not in self.columns}
        return replace(defined, views={**defined.views, self.name: replace(view, columns=kept)})

    def by_hand(self, defined: Catalog) -> ManualEdit:
        """Tell the user to take the columns out of the view's `schema`."""
        return ManualEdit(
            text=f"Give the view {quoted(self.name)} a `schema` without {quoted([*self.columns])}."
        )


class _Deletion(DefinitionEdit):
    kind: ClassVar[str]

    def attempts(self, tree: "EditedTree", defined: Catalog) -> Iterator["EditedTree | None"]:
        """Yield the files without the variable's definition, or its places in imports and lists."""
        from featcost_plugin.retirement.editing import python

        variable = self.deleted_variable(defined)
        if variable and (
            after := tree.with_module(variable.file, python.delete(tree.module(variable.file), variable.name))
        ):
            for file in tree.may_use(variable):
                forgotten = python.forget(after.module(file), variable.name, PurePath(variable.file).stem)
                after = after.with_module(file, forgotten) or after
            yield after

    def by_hand(self, defined: Catalog) -> ManualEdit:
        """Tell the user to delete this view or service, and every use of it."""
        variable = self.deleted_variable(defined)
        where = (
            f"{variable.file} no longer builds it as `{variable.name}`" if variable else "nothing builds it"
        )
        return ManualEdit(
            text=f"Delete the {self.kind} {quoted(self.name)}, so that {where}. Where a loop builds it, "
            "take its entry out of what the loop runs over. Delete every other use of it too."
        )


class DeleteView(_Deletion):
    kind = "view"

    def snippet(self, catalog: Catalog) -> Snippet:
        """Return a comment that says to delete the view's definition, and from which file."""
        variable = self.deleted_variable(catalog)
        where = f" in {quoted(variable.file)}" if variable else ""
        return Snippet(f"# Delete the definition of {quoted(self.name)}{where}, and the lines added for it")

    def deleted_variable(self, defined: Catalog) -> Variable | None:
        """Return the variable that holds the view, or None if none does."""
        return defined.view_variables.get(self.name)

    def expected(self, defined: Catalog) -> Catalog:
        """Return the catalog without the view, which as a label view is also a consumer."""
        views = {name: view for name, view in defined.views.items() if name != self.name}
        return replace(defined, views=views, consumers=_other_consumers(defined, "label view", self.name))


class DeleteService(_Deletion):
    kind = "feature service"

    def snippet(self, catalog: Catalog) -> Snippet:
        """Return a comment that says to delete the feature service."""
        return Snippet(f"# Delete FeatureService(name={quoted(self.name)}, ...)")

    def deleted_variable(self, defined: Catalog) -> Variable | None:
        """Return the variable that holds the feature service, or None if none does."""
        return defined.service_variables.get(self.name)

    def expected(self, defined: Catalog) -> Catalog:
        """Return the catalog without the feature service."""
        return replace(defined, consumers=_other_consumers(defined, "feature service", self.name))
