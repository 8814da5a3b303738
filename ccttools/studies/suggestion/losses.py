"""The expected loss of each goal, once further ratings have explained a proportion of the variance of the points."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

# Maps scoring units, and the explained proportion by unit, construct and candidate, to a loss of the same shape.
type Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]

MIN_VARIANCE = 1e-12


def build_variance_loss(points: np.ndarray, weights: np.ndarray | float = 1.0) -> Loss:
    """Return the posterior variance of `points`, which are by draw, unit and construct, times `weights`."""
    variance = weights * points.var(0)
    return lambda units, explained: variance[units, :, None] * (1 - explained)


def build_classification_loss(points: np.ndarray, cutoffs: np.ndarray) -> Loss:
    """Return the expected number of `cutoffs` whose more probable side is the wrong one.

    For a normal posterior z SDs from a cutoff, that is 2 T(z, sqrt(1 / explained - 1)), with Owen's T function.
    """
    distances = np.stack([_compute_distance(points, cutoff) for cutoff in cutoffs])

    def compute_loss(units: np.ndarray, explained: np.ndarray) -> np.ndarray:
        slope = np.sqrt(1 / np.clip(explained, 1e-300, 1) - 1)
        return 2 * owens_t(distances[:, units, :, None], slope).sum(0)

    return compute_loss


def build_ranking_loss(points: np.ndarray, group: np.ndarray) -> Loss:
    """Return, to first order, the sum over pairs of groups of the variance of "a's mean exceeds b's".

    `group` holds each unit's group, or -1. Explaining a small variance v of a difference that lies z SDs from 0
    lowers that of its sign's indicator by v * normal_pdf(z)^2 / variance(difference).
    """
    sizes = np.bincount(group[group >= 0])
    members = np.argsort(group, kind="stable")[(group < 0).sum() :]
    weights = np.zeros((sizes.size + 1, points.shape[2]))  # the last row is for units without a group
    for construct in range(points.shape[2]):
        means = np.add.reduceat(points[:, members, construct], sizes.cumsum() - sizes, axis=1, dtype=float) / sizes
        center = means.mean(0)
        means -= center
        variances = means.var(0)
        # In blocks, because all pairs of many groups do not fit in memory.
        for block in np.array_split(np.arange(sizes.size), -(-(sizes.size**2) // 2**20)):
            variance = variances[block, None] + variances - 2 * means[:, block].T @ means / len(means)
            variance = np.maximum(variance, MIN_VARIANCE)
            sensitivity = np.exp(-((center[block, None] - center) ** 2) / variance) / (2 * np.pi * variance)
            sensitivity[np.arange(block.size), block] = 0
            weights[block, construct] = sensitivity.sum(1) / sizes[block] ** 2
    # Where every order is certain, the weights underflow, and the floor leaves the goal of precise scores.
    return build_variance_loss(points, np.maximum(weights[group], 1e-100))


def _compute_distance(points: np.ndarray, cutoff: float) -> np.ndarray:
    """Return the z for which a normal posterior has the draws' probability of the less probable side of `cutoff`."""
    passes = (points >= cutoff).sum(0)
    normal_tail = ndtr(-np.abs(points.mean(0, dtype=float) - cutoff) / np.sqrt(points.var(0) + MIN_VARIANCE))
    # The normal tail counts as one more draw, which orders the units that have no draw on the other side.
    return -ndtri((np.minimum(passes, len(points) - passes) + normal_tail) / (len(points) + 1))
