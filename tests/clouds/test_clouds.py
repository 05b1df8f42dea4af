"""What the contract test leaves out, on the stand-ins for Snowflake, BigQuery and Redshift."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from feast import Field
from feast.types import Array, Float64

from featcost_plugin import api
from featcost_plugin.stores import jobs
from featcost_plugin.stores.online.encoding import encode
from tests.joins import join
from tests.repos import make_repo
from tests.stores.test_contract import counts

pytestmark = pytest.mark.slow

TYPES = {
    "snowflake": {"i": "NUMBER", "f": "FLOAT", "O": "TEXT", "M": "TIMESTAMP_LTZ", "b": "BOOLEAN"},
    "bigquery": {"i": "INT64", "f": "FLOAT64", "O": "STRING", "M": "TIMESTAMP", "b": "BOOL"},
    "redshift": {"i": "int8", "f": "float8", "O": "text", "M": "timestamptz", "b": "bool"},
}
SOURCES = {
    "files": "FileSource(path='data/rows.parquet', {})",
    "snowflake": "SnowflakeSource(query='SELECT * FROM \"events\"', {})",
    "bigquery": "BigQuerySource(query='SELECT * FROM `p.d.events`', {})",
    "redshift": "RedshiftSource(query='SELECT * FROM events', {})",
}
TIMES = "name='events', timestamp_field='ts', created_timestamp_column='made', field_mapping={'raw': 'x'}"
VIEWS = """
from feast.aggregation import Aggregation
user = Entity(name="user_id", value_type=ValueType.INT64)
shop = Entity(name="shop", value_type=ValueType.STRING)
keys = [Field(name="user_id", dtype=Int64), Field(name="shop", dtype=String)]
x = Field(name="x", dtype=Float64)
stats = FeatureView(name="stats", entities=[user, shop], source=events, schema=[*keys, x], ttl=timedelta(9))
overall = FeatureView(name="overall", source=events, schema=[x])
terms = [(f, "x") for f in "count count_distinct sum mean min max var std".split()] + [("sum", "paid")]
windows = BatchFeatureView(
    name="windows", entities=[user, shop], source=events, online=False,
    schema=[*keys, *(Field(name=f"{f}_of_{column}", dtype=Float64) for f, column in terms)],
    aggregations=[
        Aggregation(column=column, function=f, time_window=timedelta(days=5), name=f"{f}_of_{column}")
        for f, column in terms
    ],
)
"""


def events(users=8, days=40):
    """A row a day for each user, at any microsecond of it. One in three is written two days late."""
    rng, size = np.random.default_rng(0), users * days
    times = pd.date_range("2024-01-01", periods=days, tz="UTC").repeat(users)
    times = (times + pd.to_timedelta(rng.integers(0, 86_400 * 10**6, size), "us")).as_unit("us")
    ids = np.tile(np.arange(users), days)
    return pd.DataFrame(
        {
            "user_id": ids,
            "shop": np.where(ids % 2, "it's", "Größe"),
            "ts": times,
            "made": (times + pd.to_timedelta(rng.choice([0, 0, 2], size), "D")).as_unit("us"),
            "raw": rng.integers(0, 9, size) / 4,
            "paid": rng.random(size) < 0.5,
        }
    )


ROWS = events()
# Each row is asked for a microsecond too early and just in time.
ASKED = pd.concat(
    [ROWS[["user_id", "shop"]].assign(at=ROWS["ts"] - pd.Timedelta(early, "us"))[::5] for early in (1, 0)],
    ignore_index=True,
)


@pytest.fixture(params=[pytest.param("snowflake", marks=pytest.mark.snowflake), "bigquery", "redshift"])
def cloud(request):
    stand_in = request.getfixturevalue(request.param)
    stand_in.name = request.param
    return stand_in


def repo_in(cloud, folder, rows=ROWS, times=TIMES, **types):
    types = {name: TYPES[cloud.name][kind.kind] for name, kind in rows.dtypes.items()} | types
    cloud.load("p.d.events" if cloud.name == "bigquery" else "events", types, rows)
    source = f"events = {SOURCES[cloud.name].format(times)}"
    return make_repo(folder / cloud.name, source + VIEWS, offline_store=cloud.offline_store)


def in_files(folder, rows=ROWS, times=TIMES):
    return make_repo(folder / "files", f"events = {SOURCES['files'].format(times)}" + VIEWS, {"rows": rows})


def assert_same_values(repo, files, asked, view, late_rows):
    there, here = (join(where, asked, view, late_rows).aligned().to_pandas() for where in (repo, files))
    pd.testing.assert_frame_equal(there.astype(float), here.astype(float), obj=f"{view}, {late_rows}")
    return here


def test_every_kind_of_query_gives_what_files_give(cloud, tmp_path):
    """Two keys and none, a renamed column, each aggregate, and labels that share a millisecond."""
    repo, files = repo_in(cloud, tmp_path), in_files(tmp_path)
    for view in ("stats", "overall", "windows"):
        for late_rows in ("use", "ignore"):
            assert assert_same_values(repo, files, ASKED, view, late_rows).notna().any(axis=None)
    assert counts(repo) == counts(files)


def test_no_answer_has_more_rows_than_were_asked_for(cloud, tmp_path, monkeypatch):
    repo, sizes, run = repo_in(cloud, tmp_path), [], jobs.run
    monkeypatch.setattr(jobs, "run", lambda *job, **how: sizes.append(len(rows := run(*job, **how))) or rows)
    assert join(repo, ASKED, "stats").without_late_rows
    assert join(repo, ASKED, "windows").without_late_rows
    assert max(sizes) <= len(ASKED) < len(ROWS)


def test_a_list_in_json_text_is_sized_as_a_list():
    lists, fields = [[0.5, 1.5, 2.5]] * 40, [Field(name="x", dtype=Array(Float64))]
    as_text, as_lists = (
        encode(pa.table({"x": x}), fields, [], False) for x in (list(map(str, lists)), lists)
    )
    assert as_text == as_lists


def test_a_query_that_finds_no_row_is_no_error(cloud, tmp_path):
    repo, strangers = repo_in(cloud, tmp_path), ASKED.assign(user_id=99)
    for view in ("stats", "windows"):
        assert not join(repo, strangers, view, "ignore").has_value.any()


def test_a_source_dated_by_day_is_read(cloud, tmp_path):
    rows = ROWS.drop(columns="made").assign(ts=ROWS["ts"].dt.floor("D"))
    times = "name='events', timestamp_field='ts', field_mapping={'raw': 'x'}"
    files = in_files(tmp_path, rows, times)
    times += ", timestamp_field_type='DATE'" * (cloud.name == "bigquery")
    repo = repo_in(cloud, tmp_path, rows.assign(ts=rows["ts"].dt.date), times, ts="DATE")
    for view in ("stats", "windows"):
        assert_same_values(repo, files, ASKED, view, None)
    assert counts(repo) == counts(files)


def test_diff_prices_an_edit_in_the_warehouse(cloud, tmp_path):
    added = 'again = FeatureView(name="again", entities=[user], source=events, schema=[keys[0], x])\n'
    diffs = []
    for repo in (repo_in(cloud, tmp_path), in_files(tmp_path)):
        (repo / "definitions.py").write_text((repo / "definitions.py").read_text() + added)
        diffs.append(api.diff(repo))
    there, here = diffs
    assert there.passed and there.rows_per_month_change == here.rows_per_month_change > 0
    if cloud.name != "bigquery":  # It bills by bytes.
        assert there.monthly_usd_change == pytest.approx(here.monthly_usd_change, rel=1e-3)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit, ConnectionError])
def test_nothing_is_left_behind_wherever_a_join_is_stopped(cloud, tmp_path, stop):
    """The stand-in calls `after` once the warehouse has a statement, and before its answer is back."""
    repo = repo_in(cloud, tmp_path)
    before, steps = cloud.contents(), []
    cloud.after = steps.append
    join(repo, ASKED, "stats", "use")
    assert cloud.contents() == before and len(steps) >= 3
    for last in range(len(steps)):
        countdown = iter(range(last, -99, -1))

        def interrupt(statement, countdown=countdown):
            if next(countdown) == 0:
                raise stop

        cloud.after = interrupt
        # A removal that fails is no error.
        with suppress(Exception) if stop is ConnectionError else pytest.raises(stop):
            join(repo, ASKED, "stats", "use")
        assert cloud.contents() == before, steps[last]


def test_the_analyzer_refuses_what_bigquery_refuses(bigquery):
    bigquery.load(
        "p.d.t",
        {"x": "FLOAT64", "at_": "DATETIME"},
        pd.DataFrame({"x": [], "at_": []}).astype({"at_": "M8[us]"}),
    )
    refusals = {
        "SUM(1) OVER (PARTITION BY x)": "Partitioning by expressions of type FLOAT64",
        "at_ < CURRENT_TIMESTAMP()": "No matching signature",
        "y": "Unrecognized name",
    }
    for term, refusal in refusals.items():
        with pytest.raises(Exception, match=re.escape(refusal)):
            bigquery.query(f"SELECT {term} FROM `p.d.t`")
    bigquery.refused.clear()
