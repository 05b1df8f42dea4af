"""The retirement plan. tests/test_eight_weeks.py follows one through real applies."""

import json
import re
import shlex
from dataclasses import replace

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from featcost_plugin.changes import ChangeSet
from featcost_plugin.config import Config
from featcost_plugin.registry.catalog import Catalog, Consumer, Input, Variable, View
from featcost_plugin.registry.read import read_catalog
from featcost_plugin.registry.repo import apply, open_store
from featcost_plugin.report.plan import show_plan
from featcost_plugin.result import Confirmation
from featcost_plugin.result.cost import Cost, Saving
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.result.lifecycle import Reads
from featcost_plugin.retirement.editing.definition_edits import AddService
from featcost_plugin.retirement.services import replacement_services
from featcost_plugin.retirement.serving import alarms, materialize_command
from featcost_plugin.verdict.rules import Facts, decide
from featcost_plugin.wording.findings import sentence
from tests.repos import make_repo
from tests.runs import START, make_plan, report, runs, view

FOUND = report(0, a="keep", b="retire", c="retire")
LEFT = {"reads": ["a"], "service": "m_v2", "a": "keep"}


def catalog(services=None, **changes):
    """Views a, b and c, each with its changed fields, or None where it is gone."""
    fields = {"a": {}, "b": {}, "c": {}} | changes
    return Catalog(
        "test",
        {
            name: View(name, columns={"x": "Int64"}, **each)
            for name, each in fields.items()
            if each is not None
        },
        tuple(
            Consumer("feature service", name, tuple(Input(each, ("x",)) for each in views))
            for name, views in ({"m_v1": "abc"} if services is None else services).items()
        ),
    )


def config(service="m_v1", **more):
    return Config(models={"m": {"feature_service": service, "labels": "l", "target": "y"}}, **more)


def plan(reports=(FOUND,), registry=None, settings=None):
    """Plan for the model m and for a second one, k, whose services are m's under other names."""
    registry, settings = registry or catalog(), settings or config()

    def for_k(name):
        return name and name.replace("m_v", "k_v")

    def with_k(audit):
        second = [
            model.model_copy(update={"name": "k", "feature_service": for_k(model.feature_service)})
            for model in audit.models
            if model.name == "m"
        ]
        views = [
            each.model_copy(update={"consumers": sorted({*each.consumers, *map(for_k, each.consumers)})})
            for each in audit.views
        ]
        return audit.model_copy(update={"models": [*audit.models, *second], "views": views})

    services = [replace(each, name=for_k(each.name)) for each in registry.consumers if "m_v" in each.name]
    if first := settings.models.get("m"):
        second = first.model_copy(update={"feature_service": for_k(first.feature_service)})
        settings = settings.model_copy(update={"models": {**settings.models, "k": second}})
    registry = replace(registry, consumers=(*registry.consumers, *services))
    return make_plan(registry, settings, runs(*map(with_k, reports)))


def stages(made):
    return {each.name: each.stage for each in made.views}


@pytest.mark.parametrize(
    ("services", "model_reads", "b", "stage", "saved"),
    [
        ({"m_v1": "abc"}, "m_v1", {}, "confirmed", 0),
        ({"m_v1": "abc", "m_v2": "a"}, "m_v1", {}, "replaced", 0),
        ({"m_v1": "abc", "m_v2": "a"}, "m_v2", {}, "redeployed", 0),
        ({"m_v2": "a"}, "m_v2", {}, "unread", 0),
        ({"m_v2": "a"}, "m_v2", {"online": False}, "stopped", 100),
        ({"m_v2": "a"}, "m_v2", {"enabled": False}, "disabled", 100),
        ({"m_v2": "a"}, "m_v2", None, "removed", 100),
    ],
)
def test_the_registry_tells_the_stage(services, model_reads, b, stage, saved):
    made = plan(registry=catalog(services, b=b), settings=config(model_reads))
    assert stages(made)["b"] == stage
    assert (made.realised.rows_per_month, made.expected.rows_per_month) == (saved, 200)
    assert made.realised.monthly_usd is None
    assert ("--views b" in made.materialize) == (saved == 0)
    assert made.alarms == made.notes == [each.hold for each in made.views if each.hold] == []


def test_storage_is_saved_only_at_removal_and_a_shared_scan_only_by_the_whole_set():
    own = {"cost": Cost(monthly_usd=9), "saving": Saving(monthly_usd=5, usd_by_stop={"removal": 2})}
    whole = Confirmation(views=["b", "c"], saving=Saving(monthly_usd=18, usd_by_stop={"removal": 4}))
    found = FOUND.model_copy(update={"retirement": whole, "views": [view(n, "retire", **own) for n in "bc"]})

    def dollars(**changes):
        return plan([found], catalog({"m_v2": "a"}, **changes), config("m_v2")).realised.monthly_usd

    off = {"online": False}
    assert [dollars(), dollars(b=off), dollars(b=None), dollars(b=off, c=off), dollars(b=None, c=None)] == [
        0,
        3,
        5,
        14,
        18,
    ]


def test_a_withdrawn_verdict_leaves_the_plan_and_its_stop_is_flagged():
    made = plan([FOUND, report(1, a="keep", b="keep", c="retire")], catalog(b={"online": False}))
    assert stages(made) == {"c": "confirmed"}
    assert "b is switched off but has left the plan" in made.notes[0]
    assert "frozen values" in made.alarms[0]


def test_a_check_narrows_the_plan_to_its_own_set():
    made = plan([FOUND, report(1, command="check", a=None, b="retire", c=None)])
    assert stages(made) == {"b": "confirmed"}
    assert "c is left out" in made.notes[0]
    assert '"c",' in made.views[0].steps[0].edit


@pytest.mark.parametrize(("until", "planned"), [("2025-06-01", ["b"]), ("2025-05-31", ["b", "c"])])
def test_an_exemption_holds_until_it_expires(until, planned):
    made = plan(settings=config(views={"c": {"exempt": {"reason": "Regulation", "until": until}}}))
    assert list(stages(made)) == planned
    assert any("`featcost check b`" in note for note in made.notes) == (planned == ["b"])


def test_a_view_that_comes_back_is_not_planned_again():
    gone = report(1, **LEFT)
    back = report(2, b=view("b", "unclaimed", consumers=[]), **LEFT)
    for reports in ([FOUND, gone], [FOUND, gone, back]):
        assert stages(plan(reports, catalog({"m_v2": "a"}, c=None), config("m_v2"))) == {"c": "removed"}


def test_a_reader_that_is_newer_than_the_audit_holds_the_view():
    b, c = plan(registry=catalog({"m_v1": "abc", "fresh": "b"})).views
    assert "did not allow for feature service fresh" in b.hold
    assert c.hold is None


def test_reads_hold_a_view_that_no_service_has():
    read = view("b", "blocked", consumers=[], reads=Reads(count=5, unexplained=5, covered=True, days=35))
    made = plan([FOUND, report(1, b=read, **LEFT)], catalog({"m_v2": "a"}, c=None), config("m_v2"))
    assert stages(made)["b"] == "redeployed"
    assert "still saw reads" in made.views[0].hold


def test_a_second_model_waits_while_the_audit_cannot_confirm_the_view():
    def both(first):
        models = [ModelResult(name="m", rows=1, views=first), ModelResult(name="n", rows=1, views=["a", "b"])]
        return {"models": models}

    reports = [
        report(a="keep", b="retire", more=both(["a", "b"])),
        report(a="keep", b="blocked", more=both(["a"])),
    ]
    settings = Config(
        models={**config("m_v2").models, "n": {"features": ["a:x", "b:x"], "labels": "l", "target": "y"}}
    )
    (b,) = plan(reports, catalog({"m_v1": "ab", "m_v2": "a"}), settings).views
    assert "could not confirm it for n" in b.hold
    assert yaml.safe_load(b.steps[1].edit) == {"models": {"n": {"features": ["a:x"]}}}


def test_a_view_goes_before_those_it_is_computed_from():
    child = {"kind": "on_demand", "online": False, "parents": (Input("b"),)}
    c, b = plan(registry=catalog(b={"pinned": True}, c=child)).views
    assert (c.name, c.stage, b.name) == ("c", "confirmed", "b")
    assert "stopped" not in [step.reaches for step in c.steps]
    assert 'b.version = "latest"' in b.steps[3].edit


@pytest.mark.parametrize(
    ("registry", "words"),
    [
        (catalog(), None),
        (catalog(b={"online": False}), "b is stopped but still in feature service m_v1"),
        (catalog(b={"enabled": False}), "every read now fails"),
        (catalog({"s": "b"}, b={"online": False, "materializations": ((START, START),)}), "frozen"),
        (catalog({"s": "b"}, b={"online": False}), None),
        (catalog({"s": "a"}, b={"online": False}), None),
        (catalog({"s": "c"}, b={"online": False}, c={"kind": "derived", "parents": (Input("b"),)}), None),
        (
            catalog(
                {"s": "ac"},
                b={"online": False},
                c={"kind": "on_demand", "online": False, "parents": (Input("b"),)},
            ),
            "b is stopped",
        ),
        (catalog({}, b={"enabled": False}, c={"kind": "on_demand", "parents": (Input("b"),)}), "aborts"),
    ],
)
def test_alarms(registry, words):
    assert [words in sentence(alarm) for alarm in alarms(registry)] == ([True] if words else [])


def test_there_is_no_command_when_nothing_must_run():
    assert materialize_command(catalog(a=None, b={"online": False}, c={"kind": "label"})) is None


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_name_stays_one_word_and_one_string(name):
    assert shlex.split(materialize_command(Catalog("p", {name: View(name)})))[2:4] == ["--views", name]
    made = []
    exec(
        AddService(name, Consumer("feature service", "old", ()), ChangeSet()).snippet(catalog()).code,
        {"FeatureService": lambda name, features: made.append(name)},
    )
    assert made == [name]


def test_the_edit_applies_and_keeps_aliases_keys_and_columns(tmp_path):
    definitions = """
    user = Entity(name="user", join_keys=["id"], value_type=ValueType.INT64)
    source = FileSource(name="rows", path="data/rows.parquet", timestamp_field="event_timestamp")
    schema = [Field(name="x", dtype=Int64), Field(name="y", dtype=Int64)]
    a, b, c = (FeatureView(name=name, entities=[user], source=source, schema=schema) for name in "abc")
    fourth, fifth = (FeatureView(name=name, entities=[user], source=source) for name in "de")  # Inferred.
    m_v1 = FeatureService(name="m_v1", features=[
        a.with_name("seller").with_join_key_map({"id": "seller_id"})[["y"]], fourth[["y"]], fifth, b, c
    ])
    """
    rows = pd.DataFrame({"id": [1], "event_timestamp": [START], "x": [1], "y": [1]})
    repo = make_repo(tmp_path, definitions, {"rows": rows})
    with open_store(repo) as store:
        edit = plan(registry=read_catalog(store)).views[0].steps[0].edit
    with (repo / "definitions.py").open("a") as code:
        code.write(edit)
    apply(repo)
    with open_store(repo) as store:
        after = read_catalog(store)
        asked = [{"id": 1, "seller_id": 2}]
        served = store.get_online_features(store.get_feature_service("m_v2"), asked, full_feature_names=True)
    assert set(served.to_dict()) == {"id", "seller_id", "seller__y", "d__y", "e__x", "e__y"}
    assert stages(plan(registry=after)) == {"b": "replaced", "c": "replaced"}


def test_every_format_shows_the_steps_and_keeps_markup_as_text(capsys):
    made = plan([report(a="keep", b=view("b", "retire", owner="<i>@all\x1b[2J"), c="retire")])

    def shown(format, what=made):
        show_plan(what, format)
        return capsys.readouterr().out

    assert json.loads(shown("json"))["views"][0]["stage"] == "confirmed"
    for output in (shown("text"), shown("markdown")):
        assert "\x1b" not in output
        assert output.count("m_v2 = FeatureService(") == 1
        assert output.count("Undo: ") == 6
        assert made.materialize in output
    assert r"\<i\>@&#8288;all" in shown("markdown")
    assert "Run `featcost audit` first" in shown("text", plan([]))


def test_code_that_several_views_share_is_shown_once(capsys):
    services = {"m_v1": "abc", "n_v1": "ab"}
    settings = config()
    settings.models["n"] = settings.models["m"].model_copy(update={"feature_service": "n_v1"})
    show_plan(plan(registry=catalog(services), settings=settings), "text")
    output = capsys.readouterr().out
    for code in ("m_v2 = FeatureService(", "models:\n", '"m":\n', 'Delete FeatureService(name="m_v1"'):
        assert output.count(code) == 1


@pytest.mark.slow
def test_the_plan_for_hundreds_of_views_tells_each_step_once(capsys):
    names = [f"view_{number}" for number in range(298)]
    registry = catalog({"m_v1": ["a", *names]}, **{name: {"source": f"table_{name}"} for name in names})
    made = plan([report(a="keep", **dict.fromkeys(names, "retire"))], registry)
    for format in ("text", "markdown"):
        show_plan(made, format)
        output = capsys.readouterr().out
        assert output.count("\n") < 150
        assert set(names) <= set(re.findall(r"\w+", output))
        assert re.search(
            r"^ +featcost plan --patch \| git apply\n +featcost diff\n +feast apply$", output, re.M
        )


@pytest.mark.parametrize(
    ("services", "model_reads", "known", "blocked"),
    [
        ({"m_v1": "abc", "m_v2": "a"}, "m_v1", [], ""),
        ({"m_v1": "abc", "m_v2": "a"}, "m_v2", [], "bc"),
        ({"m_v1": "abc", "theirs": "ab"}, "m_v1", [], "ab"),
        ({"m_v1": "abc", "theirs": "a"}, "m_v1", ["feature service theirs"], "a"),
        ({"m_v1": "abc", "m_v2": "a", "theirs": "a"}, "m_v1", [], "a"),
    ],
)
def test_only_the_models_own_other_service_blocks_none_of_the_views_that_stay(
    services, model_reads, known, blocked
):
    registry = catalog(services)
    found = report(a=view("a", "keep", consumers=known), b="retire", c="retire")
    others = replacement_services(registry, config(model_reads), runs(found))
    assert (
        "".join(decide(Facts(registry, [registry.services[model_reads]], replacement_services=others)))
        == blocked
    )


def test_ignoring_a_saved_dataset_does_not_hide_a_new_service_of_the_same_name():
    """The settings have taken the dataset out of the catalog already, and left the service in."""
    registry = catalog({"m_v1": "abc", "fraud": "b"})
    made = plan(registry=registry, settings=config(ignore_consumers=["fraud"]))
    assert "feature service fraud" in (made.views[0].hold or "")


def test_a_model_that_the_settings_lack_is_not_taken_as_redeployed():
    """It was commented out, or only ever given from Python. The next step would delete its live service."""
    assert "audited m and k with it" in (plan(settings=Config()).views[0].hold or "")
    moved = report(1, **LEFT, b="blocked", c="blocked")
    made = plan([FOUND, moved], catalog({"m_v1": "abc", "m_v2": "a"}), Config())
    assert [(each.stage, each.hold) for each in made.views] == [("redeployed", None)] * 2


def stop_action(made, name):
    return next(s.action for v in made.views for s in v.steps if (v.name, s.reaches) == (name, "stopped"))


def test_a_producer_goes_on_for_a_view_of_the_plan_that_is_still_read():
    shared = {key: {"source": "rows", "feed": "topic", "kind": "stream"} for key in "bc"}
    assert "Stop filling" in stop_action(plan(registry=catalog(**shared)), "c")
    read = view("b", "blocked", consumers=[], reads=Reads(count=5, unexplained=5, covered=True, days=35))
    unread = view("c", "unclaimed", consumers=[])
    slower = {"features": ["b:x"], "labels": "l", "target": "y"}
    both = [ModelResult(name="m", rows=1, views=[*"abc"]), ModelResult(name="n", rows=1, views=["b"])]
    for reports, services, settings in [
        ([FOUND], {"m_v2": "a", "fresh": "b"}, config("m_v2")),
        ([FOUND, report(1, b=read, c=unread, **LEFT)], {"m_v2": "a"}, config("m_v2")),
        (
            [FOUND.model_copy(update={"models": both})],
            {"m_v2": "a", "m_v1": "b"},
            Config(models={**config("m_v2").models, "n": slower}),
        ),
    ]:
        action = stop_action(plan(reports, catalog(services, **shared), settings), "c")
        assert "Keep sending to topic, which also feeds b" in action
        assert "Keep the job that fills the source rows for b" in action


def test_a_held_view_holds_those_that_it_is_computed_from():
    read = view("c", "blocked", consumers=[], reads=Reads(count=5, unexplained=5, covered=True, days=35))
    later = report(1, b=view("b", "blocked", consumers=[]), c=read, **LEFT)
    child = {"kind": "on_demand", "online": False, "parents": (Input("b"),)}
    c, b = plan([FOUND, later], catalog({"m_v2": "a"}, c=child), config("m_v2")).views
    assert "still saw reads" in c.hold and "computed from it" in (b.hold or "")


def test_the_code_to_paste_names_the_new_services_variable_as_the_patch_does():
    old = Consumer("feature service", "churn", ())
    edit = AddService("churn_v2", old, ChangeSet.of([]))

    def variable(**variables):
        places = {name: Variable("features.py", variable) for name, variable in variables.items()}
        return edit.snippet(replace(catalog(), service_variables=places)).code.split()[0]

    assert variable(churn="churn_svc") == "churn_svc_v2"
    assert variable(churn="churn") == variable(churn="svc", fraud="svc_v2") == "churn_v2"
