"""No sentence of a report contradicts another, or says more than its figures do."""

import pytest

from featcost_plugin.report import details
from featcost_plugin.report.choices import risks
from featcost_plugin.report.page import page
from featcost_plugin.report.standing import alarms_of
from featcost_plugin.report.summary import summarize
from featcost_plugin.result import Report
from featcost_plugin.result.cost import Saving, Trim
from featcost_plugin.result.evidence import Exposure
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.findings import sentence
from tests import reports
from tests.report.test_story import SHOP
from tests.reports import after, changed, check_of

REFRESH = Trim(kind="refresh", every_days=7, from_days=1, share=0.05, rows_per_month=3e6)
DROP = Trim(kind="columns", columns=["spend"], share=0.01, rows_per_month=1e3, needs_redeploy=True)


def with_view(report, name, **fields):
    views = [changed(view, **fields) if view.name == name else view for view in report.views]
    return changed(report, views=views, alarms=[])


def detail(report, name):
    view = next(view for view in report.views if view.name == name)
    return " ".join(line for section in details.view_details(report, view) for line in section.lines)


def test_a_retired_view_has_the_retrained_loss_and_a_refresh_its_own():
    retrained = SHOP.retirement.losses[0]
    deployed = changed(retrained, variant="before it is retrained", deployed=True, upper=0.017)
    report = changed(SHOP, retirement=changed(SHOP.retirement, losses=[retrained, deployed]))
    report = changed(report, saving_without_redeploy=Saving(share=0.05))
    assert [row[5] for row in summarize(report).choices.rows] == ["1.7% of lift", "1.2% of lift"]
    retired, slowed = risks(report).lines
    assert "once retrained, repeat_purchase may lose up to 1.2%" in retired
    assert slowed.startswith("With only the slower refreshes") and "1.7%" in slowed


def test_a_view_that_may_be_safe_too_gets_a_check_with_the_whole_set():
    steps = summarize(with_view(SHOP, "customer_90d", reason_code="untested")).steps
    assert steps.lines[-1].startswith("Before you retrain") and "replaces the plan" in steps.lines[-1]
    assert steps.commands[steps.lines[-1]].split()[2:] == ["customer_90d", *sorted(SHOP.retirement.views)]
    cents = Saving(share=0.001, monthly_usd=0.1)
    assert "featcost check" not in reports.document(
        with_view(SHOP, "customer_90d", reason_code="untested", saving=cents)
    )


def test_changed_trims_are_told_and_a_verdict_names_the_run_that_gave_it():
    first = with_view(SHOP, "customer_365d", trims=[DROP])
    later = with_view(with_view(SHOP, "customer_90d", trims=[DROP]), "customer_365d", verdict="inconclusive")
    report = after(first, check_of(SHOP, ["customer_90d"], 0.05), later)
    assert summarize(report).changes.lines == [
        "Now inconclusive: customer_365d.",
        "Trims changed: customer_365d and customer_90d.",
    ]
    assert "from keep in run 1, which last judged it, to inconclusive" in report.timeline.changes[0].text
    assert after(first, first).timeline.trims_changed == []


def test_rows_a_run_times_the_runs_is_rows_a_month():
    first_run = changed(reports.cost(300), rows_scanned=104_000, basis={"rows_scanned": "assumed"})
    report = with_view(SHOP, "customer_favourite", cost=first_run)
    table = summarize(report).views
    row = dict(zip(table.header, table.rows[0], strict=True))
    assert (row["Rows a run"], row["Rows a month"]) == ("300", "9k")
    figures = {label: value for label, value, _ in details.price_figures(report, first_run).tables[0].rows}
    assert (figures["Rows in an average run"], figures["Rows a month"]) == ("300", "9,000")


def test_a_harm_that_may_be_chance_is_not_stated():
    noisy = Exposure(missing=changed(reports.estimate(0.02), low=-0.01))
    model = changed(SHOP.models[0], exposure={view.name: noisy for view in SHOP.views})
    report = changed(SHOP, models=[model], alarms=[])
    for audit, missing in ((report, "6.1% (unclear)"), (SHOP, "20.0%")):
        assert missing in details.view_details(audit, audit.views[0])[-1].tables[0].rows[0]


def test_an_offer_that_undoes_part_of_the_plan_is_another_plan():
    report = reports.trimmed()
    assert summarize(report).choices_notes[-1].startswith("Bolder also retires customer_90d; drops no column")
    offer = changed(
        report.retirement.offers[0], views=["customer_90d", "customer_favourite", "customer_180d"]
    )
    ladder = [changed(report.retirement.ladder[-1], views=offer.views)]
    report = changed(report, retirement=changed(report.retirement, offers=[offer], ladder=ladder))
    assert "retires customer_90d; keeps customer_lifetime;" in summarize(report).choices_notes[-1]


def test_a_views_loss_names_the_rest_of_its_set():
    others = "customer_favourite and customer_lifetime"
    assert f"Without it, on top of retiring customer_180d, {others}," in detail(SHOP, "customer_365d")
    assert f"Without it, on top of retiring {others}," in detail(SHOP, "customer_180d")


def test_an_alarm_is_in_the_row_of_its_view_alone():
    codes = [
        "served_raw",
        "served_undeclared",
        "too_slow",
        "stopped_but_read",
        "disabled_but_read",
        "disabled_input",
    ]
    alarms = [
        sentence(Finding(code, view="clicks", names=("store",), loss=reports.loss(0.1))) for code in codes
    ]
    report = Report.model_validate_json(
        changed(SHOP, alarms=alarms).model_dump_json(exclude={"alarm_details"})
    )
    assert [alarm.code for alarm in report.alarm_details] == codes
    assert alarms_of(report, "clicks") == alarms and alarms_of(report, "store") == []
    assert page(SHOP).count("<b>Alarm:</b> customer_7d is stopped") == page(SHOP).count("<b>Alarm:</b>") == 1


@pytest.mark.parametrize("basis", ["assumed", "measured"])
def test_a_refresh_says_where_todays_cadence_is_assumed(basis):
    cost = changed(reports.cost(9), basis={"runs_per_month": basis})
    report = with_view(SHOP, "customer_365d", cost=cost, trims=[REFRESH])
    assert ("every day (assumed" in reports.document(report)) == (basis == "assumed")


def test_the_bolder_plan_says_how_often_it_would_refresh():
    report, slower = reports.trimmed(), {"every_days": {"customer_365d": 7}}
    offer, rung = (
        changed(report.retirement.offers[0], **slower),
        changed(report.retirement.ladder[-1], **slower),
    )
    report = changed(report, retirement=changed(report.retirement, offers=[offer], ladder=[rung]))
    assert "; refreshes customer_365d every 7 days;" in summarize(report).choices_notes[-1]


def test_markdown_says_what_it_is_that_a_what_if_leaves_unchanged():
    assert "**Plan:** Unchanged." in reports.document(changed(SHOP, what_if="the margin differs"))
