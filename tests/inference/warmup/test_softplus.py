"""The softplus coordinates of SDs, and the tuning of effects whose SD is near zero."""

import numpy as np
import pytest
from scipy import integrate, stats

from ccttools.inference.warmup.softplus import Softplus, pull_back_in_place

INDICES = np.array([0, 2])


@pytest.mark.parametrize("seed", range(5))
def test_the_transform_is_inverted_and_leaves_other_coordinates_unchanged(seed):
    rng = np.random.default_rng(seed)
    softplus, y = Softplus(INDICES, rng.lognormal(-2, 1, 2)), rng.normal(0, 15, 4)
    x = softplus.apply_transform(y)
    np.testing.assert_allclose(softplus.apply_inverse(x), y, rtol=1e-9)
    np.testing.assert_array_equal(x[[1, 3]], y[[1, 3]])


def test_a_half_normal_sd_keeps_its_distribution():
    softplus = Softplus(INDICES[:1], np.array([0.3]))

    def evaluate_density(y):
        (x,) = softplus.apply_transform(np.array([y]))
        gradient = np.array([1 - np.exp(2 * x)])
        log_jacobian = pull_back_in_place(np.array([y]), gradient, softplus.indices)
        return stats.halfnorm.logpdf(np.exp(x)) + x + log_jacobian, gradient[0]

    for sd in (0.01, 0.5, 3.0):
        (upper,) = softplus.apply_inverse(np.log([sd]))
        assert integrate.quad(lambda y: np.exp(evaluate_density(y)[0]), -40, upper)[0] == pytest.approx(
            stats.halfnorm.cdf(sd)
        )
        slope = (evaluate_density(upper + 1e-6)[0] - evaluate_density(upper - 1e-6)[0]) / 2e-6
        assert evaluate_density(upper)[1] == pytest.approx(slope, abs=1e-6)


def test_draws_far_in_the_left_tail_do_not_collapse_the_knee():
    """The likelihood's slope in the SD has a standard deviation of 10, so it resolves SDs of 0.1."""
    rng = np.random.default_rng(0)
    points = rng.normal(-9, 0.3, (500, 1))
    gradients = 1 + np.exp(points) * rng.normal(0, 10, points.shape)
    assert Softplus.from_draws(points, gradients, INDICES[:1]).knees[0] == pytest.approx(0.05, rel=0.1)
