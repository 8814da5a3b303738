"""`model.build` is the route to a GPU, so JAX must give the density and gradient that NumPy does."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

import ccttools as cct
from ccttools.likelihood.recursion import Recursion
from tests import designs, panels
from tests.component_combinations import AS_BUILT

jax = pytest.importorskip("jax", reason="JAX is in the dependency group 'bench'.")
get_jaxified_logp = pytest.importorskip("pymc.sampling.jax").get_jaxified_logp

RATINGS, VISITS = (
    designs.read_frame(designs.build_table(7, 6, 4, 5)),
    designs.read_frame(designs.build_visit_table(subjects=6, items=6, raters=3)),
)
CASES = {
    "default": (cct.default_model(RATINGS, designs.TWO_CONSTRUCTS, "group", "role"), RATINGS),
    "extended_ltrm": (cct.extended_ltrm(designs.TWO_CONSTRUCTS, "group", link="probit"), RATINGS),
    "marker_grm": (cct.grm(identify="marker"), RATINGS),
    "network": (cct.Model(cct.Network(), cct.ItemThresholds(), [cct.Shift(), cct.Halo()]), RATINGS),
    "free_loadings": (cct.default_model(RATINGS, 2), RATINGS),
    **{change: (cct.default_model(VISITS, change=change), VISITS) for change in ("steps", "trend", "drift")},
    **{
        name: (panel[0], panels.build_panel_design(panel[1], 0, rater=8, item=12))
        for name, panel in panels.PANELS.items()
    },
}


@pytest.mark.parametrize("name", CASES)
def test_jax_gives_the_same_density_and_gradient(name):
    model, ratings = CASES[name]
    built, rng = model.build(ratings), np.random.default_rng(0)
    point = {key: value + rng.normal(0, 0.3, value.shape) for key, value in built.initial_point().items()}
    total = sum(part.sum() for part in built.logp(sum=False))
    log_density, *gradients = built.compile_fn([total, *pytensor.grad(total, built.value_vars)], mode=AS_BUILT)(point)
    by_jax = jax.jit(jax.value_and_grad(get_jaxified_logp(built)))  # as PyMC's JAX samplers make it
    value, jax_gradients = by_jax([point[variable.name] for variable in built.value_vars])
    assert value == pytest.approx(log_density, rel=1e-9)
    for jax_gradient, gradient in zip(jax_gradients, gradients, strict=True):
        np.testing.assert_allclose(jax_gradient, gradient, rtol=1e-6, atol=1e-8)


def test_pytensors_own_gradient_of_a_recursion_runs_on_jax():
    cct.default_model(VISITS).build(VISITS)  # building registers the operation
    start, parents = pt.dmatrix(), np.array([[[0], [0]], [[1], [2]], [[3], [1]]])
    weights = np.array([[[0.0], [0.5]], [[0.8], [-0.3]], [[0.7], [0.2]]])
    gradient = pytensor.grad((Recursion()(start, weights, parents, np.arange(3)) ** 2).sum(), start)
    point = np.arange(6.0).reshape(3, 2)
    np.testing.assert_allclose(*(pytensor.function([start], gradient, mode=mode)(point) for mode in ("JAX", AS_BUILT)))
