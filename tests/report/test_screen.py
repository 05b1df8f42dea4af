"""The default text is one screen, which opens with the choices."""

import pytest

from featcost_plugin.report import show
from featcost_plugin.report.document import MAX_VIEWS
from featcost_plugin.result import Confirmation
from featcost_plugin.result.cost import Saving, Total, Trim
from featcost_plugin.result.lifecycle import Change, Timeline
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.findings import sentence
from tests import reports
from tests.reports import changed

SHOP = reports.audit()
WEEK = changed(
    SHOP,
    views=[view for view in SHOP.views if view.verdict in ("keep", "inconclusive")],
    retirement=Confirmation(),
    column_advice=None,
    saving=Saving(),
    alarms=[],
    timeline=Timeline(run=8, previous_run=7),
    models=[changed(SHOP.models[0], stand_in=True)],
)


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(report, verbose=False):
        show(report, "text", verbose)
        return capsys.readouterr().out

    return run


def test_it_grows_by_a_line_a_view_up_to_a_limit(printed):
    report = reports.large(300, 10)
    few, more = (printed(changed(report, views=report.views[:n])).splitlines() for n in (14, 15))
    assert len(more) == len(few) + 1
    output = printed(report)
    assert len(output.splitlines()) < 45 + MAX_VIEWS and "280 more views" in output
    assert all(view.name in printed(report, verbose=True) for view in report.views[-1:])


def test_reasons_columns_and_terms_wait_for_verbose(printed):
    screen, full = printed(reports.trimmed()), printed(reports.trimmed(), verbose=True)
    assert "drop 1 column, refresh every 7 days" in screen
    for words in ("Why\n", "column spend", "Terms\n", "Who pays"):
        assert words not in screen and full.count(words) == 1


def test_a_quiet_week_is_one_line(printed):
    quiet = "featcost audit, run 8: nothing changed, and nothing to do. A stand-in judged.\n"
    assert printed(WEEK) == quiet and "customer_365d" in printed(WEEK, verbose=True)
    idea = [changed(view, trims=[Trim(kind="incremental", counted=False)]) for view in WEEK.views]
    assert printed(changed(WEEK, views=idea)) == quiet


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"alarms": ["a is stopped."]}, "ALARM: a is stopped."),
        ({"timeline": Timeline(run=1)}, "A stand-in was retrained"),
        ({"views": SHOP.views[-2:]}, "See what blocks customer_30d"),
        ({"views": [changed(WEEK.views[0], trims=[Trim(kind="incremental")])]}, "featcost plan"),
        ({"timeline": changed(WEEK.timeline, planned={"customer_90d": 3})}, "Still being retired"),
        ({"models": [changed(WEEK.models[0], problem="it has no labels")]}, "cannot be audited"),
        (
            {"timeline": changed(WEEK.timeline, changes=[Change(kind="withdrawn", view="a", text="")])},
            "Since run 7: No longer to be retired: a.",
        ),
    ],
)
def test_a_week_with_news_or_work_is_not_quiet(printed, fields, words):
    assert words in printed(changed(WEEK, **fields))


def test_views_that_changed_alike_share_a_line(printed):
    changes = [Change(kind="added", view=f"v{n}", text=f"v{n} is new.") for n in range(50)]
    output = printed(changed(WEEK, timeline=changed(WEEK.timeline, changes=changes)), verbose=True)
    assert "New in the registry: v0, v1, v2, v3 and 46 more." in output and "v0 is new" not in output


def test_a_price_list_has_few_payers_and_suggests_init_only_without_settings(printed):
    tags = [Total(name=f"tag={n}", views=1, rows_per_month=n) for n in range(120)]
    report = changed(reports.price_list(), totals=changed(SHOP.totals, by_tag=tags))
    full = printed(report, verbose=True)
    assert "tag=" not in printed(report) and full.count("tag=") == 10 and "tag=119" in full
    assert "featcost init" not in full and "featcost init" in printed(changed(report, has_settings=False))


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("year", "costs repeat_purchase 9.0% of its lift (at least 4.0%) over the last twelve months"),
        ("season", "loses at least 30.0% of its lift in one period"),
        ("unpruned", "loses at least 6.0% of its lift when its trees are grown whole"),
    ],
)
def test_keep_quotes_the_test_that_showed_a_loss_and_no_gain(test, words):
    tests = {"forward": 0.01, "year": 0.14, "season": 0.15, "unpruned": 0.06}
    loss = changed(reports.loss(-0.004), tests=tests, year_share=0.09, year_lower=0.04, passed=False)
    reason = sentence(Finding("needed", detail=test, loss=loss))
    assert words in reason and "-0.4%" not in reason


def test_a_failed_check_gives_the_loss_of_its_set_once_beside_the_view_to_blame(printed):
    check = reports.check_of(SHOP, ["customer_90d", "customer_180d"], 0.05)
    assert printed(check).count("It was checked.") == 1
    needed = {"verdict": "keep", "reason_code": "needed", "reason": "It is needed."}
    views = [changed(view, **needed) if view.name == "customer_90d" else view for view in check.views]
    output = printed(changed(check, views=views))
    assert "customer_90d: It is needed." in output and "It was checked." not in output


def test_with_no_plan_a_further_check_is_not_said_to_replace_one(printed):
    views = [changed(view, reason_code="untested") for view in WEEK.views if view.verdict == "inconclusive"]
    output = printed(changed(WEEK, views=views, timeline=None))
    assert "featcost check customer_90d" in output and "Before you retrain" not in output


def test_a_price_list_defines_no_margin_and_compares_no_view_that_never_runs(printed):
    report = reports.price_list()
    ratio = changed(report.views[0], name="ratio", kind="on_demand", cost=reports.cost(0))
    full = printed(changed(report, views=[*report.views, ratio]), verbose=True)
    assert "Margin" not in full and full.count("ratio ") == 1
