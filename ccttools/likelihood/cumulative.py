"""Category probabilities and draws from `cumulative`, which is P(x <= c) with the cut as its last axis."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


def compute_category_probabilities(cumulative: np.ndarray) -> np.ndarray:
    return np.maximum(np.diff(cumulative, prepend=0.0, append=1.0, axis=-1), 0.0)


def build_category_probabilities(cumulative: TensorVariable) -> TensorVariable:
    zeros = pt.zeros_like(cumulative[:, :1])
    return pt.concatenate([cumulative, 1 + zeros], axis=1) - pt.concatenate([zeros, cumulative], axis=1)


def draw_categories(cumulative: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a category index per row."""
    uniform, category = rng.random(len(cumulative)), np.zeros(len(cumulative), dtype=np.int64)
    for cut in cumulative.T:  # faster than a sum over the short last axis
        category += uniform > cut
    return category
