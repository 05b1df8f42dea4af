"""Find the retirements and trims that pass together, and what retraining says of each view that stays."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

from featcost_plugin.changes import (
    NO_CHANGES,
    ChangeSet,
    DropColumn,
    FeatureRef,
    RetireView,
    SlowRefresh,
    parse_view_or_feature,
)
from featcost_plugin.config.options import Options
from featcost_plugin.refit.models import Model, with_models
from featcost_plugin.refit.refits import Refits
from featcost_plugin.refit.variant import Variant
from featcost_plugin.result import Confirmation
from featcost_plugin.result.evidence import Loss, Rung
from featcost_plugin.selection.bounds import bound_apart
from featcost_plugin.selection.candidates import CandidatePlans, propose
from featcost_plugin.selection.change_catalog import NO_MINIMUM, ChangeCatalog
from featcost_plugin.selection.confirm import confirm_groups
from featcost_plugin.selection.ladders import Ladder
from featcost_plugin.selection.search import SearchSpace
from featcost_plugin.selection.staying import (
    FurtherLoss,
    clearly_past,
    further_losses,
    why_unconfirmed,
    worst,
)
from featcost_plugin.selection.trims import without_small_drops
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.verdict.rules import Facts, decide, droppable_columns, trimmable_views


@dataclass(frozen=True)
class Selection:
    """The plan that passed, and what retraining showed on the way."""

    plan: ChangeSet
    retirement: Confirmation
    column_advice: Confirmation | None
    measured: Mapping[str, Finding]  # for each view that was judged by retraining
    losses: Mapping[str, list[Loss]]  # each model's own, for those views
    too_slow: Mapping[str, Finding]  # the views that were slowed, and that now hurt a model


def select(
    models: Sequence[Model],
    facts: Facts,
    possible: ChangeCatalog,
    options: Options,
    refits: Refits,
    last_plan: ChangeSet = NO_CHANGES,
) -> Selection:
    """Search for the plan that saves most and passes, or test the one that a check names.

    Retirements and slower schedules come first, and then columns on top of them. `last_plan` is what the last
    audit confirmed, which is tested again.
    """
    catalog, named, variants = facts.catalog, options.check, _variants(models)
    scope = catalog.views.keys() if named is None else catalog.downstream(named)
    decided = decide(facts, scope)
    unread = {view for view, decision in decided.items() if decision.verdict == "retire"}
    undecided = [view for view in catalog.views if view in scope and view not in decided]

    slowed, too_slow = _slowed_before(models, possible, refits)
    base = ChangeSet.of(unread) | slowed
    if named is None:
        groups = [*propose(variants, refits, _view_space(facts, possible, base))]
    else:
        columns = _droppable_columns(facts, unread.union(undecided)) & {*map(parse_view_or_feature, named)}
        checked = Ladder([base | ChangeSet.of(undecided, columns)], makes_offers=True)
        groups = [CandidatePlans(variants, (), checked)] if undecided or columns else []
    plan, retirement = confirm_groups(groups, refits, possible, base, last_plan)

    retired = frozenset(retirement.views)
    staying = [view for view in undecided if view not in retired]
    failed = retirement.ladder[0] if named and staying else None
    judged = [
        *_judge_retired(retired - unread, variants, retirement),
        *_judge_staying(staying, variants, facts, refits, plan, failed, retirement.ladder),
    ]

    column_advice = None
    untrimmed = {
        view for variant in variants if not variant.settings.trims or variant.large for view in variant.views
    }
    read = {
        ref for variant in variants for ref in variant.columns if options.columns or ref.view not in untrimmed
    }
    if options.columns or (named is None and read):
        if options.columns:  # Columns that were asked about are judged whatever they save.
            possible = replace(possible, min_saving=NO_MINIMUM)
        drops = [*map(DropColumn, sorted(_droppable_columns(facts, retired) & read, key=str))]
        groups = [*_column_candidates(variants, refits, possible, drops, plan)] if variants else []
        plan, column_advice = confirm_groups(groups, refits, possible, plan, NO_CHANGES, retirement.losses)
    measured = {view: _with_slowed(finding, view, plan, variants, facts) for view, finding, _ in judged}
    losses = {view: _worst_by_model(view_losses) for view, _, view_losses in judged}
    return Selection(plan, retirement, column_advice, measured, losses, too_slow)


def views_freed_by_vouching(
    models: Sequence[Model], facts: Facts, possible: ChangeCatalog, refits: Refits, selection: Selection
) -> frozenset[str]:
    """Return the views that would be retired as well if `vouch` settled every suspicion."""
    if not any(model.suspicions for model in models):
        return frozenset()
    trusting = [copy(variant) for variant in _variants(models) if not variant.suspect]
    for variant in trusting:
        variant.checks = []
    space = _view_space(with_models(facts, models, vouched=True), possible, selection.retirement.changes)
    groups = propose(trusting, refits, space, bold=False)
    plan, _ = confirm_groups(groups, refits, possible, selection.retirement.changes, NO_CHANGES)
    return frozenset(plan.views).difference(selection.plan.views)


def _variants(models: Sequence[Model]) -> list[Variant]:
    """Return every plausible version of each model that has no fault."""
    return [variant for model in models if not model.fault for variant in model.variants]


def _view_space(facts: Facts, possible: ChangeCatalog, base: ChangeSet) -> SearchSpace:
    """Return the plans that retire or slow the views that nothing holds back, on top of `base`."""
    decided = decide(facts)
    retirements = [RetireView(view) for view in facts.catalog.views if view not in decided]
    return possible.space([*retirements, *possible.slower_refreshes(trimmable_views(facts))], base)


def _column_candidates(
    variants: Sequence[Variant],
    refits: Refits,
    possible: ChangeCatalog,
    drops: Sequence[DropColumn],
    base: ChangeSet,
) -> Iterator[CandidatePlans]:
    """Yield each group's candidate plans that add to `base` those drops which are worth a redeploy."""

    def worthwhile(ladder: Ladder) -> Ladder:
        plans = dict.fromkeys(without_small_drops(plan, possible) for plan in ladder.plans)
        return replace(ladder, plans=[plan for plan in plans if plan.columns])

    promising = without_small_drops(base | drops, possible)
    space = possible.space([drop for drop in drops if drop in promising], base)
    for group in propose(variants, refits, space, bold=False):
        yield replace(group, ladder=worthwhile(group.ladder))


def _slowed_before(
    models: Sequence[Model], possible: ChangeCatalog, refits: Refits
) -> tuple[ChangeSet, dict[str, Finding]]:
    """Return the slower schedules that earlier audits advised, and a finding for each that now hurts.

    Those schedules count against every plan.

    Where the history has been slowed too, the values are that stale already, and fresher ones are unknown.
    """
    variants, close = _variants(models), possible.space(()).close
    ages = {view: age for model in models for view, age in model.data.usual_age.items()}
    slowed = {
        view: SlowRefresh(view, every)
        for view, every in possible.schedules.slowed.items()
        if ages.get(view, every * 0) < every / 4
    }
    together = close(ChangeSet(slowed.values()))
    [bounds] = bound_apart(variants, refits, [together])
    if not any(bound.shares[0] >= (bound.loss.margin or 0) for bound in bounds):
        return together, {}
    alone = bound_apart(variants, refits, [close(ChangeSet([change])) for change in slowed.values()])
    losses = {
        view: max((bound.loss for bound in bounds), key=lambda loss: loss.share or 0)
        for view, bounds in zip(slowed, alone, strict=True)
        if bounds
    }
    most = max(loss.share or 0 for loss in losses.values())
    hurting = {
        view: Finding("too_slow", view=view, loss=loss)
        for view, loss in losses.items()
        if (loss.share or 0) >= most / 2
    }
    return close(ChangeSet(slowed[view] for view in slowed.keys() - hurting.keys())), hurting


def _with_slowed(
    finding: Finding, view: str, plan: ChangeSet, variants: Sequence[Variant], facts: Facts
) -> Finding:
    """Return a view's finding with the other views whose slower refresh is a part of its loss."""
    read = {
        name
        for variant in variants
        if finding.loss and variant.name == finding.loss.model
        for name in variant.views
    }
    stored = {name for name in read if facts.catalog.views[name].kind != "on_demand"}
    return replace(finding, slowed=tuple(name for name in plan.schedules if name in stored - {view}))


def _judge_retired(
    views: Collection[str], variants: Sequence[Variant], retirement: Confirmation
) -> Iterator[tuple[str, Finding, list[Loss]]]:
    """Yield each retired view with its reason, and the plan's losses for the models that read it."""
    for view in views:
        readers = {variant.name for variant in variants if view in variant.views}
        losses = [loss for loss in retirement.losses if loss.model in readers and not loss.deployed]
        loss = max(losses, key=lambda loss: loss.severity, default=None)
        code = "within_margin" if loss else "no_column_read"
        yield view, Finding(code, count=len(retirement.views), loss=loss), losses


def _judge_staying(
    staying: Sequence[str],
    variants: Sequence[Variant],
    facts: Facts,
    refits: Refits,
    plan: ChangeSet,
    failed: Rung | None,
    tested: Sequence[Rung],
) -> Iterator[tuple[str, Finding, list[Loss]]]:
    """Yield each view that stays with its reason, and what removing it on top of the plan costs.

    `failed` is the plan that a check named, if it did not pass.
    """
    removals = [ChangeSet.of(facts.catalog.downstream([view])) - plan for view in staying]
    by_view = further_losses(variants, refits, plan, removals, exact=failed is not None)
    for view, removal, further in zip(staying, removals, by_view, strict=True):
        # What a slower schedule costs the deployed model is no loss of this view's, unless it fails the set.
        further = [
            further_loss
            for further_loss in further
            if not (further_loss.loss.deployed and further_loss.loss.passed)
        ]
        if not failed:
            further = _as_tested(further, plan | removal, tested, variants)
        greatest = worst(further)
        if failed and len(staying) + len(failed.columns) > 1 and not (greatest and greatest.hurts):
            finding = Finding("set_failed", loss=max(failed.losses, key=lambda loss: loss.severity))
        elif greatest:
            children = tuple(child for child in removal.views if child != view)
            finding = replace(why_unconfirmed(greatest), names=children, count=len(plan.views))
        else:
            finding = Finding("read_by_retiring")
        yield view, finding, [further_loss.loss for further_loss in further]


def _as_tested(
    further: Sequence[FurtherLoss], plan: ChangeSet, tested: Sequence[Rung], variants: Sequence[Variant]
) -> list[FurtherLoss]:
    """Return a plan's losses with those of any failed rung that is the same plan to a model in their place.

    A rung's bound is the wider one, and a report must not give one set two.
    """
    failures = [
        loss
        for rung in tested
        if rung.changes <= plan
        for loss in rung.losses
        if not loss.passed
        and not any(one.name == loss.model and one.notices(plan, rung.changes) for one in variants)
    ]
    shown = {(one.loss.model, one.loss.variant, one.loss.metric, one.loss.segment): one for one in further}
    for loss in failures:
        key = loss.model, loss.variant, loss.metric, loss.segment
        shown_by = shown[key].shown_by if key in shown else None
        if shown_by in (None, "forward"):
            is_forward = shown_by and (loss.lower or 0) > 0
            shown[key] = FurtherLoss(loss, "forward" if is_forward else clearly_past(loss))
        elif shown_by in loss.tests:  # Otherwise the rung failed too badly to take that test.
            shown[key] = FurtherLoss(loss, shown_by)
    return list(shown.values())


def _droppable_columns(facts: Facts, retired: Collection[str]) -> set[FeatureRef]:
    """Return the columns that retraining may judge once these views are retired."""
    trimmable = trimmable_views(facts)
    return {feature for feature in droppable_columns(facts, retired) if feature.view in trimmable}


def _worst_by_model(losses: Sequence[Loss]) -> list[Loss]:
    """Return each model's most severe loss."""
    in_order = sorted(losses, key=lambda loss: (loss.model, loss.severity))
    return [*{loss.model: loss for loss in in_order}.values()]
