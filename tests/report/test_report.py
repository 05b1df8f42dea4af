"""The report in the terminal, in Markdown and on disk."""

import json
import os
import re
import resource
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from featcost_plugin.errors import FeatcostError
from featcost_plugin.phrases import compact, count, listing, percent, points, rate, size, usd
from featcost_plugin.report import markdown, show, text, write_reports
from featcost_plugin.report.blocks import Document, TextTable
from featcost_plugin.report.page import page
from featcost_plugin.report.schema import schema
from featcost_plugin.report.summary import summarize
from featcost_plugin.report.terminal import print_document
from featcost_plugin.result import Confirmation, Report, ViewResult
from featcost_plugin.result.evidence import ModelResult, Rung
from featcost_plugin.result.lifecycle import Timeline
from tests import reports
from tests.reports import changed, document

ROOT = Path(__file__).parents[2]
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FRAGMENTS = [*"\\`*_[]()<>|~&$#!:@-+=.1 a\n\x1b\u202e", "<b>", "&amp;", "http://", "``"]
user_text = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join) | st.text()


@pytest.fixture
def printed(capsys, monkeypatch):
    def run(report, format="text", columns=80, verbose=False):
        monkeypatch.setenv("COLUMNS", str(columns))
        show(report, format, verbose)
        return capsys.readouterr().out

    return run


def without_retirement(report):
    return changed(
        report, retirement=Confirmation(), views=[v for v in report.views if v.verdict != "retire"]
    )


@pytest.mark.parametrize(
    ("report", "words"),
    [
        (reports.audit(), ["Retire 3 of 7 views", "75% of the rows", "49.6M"]),
        (reports.price_list(), ["7 views costs 66.6M rows", "customer_favourite"]),
        (reports.check(0), ["check passed", "customer_lifetime"]),
        (reports.check(0.09), ["did not pass", "customer_lifetime", "10.4%", "margin of 2.0%"]),
        (changed(reports.check(0), retirement=Confirmation()), ["did not pass", "cannot be judged"]),
        (reports.frame(), ["Retire 3 of 4", "75% of the cost"]),
        (
            without_retirement(reports.audit()),
            ["No view", "1 keep, 1 inconclusive, 1 blocked and 1 unclaimed"],
        ),
        (Report(command="price", project="p", views=[ViewResult(name="a")]), ["1 view is unknown"]),
        (Report(command="audit", project="p", views=[]), ["feast apply"]),
    ],
)
def test_the_headline_says_what_happened_and_opens_every_format(report, words, printed, tmp_path):
    headline = summarize(report).headline
    assert [word for word in words if word not in headline] == []
    assert " ".join(printed(report).split()).startswith(headline)
    assert words[0] in printed(report, "markdown").splitlines()[0]
    page = write_reports(report, tmp_path).read_text()
    assert words[0] in re.search("<h1>.*</h1>", page)[0]
    assert "None" not in page + printed(report) + printed(report, "markdown")


def test_a_check_that_fails_on_the_latest_period_says_so_though_an_unread_view_can_go():
    loss = changed(reports.loss(0), passed=False, drifting=True, periods={"2011-09": -0.06, "2011-10": 0.06})
    retirement = Confirmation(
        views=["a"], ladder=[Rung(views=["a", "b"], saving=0.5, losses=[loss], passed=False)]
    )
    headline = summarize(changed(reports.check(0), retirement=retirement)).headline
    assert "did not pass" in headline and "6.0% of its lift in the latest period" in headline


def test_the_headline_is_in_dollars_when_the_search_was():
    report = reports.audit()
    report = changed(report, totals=changed(report.totals, objective="monthly_usd"))
    assert "$9.92 a month (75% of the total)" in summarize(report).headline


def test_the_terminal_goes_from_what_is_urgent_to_what_to_do(printed):
    output = printed(reports.audit())
    parts = [
        "Retire 3",
        "ALARM",
        "Recommended",
        "Since run 7",
        "simulated",
        "1. Retrain",
        "   featcost plan\n",
        "Verdict",
    ]
    places = [output.index(part) for part in parts]
    assert places == sorted(places)
    assert max(map(len, output.splitlines())) <= 80
    assert "\x1b" not in output
    assert " ".join(printed(reports.audit(), verbose=True).split()).count("not independent proof") == 1


@pytest.mark.parametrize("columns", [30, 80, 200])
def test_names_and_verdicts_are_never_cut(printed, columns):
    report = reports.large(14, 2)
    rows = [line.split()[:2] for line in printed(report, columns=columns).splitlines()]
    assert all([view.name, view.verdict] in rows for view in report.views)


def test_a_quiet_week_says_so_and_a_first_run_says_nothing(printed):
    report = reports.audit()
    assert "Nothing changed" in printed(changed(report, timeline=Timeline(run=2, previous_run=1)))
    assert "Since run" not in printed(changed(report, timeline=Timeline(run=1)))


def test_a_price_list_shows_both_cost_models_and_no_verdicts(printed):
    output = printed(reports.price_list(), verbose=True)
    assert "Verdict" not in output and "featcost annotate" in output
    assert ["customer_7d", "370k", "101k", "4.3"] in map(str.split, output.splitlines())
    assert "assumed for USD at default rates" in " ".join(output.split())


def test_a_frame_is_not_sent_to_commands_that_need_a_repo(printed):
    output = printed(reports.frame())
    assert "Retrain and redeploy" in output
    assert not re.search("featcost plan|featcost report|Rows|USD|unknown", output)


def test_an_unknown_price_is_not_shown_as_zero(printed):
    report = reports.price_list()
    output = printed(changed(report, views=[*report.views, ViewResult(name="remote")]))
    assert ["remote", "batch", *["unknown"] * 5] in map(str.split, output.splitlines())
    assert "not counting 1 of unknown cost" in " ".join(output.split())


def test_a_model_that_certifies_nothing_is_named_at_the_top(printed):
    model = ModelResult(name="churn", rows=40, problem="too few positives")
    output = printed(changed(without_retirement(reports.audit()), models=[model]))
    assert output.index("churn cannot be audited: too few positives.") < output.index("Verdict")


def test_json_is_the_report(printed):
    report = reports.audit()
    output = printed(report, "json")
    assert json.loads(output) == report.to_dict()
    assert Report.model_validate_json(output) == report


def test_the_published_schema_is_the_model():
    published = (ROOT / "docs" / "report.schema.json").read_text()
    assert published.strip() == schema(), "python -m featcost_plugin.report.schema > docs/report.schema.json"


@pytest.mark.parametrize("views", [200, 1000])
def test_markdown_fits_a_github_issue(views):
    report = reports.large(views, 1)
    wordy = [changed(view, reason=f"{view.reason} {view.name} " * 3) for view in report.views]
    output = document(changed(report, views=wordy))
    assert len(output) < 65_536
    assert all(f"| {view.name} | {view.verdict} |" in output for view in report.views[:200])
    assert "Retrain and redeploy" in output and "in the HTML and JSON reports" in output
    assert output.count("<details>") == output.count("</details>")


def test_markup_stays_text_in_the_terminal(printed):
    name = "[red]x[/red]:smile:\x1b[2J\u202e"
    report = reports.audit([(name, 10, "retire"), ("b", 5, "keep")], owner=name, description=name)
    output = printed(report)
    assert "[red]x[/red]:smile:\\x1b[2J\\u202e  retire" in output
    assert "\x1b" not in output and "\u202e" not in output


@given(user_text)
@settings(max_examples=20)
def test_markup_adds_no_element_to_the_markdown(name):
    def elements(name):
        report = reports.audit([(f"a{name}", 10, "retire"), ("b", 5, "keep")], f"a{name}", name, f"a{name}")
        return [tag for tag in re.findall(r"<(\w+)", GITHUB.render(document(report))) if tag != "code"]

    assert elements(name) == elements("")


@given(user_text)
@settings(max_examples=500)
def test_escaped_markdown_reads_as_it_was_typed(typed):
    tokens = GITHUB.parse(markdown.escape(typed))
    assert {token.type for token in tokens} <= {"paragraph_open", "inline", "paragraph_close"}
    pieces = [piece for token in tokens for piece in token.children or []]
    assert {piece.type for piece in pieces} <= {"text"}
    assert "".join(piece.content for piece in pieces).replace("@\u2060", "@") == text.plain(typed)


def test_markdown_keeps_names_searchable_and_mentions_nobody():
    assert markdown.escape("customer_90d") == "customer_90d"
    assert "@growth" not in markdown.escape("ask @growth")


@given(user_text)
def test_plain_text_has_no_control_characters(typed):
    assert not any(unicodedata.category(character) == "Cc" for character in text.plain(typed))


@pytest.mark.parametrize(
    ("show", "value", "expected"),
    [
        (compact, 999_999, "1M"),
        (compact, 21_789_030, "21.8M"),
        (size, 6_736, "6.74 kB"),
        (usd, 0.0001, "<$0.001"),
        (usd, 0.0042, "$0.004"),
        (usd, 0, "$0.00"),
        (usd, 1234.5678, "$1,235"),
        (rate, 2e-7, "$0.0000002"),
        (percent, 0.999, ">99%"),
        (points, -0.00001, "0.0000"),
        (count, None, "unknown"),
        (listing, list("abcdefghi"), "a, b, c, d, e, f and 3 more"),
    ],
)
def test_number_formats(show, value, expected):
    assert show(value) == expected


def test_a_write_that_runs_out_of_room_leaves_the_last_report_whole(tmp_path):
    write_reports(reports.price_list(), tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert set(before) == {"report.json", "report.md", "report.html", "views.csv"}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = len(page(reports.audit())) - 1  # For all but the page.
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(FeatcostError, match=r"Cannot write the report.*--out"):
            write_reports(reports.audit(), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_another_process_writes_the_same_bytes_and_loads_only_what_it_needs(tmp_path):
    script = """
import pathlib, sys
from featcost_plugin.report import show, write_reports
from tests.reports import audit
for format in ("text", "json", "markdown"):
    show(audit(), format)
assert not {"jinja2", "numpy"} & set(sys.modules)
write_reports(audit(), pathlib.Path(sys.argv[1]))
assert not {"feast", "pandas", "sklearn"} & set(sys.modules)
"""
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    command = [sys.executable, "-c", script, tmp_path / "there"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
    for path in write_reports(reports.audit(), tmp_path / "here").parent.iterdir():
        assert path.read_bytes() == (tmp_path / "there" / path.name).read_bytes()


def test_aligned_cells_stay_as_typed_and_wide_letters_take_two_places(capsys):
    rows = [["日本語", "007"], ["[b]x", "1e3"], ["True", ""]]
    print_document(Document([TextTable(["View", "Rows"], rows, [1])]))
    assert capsys.readouterr().out == "View    Rows\n------  ----\n日本語   007\n[b]x     1e3\nTrue\n"
