"""What the evidence shows, in words: the part that a view plays in a model, and remarks on the rest."""

from collections.abc import Iterator, Sequence

from featcost_plugin.changes import ChangeSet
from featcost_plugin.phrases import listing
from featcost_plugin.result.evidence import Evidence, Exposure, Family, Loss, ModelResult
from featcost_plugin.result.lifecycle import Verdict
from featcost_plugin.wording.losses import negligible_loss

RELIED_ON = 5  # A unit whose shuffling costs this many margins looks indispensable.


def role_in_model(
    name: str, verdict: Verdict | None, loss: Loss | None, models: Sequence[ModelResult], plan: ChangeSet
) -> str:
    """Say what covers for a view to retire, or what only a view to keep knows, in words that follow "It".

    The model is the one whose `loss` decided. Other verdicts have no role.
    """
    model = next((model for model in models if loss and model.name == loss.model), None)
    if not model or verdict not in ("retire", "keep"):
        return ""
    return (_covered if verdict == "retire" else _needed)(model, name, plan)


def _relatives(model: ModelResult, name: str) -> list[str]:
    """Return the views that were seen to cover for this one, or whose values move with its own."""
    relatives: list[str] = []
    for family in model.view_evidence.families if model.view_evidence else []:
        if any(name in part for part in family.parts) and (
            not family.declared or (family.interaction.low or 0) > 0
        ):
            relatives += [other for part in family.parts if name not in part for other in part]
    return list(dict.fromkeys(relatives))


def _covered(model: ModelResult, name: str, plan: ChangeSet) -> str:
    """Say why the model can do without this view."""
    units = {unit.name: unit for unit in model.view_evidence.units} if model.view_evidence else {}
    staying = [view for view in model.views if not plan.removes(view)]
    staying.sort(key=lambda view: -(units[view].shuffle.value or 0) if view in units else 0)
    if cover := [view for view in _relatives(model, name) if not plan.removes(view)]:
        return f"largely repeats {listing(cover, 3)}, which {'stay' if cover[1:] else 'stays'}"
    shuffle = units[name].shuffle if name in units else None
    is_used = bool(shuffle and (shuffle.low or 0) > 0)
    exposure = model.exposure.get(name, Exposure())
    harms = [harm.value or 0 for harm in (shuffle, exposure.frozen_month, exposure.missing) if harm]
    if shuffle and not is_used and max(harms) < negligible_loss(model):
        return f"makes no clear difference to {model.name}, even with its values mixed up"
    if not is_used:  # It may be noise, which nothing covers for.
        return f"adds little or nothing to {model.name}"
    rest = f"what stays ({listing(staying, 3)})" if staying else "its other inputs"
    return f"is used today, but tells {model.name} little beyond {rest}"


def _needed(model: ModelResult, name: str, plan: ChangeSet) -> str:
    """Say what the model gets from this view alone."""
    knows = f"tells {model.name} something that the remaining views do not"
    covered = [view for view in _relatives(model, name) if plan.removes(view)]
    return f"{knows}. It covers for {listing(covered, 3)}" if covered else knows


def evidence_in_words(evidence: Evidence | None, result: ModelResult) -> Evidence | None:
    """Return the evidence with a summary of each family of views, and remarks on what stands out."""
    if not evidence:
        return None
    margin = evidence.margin or 0
    families = [
        family.model_copy(update={"summary": _family(family, margin)}) for family in evidence.families
    ]
    return evidence.model_copy(
        update={"families": families, "remarks": [*_remarks(evidence, margin, result)]}
    )


def _family(family: Family, margin: float) -> str:
    """Say whether the parts of a family cover for each other. `margin` is in the metric's unit."""
    names = listing([" + ".join(part) for part in family.parts], len(family.parts))
    whole, interaction = family.whole, family.interaction
    if whole.value is None or interaction.value is None:
        return f"The loss without {names} could not be scored."
    if (interaction.low or 0) > 0:
        return (
            f"{names} cover for each other: dropped one at a time they lose "
            f"{whole.value - interaction.value:.4f} in all, but dropped together {whole.value:.4f}."
        )
    if (whole.high or 0) < margin:
        return f"{names} are not missed even when dropped together ({whole.value:.4f})."
    return f"{names} show no sign of covering for each other: together they lose {whole.value:.4f}."


def _remarks(evidence: Evidence, margin: float, result: ModelResult) -> Iterator[str]:
    """Yield a sentence on each unit that only looks indispensable, on overfitting and on the budget."""
    units = evidence.units
    relied_on = [
        u for u in units if (u.shuffle.low or 0) > RELIED_ON * margin and (u.drop.value or 0) < margin / 2
    ]
    for unit in sorted(relied_on, key=lambda unit: -(unit.shuffle.value or 0))[:2]:
        gain = f" and it holds {unit.gain_share.value:.0%} of the split gain" if unit.gain_share else ""
        yield (
            f"{unit.name} looks indispensable: shuffling it costs {unit.shuffle.value:.4f}{gain}. "
            f"Yet retraining without it costs {unit.drop.value:.4f}, because others take its place."
        )
    if overfit := [unit.name for unit in units if unit.overfit]:
        more = f" and {len(overfit) - 5} more" if len(overfit) > 5 else ""
        yield f"The model overfits {', '.join(overfit[:5])}{more}: shuffling costs more in training."
    best = evidence.elimination.within_budget
    if best and best.score is not None and result.valid_score is not None:
        yield (
            f"The best list within the budget is {listing(best.kept, len(best.kept))}. It loses "
            f"{result.valid_score - best.score:.4f} on valid, which test has not confirmed."
        )
