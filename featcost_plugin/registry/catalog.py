"""The views of one Feast project, and the graph of who reads them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from featcost_plugin.changes import FeatureRef, ViewOrFeature, parse_view_or_feature, view_of
from featcost_plugin.errors import FeatcostError, suggest
from featcost_plugin.registry.jobs import Pipelines
from featcost_plugin.registry.overlaps import Location
from featcost_plugin.result.lifecycle import ViewKind
from featcost_plugin.result.saved_model import SavedModel

ConsumerKind = Literal[
    "feature service",
    "saved dataset",
    "label view",
    "push source",
    "model",
    "code",
    "model code",  # a model's own list, where it names views that the model does not read
    "project",
    "unapplied definition",
    "unreadable file",
    "remote registry",
    "saved model",  # a model's own file, where it reads what the model's service lacks
    "unaudited saved model",  # a file that the search for readers found, and that no setting names
    "registered model",
    "model registry",  # MLflow, where it cannot be read
]
SkipReason = Literal["binary", "too_large", "ignored"]
"""Why the search for readers did not read a file."""


@dataclass(frozen=True)
class Input:
    """The columns that someone reads from one view: Feast's projection."""

    view: str
    columns: tuple[str, ...] = ()
    alias: str | None = None
    key_map: Mapping[str, str] = field(default_factory=dict)  # the view's join key -> the label column
    version: int | None = None

    @property
    def features(self) -> list[FeatureRef]:
        """The columns that this input reads, in order, each with its view."""
        return [FeatureRef(self.view, column) for column in self.columns]

    def includes(self, subject: ViewOrFeature) -> bool:
        """Return whether it reads this view or column. An input that names no column may read any."""
        if not isinstance(subject, FeatureRef):
            return subject == self.view
        return subject.view == self.view and (subject.column in self.columns or not any(self.columns))


def inputs_from_refs(refs: Iterable[str]) -> tuple[Input, ...]:
    """Group references such as `view:column` and `view@v2:column` by view."""
    columns: dict[str, list[str]] = {}
    for ref in refs:
        feature = FeatureRef.parse(ref)
        columns.setdefault(feature.view, []).append(feature.column)
    inputs = []
    for view, names in sorted(columns.items()):
        name, _, tag = view.partition("@")
        digits = tag.lower().lstrip("version")
        inputs.append(
            Input(name, tuple(dict.fromkeys(names)), version=int(digits) if digits.isdigit() else None)
        )
    return tuple(inputs)


@dataclass(frozen=True)
class Variable:
    """Where the repo's code holds an object."""

    file: str  # relative to the repo
    name: str


@dataclass(frozen=True)
class Logging:
    """Where a feature service logs what it serves."""

    destination: str  # the dotted path of Feast's class
    arguments: Mapping[str, object]
    sample_rate: float


def log_of(service: str) -> str:
    """Return the name under which a feature service's log is listed among the sources."""
    return f"the log of {service}"


@dataclass(frozen=True)
class ServiceSettings:
    """What a feature service has besides its features, under Feast's names."""

    owner: str = ""
    description: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    precompute_online: bool = False
    precompute_omit_names: bool = False
    logging: Logging | None = None


@dataclass(frozen=True)
class Drift:
    """How a list of features in code differs from the model of `featcost.yaml` that it nearly equals."""

    model: str
    added: tuple[FeatureRef, ...]  # in the code only
    removed: tuple[FeatureRef, ...]  # in `featcost.yaml` only


@dataclass(frozen=True)
class Consumer:
    """A reader of views that is not itself computed from them."""

    kind: ConsumerKind
    name: str
    inputs: tuple[Input, ...]
    service: str | None = None  # the feature service that a saved dataset was made from
    settings: ServiceSettings = ServiceSettings()
    doubt: str | None = None  # not None where no audit could speak for it; any text is the detail
    drift: Drift | None = None  # for a list in code that nearly equals a model's

    @property
    def views(self) -> frozenset[str]:
        """The names of the views that it reads directly."""
        return frozenset(read.view for read in self.inputs)

    @property
    def features(self) -> frozenset[FeatureRef]:
        """The columns that it reads directly."""
        return frozenset(feature for read in self.inputs for feature in read.features)

    @property
    def is_code(self) -> bool:
        """Whether it is a list of features found in code, a model's own included."""
        return self.kind in ("code", "model code")

    def __str__(self) -> str:
        """Return its kind and name, such as `feature service ranker`."""
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Aggregation:
    """One of Feast's own windowed aggregations, as a view declares it."""

    feature: str  # the column that it gives
    function: str
    column: str
    window: timedelta | None = None
    slide: timedelta | None = None


@dataclass(frozen=True)
class View:
    """A feature view of any kind, as plain data."""

    name: str
    kind: ViewKind = "batch"
    columns: Mapping[str, str] = field(default_factory=dict)  # feature -> Feast's name for its type
    keys: Mapping[str, str] = field(default_factory=dict)  # join key -> type; empty when entityless
    parents: tuple[Input, ...] = ()
    request_columns: Mapping[str, str] = field(default_factory=dict)
    source: str | None = None  # the name of the batch source
    feed: str | None = None  # the name of the push or stream source
    writers: tuple[str, ...] = ()  # the views whose values are written to a source that it reads
    ttl: timedelta | None = None
    online: bool = True  # whether materialization writes it to the online store
    offline: bool = False  # whether materialization writes it to the offline store
    enabled: bool = True
    pinned: bool = False
    aggregations: tuple[Aggregation, ...] = ()
    transformed: bool = False  # whether its own code runs between its source and the store
    needs_definition: bool = False  # whether it may have code or aggregations that featcost cannot see
    precomputed: bool = False  # whether some service serves it from a precomputed vector
    materializing: bool = False
    materializations: tuple[tuple[datetime, datetime], ...] = ()
    owner: str = ""
    description: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    created: datetime | None = None  # when it was first registered
    versions: Mapping[int, "View"] = field(default_factory=dict)  # those that some consumer pins

    @property
    def features(self) -> list[FeatureRef]:
        """The view's columns, each as a reference that names the view too."""
        return [FeatureRef(self.name, column) for column in self.columns]

    @property
    def materialized(self) -> bool:
        """Whether `feast materialize` runs for it."""
        return self.enabled and (self.online or self.offline)

    @property
    def is_computed_on_read(self) -> bool:
        """Whether it is an on-demand view that stores nothing, and so is computed for each request."""
        return self.kind == "on_demand" and not self.online

    @property
    def is_plain(self) -> bool:
        """Whether the view serves its source's values as they are, with nothing computed from them."""
        is_computed = self.aggregations or self.transformed or self.needs_definition
        return self.kind in ("batch", "stream", "push") and not is_computed

    def at(self, version: int | None) -> "View":
        """Return the view at a pinned version, or as it is today."""
        return self if version is None else self.versions.get(version, self)

    @property
    def inputs(self) -> tuple[Input, ...]:
        """All that it is computed from: its parents, at any pinned version too, and its source's writers."""
        pinned = (parent for old in self.versions.values() for parent in old.parents)
        return (*self.parents, *pinned, *map(Input, self.writers))


@dataclass(frozen=True)
class Catalog:
    """The views of one project, and everything that is known to read them."""

    project: str
    views: Mapping[str, View]
    consumers: tuple[Consumer, ...] = ()
    sources: tuple[str, ...] = ()
    overlaps: Mapping[str, frozenset[str]] = field(default_factory=dict)  # source -> those with its data
    locations: Mapping[str, Location] = field(default_factory=dict)  # by source
    pipelines: Pipelines = field(default_factory=Pipelines)
    view_variables: Mapping[str, Variable] = field(default_factory=dict)
    service_variables: Mapping[str, Variable] = field(default_factory=dict)
    service_mentions: Mapping[str, list[str]] = field(default_factory=dict)  # the `file:line`s that name it
    view_mentions: Mapping[str, list[str]] = field(default_factory=dict)  # those that only name it
    online_writes: Mapping[str, list[str]] = field(default_factory=dict)  # those that write it online
    skipped_files: Mapping[SkipReason, list[str]] = field(default_factory=dict)  # by the search for readers
    model_readers: Mapping[str, Consumer] = field(default_factory=dict)  # by `model` or `features_from`
    saved_models: Mapping[str, SavedModel] = field(default_factory=dict)  # by the model's name
    model_files: tuple[str, ...] = ()  # paths and globs that are read as models, and so not searched as code
    can_disable: bool = True  # whether the Feast that applies the repo knows `enabled=False`
    can_search: bool = True  # whether the online store can answer a search by vector or keyword

    @property
    def services(self) -> dict[str, Consumer]:
        """The feature services, by name."""
        return {reader.name: reader for reader in self.consumers if reader.kind == "feature service"}

    @property
    def clients(self) -> list[Consumer]:
        """The consumers that may ask for online features."""
        return [reader for reader in self.consumers if reader.kind in ("feature service", "model")]

    def require(self, names: Iterable[str]) -> None:
        """Raise unless each name, as a user typed it, is a view or a `view:column` of this catalog."""
        for subject in map(parse_view_or_feature, names):
            if (view := view_of(subject)) not in self.views:
                raise FeatcostError(f"There is no view '{view}'. {suggest(view, self.views)}")
            if subject not in (view, *(features := self.views[view].features)):
                raise FeatcostError(
                    f"There is no column '{subject}'. {suggest(str(subject), map(str, features))}"
                )

    def same_data(self, source: str | None) -> frozenset[str]:
        """Return the names of this source and of all others that share its file or table."""
        return self.overlaps.get(source, frozenset([source])) if source else frozenset()

    @property
    def written(self) -> dict[str, set[str]]:
        """The sources that Feast writes, as a sink or a log, each with the views whose values go there."""
        writers: dict[str, set[str]] = {}
        for view in self.views.values():
            if view.source and (view.offline or view.kind == "derived"):
                writers.setdefault(view.source, set()).add(view.name)
        for reader in self.consumers:
            if reader.settings.logging:
                writers[log_of(reader.name)] = set(reader.views)
        return writers

    def linked(self, reads: Mapping[str, str | None] | None = None) -> "Catalog":
        """Return the catalog with an edge from each view that writes a source to those that read it.

        `reads` gives the source that each view's upstream job reads.
        """
        written, views = self.written, {}
        for name, view in self.views.items():
            sources = self.same_data(view.source) | self.same_data((reads or {}).get(name))
            writers = {writer for source in sources for writer in written.get(source, ())}
            views[name] = replace(view, writers=tuple(sorted({*writers, *view.writers} - {name})))
        return replace(self, views=views)

    def unknown_readers(self, kind: ConsumerKind, name: str, doubt: str) -> Consumer:
        """Return a consumer that reads every view, to stand for readers that cannot be listed."""
        return Consumer(kind, name, tuple(map(Input, self.views)), doubt=doubt)

    def upstream(self, names: Iterable[str]) -> frozenset[str]:
        """Return these views and all that they are computed from."""
        known = frozenset(names) & self.views.keys()
        parents = {parent.view for name in known for parent in self.views[name].inputs} & self.views.keys()
        return frozenset(known) if parents <= known else self.upstream(known | parents)

    @cached_property
    def _children_by_view(self) -> dict[str, set[str]]:
        """For each view, the names of the views that are computed directly from it."""
        children: dict[str, set[str]] = {}
        for view in self.views.values():
            for parent in view.inputs:
                children.setdefault(parent.view, set()).add(view.name)
        return children

    def downstream(self, names: Iterable[str]) -> frozenset[str]:
        """Return these views and all that is computed from them, which goes when they go."""
        reached = frozenset(names)
        children = {child for name in reached for child in self._children_by_view.get(name, ())}
        return reached if children <= reached else self.downstream(reached | children)

    def children(self, subject: ViewOrFeature) -> list[str]:
        """Return the views that are computed directly from this view or column."""
        return [
            name for name, view in self.views.items() if any(read.includes(subject) for read in view.inputs)
        ]

    def needs(self, subject: ViewOrFeature) -> Callable[[Consumer], bool]:
        """Return a test of whether a consumer needs this view or column, directly or through other views."""
        if not isinstance(subject, FeatureRef):
            through = self.downstream([subject])
            return lambda consumer: bool(consumer.views & through)
        through = self.downstream(self.children(subject))
        return lambda consumer: any(
            read.view in through or read.includes(subject) for read in consumer.inputs
        )

    def readers(self, subject: ViewOrFeature) -> tuple[Consumer, ...]:
        """Return the consumers that need this view or column."""
        return tuple(filter(self.needs(subject), self.consumers))
