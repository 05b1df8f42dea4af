"""A report gives each loss by the limit of the margin that decided, and that limit in the model's metric."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from featcost_plugin.report.charts import of_model
from featcost_plugin.report.choices import risks
from featcost_plugin.report.details import view_details
from featcost_plugin.report.page import page
from featcost_plugin.report.summary import summarize
from featcost_plugin.result import Fingerprints
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.findings import sentence
from featcost_plugin.wording.losses import against_margin
from tests import reports
from tests.reports import changed

# An R² of 0.99 may lose 0.0005, which is 5% of its error and 0.05% of its lift.
STRONG = {"metric": "r2", "limit": "error", "margin": 0.0005 / 0.99}
LOSS = changed(reports.loss(0), **STRONG, lift=0.99, error=0.01, share=1e-4, lower=0, upper=0.0003 / 0.99)


def report_with(loss, **model):
    shop = reports.audit()
    return changed(
        shop,
        models=[changed(shop.models[0], **model)],
        views=[changed(view, loss=loss) for view in shop.views if view.verdict == "retire"],
        retirement=changed(shop.retirement, losses=[loss]),
    )


def test_a_strong_model_is_told_by_the_growth_of_its_error():
    report = report_with(LOSS, **STRONG, test_score=0.99, no_skill_score=0, perfect_score=1)
    summary = summarize(report)
    assert summary.choices.rows[0][5:] == ["+3.0% error", "5.0%"]
    assert "3.0% more error, against a margin of 5.0%, or 0.0005 in R²" in risks(report).lines[0]
    words = view_details(report, report.views[0])[0].lines[0]
    assert "may have up to 3.0% more error, against a margin of 5.0%, or 0.0005 in R²" in words
    assert "Growth of the error" in page(report)
    chart = of_model(report, report.models[0])[0]
    assert chart.x.title == "Growth of the error" and chart.margin == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "has at most 3.0% more error (margin 5.0%, or 0.0005 in R²)"),
        ({"limit": "absolute"}, "loses at most 0.0003 in R² (margin 0.0005)"),
        ({"limit": "lift", "upper": 0.01, "margin": 0.02}, "1.0% of its lift (margin 2.0%, or 0.0198 in R²)"),
        ({"limit": None, "lift": None, "upper": 0.01, "margin": 0.02}, "1.0% of its lift (margin 2.0%)."),
        ({"margin": 0.0004 / 0.99, "spent": 0.0001}, "(margin 4.0% after earlier retirements, or 0.0004"),
    ],
)
def test_a_reason_names_the_limit(fields, words):
    assert words in sentence(Finding("within_margin", count=1, loss=changed(LOSS, **fields)))


def test_each_model_has_its_own_bound_and_margin_the_nearest_to_it_first():
    weak = changed(
        LOSS, model="weak", limit="lift", lift=0.2, error=0.8, upper=0.013, margin=0.014, spent=0.006
    )
    lenient = changed(weak, model="lenient", upper=0.043, margin=0.05, spent=0)
    shop = reports.audit()
    summary = summarize(changed(shop, retirement=changed(shop.retirement, losses=[LOSS, lenient, weak])))
    assert [[row[3], *row[5:]] for row in summary.choices.rows] == [
        ["weak", "1.3% of lift", "1.4% left"],
        ["lenient", "4.3% of lift", "5.0%"],
        ["repeat_purchase", "+3.0% error", "5.0%"],
    ]
    assert "Earlier retirements used a part of the margin" in summary.choices_notes[0]


def test_a_bound_that_just_fails_does_not_read_as_its_margin():
    loss = changed(reports.loss(0), upper=0.00742, margin=0.007, passed=False)
    assert "up to 0.74% of its lift, against a margin of 0.70%" in against_margin(loss)


@given(st.integers(1, 2000), st.integers(1, 2000))
def test_any_margin_is_printed_much_as_it_was_set_and_on_the_right_side_of_its_bound(margin, upper):
    loss = changed(reports.loss(0), upper=upper / 10_000, margin=margin / 10_000, passed=upper < margin)
    shown_upper, shown_margin = map(float, re.findall(r"([\d.]+)%", against_margin(loss)))
    assert shown_margin == pytest.approx(margin / 100, rel=0.07)
    assert (shown_upper < shown_margin, shown_upper > shown_margin) == (upper < margin, upper > margin)


def test_the_table_says_why_a_margin_is_one_of_error():
    report = report_with(LOSS, **STRONG, test_score=0.99, no_skill_score=0, perfect_score=1)
    assert "the limit on that is the tighter one" in summarize(report).choices_notes[0]
    assert "Error" not in summarize(reports.audit()).choices_notes[0]


def test_a_changed_margin_is_told_on_the_scale_of_the_table():
    def run(margin):
        model = {
            **STRONG,
            "margin": margin / 0.99,
            "test_score": 0.99,
            "no_skill_score": 0,
            "perfect_score": 1,
        }
        return changed(report_with(LOSS, **model), fingerprints=Fingerprints(settings=str(margin)))

    [cause] = reports.after(run(0.0005), run(0.001)).timeline.causes
    assert cause.text.endswith("went from 5.0% more error to 10.0% more error.")
