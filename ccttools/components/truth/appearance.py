"""Errors that the raters of one item share: the item partly looks like one other class.

Each item draws a second class from the prevalences, which a proportion m ~ Beta(a, 1 + a) of its raters perceive
instead of the true one. An item that looks like one of two classes to a proportion of raters then has that class with
the same probability. No ratings can show how often all raters are misled at once, and this property identifies it.

m lies on a grid, so the appearances are a finite mixture, which is summed out. A continuous effect per item would have
a mode per class.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.design.design import Design
from ccttools.graph.graph import Graph
from ccttools.graph.latent import Proposer
from ccttools.graph.marginalization import (
    add_latent_block,
    report_by_unit,
)
from ccttools.likelihood.summed import build_log_marginal, draw_one_hot

# The likelihood has a term per rating and appearance.
MAX_GRID_STEPS, MAX_APPEARANCES, MAX_TERMS = 4, 200, 20_000_000
MIN_PROBABILITY = 1e-200  # keeps the log and its gradient finite for an impossible appearance


def choose_grid_steps(design: Design) -> int | None:
    """Return the step count of m's grid, which grows with the ratings per item. None if 2 steps cost too much."""
    class_count = int(design.scales[-1])
    requested = int(
        np.clip(
            round(np.sqrt(len(design) / design.count_combinations(design.scoring_unit, "item")) / 2), 2, MAX_GRID_STEPS
        )
    )
    limit = min(MAX_APPEARANCES, MAX_TERMS // len(design))
    affordable = 1 + (limit - class_count) // comb(class_count, 2)
    return min(requested, affordable) if affordable >= 2 else None


@dataclass(frozen=True)
class Appearances:
    class_count: int
    grid_steps: int

    @cached_property
    def _mixed(self) -> dict[str, np.ndarray]:
        """The two classes of each mixed appearance, and the grid index of the second one's proportion."""
        rows = [
            (*pair, step) for pair in combinations(range(self.class_count), 2) for step in range(1, self.grid_steps)
        ]
        return dict(zip(("first", "second", "step"), np.transpose(rows).copy(), strict=True))

    @cached_property
    def proportions(self) -> np.ndarray:
        """By appearance and class, the proportion of raters who perceive that class. Pure appearances come first."""
        (first, second, step), pure = self._mixed.values(), np.eye(self.class_count)
        m = step[:, None] / self.grid_steps
        return np.vstack([pure, (1 - m) * pure[first] + m * pure[second]])

    def add_block(
        self,
        graph: Graph,
        dims: tuple[str, ...],
        log_prior: TensorVariable,
        prevalence: TensorVariable,
        propose_classes: Proposer,
    ) -> TensorVariable:
        """Add the latent block of appearances, and return each unit's proportions of perceived classes.

        `log_prior` and `prevalence` are by class and unit. Only `log_prior` excludes the classes that contradict
        `known=`.
        """
        graph.add_dim("appearance_index", range(len(self.proportions)))
        class_dims, prior = (*dims, "true_class"), pt.exp(log_prior - build_log_marginal(log_prior))
        if graph.design.category is None:
            prior = report_by_unit(graph, "truth", class_dims, draw_one_hot(prior.T)).reshape(prior.T.shape).T

        weights = self._build_weights(graph)
        unambiguous = prior * (
            weights[0] + (1 - weights[0]) * prevalence
        )  # m is 0, or the second class is the true one
        inverted = weights[-1] * prevalence  # m is 1: the item looks like this class, and has any other
        first, second, step = (graph.data(f"mixed_{name}", x) for name, x in self._mixed.items())
        of_first = weights[step][:, None] * prior[first] * prevalence[second]
        of_second = weights[::-1][step][:, None] * prior[second] * prevalence[first]
        pure = unambiguous + inverted * pt.maximum(1 - prior, 0) + MIN_PROBABILITY
        mixed = of_first + of_second + MIN_PROBABILITY
        marginal = pt.concatenate([pure, mixed])

        def report_truth(posterior: TensorVariable) -> None:
            from_pure, from_mixed = posterior[: pure.shape[0]] / pure, posterior[pure.shape[0] :] / mixed
            others = graph.data("other_class", 1 - np.eye(self.class_count)) @ (inverted * from_pure)
            truth = (unambiguous * from_pure + prior * others)[first].inc(of_first * from_mixed)
            report_by_unit(graph, "truth", class_dims, truth[second].inc(of_second * from_mixed).T)

        def propose_appearances(rng: np.random.Generator) -> list[np.ndarray]:
            return [self.proportions @ start for start in propose_classes(rng)]

        block = add_latent_block(
            graph,
            "appearance",
            (*dims, "appearance_index"),
            pt.log(marginal),
            propose_appearances,
            internal=True,
            perceived=self.proportions,
            report_derived=report_truth,
        )
        return block.one_hot_class @ graph.data("perceived_class", self.proportions)

    def _build_weights(self, graph: Graph) -> TensorVariable:
        """Return the probability of each m: the Beta integral over its bin, by a power law at the endpoints."""
        # Among K equally common classes, the second differs from the true one in only (K - 1) / K of the items.
        scale = graph.data("ambiguity_scale", np.array(self.class_count / (self.class_count - 1)))
        a = graph.parameter("ambiguity", positive=True) * scale
        inner = graph.data("ambiguity_grid", np.arange(1, self.grid_steps) / self.grid_steps)
        first, last = (inner[0] / 2) ** a / a, (inner[0] / 2) ** (1 + a) / (1 + a)
        middle = inner[0] * inner ** (a - 1) * (1 - inner) ** a
        return pt.concatenate([first[None], middle, last[None]]) / (first + middle.sum() + last)
