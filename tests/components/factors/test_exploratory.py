"""Rotation, and the model whose loadings are all free. Nothing here is compiled."""

from itertools import combinations

import numpy as np
import pytensor
import pytest
from hypothesis import given, settings, strategies as st
from scipy.linalg import expm
from scipy.optimize import minimize
from scipy.stats import ortho_group

import ccttools as cct
from ccttools.components.factors.rotation import find_matched_rotations, find_simplest_rotation, rotate_loadings
from ccttools.graph.evaluation import UNCOMPILED, build_uncompiled_function, substitute_variables
from ccttools.storage.model_json import deserialize_model, serialize_model
from tests import designs
from tests.structures import build_incomplete_design, build_simple_loadings

QUICK_SETTINGS = settings(max_examples=10, deadline=None, derandomize=True)
LOADING = build_simple_loadings(3, 4)
CORRELATION = np.array([[1, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1]])


@QUICK_SETTINGS
@given(st.integers(0, 10**6), st.booleans())
def test_simple_structure_is_recovered_from_any_orientation(seed, oblique):
    correlation = CORRELATION if oblique else np.eye(3)
    draws = LOADING @ np.linalg.cholesky(correlation) @ ortho_group.rvs(3, 20, random_state=seed)
    rotations = find_matched_rotations(draws, oblique)
    np.testing.assert_allclose(rotate_loadings(draws, rotations) - LOADING, 0, atol=1e-5)
    np.testing.assert_allclose(rotations.mT @ rotations - correlation, 0, atol=1e-5)


@pytest.mark.parametrize("oblique", [True, False])
def test_each_draw_is_at_the_optimum_of_the_textbook_criterion(oblique):
    rng = np.random.default_rng(0)
    draws = (LOADING + rng.normal(0, 0.4, (4, *LOADING.shape))) @ ortho_group.rvs(3, 4, random_state=1)
    for draw, rotation in zip(draws, find_matched_rotations(draws, oblique), strict=True):
        communality = (draw**2).sum(1, keepdims=True)
        weighted = draw / np.sqrt(communality + communality.mean())

        def compute_criterion(x, weighted=weighted):
            x = x.reshape(3, 3)
            if not oblique:
                return -((weighted @ expm(x - x.T)) ** 2).var(0).sum()
            squares = rotate_loadings(weighted, x / np.linalg.norm(x, axis=0)) ** 2
            return sum(squares[:, a] @ squares[:, b] for a, b in combinations(range(3), 2))

        if oblique:
            best = minimize(compute_criterion, rotation.ravel()).x.reshape(3, 3)
            np.testing.assert_allclose(rotation, best / np.linalg.norm(best, axis=0), atol=5e-3)
        else:
            assert np.abs(minimize(compute_criterion, np.zeros(9), args=(weighted @ rotation,)).x).max() < 5e-3
        assert (np.abs(rotate_loadings(draw, rotation) - LOADING) < 1.5).all()


def test_superfluous_construct_is_ordered_last():
    loading = np.c_[np.zeros(12), LOADING]
    np.testing.assert_allclose(
        rotate_loadings(loading, find_simplest_rotation(loading, False))[:, :3], LOADING, atol=1e-5
    )


def test_fixed_orientation_preserves_the_posterior():
    """With angles for the omitted rotations, the coordinates' Jacobian equals the numerical one up to a constant."""
    model = cct.grm(3)
    coordinates = model.build_graph(model.build_design(build_incomplete_design(30, 7))).coordinates
    block = coordinates.blocks["free_loading"]
    map_coordinates = pytensor.function(
        [block.coordinates], [block.value, coordinates.log_jacobians[-1]], mode=UNCOMPILED
    )

    def compute_rotated_loadings(x):
        angles = np.zeros((3, 3))
        angles[np.triu_indices(3, 1)] = x[:3]
        return (map_coordinates(x[3:])[0].reshape(7, 3) @ expm(angles - angles.T)).ravel()

    for free in np.random.default_rng(0).normal(size=(4, 18)):
        x = np.r_[0, 0, 0, free]
        jacobian = [
            (compute_rotated_loadings(x + step) - compute_rotated_loadings(x - step)) / 2e-6
            for step in 1e-6 * np.eye(21)
        ]
        assert np.linalg.slogdet(jacobian)[1] == pytest.approx(map_coordinates(free)[1], abs=1e-5)


@pytest.mark.parametrize("correlated", [True, False])
def test_rotation_preserves_predictions_and_is_idempotent(correlated):
    truth = cct.Factors(3, effects="years", correlated=correlated, residual=False)
    model = cct.Model(truth, cct.SharedThresholds(), [cct.Halo(assumed=True)])
    graph = model.build_graph(model.build_design(build_incomplete_design(30, 9, raters=3)))
    sample = build_uncompiled_function([], [variable.value for variable in graph.variables.values()], seed=0)
    columns = zip(*(sample() for _ in range(6)), strict=True)
    before = {k: np.reshape(v, (2, 3, *v[0].shape)) for k, v in zip(graph.variables, columns, strict=True)}
    after = {name: values.copy() for name, values in before.items()}
    truth.align(after, graph.design)

    def compute_invariants(draws):
        loading = draws["loading"]
        covariance = loading @ draws.get("construct_corr", np.eye(3)) @ loading.mT
        return [covariance, *(draws[name] @ loading.mT for name in ("score", "score_effect", "score_coefficient"))]

    assert not np.allclose(before["loading"], after["loading"])
    for old, new in zip(compute_invariants(before), compute_invariants(after), strict=True):
        np.testing.assert_allclose(old, new, atol=1e-8)

    # Prediction derives all other variables from those that it reads from the draws.
    substitutions = {
        v.value: pytensor.shared(after[k][1, 2, ...], shape=v.value.type.shape)
        for k, v in graph.variables.items()
        if v.used_in_prediction
    }
    derived = {name: variable.value for name, variable in graph.variables.items() if not variable.used_in_prediction}
    for name, value in zip(
        derived,
        build_uncompiled_function([], substitute_variables(list(derived.values()), substitutions), 0)(),
        strict=True,
    ):
        np.testing.assert_allclose(value, after[name][1, 2], atol=1e-8, err_msg=name)

    realigned = {name: values.copy() for name, values in after.items()}
    truth.align(realigned, graph.design)
    for name in after:
        np.testing.assert_allclose(realigned[name], after[name], atol=1e-4, err_msg=name)


def test_halo_keys_are_estimated_without_a_known_structure():
    simulation = cct.Model(cct.Factors(3), cct.FixedThresholds()).simulate(
        build_incomplete_design(150, 12, raters=4, per_subject=2),
        seed=0,
        parameters={"loading": LOADING, "item_intercept": 0, "truth_sd": 0.3},
    )
    model = cct.default_model(simulation.ratings, 3)
    assert model.build_graph(model.build_design(simulation.ratings)).design.choices["halo keys"] == list(
        np.sign(LOADING.sum(1))
    )


def test_exploratory_model_serializes_and_prints():
    model = cct.grm(np.int64(3))
    assert deserialize_model(serialize_model(model), [], cct.Model) == model
    assert "rotated by quartimin" in repr(model)
    assert cct.grm(1) == cct.grm()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"factors": invalid}, "whole number of constructs") for invalid in (0, -2, 2.5, True)),
        ({"identify": "marker"}, "needs to know each construct's items"),
        ({"spread": "group"}, "needs to know each construct's items"),
        ({"priors": {"loading": cct.Prior("Laplace", mu=0, b=1)}}, "only if the prior for 'loading'"),
        ({"effects": "years", "priors": {"score_effect": cct.Prior("Normal", mu=1)}}, "prior for 'score_effect'"),
    ],
)
def test_settings_that_are_not_rotation_invariant_are_rejected(settings, message):
    with pytest.raises(cct.ModelError, match=message):
        cct.Factors(**{"factors": 2, **settings})


@pytest.mark.parametrize(
    ("n", "rows", "message"),
    [
        (6, "rating > 0", "cannot be found among 6 items"),
        (4, "rating > 0", "18 free loadings, but the ratings give only 15"),
        (2, "subject < 's2'", "more than 2 subjects"),
        (2, "(subject < 's3') == (item < 'i3')", "sets that share no subjects"),
        (2, "item == 'i1' or (subject < 's3') == (item == 'i0')", "'i0' must share subjects with 2"),
    ],
)
def test_designs_that_cannot_identify_the_loadings_are_rejected(n, rows, message):
    with pytest.raises(cct.ModelError, match=message):
        cct.grm(n).build(designs.read_frame(designs.build_table().query(rows)))
