"""A report says only what was tested: of a shared loss, one owner's part, a suspicion and what changed."""

from dataclasses import replace
from datetime import timedelta

import pytest
import yaml

from featcost_plugin import audit as audit_repo
from featcost_plugin.report import details
from featcost_plugin.report.page import page
from featcost_plugin.report.summary import summarize
from featcost_plugin.result.cost import Saving
from featcost_plugin.result.evidence import Rung, Suspicion
from featcost_plugin.retirement.owners import report_of
from featcost_plugin.selection import confirm
from tests import frames, reports
from tests.reports import after, changed, document
from tests.repos import make_repo
from tests.test_doctor import DEFINITIONS, LABELS, MODEL, ROWS

SHOP = reports.audit()


def test_a_retired_view_is_not_blamed_for_another_views_slower_refresh():
    alone = Rung(views=SHOP.retirement.views, saving=0.5, losses=[reports.loss(-0.013)], passed=True)
    report = changed(
        SHOP, retirement=changed(SHOP.retirement, every_days={"customer_365d": 7}, ladder=[alone])
    )
    together, apart = details.view_details(report, report.views[0])[0].lines[:2]
    assert "and refreshing customer_365d every 7 days, repeat_purchase may lose up to 1.2%" in together
    assert "as it is today, repeat_purchase may lose up to 0.1%" in apart


def test_a_reason_names_the_slower_refresh_that_shares_its_loss():
    frame = frames.table(400)
    frame["b"] = frame.groupby("id")["b"].transform("first")
    frame = frames.labelled(frame, 1.5 * frame["a"] + 1.2 * frame["b"])
    report = frames.audit(frame, every={"second": "1d"}, trims=True, learner="linear", margin="10%")
    assert "without it, and with the slower refresh of second," in frames.reason(report, "noise")
    assert "on top of the views to retire and the slower refresh of second" in frames.reason(report, "first")
    assert "slower refresh" not in frames.reason(report, "second")


def test_a_set_that_failed_as_a_candidate_has_that_one_bound(monkeypatch):
    """A rung's bound is wider than one set's own; here, far wider."""

    def far_wider(forward, below):
        return [replace(bound, tests={"forward": bound.tests["forward"] + 0.1}) for bound in forward]

    monkeypatch.setattr(confirm, "after_rungs", far_wider)
    report = frames.audit(frames.table(400), learner="linear")
    [noise] = [view for view in report.views if view.name == "noise"]
    [rung] = [rung for rung in report.retirement.ladder if rung.views == ["noise"]]
    assert rung.passed is False and noise.reason_code == "too_close" and noise.loss in rung.losses


def owned_by(**owners):
    views = [changed(view, owner=owners.get(view.name, "data")) for view in SHOP.views]
    return changed(SHOP, views=views, models=[changed(SHOP.models[0], owner="ml")])


def test_an_owner_with_no_view_to_retire_is_not_told_that_a_bound_is_for_the_view_alone():
    words = document(part := report_of(owned_by(customer_365d="crm"), "crm"))
    assert "removing it alone" not in words and "etrain and" not in words
    assert "on top of retiring customer_180d, customer_favourite and customer_lifetime" in page(part)


def test_an_owner_is_told_to_retrain_without_the_whole_set_that_was_tested():
    words = document(report_of(owned_by(customer_180d="growth"), "growth"))
    assert "Retire 1 of 1 view" in words
    assert "After retiring customer_180d, customer_favourite and customer_lifetime," in words


def test_a_models_owner_gets_the_views_that_it_reads():
    assert len(report_of(owned_by(), "ml").views) == len(SHOP.views)


def test_a_suspicion_that_models_share_is_listed_once_with_what_vouching_gains():
    cause = "customer_30d:spend is null far more often from 2011-09-01 on."
    held = Suspicion(code="column_null", views=["customer_30d"], text=cause, vouch=["customer_30d:spend"])
    freeing = changed(held, holds_view=True, vouch_retires=["customer_30d"], vouch_saving=SHOP.saving)
    models = [
        changed(SHOP.models[0], name=name, suspicions=[one]) for name, one in [("a", held), ("b", freeing)]
    ]
    report = changed(SHOP, models=models)
    [_, line] = summarize(report).findings[0].lines
    assert line.startswith(
        f"{cause} It keeps customer_30d from being judged. "
        'With `vouch: ["customer_30d:spend"]` under a and b, customer_30d could be retired as well, to save 7'
    )
    assert document(report).count("far more often") == page(report).count("far more often") == 1
    idle = changed(SHOP, models=[changed(SHOP.models[0], suspicions=[changed(held, vouch_saving=Saving())])])
    assert "no more views would be retired" in document(idle) and "Suspicions" not in document(SHOP)
    blocked = changed(idle, models=[changed(idle.models[0], problem="it has no labels")])
    assert "no more views" not in document(blocked)


def test_labels_that_end_on_the_same_day_have_not_moved():
    later = changed(SHOP, data_until=SHOP.data_until + timedelta(hours=5))
    assert not after(SHOP, later).timeline.causes


@pytest.mark.slow
def test_an_edit_of_the_settings_is_no_change_of_the_registry(tmp_path):
    model = MODEL | {"learner": "linear", "trims": False}
    tables = {"rows": ROWS, "other": ROWS, "labels": LABELS}
    repo = make_repo(tmp_path, DEFINITIONS, tables, {"models": {"m": model}})
    audit_repo(repo, workers=1)
    listed = model | {"feature_service": None, "features": ["signal:a", "signal:b"]}
    settings = {"models": {"m": listed}, "ignore_consumers": ["m_v1"], "views": {"noise": {"reads": "other"}}}
    (repo / "featcost.yaml").write_text(yaml.safe_dump(settings))
    assert [cause.kind for cause in audit_repo(repo, workers=1).timeline.causes] == ["settings", "model"]


def test_the_plan_without_a_redeploy_has_the_slower_refresh_with_its_own_loss_and_saving():
    frame = frames.table(400)
    frame["b"] = frame.groupby("id")["b"].transform("first")
    frame = frames.labelled(frame, 1.5 * frame["a"] + 1.2 * frame["b"])
    report = frames.audit(frame, every={"second": "1d"}, trims=True, learner="linear", margin="10%")
    careful, recommended = report.plan("no_redeploy"), report.plan()
    assert (careful.views, careful.every_days, careful.redeploys) == ([], {"second": 30}, [])
    assert careful.saving.share == pytest.approx(29 / 30 / 3) and careful.losses[0].deployed
    assert recommended.saving.share == pytest.approx(careful.saving.share + 1 / 3)
    assert recommended.views == ["noise"] and recommended.redeploys and not recommended.losses[0].deployed


def test_only_a_thin_segment_gets_the_advice_on_segments():
    frame = frames.table(400)
    frame["region"] = (frame["id"] < 2).map({True: "small", False: "large"})
    thin = frames.audit(frame, segments=["region"], learner="linear").models[0].problem
    few = frames.audit(frames.table(4), learner="linear").models[0].problem
    assert "list only larger segments" in thin and "segments" not in few


@pytest.mark.slow
def test_a_view_that_leaves_the_plan_gets_its_trims_at_once_and_not_as_next_weeks_news(tmp_path):
    model, views = MODEL | {"learner": "linear"}, {"noise": {"reads": "other", "window": "lifetime"}}
    tables = {"rows": ROWS, "other": ROWS, "labels": LABELS}
    repo = make_repo(tmp_path, DEFINITIONS, tables, {"models": {"m": model}, "views": views})
    assert audit_repo(repo, workers=1).standings["noise"] == "retire"
    strict = {"models": {"m": model | {"margin": "0.0001%"}}, "views": views}
    (repo / "featcost.yaml").write_text(yaml.safe_dump(strict))
    withdrawn, next_week = audit_repo(repo, workers=1), audit_repo(repo, workers=1)
    assert withdrawn.standings["noise"] == "inconclusive" and next_week.timeline.trims_changed == []
    assert "incremental" in [trim.kind for view in withdrawn.views for trim in view.trims]
