"""The peers of the consensus models: the same likelihoods and priors as a careful PyMC user writes them by hand.

    python -m tests.benchmarks.peer_families NAME RATINGS.csv
Mixtures start at the true solution, from START.npy beside the ratings, so that their labels cannot switch.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from tests.benchmarks.figures import print_measurements

REPORTED = ["rater_competence", "rater_guess", "confusion", "rater_shift", "rater_scale", "difficulty", "prevalence"]
REPORTED += ["culture_share", "competence_sd", "difficulty_sd", "truth_sd", "noise_sd", "skill_sd", "confusion_sd"]


def count_levels(codes):
    return int(codes.max()) + 1


def build_multiplier(name, sd, size, centred):
    log = pm.ZeroSumNormal(f"log_{name}", sd if centred else 1, shape=size)
    return pm.Deterministic(name, pt.exp(log if centred else sd * log))


def sum_out(log_weights, pointwise, unit):
    """`pointwise` has a row per rating and a column per hidden class."""
    totals = pt.zeros((count_levels(unit), pointwise.shape[1]))[unit].inc(pointwise)
    pm.Potential("rating", pm.math.logsumexp(totals + log_weights, axis=1).sum())


def build_condorcet(r, i, y, start):
    raters, items, classes = map(count_levels, (r, i, y))
    mean, sd = pm.Normal("competence_mean", 0, 1), pm.HalfNormal("competence_sd", 1)
    log_odds = pm.Normal("log_odds", mean, sd, shape=raters)
    pm.Deterministic("rater_competence", pt.sigmoid(log_odds))
    lean = pm.HalfNormal("guess_sd", 1) * pm.ZeroSumNormal("lean", 1, shape=(raters, classes))
    guess = pm.Deterministic("rater_guess", pt.special.softmax(lean, axis=1))
    if start is None:
        difficulty = build_multiplier("difficulty", pm.HalfNormal("difficulty_sd", 0.5), items, centred=False)
        knows = pt.sigmoid(log_odds[r] - pt.log(difficulty)[i])[:, None]
        weights, unit, truth = pm.Dirichlet("prevalence", np.full(classes, 3.0)), i, np.eye(classes)[y]
    else:
        knows = pt.sigmoid(log_odds)[r][:, None]
        logits = pm.ZeroSumNormal("logits", 3, shape=start.shape, initval=4 * (start - 1 / classes))
        weights, unit, truth = pm.Dirichlet("culture_share", np.ones(2)), r, pt.special.softmax(logits, axis=2)[i, :, y]
    sum_out(pt.log(weights), pt.log(knows * truth + (1 - knows) * guess[r, y][:, None]), unit)


def build_dawid_skene(r, i, y, start):
    raters, classes = count_levels(r), count_levels(y)
    mean, sd = pm.Normal("clarity_mean", 0.7, 0.5), pm.HalfNormal("clarity_sd", 0.3)
    wrong = np.nonzero(1 - np.eye(classes))
    clarity = pt.zeros((classes, classes))[wrong].set(pt.exp(mean + sd * pm.Normal("clarity_z", shape=wrong[0].size)))
    skill = 1 + pm.ZeroSumNormal("skill", pm.HalfNormal("skill_sd", 0.5), shape=raters)
    preference = pm.HalfNormal("preference_sd", 1) * pm.ZeroSumNormal("preference_z", 1, shape=(raters, classes))
    deviations = pm.HalfNormal("confusion_sd", 0.5) * pm.ZeroSumNormal("own_z", 1, shape=(raters, classes, classes))
    log_confusion = pt.special.log_softmax(preference[:, None] + deviations - skill[:, None, None] * clarity, axis=2)
    pm.Deterministic("confusion", pt.exp(log_confusion))
    sum_out(pt.log(pm.Dirichlet("prevalence", np.full(classes, 3.0))), log_confusion[r, :, y], i)


def build_latent_truth(r, i, y, start):
    raters, items = count_levels(r), count_levels(i)
    mean, sd = pm.Normal("truth_mean", 0, 2), pm.HalfNormal("truth_sd", 2)
    truth = pm.Normal("truth", mean, sd, shape=(items, 1 if start is None else 2), initval=start)
    shift = pm.ZeroSumNormal("rater_shift", pm.HalfNormal("shift_sd", 1), shape=raters)
    scale = build_multiplier("rater_scale", pm.HalfNormal("scale_sd", 0.5), raters, centred=True)[r][:, None]
    competence = build_multiplier("rater_competence", pm.HalfNormal("competence_sd", 0.5), raters, centred=True)
    difficulty = build_multiplier("difficulty", pm.HalfNormal("difficulty_sd", 0.5), items, centred=True)
    location, sharp = truth[i] - shift[r][:, None], (competence[r] / difficulty[i])[:, None]
    if y.dtype.kind == "f":
        rescaled = 8 * ((y - y.min()) / np.ptp(y) - 0.5)
        rating = pm.Normal.dist(location / scale, pm.HalfNormal("noise_sd", 2) / (sharp * scale))
        pointwise = pm.logp(rating, rescaled[:, None])
    else:
        c = np.arange(1, y.max() + 1)
        cuts = np.r_[-100, np.log(c / (y.max() + 1 - c)), 100]
        upper, lower = (pt.sigmoid((scale * cuts[k][:, None] - location) * sharp) for k in (y + 1, y))
        pointwise = pt.log(upper - lower + 1e-300)
    if start is None:
        pm.Potential("rating", pointwise.sum())
    else:
        sum_out(pt.log(pm.Dirichlet("culture_share", np.ones(2))), pointwise, r)


def select_reported(posterior):
    return posterior.to_dataset()[[name for name in REPORTED if name in posterior and posterior[name].std() > 0]]


def build_model(name, table, truths):
    build = {"gcm": build_condorcet, "dawid_skene": build_dawid_skene}.get(
        name.removesuffix("_cultures"), build_latent_truth
    )
    start = truths if name.endswith("_cultures") else None
    with pm.Model() as built:
        build(*(table[column].to_numpy() for column in ("rater", "item", "rating")), start)
    return built


if __name__ == "__main__":
    name, path = sys.argv[1], Path(sys.argv[2])
    started, table = time.perf_counter(), pd.read_csv(path)
    with build_model(name, table, np.load(path.with_name("START.npy"))):
        tree = pm.sample(1000, tune=400, chains=4, cores=2, random_seed=1, progressbar=False, nuts_sampler="nutpie")
    seconds = time.perf_counter() - started
    print_measurements(select_reported(tree["posterior"]), seconds, tree["sample_stats"]["diverging"].sum())
