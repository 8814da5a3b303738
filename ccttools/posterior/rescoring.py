"""Infers subject-level variables from ratings, conditional on a fit's draws of all other variables."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytensor
import pytensor.tensor as pt

from ccttools.components.responses.copied import allow_for_copies
from ccttools.design.crossings import select_facet_dims
from ccttools.design.design import Design
from ccttools.graph.extra_factors import require_transferable_factors
from ccttools.graph.graph import Graph
from ccttools.graph.ratings_likelihood import create_ratings_likelihood
from ccttools.graph.response import OBSERVED
from ccttools.graph.variable import Variable
from ccttools.inference.backend.density import FixedValues
from ccttools.posterior.conditional_draws import sample_free_variables
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph

SAMPLE_COUNT = 600
MIN_CLASS_PROBABILITY = 1e-200  # keeps the log finite


def rescore_subjects(
    fit: Posterior, design: Design, positions: dict[str, np.ndarray], samples: Samples | None = None
) -> Samples:
    """Return samples in which the subjects of `design`, and any unseen raters and occasions, are inferred again."""
    samples = samples or Samples.from_idata(fit.idata, SAMPLE_COUNT)
    conditioned = condition_on_ratings(fit, design, positions)
    known, shared_inputs = build_known_inputs(conditioned, samples)
    require_transferable_factors(conditioned.graph, known.complete)
    draws = sample_free_variables(conditioned, build_free_graph(conditioned, known), known, shared_inputs, samples)
    return replace_subject_draws(samples, conditioned.graph, draws)


def condition_on_ratings(fit: Posterior, design: Design, positions: dict[str, np.ndarray]) -> ConditionedGraph:
    """Build the graph of `design` without an observed variable, which is not needed, and then attach the ratings."""
    conditioned = ConditionedGraph(fit, replace(design, category=None), positions)
    graph = conditioned.graph
    graph.design = replace(graph.design, category=design.category)
    if block := graph.latent:  # a fitted rater's culture has its fitted probabilities as its prior
        is_fitted = graph.data("class_is_fitted", conditioned.find_fitted_entries(block.name).T)
        fitted_log_prior = pt.log(pt.maximum(block.probabilities.T, MIN_CLASS_PROBABILITY))
        graph.latent = replace(block, log_prior=pt.where(is_fitted, fitted_log_prior, block.log_prior))
    graph.likelihoods[OBSERVED] = create_ratings_likelihood(graph, allow_for_copies(fit.model.response, design))
    return conditioned


def select_subject_variables(graph: Graph) -> dict[str, Variable]:
    """Return the variables that prediction reads and that vary by subject but not by rater or a further facet."""
    return {
        name: variable
        for name, variable in graph.variables.items()
        if variable.used_in_prediction
        and select_facet_dims(variable.dims, "subject")
        and not graph.design.select_averaged_dims(variable.dims)
    }


def replace_subject_draws(samples: Samples, graph: Graph, draws: dict[str, np.ndarray]) -> Samples:
    """Return `samples` with the subjects' `draws`. Variables by subject and an averaged facet take their mean."""
    for name, variable in graph.variables.items():
        if (
            variable.used_in_prediction
            and (averaged := graph.design.select_averaged_dims(graph.design.facets.keys() & variable.dims))
            and (subject_dims := select_facet_dims(variable.dims, "subject"))
        ):
            axes = tuple(1 + variable.dims.index(dim) for dim in {*averaged, *subject_dims})
            shape = [1 if dim in averaged else graph.design.count_levels(dim) for dim in variable.dims]
            draws[name] = np.broadcast_to(samples[name].mean(axes, keepdims=True), (len(samples), *shape))
    return replace(samples, replaced=draws)


def build_known_inputs(conditioned: ConditionedGraph, samples: Samples) -> tuple[FixedValues, dict]:
    """Return the inputs that the draws determine, and their shared variables by name.

    Every variable that can have unseen levels gets a mask, so that one differentiated graph serves all calls.
    """
    graph, fully_known, partly_known, shared_inputs = conditioned.graph, {}, {}, {}
    for name in conditioned.conditioned_names:
        variable = graph.variables[name]
        if select_facet_dims(variable.dims, "subject"):
            continue
        is_fitted = conditioned.find_fitted_entries(name)
        if is_fitted.size and not is_fitted.any() and name not in samples.idata["posterior"]:
            continue
        first_draw = np.array(next(conditioned.iterate_draws(name, samples)))
        shared_inputs[name] = pytensor.shared(first_draw, shape=variable.value.type.shape)
        # The likelihood masks the unseen entries of a latent class itself.
        if variable.is_latent_class or all(conditioned.find_fitted_indices(dim) is None for dim in variable.dims):
            fully_known[variable.value] = shared_inputs[name]
        else:
            partly_known[variable.value] = pytensor.shared(is_fitted), shared_inputs[name]
    for name, block in graph.coordinates.blocks.items():
        if graph.variables[name].value in fully_known:
            fully_known[block.coordinates] = pytensor.shared(block.start)
    return FixedValues(fully_known, partly_known), shared_inputs


def build_free_graph(conditioned: ConditionedGraph, known: FixedValues) -> Graph:
    """Return a shallow copy of the graph with only the coordinates to sample and the variables to keep."""
    graph, coordinates = copy(conditioned.graph), conditioned.graph.coordinates
    blocks = {name: block for name, block in coordinates.blocks.items() if block.coordinates not in known.complete}
    whitenings = [whitening for whitening in coordinates.whitenings if whitening.name in blocks]
    for whitening in whitenings:
        if graph.variables[whitening.name].value in known.partial:  # masked entries do not depend on the ratings
            free = ~conditioned.find_fitted_entries(whitening.name)[tuple(slice(n) for n in whitening.counts.shape)]
            whitening.counts = whitening.counts * free
            whitening.precision.set_value(whitening.precision.get_value() * free)
    graph.coordinates = replace(coordinates, blocks=blocks, whitenings=whitenings)
    graph.variables = select_subject_variables(graph)
    return graph
