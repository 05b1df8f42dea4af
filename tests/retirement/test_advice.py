"""No patch changes what a model reads, or how fresh it is, unless a run tested that for the model."""

import random
import shutil
import subprocess
from contextlib import chdir
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest
import yaml
from feast import FeatureStore

from featcost_plugin import api
from featcost_plugin.changes import DropColumn, FeatureRef, RetireView, SlowRefresh
from featcost_plugin.config import Config
from featcost_plugin.config.document import Document
from featcost_plugin.config.project import Project, with_settings
from featcost_plugin.registry.catalog import Catalog, Consumer, Input, View, inputs_from_refs
from featcost_plugin.registry.repo import apply
from featcost_plugin.result import Confirmation, Report, ViewResult
from featcost_plugin.result.cost import Trim
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.retirement.advice import objections
from featcost_plugin.retirement.editing.definition_edits import DefinitionEdit
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.patch import due_steps
from featcost_plugin.retirement.plan import draft_plan
from tests.repos import ONE_SOURCE, make_repo
from tests.retirement.test_diff import edit, record
from tests.retirement.test_patch import step
from tests.retirement.test_plan import FOUND, LEFT, catalog, config, plan
from tests.runs import START, loss, report, runs, view

TODAY, VIEWS, COLUMNS = date(2025, 6, 1), "abcde", "xy"
WEEKLY = Trim(kind="refresh", every_days=7, from_days=1, ttl_days=8)
LABELLED = {"labels": "l", "target": "t"}


@dataclass
class Repo:
    """A registry and its `featcost.yaml`, in memory."""

    registry: Catalog
    settings: dict

    def open(self):
        project = with_settings(Project(Path(), None, self.registry, Config(**self.settings)), [])
        return project.catalog, project.config

    def served(self):
        """For each model: its features, and how often each view behind them runs, or None if it is off."""
        registry, config = self.open()
        served = {}
        for name, model in config.models.items():
            reader = model.reader(name, registry)
            features = {
                f for f in reader.features if f.column in getattr(registry.views.get(f.view), "columns", ())
            }
            behind = [registry.views[each] for each in registry.upstream(reader.views)]
            served[name] = (
                features,
                {
                    v.name: config.settings_of(v.name).every or timedelta(1)
                    if v.enabled and (v.online or v.parents)
                    else None
                    for v in behind
                },
            )
        return served

    def add_service(self, name, features):
        others = [each for each in self.registry.consumers if each.name != name]
        service = Consumer("feature service", name, inputs_from_refs(features))
        self.registry = replace(self.registry, consumers=(*others, service))

    def some_features(self, rng):
        live = [v for v in self.registry.views.values() if v.enabled and (v.online or v.parents)]
        features = [str(feature) for v in live for feature in v.features]
        return sorted(rng.sample(features, rng.randint(1, len(features))))

    def set_model(self, name, rng):
        """Put a model on a list, on a new service, or on a service that is there already."""
        services = sorted(self.registry.services)
        reads = rng.choice(["list", "new", "new", *["shared"] * bool(services)])
        if reads == "list":
            self.settings["models"][name] = {"features": self.some_features(rng), **LABELLED}
            return
        service = rng.choice(services) if reads == "shared" else f"{rng.choice('ms')}_v{rng.randint(1, 3)}"
        if service not in services:
            self.add_service(service, self.some_features(rng))
        self.settings["models"][name] = {"feature_service": service, **LABELLED}

    def edit_at_random(self, rng):
        models, services = self.settings["models"], sorted(self.registry.services)
        kind = rng.choice(
            ["add model", "add model", "move model", "edit service", "add service", "forget", "exempt"]
        )
        if kind == "add model":
            self.set_model(f"new{rng.randint(1, 3)}", rng)
        elif kind == "move model" and models:
            self.set_model(rng.choice(sorted(models)), rng)
        elif kind == "forget" and models:
            del models[rng.choice(sorted(models))]
        elif kind == "exempt":
            entry = self.settings["views"].setdefault(rng.choice(sorted(self.registry.views)), {})
            entry["exempt"] = {"reason": "Law", "until": "2030-01-01"}
        else:
            self.add_service(
                rng.choice(services) if kind == "edit service" and services else "other",
                self.some_features(rng),
            )

    def audit(self, rng):
        """Advise at random among what a real audit could: only views that none but the models read."""
        registry, config = self.open()
        readers = {name: model.reader(name, registry) for name, model in config.models.items()}
        free = [
            name
            for name in registry.views
            if registry.readers(name) and all(each in readers.values() for each in registry.readers(name))
        ]
        chosen = [name for name in free if registry.downstream([name]) <= {*free} and rng.random() < 0.3]
        retired = registry.downstream(name for name in chosen if name != "a")
        trims = {name: [] for name in registry.views}
        for name in sorted({*free} - retired - {"computed"}):
            trims[name] += [WEEKLY] * (rng.random() < 0.4)
            if "y" in registry.views[name].columns and rng.random() < 0.4:
                is_read = bool(registry.readers(FeatureRef(name, "y")))
                trims[name].append(Trim(kind="columns", columns=["y"], needs_redeploy=is_read))
        return Report(
            command="audit",
            project="test",
            models=[
                ModelResult(
                    name=name,
                    rows=9,
                    feature_service=config.models[name].feature_service,
                    views=sorted(registry.upstream(reader.views)),
                    columns=sorted(map(str, reader.features)),
                )
                for name, reader in readers.items()
            ],
            views=[
                ViewResult(
                    name=name,
                    verdict="retire" if name in retired else "keep" if name in free else "blocked",
                    consumers=[*map(str, registry.readers(name))],
                    trims=trims[name],
                )
                for name in registry.views
            ],
            retirement=Confirmation(
                views=sorted(retired), losses=[loss(0.001, model=name) for name in readers]
            ),
        )

    def patch(self, reports):
        """Make the next patch's edits, and return their stage. The editor keeps only what is `expected`."""
        registry, config = self.open()
        due = due_steps(draft_plan(registry, RecordedEvidence(runs(*reports), config, TODAY)))
        edits = [each for _, due_step in due for each in due_step.edits()]
        text, document = yaml.safe_dump(self.settings), Document(self.settings)
        for position, each in enumerate(edits):
            if isinstance(each, DefinitionEdit):
                self.registry = each.expected(self.registry)
            elif each not in edits[:position]:
                text = each.applied(text, document) or text
        self.settings = {"views": {}} | yaml.safe_load(text)
        return due[0][1].reaches if due else None


def random_repo(rng):
    views = {name: View(name, columns=dict.fromkeys(COLUMNS, "Int64"), ttl=timedelta(2)) for name in VIEWS}
    views["computed"] = View(
        "computed", "on_demand", {"x": "Int64"}, parents=(Input("e", ("x",)),), online=False
    )
    repo = Repo(Catalog("test", views), {"models": {}, "views": {}})
    for name in "mno"[: rng.randint(2, 3)]:
        repo.set_model(name, rng)
    return repo


def was_tested(audit, model, before, after):
    """Whether this run tested the model as it was, with every difference between `before` and `after`."""
    tested = next((each for each in audit.models if each.name == model), None)
    trims = [(each.name, trim) for each in audit.views for trim in each.trims]
    dropped = {FeatureRef(name, column) for name, trim in trims for column in trim.columns}
    if not tested or not after[0] <= before[0] <= tested.features:
        return False
    slowed = {(name, timedelta(trim.every_days)) for name, trim in trims if trim.every_days}
    gone = tested.features - after[0]
    return all(f.view in audit.retirement.views or f in dropped for f in gone) and (
        after[1].items() - before[1].items() <= slowed
    )


@pytest.mark.slow
def test_no_patch_changes_a_model_in_a_way_that_no_run_tested():
    stages, changed = [], 0
    for seed in range(120):
        rng = random.Random(seed)
        repo = random_repo(rng)
        reports = [repo.audit(rng)]
        for _ in range(9):
            if rng.random() < 0.25:
                repo.edit_at_random(rng)
            if rng.random() < 0.05:
                reports.append(repo.audit(rng))
            before = repo.served()
            stages.append(repo.patch(reports))
            for model, after in repo.served().items():
                if after != before[model]:
                    changed += 1
                    assert any(was_tested(each, model, before[model], after) for each in reports), (
                        seed,
                        model,
                    )
    # Holding everything would pass too.
    assert changed > 100
    for stage in (
        "rescheduled",
        "replaced",
        "redeployed",
        "unread",
        "dropped",
        "stopped",
        "disabled",
        "removed",
    ):
        assert stages.count(stage) > 10, stage


def codes(change, reports, registry, settings):
    return [
        each.code for each in objections(change, RecordedEvidence(runs(*reports), settings, TODAY), registry)
    ]


DROP = Trim(kind="columns", columns=["x"], needs_redeploy=True)
TESTED = ModelResult(name="m", rows=9, feature_service="m_v1", views=[*"abc"], columns=["a:x", "b:x", "c:x"])
TRIMMED = report(a=view("a", "keep", trims=[WEEKLY, DROP]), b="retire", c="keep", more={"models": [TESTED]})
CHANGES = [RetireView("b"), DropColumn(FeatureRef("a", "x")), SlowRefresh("a", timedelta(7))]


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_every_kind_of_change_meets_the_same_objections(change):
    def models(**settings):
        return Config(models={name: {**LABELLED, **own} for name, own in settings.items()})

    on_v1 = {"feature_service": "m_v1"}
    assert codes(change, [TRIMMED], catalog(), models(m=on_v1)) == []
    for second in (on_v1, {"features": ["a:x", "b:x"]}):
        assert codes(change, [TRIMMED], catalog(), models(m=on_v1, n=second)) == ["not_tested"]
    assert codes(change, [TRIMMED], catalog({"m_v1": "abcd"}, d={}), models(m=on_v1)) == ["model_changed"]
    assert codes(change, [TRIMMED], catalog({"m_v1": "ab"}), models(m=on_v1)) == ["model_changed"]
    old = Confirmation(views=["b"], losses=[loss(0.001, limit=None)])
    released = TRIMMED.model_copy(update={"retirement": old})
    assert codes(change, [released], catalog(), models(m=on_v1)) == ["old_promise"]
    assert codes(change, [released, TRIMMED], catalog(), models(m=on_v1)) == []


def test_a_pin_that_is_newer_than_the_audit_holds_the_view_or_the_column():
    settings = Config(
        models={"m": {"feature_service": "m_v1", "search": {"pinned": ["a", "b:x"]}, **LABELLED}}
    )
    assert [codes(change, [TRIMMED], catalog(), settings) for change in CHANGES] == [["pinned_since"]] * 2 + [
        []
    ]


def test_a_view_that_the_models_left_under_the_old_promise_goes_on_after_the_next_audit():
    released = report(a="keep", b="retire", c="retire", losses=[loss(0.001, limit=None)])
    left = report(1, b=view("b", "unclaimed", consumers=[]), c=view("c", "unclaimed", consumers=[]), **LEFT)
    moved = catalog({"m_v2": "a"}), config("m_v2")
    assert all("limited the growth" in each.hold for each in plan([released], *moved).views)
    assert [each.hold for each in plan([released, left], *moved).views] == [None, None]
    assert [each.hold for each in plan([FOUND], *moved).views] == [None, None]


TWO_MODELS = f"""{ONE_SOURCE}
a = view("a", "x", "y")
b = view("b", "x")
c = view("c", "x")
m_v1 = FeatureService(name="m_v1", features=[a, b])
m_v2 = FeatureService(name="m_v2", features=[b, c])
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    rows = pd.DataFrame({"id": [1], "event_timestamp": [START], "x": 1.0, "y": 2.0})
    models = {"m": {"feature_service": "m_v1", **LABELLED}, "n": {"feature_service": "m_v2", **LABELLED}}
    repo = make_repo(tmp_path_factory.mktemp("two"), TWO_MODELS, {"rows": rows}, {"models": models})
    subprocess.run(["git", "init", "-q", repo], check=True)
    return repo


def audited(template, folder, **views):
    repo = shutil.copytree(template, folder / "repo")
    models = [
        ModelResult(name="m", rows=9, feature_service="m_v1", views=[*"ab"], columns=["a:x", "a:y", "b:x"]),
        ModelResult(name="n", rows=9, feature_service="m_v2", views=[*"bc"], columns=["b:x", "c:x"]),
    ]
    record(repo, report(**views, more={"models": models}))
    return repo


def test_two_services_of_one_stem_get_a_new_name_each(template, tmp_path):
    repo = audited(template, tmp_path, a="keep", b="retire", c="keep")
    step(repo)
    step(repo)
    with api.open_project(repo) as project:
        readers = {name: model.reader(name, project.catalog) for name, model in project.config.models.items()}
    assert {name: (each.name, each.views) for name, each in readers.items()} == {
        "m": ("m_v3", {"a"}),
        "n": ("m_v4", {"c"}),
    }


def test_trims_wait_for_a_model_that_was_added_after_the_audit(template, tmp_path):
    trims = [WEEKLY, Trim(kind="columns", columns=["y"], needs_redeploy=True)]
    repo = audited(template, tmp_path, a=view("a", "keep", trims=trims), b="keep", c="keep")
    assert api.patch(repo)[1].stage == "rescheduled"
    edit(
        repo,
        ("models:\n", "models:\n  new: {feature_service: m_v1, labels: l, target: t}\n"),
        file="featcost.yaml",
    )
    made, patch = api.patch(repo)
    assert (made.trims, patch.diff) == ([], b"") and "did not allow for model new" in made.notes[0]


def test_a_billed_view_that_is_stopped_and_then_removed_saves_its_bill_once(template, tmp_path):
    repo = shutil.copytree(template, tmp_path / "repo")
    (repo / "featcost.yaml").write_text("views: {d: {monthly_usd: 100, every: 1d}}")
    edit(repo, ("m_v1 = ", 'd = view("d", "y")\nm_v1 = '))
    apply(repo)
    with chdir(repo):
        FeatureStore(".").materialize(START - timedelta(1), START + timedelta(1), ["d"])
    saved = []
    for old, new in [
        ("m_v1 = ", "d.online = False\nm_v1 = "),
        ('d = view("d", "y")\nd.online = False\n', ""),
    ]:
        edit(repo, (old, new))
        saved.append(-api.diff(repo).monthly_usd_change)
        apply(repo)
    assert sum(saved) == pytest.approx(100) and min(saved) > 0
