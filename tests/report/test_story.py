"""What a report says of the plan, of each view and of what changed."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from featcost_plugin.assemble.remarks import role_in_model
from featcost_plugin.cli import main
from featcost_plugin.config.operations import HistorySettings
from featcost_plugin.report import write_reports
from featcost_plugin.report.charts import of_model
from featcost_plugin.report.choices import risks
from featcost_plugin.report.costs import the_bill
from featcost_plugin.report.details import price_figures
from featcost_plugin.report.spreadsheet import views_csv
from featcost_plugin.report.summary import summarize
from featcost_plugin.result import Confirmation, Fingerprints, Report
from featcost_plugin.result.cost import BillSummary
from featcost_plugin.result.evidence import Rung
from featcost_plugin.retirement.history import open_history
from tests import reports, runs
from tests.reports import after, changed, check_of, document

ROOT = Path(__file__).parents[2]
SHOP = changed(reports.audit(), fingerprints=Fingerprints(registry="r", data="d", settings="s"), overrides={})


def said(report):
    summary = summarize(report)
    return " ".join(
        [summary.headline, *summary.caveats, *(line for alert in summary.decision for line in alert.lines)]
    )


def test_a_check_that_displaces_the_plan_says_so_first():
    report = after(SHOP, check_of(SHOP, ["customer_90d"], 0))
    assert "takes 3 other views out of the plan" in summarize(report).headline
    assert "No longer in the plan: customer_180d, customer_favourite and customer_lifetime" in said(report)
    assert "failed together in run 1. Without all 4, repeat_purchase may lose up to 3.4%" in said(report)
    untested = after(SHOP, check_of(SHOP, ["customer_30d"], 0))
    assert "failed together" not in said(untested) and "Do not retire both sets" in said(untested)
    back = after(SHOP, check_of(SHOP, ["customer_90d"], 0), SHOP)
    assert [change.text for change in back.timeline.changes] == [
        "customer_90d leaves the plan: a check had confirmed it, and this audit chose another set."
    ]


def test_a_failed_check_leaves_a_planned_view_planned_and_draws_one_joint_loss():
    report = after(SHOP, check_of(SHOP, ["customer_favourite", "customer_90d"], 0.05))
    summary = summarize(report)
    assert summary.standings["customer_favourite"].word == "planned"
    assert report.timeline.changes == [] and "Keep this set running" not in document(report)
    assert [row.name for row in of_model(report, report.models[0])[0].rows] == ["The checked set, together"]
    assert f"The whole plan saves {SHOP.retirement.saving.share:.0%} of the rows" in said(report)
    assert "trims" not in said(report)
    assert "Keep customer_90d: this check adds nothing to the plan." in summary.steps.lines


def test_a_failed_check_gives_the_plans_saving_only_if_all_of_it_stands():
    audit = changed(reports.trimmed(), fingerprints=SHOP.fingerprints, overrides={})
    check = check_of(SHOP, ["customer_90d"], 0.05)
    assert "The whole plan saves 90% of the rows" in said(after(audit, check))
    moved = changed(check, fingerprints=changed(SHOP.fingerprints, registry="new"))
    for later in (changed(check, checked=["customer_365d:spend"]), moved):
        assert "Still to retire" in said(after(audit, later)) and "saves" not in said(after(audit, later))


@pytest.mark.parametrize(("code", "is_step"), [("left_out", False), ("label_view", False), ("leak", True)])
def test_a_block_that_needs_no_action_is_no_next_step(code, is_step):
    views = [changed(view, reason_code=code) if view.verdict == "blocked" else view for view in SHOP.views]
    assert ("See what blocks" in " ".join(summarize(changed(SHOP, views=views)).steps.lines)) == is_step


def test_the_json_of_a_failed_check_confirms_nothing():
    part = changed(
        reports.trimmed(), command="check", checked=["customer_180d", "customer_30d"], timeline=None
    )
    part = changed(part, retirement=changed(part.retirement, ladder=part.retirement.ladder[:1]))
    report = Report.model_validate_json(part.model_dump_json())
    found = report.to_dict()
    assert found["passed"] is False and report.unconfirmed == part.unconfirmed == ["customer_30d"]
    assert found["standings"] == {view["name"]: view["verdict"] for view in found["views"]}
    assert "retire" not in report.findings and not any(view["trims"] for view in found["views"])
    assert found["retirement"]["views"] == found["column_advice"]["columns"] == []
    assert found["saving"]["share"] is found["retirement"]["saving"]["share"] is None
    assert Report.model_validate(found) == report


STEP = st.tuples(
    st.sampled_from(["audit", "pass", "fail", "part", "what-if", "apply"]),
    st.sets(st.sampled_from("abcd"), min_size=1),
)


@given(st.lists(STEP, min_size=1, max_size=6))
@settings(max_examples=60)
def test_no_view_has_two_standings_on_one_page(steps):
    reads, history, plan = set("abcdz"), [], set()
    for kind, names in steps:
        reads -= plan if kind == "apply" else set()
        names, more = sorted(names & reads), {"what_if": "x"} if kind == "what-if" else {}
        is_check = kind in ("pass", "fail", "part") and bool(names)
        verdicts = {
            name: "blocked"
            if name not in reads
            else "retire"
            if name in names
            else None
            if is_check
            else "keep"
            for name in "abcdz"
        }
        if is_check:
            more = {"checked": names}
        if is_check and kind == "fail":
            verdicts |= dict.fromkeys(names, "inconclusive")
            more["retirement"] = Confirmation(ladder=[Rung(views=names, saving=0.1, passed=False)])
        if is_check and kind == "part":
            verdicts["z"], more = "blocked", {"checked": [*names, "z"]}
        command = "check" if is_check else "audit"
        history.append(runs.report(reads=sorted(reads), command=command, more=more, **verdicts))
        report = after(*history)
        summary, plan = summarize(report), set(report.timeline.planned)
        words = {name: each.word for name, each in summary.standings.items()}
        going = {name for name in words if words[name] in ("retire", "planned")}
        assert going == (set(names) if report.what_if else plan)
        assert report.to_dict()["standings"] == words
        assert {view.name for view in report.views if view.verdict == "retire"} <= going
        assert {row[0]: row[1] for row in summary.views.rows} == words
        assert {
            row["name"]: row["verdict"] for row in csv.DictReader(io.StringIO(views_csv(report)))
        } == words
        for change in report.timeline.changes:
            assert (change.view in going) == bool(re.search("can now|joins|being retired", change.text))
        for line in summary.steps.lines:
            if found := re.match(r"(See what blocks|Ask who reads) ([^:.]*)", line):
                mentioned = set(re.findall(r"\b[a-d]\b", found[2]))
                assert mentioned <= words.keys() - going


def test_a_change_names_its_cause():
    def causes(before=SHOP, **fields):
        return [cause.kind for cause in after(before, changed(SHOP, **fields)).timeline.causes]

    assert causes() == []
    for kind in ("settings", "data", "registry"):
        assert causes(fingerprints=changed(SHOP.fingerprints, **{kind: "new"})) == [kind]
    assert causes(totals=changed(SHOP.totals, objective="monthly_usd", monthly_usd=900)) == ["bill"]
    assert causes(changed(SHOP, overrides=None, fingerprints=Fingerprints())) == ["version"]

    strict = changed(
        SHOP,
        fingerprints=changed(SHOP.fingerprints, settings="new"),
        models=[changed(SHOP.models[0], margin=0.005)],
        views=[changed(SHOP.views[0], verdict="inconclusive"), *SHOP.views[1:]],
    )
    assert summarize(after(SHOP, strict)).changes.lines == [
        "The settings changed. The margin of repeat_purchase went from 2.0% of its lift to 0.5% of its lift.",
        "No longer to be retired: customer_favourite.",
    ]
    assert after(SHOP, strict).timeline.changes[0].text == (
        "customer_favourite is no longer confirmed, after a change to the settings: it is now inconclusive."
    )


def test_following_the_plan_is_no_change_of_settings():
    def run(reads, service, settings, **verdicts):
        prints = Fingerprints(settings=str(settings), each_setting=settings)
        return runs.report(reads=reads, service=service, more={"fingerprints": prints}, **verdicts)

    def told(*then_and_now):
        return [cause.text for cause in after(*then_and_now).timeline.causes]

    first = run("ab", "m_v1", {"models.m.feature_service": "1", "views.b": "1"}, a="keep", b="retire")
    moved = {"models.m.feature_service": "2"}
    redeploy = "The model m is now on m_v2 and no longer reads b, as the plan asked."
    assert told(first, run("a", "m_v2", moved, a="keep")) == [redeploy]
    assert told(first, run("a", "m_v2", moved | {"models.m.seeds": "9"}, a="keep")) == [
        "The settings changed: `models.m.seeds`.",
        redeploy,
    ]
    assert told(first, run("b", "m_v2", moved | {"views.b": "1"}, a="unclaimed", b="keep")) == [
        "The model m is now on m_v2 and no longer reads a."
    ]


def test_the_bill_adds_up_to_the_one_total():
    parts = {"variable_usd": 8, "fixed_usd": 2, "unattributed_usd": 1, "monthly_usd": 11, "billed_usd": 11}
    bill = BillSummary(month="2011-10", share_covered=1, other_months_usd=0, **parts)
    section = the_bill(changed(SHOP, totals=changed(SHOP.totals, bill=bill, monthly_usd=13.5)))
    assert [usd for _, usd in section.tables[0].rows] == ["$8.00", "$2.00", "$3.50", "$13.50"]
    assert "$11.00: the two billed parts, and $1.00 that belongs to no view" in section.lines[0]


@pytest.mark.parametrize(("shuffled", "is_said"), [(0.001, True), (0.019, False)])
def test_no_difference_is_not_said_beside_a_figure_that_shows_one(shuffled, is_said):
    (model,), loss = SHOP.models, changed(reports.estimate(shuffled * 0.33), low=-0.001)
    units = [changed(unit, shuffle=loss) for unit in model.view_evidence.units]
    model = changed(model, exposure={}, view_evidence=changed(model.view_evidence, units=units))
    reason = role_in_model("customer_180d", "retire", reports.loss(0), [model], SHOP.plan().changes)
    assert ("no clear difference" in reason) == is_said


def test_trims_and_the_bolder_plan_are_among_the_choices():
    summary = summarize(reports.trimmed())
    assert summary.headline.startswith("Retire 3 of 7 views and trim 1 to save 90% of the rows")
    assert [(row[0], row[5]) for row in summary.choices.rows] == [
        ("Recommended", "1.7% of lift"),
        ("Bolder", "3.4% of lift"),
    ]
    assert re.search(r"retires customer_90d.*margin: 3\.5%.*3 times", summary.choices_notes[-1])
    words = document(reports.trimmed())
    assert "Refresh customer_365d every 7 days instead of every day" in words and "ttl to 9 days" in words


def test_log_loss_is_shown_as_a_loss_and_unseen_months_are_named():
    scores = {"metric": "neg_log_loss", "test_score": -0.4, "no_skill_score": -0.9, "unseen_months": [11, 12]}
    report = changed(SHOP, models=[changed(SHOP.models[0], **scores)])
    assert "log loss is 0.400 today and at most 0.406 after" in risks(report).lines[0]
    assert "November and December went unseen" in said(report)
    assert "neg_" not in document(report)


def test_a_reason_is_about_its_view():
    rows = [("lifetime", 9, "retire"), ("year", 5, "keep"), ("week", 1, "retire")]
    report = reports.audit(rows)
    lifetime, year, week = (
        role_in_model(view.name, view.verdict, view.loss, report.models, report.plan().changes)
        for view in report.views
    )
    assert lifetime == "largely repeats year, which stays"
    assert year.endswith("It covers for lifetime") and "repeats" not in week


def test_default_dollars_are_marked_and_stay_away_from_a_break_even_in_rows():
    assert "$" not in said(SHOP) + " ".join(summarize(SHOP).steps.lines)
    assert not re.search("USD a month(?!.*default rates)", document(SHOP))
    assert price_figures(SHOP, SHOP.views[0].cost).lines == [
        "As streaming, it would cost 101k rows a month.",
        "Counted in rows, streaming is cheaper above 4.3 runs a month.",
    ]


@pytest.mark.parametrize("typed", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "007", "1e3", "1/2"])
def test_a_spreadsheet_takes_users_text_as_text(typed, tmp_path):
    write_reports(reports.audit([('顧客,"a"', 9, "retire"), ("b", 5, "keep")], typed, typed), tmp_path)
    assert (tmp_path / "views.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    first, _ = csv.DictReader(io.StringIO((tmp_path / "views.csv").read_text("utf-8-sig")))
    assert first["owner"] == first["description"] == f"'{typed.strip()}"
    assert (first["name"], float(first["rows_per_month"])) == ('顧客,"a"', 270)


def test_a_released_report_renders_whole(tmp_path):
    report = Report.model_validate_json((ROOT / "tests/released/report.json").read_text())
    assert report.saving == report.retirement.saving
    page = write_reports(report, tmp_path).read_text()
    assert "to save 67% of the rows" in page and "None" not in page
    assert "log loss is 0.391 today" in document(report)


def test_explain_and_csv_come_from_the_history(tmp_path):
    def featcost(*arguments):
        result = CliRunner().invoke(main, ["-c", str(tmp_path), *arguments], catch_exceptions=False)
        return " ".join(result.output.split())

    (tmp_path / "feature_store.yaml").write_text("project: featcost_shop")
    assert "Run `featcost audit` first" in featcost("explain", "customer_365d")
    history = open_history(tmp_path, HistorySettings())
    history.record(SHOP)
    output = featcost("explain", "customer_365d")
    assert all(each in output for each in ("customer_365d: keep", "10.4%", "$2.31", "Lift: how much"))
    assert "customer_365d,keep,growth" in featcost("report", "--format", "csv")
    history.record(check_of(SHOP, ["customer_90d"], 0))
    history.record(changed(SHOP, what_if="it is a trial"))
    assert re.search("unchecked.* left the plan.* last audit found", featcost("explain", "customer_180d"))
    assert json.loads(featcost("explain", "customer_90d", "--format", "json"))["standing"] == "retire"
    assert "customer_365d" in featcost("explain", "customer_356d")
