"""Which values models get from a view that declares aggregations or code: the declared ones, or its source's.

Feast's historical retrieval gives the source's, and what is served depends on the engine or on a team's job.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from featcost_plugin.config import Values
from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.store_lookup import values_only
from featcost_plugin.stores.online.served import Served, check_served
from featcost_plugin.stores.windows.declared_values import DeclaredValues
from featcost_plugin.stores.windows.lookup import floored, input_columns
from featcost_plugin.stores.windows.served_windows import explain_by_stream, served_mismatch
from featcost_plugin.verdict.finding import DoubtError, Finding

TUMBLING_ENGINES = ("spark.engine", "trino.engine", "trino")  # They give all windows the first one's length.
ENOUGH_SERVED = 20  # entities, to show that a source holds the results of code that cannot run here


@dataclass
class ValueSourceResolver:
    """Decides whether models get a view's declared values or its source's, by what is served."""

    declared: DeclaredValues
    engine_config: Any  # of Feast's compute engine
    other_readings: dict[Finding, Lookup] = field(default_factory=dict)
    """Filled by `choose`: the other values that models may get, by the finding that says why."""

    def choose(self, setting: Values | None, served: Served) -> tuple[Lookup, tuple[Finding | None, ...]]:
        """Return the lookup of the values that models get, and any doubts about them.

        Raises `DoubtError` if it cannot be told whether models get the declared values.
        """
        view, raw, spine = self.declared.view, self.declared.raw, self.declared.spine
        has_outputs = all(map(self.declared.source_has, raw.read.columns))
        inputs = [] if view.transformed else input_columns(view.aggregations)
        if not setting and has_outputs and inputs and not any(map(self.declared.source_has, inputs)):
            return raw, (check_served(served, raw, spine),)  # The source holds the results.
        serves_raw = has_outputs and self._serves_raw(served)
        try:
            self.declared.is_tumbling = setting == "tumbling" or (not setting and self._tumbles(served))
            look_up = self.declared.lookup()
        except DoubtError:
            if serves_raw and view.aggregations and not view.transformed:
                raise DoubtError(Finding("served_raw", view=view.name)) from None
            if serves_raw and not setting and len(served.rows) >= ENOUGH_SERVED:
                return raw, ()
            raise
        doubt = None
        if mismatch := served_mismatch(view, served, look_up):
            if serves_raw:
                raise DoubtError(Finding("served_raw", view=view.name))
            doubt = explain_by_stream(view, served, look_up, mismatch, spine)
        is_confirmed = bool(served.rows) and not serves_raw and not mismatch
        if not setting and not is_confirmed:
            self._add_other_readings(has_outputs)
        return look_up, (*self.declared.doubts, doubt)

    def _serves_raw(self, served: Served) -> bool:
        """Return whether the online store holds the source's rows with no aggregation or code applied."""
        try:
            return served.equals(values_only(self.declared.raw))
        except DoubtError:  # The source's column has the name of a result, and another type.
            return False

    def _add_other_readings(self, has_outputs: bool) -> None:
        """Note the other values that models may get. Raise `DoubtError` if those cannot be computed."""
        view, definition, engine = self.declared.view, self.declared.definition, self.engine_config
        engine = engine.get("type") if isinstance(engine, dict) else getattr(engine, "type", engine)
        is_registered = bool(getattr(definition, "aggregations", None))  # as only a stream view's are
        if view.offline:
            raise self._unsettled("it writes its results to its own source")
        if view.aggregations and not is_registered and self.declared.raw.read.version is not None:
            raise self._unsettled("the registry does not keep those of the pinned version")
        features = (aggregation.feature for aggregation in self.declared.aggregations)
        if namesake := next(filter(self.declared.source_has, features), None):
            why = f"its source has a column {namesake} too, which `feast materialize` may serve as it is"
            if not has_outputs:
                raise self._unsettled(why)
            self.other_readings[Finding("may_be_source", view=view.name, detail=why)] = self.declared.raw
        if is_registered and engine != "local" and not definition.enable_tiling:
            why = f"the {engine} engine does not slide its windows as declared"
            windows = {aggregation.window for aggregation in view.aggregations}
            if engine not in TUMBLING_ENGINES or len(windows) > 1:
                raise self._unsettled(why)
            self._add_tumbling(why)

    def _add_tumbling(self, why: str) -> None:
        """Note that models may get whole windows."""
        finding = Finding("may_tumble", view=self.declared.view.name, detail=why)
        self.other_readings[finding] = replace(self.declared, is_tumbling=True).lookup()

    def _unsettled(self, why: str) -> DoubtError:
        """Return the error that blocks a view whose possible values cannot all be computed."""
        return DoubtError(Finding("unsettled_values", view=self.declared.view.name, detail=why))

    def _tumbles(self, served: Served) -> bool:
        """Return whether the served times show tumbling windows, which the registry cannot tell.

        If they do not tell either, tumbling windows become another reading.
        """
        windows = {
            aggregation.window
            for aggregation in self.declared.aggregations
            if aggregation.window and not self.declared.slide(aggregation)
        }
        stamps = np.unique(served.at[list(served.rows)])

        def are_ends(times: np.ndarray) -> bool:
            return all((floored(times, window) == times).all() for window in windows)

        if not len(stamps) or not are_ends(stamps) or are_ends(self.declared.spine.times):
            return False
        if len(stamps) == 1:
            self._add_tumbling("its served rows all end a whole window")
        return len(stamps) > 1
