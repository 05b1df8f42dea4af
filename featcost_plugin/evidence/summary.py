"""All the figures of one model."""

from dataclasses import replace

from featcost_plugin.changes import NO_CHANGES, ChangeSet, DropColumn, RetireView
from featcost_plugin.dataset.splits import day, unseen_months
from featcost_plugin.evidence.effort import Effort
from featcost_plugin.evidence.units import gather_evidence, gather_exposure
from featcost_plugin.refit.models import Model
from featcost_plugin.refit.refits import Refits
from featcost_plugin.result.evidence import ModelResult, Part
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.select import Selection


def summarize_model(
    model: Model, change_catalog: ChangeCatalog, selection: Selection, columns: bool, refits: Refits
) -> ModelResult:
    """Build a model's entry in the report: its data, its scores and, unless turned off, its evidence."""
    data, time = model.data, model.data.labels.time
    result = ModelResult(
        name=data.name,
        rows=len(time),
        unlabelled_rows=data.unlabelled_rows,
        feature_service=data.consumer.name if data.consumer.kind == "feature service" else None,
        views=sorted(change_catalog.catalog.upstream(data.consumer.views)),
        columns=sorted(map(str, data.consumer.features)),
        inputs=[feature.name for feature in data.inputs] if model.variants else [],
        task=data.labels.task,
        metric=model.metrics[0].name,
        metrics=[metric.name for metric in model.metrics],
        learner=model.variants[0].real.name if model.variants else None,
        stand_in=bool(model.variants) and not data.settings.has_own_model,
        saved_model=data.settings.saved_model,
        owner=data.settings.owner or data.consumer.settings.owner,
        variants=[variant.label for variant in model.variants if variant.label],
        seeds=model.variants[0].seeds if model.variants else None,
        splits={
            name: Part(rows=len(rows), first=day(time[rows[0]]), last=day(time[rows[-1]]))
            if len(rows)
            else Part(rows=0, first=None, last=None)
            for name, rows in data.splits.parts.items()
        },
        origins=[day(time[origin.scored[0]]) for origin in data.splits.origins if len(origin.scored)],
        unseen_months=unseen_months(time),
        coverage=dict(sorted(data.coverage.items())),
        spent=model.spent,
    )
    if model.fault:  # Such a model is never scored on test.
        return result
    main = model.variants[0]
    allowance = main.allowance(refits, main.job("test", NO_CHANGES))
    score, lift = (
        measure(refits, main.job("test", NO_CHANGES)).mean()[0] for measure in (main.scores, main.lift)
    )
    figures = {
        "test_score": score,
        "no_skill_score": score - lift,
        "margin": allowance.points / lift if lift > 0 else None,
        "limit": allowance.limit,
        "perfect_score": score + allowance.errors[0],
    }
    if main.table.vetoes:
        figures["ranking_score"] = main.scores(
            refits, main.job("year", NO_CHANGES), len(main.table.metrics)
        ).mean()[0]
    effort = Effort.of(main)
    if data.settings.evidence:
        retired, advice = ChangeSet.of(selection.retirement.views), selection.column_advice
        if columns:
            main.probes = tuple(dict.fromkeys([*main.probes, *main.columns.values()]))
        figures["exposure"] = gather_exposure(main, refits)
        figures["view_evidence"] = gather_evidence(
            effort, refits, change_catalog.space([*map(RetireView, main.views)]), retired, False, columns
        )
        if columns and advice:
            space = replace(change_catalog.space([*map(DropColumn, main.columns)]), allowed=lambda _: True)
            figures["column_evidence"] = gather_evidence(
                effort, refits, space, retired | ChangeSet.of(columns=advice.changes.columns), True, True
            )
    seeds = effort.seeds if data.settings.evidence else [0]
    figures["valid_score"] = main.scores(refits, effort.job(NO_CHANGES), seeds=seeds).mean()[0]
    return ModelResult(**dict(result) | figures)
