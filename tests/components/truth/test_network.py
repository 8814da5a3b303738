"""The network's graph, against closed forms. Nothing here is compiled."""

import numpy as np
import pytest
from scipy import stats

import ccttools as cct
from ccttools.components.truth.network import Network
from ccttools.graph.evaluation import build_uncompiled_function
from tests import designs
from tests.graph import test_graphs as graphs
from tests.graph.test_graphs import no_c_compiler  # noqa: F401
from tests.structures import build_incomplete_design, build_ring_correlations

MODEL = cct.Model(Network(), cct.ItemThresholds(), [cct.Shift(), cct.Halo()])


def test_sampling_coordinates_keep_the_posterior():
    ratings = build_incomplete_design(6, 4, raters=3, per_subject=3)
    graphs.test_sampling_coordinates_keep_the_posterior(
        (MODEL, ratings, MODEL.build_graph(MODEL.build_design(ratings)))
    )


def test_partial_correlations_have_the_lkj_prior():
    model = MODEL.replace(priors={"partial_corr": cct.Prior("LKJ", eta=1.5)})
    built = model.build(designs.build_ratings(items=5))
    draw = build_uncompiled_function([], built["partial_corr"], seed=0)
    draws = np.array([draw() for _ in range(1500)])
    marginal = stats.beta(3, 3, loc=-1, scale=2)  # eta - 1 + items / 2
    assert min(stats.kstest(pair, marginal.cdf).pvalue for pair in draws[:, *np.triu_indices(5, 1)].T) > 0.001


def test_simulated_truths_have_the_partial_correlations_reported():
    partial, correlation = build_ring_correlations(5)
    fixed_parameters = {"item_corr": correlation, "truth_sd": [1, 2, 3, 1, 2]}
    simulated = MODEL.simulate(
        build_incomplete_design(3000, 5, raters=2, per_subject=2), seed=0, parameters=fixed_parameters
    ).parameters
    np.testing.assert_allclose(simulated["partial_corr"], partial, atol=1e-9)
    np.testing.assert_allclose(simulated["truth"].std("subject"), fixed_parameters["truth_sd"], rtol=0.05)
    truth = simulated["truth"].values - simulated["truth"].values.mean(0)
    residuals = truth[:, :2] - truth[:, 2:] @ np.linalg.lstsq(truth[:, 2:], truth[:, :2])[0]
    assert np.corrcoef(residuals.T)[0, 1] == pytest.approx(partial[0, 1], abs=0.05)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("item == 'i0'", "at least two items"),
        ("subject < 's3'", "more than 3 subjects"),
        ("rater == 'r0'", "no subject is rated twice on 'i0', 'i1', 'i2'"),
        ("rater == 'r0' or item != 'i1'", "no subject is rated twice on 'i1', so"),
        ("item == 'i1' or (subject < 's3') == (item == 'i0')", "'i0', 'i2' share fewer than two subjects"),
    ],
)
def test_designs_that_cannot_identify_a_network_are_rejected(rows, message):
    with pytest.raises(cct.ModelError, match=message):
        MODEL.build(designs.read_frame(designs.build_table(items=3).query(rows)))


def test_the_prior_must_be_lkj():
    with pytest.raises(cct.ModelError, match="must be Prior"):
        Network(priors={"partial_corr": 0})
