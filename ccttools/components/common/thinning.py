"""The thinning of high-dimensional variables, of which a fit may keep only every 2nd, 4th, ... draw."""

import numpy as np


def compute_stride(values: np.ndarray, draw_count: int) -> int:
    """Return the thinning interval of `values`, by chain and draw, in chains of `draw_count` draws."""
    stride = 1
    while -(-draw_count // stride) > values.shape[1]:
        stride *= 2
    return stride
