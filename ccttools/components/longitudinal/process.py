"""Gaussian processes over visits: a value per construct, optionally correlated and autoregressive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.components.longitudinal.timeline import NO_VISIT, Neighbours
from ccttools.graph.graph import Graph
from ccttools.likelihood.recursion import Recursion

# Maps time gaps to the autoregressive coefficient and the innovation variance.
type Transition = Callable[[np.ndarray], tuple[TensorVariable, TensorVariable]]


@dataclass(frozen=True)
class Links:
    """A visit's value is `weights` times the values of its `parents`, plus noise whose SD is multiplied by `sd`."""

    order: np.ndarray
    parents: np.ndarray
    weights: TensorVariable
    sd: TensorVariable
    is_first: np.ndarray  # whether a visit has no parent

    @classmethod
    def from_times(cls, graph: Graph, times: np.ndarray, transition: Transition) -> "Links":
        neighbours = Neighbours.from_design(graph.design)
        parents, weights, precision = [], [], None
        for neighbour in (neighbours.before, neighbours.after)[: 1 + (neighbours.after != NO_VISIT).any()]:
            present = pytensor.shared((neighbour != NO_VISIT).astype(float))
            coefficient, variance = transition(np.where(neighbour != NO_VISIT, np.abs(times - times[neighbour]), 1))
            if precision is None:
                precision = present / variance + 1 - present
            else:
                precision = precision + present * coefficient**2 / variance
            parents.append(np.maximum(neighbour, 0))
            weights.append(present * coefficient / variance)
        assert precision is not None
        normalized_weights = pt.stack(weights, axis=1) / precision[:, None]
        return cls(
            neighbours.order,
            np.stack(parents, axis=1),
            normalized_weights,
            precision**-0.5,
            neighbours.before == NO_VISIT,
        )


@dataclass(frozen=True)
class Noise:
    """SDs per construct, and the Cholesky factor of the constructs' correlations if they have any."""

    sd: TensorVariable
    cholesky: TensorVariable | None = None


def build_normal_process(
    graph: Graph,
    name: str,
    unit: str,
    base: TensorVariable,
    noise: Noise,
    links: Links | None = None,
    initial_noise: Noise | None = None,
) -> TensorVariable:
    """Return a value per `unit` and construct, built from the standard normal innovations `name`.

    Visits without a parent have `initial_noise`, if specified. `base` is the remainder of the score, and affects only
    the sampling coordinates.
    """
    dims, construct_count = (unit, "construct"), graph.design.count_levels("construct")
    innovation = graph.draw(name, pm.Normal, dims, internal=True)
    declare_rescaling(graph, name)
    noises = [noise] if initial_noise is None else [noise, initial_noise]
    noise_index = links.is_first if links and initial_noise else np.zeros(graph.design.count_levels(unit))
    row = pytensor.shared(noise_index.astype(np.int64))

    def select_by_row(tables: Sequence[TensorVariable]) -> TensorVariable:
        return tables[0][None] if len(tables) == 1 else pt.stack(tables)[row]

    sd_multiplier = pytensor.shared(np.ones((row.get_value().size, construct_count))) * (
        1.0 if links is None else links.sd[:, None]
    )
    if noise.cholesky is None:
        conditional_sd, regression = sd_multiplier * select_by_row([each.sd for each in noises]), None
        value = conditional_sd * innovation
    else:
        factors = [each.sd[:, None] * each.cholesky for each in noises]
        conditional_sd = sd_multiplier * select_by_row([pt.diagonal(factor) for factor in factors])
        value = sd_multiplier * (select_by_row(factors) * innovation[:, None, :]).sum(-1)
        # Row k regresses construct k on the earlier ones.
        inverses = [pt.linalg.solve_triangular(factor, np.eye(construct_count), lower=True) for factor in factors]
        lower_mask = np.tri(construct_count, k=-1)
        regression = select_by_row(
            [-lower_mask * pt.diagonal(f)[:, None] * g for f, g in zip(factors, inverses, strict=True)]
        )
    _whiten_in_order(graph, innovation, unit, conditional_sd, base, regression, links)
    return value if links is None else _apply_recursion(value, *_build_parent_weights(graph, links, None), links.order)


def _whiten_in_order(
    graph: Graph,
    innovation: TensorVariable,
    unit: str,
    conditional_sd: TensorVariable,
    base: TensorVariable,
    regression: TensorVariable | None,
    links: Links | None,
) -> None:
    """Whiten each value conditional on the earlier ones, as in a Kalman filter."""
    size, construct_count = graph.design.count_levels(unit), graph.design.count_levels("construct")
    whitening = graph.coordinates.whiten_effects(
        innovation, conditional_sd, base, graph.design.count_ratings((unit, "construct"))
    )
    sources = [] if links is None else [_build_parent_weights(graph, links, regression)]
    if regression is not None:
        same_row = np.broadcast_to(
            np.arange(size * construct_count).reshape(size, 1, construct_count),
            (size, construct_count, construct_count),
        )
        sources.append((pt.ones_like(conditional_sd)[:, :, None] * regression, same_row))
    if sources:
        weights, parents = zip(*sources, strict=True)
        prior_weight = (whitening.scale / conditional_sd) ** 2
        value = _apply_recursion(
            whitening.deviation,
            prior_weight[:, :, None] * pt.concatenate(weights, axis=2),
            np.concatenate(parents, axis=2),
            np.arange(size) if links is None else links.order,
        )
        expected = (value - whitening.deviation) / prior_weight
        whitening.base, whitening.deviation = whitening.base + expected, value - expected
    graph.coordinates.set_unconstrained_value(
        innovation, whitening.deviation / conditional_sd, -pt.log(conditional_sd).sum()
    )


def _build_parent_weights(
    graph: Graph, links: Links, regression: TensorVariable | None
) -> tuple[TensorVariable, np.ndarray]:
    """Return the weights and flat indices of each value's parents, net of the `regression` on earlier constructs."""
    construct_count = graph.design.count_levels("construct")
    if regression is None:
        weights = links.weights[:, None, :] * pytensor.shared(np.ones(construct_count))[None, :, None]
        return weights, links.parents[:, None, :] * construct_count + np.arange(construct_count)[:, None]
    parent_columns = range(links.parents.shape[1])
    weights = pt.concatenate(
        [links.weights[:, k, None, None] * (np.eye(construct_count) - regression) for k in parent_columns], axis=2
    )
    parents = (links.parents[:, :, None] * construct_count + np.arange(construct_count)).reshape(
        len(links.parents), 1, -1
    )
    return weights, parents.repeat(construct_count, axis=1)


def _apply_recursion(
    start: TensorVariable, weights: TensorVariable, parents: np.ndarray, order: np.ndarray
) -> TensorVariable:
    return Recursion()(start, weights, pytensor.shared(np.ascontiguousarray(parents)), pytensor.shared(order))
