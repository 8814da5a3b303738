"""Ratings that share a latent class within each unit, with that class marginalized. Classes are the first axis."""

from collections.abc import Callable
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable


def draw_class(probabilities: TensorVariable) -> TensorVariable:
    """Draw an index on the last axis of `probabilities`."""
    cumulative = pt.cumsum(probabilities, axis=-1)
    uniform = pm.Uniform.dist(size=probabilities.shape[:-1])
    return ((uniform * cumulative[..., -1])[..., None] > cumulative[..., :-1]).sum(-1)


def draw_one_hot(probabilities: TensorVariable) -> TensorVariable:
    return pt.eq(draw_class(probabilities)[..., None], pt.arange(probabilities.shape[-1])).astype("float64")


def build_log_marginal(joint: TensorVariable) -> TensorVariable:
    # The maximum cancels out, so no gradient need pass through it.
    maximum = disconnected_grad(pt.max(joint, axis=0))
    return maximum + pt.log(pt.exp(joint - maximum).sum(0))


def add_marginalized_distribution(
    name: str,
    log_prior: TensorVariable,
    parameters: TensorVariable,
    unit: TensorVariable,
    log_probability: Callable[[TensorVariable, TensorVariable], TensorVariable],
    random: Callable[[TensorVariable], TensorVariable] | None,
    observed: TensorVariable,
) -> TensorVariable:
    """Add the observed vector of all ratings, whose log-probability has one entry per unit.

    `parameters` are by class and rating, with a last axis that `log_probability` and `random` read. Without
    `random`, PyMC cannot draw the variable.
    """

    def dist(log_prior: TensorVariable, parameters: TensorVariable, unit: TensorVariable, size: Any) -> TensorVariable:
        assert random is not None
        drawn_class = draw_class(pt.exp(log_prior - build_log_marginal(log_prior)).T)
        return random(parameters[drawn_class[unit], pt.arange(unit.shape[0])])

    def logp(
        value: TensorVariable, log_prior: TensorVariable, parameters: TensorVariable, unit: TensorVariable
    ) -> TensorVariable:
        return build_log_marginal(pt.inc_subtensor(log_prior[:, unit], log_probability(value, parameters)))

    signature = "(k,u),(k,n,p),(n)->(n)"
    options = {"dist": dist} if random else {"dtype": observed.dtype}
    return pm.CustomDist(
        name, log_prior, parameters, unit, logp=logp, signature=signature, observed=observed, **options
    )
