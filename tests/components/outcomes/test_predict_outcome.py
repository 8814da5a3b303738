"""A fitted outcome and its predictions."""

import numpy as np
import pytest

import ccttools as cct
from tests.outcome_data import SLOPE, fit_table, simulate_table

MISSING_COUNT = 30


@pytest.fixture(scope="module")
def table():
    return simulate_table(seed=1)


@pytest.fixture(scope="module")
def fit(table):
    return fit_table(table.assign(cost=table["cost"].mask(table["subject"] < MISSING_COUNT)))


@pytest.fixture(scope="module")
def predictions(fit):
    return fit.predict_outcome("cost")


def test_the_slope_is_recovered(fit):
    slope = fit.effects().set_index("on").loc["cost"]
    assert fit.converged
    assert abs(slope["mean"] - SLOPE) < 3 * slope["sd"] < 5


def test_fitted_outcomes_are_predicted_no_better_than_missing_ones(table, predictions):
    """Predictions from the fitted scores, which the outcomes inform, would have half the error."""
    assert predictions["observed"].isna().tolist() == (predictions["subject"] < MISSING_COUNT).tolist()
    z = (table.groupby("subject")["cost"].first() - predictions["mean"]) / predictions["sd"]
    assert z[MISSING_COUNT:].std() == pytest.approx(1, abs=0.15)
    assert predictions["sd"][MISSING_COUNT:].mean() == pytest.approx(predictions["sd"][:MISSING_COUNT].mean(), rel=0.05)


def test_a_fitted_subject_is_left_out_when_passed_as_new_ratings(fit, table, predictions):
    again = fit.predict_outcome("cost", table[table["subject"].between(25, 40)].drop(columns="cost"))
    expected = predictions[25:41].reset_index(drop=True)
    np.testing.assert_array_equal(again[["subject", "observed"]], expected[["subject", "observed"]])
    np.testing.assert_allclose(again["mean"], expected["mean"], atol=1)


def test_a_file_without_subjects_predicts_new_ones_and_ignores_their_outcomes(fit, table, predictions, tmp_path):
    fit.save(tmp_path / "fit.nc", subjects=False)
    new = table[table["subject"] == 0].assign(subject=1000, cost=500.0)
    (row,) = cct.load(tmp_path / "fit.nc").predict_outcome("cost", new).itertuples()
    assert np.isnan(row.observed)
    assert row.mean == pytest.approx(predictions["mean"][0], abs=1)


def test_an_unknown_outcome_is_rejected(fit):
    with pytest.raises(cct.ModelError, match="Did you mean 'cost'"):
        fit.predict_outcome("costs")
