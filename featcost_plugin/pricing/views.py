"""Price a project's views: from measurements to workloads, then to tariffs, then to `Prices`."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cache

from featcost_plugin.config import Config
from featcost_plugin.pricing.bill import Bill
from featcost_plugin.pricing.figures import view_cost
from featcost_plugin.pricing.jobs import upstream_jobs
from featcost_plugin.pricing.measurements import DAY, MONTH, Measurements, OnlineStore
from featcost_plugin.pricing.month import ViewMonth, monthly_lines, pool_scales
from featcost_plugin.pricing.prices import Ledgers, Prices
from featcost_plugin.pricing.rates import BIGQUERY_ON_DEMAND, default_rates
from featcost_plugin.pricing.repeats import rereading_job
from featcost_plugin.pricing.storage import EntitySize
from featcost_plugin.pricing.tariffs import Tariffs, make_tariffs
from featcost_plugin.pricing.totals import add_up
from featcost_plugin.pricing.work import ViewWorkload
from featcost_plugin.registry.catalog import Catalog, View
from featcost_plugin.result.cost import Cost, CostModel, Totals
from featcost_plugin.result.lifecycle import Reads


def price_views(
    catalog: Catalog,
    measurements: Measurements,
    config: Config,
    cost_model: CostModel | None = None,
    reads: Mapping[str, Reads] | None = None,
    bill: Bill | None = None,
) -> Prices:
    """Price each view under the model that it runs under, or all of them under `cost_model`."""
    works = _workloads(catalog, measurements, config, reads or {})
    tariffs = _tariffs(works, measurements, config, bill)
    return _prices(catalog, measurements, config, works, tariffs, cost_model)


def price_change(
    before: tuple[Catalog, Measurements],
    after: tuple[Catalog, Measurements],
    config: Config,
    bill: Bill | None,
) -> tuple[Prices, Prices]:
    """Price a project before and after a change, at today's rates and without the fixed charges."""
    old, new = (_workloads(*side, config, {}) for side in (before, after))
    billed = {name: _as_billed(work) for name, work in old.items()}
    tariffs = _tariffs(billed, before[1], config, bill).variable({*old, *new})
    old, new = (
        {name: replace(work, only_variable=True) for name, work in side.items()} for side in (old, new)
    )
    return _prices(*before, config, old, tariffs, None), _prices(*after, config, new, tariffs, None)


def _as_billed(work: ViewWorkload) -> ViewWorkload:
    """Return a stopped view's work as it was while it ran, which is what its bill was for.

    Spread over the storage that is left, the bill would be saved a second time when the view is removed.
    """
    view = work.view
    has_run = view.materializations or not view.enabled or not work.is_computed
    if view.materialized or not has_run or view.is_computed_on_read:
        return work
    return replace(work, view=replace(view, online=True, enabled=True))


def _workloads(
    catalog: Catalog, measurements: Measurements, config: Config, reads: Mapping[str, Reads]
) -> dict[str, ViewWorkload]:
    """Gather the settings, measurements and online reads of every view, by name."""
    views = catalog.views.items()
    return {name: _workload(view, catalog, measurements, config, reads.get(name)) for name, view in views}


def _tariffs(
    works: Mapping[str, ViewWorkload], measurements: Measurements, config: Config, bill: Bill | None
) -> Tariffs:
    """Work out the rates for these views from the default card, the settings and any bill."""
    card = default_rates(measurements.online_store.kind)
    if any("bytes" in job.usage and job.runs for work in works.values() for job in work.jobs_upstream):
        card |= BIGQUERY_ON_DEMAND
    given = config.pricing.rates.model_dump(exclude_none=True)
    return make_tariffs(works, monthly_lines(works, None), card, given, bill)


def _prices(
    catalog: Catalog,
    measurements: Measurements,
    config: Config,
    works: Mapping[str, ViewWorkload],
    tariffs: Tariffs,
    cost_model: CostModel | None,
) -> Prices:
    """Price each view's workload by its tariff, and add the costs up."""
    given = config.pricing.rates.model_dump(exclude_none=True)
    has_bill = any(tariff.is_billed or tariff.shared or tariff.flat for tariff in tariffs.views.values())
    is_metered = any(job.usage for job in catalog.pipelines.jobs.values())
    objective = "monthly_usd" if given or has_bill or is_metered else "rows_per_month"
    months = {
        name: ViewMonth(works[name], cost_model or works[name].native_model, tariffs.views[name], lines)
        for name, lines in monthly_lines(works, cost_model).items()
    }
    costs = {name: view_cost(month, measurements.pulls_latest, objective) for name, month in months.items()}
    scales = pool_scales(months.values())

    @cache
    def reprice(view: str, every: timedelta | None, incremental: bool) -> Ledgers:
        """Return a view's ledgers on another schedule. A stream that is given a cadence becomes a batch."""
        month = months[view]
        model: CostModel = "batch" if every else month.model
        if every in (None, month.work.measured.schedule.every) and model == month.model and not incremental:
            return month.ledgers(scales)
        return month.changed(month.work.rescheduled(every, incremental), model).ledgers(scales)

    totals = {
        **add_up(catalog, costs, objective),
        "dollars_from": "bill" if has_bill else "rates" if given else "jobs" if is_metered else "defaults",
        "bill": tariffs.bill,
        "fit": tariffs.fit,
    }
    notes = _notes(works, costs, objective, unfitted=has_bill and not given and not tariffs.fit)
    return Prices(
        costs,
        Totals.model_validate(totals),
        {name: view.columns for name, view in catalog.views.items()},
        {name: reprice(name, None, False) for name in months},
        [*measurements.notes, *catalog.pipelines.notes, *notes],
        reprice,
        {name: job for name, work in works.items() if (job := rereading_job(work))},
        measurements.digests,
        upstream_jobs(catalog, months),
        measurements.daily_rows,
    )


def _workload(
    view: View, catalog: Catalog, measurements: Measurements, config: Config, reads: Reads | None
) -> ViewWorkload:
    """Gather one view's settings, measurements and online reads."""
    measured, online = measurements.views[view.name], measurements.online_store
    entities = max((feed.entities for feed in measured.feeds), default=0)
    size = EntitySize.of(measured.sample, entities, catalog.project, view.name) if measured.sample else None
    per_month = reads.count * (MONTH / DAY) / reads.days if reads and reads.count else None
    if per_month and config.usage and config.usage.prometheus:  # Its counter is of values, not of entities.
        asked = [
            len(read.columns)
            for client in catalog.clients
            for read in client.inputs
            if read.view == view.name
        ]
        per_month /= max(asked, default=0) or len(view.columns) or 1
    settings, leftover = config.settings_of(view.name), _leftover(view, catalog, online)
    work = ViewWorkload(
        view, settings, config.pricing, measured, size, online, measured.schedule, leftover, per_month
    )
    jobs, declared = (
        catalog.pipelines.of(view.name),
        {name for name, entry in config.views.items() if entry.reads},
    )
    partly_declared_jobs = {
        job.name for job in jobs if job.origin != "code" and job.views & declared and job.views - declared
    }
    return replace(work, jobs_upstream=jobs, partly_declared_jobs=partly_declared_jobs)


def _leftover(view: View, catalog: Catalog, online: OnlineStore) -> str | None:
    """Return how to free the view's online data, if `feast apply` would leave it behind."""
    if online.kind == "remote":
        return "remove the view in the feature server's own repo too"
    if view.kind == "on_demand":
        return "delete its table or keys in the online store"
    if not online.deletes:
        return "set `full_scan_for_deletion: true` first"
    others = (other for other in catalog.views.values() if other is not view)
    if online.kind == "bigtable" and any(other.keys.keys() == view.keys.keys() for other in others):
        return "delete its rows from the Bigtable table, which other views of its entities share"
    return None


def _notes(
    works: Mapping[str, ViewWorkload], costs: Mapping[str, Cost], objective: str, unfitted: bool
) -> list[str]:
    """Return the notes on costs that are unknown, or that rest on assumptions."""
    notes = []
    if unknown := [name for name, cost in costs.items() if getattr(cost, objective) is None]:
        notes.append(f"The cost of {', '.join(unknown)} is unknown, so totals and savings leave it out.")
    guessed = sum(work.is_computed and work.measured.schedule.basis == "assumed" for work in works.values())
    if guessed:
        notes.append(
            f"The registry shows no cadence for {guessed} of {len(works)} views, so a daily run is assumed. "
            "Under `views` in featcost.yaml, say how often each runs (`every`), and which source and "
            "period its job reads (`reads`, `window`)."
        )
    if unfitted and any(cost.basis.get("monthly_usd") == "assumed" for cost in costs.values()):
        notes.append(
            "No measured view has a bill of its own to fit rates to. What the bill does not cover is priced "
            "at default rates, which may be far too low. Set a view's `monthly_usd`, or `pricing.rates`."
        )
    return notes
