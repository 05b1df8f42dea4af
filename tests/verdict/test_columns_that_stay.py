"""Which columns may be dropped, and which of two equal views gives way."""

from featcost_plugin.changes import FeatureRef
from featcost_plugin.registry.catalog import Catalog, Consumer, Input, View
from featcost_plugin.selection.unlabelled import unread_columns
from featcost_plugin.verdict.rules import Facts, decide, droppable_columns, trimmable_views
from featcost_plugin.wording.findings import sentence
from tests.frames import audit, reason, table

COLUMNS = {"x": "Float64", "y": "Float64"}
SERVICE = Consumer("feature service", "m", (Input("writer", ("x",)), Input("reader", ("x",))))


def facts(sink="other", **known):
    views = [
        View("writer", columns=COLUMNS, source="sink", offline=True),
        View("reader", columns=COLUMNS, source=sink),
    ]
    return Facts(Catalog("p", {view.name: view for view in views}, (SERVICE,)).linked(), [SERVICE], **known)


def test_a_view_that_another_reads_through_a_sink_keeps_every_column():
    assert FeatureRef("writer", "y") in unread_columns(facts())
    shared = facts("sink")
    assert {feature.view for feature in droppable_columns(shared) | unread_columns(shared)} == {"reader"}
    assert FeatureRef("writer", "y") in droppable_columns(shared, retired=["reader"])


def test_a_pin_on_a_column_frees_the_others_unless_the_view_is_pinned_too():
    column = FeatureRef("writer", "x")
    assert "writer" in trimmable_views(facts(pins={column: "m"}))
    both = facts(pins={"writer": "m", column: "other"})
    assert "writer" not in trimmable_views(both) | {feature.view for feature in droppable_columns(both)}
    assert "m pins writer in its `search` settings. other pins writer:x" in sentence(
        decide(both)["writer"].reason
    )


def test_an_audit_keeps_a_view_whole_that_is_pinned_before_its_column():
    views, pinned = {"signal": ["a", "b"], "noise": ["n", "m"]}, ["noise", "noise:n"]
    report = audit(table(300), views, learner="linear", margin="10%", columns=True, search={"pinned": pinned})
    assert not report.column_advice.columns and "pins noise, noise:n" in reason(report, "noise")
