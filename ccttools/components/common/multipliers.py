"""Positive multipliers with an average of 1: rater scale, competence and difficulty."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.graph.graph import Graph

FAMILIES = ("lognormal", "gamma")


def build_multiplier(
    graph: Graph,
    name: str,
    dims: tuple[str, ...],
    family: str,
    sd: TensorVariable,
    log_mean: TensorVariable | None = None,
    sd_multiplier: TensorVariable | None = None,
) -> TensorVariable:
    """Return log-normal values with geometric mean 1, or Gamma values with mean 1 if `family` is "gamma"."""
    if family == "gamma":
        mean = pt.constant(1.0, dtype="float64") if log_mean is None else pt.exp(log_mean)
        sd = sd if sd_multiplier is None else sd * sd_multiplier
        value = graph.draw(name, pm.Gamma, dims, alpha=(mean / sd) ** 2, beta=mean / sd**2)
        if name in graph.anchors:
            return value
        deviation = graph.coordinates.whiten_effects(
            value, sd / mean, pt.log(mean), graph.design.count_ratings(dims)
        ).deviation
        graph.coordinates.set_unconstrained_value(value, pt.log(mean) + deviation)
        return value
    unit = dims[0] if len(dims) == 1 else "cell"
    log_value = graph.varying(
        f"log_{name}", unit, sd, mean=log_mean, spread=sd_multiplier, zero_sum=unit, internal=True
    )
    if len(dims) > 1:
        log_value = log_value.reshape([graph.model.dim_lengths[dim] for dim in graph.register_dims(dims)])
    return graph.report(name, pt.exp(log_value), dims)


def describe_multiplier(name: str, unit: str, family: str, sd: str) -> str:
    if family == "gamma":
        return f"{name}[{unit}] ~ Gamma(mean 1, {sd})"
    return f"log {name}[{unit}] ~ Normal(0, {sd}); geometric mean 1"
