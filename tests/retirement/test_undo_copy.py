"""The old model that is kept for the undo is no reader. Any other saved model is one."""

import hashlib
from dataclasses import replace

import pytest

from featcost_plugin.config import Config
from featcost_plugin.config.project import Project
from featcost_plugin.models.code_readers import with_code_readers
from featcost_plugin.registry.catalog import Catalog, Consumer, View, inputs_from_refs
from featcost_plugin.result.evidence import Part
from featcost_plugin.result.saved_model import SavedModel
from featcost_plugin.result.verification import Verification
from featcost_plugin.retirement.redeploy import undo_digests
from featcost_plugin.verdict.rules import Facts, decide
from featcost_plugin.wording.findings import sentence
from tests.runs import START, loss, make_plan, report, runs

OLD = b"tree\nversion=v4\nfeature_names=a__x b__x\n\nfeature_importances:\na__x=90\nb__x=76\n"
AUDITED = SavedModel(source="m.txt", digest=hashlib.sha256(OLD).hexdigest(), columns=["a:x", "b:x"])
RETRAINED = SavedModel(source="m.txt", digest="new", columns=["a:x"], is_traced=True)
CATALOG = Catalog(
    "test",
    {name: View(name, columns={"x": "Int64"}) for name in "ab"},
    (
        Consumer("feature service", "m_v1", inputs_from_refs(["a:x", "b:x"])),
        Consumer("feature service", "m_v2", inputs_from_refs(["a:x"])),
    ),
)


def searched(repo, content, deployed, passed=None):
    """Return the catalog, the settings and the runs, once the model is on its new service."""
    (repo / "old.txt").write_bytes(content)
    audit = report(a="keep", b="retire")
    models = [audit.models[0].model_copy(update={"saved_model": AUDITED})]
    [run] = runs(audit.model_copy(update={"models": models}))
    if passed is not None:
        about = {
            "before": "old.txt",
            "after": "new.txt",
            "scored": Part(rows=9, first=None, last=None),
            "losses": [loss(0.001)],
        }
        verified = Verification(model="m", at=START, views=["b"], passed=passed, **about)
        run = run.model_copy(update={"verifications": [verified]})
    config = Config(models={"m": {"feature_service": "m_v2", "labels": "l.csv", "target": "y"}})
    project = Project(repo, None, replace(CATALOG, saved_models={"m": deployed}), config)
    undo = undo_digests([run], config, project.catalog)
    return with_code_readers(project, ["b"], undo).catalog, config, [run]


@pytest.mark.parametrize(("deployed", "passed"), [(RETRAINED, None), (AUDITED, True)])
def test_a_copy_of_the_audited_model_holds_nothing_once_it_is_replaced(tmp_path, deployed, passed):
    catalog, config, recorded = searched(tmp_path, OLD, deployed, passed)
    assert [*map(str, catalog.readers("b"))] == ["feature service m_v1"]
    assert make_plan(catalog, config, recorded).views[0].hold is None


@pytest.mark.parametrize(
    ("content", "deployed", "passed"),
    [(OLD.replace(b"76", b"77"), RETRAINED, True), (OLD, AUDITED, None), (OLD, AUDITED, False)],
)
def test_any_other_saved_model_holds_the_view_and_is_called_one(tmp_path, content, deployed, passed):
    catalog, config, recorded = searched(tmp_path, content, deployed, passed)
    decision = decide(Facts(catalog, []))["b"]
    assert (decision.verdict, decision.reason.code) == ("blocked", "saved_model_reader")
    assert "old.txt" in sentence(decision.reason) and "`ignore_consumers`" in sentence(decision.reason)
    if passed is not False:
        hold = make_plan(catalog, config, recorded).views[0].hold
        assert "is not audited reads it: old.txt." in hold and "`ignore_consumers`" in hold
