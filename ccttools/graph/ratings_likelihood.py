"""The ratings' entry in `Graph.likelihoods`, which combines a response with any latent classes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.graph.graph import OBSERVATION, Graph
from ccttools.graph.latent import LatentBlock
from ccttools.graph.likelihood import Likelihood, enforce_checks
from ccttools.graph.marginalization import (
    build_log_joint,
    build_unit_index,
    report_by_unit,
    sum_log_likelihood,
)
from ccttools.graph.response import OBSERVED, PYMC_LIKELIHOOD, Response
from ccttools.likelihood.summed import add_marginalized_distribution, build_log_marginal


@dataclass(frozen=True)
class RatingsLikelihood(Likelihood):
    """Ratings whose distribution `response` defines. The total is its fused sum wherever that is valid."""

    graph: Graph
    response: Response
    is_extra: ClassVar[bool] = False

    @property
    def unit_dims(self) -> tuple[str, ...]:
        """The dims of `build_by_unit` without `per_rating`."""
        return ("rating",)

    @property
    def _is_fused(self) -> bool:
        return not self.graph.design.choices.get(PYMC_LIKELIHOOD)

    def add_variable(self) -> None:
        """Add the observed variable to the PyMC model."""
        self.graph.register_dims("rating")
        self.response.add_observed_variable(self.graph)

    def read_observed(self) -> tuple[tuple[str, ...], np.ndarray]:
        return (OBSERVATION,), np.asarray(self.graph.design.category)

    def build_pointwise(self) -> TensorVariable:
        if self.name not in self.model.named_vars:  # rescoring adds it only if the fused sum is invalid
            with self.model:
                self.add_variable()
        return super().build_pointwise()

    def build_total(self) -> TensorVariable:
        return self.response.build_fused_log_likelihood(self.graph) if self._is_fused else super().build_total()

    def build_by_unit(self, per_rating: bool) -> TensorVariable:
        """Build the log-likelihood of each independent unit, or of each rating given the others of its unit."""
        return self.response.build_conditional_log_likelihood(self.graph)

    def build_forecast_reference(self) -> TensorVariable:
        """Build the log-probability of each rating that the response's `forecast` must reproduce."""
        return self.build_pointwise()


@dataclass(frozen=True)
class MarginalizedLikelihood(RatingsLikelihood):
    """Ratings that share a latent class of `block` within each unit, with that class summed out."""

    block: LatentBlock

    @property
    def unit_dims(self) -> tuple[str, ...]:
        return self.block.unit_dims

    def add_variable(self) -> None:
        graph, response, block = self.graph, self.response, self.block
        joint = build_log_joint(graph, self._build_by_class())
        posterior = pt.exp(joint - build_log_marginal(joint))
        report_by_unit(graph, block.name, block.dims, posterior.T, block.internal)
        if block.report_derived:
            block.report_derived(posterior)
        parts = block.log_prior, response.parameters(graph, by_class=True), build_unit_index(graph)
        random = response.random if response.can_draw(graph) else None
        add_marginalized_distribution(
            self.name, *parts, response.log_probability, random, response.get_observed_ratings(graph)
        )

    def build_total(self) -> TensorVariable:
        if self._is_fused:
            return super().build_total()
        # PyMC's sum lacks the log-prior offset for initialization.
        return enforce_checks(sum_log_likelihood(self.graph, self._build_by_class()))

    def build_by_unit(self, per_rating: bool) -> TensorVariable:
        by_class = self._build_by_class()
        joint, unit = build_log_joint(self.graph, by_class), build_unit_index(self.graph)
        marginal = build_log_marginal(joint)
        return marginal[unit] - build_log_marginal(joint[:, unit] - by_class) if per_rating else marginal

    def build_forecast_reference(self) -> TensorVariable:
        graph, response = self.graph, self.response
        return response.log_probability(response.get_observed_ratings(graph), response.parameters(graph))

    def _build_by_class(self) -> TensorVariable:
        if self._is_fused:
            return self.response.build_pointwise_log_likelihood(self.graph)
        return Response.build_pointwise_log_likelihood(self.response, self.graph)


def create_ratings_likelihood(graph: Graph, response: Response) -> RatingsLikelihood:
    if graph.latent is None:
        return RatingsLikelihood(OBSERVED, graph.model, graph, response)
    return MarginalizedLikelihood(OBSERVED, graph.model, graph, response, graph.latent)
