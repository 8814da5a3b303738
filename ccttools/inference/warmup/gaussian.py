"""A normal approximation to the posterior, and the log density in its standardized coordinates."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numba
import numpy as np

from ccttools.inference.backend.interpreter import run_program_at
from ccttools.inference.backend.pointers import cast_to_pointer
from ccttools.inference.backend.target import Target
from ccttools.inference.warmup.scale_coupling import ScaleCoupling, pull_back_scaling, scale_in_place
from ccttools.inference.warmup.softplus import Softplus, pull_back_in_place, transform_in_place

MIN_CURVATURE = 0.002


@dataclass(frozen=True)
class Gaussian:
    """y = mean + sd * (z + directions.T @ (scale_increments * (directions @ z))) for standard normal z.

    `coupling` and then `softplus` map y to the target's coordinates x.
    """

    mean: np.ndarray
    sd: np.ndarray
    directions: np.ndarray = field(default_factory=lambda: np.empty((0, 0), dtype=np.float32))
    scale_increments: np.ndarray = field(default_factory=lambda: np.empty(0))
    softplus: Softplus = field(default_factory=Softplus)
    coupling: ScaleCoupling = field(default_factory=ScaleCoupling)

    def transform_point(self, z: np.ndarray) -> np.ndarray:
        """Map the standardized point `z` to the target's coordinates."""
        y = self.mean + self.sd * self._apply_preconditioner(z)
        return self.softplus.apply_transform(self.coupling.apply_transform(y))

    def standardize_point(self, x: np.ndarray) -> np.ndarray:
        """Map `x` from the target's coordinates to standardized ones; the inverse of `transform_point`."""
        inverse = Gaussian(self.mean, self.sd, self.directions, 1 / (1 + self.scale_increments) - 1)
        y = self.coupling.apply_transform(self.softplus.apply_inverse(x), power=-1)
        return inverse._apply_preconditioner((y - self.mean) / self.sd)

    def add_preconditioner(self, directions: np.ndarray, curvatures: np.ndarray) -> "Gaussian":
        """Return a copy that is rescaled along the orthonormal `directions` to match their `curvatures`."""
        scale_increments = np.maximum(np.abs(curvatures), MIN_CURVATURE) ** -0.5 - 1
        return replace(
            self, directions=np.ascontiguousarray(directions, dtype=np.float32), scale_increments=scale_increments
        )

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.sd).sum() + np.log1p(self.scale_increments).sum())

    def _apply_preconditioner(self, z: np.ndarray) -> np.ndarray:
        if self.scale_increments.size:
            z = z.copy()
            _precondition_in_place(z, self.directions, self.scale_increments)
        return z


@numba.njit(cache=True, nogil=True)
def _precondition_in_place(z: np.ndarray, directions: np.ndarray, scale_increments: np.ndarray) -> None:
    if scale_increments.size:  # in float32, because reading `directions` takes most of the time
        weights = directions @ z.astype(np.float32)
        for k in range(weights.size):
            weights[k] *= scale_increments[k]
        increment = weights @ directions
        for j in range(z.size):
            z[j] += increment[j]


def _evaluate_whitened_density(n: int, z_address: int, gradient_address: int, result: int, entries_address: int) -> int:
    entries = numba.carray(cast_to_pointer(entries_address, np.int64), (16,))
    interpreter, program, mean_address, sd_address, directions_address, increments_address = entries[:6]
    indices_address, knees_address, bounds_address, controls_address, centre_address, slopes_address = entries[6:12]
    rank, knee_count, group_count, control_count = entries[12:]
    bounds = numba.carray(cast_to_pointer(bounds_address, np.int64), (group_count, 2))
    controls = numba.carray(cast_to_pointer(controls_address, np.int64), control_count)
    centre = numba.carray(cast_to_pointer(centre_address, np.float64), control_count)
    slopes = numba.carray(cast_to_pointer(slopes_address, np.float64), (group_count, control_count))
    indices = numba.carray(cast_to_pointer(indices_address, np.int64), knee_count)
    knees = numba.carray(cast_to_pointer(knees_address, np.float64), knee_count)
    mean, sd = (
        numba.carray(cast_to_pointer(mean_address, np.float64), n),
        numba.carray(cast_to_pointer(sd_address, np.float64), n),
    )
    directions = numba.carray(cast_to_pointer(directions_address, np.float32), (rank, n))
    scale_increments = numba.carray(cast_to_pointer(increments_address, np.float64), rank)
    gradient = numba.carray(cast_to_pointer(gradient_address, np.float64), n)
    x = numba.carray(cast_to_pointer(z_address, np.float64), n).copy()
    _precondition_in_place(x, directions, scale_increments)
    for j in range(n):
        x[j] = mean[j] + sd[j] * x[j]
    log_factors = scale_in_place(x, bounds, controls, centre, slopes)
    linear = x[indices]
    transform_in_place(x, indices, knees)
    succeeded = run_program_at(interpreter, program, np.int64(x.ctypes.data), gradient_address, result)
    log_density = numba.carray(cast_to_pointer(result, np.float64), 1)
    log_density[0] += pull_back_in_place(linear, gradient, indices)
    log_density[0] += pull_back_scaling(x, gradient, log_factors, bounds, controls, slopes)
    finite = np.isfinite(log_density[0])
    for j in range(n):
        gradient[j] *= sd[j]
        finite &= np.isfinite(gradient[j] + x[j])  # this use of x also keeps it alive during the call
    _precondition_in_place(gradient, directions, scale_increments)
    return 0 if succeeded and finite else 1  # to nutpie, a positive status is a divergence


@cache
def compile_whitened_density() -> Any:
    """Compile the density of z as a C function with nutpie's signature. `build_address_table` is its last argument."""
    return numba.cfunc(numba.int64(*[numba.int64] * 5), cache=True)(_evaluate_whitened_density)


def build_address_table(target: Target, gaussian: Gaussian) -> np.ndarray:
    """Return the addresses of the arrays of `target` and `gaussian`, which must outlive the result."""
    softplus, coupling = gaussian.softplus, gaussian.coupling
    arrays = [gaussian.mean, gaussian.sd, gaussian.directions, gaussian.scale_increments]
    arrays += [softplus.indices, softplus.knees, coupling.bounds, coupling.controls, coupling.centre, coupling.slopes]
    sizes = gaussian.scale_increments.size, softplus.knees.size, *coupling.slopes.shape
    return np.array([*target.program.addresses, *(array.ctypes.data for array in arrays), *sizes])


class WhitenedDensity:
    """Calls the compiled density of z from Python. It and its gradient are NaN where they cannot be computed."""

    def __init__(self, target: Target, gaussian: Gaussian) -> None:
        self._owners, self._function = (target, gaussian), compile_whitened_density().ctypes
        self._buffers = np.empty(target.size), np.empty(target.size), np.empty(1), build_address_table(target, gaussian)
        self._arguments = target.size, *(buffer.ctypes.data for buffer in self._buffers)

    def __call__(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        position, gradient, value, _ = self._buffers
        position[:] = z
        failed = self._function(*self._arguments)
        return (np.nan, np.full(z.size, np.nan)) if failed else (value[0], gradient.copy())
