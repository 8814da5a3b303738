"""The increase in a score's error variance due to unmodelled correlations between item residuals."""

import numpy as np

# 90% intervals that ignore 25% more error variance cover 86%. Fitted loadings move toward a cluster and hide part of
# it, so the estimate below is at most about half of the real increase in simulations, and the limit is halved.
FAIL_INFLATION = 0.125


def estimate_error_inflation(excess: np.ndarray, expected_correlation: float) -> float:
    """Return the proportional increase for a score that weights the items equally. `excess` has a zero diagonal.

    If k of n items share a correlation r, the variance of the mean error rises by k (k - 1) r / n. Fitted scores and
    loadings absorb any part a[i] + a[j] of the correlations, so r is estimated by a contrast that is free of it: the
    mean within the cluster, plus that within the other items, minus twice that between them. Each split along the
    leading eigenvector is tried, and the smaller side is taken as the cluster.
    """
    n = len(excess)
    order = np.argsort(np.linalg.eigh(excess)[1][:, -1])
    sums = excess[np.ix_(order, order)].cumsum(0).cumsum(1)
    k = np.arange(2, n - 1)
    first, between = sums[k - 1, k - 1], sums[k - 1, -1] - sums[k - 1, k - 1]
    second, size = sums[-1, -1] - first - 2 * between, np.minimum(k, n - k)
    r = first / (k * (k - 1)) + second / ((n - k) * (n - k - 1)) - 2 * between / (k * (n - k))
    # The second term is the correlation common to all items, for models that cannot absorb it.
    inflation = max((size * (size - 1) * r / n).max(initial=0.0), sums[-1, -1] / n)
    return float(inflation / (1 + (n - 1) * max(expected_correlation, 0.0)))
