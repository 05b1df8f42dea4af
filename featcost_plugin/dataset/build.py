"""Build a model's training data: read its labels, then join, check and encode each of its views."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config.models import AuditSettings, Task
from featcost_plugin.dataset.checks import ViewChecker, too_thin
from featcost_plugin.dataset.encode import Feature
from featcost_plugin.dataset.features import FeatureEncoder
from featcost_plugin.dataset.joined import Joined
from featcost_plugin.dataset.label_arrays import LabelArrays, arrange_labels
from featcost_plugin.dataset.labels.cells import fold
from featcost_plugin.dataset.labels.inputs import read_inputs
from featcost_plugin.dataset.labels.tidy import tidy_labels
from featcost_plugin.dataset.limits import check_size
from featcost_plugin.dataset.lookups import LookupPlan
from featcost_plugin.dataset.splits import PROBE_ROWS, informative_sample, split
from featcost_plugin.dataset.suspicions import Suspicion
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.errors import OutageError, explained
from featcost_plugin.registry.catalog import Catalog, Consumer, Input
from featcost_plugin.verdict.finding import DoubtError, Finding

log = logging.getLogger(__name__)

Join = Callable[[Input], Joined]
Joiner = Callable[[pd.DataFrame, np.ndarray], Join]
"""Given label rows without their target, and the time at which to look each up."""


def start_training_data(
    name: str,
    consumer: Consumer,
    settings: AuditSettings,
    catalog: Catalog,
    raw: pd.DataFrame,
    joiner: Joiner,
    as_of: datetime | None,
    task: Task | None,
    ages: Collection[timedelta] = (),
) -> Callable[[], TrainingData]:
    """Read the labels and announce the lookups to the joiner, and return a function that joins the views.

    The two steps let several models share one read of a view. `ages` are the slower schedules on trial.
    """
    reads, left_out = _reads(consumer, settings, catalog)
    check_size(len(raw), sum(len(read.columns) for read in reads))
    keys, request = label_columns(reads, catalog)
    present = set(map(fold, raw.columns)) - {fold(settings.target)}
    # With no key at all, the reader of labels says which is missing and what comes nearest.
    keys = {key: kind for key, kind in keys.items() if fold(key) in present} or keys
    request = {column: kind for column, kind in request.items() if fold(column) in present}
    frame, labels, unlabelled_rows = arranged_labels(raw, settings, keys, request, as_of, task)

    splits = split(labels, settings)
    thin = too_thin(labels, splits)
    deployed = informative_sample(labels, splits.origins[-1].scored, PROBE_ROWS)
    times = frame[settings.timestamp].to_numpy("datetime64[ns]")
    lookups = LookupPlan.for_labels(times, ages, deployed if settings.evidence else None)
    encoder = FeatureEncoder(settings, labels, splits, lookups, read_inputs(raw, frame.index, settings, keys))
    join = joiner(frame[list(keys | request)].iloc[lookups.rows], lookups.times)

    def finish() -> TrainingData:
        """Join and encode the views, and return the training data, with the reason if it is unusable."""
        views = _JoinedViews(encoder, ViewChecker(labels, splits), encodes=not thin)
        unread: list[str] = []
        had_outage = False
        for read, joined in _join_ahead(reads, join, views.add):
            if isinstance(joined, Exception):
                views.doubts |= _doubts_from_error(joined, name, read, reads, catalog)
            if isinstance(joined, OutageError):
                unread.append(f"{read.view}: {explained(joined)}")
                had_outage = True
            elif isinstance(joined, Joined) and not joined.has_value.any():
                unread.append(f"{read.view} has no value for any label. Check the labels' keys and times.")
        failure = None
        if not len(labels.informative(np.arange(len(labels)))):
            failure = f"every label has the same {settings.target}. Check `labels` and `target`."
        elif unread and len(unread) >= sum(_is_stored(read.view, catalog) for read in reads):
            failure = f"none of its views can be read. {unread[0]}"
        return TrainingData(
            name=name,
            consumer=consumer,
            settings=settings,
            labels=labels,
            unlabelled_rows=unlabelled_rows,
            splits=splits,
            deployed=deployed,
            features=views.features,
            inputs=encoder.encode_inputs(views.features) if views.features else [],
            comparisons=views.comparisons,
            alternatives=views.alternatives,
            coverage=views.coverage,
            usual_age=views.usual_age,
            suspicions=[*views.suspicions.values()],
            doubts=views.doubts,
            left_out=left_out,
            unencoded=views.unencoded,
            thin=thin,
            failure=failure,
            had_outage=had_outage,
        )

    return finish


def arranged_labels(
    raw: pd.DataFrame,
    settings: AuditSettings,
    keys: Mapping[str, str],
    request: Mapping[str, str],
    as_of: datetime | None,
    task: Task | None,
) -> tuple[pd.DataFrame, LabelArrays, int]:
    """Return the labelled rows in order of time, their arrays, and how many rows have no label yet."""
    relevance: Task = "regression" if settings.positive is None else "binary"
    tidy = tidy_labels(raw, settings, keys, request, as_of, relevance if task == "ranking" else task)
    return *arrange_labels(tidy.frame, task or tidy.task, list(keys), settings), tidy.unlabelled


@dataclass
class _JoinedViews:
    """Gathers what each view gives as it arrives, so that its raw values need not stay in memory."""

    encoder: FeatureEncoder
    checker: ViewChecker
    encodes: bool
    features: list[Feature] = field(default_factory=list)
    comparisons: list[tuple[str, Feature]] = field(default_factory=list)
    alternatives: dict[str, list[Feature]] = field(default_factory=dict)
    unencoded: list[FeatureRef] = field(default_factory=list)
    coverage: dict[str, dict[str, float]] = field(default_factory=dict)
    usual_age: dict[str, timedelta] = field(default_factory=dict)
    doubts: dict[str, Finding] = field(default_factory=dict)
    suspicions: dict[Finding, Suspicion] = field(default_factory=dict)

    def add(self, joined: Joined, alias: str | None) -> None:
        """Check one view and add its encoded features, and raise if the table grows too large to audit."""
        self._check(joined)
        if not self.encodes:
            return
        count, encoded = len(self.encoder.labels), self.encoder.encode_view(joined, alias)
        self.features += encoded.features
        self.comparisons += encoded.comparisons
        self.unencoded += encoded.unencoded
        check_size(count, len(self.features), sum(feature.width for feature in self.features))
        for finding, values in joined.alternatives(count):
            if not self.encoder.settings.vouches_for(finding.view):
                self.suspicions[finding] = Suspicion(finding)
                features = self.encoder.encode_view(values, alias).features
                self.alternatives.setdefault(finding.code, []).extend(features)
        if joined.written is not None and joined.has_value[:count].any():
            ages = (self.encoder.lookups.times - joined.written)[:count]
            seconds = ages[~np.isnat(ages)] // np.timedelta64(1, "s")  # Integers sort far faster.
            self.usual_age[joined.view] = timedelta(seconds=int(np.median(seconds)))

    def _check(self, joined: Joined) -> None:
        """Record the coverage, faults and suspicions of a view and of those that it is computed from."""
        view, coverage = joined.view, self.checker.coverage(joined)
        known = self.coverage.get(view, coverage)  # A view that is read under two aliases shows the worse.
        self.coverage[view] = {part: min(share, known[part]) for part, share in coverage.items()}
        for parent in joined.parents:
            self._check(parent)
        if self.encoder.settings.vouches_for(view):
            return
        faults = [
            Finding("parent_in_doubt", view=source.view)
            for source in joined.parents
            if source.view in self.doubts
        ]
        for oddity in self.checker.check(joined):
            finding = oddity.finding if isinstance(oddity, Suspicion) else oddity
            if self.encoder.settings.vouches_for(view, finding.column):
                continue
            if isinstance(oddity, Suspicion):
                self.suspicions.setdefault(finding, oddity)
            else:
                faults.append(finding)
        if faults:
            self.doubts[view] = replace(faults[0], more=tuple(faults[1:]))


def _join_ahead(
    reads: Sequence[Input], join: Join, add: Callable[[Joined, str | None], None]
) -> Iterator[tuple[Input, Joined | Exception]]:
    """Yield each input with its join, or with the error that the join raised.

    Another thread calls `add` on each join while the next is read.
    """
    with ThreadPoolExecutor(1) as thread:
        adding = thread.submit(lambda: None)
        for read in reads:
            joined: Joined | Exception
            try:
                joined = join(read)
            except MemoryError:
                raise
            except Exception as error:  # Each store, driver and transformation raises its own kinds.
                log.debug("Cannot join %s", read.view, exc_info=True)
                joined = error
            adding.result()
            yield read, joined
            if isinstance(joined, Joined):
                adding = thread.submit(add, joined, read.alias)
        adding.result()


def _doubts_from_error(
    error: Exception, model: str, failed: Input, reads: Sequence[Input], catalog: Catalog
) -> dict[str, Finding]:
    """Return a finding for each view that a failed join puts in doubt.

    That is its own view, or all the model's views if its code reads a column that it does not declare.
    """
    if isinstance(error, DoubtError):
        return {failed.view: error.reason}
    if column := _undeclared(error, failed, reads):
        undeclared = Finding("undeclared_input", model=model, view=failed.view, column=column)
        return dict.fromkeys(catalog.upstream(read.view for read in reads), undeclared)
    return {failed.view: Finding("unreadable", detail=explained(error))}


def _reads(
    consumer: Consumer, settings: AuditSettings, catalog: Catalog
) -> tuple[list[Input], dict[str, Finding]]:
    """Return the inputs that the model trains on, and a finding for each view that cannot be judged.

    Those are the view that holds its labels, and the views that `leave_out` takes all or part of.
    """
    gone, reads, unjudged = catalog.downstream(settings.leave_out), [], {}
    for read in consumer.inputs:
        columns = tuple(name for name in read.columns if f"{read.view}:{name}" not in gone)
        if read.view == settings.feast_source:
            unjudged[read.view] = Finding("holds_labels")
            continue
        if read.view in gone or columns != read.columns:
            unjudged[read.view] = Finding("left_out")
        if columns and read.view not in gone:
            reads.append(replace(read, columns=columns))
    return reads, unjudged


def _is_stored(name: str, catalog: Catalog) -> bool:
    """Return whether a view reads a store. One that needs only request data works in any outage."""
    return any(catalog.views[source].kind != "on_demand" for source in catalog.upstream([name]))


def _undeclared(error: Exception, failed: Input, inputs: Iterable[Input]) -> str | None:
    """Return the column that an on-demand view's code missed. Feast hands it all, declared or not."""
    missing = str(error) if isinstance(error, KeyError) else ""
    for read in inputs:
        for column in read.columns if read.view != failed.view else ():
            if f"'{column}'" in missing or f"__{column}'" in missing:
                return f"{read.view}:{column}"
    return None


def label_columns(inputs: Iterable[Input], catalog: Catalog) -> tuple[dict[str, str], dict[str, str]]:
    """Return the join keys and the request data that these inputs need from the labels, with their types."""
    keys: dict[str, str] = {}
    request: dict[str, str] = {}
    for read in inputs:
        if read.view in catalog.views:
            view = catalog.views[read.view].at(read.version)
            inherited_keys, inherited_request = label_columns(
                view.parents if view.kind == "on_demand" else (), catalog
            )
            view_keys = inherited_keys if view.kind == "on_demand" else view.keys
            for key, kind in view_keys.items():
                column = read.key_map.get(key, key)
                # Where views disagree on a key's type, text loses nothing.
                keys[column] = "String" if keys.get(column) == "String" else kind
            request |= {**inherited_request, **view.request_columns}
    return keys, request
