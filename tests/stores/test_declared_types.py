"""A column is read as the type that its view declares, in whatever form the store returns it."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featcost_plugin.stores.declared_types import as_declared
from featcost_plugin.stores.joining import retrieval
from featcost_plugin.verdict.finding import DoubtError
from featcost_plugin.wording.findings import sentence
from tests.joins import join, materialize, snapshots, stats_repo

NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC)


def converted(declared, values):
    return as_declared("view", pa.table({"x": values}), {"x": declared})["x"]


@pytest.mark.parametrize(
    ("declared", "arrived", "meant"),
    [
        ("Array(Float64)", ["[\n  1.5e+00,\n  undefined\n]", None, "[]"], [[1.5, None], None, []]),
        ("Array(Float32)", ['[1, "Infinity"]', "null"], [[1, np.inf], None]),
        ("Array(Float64)", [["1.5"], None], [[1.5], None]),
        ("Array(Int64)", [b"[1, 2]"], [[1, 2]]),
        ("Set(String)", ['["undefined", "b"]'], [["undefined", "b"]]),
        ("Float64", [" 1.5", "", None], [1.5, None, None]),
        ("Float64", pa.array(["2", "3"]).dictionary_encode(), [2, 3]),
        ("Int64", [str(2**60 + 1), "7.0"], [2**60 + 1, 7]),
        ("Int64", [Decimal(2**60 + 1)], [2**60 + 1]),
        ("Int64", [3.0, float("nan")], [3, None]),
        ("Bool", ["TRUE", "f", None], [True, False, None]),
        ("String", [10115.0, None], ["10115", None]),
        ("UnixTimestamp", ["2024-01-01T01:00:00+01:00", None], [NEW_YEAR, None]),
        ("UnixTimestamp", [1704067200], [NEW_YEAR]),
    ],
)
def test_values_are_read_as_declared(declared, arrived, meant):
    assert converted(declared, arrived).to_pylist() == meant


@given(st.lists(st.none() | st.lists(st.floats(allow_nan=False), max_size=4), min_size=1))
def test_any_lists_survive_as_json(lists):
    assert converted("Array(Float64)", list(map(json.dumps, lists))).to_pylist() == lists


@pytest.mark.parametrize(
    ("declared", "arrived"),
    [
        ("Array(Float64)", ["1.5;2.5"]),
        ("Array(Float64)", ['{"a": 1}']),
        ("Array(Float64)", [1.5]),
        ("Float64", ["1,5"]),
        ("Float64", [[1.5]]),
        ("Float64", [NEW_YEAR]),
        ("Int64", [1.5]),
        ("Bool", ["maybe"]),
        ("UnixTimestamp", ["soon"]),
        ("Map", [1]),
    ],
)
def test_any_other_mismatch_is_refused_and_named(declared, arrived):
    with pytest.raises(DoubtError) as raised:
        converted(declared, arrived)
    assert f"column x is declared {declared}" in sentence(raised.value.reason)


def test_a_document_does_not_pass_for_a_category():
    assert converted("Map", ['{"a": 1}']).type == pa.json_()


@pytest.mark.parametrize("is_local", [True, False], ids=["own join", "through Feast"])
def test_a_list_that_arrives_as_text_is_what_the_online_store_serves(tmp_path, monkeypatch, is_local):
    rows = snapshots().assign(x=lambda rows: [[x, 2 * x] for x in rows["x"]])
    repo = materialize(stats_repo(tmp_path, rows, columns="x=Array(Float64)"))
    rows.assign(x=rows["x"].map(json.dumps)).to_parquet(repo / "data/rows.parquet")
    monkeypatch.setattr(retrieval, "is_local_parquet", lambda _: is_local)
    joined = join(repo)
    assert joined.aligned()["x"].to_pylist() == rows["x"].tolist() and not joined.doubts
