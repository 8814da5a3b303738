"""Normal effects whose columns are correlated, and their sampling coordinates."""

from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV

from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior
from ccttools.graph.variable import Substitutions
from ccttools.utils.errors import ModelError


class SemidefiniteMvNormal(pm.MvNormal):
    """PyMC's distribution, drawn by eigendecomposition, so that a simulation may set an SD to 0."""

    rv_op = MvNormalRV(method="eigh")


def whiten_correlated(
    graph: Graph,
    rv: TensorVariable,
    cholesky: TensorVariable,
    base: Any,
    counts: np.ndarray,
    precision_factor: TensorVariable | None = None,
) -> TensorVariable:
    """Return the deviations from the prior mean of the rows of `rv`, whose covariance has the factor `cholesky`.

    Each column is whitened conditional on the earlier ones, whose contribution is weighted by the prior's proportion
    of the posterior precision.
    """
    sd = pt.diagonal(cholesky)
    whitening = graph.coordinates.whiten_effects(rv, sd, base, counts, True, precision_factor)
    prior_weight = (whitening.scale / sd) ** 2
    blend = (1 - prior_weight)[:, None] * cholesky + pt.diag(prior_weight * sd)
    mixing = pt.linalg.solve_triangular(blend.T, cholesky.T, lower=False)
    deviation = whitening.deviation @ mixing
    # Tuning reads the deviation from the mean conditional on the earlier columns.
    whitening.deviation = (whitening.deviation - (1 - prior_weight) * deviation) / prior_weight
    whitening.base = whitening.base + deviation - whitening.deviation
    return deviation


def report_correlations(
    graph: Graph, name: str, matrix: TensorVariable, dims: tuple[str, ...], cholesky: TensorVariable
) -> None:
    """Report the correlation `matrix`, whose factor is the variable `cholesky`."""

    def solve_cholesky(value: np.ndarray) -> Substitutions:
        if not np.allclose(value, value.T) or not np.allclose(np.diag(value), 1) or np.linalg.eigvalsh(value)[0] <= 0:
            raise ModelError(f"{name!r} must be a positive definite correlation matrix.")
        return {cholesky: np.linalg.cholesky(value)}

    graph.report(name, matrix, dims)
    graph.declare_variable(name, solve_sources=solve_cholesky)


def get_lkj_eta(name: str, prior: Any) -> float:
    """Return the `eta` of `prior`. Raise `ModelError` if it is not an LKJ prior."""
    if not isinstance(prior, Prior) or prior.family != "LKJ":
        raise ModelError(f"The prior for {name!r} must be Prior('LKJ', eta=...), not {prior!r}.")
    return cast(float, dict(prior.parameters)["eta"])
