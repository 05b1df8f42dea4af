"""A saving is expected until a later bill or job history shows it."""

from dataclasses import replace
from datetime import date, timedelta

import pandas as pd
import pytest

from featcost_plugin.assemble.plan import build_plan
from featcost_plugin.config import Config
from featcost_plugin.config.costs import BillSettings
from featcost_plugin.pricing.bill import read_bill
from featcost_plugin.registry.catalog import Catalog, View
from featcost_plugin.registry.jobs import JobRuns, Pipelines
from featcost_plugin.result.cost import Cost, Saving, Totals, UpstreamJob
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.plan import draft_plan
from tests.pricing.test_bill import charges
from tests.runs import START, report, runs, view

AFTER = Catalog("test", {"kept": View("kept")})
DAY = timedelta(days=1)


def bill(folder, month, days=30, views=("kept",), **settings):
    """A month in which `old` is charged $10 a day for so many days."""
    old = charges(10, None if settings else "old", days, f"2025-{month}-01", ResourceName="job-old")
    pd.concat([charges(5, "kept", start=f"2025-{month}-01"), old]).to_csv(folder / "bill.csv", index=False)
    return read_bill(folder, BillSettings(path="bill.csv", **settings), views, retired=["old"]).summary


def plan(before=None, now=None, catalog=AFTER, jobs=()):
    old = view(
        "old",
        "retire",
        cost=Cost(monthly_usd=300),
        saving=Saving(monthly_usd=300, rows_per_month=1),
        jobs=jobs,
    )
    audit = report(old=old, kept="keep", more={"totals": Totals(bill=before)})
    audit = audit.model_copy(
        update={"retirement": audit.retirement.model_copy(update={"saving": old.saving})}
    )
    return build_plan(
        draft_plan(catalog, RecordedEvidence(runs(audit), Config(), date(2025, 8, 1))), None, now
    )


@pytest.mark.parametrize("settings", [{}, {"resources": {"job-o*": "old"}}])
def test_a_removed_view_on_the_next_bill_is_an_alarm_that_names_the_job_and_saves_nothing(tmp_path, settings):
    result = plan(bill(tmp_path, "04", views=["old", "kept"], **settings), bill(tmp_path, "06", **settings))
    [alarm] = result.alarms
    assert "old is gone, but the bill for 2025-06 still charges $300 a month for job-old" in alarm
    assert (result.realised.monthly_usd, result.seen_usd, result.expected.monthly_usd) == (0, None, 300)


@pytest.mark.parametrize(("month", "days", "seen"), [("04", 30, None), ("06", 12, 300), ("06", 0, 300)])
def test_a_saving_is_seen_once_a_later_bill_ends_without_the_view(tmp_path, month, days, seen):
    result = plan(bill(tmp_path, "04", views=["old", "kept"]), bill(tmp_path, month, days))
    assert (result.alarms, result.realised.monthly_usd, result.seen_usd) == ([], 300, seen)


JOB = UpstreamJob(name="db.marts.old", views=["old"], monthly_usd=280, last_run=START, file="old.sql")


@pytest.mark.parametrize(
    ("last", "has_stopped", "is_alarm", "seen"),
    [(START, False, False, None), (START + 40 * DAY, False, True, None), (START + 9 * DAY, True, False, 280)],
)
def test_the_job_history_shows_whether_the_job_stopped(last, has_stopped, is_alarm, seen):
    pipelines = Pipelines(runs={JOB.name: JobRuns(DAY, last, has_stopped)})
    result = plan(catalog=replace(AFTER, pipelines=pipelines), jobs=[JOB])
    assert ["db.marts.old (old.sql)" in alarm for alarm in result.alarms] == [True] * is_alarm
    assert (result.seen_usd, result.realised.monthly_usd) == (seen, 0 if is_alarm else 300)


def test_a_job_that_had_to_stay_raises_no_alarm(tmp_path):
    pipelines = Pipelines(runs={JOB.name: JobRuns(DAY, START + 40 * DAY, False)})
    staying = JOB.model_copy(update={"needed_outside": True})
    before, now = bill(tmp_path, "04", views=["old", "kept"]), bill(tmp_path, "06")
    assert plan(before, now, replace(AFTER, pipelines=pipelines), [staying]).alarms == []
