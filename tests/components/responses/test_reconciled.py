"""Reconciled ratings, compared with an enumeration of all ratings of a small panel."""

from functools import reduce

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import verify_grad
from scipy.special import expit
from scipy.stats import chisquare

import ccttools as cct
from ccttools.api.selection.design_detection import detect_reconciliation_distance
from ccttools.checks.replicates import PredictiveEvaluator
from ccttools.design.design import Design
from ccttools.likelihood.panels import Panels
from ccttools.likelihood.predictor import Lookup, Predictor
from ccttools.posterior.draws import Samples
from tests import designs
from tests.component_combinations import AS_BUILT
from tests.structures import build_simulated_fit

UNRECONCILED_PROPORTION, SHIFTS, TRUTHS = 0.15, np.array([-1.0, 0.0, 1.2]), np.array([0.4, -1.0])
CUTS = np.log(np.arange(1, 5) / np.arange(4, 0, -1))
OBSERVED_RATINGS = np.array([[3, 2, 2], [0, 1, 4]])


def enumerate_final_ratings(probabilities, within, proportion):
    """Return the joint probabilities of final ratings, with an axis per rater, and the acceptance probability."""
    table = reduce(np.multiply.outer, probabilities)
    table = table * np.where(np.ptp(np.indices(table.shape), axis=0) > within, proportion, 1)
    return table / table.sum(), table.sum()


def compute_joint_probabilities(item):
    return enumerate_final_ratings(
        np.diff(expit(CUTS + SHIFTS[:, None] - TRUTHS[item]), prepend=0, append=1), 1, UNRECONCILED_PROPORTION
    )[0]


@pytest.fixture(scope="module")
def fit():
    item, rater = np.indices(OBSERVED_RATINGS.shape).reshape(2, -1)
    frame = pd.DataFrame({"item": item, "rater": rater, "rating": OBSERVED_RATINGS.ravel()})
    model = cct.Model(cct.Independent(), cct.FixedThresholds(), [cct.Shift()], response=cct.Reconciled())
    fixed_parameters = {"truth": TRUTHS, "rater_shift": SHIFTS, "unreconciled_share": np.array(UNRECONCILED_PROPORTION)}
    return build_simulated_fit(model, designs.read_frame(frame, scale=range(5)), fixed_parameters, n=4)


def iterate_conditional_probabilities():
    for item, rater in np.ndindex(OBSERVED_RATINGS.shape):
        line = compute_joint_probabilities(item)[
            tuple(slice(None) if r == rater else c for r, c in enumerate(OBSERVED_RATINGS[item]))
        ]
        yield line / line.sum()


def test_prediction_and_log_likelihood_condition_on_the_other_ratings_of_the_cell(fit):
    expected = np.array(list(iterate_conditional_probabilities()))
    np.testing.assert_allclose(fit.predict(fit.ratings), expected)
    pointwise = fit.extend("log_likelihood")["log_likelihood"]["rating"].values[0, 0]
    np.testing.assert_allclose(np.exp(pointwise), expected[np.arange(6), OBSERVED_RATINGS.ravel()])


def test_checks_use_the_distribution_of_the_final_ratings(fit):
    forecast, rng = (
        next(PredictiveEvaluator(fit).iterate_fitted(Samples.from_idata(fit.idata, 1))),
        np.random.default_rng(0),
    )
    margins = [
        np.moveaxis(compute_joint_probabilities(item), rater, 0).sum((1, 2))
        for item, rater in np.ndindex(OBSERVED_RATINGS.shape)
    ]
    np.testing.assert_allclose(forecast.cumulative, np.cumsum(margins, axis=1)[:, :-1])
    ranges = [np.ptp(forecast.sample_replicate(rng)[:3]) for _ in range(1000)]
    expected = np.bincount(np.ptp(np.indices((5, 5, 5)), axis=0).ravel(), compute_joint_probabilities(0).ravel())
    assert chisquare(np.bincount(ranges), 1000 * expected).pvalue > 0.001


def test_simulated_panels_follow_the_enumerated_distribution():
    n, model = 20_000, cct.Model(cct.Independent(), cct.FixedThresholds(), [cct.Shift()], response=cct.Reconciled())
    fixed_parameters = {"truth": TRUTHS[0], "rater_shift": SHIFTS, "unreconciled_share": UNRECONCILED_PROPORTION}
    codes = model.simulate(
        cct.complete_design(200, 100, 3, categories=5), seed=0, parameters=fixed_parameters
    ).ratings.codes
    panels = codes.pivot(index=["subject", "item"], columns="rater", values="category").to_numpy()
    assert (
        chisquare(np.bincount(panels @ [25, 5, 1], minlength=125), n * compute_joint_probabilities(0).ravel()).pvalue
        > 0.001
    )


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("within", [1, 2, 3])
def test_kernel_computes_the_acceptance_probability_and_its_gradient(link, within):
    """Panels have one to four raters and three or five categories, and fill more than one block."""
    rng = np.random.default_rng(within)
    cell = rng.permutation(np.repeat(np.arange(300), rng.integers(1, 5, 300)))
    rater, panels = rng.integers(3, size=cell.size), Panels(cell, within, 5)

    def build_predictor(thresholds, truth, shift, precision):
        locations = [Lookup(truth, 300, cell), Lookup(shift, 3, rater, per_group=True)]
        by_rater = Lookup(precision, 3, rater, per_group=True)
        return Predictor(Lookup(thresholds, 2, cell % 2), 2 + 2 * (cell % 2), 4, locations, [by_rater], [by_rater])

    def build_log_acceptance(*tables):
        return panels.build_fused_log_acceptance(build_predictor(*tables[:-1]), tables[-1], link)

    point = [np.array([CUTS, 2 * CUTS]), rng.normal(0, 4, 300), SHIFTS, np.array([0.6, 1, 2]), np.array(0.01)]
    with pytensor.config.change_flags(cxx=""):
        tables = [pt.as_tensor(value) for value in point]
        cuts = build_predictor(*tables[:-1]).build_standardized_cuts()
        below = (pt.sigmoid(cuts) if link == "logit" else pt.erfc(-cuts / np.sqrt(2)) / 2).eval(mode=AS_BUILT)
        probabilities = np.diff(below, prepend=0, append=1)
        expected = sum(np.log(enumerate_final_ratings(probabilities[cell == k], within, 0.01)[1]) for k in range(300))
        assert build_log_acceptance(*tables).eval(mode=AS_BUILT) == pytest.approx(expected)
        verify_grad(build_log_acceptance, point, n_tests=1, rng=rng, mode=AS_BUILT)


def simulate_ratings(seed, within=None):
    """Simulate raters with shifts. With `within`, outlying ratings move toward the median until the range is met."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(0, 2, (1000, 4, 1)) + rng.normal(0, 0.5, 3) + rng.logistic(size=(1000, 4, 3))
    category = np.digitize(latent, np.linspace(-3, 3, 5) + rng.normal(0, 0.2, 5))
    while within and (exceeds_limit := np.ptp(category, axis=2, keepdims=True) > within).any():
        deviation = category - np.median(category, axis=2, keepdims=True).astype(int)
        category -= np.sign(deviation) * exceeds_limit * (abs(deviation) == abs(deviation).max(2, keepdims=True))
    subject, item, rater = np.indices(category.shape).reshape(3, -1)
    return pd.DataFrame({"subject": subject, "item": item, "rater": rater, "rating": category.ravel()})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("within", [None, 1, 2])
def test_default_model_uses_reconciled_response_only_for_reconciled_ratings(seed, within):
    model = cct.default_model(designs.read_frame(simulate_ratings(seed, within)))
    assert model.response == (cct.Reconciled(within=within) if within else cct.Ordinal())
    assert any("reconciled" in note for note in model.notes) == bool(within)


def test_unused_categories_are_not_detected_as_reconciliation():
    assert (
        detect_reconciliation_distance(Design.from_ratings(designs.read_frame(simulate_ratings(0), scale=range(10))))
        is None
    )


@pytest.mark.parametrize(
    ("truth", "within", "sizes", "message"),
    [
        (cct.Independent(), 0, {}, "within"),
        (cct.Independent(), 3, {}, "no two of 4 categories"),
        (cct.Factors(), 1, {"raters": 1}, "nothing to reconcile"),
        (cct.Independent(cultures=2), 1, {"subjects": 1, "raters": 8}, "no common truth"),
    ],
)
def test_invalid_reconciliation_settings_are_rejected(truth, within, sizes, message):
    with pytest.raises(cct.ModelError, match=message):
        cct.Model(truth, cct.FixedThresholds(), response=cct.Reconciled(within=within)).build(
            designs.build_ratings(**sizes)
        )
