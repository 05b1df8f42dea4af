"""A view's price multiplies out, in units that a reader knows, and says where each figure came from."""

import pytest

from featcost_plugin.report.details import price_figures, view_details
from featcost_plugin.report.summary import summarize
from featcost_plugin.result.cost import Charge
from tests import reports
from tests.reports import changed

SHOP = reports.audit()


def figures(**fields):
    (table,) = price_figures(SHOP, changed(reports.cost(1000), **fields)).tables
    return {label: (value, basis) for label, value, basis in table.rows}


@pytest.mark.parametrize(
    ("quantity", "unit", "words"),
    [
        (0.00296, "million 1 KB writes", "2,960 writes of 1 KB × $0.5 per million"),
        (12.5, "million 4 KB reads", "12,500,000 reads of 4 KB × $0.5 per million"),
        (0.00296, "million rows", "2,960 rows × $0.5 per million"),
        (0.0018, "GB-months", "1.8 MB × $0.5 per GB a month"),
        (0.00004, "TB", "40 MB × $0.5 per TB"),
        (3.5, "slot hours", "3.5 slot hours × $0.5 per slot hour"),
        (None, "million events", "unknown events × $0.5 per million"),
        (1, "month", "flat"),
    ],
)
def test_a_quantity_is_in_plain_units(quantity, unit, words):
    charge = Charge(item="x", quantity=quantity, unit=unit, rate=0.5, usd=1, basis="assumed", stops="removal")
    view = changed(SHOP.views[0], cost=changed(SHOP.views[0].cost, charges=[charge]))
    assert words in [row[2] for part in view_details(SHOP, view) for t in part.tables for row in t.rows]


def test_each_size_says_whether_it_is_of_one_entity_or_of_all():
    shown = figures(cost_model="streaming", state_bytes=9e6, bytes_dense=24)
    sizes = {label: value for label, (value, _) in shown.items() if value.endswith("B")}
    assert sizes == {"Online size, for each entity": "168 B", "Streaming state, for all entities": "9 MB"}


def test_the_only_figure_of_a_run_is_the_one_that_multiplies_to_the_month():
    shown = figures(rows_scanned=3000, rows_pulled=3000, entities_written=3000, rows_per_month=2970)
    assert [value for value, _ in shown.values()][:3] == ["99", "30", "2,970"]
    assert "3,000" not in [value for value, _ in shown.values()]


@pytest.mark.parametrize(
    ("basis", "cadence", "month"),
    [("measured", "declared", "measured × declared"), ("estimated",) * 3, ("assumed",) * 3],
)
def test_a_declared_cadence_is_not_called_measured(basis, cadence, month):
    shown = figures(basis={"runs_per_month": basis, "rows_per_month": basis})
    assert (shown["Runs a month"][1], shown["Rows a month"][1]) == (cadence, month)


def test_the_legend_of_the_views_does_not_call_a_declared_month_measured():
    cost = changed(reports.cost(9), basis={"runs_per_month": "measured", "rows_per_month": "measured"})
    legend = summarize(changed(SHOP, views=[changed(SHOP.views[0], cost=cost)])).legend
    assert "The figures are measured × declared for rows a month." in legend


def test_a_view_tells_its_verdicts_and_its_cost_over_the_runs():
    assert view_details(SHOP, SHOP.views[0])[0].lines[1:] == [
        "Its verdicts: inconclusive from run 1, then retire from run 5.",
        "Rows a month: 18.7M on 2011-09-13, and 21.8M now.",
    ]


def test_rates_that_are_scaled_to_a_bill_are_marked():
    def lines(basis):
        view = changed(SHOP.views[0], cost=changed(SHOP.views[0].cost, basis={"monthly_usd": basis}))
        return " ".join(line for section in view_details(SHOP, view) for line in section.lines)

    assert "scaled to add up" in lines("measured") and "scaled to add up" not in lines("assumed")
