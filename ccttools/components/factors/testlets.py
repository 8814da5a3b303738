"""Testlets: clusters of items whose truths share a residual, beyond what their construct explains."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.factors.structure import compute_construct_weights, get_halo_keys
from ccttools.design.design import Design
from ccttools.graph.coordinates import INITIAL_PRECISION_PER_RATING
from ccttools.graph.graph import Graph
from ccttools.utils.errors import suggest_nearest_name

type Testlets = Sequence[Sequence[str]]


def check_testlets(testlets: Testlets, design: Design) -> str | None:
    """Return why `design` does not identify `testlets`, or None if it does."""
    labels = design.get_levels("item").astype(str).tolist()
    for items in testlets:
        if unknown := [item for item in items if item not in labels]:
            hint = suggest_nearest_name(unknown[0], labels)
            return f"testlets= lists item {unknown[0]!r}, which the ratings lack.{hint}"
        if len(set(items)) < 2:
            return f"a testlet needs at least two items, but one has only {list(items)!r}"
        if any(
            set(members) <= {labels.index(item) for item in items} for members in design.choices["structure"]["items"]
        ):
            return f"the testlet {list(items)!r} contains a whole construct, so it is not identifiable"
    return None


def build_testlet_effects(
    graph: Graph, testlets: Testlets, competing: TensorVariable, item_sd: TensorVariable
) -> TensorVariable:
    """Return the testlets' part of the truths, laid out like `competing`, which is the rest of their location.

    All testlets have one SD: separate ones would trade off against the loadings. `item_sd` is the SD of the items'
    independent residuals, and affects only the sampling coordinates.
    """
    design, coordinates = graph.design, graph.coordinates
    labels = design.get_levels("item").astype(str)
    weights = np.array([labels.isin(items) for items in testlets]).T * get_halo_keys(design)[:, None]
    graph.add_dim("testlet", range(len(testlets)))
    dims, sd = (design.scoring_unit, "testlet"), graph.parameter("testlet_sd", positive=True)
    effect, weight = (
        graph.draw("testlet_residual", pm.Normal, dims, internal=True, sigma=sd),
        graph.data("testlet_weight", weights),
    )

    ratings_per_cell = np.maximum(design.count_ratings(["item"]) / design.count_levels(design.scoring_unit), 0.1)
    variance = graph.data("cell_error_variance", 1 / (INITIAL_PRECISION_PER_RATING * ratings_per_cell)) + item_sd**2
    graph.offers["item_error_variance"] = variance + sd**2 * (weight**2 @ (weight**2).sum(0))
    item_precision = weight / variance[:, None]
    precision = (item_precision * weight).sum(0)
    base = competing @ (item_precision / precision) if competing.ndim == 2 else 0.0
    whitening = coordinates.whiten_effects(effect, sd, base, design.count_ratings(dims), precision_factor=precision)
    coordinates.set_unconstrained_value(effect, whitening.deviation)
    if competing.ndim == 2:
        return effect @ weight.T
    cells = design.split_pairs(design.qualify_name("cell"))
    unit, item = (graph.data(f"testlet_{dim}", index) for dim, index in cells.items())
    return pt.sum(effect[unit] * weight[item], axis=1)


def build_score_precision_factor(graph: Graph) -> TensorVariable:
    """Return a placeholder for the precision that one subject's ratings give each score, at loadings of 1.

    Following the loadings too would suit only scores that are measured well, and traps chains elsewhere.
    """
    weights = graph.data("construct_weight", compute_construct_weights(graph.design))
    return graph.coordinates.add_placeholder(lambda: (1 / graph.offers["item_error_variance"]) @ weights, ndim=1)
