"""The plan follows the newest real evidence: failed checks withdraw, and what-ifs change nothing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featcost_plugin.changes import FeatureRef
from featcost_plugin.config import Config
from featcost_plugin.report.summary import summarize
from featcost_plugin.result import Confirmation
from featcost_plugin.result.evidence import ModelResult, Rung
from featcost_plugin.retirement.history.advised import retirements_after
from featcost_plugin.retirement.history.budget import spent
from featcost_plugin.retirement.history.timeline import timeline
from tests.retirement.test_history import history_at
from tests.runs import loss, make_plan, report, runs, view

FOUND = report(0, a="keep", b="retire", c="retire", d="inconclusive")
MARGIN, SEEDS, LABELS = {"m.margin": "wide"}, {"m.seeds": "3"}, {"m.labels": ""}


def failed_check(*names, **verdicts):
    rung = Rung(
        views=[name for name in names if ":" not in name and verdicts[name] != "blocked"],
        columns=[name for name in names if ":" in name],
        saving=0.1,
        passed=False,
    )
    more = {"checked": names, "retirement": Confirmation(ladder=[rung])}
    return report(1, command="check", more=more, **dict.fromkeys("abcd") | verdicts)


@pytest.mark.parametrize(
    ("check", "left"),
    [
        (failed_check("b", b="inconclusive"), "c"),
        (failed_check("b", "c", b="inconclusive", c="inconclusive"), ""),
        (failed_check("b", "d", b="inconclusive", d="blocked"), "c"),
        (failed_check("b", b="inconclusive").model_copy(update={"checked": ["b", "d"]}), "c"),
        (failed_check("b:x"), "c"),
        (failed_check("b", "c", "d", b="inconclusive", c="inconclusive", d="keep"), "bc"),
        (failed_check("b", "c", "d", b="keep", c="inconclusive", d="inconclusive"), "c"),
        (failed_check("b", "a:x", b="inconclusive"), "bc"),
    ],
)
def test_a_failed_check_withdraws_what_it_contradicts(check, left):
    first, second = runs(FOUND, check)
    assert set(retirements_after(retirements_after({}, first), second)) == set(left)
    withdrawn = {change.view for change in timeline([first, second]).changes if change.kind == "withdrawn"}
    assert withdrawn == set("bc") - set(left)
    held = timeline(runs(FOUND, check, report(2, a="keep", b="retire", c="retire"))).weeks_held
    assert held == {"a": 2, "b": 2 * ("b" in left), "c": 2 * ("c" in left)}


def test_a_check_that_passes_in_part_fails_and_confirms_nothing():
    check = report(1, command="check", a="blocked", b=None, c=None, d="retire", more={"checked": ["a", "d"]})
    first, second = runs(FOUND, check)
    assert set(retirements_after(retirements_after({}, first), second)) == {"b", "c"}
    assert check.passed is False and FOUND.passed is None
    assert summarize(check).headline.startswith("The check did not pass")
    assert summarize(check).steps.lines[0].startswith("Keep this set running")


def audited(week, overrides, **more):
    return report(week, a="keep", b="retire", more={"overrides": overrides, **more})


def stored_by_release(week, margin):
    models = [ModelResult(name="m", rows=1, views=["a", "b"], margin=margin)]
    return audited(week, None, models=models, fingerprints={"settings": str(margin)})


@pytest.mark.parametrize(
    ("reports", "what_ifs"),
    [
        ([audited(1, {}), audited(1, MARGIN), audited(1, MARGIN), audited(1, {})], [2, 3]),
        ([audited(0, {}), audited(0, MARGIN), audited(1, {}), audited(2, MARGIN)], [2, 4]),
        ([audited(5, {}), audited(1, {}), audited(2, {}), audited(6, {})], [2, 3]),
        ([audited(5, {}), audited(1, SEEDS), audited(2, SEEDS)], [2, 3]),
        ([audited(5, {}), audited(1, {}, as_of=None)], []),
        ([audited(0, LABELS), audited(1, LABELS), audited(1, LABELS | MARGIN), audited(2, LABELS)], [3]),
        ([audited(3, LABELS, as_of=None), audited(1, LABELS, as_of=None)], [2]),
        ([audited(0, SEEDS), audited(0, {}), audited(1, SEEDS), audited(2, SEEDS), audited(2, SEEDS)], [3]),
        ([stored_by_release(5, 0.02), stored_by_release(1, 0.02)], [2]),
        ([stored_by_release(0, 0.02), stored_by_release(0, 0.2), stored_by_release(0, 0.01)], [2]),
        ([stored_by_release(0, 0.02), audited(0, MARGIN), audited(1, LABELS)], [2]),
    ],
    ids=[
        "another margin",
        "now and then",
        "backtests",
        "backtests with overrides",
        "the labels were corrected",
        "always from Python",
        "older labels from Python",
        "a job outlasts a run by hand",
        "released backtest",
        "released margins",
        "a job after the upgrade",
    ],
)
def test_which_runs_are_what_ifs(tmp_path, reports, what_ifs):
    shown = [history_at(tmp_path).record(each) for each in reports]
    history = history_at(tmp_path)
    assert [run.number for run in history.runs() if run.report.what_if] == what_ifs
    assert [history.load(number + 1) for number in range(len(shown))] == shown
    assert [each.timeline.run for each in shown if "what-if" in summarize(each).context] == what_ifs


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["keep", "retire"])), max_size=6))
def test_what_ifs_change_no_plan_budget_or_timeline(steps):
    from featcost_plugin.registry.catalog import Catalog

    between = [
        report(week, a="keep", b=verdict, losses=[loss(week / 100)], more={"what_if": "x" if trial else None})
        for week, (trial, verdict) in enumerate(steps, 1)
    ]
    every = runs(FOUND, *between, report(9, a="keep", b="retire"))
    real = [run for run in every if not run.report.what_if]
    assert timeline(every) == timeline(real)
    for outcome in (
        lambda runs: spent(runs, "m", ["a"], (), None),
        lambda runs: make_plan(Catalog("test", {}), Config(), runs),
    ):
        assert outcome(every[:-1]) == outcome(real[:-1])


@pytest.mark.parametrize(("recorded", "own"), [(True, 0.001), (False, 0.005)])
def test_each_model_is_charged_its_own_loss(tmp_path, recorded, own):
    """Where a run has only the worst model's loss, the other model pays for the `retire` set alone."""
    worst = loss(0.3, model="other")
    models = [ModelResult(name=name, rows=1, views=["a", "b", "c"]) for name in ("m", "other")]
    needed = view("c", "keep", loss=worst, losses=[loss(0.001), worst] if recorded else [])
    history = history_at(tmp_path)
    history.record(report(a="keep", b="retire", c=needed, more={"models": models}))
    assert [history.spent(name, ["a"]).share for name in ("m", "other")] == [own, 0.3]


def test_checked_columns_are_charged_once_they_are_dropped():
    model = ModelResult(name="m", rows=1, views=["a"], columns=["a:x", "a:y"])
    passed = Confirmation(columns=["a:y"], losses=[loss(0.007)])
    check = report(command="check", a=None, more={"models": [model], "retirement": passed})
    assert spent(runs(check), "m", ["a"], [FeatureRef("a", "x")], None).share == 0.007
