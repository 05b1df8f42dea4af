"""A check downloads its own sample, and a read that the counts show to be too large is never sent."""

import numpy as np
import pandas as pd
import pytest
import yaml
from feast.infra.offline_stores.remote import RemoteRetrievalJob

import featcost_plugin
from featcost_plugin.stores import jobs
from featcost_plugin.stores.joining import late_rows, store_reader
from tests.joins import FILE, MONTHS, join, labels, materialize, snapshots, stats_repo
from tests.prices import prices_of
from tests.stores.test_join_stores import behind_a_server, postgres_repo

pytestmark = pytest.mark.slow


@pytest.fixture
def sizes(monkeypatch):
    """The rows of each answer of a remote offline store."""
    seen, to_arrow = [], RemoteRetrievalJob.to_arrow
    monkeypatch.setattr(
        RemoteRetrievalJob, "to_arrow", lambda job: seen.append(len(rows := to_arrow(job))) or rows
    )
    return seen


def test_behind_a_server_only_the_join_itself_downloads_the_times_of_files(tmp_path, sizes):
    """The served values are compared, and the labels of strangers are looked up past the ttl."""
    repo = materialize(stats_repo(tmp_path, snapshots(users=300), ttl=20))
    asked = pd.concat([labels(users=5), labels(users=2).assign(user_id=lambda rows: rows["user_id"] + 900)])
    with behind_a_server(repo):
        joined = join(repo, asked)
    assert joined.has_value.sum() == 60 and not joined.doubts
    assert sum(size > len(asked) for size in sizes) == 1


def test_behind_a_server_late_rows_take_one_download(postgres, tmp_path, sizes, monkeypatch):
    known = snapshots().assign(created=lambda rows: rows["at"])
    late = snapshots(seed=1).assign(created=pd.Timestamp("2025-06-01", tz="UTC"))
    repo, asked = postgres_repo(postgres, tmp_path, pd.concat([known, late])), labels(users=5)
    monkeypatch.setattr(late_rows, "SAMPLE", 20)
    with behind_a_server(repo):
        values = join(repo, asked).without_late_rows.aligned()["x"]
    np.testing.assert_allclose(values, known.query("user_id < 5")["x"])
    assert sum(size > len(asked) for size in sizes) == 1


def test_behind_a_server_a_busy_day_is_not_downloaded_for_a_sample(tmp_path, monkeypatch):
    rows = snapshots(pd.date_range("2024-01-01", periods=2 * 1440, freq="min", tz="UTC"), users=10)
    repo, pulled, to_arrow = (
        stats_repo(tmp_path, rows.assign(y=1.0), columns="y=Float64"),
        [],
        RemoteRetrievalJob.to_arrow,
    )
    monkeypatch.setattr(
        RemoteRetrievalJob, "to_arrow", lambda job: pulled.append(to_arrow(job)) or pulled[-1]
    )
    local = prices_of(repo).costs["stats"]
    with behind_a_server(repo):
        assert prices_of(repo).costs["stats"].rows_scanned == local.rows_scanned
    assert 500 <= max(len(rows) for rows in pulled if "y" in rows.column_names) < 1000


@pytest.mark.parametrize("limit", ["scan", "download"])
def test_a_read_that_the_counts_show_to_be_past_a_limit_is_not_sent(tmp_path, monkeypatch, limit):
    source = FILE.replace("data/", f"file://{tmp_path}/data/")  # Feast joins a file that a URL names.
    repo, asked = stats_repo(tmp_path, snapshots(), source), labels(MONTHS)
    asked.assign(y=snapshots()["x"]).rename(columns={"at": "event_timestamp"}).to_parquet(repo / "y.parquet")
    model = {"features": ["stats:x"], "labels": "y.parquet", "target": "y"}
    pricing = {"max_scan_gb": 1e-5} if limit == "scan" else {}
    (repo / "featcost.yaml").write_text(yaml.safe_dump({"models": {"model": model}, "pricing": pricing}))
    monkeypatch.setattr(store_reader, "MAX_CELLS", 1000)
    monkeypatch.setattr(jobs, "fetch", lambda *_: pytest.fail("A query was sent."))
    if limit == "scan":
        with pytest.raises(featcost_plugin.FeatcostError, match=r"scan 720 rows .*max_scan_gb"):
            featcost_plugin.audit(repo, workers=1)
    else:
        (view,) = featcost_plugin.audit(repo, workers=1).views
        assert view.verdict == "blocked" and "a download of 720 rows" in view.reason
