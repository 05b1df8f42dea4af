"""Feast applies the ttl offline only, so a served view may give models values that training never saw."""

import numpy as np
import pandas as pd
import pytest
from feast import FeatureStore
from sqlalchemy import NullPool, create_engine

from featcost_plugin.registry.catalog import Input
from featcost_plugin.stores.joining import retrieval
from featcost_plugin.wording.findings import sentence
from tests.joins import MONTHS, USERS, join, labels, materialize, snapshots, stats_repo
from tests.prices import postgres_settings
from tests.stores.test_join_doubts import DOUBLED
from tests.stores.test_join_stores import KINDS_OF_VIEW, POSTGRES
from tests.stores.test_shared_reads import joins
from tests.stores.test_value_source import serve

ROWS = snapshots()
ASKED = labels().assign(at=ROWS["at"] + pd.to_timedelta(np.where(ROWS["user_id"] % 10, 10, 1), "D"))
"""A tenth of the labels come within two days of a snapshot."""


def values(joined):
    return joined.aligned()[0].to_numpy()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return materialize(stats_repo(tmp_path_factory.mktemp("ttl"), ROWS, ttl=2, more=DOUBLED))


@pytest.mark.parametrize("is_local", [True, False], ids=["own join", "through Feast"])
def test_the_hidden_values_are_those_that_feast_serves(served, monkeypatch, is_local):
    monkeypatch.setattr(retrieval, "is_local_parquet", lambda _: is_local)
    joined, entities = join(served, ASKED), [{"user_id": user} for user in range(USERS)]
    online = FeatureStore(str(served)).get_online_features(["stats:x"], entities).to_dict()["x"]
    assert joined.has_value.mean() == pytest.approx(0.1)
    np.testing.assert_array_equal(values(joined.without_ttl), ROWS["x"])
    np.testing.assert_array_equal(values(joined.without_ttl)[-USERS:], online)
    assert "ttl of stats hides from 90% of the labels" in sentence(joined.ttl_skew(len(ASKED)))


def test_an_on_demand_view_is_computed_from_its_parents_hidden_values(served):
    joined = join(served, ASKED, "doubled")
    np.testing.assert_array_equal(values(joined.without_ttl), 2 * ROWS["x"])
    assert joined.ttl_skew(len(ASKED)).view == "stats"


def test_only_the_label_rows_show_a_skew(served):
    on_time = ROWS[["at", "user_id"]]
    assert join(served, on_time).without_ttl is None
    assert join(served, pd.concat([on_time, ASKED], ignore_index=True)).ttl_skew(len(on_time)) is None


def test_a_view_that_nothing_writes_online_has_no_skew(tmp_path):
    assert join(stats_repo(tmp_path, ROWS, ttl=2), ASKED).without_ttl is None


def test_models_that_share_a_read_each_get_their_own_hidden_values(served):
    first, second = joins(served, [ASKED[:300], ASKED[200:]], Input("stats", ("x",)))
    np.testing.assert_array_equal(values(first.without_ttl), ROWS["x"][:300])
    np.testing.assert_array_equal(values(second.without_ttl), ROWS["x"][200:])


@pytest.mark.slow
@pytest.mark.parametrize(("days", "coverage"), [(5, 0.1), (15, 1)])
def test_a_store_that_expires_keys_serves_nothing_older(tmp_path, redis_port, days, coverage):
    redis = {"type": "redis", "connection_string": f"127.0.0.1:{redis_port}", "key_ttl_seconds": days * 86400}
    joined = join(materialize(stats_repo(tmp_path, ROWS, ttl=2, online_store=redis)), ASKED)
    assert (joined.without_ttl or joined).has_value.mean() == pytest.approx(coverage)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_hidden_values_are_found_in_a_database_with_and_without_code(postgres, tmp_path):
    ROWS.to_sql("stats", create_engine(postgres, poolclass=NullPool), index=False)
    more = KINDS_OF_VIEW.replace("days=400", "days=2").replace('name="coded",', 'name="coded", online=True,')
    repo = stats_repo(tmp_path, None, POSTGRES, ttl=2, more=more, offline_store=postgres_settings(postgres))
    newest = ROWS[ROWS["at"] == MONTHS[-1]]
    for view, factor in (("stats", 1), ("coded", 2)):
        serve(repo, view, newest.assign(x=factor * newest["x"]))
        np.testing.assert_allclose(values(join(repo, ASKED[60:], view).without_ttl), factor * ROWS["x"][60:])
