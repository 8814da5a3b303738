"""Mixtures of rater cultures, each with its own truths: the model, label alignment and diagnostic notes."""

from dataclasses import field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.optimize import linear_sum_assignment

from ccttools.components.common.thinning import compute_stride
from ccttools.components.cultures import deviations
from ccttools.components.cultures.partitions import propose_partitions
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Draws, Truth
from ccttools.graph.graph import Graph
from ccttools.graph.marginalization import (
    add_latent_block,
    build_unit_index,
)
from ccttools.graph.priors import PriorOrValue
from ccttools.graph.terms import Role, Term
from ccttools.graph.variable import Kind
from ccttools.utils.errors import require_integer
from ccttools.utils.formatting import format_count, format_quoted

SELECTED_CULTURE = "selected culture"  # a key of `Design.choices`: the index of the culture that all raters follow
MIN_RATERS_PER_CULTURE = 2
MAX_ALIGNMENT_ITERATIONS = 10
MAX_CHAIN_DIFFERENCE = 0.5  # in the probability that a rater belongs to a culture
MIN_MEMBERSHIP_PROBABILITY = 0.8


class CulturalTruth(Truth):
    """A truth that may differ between `cultures` of raters."""

    cultures: int = 1
    has_mean_truth: ClassVar[bool] = False

    def __post_init__(self) -> None:
        require_integer("cultures", self.cultures, 1)
        super().__post_init__()

    def get_culture_priors(self) -> dict[str, PriorOrValue]:
        return {"culture_weight": 1.0} if self.cultures > 1 else {}

    def traits(self) -> set[str]:
        return {Capability.OCCASIONS, *[Capability.CULTURES] * (self.cultures > 1)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        if self.cultures == 1:
            return []
        return [
            f"each rater follows the truths of one of {self.cultures} cultures, drawn from culture_share",
            "culture_share ~ Dirichlet(culture_weight); cultures are numbered from the largest",
        ]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if design.count_combinations(design.scoring_unit, "item") < 2:
            return "it needs several items or several subjects"
        if not design.has_repeats(design.scoring_unit, "item"):
            return "nothing is rated twice, so truths cannot be told from noise"
        return self.check_culture_identifiability(design)

    def check_culture_identifiability(self, design: Design) -> str | None:
        if self.cultures > 1 and design.count_levels("rater") < MIN_RATERS_PER_CULTURE * self.cultures:
            return f"{self.cultures} cultures need at least {MIN_RATERS_PER_CULTURE * self.cultures} named raters"
        if self.cultures > 1 and not design.has_repeats("rater"):
            return "each rater gives one rating, so their culture cannot be told from noise"
        return None

    def resolve_truth_dims(self, graph: Graph) -> tuple[str, ...]:
        """Return the dims of one culture's truths. With several cultures, also add the dim "culture"."""
        design = graph.design
        if self.cultures > 1:
            graph.add_dim("culture", range(1, self.cultures + 1))
        return (
            design.truth_dims
            if design.choose("several subjects", lambda: design.count_levels(design.scoring_unit) > 1)
            else ("item",)
        )

    def build_mixture_term(
        self, graph: Graph, role: Role, truths: TensorVariable, dims: tuple[str, ...], source: str = "raters"
    ) -> Term:
        """Return the term of each rating's rater's culture, from `truths` by culture and flattened `dims`."""
        design = graph.design
        if (culture := design.choices.get(SELECTED_CULTURE)) is None:
            culture = self._add_membership(graph, truths, dims)
        value = truths[culture, graph.data("truth_index", design.compute_index(*dims))]
        return Term(role, value, "rating", source, is_by_culture=True)

    def _add_membership(self, graph: Graph, truths: TensorVariable, dims: tuple[str, ...]) -> TensorVariable:
        """Add the latent block, and return a draw of the culture of each rating's rater."""
        design = graph.design
        weight = graph.parameter("culture_weight", positive=True, internal=True)
        size = graph.model.dim_lengths[graph.register_dims("culture")[0]]
        proportions = graph.draw(
            "culture_share", pm.Dirichlet, "culture", free_shape=(self.cultures - 1,), a=pt.full([size], weight)
        )
        graph.declare_variable("culture_share", kind=Kind.PROBABILITIES)
        log_prior = pt.log(proportions)[:, None] + graph.data("each_rater", np.zeros(design.count_levels("rater")))
        propose = partial(propose_partitions, design, self.cultures, truths.ndim == 3, self.has_mean_truth)
        block = add_latent_block(
            graph, "membership", ("rater", "culture"), log_prior, propose, truths=truths, truth_dims=dims
        )
        return block.one_hot_class.argmax(1)[build_unit_index(graph)]

    def align(self, draws: Draws, design: Design) -> None:
        if self.cultures > 1:
            order = match_labels(draws["membership"])
            for name, axis in {"membership": -1, "culture_share": -1, **self.get_culture_axes()}.items():
                if name in draws:
                    _reorder_cultures(draws[name], order, axis)

    def get_culture_axes(self) -> dict[str, int]:
        """Return the negative index of the culture axis of each variable that the subclass adds."""
        return {"truth": -1}

    def remarks(self, draws: Draws, design: Design) -> list[str]:
        return _build_membership_notes(draws["membership"], design.get_levels("rater")) if self.cultures > 1 else []


class StructuredTruth(CulturalTruth):
    """A truth with a structure over items, which is the mean of its cultures' truths."""

    cultures: int = field(default=1, kw_only=True)
    has_mean_truth: ClassVar[bool] = True

    def list_deviations(self) -> dict[str, str]:
        return deviations.list_deviations(has_scores=False, has_residual=True)

    def get_culture_priors(self) -> dict[str, PriorOrValue]:
        priors = super().get_culture_priors()
        return priors and {**priors, **deviations.build_deviation_priors(self.list_deviations())}

    def describe(self, traits: frozenset[str]) -> list[str]:
        lines = super().describe(traits)
        return lines and [*deviations.describe_deviations(self.list_deviations()), *lines]

    def get_culture_axes(self) -> dict[str, int]:
        return deviations.CULTURE_AXES

    def build_culture_terms(self, graph: Graph, has_residual: bool = True) -> list[Term]:
        """Return the term of the cultures' deviations, if any. The average rater has none."""
        design = graph.design
        if self.cultures == 1 or ("rater" in design.averaged_facets and SELECTED_CULTURE not in design.choices):
            return []
        graph.add_dim("culture", range(1, self.cultures + 1))
        with graph.declare_cohort_variables():
            by_culture = deviations.build_deviations(graph, has_residual)
            return [self.build_mixture_term(graph, "location", by_culture, ("cell",), "cultures")]


def match_labels(membership: np.ndarray) -> np.ndarray:
    """Return, by chain and draw, the old label of each new label, so that memberships agree across draws.

    Each draw is matched to the mean of the matched draws until nothing changes (after Stephens 2000).
    """
    flat = membership.reshape(-1, *membership.shape[2:])
    reference, order = flat[len(flat) // membership.shape[0] - 1], np.empty(0, dtype=int)
    for _ in range(MAX_ALIGNMENT_ITERATIONS):
        previous, order = order, np.array([linear_sum_assignment(-fit)[1] for fit in reference.T @ flat])
        reference = np.take_along_axis(flat, order[:, None, :], axis=2).mean(0)
        if np.array_equal(order, previous):
            break
    # Sizes are rounded, so that a tie goes to the first rater's culture under every seed.
    largest_first = np.lexsort(((reference > 0.5).argmax(0), -reference.sum(0).round()))
    return order[:, largest_first].reshape(*membership.shape[:2], -1)


def _reorder_cultures(values: np.ndarray, order: np.ndarray, axis: int) -> None:
    moved = np.moveaxis(values, axis, 2)
    for chain, rows in enumerate(order[:, :: compute_stride(values, order.shape[1])]):
        moved[chain] = moved[chain][np.arange(len(rows))[:, None], rows]


def _build_membership_notes(membership: np.ndarray, raters: Any) -> list[str]:
    by_chain, notes = membership.mean(1), []
    overall = by_chain.mean(0)
    if len(disputed := raters[np.ptp(by_chain, axis=0).max(1) > MAX_CHAIN_DIFFERENCE]):
        notes.append(
            "The chains found different solutions: they disagree on the culture of "
            f"{format_count(len(disputed), 'rater')} ({format_quoted(disputed)}). "
            "The probabilities mix those solutions in arbitrary shares. Try fewer cultures."
        )
    elif len(unclear := raters[overall.max(1) < MIN_MEMBERSHIP_PROBABILITY]):
        notes.append(f"The culture of {format_count(len(unclear), 'rater')} is unclear: {format_quoted(unclear)}.")
    sizes = np.bincount(overall.argmax(1), minlength=overall.shape[1])
    notes += [
        f"Culture {k + 1} has {format_count(int(sizes[k]), 'member')}, too few for a consensus. Try fewer cultures."
        for k in np.flatnonzero(sizes < MIN_RATERS_PER_CULTURE)
    ]
    return notes
