"""Read a FOCUS billing export as one month of charges in dollars."""

import json
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd

from featcost_plugin.config.costs import BillSettings
from featcost_plugin.dataset.labels.cells import TEXT, fold, parse_numbers, refuse_cells, trimmed_text
from featcost_plugin.dataset.labels.files import NoHeaderError, read_file, with_row_numbers
from featcost_plugin.dataset.labels.times import parse_times
from featcost_plugin.errors import FeatcostError
from featcost_plugin.result.cost import BillSummary

REQUIRED = ("BilledCost", "ChargePeriodStart", "ChargePeriodEnd")
WHOLE = 0.9  # A month that is covered this far is preferred to a later one that is not.
_FILES = re.compile(r"(?i)[^._~].*\.(csv|tsv|parquet|xlsx?)(\.\w+)?")
_TAG_COLUMNS = ("Tags", "x_Labels", "x_Tags", "x_ProjectLabels")  # Google has the last three.
_FIX = "Export it in the FOCUS format, and keep the names of its columns."
_HOURS = r"(?i)(\d+ )?(hours?|hrs?)"


def read_export(repo: Path, settings: BillSettings) -> tuple[pd.DataFrame, BillSummary]:
    """Read a bill's files, and return the charges of its latest whole month, or else its fullest.

    Each charge has the columns that `_read` gives, with `usd` scaled to a whole month. In the summary that
    comes with them, nothing is attributed yet. Raises if there is no bill, or it has no usage charges.
    """
    path = repo / settings.path
    files = sorted(file for file in path.rglob("*") if file.is_file() and _FILES.fullmatch(file.name))
    if not files and not path.is_file():
        raise FeatcostError(
            f"There is no CSV or Parquet bill at {path}. Check `pricing.bill`, which is relative to the repo."
        )
    rows = pd.concat([_read(file, settings) for file in files or [path]], ignore_index=True)
    metered = rows[rows["is_usage"] & ~rows["is_correction"]]
    if metered.empty:
        raise FeatcostError(f"The bill at {path} has no usage charges. Export a month, or a part of one.")
    covered = {month: _share_covered(part, month) for month, part in metered.groupby("month")}
    month = max(covered, key=lambda month: (min(covered[month], WHOLE), month))
    charges = rows[rows["month"] == month]
    # Each provider's export may stop on another day. What is charged once, or by the month, is whole already.
    shares = {
        name: _share_covered(part, month)
        for name, part in metered[metered["month"] == month].groupby("provider")
    }
    accrues = charges["is_usage"] & (charges["end"] - charges["start"] < pd.Timedelta(days=28))
    share = charges["provider"].map(shares).astype(float).where(accrues).fillna(1)
    months = ((charges["end"] - charges["start"]) / pd.Timedelta(days=30.4)).round().clip(lower=1)
    billed = float(charges["billed"].sum())
    monthly = charges.assign(usd=charges["usd"] / share / months)
    total = float(monthly["usd"].sum())
    return monthly, BillSummary(
        month=str(month),
        share_covered=covered[month],
        billed_usd=billed,
        other_months_usd=float(rows["billed"].sum()) - billed,
        monthly_usd=total,
        variable_usd=0,
        fixed_usd=0,
        unattributed_usd=total,
    )


def _share_covered(rows: pd.DataFrame, month: Any) -> float:
    """Return the share of the month from the first charge to the last, which month-long rows hide."""
    short = rows[rows["end"] - rows["start"] < pd.Timedelta(days=28)]
    days = short["start"].dt.floor("D").drop_duplicates().sort_values()
    if len(days) < 3 and len(short) < len(rows):
        return 1.0
    # Four weekly jobs cover four weeks, and a day with any charge is a whole day.
    step = days.diff().median() if len(days) >= 3 else pd.Timedelta(days=1)
    end = max(days.iloc[-1] + step, short["end"].max())
    return min(1.0, (end - days.iloc[0]) / pd.Timedelta(days=month.days_in_month))


def _read(path: Path, settings: BillSettings) -> pd.DataFrame:
    """Read one file of a bill into a row for each charge, in dollars.

    Raises if a required column is missing.
    """
    try:
        raw = read_file(path, [*REQUIRED, "Billed Cost", "Charge Period Start"], "bill")
    except NoHeaderError:
        raise FeatcostError(f"The bill {path} has no header with {', '.join(REQUIRED)}. {_FIX}") from None
    raw = with_row_numbers(raw, path)
    spellings = {fold(name).replace("_", ""): n for n, name in reversed(list(enumerate(raw.columns)))}
    if missing := [name for name in REQUIRED if name.lower() not in spellings]:
        raise FeatcostError(f"The bill {path} has no column {', '.join(missing)}. {_FIX}")

    def column(name: str) -> pd.Series:
        n = spellings.get(name.lower().replace("_", ""))
        return pd.Series(None, raw.index, TEXT, name) if n is None else raw.iloc[:, n].rename(name)

    def text(name: str) -> pd.Series:
        return trimmed_text(column(name)).fillna("")

    # A spreadsheet adds empty rows, and perhaps one with a total.
    identifying = text("ChargePeriodStart") + text("ChargePeriodEnd") + text("ChargeCategory")
    raw = raw[~identifying.str.fullmatch(r"(?i)((grand )?total:?)?")]
    start, end = (parse_times(column(name), settings.timestamp_format) for name in REQUIRED[1:])
    billed = _money(column("BilledCost"), settings.decimal)
    for name, parsed in zip(REQUIRED, (billed, start, end), strict=True):
        refuse_cells(column(name), parsed.isna(), "every charge needs one.")
    refuse_cells(column("ChargePeriodEnd"), end < start, "that is before its ChargePeriodStart.")

    currency = text("BillingCurrency").str.upper().replace("", "USD")
    rate = currency.map({"USD": 1.0} | {name.upper(): usd for name, usd in settings.usd_per.items()})
    refuse_cells(
        currency, rate.isna(), "give its worth in dollars, as in `bill: {path: ..., usd_per: {EUR: 1.1}}`."
    )
    # What is prepaid is billed as one purchase. EffectiveCost spreads that over the usage that it covers.
    # Some exports fill it with 0 where nothing is prepaid, which the standard allows only for the purchase.
    effective = _money(column("EffectiveCost"), settings.decimal)
    may_be_zero = (text("ChargeCategory").str.lower() == "purchase") | (text("CommitmentDiscountId") != "")
    spread = effective.where((effective != 0) | may_be_zero)
    tags = [_tag_values(column(name), settings.tag) for name in _TAG_COLUMNS]
    return pd.DataFrame(
        {
            "billed": billed * rate,
            "usd": spread.fillna(billed) * rate,
            "start": start,
            "end": end,
            "month": start.dt.tz_localize(None).dt.to_period("M"),
            "provider": text("ProviderName") + text("ServiceProviderName"),
            "tag": reduce(lambda first, second: first.mask(first == "", second), tags),
            "name": text("ResourceName"),
            "id": text("ResourceId"),
            "service": text("ServiceName"),
            "is_usage": text("ChargeCategory").str.lower().isin(["usage", ""]),
            "is_correction": (text("ChargeClass").str.lower() == "correction").astype(bool),
            "is_hourly": text("PricingUnit").str.fullmatch(_HOURS).astype(bool),
        }
    )


def _money(column: pd.Series, decimal: str | None) -> pd.Series:
    """Parse amounts, to which a spreadsheet may have added a currency's sign, or brackets for a credit."""
    if column.dtype == TEXT:
        column = column.str.replace(r"\s*(US\$|[$€£¥]|USD|EUR|GBP)\s*", "", regex=True)
        column = column.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
    amounts = parse_numbers(column, decimal)
    refuse_cells(column, amounts.abs() == float("inf"), "that is no amount of money.")
    return amounts


def _key_and_value(record: Mapping[str, Any]) -> tuple[str, Any]:
    """Return the `key` and the `value` of a tag's record, in whatever letter case it names them."""
    fields = {name.lower(): value for name, value in record.items()}
    return fields["key"], fields["value"]


def _tag_values(tags: pd.Series, key: str) -> pd.Series:
    """Return each charge's value for this tag, or an empty string."""

    def value(cell: Any) -> str | None:
        """Return the tag's value in one cell of tags: "" if it is absent, and None if the cell is damaged."""
        try:
            pairs = json.loads(cell) if isinstance(cell, str) else cell
            if isinstance(pairs, Mapping):  # BigQuery saves a list of records under its column's name.
                pairs = pairs.get(tags.name, pairs.items())
            # Parquet has a map, or a list of records. AWS puts `user:` before the keys that users chose.
            pairs = [_key_and_value(pair) if isinstance(pair, Mapping) else pair for pair in pairs]
            return next(
                (str(v or "") for k, v in pairs if fold(re.split("[:/]", k)[-1]) == fold(key) or k == key), ""
            )
        except (ValueError, TypeError, KeyError):
            return None

    cells = (trimmed_text(tags) if pd.api.types.infer_dtype(tags) == "string" else tags).dropna()
    values = cells.map({cell: value(cell) for cell in cells.unique()} if cells.dtype == TEXT else value)
    refuse_cells(cells, values.isna(), 'tags are a JSON object, such as {"feature_view": "name"}.')
    return values.astype(object).reindex(tags.index, fill_value="")
