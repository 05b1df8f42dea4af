"""On random results, a loss is only ever shown with the set that it was measured for."""

import re
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from featcost_plugin.changes import ChangeSet
from featcost_plugin.report import details, markdown
from featcost_plugin.report.choices import TITLES, choices_table, risks
from featcost_plugin.report.document import report_document, screen
from featcost_plugin.report.page import page
from featcost_plugin.result import Confirmation, Report, ViewResult
from featcost_plugin.result.cost import Saving, Totals
from featcost_plugin.result.evidence import Loss, ModelResult, Offer, Rung, change_set
from featcost_plugin.retirement.owners import report_of

VIEWS = "abcdef"
SOME_VIEWS = st.sets(st.sampled_from(VIEWS))


@st.composite
def results(draw):
    """An audit in which every test gave another bound, and the model and set behind each bound."""
    read = draw(st.lists(SOME_VIEWS.filter(bool), min_size=1, max_size=3))
    models = [
        ModelResult(name=f"m{n}", rows=9, views=sorted(views), columns=[f"{view}:x" for view in views])
        for n, views in enumerate(read)
    ]
    measured, figures = {}, count(11)

    def tested(views, slowed, columns=(), failing=None):
        fields = {"views": sorted(views), "columns": [f"{view}:x" for view in sorted(columns)]}
        fields["every_days"] = dict.fromkeys(sorted(slowed - views), 7.0)
        losses = []
        for model in models:
            felt = model.felt(change_set(**fields))
            older = ChangeSet.of(schedules=felt.schedules)
            for changes in filter(None, dict.fromkeys([felt, older])):
                passed = model != failing or changes != felt
                upper = next(figures) / 1000 + 0.5 * (not passed)
                measured[f"{upper:.1%}"] = (model.name, changes)
                figure = {"upper": upper, "needs": upper, "passed": passed, "deployed": changes != felt}
                losses.append(Loss(model=model.name, share=0, lower=0, margin=0.3, points=0, **figure))
        return fields | {"losses": losses}

    retired, slowed = draw(SOME_VIEWS), draw(SOME_VIEWS)
    chosen = tested(retired, slowed)
    ladder, offers = [Rung(**chosen, saving=0.2, passed=True)], []
    for views, slower in draw(st.lists(st.tuples(SOME_VIEWS, SOME_VIEWS), max_size=3)):
        rung = Rung(**tested(views, slower, failing=draw(st.sampled_from(models))), saving=0.5, passed=False)
        if rung.changes in [earlier.changes for earlier in ladder]:
            continue
        for loss in (loss for loss in rung.losses if not loss.passed):
            ladder.append(rung)
            saving = Saving(share=draw(st.sampled_from([0.1, 0.6, 0.9])), monthly_usd=700)
            fields = {"views": rung.views, "every_days": rung.every_days, "model": loss.model}
            offers.append(Offer(**fields, saving=saving, margin=loss.needs))

    def view(name):
        losses = [
            loss
            for loss in chosen["losses"]
            if name in retired and not loss.deployed and name in read[int(loss.model[1])]
        ]
        verdict, owner = "retire" if name in retired else "keep", "ann" if name < "d" else "bo"
        loss = max(losses, key=lambda loss: loss.severity, default=None)
        return ViewResult(name=name, verdict=verdict, owner=owner, loss=loss, losses=losses)

    report = Report(
        command="audit",
        project="p",
        models=models,
        views=[*map(view, VIEWS)],
        totals=Totals(objective="monthly_usd"),
        saving=Saving(share=0.4, monthly_usd=400),
        saving_without_redeploy=Saving(share=0.1, monthly_usd=100),
        retirement=Confirmation(**chosen, ladder=ladder, offers=offers),
        column_advice=Confirmation(**tested(retired, slowed, draw(SOME_VIEWS) - retired)),
    )
    return report, measured


def bounds_in(words, measured):
    return [measured[figure] for figure in re.findall(r"\d+\.\d%", words) if figure in measured]


@given(results())
@settings(max_examples=100)
def test_each_loss_of_a_plan_was_measured_for_exactly_its_changes_and_a_set_has_one_bound(result):
    report, measured = result
    models, bound_of = {model.name: model for model in report.models}, {}
    for plan in report.plans:
        felt = {name: model.felt(plan.changes) for name, model in models.items()}
        assert sorted(loss.model for loss in plan.losses) == [name for name in felt if felt[name]]
        assert plan.redeploys == [name for name in felt if felt[name].views or felt[name].columns]
        assert plan.confirmed == all(loss.passed for loss in plan.losses) == (plan.name != "bolder")
        for loss in plan.losses:
            assert measured[f"{loss.upper:.1%}"] == (loss.model, felt[loss.model])
            assert bound_of.setdefault((loss.model, felt[loss.model]), loss.upper) == loss.upper
    careful, recommended, *bolder = report.plans
    assert not careful.redeploys and careful.changes <= recommended.changes
    for plan in bolder:
        assert plan.saving.share > recommended.saving.share and plan.margin >= plan.losses[0].needs
    assert Report.model_validate_json(report.model_dump_json()).plans == report.plans


@given(results())
@settings(max_examples=30)
def test_every_format_shows_a_loss_beside_its_own_set(result):
    report, measured = result
    models, plans = {model.name: model for model in report.models}, {TITLES[p.name]: p for p in report.plans}
    formats = [markdown.render(screen(report)), markdown.render(report_document(report)), page(report)]
    plan = None
    for title, _, _, model, retrain, loss, _ in choices_table(report).rows:
        plan = plans.get(title, plan)
        if model in models:
            assert bounds_in(loss, measured) == [(model, models[model].felt(plan.changes))]
            assert (retrain == "yes") == (model in plan.redeploys)
            assert all(loss.split()[0] in words for words in formats)
    offered = {(name, model.felt(plan.changes)) for plan in report.plans for name, model in models.items()}
    assert {*bounds_in(formats[0], measured)} <= offered
    for line in risks(report).lines:
        plan = report.plan("no_redeploy" if "only the slower" in line else "recommended")
        [(model, changes)] = bounds_in(line, measured)
        assert changes == models[model].felt(plan.changes)
    for view in report.views:  # A column's risk is never put on a retirement.
        for line in (line for section in details.view_details(report, view) for line in section.lines):
            for _, changes in bounds_in(line, measured):
                assert view.name in changes.views and not changes.columns
    for owner in ("ann", "bo"):
        words = markdown.render(screen(report_of(report, owner)))
        for model, changes in bounds_in(words, measured):
            assert changes == models[model].felt(report.plan().changes)
