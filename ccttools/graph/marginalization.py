"""Adds a graph's latent block, and sums its class out of log-probabilities that are by class and rating."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.graph.graph import Graph
from ccttools.graph.latent import LatentBlock, Proposer
from ccttools.graph.variable import Kind
from ccttools.likelihood.summed import build_log_marginal, draw_one_hot


def add_latent_block(
    graph: Graph,
    name: str,
    dims: tuple[str, ...],
    log_prior: TensorVariable,
    propose_starts: Proposer,
    internal: bool = False,
    **class_dependent: Any,
) -> LatentBlock:
    """Set and return `graph.latent`. `class_dependent` are its optional fields, such as `truths`."""
    probabilities = pt.exp(log_prior - build_log_marginal(log_prior)).T
    if graph.design.category is None:  # a new unit draws its class; a fitted one uses its saved probabilities
        reported = report_by_unit(graph, name, dims, draw_one_hot(probabilities), internal)
        probabilities = reported.reshape(probabilities.shape)
    offset = pytensor.shared(np.zeros((graph.design.count_levels(dims[-1]), graph.design.count_levels(*dims[:-1]))))
    one_hot = draw_one_hot(probabilities)
    graph.latent = LatentBlock(
        name, dims, log_prior, probabilities, one_hot, offset, propose_starts, internal, **class_dependent
    )
    return graph.latent


def get_latent_block(graph: Graph) -> LatentBlock:
    assert graph.latent is not None
    return graph.latent


def build_unit_index(graph: Graph) -> TensorVariable:
    """Build the index of each rating's unit."""
    return graph.data("mixture_unit", graph.design.compute_index(*get_latent_block(graph).unit_dims))


def build_log_joint(graph: Graph, pointwise: TensorVariable) -> TensorVariable:
    """Build the joint log-probability of each class and its unit's ratings."""
    design, block = graph.design, get_latent_block(graph)
    class_starts = np.arange(design.count_levels(block.dims[-1]))[:, None] * design.count_levels(*block.unit_dims)
    flat_indices = graph.data("mixture_place", (class_starts + design.compute_index(*block.unit_dims)).ravel())
    return pt.inc_subtensor(block.log_prior.ravel()[flat_indices], pointwise.ravel()).reshape(block.log_prior.shape)


def sum_log_likelihood(graph: Graph, pointwise: TensorVariable) -> TensorVariable:
    """Build the total log-likelihood, with the class of any latent block summed out under its offset prior."""
    if graph.latent is None:
        return pointwise.sum()
    return build_log_marginal(build_log_joint(graph, pointwise) + graph.latent.log_prior_offset).sum()


def report_by_unit(
    graph: Graph, name: str, dims: tuple[str, ...], probabilities: TensorVariable, internal: bool = False
) -> TensorVariable:
    shape = [graph.model.dim_lengths[dim] for dim in graph.register_dims(dims)]
    graph.report(name, probabilities.reshape(shape), dims, internal=internal, quantity=True, detail="rater" not in dims)
    return graph.declare_variable(name, kind=Kind.PROBABILITIES, is_latent_class=True)
