import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ccttools as cct
from ccttools.classical import (
    agreement_factors,
    classical_consensus,
    correlation_agreement,
    covariance_agreement,
    match_agreement,
    option_probabilities,
)

quick_settings = settings(max_examples=25, deadline=None, derandomize=True)


def simulate_answers(competence, n_items, n_options, missing=1 / 3, seed=0):
    """Return (answers, key). Each rater knows an answer with probability `competence`, or else guesses uniformly."""
    rng, shape = np.random.default_rng(seed), (len(competence), n_items)
    key = rng.integers(n_options, size=n_items)
    answers = np.where(rng.random(shape) < np.c_[competence], key, rng.integers(n_options, size=shape))
    return np.where(rng.random(shape) < missing, np.nan, answers), key


def read_answers(answers, **options):
    frame = pd.DataFrame(answers).add_prefix("q")
    return cct.Ratings.from_wide(frame.assign(who=range(len(frame))), items=frame.columns, rater="who", **options)


@quick_settings
@given(st.integers(0, 10**6), st.floats(0, 0.8))
def test_agreement_is_computed_pairwise(seed, missing):
    answers, _ = simulate_answers([0.2, 0.5, 0.7, 0.9, 0.4], 12, 2, missing, seed)
    frame, off_diagonal = pd.DataFrame(answers.T), np.where(np.eye(5), np.nan, 1)
    np.testing.assert_allclose(
        correlation_agreement(answers + 1e9), frame.corr(min_periods=3) * off_diagonal, atol=1e-9
    )
    np.testing.assert_allclose(
        covariance_agreement(answers, 0.3), frame.cov(min_periods=2) / 0.21 * off_diagonal, atol=1e-9
    )
    match = match_agreement(answers, 4)
    for a, b in combinations(range(5), 2):
        both = frame[[a, b]].dropna()
        np.testing.assert_allclose(match[a, b], (4 * (both[a] == both[b]).mean() - 1) / 3, atol=1e-9)


@quick_settings
@given(st.integers(0, 10**6))
def test_exact_products_give_their_competences_with_missing_pairs(seed):
    rng = np.random.default_rng(seed)
    competence = np.r_[rng.uniform(0.3, 0.95, 9), -0.4]
    is_missing = np.triu(rng.random((10, 10)) < 0.3, 3)
    first, second = agreement_factors(np.where(is_missing | is_missing.T, np.nan, np.outer(competence, competence)))
    np.testing.assert_allclose(first, competence, atol=1e-5)
    assert second @ second < 1e-4


def test_both_factors_meet_the_conditions_of_a_minimum():
    answers = np.vstack([simulate_answers(np.full(n, 0.6), 200, 3, seed=n)[0] for n in (12, 6)])
    residual, others = np.nan_to_num(match_agreement(answers, 3)), 1 - np.eye(18)
    for loading in agreement_factors(match_agreement(answers, 3)):
        np.testing.assert_allclose(loading, residual @ loading / (others @ loading**2), atol=1e-6)
        residual = residual - others * np.outer(loading, loading)


def test_the_key_follows_bayes_rule():
    answers, competence = np.array([[0, 1], [2, np.nan], [2, 0], [1, 1.0]]), np.array([0.8, 0.3, 0.5, 0.0])
    probabilities = option_probabilities(answers, competence, [3, 2])
    for item, n in enumerate([3, 2]):
        answered = ~np.isnan(answers[:, item])
        likelihoods = [(competence * (answers[:, item] == k) + (1 - competence) / n)[answered].prod() for k in range(n)]
        np.testing.assert_allclose(probabilities[item, :n], likelihoods / np.sum(likelihoods))
    assert probabilities[1, 2] == 0
    np.testing.assert_allclose(option_probabilities(np.array([[0.0], [1.0]]), np.ones(2), 2), 0.5)


@pytest.mark.parametrize(("method", "n_options"), [("match", 4), ("match", np.tile([2, 5], 400)), ("covariance", 2)])
def test_formal_methods_recover_competences_and_the_key(method, n_options):
    competence = np.linspace(0.3, 0.9, 20)
    answers, key = simulate_answers(competence, 800, n_options)
    scale = {f"q{k}": range(n) for k, n in enumerate(np.broadcast_to(n_options, 800))}
    result = classical_consensus(read_answers(answers, scale=scale), method)
    np.testing.assert_allclose(result.raters()["competence"], competence, atol=0.12)  # 3 SEs of the weakest
    assert (result.consensus()["answer"] == key).mean() > 0.98
    assert result.has_consensus
    assert "rule is met" in repr(result)


def test_the_informal_method_recovers_correlations_with_the_truth():
    rng, competence = np.random.default_rng(0), np.linspace(0.4, 0.9, 15)[:, None]
    truth = rng.normal(size=800)
    answers = np.round(10 + 2 * (competence * truth + np.sqrt(1 - competence**2) * rng.normal(size=(15, 800))))
    answers[rng.random(answers.shape) < 1 / 3] = np.nan
    result = classical_consensus(read_answers(answers, scale=range(21)))
    estimates = result.raters()["competence"]
    assert result.method == "informal"
    np.testing.assert_allclose(estimates, competence.ravel(), atol=0.12)
    means = np.ma.average(np.ma.masked_invalid(answers), axis=0, weights=estimates)
    np.testing.assert_allclose(result.consensus()["mean"], means)


def test_the_method_follows_the_scale():
    answers, key = simulate_answers(np.full(8, 0.9), 40, 3, missing=0)
    classes = read_answers(np.array(["ash", "elm", "oak"])[answers.astype(int)], scale="nominal")
    result = classical_consensus(classes)
    assert result.method == "match"
    assert result.consensus()["answer"].tolist() == [["ash", "elm", "oak"][k] for k in key]
    with pytest.raises(cct.ModelError, match="needs ordered ratings"):
        classical_consensus(classes, "informal")


@pytest.mark.parametrize("options", [{}, {"bounds": (0, 100), "reverse": ["q0"]}])
def test_continuous_ratings_keep_their_units(options):
    rng = np.random.default_rng(0)
    answers = rng.uniform(30, 70, 20) + rng.normal(0, 5, (6, 20))
    ratings = read_answers(answers, scale="continuous", **options)
    result = classical_consensus(ratings)
    means = np.average(answers, axis=0, weights=result.raters()["competence"])
    np.testing.assert_allclose(result.consensus()["mean"], means)
    with pytest.raises(cct.ModelError, match="needs categories"):
        classical_consensus(ratings, "match")


def test_two_cultures_fail_the_rule():
    answers = np.vstack([simulate_answers(np.full(10, 0.8), 100, 2, seed=seed)[0] for seed in (1, 2)])
    result = classical_consensus(read_answers(answers))
    assert not result.has_consensus
    assert "ratio is not above 3" in repr(result)


def test_a_rater_with_negative_competence_is_named_and_gets_no_weight():
    answers, key = simulate_answers(np.full(8, 0.85), 60, 2, missing=0)
    answers[0] = 1 - answers[0]
    result = classical_consensus(read_answers(answers))
    assert result.problems == ["competence is negative for 0"]
    assert (result.consensus()["answer"] == key).all()


@pytest.mark.parametrize("options", [{}, {"share_true": 0.1}, {"method": "match"}])
@pytest.mark.parametrize("reverse", [[], ["q0", "q1"]])
def test_a_unanimous_answer_is_the_key(options, reverse):
    rng = np.random.default_rng(1)
    for _ in range(25):
        answers = rng.random((rng.integers(3, 7), rng.integers(3, 9))) < rng.choice([0.5, 0.8, 0.95])
        answers[:, 0] = True
        ratings = read_answers(np.where(answers, "yes", "no"), scale=["no", "yes"], reverse=reverse)
        key = classical_consensus(ratings, **options).consensus()["answer"]
        assert key[answers.all(0)].tolist() == ["yes"] * answers.all(0).sum()
        assert key[~answers.any(0)].tolist() == ["no"] * (~answers.any(0)).sum()


def test_without_competence_the_majority_decides_and_a_tie_is_missing():
    # No two raters vary together, so every covariance is 0.
    answers = np.array([[1, 1, 0, 1], [1, 1, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0.0]])
    answers[3, 1] = np.nan
    result = classical_consensus(read_answers(answers))
    assert (result.raters()["competence"] == 0).all()
    assert result.consensus()["answer"].tolist() == [1, 1, pd.NA, 1]


def test_a_reversed_item_on_an_uneven_scale_keeps_its_codes():
    answers = np.array([0, 1, 2, 5])[simulate_answers(np.full(6, 0.8), 30, 4, missing=0)[0].astype(int)]
    result = classical_consensus(read_answers(answers, scale=[0, 1, 2, 5], reverse=["q0"]))
    expected = np.average(answers, axis=0, weights=result.raters()["competence"])
    np.testing.assert_allclose(result.consensus()["mean"], expected)


@pytest.mark.parametrize(("method", "column"), [("match", "answer"), ("informal", "mean")])
def test_the_key_of_a_reversed_item_is_in_the_users_codes(method, column):
    answers, _ = simulate_answers(np.full(6, 0.8), 30, 5, missing=0)
    answers[:, 0] = 4
    assert classical_consensus(read_answers(answers, reverse=["q0"]), method).consensus()[column][0] == pytest.approx(4)


def test_raters_who_cannot_be_compared_are_excluded():
    answers, _ = simulate_answers(np.full(7, 0.8), 30, 5, missing=0)
    answers[0], answers[1, :-1], answers[2:, -1] = 2, np.nan, np.nan
    result = classical_consensus(read_answers(answers))
    assert result.raters()["competence"].isna().tolist() == [True] * 2 + [False] * 5
    assert np.isnan(result.consensus()["mean"].iloc[-1])
    assert "Left out: 2 raters" in repr(result)
    assert "unknown for 1 question" in repr(result)


def test_three_raters_cannot_test_the_rule():
    result = classical_consensus(read_answers(simulate_answers([0.9, 0.8, 0.7], 100, 2)[0]))
    assert np.isnan(result.ratio)
    assert not result.has_consensus


def test_perfect_agreement():
    result = classical_consensus(read_answers(simulate_answers(np.ones(5), 20, 3, missing=0)[0]), "match")
    assert (result.ratio, result.mean_competence) == (np.inf, pytest.approx(1))


def test_subjects_and_repeats():
    frame = pd.DataFrame(np.indices((4, 3, 5)).reshape(3, -1).T, columns=["subject", "item", "rater"])
    frame["rating"] = (frame["subject"] + frame["item"]) % 4
    roles = {role: role for role in ("subject", "item", "rater")}
    ratings = cct.Ratings.from_long(pd.concat([frame, frame.assign(rating=0)[:20]]), **roles, repeats=True)
    result = classical_consensus(ratings, "match")
    key = result.consensus()
    assert (key["answer"] == (key["subject"] + key["item"]) % 4).all()
    assert "the first answer is used" in repr(result)


def test_a_bipartite_rater_graph_is_rejected():
    answers, _ = simulate_answers(np.full(4, 0.8), 50, 2, missing=0)
    answers[np.abs(np.arange(50) // 10 - np.c_[:4] - 0.5) > 1] = np.nan
    with pytest.raises(cct.DataError, match="Too few pairs"):
        classical_consensus(read_answers(answers))


@pytest.mark.parametrize(
    ("n_raters", "n_options", "options", "message"),
    [
        (2, 2, {}, "needs 3 raters"),
        (5, 2, {"method": "matches"}, "Did you mean 'match'"),
        (5, 3, {"method": "covariance"}, "two categories"),
        (5, 3, {"share_true": 0.4}, "belongs to the covariance"),
        (5, 2, {"share_true": 1}, "between 0 and 1"),
    ],
)
def test_invalid_arguments_are_named(n_raters, n_options, options, message):
    with pytest.raises((cct.DataError, cct.ModelError), match=message):
        classical_consensus(
            read_answers(simulate_answers(np.full(n_raters, 0.7), 30, n_options, missing=0)[0]), **options
        )


def test_the_package_does_not_import_pymc():
    code = "import sys, ccttools.classical; sys.exit('pytensor' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
