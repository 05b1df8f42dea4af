"""The repo as it is now, and what the plan takes out of it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from featcost_plugin.changes import ChangeSet, ViewOrFeature
from featcost_plugin.config import Config
from featcost_plugin.registry.catalog import Catalog, Consumer, View
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.advice import models_needing
from featcost_plugin.retirement.services import name_replacements


@dataclass(frozen=True)
class PlanContext:
    """What every step of one plan needs to know."""

    catalog: Catalog
    config: Config
    changes: ChangeSet
    """All that the plan does. A model's new service drops its views and columns together."""
    held: Collection[str] = ()
    """The views of the plan whose next step must wait."""
    runs: Sequence[Run] = ()

    @cached_property
    def replacements(self) -> dict[str, str]:
        """For each service that a model is on, the name of the service that it is to move to."""
        readers = [model.reader(name, self.catalog) for name, model in self.config.models.items()]
        in_use = [service for service in self.catalog.services.values() if service in readers]
        return name_replacements(in_use, self.changes, self.catalog)

    def models(self, subject: ViewOrFeature) -> dict[str, Consumer]:
        """Return the models that need a view or a column, each with its service or its list of features."""
        return models_needing(subject, self.config, self.catalog)

    def owner_of(self, model: str) -> str:
        """Return who retrains a model: its `owner`, or else the owner of its service, or else nobody."""
        settings = self.config.models[model]
        return settings.owner or settings.reader(model, self.catalog).settings.owner

    def sharing_source(self, view: View) -> list[str]:
        """Return the other views that read a view's source, themselves or in the job that computes them."""
        data = self.catalog.same_data(view.source)
        return [
            name
            for name, other in self.catalog.views.items()
            if name != view.name and (other.source in data or self.config.settings_of(name).reads in data)
        ]

    def read_for_longer(self, view: str, others: Iterable[str]) -> list[str]:
        """Return those of the other views that may still be read once nothing reads this one."""
        needs = self.catalog.needs(view)
        read_apart = {name for reader in self.catalog.consumers if not needs(reader) for name in reader.views}
        waiting = self.catalog.upstream({*read_apart, *self.held}) - {view}
        return [name for name in others if not self.changes.removes(name) or name in waiting]
