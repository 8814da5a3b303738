"""The shapes, covariates and construct-level variables of a user's components."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import ccttools as cct
from ccttools.components.factors.identification import find_unidentified_constructs
from ccttools.graph.expressions import build_evaluator
from tests import designs
from tests.unsampled import build_prior_fit

ONE = pt.constant(1.0, dtype="float64")


def make_model(build, truth=None, priors=None):
    component = type("Custom", (cct.RaterEffect,), {"build": lambda _, graph: build(graph), "__module__": __name__})
    return cct.Model(
        truth or cct.Factors(residual=False), cct.FixedThresholds(), [cct.Shift(), component()], priors=priors
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda g: cct.Term("location", g.varying("x", "rater", ONE), "item"),
        lambda g: cct.Term("location", g.varying("x", "item", ONE), "rater"),
        lambda g: cct.Term("precision", pt.exp(g.varying("x", "rater", ONE)), "rating"),
        lambda g: cct.Term("location", g.varying("x", ("item", "rater"), ONE), ("rater", "item")),
        lambda g: cct.Term("location", g.varying("x", "rater", ONE)[:1], "rater"),
        lambda g: cct.Term("location", g.per_rating(g.varying("x", "item", ONE), "rater"), "rating"),
        lambda g: cct.Term(
            "location", g.varying("x", "rater", ONE)[g.data("index", g.design.compute_index("item"))], "rating"
        ),
        lambda g: cct.Term("location", g.report("y", g.varying("x", "rater", ONE)[:2], "rater").sum(), ()),
    ],
)
def test_a_wrong_shape_is_rejected_by_name(build):
    with pytest.raises(cct.ModelError, match=r"Custom.* shape"):
        make_model(build).fit(designs.build_ratings(), progress=False)


def test_an_unknown_dim_is_rejected():
    with pytest.raises(cct.ModelError, match="not 'raters'"):
        make_model(lambda g: cct.Term("location", g.varying("x", "rater", ONE), "raters")).build(
            designs.build_ratings()
        )


def build_slope(graph, dim="rater"):
    return graph.per_rating(graph.varying("slope", dim, ONE), dim)


@pytest.mark.parametrize(
    ("role", "build", "expected"),
    [
        ("location", lambda g: build_slope(g) * g.covariate("years"), lambda x: x - x.mean()),
        ("location", lambda g: -(g.covariate("years") / 60) * build_slope(g), lambda x: (x.mean() - x) / 60),
        (
            "location",
            lambda g: build_slope(g) * g.per_rating(g.covariate("years", "subject"), "subject"),
            lambda x: x - x.mean(),
        ),
        ("precision", lambda g: pt.exp(build_slope(g) * g.covariate("years")), lambda x: np.exp(x - x.mean())),
        ("location", lambda g: build_slope(g) * g.covariate("years", center=False), lambda x: x),
        ("location", lambda g: build_slope(g) * pt.sqrt(g.covariate("years")), np.sqrt),
        ("location", lambda g: build_slope(g, "form") * g.covariate("years"), lambda x: x),
    ],
)
def test_a_covariate_is_centered_only_under_a_slope_per_rater(role, build, expected):
    model, ratings = make_model(lambda graph: cct.Term(role, build(graph), "rating")), designs.build_ratings()
    graph = model.build_graph(model.build_design(ratings))
    slope = np.ones(graph.design.count_levels(*graph.variables["slope"].dims))
    (term,) = build_evaluator(graph, [graph.terms[-1].value], ["slope"])({"slope": slope})
    np.testing.assert_allclose(term, expected(designs.build_table()["years"].to_numpy()))


def test_predictions_use_the_fitted_mean_and_an_earlier_fit_keeps_its_origin():
    model = make_model(lambda graph: cct.Term("location", build_slope(graph) * graph.covariate("years"), "rating"))
    table = designs.build_table()
    fit = build_prior_fit(model, designs.read_frame(table), draws=5)
    choices = {key: value for key, value in fit.record.choices.items() if key != "covariate means"}
    uncentered = replace(fit, record=replace(fit.record, choices=choices), cache={})
    rows = table.head(4)
    pd.testing.assert_frame_equal(
        fit.predict(rows), uncentered.predict(rows.assign(years=rows["years"] - table["years"].mean()))
    )


class ConstructLeniency(cct.RaterEffect):
    """A rater's offset on each construct, in the scores' units. `sd_dims` are those of its SD."""

    sd_dims: tuple = ("construct",)
    default_priors: ClassVar = {"leniency_sd": cct.Prior("HalfNormal", sigma=1)}

    def build(self, graph):
        sd = graph.parameter("leniency_sd", self.sd_dims, positive=True)
        leniency = graph.varying("leniency", ("rater", "construct"), sd)
        graph.report("best_score", graph.offers["score"].max(0), "construct")
        return cct.Term("location", leniency @ graph.offers["loading"].T, ("rater", "item"))


def make_leniency_fit(factors, sd_dims):
    model = cct.Model(cct.Factors(factors, residual=False), cct.FixedThresholds(), [ConstructLeniency(sd_dims)])
    return build_prior_fit(model, designs.build_ratings(subjects=12), draws=30)


@pytest.mark.parametrize("factors", [designs.TWO_CONSTRUCTS, 2], ids=["signs", "rotation"])
def test_alignment_transforms_a_users_variables(factors, monkeypatch):
    aligned = make_leniency_fit(factors, ())
    monkeypatch.setattr(cct.Factors, "align", lambda *_: None)
    unaligned, rows = make_leniency_fit(factors, ()), designs.build_table(subjects=12)
    assert not np.allclose(aligned.idata["posterior"]["score"], unaligned.idata["posterior"]["score"])
    pd.testing.assert_frame_equal(aligned.predict(rows), unaligned.predict(rows))
    np.testing.assert_allclose(
        aligned.idata["posterior"]["best_score"], aligned.idata["posterior"]["score"].max("subject")
    )


def test_reidentify_transforms_a_users_variables_and_their_sds():
    fit, rows = make_leniency_fit(designs.TWO_CONSTRUCTS, ("construct",)), designs.build_table(subjects=12)
    marker = fit.reidentify("marker")
    before, after = fit.idata["posterior"], marker.idata["posterior"]
    unit = before["loading"].values[:, :, [0, 3], [0, 1]]
    np.testing.assert_allclose(after["leniency"], before["leniency"] * unit[:, :, None])
    np.testing.assert_allclose(after["leniency_sd"], before["leniency_sd"] * np.abs(unit))
    np.testing.assert_allclose(after["best_score"], after["score"].max("subject"))
    pd.testing.assert_frame_equal(marker.predict(rows), fit.predict(rows))


def test_reidentify_rejects_a_prior_that_depends_on_the_unit():
    with pytest.raises(cct.ModelError, match="ConstructLeniency depend on the unit"):
        make_leniency_fit(designs.TWO_CONSTRUCTS, ()).reidentify("marker")


def build_positive_effect(graph):
    weight = graph.draw("weight", pm.HalfNormal, "construct")
    return cct.Term("precision", pt.exp(graph.offers["score"] @ weight), "subject")


def test_signs_that_a_users_term_identifies_are_not_flipped(monkeypatch):
    model = make_model(build_positive_effect)
    aligned = build_prior_fit(model, designs.build_ratings())
    monkeypatch.setattr(cct.Factors, "align", lambda *_: None)
    assert aligned.idata["posterior"].equals(build_prior_fit(model, designs.build_ratings()).idata["posterior"])


def test_a_rotation_that_would_change_the_model_is_rejected():
    with pytest.raises(cct.ModelError, match=r"Custom depend on .* pass fit.structure"):
        build_prior_fit(
            make_model(build_positive_effect, cct.Factors(2, residual=False)), designs.build_ratings(subjects=12)
        )


BIFACTOR = {"general": [f"i{k}" for k in range(9)]} | {f"s{k}": [f"i{3 * k + j}" for j in range(3)] for k in range(3)}


@pytest.mark.parametrize("raters", [1, 3])
def test_a_bifactor_structure_needs_uncorrelated_constructs(raters):
    ratings = designs.build_ratings(items=9, raters=raters)
    with pytest.raises(cct.ModelError, match=r"does not identify .*correlated=False"):
        cct.grm(BIFACTOR).build_design(ratings)
    assert len(cct.grm(BIFACTOR, correlated=False).build_design(ratings)) == len(ratings)


@pytest.mark.parametrize(
    ("patterns", "correlated", "expected"),
    [
        (["10"] * 3 + ["01"] * 3 + ["11"], True, []),  # each construct has items of its own
        (["10"] * 3 + ["11"] * 3, True, [0, 1]),  # the second is nested in the first
        (["10"] * 3 + ["11"] * 3, False, []),
        (["100"] * 3 + ["110"] * 3 + ["101"] * 2, False, [2]),  # two loadings, of which only the product is known
        (["100"] * 3 + ["010"] * 3 + ["011"] * 3, True, [1, 2]),
    ],
)
def test_identification_agrees_with_known_rules(patterns, correlated, expected):
    q_matrix = np.array([[digit == "1" for digit in pattern] for pattern in patterns])
    assert find_unidentified_constructs(q_matrix, correlated, False, ()) == expected
