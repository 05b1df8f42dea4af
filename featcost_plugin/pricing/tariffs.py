"""What each view pays for a unit of its work: by its own bill, by rates fitted to others', or the card."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from featcost_plugin.config.costs import SharedResource
from featcost_plugin.pricing.arithmetic import weakest
from featcost_plugin.pricing.bill import Bill, BilledAmount
from featcost_plugin.pricing.lines import Line
from featcost_plugin.pricing.rates import (
    PER_RUN,
    PER_VIEW,
    READ,
    SCAN,
    SCAN_BYTES,
    STORAGE,
    STREAM,
    UNITS,
    WRITE,
    Use,
    cost_of,
    fit_rates,
)
from featcost_plugin.pricing.work import ViewWorkload
from featcost_plugin.result.cost import Basis, BillSummary, CostModel, RateFit, Stops

# What a shared resource can be split by -> the rates of the lines that measure it.
_MEASURES = {
    "rows": (SCAN, SCAN_BYTES, STREAM),
    "writes": (WRITE,),
    "reads": (READ,),
    "storage": (STORAGE,),
}


@dataclass
class Tariff:
    """The rates and the flat charges that one view pays."""

    rates: Mapping[str, float]
    bases: Mapping[str, Basis]
    """Where each rate that is no default comes from. A priced line is no better founded than its rate."""
    is_billed: bool = False
    shared: list[tuple[SharedResource, float]] = field(default_factory=list)
    """The shared resources that the view uses, each with its dollars for a row, write, read or byte."""
    flat: list[Line] = field(default_factory=list)
    """Charges that no quantity explains."""
    is_flat: bool = False
    """Whether the flat charges are all that it pays, since the view's work could not be measured."""

    def share(self, resource: SharedResource, usd: float) -> None:
        """Charge this view `usd` a unit for a shared resource, in place of the default rate for that use."""
        self.shared += [(resource, usd)] if usd else []
        if not self.is_billed:
            defaults = [name for name in _MEASURES[resource.by] if name not in self.bases]
            self.rates = {**self.rates, **dict.fromkeys(defaults, 0.0)}

    def price(self, work: ViewWorkload, model: CostModel, lines: Sequence[Line]) -> list[Line]:
        """Put a price on each of a view's lines, and add its shared and flat charges."""
        base = [line for line in _base(work, model) if self.rates[line.rate or ""]]
        metered = [] if self.is_flat else [*lines, *base]
        priced = [
            replace(
                line,
                usd_per_unit=self.rates.get(line.rate or ""),
                basis=weakest(line.basis, self.bases.get(line.rate or "", "assumed")),
                pool=None if self.is_billed and not line.job else line.pool,  # Its own bill goes with it.
                stops=self._stops(work, line),
            )
            for line in metered
        ]
        for resource, usd in self.shared:
            priced += [
                replace(
                    line,
                    item=f"{line.item}, on {resource.resource}",
                    pool=line.pool and (line.pool, resource.resource),
                    usd_per_unit=usd * UNITS[line.rate or ""].size,
                )
                for line in _measuring(resource, lines)
            ]
        return priced + self.flat

    def _stops(self, work: ViewWorkload, line: Line) -> Stops:
        """Return the step of a retirement that ends this charge, if any does.

        A view's own bill may be for an upstream job that has to stay.
        """
        is_for_upstream_job = self.is_billed and line.stops == "materialization" and work.is_upstream_unpriced
        return "never" if is_for_upstream_job and work.upstream_stops == "never" else line.stops


class Tariffs(NamedTuple):
    """Every view's tariff, with the bill and the fit that they come from."""

    views: Mapping[str, Tariff]
    fit: RateFit | None
    bill: BillSummary | None
    unbilled: Tariff
    shared: Sequence[tuple[SharedResource, float]] = ()
    """Each shared resource's dollars a unit. With `unbilled`, they price a view that does not exist yet."""

    def _of_new_view(self, name: str) -> Tariff:
        """Return the tariff of a view with no bill: the common rates, and the shared resources it matches."""
        tariff = Tariff(self.unbilled.rates, self.unbilled.bases)
        for resource, usd in self.shared:
            if _uses(name, resource):
                tariff.share(resource, usd)
        return tariff

    def variable(self, names: Iterable[str]) -> "Tariffs":
        """Return the tariffs of these views, new ones included, without their fixed charges."""
        views = {}
        for name in names:
            tariff = self.views.get(name) or self._of_new_view(name)
            views[name] = replace(tariff, flat=[line for line in tariff.flat if line.stops != "never"])
        return self._replace(views=views)


def make_tariffs(
    works: Mapping[str, ViewWorkload],
    lines: Mapping[str, Sequence[Line]],
    card: Mapping[str, float],
    given: Mapping[str, float],
    bill: Bill | None,
) -> Tariffs:
    """Work out each view's tariff from the bills, the `given` rates and the default `card`.

    `lines` are each view's as it really runs.
    """
    declared = {name: work.settings.monthly_usd for name, work in works.items()}
    billed = {name: BilledAmount(usd) for name, usd in declared.items() if usd is not None}
    billed |= bill.views if bill else {}
    uses = {name: _use([*lines[name], *_base(work, work.native_model)]) for name, work in works.items()}
    known = [
        (use, charged.variable)
        for name, charged in billed.items()
        if charged.variable > 0 and (use := uses[name])
    ]
    fit = fit_rates(card, given, known) if known else None
    bases: dict[str, Basis] = dict.fromkeys(card, "estimated") if fit else dict.fromkeys(given, "measured")
    unbilled = Tariff(fit.rates if fit else {**card, **given}, bases)
    tariffs = Tariffs({name: Tariff(unbilled.rates, bases) for name in works}, fit, None, unbilled)
    for name, amount in billed.items():
        _scale_to_bill(tariffs.views[name], works[name], uses[name], *amount.after_credits())
    return _split_shared(bill, tariffs, lines) if bill else tariffs


def _split_shared(bill: Bill, tariffs: Tariffs, lines: Mapping[str, Sequence[Line]]) -> Tariffs:
    """Add each shared resource to its users' tariffs, and return them with the bill's updated summary."""
    attributed = [amount.after_credits() for amount in bill.views.values()]
    unattributed, shared = dict(bill.summary.largest_unattributed), []
    for resource, amount in bill.shared:
        users = {
            name: sum((line.quantity or 0) * line.part for line in _measuring(resource, lines[name]))
            for name in tariffs.views
            if _uses(name, resource)
        }
        if not (whole := sum(users.values())) or not any(amount):
            unattributed[resource.resource] = sum(amount)
            continue
        net = amount.after_credits()
        attributed.append(net)
        shared.append((resource, net.variable / whole))
        for name, used in users.items():
            tariff = tariffs.views[name]
            tariff.share(resource, net.variable / whole)
            tariff.flat += _flat(f"its share of {resource.resource}", net.fixed * used / whole, "never")
    variable, fixed = sum(part.variable for part in attributed), sum(part.fixed for part in attributed)
    summary = {
        "variable_usd": variable,
        "fixed_usd": fixed,
        "unattributed_usd": round(bill.summary.monthly_usd - variable - fixed, 9),
        "largest_unattributed": unattributed,
    }
    return tariffs._replace(bill=bill.summary.model_copy(update=summary), shared=shared)


def _uses(view: str, resource: SharedResource) -> bool:
    """Return whether a view's name matches one of a shared resource's patterns."""
    return any(fnmatchcase(view, pattern) for pattern in resource.views)


def _scale_to_bill(
    tariff: Tariff, work: ViewWorkload, use: Use | None, variable: float, fixed: float
) -> None:
    """Make the view cost exactly its bill: by scaling its rates or, with no measured use, as one charge."""
    tariff.is_billed = True
    if use and (priced := cost_of(use, tariff.rates)):
        tariff.rates = {name: rate * variable / priced for name, rate in tariff.rates.items()}
    else:
        tariff.is_flat = True
        tariff.flat += [
            replace(line, shares=work.scan_shares)
            for line in _flat("its own bill", variable, _job_stops(work))
        ]
    tariff.flat += _flat("its purchases, taxes and credits", fixed, "never")


def _flat(item: str, usd: float, stops: Stops) -> list[Line]:
    """Return a line for a flat charge on one view, or no line if the charge is zero."""
    return [Line(item, 1, PER_VIEW, "measured", stops, usd_per_unit=usd)] if abs(usd) > 1e-9 else []


def _job_stops(work: ViewWorkload) -> Stops:
    """Return what has to stop for the charges of a view's job to end: the job upstream, or Feast's."""
    if work.settings.reads or work.jobs_upstream:
        return work.upstream_stops
    return "upstream" if work.native_model == "streaming" else "materialization"


def _base(work: ViewWorkload, model: CostModel) -> list[Line]:
    """Return the lines for what a job costs however little it reads."""
    month = Line("base charge", 1, PER_VIEW, "estimated", _job_stops(work))
    runs = replace(month, item="starting each run", quantity=work.runs, rate=PER_RUN)
    if not work.is_computed:
        return []
    return [month, runs] if model == "batch" else [month]


def _use(lines: Sequence[Line]) -> Use | None:
    """Return the units of each rate that these lines take, or None if a quantity is unknown."""
    use: Counter[str] = Counter()
    for line in lines:
        if line.quantity is None or not line.rate:
            return None
        use.update({line.rate: line.quantity * line.part / UNITS[line.rate].size})
    return +use


def _measuring(resource: SharedResource, lines: Sequence[Line]) -> list[Line]:
    """Return the lines whose quantities set a view's share of a shared resource's bill."""
    measuring = [line for line in lines if line.rate in _MEASURES[resource.by]]
    if resource.by == "rows":
        measuring = [replace(line, quantity=line.rows, rate=SCAN) for line in measuring if line.counts_rows]
    return [line for line in measuring if line.quantity is not None]
