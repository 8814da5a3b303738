"""The adjacent-category response and the Rasch preset, against NumPy and a hand-written PyMC model."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import softmax

import ccttools as cct
from ccttools.cli.arguments import parse_arguments
from ccttools.cli.modelling import choose_model
from ccttools.graph.evaluation import AS_BUILT, UNCOMPILED
from ccttools.likelihood.adjacent_kernel import build_adjacent_sum
from ccttools.likelihood.predictor import Lookup, Predictor
from tests import designs
from tests.unsampled import build_prior_fit

RAGGED = [2, 3, 5, 5, 4, 3]


def compute_probabilities(location, steps):
    """Return the probabilities by rating and category. A step that is NaN does not exist."""
    log_weights = np.cumsum(np.pad(location[:, None] - steps, [(0, 0), (1, 0)]), axis=1)
    return softmax(np.nan_to_num(log_weights, nan=-np.inf), axis=1)


def compute_rasch_probabilities(values, ratings):
    subject, item, rater = (ratings.codes[role].to_numpy() for role in ("subject", "item", "rater"))
    location = values["score"][subject, 0] + values["item_intercept"][item] - values["rater_shift"][rater]
    return compute_probabilities(location, values["threshold"][item])


@pytest.mark.parametrize(
    ("slope", "expected"), [(1, [0.05763, 0.25827, 0.42582, 0.25827]), (1.5, [0.02496, 0.23683, 0.50137, 0.23683])]
)
def test_probabilities_equal_reference_values(slope, expected):
    cuts = pt.as_tensor(np.tile(slope * (np.array([-1.0, 0, 1]) - 0.5), (6, 1)))
    log_probability = cct.PartialCredit().log_probability(np.arange(-1, 5), cuts).eval(mode=UNCOMPILED)
    np.testing.assert_allclose(np.exp(log_probability), [0, *expected, 0], atol=1e-5)


@pytest.mark.parametrize(("rating_count", "width", "sd"), [(1, 1, 1), (5001, 4, 1), (700, 100, 1), (700, 3, 500)])
@pytest.mark.parametrize("factor_count", [0, 2])
def test_kernel_equals_the_reference_in_value_and_gradient(rating_count, width, sd, factor_count):
    rng, tables = np.random.default_rng(0), []

    def build_lookup(values):
        tables.append(pytensor.shared(values))
        return Lookup(tables[-1], len(values), rng.integers(len(values), size=rating_count))

    steps = build_lookup(rng.normal(0, sd, (5, width)))
    locations = [build_lookup(rng.normal(0, sd, size)) for size in (40, 3)]
    stretches, precisions = ([build_lookup(rng.lognormal(0, 0.3, 7)) for _ in range(factor_count)] for _ in range(2))
    cut_counts = rng.choice([max(width - 2, 1), width], rating_count)
    predictor, category = (
        Predictor(steps, cut_counts, width, locations, stretches, precisions),
        rng.integers(cut_counts + 1),
    )
    reference = cct.PartialCredit().log_probability(category, predictor.build_standardized_cuts()).sum()
    actual, expected = (
        pytensor.function([], [total, *pytensor.grad(total, tables)], mode=AS_BUILT)()
        for total in (build_adjacent_sum(predictor, category), reference)
    )
    for actual_value, expected_value in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_value, expected_value, rtol=1e-9, atol=1e-8, equal_nan=False)
    with pytest.raises(IndexError, match="category must be between"):
        build_adjacent_sum(predictor, cut_counts + 1)


@pytest.mark.parametrize("steps", ["item", "shared"])
def test_preset_equals_a_hand_written_model_in_log_density(steps):
    ratings, rng = designs.build_ratings(), np.random.default_rng(0)
    subject, item, rater, category = (ratings.codes[k].to_numpy() for k in ("subject", "item", "rater", "category"))
    with pm.Model() as reference:
        score = pm.Normal("score", 0, pm.LogNormal("construct_sd", 0, 1, shape=1), shape=(6, 1))
        intercept = pm.Normal("item_intercept", 0, 4, shape=6)
        shift = pm.ZeroSumNormal("rater_shift", pm.HalfNormal("shift_sd", 1), shape=3)
        gaps = pm.Normal("step_gap", 2, 4, shape=(6 if steps == "item" else 1, 2))
        first = -(2 * gaps[:, 0] + gaps[:, 1]) / 3
        table = pt.stack([first, first + gaps[:, 0], first + gaps.sum(1)], axis=1)[item * (steps == "item")]
        logits = ((score[subject, 0] + intercept[item] - shift[rater])[:, None] - table).cumsum(1)
        pm.Categorical("rating", logit_p=pt.concatenate([np.zeros((item.size, 1)), logits], axis=1), observed=category)
    shapes = {"score": (6, 1), "construct_sd_log__": 1, "item_intercept": 6, "shift_sd_log__": ()}
    shapes |= {"rater_shift_zerosum__": 2, "step_gap": gaps.type.shape}
    point = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    assert (point["step_gap"] < 0).any()
    actual, expected = (
        pytensor.function(model.value_vars, model.logp(), mode=AS_BUILT)(**point)
        for model in (cct.make_rasch_model(steps).build(ratings), reference)
    )
    assert actual == pytest.approx(expected, abs=1e-6)


def test_simulation_follows_disordered_steps():
    steps = np.array([1.5, -2.0, 0.5])
    values = {"threshold": steps, "item_intercept": 0.3, "score": 0}
    simulation = cct.make_rasch_model("shared").simulate(
        cct.complete_design(2000, 5, None, 4), seed=1, parameters=values
    )
    proportions = np.bincount(simulation.ratings.codes["category"]) / 10_000
    np.testing.assert_allclose(proportions, compute_probabilities(np.array([0.3]), steps)[0], atol=0.015)


@pytest.mark.parametrize(
    "thresholds", [cct.SharedThresholds(), cct.ItemThresholds(), cct.ItemThresholds(False), cct.RaterThresholds()]
)
@pytest.mark.parametrize("intercepts", [True, False])
def test_estimated_steps_may_be_disordered(thresholds, intercepts):
    model = cct.Model(cct.Factors(intercepts=intercepts), thresholds, response=cct.PartialCredit())
    posterior = build_prior_fit(model, designs.build_ratings(), draws=20).idata["posterior"]
    assert (posterior["threshold"].diff("cut") < 0).any()
    assert "threshold_gap ~" not in repr(model)


def test_predictions_and_log_likelihood_follow_the_formula():
    ratings = designs.build_ratings(RAGGED)
    fit = build_prior_fit(cct.make_rasch_model(), ratings, draws=1)
    values = {name: variable.values[0, 0] for name, variable in fit.idata["posterior"].items()}
    expected = compute_rasch_probabilities(values, ratings)
    np.testing.assert_allclose(fit.predict(ratings.to_frame()), expected, atol=1e-9)
    pointwise = fit.extend("log_likelihood")["log_likelihood"]["rating"][0, 0]
    np.testing.assert_allclose(
        np.exp(pointwise), expected[np.arange(len(ratings)), ratings.codes["category"]], atol=1e-9
    )


def test_binary_ratings_have_the_reliability_of_the_ordinal_response():
    models = [
        cct.Model(cct.Factors(), cct.SharedThresholds(), [cct.Competence()], response=response)
        for response in (cct.Ordinal(), cct.PartialCredit())
    ]
    expected, actual = (build_prior_fit(model, designs.build_ratings(2), 5).reliability()["mean"] for model in models)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_noise_on_a_long_scale_is_the_inverse_of_a_ratings_information():
    """With equal gaps, a rating is close to normal with the variance 1 / gap, which is also its information."""
    gap, priors = 0.2, {"step_gap": 0.2, "construct_sd": 0.5, "item_intercept": 0}
    fit = build_prior_fit(cct.make_rasch_model("shared", priors=priors), designs.build_ratings(41, raters=1), draws=2)
    variance = fit.idata["posterior"]["score"].var("subject")
    proportion = fit.reliability().set_index("of")["mean"]["noise"]
    assert proportion == pytest.approx(float((gap / (gap + variance)).mean()), rel=0.1)


def test_preset_has_a_shift_only_with_several_raters():
    model = cct.make_rasch_model(priors={"shift_sd": 5})
    with_raters, without_raters = (build_prior_fit(model, designs.build_ratings(raters=n), 2).model for n in (3, 1))
    assert with_raters.raters == (cct.Shift(priors={"shift_sd": 5}),)
    assert without_raters.raters == ()


def test_preset_has_a_shift_for_each_facet_that_varies_within_an_item():
    table = designs.build_task_table(4, 2).assign(section=lambda table: table["item"] == "i0")
    ratings = designs.read_frame(table, facets=["task", "section"])
    fit = build_prior_fit(cct.make_rasch_model(priors={"facet_shift_sd": 5}), ratings, draws=2)
    assert fit.model.terms == (cct.RandomEffect("task", priors={"task_shift_sd": 5}),)
    means = fit.idata["posterior"].to_dataset().mean(["chain", "draw"])
    np.testing.assert_allclose(fit.summarize_facet("task")["mean"], means["task_shift"], atol=1e-5)
    difficulty = means["item_intercept"].mean() - means["item_intercept"]
    np.testing.assert_allclose(fit.summarize_facet("item")["mean"], difficulty, atol=1e-5)


def test_preset_keeps_unit_loadings_for_a_constant_or_reversed_first_item():
    table = designs.build_table(subjects=40, items=2, raters=1)
    for first_item in (1, 5 - table["rating"]):
        frame = table.assign(rating=table["rating"].mask(table["item"] == "i0", first_item))
        fit = build_prior_fit(cct.make_rasch_model(), designs.read_frame(frame, scale=range(1, 5)), draws=2)
        assert (fit.idata["posterior"]["loading"] == 1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cct.make_rasch_model("rater"), "steps"),
        (lambda: cct.make_rasch_model(factors=2), "must list the items"),
        (lambda: cct.make_rasch_model(priors={"threshold_gap": 1}), "'threshold_gap' has no part"),
        (lambda: cct.make_rasch_model().replace(thresholds=None), "PartialCredit response needs"),
        (lambda: cct.make_rasch_model().build(designs.build_continuous_ratings()), "ratings are continuous"),
        (lambda: cct.make_rasch_model(rater_effects="role").build(designs.build_ratings(raters=1)), "two named raters"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(cct.ModelError, match=message):
        call()


def test_command_line_selects_the_preset():
    options = parse_arguments(["fit", "ratings.csv", "--out", "results", "--model", "rasch", "--steps", "shared"])
    assert choose_model(options, designs.build_ratings()) == cct.make_rasch_model("shared")


def test_saved_fit_keeps_its_model_and_predictions(tmp_path):
    ratings = designs.build_ratings(RAGGED)
    fit = build_prior_fit(cct.make_rasch_model(), ratings, draws=5)
    fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    np.testing.assert_allclose(loaded.predict(ratings.to_frame()), fit.predict(ratings.to_frame()), atol=1e-5)
