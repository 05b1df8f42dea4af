"""Historical features for label rows, a view at a time, with every row kept and in order."""

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from feast import FeatureStore
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_exponential

from featcost_plugin.config import ViewSettings
from featcost_plugin.config.costs import MAX_SCAN_GB
from featcost_plugin.dataset.joined import Joined
from featcost_plugin.errors import FeatcostError
from featcost_plugin.pricing.measurements import DailyRows
from featcost_plugin.registry.catalog import Catalog, Input, View
from featcost_plugin.registry.feast_compat import can_join, is_materializing
from featcost_plugin.registry.stored_code import recompiled
from featcost_plugin.stores.jobs import reading
from featcost_plugin.stores.joining import asof
from featcost_plugin.stores.joining.cutoff import CutoffLookup
from featcost_plugin.stores.joining.doubts import keyless_labels, keyless_rows, source_stopped
from featcost_plugin.stores.joining.late_rows import require_unchanged, without_late_rows
from featcost_plugin.stores.joining.lookups import Lookup, ParquetLookup
from featcost_plugin.stores.joining.on_demand import run_on_demand
from featcost_plugin.stores.joining.pooling import join_pooled
from featcost_plugin.stores.joining.shared import SharedRead, SharedReads
from featcost_plugin.stores.joining.spellings import check_spellings
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.stores.joining.store_lookup import TIMESTAMP, StoreLookup, downloads, values_only
from featcost_plugin.stores.joining.ttl_skew import add_hidden_values
from featcost_plugin.stores.online.served import check_served, read_served, served_age_limit
from featcost_plugin.stores.parquet import is_local_parquet
from featcost_plugin.stores.windows.declared_values import CodeResults, DeclaredValues, RunCode
from featcost_plugin.stores.windows.lookup import WindowLookup
from featcost_plugin.stores.windows.value_source import ValueSourceResolver
from featcost_plugin.verdict.finding import DoubtError, Finding


class Retrieval:
    """Joins views to one model's labels. `rows` holds their keys and request data, and never the target.

    Make every model's retrieval, with the same `shared`, before any of them joins.
    """

    def __init__(
        self,
        store: FeatureStore,
        catalog: Catalog,
        rows: pd.DataFrame,
        times: np.ndarray,
        late_rows: Literal["use", "ignore"] | None = None,
        wait: timedelta = timedelta(0),
        reads: Sequence[Input] = (),
        max_scan_gb: float = MAX_SCAN_GB,
        views: Mapping[str, ViewSettings] | None = None,
        shared: SharedReads | None = None,
        daily_rows: DailyRows | None = None,
    ) -> None:
        self._daily_rows = daily_rows or {}
        self._store, self._catalog = store, catalog
        self._rows, self._times = rows.reset_index(drop=True), times
        self._late_rows, self._wait = late_rows, wait
        self._values = {name: view.values for name, view in (views or {}).items()}
        self._model = object()  # Its name in `shared`. With `self` there, only the collector would free both.
        self._max_scan_gb, self._spines = max_scan_gb, dict[Hashable, Spine]()
        self._shared = SharedReads() if shared is None else shared
        self._shareable: list[tuple[Input, Spine]] = []
        for read in filter(self._is_shareable, reads):
            with suppress(FeatcostError):  # The join will say what is wrong.
                self._shareable.append((read, spine := self._spine(read)))
                for what in ("rows", "code"):
                    self._shared_read(what, read, spine).requests[self._model, read.alias, spine] = spine

    def _is_shareable(self, read: Input) -> bool:
        """Return whether models can share one read of this view: nothing is about to change its source."""
        view = self._catalog.views.get(read.view)
        if not view or view.kind not in ("batch", "stream", "push") or read.version is not None:
            return False
        return view.enabled and not (view.offline or view.materializing)

    def _spine(self, read: Input) -> Spine:
        """Return the labels' times and keys, under the names and in the types that the view has for them."""
        kinds = self._catalog.views[read.view].at(read.version).keys
        names = tuple((key, read.key_map.get(key, key), kind) for key, kind in kinds.items())
        if names not in self._spines:
            keys = self._columns({key: name for key, name, _ in names})
            for key, kind in kinds.items():
                asof.require_exact(keys[key], f"the labels' {key} values")
                if kind in ("Int32", "Int64") and keys[key].dtype == object:  # Another view has it as text.
                    keys[key] = keys[key].astype("string").astype("Int64")
            self._spines[names] = Spine(keys, self._times)
        return self._spines[names]

    def _shared_read(self, what: Literal["rows", "code"], read: Input, spine: Spine) -> SharedRead:
        """Return the one read of a view's rows, or of its code's results, that models asking alike share."""
        key_types = map(str, spine.keys.dtypes)
        return self._shared[what, read.view, read.version, read.columns, self._late_rows, *key_types]

    @cached_property
    def _uploads(self) -> dict[tuple[str, Spine], SharedRead]:
        """For each view in a SQL store, the one retrieval of all the views that get the same rows."""
        uploads = {}
        for read, spine in self._shareable:
            view = self._catalog.views[read.view]
            if view.aggregations or view.transformed:
                continue
            look_up = StoreLookup(self._store, read, self._definition(read))
            if columns := look_up.shareable_columns(list(view.keys)):
                by_created = self._late_rows == "ignore" and look_up.has_created_time
                models = self._shared_read("rows", read, spine).requests
                upload = uploads[read.view, spine] = self._shared["upload", self._model, by_created, *models]
                upload.requests[read.view, *columns] = look_up.definition, columns
        return uploads

    def join(self, read: Input) -> Joined:
        """Return the view's values for every label row, with any doubts about them.

        Raises `DoubtError` or `FeatcostError` where there are no values to trust.
        """
        if read.view not in self._catalog.views:
            raise FeatcostError("it is not in the registry")
        current = self._catalog.views[read.view]
        if not current.enabled:
            raise DoubtError(Finding("disabled"))
        view = current.at(read.version)
        values = self._values.get(view.name)
        if view.aggregations and view.kind == "on_demand":
            raise DoubtError(Finding("aggregated_on_demand"))
        if view.needs_definition and values != "source":
            raise DoubtError(Finding("no_definition"))
        definition = self._definition(read)
        if view.kind == "on_demand":
            return self._join_on_demand(view, read, definition)
        spine = self._spine(read)
        # A remote store's paths are its server's, whatever lies under the same name here.
        is_here = self._store.config.offline_store.type != "remote" and view.kind != "label"
        is_local = is_here and is_local_parquet(definition.batch_source)
        if current.materializing and (_writes_its_source(view) or not is_local):
            self._await(view.name)
        lacks_cutoff = is_here and not can_join(self._store.provider.offline_store, True)
        in_store = CutoffLookup if lacks_cutoff else StoreLookup
        with reading("its source"), ExitStack() as files:
            raw: ParquetLookup | StoreLookup
            if is_local:
                raw = replace(ParquetLookup.of(self._store, read, definition), match=self._shared.match)
            else:
                days = self._daily_rows.get(getattr(definition.batch_source, "name", ""), ())
                raw = in_store(self._store, read, definition, self._max_scan_gb, days)
                raw.require_within_limits(spine.times, len(spine.keys.columns) + 2)  # Before any query.
            return self._join_stored(view, definition, raw, spine, files)

    def _join_stored(
        self, view: View, definition: Any, raw: ParquetLookup | StoreLookup, spine: Spine, files: ExitStack
    ) -> Joined:
        """Join the values that models get from a view with a source, which `raw` looks up, and check them."""
        read, setting, by_created = raw.read, self._values.get(view.name), self._late_rows == "ignore"
        served = read_served(self._store, self._catalog, read, definition, spine)
        can_share = not isinstance(raw, ParquetLookup) or raw.source.parts.are_alike
        look_up: Lookup = raw
        readings: dict[Finding, Lookup] = {}
        with_ttl: Callable[[timedelta | None], Lookup] = raw.with_ttl
        if (view.aggregations or view.transformed) and setting != "source":
            share = partial(self._shared_code_results, read, spine)
            declared = DeclaredValues(view, raw, definition, spine, files, share)
            resolver = ValueSourceResolver(declared, self._store.config.batch_engine_config)
            look_up, value_doubts = resolver.choose(setting, served)
            can_share, readings = can_share and not declared.is_download, resolver.other_readings
            must_download = declared.is_download and look_up is not raw
            with_ttl = declared.download_again if must_download else look_up.with_ttl
        else:
            value_doubts = (check_served(served, look_up, spine),)
        age_limit = served_age_limit(self._store, self._catalog, view, served)
        serves_older = view.ttl and (age_limit is None or age_limit > view.ttl)
        # Only the join of all the labels shares an upload. The checks each ask for rows of their own.
        upload = self._uploads.get((read.view, spine)) if isinstance(look_up, StoreLookup) else None
        first_look_up = replace(look_up, upload=upload) if upload else look_up  # type: ignore[type-var]

        def look_up_older(misses: Spine) -> Joined:
            """Look past the ttl. Where that downloads all the history, first see if it holds a value."""
            older = with_ttl(age_limit)
            if downloads(older, by_created) and not (probed := values_only(older)(misses)).has_value.any():
                return probed
            return older(misses, by_created)

        def join(rows: Spine, smallest_share: float = 1) -> Joined:
            """Look these rows up, adding any values past the ttl that the online store would serve."""
            joined = first_look_up(rows, by_created)
            return add_hidden_values(joined, rows, look_up_older, smallest_share) if serves_older else joined

        # Each model's own entities decide between raw and declared values, and whether windows tumble.
        windows = look_up if isinstance(look_up, WindowLookup) else None
        choices = (look_up is raw, windows and windows.aggregations, age_limit)
        shared_read = self._shared_read("rows", read, spine) if can_share else SharedRead()
        # A window's answer does not show late rows, so there each model looks for its own.
        join_all = partial(join_pooled, look_up, join, not (self._late_rows or windows))
        shared = shared_read.take((self._model, read.alias, spine), choices, join_all)
        joined = shared or join(spine)
        if not self._late_rows and (not shared or windows):
            joined = replace(joined, without_late_rows=without_late_rows(look_up, spine, joined))
        if _writes_its_source(view):  # A SQL registry does not say that a materialization is running.
            require_unchanged(look_up, spine, joined, by_created)
        check_spellings(spine, joined.has_value, values_only(look_up))
        doubts = (
            keyless_labels(spine, joined.has_value),
            None if shared else keyless_rows(look_up.null_key_or_time_share(spine), spine.keys),
            source_stopped(spine.at(windows.ends(spine.times)) if windows else spine, joined, look_up),
            *value_doubts,
            served.outage,
        )
        return replace(
            joined,
            keys=spine.keys,
            doubts=(*joined.doubts, *filter(None, doubts)),
            without_ttl=joined.without_ttl and replace(joined.without_ttl, keys=spine.keys),
            other_readings=tuple(
                replace(other(spine, by_created), keys=spine.keys, doubts=(why,))
                for why, other in readings.items()
            ),
        )

    def _shared_code_results(
        self, read: Input, spine: Spine, conditions: object, run: RunCode
    ) -> CodeResults | None:
        """Return the results of a view's code from one run for all models, or None if it is not shared."""
        return self._shared_read("code", read, spine).take(
            (self._model, read.alias, spine),
            conditions,
            lambda models: [run(self._shared.files)] * len(models),
        )

    def _columns(self, names: Mapping[str, str]) -> pd.DataFrame:
        """Return the label columns that are the values of `names`, renamed to its keys.

        Raises if the labels lack one.
        """
        if missing := [name for name in names.values() if name not in self._rows]:
            raise FeatcostError(
                f"it needs {', '.join(missing)} from the labels, as a column other than the target"
            )
        return pd.DataFrame({renamed: self._rows[name] for renamed, name in names.items()}, self._rows.index)

    def _definition(self, read: Input) -> Any:
        """Return Feast's object for the view, at the version that is read and with its code loaded."""
        registry, project = self._store.registry, self._store.project
        if read.version is None:
            # A SQL registry is a copy in memory, and an older Feast's cache of it damages stored code.
            cached = self._store.config.registry.registry_type != "sql"
            return recompiled(registry.get_any_feature_view(read.view, project, allow_cache=cached))
        return recompiled(registry.get_feature_view_by_version(read.view, project, read.version))

    def _await(self, name: str) -> None:
        """Wait until the view is no longer materializing, or raise when `wait` has run out."""

        def running() -> bool:
            self._store.refresh_registry()
            view = self._store.registry.get_any_feature_view(name, self._store.project, allow_cache=False)
            return is_materializing(view)

        def give_up(_: object) -> None:
            """Raise that the view is still materializing, and wait for no other view after it."""
            self._wait = timedelta(0)  # The other views of the same run have had their time.
            raise FeatcostError(
                "it is still materializing. Audit again when that has finished, or raise `wait`"
            )

        print(f"Waiting up to {self._wait} for {name} to finish materializing.", file=sys.stderr)
        Retrying(
            retry=retry_if_result(bool),
            wait=wait_exponential(0.5, max=15),
            stop=stop_after_delay(self._wait),
            retry_error_callback=give_up,
        )(running)

    def _join_on_demand(self, view: View, read: Input, definition: Any) -> Joined:
        """Join an on-demand view's parents, and run its code on them. Raise if one is missing or in doubt."""
        inputs = self._columns({name: name for name in view.request_columns})
        inputs[TIMESTAMP] = pd.to_datetime(self._times, utc=True)
        parents = []
        for parent in view.parents:
            if parent.view not in self._catalog.views:
                raise FeatcostError(f"it is computed from {parent.view}, which is not in the registry")
            keys = {key: parent.key_map.get(key, key) for key in self._catalog.views[parent.view].keys}
            key_map = {key: read.key_map.get(name, name) for key, name in keys.items()}
            try:
                parents.append(self.join(replace(parent, key_map=key_map)))
            except DoubtError as error:
                raise DoubtError(Finding("parent_in_doubt", view=parent.view, more=(error.reason,))) from None
            except FeatcostError as error:
                raise type(error)(f"it is computed from {parent.view}, and {error}") from None
            inputs = inputs.assign(**{keys[key]: self._rows[name] for key, name in key_map.items()})
        return run_on_demand(view, read, definition, inputs, parents)


def _writes_its_source(view: View) -> bool:
    """Return whether materializing the view writes to its own offline source."""
    return view.kind == "derived" or view.offline
