"""A user's observed variables, potentials and responses count wherever the model is used, or are rejected."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit

import ccttools as cct
from ccttools.checks.replicates import PredictiveEvaluator
from ccttools.checks.sensitivity import compute_log_priors
from ccttools.graph.evaluation import UNCOMPILED
from ccttools.inference.backend.density import build_density
from ccttools.inference.verification import build_verified_graph
from ccttools.posterior import rescoring
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import extend_with_fitted_ratings
from ccttools.tables.points import RATER_POINTS
from tests import designs
from tests.unsampled import build_prior_fit

OPTIONS = {"seed": 1, "cores": 1, "progress": False}
LAPSE_RATE = 0.3
pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


class Cost(cct.RaterEffect):
    """A subject's cost rises with their score. `source` says where the data come from."""

    source: str = "covariate"
    default_priors: ClassVar = {"cost_slope": cct.Prior("Normal", mu=0, sigma=5)}

    def build(self, graph):
        mean = graph.parameter("cost_slope") * graph.offers["score"][:, 0]
        if self.source == "covariate":
            pm.Normal("cost", mean, 0.5, observed=graph.covariate("years", "subject"))
        elif self.source == "array":
            pm.Normal("cost", mean, 0.5, observed=np.arange(6.0))
        elif graph.design.category is not None:
            pm.Normal("cost", mean, 0.5, observed=graph.covariate("years", "subject"))


class PenalizedShift(cct.RaterEffect):
    def build(self, graph):
        offset = graph.varying("offset", "rater", pt.constant(1.0))
        pm.Potential("penalty", -3 * offset**2)
        return cct.Term("location", offset, "rater")


class UncheckedProbability(cct.RaterEffect):
    def build(self, graph):
        pm.Bernoulli("event", graph.draw("rate", pm.Normal, mu=0.5), observed=1)


class Lapse(cct.Ordinal):
    def log_probability(self, value, parameters):
        return pt.log((1 - LAPSE_RATE) * pt.exp(super().log_probability(value, parameters)) + LAPSE_RATE / 4)


class CustomObserved(cct.Ordinal):
    def add_observed_variable(self, graph):
        cuts = 2 * self.parameters(graph)
        pm.OrderedLogistic("rating", 0, cuts, observed=self.get_observed_ratings(graph), compute_p=False)


class HeavyTails(cct.Continuous):
    def random(self, parameters):
        return pm.StudentT.dist(3, mu=parameters[..., 0], sigma=parameters[..., 1])


class TemperedNominal(cct.Nominal):
    def log_probability(self, value, parameters):
        return 0.5 * super().log_probability(value, parameters)


def make_model(*raters, response=None):
    return cct.Model(cct.Factors(residual=False), cct.FixedThresholds(), raters, response=response or cct.Ordinal())


def evaluate_sampled_density(model, ratings, offset=0.0):
    """Return the sampled density and the variables, at a seeded point of the coordinates."""
    graph, rng = build_verified_graph(model, model.build_design(ratings)), np.random.default_rng(0)
    density = build_density(graph)
    point = [
        block.start + offset + rng.normal(0, 0.1, block.start.shape) for block in graph.coordinates.blocks.values()
    ]
    value, *values = pytensor.function(density.inputs, [density.log_density, *density.values], mode=UNCOMPILED)(*point)
    return value, dict(zip(graph.variables, values, strict=False))


def compute_probabilities(values, ratings, precision=1.0):
    """Return the probabilities by rating and category, for `make_model()` without rater effects."""
    subject, item = ratings.codes["subject"], ratings.codes["item"]
    truth = values["item_intercept"][item] + values["loading"][item, 0] * values["score"][subject, 0]
    return np.diff(expit(precision * (np.log([1 / 3, 1, 3]) - truth[:, None])), prepend=0, append=1)


def get_draw(fit):
    return {name: variable.values[0, 0] for name, variable in fit.idata["posterior"].items()}


@pytest.mark.parametrize(
    ("response", "precision", "lapse_rate"),
    [(Lapse(), 1, LAPSE_RATE), (CustomObserved(), 2, 0)],
    ids=["logp", "observe"],
)
def test_a_subclass_is_sampled_with_its_own_likelihood(response, precision, lapse_rate):
    ratings = designs.build_ratings()
    rated = np.arange(len(ratings)), ratings.codes["category"]
    parent, values = evaluate_sampled_density(make_model(), ratings)
    probabilities = (1 - lapse_rate) * compute_probabilities(values, ratings, precision) + lapse_rate / 4
    expected = np.log(probabilities / compute_probabilities(values, ratings))[rated].sum()
    assert evaluate_sampled_density(make_model(response=response), ratings)[0] - parent == pytest.approx(expected)

    fit = build_prior_fit(make_model(response=response), ratings, draws=1)
    probabilities = (1 - lapse_rate) * compute_probabilities(get_draw(fit), ratings, precision) + lapse_rate / 4
    np.testing.assert_allclose(
        np.exp(fit.extend("log_likelihood")["log_likelihood"]["rating"][0, 0]), probabilities[rated], atol=1e-9
    )
    if lapse_rate:
        np.testing.assert_allclose(fit.predict(ratings.to_frame()), probabilities)
    else:
        with pytest.raises(cct.ModelError, match="would ignore the likelihood of CustomObserved"):
            fit.predict(ratings.to_frame())


def test_simulation_and_points_use_an_overridden_log_probability():
    model = make_model(cct.Shift(), response=Lapse())
    simulation = model.simulate(designs.build_ratings(subjects=200), seed=1, parameters={"item_intercept": 50})
    assert (simulation.ratings.codes["category"] < 3).mean() == pytest.approx(0.75 * LAPSE_RATE, abs=0.025)
    subclass, parent = (
        build_prior_fit(m, designs.build_ratings(), 20).get_derived_result(RATER_POINTS)
        for m in (model, make_model(cct.Shift()))
    )
    np.testing.assert_allclose(subclass["points"], (1 - LAPSE_RATE) * parent["points"], atol=1e-5)


def test_a_continuous_subclass_is_sampled_with_its_own_distribution():
    ratings = designs.build_continuous_ratings(subjects=1)
    models = [cct.Model(cct.Independent(), response=response) for response in (cct.Continuous(), HeavyTails())]
    (normal, values), (heavy, _) = (evaluate_sampled_density(model, ratings) for model in models)
    error = 8 * (ratings.codes["category"] - 0.5) - values["truth"][ratings.codes["item"]]
    z = error / values["noise_sd"]
    assert heavy - normal == pytest.approx((stats.t(3).logpdf(z) - stats.norm.logpdf(z)).sum(), rel=1e-3)
    with pytest.raises(cct.ModelError, match="would ignore the likelihood of HeavyTails"):
        build_prior_fit(models[1], ratings).check()


def test_class_probabilities_use_an_overridden_log_probability():
    ratings = designs.read_frame(designs.build_table(subjects=4, items=1), scale="nominal")
    values = evaluate_sampled_density(cct.dawid_skene(pooled=False).replace(response=TemperedNominal()), ratings)[1]
    likelihood = np.log(values["confusion"][ratings.codes["rater"], :, ratings.codes["category"]])
    joint = values["prevalence"] * np.exp(0.5 * pd.DataFrame(likelihood).groupby(ratings.codes["subject"]).sum().values)
    np.testing.assert_allclose(values["truth"].reshape(joint.shape), joint / joint.sum(1, keepdims=True))


def test_a_users_rater_effect_keeps_the_fast_likelihood():
    model = cct.default_model(designs.build_ratings(), designs.TWO_CONSTRUCTS, "group * years", "role")
    model = model.replace(raters=[*model.raters, PenalizedShift()])
    assert not build_verified_graph(model, model.build_design(designs.build_ratings())).design.choices[
        "plain likelihood"
    ]


def test_an_invalid_parameter_of_an_observed_variable_has_no_density():
    model = make_model(UncheckedProbability())
    assert np.isfinite(evaluate_sampled_density(model, designs.build_ratings(), offset=0.5)[0])
    assert evaluate_sampled_density(model, designs.build_ratings(), offset=2)[0] == -np.inf


def simulate_costs(subject_count):
    table = designs.build_table(subjects=subject_count, items=3, raters=2, noise=1)
    return table.assign(years=3 * np.linspace(-1.5, 1.5, subject_count)[table["subject"].str[1:].astype(int)])


@pytest.mark.parametrize("method", ["nuts", "advi"])
def test_an_observed_variable_counts_in_the_fit_and_in_new_scores(method):
    table = simulate_costs(40)
    fit = make_model(Cost()).fit(designs.read_frame(table), method=method, draws=200, **OPTIONS)
    slope = fit.idata["posterior"]["cost_slope"]
    assert float(slope.mean()) == pytest.approx(table["years"].std(), abs=0.5)
    assert float(slope.std()) < 0.5
    form = table[table["subject"] == "s20"]
    scores = fit.score_new(
        pd.concat([form.assign(subject="cheap", years=-3.0), form.assign(subject="dear", years=3.0)])
    )
    np.testing.assert_allclose(scores["mean"], np.array([-3, 3]) / float(slope.mean()), atol=0.25)


def test_an_observed_variable_has_its_log_likelihood_and_data():
    fit = build_prior_fit(make_model(Cost()), designs.build_ratings(), draws=3)
    tree, values = fit.extend("log_likelihood"), get_draw(fit)
    years = np.arange(6) * 7 % 5
    expected = stats.norm(values["cost_slope"] * values["score"][:, 0], 0.5).logpdf(years)
    np.testing.assert_allclose(tree["log_likelihood"]["cost"][0, 0], expected)
    np.testing.assert_array_equal(tree["observed_data"]["cost"], years)


@pytest.mark.parametrize("source", ["array", "fitted rows only"])
def test_new_scores_reject_an_observed_variable_of_the_fitted_rows(source):
    fit = build_prior_fit(make_model(Cost(source)), designs.build_ratings())
    with pytest.raises(cct.ModelError, match="'cost' is defined for the fitted ratings only"):
        fit.score_new(designs.build_table().assign(subject=lambda table: "new " + table["subject"]))


def test_a_potential_counts_as_a_prior_and_blocks_draws_that_would_ignore_it():
    model, ratings = make_model(PenalizedShift()), designs.build_ratings()
    fit, rows = build_prior_fit(model, ratings), ratings.to_frame().head(2)
    expected = -3 * (fit.idata["posterior"]["offset"].values[0] ** 2).sum(1)
    np.testing.assert_allclose(compute_log_priors(fit, PredictiveEvaluator(fit).graph)["penalty"], expected)
    np.testing.assert_allclose(fit.predict(rows.assign(subject="new")).sum(axis=1), 1)
    for call in (
        lambda: fit.predict(rows.assign(rater="new")),
        lambda: fit.extend("prior"),
        lambda: model.simulate(ratings),
        lambda: model.check_priors(ratings),
    ):
        with pytest.raises(cct.ModelError, match=r"'offset', which would ignore the potential 'penalty'"):
            call()


def test_the_ratings_and_each_extra_factor_are_one_likelihood_of_the_graph():
    model = make_model(Cost(), PenalizedShift())
    graph = model.build_graph(model.build_design(designs.build_ratings()))
    kinds = {name: (entry.is_extra, entry.is_potential) for name, entry in graph.likelihoods.items()}
    assert kinds == {"rating": (False, False), "cost": (True, False), "penalty": (True, True)}


def test_a_potential_on_a_new_raters_effect_counts_in_new_scores():
    fit = build_prior_fit(make_model(PenalizedShift()), designs.build_ratings(), draws=2)
    new = fit.ratings.new_ratings(designs.build_table(subjects=1, raters=1).assign(subject="new", rater="new"))
    extension = extend_with_fitted_ratings(fit, new, np.array([-1]))
    conditioned = rescoring.condition_on_ratings(fit, extension.design, extension.positions)
    known = rescoring.build_known_inputs(conditioned, Samples.from_idata(fit.idata, 2))[0]
    graph = rescoring.build_free_graph(conditioned, known)

    def evaluate_density():
        density = build_density(graph, known)
        function = pytensor.function(density.inputs, [density.log_density, density.values[-3]], mode=UNCOMPILED)
        return function(*(block.start + 0.5 for block in graph.coordinates.blocks.values()))

    penalized, offset = evaluate_density()  # the last whitening gives a deviation, an SD and a base
    del graph.likelihoods["penalty"]
    assert offset != 0
    assert penalized - evaluate_density()[0] == pytest.approx(-3 * offset.item() ** 2)
