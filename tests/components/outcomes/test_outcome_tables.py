"""The table of predictions for each family and for visits. Known scores replace the compiled rescoring."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import ccttools as cct
from ccttools.posterior import outcome_prediction
from ccttools.posterior.draws import Samples
from tests import designs
from tests.unsampled import build_prior_fit

pytestmark = pytest.mark.filterwarnings("ignore:The predictions for")  # the draws are few
NARROW = {"y_intercept": cct.Prior("Normal", sigma=0.5), "y_slope": cct.Prior("Normal", sigma=0.5)}


@pytest.fixture(autouse=True)
def set_all_scores_to_one(monkeypatch):
    def rescore_subjects(fit, design, positions, samples):
        shape = len(samples), design.count_levels(design.scoring_unit), 1
        return replace(samples, replaced={design.qualify_name("score"): np.ones(shape)})

    monkeypatch.setattr(outcome_prediction, "rescore_subjects", rescore_subjects)


def build_fit(frame, family, **settings):
    outcome = cct.Outcome("y", family, priors=NARROW, **settings)
    model = cct.Model(cct.Factors(), cct.FixedThresholds(), outcomes=[outcome])
    fit = build_prior_fit(model, designs.read_frame(frame), draws=100)
    samples = Samples.from_idata(fit.idata, 100)
    return fit, samples, samples["y_intercept"] + samples["y_slope"][:, 0]


def test_a_bernoulli_prediction_removes_the_outcomes_of_all_visits_of_its_subject():
    frame = designs.build_visit_table()
    frame["y"] = (frame["occasion"] < 3).astype(int).where(frame["subject"] == "s0")
    fit, _, predictor = build_fit(frame, "bernoulli")
    table, probability = fit.predict_outcome("y").set_index("subject"), expit(predictor)
    assert table.loc["s0", "observed"].tolist() == [1, 1, 0]
    weights = 1 / (probability**2 * (1 - probability))
    expected = np.average(probability, weights=np.minimum(weights, weights.sum() / np.sqrt(100)))  # truncated
    np.testing.assert_allclose(table.loc["s0", "mean"], expected)
    np.testing.assert_allclose(table.drop("s0")["mean"], probability.mean())

    later = frame[(frame["subject"] == "s0") & (frame["occasion"] == 3)].assign(occasion=4, time=120)
    (row,) = fit.predict_outcome("y", later).itertuples()
    assert row.occasion == 4 and np.isnan(row.observed) and row.mean == pytest.approx(expected)


def test_an_ordinal_prediction_has_a_probability_per_level():
    frame, levels = designs.build_table(), ["low", "middle", "high"]
    frame["y"] = frame["subject"].map({"s1": "high", "s2": "low"})
    fit, samples, predictor = build_fit(frame, "ordinal", levels=levels)
    table = fit.predict_outcome("y")
    probabilities = table[[f"prob_{level}" for level in levels]].to_numpy()
    expected = np.diff(expit(samples["y_cutpoint"] - predictor[:, None]), prepend=0, append=1)
    np.testing.assert_allclose(probabilities[0], expected.mean(0))
    np.testing.assert_allclose(table["mean"], probabilities @ [0, 1, 2])
    assert table["observed"][1:3].tolist() == ["high", "low"] and probabilities[1, 2] < probabilities[0, 2]


def test_a_poisson_prediction_has_the_predictive_sd_and_warns_of_extreme_weights():
    frame = designs.build_table()
    frame["y"] = frame["subject"].map({"s1": 1, "s2": 12})
    fit, _, predictor = build_fit(frame, "poisson")
    with pytest.warns(UserWarning, match="predictions for 's2' have under 50 effective draws"):
        table, rate = fit.predict_outcome("y"), np.exp(predictor)
    assert table["mean"][0] == pytest.approx(rate.mean())
    assert table["sd"][3:].mean() == pytest.approx(np.sqrt(rate.mean() + rate.var()), rel=0.1)
