"""False alarms and power of `fit.check()` on small panels. One model structure serves all fits and all checks.

The simulator is independent of the package: 50 subjects, 8 items, and 2 of 8 raters per subject, so that each rater
gives about 100 ratings. Raters have shifts, halos and item biases. `log_sd` is the SD of their log noise and log scale.
"""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import ccttools as cct

SEEDS, MAX_FALSE_ALARMS, MIN_DETECTIONS = range(101, 121), 2, 16
ITEM_COUNT, RATER_COUNT = 8, 8
OPTIONS = {"cores": 1, "progress": False, "draws": 250, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


def simulate_panel(seed, subject_count=50, log_sd=0.0, noise_ratio=1.0, cluster_size=0, cluster_sd=0.0):
    """Rater 0 has `noise_ratio` times the median noise. The first `cluster_size` items share a further factor."""
    rng = np.random.default_rng(seed)
    subject, slot, item = np.indices((subject_count, 2, ITEM_COUNT)).reshape(3, -1)
    rater = (subject + slot * (1 + subject // RATER_COUNT % (RATER_COUNT - 1))) % RATER_COUNT
    score, cluster = rng.normal(size=(2, subject_count))
    truth = rng.normal(0, 0.7, ITEM_COUNT) + np.outer(score, rng.uniform(1.2, 2, ITEM_COUNT))
    truth += rng.normal(0, 0.5, truth.shape) + cluster_sd * np.outer(cluster, np.arange(ITEM_COUNT) < cluster_size)
    noise_sd, scale = rng.lognormal(0, log_sd, (2, RATER_COUNT))
    if noise_ratio != 1:
        noise_sd[0] = noise_ratio * np.median(noise_sd[1:])
    bias = rng.normal(0, 0.5, (RATER_COUNT, 1)) + rng.normal(0, 0.2, (RATER_COUNT, ITEM_COUNT))
    latent = truth[subject, item] + rng.normal(0, 0.5, (subject_count, 2))[subject, slot] - bias[rater, item]
    latent += noise_sd[rater] * rng.logistic(size=latent.size)
    rating = 1 + (latent[:, None] > scale[rater, None] * np.array([-3, -1, 1, 3])).sum(1)
    table = pd.DataFrame({"subject": subject, "item": item, "rater": rater, "rating": rating})
    return cct.Ratings.from_long(table, subject="subject", item="item", rater="rater", scale=range(1, 6)), score


MODEL = cct.Model(
    cct.Factors(),
    cct.ItemThresholds(),
    [cct.Shift(), cct.Scale(), cct.Competence(), cct.Halo(), cct.ItemBias()],
)


def fit_panel(seed, model=MODEL, **settings):
    ratings, score = simulate_panel(seed, **settings)
    return model.fit(ratings, seed=seed, **OPTIONS), score


def compute_coverage(fit, score):
    scores = fit.scores()
    return ((scores["lower"] <= score) & (score <= scores["upper"])).mean()


@pytest.mark.parametrize("log_sd", [0, 0.15])
def test_no_check_raises_more_than_a_tenth_false_alarms(log_sd):
    """The fits are short, so `sampling` is not counted."""
    checks = [
        check for seed in SEEDS for check in fit_panel(seed, log_sd=log_sd)[0].check() if check.name != "sampling"
    ]
    alarms = Counter(check.name for check in checks if check.status in ("warn", "fail"))
    print(f"\nLog SD {log_sd}: alarms {dict(alarms)}; failures {sum(check.status == 'fail' for check in checks)}")
    assert max(alarms.values(), default=0) <= MAX_FALSE_ALARMS


@pytest.mark.parametrize(
    "log_sd", [0, pytest.param(0.15, marks=pytest.mark.xfail(reason="100 ratings do not separate the two groups"))]
)
def test_a_rater_with_twice_the_noise_is_named(log_sd):
    tables = [fit_panel(seed, log_sd=log_sd, noise_ratio=2)[0].check()["infit_outfit"].table for seed in SEEDS]
    named = Counter(pd.concat(tables).query("role == 'rater' and status != 'pass'")["label"])
    print(f"\nLog SD {log_sd}: raters named {dict(named)}")
    assert named[0] >= MIN_DETECTIONS


def test_an_item_cluster_that_lowers_coverage_fails():
    fits = [fit_panel(seed, subject_count=200, cluster_size=4, cluster_sd=1.5) for seed in SEEDS[:10]]
    statuses = Counter(fit.check()["item_correlations"].status for fit, _ in fits)
    print(f"\nCluster: {dict(statuses)}; coverage {np.mean([compute_coverage(*pair) for pair in fits]):.3f}")
    assert statuses["fail"] >= 8


@pytest.mark.parametrize(
    ("cluster_size", "cluster_sd"),
    [
        (2, 1.0),
        pytest.param(4, 0.5, marks=pytest.mark.xfail(reason="It only warns at a coverage of 0.85 (SE 0.011)")),
        (4, 1.2),
    ],
)
def test_a_large_sample_fails_only_where_coverage_is_low(cluster_size, cluster_sd):
    fit, score = fit_panel(SEEDS[0], subject_count=1000, cluster_size=cluster_size, cluster_sd=cluster_sd)
    result, coverage = fit.check()["item_correlations"], compute_coverage(fit, score)
    print(f"\n{cluster_size} items, SD {cluster_sd}: coverage {coverage:.3f}; {result.status}: {result.message}")
    assert (result.status == "fail") == (coverage < 0.86)


def test_a_prior_that_conflicts_with_the_ratings_is_named():
    model = MODEL.replace(priors={"item_intercept": cct.Prior("Normal", mu=2, sigma=0.3)})
    results = [fit_panel(seed, model)[0].check()["prior_sensitivity"] for seed in SEEDS[:5]]
    print("", *(result.message for result in results), sep="\n")
    assert all(result.status == "warn" and "'item_intercept'" in result.message for result in results)
