"""The adjacent-category log-likelihood and its gradient in one pass.

Category c has the log weight precision * (c * location - stretch * (the sum of the first c steps)). Ratings are
sorted into blocks that share one row of steps, so that the loops over a block need no lookup per category and
vectorise. The prefix `d_` marks a derivative of the log-likelihood.
"""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from ccttools.likelihood.elementary import FLAGS, compute_exp_and_complement, sum_logs
from ccttools.likelihood.kernel import BLOCK_SIZE, _add_terms, _multiply_terms, _scatter_add
from ccttools.likelihood.ops import KERNEL_VERSION, ValueAndGradient
from ccttools.likelihood.predictor import Predictor

SHUFFLE_WINDOW = 16 * BLOCK_SIZE  # ratings are shuffled only within windows, so that lookups stay in the cache
GOLDEN_RATIO = (1 + 5**0.5) / 2
MAX_LOG_WEIGHT = 600.0  # weights within this bound, and their sum, neither overflow nor underflow


@numba.njit(**FLAGS)
def _compute_weights(
    totals: np.ndarray, location: np.ndarray, scale: np.ndarray, weights: np.ndarray, linear: np.ndarray, n: int
) -> None:
    """Fill `weights`, by category and rating, relative to each rating's largest. Subtract its log from `linear`."""
    maximum = weights[totals.size]
    for j in range(n):
        maximum[j] = 0.0
    for c in range(1, totals.size):
        total = totals[c]
        for j in range(n):
            maximum[j] = max(maximum[j], c * location[j] - total * scale[j])
    for c in range(totals.size):
        weight, total = weights[c], totals[c]
        for j in range(n):
            weight[j] = compute_exp_and_complement(c * location[j] - total * scale[j] - maximum[j])[0]
    for j in range(n):
        linear[j] -= maximum[j]


@numba.njit(**FLAGS)
def _compute_weights_as_powers(totals: np.ndarray, location: np.ndarray, weights: np.ndarray, n: int) -> bool:
    """Fill `weights` for a scale of 1, with one exponential per rating. Return False if that is out of range."""
    limit, excess_count = MAX_LOG_WEIGHT, 0
    for c in range(totals.size):
        limit = min(limit, MAX_LOG_WEIGHT - 2 * abs(totals[c]))
    limit /= totals.size
    for j in range(n):
        excess_count += abs(location[j]) > limit
    if excess_count:
        return False
    first, odds = weights[0], weights[totals.size]
    for j in range(n):
        first[j], odds[j] = 1.0, compute_exp_and_complement(location[j])[0]
    for c in range(1, totals.size):
        weight, previous, factor = weights[c], weights[c - 1], compute_exp_and_complement(totals[c - 1] - totals[c])[0]
        for j in range(n):
            weight[j] = previous[j] * (odds[j] * factor)
    return True


@numba.njit(**FLAGS)
def _compute_residuals(category: np.ndarray, weights: np.ndarray, normalizer: np.ndarray) -> float:
    """Overwrite `weights` with the indicator of `category` less its probability. Return the sum of log normalizers."""
    n = category.size
    for j in range(n):
        normalizer[j] = 0.0
    for c in range(weights.shape[0]):
        weight = weights[c]
        for j in range(n):
            normalizer[j] += weight[j]
    log_normalizer = sum_logs(normalizer[:n])
    for j in range(n):
        normalizer[j] = 1.0 / normalizer[j]
    for c in range(1, weights.shape[0]):  # the log weight of category 0 is constant
        weight = weights[c]
        for j in range(n):
            weight[j] = (1.0 if category[j] == c else 0.0) - weight[j] * normalizer[j]
    return log_normalizer


@numba.njit(**FLAGS)
def _accumulate_gradients(
    totals: np.ndarray,
    residuals: np.ndarray,
    scale: np.ndarray,
    d_location: np.ndarray,
    d_scale: np.ndarray,
    d_steps: np.ndarray,
    n: int,
) -> None:
    """Fill `d_location` and `d_scale`, and add to `d_steps`. A step enters the weights of all higher categories."""
    for j in range(n):
        d_location[j], d_scale[j] = 0.0, 0.0
    d_step = 0.0
    for c in range(totals.size - 1, 0, -1):
        residual, total = residuals[c], totals[c]
        for j in range(n):
            d_location[j] += c * residual[j]
            d_scale[j] -= total * residual[j]
            residual[j] *= scale[j]
        size = n
        while size > 1:  # a pairwise sum vectorises without reassociation
            upper, size = residual[(size + 1) // 2 : size], (size + 1) // 2
            for j in range(upper.size):
                residual[j] += upper[j]
        d_step -= residual[0]
        d_steps[c - 1] += d_step


@numba.njit(**FLAGS)
def compute_adjacent_log_likelihood_and_gradient(
    sums: np.ndarray,
    factors: np.ndarray,
    blocks: np.ndarray,
    category: np.ndarray,
    locations: np.ndarray,
    stretches: np.ndarray,
    precisions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log-likelihood, and its gradients with respect to `sums` and `factors`.

    `sums` holds steps and location terms, `factors` stretches and precisions. A row of `blocks` holds a block's
    rating count, the index of its first step in `sums`, and its step count. The last three arguments have a row
    per term and a column per rating.
    """
    d_sums, d_factors, width = np.zeros(sums.size), np.zeros(factors.size), 1
    for block in range(blocks.shape[0]):
        width = max(width, blocks[block, 2] + 1)
    weights, step_totals = np.empty((width + 1, BLOCK_SIZE)), np.zeros(width)  # the last row is a buffer
    location, precision, scale = np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE)
    d_location, d_scale, linear = np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE), np.zeros(BLOCK_SIZE)
    total, start = 0.0, np.int64(0)
    for block in range(blocks.shape[0]):
        n, first_step, step_count = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        observed, totals = category[start : start + n], step_totals[: step_count + 1]
        for c in range(step_count):
            totals[c + 1] = totals[c] + sums[first_step + c]
        for j in range(n):
            location[j], precision[j], scale[j] = 0.0, 1.0, 1.0
        _add_terms(sums, locations, start, n, location)
        _multiply_terms(factors, precisions, start, n, precision)
        _multiply_terms(factors, stretches, start, n, scale)
        for j in range(n):
            location[j] *= precision[j]
            scale[j] *= precision[j]
        for j in range(n):
            linear[j] += observed[j] * location[j] - totals[observed[j]] * scale[j]

        if factors.size or not _compute_weights_as_powers(totals, location, weights, n):
            _compute_weights(totals, location, scale, weights, linear, n)
        total -= _compute_residuals(observed, weights[: totals.size], weights[totals.size])
        _accumulate_gradients(totals, weights, scale, d_location, d_scale, d_sums[first_step:], n)

        for j in range(n):  # the derivatives of the factors are with respect to their logs
            d_scale[j] *= scale[j]
            location[j] = d_scale[j] + d_location[j] * location[j]
            d_location[j] *= precision[j]
        _scatter_add(d_sums, locations, start, n, d_location)
        _scatter_add(d_factors, stretches, start, n, d_scale)
        _scatter_add(d_factors, precisions, start, n, location)
        start += n
    for j in range(factors.size):
        d_factors[j] /= factors[j]
    for j in range(BLOCK_SIZE):
        total += linear[j]
    return np.asarray(total), d_sums, d_factors


class AdjacentSum(ValueAndGradient):
    """`compute_adjacent_log_likelihood_and_gradient` as an Op. Compiled models are cached under its `version`."""

    __props__ = ("version",)
    version = zlib.crc32(Path(__file__).read_bytes(), KERNEL_VERSION)
    n_differentiable = 2

    def perform(self, node: Apply, inputs: Sequence, outputs: Sequence) -> None:
        outputs[0][0], outputs[1][0], outputs[2][0] = compute_adjacent_log_likelihood_and_gradient(*inputs)


@register_funcify_default_op_cache_key(AdjacentSum)
def _funcify_adjacent_sum(op: AdjacentSum, node: Apply, **kwargs: Any) -> tuple[Callable, int]:
    return compute_adjacent_log_likelihood_and_gradient, op.version


def build_adjacent_sum(predictor: Predictor, category: np.ndarray) -> TensorVariable:
    """Build the log-likelihood of all ratings, through the kernel. Data and sizes are shared variables."""
    predictor.validate_categories(category)
    sums, factors, *term_rows = predictor.pack_terms()
    order, blocks = _arrange_blocks(predictor.thresholds.rows * predictor.width, predictor.n_cuts)
    indices = [blocks, category[order].astype(np.uint32)]
    indices += [np.ascontiguousarray(rows[:, order], np.uint32) for rows in term_rows]
    return AdjacentSum()(sums, factors, *map(pytensor.shared, indices))[0]


def _arrange_blocks(first_step: np.ndarray, step_count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ratings in the kernel's order, and its argument `blocks`.

    Consecutive additions to one address would stall the processor, so ratings that are adjacent are separated.
    """
    index = np.arange(first_step.size)
    key = first_step * (step_count.max() + 1) + step_count
    order = np.lexsort((index * GOLDEN_RATIO % 1, index // SHUFFLE_WINDOW, key))
    starts = np.flatnonzero((index - np.searchsorted(key[order], key[order])) % BLOCK_SIZE == 0)
    columns = np.diff(starts, append=index.size), first_step[order[starts]], step_count[order[starts]]
    return order, np.column_stack(columns).astype(np.int64)
