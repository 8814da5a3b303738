"""Lets the scale of each large group of effects follow the small blocks of parameters.

The precision that ratings give n effects depends on loadings, thresholds and other SDs. If a parameter changes that
precision by more than about 1 / sqrt(n) over its posterior, it can only move as fast as all n effects rescale.
"""

from dataclasses import dataclass, field
from typing import Self

import numba
import numpy as np

from ccttools.inference.warmup.variational import LogDensity

MIN_GROUP_SIZE = 50  # smaller blocks are controls
PROBE_COUNT, PROBE_LENGTH = 12, 0.5  # the length is in SDs


@dataclass(frozen=True)
class ScaleCoupling:
    """Multiplies the coordinates from `bounds[k, 0]` to `bounds[k, 1]` by exp(slopes[k] @ (y[controls] - centre))."""

    bounds: np.ndarray = field(default_factory=lambda: np.empty((0, 2), dtype=np.int64))
    controls: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    centre: np.ndarray = field(default_factory=lambda: np.empty(0))
    slopes: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def from_draws(
        cls,
        log_density: LogDensity,
        points: np.ndarray,
        sd: np.ndarray,
        groups: list[slice],
        controls: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Keep each group's mean curvature constant to first order. Its gradient is a second difference."""
        curvatures, slopes = np.zeros(len(groups)), np.zeros((len(groups), controls.size))
        for point in points[rng.choice(len(points), PROBE_COUNT, replace=False)]:
            gradient = log_density(point)[1]
            for k, group in enumerate(groups):
                probe = np.zeros(point.size)
                probe[group] = PROBE_LENGTH * sd[group] * rng.choice([-1, 1], group.stop - group.start)
                up, down = log_density(point + probe)[1], log_density(point - probe)[1]
                if np.isfinite(up + down).all():
                    curvatures[k] += probe @ (down - up) / 2
                    slopes[k] += (up + down - 2 * gradient)[controls] / 2
        slopes *= np.divide(1, curvatures, out=np.zeros(len(groups)), where=curvatures > 0)[:, None]
        bounds = np.array([(group.start, group.stop) for group in groups], dtype=np.int64).reshape(-1, 2)
        return cls(bounds, controls, points[:, controls].mean(0), slopes)

    def apply_transform(self, y: np.ndarray, power: float = 1.0) -> np.ndarray:
        """Return the scaled point. `power=-1` is the inverse."""
        x = y.copy()
        scale_in_place(x, self.bounds, self.controls, self.centre, power * self.slopes)
        return x


@numba.njit(cache=True, nogil=True, error_model="numpy")
def scale_in_place(
    y: np.ndarray, bounds: np.ndarray, controls: np.ndarray, centre: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Scale each group of `y`, and return the logs of the factors."""
    log_factors = np.empty(len(bounds))
    for k in range(len(bounds)):
        log_factor = 0.0
        for j in range(controls.size):
            log_factor += slopes[k, j] * (y[controls[j]] - centre[j])
        group, factor, log_factors[k] = y[bounds[k, 0] : bounds[k, 1]], np.exp(log_factor), log_factor
        for j in range(group.size):
            group[j] *= factor
    return log_factors


@numba.njit(cache=True, nogil=True, error_model="numpy")
def pull_back_scaling(
    x: np.ndarray,
    gradient: np.ndarray,
    log_factors: np.ndarray,
    bounds: np.ndarray,
    controls: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """Update `gradient` at the scaled point `x`, and return the log Jacobian determinant."""
    log_jacobian = 0.0
    for k in range(len(bounds)):
        group, factor = gradient[bounds[k, 0] : bounds[k, 1]], np.exp(log_factors[k])
        by_log_factor = group.size + group @ x[bounds[k, 0] : bounds[k, 1]]
        for j in range(group.size):
            group[j] *= factor
        for j in range(controls.size):
            gradient[controls[j]] += by_log_factor * slopes[k, j]
        log_jacobian += group.size * log_factors[k]
    return log_jacobian
