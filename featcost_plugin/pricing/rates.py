"""Dollars a unit: the default card, mostly AWS's list prices, and rates fitted to real bills."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from featcost_plugin.result.cost import RateFit

EVENT_BYTES = 100  # Assumed, wherever a rate or a size needs the width of a raw event.

SCAN, SCAN_BYTES, STREAM = "scan_per_million_rows", "scan_per_tb", "stream_per_million_events"
STATE, STORAGE = "state_per_gb_month", "storage_per_gb_month"
WRITE, READ = "write_per_million", "read_per_million"
SLOT_HOUR, CREDIT = "per_slot_hour", "per_credit"
PER_VIEW, PER_RUN = "per_view_month", "per_run"  # Only a fit gives these two.


class Unit(NamedTuple):
    name: str
    size: float
    """How many rows, bytes or requests make one unit."""
    usd: float


# Scans are Athena's (athena.guide/articles/athena-basics-pricing-model, 2020-10-15). DynamoDB on demand, in
# US East, stands in for every online store but Redis: writes from airbyte.com/data-engineering-resources/
# dynamodb-pricing (2025-07-21), storage from aws.amazon.com/dynamodb/pricing. The rest are assumed.
UNITS = {
    SCAN: Unit("million rows", 1e6, 5 * EVENT_BYTES / 1e6),
    SCAN_BYTES: Unit("TB", 1e12, 5),
    STREAM: Unit("million events", 1e6, 0.006),  # A core at $0.11 an hour, for 5,000 events a second
    STATE: Unit("GB-months", 1e9, 0.10),
    WRITE: Unit("million 1 KB writes", 1e6, 0.625),
    READ: Unit("million 4 KB reads", 1e6, 0.125),  # A fifth of a write
    STORAGE: Unit("GB-months", 1e9, 0.25),
    SLOT_HOUR: Unit("slot hours", 1, 0.06),  # BigQuery's Enterprise edition
    CREDIT: Unit("credits", 1, 3),  # Snowflake's Enterprise edition
    PER_VIEW: Unit("month", 1, 0),
    PER_RUN: Unit("runs", 1, 0),
}
METER_RATES = {"bytes": SCAN_BYTES, "slot_hours": SLOT_HOUR, "credits": CREDIT}
BIGQUERY_ON_DEMAND = {SCAN_BYTES: 6.25 * 1e12 / 2**40}
# ElastiCache Serverless (gomomento.com/blog/a-look-into-elasticache-serverless-pricing, 2024-02-21)
_REDIS = {WRITE: 0.0034, READ: 0.0034, STORAGE: 90.0}

NOISE = 0.1  # How far a view's bill is expected to be from its price, in logs...
SPREAD = 2.0  # ...and one rate from the multiple of the default card that the others are at.
BASE_SHARE = 0.05  # What the smallest view is expected to pay for merely existing, until bills show more.
FOLDS = 8

Use = Mapping[str, float]
"""A view's month, in the units of each rate."""


def default_rates(online_store: str) -> dict[str, float]:
    """Return the default price of each unit, for this type of online store."""
    return {name: unit.usd for name, unit in UNITS.items()} | (_REDIS if online_store == "redis" else {})


def cost_of(use: Use, rates: Mapping[str, float]) -> float:
    """Return the dollars that a month's use costs at these rates."""
    return sum(quantity * rates[name] for name, quantity in use.items())


def fit_rates(
    card: Mapping[str, float], given: Mapping[str, float], bills: Sequence[tuple[Use, float]]
) -> RateFit:
    """Fit rates to the views that have a bill, and measure the error on views left out of the fit."""
    errors = [
        abs(cost_of(use, rates) / usd - 1)
        for fold in range(min(FOLDS, len(bills)) if len(bills) >= 3 else 0)
        for rates in [_fit(card, given, [bill for n, bill in enumerate(bills) if n % FOLDS != fold])]
        for use, usd in bills[fold::FOLDS]
    ]
    return RateFit(
        views=len(bills),
        rates=_fit(card, given, bills),
        median_error=float(np.median(errors)) if errors else None,
        worst_error=max(errors, default=None),
    )


def _fit(
    card: Mapping[str, float], given: Mapping[str, float], bills: Sequence[tuple[Use, float]]
) -> dict[str, float]:
    """Fit the rates by robust least squares on log dollars, each as a multiple of its default.

    The multiples are drawn toward a common one. So a single bill scales the whole card, more bills tell the
    rates apart, and a rate that no billed view pays moves with the rest.
    """
    from scipy.optimize import least_squares, nnls  # Slow to import, and many repos have no bill.

    base = BASE_SHARE * (min(cost_of(use, card) for use, _ in bills) or 1)
    runs = {use.get(PER_RUN, 0) for use, _ in bills} - {0}
    # Where all run equally often, nothing shows that fewer runs would cost less.
    prior = {**card, PER_VIEW: base, PER_RUN: base / max(runs) if runs and max(runs) > 2 * min(runs) else 0}
    names = [name for name in prior if name not in given and prior[name]]
    usd = np.array([usd for _, usd in bills])
    known = np.array([sum(use.get(name, 0) * rate for name, rate in given.items()) for use, _ in bills]) / usd
    parts = np.array([[use.get(name, 0) * prior[name] for name in names] for use, _ in bills]) / usd[:, None]

    def residuals(logs: np.ndarray) -> np.ndarray:
        priced = known + parts @ np.exp(logs[1:].clip(max=100))
        return np.r_[np.log(priced + 1e-12) / NOISE, (logs[1:] - logs[0]) / SPREAD]

    # A rate that starts far too low has no slope to climb, so a plain linear fit gives a second start.
    common = 1 / (np.median(parts.sum(axis=1)) or 1)
    sizes = parts.max(axis=0)
    linear = nnls(parts / np.where(sizes, sizes, 1), (1 - known).clip(0))[0]
    multiples = np.where(sizes, linear.clip(0.01) / np.where(sizes, sizes, 1), common)
    starts = np.log([np.full(len(names) + 1, common), np.r_[common, multiples]])
    best = min(
        (least_squares(residuals, start, loss="soft_l1") for start in starts), key=lambda fit: fit.cost
    )
    # Six figures, so that the solver's last digits do not differ from one machine to the next.
    fitted = {
        name: float(f"{prior[name] * np.exp(log):.6g}") for name, log in zip(names, best.x[1:], strict=True)
    }
    return {**prior, **fitted, **given}
