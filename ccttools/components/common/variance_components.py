"""Effects with a time-invariant component and an occasion-specific component."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue

VARIANCE_PROPORTION_PRIOR = Prior("Beta", alpha=2, beta=2)


def build_variance_proportion_prior(name: str, over_time: bool) -> dict[str, PriorOrValue]:
    return {f"{name}_lasting_share": VARIANCE_PROPORTION_PRIOR} if over_time else {}


def split_sd(graph: Graph, name: str, sd: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return the SDs of the time-invariant and occasion-specific components, whose variances sum to `sd**2`."""
    with graph.declare_cohort_variables():  # it depends on the time between occasions
        proportion = graph.add_proportion(f"{name}_lasting_share")
    return sd * pt.sqrt(proportion), sd * pt.sqrt(1 - proportion)


def average_within(
    graph: Graph, values: TensorVariable, inner: str, outer: str, slope_on: np.ndarray | None = None
) -> TensorVariable:
    """Average `values`, which have a row per level of `inner`, within each level of `outer`.

    With `slope_on`, return the slope of their regression on it through the origin instead.
    """
    index, size = graph.design.map_levels(inner, outer), graph.design.count_levels(outer)
    x = np.ones(index.size) if slope_on is None else slope_on
    weights = pytensor.shared(x / np.maximum(np.bincount(index, x * x, size), 1e-12)[index])
    zeros = pt.zeros((pytensor.shared(np.array(size)), *(values.shape[k] for k in range(1, values.ndim))))
    return pt.inc_subtensor(zeros[pytensor.shared(index)], values * pt.shape_padright(weights, values.ndim - 1))
