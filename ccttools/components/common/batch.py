"""Effects shared by the subjects, or the raters, that are scored in one batch after a fit."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.design.design import BATCH
from ccttools.graph.graph import Graph

# The prior SD of a batch's mean, in SDs of the scores. It is 0 for one subject, who is a draw from the fitted
# population, and half of the maximum for a batch of HALF_SD_SUBJECT_COUNT + 1.
MAX_BATCH_SD, HALF_SD_SUBJECT_COUNT = 1.5, 20
ITEM_OFFSET_RATIO = 0.4  # the SD of a batch's offset on one item, in logits, per unit of the SD of its mean


def add_batch_mean(graph: Graph, centre: TensorVariable, unit: TensorVariable) -> TensorVariable:
    """Add the batch's mean to `centre`, the prior mean by scoring unit and construct, for unseen subjects."""
    if graph.design.unseen is None:
        return centre
    return centre + unit * _build_batch_sd(graph)[:, None] * _draw_shared(graph, "batch_mean", ("construct",))


def add_batch_item_offsets(graph: Graph, truth: TensorVariable, loading: TensorVariable) -> TensorVariable:
    """Add to the `truth` of unseen subjects an offset per item, orthogonal to the loadings.

    New ratings never update the items. Without the offsets, the errors in a draw's loadings would make a shift of
    the batch fit its item means worse than a shift of its raters, and so shrink the batch's mean toward 0.
    """
    design = graph.design
    if design.unseen is None:
        return truth
    offset = _draw_shared(graph, "batch_item_offset", ("item",))[0]
    offset = offset - loading @ pt.linalg.solve(loading.T @ loading, offset @ loading, assume_a="pos")
    sd = ITEM_OFFSET_RATIO * _build_batch_sd(graph)
    if truth.ndim == 2:
        return truth + sd[:, None] * offset
    scoring_unit, item = design.split_pairs(design.qualify_name("cell")).values()
    return truth + sd[graph.data("case_of_batch_cell", scoring_unit)] * offset[graph.data("item_of_batch_cell", item)]


def add_panel_offset(graph: Graph, name: str, sd: TensorVariable) -> TensorVariable:
    """Return the effect `name` by rater or another facet, with the offset that all its unseen levels share.

    Effects sum to zero over the fitted panel, whose mean is off the population's by `sd / sqrt(panel_size)`.
    `Graph.varying` gives each unseen rater that error independently; this term restores the variance of their mean.
    """
    variable, design = graph.variables[name], graph.design
    if design.unseen is None:
        return variable.value
    is_new, panel_size = design.unseen[variable.dims[0]], design.choices[f"levels of {name}"]
    weight = graph.data(f"{name}_offset_weight", is_new * np.sqrt((1 - 1 / max(is_new.sum(), 1)) / panel_size))
    offset = _draw_shared(graph, f"{name}_offset", variable.dims[1:])
    if offset.ndim > 1:
        offset = offset - offset.mean()
    return variable.value + sd * pt.shape_padright(weight, offset.ndim - 1) * offset


def _build_batch_sd(graph: Graph) -> TensorVariable:
    """Return, by scoring unit, the prior SD of its batch's mean; 0 for a fitted subject."""
    assert graph.design.unseen is not None
    is_new = graph.design.unseen["subject"]
    other_count = max(is_new.sum() - 1, 0)
    sd = MAX_BATCH_SD * other_count / (other_count + HALF_SD_SUBJECT_COUNT)
    return graph.data("batch_sd", sd * is_new[graph.design.subject_of_scoring_unit])


def _draw_shared(graph: Graph, name: str, dims: tuple[str, ...]) -> TensorVariable:
    """Return standard normal values over `dims`, behind a leading axis that broadcasts."""
    graph.add_dim(BATCH, [0])
    return graph.draw(name, pm.Normal, (BATCH, *dims), internal=True)[0][None]
