"""Run an on-demand view's code on its parents' joins, as Feast does after its one big join."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featcost_plugin.dataset.joined import Joined
from featcost_plugin.errors import FeatcostError
from featcost_plugin.registry.catalog import Input, View
from featcost_plugin.stores.declared_types import as_declared


def run_on_demand(
    view: View, read: Input, definition: Any, inputs: pd.DataFrame, parents: Sequence[Joined]
) -> Joined:
    """Return the view's values, and those that it has under each other set of values of its parents.

    `inputs` holds each label's keys, time and request data. Raises if the code changes the number of rows.
    """

    def run(joins: Sequence[Joined]) -> Joined:
        """Run the transformation on these parents' values, and raise if it changes the number of rows."""
        columns = {name: pa.array(inputs[name]) for name in inputs}
        for parent, joined in zip(view.parents, joins, strict=True):
            aligned = joined.aligned()
            columns |= {f"{parent.alias or parent.view}__{name}": aligned[name] for name in parent.columns}
        outputs = definition.transform_arrow(pa.table(columns), full_feature_names=True)
        if len(outputs) != len(inputs):
            raise FeatcostError(f"its transformation returned {len(outputs):,} rows for {len(inputs):,}")
        values = pa.table({column: outputs[f"{read.view}__{column}"] for column in read.columns})
        return Joined(
            view.name, as_declared(view.name, values, view.columns), np.arange(len(inputs)), tuple(joins)
        )

    result = run(parents)
    if any(parent.without_ttl for parent in parents):
        result = replace(result, without_ttl=run([parent.without_ttl or parent for parent in parents]))
    if backfilled := [parent.without_late_rows for parent in parents if parent.without_late_rows]:
        known = run([parent.without_late_rows or parent for parent in parents])
        result = replace(result, without_late_rows=replace(known, doubts=backfilled[0].doubts))
    doubts = {other.doubts[0].code: other.doubts for parent in parents for other in parent.other_readings}
    readings = (
        replace(run([_reading(code, parent) for parent in parents]), doubts=doubts[code]) for code in doubts
    )
    return replace(result, other_readings=tuple(readings))


def _reading(code: str, joined: Joined) -> Joined:
    """Return the join's other reading whose finding has this code or, if it has none, the join itself."""
    return next((other for other in joined.other_readings if other.doubts[0].code == code), joined)
