"""Models of real ratings, by ccttools or written directly in PyMC and sampled with nutpie.

python -m tests.benchmarks.real_data ours|peer essays|summaries|grm|rasch|embedded DIRECTORY
"""

import sys
import time
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import ccttools as cct
import ccttools.api.facades  # as for the peer, imports are not timed
from tests.benchmarks.figures import print_measurements

CRITERIA, BELIEFS = [f"k{k}" for k in range(1, 6)], [f"PolConsp{k}" for k in range(1, 11)]
FILES = {"essays": "sirt_ratings2.csv", "summaries": "summeval_experts.csv", "grm": "conspiracies.csv"}
FILES["rasch"], WRITING_CRITERIA = "writing.csv", ["style", "org", "conv", "sent_form"]
FILES["embedded"] = FILES["rasch"]
PARTS = ["document", "system"]
DEFAULT_MODEL_VARIABLES = [
    *("score", "loading", "item_intercept", "threshold", "rater_shift", "rater_scale", "rater_competence"),
    *("item_bias", "truth_sd", "halo_sd", "shift_sd", "scale_sd", "competence_sd", "item_bias_sd"),
]
REPORTED = {
    "essays": DEFAULT_MODEL_VARIABLES,
    "summaries": DEFAULT_MODEL_VARIABLES,
    "grm": ["score", "loading", "threshold", "construct_sd"],
    "rasch": ["score", "item_intercept", "threshold", "rater_shift", "construct_sd", "shift_sd"],
}
REPORTED["embedded"] = [*REPORTED["rasch"], "cost_intercept", "cost_slope", "cost_sd"]


def sample_with_ccttools(name, table, **options):
    if name != "embedded":
        return fit_with_ccttools(name, table, **options).idata
    ratings = read_writing(table)
    with pm.Model() as outer:
        variables = cct.make_rasch_model().build(ratings, into=outer)
        add_cost_regression(table, variables["score"][:, 0], ratings.labels["subject"])
    return cct.sample_pymc_model(outer, **options)


def read_writing(table):
    return cct.Ratings.from_wide(table, items=WRITING_CRITERIA, subject="student", rater="rater")


def add_cost_regression(table, score, students):
    """The user's own part of the embedded model. The cost is simulated from each student's mean rating."""
    means = table.groupby("student")[WRITING_CRITERIA].mean().mean(axis=1)
    cost = (means - means.mean()) / means.std() + np.random.default_rng(0).normal(size=len(means))
    mean = pm.Normal("cost_intercept") + pm.Normal("cost_slope") * score
    pm.Normal("cost", mean, pm.HalfNormal("cost_sd", 2), observed=cost.loc[students].to_numpy())


def fit_with_ccttools(name, table, **options):
    if name == "essays":
        return cct.fit(cct.Ratings.from_wide(table, items=CRITERIA, subject="idstud", rater="rater"), **options)
    if name == "summaries":  # the peers have no likelihood for reconciled ratings
        ratings = cct.Ratings.from_long(table, subject=PARTS, item="item", rater="rater")
        return cct.default_model(ratings, groups=()).replace(response=cct.Ordinal()).fit(ratings, **options)
    if name == "rasch":
        return cct.make_rasch_model().fit(read_writing(table), **options)
    return cct.grm(identify="marker").fit(cct.Ratings.from_wide(table, items=BELIEFS), **options)


def warm_caches(name, table, seed):
    subset = table[table["document"] > 20] if name == "summaries" else table.sample(frac=0.8, random_state=seed)
    sample_with_ccttools(name, subset, draws=4, tune=10, chains=2, progress=False)
    with pm.Model() as peer:
        globals()[name](subset)
    nutpie.compile_pymc_model(peer)


def essays(table):
    build_default_peer(table[CRITERIA].to_numpy(), table["idstud"], table["rater"])


def summaries(table):
    wide = table.pivot(index=[*PARTS, "rater"], columns="item", values="rating") - 1
    forms = wide.index.to_frame(index=False)
    build_default_peer(wide.to_numpy(), forms.groupby(PARTS).ngroup(), forms["rater"], [forms[part] for part in PARTS])


def build_default_peer(y, subject, rater, parts=()):
    """Non-centred, for a row of `y` per form. With `parts`, it has the terms that many ratings per rater bring."""
    (p, subjects), (r, raters) = pd.factorize(subject), pd.factorize(rater)
    n_p, n_r, n_i = len(subjects), len(raters), y.shape[1]

    def build_zero_sum_effects(name, sigma, shape, axes=None):
        z = pm.ZeroSumNormal(f"{name}_z", shape=shape, n_zerosum_axes=axes or len(shape))
        return pm.HalfNormal(f"{name}_sd", sigma) * z

    score, loading = pm.Normal("score", shape=n_p), pm.Normal("loading", 0, 3, shape=n_i, initval=np.full(n_i, 2.0))
    truth = pm.Normal("item_intercept", 0, 4, shape=n_i) + score[:, None] * loading
    weight = pt.exp(build_zero_sum_effects("residual_weight", 0.25, (n_i,))) if parts else 1
    truth += pm.HalfNormal("truth_sd", 1) * weight * pm.Normal("truth_z", shape=(n_p, n_i))
    gaps = pm.LogNormal("threshold_gap", 0.5, 1, shape=(y.max() - 1,))
    gaps *= pt.exp(pm.HalfNormal("threshold_gap_sd", 0.5) * pm.Normal("gap_z", shape=(n_i, y.max() - 1)))
    cuts = pm.Deterministic("threshold", build_centred_cuts(gaps))
    if parts:
        gap_deviations = build_zero_sum_effects("rater_gap", 0.5, (n_r, n_i * (y.max() - 1))).reshape((n_r, n_i, -1))
        cuts = build_centred_cuts(gaps * pt.exp(gap_deviations))[r]
    shift = pm.Deterministic("rater_shift", build_zero_sum_effects("shift", 1, (n_r,)))
    scale = pm.Deterministic("rater_scale", pt.exp(build_zero_sum_effects("scale", 0.5, (n_r,))))
    competence = pm.Deterministic("rater_competence", pt.exp(build_zero_sum_effects("competence", 0.5, (n_r,))))[
        r, None
    ]
    bias = pm.Deterministic("item_bias", build_zero_sum_effects("item_bias", 1, (n_r, n_i)))
    halo = pm.HalfNormal("halo_sd", 2) * pm.Normal("halo_z", shape=len(y))
    location = truth[p] + (halo - shift[r])[:, None] - bias[r]
    for part in parts:
        g, groups = pd.factorize(part)
        location -= build_zero_sum_effects(f"{part.name}_bias", 1, (len(groups), n_i, n_r), axes=1).transpose(0, 2, 1)[
            g, r
        ]
    form_cuts = (scale[r, None] * competence)[:, :, None] * cuts
    pm.OrderedLogistic("y", location * competence, form_cuts, observed=y, compute_p=False)


def build_centred_cuts(gaps):
    cuts = pt.concatenate([pt.zeros_like(gaps[..., :1]), gaps.cumsum(-1)], axis=-1)
    return cuts - cuts.mean(-1, keepdims=True)


def grm(table):
    """The marker model, with non-centred scores."""
    y = table[BELIEFS].to_numpy() - 1
    score = pm.Deterministic("score", pm.LogNormal("construct_sd", 0, 1) * pm.Normal("score_z", shape=len(y)))
    loading = pt.concatenate([[1.0], pm.Normal("loading", 0, 3, shape=y.shape[1] - 1, initval=np.ones(y.shape[1] - 1))])
    shape, ordered = (y.shape[1], y.max()), pm.distributions.transforms.ordered
    cuts = pm.Normal("threshold", 0, 5, shape=shape, transform=ordered, initval=np.indices(shape)[1] - 1.0)
    pm.OrderedLogistic("y", score[:, None] * loading, cuts, observed=y, compute_p=False)


def rasch(table):
    """The many-facet partial credit model, with a row per form. Every effect has many ratings, so is centred."""
    y = table[WRITING_CRITERIA].to_numpy()
    (p, subjects), (r, raters) = pd.factorize(table["student"]), pd.factorize(table["rater"])
    score = pm.Normal("score", 0, pm.LogNormal("construct_sd", 0, 1), shape=len(subjects))
    shift = pm.ZeroSumNormal("rater_shift", pm.HalfNormal("shift_sd", 1), shape=len(raters))
    location = (score[p] - shift[r])[:, None] + pm.Normal("item_intercept", 0, 4, shape=y.shape[1])
    steps = pm.Deterministic(
        "threshold", build_centred_cuts(pm.Normal("step_gap", 2, 4, shape=(y.shape[1], y.max() - 1)))
    )
    step_totals = pt.concatenate([pt.zeros((y.shape[1], 1)), steps.cumsum(1)], axis=1)
    pm.Categorical("y", logit_p=location[:, :, None] * np.arange(y.max() + 1) - step_totals, observed=y)
    return score, subjects


def embedded(table):
    add_cost_regression(table, *rasch(table))


if __name__ == "__main__":
    implementation, name, directory = sys.argv[1:]
    start = time.perf_counter()
    table = pd.read_csv(Path(directory) / FILES[name])
    if implementation == "ours":
        tree = sample_with_ccttools(name, table, seed=1, cores=2, progress=False)
    else:
        with pm.Model():
            globals()[name](table)
            tree = pm.sample(1000, tune=400, chains=4, cores=2, random_seed=1, progressbar=False, nuts_sampler="nutpie")
    seconds = time.perf_counter() - start
    draws = tree["posterior"].to_dataset()[REPORTED[name]]
    if name == "grm":
        print("construct_sd alone:", end=" ")
        print_measurements(draws[["construct_sd"]], seconds, 0)
        draws = (
            draws.isel(item=slice(1, None)) if implementation == "ours" else draws
        )  # the marker's loading is a constant
    print_measurements(draws, seconds, tree["sample_stats"]["diverging"].sum())
