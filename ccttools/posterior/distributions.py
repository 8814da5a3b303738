"""The predictive distribution of each rating under one posterior draw, or under a mixture of draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ccttools.components.responses.reconciled import Reconciled
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.specification import ModelSpecification
from ccttools.likelihood.cumulative import draw_categories
from ccttools.likelihood.panels import Panels
from ccttools.posterior.normal_predictive import NormalPredictive

MIN_PROBABILITY = 1e-15  # the float64 resolution of a difference of two probabilities
MIN_VARIANCE = 0.01  # prevents one near-deterministic rating from dominating a mean square


@dataclass(frozen=True)
class PredictiveDistribution:
    """P(x <= c), with one row per rating, under the posterior sample with index `sample`."""

    cumulative: np.ndarray
    sample: int = 0

    @cached_property
    def mean(self) -> np.ndarray:
        width = self.cumulative.shape[1]
        return width - self.cumulative @ np.ones(width)

    @cached_property
    def variance(self) -> np.ndarray:
        width = self.cumulative.shape[1]
        square = width**2 - self.cumulative @ (2.0 * np.arange(width) + 1)
        return np.maximum(square - self.mean**2, MIN_VARIANCE)

    def compute_pearson_residuals(self, category: np.ndarray) -> np.ndarray:
        return (category - self.mean) / np.sqrt(self.variance)

    def compute_cdf_bounds(self, category: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return P(x < category) and P(x <= category)."""
        n, width = self.cumulative.shape
        flat_index = np.arange(0, n * width, width) + category
        below, at_or_below = (self.cumulative.take(index, mode="clip") for index in (flat_index - 1, flat_index))
        return np.where(category > 0, below, 0.0), np.where(category < width, at_or_below, 1.0)

    def compute_log_probability(self, category: np.ndarray) -> np.ndarray:
        below, at_or_below = self.compute_cdf_bounds(category)
        return np.log(np.maximum(at_or_below - below, MIN_PROBABILITY))

    def sample_replicate(self, rng: np.random.Generator) -> np.ndarray:
        return draw_categories(self.cumulative, rng)


@dataclass(frozen=True, kw_only=True)
class ReconciledPredictive(PredictiveDistribution):
    """The distribution of reconciled ratings.

    `unreconciled` is P(x <= c) before reconciliation, and a disagreement is retained with `acceptance_probability`.
    """

    panels: Panels
    unreconciled: np.ndarray
    acceptance_probability: float

    def sample_replicate(self, rng: np.random.Generator) -> np.ndarray:
        return self.panels.draw_ratings(self.unreconciled, self.acceptance_probability, rng)


@dataclass(frozen=True, kw_only=True)
class CopiedPredictive(PredictiveDistribution):
    """The distribution of copied ratings. `original` is the index of the row that each rating repeats."""

    original: np.ndarray

    def sample_replicate(self, rng: np.random.Generator) -> np.ndarray:
        return super().sample_replicate(rng)[self.original]


type AnyPredictive = PredictiveDistribution | NormalPredictive


def build_predictive(model: ModelSpecification, design: Design, values: np.ndarray, sample: int = 0) -> AnyPredictive:
    """Build the predictive distribution from `values`, the evaluated output of `Response.forecast`."""
    model.response.require_valid_forecast(design)
    if Capability.CONTINUOUS in model.traits:
        return NormalPredictive(design, values[:, 0], values[:, 1], sample)
    if isinstance(model.response, Reconciled):
        final, unreconciled = np.split(values[:, :-1], 2, axis=1)
        return ReconciledPredictive(
            final,
            sample,
            panels=model.response.build_panels(design),
            unreconciled=unreconciled,
            acceptance_probability=values[0, -1],
        )
    if Capability.COPIED in model.traits:
        original = design.copies.original
        return CopiedPredictive(values[original], sample, original=original)
    return PredictiveDistribution(values, sample)


def compute_mean_squares(distribution: AnyPredictive, category: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return the infits and the outfits, as two rows, of the groups of ratings that `index` numbers without gaps."""
    square, weight = distribution.compute_pearson_residuals(category) ** 2, distribution.variance
    infit = np.bincount(index, square * weight) / np.bincount(index, weight)
    return np.array([infit, np.bincount(index, square) / np.bincount(index)])
