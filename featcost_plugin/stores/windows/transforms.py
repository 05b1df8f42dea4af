"""Run a batch or stream view's own code on its source, where each row's result depends on that row alone.

Other code gives values that depend on which rows a run happened to read, and here it would read the future.
"""

import inspect
import re
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featcost_plugin.errors import cause
from featcost_plugin.stores.parquet import microseconds
from featcost_plugin.verdict.finding import DoubtError, Finding

SINGLE_ROWS = 20  # How many rows are each run alone.
EARLIEST = 0.05  # The share of the rows that is run apart from all later ones.
_OUTSIDE = re.compile(r"(utc)?now|today|open|urlopen|connect|load|read_\w+|requests|get_\w+_features")
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib"))

Code = Callable[[pd.DataFrame], Any]


def code_of(view: str, definition: Any) -> Code:
    """Return the function that Feast's local engine would call with a DataFrame.

    Raises `DoubtError` if it is missing, is written for another engine, or may read today's clock or data.
    """
    transformation = getattr(definition, "feature_transformation", None)
    if not callable(code := getattr(transformation, "udf", None)):
        raise _refusal(view, "is not in the registry")
    mode = getattr(definition.mode, "value", definition.mode)
    if mode not in ("pandas", "python"):
        raise _refusal(view, f"is written for {mode}")
    if outside := next((word for word in words_of(code) if _OUTSIDE.fullmatch(word)), None):
        raise _refusal(
            view, f"may read today's clock or data (it uses `{outside}`), which past labels had not"
        )
    return code


def words_of(code: Any, seen: tuple[Any, ...] = ()) -> Iterator[str]:
    """Yield the names and the strings in a function, and in the repo's functions that it calls."""
    if isinstance(code, CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            for item in constant if isinstance(constant, tuple) else [constant]:
                yield from [item] if isinstance(item, str) else words_of(item)
    elif isinstance(code, FunctionType) and code not in seen:
        if code.__code__.co_filename.startswith(_LIBRARIES):
            return
        words = list(words_of(code.__code__))
        yield from words
        used = [code.__globals__[word] for word in words if word in code.__globals__]
        for item in [*used, *inspect.getclosurevars(code).nonlocals.values()]:
            if item is time or item is time.time:
                yield "now"
            elif isinstance(item, pd.DataFrame | pd.Series):
                yield "load"
            yield from words_of(item, (*seen, code))


def transformed(
    view: str, code: Code, rows: pd.DataFrame, row_ids: Sequence[str], columns: Sequence[str]
) -> pa.Table:
    """Run a view's code on the rows and return these columns, or raise `DoubtError` if it is not row by row.

    `row_ids` are the time and key columns, with the event time first.
    """
    wanted = list(dict.fromkeys([*row_ids, *columns]))

    def run(part: pd.DataFrame) -> pd.DataFrame:
        """Run the code on some rows, and raise `DoubtError` if it fails or leaves a wanted column out."""
        part = part.reset_index(drop=True)
        try:
            result = pd.DataFrame(code(part.copy())).reset_index(drop=True)
        except Exception as error:  # The repo's code may raise anything.
            raise _refusal(view, f"fails on {len(part):,} of its source's rows ({cause(error)})") from None
        if len(result) == len(part):
            result = result.assign(**{name: part[name] for name in row_ids if name not in result})
        if missing := [name for name in wanted if name not in result and len(result)]:
            raise _refusal(view, f"gives no column {', '.join(missing)}")
        return result.reindex(columns=wanted)

    whole = run(rows)
    in_parts = [result for part in _parts(rows[row_ids[0]]) if len(result := run(rows.iloc[part]))]
    if _surplus(whole, in_parts).any():
        raise _refusal(view, "does not work row by row: a row's result changes with the rows beside it")
    dated = [
        frame[list(row_ids)].assign(**{row_ids[0]: _instants(frame[row_ids[0]])}) for frame in (whole, rows)
    ]
    if (_surplus(dated[0], dated[1:]) > 0).any():
        raise _refusal(view, "adds rows or changes their keys or times, so a label could get a later row")
    return pa.Table.from_pandas(whole, preserve_index=False)


def _parts(times: pd.Series) -> list[np.ndarray]:
    """Split the rows into the earliest together, a few alone, and the rest in two random halves."""
    order = np.argsort(_instants(times), kind="stable")
    earliest, rest = np.split(order, [int(EARLIEST * len(order))])
    alone, rest = np.split(np.random.default_rng(0).permutation(rest), [SINGLE_ROWS])
    return [part for part in (earliest, *alone[:, None], *np.array_split(rest, 2)) if len(part)]


def _instants(times: pd.Series) -> np.ndarray:
    """Return a column of times as microseconds since 1970, and a null as `NEVER`."""
    return microseconds(pa.array(times), str(times.name))


def _surplus(first: pd.DataFrame, others: Sequence[pd.DataFrame]) -> np.ndarray:
    """Return, for each distinct row, how many more times it is in `first` than in all the `others`.

    Floats that differ only in their last bits count as equal.
    """
    rows, kinds = pd.concat([first, *others], ignore_index=True).infer_objects(), {"f": "float32", "O": "str"}
    plain = rows.astype({name: kinds.get(kind.kind, kind) for name, kind in rows.dtypes.items()})
    codes, _ = pd.factorize(pd.util.hash_pandas_object(plain.where(rows.notna()), index=False))
    return np.bincount(codes, np.where(rows.index < len(first), 1, -1))


def _refusal(view: str, why: str) -> DoubtError:
    """Return the error that blocks a view whose transformation cannot be reproduced, with the reason."""
    return DoubtError(Finding("transformed", view=view, detail=why))
