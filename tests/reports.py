"""Made-up reports, shaped like real ones, for the tests of their rendering."""

import random
from datetime import UTC, datetime, timedelta

from featcost_plugin.report import markdown
from featcost_plugin.report.document import report_document
from featcost_plugin.result import Alarm, Confirmation, Report, ViewResult
from featcost_plugin.result.cost import Alternative, Charge, Cost, Saving, Total, Totals, Trim
from featcost_plugin.result.evidence import (
    Cut,
    Elimination,
    Estimate,
    Evidence,
    Exposure,
    Family,
    Loss,
    ModelResult,
    Offer,
    Part,
    Rung,
    Selection,
    UnitEvidence,
)
from featcost_plugin.result.lifecycle import Change, Point, Reads, Timeline
from featcost_plugin.verdict.finding import Finding
from featcost_plugin.wording.findings import sentence

NOW = datetime(2011, 11, 1, tzinfo=UTC)
SHOP = [
    ("customer_favourite", 726_301, "retire"),
    ("customer_lifetime", 726_301, "retire"),
    ("customer_365d", 385_060, "keep"),
    ("customer_180d", 200_796, "retire"),
    ("customer_90d", 117_228, "inconclusive"),
    ("customer_30d", 50_695, "blocked"),
    ("customer_7d", 12_329, "unclaimed"),
]
REASONS = {
    "retire": "Retrained without all those to retire, repeat_purchase loses at most 1.2% of its lift.",
    "keep": "Without {} as well, repeat_purchase loses at least 7.6% of its lift, over the margin of 2.0%.",
    "inconclusive": "Without {} as well, the loss lies between 0.6% and 3.4%, on both sides of the margin. "
    "About three times as many test rows would tell, if the estimate stays where it is now.",
    "blocked": "The feature service fraud_v2 reads {} and has no audited model. Add one under `models`.",
    "unclaimed": "Nothing registered reads {}.",
}
SHARES = {"retire": -0.002, "keep": 0.09, "inconclusive": 0.02}


def estimate(value):
    return Estimate(value=value, low=value - 0.003, high=value + 0.003, spread=0.0008)


def loss(share, model="repeat_purchase"):
    return Loss(
        model=model,
        share=share,
        lower=share - 0.014,
        upper=share + 0.014,
        margin=0.02,
        points=share * 0.33,
        periods={"2011-09-01 to 2011-09-30": share - 0.004, "2011-10-01": share + 0.004},
        passed=share + 0.014 < 0.02,
    )


def cost(rows):
    usd = rows * 30 * 2e-7
    return Cost(
        cost_model="batch",
        rows_scanned=rows,
        rows_per_month=rows * 30,
        bytes_per_entity=168,
        monthly_usd=usd,
        entities_held=5_722,
        runs_per_month=30,
        bytes_stored={"sqlite": 612, "redis": 240},
        alternative=Alternative(cost_model="streaming", rows_per_month=101_390, monthly_usd=9.2),
        break_even_runs_per_month=4.3,
        charges=[
            Charge(
                item="Scan",
                quantity=rows * 30,
                unit="rows",
                rate=2e-7,
                usd=usd,
                basis="assumed",
                stops="upstream",
            )
        ],
        basis={"rows_scanned": "measured", "bytes_per_entity": "estimated", "monthly_usd": "assumed"},
    )


def evidence(names):
    draw = random.Random(0)
    units = [
        UnitEvidence(
            name=name,
            drop=estimate(draw.random() ** 4 / 50),
            shuffle=estimate(draw.random() ** 2 / 8),
            shuffle_train=estimate(0.1),
            overfit=name == names[0],
            gain_share=estimate(1 / len(names)),
            splits=None,
            mutual_information=estimate(0.04),
            kept_share=draw.choice([0, 0.2, 0.6, 1]),
        )
        for name in names
    ]
    frontier = [Selection(kept=names[-n:], cost=n**2 * 1.3e6, score=0.54 - 0.1 / n**2) for n in range(1, 8)]
    family = Family(
        name="frequency",
        declared=False,
        parts=[names[:1], names[1:2]],
        part_losses=[estimate(0.0001), estimate(0.0038)],
        whole=estimate(0.0289),
        interaction=estimate(0.025),
        summary=f"{' and '.join(names[:2])} cover for each other.",
    )
    search = Elimination(
        tolerance=0.002,
        cut_lists=[names[2:], names[3:]],
        best_lists=[names, names[1:]],
        majority=names[3:],
        distinct_lists=2,
        frontier=frontier,
        chosen=frontier[3],
        cost_today=66.6e6,
        paths=[
            [
                Cut(dropped=[name], kept=len(names) - n, loss=n**3 * seed / 9000)
                for n, name in enumerate(names[:6], 1)
            ]
            for seed in (1, 2)
        ],
    )
    return Evidence(
        units=units,
        families=[family],
        elimination=search,
        agreement={"shuffle~drop": 0.26, "gain~drop": None},
        remarks=[f"The model leans on {names[-1]}, but does as well when retrained without it."],
    )


def model(name, views):
    return ModelResult(
        name=name,
        rows=86_045,
        views=views,
        task="binary",
        metric="average_precision",
        learner="lightgbm",
        seeds=2,
        splits={"train": Part(rows=44_521, first="2010-03-01", last="2011-03-01")},
        coverage={view: {"train": 0.98, "test": 1.0} for view in views},
        valid_score=0.538,
        test_score=0.56,
        no_skill_score=0.23,
        margin=0.02,
        view_evidence=evidence(views),
        exposure={view: Exposure(frozen_month=estimate(0.0099), missing=estimate(0.066)) for view in views},
    )


def alarm(view, words):
    text = f"{view} {words}"
    return {"alarms": [text], "alarm_details": [Alarm(code="stopped_but_read", view=view, text=text)]}


def audit(rows=SHOP, owner="growth", description="What a customer bought.", model_name="repeat_purchase"):
    """An audit in its eighth week, with every part filled in."""
    total = sum(scanned for _, scanned, _ in rows)

    def saving(scanned):
        usd = cost(scanned).monthly_usd
        return Saving(
            share=scanned / total, rows_per_month=scanned * 30, monthly_usd=usd, usd_by_stop={"upstream": usd}
        )

    views = [
        ViewResult(
            name=name,
            verdict=verdict,
            reason=REASONS[verdict].format(name),
            owner=owner,
            description=description,
            consumers=[f"feature service {model_name}_v1"] * (verdict != "unclaimed"),
            cost=cost(scanned),
            saving=saving(scanned),
            loss=loss(SHARES[verdict], model_name) if verdict in SHARES else None,
            reads=Reads(count=0, covered=False, days=30) if verdict == "unclaimed" else None,
        )
        for name, scanned, verdict in rows
    ]
    names = [view.name for view in views]
    retired = [view.name for view in views if view.verdict == "retire"]
    saved = saving(sum(scanned for _, scanned, verdict in rows if verdict == "retire"))
    losses = [loss(SHARES["retire"], model_name)]
    ladder = [
        Rung(views=retired, saving=saved.share, losses=losses, passed=True),
        Rung(views=names[:-1], saving=0.9, losses=[loss(0.09, model_name)], passed=False),
        Rung(views=names, saving=1),
    ]
    trends = {
        view.name: [
            Point(
                run=run,
                at=NOW - timedelta(weeks=8 - run),
                verdict=view.verdict if run > 4 else "inconclusive",
                rows_per_month=view.cost.rows_per_month * (0.84 + run / 50),
                monthly_usd=None,
            )
            for run in range(1, 9)
        ]
        for view in views
    }
    return Report(
        command="audit",
        project="featcost_shop",
        data_until=NOW,
        models=[model(model_name, names)],
        views=views,
        totals=Totals(
            rows_per_month=total * 30,
            monthly_usd=cost(total).monthly_usd,
            by_owner=[
                Total(name=owner, views=len(views) - 1, rows_per_month=total * 30),
                Total(name="", views=1),
            ],
        ),
        retirement=Confirmation(views=retired, saving=saved, losses=losses, ladder=ladder),
        saving=saved,
        column_advice=Confirmation(views=retired, saving=saved, losses=losses),
        notes=["This shop is simulated."],
        **alarm(names[-1], "is stopped, but a service still serves it."),
        timeline=Timeline(
            run=8,
            previous_run=7,
            changes=[Change(kind="new_retire", view=names[0], text=f"{names[0]} can now be retired.")],
            weeks_held=dict.fromkeys(names, 3),
            trends=trends,
        ),
    )


def document(report):
    return markdown.render(report_document(report))


def changed(record, **fields):
    return record.model_copy(update=fields)


MODELS = ["churn", "fraud", "search", "pricing", "eta", "upsell", "returns", "ads", "support", "credit"]


def large(views=300, models=10):
    """Each model reads every so-manieth view, and three teams own them. Long names differ in the middle."""
    topics = ["activity", "orders", "refunds", "reviews", "sessions"]
    report = audit(
        [
            (f"marketplace_seller_{topics[n % 5]}_{n:04}_rolling_90d", 10**9 // (n + 9), SHOP[n % 7][2])
            for n in range(views)
        ]
    )
    readers = {view.name: MODELS[n % models] for n, view in enumerate(report.views) if view.consumers}
    found = [model(name, [view for view in readers if readers[view] == name]) for name in MODELS[:models]]
    losses = {each.name: loss(-n / 1000, each.name) for n, each in enumerate(found)}

    def as_read(view, owner):
        if not (reader := readers.get(view.name)):
            return changed(view, owner=owner, description="")
        own = losses[reader] if view.verdict == "retire" else view.loss and changed(view.loss, model=reader)
        code = {"retire": "within_margin", "keep": "needed", "inconclusive": "too_close"}.get(view.verdict)
        others = [] if code else ["feature service legacy_export"]
        reason = Finding(
            code or "unaudited_reader",
            names=tuple(others),
            loss=own and changed(own, needs=own.upper),
            count=len(report.retirement.views),
            total=3,
        )
        consumers = [f"feature service {reader}_v1", *others]
        return changed(
            view, owner=owner, description="", consumers=consumers, loss=own, reason=sentence(reason)
        )

    owned = [as_read(view, f"team {n % 3}") for n, view in enumerate(report.views)]
    teams = [
        Total(
            name=f"team {n}",
            views=len(owned[n::3]),
            rows_per_month=sum(view.cost.rows_per_month for view in owned[n::3]),
            monthly_usd=sum(view.cost.monthly_usd for view in owned[n::3]),
        )
        for n in range(3)
    ]
    passed = changed(report.retirement.ladder[0], losses=[*losses.values()])
    stopped = next(view for view in owned if view.verdict == "blocked")
    return changed(
        report,
        project="large_marketplace",
        views=owned,
        models=[_in_step(each, report) for each in found],
        totals=changed(report.totals, by_owner=teams),
        retirement=changed(report.retirement, losses=passed.losses, ladder=[passed]),
        column_advice=None,
        timeline=changed(report.timeline, changes=[]),
        notes=["These views, models and figures are made up."],
        **alarm(
            stopped.name,
            "is stopped but still in feature service legacy_export, so Feast serves its "
            "frozen values without an error. Set `online=True` and materialize, or take the view out.",
        ),
    )


def _in_step(result, report):
    """With evidence that agrees with the report's costs and verdicts."""
    today, retired = report.totals.rows_per_month, report.retirement
    own = [view for view in reversed(report.views) if view.name in result.views]
    own.sort(key=lambda view: view.name in retired.views)
    staying = [view.name for view in own if view.name not in retired.views]
    frontier = [
        Selection(
            kept=[view.name for view in own[:n]],
            cost=today - sum(view.cost.rows_per_month for view in own[n:]),
            score=result.valid_score - 0.1 / n**2,
        )
        for n in range(1, len(own), 4)
    ]
    chosen = Selection(kept=staying, cost=today - retired.saving.rows_per_month, score=result.valid_score)
    found, order = result.view_evidence, [view.name for view in reversed(own)]
    paths = [
        [changed(cut, dropped=[name], loss=cut.loss / 50) for cut, name in zip(path, order, strict=False)]
        for path in found.elimination.paths
    ]
    search = changed(found.elimination, frontier=frontier, chosen=chosen, cost_today=today, paths=paths)
    units = [unit if unit.name in staying else changed(unit, drop=estimate(0.0002)) for unit in found.units]
    return changed(result, view_evidence=changed(found, elimination=search, units=units))


def trimmed():
    """With a slower schedule, a column that can go, and an offer."""
    report = audit()
    trims = [
        Trim(kind="columns", columns=["spend"], share=0.1, rows_per_month=6e6, needs_redeploy=True),
        Trim(kind="refresh", every_days=7, from_days=1, ttl_days=9, share=0.05, rows_per_month=3e6),
    ]
    offer = Offer(
        views=[*report.retirement.views, "customer_90d"],
        saving=Saving(share=0.95, rows_per_month=63e6),
        model="repeat_purchase",
        margin=0.0341,
        labels=3.04,
    )
    failed = Rung(views=offer.views, saving=0.95, losses=[loss(0.02)], passed=False)
    return changed(
        report,
        views=[changed(view, trims=trims * (view.verdict == "keep")) for view in report.views],
        models=[changed(report.models[0], columns=["customer_365d:spend"])],
        saving=Saving(share=0.9, rows_per_month=58.6e6),
        retirement=changed(report.retirement, offers=[offer], ladder=[*report.retirement.ladder, failed]),
        column_advice=changed(report.column_advice, columns=["customer_365d:spend"], losses=[loss(0.003)]),
    )


def check_of(audited, names, share):
    """A check, on the same data, of views that lose this share together."""
    joint = loss(share, audited.models[0].name)
    verdict = {
        "verdict": "retire" if joint.passed else "inconclusive",
        "reason_code": "within_margin" if joint.passed else "set_failed",
        "reason": "It was checked.",
        "loss": joint,
    }
    unjudged = dict.fromkeys(verdict)
    views = [
        changed(view, losses=[], trims=[], **verdict if view.name in names else unjudged)
        for view in audited.views
    ]
    saving = next(view.saving for view in views if view.name in names) if joint.passed else Saving()
    rung = Rung(views=names, saving=saving.share, losses=[joint], passed=joint.passed)
    passed = {"views": names, "saving": saving, "losses": [joint]} if joint.passed else {}
    retirement = Confirmation(ladder=[rung], **passed)
    return changed(
        audited,
        command="check",
        checked=names,
        views=views,
        retirement=retirement,
        saving=saving,
        column_advice=None,
    )


def after(*reports):
    """The last report, as the history would hand it back."""
    from featcost_plugin.retirement.history.timeline import timeline
    from tests.runs import runs  # This loads numpy, which a test shows that rendering does without.

    return changed(reports[-1], timeline=timeline(runs(*reports)))


def price_list():
    report = audit()
    views = [view.model_copy(update={"verdict": None, "reason": None, "loss": None}) for view in report.views]
    return Report(command="price", project=report.project, views=views, totals=report.totals)


def check(share):
    """A check of customer_lifetime, which loses this share."""
    found, report = loss(share), price_list()
    verdict = {"verdict": "retire" if found.passed else "keep", "reason": "It was checked.", "loss": found}
    views = [
        each.model_copy(update=verdict if each.name == "customer_lifetime" else {}) for each in report.views
    ]
    rung = Rung(views=["customer_lifetime"], saving=0.33, losses=[found], passed=found.passed)
    passed = {"views": rung.views, "saving": views[1].saving, "losses": [found]} if found.passed else {}
    retirement = Confirmation(ladder=[rung], **passed)
    return report.model_copy(
        update={
            "command": "check",
            "saving": retirement.saving,
            "views": views,
            "retirement": retirement,
            "models": audit().models,
        }
    )


def frame():
    """As `audit_frame` gives it: no price but the caller's own number."""
    report = audit()
    views = [
        ViewResult(
            name=v.name,
            verdict=v.verdict,
            loss=v.loss,
            cost=Cost(given=5),
            saving=Saving(share=v.saving.share),
        )
        for v in report.views[:4]
    ]
    retirement = report.retirement.model_copy(update={"saving": Saving(share=0.75)})
    return Report(
        command="audit",
        project="frame",
        models=report.models,
        views=views,
        totals=Totals(objective="given"),
        retirement=retirement,
        saving=retirement.saving,
    )
