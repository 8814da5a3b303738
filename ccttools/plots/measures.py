"""Subjects, items and rating categories on the one latent axis of a Wright map."""

from dataclasses import dataclass

import numpy as np

from ccttools.plots.responses import ResponseFunctions
from ccttools.posterior.average_level import get_standard_shift
from ccttools.posterior.draws import Samples, find_draws, stack_chains
from ccttools.posterior.predictive_graph import AVERAGE
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.facets import SAMPLE_COUNT
from ccttools.tables.points import AVERAGE_RATINGS, compute_item_masks
from ccttools.tables.scored import select_scoring_units

GRID_SIZE, GRID_MARGIN = 120, 6.0


@dataclass(frozen=True)
class Measures:
    """Posterior means in latent units. A subject's measure less an item's is its truth less the mean threshold.

    That is exact if the loadings are equal, and otherwise holds for the average subject and the average item.
    `item_indices` are the items of the construct. At each measure in `grid`, `categories` is the expected category
    index on an item of measure 0, and `points` is the expected score.
    """

    subjects: np.ndarray
    items: np.ndarray
    item_indices: np.ndarray
    grid: np.ndarray
    categories: np.ndarray
    points: np.ndarray

    @classmethod
    def from_fit(cls, fit: PosteriorTables, construct: int) -> "Measures":
        design, (is_member, is_negative) = fit.design, compute_item_masks(fit)
        items = np.flatnonzero(is_member[:, construct])
        score, loading = (
            stack_chains(find_draws(fit.idata, name)).mean(0, dtype=float)
            for name in (design.qualify_name("score"), "loading")
        )
        score, signs = score - score.mean(0), 1 - 2 * is_negative[items, construct]
        unit, item = design.split_pairs(design.qualify_name("cell")).values()
        residual = fit.get_derived_result(AVERAGE_RATINGS)["truth"].values - (score[unit] * loading[item]).sum(1)
        mean_truths = np.bincount(item, residual, len(loading)) / np.maximum(
            np.bincount(item, minlength=len(loading)), 1
        )

        responses = ResponseFunctions(fit, np.array([AVERAGE]), items)
        thresholds = np.mean([draw[0] for draw in responses.iterate_thresholds()], axis=0)
        centres, slopes = np.nanmean(thresholds, axis=1), signs * loading[items, construct]
        easiness = signs * (mean_truths[items] - centres)
        subjects = (
            easiness.mean() + slopes.mean() * score[select_scoring_units(fit.ratings, fit.design, None), construct]
        )

        truths = np.linspace(np.nanmin(thresholds) - GRID_MARGIN, np.nanmax(thresholds) + GRID_MARGIN, GRID_SIZE)
        probabilities, grid = responses.compute_probabilities(truths)[:, 0], truths - centres.mean()

        def average_curves(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
            """Average the items' expected `values` at `offsets` from their centres, in the construct's direction."""
            curves, totals = (probabilities * np.nan_to_num(values)).sum(2), np.nanmin(values, 1) + np.nanmax(values, 1)
            at_offsets = [
                np.interp(centres[k] + signs[k] * offsets[k], truths, curves[:, k]) for k in range(items.size)
            ]
            return np.where(signs < 0, totals - np.transpose(at_offsets), np.transpose(at_offsets)).mean(1)

        points = fit.ratings.points[items]
        indices = np.where(np.isnan(points), np.nan, np.arange(points.shape[1]))
        by_subject = easiness[:, None] + np.outer(slopes / slopes.mean(), grid - easiness.mean())
        by_subject -= signs[:, None] * get_standard_shift(fit, Samples.from_idata(fit.idata, SAMPLE_COUNT)).mean()
        categories = average_curves(indices, np.tile(grid, (items.size, 1)))
        return cls(subjects, easiness.mean() - easiness, items, grid, categories, average_curves(points, by_subject))

    def locate_points(self, points: np.ndarray) -> np.ndarray:
        """Return the measures at which the expected score equals `points`."""
        return np.interp(points, np.maximum.accumulate(self.points), self.grid)

    def locate_category_bounds(self, category_count: int) -> np.ndarray:
        """Return the measures at which the expected category index is 0.5, 1.5 and so on."""
        return np.interp(np.arange(category_count - 1) + 0.5, self.categories, self.grid)
