"""The default prior of thresholds on scales with many categories."""

import numpy as np
import pytest

import ccttools as cct
from tests.hard_designs import read_table, simulate_long_scale


def simulate_lengths(category_count, **options):
    ratings = read_table(simulate_long_scale(0, category_count)[0], scale=range(category_count))
    model = cct.Model(cct.Independent(), cct.SharedThresholds(), **options)
    return np.array([np.ptp(model.simulate(ratings, seed=seed).parameters["threshold"].values) for seed in range(15)])


@pytest.mark.parametrize("category_count", [21, 101])
def test_the_scales_length_is_uncertain_and_independent_of_the_category_count(category_count):
    log_lengths = np.log(simulate_lengths(category_count))
    # Eight gaps with the mean e, times a log-normal unit with SD 1; the bound is three standard errors.
    assert log_lengths.mean() == pytest.approx(np.log(8 * np.e), abs=3 / np.sqrt(15))
    assert log_lengths.std() > 0.5


def test_user_defined_gap_is_not_rescaled():
    np.testing.assert_allclose(simulate_lengths(101, priors={"threshold_gap": 0.5}), 49.5)
