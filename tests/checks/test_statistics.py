"""Each statistic, compared with a direct implementation of its definition."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import ccttools as cct
from ccttools.checks.agreement import RaterPairs
from ccttools.checks.category_use import CategoryProportions
from ccttools.checks.cultures import compute_reduced_correlation
from ccttools.checks.grouping import Groups
from ccttools.checks.rater_effects import WithinGroupCorrelation
from ccttools.checks.replicate_comparison import FAIL_P, WARN_P, ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.design.design import Design
from ccttools.posterior.distributions import PredictiveDistribution


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    """Ratings with missing cells, repeats and scales of two lengths."""
    table = pd.DataFrame({role: rng.integers(n, size=150) for role, n in {"subject": 6, "item": 3, "rater": 4}.items()})
    return table.assign(rating=1 + rng.integers(np.where(table["item"] == 0, 2, 4)))


@pytest.fixture
def ratings(table):
    scale = {0: [1, 2], 1: [1, 2, 3, 4], 2: [1, 2, 3, 4]}
    roles = {"subject": "subject", "item": "item", "rater": "rater"}
    return cct.Ratings.from_long(table, **roles, scale=scale, reverse=[2], repeats=True)


def test_category_proportions_use_the_original_coding(table, ratings):
    design = Design.from_ratings(ratings)
    proportions = CategoryProportions(ratings, design.compute_index("item"))
    actual = dict(
        zip(zip(proportions.group, proportions.category, strict=True), proportions(design.category), strict=True)
    )
    assert actual == pytest.approx(table.groupby("item")["rating"].value_counts(normalize=True).to_dict())


def test_pairs_are_those_of_different_raters_on_one_cell(table, ratings):
    design, differences = Design.from_ratings(ratings), [[], [], []]
    for (_, item), cell in table.groupby(["subject", "item"]):
        differences[item] += [a.rating - b.rating for a, b in combinations(cell.itertuples(), 2) if a.rater != b.rater]
    pairs = RaterPairs(design)
    assert pairs.counts.tolist() == [len(d) for d in differences]
    assert pairs.count_agreements(design.category).tolist() == [d.count(0) for d in differences]
    assert pairs.compute_variances(design.category) == pytest.approx([np.mean(np.square(d)) / 2 for d in differences])


def test_with_one_subject_the_variance_between_raters_is_the_usual_one(rng):
    wide = pd.DataFrame(rng.integers(5, size=(9, 4)), columns=list("abcd"))
    design = Design.from_ratings(cct.Ratings.from_wide(wide.assign(rater=range(9)), items=list("abcd"), rater="rater"))
    assert RaterPairs(design).compute_variances(design.category) == pytest.approx(wide.var().to_numpy())


def test_within_group_correlation_matches_explicit_pairs(rng):
    group, part, usable = rng.integers(8, size=60), rng.integers(3, size=60), rng.random(60) < 0.8
    values = (rng.normal(size=8)[group] + rng.normal(size=60)) * usable
    a, b = np.array([(i, j) for i, j in permutations(np.flatnonzero(usable), 2) if group[i] == group[j]]).T

    def compute_cosine(pair_mask):
        x, y = values[a[pair_mask]], values[b[pair_mask]]
        return x @ y / np.sqrt((x @ x) * (y @ y))

    overall, by_part = WithinGroupCorrelation(Groups.from_keys(group), Groups.from_keys(part), usable)(values)
    assert overall == pytest.approx(compute_cosine(slice(None)))
    assert by_part == pytest.approx([compute_cosine(part[a] == k) for k in range(3)])


def test_the_reduced_matrix_has_minres_communalities(rng):
    correlation = np.corrcoef(rng.normal(size=80) * rng.uniform(0.5, 1.5, (7, 1)) + rng.normal(size=(7, 80)))
    is_known = np.ones((7, 7), dtype=bool)
    is_known[0, 1] = is_known[1, 0] = False
    used = np.triu(is_known, 1)
    loading = optimize.least_squares(lambda d: (correlation - np.outer(d, d))[used], np.full(7, 0.5)).x
    expected = np.where(used | used.T, correlation, np.outer(loading, loading))
    assert compute_reduced_correlation(correlation, is_known) == pytest.approx(expected, abs=1e-4)


def test_predictive_moments_and_replicates_match_the_probabilities(rng):
    probabilities = np.array([[0.1, 0.2, 0.3, 0.4], [0.7, 0.3, 0.0, 0.0]])
    distribution = PredictiveDistribution(probabilities.cumsum(1)[:, :-1].repeat(20_000, axis=0))
    exact = [stats.rv_discrete(values=(range(4), row)) for row in probabilities]
    assert distribution.mean[[0, -1]] == pytest.approx([d.mean() for d in exact])
    assert distribution.variance[[0, -1]] == pytest.approx([d.var() for d in exact])
    category = distribution.sample_replicate(rng)
    proportions = [np.bincount(half, minlength=4) / half.size for half in category.reshape(2, -1)]
    assert np.array(proportions) == pytest.approx(probabilities, abs=0.012)
    assert np.exp(distribution.compute_log_probability(category)) == pytest.approx(
        probabilities[np.repeat([0, 1], 20_000), category]
    )
    assert stats.kstest(CheckDataset(category, distribution, rng).quantile, "norm").pvalue > 0.001
    assert stats.kstest(CheckDataset(category[::-1], distribution, rng).quantile, "norm").pvalue < 1e-10


@pytest.mark.parametrize("statistic_count", [1, 100])
@pytest.mark.parametrize("family", ["normal", "exponential", "poisson"])
def test_false_positive_rate_is_bounded_for_many_and_for_skewed_statistics(rng, family, statistic_count):
    trial_count, statuses = 250, []
    for _ in range(trial_count):
        values = getattr(rng, family)(size=(101, statistic_count)).astype(float)
        statuses.append(
            ReplicateComparison(values[:1], values[1:]).evaluate_statistics({"k": range(statistic_count)}, 0).status
        )
    # Counting among 100 replicates cannot resolve less than 1 in 101.
    assert statuses.count("fail") <= stats.binom.ppf(0.999, trial_count, max(FAIL_P, 1 / 101))
    assert trial_count - statuses.count("pass") <= stats.binom.ppf(0.999, trial_count, WARN_P)


def test_a_deviation_must_be_both_large_and_significant(rng):
    comparison = ReplicateComparison(np.array([[0.0, 0.3, 0.6, -1.2]]), rng.normal(0, 0.01, (200, 4)))
    assert comparison.evaluate_statistics({"k": range(4)}, 1.0).table["status"].tolist() == [
        "pass",
        "pass",
        "warn",
        "fail",
    ]
    assert comparison.evaluate_statistics({"k": range(4)}, 1.0, one_sided=True).status == "warn"
