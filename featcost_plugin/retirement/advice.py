"""Whether recorded advice still holds. The plan, its patch and `featcost diff` all ask `objections`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from featcost_plugin.changes import (
    Change,
    DropColumn,
    RetireView,
    SlowRefresh,
    ViewOrFeature,
    parse_view_or_feature,
    view_of,
)
from featcost_plugin.config import Config
from featcost_plugin.registry.catalog import Catalog, Consumer
from featcost_plugin.result import ViewResult
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.history.advised import (
    advised_changes,
    last_audit,
    last_confirming_run,
    models_reading,
)
from featcost_plugin.retirement.redeploy import failed_verifications, was_read
from featcost_plugin.retirement.services import replacement_services
from featcost_plugin.verdict.finding import Finding

_LEFT_BY_A_MODEL = ("model code", "saved model")
"""The kinds of reader that a model leaves behind, and that the steps wait for."""


def models_needing(subject: ViewOrFeature, config: Config, catalog: Catalog) -> dict[str, Consumer]:
    """Return the models that need a view or a column now, each with its service or its list of features."""
    needs = catalog.needs(subject)
    readers = {name: model.reader(name, catalog) for name, model in config.models.items()}
    return {name: reader for name, reader in readers.items() if needs(reader)}


def objections(change: Change, evidence: RecordedEvidence, catalog: Catalog) -> list[Finding]:
    """Return the reasons why the recorded runs and today's settings do not back this change.

    With none, a run has tested the change for every model that it touches, as that model is now, or no model
    was ever seen to need it. The weightiest reason comes first.
    """
    if isinstance(change, RetireView):
        return [*_against_retirement(change, evidence, catalog)]
    return [*_against_trim(change, evidence, catalog)]


def is_planned(view: str, evidence: RecordedEvidence, catalog: Catalog) -> bool:
    """Return whether a view is in the plan, held or not."""
    if view not in catalog.views:
        return view in evidence.retirements
    is_advised = view in evidence.retirements or view in evidence.declared_unread
    return is_advised and not any(_withdrawals(view, evidence, catalog))


def _against_retirement(
    change: RetireView, evidence: RecordedEvidence, catalog: Catalog
) -> Iterator[Finding]:
    """Yield the objections to retiring a view. Those that keep it out of the plan come first."""
    view = change.view
    if view not in catalog.views:
        return
    yield from _withdrawals(view, evidence, catalog)
    if is_planned(view, evidence, catalog):
        yield from _holds(view, evidence, catalog)
        for child in sorted(catalog.downstream([view]) - {view}):
            if is_planned(child, evidence, catalog) and any(_holds(child, evidence, catalog)):
                yield Finding("child_waits", view=child)
        registered = catalog.views[view]
        is_off = not registered.enabled if catalog.can_disable else not registered.materialized
        if is_off and evidence.is_only_declared_unread(view):
            yield Finding("only_owners_word")
    else:
        yield from _last_verdict(view, evidence)
        yield from _unlisted(view, evidence)


def _withdrawals(view: str, evidence: RecordedEvidence, catalog: Catalog) -> Iterator[Finding]:
    """Yield the reasons why a view cannot be in the plan, such as an exemption or a newer confirmed set."""
    yield from _exemptions(catalog.downstream([view]), evidence)
    if evidence.is_only_declared_unread(view):
        yield from _against_declared_unread(view, evidence, catalog)
    if not (retirement := evidence.retirements.get(view)):
        return
    if retirement.removed:
        yield Finding("registered_again")
    # A bound on the loss holds for one set, so only the newest may leave the models.
    newest = evidence.newest_set_run
    if retirement.run.number < newest and models_needing(view, evidence.config, catalog):
        yield Finding("superseded", run=newest)


def _against_declared_unread(view: str, evidence: RecordedEvidence, catalog: Catalog) -> Iterator[Finding]:
    """Yield whatever contradicts an owner's word that nothing reads a view."""
    if view not in evidence.declared_unread:
        yield Finding("word_withdrawn")
    reads = evidence.reads_now.get(view)
    readers = [
        *map(str, catalog.readers(view)),
        *(f"view {child}" for child in catalog.children(view) if not is_planned(child, evidence, catalog)),
        *(["a client of the feature server"] if reads and reads.count else []),
    ]
    if readers:
        yield Finding("reader_found", names=tuple(readers))
    if catalog.views[view].kind == "label":
        yield Finding("cannot_disable")
    yield from _last_verdict(view, evidence)
    yield from _unlisted(view, evidence)


def _holds(view: str, evidence: RecordedEvidence, catalog: Catalog) -> Iterator[Finding]:
    """Yield the reasons why the next step of a view in the plan must wait."""
    if evidence.is_only_declared_unread(view):
        return
    retirement, latest = evidence.retirements[view], evidence.runs[-1]
    advice = _Advice(view, retirement.run, retirement.view, evidence, catalog)
    children = catalog.downstream([view]) - {view}
    yield from _failed_verification(view, evidence)
    yield from advice.untested(
        readers=(reader for reader in catalog.readers(view) if reader.kind not in _LEFT_BY_A_MODEL),
        views=(child for child in children if not is_planned(child, evidence, catalog)),
    )
    yield from advice.pinned()
    yield from _unlisted(view, evidence)
    yield from advice.without_error_limit()
    now, audited = evidence.latest_views.get(view, ViewResult(name=view)), models_reading(latest.report, view)
    if now.verdict == "blocked" and (waiting := sorted(advice.models.keys() & audited)):
        yield Finding("unconfirmed_for_others", names=tuple(waiting))
    if not (advice.models or audited) and now.reads and now.reads.count:
        yield Finding("reads_seen", run=latest.number)


def _last_verdict(view: str, evidence: RecordedEvidence) -> Iterator[Finding]:
    """Yield what the last run that judged a view outside the plan holds against retiring it."""
    for run in reversed(evidence.runs):
        judged = next((result for result in run.report.views if result.name == view), None)
        if judged and judged.verdict:
            if models := sorted(models_reading(run.report, view)):
                yield Finding("not_confirmed", names=tuple(models), run=run.number, detail=judged.verdict)
            elif judged.reads and judged.reads.count:
                yield Finding("reads_seen", run=run.number)
            return


def _against_trim(
    change: DropColumn | SlowRefresh, evidence: RecordedEvidence, catalog: Catalog
) -> Iterator[Finding]:
    """Yield the objections to dropping a column or slowing a view, whether or not a run advised it."""
    subject = change.feature if isinstance(change, DropColumn) else change.view
    affected, config = catalog.downstream([change.view]), evidence.config
    yield from _exemptions(affected, evidence)
    if advised := evidence.trim_with.get(change):
        advice = _Advice(subject, advised.run, advised.view, evidence, catalog)
        yield from trims_switched_off(change.view, config, catalog)
        yield from advice.not_tested_with_plan()
        if advised.rests_on_labels:
            yield from advice.without_error_limit()
        if isinstance(change, SlowRefresh):
            yield from _against_schedule(change, advice)
        else:
            yield from _against_column(change, advice, advised.rests_on_labels)
    else:
        yield from _never_advised(change, evidence)
    if isinstance(change, DropColumn):
        yield from _failed_verification(subject, evidence)
        yield from _unlisted(subject, evidence)


def trims_switched_off(view: str, config: Config, catalog: Catalog) -> Iterator[Finding]:
    """Yield an objection to any trim of a view if one of its models has `trims: false`."""
    if names := [name for name in models_needing(view, config, catalog) if not config.models[name].trims]:
        yield Finding("trims_off", names=tuple(names))


def _against_schedule(change: SlowRefresh, advice: "_Advice") -> Iterator[Finding]:
    """Yield the limits on staleness, and the untested readers, that rule out an advised schedule."""
    catalog, config = advice.catalog, advice.evidence.config
    for view in sorted(catalog.downstream([change.view])):
        if (most := config.settings_of(view).max_staleness) is not None and most < change.every:
            yield Finding("too_stale", view=view)
    replacements = replacement_services(catalog, config, [advice.run])
    readers = [reader for reader in catalog.readers(change.view) if reader.kind not in _LEFT_BY_A_MODEL]
    yield from advice.untested(reader for reader in readers if str(reader) not in replacements)


def _against_column(change: DropColumn, advice: "_Advice", had_readers: bool) -> Iterator[Finding]:
    """Yield the failed checks, the pins and the untested readers that rule out dropping a column."""
    catalog, evidence, feature = advice.catalog, advice.evidence, change.feature
    for run in evidence.runs:
        if run.number > advice.run.number and feature in map(parse_view_or_feature, run.report.unconfirmed):
            yield Finding("check_failed", run=run.number)
    yield from advice.pinned()
    children = [child for child in catalog.children(feature) if not is_planned(child, evidence, catalog)]
    if had_readers:  # Code that reads a model's column is changed in one of the steps.
        yield from advice.untested(
            (reader for reader in catalog.readers(feature) if reader.kind not in ("code", *_LEFT_BY_A_MODEL)),
            children,
        )
    elif names := [*children, *map(str, catalog.readers(feature))]:
        yield Finding("not_tested", names=tuple(names), run=advice.run.number)


def _never_advised(change: DropColumn | SlowRefresh, evidence: RecordedEvidence) -> Iterator[Finding]:
    """Yield an objection to a trim that no run advised, naming the latest run's models that it affects."""
    for run in evidence.runs[-1:]:
        if isinstance(change, SlowRefresh):
            if models := sorted(models_reading(run.report, change.view)):
                yield Finding("schedule_not_confirmed", names=tuple(models), run=run.number)
            return
        models = [model.name for model in run.report.models if change.feature in model.features]
        if models and not advised_changes(run.report).removes(change.feature):
            yield Finding("column_not_confirmed", column=str(change), names=tuple(models), run=run.number)


def _exemptions(views: Iterable[str], evidence: RecordedEvidence) -> Iterator[Finding]:
    """Yield an objection for each of these views that has an exemption in force."""
    for view in sorted(views):
        if exemption := evidence.exemptions.get(view):
            yield Finding("exempt", view=view, until=str(exemption.until), detail=exemption.reason)


def _unlisted(subject: ViewOrFeature, evidence: RecordedEvidence) -> Iterator[Finding]:
    """Yield an objection if a model that read the view or column is no longer in `featcost.yaml`.

    No setting could then show that it has been redeployed.
    """
    if names := [model.name for model in evidence.unlisted_models if was_read(subject, model)]:
        yield Finding("model_unlisted", names=tuple(names), run=evidence.runs[-1].number)


def _failed_verification(subject: ViewOrFeature, evidence: RecordedEvidence) -> Iterator[Finding]:
    """Yield an objection if a model failed its last verification without this view or column."""
    if names := failed_verifications(subject, evidence.runs, evidence.config):
        yield Finding("verify_failed", names=tuple(names))


@dataclass(frozen=True)
class _Advice:
    """One run's advice about a view or a column, with the checks that all kinds of change share."""

    subject: ViewOrFeature
    run: Run
    audited_view: ViewResult
    evidence: RecordedEvidence
    catalog: Catalog

    @cached_property
    def models(self) -> dict[str, Consumer]:
        """The models that need the view or column today, each with its service or its list of features."""
        return models_needing(self.subject, self.evidence.config, self.catalog)

    def untested(self, readers: Iterable[Consumer], views: Iterable[str] = ()) -> Iterator[Finding]:
        """Yield objections for the readers that are new since the run, and the models that have changed."""
        readers = [*readers]
        if files := tuple(reader.name for reader in readers if reader.kind == "unaudited saved model"):
            yield Finding("saved_model_reader", names=files)
        tested = {model.name: model for model in self.run.report.models if model.views}
        known = {*self.audited_view.consumers, *map(str, self.models.values())}
        newcomers = [
            *(f"model {name}" for name in sorted(self.models.keys() - tested.keys())),
            *sorted(views),
            *(str(reader) for reader in readers if str(reader) not in known),
        ]
        if newcomers:
            yield Finding("not_tested", names=tuple(newcomers), run=self.run.number)
        changed = [
            name
            for name, reader in self.models.items()
            if name in tested and self._differs(tested[name], reader)
        ]
        if changed:
            yield Finding("model_changed", names=tuple(changed), run=self.run.number)

    def _differs(self, tested: ModelResult, reader: Consumer) -> bool:
        """Return whether a model has gained a feature since the run, or lost one against its advice."""
        if not self.catalog.upstream(reader.views) <= {*tested.views}:
            return True
        if tested.columns and reader.features - tested.features:
            return True
        lost = tested.features - reader.features
        return bool(lost) and not all(map(advised_changes(self.run.report).removes, lost))

    def pinned(self) -> Iterator[Finding]:
        """Yield the pins, set since the run, that the change would break."""
        for name in self.models:
            for pin in self.evidence.config.models[name].search.pins:
                if self.subject in (pin, view_of(pin)) or pin == view_of(self.subject):
                    yield Finding("pinned_since", model=name, names=(str(pin),))

    def without_error_limit(self) -> Iterator[Finding]:
        """Yield an objection to advice from a run that had no limit on error, until an audit applies one."""
        report = self.run.report
        losses = [loss for plan in (report.retirement, report.column_advice) if plan for loss in plan.losses]
        is_open = self.models or (last_audit(self.evidence.runs) or self.run).number <= self.run.number
        readers = models_reading(report, view_of(self.subject))
        if is_open and any(loss.limit is None and loss.model in readers for loss in losses):
            yield Finding("old_promise", run=self.run.number)

    def not_tested_with_plan(self) -> Iterator[Finding]:
        """Yield an objection to a trim that affects a model, unless it was tested together with the plan."""
        evidence, newest = self.evidence, last_confirming_run(self.evidence.runs)
        if not self.models:
            return
        if newest and newest.number > self.run.number:
            yield Finding("superseded", run=newest.number)
        elif any(
            is_planned(view, evidence, self.catalog) and models_needing(view, evidence.config, self.catalog)
            for view in evidence.retirements.keys() - set(advised_changes(self.run.report).views)
        ):
            yield Finding("not_tested_together", run=self.run.number)
