"""Reconciled ratings: the raters of a cell rate again while their ratings disagree.

A panel's ratings *agree* if none is more than `within` categories from another. Ratings that agree are accepted, and
others are accepted with probability r, the `unreconciled_rate`. The probability of the final ratings is that of
independent ratings, times r unless they agree, divided by the acceptance probability r + (1 - r) P(agree).
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.likelihood.cumulative import draw_categories
from ccttools.likelihood.layout import arrange_runs
from ccttools.likelihood.panel_kernel import MIN_WINDOW_PROBABILITY, LogAcceptance
from ccttools.likelihood.predictor import Lookup, Predictor, multiply_lookups
from ccttools.utils.errors import ModelError

MAX_ATTEMPTS = 200_000


@dataclass(frozen=True)
class Panels:
    """`cell` is the index of each rating's panel. `width` is the maximum number of categories."""

    cell: np.ndarray
    within: int
    width: int

    def count_categories(self, category: np.ndarray) -> np.ndarray:
        """Count the ratings by panel and category."""
        size = self.cell.max(initial=0) + 1
        return np.bincount(self.cell * self.width + category, minlength=size * self.width).reshape(size, -1)

    def detect_disagreement(self, counts: np.ndarray) -> np.ndarray:
        """Return whether the categories with nonzero `counts` on the last axis are more than `within` apart."""
        has_lower = np.logical_or.accumulate(counts > 0, axis=-1)
        return (has_lower[..., : -self.within - 1] & (counts[..., self.within + 1 :] > 0)).any(-1)

    def draw_ratings(self, cumulative: np.ndarray, unreconciled_rate: float, rng: np.random.Generator) -> np.ndarray:
        """Draw the final ratings by rejection sampling from `cumulative`, each rating's independent P(x <= c)."""
        category, pending_rows, panels = np.zeros(self.cell.size, dtype=np.int64), np.arange(self.cell.size), self
        for _ in range(MAX_ATTEMPTS):
            category[pending_rows] = draw_categories(cumulative[pending_rows], rng)
            is_rejected = panels.detect_disagreement(panels.count_categories(category[pending_rows]))
            is_rejected = (is_rejected & (rng.random(is_rejected.size) >= unreconciled_rate))[panels.cell]
            pending_rows, panels = (
                pending_rows[is_rejected],
                replace(self, cell=pd.factorize(panels.cell[is_rejected])[0]),
            )
            if not pending_rows.size:
                return category
        raise ModelError(
            f"Some raters did not agree to within={self.within} in {MAX_ATTEMPTS} attempts; raise unreconciled_share."
        )

    def build_acceptance_probability(
        self, probabilities: TensorVariable, unreconciled_rate: TensorVariable
    ) -> TensorVariable:
        """Build each panel's acceptance probability, from the independent category `probabilities` of its ratings."""
        return unreconciled_rate + (1 - unreconciled_rate) * (
            pt.exp(self._build_window_log_probabilities(probabilities)[1]) @ self._windows[:, 2]
        )

    def build_final_probabilities(
        self, probabilities: TensorVariable, unreconciled_rate: TensorVariable
    ) -> TensorVariable:
        """Build each final rating's category probabilities, marginal over the other ratings of its panel."""
        by_rating, by_panel = self._build_window_log_probabilities(probabilities)
        agreement = (pt.exp(by_panel[self.cell] - by_rating) * self._windows[:, 2]) @ self._window_membership.T
        weighted = probabilities * (unreconciled_rate + (1 - unreconciled_rate) * pt.maximum(agreement, 0))
        return weighted / weighted.sum(1, keepdims=True)

    def build_fused_log_acceptance(
        self, predictor: Predictor, unreconciled_rate: TensorVariable, link: str
    ) -> TensorVariable:
        """Build the sum of the logs of `build_acceptance_probability`, through the kernel."""
        order, _, sizes = arrange_runs(self.cell, max_length=self.cell.size)
        group_terms = [term for term in predictor.locations if term.per_group]
        keys = np.array(
            [predictor.n_cuts, *(x.rows for x in (predictor.thresholds, *predictor.stretches, *group_terms))]
        )
        _, representatives, groups = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        zero_lookup = Lookup(pt.zeros(1), 1, np.zeros_like(self.cell))
        cuts = (
            replace(predictor, locations=group_terms or [zero_lookup], precisions=())
            .select_ratings(representatives)
            .build_standardized_cuts()
        )
        per_rating = replace(
            predictor, locations=[term for term in predictor.locations if not term.per_group] or [zero_lookup]
        )
        per_rating = per_rating.select_ratings(order)
        location = per_rating.build_location()
        precision = multiply_lookups(per_rating.precisions) if per_rating.precisions else pt.ones_like(location)
        constants = np.array(link == "probit"), self._windows, sizes, groups[order].astype(np.uint32)
        return LogAcceptance()(cuts.T, location, precision, unreconciled_rate, *map(pytensor.shared, constants))[0]

    @property
    def _windows(self) -> np.ndarray:
        """Rows of a first category, an end and a sign.

        Ratings agree if, for some c, all lie from c to c + within and not all above c.
        """
        spans = [(c, c + self.within + 1, 1) for c in range(max(self.width - self.within, 1))]
        return np.array(spans + [(c + 1, end, -1) for c, end, _ in spans[:-1]]).clip(max=self.width)

    @property
    def _window_membership(self) -> np.ndarray:
        """An indicator, by category and window, that the window contains the category."""
        category = np.arange(self.width)[:, None]
        return ((self._windows[:, 0] <= category) & (category < self._windows[:, 1])).astype(float)

    def _build_window_log_probabilities(self, probabilities: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Build the log-probability that a rating, and that all ratings of a panel, lie in each window."""
        by_rating = pt.log(pt.maximum(probabilities @ self._window_membership, MIN_WINDOW_PROBABILITY))
        return by_rating, pt.zeros((self.cell.max() + 1, len(self._windows)))[self.cell].inc(by_rating)
