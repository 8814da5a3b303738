"""The coupling of a group's scale to other parameters, and the density of the coordinates that NUTS samples."""

import numpy as np
import pytest

import ccttools as cct
from ccttools.inference.backend.target import Target
from ccttools.inference.warmup.gaussian import Gaussian, WhitenedDensity
from ccttools.inference.warmup.scale_coupling import ScaleCoupling
from ccttools.inference.warmup.softplus import Softplus
from tests import designs


def test_the_slopes_of_a_funnel_are_those_of_its_log_scale():
    slopes, rng = np.array([0.3, -0.1]), np.random.default_rng(0)

    def compute_log_density(x):
        controls, effects = x[:2], x[2:]
        precision = np.exp(-2 * slopes @ controls)
        by_controls = slopes * (precision * effects @ effects - effects.size) - controls
        return np.nan, np.concatenate([by_controls, -precision * effects])

    points = rng.normal(size=(40, 102))
    coupling = ScaleCoupling.from_draws(compute_log_density, points, np.ones(102), [slice(2, 102)], np.arange(2), rng)
    np.testing.assert_allclose(coupling.slopes, [slopes])


def test_the_sampled_density_is_the_targets_times_the_jacobian():
    model, rng = cct.ltrm(), np.random.default_rng(0)
    target = Target(model.build_graph(model.build_design(designs.build_ratings(subjects=1))))
    size = target.size
    coupling = ScaleCoupling(np.array([[3, 7], [8, size]]), np.array([0, 1, 7]), np.ones(3), rng.normal(0, 0.2, (2, 3)))
    gaussian = Gaussian(
        rng.normal(0, 0.2, size),
        rng.uniform(0.1, 0.3, size),
        softplus=Softplus(np.array([1, 2]), np.array([0.5, 2.0])),
        coupling=coupling,
    ).add_preconditioner(np.linalg.qr(rng.normal(size=(size, 3)))[0].T, np.array([0.2, 0.5, 2.0]))
    density, z, step = WhitenedDensity(target, gaussian), rng.normal(size=size), 1e-2

    def differentiate(function):
        return np.array([function(z + offset) - function(z - offset) for offset in step * np.eye(size)]) / (2 * step)

    x, log_jacobian = gaussian.transform_point(z), np.linalg.slogdet(differentiate(gaussian.transform_point))[1]
    assert density(z)[0] + gaussian.log_determinant == pytest.approx(target(x)[0] + log_jacobian, abs=1e-3)
    np.testing.assert_allclose(density(z)[1], differentiate(lambda point: density(point)[0]), atol=1e-3)
    np.testing.assert_allclose(gaussian.standardize_point(x), z, atol=1e-5)
