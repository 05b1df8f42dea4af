"""Judge each change against the known readers, and against the objections to taking something away."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import get_args

from featcost_plugin.changes import Change, DropColumn, FeatureRef, RetireView, ViewOrFeature
from featcost_plugin.config.proposal import Proposal
from featcost_plugin.phrases import listing
from featcost_plugin.registry.catalog import Catalog, Consumer, View
from featcost_plugin.registry.differences import Difference
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.result.plan import Stage
from featcost_plugin.retirement.advice import objections
from featcost_plugin.retirement.diff.changes import ChangedService, ChangedView
from featcost_plugin.retirement.diff.compatible import (
    ambiguous_columns,
    is_compatible,
    pushed_fields,
    request_fields,
)
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.history.advised import models_reading
from featcost_plugin.retirement.plan import draft_plan, next_step
from featcost_plugin.retirement.redeploy import failed_verifications, stale_models
from featcost_plugin.retirement.services import served_features
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.findings import sentence

_STAGES = get_args(Stage)
_OF_A_STREAM = ("kind", "stream_source", "mode", "timestamp_field")
"""The fields that change where the plan makes a batch view of a stream."""
_UNDER_THEIR_OWN_CODE = (
    "exempt",
    "reads_seen",
    "model_unlisted",
    "not_confirmed",
    "column_not_confirmed",
    "schedule_not_confirmed",
)
"""`diff` reports any other objection as `held`."""
_OF_THE_PLAN_ONLY = (
    "registered_again",
    "reader_found",
    "word_withdrawn",
    "cannot_disable",
    "only_owners_word",
)
"""These keep the plan from advising a removal, and are no reason to refuse one that has no reader."""


def _risk(code: str, names: Iterable[str], columns: Iterable[object] = ()) -> Finding:
    """Build a risk with this code that names these readers, and the first few of these columns."""
    return Finding(code, names=tuple(sorted(names)), column=listing(sorted(map(str, columns)), 4))


class SafetyCheck:
    """Gives the risks of each change to a view, a service or the store. A change with none is safe."""

    def __init__(self, proposal: Proposal, evidence: RecordedEvidence) -> None:
        self._before, self._after = proposal.applied.catalog, proposal.proposed.catalog
        self._missing_columns = proposal.missing_columns
        self._evidence = evidence
        self._planned = {view.name: view for view in draft_plan(self._before, evidence).views}

    def view_risks(self, change: ChangedView) -> list[Finding]:
        """Return why a change to a view may harm a client."""
        return [
            *self._taken_away(change),
            *self._unlisted_models(lambda model: _takes_from(change, model)),
            *(self._objections([change.slowed]) if change.slowed else ()),
            *self._not_known_compatible(change),
            *self._pushes_broken(change.new),
        ]

    def store_risks(self, differences: Collection[Difference]) -> list[Finding]:
        """Return the risk of changing settings that every reader of the project depends on."""
        readers = {str(reader) for reader in self._before.consumers}
        readers |= {f"model {model.name}" for model in self._evidence.unlisted_models}
        return [_risk("not_known_compatible", readers, _quoted(differences))] if readers else []

    def _taken_away(self, change: ChangedView) -> list[Finding]:
        """Return the risks of a removal, a switch-off, a shorter ttl or a lost column.

        They are the view's readers or, if it has none, what the history and the settings hold against it.
        """
        risks = []
        if change.new is None or change.switched_off:
            risks += [*self._readers_left(change)] or self._against_retiring(change)
        elif change.shortened:
            risks += self._read_by("shortened_ttl", change) or self._exemption(change.name)
        if columns := sorted(change.lost_columns):
            drops = (DropColumn(FeatureRef(change.name, column)) for column in columns)
            risks += self._read_by("column_read", change, columns) or self._objections(drops)
        return risks

    def _not_known_compatible(self, change: ChangedView) -> Iterator[Finding]:
        """Yield a risk if a view that is in use changes in a way that is not known to be compatible.

        That includes declaring a column that its source lacks.
        """
        if not change.old or not change.new:
            return
        unknown = [candidate for candidate in change.differences if not is_compatible(candidate, change.new)]
        if change.slowed and change.old.feed and not change.new.feed:
            unknown = [difference for difference in unknown if difference.path[0] not in _OF_A_STREAM]
        missing = self._missing_columns.get(change.name)
        # One push writes all the views of its source, so a fault in one stops the others too.
        affected = {change.name, *(view.name for view in _fed_by(change.old.feed, self._before))}
        if not (unknown or missing) or not (readers := self._live_readers(affected)):
            return
        if missing:
            yield _risk("source_lacks_column", readers, missing)
        if unknown:
            yield _risk("not_known_compatible", readers, _quoted(unknown))

    def _pushes_broken(self, view: View | None) -> Iterator[Finding]:
        """Yield the risk that rows are still sent without a column that a view now needs."""
        fed = _fed_by(view.feed, self._before) if view else []
        needed = pushed_fields([view] if view else []) - pushed_fields(fed)
        if needed and (readers := self._live_readers([other.name for other in fed])):
            yield _risk("push_needs_column", readers, needed)

    def _live_readers(self, views: Collection[str]) -> set[str]:
        """Return all that is known to depend on these views, in the registry, the settings or the history."""
        evidence, affected = self._evidence, self._before.downstream(views)
        reads = (evidence.latest_views[name].reads for name in affected & evidence.latest_views.keys())
        return {
            *(str(reader) for view in views for reader in self._before.readers(view)),
            *(f"model {model.name}" for model in evidence.unlisted_models if affected & {*model.views}),
            *(f"the reader for which {name} is exempt" for name in affected & evidence.exemptions.keys()),
            *("a client of the feature server" for seen in reads if seen and seen.count),
        }

    def _unlisted_models(self, is_harmed: Callable[[ModelResult], bool]) -> list[Finding]:
        """Return a risk if the change harms an audited model that `featcost.yaml` no longer lists."""
        names = tuple(model.name for model in self._evidence.unlisted_models if is_harmed(model))
        return [Finding("model_unlisted", names=names, run=self._evidence.runs[-1].number)] if names else []

    def _readers_left(self, change: ChangedView) -> Iterator[Finding]:
        """Yield what still reads a view that is removed or switched off."""
        yield from self._read_by("still_read", change)
        children = [
            child
            for child in self._after.children(change.name)
            if change.new is None or self._needs_parent(child, change)
        ]
        if children:
            yield _risk("has_children", children)

    def _needs_parent(self, name: str, parent: ChangedView) -> bool:
        """Return whether the view `name` would still read a parent that is being removed or switched off."""
        child = self._after.views[name]
        if child.kind != "on_demand":  # It reads its parents offline.
            return child.materialized and parent.switched_off != {"online"}
        return child.materialized or (child.enabled and name not in self._planned)

    def _read_by(self, code: str, change: ChangedView, columns: Collection[str] = ()) -> list[Finding]:
        """Return the readers of the view, or of these columns, as a risk with this code.

        A reader that the same change deletes counts too: its clients run until the change is applied.
        """
        features: list[ViewOrFeature] = [FeatureRef(change.name, column) for column in columns]
        # A saved dataset is read offline.
        unharmed = "saved dataset" if code == "still_read" and change.switched_off == {"online"} else None
        staying, leaving = (
            {
                str(reader)
                for subject in features or [change.name]
                for reader in catalog.readers(subject)
                if reader.kind != unharmed
            }
            for catalog in (self._after, self._before)
        )
        staying |= {f"view {child}" for feature in features for child in self._after.children(feature)}
        if staying:
            return [_risk(code, staying, columns)]
        return [_risk("read_until_applied", leaving)] if leaving else []

    def _exemption(self, view: str) -> list[Finding]:
        """Return the objection to retiring this view that an exemption raises, if there is one."""
        against = objections(RetireView(view), self._evidence, self._before)
        return [finding for finding in against if finding.code == "exempt"][:1]

    def _against_retiring(self, change: ChangedView) -> list[Finding]:
        """Return the risks of retiring a view that has no reader left: any objection, or a skipped step."""
        if risks := self._objections([RetireView(change.name)]):
            return risks
        stage = "removed" if change.new is None else "stopped" if change.new.enabled else "disabled"
        due = next_step(self._planned[change.name]) if change.name in self._planned else None
        if due and _STAGES.index(due.reaches) < _STAGES.index(stage):
            return [Finding("skipped_step", names=(due.reaches,), detail=" ".join(due.describe()))]
        return []

    def _objections(self, changes: Iterable[Change]) -> list[Finding]:
        """Return the first objection of each code to these changes, under the codes that `diff` reports."""
        risks: dict[str, Finding] = {}
        for change in changes:
            for finding in objections(change, self._evidence, self._before):
                if finding.code in _UNDER_THEIR_OWN_CODE:
                    risks.setdefault(finding.code, finding)
                elif finding.code not in _OF_THE_PLAN_ONLY:
                    risks.setdefault("held", Finding("held", detail=sentence(finding)))
        risks.pop("model_unlisted", None)  # It is named whether or not there are readers.
        return [*risks.values()]

    def service_risks(self, change: ChangedService) -> list[Finding]:
        """Return why a change to a feature service may harm a client."""
        old, new = change.old, change.new
        if not old:
            return [*self._reads_switched_off(new)] if new else []
        users = [f"model {model}" for model in self._models_on(change.name)]
        users += [f"code {place}" for place in self._before.service_mentions.get(change.name, ())]
        unlisted = self._unlisted_models(lambda model: model.feature_service == change.name)
        if not new:
            return (
                [_risk("service_in_use", users), *unlisted] if users else unlisted or [*self._reads_seen(old)]
            )
        lost = {feature for feature, *_ in served_features(old.inputs) - served_features(new.inputs)}
        clients = [*users, *(f"model {name}" for risk in unlisted for name in risk.names)]
        return [
            *([_risk("service_shrinks", users, lost)] if users and lost else []),
            *(unlisted if lost else []),
            *(self._requests_broken(old, new, change.differences, clients) if clients else ()),
            *self._reads_switched_off(new, old),
        ]

    def _requests_broken(
        self, old: Consumer, new: Consumer, differences: Collection[Difference], clients: Collection[str]
    ) -> Iterator[Finding]:
        """Yield why the requests that a service's clients send today may fail after it has grown."""
        if needed := request_fields(new, self._after) - request_fields(old, self._before):
            yield _risk("request_grows", clients, needed)
        if not ambiguous_columns(old) and (twice := ambiguous_columns(new)):
            yield _risk("name_collides", clients, twice)
        gained = new.features - old.features
        if missing := [f for f in gained if f.view not in old.views and f.view in self._missing_columns]:
            yield _risk("source_lacks_column", clients, self._missing_columns[missing[0].view])
        unknown = _quoted(differences)
        views = [self._after.views[name] for name in self._after.upstream(new.views - old.views)]
        unknown += [
            f"the offline view {view.name}" for view in views if not view.online and view.kind != "on_demand"
        ]
        unknown += ["its precomputed vector"] * bool(gained and new.settings.precompute_online)
        if unknown:
            yield _risk("not_known_compatible", clients, unknown)

    def _models_on(self, service: str) -> list[str]:
        """Return the models that are still on a service, even if their settings already name another.

        One has not moved if that other service is not applied yet, or if it has not been retrained.
        """
        runs = self._evidence.runs
        last = {model.name: model.feature_service for run in runs for model in run.report.models}
        return [
            name
            for name, model in self._evidence.config.models.items()
            if model.reader(name, self._before) == self._before.services[service]
            or (last.get(name) == service and model.feature_service not in (None, *self._before.services))
            or (last.get(name) == service and self._is_not_retrained(name, self._before.services[service]))
        ]

    def _is_not_retrained(self, model: str, service: Consumer) -> bool:
        """Return whether a model's file, or a failed verification, says that it needs its old service."""
        runs, config, catalog = self._evidence.runs, self._evidence.config, self._before
        return any(
            model
            in (*stale_models(feature, runs, config, catalog), *failed_verifications(feature, runs, config))
            for feature in service.features - config.models[model].reader(model, catalog).features
        )

    def _reads_seen(self, service: Consumer) -> Iterator[Finding]:
        """Yield a risk if a view that no model needs still has online reads, maybe through this service."""
        for run in self._evidence.runs[-1:]:
            left = {name for name in service.views & self._planned.keys() if not self._after.readers(name)}
            read = (view.name for view in run.report.views if view.reads and view.reads.count)
            if any(name in left and not models_reading(run.report, name) for name in read):
                yield Finding("reads_seen", run=run.number)

    def _reads_switched_off(self, service: Consumer, old: Consumer | None = None) -> Iterator[Finding]:
        """Yield the risk that a service newly reads a view that is gone, or is on its way out."""
        views, added = self._after.views, service.views - (old.views if old else set())
        off = [
            name
            for name in added
            if name not in views
            or not views[name].enabled
            or (name in self._planned and self._planned[name].stage == "stopped" and not views[name].online)
        ]
        if off:
            yield _risk("reads_switched_off", off)


def _quoted(differences: Iterable[Difference]) -> list[str]:
    """Return the dotted path of each field that differs, in backticks."""
    return [f"`{difference}`" for difference in differences]


def _fed_by(feed: str | None, catalog: Catalog) -> list[View]:
    """Return the views that this stream or push source feeds."""
    return [view for view in catalog.views.values() if feed and view.feed == feed]


def _takes_from(change: ChangedView, model: ModelResult) -> bool:
    """Return whether a change takes away something that a model read when it was audited."""
    if change.new is None or change.switched_off or change.shortened:
        return change.name in model.views
    return any(FeatureRef(change.name, column) in model.features for column in change.lost_columns)
