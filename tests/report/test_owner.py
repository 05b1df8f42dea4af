"""An owner's part of a report says what changes for their models, services and views, and no more."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featcost_plugin.report import show
from featcost_plugin.report.advice import next_steps
from featcost_plugin.report.owner import owner_sections
from featcost_plugin.report.summary import summarize
from featcost_plugin.result import Alarm, Service
from featcost_plugin.result.cost import Trim
from featcost_plugin.result.evidence import Suspicion
from featcost_plugin.retirement.owners import report_of
from tests import reports
from tests.reports import changed

SHOP = reports.trimmed()
OWNERS = {"customer_180d": "growth", "customer_90d": "crm"}
OWNED = changed(
    SHOP,
    views=[changed(view, owner=OWNERS.get(view.name, "data")) for view in SHOP.views],
    models=[
        changed(SHOP.models[0], owner="ml", feature_service="repeat_v1"),
        changed(SHOP.models[0], name="eta", owner="eta-team", views=["customer_90d"], columns=[]),
    ],
    services=[
        Service(name="repeat_v1", owner="serving", views=SHOP.models[0].views),
        Service(name="fraud_v2", owner="risk", views=["customer_30d"]),
        Service(name="old", owner="legacy", views=["customer_180d"]),
    ],
)
WHOLE_SET = "customer_180d, customer_favourite, customer_lifetime and customer_365d:spend"
VERIFY = "featcost verify repeat_purchase --before OLD --after NEW"


def told(owner, report=OWNED):
    sections = owner_sections(report_of(report, owner))
    return {part.title: " ".join([*part.lines, *part.commands.values()]) for part in sections}


def test_a_models_owner_is_told_what_leaves_what_it_may_lose_and_how_to_sign_it_off():
    ((title, words),) = told("ml").items()
    assert title == "Your model repeat_purchase" and words.startswith(f"It stops reading {WHOLE_SET}.")
    assert "1.7% of its lift" in words and "1.2%" not in words  # The bound of the views alone.
    assert "0.560 today and at least 0.554 after" in words
    assert "Retrain it" in words and words.endswith(VERIFY)


def test_a_model_that_loses_nothing_is_given_no_loss_and_no_step():
    assert told("eta-team") == {"Your model eta": "This run takes nothing out of it. It needs no retraining."}


def test_a_views_owner_waits_for_the_whole_set_and_is_not_told_to_retrain():
    words = told("growth")["Your views"]
    assert words.startswith(
        "Retire customer_180d. After retiring customer_180d, customer_favourite and customer_lifetime, and "
        "dropping customer_365d:spend, repeat_purchase may lose up to 1.7% of its lift"
    )
    assert "ml must retrain it" in words and words.endswith(f"{VERIFY} featcost plan --owner growth")
    assert told("crm") == {"Your views": "This run retires none of them."}


def test_a_services_owner_gets_its_views_and_its_model():
    assert [view.name for view in report_of(OWNED, "risk").views] == ["customer_30d"]
    assert told("risk") == {"Your service fraud_v2": "No view that it reads is to be retired."}
    assert told("legacy")["Your service old"].startswith("The plan removes customer_180d.")
    (words,) = told("serving").values()
    assert "ml must retrain it" in words and words.endswith(VERIFY)


def test_a_slower_refresh_is_named_with_the_loss_that_it_is_part_of():
    plan = changed(OWNED.column_advice, every_days={"customer_90d": 7})
    slowed = changed(OWNED, column_advice=plan)
    assert "older values of customer_90d (every 7 days). With all the plan" in told("ml", slowed).popitem()[1]
    assert "and refreshing customer_90d every 7 days, repeat_purchase" in told("crm", slowed)["Your views"]


@pytest.mark.parametrize(
    "report", [changed(OWNED, what_if="the margin differs"), reports.check_of(OWNED, ["customer_180d"], 0.05)]
)
def test_nobody_is_told_to_act_on_a_what_if_or_a_failed_check(report):
    assert told("ml", report) == told("growth", report) == {}


def test_a_further_saving_is_suggested_only_to_the_owner_of_its_view():
    trims = [Trim(kind="incremental", share=0.3, counted=False)]
    report = changed(
        OWNED, views=[changed(view, trims=trims * (view.owner == "crm")) for view in OWNED.views]
    )
    for owner in ("crm", "ml"):
        steps = " ".join(next_steps(report_of(report, owner)).lines)
        assert ("read only new rows" in steps) == (owner == "crm")


@given(st.lists(st.sampled_from(["a", "b", "c"]), min_size=9, max_size=9), st.sampled_from([OWNED, SHOP]))
def test_any_owner_is_shown_only_the_plans_own_bound_and_retrains_only_their_own_model(owners, report):
    report = changed(
        report,
        views=[changed(view, owner=owner) for view, owner in zip(report.views, owners, strict=False)],
        models=[changed(model, owner=owner) for model, owner in zip(report.models, owners[7:], strict=False)],
    )
    for owner in {part.owner for part in (*report.views, *report.models)}:
        words = " ".join(told(owner, report).values())
        assert set(re.findall(r"up to (\S+)", words)) <= {"1.7%"}
        assert ("Retrain it" in words) == (owner == report.models[0].owner)
        assert (VERIFY in words) == ("1.7%" in words)


def test_an_owner_sees_the_alarms_of_what_they_own_or_read_and_those_of_nobody():
    details = [
        Alarm(code="stale", view=name, text=name) for name in ("customer_180d", "customer_30d", "gone")
    ]
    report = changed(OWNED, alarms=[alarm.text for alarm in details], alarm_details=details)
    for owner, view in [("growth", "customer_180d"), ("risk", "customer_30d")]:
        part = report_of(report, owner)
        assert part.alarms == [alarm.text for alarm in part.alarm_details] == [view, "gone"]


def test_a_models_owner_is_not_told_to_retire_the_views_of_others():
    headlines = {owner: summarize(report_of(OWNED, owner)).headline for owner in ("ml", "legacy", "growth")}
    assert headlines["ml"].startswith(
        "Of 7 views that you own or read, the plan retires 3 and trims 1 to save"
    )
    assert headlines["legacy"].startswith("Of 1 view that you own or read, the plan retires 1 to save")
    assert headlines["growth"].startswith("Retire 1 of 1 view")


def test_an_owner_hears_nothing_of_a_model_that_reads_none_of_their_views():
    other = changed(OWNED.models[1], stand_in=True, unseen_months=[12], notes=["It was sampled."])
    report = changed(OWNED, models=[OWNED.models[0], other])
    for words in ("stand-in was retrained for eta", "December went unseen", "It was sampled"):
        assert words in reports.document(report_of(report, "crm"))
        assert words not in reports.document(report_of(report, "growth"))


def test_an_owner_is_told_a_models_loss_once():
    assert reports.document(report_of(OWNED, "ml")).count("0.560 today") == 1


def test_the_owner_of_a_view_that_is_only_slowed_waits_for_no_retraining():
    slowed = changed(OWNED, column_advice=changed(OWNED.column_advice, every_days={"customer_90d": 7}))
    words = told("crm", slowed)["Your views"]
    assert "may lose up to 1.7%" in words and "retrain" not in words and VERIFY not in words


def test_an_owners_screen_names_them_and_leads_to_their_own_full_text(capsys):
    show(report_of(OWNED, "eta-team"), "text")
    output = " ".join(capsys.readouterr().out.split())
    assert "run 8, for eta-team" in output and "`featcost report --owner eta-team --verbose`" in output


def test_an_owner_is_not_asked_to_vouch_for_the_views_of_others():
    held = Suspicion(code="leak", views=["customer_90d"], text="", vouch=[], vouch_retires=["customer_90d"])
    report = changed(OWNED, models=[changed(OWNED.models[0], suspicions=[held])])
    for owner in ("crm", "growth"):
        assert ("vouch" in " ".join(next_steps(report_of(report, owner)).lines)) == (owner == "crm")


def test_a_plan_with_only_the_views_of_others_is_not_called_empty():
    report = reports.after(OWNED, reports.check_of(OWNED, ["customer_90d"], 0.05))
    words = reports.document(report_of(report, "crm"))
    assert "It holds none of these views." in words and "search for one that can go" not in words
