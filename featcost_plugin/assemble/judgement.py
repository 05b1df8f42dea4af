"""Retrain the models, and decide on each view."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from featcost_plugin.assemble.remarks import evidence_in_words
from featcost_plugin.assemble.suspicions import describe_suspicions
from featcost_plugin.changes import NO_CHANGES, ChangeSet
from featcost_plugin.config.options import Options
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.evidence.effort import Effort
from featcost_plugin.evidence.summary import summarize_model
from featcost_plugin.evidence.workload import announce_workload
from featcost_plugin.refit.models import Model, prepare_model, require_one_model, why_no_evidence, with_models
from featcost_plugin.refit.refits import open_refits
from featcost_plugin.result.evidence import Confirmation, Loss, ModelResult, Spent
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.select import select, views_freed_by_vouching
from featcost_plugin.selection.trims import Advice, confirmed_advice
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.verdict.rules import Decision, Facts, decide, serving_alarms, without_retirements
from featcost_plugin.wording.findings import sentence

_DEAD_COLUMN = ("column_empty", "column_constant")
_SPLIT_BY_ENTITY = {
    "test": "The labels have one timestamp, so they were split by entity: change over time went untested.",
    "valid": "The labels before test have one timestamp, so train and valid were split by entity.",
}


@dataclass(frozen=True)
class Judgement:
    """What retraining concluded. A price list has one that holds only the facts and its trims."""

    facts: Facts
    advice: Advice = field(default_factory=Advice)
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    losses: Mapping[str, list[Loss]] = field(default_factory=dict)
    """For each view that retraining judged, each model's loss without it."""
    models: Sequence[ModelResult] = ()
    retirement: Confirmation | None = None
    column_advice: Confirmation | None = None
    alarms: Sequence[Finding] = ()
    what_if: str | None = None
    data_until: datetime | None = None
    data_fingerprint: str = ""


def judge(
    facts: Facts,
    possible: ChangeCatalog,
    datasets: Sequence[TrainingData],
    spent: Mapping[str, Spent],
    options: Options,
    cache: Path | None,
    last_plan: ChangeSet = NO_CHANGES,
) -> Judgement:
    """Find the changes that every model can bear, or test those that a check names, and give the verdicts.

    `spent` is what earlier retirements cost each model, and `last_plan` is what the last audit confirmed.
    """
    require_one_model(datasets)
    catalog, searches = facts.catalog, options.check is None
    with open_refits(options, cache, max(data.cells for data in datasets)) as refits:
        models = [prepare_model(data, catalog, spent[data.name], refits, searches) for data in datasets]
        announce_workload(models, refits, searches)
        facts = with_models(facts, models)
        selection = select(models, facts, possible, options, refits, last_plan)
        freed = views_freed_by_vouching(models, facts, possible, refits, selection) if searches else ()
        results = [summarize_model(model, possible, selection, options.columns, refits) for model in models]
    scope = None if options.check is None else catalog.downstream(options.check)
    ages = {view: age for data in datasets for view, age in data.usual_age.items()}
    digests = "".join(model.variants[0].table.digest("year") for model in models if model.variants)
    doubts = (doubt for data in datasets for doubt in data.doubts.values())
    dead = (
        suspicion.finding
        for model in models
        for suspicion in model.suspicions
        if suspicion.finding.code in _DEAD_COLUMN
    )
    dead_columns = {Finding("dead_column", view=finding.view, column=finding.column) for finding in dead}
    judgement = Judgement(
        facts=facts,
        advice=confirmed_advice(selection.plan, possible, ages),
        decisions=decide(replace(facts, measured=selection.measured), scope),
        losses=selection.losses,
        models=[
            _in_words(model, result, freed, possible) for model, result in zip(models, results, strict=True)
        ],
        retirement=selection.retirement,
        column_advice=selection.column_advice,
        alarms=[
            *sorted([*serving_alarms(doubts), *dead_columns], key=sentence),
            *selection.too_slow.values(),
        ],
        what_if=why_no_evidence(datasets),
        data_until=max(data.labels.until for data in datasets),
        data_fingerprint=hashlib.sha256(digests.encode()).hexdigest(),
    )
    has_failed = options.check is not None and not selection.retirement.confirms(options.check)
    return _with_nothing_confirmed(judgement) if has_failed else judgement


def _with_nothing_confirmed(failed_check: Judgement) -> Judgement:
    """Take back any part of a failed check that passed, since nobody asked for that part alone."""
    retirement, column_advice = failed_check.retirement, failed_check.column_advice
    return replace(
        failed_check,
        advice=Advice(),
        decisions=without_retirements(failed_check.decisions),
        retirement=retirement and retirement.all_set_aside(),
        column_advice=column_advice and Confirmation(ladder=column_advice.ladder),
    )


def _in_words(
    model: Model, result: ModelResult, freed: Collection[str], possible: ChangeCatalog
) -> ModelResult:
    """Add the sentences to a model's figures: notes, suspicions, any fault, and remarks on the evidence."""
    words = {
        "suspicions": list(describe_suspicions(model, freed, possible)),
        "notes": list(_notes(model, result)),
        "problem": sentence(model.fault).removesuffix(".") if model.fault else None,
        "view_evidence": evidence_in_words(result.view_evidence, result),
        "column_evidence": evidence_in_words(result.column_evidence, result),
    }
    return result.model_copy(update=words)


def _notes(model: Model, result: ModelResult) -> Iterator[str]:
    """Yield what the reader should know of how this model was retrained."""
    settings, splits = model.data.settings, model.data.splits
    if splits.by_entity:
        yield _SPLIT_BY_ENTITY[splits.by_entity]
    elif not settings.horizon:
        yield "No `horizon` is set, so each label is taken to be known at its own timestamp."
    if (units := model.data.labels.units) != "entities":
        yield f"There are too few entities to resample, so the bounds rest on {units}."
    if result.inputs and settings.inputs is None:
        yield (
            f"The label columns {', '.join(result.inputs)} may be inputs of the model, so each set had to "
            "pass both with and without them. Set `inputs` to those that it reads, or to [], to save time."
        )
    yield from settings.saved_model.notes if settings.saved_model else ()
    if settings.leave_out:
        yield f"The model was retrained without {', '.join(settings.leave_out)}, as `leave_out` asks."
    if model.fault:
        return
    main = model.variants[0]
    if (used := sum(len(fold.holdout.rows) for fold in main.table.folds["choice"])) < len(
        splits.valid if settings.split else splits.choosing
    ):
        yield f"The search and the evidence scored a sample of {used:,} rows. Test used every row."
    if any(variant.real.kind == "linear" for variant in model.variants[1:]):
        yield (
            "No `learner` is set, so each set had to pass for both a booster and a linear model. Set it to "
            "`lightgbm`, `forest` or `linear`, or name your saved `model`, to judge by that alone."
        )
    if settings.evidence and (explainer := Effort.of(main).learner) != main.real:
        judge = f"Retrained copies of {main.real.name}" if settings.has_own_model else "The stand-in"
        yield (
            f"{judge} judged every verdict and loss. The evidence, which only explains them, comes from "
            f"a quicker learner: {explainer.name}."
        )
