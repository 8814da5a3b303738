"""Models inside a PyMC model: their density, names and alignment. Nothing here is compiled."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

import ccttools as cct
from ccttools.embedding.alignment import InstrumentAligner
from ccttools.embedding.instrument import get_instruments
from ccttools.embedding.joint_graph import build_joint_graph
from ccttools.graph.evaluation import AS_BUILT, build_uncompiled_function, substitute_variables
from ccttools.inference.backend.density import build_density
from tests import designs
from tests.designs import TWO_CONSTRUCTS

MODEL = cct.Model(cct.Factors(TWO_CONSTRUCTS), cct.SharedThresholds(), [cct.Shift()])
RATINGS = designs.build_ratings()
COST = np.linspace(-1, 1, len(RATINGS.labels["subject"]))


class Lapse(cct.Ordinal):
    def log_probability(self, value, parameters):
        return pt.log(0.9 * pt.exp(super().log_probability(value, parameters)) + 0.1 / 4)


def build_two_instruments():
    with pm.Model() as outer:
        ward = MODEL.build(RATINGS, into=outer, prefix="ward")
        with pm.Model("site") as site:
            visits = designs.read_frame(designs.build_visit_table())
            clinic = cct.Model(cct.Factors(), cct.FixedThresholds()).build(visits, into=site, prefix="clinic")
        weight = pm.Dirichlet("weight", np.ones(2))
        offset = pm.Normal("offset", clinic["item_intercept"].mean(), shape=(1,))
        sd = pm.CustomDist("sd", offset[0], dist=lambda mu, size: pt.exp(pm.Normal.dist(mu, size=size)))
        pm.Normal("cost", pm.Deterministic("mean", offset + ward["score"] @ weight), pt.abs(sd), observed=COST)
        pm.Potential("penalty", -(pm.Uniform("bounded", -1, pt.exp(offset)) ** 2))
    return outer


def build_edited_model(model=MODEL, ratings=RATINGS):
    with model.build(ratings) as edited:
        pm.Normal("cost", pm.Normal("beta"), observed=COST)
    return edited


def build_mixture():
    outer = pm.Model()
    cct.ltrm(cultures=2).build(designs.build_ratings(subjects=1, raters=8), into=outer, prefix="panel")
    return outer


@pytest.mark.parametrize(
    "build_outer",
    [
        build_two_instruments,
        build_edited_model,
        build_mixture,
        lambda: build_edited_model(MODEL.replace(response=Lapse())),
        lambda: build_edited_model().copy(),
    ],
)
def test_the_sampled_density_is_pymcs_with_the_jacobian_of_the_coordinates(build_outer):
    outer, rng = build_outer(), np.random.default_rng(0)
    graph = build_joint_graph(outer, get_instruments(outer))
    density, blocks = build_density(graph), graph.coordinates.blocks
    constrained = graph.coordinates.resolve_placeholders()
    for rv in outer.free_RVs:
        value, transform = blocks[rv.name].value, outer.rvs_to_transforms[rv]
        constrained[rv] = value if transform is None else transform.backward(value, *rv.owner.inputs)
    log_jacobian = sum((term.sum() for term in graph.coordinates.log_jacobians), pt.constant(0.0))
    parts = substitute_variables([log_jacobian, *(blocks[rv.name].value for rv in outer.free_RVs)], constrained)
    evaluate = build_uncompiled_function(density.inputs, [density.log_density, *parts], 0, AS_BUILT)
    actual, log_jacobian, *values = evaluate(*(x.start + rng.normal(0, 0.1, x.start.shape) for x in blocks.values()))
    expected = build_uncompiled_function(outer.value_vars, outer.logp(), 0, AS_BUILT)(*values)
    assert np.isfinite(actual) and actual == pytest.approx(expected + log_jacobian)


def test_an_embedded_model_has_the_density_of_the_separate_one():
    separate, outer = MODEL.build(RATINGS), pm.Model()
    variables = MODEL.build(RATINGS, into=outer, prefix="ward")
    assert variables["score"] is outer["ward::score"] and variables["rating"] in outer.observed_RVs
    assert outer.named_vars_to_dims["ward::score"] == ("ward::subject", "ward::construct")
    assert [value.name for value in outer.value_vars] == [f"ward::{value.name}" for value in separate.value_vars]
    point = [x + 0.1 for x in separate.initial_point().values()]
    actual, expected = (
        build_uncompiled_function(x.value_vars, x.logp(), 0, AS_BUILT)(*point) for x in (outer, separate)
    )
    assert actual == pytest.approx(expected)
    assert not get_instruments(cloudpickle.loads(cloudpickle.dumps(outer)))


def test_two_instruments_have_distinct_names_of_shared_variables_as_nutpie_requires():
    outer = build_two_instruments()
    names = [x.name for x in ancestors([outer.logp()]) if isinstance(x, SharedVariable) and x.name]
    assert "site::clinic::subject" in outer.coords and len(names) == len(set(names))


def align_prior_draws(outer):
    graph = build_joint_graph(outer, get_instruments(outer))
    draw = build_uncompiled_function([], [variable.value for variable in graph.variables.values()], seed=1)
    columns = zip(*([np.array(value) for value in draw()] for _ in range(30)), strict=True)
    draws = {name: np.array(column)[None] for name, column in zip(graph.variables, columns, strict=True)}
    original, aligner = {name: x.copy() for name, x in draws.items()}, InstrumentAligner(graph, *get_instruments(outer))
    aligner.align_draws(draws)
    return original, draws, aligner.is_aligned


def test_outer_variables_flip_with_the_constructs_that_they_multiply():
    with pm.Model() as outer:
        score = MODEL.build(RATINGS, into=outer, prefix="ward")["score"]
        intercept, slopes = pm.Normal("intercept"), pm.Normal("slopes", shape=2)
        beta = pm.Normal("beta", pm.Normal("beta_mean"))
        pm.Normal("cost", intercept + score @ slopes, observed=COST)
        pm.Normal("stay", beta * score[:, 1], observed=COST)
        pm.Deterministic("first_score", score[0])
    original, draws, is_aligned = align_prior_draws(outer)
    signs = np.sign(draws["ward::score"] / original["ward::score"])[:, :, 0]
    assert is_aligned and len(np.unique(signs[0], axis=0)) == 4
    for name, sign in {"intercept": 1, "slopes": signs, "beta": signs[..., 1], "beta_mean": signs[..., 1]}.items():
        np.testing.assert_array_equal(draws[name], sign * original[name])
    np.testing.assert_array_equal(draws["first_score"], draws["ward::score"][:, :, 0])


def test_signs_stay_as_sampled_if_the_outer_model_identifies_them():
    with pm.Model() as outer:
        pm.Normal("cost", pm.HalfNormal("beta") * MODEL.build(RATINGS, into=outer)["score"][:, 0], observed=COST)
    original, draws, is_aligned = align_prior_draws(outer)
    assert not is_aligned
    np.testing.assert_equal(draws, original)


def test_changed_data_disable_the_fused_likelihood():
    edited = build_edited_model()
    (instrument,) = get_instruments(edited)
    assert instrument.has_original_data
    (observed,) = set(ancestors([edited.rvs_to_values[edited["rating"]]])) & set(edited.data_vars)
    pm.set_data({observed.name: observed.get_value()[::-1]}, model=edited)
    assert not instrument.has_original_data


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prefix": "ward"}, "already has"),
        ({"prefix": "a/b"}, "prefix= must be"),
        ({"into": None, "prefix": "a"}, "into="),
    ],
)
def test_an_invalid_target_is_rejected_and_unchanged(arguments, message):
    outer = pm.Model()
    MODEL.build(RATINGS, into=outer, prefix="ward")
    names = list(outer.named_vars)
    with pytest.raises(cct.ModelError, match=message):
        MODEL.build(RATINGS, **{"into": outer} | arguments)
    assert list(outer.named_vars) == names


@pytest.mark.parametrize(
    ("add_variables", "message"),
    [
        (lambda outer: None, "no free variables"),
        (lambda outer: pm.Bernoulli("coin", 0.5), "'coin' has dtype int64"),
        (lambda outer: pm.Normal("y", pm.Normal("x") + pm.Normal.dist(), observed=0.0), "is random"),
        (lambda outer: pm.Deterministic("y", pm.Normal("x") + pm.Normal.dist()), "is random"),
        (
            lambda outer: pm.Normal("y", MODEL.replace(truth=cct.Factors(2)).build(RATINGS, into=outer)["score"]),
            "depends on 'score', whose origin or orientation",
        ),
    ],
)
def test_a_model_that_cannot_be_sampled_is_rejected(add_variables, message):
    with pm.Model() as outer:
        add_variables(outer)
    with pytest.raises(cct.ModelError, match=message):
        cct.sample_pymc_model(outer)
