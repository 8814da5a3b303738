"""Calibration of rankings, classifications and rater flags in simulation, and the rater table against Facets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, rankdata

import ccttools as cct
from tests.tables.test_rater_summary import INTERCEPTS, compute_log_probabilities

OPTIONS = {"cores": 1, "progress": False}
SEEDS, GROUP_COUNT, GROUP_SIZE, RATER_COUNT, CONTEST_SIZE = range(1, 7), 60, 8, 20, 4
CUTOFFS = [1.0, 1.5, 2.0]
# Minifac 4.5.0, for raters 1 to 8.
FACETS_TABLE = {
    "mean": [0.01, 0.09, -0.03, 0.12, -0.02, -0.35, 0.32, -0.13],
    "fair_average": [9.87, 9.46, 10.06, 9.34, 10.01, 12.13, 8.53, 10.63],
    "infit": [1.54, 0.71, 0.73, 0.95, 1.39, 1.15, 0.70, 0.48],
    "outfit": [1.46, 0.69, 0.70, 0.86, 1.36, 1.11, 0.76, 0.43],
}


def compute_true_points(scores):
    return (np.exp(compute_log_probabilities(scores[..., None] + INTERCEPTS)) @ np.arange(4)).mean(-1)


def fit_simulation(seed):
    """Return a fit of two forms per subject, each subject's true points, and each group's population mean."""
    rng, subject_count = np.random.default_rng(seed), GROUP_COUNT * GROUP_SIZE
    levels, shifts = rng.normal(0, 0.5, GROUP_COUNT), rng.normal(0, 0.5, RATER_COUNT)
    scores = levels.repeat(GROUP_SIZE) + rng.normal(size=subject_count)
    subject, position, item = np.indices((subject_count, 2, len(INTERCEPTS))).reshape(3, -1)
    rater = rng.random((subject_count, RATER_COUNT)).argsort(1)[subject, position]
    log_probabilities = compute_log_probabilities(scores[subject] + INTERCEPTS[item] - (shifts - shifts.mean())[rater])
    rating = (log_probabilities + rng.gumbel(size=log_probabilities.shape)).argmax(1)
    frame = pd.DataFrame({"subject": subject, "item": item, "rater": rater, "rating": rating})
    ratings = cct.Ratings.from_long(
        frame.assign(group=subject // GROUP_SIZE), subject="subject", item="item", rater="rater"
    )
    rasch = cct.make_rasch_model("shared")
    fit = rasch.replace(truth=replace(rasch.truth, groups=["group"])).fit(ratings, seed=seed, **OPTIONS)
    assert fit.converged
    population = compute_true_points(levels[:, None] + norm.ppf((np.arange(200) + 0.5) / 200)).mean(1)
    return fit, compute_true_points(scores), population


@pytest.fixture(scope="module")
def simulations():
    return [fit_simulation(seed) for seed in SEEDS]


def rank_contests(fit, means, population):
    """Yield the ranking of each disjoint set of CONTEST_SIZE groups, with the flag `is_best`."""
    group = fit.ratings.covariate("group", "rating")
    for contest in range(GROUP_COUNT // CONTEST_SIZE):
        ratings = fit.ratings.with_covariate("entrant", group.where(group // CONTEST_SIZE == contest))
        table = replace(fit, ratings=ratings).rank_groups("entrant", population=population)
        yield table.assign(is_best=means[table["group"]] == means[table["group"]].max())


@pytest.mark.parametrize("population", [False, True])
def test_rank_intervals_and_prob_best_are_calibrated(simulations, population):
    rankings, contests = [], []
    for fit, points, population_means in simulations:
        means = population_means if population else points.reshape(GROUP_COUNT, -1).mean(1)
        table = fit.rank_groups("group", population=population).sort_values("group")
        rankings.append(table.assign(true_mean=means, true_rank=rankdata(-means)))
        contests += rank_contests(fit, means, population)
    table, contests = pd.concat(rankings), pd.concat(contests)
    coverages = [
        table["true_mean"].between(table["lower"], table["upper"]).mean(),
        table["true_rank"].between(table["rank_lower"], table["rank_upper"]).mean(),
    ]
    bins = contests.groupby(pd.cut(contests["prob_best"], [-1, 0.1, 0.5, 1]))
    calibration = bins.agg(predicted=("prob_best", "mean"), realised=("is_best", "mean"), n=("is_best", "size"))
    print(f"\npopulation={population}: coverage of means and ranks {np.round(coverages, 3)}\n{calibration}")
    assert coverages == pytest.approx([0.9, 0.9], abs=3 * np.sqrt(0.09 / len(table)))
    errors = np.sqrt(calibration["predicted"] * (1 - calibration["predicted"]) / calibration["n"])
    assert ((calibration["predicted"] - calibration["realised"]).abs() < 3 * errors).all()


def test_predicted_accuracy_is_within_two_points_of_the_realised_one(simulations):
    for cutoff in CUTOFFS:
        predicted = [fit.summarize_classification(cutoff)["accuracy"].item() for fit, _, _ in simulations]
        realised = [
            (fit.classify_subjects(cutoff)["level"] == (points >= cutoff)).mean() for fit, points, _ in simulations
        ]
        largest = np.abs(np.subtract(predicted, realised)).max()
        print(
            f"\n{cutoff}: predicted {np.mean(predicted):.3f}, realised {np.mean(realised):.3f}, one fit {largest:.3f}"
        )
        assert np.mean(predicted) == pytest.approx(np.mean(realised), abs=0.02)


def test_raters_who_follow_the_model_have_mean_squares_of_one(simulations):
    table = pd.concat([fit.summarize_raters() for fit, _, _ in simulations])
    means = table[["infit", "outfit", "scale_use"]].mean()
    false_alarms = table["flags"].str.contains("middle|ends|noisy|outliers|predictable")
    print(f"\n{means.round(3).to_dict()}, flagged {false_alarms.sum()} of {len(table)}")
    assert means.tolist() == pytest.approx([1, 1, 1], abs=0.03)
    assert false_alarms.mean() < 0.05


def test_the_rater_table_tracks_facets(shared_data):
    roles = {"subject": "student", "item": "criterion", "rater": "rater", "facets": "task"}
    ratings = cct.Ratings.from_long(shared_data / "facets_interview.csv", scale=range(2, 23), **roles)
    # Wide fixed SDs match joint maximum likelihood, which pools nothing.
    priors = dict.fromkeys(["shift_sd", "facet_shift_sd", "construct_sd"], 10)
    fit = cct.make_rasch_model("shared", priors=priors).fit(ratings, seed=1, **OPTIONS)
    assert fit.converged
    table = fit.summarize_raters()
    print(f"\n{table[[*FACETS_TABLE, 'sd', 'separation', 'flags']].round(2)}")
    for name, reference in FACETS_TABLE.items():
        correlation, slope = np.corrcoef(reference, table[name])[0, 1], np.polyfit(reference, table[name], 1)[0]
        print(
            f"{name}: correlation {correlation:.4f}, slope {slope:.2f}, gap {(table[name] - reference).abs().max():.2f}"
        )
        assert correlation > 0.98
    # Unpooled shifts include their error variance, which Facets subtracts.
    assert np.sqrt(table["separation"][0] ** 2 - 1) == pytest.approx(1.77, abs=0.3)
