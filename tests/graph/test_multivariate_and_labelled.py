"""Multivariate distributions in `Graph.draw`, and priors with a value per label. Nothing here is compiled."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import ccttools as cct
from ccttools.graph.evaluation import UNCOMPILED
from ccttools.inference.backend.density import build_density, evaluate_uncompiled
from ccttools.posterior.draws import Samples
from ccttools.posterior.predictive_graph import ConditionedGraph
from tests import designs
from tests.unsampled import build_prior_fit

ITEM_MEANS = {f"i{k}": k - 2.0 for k in (3, 0, 5, 1, 4, 2)}
NEW_RATER = pd.DataFrame({"subject": ["s0"], "item": "i0", "rater": "new"})


class Joint(cct.RaterEffect):
    distribution: str = "Dirichlet"
    dim: str = "item"

    def build(self, graph):
        size = graph.design.count_levels(self.dim)
        parameters = {"Dirichlet": {"a": np.full(size, 2.0)}, "MvNormal": {"cov": np.eye(size) + 0.5}}
        value = graph.draw("joint", getattr(pm, self.distribution), self.dim, **parameters.get(self.distribution, {}))
        return cct.Term("location", value, self.dim)


class Leniency(cct.RaterEffect):
    default_priors = {"leniency": cct.Prior("Normal")}  # noqa: RUF012

    def build(self, graph):
        return cct.Term("location", graph.parameter("leniency", "rater"), "rater")


def build_model(*raters, truth=None, **priors):
    return cct.Model(truth or cct.Factors(), cct.FixedThresholds(), raters, priors=priors)


@pytest.mark.parametrize("dim", ["item", "rater"])
@pytest.mark.parametrize(("distribution", "total"), [("ZeroSumNormal", 0), ("Dirichlet", 1), ("MvNormal", None)])
def test_a_multivariate_variable_has_its_free_shape_and_constraint(distribution, total, dim):
    model, ratings = build_model(Joint(distribution, dim)), designs.build_ratings()
    graph, rng = model.build_graph(model.build_design(ratings)), np.random.default_rng(0)
    assert graph.coordinates.blocks["joint"].start.shape == (len(ratings.labels[dim]) - (total is not None),)
    point = [rng.normal(size=block.start.shape) for block in graph.coordinates.blocks.values()]
    values = dict(zip(graph.variables, evaluate_uncompiled(build_density(graph), [point])[0], strict=False))
    assert total is None or values["joint"].sum() == pytest.approx(total)
    fit = build_prior_fit(model, ratings)
    assert fit.scores()["points"].notna().all()
    assert fit.predict(ratings.to_frame().head(1)).notna().all(axis=None)


def test_a_new_rater_is_drawn_around_a_zero_sum_panel():
    fit = build_prior_fit(build_model(Joint("ZeroSumNormal", "rater")), designs.build_ratings(raters=3), draws=1500)
    conditioned = ConditionedGraph.from_rows(fit, fit.ratings.rows(NEW_RATER))
    outputs = [conditioned.graph.variables["joint"].value]
    values = [x.item() for (x,) in conditioned.evaluate_outputs(outputs, Samples.from_idata(fit.idata, 1500), 0)]
    assert np.std(values) == pytest.approx(np.sqrt(1 + 1 / 3), rel=0.06)


def test_a_new_level_of_another_joint_distribution_is_rejected():
    with pytest.raises(cct.ModelError, match="joint distribution over the fitted levels of 'rater'"):
        build_prior_fit(build_model(Joint("Dirichlet", "rater")), designs.build_ratings()).predict(NEW_RATER)


def test_labelled_priors_have_the_density_of_each_label():
    sigma = pd.Series({label: 3 + mean / 2 for label, mean in ITEM_MEANS.items()})
    model = build_model(
        truth=cct.Factors(designs.TWO_CONSTRUCTS, "marker"),
        item_intercept=cct.Prior("Normal", mu=ITEM_MEANS, sigma=sigma),
        loading=cct.Prior("Normal", mu=ITEM_MEANS, sigma=2),
        construct_sd=cct.Prior("Normal", mu=dict(zip(designs.TWO_CONSTRUCTS, (1, 2), strict=True)), sigma=1),
    )
    pymc_model, means = model.build(designs.build_ratings()), np.arange(6) - 2.0
    expected = {
        "item_intercept": stats.norm.logpdf(0.7, means, 3 + means / 2),
        "free_loading": stats.norm.logpdf(0.7, means[[1, 2, 4, 5]], 2),
        "construct_sd": stats.truncnorm.logpdf(0.7, [-1, -2], np.inf, [1, 2]),
    }
    for name, density in expected.items():
        np.testing.assert_allclose(
            pm.logp(pymc_model[name], np.full(density.shape, 0.7)).eval(mode=UNCOMPILED), density
        )


def test_a_labelled_prior_is_saved_and_applies_to_the_raters_that_it_names(tmp_path):
    model = build_model(Leniency(), leniency=cct.Prior("Normal", mu={"r1": 1, "r0": 0, "r2": 2, "late": 30}, sigma=1))
    build_prior_fit(model, designs.build_ratings(raters=3)).save(tmp_path / "fit.nc")
    fit = cct.load(tmp_path / "fit.nc", [Leniency])
    assert fit.model == model and "Normal(mu={'late': 30, 'r0': 0, 'r1': 1, 'r2': 2}, sigma=1)" in repr(fit.model)
    assert fit.predict(NEW_RATER.assign(rater="late")).iloc[0, -1] > 0.99
    assert fit.check()["category_use"].status in ("pass", "warn", "fail")
    with pytest.raises(cct.ModelError, match="no value for 'new'"):
        fit.predict(NEW_RATER)


@pytest.mark.parametrize(
    ("name", "parameters", "truth", "message"),
    [
        ("item_intercept", {"mu": {"i0": 1}}, None, "no value for item 'i1'"),
        ("item_intercept", {"mu": [1, 2]}, None, "dict or Series by label"),
        ("item_intercept", {"mu": {"i0": np.nan}}, None, "finite number for 'i0'"),
        ("item_intercept", {"mu": ITEM_MEANS, "sigma": {"i0": 1}}, None, "same labels"),
        ("item_intercept", {"sigma": ITEM_MEANS}, None, "not valid"),
        ("truth_sd", {"mu": ITEM_MEANS}, None, "cannot have labels"),
        ("loading", {"mu": ITEM_MEANS}, None, "symmetric about 0"),
        ("loading", {"sigma": dict.fromkeys(ITEM_MEANS, 1)}, cct.Factors(2), "can be rotated only"),
    ],
)
def test_invalid_labelled_priors_are_rejected(name, parameters, truth, message):
    with pytest.raises(cct.ModelError, match=message):
        build_model(truth=truth, **{name: cct.Prior("Normal", **parameters)}).build(designs.build_ratings())
