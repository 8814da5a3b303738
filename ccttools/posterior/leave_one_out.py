"""Leave-one-out predictive distributions of the ratings, at specified levels of rater noise."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph
from ccttools.graph.terms import Term
from ccttools.posterior.distributions import AnyPredictive, PredictiveDistribution, build_predictive
from ccttools.posterior.draws import Samples
from ccttools.posterior.normal_predictive import NormalPredictive
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph

SCALE_SDS = 2.0


def compute_loo_distributions(
    fit: Posterior, samples: Samples, weights: np.ndarray, noise_ratios: Sequence[float]
) -> tuple[list[AnyPredictive], bool]:
    """Return a distribution for each of `noise_ratios`, and whether the model has rater-specific noise.

    The ratios are relative to the median rater's noise.
    """
    conditioned = ConditionedGraph.from_fitted_rows(fit)
    graph = discount_rater_scales(conditioned, samples)
    views = [set_rater_noise(graph, ratio) for ratio in noise_ratios]
    return mix_distributions(conditioned, fit.design, views, samples, weights), has_rater_noise(graph)


def mix_distributions(
    conditioned: ConditionedGraph, design: Design, views: Sequence[Graph], samples: Samples, weights: np.ndarray
) -> list[AnyPredictive]:
    """Return the distribution of the ratings of `design` under each of `views`, mixed over `samples`.

    `views` are views of the graph of `conditioned`. `weights` are by sample and rating, and sum to 1 over the samples.
    """
    model = conditioned.fit.model
    totals: list[Any] = [0.0] * len(views)
    outputs = [model.response.forecast(view) for view in views]
    for weight, values in zip(weights, conditioned.evaluate_outputs(outputs, samples, seed=0), strict=True):
        for index, value in enumerate(values):
            totals[index] += weight[:, None] * _get_linear_summary(build_predictive(model, design, value))
    return [
        NormalPredictive(design, x[:, 0], np.sqrt(x[:, 1] - x[:, 0] ** 2))
        if Capability.CONTINUOUS in model.traits
        else PredictiveDistribution(x)
        for x in totals
    ]


def has_rater_noise(graph: Graph) -> bool:
    return any("rater" in term.axes for term in graph.terms.select_role("precision"))


def _get_linear_summary(distribution: AnyPredictive) -> np.ndarray:
    """Return the values that are linear in a mixture: cumulative probabilities, or the first two moments."""
    if isinstance(distribution, PredictiveDistribution):
        return distribution.cumulative
    return np.column_stack([distribution.mean, distribution.variance + distribution.mean**2])


def discount_rater_scales(conditioned: ConditionedGraph, samples: Samples) -> Graph:
    """Return a view of the graph with each rater's log scale shrunk toward 0 by up to SCALE_SDS posterior SDs.

    With few subjects, rater noise is confounded with extreme responding, so the scale would absorb noise.
    """
    graph = conditioned.graph
    terms = [term for term in graph.terms.select_role("stretch") if "rater" in term.axes]
    if not terms:
        return graph
    corrections = []
    for term, draws in zip(
        terms,
        zip(*conditioned.evaluate_outputs([pt.log(t.value) for t in terms], samples, seed=0), strict=True),
        strict=True,
    ):
        limit = SCALE_SDS * np.std(draws, axis=0)
        correction = np.exp(-np.clip(np.mean(draws, axis=0), -limit, limit))
        corrections.append(replace(term, value=pt.as_tensor(correction)))
    return graph.replace_terms([*graph.terms, *corrections])


def set_rater_noise(graph: Graph, ratio: float, panel_size: int | None = None) -> Graph:
    """Return a view of `graph` in which every rater has `ratio` times the median noise of the first `panel_size`."""
    pooled = pool_rater_terms(graph, ["precision"], pt.median, panel_size)
    return graph.replace_terms([Term("precision", pt.constant(1 / ratio, dtype="float64"), ()), *pooled.terms])


def pool_rater_terms(
    graph: Graph, roles: Collection[str], statistic: Callable[..., TensorVariable], panel_size: int | None = None
) -> Graph:
    """Return a view of `graph` in which all raters' terms of `roles` are the `statistic` of the first `panel_size`."""

    def pool_term(term: Term) -> Term:
        axis = term.axes.index("rater")
        pooled = statistic(term.value[(slice(None),) * axis + (slice(panel_size),)], axis)
        return replace(term, value=pt.broadcast_to(pt.expand_dims(pooled, axis), term.value.shape))

    return graph.replace_terms(
        pool_term(term) if term.role in roles and "rater" in term.axes else term for term in graph.terms
    )
