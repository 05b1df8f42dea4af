"""The figures that explain a verdict and never decide one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from featcost_plugin.changes import NO_CHANGES, ChangeSet, ViewOrFeature, parse_view_or_feature, removal_of
from featcost_plugin.dataset.lookups import FROZEN
from featcost_plugin.evidence.effort import Effort
from featcost_plugin.evidence.elimination import Eliminator
from featcost_plugin.evidence.families import find_families, rank_correlations
from featcost_plugin.evidence.information import information_by_seed
from featcost_plugin.refit.intervals import estimate, over_seeds
from featcost_plugin.refit.learners import seed_rows
from featcost_plugin.refit.refits import Refits
from featcost_plugin.refit.variant import Variant, stacked
from featcost_plugin.result.evidence import Evidence, Exposure, Family, UnitEvidence
from featcost_plugin.selection.search import SearchSpace

Parts = list[list[ViewOrFeature]]


def gather_evidence(
    effort: Effort,
    refits: Refits,
    space: SearchSpace,
    chosen: ChangeSet,
    by_column: bool,
    has_columns: bool,
) -> Evidence:
    """Measure what each view, or with `by_column` each column, is worth to a model on the validation rows.

    `space` holds the changes that remove those units, and `chosen` is the plan that the audit advises.
    """
    variant, table = effort.variant, effort.variant.table
    subjects: list[ViewOrFeature] = [*variant.columns] if by_column else [*variant.views]
    units = {subject: variant.columns_of(subject) for subject in subjects}
    correlations = rank_correlations(table)
    families = _families(variant, correlations, units, by_column, has_columns)

    def closed(names: Sequence[ViewOrFeature]) -> ChangeSet:
        return space.close(ChangeSet(map(removal_of, names)))

    drops = [[unit] for unit in units] + [
        subset for parts in families.values() for subset in (*parts, _flat(parts))
    ]
    whole, seeds = effort.job(NO_CHANGES), effort.seeds
    full = refits.run(variant.requests(replace(whole, probes=variant.probes), seeds))
    refits.run([request for names in drops for request in variant.requests(effort.job(closed(names)), seeds)])

    def lost(names: Sequence[ViewOrFeature]) -> np.ndarray:
        """Return the score that is lost without these units, as seeds × draws."""
        return variant.lost(refits, whole, effort.job(closed(names)), seeds=seeds).by_seed()[0]

    score = float(variant.scores(refits, whole, seeds=seeds).mean()[0])
    margin = variant.allowance(refits, variant.trial()).points
    eliminator = Eliminator(effort, refits, space)
    elimination = eliminator.by_seed(margin).model_copy(update=eliminator.frontier(score, chosen))
    gain, splits, shuffle, on_train = (
        stacked(full, name) for name in ("gain", "splits", "shuffle", "shuffle_train")
    )
    fold = table.folds["valid"][0]
    rows = fold.train
    by_seed = [np.searchsorted(rows, seed_rows(table, fold, seed)[0]) for seed in seeds]
    informative = {
        feature.name: information_by_seed(table.labels, feature, rows, by_seed)
        for feature in table.features[::-1]
    }
    has_trees = not np.isnan(splits).any()

    def describe(unit: ViewOrFeature) -> UnitEvidence:
        """Return every measure of one view's or column's importance to the model."""
        group, members = (
            variant.probes.index(units[unit]),
            [table.columns.index(column) for column in units[unit]],
        )
        held_out, trained = estimate(shuffle[:, group]), estimate(on_train[:, group])
        gain_share = gain[:, members].sum(axis=1) / gain.sum(axis=1).clip(np.finfo(float).tiny)
        return UnitEvidence(
            name=str(unit),
            drop=estimate(lost([unit])),
            shuffle=held_out,
            shuffle_train=trained,
            overfit=(trained.low or 0) > 2 * max(held_out.high or 0, margin),
            gain_share=over_seeds(gain_share) if has_trees else None,
            splits=over_seeds(splits[:, members].sum(axis=1)) if has_trees else None,
            mutual_information=over_seeds(np.max([informative[c] for c in units[unit]], axis=0)),
            kept_share=np.mean([str(unit) in cut for cut in elimination.cut_lists]),
        )

    def family(name: str, parts: Parts) -> Family:
        """Return the loss without a whole family and without each part, and how far those fail to add up."""
        whole, part_losses = lost(_flat(parts)), [lost(part) for part in parts]
        return Family(
            name=name,
            declared=name in variant.settings.families,
            parts=[[*map(str, part)] for part in parts],
            part_losses=[estimate(part) for part in part_losses],
            whole=estimate(whole),
            interaction=estimate(whole - sum(part_losses)),
        )

    described = [describe(unit) for unit in units]
    return Evidence(
        units=described,
        families=[family(name, parts) for name, parts in families.items()],
        elimination=elimination,
        agreement=_agreement(described),
        margin=margin,
    )


def gather_exposure(variant: Variant, refits: Refits) -> dict[str, Exposure]:
    """Measure what the latest test models lose when each view goes stale or missing, with no refit."""
    groups = tuple(variant.views.values())
    job = replace(
        variant.job("test", NO_CHANGES), fold=len(variant.table.folds["test"]) - 1, draws=0, probes=groups
    )
    seeds = variant.seeds_of("test") if variant.settings.search.exact else [0]
    full = refits.run([(variant.table, replace(job, seed=seed)) for seed in seeds])
    losses = {name: stacked(full, name) for name in (*FROZEN, "missing")}
    return {
        view: Exposure(**{name: estimate(lost[:, number]) for name, lost in losses.items()})
        for number, view in enumerate(variant.views)
    }


def _flat(parts: Parts) -> list[ViewOrFeature]:
    """Return the views or columns of all a family's parts in one list."""
    return [name for part in parts for name in part]


def _families(
    variant: Variant,
    correlations: pd.DataFrame,
    units: Mapping[ViewOrFeature, Sequence[str]],
    by_column: bool,
    has_columns: bool,
) -> dict[str, Parts]:
    """Return the declared families and those that correlation finds, by name.

    A declared family that names a column goes with the columns' evidence, where there is any.
    """
    families = {}
    for name, declared in sorted(variant.settings.families.items()):
        parts = [
            [*map(parse_view_or_feature, [part] if isinstance(part, str) else part)] for part in declared
        ]
        if by_column == (has_columns and not set(_flat(parts)) <= variant.views.keys()):
            families[name] = parts
    known = [set(_flat(parts)) for parts in families.values()]
    columns = {unit: [str(ref) for ref in variant.columns if unit in (ref, ref.view)] for unit in units}
    correlated = [members for members in find_families(correlations, columns) if set(members) not in known]
    return families | {f"like {members[0]}": [[member] for member in members] for members in correlated}


def _agreement(units: Sequence[UnitEvidence]) -> dict[str, float | None]:
    """Return the rank correlations between the measures of importance, keyed as `shuffle~drop`."""
    fields = {
        "shuffle": "shuffle",
        "gain": "gain_share",
        "splits": "splits",
        "information": "mutual_information",
    }
    fields["drop"] = "drop"
    values = {
        name: [getattr(getattr(unit, field), "value", None) for unit in units]
        for name, field in fields.items()
    }
    agreement = pd.DataFrame(values, dtype=float).corr("spearman", min_periods=3)
    pairs = [pair for pair in combinations(fields, 2) if pair[1] == "drop" or pair == ("shuffle", "gain")]
    return {f"{one}~{other}": agreement.loc[one, other] for one, other in pairs}
