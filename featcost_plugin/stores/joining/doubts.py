"""Signs, in the labels' keys and in a source's own times, that a join is not what models are served."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from featcost_plugin.dataset.joined import NEGLIGIBLE, Joined, differ
from featcost_plugin.stores.joining.lookups import Lookup
from featcost_plugin.stores.joining.spine import Spine
from featcost_plugin.verdict.finding import Finding

SAMPLE = 200  # entities whose earlier rows are looked up
LONGER = 1.5  # A silence must be this many times the longest recent pause,
RECENT_WRITES = 30  # of those between this many days with writes;
LEAST_SILENCE = 0.02  # be this share of the labels' span,
LEAST_STALE = 0.05  # leave this share of the labels stale,
LEAST_CHANGED = 0.1  # and follow writes that changed this share of the entities.
_TICK = np.timedelta64(1, "ms")  # Some stores round a time to this.


def keyless_labels(spine: Spine, has_value: np.ndarray) -> Finding | None:
    """Return a finding if many labels have no key: they join nothing, but may have been served values."""
    for name, (is_null, is_placeholder) in spine.blank_keys.items():
        if (share := (is_null | (is_placeholder & ~has_value)).mean()) > NEGLIGIBLE:
            return Finding("keyless_labels", column=name, share=share)
    return None


def keyless_rows(share: float, keys: Iterable[str]) -> Finding | None:
    """Return a doubt if this share of source rows without a key or a time is more than negligible."""
    if share <= NEGLIGIBLE:
        return None
    return Finding("keyless_rows", detail=" or no ".join([*keys, "time"]), share=share)


def source_stopped(spine: Spine, joined: Joined, look_up: Lookup) -> Finding | None:
    """Return a finding if the source used to be updated regularly, and stopped before the labels end."""
    if joined.written is None or np.isnat(joined.written).all():
        return None
    keys, times, written = spine.keys, spine.times, joined.written
    rows = np.flatnonzero(~np.isnat(written) & joined.has_value)
    newest = np.nanmax(written)
    writes = [written[written >= times.min()], np.array([newest])]

    def is_silent(least: np.timedelta64 = _TICK) -> bool:
        """Return whether many labels come far longer after the last write than any recent pause lasted."""
        hours = np.sort(pd.unique(np.concatenate(writes).astype("M8[h]").view("int64"))).view("M8[h]")
        days = np.unique(hours.astype("M8[D]"))[-RECENT_WRITES:]
        pause = np.diff(hours[hours >= days[0]]).max(initial=np.timedelta64(1, "h")).astype("m8[s]")
        return (
            times - newest > max(LONGER * pause, LEAST_SILENCE * np.ptp(times), least)
        ).mean() >= LEAST_STALE

    if not len(rows) or not is_silent():
        return None
    last = keys.iloc[rows].assign(_written=written[rows]).sort_values("_written", kind="stable")
    last = last.drop_duplicates(list(keys), keep="last") if len(keys.columns) else last.tail(1)
    rows = last.sample(min(SAMPLE, len(last)), random_state=0).index.to_numpy()
    sample, values, gaps = spine.at(written).take(rows), joined.values_at(rows), []
    changed = 0
    for _ in range(2):  # A table that was loaded and then corrected once is still static.
        before = look_up(sample.at(sample.times - _TICK))
        assert before.written is not None
        if not len(earlier := np.flatnonzero(~np.isnat(before.written) & before.has_value)):
            return None
        changed += differ(values.take(earlier), before.values_at(earlier)).sum()
        writes += [sample.times[earlier], before.written[earlier]]
        gaps.append(sample.times[earlier] - before.written[earlier])
        sample, values = sample.at(before.written).take(earlier), before.values_at(earlier)
    if changed < LEAST_CHANGED * len(rows) or not is_silent(np.median(np.concatenate(gaps)) / 2):
        return None
    return Finding("source_stopped", until=str(newest.astype("M8[D]")))
