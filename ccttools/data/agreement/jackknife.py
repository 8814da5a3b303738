"""Totals without each group of clusters in turn, and the confidence interval that follows from them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

# With more clusters, they are deleted in groups. That bounds the work, and adds 3% of noise to a standard error.
MAX_GROUP_COUNT = 500
GROUPING_SEED = 0


@dataclass(frozen=True)
class Jackknife:
    """`group` holds each unit's group. The first axis of a total is the replicate, and replicate 0 has all units."""

    group: np.ndarray
    group_count: int

    @classmethod
    def from_clusters(cls, cluster: np.ndarray) -> "Jackknife":
        """Group the units by their `cluster` index."""
        clusters, index = np.unique(cluster, return_inverse=True)
        # Shuffled, because the order of the labels may be periodic.
        groups = np.random.default_rng(GROUPING_SEED).permutation(clusters.size) % MAX_GROUP_COUNT
        return cls(groups[index], min(clusters.size, MAX_GROUP_COUNT))

    def sum_units(self, values: np.ndarray) -> np.ndarray:
        """Return the sum over the first axis of `values`, which is the unit, for each replicate."""
        units = np.arange(self.group.size)
        membership = csr_array((np.ones(units.size), (self.group, units)), (self.group_count, units.size))
        return _delete_each_group(membership @ values)

    def sum_outer_products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return `left.T @ right` for each replicate. Both have a row per unit."""
        (unit, column), width = np.nonzero(left), left.shape[1]
        shape = (self.group_count * width, len(left))
        by_group = csr_array((left[unit, column], (self.group[unit] * width + column, unit)), shape) @ right
        return _delete_each_group(by_group.reshape(self.group_count, width, -1))


def compute_standard_error(replicates: np.ndarray) -> float:
    """Return the jackknife standard error of `replicates[0]`, which is NaN if any replicate is."""
    return float(np.sqrt((replicates.size - 2) * replicates[1:].var()))


def compute_interval(replicates: np.ndarray, minimum: float, ci_prob: float) -> tuple[float, float]:
    """Return a t interval for `replicates[0]`, on the log-odds scale of the range from `minimum` to 1.

    For a correlation, that is Fisher's z. Both bounds are NaN if the standard error is 0 or undefined.
    """
    value, error = replicates[0], compute_standard_error(replicates)
    if not error > 1e-9 or not value < 1:
        return np.nan, np.nan
    margin = np.array([-1, 1]) * stdtrit(replicates.size - 2, (1 + ci_prob) / 2) * error
    # Unequal numbers of ratings allow an estimate near or below `minimum`, where the transform is singular.
    minimum = min(minimum, value - margin[1])
    log_odds = np.log((value - minimum) / (1 - value)) + margin * (1 / (value - minimum) + 1 / (1 - value))
    lower, upper = minimum + (1 - minimum) * (1 + np.tanh(log_odds / 2)) / 2
    return float(lower), float(upper)


def _delete_each_group(by_group: np.ndarray) -> np.ndarray:
    total = by_group.sum(0, keepdims=True)
    return np.concatenate([total, total - by_group])
