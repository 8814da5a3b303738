"""The responses for unordered classes."""

from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable

from ccttools.components.common.class_axes import build_class_mask, record_classes
from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.component import Component
from ccttools.graph.graph import Graph
from ccttools.graph.marginalization import (
    get_latent_block,
)
from ccttools.graph.response import Response, build_lookups, gather_per_culture
from ccttools.likelihood.predictor import multiply_lookups
from ccttools.likelihood.summed import draw_class
from ccttools.utils.errors import ModelError


class ClassResponse(Response):
    """A response whose answer probabilities follow from the probabilities of the true classes."""

    kinds: ClassVar[tuple[str, ...]] = ("nominal", "ordinal")

    def compute_answer_probabilities(self, graph: Graph, truth: TensorVariable) -> TensorVariable:
        """Return the probability of each answer. The last axes of `truth` and of the result are rating and class."""
        raise NotImplementedError

    def read_scale(self, ratings: Ratings, design: Design) -> None:
        super().read_scale(ratings, design)
        record_classes(ratings, design)

    def parameters(self, graph: Graph, by_class: bool = False) -> TensorVariable:
        if not by_class:
            truth = build_lookups(graph, "class")[0].gather_rows()
        elif (truths := get_latent_block(graph).truths) is not None:
            truth = truths[:, graph.model["truth_index"]]
        else:
            truth = graph.data("each_class", _get_perceived(graph))[:, None, :]
        return self.compute_answer_probabilities(graph, truth)

    def log_probability(self, value: TensorVariable, parameters: TensorVariable) -> TensorVariable:
        return pt.log(parameters[..., pt.arange(value.shape[0]), value.astype("int64")])

    def random(self, parameters: TensorVariable) -> TensorVariable:
        return draw_class(parameters)

    def forecast(self, graph: Graph) -> TensorVariable:
        return pt.cumsum(self.parameters(graph), axis=-1)[:, :-1]

    def cumulative(self, graph: Graph, shift: np.ndarray | None = None) -> TensorVariable:
        if (block := get_latent_block(graph)).truths is not None:
            return self.forecast(graph)
        # Probabilities are linear in the truth, so it is marginalized exactly instead of drawn.
        return graph_replace(self.forecast(graph), {block.one_hot_class: block.probabilities})


class Nominal(ClassResponse):
    """Unordered classes, each answered as the rater's confusion matrix says.

    This is the response of the Dawid-Skene model. It requires `Classes` in the truth slot, one `Confusion` in the
    raters slot, and no thresholds.

    Examples
    --------
    >>> model = cct.Model(cct.Classes(), None, [cct.Confusion()], response=cct.Nominal())
    """

    family: ClassVar[str] = "nominal"
    roles: ClassVar[tuple[str, ...]] = ("class", "confusion")
    equation: ClassVar[tuple[str, ...]] = ("P(rating = answer) = confusion[rater, true class, answer]",)

    @property
    def title(self) -> str:
        return "Dawid-Skene model for unordered classes"

    def assemble_terms(self, graph: Graph) -> None:
        if len(build_lookups(graph, "confusion")) != 1:
            raise ModelError("A Nominal response needs one cct.Confusion() in the raters slot.")

    def compute_answer_probabilities(self, graph: Graph, truth: TensorVariable) -> TensorVariable:
        return (truth[..., None] * build_lookups(graph, "confusion")[0].gather_rows()).sum(-2)

    def build_pointwise_log_likelihood(self, graph: Graph) -> TensorVariable:
        (confusion,), (latent_class_count, size) = build_lookups(graph, "confusion"), _get_perceived(graph).shape
        table = confusion.table
        if (perceived := get_latent_block(graph).perceived) is not None:
            table = (graph.data("perceived_class", perceived)[:, :, None] * table[:, None]).sum(2)
        flat_indices = (
            confusion.rows * latent_class_count + np.arange(latent_class_count)[:, None]
        ) * size + graph.design.category
        selected = pt.log(table).ravel()[graph.data("confusion_place", flat_indices.ravel())]
        return selected.reshape((table.shape[1], -1))


class Condorcet(ClassResponse):
    """Unordered classes: a rater knows the true one, or else guesses. Precisions multiply the odds of knowing.

    This is the response of the General Condorcet Model. It requires `Classes` in the truth slot, `Knowledge` in the
    raters slot, and no thresholds.

    Examples
    --------
    >>> model = cct.Model(cct.Classes(), None, [cct.Knowledge(), cct.Guessing()], response=cct.Condorcet())
    """

    family: ClassVar[str] = "condorcet"
    roles: ClassVar[tuple[str, ...]] = ("class", "precision", "guess")
    equation: ClassVar[tuple[str, ...]] = (
        "P(rating = answer) = knows * (answer is true) + (1 - knows) * rater_guess[answer]",
        "odds(knows) = odds(rater_competence) / difficulty",
        "(a multiplier that no component gives is 1, and guesses are even)",
    )

    @property
    def title(self) -> str:
        return "General Condorcet Model"

    def find_incompatibility(self, component: Component) -> str | None:
        is_precision_term = getattr(component, "on", None) == "precision"
        return None if is_precision_term else super().find_incompatibility(component)

    def assemble_terms(self, graph: Graph) -> None:
        if not build_lookups(graph, "precision") or len(build_lookups(graph, "guess")) > 1:
            raise ModelError("A Condorcet response needs cct.Knowledge() in the raters slot, and at most one guess.")

    def compute_answer_probabilities(self, graph: Graph, truth: TensorVariable) -> TensorVariable:
        odds = multiply_lookups(build_lookups(graph, "precision"))[:, None]
        table, rows = _build_guess_probabilities(graph)
        return (odds * truth + table[graph.data("guess_row", rows)]) / (1 + odds)

    def build_pointwise_log_likelihood(self, graph: Graph) -> TensorVariable:
        design, size, block = graph.design, graph.design.count_levels("answer"), get_latent_block(graph)
        odds, (table, rows) = multiply_lookups(build_lookups(graph, "precision")), _build_guess_probabilities(graph)
        guess = table.ravel()[graph.data("guess_place", rows * size + design.category)]
        if block.truths is not None:
            return pt.log((odds * gather_per_culture(graph) + guess) / (1 + odds))
        if block.perceived is not None:
            perceived = graph.data("answer_is_perceived", block.perceived[:, design.category])
            return pt.log((odds * perceived + guess) / (1 + odds))
        is_true = graph.data("answer_is_class", np.arange(size)[:, None] == design.category)
        return pt.log(guess / (1 + odds)) + is_true * pt.log(1 + odds / guess)


def _get_perceived(graph: Graph) -> np.ndarray:
    """Return, by latent class, the proportion of raters who perceive each true class."""
    perceived = get_latent_block(graph).perceived
    return np.eye(graph.design.count_levels("true_class")) if perceived is None else perceived


def _build_guess_probabilities(graph: Graph) -> tuple[TensorVariable, np.ndarray]:
    """Return a table of guess probabilities, normalized over an item's answers, and each rating's row index in it."""
    design, guess_lookups = graph.design, build_lookups(graph, "guess")
    class_mask = build_class_mask(design)[np.unique(design.item_scale, return_index=True)[1]]
    scale = design.item_scale[design.compute_index("item")]
    if not guess_lookups:
        return graph.data("even_guess", class_mask / class_mask.sum(1, keepdims=True)), scale
    if design.scales.size == 1:
        return guess_lookups[0].table, guess_lookups[0].rows
    weights = (guess_lookups[0].table[:, None, :] * graph.data("real_answer", class_mask)).reshape(
        (-1, class_mask.shape[1])
    )
    return weights / weights.sum(1, keepdims=True), guess_lookups[0].rows * len(class_mask) + scale
