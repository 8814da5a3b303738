"""Each likelihood against enumeration of all latent classes, written from the definitions with NumPy and SciPy."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy.special import expit, logit, ndtr
from scipy.stats import norm

import ccttools as cct
from ccttools.checks.arviz_groups import compute_log_likelihood_group, thin_chains
from ccttools.graph.evaluation import UNCOMPILED
from ccttools.graph.expressions import build_evaluator
from tests import designs
from tests.unsampled import build_prior_fit

RATER_COUNT, ITEM_COUNT, CLASS_COUNT = 4, 3, 3
RATER, ITEM = (index[1:-1] for index in np.indices((RATER_COUNT, ITEM_COUNT)).reshape(2, -1))  # two cells are missing
ANSWER = np.array([0, 2, 1, 1, 2, 0, 1, 0, 2, 2])
SLIDER = np.array([0, 91, 55.5, 40, 73, 12, 61, 30, 100, 88])


def read_ratings(values, **options):
    return designs.read_frame(pd.DataFrame({"rater": RATER, "item": ITEM, "rating": values}), **options)


def compute_condorcet_probability(p, true_probability):
    knows = expit(logit(p["rater_competence"])[RATER] - np.log(p["difficulty"])[ITEM])
    return knows * true_probability + (1 - knows) * p["rater_guess"][RATER, ANSWER]


def compute_ordinal_probability(p, culture, cdf):
    cuts = np.r_[-np.inf, p["threshold"], np.inf]
    centre = p["truth"][ITEM, culture] - p["rater_shift"][RATER]
    precision = p["rater_competence"][RATER] / p["difficulty"][ITEM]
    upper, lower = ((p["rater_scale"][RATER] * cuts[k] - centre) * precision for k in (ANSWER + 1, ANSWER))
    return np.where(lower > 0, cdf(-lower) - cdf(-upper), cdf(upper) - cdf(lower))  # each precise in its own tail


def compute_continuous_density(p, culture):
    latent, scale = logit(0.005 + 0.99 * SLIDER / 100), p["rater_scale"][RATER]
    sd = p["noise_sd"] * p["difficulty"][ITEM] / p["rater_competence"][RATER] / scale
    rounding = 0.1**2 / 12
    return norm.pdf(latent, (p["truth"][ITEM, culture] - p["rater_shift"][RATER]) / scale, np.sqrt(sd**2 + rounding))


# The model, its ratings, and each rating's probability given the parameters and its latent class.
CASES = {
    "gcm": (cct.gcm(), read_ratings(ANSWER), lambda p, z: compute_condorcet_probability(p, z == ANSWER)),
    "dawid-skene": (cct.dawid_skene(), read_ratings(ANSWER), lambda p, z: p["confusion"][RATER, z, ANSWER]),
    "known": (
        cct.dawid_skene(known={1: 2}, pooled=False),
        read_ratings(ANSWER),
        lambda p, z: p["confusion"][RATER, z, ANSWER],
    ),
    "gcm cultures": (
        cct.gcm(2, difficulty=True),
        read_ratings(ANSWER),
        lambda p, v: compute_condorcet_probability(p, p["truth"][ITEM, v, ANSWER]),
    ),
    "ltrm cultures": (
        cct.ltrm(cultures=2),
        read_ratings(ANSWER),
        lambda p, v: compute_ordinal_probability(p, v, expit),
    ),
    "probit cultures": (
        cct.ltrm(cultures=2, link="probit", priors={"truth_sd": 0.5, "truth_mean": 0, "competence_sd": 0.1}),
        read_ratings(ANSWER),
        lambda p, v: compute_ordinal_probability(p, v, ndtr),
    ),
    "crm cultures": (
        cct.crm(2, priors={"noise_sd": 2}),
        read_ratings(SLIDER, scale="continuous", bounds=(0, 100)),
        compute_continuous_density,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_latent_classes_are_summed_out_exactly(case):
    model, ratings, compute_probability = CASES[case]
    fit = build_prior_fit(model, ratings, draws=3)
    latent_name, prior_name, unit = (
        ("membership", "culture_share", RATER) if "cultures" in case else ("truth", "prevalence", ITEM)
    )
    samples = thin_chains(fit, 3)
    by_unit, by_rating = (
        compute_log_likelihood_group(fit, samples, each)["rating"].values[0] for each in (False, True)
    )
    for draw in range(3):
        p = {name: variable.values[0, draw] for name, variable in fit.idata["posterior"].data_vars.items()}
        assignments = np.array(list(product(range(p[prior_name].size), repeat=unit.max() + 1)))
        assignments = assignments[assignments[:, 1] == 2] if case == "known" else assignments
        probabilities = np.array([compute_probability(p, assignment[unit]) for assignment in assignments])
        joint = p[prior_name][assignments].prod(1) * probabilities.prod(1)
        posterior = np.einsum("w,wuk->uk", joint / joint.sum(), np.eye(p[prior_name].size)[assignments])
        np.testing.assert_allclose(p[latent_name], posterior, atol=1e-9)
        assert by_unit[draw].sum() == pytest.approx(np.log(joint.sum()))
        np.testing.assert_allclose(
            by_rating[draw], np.log(joint.sum() / (joint[:, None] / probabilities).sum(0)), atol=1e-7
        )

    # PyMC's own log-likelihood has the same entry for each unit.
    options = {"extend_inferencedata": False, "progressbar": False, "compile_kwargs": {"mode": UNCOMPILED}}
    with pytensor.config.change_flags(cxx="", mode=UNCOMPILED):
        pymc_result = pm.compute_log_likelihood(fit.idata, model=model.build(ratings), **options)
    np.testing.assert_allclose(pymc_result["rating"].values[0], by_unit, atol=1e-7)


def enumerate_shared_errors(p, model, item):
    """P(true class, the item's ratings), summed over the second class and m = 0, 1/2, 1."""
    a, rated = p["ambiguity"] * CLASS_COUNT / (CLASS_COUNT - 1), item == ITEM
    weights = np.array([0.25**a / a, 0.5 * 0.5 ** (2 * a - 1), 0.25 ** (1 + a) / (1 + a)])
    by_class = [CASES[model][2](p, z)[rated] for z in range(CLASS_COUNT)]
    joint = np.zeros(CLASS_COUNT)
    for z, second, step in product(range(CLASS_COUNT), range(CLASS_COUNT), range(3)):
        likelihood = ((1 - step / 2) * by_class[z] + step / 2 * by_class[second]).prod()
        joint[z] += p["prevalence"][z] * p["prevalence"][second] * weights[step] / weights.sum() * likelihood
    return joint


@pytest.mark.parametrize(("name", "preset"), [("gcm", cct.gcm), ("dawid-skene", cct.dawid_skene)])
def test_shared_errors_are_summed_out_exactly(name, preset):
    model, ratings = preset(shared_errors=True, known={1: 2}), read_ratings(ANSWER)
    fit = build_prior_fit(model, ratings, draws=3)
    by_item = compute_log_likelihood_group(fit, thin_chains(fit, 3))["rating"].values[0]
    for draw in range(3):
        p = {key: variable.values[0, draw] for key, variable in fit.idata["posterior"].data_vars.items()}
        joint = np.array([enumerate_shared_errors(p, name, item) for item in range(ITEM_COUNT)])
        joint[1] *= np.eye(CLASS_COUNT)[2] / p["prevalence"][2]
        np.testing.assert_allclose(p["truth"], joint / joint.sum(1, keepdims=True), atol=1e-9)
        np.testing.assert_allclose(by_item[draw], np.log(joint.sum(1)))
    graph = model.build_graph(model.build_design(ratings))
    np.testing.assert_allclose(
        *build_evaluator(graph, [model.response.build_fused_log_likelihood(graph)], p.keys() - {"truth"})(p),
        by_item[2].sum(),
    )


def test_default_model_has_shared_errors_and_presets_do_not():
    for ratings in (read_ratings(ANSWER, scale="nominal"), read_ratings(ANSWER % 2)):
        assert "ambiguity" in cct.default_model(ratings).collect_priors()
    assert "ambiguity" not in cct.gcm().collect_priors() | cct.dawid_skene().collect_priors()


def test_simulated_raters_share_their_errors():
    item, rater = np.indices((400, 10)).reshape(2, -1)
    design = designs.read_frame(pd.DataFrame({"item": item, "rater": rater, "rating": item % 2}))
    model, truth = cct.gcm(difficulty=False, shared_errors=True), np.eye(2)[np.arange(400) % 2]
    fixed_parameters = {"rater_competence": 0.999, "truth": truth, "prevalence": [0.5, 0.5], "ambiguity": 0.5}
    errors = (
        (model.simulate(design, seed=1, parameters=fixed_parameters).ratings.codes["category"] != item % 2)
        .groupby(item)
        .mean()
    )
    # With a = 1, the weights of m = 0, 1/2 and 1 are 8:8:1, and half of the items draw another class.
    assert errors.mean() == pytest.approx(5 / 34, abs=0.04)
    assert errors.var() > 3 * errors.mean() * (1 - errors.mean()) / 10


def test_predictions_average_over_the_posterior_of_the_class():
    fit = build_prior_fit(cct.dawid_skene(), read_ratings(np.array(["x", "y", "z"])[ANSWER], scale="nominal"), draws=5)
    posterior = fit.idata["posterior"]
    expected = (posterior["truth"].sel(item=2) * posterior["confusion"].sel(rater=3)).sum("true_class")
    predicted = fit.predict(pd.DataFrame({"rater": [3, 99], "item": 2}))
    assert list(predicted) == ["x", "y", "z"]
    np.testing.assert_allclose(predicted.iloc[0], expected.mean(("chain", "draw")))
    np.testing.assert_allclose(predicted.sum(axis=1), 1)


def test_continuous_predictions_are_in_the_users_units_and_direction():
    ratings = read_ratings(SLIDER * 3 - 50, scale="continuous", reverse=[1])
    fit = build_prior_fit(cct.crm(), ratings, draws=20)
    p = fit.idata["posterior"].to_dataset().sel(rater=2)
    latent = ((p["truth"] - p["rater_shift"]) / p["rater_scale"]).mean(("chain", "draw")).values
    predicted = fit.predict(pd.DataFrame({"rater": 2, "item": [0, 1]}))
    np.testing.assert_allclose(predicted["mean"], 100 + 300 / 8 * latent[:2] * [1, -1])
    consensus = fit.consensus()
    np.testing.assert_allclose(consensus["mean"], 100 + 300 / 8 * p["truth"].mean(("chain", "draw")) * [1, -1, 1], 1e-4)
    np.testing.assert_allclose(consensus["raw_mean"], pd.Series(SLIDER * 3 - 50).groupby(ITEM).mean())
