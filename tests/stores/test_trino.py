"""What the contract does not reach on Trino and Athena: large uploads, `diff`, and Ctrl-C during a query."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from tenacity import retry, stop_after_delay, wait_fixed

from featcost_plugin import api
from featcost_plugin.errors import OutageError
from featcost_plugin.stores import leftovers
from tests.athena import on_trino
from tests.joins import MONTHS, join, snapshots
from tests.repos import make_repo

COLUMNS = "at timestamp, user_id bigint, x double"
USER = "dict(user_id=Int64)"
VIEW = """
from feast.infra.offline_stores.contrib.trino_offline_store.trino_source import TrinoSource
keys = {keys}
stats = FeatureView(
    name="stats",
    entities=[Entity(name=name, value_type=kind.to_value_type()) for name, kind in keys.items()],
    schema=[Field(name=name, dtype=kind) for name, kind in dict(keys, x=Float64).items()],
    source={kind}Source(name="rows", timestamp_field="at", {where}),
)
"""
SUMMED = """
from feast.aggregation import Aggregation
summed = BatchFeatureView(
    name="summed",
    entities=[Entity(name="user_id")],
    schema=[Field(name="user_id", dtype=Int64), Field(name="sum_x", dtype=Float64)],
    source=stats.batch_source,
    aggregations=[Aggregation(column="x", function="sum", time_window=timedelta(days=40))],
)
"""


def trino_repo(trino, folder, query, keys=USER):
    definitions = VIEW.format(keys=keys, kind="Trino", where=f"query={query!r}")
    return make_repo(folder, definitions, settings={}, offline_store=trino.offline_store)


@pytest.mark.slow
def test_labels_past_the_longest_statement_keep_their_text_digits_and_microseconds(trino, tmp_path):
    """The source's times have a zone, as Iceberg's may."""
    names = ["it's", 'a "b" \\ Größe 🙂', "'); DROP TABLE stats; --", "x" * 300]
    rows = snapshots(MONTHS[:1], users=12_000)
    rows = rows.assign(user_id=rows["user_id"] + 2**60, name=names * 3_000)
    trino.load("stats", rows, f"{COLUMNS}, name varchar")
    at = "TIMESTAMP '2024-01-01 09:00:00.000400 Asia/Tokyo'"
    query = f"SELECT {at} AS at, user_id, name, x FROM {trino.name}.stats"
    repo = trino_repo(trino, tmp_path, query, "dict(user_id=Int64, name=String)")
    is_in_time = rows.index % 5 > 0
    asked = rows.drop(columns="x").assign(at=rows["at"] + pd.to_timedelta(399 + is_in_time, "us"))
    asked.loc[1, "at"] += pd.Timedelta(days=1)  # Feast cuts the latest label's time to the millisecond.
    assert asked["name"].str.len().sum() + 19 * len(asked) > 1_000_000
    pd.testing.assert_series_equal(join(repo, asked).aligned().to_pandas()["x"], rows["x"].where(is_in_time))
    assert trino.run("SHOW TABLES") == [["stats"]]


@pytest.mark.slow
def test_diff_prices_a_new_view_and_a_lost_table_is_an_outage(trino, tmp_path):
    trino.load("stats", snapshots(), COLUMNS)
    repo = trino_repo(trino, tmp_path, f"SELECT * FROM {trino.name}.stats")
    with (repo / "definitions.py").open("a") as definitions:
        definitions.write(
            "new = FeatureView(name='new', entities=[Entity(name='user_id')], source=stats.batch_source)"
        )
    (change,) = api.diff(repo).views
    assert change.name == "new" and change.rows_per_month_change > 0
    trino.run("DROP TABLE stats")
    with pytest.raises(OutageError, match="does not exist"):
        join(repo)


@pytest.mark.slow
def test_ctrl_c_cancels_the_query_on_trino(trino, tmp_path, ctrl_c):
    trino.load("stats", snapshots(), COLUMNS)
    trino.run("CREATE VIEW slow AS SELECT * FROM stats")
    repo = trino_repo(trino, tmp_path, f"SELECT * FROM {trino.name}.slow")
    numbers = "UNNEST(sequence(1, 9999))"
    endless = f"SELECT max(rand()) FROM {numbers}, {numbers}, {numbers}"
    trino.run(f"CREATE OR REPLACE VIEW slow AS SELECT at, user_id, ({endless}) AS x FROM stats")

    @retry(wait=wait_fixed(1), stop=stop_after_delay(120), reraise=True)
    def until_the_join_is(state):
        joins = f"regexp_like(query, '(?s)^\\s*/\\*.*{trino.name}')"
        assert trino.run(f"SELECT state FROM system.runtime.queries WHERE {joins}") == [[state]]

    with ThreadPoolExecutor(1) as thread, pytest.raises(KeyboardInterrupt):
        pressed = thread.submit(until_the_join_is, "RUNNING")
        pressed.add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGINT))
        join(repo)
    pressed.result()
    until_the_join_is("FAILED")
    assert trino.run("SHOW TABLES") == [["slow"], ["stats"]]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.slow
@pytest.mark.parametrize("has_finished", [False, True])
def test_ctrl_c_leaves_no_answer_on_athena(trino, tmp_path, monkeypatch, has_finished):
    trino.load("stats", snapshots(), COLUMNS)
    athena = on_trino(trino, tmp_path / "bucket", monkeypatch)
    definitions = VIEW.format(keys=USER, kind="Athena", where=f"table='stats', **{athena.where}")
    repo = make_repo(tmp_path / "repo", definitions, offline_store=athena.offline_store)
    status = athena.get_query_execution

    def interrupted(QueryExecutionId):
        if "entity_dataframe" in athena.queries[QueryExecutionId]:
            athena.get_query_execution = status
            if has_finished:
                athena.catch_up()
                assert any("/unload/" in key for key in athena.s3.files())
            raise KeyboardInterrupt
        return status(QueryExecutionId)

    athena.get_query_execution = interrupted
    with pytest.raises(KeyboardInterrupt):
        join(repo)
    assert athena.contents() == {"stats"}


def test_what_cannot_be_removed_is_named_without_a_password(caplog):
    def refuse(name):
        raise PermissionError("postgresql://me:hunter2@db/shop says no")

    leftovers.remove("feast_entity_df_1", refuse)
    assert "could not remove feast_entity_df_1" in caplog.text and "hunter2" not in caplog.text


@pytest.mark.slow
def test_an_answer_of_no_rows_on_athena_has_no_file_and_is_read_all_the_same(trino, tmp_path, monkeypatch):
    """In a bulk load, no event was created before its label."""
    trino.load(
        "stats", snapshots().assign(created=pd.Timestamp("2026-01-01")), f"{COLUMNS}, created timestamp"
    )
    athena = on_trino(trino, tmp_path / "bucket", monkeypatch)
    where = f"table='stats', created_timestamp_column='created', **{athena.where}"
    definitions = VIEW.format(keys=USER, kind="Athena", where=where) + SUMMED
    repo = make_repo(tmp_path / "repo", definitions, offline_store=athena.offline_store)
    summed = join(repo, view="summed")
    assert summed.has_value.all() and not summed.without_late_rows
    monkeypatch.setattr("featcost_plugin.stores.joining.retrieval.can_join", lambda *_: False)
    assert not join(repo, late_rows="ignore").has_value.any()
