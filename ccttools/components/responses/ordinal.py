"""The response for ordered categories."""

from typing import ClassVar

import numpy as np
from pytensor.tensor import TensorVariable

from ccttools.graph.capability import Capability
from ccttools.graph.graph import OBSERVATION, Graph
from ccttools.graph.response import OBSERVED, USER_DISTRIBUTION, Response, build_predictor, separate_culture_truths
from ccttools.likelihood.interval import build_logistic_log_probability
from ccttools.likelihood.links import LINKS
from ccttools.likelihood.ordinal import LogitRating, ProbitRating, build_ordinal_log_probability
from ccttools.utils.errors import require_choice


class Ordinal(Response):
    """The response for ordered categories, with logistic or normal noise.

    P(rating <= c) = F((rater_scale * threshold[c] + rater_shift - truth) * rater_competence / difficulty)

    Parameters
    ----------
    link : {"logit", "probit"}, default "logit"
        Whether F is the logistic or the normal distribution function.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), response=cct.Ordinal(link="probit"))
    """

    link: str = "logit"
    requires_thresholds: ClassVar[bool] = True
    equation: ClassVar[tuple[str, ...]] = (
        "P(rating <= c) = F((rater_scale * threshold[c] + rater_shift - truth) * rater_competence / difficulty)",
        "(a multiplier that no component gives is 1, a shift 0)",
    )

    def __post_init__(self) -> None:
        require_choice("link", self.link, tuple(LINKS))
        super().__post_init__()

    @property
    def title(self) -> str:
        return f"ordinal rater model with a {self.link} link"

    @property
    def noise_variance(self) -> float:
        return LINKS[self.link].variance

    @property
    def _distribution(self) -> type[LogitRating | ProbitRating]:
        return LogitRating if self.link == "logit" else ProbitRating

    def traits(self) -> set[str]:
        return {Capability(self.link)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [f"F is the {LINKS[self.link].distribution_name} distribution function"]

    def log_probability(self, value: TensorVariable, parameters: TensorVariable) -> TensorVariable:
        return build_ordinal_log_probability(value, parameters, self.link)

    def random(self, parameters: TensorVariable) -> TensorVariable:
        return self._distribution.dist(parameters)

    def cumulative(self, graph: Graph, shift: np.ndarray | None = None) -> TensorVariable:
        if graph.design.choices.get(USER_DISTRIBUTION):
            return super().cumulative(graph, shift)
        return LINKS[self.link].build_cdf(build_predictor(graph).build_standardized_cuts(shift))

    def add_observed_variable(self, graph: Graph) -> None:
        if graph.design.choices.get(USER_DISTRIBUTION):
            return super().add_observed_variable(graph)
        self._distribution(
            OBSERVED, self.parameters(graph), observed=self.get_observed_ratings(graph), dims=OBSERVATION
        )

    def build_pointwise_log_likelihood(self, graph: Graph) -> TensorVariable:
        if graph.latent is None or self.link != "logit":
            return super().build_pointwise_log_likelihood(graph)
        assert graph.design.category is not None
        rest, truth = separate_culture_truths(graph)
        return build_logistic_log_probability(build_predictor(rest), truth, graph.design.category)

    def build_fused_log_likelihood(self, graph: Graph) -> TensorVariable:
        if graph.latent is not None:
            return super().build_fused_log_likelihood(graph)
        assert graph.design.category is not None
        return build_predictor(graph).build_fused_log_likelihood(graph.design.category, self.link)
