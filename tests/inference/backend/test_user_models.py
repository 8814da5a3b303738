"""Densities of users' PyMC models whose gradients or cache keys need care."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph

from ccttools.embedding.joint_graph import build_joint_graph
from ccttools.graph.evaluation import AS_BUILT
from ccttools.inference.backend.cache_keys import hash_graph
from ccttools.inference.backend.target import Target

OBSERVED = np.array([0.5, 2.0, 0.0, 49.0])


def add_truncated_normal(x):
    pm.TruncatedNormal("y", x, pt.exp(x), lower=0, observed=OBSERVED[:2])


def add_masked_missing_values(x):
    values = np.where(OBSERVED > 0, OBSERVED, np.nan)
    pm.Potential("y", pt.where(np.isnan(values), 0, -((values - x) ** 2)))


def add_masked_logs(x):
    values = pm.Data("values", OBSERVED)
    pm.Potential("y", pt.where(values > 0, pt.log(values * x), 0))


def add_binned_data(x):
    pm.Potential("y", x * (pm.Data("values", OBSERVED) / pm.Data("width", 49.0) >= 1))


@pytest.mark.parametrize(
    "add_term", [add_truncated_normal, add_masked_missing_values, add_masked_logs, add_binned_data]
)
def test_the_density_and_its_slope_are_pymcs(add_term):
    with pm.Model() as model:
        add_term(pm.Normal("x"))
    expected = pytensor.function(model.value_vars, model.logp(), mode=AS_BUILT)
    value, gradient = Target(build_joint_graph(model, []))(np.array([0.3]))
    with np.errstate(all="ignore"):
        assert value == pytest.approx(expected(0.3))
        assert gradient[0] == pytest.approx((expected(0.3 + 1e-6) - expected(0.3 - 1e-6)) / 2e-6, rel=1e-6)


def test_scans_that_differ_in_their_taps_have_different_keys():
    start = pt.dvector()
    outputs = [
        pytensor.scan(pt.sub, outputs_info={"initial": start, "taps": taps}, n_steps=4, return_updates=False)
        for taps in ([-3, -1], [-3, -2])
    ]
    assert len({hash_graph([output], [start])[0] for output in outputs}) == 2


def test_batched_inner_graphs_have_different_keys():
    x, vector = pt.dscalar(), pt.dvector()
    outputs = [pt.vectorize(OpFromGraph([x], [op(x)]), "()->()")(vector) for op in (pt.exp, pt.tanh)]
    assert len({hash_graph([output], [vector])[0] for output in outputs}) == 2
