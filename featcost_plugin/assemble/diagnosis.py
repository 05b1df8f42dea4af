"""List all that would fail or block an audit, with no fit."""

from collections import defaultdict
from collections.abc import Sequence

from featcost_plugin.assemble.inputs import AuditInputs
from featcost_plugin.errors import Failures
from featcost_plugin.refit.models import Model, with_models
from featcost_plugin.report.headline import target_note
from featcost_plugin.result.diagnosis import Diagnosis, Problem
from featcost_plugin.verdict.finding import NEEDS_NO_ACTION
from featcost_plugin.verdict.rules import Facts, holds
from featcost_plugin.wording.findings import cause_of, fault_sentence, sentence


def diagnose(inputs: AuditInputs | None, failures: Failures) -> Diagnosis:
    """Return the errors that would stop an audit, and then what would keep views from being judged.

    `inputs` is None where the repo could not be opened.
    """
    errors = [Problem(effect="fails", code="error", text=message) for message in failures]
    if not inputs:
        return Diagnosis(problems=errors)
    names = [model.data.name for model in inputs.models]
    suspicions = {
        cause_of(suspicion.finding): None for model in inputs.models for suspicion in model.suspicions
    }
    notes = (target_note(model.data.name, model.data.settings.saved_model) for model in inputs.models)
    problems = errors + _blocks(inputs.facts, inputs.models)
    return Diagnosis(models=names, problems=problems, suspicions=[*suspicions], notes=[*filter(None, notes)])


def _blocks(known: Facts, models: Sequence[Model]) -> list[Problem]:
    """Return each finding that holds a view back and has a remedy, once, with all the views that it holds."""
    faults, views_by_cause = [model.fault for model in models], defaultdict(set)
    # Each model is taken by itself, since its finding on a view would hide another model's.
    for facts in [with_models(known, [model], vouched=True) for model in models] or [known]:
        for view in facts.catalog.views:
            for finding in holds(view, facts):
                if finding.code not in NEEDS_NO_ACTION:
                    text = fault_sentence(finding) if finding in faults else sentence(finding)
                    views_by_cause[finding.code, text].add(view)
    return [
        Problem(effect="blocks", code=code, views=sorted(views), text=text)
        for (code, text), views in views_by_cause.items()
    ]
