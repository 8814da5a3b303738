"""The response for ratings that were revised where the raters of a cell lay far apart."""

from collections.abc import Mapping
from typing import Any, ClassVar, Final

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.responses.ordinal import Ordinal
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.graph import OBSERVATION, Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.response import DISTRIBUTION_METHODS, OBSERVED, build_predictor
from ccttools.likelihood.cumulative import build_category_probabilities
from ccttools.likelihood.links import LINKS
from ccttools.likelihood.panels import Panels
from ccttools.utils.errors import require_integer

PARAMETER_NAME: Final = "unreconciled_share"


class Reconciled(Ordinal):
    """The ordinal response for raters who rate a cell again when two of them differ by more than `within`.

    The proportion `unreconciled_share` of such disagreements is accepted. At 1, this is the `Ordinal` response.

    Parameters
    ----------
    link : {"logit", "probit"}, default "logit"
        Logistic or normal noise.
    within : int, default 1
        The largest difference, in categories, that is always accepted.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is
        `unreconciled_share`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift()], response=cct.Reconciled(within=2))
    """

    within: int = 1
    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {PARAMETER_NAME: Prior("Beta", alpha=1, beta=1)}

    def __post_init__(self) -> None:
        object.__setattr__(self, "within", require_integer("within", self.within, 1))
        super().__post_init__()

    @property
    def title(self) -> str:
        return f"{super().title} and reconciled ratings"

    def traits(self) -> set[str]:
        return super().traits() | {Capability.RECONCILED}

    def describe(self, traits: frozenset[str]) -> list[str]:
        line = (
            f"a cell whose ratings are more than {self.within} apart is rated again, "
            f"but for {PARAMETER_NAME} of the time"
        )
        return [*super().describe(traits), line]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if self.is_overridden(*DISTRIBUTION_METHODS):
            return "reconciliation is defined for the logit and probit distributions only"
        if Capability.CULTURES in traits:
            return "raters of different cultures have no common truth to agree on, so reconciliation has no meaning"
        if design.has_split_cells:
            return "reconciling all ratings of a subject and item has no meaning where they differ in a further facet"
        if not design.has_repeats(design.qualify_name("cell")):
            return "no subject is rated twice on an item, so there is nothing to reconcile"
        if self.within >= design.scales[-1] - 1:
            return f"no two of {design.scales[-1]} categories are more than {self.within} apart"
        return None

    def build_panels(self, design: Design) -> Panels:
        return Panels(design.compute_index(design.qualify_name("cell")), self.within, int(design.scales[-1]))

    def assemble_terms(self, graph: Graph) -> None:
        super().assemble_terms(graph)
        graph.offers[PARAMETER_NAME] = graph.add_proportion(PARAMETER_NAME)

    def add_observed_variable(self, graph: Graph) -> None:
        parameters = self.parameters(graph), graph.offers[PARAMETER_NAME]
        pm.CustomDist(
            OBSERVED,
            *parameters,
            observed=self.get_observed_ratings(graph),
            dims=OBSERVATION,
            **self._build_joint_distribution(graph),
        )

    def build_simulated_ratings(self, graph: Graph) -> TensorVariable:
        return pm.CustomDist.dist(
            self.parameters(graph), graph.offers[PARAMETER_NAME], **self._build_joint_distribution(graph)
        )

    def forecast(self, graph: Graph) -> TensorVariable:
        """Return columns with P(x <= c) of the final ratings, that of independent ratings, and `unreconciled_share`."""
        independent, proportion = self.cumulative(graph), graph.offers[PARAMETER_NAME]
        final = self.build_panels(graph.design).build_final_probabilities(
            build_category_probabilities(independent), proportion
        )
        return pt.concatenate(
            [final.cumsum(1)[:, :-1], independent, pt.full_like(independent[:, :1], proportion)], axis=1
        )

    def build_conditional_cumulative(self, graph: Graph, others: np.ndarray) -> TensorVariable:
        probabilities = build_category_probabilities(self.cumulative(graph)) * self._build_acceptance_weights(
            graph, others
        )
        return (probabilities.cumsum(1) / probabilities.sum(1, keepdims=True))[:, :-1]

    def build_conditional_log_likelihood(self, graph: Graph) -> TensorVariable:
        """Return the log-likelihood of each rating, conditional on the other ratings of its cell."""
        panels, category = self.build_panels(graph.design), graph.design.category
        assert category is not None
        weights = self._build_acceptance_weights(
            graph, panels.count_categories(category)[panels.cell] - np.eye(panels.width)[category]
        )
        total = (build_category_probabilities(self.cumulative(graph)) * weights).sum(1)
        return self.build_pointwise_log_likelihood(graph) + pt.log(weights[np.arange(category.size), category] / total)

    def build_fused_log_likelihood(self, graph: Graph) -> TensorVariable:
        panels, proportion = self.build_panels(graph.design), graph.offers[PARAMETER_NAME]
        assert graph.design.category is not None
        disagreement_count = pytensor.shared(
            np.array(panels.detect_disagreement(panels.count_categories(graph.design.category)).sum(), float)
        )
        log_acceptance = disagreement_count * pt.log(proportion) - panels.build_fused_log_acceptance(
            build_predictor(graph), proportion, self.link
        )
        return super().build_fused_log_likelihood(graph) + log_acceptance

    def _build_acceptance_weights(self, graph: Graph, others: np.ndarray) -> TensorVariable:
        """Return the acceptance probability of each category, conditional on the category counts `others`."""
        panels = self.build_panels(graph.design)
        disagree = np.column_stack([panels.detect_disagreement(others + one_hot) for one_hot in np.eye(panels.width)])
        return pt.where(disagree, graph.offers[PARAMETER_NAME], 1.0)

    def _build_joint_distribution(self, graph: Graph) -> dict[str, Any]:
        """Return `pm.CustomDist` arguments for all ratings. A cell's acceptance term is split equally among them."""
        panels = self.build_panels(graph.design)

        def logp(value: TensorVariable, cuts: TensorVariable, proportion: TensorVariable) -> TensorVariable:
            one_hot = pt.eq(value[:, None], np.arange(panels.width)).astype("float64")
            odds = panels.build_acceptance_probability(one_hot, proportion) / panels.build_acceptance_probability(
                build_category_probabilities(LINKS[self.link].build_cdf(cuts)), proportion
            )
            return self.log_probability(value, cuts) + pt.log(odds)[panels.cell] / np.bincount(panels.cell)[panels.cell]

        def random(cuts: np.ndarray, proportion: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
            return panels.draw_ratings(LINKS[self.link].compute_cdf(cuts), proportion.item(), rng)

        return {"logp": logp, "random": random, "signature": "(n,c),()->(n)", "dtype": "int64"}
