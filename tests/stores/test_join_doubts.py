"""Joins that look whole and are not: damaged parts, missing keys, a stopped source, an outage."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from featcost_plugin.errors import FeatcostError, OutageError
from tests.joins import MONTHS, USERS, doubts, join, labels, snapshots, stats_repo

DOUBLED = """
@on_demand_feature_view(sources=[stats], schema=[Field(name="z", dtype=Float64)])
def doubled(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"z": rows["x"].astype(float) * 2})
"""


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return stats_repo(tmp_path_factory.mktemp("doubts"), snapshots(), more=DOUBLED)


@pytest.fixture
def holding(repo):
    """The repo, with these parts as its source."""
    source = repo / "data" / "rows.parquet"

    def write(*parts):
        for old in source.glob("*") if source.is_dir() else source.parent.glob(source.name):
            old.unlink()
        source.mkdir(exist_ok=True)
        for number, part in enumerate(parts):
            part.to_parquet(source / f"{number}.parquet", index=False)
        return repo

    return write


def halves():
    return [part for _, part in snapshots().groupby(snapshots()["user_id"] % 2)]


@pytest.mark.parametrize(
    "change",
    [
        lambda part: part.rename(columns={"user_id": "User_ID"}),
        lambda part: part.rename(columns=str.upper).iloc[:, ::-1],
        lambda part: part.astype(str),
        lambda part: part.assign(at=part["at"].dt.date, user_id=part["user_id"].astype(float)),
    ],
    ids=["key", "every name", "text", "dates and floats"],
)
@pytest.mark.parametrize("order", [1, -1], ids=["second", "first"])
def test_parts_are_joined_alike(holding, change, order):
    even, odd = halves()
    joined = join(holding(*[even, change(odd)][::order]))
    assert joined.aligned()["x"].to_pylist() == snapshots()["x"].tolist()
    assert not joined.doubts


@pytest.mark.parametrize(
    ("column", "said"),
    [("user_id", "50% of the rows have no user_id"), ("at", "no time"), ("x", "no column x")],
)
def test_a_part_that_lacks_a_column_is_in_doubt(holding, column, said):
    even, odd = halves()
    assert said in doubts(holding(even, odd.rename(columns={column: "other"})))


@pytest.mark.parametrize("filler", [None, -1])
def test_labels_without_a_key_are_in_doubt_unless_few(holding, filler):
    repo, asked = holding(snapshots()), labels().astype({"user_id": "Int64"})
    asked.loc[:1, "user_id"] = filler
    assert not doubts(repo, asked)
    asked.loc[::4, "user_id"] = filler
    assert "25% of the rows have no user_id" in doubts(repo, asked)
    assert join(repo, asked, "doubled").parents[0].doubts


def test_an_on_demand_view_is_also_computed_from_what_was_known_before_a_backfill(tmp_path):
    known = snapshots().assign(created=lambda rows: rows["at"])
    late = snapshots(seed=1).assign(created=MONTHS[-1] + pd.Timedelta(days=99))
    repo = stats_repo(tmp_path, pd.concat([known, late]), more=DOUBLED)
    ((finding, joined),) = join(repo, view="doubled").alternatives(len(known))
    assert (finding.code, finding.view) == ("late_rows", "stats")
    np.testing.assert_array_equal(joined.aligned()["z"], 2 * known["x"])


def test_a_source_that_stopped_before_the_labels_is_no_static_table(holding):
    earlier = MONTHS - pd.DateOffset(years=1)
    assert "rewritten regularly until 2023-12-01" in doubts(holding(snapshots(earlier)))
    assert not doubts(holding(snapshots(earlier[-1:])))
    assert not doubts(holding(snapshots(earlier[[0, -1]]))), "loaded, and corrected once"
    assert not doubts(holding(snapshots(earlier).assign(x=lambda rows: rows["user_id"]))), "copied unchanged"


def test_a_stop_shows_though_each_entity_has_one_label(holding):
    once = pd.DataFrame({"user_id": range(USERS), "at": pd.date_range(MONTHS[0], periods=USERS, freq="6D")})
    assert "until 2024-07-01" in doubts(holding(snapshots(MONTHS[:7])), once)
    assert not doubts(holding(snapshots()), once)
    assert not doubts(holding(snapshots(MONTHS[::3])), once)


def test_a_source_that_lags_by_a_few_days_has_not_stopped(holding):
    assert not doubts(holding(snapshots(pd.date_range(MONTHS[0], MONTHS[-1] + pd.Timedelta(days=7)))))


@pytest.mark.parametrize("view", ["stats", "doubled"])
def test_a_source_that_cannot_be_read_is_an_outage(holding, view):
    repo = holding()
    source = repo / "data" / "rows.parquet"
    for damage in (lambda: None, source.rmdir, lambda: source.write_bytes(b"half a file")):
        damage()
        with pytest.raises(OutageError):
            join(repo, view=view)
    with pytest.raises(FeatcostError, match="no column x") as raised:
        join(holding(snapshots().drop(columns="x")), view=view)
    assert not isinstance(raised.value, OutageError)


def test_a_wide_list_is_refused_from_its_first_rows_unless_sparse(tmp_path):
    def write(block):
        rows = pa.table(snapshots(MONTHS[:1], users=len(block)).drop(columns="x"))
        lists = pa.FixedSizeListArray.from_arrays(block.ravel(), block.shape[1]).cast(pa.list_(pa.float32()))
        pq.write_table(
            rows.append_column("x", lists), tmp_path / "data" / "rows.parquet", row_group_size=2048
        )

    repo = stats_repo(tmp_path, snapshots().assign(x=[[1.0]] * 12 * USERS), columns="x=Array(Float32)")
    asked = pd.DataFrame({"user_id": np.arange(700_000) % 8192, "at": MONTHS[1]})
    write(np.eye(8192, 1536, dtype=np.float32))
    assert join(repo, asked).has_value.all()

    write(np.ones((8192, 1536), np.float32))
    with (repo / "data" / "rows.parquet").open("r+b") as file:  # Reading the last lists would now fail.
        file.seek(pq.read_metadata(file).row_group(3).column(2).data_page_offset)
        file.write(b"\xff" * 16)
    with pytest.raises(FeatcostError, match="700,000 label rows of 1,536 columns are past the limit"):
        join(repo, asked)
