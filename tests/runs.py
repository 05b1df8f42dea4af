"""Reports with just what the history and the plan read."""

from datetime import UTC, date, datetime, timedelta

from featcost_plugin.assemble.plan import build_plan
from featcost_plugin.result import Confirmation, Report, ViewResult
from featcost_plugin.result.cost import Cost, Saving
from featcost_plugin.result.evidence import Loss, ModelResult
from featcost_plugin.result.run import Run
from featcost_plugin.retirement.evidence import RecordedEvidence
from featcost_plugin.retirement.plan import draft_plan

START = datetime(2025, 1, 6, tzinfo=UTC)


def loss(share, slack=0.002, model="m", **more):
    upper = share + slack
    return Loss(
        model=model,
        share=share,
        lower=share - slack,
        upper=upper,
        margin=0.02,
        points=share,
        passed=True,
        **{"limit": "lift", **more},
    )


def view(name, verdict, rows=100.0, consumers=("feature service m_v1",), **more):
    priced = {"cost": Cost(rows_per_month=rows), "saving": Saving(rows_per_month=rows)}
    return ViewResult(name=name, verdict=verdict, consumers=list(consumers), **priced | more)


def report(week=0, reads=None, service="m_v1", command="audit", losses=None, more=None, **verdicts):
    """Each other keyword is a view, with its verdict or its whole result. The model reads all by default."""
    views = [each if isinstance(each, ViewResult) else view(name, each) for name, each in verdicts.items()]
    retired = [each for each in views if each.verdict == "retire"]
    fields = {
        "command": command,
        "project": "test",
        "as_of": START + timedelta(weeks=week),
        "data_until": START + timedelta(weeks=week),
        "models": [ModelResult(name="m", rows=1000, feature_service=service, views=list(reads or verdicts))],
        "views": views,
        "retirement": Confirmation(
            views=[each.name for each in retired],
            saving=Saving(rows_per_month=sum(each.saving.rows_per_month for each in retired)),
            losses=losses or [loss(0.005)],
        ),
    }
    # As the history reads it, which fills in `saving` and settles a failed check.
    stored = Report(**fields | (more or {}))
    return Report.model_validate_json(stored.model_dump_json(exclude={"saving"} - stored.model_fields_set))


def runs(*reports):
    return [Run(number=number, recorded_at=START, report=each) for number, each in enumerate(reports, 1)]


def make_plan(catalog, config, recorded, today=date(2025, 6, 1), owner=None):
    return build_plan(draft_plan(catalog, RecordedEvidence(recorded, config, today)), owner)
