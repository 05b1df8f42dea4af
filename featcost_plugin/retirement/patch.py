"""`featcost plan --patch`: choose the plan's next step, and write its edits as one unified diff."""

from typing import get_args

from featcost_plugin.config.project import Project
from featcost_plugin.phrases import listing
from featcost_plugin.registry.git import git_root
from featcost_plugin.result.plan import ManualEdit, Patch, Stage
from featcost_plugin.retirement.editing.editor import make_edits
from featcost_plugin.retirement.editing.edits import Edit
from featcost_plugin.retirement.editing.tree import unified_diff
from featcost_plugin.retirement.plan import PlannedRetirement, PlannedTrim, RetirementPlan, next_step
from featcost_plugin.retirement.steps import PlanStep
from featcost_plugin.retirement.steps.readers import IF_NO_READER
from featcost_plugin.retirement.steps.trims import Reschedule
from featcost_plugin.retirement.steps.views import DisableUnreadView

_ORDER = ("rescheduled", "dropped", *get_args(Stage))
"""What needs no redeploy comes first. A step that is not listed has no edit."""


def make_patch(project: Project, plan: RetirementPlan, owner: str | None = None) -> Patch:
    """Return the edits of the earliest step that can be taken now. Call it inside `open_project`."""
    due = due_steps(plan, owner)
    stage = due[0][1].reaches if due else None
    views = [*dict.fromkeys(view for view, _ in due)]
    root = str(git_root(project.repo))
    if code := sorted({place for _, step in due for place in step.code_to_change()}):
        first = f"Change the code at {listing(code, 20)} and deploy it. "
        first += f"{IF_NO_READER} Then ask for the patch again."
        return Patch(root=root, stage=stage, views=views, by_hand=[ManualEdit(text=first)])
    edits: list[Edit] = []
    for _, step in due:
        edits += [edit for edit in step.edits() if edit not in edits]  # Views may share a service.
    files, by_hand = make_edits(project, edits)
    return Patch(root=root, stage=stage, views=views, diff=unified_diff(project.repo, files), by_hand=by_hand)


def due_steps(plan: RetirementPlan, owner: str | None = None) -> list[tuple[str, PlanStep]]:
    """Return the steps that the next patch takes, each with its view. All reach the same stage."""
    waiting = {view.name: view for view in plan.views if view.hold or owner not in (None, view.owner)}
    # A service or a model is edited for all its views at once, so a held view holds those edits for all.
    held_edits = [
        edit
        for view in plan.views
        if view.hold
        for step in view.steps
        if not step.done()
        for edit in step.edits()
    ]

    def is_free(part: PlannedRetirement | PlannedTrim, step: PlanStep) -> bool:
        """Return whether a patch may take this step now: it is this owner's, and waits for nothing."""
        if step.reaches not in _ORDER or owner not in (None, part.owner, *step.owners):
            return False
        if isinstance(step, Reschedule) and not step.edits():  # What is left is for the user to do.
            return False
        if any(edit in held_edits for edit in step.edits()):
            return False
        if isinstance(part, PlannedTrim):
            return True
        if part.hold or _position(step) <= _ORDER.index("unread"):
            return not part.hold
        children = plan.context.catalog.downstream([part.name]) & waiting.keys()
        steps_of_children = filter(None, (next_step(waiting[child]) for child in children))
        return all(_position(other) > _position(step) for other in steps_of_children)

    parts: list[PlannedRetirement | PlannedTrim] = [*plan.views, *plan.trims]
    free = [(part.name, step) for part in parts if (step := next_step(part)) and is_free(part, step)]
    first = min((_priority(step) for _, step in free), default=None)
    return [(view, step) for view, step in free if _priority(step) == first]


def _priority(step: PlanStep) -> int:
    """Return a step's turn among the patches. A view that nothing reads need not wait for any redeploy."""
    return _ORDER.index("confirmed") if isinstance(step, DisableUnreadView) else _position(step)


def _position(step: PlanStep) -> int:
    """Return where the stage that a step reaches comes in the order of a retirement."""
    return _ORDER.index(step.reaches)
