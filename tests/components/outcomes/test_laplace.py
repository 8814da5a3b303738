"""The integral of each family's likelihood over a normal predictor, against quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import ccttools as cct
from ccttools.posterior.laplace import integrate_likelihood
from ccttools.posterior.outcome_prediction import _build_derivatives
from tests import designs

CUTPOINTS = np.array([-1.0, 1.0])
# The auxiliary parameters, two outcomes of one subject, and their likelihood.
CASES = {
    "bernoulli": ([], [1, 0], lambda y, x: stats.bernoulli.pmf(y, expit(x))),
    "normal": ([0.2], [3, 2.5], lambda y, x: stats.norm.pdf(y, x, 0.2)),
    "poisson": ([], [40, 0], lambda y, x: stats.poisson.pmf(y, np.exp(x))),
    "ordinal": (
        [CUTPOINTS],
        [1, 2],
        lambda y, x: expit(np.r_[CUTPOINTS, np.inf][y] - x) - expit(np.r_[-np.inf, CUTPOINTS][y] - x),
    ),
}


@pytest.mark.parametrize("family", CASES)
def test_the_integral_over_two_correlated_visits_equals_quadrature(family):
    auxiliary, outcomes, compute_likelihood = CASES[family]
    frame = designs.build_table()
    frame["y"] = frame["subject"].str[1:].astype(int) % (2 if family == "bernoulli" else 3)
    model = cct.Model(cct.Factors(), cct.FixedThresholds(), outcomes=[cct.Outcome("y", family)])
    regression = model.build_graph(model.build_design(designs.read_frame(frame))).regressions["y"]
    differentiate = _build_derivatives(regression, [np.array([x, x]) for x in auxiliary])
    means, covariance = np.array([[[0.0, 0.5]], [[-2.0, 1.0]]]), np.array([[1.0, 0.6], [0.6, 1.5]])
    actual = integrate_likelihood(lambda x: differentiate(np.array([outcomes], float), x), means, covariance)

    axis, spacing = np.linspace(-8, 8, 401, retstep=True)
    likelihood = np.outer(*(compute_likelihood(y, axis) for y in outcomes))
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1)
    expected = [(stats.multivariate_normal(x, covariance).pdf(grid) * likelihood).sum() for x in means[:, 0]]
    np.testing.assert_allclose(actual[:, 0], np.log(np.array(expected) * spacing**2), atol=0.03)
