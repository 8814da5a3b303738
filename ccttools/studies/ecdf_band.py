"""A simultaneous confidence band for the empirical CDF of uniform values (Säilynoja, Bürkner and Vehtari 2022)."""

from functools import cache

import numpy as np
from scipy.stats import binom

MAX_INTERVAL_COUNT, SIMULATION_COUNT = 100, 10_000


@cache
def compute_ecdf_band(sample_size: int, probability: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (grid, lower, upper), which contain a uniform sample's ECDF at all grid points with `probability`."""
    grid = np.linspace(0, 1, min(sample_size, MAX_INTERVAL_COUNT) + 1)
    counts = np.random.default_rng(0).multinomial(sample_size, np.diff(grid), SIMULATION_COUNT).cumsum(axis=1)
    # The pointwise tail probability is the quantile of each simulated ECDF's smallest one.
    tails = np.minimum(binom.cdf(counts, sample_size, grid[1:]), binom.sf(counts - 1, sample_size, grid[1:]))
    tail = np.quantile(tails.min(axis=1), 1 - probability)
    return grid, binom.ppf(tail, sample_size, grid) / sample_size, binom.isf(tail, sample_size, grid) / sample_size
