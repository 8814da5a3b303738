"""Compares every component combination with PyMC's log-probability, without compiling."""

from itertools import islice

import numpy as np
import pymc as pm
import pytensor
import pytest
from pytensor.graph.traversal import ancestors

import ccttools as cct
from ccttools.graph.coordinates import JointWhitening
from ccttools.graph.evaluation import UNCOMPILED, substitute_variables
from ccttools.inference.backend.density import build_density
from ccttools.inference.backend.target import Target
from ccttools.storage.model_json import deserialize_model, serialize_model
from tests import designs
from tests.component_combinations import AS_BUILT
from tests.designs import TWO_CONSTRUCTS

RAGGED = [2, 3, 5, 5, 4, 3]
RATER_EFFECTS = [cct.Shift(), cct.Scale(), cct.Competence(), cct.Halo(), cct.ItemBias()]
BY_CONSTRUCT = cct.Halo(by_construct=True)
PAIRED = {"a": ["i0", "i1"], "b": ["i2", "i3"]}
CROSSED = {"a": ["i0", "i1", "i2", "i3"], "b": ["i3", "i4", "i5"], "c": ["i5", "i1", "i4"]}


def build_sparse_ratings():
    frame = designs.build_table(subjects=8, items=6, raters=2)
    return designs.read_frame(frame[(frame["subject"].str[1].astype(int) + frame["item"].str[1].astype(int)) % 5 < 2])


def build_copied_ratings():
    frame = designs.build_table(categories=5, noise=1)
    copies = frame.groupby(["subject", "item"])["rating"].transform("first")
    frame["rating"] = frame["rating"].mask(frame["subject"] < "s3", copies)
    return designs.read_frame(frame.sample(frac=0.8, random_state=0))


class Slip(cct.RaterEffect):
    """A user-defined component with a variable per rating and a non-normal distribution."""

    def build(self, graph):
        return cct.Term("location", graph.draw("slip", pm.StudentT, "rating", nu=3, sigma=0.1), "rating")


COMBINATIONS = {
    "own": (cct.Model(cct.Independent(), cct.FixedThresholds(), [Slip()]), lambda: designs.build_ratings(subjects=1)),
    "default": (
        cct.Model(cct.Factors(TWO_CONSTRUCTS, effects="group * years"), cct.ItemThresholds(), RATER_EFFECTS),
        designs.build_ratings,
    ),
    "by construct": (
        cct.Model(cct.Factors(CROSSED), cct.SharedThresholds(), [cct.Shift(), cct.ConstructBias(), BY_CONSTRUCT]),
        lambda: designs.build_ratings([3] * 6, raters=2),
    ),
    "by construct, visits": (
        cct.Model(cct.Factors(PAIRED), cct.FixedThresholds(), [cct.ConstructBias(), BY_CONSTRUCT]),
        lambda: designs.read_frame(designs.build_visit_table(items=4)),
    ),
    "by construct, assumed": (
        cct.Model(cct.Factors(TWO_CONSTRUCTS), cct.FixedThresholds(), [cct.Halo(assumed=True, by_construct=True)]),
        lambda: designs.build_ratings(raters=1),
    ),
    "by item": (
        cct.Model(
            cct.Factors(residual="item"),
            cct.ItemThresholds(by_rater=True),
            [
                cct.Shift(),
                cct.Scale(by_item=True),
                cct.Competence(by_item=True),
                cct.Halo(by_item=True),
                cct.GroupBias(["group"]),
            ],
        ),
        lambda: designs.build_ratings(RAGGED),
    ),
    "groups": (
        cct.Model(cct.Factors(residual="item", groups="group"), cct.SharedThresholds()),
        lambda: designs.build_ratings(subjects=90, items=3, raters=2),
    ),
    "groups, sparse": (
        cct.Model(cct.Factors(TWO_CONSTRUCTS, "marker", groups="group"), cct.FixedThresholds()),
        build_sparse_ratings,
    ),
    "reconciled": (
        cct.Model(
            cct.Factors(residual="item"),
            cct.ItemThresholds(by_rater=True),
            [*RATER_EFFECTS, cct.GroupBias("group")],
            cct.Difficulty("cell"),
            cct.Reconciled(within=2),
        ),
        lambda: designs.build_ratings(RAGGED, noise=1),
    ),
    "reconciled visits": (
        cct.Model(cct.Factors(), cct.SharedThresholds(), response=cct.Reconciled("probit")),
        lambda: designs.read_frame(designs.build_visit_table(raters=3).sample(frac=0.8, random_state=0)),
    ),
    "copied": (
        cct.Model(cct.Factors(), cct.RaterThresholds(), RATER_EFFECTS, response=cct.Copied()),
        build_copied_ratings,
    ),
    "copied, probit": (
        cct.Model(cct.Factors(), cct.FixedThresholds(), RATER_EFFECTS[:1], None, cct.Copied("probit")),
        build_copied_ratings,
    ),
    "ceilings": (
        cct.Model(cct.Factors(), cct.RaterThresholds(), [cct.Halo()], response=cct.Ordinal("probit")),
        lambda: designs.build_ratings([3] * 6, raters=2),
    ),
    "paper": (
        cct.extended_ltrm(TWO_CONSTRUCTS, "group", "role", scale_effects="role", multipliers="gamma", residual_sd=1),
        designs.build_ratings,
    ),
    "spreads": (
        cct.extended_ltrm(
            TWO_CONSTRUCTS, "years", "role", subject_spread="group", rater_spread="role", correlated=True
        ),
        lambda: designs.build_ratings(RAGGED),
    ),
    "outcomes": (
        cct.make_rasch_model().replace(outcomes=[cct.Outcome("years", "normal", "group")]),
        lambda: designs.build_ratings(items=3, raters=2),
    ),
    "one patient": (cct.ltrm(thresholds="free", link="probit"), lambda: designs.build_ratings(subjects=1)),
    "extension one": (cct.ltrm(), lambda: designs.build_ratings(subjects=3)),
    "marker": (
        cct.grm(CROSSED, "marker", subject_effects="years", marker_threshold=True),
        lambda: designs.build_ratings(RAGGED, raters=2),
    ),
    "binary": (
        cct.Model(
            cct.Factors(TWO_CONSTRUCTS, correlated=False), cct.SharedThresholds(), [cct.Shift("role")], cct.Difficulty()
        ),
        lambda: designs.build_ratings(2),
    ),
    "rater thresholds": (
        cct.Model(
            cct.Factors(identify="positive", intercepts=False),
            cct.RaterThresholds(),
            [cct.Shift()],
            priors={"loading": cct.Prior("Normal", mu=1, sigma=1), "shift_sd": cct.Prior("Uniform", lower=0, upper=3)},
        ),
        designs.build_ratings,
    ),
    "rater thresholds after scale": (
        cct.Model(cct.Independent(), cct.RaterThresholds(), [cct.Scale()]),
        lambda: designs.build_ratings(5, subjects=2),
    ),
    "testlets": (
        cct.Model(cct.Factors(testlets=[["i0", "i1"], ["i2", "i3"]]), cct.SharedThresholds(), [cct.Halo()]),
        designs.build_ratings,
    ),
    "testlets, sparse": (cct.Model(cct.Factors(testlets=[["i0", "i1"]]), cct.FixedThresholds()), build_sparse_ratings),
    "sparse cells": (
        cct.Model(cct.Factors(), cct.ItemThresholds(pooled=False), [cct.Halo()], cct.Difficulty("cell")),
        build_sparse_ratings,
    ),
    "steps": (
        cct.Model(
            cct.Factors(PAIRED, "marker", "dose", change=cct.Steps("group")), cct.ItemThresholds(), RATER_EFFECTS[::3]
        ),
        lambda: designs.read_frame(designs.build_visit_table(items=4)),
    ),
    "trend": (
        cct.grm(subject_effects="group * time", subject_spread="years", change="trend"),
        lambda: designs.read_frame(designs.build_visit_table(raters=1)),
    ),
    "drift": (
        cct.Model(
            cct.Factors(PAIRED, change="drift", residual="auto"), cct.SharedThresholds(), [cct.Halo(assumed=True)]
        ),
        lambda: designs.read_frame(
            designs.build_visit_table(items=4, raters=1, subject_times=True).drop(columns="occasion")
        ),
    ),
    "no change": (
        cct.Model(cct.Factors(change="none", residual="item"), cct.FixedThresholds()),
        lambda: designs.read_frame(
            designs.build_visit_table(items=6).query("(occasion + item.str[1].astype('int')) % 3 == 0")
        ),
    ),
    "terms": (
        cct.Model(
            cct.Factors(residual=False),
            cct.SharedThresholds(),
            terms=[
                *map(cct.RandomEffect, ["task", "rater", ["subject", "task"], ["item", "rater", "task"]]),
                cct.RandomEffect("rater", slope="minutes"),
                cct.RandomEffect("task", on="precision"),
                cct.RandomEffect(["rater", "task"], on="stretch"),
                cct.FixedEffect("group + minutes"),
            ],
        ),
        lambda: designs.read_frame(designs.build_task_table(4, 2), facets="task"),
    ),
    "cultures of constructs": (
        cct.Model(cct.Factors(PAIRED, "marker", cultures=2), cct.SharedThresholds(), [cct.Halo()]),
        lambda: designs.build_ratings(subjects=3, items=4, raters=4),
    ),
    "network, visits": (
        cct.Model(cct.Network(), cct.SharedThresholds()),
        lambda: designs.read_frame(designs.build_visit_table(2)),
    ),
    "groups and testlets, visits": (
        cct.Model(cct.Factors(groups="is_early", testlets=[["i0", "i1"]]), cct.FixedThresholds()),
        lambda: designs.read_frame(designs.build_visit_table(2).eval("is_early = subject < 's2'")),
    ),
    "rasch": (cct.make_rasch_model(), lambda: designs.build_ratings(RAGGED)),
    "rasch, shared steps": (cct.make_rasch_model("shared"), lambda: designs.build_ratings(5, raters=1)),
    "generalized partial credit": (
        cct.grm().replace(response=cct.PartialCredit()),
        lambda: designs.build_ratings(RAGGED, raters=1),
    ),
    "partial credit, by rater": (
        cct.Model(
            cct.Factors(), cct.ItemThresholds(by_rater=True), RATER_EFFECTS, cct.Difficulty(), cct.PartialCredit()
        ),
        lambda: designs.build_ratings(RAGGED),
    ),
    "partial credit, cultures": (
        cct.Model(cct.Independent(2), cct.RaterThresholds(), [cct.Shift()], response=cct.PartialCredit()),
        lambda: designs.build_ratings(subjects=1, raters=4),
    ),
    "assumed halo": (
        cct.Model(cct.Factors(identify="marker"), cct.SharedThresholds(), [cct.Halo(assumed=True)]),
        lambda: designs.build_ratings(raters=1),
    ),
}
KNOWN = {("s0", "i1"): 2, ("s2", "i0"): 1}
FAMILIES = {
    "gcm": (cct.gcm(known={"i1": 2}, rater_effects="role"), lambda: designs.build_ratings(2, subjects=1)),
    "gcm, ragged": (cct.gcm(known=KNOWN), lambda: designs.build_ratings(RAGGED, subjects=3)),
    "gcm, cultures": (cct.gcm(2, guessing=False), lambda: designs.build_ratings(RAGGED, subjects=1, raters=4)),
    "dawid-skene": (cct.dawid_skene(), lambda: designs.build_ratings(3, subjects=4, items=1)),
    "dawid-skene, unpooled": (cct.dawid_skene(pooled=False), lambda: designs.build_ratings(3, subjects=1)),
    "ltrm, cultures": (
        cct.ltrm(cultures=2, thresholds="free"),
        lambda: designs.build_ratings(RAGGED, subjects=1, raters=4),
    ),
    "crm, cultures": (
        cct.crm(3),
        lambda: designs.build_continuous_ratings(subjects=2, items=2, raters=6, bounds=(-9, 9)),
    ),
    "continuous": (
        cct.Model(cct.Factors(TWO_CONSTRUCTS), None, RATER_EFFECTS, cct.Difficulty(), cct.Continuous()),
        designs.build_continuous_ratings,
    ),
}


@pytest.fixture(autouse=True)
def no_c_compiler():
    with pytensor.config.change_flags(cxx=""):
        yield


@pytest.fixture(scope="module", params=COMBINATIONS | FAMILIES)
def combination(request):
    model, make_ratings = (COMBINATIONS | FAMILIES)[request.param]
    ratings = make_ratings()
    return model, ratings, model.build_graph(model.build_design(ratings))


def test_sampling_coordinates_keep_the_posterior(combination):
    """The density that is sampled is PyMC's, times the Jacobian of the change of coordinates."""
    graph = combination[2]
    rng, pymc_model, blocks = np.random.default_rng(0), graph.model, graph.coordinates.blocks
    for whitening in graph.coordinates.whitenings:  # the density must be correct for any tuning values
        whitening.weighted_mean.set_value(rng.normal(size=whitening.weighted_mean.get_value().shape))
        whitening.precision.set_value(rng.lognormal(size=whitening.precision.get_value().shape))
    density = build_density(graph)
    constrained = graph.coordinates.resolve_placeholders()
    for rv in pymc_model.free_RVs:
        value, transform = blocks[rv.name].value, pymc_model.rvs_to_transforms[rv]
        constrained[rv] = value if transform is None else transform.backward(value, *rv.owner.inputs)
    unconstrained = substitute_variables([blocks[rv.name].value for rv in pymc_model.free_RVs], constrained)
    to_pymc = pytensor.function(density.inputs, unconstrained, mode=AS_BUILT)
    ends = np.cumsum([block.start.size for block in blocks.values()])

    def split_blocks(x):
        return [part.reshape(b.start.shape) for part, b in zip(np.split(x, ends), blocks.values(), strict=False)]

    def map_to_pymc_values(x):
        return np.concatenate([value.ravel() for value in to_pymc(*split_blocks(x))])

    x = rng.normal(0, 0.4, ends[-1])
    jacobian = [(map_to_pymc_values(x + step) - map_to_pymc_values(x - step)) / 2e-6 for step in 1e-6 * np.eye(x.size)]
    point = {value.name: part for value, part in zip(pymc_model.value_vars, to_pymc(*split_blocks(x)), strict=True)}
    pymc_density = pytensor.function(pymc_model.value_vars, pymc_model.logp(), mode=AS_BUILT)
    expected = pymc_density(**point) + np.linalg.slogdet(jacobian)[1]
    outputs = [density.log_density, *pytensor.grad(density.log_density, density.inputs)]
    value, *gradients = pytensor.function(density.inputs, outputs, mode=AS_BUILT)(*split_blocks(x))
    assert value == pytest.approx(expected, abs=1e-5)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_weighted_mean_only_shifts_the_origin_of_its_coordinates(combination):
    """Tuning relies on this to re-express its points. Otherwise it can diverge, for example past a truncation bound."""
    graph, rng = combination[2], np.random.default_rng(0)
    blocks, whitenings = graph.coordinates.blocks, graph.coordinates.whitenings
    density = build_density(graph)
    values = pytensor.function(density.inputs, density.values, mode=AS_BUILT, on_unused_input="ignore")
    point = {name: rng.normal(0, 0.4, block.start.shape) for name, block in blocks.items()}
    before = values(*point.values())
    states = iter(before[len(graph.variables) :])
    for whitening in whitenings:
        own_states, precision = list(islice(states, len(whitening.states))), whitening.precision.get_value()
        increment = rng.normal(size=whitening.weighted_mean.get_value().shape)
        whitening.weighted_mean.set_value(whitening.weighted_mean.get_value() + increment)
        if isinstance(whitening, JointWhitening):
            cholesky = np.array(own_states[2:])[:, 0]
            covariance = np.linalg.inv(np.linalg.inv(cholesky @ cholesky.T) + np.diag(precision))
            point[whitening.name] -= increment @ np.linalg.cholesky(covariance)
        else:
            _, sd, _, factor = [*own_states, 1.0][:4]
            point[whitening.name] -= factor * increment / np.sqrt(sd**-2.0 + factor * precision)
    for old, new in zip(before, values(*point.values()), strict=True):
        np.testing.assert_allclose(new, old, atol=1e-8)


def test_programs_equal_the_graph(combination):
    """In the graph of a population, new groups have an SD per item, which is broadcast along the other axis."""
    model, ratings, _ = combination
    design = model.build_design(ratings)
    model.build_graph(design)
    graph, rng = model.build_graph(design, population=True), np.random.default_rng(0)
    target, density = Target(graph), build_density(graph)
    point = [rng.normal(0, 0.4, block.start.shape) for block in graph.coordinates.blocks.values()]
    outputs = [density.log_density, *pytensor.grad(density.log_density, density.inputs), *density.values]
    expected = pytensor.function(density.inputs, outputs, mode=AS_BUILT)(*point)
    x = np.concatenate([part.ravel() for part in point])
    actual = [*target(x), target.compute_values(x), *target.compute_whitening_states(x)]
    np.testing.assert_allclose(
        *(np.concatenate([np.ravel(part) for part in parts]) for parts in (actual, expected)), rtol=1e-9, atol=1e-9
    )


def test_the_ratings_depend_on_every_parameter(combination):
    pymc_model = combination[2].model
    assert set(pymc_model.free_RVs) <= set(ancestors(pymc_model.observed_RVs))


def test_prior_draws_are_valid_ratings_and_keep_the_constraints(combination):
    model, ratings, graph = combination
    with graph.model:
        tree = pm.sample_prior_predictive(5, random_seed=1, compile_kwargs={"mode": UNCOMPILED})
    drawn, prior = tree["prior_predictive"]["rating"].values, tree["prior"]
    assert drawn.shape[-1] == len(ratings)
    if not ratings.is_continuous:
        assert drawn.min() >= 0
        assert (drawn < ratings.n_categories[ratings.codes["item"]]).all()
    if model.thresholds and not isinstance(model.response, cct.PartialCredit):
        assert not (prior["threshold"].diff("cut") <= 0).any()
    if model.thresholds and "item_intercept" in prior:
        np.testing.assert_allclose(prior["threshold"].sum("cut"), 0, atol=1e-9)
    if "log_rater_scale" in prior and "rater_scale_effect" not in prior:
        np.testing.assert_allclose(np.log(prior["rater_scale"]).mean("rater"), 0, atol=1e-9)
    if "rater_shift" in prior and "shift_mean" not in prior:
        np.testing.assert_allclose(prior["rater_shift"].sum("rater"), 0, atol=1e-9)
    if getattr(model.truth, "identify", None) == "positive":
        assert (prior["free_loading"] > 0).all()


def test_the_specification_round_trips_through_json(combination):
    model = combination[0]
    assert deserialize_model(serialize_model(model), [Slip], cct.Model) == model
