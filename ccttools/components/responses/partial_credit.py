"""The response that compares adjacent categories."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.gaps import STEP_GAP
from ccttools.components.thresholds import has_threshold_location
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.response import USER_DISTRIBUTION, Response, build_predictor
from ccttools.likelihood.adjacent_kernel import build_adjacent_sum
from ccttools.likelihood.kernel import INFINITE_CUT
from ccttools.likelihood.summed import draw_class


class PartialCredit(Response):
    """The adjacent-category response of the Rasch family, for ordered categories.

    log(P(c) / P(c - 1)) = (truth - rater_shift - rater_scale * threshold[c]) * rater_competence / difficulty

    The thresholds are the steps: the truths at which two adjacent categories are equally likely. Estimated steps
    need not be ordered. `SharedThresholds` gives the rating scale model and `ItemThresholds` the partial credit
    model, which are the generalized ones if loadings are free.

    Parameters
    ----------
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is `step_gap`,
        the difference between consecutive steps, which replaces the thresholds' `threshold_gap`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift()], response=cct.PartialCredit())
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {STEP_GAP: Prior("Normal", mu=2, sigma=4)}
    requires_thresholds: ClassVar[bool] = True
    equation: ClassVar[tuple[str, ...]] = (
        "log(P(c) / P(c - 1)) = (truth - rater_shift - rater_scale * threshold[c]) * rater_competence / difficulty",
        "(a multiplier that no component gives is 1, a shift 0)",
    )

    @property
    def title(self) -> str:
        return "adjacent-category (partial credit) rater model"

    def traits(self) -> set[str]:
        return {Capability.LOGIT, Capability.UNORDERED_THRESHOLDS}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return ["threshold[c] is the step at which categories c - 1 and c are equally likely"]

    def find_unused_priors(self, traits: frozenset[str]) -> set[str]:
        has_independent_steps = Capability.UNPOOLED_ITEM_THRESHOLDS in traits and has_threshold_location(traits)
        return {STEP_GAP} if has_independent_steps or Capability.FREE_THRESHOLDS not in traits else set()

    def log_probability(self, value: TensorVariable, parameters: TensorVariable) -> TensorVariable:
        log_probabilities = pt.special.log_softmax(_build_log_weights(parameters), axis=-1)
        is_rated = pt.eq(pt.arange(log_probabilities.shape[-1]), pt.as_tensor(value)[..., None])
        selected = pt.where(is_rated, log_probabilities, 0.0).sum(-1)
        return pt.where(is_rated.any(-1) & ~(selected < -INFINITE_CUT / 2), selected, -np.inf)

    def random(self, parameters: TensorVariable) -> TensorVariable:
        return draw_class(_build_probabilities(parameters))

    def cumulative(self, graph: Graph, shift: np.ndarray | None = None) -> TensorVariable:
        if graph.design.choices.get(USER_DISTRIBUTION):
            return super().cumulative(graph, shift)
        probabilities = _build_probabilities(build_predictor(graph).build_standardized_cuts(shift))
        return pt.minimum(probabilities[..., :-1].cumsum(-1), 1.0)

    def build_fused_log_likelihood(self, graph: Graph) -> TensorVariable:
        if graph.latent is not None:
            return super().build_fused_log_likelihood(graph)
        assert graph.design.category is not None
        return build_adjacent_sum(build_predictor(graph), graph.design.category)


def _build_log_weights(cuts: TensorVariable) -> TensorVariable:
    """Return each category's unnormalized log-probability. It is below `-INFINITE_CUT` if the item lacks it."""
    # Uncompiled, `zeros_like` calls a Python function for each element.
    return pt.concatenate([pt.zeros((*tuple(cuts.shape)[:-1], 1)), -cuts.cumsum(-1)], axis=-1)


def _build_probabilities(cuts: TensorVariable) -> TensorVariable:
    return pt.special.softmax(_build_log_weights(cuts), axis=-1)
