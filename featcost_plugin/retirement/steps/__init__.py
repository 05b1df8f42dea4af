"""The steps of a retirement and of each kind of trim, in the order in which they are taken."""

from collections.abc import Sequence

from featcost_plugin.changes import FeatureRef, ViewOrFeature
from featcost_plugin.registry.catalog import View
from featcost_plugin.result.cost import Trim
from featcost_plugin.result.lifecycle import Reads
from featcost_plugin.retirement.context import PlanContext
from featcost_plugin.retirement.serving import is_stopped
from featcost_plugin.retirement.steps import readers, trims, views
from featcost_plugin.retirement.steps.base import PlanStep


def retirement_steps(view: str, context: PlanContext, reads: Reads | None) -> list[PlanStep]:
    """Return the steps that retire a view, in the order that keeps every online read working."""
    registered, steps = context.catalog.views.get(view), _leaving_steps([view], context, reads)
    if (
        registered is None
        or registered.online
        or registered.offline
        or is_stopped(registered)
        or context.catalog.pipelines.of(view)
    ):
        steps.append(views.StopMaterializing(context, view))
    # No release of Feast can disable a label view.
    if context.catalog.can_disable and (registered is None or registered.kind != "label"):
        steps.append(views.DisableView(context, view))
    return [*steps, views.RemoveView(context, view)]


def unread_view_steps(view: str, context: PlanContext) -> list[PlanStep]:
    """Return the steps for a view that only its owner says is unread.

    It is disabled without being stopped first, since a missed reader would get frozen values in silence.
    """
    if not context.catalog.can_disable:
        return retirement_steps(view, context, None)
    return [
        *_leaving_steps([view], context),
        views.DisableUnreadView(context, view),
        views.RemoveUnreadView(context, view),
    ]


def trim_steps(view: View, trim: Trim, context: PlanContext) -> list[PlanStep]:
    """Return the steps that make one trim. The last of them is the trim itself."""
    if trim.kind == "refresh":
        return [trims.Reschedule(context, view, trim)]
    if trim.kind == "incremental":
        return [
            (trims.MaterializeIncrementally if trim.counted else trims.KeepRunningTotals)(context, view, trim)
        ]
    if trim.kind == "duplicate":
        return [trims.ReadOriginal(context, view, trim)]
    features = [FeatureRef(view.name, column) for column in trim.columns]
    first = _leaving_steps(features, context) if trim.needs_redeploy else []
    return [*first, trims.DropColumns(context, view, trim)]


def _leaving_steps(
    subjects: Sequence[ViewOrFeature], context: PlanContext, reads: Reads | None = None
) -> list[PlanStep]:
    """Return the steps after which nothing reads a view, or these columns."""
    return [
        readers.AddReplacementServices(context, subjects),
        readers.RedeployModels(context, subjects),
        readers.DeleteOldServices(context, subjects, reads),
    ]
