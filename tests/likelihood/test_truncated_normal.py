import numpy as np
import pytest
from pytensor.gradient import verify_grad
from scipy.stats import norm, truncnorm

from ccttools.likelihood.truncated_normal import TruncationTransform
from tests.component_combinations import AS_BUILT


def apply_transform(*inputs):
    return [output.eval(mode=AS_BUILT) for output in TruncationTransform()(*np.array(np.broadcast_arrays(*inputs)))[:2]]


@pytest.mark.parametrize("mean", [-1.0, 0.0, 1.0, 3.0])
def test_an_exact_bound_approximates_a_truncated_normal(mean):
    z = np.linspace(-1, 1.5, 11)
    np.testing.assert_allclose(
        apply_transform(z, mean, 1.0, 1e-6)[0], truncnorm.ppf(norm.cdf(z), -mean, np.inf), atol=0.25
    )


def test_the_transform_is_a_bijection_with_correct_slope_and_gradients():
    rng = np.random.default_rng(0)
    z, mean, (sd, bound_variance) = rng.normal(0, 3, 200), rng.normal(0, 10, 200), rng.lognormal(0, 1.5, (2, 200))
    slope = apply_transform(z, mean, sd, bound_variance)[1]
    assert (slope > 0.05).all()
    np.testing.assert_allclose(
        (
            apply_transform(z + 1e-6, mean, sd, bound_variance)[0]
            - apply_transform(z - 1e-6, mean, sd, bound_variance)[0]
        )
        / 2e-6,
        slope,
        1e-5,
    )
    for output in (0, 1):
        verify_grad(
            lambda *x, k=output: TruncationTransform()(*x, bound_variance)[k], [z, mean, sd], 1, rng=rng, mode=AS_BUILT
        )
