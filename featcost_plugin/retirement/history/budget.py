"""What earlier retirements have spent of a model's margin."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from featcost_plugin.changes import FeatureRef
from featcost_plugin.result import Confirmation, Report
from featcost_plugin.result.evidence import Loss, Spent
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.history.what_if import without_what_ifs


def spent(
    runs: Sequence[Run],
    model: str,
    views: Collection[str],
    features: Collection[FeatureRef],
    since: datetime | None,
) -> Spent:
    """Add up what a model that now reads these views and features has lost to earlier retirements.

    Each metric and segment has its own margin, which the limit on error may make far smaller than another's.
    So each is charged the loss that was recorded for it, and the worst loss only where none was.
    """
    charges = _charges(runs, model, views, features, since)
    scopes = {(loss.metric, loss.segment) for losses in charges for loss in losses if loss.limit}
    by_scope = {
        scope: _total(
            [loss for loss in losses if loss.limit and (loss.metric, loss.segment) == scope] or losses
            for losses in charges
        )
        for scope in scopes
    }
    return _total(charges).model_copy(update={"by_scope": by_scope})


def _total(charges: Iterable[Sequence[Loss]]) -> Spent:
    """Add up the worst loss of each earlier retirement into the share of the margin that is spent.

    A gain counts as 0, and the bounds' slack adds in quadrature.
    """
    worst = [max(losses, key=lambda loss: loss.upper or 0.0) for losses in charges if losses]
    known = [(max(loss.share, 0.0), loss.upper or 0.0) for loss in worst if loss.share is not None]
    return Spent(
        share=sum(share for share, _ in known),
        slack=math.hypot(*(max(upper - share, 0.0) for share, upper in known)),
    )


def _charges(
    runs: Sequence[Run],
    model: str,
    views: Collection[str],
    features: Collection[FeatureRef],
    since: datetime | None,
) -> list[list[Loss]]:
    """Return the losses of each set of views or columns that the model has already gone without.

    They are those of its verification, or else those that a run last measured.
    """
    views_charged, columns_charged = set(views), set(features)
    charges: list[list[Loss]] = []
    for verified in reversed([verification for run in runs for verification in run.verifications]):
        if verified.model != model or not verified.passed or (since and verified.at < since):
            continue
        columns = set(verified.changes.columns) if features else set()
        of_kept_views = {feature for feature in columns if feature.view in views}
        if set(verified.views) - views_charged or of_kept_views - columns_charged:
            views_charged |= set(verified.views)
            columns_charged |= columns
            charges += [verified.losses, _schedule_losses(runs, verified.run, model)]
    for run in reversed(without_what_ifs(runs)):
        then = next((result for result in run.report.models if result.name == model), None)
        if then is None or (since and run.at < since):
            continue
        for advice in filter(None, [run.report.column_advice, run.report.retirement] if features else []):
            # The columns of a view that went are paid for with the view.
            cut = {feature for feature in then.features if feature.view in views} - columns_charged
            if followed := cut & set(advice.changes.columns):
                columns_charged |= followed
                views_charged |= set(advice.views)  # The advice was measured without these too.
                charges.append(_of_model(advice.losses, model))
        for names, losses in _view_losses(run.report, model, set(then.views) - views_charged):
            views_charged |= names
            if losses not in charges:  # The views of a failed check all carry the loss of the whole set.
                charges.append(losses)
    return charges


def _schedule_losses(runs: Sequence[Run], number: int | None, model: str) -> list[Loss]:
    """Return what one run's slower schedules cost a model as deployed, which a verification does not see."""
    plans = (run.report.retirement for run in runs if run.number == number)
    return _of_model((loss for plan in plans if plan for loss in plan.losses if loss.deployed), model)


def _view_losses(report: Report, model: str, gone: set[str]) -> Iterator[tuple[set[str], list[Loss]]]:
    """Yield each set of the `gone` views that one run measured, with this model's losses without that set."""
    retirement = report.retirement or Confirmation()
    advised = gone & set(retirement.views)
    unadvised = [
        (view.name, losses)
        for view in report.views
        if view.name in gone - advised
        if (losses := _of_model(filter(None, [*view.losses, view.loss]), model))
    ]
    # The loss of a view outside the `retire` set already includes that set.
    yield from (({name} | advised, losses) for name, losses in unadvised)
    if advised and not unadvised:
        exact = (rung.losses for rung in retirement.ladder if rung.losses and set(rung.views) == advised)
        if losses := _of_model(next(exact, retirement.losses), model):
            yield advised, losses


def _of_model(losses: Iterable[Loss], model: str) -> list[Loss]:
    """Return this model's losses that have an upper bound."""
    return [loss for loss in losses if loss.model == model and loss.upper is not None]
