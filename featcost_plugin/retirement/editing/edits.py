"""The edits that steps ask for. A patch makes those of `definition_edits`, `settings_edits` and `dbt`."""

from dataclasses import dataclass

from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.retirement.editing.snippets import Snippet


@dataclass(frozen=True)
class Edit:
    """One change that a step makes to a file."""

    name: str
    """The name of the view, the service or the model that it changes."""

    def snippet(self, catalog: Catalog) -> Snippet | None:
        """Return the edit as code to paste. None where the step's sentences say it all."""
        return None


@dataclass(frozen=True)
class ChangeElsewhere(Edit):
    """What a model needs changed outside `featcost.yaml`, such as its saved file. Only its owner can."""

    instruction: str
