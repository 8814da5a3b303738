import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest, norm

import ccttools as cct
from ccttools.posterior.draws import Samples
from ccttools.studies.calibration import Calibration, _simulate_valid_ratings, calibrate
from ccttools.studies.pairing import PairedDraws
from ccttools.studies.ranks import compute_ranks, matches_halo_keys


def build_calibration(rank_values, status="converged"):
    fits = pd.DataFrame({"status": [status] * len(rank_values), "refused": 1, "keyed_otherwise": 0})
    return Calibration(pd.DataFrame(rank_values).rename(columns=str), fits, 0)


def select_draw(fit, chain, draw):
    return fit.idata["posterior"].to_dataset().isel(chain=chain, draw=draw, drop=True)


def test_a_replication_without_ranks_is_left_out_of_the_tests():
    rank_values = np.random.default_rng(0).random((40, 2))
    with_missing = build_calibration(np.vstack([rank_values, [np.nan, np.nan]])).summary
    pd.testing.assert_frame_equal(with_missing, build_calibration(rank_values).summary)


def test_uniform_ranks_rarely_fail_with_many_quantities():
    rng = np.random.default_rng(1)
    assert sum(not build_calibration(rng.random((200, 50))).passed for _ in range(60)) <= 3


@pytest.mark.parametrize(("shift", "width"), [(0.5, 1), (0, 0.65), (0, 1.7)])
def test_a_biased_narrow_or_wide_posterior_fails(shift, width):
    rng = np.random.default_rng(1)
    rank_values = rng.random((200, 30))
    rank_values[:, 7] = norm.cdf(rng.normal(shift, 1, 200) / width)
    result = build_calibration(rank_values)
    assert result.summary.query("not passed")["quantity"].tolist() == ["7"]
    assert "FAILED: 1 of 30" in repr(result)


def test_a_calibration_with_failed_fits_does_not_pass():
    result = build_calibration(np.random.default_rng(1).random((50, 2)), "failed")
    assert result.summary["passed"].all() and not result.passed
    assert "50 of 50 fits failed" in repr(result)
    assert len(result.plot(["1"]).axes) == 1
    assert not build_calibration(np.empty((50, 0)), "failed").passed


def test_a_posterior_draw_has_uniform_ranks(example_fit):
    rank_values = compute_ranks(example_fit, select_draw(example_fit, 1, 7), np.random.default_rng(1))
    assert {"log_likelihood", "halo_sd", "distance(score)", "sd(rater_shift)"} <= set(rank_values)
    assert "mean(rater_shift)" not in rank_values  # they sum to zero
    assert kstest(list(rank_values.values()), "uniform").statistic < 0.2


def test_a_sign_flipped_truth_is_aligned_with_the_draws(example_fit):
    truth, samples = select_draw(example_fit, 0, 3), Samples.from_idata(example_fit.idata, 20)
    flipped = truth.assign({name: -truth[name] for name in ("score", "loading", "score_effect")})
    paired = PairedDraws.from_fit(example_fit, flipped, samples, np.random.default_rng(1))
    for name in ("score", "loading", "score_effect"):
        np.testing.assert_allclose(paired.values[name][0], truth[name])
    likelihood = paired.compute_log_likelihood()
    assert abs(likelihood[0] - likelihood[1:].mean()) < 4 * likelihood[1:].std()


def test_only_variables_of_the_same_layout_are_compared(example_fit, paper_fit):
    paired = PairedDraws.from_fit(
        example_fit, select_draw(paper_fit, 0, 0), Samples.from_idata(example_fit.idata, 5), np.random.default_rng(1)
    )
    assert "score" in paired.shared and not {"threshold", "halo", "difficulty"} & set(paired.shared)


def test_simulations_rejected_for_errors_or_halo_keys_are_counted():
    rng, design = np.random.default_rng(1), cct.complete_design(30, 3, 2)
    marker, default = cct.grm(identify="marker"), cct.default_model(design)
    assert sum(_simulate_valid_ratings(marker, marker, design, rng)[1]["refused"] for _ in range(5)) > 0
    simulations = [_simulate_valid_ratings(default, default, design, rng) for _ in range(2)]
    for simulation, _ in simulations:
        fitted = default.build_graph(default.build_design(simulation.ratings)).design
        loading = simulation.parameters["loading"].values
        assert matches_halo_keys(loading, fitted) and not matches_halo_keys(loading * [[1], [-1], [1]], fitted)


def test_too_few_replications_or_an_unfittable_model_are_rejected():
    with pytest.raises(cct.ModelError, match="at least 20"):
        calibrate(cct.complete_design(10, 3), cct.grm(), replications=5)
    with pytest.raises(cct.ModelError, match="cannot be fitted"):
        calibrate(cct.complete_design(10, 3), cct.ltrm())
