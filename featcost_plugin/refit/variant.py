"""One plausible version of a model: its table, its learners, and the refits that can be asked of it."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import cloudpickle
import numpy as np
import pandas as pd

from featcost_plugin.changes import NO_CHANGES, ChangeSet, FeatureRef, ViewOrFeature
from featcost_plugin.config.models import AuditSettings
from featcost_plugin.refit.allowance import Allowance
from featcost_plugin.refit.booster import WIDE_TABLE
from featcost_plugin.refit.intervals import bounds
from featcost_plugin.refit.jobs import Job, Outcome
from featcost_plugin.refit.learners import BOOSTER, FINER, LINEAR, ORACLE, SCOUT, UNPRUNED, Learner
from featcost_plugin.refit.refits import Refits, Request
from featcost_plugin.refit.scores import Scores
from featcost_plugin.refit.table import Phase, RefitTable
from featcost_plugin.refit.tally import DRAWS, FEW_DRAWS
from featcost_plugin.refit.workers import outcome_of
from featcost_plugin.registry.catalog import Catalog
from featcost_plugin.result.evidence import Spent

SEEDS = 5
FEWEST_SEEDS = 3  # Fewer say too little about the noise of training to bound a loss.
STEADY = 1 / 8  # of the margin, or of the default. A loss with less error over seeds takes no more of them.
AFFORDABLE = 100_000_000  # values × views: past this, a real refit for each view is too slow
ADEQUATE = 5  # A scout that trails the real learner by more default margins is blind to something...
ADEQUATE_IF_WIDE = 15  # ...but on a wide table it gives up more, so as to split on no noise.
AMPLE = 20_000  # informative rows. A large table with these needs only one seed at each of several origins.


@dataclass(frozen=True)
class SideCheck:
    """A test that a suspicion adds: of another version of the model, on all its rows or on one side."""

    variant: "Variant"
    side: str | None = None
    bounded: frozenset[str] = frozenset()
    """A plan that changes one of these views needs a bound here. Any other fails only by a clear loss."""


class Variant:
    """One plausible version of a model. It turns plans into refits, and their outcomes into scores."""

    def __init__(
        self,
        name: str,
        settings: AuditSettings,
        table: RefitTable,
        real: Learner,
        catalog: Catalog,
        spent: Spent,
        label: str | None = None,
        omitted: Collection[str] = (),
        suspect: bool = False,
    ) -> None:
        self.name, self.settings, self.table, self.real, self.spent = name, settings, table, real, spent
        self.label = label  # how it differs from the model's first variant
        self.omitted = frozenset(omitted)  # the table's columns that it never reads
        self.suspect = suspect  # whether it is tested only because of a suspicion
        self.checks: list[SideCheck] = []
        self.scout = real  # searches in its place
        self.seconds: dict[Learner, float] = {}

        self._view_of = {feature.name: feature.view for feature in table.features}
        read = {view for view in self._view_of.values() if view}
        through = {view: catalog.downstream([view]) for view in sorted(catalog.upstream(read))}
        self.views = {
            view: tuple(c for c in table.columns if self._view_of[c] in through[view]) for view in through
        }
        self.columns = {feature.ref: (feature.name,) for feature in table.features if feature.ref}
        self.probes = tuple(dict.fromkeys(self.views.values())) if settings.evidence else ()
        self.large = len(table.folds["test"][-1].train) * table.width > AFFORDABLE
        self.seeds = settings.seeds or (FEWEST_SEEDS if self.large else SEEDS)
        is_ample = self.large and len(table.labels.informative(table.folds["test"][0].train)) >= AMPLE
        self._least_seeds = 1 if is_ample and not settings.seeds else 2
        doubling = takewhile(lambda count: count < self.seeds, (SEEDS * 2**i for i in range(self.seeds)))
        self._rounds = [self.seeds] if settings.search.exact else [*doubling, self.seeds]

    def affords(self, phase: Phase) -> bool:
        """Return whether the table is small enough to refit the real learner once a view in this phase."""
        return len(self.table.folds[phase][-1].train) * self.table.width * len(self.views) <= AFFORDABLE

    @property
    def explainer(self) -> Learner:
        """The learner behind the evidence: the real one if built in and affordable, else the scout."""
        return self.real if self.affords("valid") and self.real.kind != "estimator" else self.scout

    def columns_of(self, subject: ViewOrFeature) -> tuple[str, ...]:
        """Return the names of the table's columns that go with this view or column."""
        return (
            self.columns.get(subject, ()) if isinstance(subject, FeatureRef) else self.views.get(subject, ())
        )

    def kept(self, plan: ChangeSet) -> tuple[str, ...]:
        """Return the names of the table's columns that are left under a plan."""
        dropped, retired = {*map(str, plan.columns), *self.omitted}, set(plan.views)
        return tuple(c for c in self.table.columns if c not in dropped and self._view_of[c] not in retired)

    def job(self, phase: Phase, plan: ChangeSet) -> Job:
        """Return the refit that a phase runs under a plan, with that phase's learner and draws.

        Plans that differ only in what this model does not read give the same refit.
        """
        kept = self.kept(plan)
        read = {self._view_of[column] for column in kept}
        stale = tuple(each for each in plan.schedules.items() if each[0] in read)
        usual = {
            "choice": (self.scout, 0),
            "valid": (self.explainer, FEW_DRAWS),
            "unpruned": (UNPRUNED, DRAWS),
        }
        learner, draws = usual.get(phase, (self.real, DRAWS))
        return Job(learner, kept, phase, draws=draws, stale=stale)

    def bounding(self, phase: Phase, plan: ChangeSet) -> Job:
        """Return the refit under a plan with enough bootstrap draws to bound a loss."""
        return replace(self.job(phase, plan), draws=DRAWS)

    def notices(self, plan: ChangeSet, before: ChangeSet = NO_CHANGES) -> bool:
        """Return whether the plan changes anything that this model reads, beyond what `before` does."""
        return self.job("test", plan) != self.job("test", before)

    def seeds_of(self, phase: Phase, count: int | None = None) -> range:
        """Return the seeds to fit in each fold of a phase, so that there are about `count` in all.

        Without `count`, it is the first round's number. Folds that split by entity take one seed each.
        """
        folds, count = self.table.folds[phase], count or self._rounds[0]
        if phase == "test":
            return range(max(-(-max(count, FEWEST_SEEDS) // len(folds)), self._least_seeds))
        return range(1 if folds[0].crossed else count)

    def requests(self, job: Job, seeds: Sequence[int] | None = None) -> list[Request]:
        """Return a request for the job at each of its phase's folds and seeds, fold by fold."""
        seeds = [0] if not job.kept else self.seeds_of(job.phase) if seeds is None else seeds
        folds = range(len(self.table.folds[job.phase]))
        return [(self.table, replace(job, fold=fold, seed=seed)) for fold in folds for seed in seeds]

    def scores(self, refits: Refits, job: Job, metric: int = 0, seeds: Sequence[int] | None = None) -> Scores:
        """Run a refit at each fold and seed, and return its scores in the metric with this number.

        The metrics that may veto are numbered on from the table's own.
        """
        folds, outcomes = self.table.folds[job.phase], refits.run(self.requests(job, seeds))
        values = [[*outcome["scores"], *outcome["vetoes"]][metric] for outcome in outcomes]
        each = len(values) // len(folds)
        return Scores(
            folds, [np.array(values[start : start + each]) for start in range(0, len(values), each)]
        )

    def lost(
        self,
        refits: Refits,
        full: Job,
        reduced: Job,
        metric: int = 0,
        seeds: Sequence[int] | None = None,
    ) -> Scores:
        """Return how much lower the `reduced` job scores than the `full` one.

        Unless `seeds` are given, they are doubled while they disagree, up to the model's `seeds`. That looks
        at their spread alone, and not at the loss, so it leaves a bound's error rate as it is.
        """
        rounds = [seeds] if seeds else [*dict.fromkeys(self.seeds_of(full.phase, n) for n in self._rounds)]
        for some in rounds:
            refits.run(self.requests(full, some) + self.requests(reduced, some))
            lost = self.scores(refits, full, metric, some) - self.scores(refits, reduced, metric, some)
            if some == rounds[-1] or self._is_steady(refits, lost, metric):
                break
        return lost

    def _is_steady(self, refits: Refits, lost: Scores, metric: int) -> bool:
        """Return whether the seeds agree on a loss closely enough, for the margin, in every segment."""
        return all(
            lost.seed_error(scope)
            <= STEADY * self.allowance(refits, self.trial(), metric, scope).strictest_points
            for scope in lost.scopes
        )

    def lift(self, refits: Refits, job: Job, metric: int = 0, seeds: Sequence[int] | None = None) -> Scores:
        """Return how much better the model scores than the best constant guess."""
        guessing = replace(job, learner=SCOUT, kept=(), stale=(), probes=())
        refits.run(self.requests(job, seeds) + self.requests(guessing))
        return self.scores(refits, job, metric, seeds) - self.scores(refits, guessing, metric)

    def allowance(
        self,
        refits: Refits,
        job: Job,
        metric: int = 0,
        scope: str | None = None,
        seeds: Sequence[int] | None = None,
    ) -> Allowance:
        """Return how much score the model that this job trains may lose, on all rows or in one segment."""
        lift = self.lift(refits, job, metric, seeds)
        perfect = self.scores(refits, replace(job, learner=ORACLE, kept=(), stale=(), probes=()), metric)
        error = perfect - self.scores(refits, job, metric, seeds)
        spent = self.spent.within([*self.table.metrics, *self.table.vetoes][metric].name, scope)
        return Allowance(self.settings.margin, lift.mean(scope), error.mean(scope), spent.share)

    def trial(self, learner: Learner | None = None) -> Job:
        """Return the whole model's refit on the early rows that are used to choose plans.

        It has enough draws to see the lift over guessing.
        """
        return replace(self.job("choice", NO_CHANGES), learner=learner or self.real, draws=FEW_DRAWS)

    def try_learners(self, refits: Refits, scout_can_read: bool) -> None:
        """Set `real` and `scout`, the learners that judge and that search, by trying the alternatives.

        A finer learner is taken if it scores far better, and a quicker scout if it scores nearly as well.
        """
        if self.real.kind == "estimator" and refits.cache:
            # Its code may have changed under the same name, so it is known by what it does as well.
            probe = outcome_of(refits.workers.submit(*self.requests(self.trial())[0]))
            what = cloudpickle.dumps(self.real.estimator) + probe["scores"].tobytes()
            self.real = self.scout = replace(self.real, identity=hashlib.sha256(what).hexdigest())
        if (finer := FINER.get(self.real)) and self._is_far_better(finer, refits):
            self.real = self.scout = finer
        self.scout = next(
            (
                learner
                for learner in (self._stand_ins(refits) if scout_can_read else ())
                if self._is_adequate(learner, refits)
            ),
            self.real,
        )
        for learner in (self.real, self.scout):
            self.seconds[learner] = stacked(refits.run(self.requests(self.trial(learner))), "seconds").min()

    def _is_adequate(self, learner: Learner, refits: Refits) -> bool:
        """Return whether a learner scores nearly as well as the real one, and so may search in its place."""
        trials = [self.trial(), self.trial(learner)]
        refits.run([request for job in trials for request in self.requests(job)])
        real, other = (self.scores(refits, job).mean()[0] for job in trials)
        margins = ADEQUATE_IF_WIDE if self.table.width > WIDE_TABLE else ADEQUATE
        return bool(real - other <= margins * self.allowance(refits, self.trial()).default_points)

    def _stand_ins(self, refits: Refits) -> list[Learner]:
        """Return the quicker learners that may search in the real one's place, the quickest first.

        For a user's estimator, they are trees or the linear model, whichever predicts more like it.
        """
        if self.real.kind != "estimator":
            return [] if self.real.kind == "linear" else [SCOUT]

        def predictions(learner: Learner) -> pd.Series:
            outcomes = refits.run(self.requests(replace(self.trial(learner), predicts=True)))
            return pd.Series(np.concatenate([outcome["predictions"].ravel() for outcome in outcomes])).rank()

        real = predictions(self.real)
        likest = min((SCOUT, LINEAR), key=lambda learner: ((real - predictions(learner)) ** 2).sum())
        return [likest, BOOSTER if likest == SCOUT else FINER[LINEAR]]

    def _is_far_better(self, learner: Learner, refits: Refits) -> bool:
        """Return whether another learner clearly gains more than the default margin, a view's worth."""
        gained = (self.scores(refits, self.trial(learner)) - self.scores(refits, self.trial())).mean()
        return bool(
            gained[0] > self.allowance(refits, self.trial()).default_points and bounds(gained, 0.9)[0] > 0
        )


def stacked(outcomes: Sequence[Outcome], name: str) -> np.ndarray:
    """Return one figure of several refits as an array, with a row for each."""
    return np.array([outcome[name] for outcome in outcomes])
