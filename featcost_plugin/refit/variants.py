"""Find the plausible versions of a model, each of which a plan must pass for.

There is one for each thing that the settings leave open or that the data makes suspect: the kind of learner,
which metric it was trained for, the label columns that it reads, a leak, categories, and values past the ttl.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from featcost_plugin.changes import NO_CHANGES
from featcost_plugin.dataset.leaks import find_leaks
from featcost_plugin.dataset.suspicions import Suspicion
from featcost_plugin.dataset.training_data import TrainingData
from featcost_plugin.errors import FeatcostError
from featcost_plugin.refit.categories import likely_categories, possible_categories, residuals_of
from featcost_plugin.refit.faults import find_fault, leaking_view
from featcost_plugin.refit.intervals import bounds, has_lift
from featcost_plugin.refit.learners import BOOSTER, LINEAR, Learner, main_learner
from featcost_plugin.refit.metrics import Metric, by_objective
from featcost_plugin.refit.refits import Refits
from featcost_plugin.refit.sides import sides_table
from featcost_plugin.refit.table import Phase, RefitTable, build_table, model_features
from featcost_plugin.refit.variant import SideCheck, Variant
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.result.evidence import Spent
from featcost_plugin.verdict.finding import Finding

log = logging.getLogger(__name__)

PLAUSIBLE = 0.5  # Nobody runs a linear model that has under this share of a booster's lift.
FAINT = 0.1  # With under this share of the lift left once a suspect is out, only a clear loss can be told.
NOTABLE = 0.5  # of the margin. Categories that surely add less make no other model.
SKEWED = 2  # A target with more skewness than this is often modelled as its logarithm.


@dataclass
class VariantFinder:
    """Fits each candidate version of one model, and keeps those that someone might run."""

    data: TrainingData
    metrics: Sequence[Metric]
    vetoes: Sequence[Metric]
    catalog: Catalog
    spent: Spent
    refits: Refits
    searches: bool
    """Whether a search will follow, and so whether to try a scout."""
    variants: list[Variant] = field(default_factory=list)
    """The first is the model as its settings describe it, and gives the evidence."""
    suspicions: list[Suspicion] = field(default_factory=list)
    """Those that only the features or a fit show."""

    def find(self) -> Finding | None:
        """Fill in `variants` and `suspicions`, and return the fault that blocks the model, if any."""
        data, settings = self.data, self.data.settings
        features, learner = model_features(data, settings.inputs is not None), main_learner(settings)
        unvouched = [
            each for each in features if each.view and not settings.vouches_for(each.view, each.column)
        ]
        leaks = find_leaks(data.labels, unvouched)
        copies = {name: leak for name, leak in leaks.items() if leak.code == "target_copy"}
        self.suspicions += [Suspicion(leak, hold=copies.get(name)) for name, leak in leaks.items()]
        groups = [self.metrics] if settings.has_own_model else by_objective(self.metrics)
        for metrics in groups:
            label = f"trained for {metrics[0].name}" if self.variants else None
            table = build_table(data, features, metrics, self.vetoes)
            self.variants.append(self._fitted(table, learner, label, copies))
            if fault := find_fault(self.variants[-1], self.refits):
                return replace(fault, more=(*copies.values(), *fault.more))
        main = self.variants[0]
        self.variants += self._with_label_columns(main)
        if settings.learner is None and not settings.has_own_model:
            self.variants += filter(None, [self._as_linear(booster) for booster in self.variants])
        if not settings.has_own_model:
            self.variants += [*self._trained_otherwise(main), *self._with_categories(main)]
        self.variants += [*self._on_other_values(main), *self._without_leaks(main, leaks)]
        self._add_sides()
        return None

    def _fitted(
        self,
        table: RefitTable,
        learner: Learner,
        label: str | None,
        omitted: Collection[str] = (),
        suspect: bool = False,
    ) -> Variant:
        """Build one version of the model on this table, and choose its learners by fitting them."""
        settings = self.data.settings
        variant = Variant(
            self.data.name, settings, table, learner, self.catalog, self.spent, label, omitted, suspect
        )
        is_readable = not any(feature.is_opaque for feature in table.features)
        variant.try_learners(self.refits, scout_can_read=(self.searches or settings.evidence) and is_readable)
        return variant

    def _lift(self, variant: Variant) -> float:
        """Return how far the variant's trial fit beats guessing, or 0 unless it does in every segment."""
        lift = variant.lift(self.refits, variant.trial())
        return lift.mean()[0] if all(has_lift(lift.mean(scope)) for scope in lift.scopes) else 0

    def _with_label_columns(self, main: Variant) -> Iterator[Variant]:
        """Yield the model with the label columns that `inputs` might name, with and without any leak."""
        inputs = self.data.inputs
        if self.data.settings.inputs is not None or not inputs:
            return
        table = build_table(self.data, model_features(self.data, True), main.table.metrics, self.vetoes)
        leaks = set(find_leaks(self.data.labels, inputs))
        versions = {"with the other label columns": set[str]()}
        if 0 < len(leaks) < len(inputs):
            versions[f"with the other label columns but {', '.join(sorted(leaks))}"] = leaks
        for label, omitted in versions.items():
            try:
                yield self._fitted(table, main.real, label, main.omitted | omitted)
            except FeatcostError:  # The user's estimator cannot take all of these columns, yet may read some.
                log.debug("The estimator failed %s", label, exc_info=True)
                yield self._fitted(table, BOOSTER, label, main.omitted | omitted)

    def _as_linear(self, booster: Variant) -> Variant | None:
        """Return the model with a linear learner in place of the booster, unless it scores far worse."""
        label = " ".join(filter(None, ["as a linear model", booster.label]))
        linear = self._fitted(booster.table, LINEAR, label, booster.omitted)
        # Forward in time too, where a linear model may follow a trend out of all bounds.
        for job in (Variant.trial, lambda variant: variant.bounding("test", NO_CHANGES)):
            ours, theirs = (each.lift(self.refits, job(each)).mean() for each in (linear, booster))
            if not has_lift(ours) or ours[0] < PLAUSIBLE * theirs[0]:
                return None
        return linear

    def _trained_otherwise(self, main: Variant) -> Iterator[Variant]:
        """Yield the model as it is often trained: on a skewed amount's logarithm, or with class weights."""
        data, table, labels = self.data, main.table, self.data.labels
        tables = {}
        is_amount = labels.task == "regression" and not data.settings.metric and labels.target.min() >= 0
        if is_amount and pd.Series(labels.target[data.splits.choosing]).skew() > SKEWED:
            logged = replace(data, labels=replace(labels, target=np.log1p(labels.target)))
            tables["on the logarithm of its target"] = build_table(logged, table.features, table.metrics, ())
        if balanced := [
            replace(each, objective="balanced") for each in table.metrics if each.may_be_balanced
        ]:
            tables["with balanced classes"] = replace(table, metrics=balanced)
        variants = (self._fitted(table, main.real, label, main.omitted) for label, table in tables.items())
        return filter(self._lift, variants)

    def _with_categories(self, main: Variant) -> Iterator[Variant]:
        """Yield the model with some columns read as categories too, if it then scores better.

        This looks at all the labels, test included. It can only add a constraint, and so only retire less.
        """
        table, labels, whole = main.table, self.data.labels, main.bounding("year", NO_CHANGES)
        rows = np.concatenate([fold.holdout.rows for fold in table.folds["year"]])
        read = [feature for feature in table.features if feature.name not in main.omitted]
        if not (coded := possible_categories(self.data, read, rows)):
            return
        outcomes = self.refits.run(main.requests(replace(whole, predicts=True)))
        predictions = np.concatenate([outcome["predictions"] for outcome in outcomes])
        residuals = residuals_of(labels, rows, predictions)
        if not (categories := list(likely_categories(self.data, coded, rows, residuals))):
            return
        features = sorted(
            [*table.features, *categories], key=lambda feature: table.columns.index(feature.name)
        )
        wider = build_table(self.data, features, table.metrics, self.vetoes)
        better = []
        for plain in [variant for variant in self.variants if variant.table is table]:
            label = " ".join(filter(None, [plain.label, "with codes as categories"]))
            variant = self._fitted(wider, plain.real, label, plain.omitted, suspect=True)
            if all(self._may_gain(variant, plain, phase) for phase in ("year", "test")):
                better.append(variant)
        for feature in categories if better else ():
            self.suspicions.append(
                Suspicion(Finding("may_be_category", view=feature.view or "", column=feature.column))
            )
        yield from better

    def _may_gain(self, variant: Variant, plain: Variant, phase: Phase) -> bool:
        """Return whether a variant may beat the plain one by enough to hide a loss, on a phase's rows."""
        whole, plain_whole = variant.bounding(phase, NO_CHANGES), plain.bounding(phase, NO_CHANGES)
        gain = (variant.scores(self.refits, whole) - plain.scores(self.refits, plain_whole)).mean()
        least = NOTABLE * plain.allowance(self.refits, plain_whole).strictest_points
        return bool(bounds(gain)[1] > least and (gain[0] > 0 or phase == "test"))

    def _on_other_values(self, main: Variant) -> Iterator[Variant]:
        """Yield the model as it would be if it were trained on the other values that it may be served."""
        labels = {
            "ttl_skew": "on values past their ttl",
            "late_rows": "without backfilled rows",
            "may_be_source": "on its sources' own values",
            "may_tumble": "on tumbling windows",
        }
        for code, others in self.data.alternatives.items():
            views = {feature.view for feature in others}
            unchanged = [feature for feature in self.data.features if feature.view not in views]
            data = replace(self.data, features=[*unchanged, *others])
            features = model_features(data, data.settings.inputs is not None)
            table = build_table(data, features, main.table.metrics, self.vetoes)
            variant = self._fitted(table, main.real, labels[code], main.omitted, suspect=True)
            if self._lift(variant):
                yield variant

    def _without_leaks(self, main: Variant, leaks: Collection[str]) -> Iterator[Variant]:
        """Yield the model without all the columns that nearly give its target away, if it can still learn."""
        omitted = {*main.omitted, *leaks}
        view = leaking_view(main, self.refits)
        if view and omitted.isdisjoint(main.views[view]):
            self.suspicions.append(Suspicion(Finding("view_leak", view=view)))
            omitted |= {*main.views[view]}
        if omitted == main.omitted or omitted >= {*main.table.columns}:
            return
        label = "without what nearly gives its target away"
        variant = self._fitted(main.table, main.real, label, omitted, suspect=True)
        if (lift := self._lift(variant)) >= FAINT * self._lift(main):
            yield variant
        elif lift:
            main.checks.append(SideCheck(variant))

    def _add_sides(self) -> None:
        """Add checks to the variants, so that a plan must also pass on each side of every suspicion.

        The sides are the labels before and after a change in a column, or those that a view covers.
        """
        if not (suspicions := [suspicion for suspicion in self.data.suspicions if suspicion.sides]):
            return
        in_sides = cache(lambda table: sides_table(self.data, table, suspicions, self.catalog))
        for variant in self.variants:
            table = in_sides(variant.table)
            # Only the built-in learners can read a column in two parts.
            learner = BOOSTER if variant.real.kind == "estimator" else variant.real
            label, settings = variant.label, self.data.settings
            in_parts = Variant(
                variant.name, settings, table, learner, self.catalog, self.spent, label, variant.omitted
            )
            for side in table.labels.segments:
                bounded = [
                    suspicion.finding.view
                    for suspicion in suspicions
                    if any(each.name == side and each.has_values for each in suspicion.sides)
                ]
                variant.checks.append(SideCheck(in_parts, side, self.catalog.downstream(bounded)))
