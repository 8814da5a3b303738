"""The gaps between consecutive thresholds. They are positive, unless the response allows unordered thresholds."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add, mul

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph

STEP_GAP = "step_gap"


@dataclass(frozen=True)
class GapLink:
    """The scale on which the gaps of items or raters deviate normally from shared gaps."""

    prefix: str  # of the names of variables on this scale
    label: str  # of a gap on this scale, in the printed model
    shared_label: str
    forward: Callable[[TensorVariable], TensorVariable]
    backward: Callable[[TensorVariable], TensorVariable]
    combine: Callable[[TensorVariable, TensorVariable], TensorVariable]  # gaps and `backward` of their deviations


def select_gap_link(traits: frozenset[str]) -> GapLink:
    if Capability.UNORDERED_THRESHOLDS in traits:
        return GapLink("signed_", "gap", STEP_GAP, pt.as_tensor, pt.as_tensor, add)
    return GapLink("log_", "log gap", "log threshold_gap", pt.log, pt.exp, mul)


def draw_signed_gaps(graph: Graph, dim: str) -> TensorVariable:
    """Return gaps of any sign, by `dim` and gap, from the prior `step_gap` that the response declares.

    A gap is a second difference of the categories' log weights. The ratings inform those weights almost
    independently, so they are the sampling coordinates.
    """
    gaps = graph.parameter(STEP_GAP, (dim, "gap"), internal=True)
    if STEP_GAP in graph.coordinates.blocks and graph.model.rvs_to_transforms[gaps] is None:
        block = graph.coordinates.blocks[STEP_GAP]
        row_count, gap_count = block.start.shape
        differences = 2 * np.eye(gap_count) - np.eye(gap_count, k=1) - np.eye(gap_count, k=-1)
        log_jacobian = pytensor.shared(np.array(row_count * np.log(gap_count + 1)))
        graph.coordinates.set_unconstrained_value(gaps, block.coordinates @ pytensor.shared(differences), log_jacobian)
    return gaps
