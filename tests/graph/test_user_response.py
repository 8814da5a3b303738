"""A response that a user writes as one short class gets predictions, tables, plots, simulation and storage."""

from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit

import ccttools as cct
from tests import designs
from tests.graph.test_user_likelihood import evaluate_sampled_density, get_draw
from tests.unsampled import build_prior_fit


class Binomial(cct.Response):
    """Defines only a way to draw."""

    def random(self, parameters):
        return pm.Binomial.dist(parameters.shape[-1], logit_p=-parameters.mean(-1))


class Sequential(cct.Response):
    """Defines only a log-probability."""

    def log_probability(self, value, parameters):
        cut, value = pt.arange(parameters.shape[-1]), value[..., None]
        passed = pt.where(cut < value, -pt.softplus(parameters), 0)
        stopped = pt.where(pt.eq(cut, value), -pt.softplus(-parameters), 0)
        return (passed + stopped).sum(-1)


class BetaBinomial(cct.Response):
    """Has a parameter of its own."""

    default_priors: ClassVar = {"concentration": cct.Prior("LogNormal", mu=2, sigma=1)}

    def assemble_terms(self, graph):
        graph.parameter("concentration", positive=True)

    def parameters(self, graph, by_class=False):
        location = -super().parameters(graph, by_class).mean(-1)
        return graph.model["concentration"] * pt.sigmoid(pt.stack([location, -location], axis=-1))

    def random(self, parameters):
        return pm.BetaBinomial.dist(n=3, alpha=parameters[..., 0], beta=parameters[..., 1])


def make_model(response):
    priors = {"item_intercept": cct.Prior("Normal", mu=0, sigma=1), "loading": cct.Prior("Normal", mu=0, sigma=1)}
    return cct.Model(cct.Factors(residual=False), cct.FixedThresholds(), [cct.Shift()], None, response, priors)


def compute_sequential_probabilities(location):
    return -np.diff(expit(location - np.log([1 / 3, 1, 3])).cumprod(-1), prepend=1, append=0)


def compute_probabilities(response, values, ratings):
    subject, item, rater = (ratings.codes[role].to_numpy() for role in ("subject", "item", "rater"))
    truth = values["item_intercept"][item] + values["loading"][item, 0] * values["score"][subject, 0]
    return compute_probabilities_at(response, values, (truth - values["rater_shift"][rater])[:, None])


def compute_probabilities_at(response, values, location):
    if isinstance(response, Binomial):
        return stats.binom.pmf(np.arange(4), 3, expit(location))
    if isinstance(response, BetaBinomial):
        return stats.betabinom.pmf(np.arange(4), 3, *(values["concentration"] * expit([location, -location])))
    return compute_sequential_probabilities(location)


@pytest.fixture(params=[Binomial, Sequential, BetaBinomial])
def response(request):
    return request.param()


def test_sampled_density_uses_the_response():
    response = Sequential()
    ratings = designs.build_ratings()
    (actual, values), (binomial, _) = (evaluate_sampled_density(make_model(r), ratings) for r in (response, Binomial()))
    ratio = compute_probabilities(response, values, ratings) / compute_probabilities(Binomial(), values, ratings)
    assert actual - binomial == pytest.approx(np.log(ratio)[np.arange(len(ratings)), ratings.codes["category"]].sum())


def test_predictions_and_log_likelihood_use_the_response(response):
    ratings = designs.build_ratings()
    fit = build_prior_fit(make_model(response), ratings, draws=1)
    expected = compute_probabilities(response, get_draw(fit), ratings)
    np.testing.assert_allclose(fit.predict(ratings.to_frame()), expected, atol=1e-9)
    pointwise = fit.extend("log_likelihood")["log_likelihood"]["rating"][0, 0]
    np.testing.assert_allclose(np.exp(pointwise), expected[np.arange(len(ratings)), ratings.codes["category"]])


def test_simulation_uses_the_response(response):
    simulation = make_model(response).simulate(designs.build_ratings(subjects=500), seed=1)
    ratings, values = simulation.ratings, {name: value.values for name, value in simulation.parameters.items()}
    expected = compute_probabilities(response, values, ratings).mean(0)
    np.testing.assert_allclose(np.bincount(ratings.codes["category"]) / len(ratings), expected, atol=0.02)


def test_items_may_differ_in_their_number_of_categories():
    ratings = designs.build_ratings([2, 3, 5, 5, 4, 3])
    probabilities = build_prior_fit(make_model(Sequential()), ratings, 3).predict(ratings.to_frame()).to_numpy()
    np.testing.assert_array_equal((probabilities > 1e-12).sum(1), ratings.n_categories[ratings.codes["item"]])


def test_cultures_are_marginalized_for_a_response_that_cannot_draw():
    ratings = designs.build_ratings(subjects=1, raters=4)
    model = cct.Model(cct.Independent(cultures=2), cct.FixedThresholds(), response=Sequential())
    values = evaluate_sampled_density(model, ratings)[1]
    item, rater, category = (ratings.codes[role].to_numpy() for role in ("item", "rater", "category"))
    probabilities = compute_sequential_probabilities(values["truth"][item, :, None])[np.arange(item.size), :, category]
    joint = values["culture_share"] * np.array([probabilities[rater == k].prod(0) for k in range(4)])
    np.testing.assert_allclose(values["membership"], joint / joint.sum(1, keepdims=True))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # one draw has no SD
def test_category_curves_use_the_response(response):
    fit = build_prior_fit(make_model(response), designs.build_ratings(), draws=1)
    lines = fit.plot.categories().axes[0].lines[:4]
    expected = compute_probabilities_at(response, get_draw(fit), lines[0].get_xdata()[:, None])
    np.testing.assert_allclose(np.column_stack([line.get_ydata() for line in lines]), expected, atol=1e-6)


def test_saved_fit_gives_tables_without_the_class_and_predictions_with_it(tmp_path):
    ratings = designs.build_ratings()
    fit, path = build_prior_fit(make_model(Binomial()), ratings, draws=10), tmp_path / "fit.nc"
    fit.save(path)
    loaded = cct.load(path)
    for table in ("scores", "raters", "items", "reliability"):
        np.testing.assert_allclose(getattr(loaded, table)()["mean"], getattr(fit, table)()["mean"], atol=1e-5)
    with pytest.raises(cct.ModelError, match=r"components=\[Binomial\]"):
        loaded.predict(ratings.to_frame())
    predicted = cct.load(path, components=[Binomial]).predict(ratings.to_frame())
    np.testing.assert_allclose(predicted, fit.predict(ratings.to_frame()), atol=1e-5)


def test_incomplete_response_is_rejected():
    class Empty(cct.Response):
        pass

    class Unnormalized(Sequential):
        def log_probability(self, value, parameters):
            return 2 * super().log_probability(value, parameters)

    ratings = designs.build_ratings()
    with pytest.raises(cct.ModelError, match=r"Empty must define log_probability\(\) or random\(\)"):
        make_model(Empty()).build(ratings)
    with pytest.raises(cct.ModelError, match="needs a component in the thresholds slot"):
        make_model(Binomial()).replace(thresholds=None).build(ratings)
    with pytest.raises(cct.ModelError, match="would ignore the likelihood of Unnormalized"):
        build_prior_fit(make_model(Unnormalized()), ratings, 2).predict(ratings.to_frame())
