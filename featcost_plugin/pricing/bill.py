"""Attribute a bill's charges: by a tag, by a pattern on the resource's name, or to a shared resource."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from featcost_plugin.config.costs import BillSettings, SharedResource
from featcost_plugin.dataset.labels.cells import fold
from featcost_plugin.errors import FeatcostError, suggest
from featcost_plugin.pricing.focus import read_export
from featcost_plugin.result.cost import BillSummary

LISTED = 5  # How many unattributed services are named.


class BilledAmount(NamedTuple):
    """Dollars a month."""

    variable: float
    fixed: float = 0
    """Purchases, taxes and credits, or capacity that is paid for whether it is used or not."""

    def after_credits(self) -> "BilledAmount":
        """Return the same total with credits taken off the variable part: nobody saves more than they pay."""
        variable = max(self.variable + min(self.fixed, 0), 0)
        return BilledAmount(variable, self.variable + self.fixed - variable)


class Bill(NamedTuple):
    views: Mapping[str, BilledAmount]
    shared: Sequence[tuple[SharedResource, BilledAmount]]
    summary: BillSummary
    """The bill's totals, in which everything is unattributed until the views are priced."""


def read_bill(
    repo: Path, settings: BillSettings, views: Collection[str], retired: Collection[str] = ()
) -> Bill:
    """Read a bill, and attribute each charge by the first that it matches: tag, `resources`, `shared`.

    `retired` names views that may be gone. Their charges are unattributed, but are still followed.

    Raises if `resources` names an unknown view.
    """
    rows, summary = read_export(repo, settings)
    # Google's labels are in lower case.
    folded = {fold(name): name for name in (*retired, *views)}
    view = rows["tag"].map({tag: tag if tag in views else folded.get(fold(tag)) for tag in set(rows["tag"])})
    unknown = sorted(set(rows["tag"][view.isna()]) - {""})
    for pattern, name in settings.resources.items():
        if name not in views and name not in retired:
            raise FeatcostError(f"pricing.bill.resources: there is no view '{name}'. {suggest(name, views)}")
        view = view.mask(view.isna() & _matches(rows, pattern), name)
    owner = rows["tag"].mask(view.notna(), view).where(lambda names: names != "")
    unknown = sorted({*unknown, *view.dropna()}.difference(views))
    view = view.where(view.isin(list(views)))
    amounts = {str(name): _amount(part, part["is_usage"]) for name, part in rows.groupby(view)}

    shared, rest = [], rows[view.isna()]
    for resource in settings.shared:
        matched = _matches(rest, resource.resource)
        part, rest = rest[matched], rest[~matched]
        is_fixed = part["is_hourly"] if resource.fixed is None else pd.Series(resource.fixed, part.index)
        shared.append((resource, _amount(part, part["is_usage"] & ~is_fixed)))

    by_service = rest.groupby(rest["service"].replace("", "(no service)"))["usd"].sum()
    details = {
        "largest_unattributed": by_service.sort_values(key=abs, ascending=False).head(LISTED).to_dict(),
        "unknown_views": unknown,
        "ongoing_usd": _ongoing(rows[rows["is_usage"] & ~rows["is_correction"]], owner),
        "unknown_resources": {name: _dearest(rows[owner == name]) for name in unknown},
    }
    return Bill(amounts, shared, summary.model_copy(update=details))


def _ongoing(usage: pd.DataFrame, owner: pd.Series) -> dict[str, float]:
    """Return each owner's dollars on the bill, or 0 if its charges have stopped.

    They have if the export goes on after them for longer than any pause between them.
    """
    ongoing = {}
    for name, charges in usage.groupby(owner):
        paid = charges[charges["usd"] > 0]
        gaps = paid["start"].dt.floor("D").drop_duplicates().sort_values().diff().dropna()
        pause = max([pd.Timedelta(days=1), *gaps])
        is_ongoing = len(paid) and usage["end"].max() - paid["end"].max() <= pause
        ongoing[str(name)] = float(charges["usd"].sum()) if is_ongoing else 0.0
    return ongoing


def _dearest(charges: pd.DataFrame) -> list[str]:
    """Name the resources of these charges, dearest first."""
    names = charges["name"].mask(charges["name"] == "", charges["id"])
    dearest = charges["usd"].groupby(names).sum().nlargest(LISTED)
    return [str(name) for name in dearest.index if name]


def _matches(rows: pd.DataFrame, pattern: str) -> pd.Series:
    """Return whether each charge's resource name or id matches the pattern."""
    regex = f"(?i){translate(pattern)}"
    matches = [rows[field].astype(object).str.match(regex) & (rows[field] != "") for field in ("name", "id")]
    return (matches[0] | matches[1]).astype(bool)


def _amount(rows: pd.DataFrame, is_variable: pd.Series) -> BilledAmount:
    """Sum these charges' dollars into a variable part and a fixed part."""
    return BilledAmount(float(rows["usd"][is_variable].sum()), float(rows["usd"][~is_variable].sum()))
