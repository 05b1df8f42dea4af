"""Sums over held-out rows, under many reweightings at once: the draws of a bootstrap over entities."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse

DRAWS = 400
FEW_DRAWS = 80  # for figures that bound nothing
# Entities are dealt into this many clusters, which are resampled in their place. The clusters are as
# independent as the entities, and the draws take the same memory for a million entities as for a thousand.
CLUSTERS = 2048


@cache
def draw_weights(draws: int = DRAWS) -> np.ndarray:
    """Return the bootstrap's weights as clusters × draws, where draw 0 is the data as seen.

    They are the same for every model, so that comparisons are paired.

    Exponential weights (Rubin, "The Bayesian bootstrap", 1981) never leave a period without positives.
    """
    weights = np.random.default_rng(2_000).exponential(size=(CLUSTERS, 1 + DRAWS))
    weights[:, 0] = 1
    return np.ascontiguousarray(weights[:, : 1 + draws])  # SciPy would copy a slice for every product.


@dataclass(frozen=True)
class Tally:
    """What a metric knows of the rows besides their labels and predictions."""

    weight: np.ndarray
    cluster: np.ndarray
    draws: np.ndarray | None = None  # clusters × draws. Without them, only the data as seen.
    group: np.ndarray | None = None
    periods: float = 1  # how many whole periods' worth of rows these are

    def by_bin(self, bins: np.ndarray, count: int, values: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the weighted sum of `values` in each of `count` bins, as bins × draws."""
        amounts = self.weight * values
        if self.draws is None:
            return np.bincount(bins, amounts, count)[:, None]
        nonzero = amounts != 0
        shape = (count, len(self.draws))
        return (
            sparse.coo_array((amounts[nonzero], (bins[nonzero], self.cluster[nonzero])), shape) @ self.draws
        )

    def total(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the weighted sum of `values` at each draw."""
        amounts = self.weight * values
        if self.draws is None:
            return amounts.sum(keepdims=True)
        # Not BLAS's product, whose last digits would depend on the number of threads.
        return np.einsum("c,cd->d", np.bincount(self.cluster, amounts, len(self.draws)), self.draws)

    @cached_property
    def total_weight(self) -> np.ndarray:
        """The sum of the rows' weights at each draw."""
        return self.total()

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of `values` at each draw."""
        return self.total(values) / self.total_weight
