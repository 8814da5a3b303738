"""A sampled fit with reference raters, against the ratings that it did not see."""

import numpy as np
import pytest

import ccttools as cct
from tests.judged_data import EXPERTS, ITEMS, read_evaluation, sample_expert_ratings, simulate_evaluation

# The judge j2 reverses the scale.
COMPLETE = simulate_evaluation(1, signs=(1, -1, 1, 1), system_count=8, prompt_count=80)
EXPERT_MEANS = COMPLETE[COMPLETE["rater"].isin(EXPERTS)].groupby(["prompt", "system"])[ITEMS].mean().mean(axis=1)


@pytest.fixture(scope="module")
def fit():
    ratings = read_evaluation(sample_expert_ratings(COMPLETE, 1, per_system=7))
    return cct.fit(
        ratings, reference_raters=EXPERTS, judge_effects="length + own_family", seed=1, cores=1, progress=False
    )


def test_unseen_expert_ratings_are_predicted(fit):
    assert fit.converged
    scores = fit.scores().join(fit.all_ratings.build_subject_table().astype(int))
    scores = scores[scores["raw_mean"].isna()].join(EXPERT_MEANS.rename("expected"), on=["prompt", "system"])
    assert np.sqrt(((scores["points"] - scores["expected"]) ** 2).mean()) < 0.6 * scores["expected"].std()
    ranking = fit.rank_groups("system").set_index("group")
    expected = EXPERT_MEANS.groupby("system").mean()[ranking.index]
    assert ((ranking["mean"] - expected).abs() < 3 * ranking["sd"]).all()
    assert ranking["effective_subjects"].between(7, 80).all()


def test_biases_and_weights_have_the_simulated_signs(fit):
    effects = fit.effects(ci_prob=0.99).set_index(["on", "term"])
    signs = (effects["lower"] > 0).astype(int) - (effects["upper"] < 0)
    assert signs.xs("length", level="term").tolist() == [1, 0, 0, -1]
    assert signs["judge_bias[j3]", "own_family"] == signs["judge_bias[j1]", "(level)"] == 1
    weights = fit.idata["posterior"]["judge_weight"].mean(["chain", "draw"]).squeeze().to_series()
    assert weights[["j1", "j2", "j3", "j4"]].idxmin() == "j2"
    assert fit.summarize_judges().set_index("rater").loc["j2", "correlation_upper"] < 0


def test_checks_pass_on_the_reference_ratings(fit):
    assert [check.name for check in fit.check() if check.status == "fail"] == []
