"""Threshold offsets: means of the thresholds, weighted by use. Only sampling coordinates depend on this module.

Ratings identify a location relative to the thresholds in use. Without the offsets, every location would be correlated
with the rarely used thresholds and the rater scales.
"""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph


def build_item_threshold_offset(graph: Graph) -> TensorVariable | None:
    """Return the weighted mean threshold by item, or None if the thresholds are not estimated."""
    if Capability.FREE_THRESHOLDS not in graph.traits:
        return None
    return graph.coordinates.add_placeholder(lambda: build_mean_threshold(graph), ndim=1)


def build_rater_threshold_offset(graph: Graph) -> TensorVariable | None:
    """Return by rater the mean over items of the rater's offsets, or None if no threshold or scale is estimated."""
    if not {Capability.FREE_THRESHOLDS, Capability.STRETCH} & graph.traits:
        return None
    return graph.coordinates.add_placeholder(lambda: _build_rater_item_offsets(graph).mean(1), ndim=1)


def build_rater_item_threshold_offset(graph: Graph) -> TensorVariable | None:
    """Return the offsets by rater and item, or None if raters have no scales."""
    if Capability.STRETCH not in graph.traits:
        return None
    return graph.coordinates.add_placeholder(lambda: _build_rater_item_offsets(graph), ndim=2)


def _build_rater_item_offsets(graph: Graph) -> TensorVariable:
    """Return the weighted mean of each rater's thresholds for each item, times the rater's scale."""
    thresholds = graph.terms.select_role("thresholds")
    if thresholds and thresholds[0].axes == ("rater", "item"):
        table = (thresholds[0].value * pytensor.shared(compute_threshold_weights(graph.design))).sum(-1)
    elif thresholds and thresholds[0].axes == ("rater",):
        table = thresholds[0].value @ pytensor.shared(compute_threshold_weights(graph.design).T)
    else:
        table = pytensor.shared(np.ones((graph.design.count_levels("rater"), 1)), shape=(None, 1))
        table = table * build_mean_threshold(graph)
    for term in graph.terms.select_role("stretch"):
        if term.axes in (("rater",), ("rater", "item")):
            table = table * pt.shape_padright(term.value, 2 - len(term.axes))
    return table


def compute_threshold_weights(design: Design) -> np.ndarray:
    """Return item-by-cut weights whose rows sum to 1. A weight is largest at the item's median rating."""
    width = int(design.scales[-1])
    has_category = np.arange(width) < design.n_categories[:, None]
    counts = 0.5 * has_category
    if design.category is not None:
        np.add.at(counts, (design.compute_index("item"), design.category), 1)
    proportion_below = (counts.cumsum(1) / counts.sum(1, keepdims=True))[:, :-1]
    weights = proportion_below * (1 - proportion_below) * has_category[:, 1:]
    return weights / weights.sum(1, keepdims=True)


def build_mean_threshold(graph: Graph) -> TensorVariable:
    if "item_anchor" in graph.offers:  # a continuous response has no thresholds, and supplies its item means
        return graph.offers["item_anchor"]
    return pt.sum(build_item_thresholds(graph) * pytensor.shared(compute_threshold_weights(graph.design)), axis=1)


def build_item_thresholds(graph: Graph) -> TensorVariable:
    """Return the thresholds by item and cut, averaged over raters."""
    term = graph.terms.select_role("thresholds")[0]
    table = term.value
    if term.axes == ("scale",):
        table = table[pytensor.shared(graph.design.item_scale)]
    elif term.axes[0] == "rater":
        table = table.mean(0)
    return (
        table
        if "item" in term.axes or term.axes == ("scale",)
        else pt.tile(table, (graph.design.count_levels("item"), 1))
    )
