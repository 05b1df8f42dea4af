"""Models that read the same view read it once, and each gets what it would have got alone."""

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import NullPool, create_engine

from featcost_plugin.registry.catalog import Input
from featcost_plugin.registry.read import read_catalog
from featcost_plugin.registry.repo import open_store
from featcost_plugin.stores.joining import asof, retrieval, store_lookup
from featcost_plugin.stores.joining.shared import SharedReads
from featcost_plugin.stores.windows import declared_values
from featcost_plugin.stores.windows import lookup as windows
from featcost_plugin.verdict.finding import DoubtError
from tests.joins import MONTHS, join, labels, snapshots, stats_repo
from tests.prices import postgres_settings
from tests.repos import make_repo
from tests.stores.test_value_source import COMMON, DAY, EVENTS, MORE, START, at, serve, weekly

READ = Input("stats", ("x",))


def joins(repo, asks, read=READ):
    shared = SharedReads()
    with open_store(repo) as store, shared.files:
        catalog = read_catalog(store)
        models = [
            retrieval.Retrieval(
                store, catalog, each[["user_id"]], each["at"].to_numpy("M8[ns]"), reads=[read], shared=shared
            )
            for each in asks
        ]
        for model in models:
            try:
                yield model.join(read)
            except DoubtError as error:
                yield error.reason


@pytest.mark.parametrize("is_local", [True, False], ids=["own join", "through Feast"])
def test_a_view_is_read_once_for_all_models(tmp_path, monkeypatch, is_local):
    repo, reads = stats_repo(tmp_path, snapshots(), ttl=40), []
    asks = [labels(), labels(MONTHS[3:], users=80).sample(frac=0.5, random_state=0), labels(MONTHS[:5])]
    alone = [join(repo, each) for each in asks]
    owner, name = (asof, "take") if is_local else (store_lookup.StoreLookup, "job")
    read = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: reads.append(1) or read(*arguments))
    monkeypatch.setattr(retrieval, "is_local_parquet", lambda _: is_local)
    together = list(joins(repo, asks))
    assert len(reads) == 1
    for ours, theirs in zip(together, alone, strict=True):
        assert ours.aligned().equals(theirs.aligned()) and ours.doubts == theirs.doubts


def test_a_large_models_rows_do_not_hide_a_small_ones_doubt(tmp_path):
    rows = snapshots().assign(created=lambda rows: rows["at"])
    late = rows[(rows["at"] == MONTHS[0]) & (rows["user_id"] < 5)].assign(x=9.0, created=MONTHS[-1])
    repo = stats_repo(tmp_path, pd.concat([rows, late]))
    large, small = joins(repo, [labels(MONTHS[1:]), labels(MONTHS[:1])])
    assert not large.without_late_rows and small.without_late_rows


def test_a_view_under_another_key_does_not_get_the_shared_answer(tmp_path):
    """An on-demand view may ask for its parent under another key, with no alias to tell the two apart."""
    repo, asked = stats_repo(tmp_path, snapshots()), labels()
    rows, times = asked[["user_id"]].assign(seller=59 - asked["user_id"]), asked["at"].to_numpy("M8[ns]")
    with open_store(repo) as store:
        catalog, shared = read_catalog(store), SharedReads()
        first, _ = (
            retrieval.Retrieval(store, catalog, rows, times, reads=[READ], shared=shared) for _ in range(2)
        )
        sellers = first.join(Input("stats", ("x",), key_map={"user_id": "seller"}))
    assert sellers.aligned().equals(join(repo, asked.assign(user_id=rows["seller"])).aligned())


ASKS = [at(58.9), pd.concat([at(20.3), at(45.6)]).sample(frac=0.5, random_state=0), at(30.3).head(7)]


def calls(monkeypatch, owner, name):
    made, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: made.append(1) or function(*arguments))
    return made


def assert_as_alone(repo, read):
    for ours, asked in zip(list(joins(repo, ASKS, read)), ASKS, strict=True):
        (alone,) = joins(repo, [asked], read)
        pd.testing.assert_frame_equal(ours.aligned().to_pandas(), alone.aligned().to_pandas(), rtol=1e-12)
        assert ours.doubts == alone.doubts and ours.has_value.any()


def test_windows_and_code_are_computed_once_for_all_models(tmp_path, monkeypatch):
    repo = make_repo(tmp_path, COMMON + MORE, {"events": EVENTS})
    coded, summed = (
        calls(monkeypatch, declared_values, "transformed"),
        calls(monkeypatch, windows.WindowLookup, "__call__"),
    )
    assert all(not each.doubts for each in joins(repo, ASKS, Input("both", ("total",))))
    assert len(coded) == len(summed) == 1
    for read in (Input("both", ("total",)), Input("mixed", ("total", "b")), Input("coded", ("a",))):
        assert_as_alone(repo, read)


def test_a_download_for_one_models_times_serves_no_other(postgres, tmp_path):
    EVENTS.to_sql("events", create_engine(postgres, poolclass=NullPool), index=False)
    definitions = COMMON.replace(
        'FileSource(name="events", path="data/events.parquet"', 'PostgreSQLSource(table="events"'
    )
    definitions += 'brief = batch("brief", "a", ttl=3 * DAY, **code(product))'
    repo = make_repo(tmp_path, definitions, offline_store=postgres_settings(postgres))
    for read in (Input("brief", ("a",)), Input("plain", ("total",))):
        assert_as_alone(repo, read)


def test_a_model_whose_windows_slide_does_not_get_tumbling_ones(tmp_path):
    """Only the first model's entities are served, at the ends of whole weeks."""
    repo = make_repo(tmp_path, COMMON, {"events": EVENTS})
    ends = pd.concat([at(52).head(10), at(59).iloc[10:20]], ignore_index=True)
    serve(repo, "plain", ends.assign(total=weekly(ends)))
    asks = [at(45.6).head(20), at(45.6).tail(20)]
    tumbling, sliding = joins(repo, asks, Input("plain", ("total",)))
    np.testing.assert_allclose(tumbling.aligned()["total"], weekly(asks[0], "7D"))
    np.testing.assert_allclose(sliding.aligned()["total"], weekly(asks[1]))


def test_each_model_looks_for_late_events_in_shared_windows(tmp_path):
    dated = COMMON.replace(
        'parquet", timestamp_field', 'parquet", created_timestamp_column="c", timestamp_field'
    )
    delay = (EVENTS["at"] < START + 22 * DAY) * 2 * DAY
    repo = make_repo(tmp_path, dated, {"events": EVENTS.assign(c=EVENTS["at"] + delay)})
    later, early = joins(repo, [at(58.9), at(20.3)], Input("plain", ("total",)))
    assert not later.without_late_rows and early.without_late_rows
