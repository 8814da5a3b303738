"""Sampling coordinates for SDs whose posterior may extend to zero.

On the log scale such a posterior has a long left tail and a steep right tail, and no step size suits both. With
`sd = knee * softplus(y)`, the coordinate y is logarithmic below the knee and linear above it.
"""

from dataclasses import dataclass, field
from typing import Self

import numba
import numpy as np

KNEE_PER_RESOLUTION = 0.5
MAX_COORDINATE_SD = 1.5  # about that of y where the SD is half-normal; in the left tail, gradients suggest any width


@dataclass(frozen=True)
class Softplus:
    """Maps the entries of y at `indices` to log SDs, and leaves the other entries unchanged."""

    indices: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    knees: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_draws(cls, points: np.ndarray, gradients: np.ndarray, indices: np.ndarray) -> Self:
        """Scale each knee to the smallest SD that the posterior distinguishes from zero.

        The gradients bound that resolution from below, even if all `points` lie far out in the left tail.
        """
        sds = np.exp(points[:, indices])
        conditional_sd = 1 / (((gradients[:, indices] - 1) / sds).std(0) + 1e-12)
        return cls(indices, KNEE_PER_RESOLUTION * np.maximum(np.sqrt((sds**2).std(0)), np.minimum(conditional_sd, 1)))

    def apply_transform(self, y: np.ndarray) -> np.ndarray:
        x = y.copy()
        transform_in_place(x, self.indices, self.knees)
        return x

    def apply_inverse(self, x: np.ndarray) -> np.ndarray:
        y, ratio = x.copy(), np.exp(x[..., self.indices]) / self.knees
        y[..., self.indices] = ratio + np.log(-np.expm1(-ratio))
        return y


@numba.njit(cache=True, nogil=True, error_model="numpy")
def transform_in_place(y: np.ndarray, indices: np.ndarray, knees: np.ndarray) -> None:
    for k, index in enumerate(indices):
        y[index] = np.log(knees[k] * np.logaddexp(0.0, y[index]))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def pull_back_in_place(entries: np.ndarray, gradient: np.ndarray, indices: np.ndarray) -> float:
    """Update `gradient` for the `entries` of y at `indices`, and return the log Jacobian determinant."""
    log_jacobian = 0.0
    for k, index in enumerate(indices):
        sigmoid = 1 / (1 + np.exp(-entries[k]))
        slope = sigmoid / np.logaddexp(0.0, entries[k])
        gradient[index] = (gradient[index] - 1) * slope + 1 - sigmoid
        log_jacobian += np.log(slope)
    return log_jacobian
