"""Find text keys that the labels write one way and a source another.

Such a join fails for some entities only, evenly over time, so coverage cannot tell it from a sparse view.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.verdict.finding import DoubtError, Finding

MISSPELLED = 0.005  # of the label rows
SAMPLE = 200
WIDEST_NUMBER = 20  # digits


def check_spellings(spine: Spine, has_value: np.ndarray, look_up: Lookup) -> None:
    """Raise `DoubtError` if many label keys that found no value are in the source under another spelling.

    It looks a sample of them up again, trimmed, in other letter cases and with other leading zeros.
    """
    keys = spine.keys
    texts = [name for name in keys if keys[name].dtype == object]
    if not texts or has_value.all():
        return
    ever = pd.Series(has_value).groupby(keys.groupby(list(keys), dropna=False).ngroup()).transform("any")
    lost = keys[~ever].dropna()
    if len(lost) <= MISSPELLED * len(keys):
        return
    sample = lost.sample(min(SAMPLE, len(lost)), random_state=0)
    tries = []
    for name in texts:
        used = set(keys[name])  # A spelling that the labels use too is another entity.
        tries += [
            (row, name, other)
            for row, key in sample[name].items()
            for other in {*_other_spellings(key)} - used
        ]
    if not tries:
        return
    tries.sort()
    rows = np.array([row for row, _, _ in tries])
    asked = pd.DataFrame([sample.loc[row].to_dict() | {name: other} for row, name, other in tries])
    hits = np.flatnonzero(look_up(Spine(asked.astype(keys.dtypes), spine.times[rows])).has_value)
    share = len(set(rows[hits])) / len(sample) * len(lost) / len(keys)
    if share > MISSPELLED:
        row, name, other = tries[hits[0]]
        in_labels, in_source = repr(_shape(keys[name][row])), repr(_shape(other))
        raise DoubtError(
            Finding("key_spelling", column=name, share=share, names=(in_labels,), detail=in_source)
        )


def _other_spellings(key: object) -> Iterator[str]:
    """Yield the key trimmed, in each letter case and, for a number, with any leading zeros."""
    if isinstance(key, str):
        trimmed = key.strip()
        yield from (trimmed, trimmed.lower(), trimmed.upper())
        if (digits := trimmed.removesuffix(".0")).isdigit():
            bare = digits.lstrip("0") or "0"
            yield f"{bare}.0"
            yield from (bare.zfill(width) for width in range(len(bare), WIDEST_NUMBER + 1))


def _shape(key: str) -> str:
    """Return a key's form without its content, such as `Aa9`, since reports hold no raw rows."""
    return "".join(
        "A" if char.isupper() else "a" if char.isalpha() else "9" if char in "123456789" else char
        for char in key
    )
