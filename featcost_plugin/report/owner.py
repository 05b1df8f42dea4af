"""What a plan means for one owner's models, services and views."""

from featcost_plugin.phrases import how_often, listing
from featcost_plugin.report import details, trims
from featcost_plugin.report.blocks import Section, Steps
from featcost_plugin.report.choices import model_risks
from featcost_plugin.report.standing import command, named
from featcost_plugin.result import Report, Service
from featcost_plugin.result.evidence import ModelResult
from featcost_plugin.wording.losses import against_margin

MAX_TRIMS = 5
"""The table of views and the plan have the rest."""


def owner_sections(report: Report) -> list[Section]:
    """Return a section on each model and service of the report's owner, and one on the owner's views.

    A report has none if it is everybody's, or if it confirms no plan that may be acted on.
    """
    if not report.owner or report.command == "price" or report.what_if or report.passed is False:
        return []
    services = {service.name: service for service in report.services if service.owner == report.owner}
    parts = {}
    for model in report.models:
        if model.owner == report.owner or model.feature_service in services:
            whose = "Your model" if model.owner == report.owner else "Your service's model"
            parts[f"{whose} {model.name}"] = _model(report, model)
    for name in sorted(services.keys() - {model.feature_service for model in report.models}):
        parts[f"Your service {name}"] = _service(report, services[name])
    if any(view.owner == report.owner for view in report.views):
        parts["Your views"] = _views(report, report.owner)
    return [Section.of_steps(title, steps) for title, steps in parts.items()]


def _every_name(names: list[str]) -> str:
    """List all the names, since a model that keeps one of them is not the model that was tested."""
    return listing(names, len(names))


def _slowed(report: Report, views: list[str]) -> str:
    """Name those of the views that the plan refreshes less often, each with its new schedule."""
    schedules = trims.scheduled(report, report.plan().every_days)
    return _every_name([f"{name} ({how_often(days)})" for name, days in schedules.items() if name in views])


def _retraining(report: Report, model: ModelResult) -> tuple[str, str]:
    """Say who must retrain a model, and give the command that signs it off."""
    shell = command("verify", model.name, "--before", "OLD", "--after", "NEW")
    if model.owner != report.owner:
        return f"First {model.owner or 'its owner'} must retrain it, sign it off and redeploy it.", shell
    return (
        "Retrain it, sign it off and redeploy it before anything that it reads goes. OLD and NEW are the "
        "model before and after, as saved models or predictions.",
        shell,
    )


def _model(report: Report, model: ModelResult) -> Steps:
    """Say what leaves a model, what it may lose by that, and how its retraining is signed off."""
    if model.problem:
        yield f"It cannot be audited, so this run takes nothing out of it: {model.problem}.", ""
        return
    felt = model.felt(report.plan().changes)
    leaving = _every_name([*felt.views, *map(str, felt.columns)])
    yield f"It stops reading {leaving}." if leaving else "This run takes nothing out of it.", ""
    if slowed := _slowed(report, model.views):
        yield f"It gets older values of {slowed}.", ""
    yield from ((line, "") for line in model_risks(report, model))
    if earlier := [name for name in named(report, "planned") if name in model.views]:
        yield f"An earlier run confirmed that {_every_name(earlier)} can go, and that stands.", ""
    if leaving:
        yield _retraining(report, model)
    elif not earlier:
        yield "It needs no retraining.", ""


def _service(report: Report, service: Service) -> Steps:
    """Say what the plan changes of a service that is not itself an audited model's."""
    going = [name for name in (*named(report, "retire"), *named(report, "planned")) if name in service.views]
    columns = [str(column) for column in report.plan().changes.columns if column.view in service.views]
    if going or columns:
        yield (
            f"The plan removes {_every_name([*going, *columns])}. Before that, the service must go or "
            "read none of it. The plan has the step.",
            command("plan"),
        )
    else:
        yield "No view that it reads is to be retired.", ""
    if slowed := _slowed(report, service.views):
        yield f"It gets older values of {slowed}.", ""


def _views(report: Report, owner: str) -> Steps:
    """Say which of an owner's views go or are trimmed, and what that does to each model that reads them."""
    plan = report.plan()
    owned = {view.name for view in report.views if view.owner == owner}
    retired = [name for name in named(report, "retire") if name in owned]
    yield f"Retire {listing(retired)}." if retired else "This run retires none of them.", ""
    trimmed = [(name, trim) for name, trim in trims.all_trims(report) if name in owned and trim.counted]
    yield from ((trims.advice(report, *pair), "") for pair in trimmed[:MAX_TRIMS])
    losses = {loss.model: loss for loss in plan.losses}
    for model in report.models:
        felt = model.felt(plan.changes)
        if (
            model.owner == owner
            or model.name not in losses
            or owned.isdisjoint(change.view for change in felt)
        ):
            continue
        must_wait = owned.intersection([*felt.views, *(column.view for column in felt.columns)])
        step, shell = _retraining(report, model) if must_wait else ("", "")
        tested, loss = details.describe_set(report, felt, most=4), against_margin(losses[model.name])
        yield f"After {tested}, {loss}. {step}".strip(), shell
    if retired or trimmed or owned.intersection(named(report, "planned")):
        yield "Your part of the plan has each step and its undo.", command("plan", "--owner", owner)
