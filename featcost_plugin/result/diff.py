"""What applying the working tree's definitions would change."""

from typing import Literal

from featcost_plugin.result.base import Number, Record

ChangeKind = Literal["added", "removed", "changed"]


class Risk(Record):
    """Why a change is not safe."""

    code: str
    text: str


class JudgedChange(Record):
    name: str
    change: ChangeKind = "changed"
    safe: bool = True
    risks: list[Risk] = []
    review_key: str | None = None
    """The key under `reviewed` in `featcost.yaml` that lets just this change pass. None if it is safe."""
    reviewed: str | None = None
    """The reason that is given there."""


class ViewChange(JudgedChange):
    owner: str = ""
    details: list[str] = []
    """What differs in a changed view."""
    rows_per_month_change: Number = None
    monthly_usd_change: Number = None
    duplicates: list[str] = []
    """The `view:column`s that already hold the values of an added view."""


class ServiceChange(JudgedChange):
    pass


class StoreChange(JudgedChange):
    """A change to `feature_store.yaml`, or to the permissions."""

    details: list[str] = []
    """The settings that differ, never with their values."""


class Diff(Record):
    format_version: Literal[1] = 1
    project: str
    passed: bool
    """Whether every change is safe or reviewed, and the cost within the budget."""
    views: list[ViewChange] = []
    services: list[ServiceChange] = []
    store: list[StoreChange] = []
    drift: list[str] = []
    """A sentence on each list of features in code that has drifted from its model. These fail nothing."""
    rows_per_month_change: Number = None
    monthly_usd_change: Number = None
    """Of the whole project, where a scan that views share counts once."""
    over_budget: str | None = None
    notes: list[str] = []

    @property
    def changes(self) -> list[JudgedChange]:
        """The changes to views, to services and to the store."""
        return [*self.views, *self.services, *self.store]

    @property
    def failing(self) -> list[JudgedChange]:
        """The changes that are neither safe nor reviewed."""
        return [change for change in self.changes if not (change.safe or change.reviewed)]
