import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit, ndtr

import ccttools as cct
from tests import designs

RAGGED = {"i1": 2, "i2": 3, "i3": 5, "i4": 5, "i5": 3, "i6": 5}
FACTORS = {"a": ["i1", "i2", "i3"], "b": ["i4", "i5", "i6"]}
RATER_EFFECTS = [cct.Shift("role"), cct.Scale("role"), cct.Competence(), cct.ItemBias()]
COMBINATIONS = {
    "ltrm": (cct.ltrm(), 5),
    "ltrm, free, probit, gamma": (cct.ltrm(thresholds="free", link="probit", multipliers="gamma"), RAGGED),
    "extended": (cct.extended_ltrm(FACTORS, "group + age", "role", subject_spread="group", rater_spread="role"), 4),
    "grm": (cct.grm(FACTORS), 5),
    "grm, marker, ragged": (cct.grm(FACTORS, "marker", subject_effects="age"), RAGGED),
    "rich": (cct.Model(cct.Factors(FACTORS), cct.ItemThresholds(), [*RATER_EFFECTS, cct.Halo(by_item=True)]), RAGGED),
    "halo": (cct.Model(cct.Factors(), cct.SharedThresholds(), [cct.Shift(), cct.Halo()]), 4),
    "binary": (cct.Model(cct.Factors(), cct.SharedThresholds(), cct.Shift(), cct.Difficulty("item")), 2),
    "rater thresholds": (cct.Model(cct.Factors(residual="item"), cct.RaterThresholds(), RATER_EFFECTS), 5),
}


def build_design(categories=5, subject_count=60):
    subjects = pd.DataFrame(
        {"group": np.resize(["x", "y", "z"], subject_count), "age": np.linspace(20, 60, subject_count)}
    )
    return cct.complete_design(subjects, 6, pd.DataFrame({"role": list("aabb")}), categories)


def compute_closed_form(simulation, link):
    """Return P(rating <= c) from the public parameters, without the model's graph."""
    true, codes = simulation.parameters, simulation.ratings.codes
    indices = {role: xr.DataArray(codes[role].to_numpy(), dims="row") for role in ("subject", "item", "rater")}

    def get_parameter(name, default=0.0):
        return true[name].isel(indices, missing_dims="ignore") if name in true else default

    location = (
        get_parameter("truth")
        if "truth" in true
        else xr.dot(get_parameter("score"), get_parameter("loading"), dim="construct")
    )
    location = location + (0 if "truth" in true else get_parameter("item_intercept"))
    if "halo" in true:
        signs = np.sign(true["loading"])
        first = signs.isel(item=(signs != 0).argmax("item"))
        keys = (signs * np.sign(signs.sum("item") + first.drop_vars("item") / 2)).sum("construct")
        halo = true["halo"].isel(form=indices["subject"] * true.sizes["rater"] + indices["rater"]).values
        location = location + halo * get_parameter("halo_weight", 1.0) * keys.isel(item=indices["item"])
    cuts = (
        get_parameter("rater_scale", 1.0) * get_parameter("threshold")
        + get_parameter("rater_shift")
        + get_parameter("item_bias")
        - location
    )
    cuts = cuts * get_parameter("rater_competence", 1.0) / get_parameter("difficulty", 1.0)
    return (expit if link == "logit" else ndtr)(cuts.fillna(np.inf).transpose("row", "cut").values)


def assert_follows_closed_form(simulation, link="logit"):
    """The log-likelihood and the sum of the ratings lie within four SDs of their expected values."""
    category = simulation.ratings.codes["category"].to_numpy()
    probabilities = np.diff(compute_closed_form(simulation, link), prepend=0, append=1)
    logs, rows = np.log(np.maximum(probabilities, 1e-300)), np.arange(category.size)
    for values in (logs, np.broadcast_to(np.arange(logs.shape[1]), logs.shape)):
        expected = (probabilities * values).sum(1)
        variance = (probabilities * (values - expected[:, None]) ** 2).sum()
        assert abs((values[rows, category] - expected).sum()) < 4 * np.sqrt(variance)


@pytest.mark.parametrize("combination", COMBINATIONS)
def test_ratings_follow_the_equation(combination):
    model, categories = COMBINATIONS[combination]
    assert_follows_closed_form(model.simulate(build_design(categories), seed=1), model.response.link)


@pytest.mark.parametrize("combination", COMBINATIONS)
def test_true_values_round_trip_as_parameters(combination):
    model, categories = COMBINATIONS[combination]
    first = model.simulate(build_design(categories, 12), seed=2)
    second = model.simulate(first.ratings, seed=3, parameters=first.parameters)
    xr.testing.assert_allclose(*(s.parameters.drop_vars("padded_threshold", errors="ignore") for s in (first, second)))
    assert not second.ratings.codes.equals(first.ratings.codes)


def test_ratings_depend_on_the_seed_and_not_on_the_design_values():
    model, rows = cct.extended_ltrm(), build_design(subject_count=40)
    subject, item = rows.codes["subject"] % 5, rows.codes["item"]
    with_a_reversed_item = rows.with_categories(np.where(item == 0, 4 - subject, subject))
    with pytest.raises(cct.ModelError, match="runs against"):
        model.build_design(with_a_reversed_item)
    first, second = (model.simulate(ratings, seed=1) for ratings in (rows, with_a_reversed_item))
    assert first.ratings.codes.equals(second.ratings.codes)
    assert not first.ratings.codes.equals(model.simulate(rows, seed=2).ratings.codes)


@pytest.mark.parametrize(
    ("combination", "name", "value"),
    [
        ("rich", "rater_scale", [0.3, 1, 1, 4]),
        ("rich", "rater_shift", [-3, 0, 0, 3]),
        ("rich", "threshold", [-3, 0, 0.5, 1]),
        ("rich", "halo_sd", 0),
        ("ltrm", "difficulty", 0.2),
        ("ltrm", "threshold", [-4, -3, 2, 3]),
        ("ltrm, free, probit, gamma", "threshold", [-2, -1, 0, 3]),
        ("grm", "threshold", [-4, -3, 2, 3]),
        ("grm, marker, ragged", "threshold", [-4, -3, 2, 3]),
        ("rater thresholds", "threshold", xr.DataArray([-4, -3, 2, 3], dims="cut")),
        ("halo", "loading", [2, 2, -2, 2, -1, 3]),
    ],
)
def test_fixed_values_take_effect(combination, name, value):
    model, categories = COMBINATIONS[combination]
    simulation = model.simulate(build_design(categories), seed=1, parameters={name: value})
    actual = simulation.parameters[name].squeeze().values
    assert (np.isclose(actual, value) | np.isnan(actual)).all()
    assert_follows_closed_form(simulation, model.response.link)


def test_scores_have_the_fixed_correlations_effects_and_sds():
    effects = xr.DataArray([[1.0, 0], [0, -2], [-1, 2]], dims=("score_term", "construct"))
    fixed_values = {"construct_corr": -0.6, "score_effect": effects, "construct_sd": [1, 2], "loading": 1.5}
    true = cct.grm(FACTORS, "marker", subject_effects="group").simulate(
        build_design(subject_count=900), seed=1, parameters=fixed_values
    )
    residual = true.parameters["score"].values - np.tile(effects, (300, 1))
    assert residual.reshape(300, 3, 2).mean(0) == pytest.approx(0, abs=0.35)
    assert residual.std(0) == pytest.approx([1, 2], rel=0.08)
    assert np.corrcoef(residual.T)[0, 1] == pytest.approx(-0.6, abs=0.07)
    assert true.parameters["loading"].values.T.tolist() == [[1, 1.5, 1.5, 0, 0, 0], [0, 0, 0, 1, 1.5, 1.5]]


def test_labelled_values_are_matched_by_label():
    intercepts = pd.Series([6.0, 5, 4, 3, 2, 1, 0], index=["i6", "i5", "i4", "i3", "i2", "i1", "unused"])
    true = (
        COMBINATIONS["halo"][0]
        .simulate(build_design(subject_count=5), seed=1, parameters={"item_intercept": intercepts})
        .parameters
    )
    assert true["item_intercept"].values.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("fixed_values", [{}, {"score_effect": 0.05}, {"construct_corr": 0.5}])
def test_standardized_scores_increase_with_the_ratings(fixed_values):
    model, rows = cct.grm(FACTORS, subject_effects="age"), build_design()
    for seed in range(4):
        simulation = model.simulate(rows, seed=seed, parameters=fixed_values)
        table = simulation.ratings.to_frame()
        for construct, items in FACTORS.items():
            raw = table[table["item"].isin(items)].groupby("subject")["rating"].mean()
            assert np.corrcoef(raw, simulation.parameters["score"].sel(construct=construct))[0, 1] > 0
        for name, value in fixed_values.items():
            assert simulation.parameters[name][0, 1] == pytest.approx(value)


def test_reversed_items_are_returned_in_the_original_coding():
    rows = cct.complete_design(300, 3, reverse=["i3"])
    table = cct.grm().simulate(rows, seed=1, parameters={"loading": 2, "threshold": [-2, -1, 1, 2]}).ratings.to_frame()
    correlations = table.pivot(index="subject", columns="item", values="rating").corr().loc["i1"]
    assert correlations["i2"] > 0.3 > -0.3 > correlations["i3"]


@pytest.mark.parametrize(
    ("combination", "fixed_values", "message"),
    [
        ("grm", {"loadings": 1}, "Did you mean 'loading'"),
        ("grm", {"loading": [1, 2, 3]}, r"item \(6\) by construct \(2\)"),
        ("grm", {"loading": "high"}, "must be a number"),
        ("grm", {"loading": np.nan}, "finite"),
        ("grm", {"score": pd.Series({"x": 1.0})}, "an array over subject"),
        ("grm", {"threshold": [1, 0, 2, 3]}, "must rise"),
        ("grm", {"construct_corr": 1.2}, "positive definite"),
        ("grm", {"construct_corr": [[2, 0], [0, 2]]}, "correlation matrix"),
        ("grm", [1, 2], "must be a dict"),
        ("ltrm", {"truth_sd": -1}, "cannot be negative"),
        ("ltrm", {"truth_sd": [1, 2]}, "one number"),
        ("ltrm", {"rater_scale": 0}, "must be positive"),
        ("ltrm", {"rater_shift": pd.Series({0: 1.0})}, "lacks rater 1"),
        ("ltrm, free, probit, gamma", {"threshold": np.arange(24.0).reshape(6, 4)}, "cannot take the value"),
        ("extended", {"rater_shift_effect": [1, 1]}, "sum to zero"),
    ],
)
def test_values_that_cannot_take_effect_are_rejected(combination, fixed_values, message):
    model, categories = COMBINATIONS[combination]
    with pytest.raises(cct.ModelError, match=message):
        model.simulate(build_design(categories, 6), seed=1, parameters=fixed_values)


@pytest.mark.parametrize("fit", ["example_fit", "paper_fit"])
def test_true_values_have_the_layout_of_a_posterior_draw(fit, request):
    fit = request.getfixturevalue(fit)
    draw = fit.idata["posterior"].to_dataset().isel(chain=0, draw=0, drop=True)
    true = fit.model.simulate(fit.ratings, seed=1).parameters
    xr.testing.assert_identical(xr.zeros_like(true[list(draw)].reset_coords(drop=True)), xr.zeros_like(draw))
    replicate = fit.model.simulate(fit.ratings, seed=1, parameters=draw)
    xr.testing.assert_allclose(replicate.parameters["score"], draw["score"])
    means = [r.codes.groupby(["subject", "item"])["category"].mean() for r in (fit.ratings, replicate.ratings)]
    assert np.corrcoef(means)[0, 1] > 0.6
    with pytest.raises(cct.ModelError, match="Choose one draw"):
        fit.model.simulate(fit.ratings, parameters=fit.idata["posterior"])


def test_halos_by_construct_have_the_fixed_sds():
    ratings = designs.build_ratings(subjects=200, raters=4)
    model = cct.default_model(ratings, designs.TWO_CONSTRUCTS)
    truth = model.simulate(ratings, seed=0, parameters={"construct_halo_sd": [0.5, 2.0]}).parameters
    np.testing.assert_allclose(truth["halo"].std("form"), [0.5, 2.0], rtol=0.1)
    assert truth["halo_sd"] == pytest.approx(np.sqrt((0.25 + 4) / 2))
    assert not model.simulate(ratings, seed=0, parameters={"halo_sd": 0}).parameters["halo"].any()
