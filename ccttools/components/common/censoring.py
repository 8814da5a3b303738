"""Censored cells, whose ratings all lie at one scale endpoint. Only sampling coordinates depend on this module.

Such ratings bound the truth on one side only. Its posterior is a truncated prior, which no normal likelihood
approximates, because the bound does not move with the prior.
"""

import numpy as np
import pytensor
from pytensor.tensor import TensorVariable
from scipy.special import digamma, polygamma

from ccttools.components.common.threshold_offsets import build_item_thresholds
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.coordinates import TruncationBounds
from ccttools.graph.graph import Graph

MIN_CENSORED_PROPORTION = 1 / 3  # of an item's cells; fewer do not slow the chains
# The logistic scale around the truth, rater effects included.
RATER_NOISE_SCALE = {Capability.LOGIT: 1.4, Capability.PROBIT: 0.8}


def detect_censored_cells(design: Design, traits: frozenset[str]) -> np.ndarray:
    """Return by cell 1 at the ceiling, -1 at the floor and otherwise 0. Items with few such cells get 0."""
    counts = design.count_ratings(design.truth_dims)
    if design.category is None or not RATER_NOISE_SCALE.keys() & traits:
        return np.zeros(counts.shape)
    cell, item = design.compute_index(*design.truth_dims), design.compute_index("item")
    endpoint = (design.category == design.n_categories[item] - 1).astype(float) - (design.category == 0)
    direction = np.trunc(np.bincount(cell, endpoint, counts.size) / np.maximum(counts.ravel(), 1))
    weight = 1 / counts.ravel()[cell]
    is_common = np.bincount(item, weight * abs(direction[cell])) >= MIN_CENSORED_PROPORTION * np.bincount(item, weight)
    direction[cell] *= is_common[item]
    return direction.reshape(counts.shape)


def build_truncation_bounds(graph: Graph, threshold_offset: TensorVariable | None) -> TruncationBounds | None:
    """Return the bounds of censored truths relative to `threshold_offset`, or None if no cell is censored."""
    design, direction = graph.design, detect_censored_cells(graph.design, graph.traits).ravel()
    cells = np.flatnonzero(direction)
    if not cells.size:
        return None
    direction, item = direction[cells], design.map_levels(design.qualify_name("cell"), "item")[cells]
    threshold_index = item * (design.scales[-1] - 1) + np.where(direction > 0, design.n_categories[item] - 2, 0)

    def select_thresholds() -> TensorVariable:
        table = build_item_thresholds(graph)
        return (table if threshold_offset is None else table - threshold_offset[:, None]).ravel()[
            pytensor.shared(threshold_index)
        ]

    # The truth exceeds the thresholds of all raters: use the moments of the maximum of rating_count logistic variables.
    rating_count, (noise_scale,) = (
        design.count_ratings(design.truth_dims).ravel()[cells],
        [RATER_NOISE_SCALE[k] for k in RATER_NOISE_SCALE.keys() & graph.traits],
    )
    bound = graph.coordinates.add_placeholder(select_thresholds, ndim=1) + pytensor.shared(
        direction * noise_scale * (digamma(rating_count) - digamma(1))
    )
    return TruncationBounds(cells, direction, bound, noise_scale**2 * (polygamma(1, rating_count) + polygamma(1, 1)))
