"""One ordered table of rules. The first that applies to a view gives its verdict and the reason."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from featcost_plugin.changes import FeatureRef, ViewOrFeature, view_of
from featcost_plugin.config.operations import Exemption
from featcost_plugin.registry.catalog import Catalog, Consumer
from featcost_plugin.result.lifecycle import Reads, Verdict
from featcost_plugin.verdict.finding import Finding


@dataclass(frozen=True)
class Facts:
    """What is known of the views. Each mapping is by view, and each stage of an audit adds its own."""

    catalog: Catalog
    audited: Collection[Consumer]
    """The readers that the audited models speak for."""
    exemptions: Mapping[str, Exemption] = field(default_factory=dict)
    targets: Mapping[str, Finding] = field(default_factory=dict)
    """The views that gave a saved dataset the target of a model."""
    reads: Mapping[str, Reads] = field(default_factory=dict)
    replacement_services: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By service, not by view: a model's other service during a retirement, and the views that both read."""
    doubts: Mapping[str, Finding] = field(default_factory=dict)
    """What is wrong with the view's own values."""
    faults: Mapping[str, Finding] = field(default_factory=dict)
    """What is wrong with a model that reads it."""
    thin: Mapping[str, Finding] = field(default_factory=dict)
    """A model that reads it has too few labels."""
    pins: Mapping[ViewOrFeature, str] = field(default_factory=dict)
    """By view or column: the model whose settings pin it."""
    measured: Mapping[str, Finding] = field(default_factory=dict)
    """What retraining without it showed."""
    declared_unread: Mapping[str, str] = field(default_factory=dict)
    """Its owner's reason for saying that nothing reads it."""

    def is_pinned(self, feature: FeatureRef) -> bool:
        """Return whether a model's settings pin this column, or its whole view."""
        return feature in self.pins or feature.view in self.pins


@dataclass(frozen=True)
class Decision:
    """A view's verdict, and the finding that decided it."""

    verdict: Verdict
    reason: Finding


Rule = Callable[[str, Facts], Finding | None]


def _exempt(view: str, facts: Facts) -> Finding | None:
    """Return a finding if an exemption in the settings still covers the view."""
    exemption = facts.exemptions.get(view)
    return Finding("exempt", until=str(exemption.until), detail=exemption.reason) if exemption else None


def _pinned(view: str, facts: Facts) -> Finding | None:
    """Return a finding with every pin on the view or its columns, by the model that sets it, if any."""
    pins = {str(pin): model for pin, model in facts.pins.items() if view_of(pin) == view}
    by_model = [
        Finding("pinned", model=model, names=tuple(pin for pin in pins if pins[pin] == model))
        for model in dict.fromkeys(pins.values())
    ]
    return replace(by_model[0], more=tuple(by_model[1:])) if by_model else None


def _unknown_reader(view: str, facts: Facts) -> Finding | None:
    """Return a finding if the view may have an unknown reader, such as a file that cannot be imported."""
    reader = next((reader for reader in facts.catalog.readers(view) if reader.doubt is not None), None)
    if not reader:
        return None
    return Finding(reader.kind.replace(" ", "_"), names=(reader.name,), detail=reader.doubt or "")


def drift_finding(reader: Consumer) -> Finding | None:
    """Say how a list in code differs from the model that it nearly equals, if there is such a model."""
    if not (drift := reader.drift):
        return None
    edits = [("drift_added", drift.added), ("drift_removed", drift.removed)]
    more = (
        Finding(code, drift.model, names=tuple(map(str, features))) for code, features in edits if features
    )
    return Finding("list_drift", drift.model, detail=reader.name, more=tuple(more))


def _code_reader(view: str, facts: Facts) -> Finding | None:
    """Return a finding with the places in code, or the saved models, that read the view, if there are any."""
    lists = [reader for reader in facts.catalog.readers(view) if reader.kind == "code"]
    if lists and all(reader.drift for reader in lists):
        return drift_finding(lists[0])
    if files := [one.name for one in facts.catalog.readers(view) if one.kind == "unaudited saved model"]:
        return Finding("saved_model_reader", names=tuple(files))
    for kind, code in [("code", "code_reader"), ("model code", "model_code")]:
        if places := tuple(reader.name for reader in facts.catalog.readers(view) if reader.kind == kind):
            return Finding(code, names=places, detail=places[0].rpartition(":")[0])
    return None


def _unaudited_reader(view: str, facts: Facts) -> Finding | None:
    """Return a finding with the other readers that no audited model speaks for, if there are any."""
    told = in_code.names if (in_code := _code_reader(view, facts)) else ()
    readers = (reader for reader in facts.catalog.readers(view) if reader.name not in told)
    others = (str(reader) for reader in readers if reader not in facts.audited)
    names = tuple(name for name in others if view not in facts.replacement_services.get(name, ()))
    return Finding("unaudited_reader", names=names) if names else None


def _unexplained_reads(view: str, facts: Facts) -> Finding | None:
    """Return a finding if the view has online reads that no known consumer accounts for."""
    if (reads := facts.reads.get(view)) and reads.unexplained:
        return Finding("unexplained_reads", count=reads.unexplained, total=reads.days)
    return None


def _label_view(view: str, facts: Facts) -> Finding | None:
    """Return a finding if the view holds labels."""
    return Finding("label_view") if facts.catalog.views[view].kind == "label" else None


def _no_model(view: str, facts: Facts) -> Finding | None:
    """Return a finding if the view has readers, of which none is a model or a feature service."""
    readers = facts.catalog.readers(view)
    if readers and not any(reader in facts.catalog.clients for reader in readers):
        return Finding("no_model", names=tuple(map(str, readers)))
    return None


def _unread(view: str, facts: Facts) -> Finding | None:
    """Return a finding if nothing reads the view, by the usage record or else by its owner's word."""
    reads, word = facts.reads.get(view), facts.declared_unread.get(view)
    if facts.catalog.readers(view) or (reads and reads.count):
        return None
    if reads and reads.covered and reads.count == 0:
        return Finding("unread", total=reads.days)
    return Finding("declared_unread", detail=word) if word else None


def _unclaimed(view: str, facts: Facts) -> Finding | None:
    """Return a finding if nothing known reads the view, but no usage record proves it."""
    if facts.catalog.readers(view) or _unread(view, facts):
        return None
    reads, children = facts.reads.get(view), tuple(_descendants(view, facts))
    usage = Finding("usage_gap", total=reads.days) if reads else Finding("no_usage")
    return Finding("unclaimed_children" if children else "unclaimed", names=children, more=(usage,))


def _descendants(view: str, facts: Facts) -> list[str]:
    """Return the views that are computed from this one, directly or not."""
    return sorted(facts.catalog.downstream([view]) - {view})


def _child_stays(view: str, facts: Facts) -> Finding | None:
    """Return a finding if a view that is computed from this one must stay, and so needs this one."""
    for child in _descendants(view, facts):
        if held := _first(HOLDS, child, facts):
            return Finding("child_stays", view=child, detail=held.verdict)
    return _child_unclaimed(view, facts, "child_stays") if facts.catalog.readers(view) else None


def _child_unclaimed(view: str, facts: Facts, code: str = "unclaimed_child") -> Finding | None:
    """Return a finding if a view that is computed from this one is unclaimed."""
    child = next((child for child in _descendants(view, facts) if _unclaimed(child, facts)), None)
    return Finding(code, view=child, detail="unclaimed") if child else None


def _measured(*codes: str) -> Rule:
    """Return a rule that applies where retraining gave the view one of these codes."""
    return lambda view, facts: (
        result if (result := facts.measured.get(view)) and result.code in codes else None
    )


# A view that one of these holds back also holds back the views that it is computed from.
HOLDS: list[tuple[Verdict, Rule]] = [
    ("blocked", _exempt),
    ("blocked", lambda view, facts: facts.targets.get(view)),
    ("blocked", lambda view, facts: facts.doubts.get(view)),
    ("blocked", lambda view, facts: facts.faults.get(view)),
    ("blocked", _pinned),
    ("blocked", _unknown_reader),
    ("blocked", _code_reader),
    ("blocked", _unaudited_reader),
    ("blocked", _unexplained_reads),
    ("blocked", _label_view),
    ("blocked", _no_model),
    ("inconclusive", lambda view, facts: facts.thin.get(view)),
]
RULES: list[tuple[Verdict, Rule]] = [
    *HOLDS,
    ("blocked", _child_stays),
    ("unclaimed", _unclaimed),
    ("unclaimed", _child_unclaimed),
    ("retire", _unread),
    ("retire", _measured("within_margin", "no_column_read")),
    ("keep", _measured("needed")),
    ("inconclusive", lambda view, facts: facts.measured.get(view)),
]


def _first(rules: Iterable[tuple[Verdict, Rule]], view: str, facts: Facts) -> Decision | None:
    """Return the decision of the first rule that applies to the view."""
    return next((Decision(verdict, reason) for verdict, rule in rules if (reason := rule(view, facts))), None)


def holds(view: str, facts: Facts) -> list[Finding]:
    """Return every finding that keeps retraining from judging the view. Its verdict gives only the first."""
    return [finding for _, rule in HOLDS if (finding := rule(view, facts))]


def decide(facts: Facts, scope: Collection[str] | None = None) -> dict[str, Decision]:
    """Return each view's verdict, but none for a view that only retraining can judge.

    A check retires nothing outside its `scope`.
    """
    decisions = {view: decision for view in facts.catalog.views if (decision := _first(RULES, view, facts))}
    return {
        view: decision
        for view, decision in decisions.items()
        if scope is None or view in scope or decision.verdict != "retire"
    }


def without_retirements(decisions: Mapping[str, Decision]) -> dict[str, Decision]:
    """Turn each `retire` into `inconclusive`, for a check that failed as a whole."""
    return {
        view: Decision("inconclusive", Finding("set_aside", loss=decision.reason.loss))
        if decision.verdict == "retire"
        else decision
        for view, decision in decisions.items()
    }


def trimmable_views(facts: Facts) -> set[str]:
    """Return the views that may be slowed or lose a column. A pin on one column leaves the others free."""
    whole_views: dict[ViewOrFeature, str] = {
        pin: model for pin, model in facts.pins.items() if pin == view_of(pin)
    }
    return facts.catalog.views.keys() - decide(replace(facts, pins=whole_views)).keys()


def droppable_columns(facts: Facts, retired: Collection[str] = ()) -> set[FeatureRef]:
    """Return the columns of the views that stay that are not pinned, and that none of those views reads.

    A view that reads another through a sink or a shared source names no column, and so keeps them all.
    """
    staying = [view for name, view in facts.catalog.views.items() if name not in retired]
    reads = defaultdict(list)
    for read in (read for view in staying for read in view.inputs):
        reads[read.view].append(read)
    return {
        feature
        for view in staying
        for feature in view.features
        if not facts.is_pinned(feature) and not any(read.includes(feature) for read in reads[view.name])
    }


def serving_alarms(doubts: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the findings, nested ones too, which show that production serves other values than declared."""
    for doubt in doubts:
        yield from (
            [doubt] if doubt.code in ("served_raw", "served_undeclared") else serving_alarms(doubt.more)
        )
