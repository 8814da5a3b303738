"""Error inflation and leave-one-out weights, compared with closed forms."""

import numpy as np
import pytest
from scipy import stats

from ccttools.checks.error_inflation import estimate_error_inflation
from ccttools.posterior.importance_resampling import compute_loo_weights


@pytest.mark.parametrize(("item_count", "cluster_size", "correlation"), [(8, 4, 0.3), (6, 2, 0.5), (20, 5, 0.2)])
def test_error_inflation_equals_that_of_the_mean_error(item_count, cluster_size, correlation):
    rng = np.random.default_rng(0)
    member, off_diagonal = rng.permutation(item_count) < cluster_size, 1 - np.eye(item_count)
    excess = correlation * np.outer(member, member) * off_diagonal
    expected = (np.eye(item_count) + excess).sum() / item_count - 1
    # A fitted score absorbs the least-squares fit of a[i] + a[j].
    first, second = np.nonzero(off_diagonal)
    additive = np.eye(item_count)[first] + np.eye(item_count)[second]
    excess[first, second] -= additive @ np.linalg.lstsq(additive, excess[first, second])[0]
    assert estimate_error_inflation(excess, 0.0) == pytest.approx(expected)


def test_loo_weights_give_the_posterior_without_each_value():
    rng = np.random.default_rng(0)
    values = rng.normal(size=6)
    draws = rng.normal(values.mean(), 6**-0.5, 20_000)  # the posterior of the mean under a flat prior
    weights = compute_loo_weights(stats.norm.logpdf(values - draws[:, None]))
    np.testing.assert_allclose(draws @ weights, (values.sum() - values) / 5, atol=0.015)
