"""The acceptance probability of a panel's ratings, and its gradient, in one pass. `panels.py` has the formula."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from ccttools.likelihood.elementary import FLAGS, compute_exp_and_complement, compute_scaled_normal_tail, sum_logs
from ccttools.likelihood.kernel import BLOCK_SIZE, INVERSE_SQRT_2PI
from ccttools.likelihood.ops import KERNEL_VERSION, ValueAndGradient

MIN_WINDOW_PROBABILITY = 1e-100  # positive, so that a product can be divided by it


@numba.njit(**FLAGS)
def _compute_cdf_and_density(probit: bool, z: np.ndarray, cdf: np.ndarray, density: np.ndarray, n: int) -> None:
    if probit:
        for j in range(n):
            height = compute_exp_and_complement(-0.5 * z[j] * z[j])[0]
            tail = height * compute_scaled_normal_tail(abs(z[j]))
            cdf[j], density[j] = tail if z[j] < 0 else 1.0 - tail, INVERSE_SQRT_2PI * height
    else:
        for j in range(n):
            odds = compute_exp_and_complement(-abs(z[j]))[0]
            larger = 1.0 / (1.0 + odds)
            cdf[j], density[j] = odds * larger if z[j] < 0 else larger, odds * larger * larger


@numba.njit(**FLAGS)
def compute_log_acceptance_and_gradient(
    cuts: np.ndarray,
    location: np.ndarray,
    precision: np.ndarray,
    unreconciled_rate: np.ndarray,
    probit: np.ndarray,
    windows: np.ndarray,
    sizes: np.ndarray,
    groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the summed log acceptance probability of the panels, and its gradients for the first four arguments.

    `cuts` has a column per group of ratings. `sizes` of the panels descend, and ratings come in blocks of
    panels: first every panel's first rating, then the second of those that have one, and so on.
    """
    width, rate, max_size = cuts.shape[0], unreconciled_rate.item(), np.int64(sizes[0])
    d_cuts, d_location, d_precision = np.zeros(cuts.shape), np.zeros(location.size), np.zeros(location.size)
    distance, density = np.empty((max_size, width, BLOCK_SIZE)), np.empty((max_size, width, BLOCK_SIZE))
    cdf, d_cdf = np.zeros((max_size, width + 2, BLOCK_SIZE)), np.empty((width + 2, BLOCK_SIZE))
    cdf[:, -1] = 1.0
    products, z, acceptance = np.empty((len(windows), BLOCK_SIZE)), np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE)
    counts, total, d_rate, start = np.zeros(max_size + 1, np.int64), 0.0, 0.0, 0
    for first in range(0, sizes.size, BLOCK_SIZE):
        block = sizes[first : first + BLOCK_SIZE]
        for w in range(len(windows)):
            products[w] = windows[w, 2]
        n, offset = block.size, start
        for depth in range(block[0]):
            while block[n - 1] <= depth:
                n -= 1
            counts[depth] = n
            group, centre, scale = (
                groups[offset : offset + n],
                location[offset : offset + n],
                precision[offset : offset + n],
            )
            for c in range(width):
                cut, difference = cuts[c], distance[depth, c]
                for j in range(n):
                    difference[j] = cut[group[j]] - centre[j]
                for j in range(n):
                    z[j] = difference[j] * scale[j]
                _compute_cdf_and_density(probit.item(), z, cdf[depth, c + 1], density[depth, c], n)
            for w in range(len(windows)):
                low, high, product = cdf[depth, windows[w, 0]], cdf[depth, windows[w, 1]], products[w]
                for j in range(n):
                    product[j] *= max(high[j] - low[j], MIN_WINDOW_PROBABILITY)
            offset += n

        n = block.size
        z[:] = 0.0
        for w in range(len(windows)):
            for j in range(n):
                z[j] += products[w, j]
        for j in range(n):
            agreement = max(z[j], 0.0)
            acceptance[j] = rate + (1.0 - rate) * agreement
            d_rate += (1.0 - agreement) / acceptance[j]
        total += sum_logs(acceptance[:n])
        for j in range(n):
            z[j] = (1.0 - rate) / acceptance[j]
        for w in range(len(windows)):
            for j in range(n):
                products[w, j] *= z[j]

        for depth in range(block[0]):
            n = counts[depth]
            d_cdf[:] = 0.0
            for w in range(len(windows)):
                low, high, product = cdf[depth, windows[w, 0]], cdf[depth, windows[w, 1]], products[w]
                d_low, d_high = d_cdf[windows[w, 0]], d_cdf[windows[w, 1]]
                for j in range(n):
                    z[j] = product[j] / max(high[j] - low[j], MIN_WINDOW_PROBABILITY)
                for j in range(n):
                    d_low[j] -= z[j]
                    d_high[j] += z[j]
            group, scale = groups[start : start + n], precision[start : start + n]
            d_centre, d_scale = d_location[start : start + n], d_precision[start : start + n]
            for c in range(width):
                d_cut, difference, slope, d_probability = d_cuts[c], distance[depth, c], density[depth, c], d_cdf[c + 1]
                for j in range(n):
                    d_z = d_probability[j] * slope[j]
                    z[j] = d_z * scale[j]
                    d_centre[j] -= z[j]
                    d_scale[j] += d_z * difference[j]
                for j in range(n):
                    d_cut[group[j]] += z[j]
            start += n
    return np.asarray(total), d_cuts, d_location, d_precision, np.asarray(d_rate)


class LogAcceptance(ValueAndGradient):
    """`compute_log_acceptance_and_gradient` as an Op. Compiled models are cached under its `version`."""

    __props__ = ("version",)
    version = zlib.crc32(Path(__file__).read_bytes(), KERNEL_VERSION)
    n_differentiable = 4

    def perform(self, node: Apply, inputs: Sequence, outputs: Sequence) -> None:
        for output, value in zip(outputs, compute_log_acceptance_and_gradient(*inputs), strict=True):
            output[0] = value


@register_funcify_default_op_cache_key(LogAcceptance)
def _funcify_log_acceptance(op: LogAcceptance, node: Apply, **kwargs: Any) -> tuple[Callable, int]:
    return compute_log_acceptance_and_gradient, op.version
