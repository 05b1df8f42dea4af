"""An audit retrains the team's own saved model, and its advice costs that model no more than the promise."""

import joblib
import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featcost_plugin import api
from featcost_plugin.config.project import open_project
from featcost_plugin.errors import FeatcostError
from featcost_plugin.models.readers import with_model_readers
from featcost_plugin.refit.metrics import implied_task
from featcost_plugin.report.headline import caveats
from featcost_plugin.retirement.history.advised import advised_changes
from featcost_plugin.stores.training import load_training_data
from tests import frames
from tests.models import saved
from tests.models.shop import COLUMNS, configure, history

pytestmark = pytest.mark.slow

FRAME = history()
VIEW_OF = {"a": "trips", "b": "trips", "zip": "geo", "n": "noise"}


def forest(frame, columns):
    return RandomForestClassifier(20, min_samples_leaf=30, random_state=0).fit(frame[columns], frame["late"])


def booster(frame, columns):
    categories = [name for name in columns if name == "zip"]
    model = saved.lightgbm(n_estimators=40, learning_rate=0.2)
    return model.fit(frame[columns], frame["late"], categorical_feature=categories)


def pipeline(frame, columns):
    """It is fitted on the whole table, with its keys and its target, and takes what it needs by name."""
    numbers = [name for name in [*columns, "hour"] if name != "zip"]
    steps = [("n", StandardScaler(), numbers), ("c", OneHotEncoder(), [*{"zip"} & {*columns}])]
    return make_pipeline(ColumnTransformer(steps), LogisticRegression()).fit(frame, frame["late"])


@pytest.mark.parametrize("train", [forest, booster, pipeline])
def test_no_advice_costs_the_real_model_more_than_the_promise(repo, in_threads, train):
    joblib.dump(train(FRAME, COLUMNS), repo / "eta.joblib")
    configure(repo, model="eta.joblib", trims=True)
    report = api.audit(repo, columns=True, cache=False)
    assert (report.models[0].learner, report.models[0].stand_in) == ("eta.joblib", False)
    changes = advised_changes(report)
    kept = [
        name
        for name in COLUMNS
        if VIEW_OF[name] not in changes.views and name not in {f.column for f in changes.columns}
    ]
    assert {"a", "b", "zip"} <= {*kept} and (train is forest or "n" not in kept)

    later = history(entities=5000, seed=7)
    whole, reduced = (
        log_loss(later["late"], model.predict_proba(later[model.feature_names_in_]))
        for model in (train(FRAME, COLUMNS), train(FRAME, kept))
    )
    guessing = log_loss(later["late"], np.full(len(later), later["late"].mean()))
    assert reduced - whole <= min(0.02 * (guessing - whole), 0.05 * whole)


def completed(repo, model, **settings):
    """The settings under which an audit would retrain this model."""
    joblib.dump(model, repo / "eta.joblib")
    configure(repo, **{"model": "eta.joblib", "feature_service": "eta"} | settings)
    with open_project(repo) as project:
        (data,) = load_training_data(with_model_readers(project), None, implied_task, lambda _: ())
    return data.settings


def test_the_inputs_and_the_categories_come_from_the_file(repo):
    settings = completed(repo, pipeline(FRAME, COLUMNS))
    assert (settings.inputs, settings.categorical, settings.metric) == (["hour"], ["geo:zip"], None)
    assert completed(repo, booster(FRAME, COLUMNS)).categorical == ["geo:zip"]


def test_the_metric_is_the_one_that_it_was_trained_for(repo):
    from lightgbm import LGBMRegressor

    quantile = LGBMRegressor(objective="quantile", alpha=0.9, n_estimators=2, verbose=-1)
    quantile.fit(FRAME[COLUMNS], FRAME["hour"])
    assert completed(repo, quantile, target="hour").metric == ["neg_mean_pinball_loss@0.9"]
    assert completed(repo, quantile, target="hour", metric="r2").metric == ["r2"]
    weighted = LogisticRegression(class_weight={1: 20}).fit(FRAME[COLUMNS], FRAME["late"])
    assert completed(repo, weighted).metric == ["average_precision", "roc_auc"]


@pytest.mark.parametrize(
    ("model", "table", "learner", "reason"),
    [
        (
            saved.forest(),
            FRAME[COLUMNS].assign(a_squared=1),
            "forest",
            "no one view or label column gives a_sq",
        ),
        (saved.forest(), FRAME[["a", "b"]].to_numpy(), "forest", "takes 2 unnamed columns"),
        (LogisticRegression(), FRAME[COLUMNS].to_numpy(), "linear", "may have scaled"),
    ],
)
def test_a_stand_in_of_its_kind_judges_for_a_model_that_cannot_be_retrained(
    repo, model, table, learner, reason
):
    settings = completed(repo, model.fit(table, FRAME["late"]))
    assert (settings.estimator, settings.learner) == (None, learner)
    assert reason in settings.saved_model.notes[0]


def test_a_pickle_of_something_else_gets_a_stand_in_or_a_clear_error(repo):
    assert "is no estimator" in completed(repo, (forest(FRAME, COLUMNS), COLUMNS)).saved_model.notes[0]
    with pytest.raises(FeatcostError, match="Name a fitted model"):
        completed(repo, saved.lightgbm())


def test_a_null_that_the_model_cannot_take_is_found_before_the_search(repo):
    rows = FRAME.drop(columns=["late", "hour"])
    rows.assign(b=rows["b"].mask(rows.index == len(rows) - 1)).to_parquet(repo / "data" / "rows.parquet")
    settings = completed(repo, LogisticRegression().fit(FRAME[COLUMNS], FRAME["late"]))
    assert settings.learner == "linear" and "contains NaN" in settings.saved_model.notes[0]


def test_a_file_in_doubt_is_an_error_that_says_what_to_set(repo):
    labels = FRAME[["id", "event_timestamp", "late", "n"]]
    labels.to_parquet(repo / "data" / "labels.parquet")
    with pytest.raises(FeatcostError, match=r"both noise:n and a column of the labels. Set `inputs`"):
        completed(repo, forest(FRAME, ["a", "n"]), feature_service=None)
    assert completed(repo, forest(FRAME, ["a", "n"]), feature_service=None, inputs="n").inputs == ["n"]


def test_the_first_sentence_says_where_a_stand_in_judged(repo):
    (repo / "eta.onnx").write_bytes(b"\x08\x07")
    configure(repo, model="eta.onnx", feature_service="eta", inputs=[], learner="linear")
    report = api.audit(repo, cache=False)
    assert "A stand-in was retrained, not your own model" in caveats(report)[0]
    assert any("does not read its format" in note for note in report.models[0].notes)


def test_a_model_with_labels_of_its_own_is_retrained_on_them_in_other_processes(repo):
    words = FRAME["late"].map({1: "delayed", 0: "on time"})
    FRAME[["id", "event_timestamp"]].assign(late=words).to_parquet(repo / "data" / "labels.parquet")
    model = saved.lightgbm(n_estimators=20, monotone_constraints=[-1, -1, 0, 0]).fit(FRAME[COLUMNS], words)
    joblib.dump(model, repo / "eta.joblib")
    configure(repo, model="eta.joblib", positive="delayed")
    verdicts = {view.name: view.verdict for view in api.audit(repo, workers=1).views}
    assert (verdicts["trips"], verdicts["noise"]) == ("keep", "retire")


def test_the_forest_stand_in_keeps_copies_that_only_a_forest_misses():
    """With its copies gone, the one telling column is on offer at few of a forest's splits."""
    noise, copies = [f"n{i}" for i in range(40)], [f"a{i}" for i in range(4)]

    def table(seed):
        frame, rng = frames.table(entities=250, seed=seed), np.random.default_rng(seed + 1)
        frame = frame.assign(**{name: rng.normal(size=len(frame)) for name in noise})
        return frames.labelled(frame.assign(**dict.fromkeys(copies, frame["a"])), 8 * frame["a"])

    def error(names):
        model = RandomForestClassifier(40, min_samples_leaf=5, random_state=0).fit(past[names], past["y"])
        return brier_score_loss(later["y"], model.predict_proba(later[names])[:, 1])

    past, later, views = table(0), table(5), {"base": ["a", *noise], "copies": copies}
    assert error(["a", *noise]) > 1.1 * error(["a", *noise, *copies])
    options = {"check": ["copies"], "metric": "neg_brier_score"}
    assert frames.audit(past, views, learner="lightgbm", **options).passed
    assert not frames.audit(past, views, learner="forest", **options).passed
