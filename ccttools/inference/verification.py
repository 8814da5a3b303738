"""Compares the fast likelihood of a model with a user's class against PyMC's, before any sampling."""

from copy import copy

import numpy as np
import pytensor.tensor as pt

from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.expressions import build_evaluator
from ccttools.graph.extra_factors import EXTRA_FACTORS, describe_extra_factors
from ccttools.graph.graph import Graph
from ccttools.graph.likelihood import Likelihood
from ccttools.graph.ratings_likelihood import create_ratings_likelihood
from ccttools.graph.response import FORECAST_DIFFERS, OBSERVED, PYMC_LIKELIHOOD
from ccttools.graph.specification import ModelSpecification
from ccttools.inference.backend.density import build_density, evaluate_uncompiled

OFFSET_SDS = (0.3, 1.0, 1.0)  # of the test points, around the start of the sampling coordinates


def build_verified_graph(model: ModelSpecification, design: Design) -> Graph:
    """Build the graph to fit, and record in `design.choices` whether the fast likelihood and `forecast` are valid."""
    graph, response = model.build_graph(design), model.response
    if not any(component.is_user_defined for component in model.components):
        return graph
    design.choices[EXTRA_FACTORS] = describe_extra_factors(graph)
    likelihood, rng = create_ratings_likelihood(graph, response), np.random.default_rng(0)
    reference = copy(graph)  # evaluated with NumPy's bounds checks, which the kernel lacks
    reference.likelihoods = graph.likelihoods | {OBSERVED: Likelihood(OBSERVED, graph.model)}
    starts = [block.start for block in graph.coordinates.blocks.values()]
    points = [[start + rng.normal(0, sd, start.shape) for start in starts] for sd in OFFSET_SDS]
    values = [
        dict(zip(graph.variables, row, strict=False)) for row in evaluate_uncompiled(build_density(reference), points)
    ]

    def are_equal(first: pt.TensorVariable, second: pt.TensorVariable) -> bool:
        evaluate = build_evaluator(graph, [first, second], [rv.name for rv in graph.model.free_RVs])
        return all(np.allclose(a, b, rtol=1e-8, atol=1e-8, equal_nan=True) for a, b in map(evaluate, values))

    uses_pymc_likelihood = design.choices.get(PYMC_LIKELIHOOD) or not are_equal(
        likelihood.build_total(), likelihood.build_pointwise().sum()
    )
    # The likelihood of reconciled or copied ratings is joint, so it has no probability per rating to compare.
    if response.is_user_defined and (
        uses_pymc_likelihood or not {Capability.RECONCILED, Capability.COPIED} & model.traits
    ):
        design.choices[FORECAST_DIFFERS] = not are_equal(
            pt.exp(likelihood.build_forecast_reference()), response.build_forecast_probability(graph)
        )
    design.choices[PYMC_LIKELIHOOD] = uses_pymc_likelihood
    return model.build_graph(design) if uses_pymc_likelihood else graph


def describe_verification(design: Design) -> list[str]:
    """Return the fit's notes on the comparisons that failed."""
    notes = {
        PYMC_LIKELIHOOD: "The fast likelihood does not describe this model, so PyMC's own was used.",
        FORECAST_DIFFERS: "Points come from the response's cumulative(), which differs from its likelihood.",
    }
    return [note for key, note in notes.items() if design.choices.get(key)]
