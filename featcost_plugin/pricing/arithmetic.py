"""Arithmetic on figures that may be unknown, or only estimated."""

from collections.abc import Iterable
from math import prod

from featcost_plugin.result.cost import Basis


def weakest(*bases: Basis) -> Basis:
    """Return the least certain of these bases."""
    return max(bases, key=("measured", "estimated", "assumed").index)


def sum_or_unknown(amounts: Iterable[float | None]) -> float | None:
    """Sum the amounts, or return None if any is unknown."""
    parts = list(amounts)
    return None if None in parts else sum(part or 0 for part in parts)


def product(*factors: float | None) -> float | None:
    """Multiply the factors, or return None if any is unknown."""
    return None if None in factors else prod(factor or 0.0 for factor in factors)
