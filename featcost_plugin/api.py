"""The public calls. Each checks its arguments, opens the repo and hands over to the folder that does the job.

What needs Feast is imported late, for `audit_frame` needs none.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from featcost_plugin.assemble.audit import audit_project, audit_table
from featcost_plugin.assemble.diagnosis import diagnose
from featcost_plugin.assemble.diff import judge_proposal
from featcost_plugin.assemble.inputs import gather_inputs, history_of, prices_of
from featcost_plugin.assemble.plan import plan_project, shown_plan
from featcost_plugin.assemble.price import price_project
from featcost_plugin.config.load import parse
from featcost_plugin.config.models import AuditSettings
from featcost_plugin.config.options import Options
from featcost_plugin.config.project import Project, open_project
from featcost_plugin.config.proposal import open_proposal
from featcost_plugin.dataset.frame import frame_catalog
from featcost_plugin.errors import Failures
from featcost_plugin.models.readers import with_model_readers
from featcost_plugin.models.registered import mlflow_of
from featcost_plugin.pipelines import with_pipelines
from featcost_plugin.pricing.annotations import stale_annotations, write_annotations
from featcost_plugin.result import Report
from featcost_plugin.result.diagnosis import Diagnosis
from featcost_plugin.result.diff import Diff
from featcost_plugin.result.plan import Patch, Plan
from featcost_plugin.result.verification import Verification
from featcost_plugin.retirement.diff import Budget
from featcost_plugin.retirement.redeploy import advice_for
from featcost_plugin.scaffold.first_settings import write_config


def price(
    repo: Path | str = ".",
    *,
    as_of: Any = None,
    cost_model: str | None = None,
    cache: bool = True,
    store_yaml: Path | str | None = None,
) -> Report:
    """Return what each view of a Feast repo costs a month. This needs no labels and no `featcost.yaml`.

    Args:
        repo: The folder that holds `feature_store.yaml`.
        as_of: The time at which to price, as a datetime or text such as "2025-09-01". By default, now.
        cost_model: "batch" or "streaming", to price every view that way.
        cache: Whether to keep the sources' row counts in the repo's `.featcost` folder.
        store_yaml: Another `feature_store.yaml`.

    Raises:
        FeatcostError: The repo, its settings or a store cannot be read. The message gives the fix.

    Example:
        In the folder where `featcost demo shop` was run:

        >>> import featcost_plugin
        >>> report = featcost_plugin.price("shop")
        >>> report.views[0].name  # Removing it would save most.
        'customer_favourite'
    """
    options = parse(Options, {"as_of": as_of, "cost_model": cost_model})
    with _open(repo, store_yaml) as project:
        return price_project(project, options, cache)


def audit(
    repo: Path | str = ".",
    *,
    check: Sequence[str] | None = None,
    columns: bool = False,
    as_of: Any = None,
    cost_model: str | None = None,
    cache: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    store_yaml: Path | str | None = None,
    models: Mapping[str, Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Report:
    """Price a Feast repo's views, retrain its models without them, and give each view a verdict.

    The run is recorded in the history, from which `featcost plan` works.

    Args:
        repo: The folder that holds `feature_store.yaml` and `featcost.yaml`.
        check: Views and `view:column`s to confirm as one set, in place of a search. `report.passed` says
            whether they can all go.
        columns: Whether to add evidence and advice for each column.
        as_of: The time at which to price, and after which label rows are ignored. By default, now.
        cost_model: "batch" or "streaming", to price every view that way.
        cache: Whether to keep row counts and refits in the repo's `.featcost` folder.
        workers: How many refits run at once. By default one a core, as far as memory allows.
        scheduler: The address of a Dask cluster on which to run the refits.
        store_yaml: Another `feature_store.yaml`.
        models: Settings by model name, which override those of `featcost.yaml` or add a model.
        **settings: Settings that override those of every model, such as `margin="1%"`.

    Raises:
        FeatcostError: Something fails the audit. The message gives every cause that shows without a fit.

    Example:
        In the folder where `featcost demo shop` was run:

        >>> import featcost_plugin
        >>> report = featcost_plugin.audit("shop", seeds=2, evidence=False)
        >>> report.standings["customer_favourite"]
        'retire'
    """
    given = {"as_of": as_of, "cost_model": cost_model, "check": check, "columns": columns}
    options = parse(Options, {**given, "workers": workers, "scheduler": scheduler})
    with open_project(repo, store_yaml, settings, models) as project:
        return audit_project(project, options, cache)


def audit_frame(
    frame: pd.DataFrame,
    *,
    target: str,
    timestamp: str,
    entity: str | Sequence[str],
    views: Mapping[str, Sequence[str]],
    costs: Mapping[str, float] | None = None,
    every: Mapping[str, str] | None = None,
    check: Sequence[str] | None = None,
    columns: bool = False,
    as_of: Any = None,
    cache: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> Report:
    """Audit groups of one DataFrame's columns as if they were views, with no Feast and no history.

    Args:
        frame: One row for each label, with the features as they were known at its time.
        target: The column to predict.
        timestamp: The column that holds each row's time.
        entity: The key column, or several.
        views: Each view's columns, by its name.
        costs: A number for each view, in any unit. By default each view counts 1.
        every: How often views are refreshed, such as `{"clicks": "1d"}`, so that slower schedules are tried.
        check: Views and `view:column`s to confirm as one set, in place of a search.
        columns: Whether to add evidence and advice for each column.
        as_of: The time after which rows are ignored.
        cache: A folder in which to keep refits. By default none are kept.
        workers: How many refits run at once. By default one a core, as far as memory allows.
        scheduler: The address of a Dask cluster on which to run the refits.
        **settings: A model's settings, as in `featcost.yaml`, such as `horizon="30d"`.

    Raises:
        FeatcostError: The frame or the settings cannot be used. The message gives the fix.

    Example:
        >>> import numpy as np, pandas as pd, featcost_plugin
        >>> random = np.random.default_rng(0)
        >>> frame = pd.DataFrame(random.normal(size=(6000, 3)), columns=["spend", "clicks", "luck"])
        >>> frame["user"] = frame.index % 500
        >>> frame["month"] = pd.date_range("2025-01-01", periods=12, freq="MS").repeat(500)
        >>> frame["revenue"] = frame["spend"] + frame.pop("luck")
        >>> views = {"orders": ["spend"], "browsing": ["clicks"]}
        >>> report = featcost_plugin.audit_frame(
        ...     frame, target="revenue", timestamp="month", entity="user", views=views, learner="linear"
        ... )
        >>> report.standings
        {'browsing': 'retire', 'orders': 'keep'}
    """
    given = {"as_of": as_of, "costs": costs or {}, "every": every or {}, "check": check, "columns": columns}
    options = parse(Options, {**given, "workers": workers, "scheduler": scheduler})
    model = parse(AuditSettings, {**settings, "target": target, "timestamp": timestamp})
    catalog = frame_catalog(frame, model, entity, views)
    return audit_table(frame, catalog, model, options, Path(cache) if cache else None)


def doctor(
    repo: Path | str = ".",
    *,
    as_of: Any = None,
    cache: bool = True,
    store_yaml: Path | str | None = None,
    models: Mapping[str, Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Diagnosis:
    """Return everything that would fail or block an audit of a Feast repo. Nothing is trained or recorded.

    Args:
        repo: The folder that holds `feature_store.yaml` and `featcost.yaml`.
        as_of: The time after which label rows are ignored.
        cache: Whether to keep the sources' row counts in the repo's `.featcost` folder.
        store_yaml: Another `feature_store.yaml`.
        models: Settings by model name, which override those of `featcost.yaml` or add a model.
        **settings: Settings that override those of every model.

    Example:
        In the folder where `featcost demo shop` was run:

        >>> import featcost_plugin
        >>> diagnosis = featcost_plugin.doctor("shop", target="bougt", estimator="churn:pipeline")
        >>> diagnosis.passed, len(diagnosis.problems)
        (False, 2)
    """
    options, failures, inputs = parse(Options, {"as_of": as_of}), Failures(), None
    with ExitStack() as stack:
        with failures.caught():
            project = stack.enter_context(open_project(repo, store_yaml, settings, models, failures))
            inputs = gather_inputs(project, options, cache, failures, trial_fits=False)
        return diagnose(inputs, failures)


def verify(
    repo: Path | str,
    model: str,
    *,
    before: Path | str,
    after: Path | str,
    store_yaml: Path | str | None = None,
) -> Verification:
    """Compare a model before and after it was retrained, under its margin, and record the result.

    A pass charges the model's loss budget with the real loss, and a failure holds the plan.

    Args:
        repo: The folder that holds `feature_store.yaml` and `featcost.yaml`.
        model: The model's name in `featcost.yaml`.
        before: The deployed model's file, or a table of its predictions: the join keys, the labels' time
            column and `prediction`.
        after: The retrained model or its predictions, of the same kind as `before`.
        store_yaml: Another `feature_store.yaml`.

    Raises:
        FeatcostError: The two cannot be compared. The message gives the fix.

    Example:
        In the folder where `featcost demo shop` was run, with a model that is no worse than itself:

        >>> import pandas as pd, featcost_plugin
        >>> labels = pd.read_parquet("shop/data/labels.parquet")
        >>> labels.assign(prediction=0.3 + 0.4 * labels["bought"]).to_parquet("old.parquet")
        >>> files = {"before": "old.parquet", "after": "old.parquet"}
        >>> featcost_plugin.verify("shop", "repeat_purchase", **files).passed
        True
    """
    from featcost_plugin.verification.verify import FollowedAdvice, verify_model

    folder = Path.cwd()  # Opening the repo leaves it.
    with open_project(repo, store_yaml) as opened:
        project, history = with_model_readers(opened), history_of(opened)
        advice = FollowedAdvice(*advice_for(model, history.runs(), project.catalog) or ())
        verification = verify_model(
            model, [str(before), str(after)], folder, project, advice, partial(history.spent, model)
        )
        history.record_verification(verification)
        return verification


def dry_run(
    repo: Path | str = ".", *, audit: bool = False, as_of: Any = None, store_yaml: Path | str | None = None
) -> list[str]:
    """Return the queries that a first `price`, or `audit`, would send to the offline store, and send none."""
    from featcost_plugin.stores.dry_run import counting_queries, training_queries

    with _open(repo, store_yaml) as project:
        moment = parse(Options, {"as_of": as_of}).as_of
        queries = counting_queries(with_pipelines(project, moment, is_advice=False), moment)
        return queries + (training_queries(project) if audit else [])


def annotate(
    repo: Path | str, write: bool = True, store_yaml: Path | str | None = None, **options: Any
) -> list[str]:
    """Return the views whose cost tags are stale and, if `write` is set, bring the tags file up to date."""
    with open_project(repo, store_yaml) as project:
        parsed = parse(Options, options)
        costs = prices_of(with_pipelines(project, parsed.as_of, is_advice=False), parsed, {}).costs
        stale = stale_annotations(project.repo, project.catalog, costs)
        if write:
            write_annotations(project.repo, project.catalog, costs)
        return stale


def init(repo: Path | str = ".", store_yaml: Path | str | None = None) -> Path:
    """Write a first `featcost.yaml` from the registry, the code and the saved models. Return its path."""
    from featcost_plugin.registry.read import read_catalog
    from featcost_plugin.registry.repo import open_store

    repo = Path(repo).resolve()
    with open_store(repo, Path(store_yaml) if store_yaml else None) as store:
        return write_config(repo, read_catalog(store), mlflow_of(store))


def plan(repo: Path | str, store_yaml: Path | str | None = None, owner: str | None = None) -> Plan:
    """Return the steps that retire or trim each confirmed view, and how far each has got."""
    with _open(repo, store_yaml) as project:
        return shown_plan(project, plan_project(project), owner)


def patch(
    repo: Path | str, store_yaml: Path | str | None = None, owner: str | None = None
) -> tuple[Plan, Patch]:
    """Return the plan, and the edits of its next step."""
    from featcost_plugin.retirement.patch import make_patch

    with _open(repo, store_yaml) as project:
        draft = plan_project(project)
        return shown_plan(project, draft, owner), make_patch(project, draft, owner)


def diff(
    repo: Path | str = ".",
    *,
    budget: str | None = None,
    decommissioned: Sequence[str] = (),
    store_yaml: Path | str | None = None,
) -> Diff:
    """Compare the working tree's definitions with the registry, and say what they cost and if they are safe.

    `decommissioned` names models that have left `featcost.yaml` and production, whose audits count no more.
    """
    limit = Budget.parse(budget) if budget else None
    with open_proposal(repo, store_yaml) as proposal:
        return judge_proposal(proposal, limit, decommissioned)


@contextmanager
def _open(repo: Path | str, store_yaml: Path | str | None) -> Iterator[Project]:
    """Open a repo, with its saved and registered models among the readers."""
    with open_project(repo, store_yaml) as project:
        yield with_model_readers(project)
