"""What a step changes in `featcost.yaml`, and how to tell a person to do the same."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from featcost_plugin.changes import ChangeSet
from featcost_plugin.config.document import Document
from featcost_plugin.config.load import CONFIG_FILE
from featcost_plugin.registry.catalog import Catalog, inputs_from_refs
from featcost_plugin.result.plan import ManualEdit
from featcost_plugin.retirement.editing import yaml_text
from featcost_plugin.retirement.editing.edits import Edit
from featcost_plugin.retirement.editing.snippets import Snippet, quoted

_SETTINGS_THAT_NAME_VIEWS = ("features", "vouch", "leave_out", "families", "search", "categorical")


class SettingsEdit(Edit, ABC):
    """An edit to `featcost.yaml`."""

    @abstractmethod
    def changes(self, document: Document) -> yaml_text.Changes:
        """Return the new text of each value, or None for one to delete."""

    def applied(self, text: str, document: Document) -> str | None:
        """Return the file's text after the edit. None where no edit of its lines gives that."""
        return yaml_text.rewritten(text, self.changes(document))

    def by_hand(self, document: Document) -> ManualEdit:
        """Word the edit for the user to make, with the line of each value that changes."""
        lines = []
        for place, value in self.changes(document).items():
            path = ".".join(map(str, place))
            lines.append(
                f"line {document.line(place)}: {f'set {path} to {value}' if value else f'delete {path}'}"
            )
        return ManualEdit(
            text=f"Change {CONFIG_FILE}, where list entries count from 0:", code="\n".join(lines)
        )


@dataclass(frozen=True)
class MoveModel(SettingsEdit):
    """Point a model at its new service, and take what it no longer reads out of its other settings."""

    service: str | None
    """The model's new service, or None if it lists its `features`."""
    features: Sequence[str]
    """The model's `features` in `featcost.yaml`, which are empty if it has no such list."""
    removals: ChangeSet

    def _is_removed(self, setting: str) -> bool:
        """Return whether a view or a feature, as `featcost.yaml` names it, is one of those that go."""
        [read] = inputs_from_refs([setting])
        return self.removals.removes(read.features[0])

    @property
    def _kept(self) -> list[str]:
        """The entries of the model's `features` that are not being removed."""
        return [feature for feature in self.features if not self._is_removed(feature)]

    @property
    def _loses_all(self) -> bool:
        """Whether the model lists its features, and every one of them is being removed."""
        return bool(self.features) and not self._kept

    def applied(self, text: str, document: Document) -> str | None:
        """Return the edited `featcost.yaml`, or None if that fails or would leave the model no feature."""
        return None if self._loses_all else super().applied(text, document)

    def by_hand(self, document: Document) -> ManualEdit:
        """Word the edit for the user or, if no feature would be left, say to take the model out."""
        if not self._loses_all:
            return super().by_hand(document)
        return ManualEdit(
            text=f"{self.name} will read no feature. Take it out of {CONFIG_FILE}, and audit again."
        )

    def snippet(self, catalog: Catalog) -> Snippet | None:
        """Return the model's YAML with its new service or shorter `features`. None if it has neither."""
        if not (self.service or self.features):
            return None
        kept = self._kept
        entry = f"feature_service: {quoted(self.service)}" if self.service else f"features: {quoted(kept)}"
        return Snippet(f"  {quoted(self.name)}:\n    {entry}", "models:")

    def changes(self, document: Document) -> yaml_text.Changes:
        """Return the changes that set the model's new service, and delete its mentions of what is removed."""
        model = document.values["models"][self.name]
        removed = {
            place: None
            for key in _SETTINGS_THAT_NAME_VIEWS
            for place, value in yaml_text.walk(model.get(key), ("models", self.name, key))
            if isinstance(value, str) and self._is_removed(value)
        }
        return (
            {("models", self.name, "feature_service"): self.service, **removed} if self.service else removed
        )


class ForgetView(SettingsEdit):
    """Delete the `views:` entry of a view, once its definition is deleted."""

    def changes(self, document: Document) -> yaml_text.Changes:
        """Return the deletion of the view's entry under `views`."""
        return {("views", self.name): None}


@dataclass(frozen=True)
class SetSchedule(SettingsEdit):
    every: str

    def changes(self, document: Document) -> yaml_text.Changes:
        """Return the new value of the view's `every`."""
        return {("views", self.name, "every"): self.every}

    def applied(self, text: str, document: Document) -> str | None:
        """Return the file's text with the view's `every` set, adding its entry where that is missing."""
        return yaml_text.with_value(text, ("views", self.name, "every"), self.every)

    def by_hand(self, document: Document) -> ManualEdit:
        """Tell the user what to set the view's `every` to."""
        return ManualEdit(text=f"In {CONFIG_FILE}, set views.{self.name}.every to {self.every}.")
