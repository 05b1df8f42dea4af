"""Put what the stages found together as a report, and each finding into words."""

from typing import Literal

from featcost_plugin.assemble.context import RunContext
from featcost_plugin.assemble.judgement import Judgement
from featcost_plugin.assemble.remarks import role_in_model
from featcost_plugin.changes import ChangeSet, FeatureRef
from featcost_plugin.config.options import Options
from featcost_plugin.pricing import Prices
from featcost_plugin.result import Alarm, Confirmation, Report, Service, ViewResult
from featcost_plugin.result.cost import Saving
from featcost_plugin.result.evidence import change_set
from featcost_plugin.selection.change_catalog import ChangeCatalog
from featcost_plugin.selection.trims import Advice
from featcost_plugin.verdict.rules import Decision
from featcost_plugin.wording.findings import fault_sentence, sentence

_CODES = {"set_aside": "set_failed"}
"""The JSON does not tell a view that only its failed check holds back from the others of that check."""


class NotebookReport(Report):
    """A report that a notebook shows as the page."""

    def _repr_html_(self) -> str:
        """Return the page in a frame, which keeps its styles and the notebook's apart."""
        from featcost_plugin.report.page import framed  # Drawing is slow to import.

        return framed(self)


def build_report(
    judgement: Judgement, possible: ChangeCatalog, options: Options, context: RunContext
) -> Report:
    """Build the result of `price`, `audit` or `check`. Only the history adds to it afterwards."""
    catalog, prices, advice = judgement.facts.catalog, possible.prices, judgement.advice
    command: Literal["audit", "check"] = "audit" if options.check is None else "check"
    views = [_view(name, judgement, prices) for name in catalog.views]
    confirmed = judgement.retirement or Confirmation()
    needs_no_redeploy = change_set(confirmed.unread_by(judgement.models), (), confirmed.every_days)
    offers = [
        offer.model_copy(update={"saving": _saving_with_trims(offer.changes, advice, possible)})
        for offer in confirmed.offers
    ]
    findings = {sentence(alarm): alarm for alarm in [*context.alarms, *judgement.alarms]}
    return NotebookReport(
        command=command if judgement.models else "price",
        project=catalog.project,
        as_of=options.as_of,
        data_until=judgement.data_until,
        checked=sorted(options.check or ()),
        what_if=judgement.what_if,
        overrides=context.overrides,
        has_settings=context.has_settings,
        models=judgement.models,
        services=[
            Service(name=name, owner=service.settings.owner, views=sorted(catalog.upstream(service.views)))
            for name, service in sorted(catalog.services.items())
        ],
        views=sorted(views, key=lambda view: (-(view.saving.share or 0), view.name)),
        totals=prices.totals,
        saving=advice.saving,
        saving_without_redeploy=_saving_with_trims(needs_no_redeploy, advice, possible),
        retirement=judgement.retirement and confirmed.model_copy(update={"offers": offers}),
        column_advice=judgement.column_advice,
        notes=context.notes,
        skipped=context.skipped,
        alarms=list(findings),
        alarm_details=[
            Alarm(code=alarm.code, view=alarm.view, text=text) for text, alarm in findings.items()
        ],
        fingerprints=context.fingerprints.model_copy(update={"data": judgement.data_fingerprint}),
    )


def _saving_with_trims(changes: ChangeSet, advice: Advice, possible: ChangeCatalog) -> Saving:
    """Return what these changes save together with the advised trims that no model can notice."""
    trims = [
        (view, trim)
        for view, view_trims in advice.trims.items()
        for trim in view_trims
        if trim.counted and not trim.needs_redeploy and not changes.removes(view)
    ]
    unread = [FeatureRef(view, column) for view, trim in trims for column in trim.columns]
    incremental = {view for view, trim in trims if trim.kind == "incremental"}
    return possible.saving(changes | ChangeSet.of(columns=unread), incremental)


def _view(name: str, judgement: Judgement, prices: Prices) -> ViewResult:
    """Put together one view's verdict, price and trims."""
    catalog, decision = judgement.facts.catalog, judgement.decisions.get(name)
    view, code = catalog.views[name], decision.reason.code if decision else None
    return ViewResult(
        name=name,
        verdict=decision.verdict if decision else None,
        reason=_reason(name, decision, judgement) if decision else None,
        reason_code=_CODES.get(code, code) if code else None,
        kind=view.kind,
        owner=view.owner,
        description=view.description,
        consumers=[str(reader) for reader in catalog.readers(name)],
        cost=prices.costs[name],
        saving=prices.saving(catalog.downstream([name])),
        loss=decision.reason.loss if decision else None,
        losses=judgement.losses.get(name, []),
        trims=judgement.advice.trims.get(name, []),
        reads=judgement.facts.reads.get(name),
        jobs=prices.jobs.get(name, []),
    )


def _reason(name: str, decision: Decision, judgement: Judgement) -> str:
    """Word a view's verdict: the part that it plays in the model, if it was retrained, and what decided."""
    facts, finding = judgement.facts, decision.reason
    if finding.model and finding in (facts.faults.get(name), facts.thin.get(name)):
        return fault_sentence(finding)
    role = role_in_model(name, decision.verdict, finding.loss, judgement.models, judgement.advice.plan)
    return f"It {role}. {sentence(finding)}" if role else sentence(finding)
