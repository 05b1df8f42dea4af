"""What to do about a report, in order."""

from featcost_plugin.phrases import listing
from featcost_plugin.report import trims
from featcost_plugin.report.blocks import Section, Steps
from featcost_plugin.report.standing import command, named, planned
from featcost_plugin.result import Report
from featcost_plugin.result.cost import is_worth_cents
from featcost_plugin.verdict.finding import NEEDS_NO_ACTION

MAX_NAMED = 2
"""The most trims, or views and columns that leave, that the steps name. The plan has them all."""


def next_steps(report: Report) -> Section:
    """Return the numbered steps that the reader should take, each with its command."""
    if not report.views:
        return Section("")
    steps = _pricing(report) if report.command == "price" else [*_acting(report), *_optional(report)]
    has_repo = report.totals.objective != "given"  # A frame has none for the commands to work on.
    return Section.of_steps("What to do next", ((line, shell * has_repo) for line, shell in steps), True)


def needs_action(report: Report) -> bool:
    """Return whether an audit leaves anything to retire, to trim or to look into."""
    return bool([*_acting(report)])


def _pricing(report: Report) -> Steps:
    """Yield the next steps after `featcost price`: make the trims, tag the views, and audit."""
    yield from ((trims.suggestion(report, *pair), "") for pair in trims.all_trims(report)[:MAX_NAMED])
    yield "Attach these prices to the views as tags.", "featcost annotate"
    if report.has_settings:
        yield "Learn which views your models can do without.", "featcost audit"
    else:
        yield "Write the settings, to learn which views your models can do without.", "featcost init"


def _acting(report: Report) -> Steps:
    """Yield the next steps after an audit or a check: what to retire, keep or look into."""
    if report.what_if:
        yield "Retire nothing on the strength of a what-if. See what real runs confirmed.", "featcost plan"
    elif report.passed is False and (going := named(report, "planned")):
        if staying := [name for name in report.checked or report.unconfirmed if name not in going]:
            yield f"Keep {listing(staying)}: this check adds nothing to the plan.", ""
        yield "Go on with the plan. Retrain and redeploy before you stop any view.", "featcost plan"
    elif report.passed is False:
        if report.timeline and report.timeline.planned:  # They are other owners' views.
            yield "Keep these views running.", ""
        else:
            yield "Keep this set running, and search for one that can go.", "featcost audit"
    elif not report.owner:  # An owner has sections of their own.
        yield from _following_the_plan(report)
    settled = {view.name for view in report.views if view.reason_code in NEEDS_NO_ACTION}
    if blocked := [name for name in named(report, "blocked") if name not in settled]:
        yield f"See what blocks {listing(blocked, 2)}, and the remedy.", command("explain", blocked[0])
    if unclaimed := named(report, "unclaimed"):
        yield f"Ask who reads {listing(unclaimed, 2)}, or set `usage` in featcost.yaml to count.", ""


def _following_the_plan(report: Report) -> Steps:
    """Yield the steps that retrain the models, and then retire and trim the views."""
    plan = report.plan()
    if report.timeline and report.timeline.displaced:
        yield "To go back to the set that saves most, audit again. Or go on as below.", "featcost audit"
    if plan.redeploys:
        leaving = [*plan.views, *plan.columns]
        without = f" without {listing(leaving)}" * (len(leaving) <= MAX_NAMED)
        yield f"Retrain and redeploy {listing(plan.redeploys, 3)}{without} before you stop anything.", ""
    is_trimmed = any(trim.counted for _, trim in trims.all_trims(report))
    if report.totals.objective != "given" and (plan.views or is_trimmed or planned(report)):
        part = " To retire only a part, check that part first." * (len(plan.views) > 1)
        yield f"Follow the plan's steps.{part}", "featcost plan"


def _optional(report: Report) -> Steps:
    """Yield what may save more than the plan: trims that it cannot count, a further check, and `vouch`."""
    if report.command != "audit" or report.what_if:
        return
    owned = {view.name for view in report.views if report.owner in (None, view.owner)}
    uncounted = [(name, trim) for name, trim in trims.all_trims(report) if name in owned and not trim.counted]
    yield from ((trims.suggestion(report, *pair), "") for pair in uncounted[:MAX_NAMED])
    worth_a_check = (view for view in report.views if not is_worth_cents(view.saving))
    if untested := [view.name for view in worth_a_check if view.reason_code == "untested"]:
        step = f"{untested[0]} looks as if it can go. Check it."
        if report.plan().changes:
            step = (
                f"Before you retrain, you may check {untested[0]} too. A check that passes replaces the "
                "plan, with any slower refreshes and columns to drop."
            )
        yield step, command("check", untested[0], *report.plan().views)
    shown = {view.name for view in report.views}
    suspicions = (suspicion for model in report.models for suspicion in model.suspicions)
    if held := sorted({view for suspicion in suspicions for view in suspicion.vouch_retires} & shown):
        yield (
            f"A suspicion holds back {listing(held, 2)}. See if you can `vouch` for the data.",
            "featcost report --verbose",
        )
