"""Numbers and lists of names as they read in a sentence."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from math import ceil
from typing import TypeVar

UNKNOWN = "unknown"
Key = TypeVar("Key")


def count(value: float | None) -> str:
    """Format a number in full: 726,301, or 4.33 where a small one has a fraction."""
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 else f"{Decimal(f'{value:.3g}'):f}"


def _scaled(value: float, suffixes: Sequence[str]) -> str:
    """Format a number to three figures, with a suffix for each power of a thousand."""
    value = float(f"{value:.3g}")
    for suffix in suffixes[:-1]:
        if abs(value) < 1000:
            return count(value) + suffix
        value /= 1000
    return count(value) + suffixes[-1]


def compact(value: float | None) -> str:
    """Format a count to three figures: 726k, 21.8M, 48.6bn. B is for bytes."""
    return UNKNOWN if value is None else _scaled(value, ("", "k", "M", "bn", "tn"))


def size(value: float | None) -> str:
    """Format bytes in powers of a thousand: 168 B, 6.74 kB."""
    return UNKNOWN if value is None else _scaled(value, (" B", " kB", " MB", " GB", " TB"))


def usd(value: float | None) -> str:
    """Format dollars, so that a small amount never reads as nothing."""
    if value is None:
        return UNKNOWN
    if 0 < value < 0.0005:
        return "<$0.001"
    amount = abs(value)
    digits = 0 if amount >= 100 else 3 if 0 < amount < 0.1 else 2
    return f"{'-' if value < 0 else ''}${amount:,.{digits}f}"


def rate(value: float | None) -> str:
    """Format dollars a unit, which may be a tiny fraction of a cent."""
    return UNKNOWN if value is None else f"${Decimal(f'{value:.4g}'):,f}"


def percent(share: float | None, digits: int = 0) -> str:
    """Format a share. A whole percentage never rounds to none or to all."""
    if share is None:
        return UNKNOWN
    if digits == 0 and 0 < share < 0.01:
        return "<1%"
    if digits == 0 and 0.99 < share < 1:
        return ">99%"
    return f"{share:z,.{digits}%}"


def percent_up(share: float) -> str:
    """Round a share up to a tenth of a percent, so that a margin set to it is wide enough."""
    return percent(ceil(share * 1000) / 1000, 1)


def points(value: float | None) -> str:
    """Format a score or a loss in the metric's unit, which may be of any size."""
    if value is None:
        return UNKNOWN
    return f"{value:z.4f}" if abs(value) < 10 else count(value)


def plural(number: int, noun: str) -> str:
    """Return a count with its noun: "1 view", "3 views"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(lines: Sequence[str], most: int, rest: str) -> list[str]:
    """Return the first `most` lines and then `rest`, with the number of the others in its braces.

    One line too many is shown, since counting it would take as much room.
    """
    return [*lines[:most], rest.format(f"{len(lines) - most:,}")] if len(lines) > most + 1 else [*lines]


def grouped(pairs: Iterable[tuple[Key, str]]) -> dict[Key, list[str]]:
    """Group names by what is said of them, in their order, so that it need be said only once."""
    groups: dict[Key, list[str]] = {}
    for key, name in pairs:
        groups.setdefault(key, []).append(name)
    return groups


def listing(names: Sequence[str], most: int = 6) -> str:
    """Join names as "a, b and c", with a count in place of those beyond `most`."""
    shown = first_few(names, most, "{} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def how_often(days: float) -> str:
    """Return a schedule in words, such as "every 7 days" or "every hour"."""
    number, unit = (round(days), "day") if days >= 1 else (round(days * 24), "hour")
    return f"every {plural(number, unit).removeprefix('1 ')}"
