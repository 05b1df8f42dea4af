"""A trim that is not worth a redeploy stays out of the plan, and advice worth cents is only in the JSON."""

import pytest
import yaml

from featcost_plugin import FeatcostError, api
from featcost_plugin.changes import ChangeSet, FeatureRef
from featcost_plugin.config import Config
from featcost_plugin.config.base import Amount
from featcost_plugin.config.load import parse
from featcost_plugin.pricing import given_prices
from featcost_plugin.result.cost import Saving, Trim, is_worth_cents
from featcost_plugin.retirement.history.advised import advised_trims
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.trims import without_small_drops
from tests.repos import ONE_SOURCE, make_repo
from tests.retirement.test_plan import catalog
from tests.runs import report, runs, view
from tests.test_doctor import LABELS, MODEL, ROWS

DEFINITIONS = f"""{ONE_SOURCE}
signal, noise = view("signal", "a", "b", "m"), view("noise", "n")
service = FeatureService(name="m_v1", features=[signal, noise])
"""


@pytest.mark.parametrize(
    ("typed", "amount"),
    [
        ("5%", (5, True)),
        (0.05, (5, True)),
        (0, (0, False)),
        (50, (50, False)),
        ("$1,200.50", (1200.5, False)),
    ],
)
def test_it_is_a_share_or_dollars(typed, amount):
    assert parse(Config, {"min_saving": typed}).min_saving == amount


@pytest.mark.parametrize("typed", ["lots", -1, True, [5]])
def test_anything_else_is_refused_with_the_fix(typed):
    with pytest.raises(FeatcostError, match="such as 50"):
        parse(Config, {"min_saving": typed})


@pytest.mark.parametrize(("percent", "left"), [(0, ["a:x", "b:x"]), (5, ["a:x"]), (50, [])])
def test_only_the_small_drops_leave_a_candidate(percent, left):
    prices = given_prices({"a": 96, "b": 4}, dict.fromkeys("ab", ("x", "y")))
    possible = ChangeCatalog(catalog(), prices, min_saving=Amount(percent, is_percent=True))
    plan = ChangeSet.of(columns=[FeatureRef("a", "x"), FeatureRef("b", "x")])
    assert [*map(str, without_small_drops(plan, possible).columns)] == left


@pytest.mark.slow
def test_it_changes_no_verdict_and_the_plan_is_a_set_that_passed(tmp_path):
    views = {"signal": {"monthly_usd": 900, "max_staleness": 0}}
    settings = {"models": {"m": MODEL | {"learner": "linear"}}, "views": views}
    repo = make_repo(tmp_path, DEFINITIONS, {"rows": ROWS, "labels": LABELS}, settings)

    def audit(min_saving):
        (repo / "featcost.yaml").write_text(yaml.safe_dump(settings | {"min_saving": min_saving}))
        audited = api.audit(repo, workers=1)
        passed = [*audited.retirement.ladder, *audited.column_advice.ladder]
        assert audited.plan().changes in [rung.changes for rung in passed if rung.passed]
        return audited.standings, audited.plan().columns, [trim.dropped for trim in api.plan(repo).trims]

    verdicts = {"signal": "keep", "noise": "retire"}
    assert audit(0) == (verdicts, ["signal:m"], [["signal:m"]])
    assert audit("60%") == audit("$5,000") == (verdicts, [], [])


def test_advice_worth_cents_is_in_the_json_and_not_in_the_plan():
    assert is_worth_cents(Saving(share=0.001, monthly_usd=0.4))
    assert not is_worth_cents(Saving(share=0.001, monthly_usd=4))
    assert not is_worth_cents(Saving(share=0.2, monthly_usd=0.4))
    audited = report(a=view("a", "keep", trims=[Trim(kind="incremental", minor=True)]))
    assert audited.to_dict()["views"][0]["trims"][0]["minor"]
    assert audited.trims_of(audited.views[0]) == advised_trims(runs(audited)) == []
