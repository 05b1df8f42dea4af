"""The retirement plan, for a terminal, as Markdown or as JSON. Each step is told once, for all its views."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from featcost_plugin.phrases import compact, first_few, grouped, how_often, listing, plural, usd
from featcost_plugin.report.blocks import (
    Alert,
    Block,
    Code,
    Document,
    Headline,
    Instruction,
    Paragraphs,
    Section,
)
from featcost_plugin.report.output import print_as
from featcost_plugin.result.plan import (
    Patch,
    Plan,
    Realised,
    Stage,
    Step,
    TrimPlan,
    TrimStage,
    ViewPlan,
    by_place,
)

_MOST = 12  # The most sentences in a list, and the most views whose edits are spelled out.
_MORE = "{} more are in `featcost plan --format json`."
_MATERIALIZE = "For now, materialize these views:"
_TODAY: tuple[TrimStage, ...] = ("rescheduled", "incremental", "dropped")
_TITLES: dict[Stage | TrimStage, str] = {
    "rescheduled": "Run less often",
    "incremental": "Read only the new rows",
    "replaced": "Add the new service",
    "redeployed": "Redeploy the model",
    "unread": "Delete the old service",
    "stopped": "Stop materializing",
    "disabled": "Disable",
    "removed": "Remove",
    "dropped": "Drop columns",
    "merged": "Read the original",
}
# These steps are taken on a service or a model, and not on the views that their titles name.
_LINKS = {"replaced": ", without", "redeployed": ", without", "unread": ", which reads"}
_REACHED: dict[Stage, str] = {
    "confirmed": "Not started",
    "replaced": "New service added",
    "redeployed": "Model redeployed",
    "unread": "No longer read",
    "stopped": "Stopped",
    "disabled": "Disabled",
    "removed": "Removed",
}


def show_plan(plan: Plan, format: str) -> None:
    """Print how far each view has got, and the steps that are left."""
    title = [Headline(f"Retirement plan for {plan.project}")] if format == "markdown" else []
    blocks: list[Block] = [
        *title,
        Alert("alarm", plan.alarms),
        Paragraphs([_headline(plan)]),
        Section("", _stages(plan)),
        Alert("note", first_few(plan.notes, _MOST, _MORE)),
        Alert("wait", _holds(plan)),
        *_instructions(plan),
    ]
    for heading, command in _commands(plan):
        blocks += [Paragraphs([heading]), Code(command)]
    print_as(format, Document(blocks), plan)


def show_patch(plan: Plan, patch: Patch) -> None:
    """Print the diff alone to standard output, and what it does to standard error."""
    from featcost_plugin.report.terminal import print_document

    sys.stdout.buffer.write(patch.diff)
    sys.stdout.flush()
    if patch.stage:
        steps = [(view, step) for view, step in _steps(plan, patch.stage) if view.name in patch.views]
        lines = [f"{_title(patch.stage, steps, 6)}.", *_sentences(steps)]
    else:
        lines = [f"{_headline(plan)} There is no step to take now."]
    if patch.diff:
        lines.append(f"The patch is for `git apply` in {patch.root}.")
    elif patch.stage and not patch.by_hand:
        lines.append("The working tree needs no edit for this step. Run `feast apply`.")
    blocks: list[Block] = [Alert("alarm", plan.alarms), Alert("wait", _holds(plan)), Paragraphs(lines)]
    for edit in patch.by_hand:
        blocks += [Alert("by hand", [edit.text]), *([Code(edit.code)] if edit.code else [])]
    print_document(Document(blocks), stderr=True)


def _title(stage: Stage | TrimStage, steps: Sequence[tuple[ViewPlan | TrimPlan, Step]], most: int) -> str:
    """Return the heading of a stage's steps, with up to `most` of their views or dropped columns."""
    names = [
        name
        for part, _ in steps
        for name in (part.dropped if isinstance(part, TrimPlan) and stage in _LINKS else [part.name])
    ]
    return f"{_TITLES[stage]}{_LINKS.get(stage, ':')} {listing([*dict.fromkeys(names)], most)}"


def _amount(saving: Realised) -> str:
    """Format a saving as rows, followed by dollars in brackets if those are known."""
    dollars = "" if saving.monthly_usd is None else f" ({usd(saving.monthly_usd)})"
    return f"{compact(saving.rows_per_month)} rows{dollars}"


def _headline(plan: Plan) -> str:
    """Say how much of the plan's saving is realised and how many views are gone, or why it is empty."""
    if plan.run is None and plan.views:
        return "No audit is recorded, so the plan has only the views that `featcost.yaml` calls `unread`."
    if plan.run is None:
        return "There is no audit to plan from. Run `featcost audit` first."
    if not plan.views:
        return f"Nothing to retire as of run {plan.run}."
    removed = sum(view.stage == "removed" for view in plan.views)
    return (
        f"Saved so far: {_amount(plan.realised)} a month, of {_amount(plan.expected)}. "
        f"{removed} of {plural(len(plan.views), 'view')} removed, as of run {plan.run}.{_proof(plan)}"
    )


def _proof(plan: Plan) -> str:
    """Say how much of the saving a bill or job history shows, or that it is so far only expected."""
    if plan.seen_usd:
        return f" Seen on the bill or in the job history: {usd(plan.seen_usd)} a month."
    is_saving = plan.realised.rows_per_month or plan.realised.monthly_usd
    return " That is expected: no bill or job history shows it yet." if is_saving else ""


def _holds(plan: Plan) -> list[str]:
    """Return a line for each reason why views are on hold, with the names of those views."""
    groups = grouped((view.hold, view.name) for view in plan.views if view.hold)
    return first_few([f"{listing(names)}: {hold}" for hold, names in groups.items()], _MOST, _MORE)


def _stages(plan: Plan) -> list[str]:
    """Return the lines that name every view under its stage and owner, and the trims done and to make."""
    views = sorted(plan.views, key=lambda view: (get_args(Stage).index(view.stage), view.owner))
    groups = grouped((_REACHED[v.stage] + (f", owner {v.owner}" if v.owner else ""), v.name) for v in views)
    trims = grouped(("done" if t.done else "to make", f"{t.name} ({t.trim.kind})") for t in plan.trims)
    return [
        *(f"{place}: {', '.join(names)}" for place, names in groups.items()),
        *(f"Trims {state}: {', '.join(names)}" for state, names in trims.items()),
    ]


def _sentences(steps: Sequence[tuple[ViewPlan | TrimPlan, Step]]) -> list[str]:
    """Merge the sentences of several views' steps: first those that all share, then the others by name."""
    groups = grouped((part, view.name) for view, step in steps for part in step.sentences or [step.action])
    common = " ".join(part for part, names in groups.items() if len(names) == len(steps))
    some = [f"{listing(names, 4)}: {part}" for part, names in groups.items() if len(names) < len(steps)]
    return [*filter(None, [common]), *first_few(some, _MOST, _MORE)]


def _edits(steps: Sequence[tuple[ViewPlan | TrimPlan, Step]]) -> list[str]:
    """Return the steps' code to paste, grouped by where it goes. Long code is left to the patch."""
    code = by_place(snippet for _, step in steps for snippet in step.snippets)
    return code if sum(each.count("\n") + 1 for each in code) <= 4 * _MOST else []


def _steps(plan: Plan, stage: Stage | TrimStage) -> list[tuple[ViewPlan | TrimPlan, Step]]:
    """Return the steps to this stage that are yet to be taken, each with its view or trim."""
    parts: list[ViewPlan | TrimPlan] = [*plan.views, *plan.trims]
    return [(v, s) for v in parts if v.next_step for s in v.steps if s.reaches == stage and not s.done]


def _instructions(plan: Plan) -> Iterator[Instruction]:
    """Yield the plan's numbered instructions, starting with the trims that can be made today."""
    today = plan.model_copy(update={"views": [], "trims": [t for t in plan.trims if len(t.steps) == 1]})
    unread = plan.model_copy(update={"views": [v for v in plan.views if v.declared_unread], "trims": []})
    audited = [view for view in plan.views if not view.declared_unread]
    later = plan.model_copy(update={"views": audited, "trims": [t for t in plan.trims if len(t.steps) > 1]})
    is_retiring, is_dropping = any(view.next_step for view in audited), bool(_steps(later, "dropped"))
    order: list[tuple[Plan, Any]] = [
        *((today, stage) for stage in _TODAY if _steps(today, stage)),
        *((unread, stage) for stage in ("stopped", "disabled") if _steps(unread, stage)),
        *((later, stage) for stage in get_args(Stage)[1:4] if is_retiring or is_dropping),
        *[(later, "dropped")] * is_dropping,
        *((later, stage) for stage in get_args(Stage)[4:] if is_retiring),
        *[(unread, "removed")] * bool(_steps(unread, "removed")),
        *[(today, "merged")] * bool(_steps(today, "merged")),
    ]
    has_patch = False
    for number, (part, stage) in enumerate(order, 1):
        if not (steps := _steps(part, stage)):
            yield Instruction(f"{number}. {_TITLES[stage]}: done")
            continue
        sentences, code = _sentences(steps), _edits(steps)
        if not has_patch and any(
            step == v.next_step and stage not in ("incremental", "merged") and not getattr(v, "hold", None)
            for v, step in steps
        ):
            has_patch, owner = True, ["--owner", plan.owner] if plan.owner else []
            commands = [f"{shlex.join(['featcost', 'plan', '--patch', *owner])} | git apply", "featcost diff"]
            commands += [] if stage == "redeployed" else ["feast apply"]
            code = ["\n".join(commands), *(f"# Or by hand:\n{each}" for each in code[:1]), *code[1:]]
        yield Instruction(f"{number}. {_title(stage, steps, 3)}", sentences, code, steps[0][1].undo)


def _commands(plan: Plan) -> list[tuple[str, str]]:
    """Return a heading and a materialization command for each schedule, or one for all the views."""
    lines = [
        (
            f"Materialize {how_often(each.every_days) if each.every_days else 'as often as now'}:",
            each.materialize,
        )
        for each in plan.schedules
    ]
    return lines or ([(_MATERIALIZE, plan.materialize)] if plan.materialize else [])
