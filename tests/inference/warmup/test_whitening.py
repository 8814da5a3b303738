"""Tuning of a joint whitening, on a normal likelihood whose precision and mean are known."""

import numpy as np
import pytensor
import pytest

from ccttools.graph.coordinates import JointWhitening
from ccttools.inference.warmup.whitening import _retune_joint


@pytest.mark.parametrize("correlation", [0.0, -0.6, 0.9999])
def test_joint_tuning_makes_the_coordinates_standard_normal(correlation):
    rng, row_count, draw_count = np.random.default_rng(0), 5, 8
    cholesky = np.linalg.cholesky([[1, 2 * correlation], [2 * correlation, 4]])
    precision, weighted_mean, base = np.array([3.0, 1.5]), *rng.normal(size=(2, row_count, 2))
    prior_precision = np.linalg.inv(cholesky @ cholesky.T)
    posterior_precision = prior_precision + np.diag(precision)
    covariance = np.linalg.inv(posterior_precision)
    mean = (weighted_mean - precision * base) @ covariance
    standardized = rng.normal(size=(draw_count, row_count, 2))
    deviation = mean + standardized @ np.linalg.cholesky(covariance).T
    states = np.array(np.broadcast_arrays(deviation, base, *cholesky))
    tuned = pytensor.shared(np.full(2, 0.8)), pytensor.shared(np.zeros((row_count, 2)))
    whitening = JointWhitening("halo", np.full(2, 4), *tuned, None, None, None)

    for _ in range(3):
        scale = np.linalg.cholesky(np.linalg.inv(prior_precision + np.diag(whitening.precision.get_value())))
        sd = np.tile(np.diag(scale.T @ posterior_precision @ scale) ** -0.5, (row_count, 1))
        coordinates, new_sd = _retune_joint(whitening, states, sd, (mean - deviation) @ posterior_precision @ scale)

    np.testing.assert_allclose(new_sd, 1, atol=0.01)
    np.testing.assert_allclose(coordinates, standardized, atol=0.02)
