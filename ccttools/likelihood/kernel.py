"""The ordinal log-likelihood and its gradient in one pass.

A rating has probability F(a) - F(b), where a and b are its upper and lower thresholds less its
location, times its precision. Ratings that share rater, thresholds and category form a *group*, and
ratings of one cell a *run*. Whatever is constant within either is computed once for it.

The work is done in blocks of runs that fit the L1 cache: first every run's first rating, then the second
of those that have one, and so on. Gathering, arithmetic and scattering are separate loops, so that the
arithmetic vectorises. The prefix `d_` marks a derivative of the log-likelihood.
"""

import numba
import numpy as np

from ccttools.likelihood.elementary import FLAGS, compute_exp_and_complement, compute_scaled_normal_tail, sum_logs
from ccttools.likelihood.rows import add_to_rows, read_rows

BLOCK_SIZE = 256
INFINITE_CUT = 1e100  # a finite substitute for the infinite outer thresholds
INVERSE_SQRT_2PI = 0.3989422804014327


@numba.njit(**FLAGS)
def _evaluate_logit_block(
    upper: np.ndarray,
    lower: np.ndarray,
    precision: np.ndarray,
    ratio: np.ndarray,
    linear: np.ndarray,
    buffers: np.ndarray,
    n: int,
) -> None:
    """Split log P into `linear` + log `ratio`, and overwrite each input with its derivative.

    That of the precision is with respect to its log. Of e^-|a|, e^-|b| and e^(b - a), the smallest is the
    product of the other two, so two exponentials suffice. Short loops let the processor overlap them.
    """
    powers, complements = buffers[0], buffers[1]
    second_powers, second_complements = powers[n:], complements[n:]
    for j in range(n):
        a, b = upper[j] * precision[j], lower[j] * precision[j]
        powers[j] = -min(abs(a), abs(b))
        second_powers[j] = -max(abs(a), abs(b)) if (a > 0) & (b < 0) else b - a
        linear[j] += min(a, 0.0) - max(b, 0.0)
    for j in range(2 * n):
        powers[j], complements[j] = compute_exp_and_complement(powers[j])
    for j in range(n):
        s = precision[j]
        a, b = upper[j] * s, lower[j] * s
        spans_zero, first, second = (a > 0) & (b < 0), powers[j], second_powers[j]
        first_complement, second_complement = complements[j], second_complements[j]
        tail_ratio, far_tail = (first * second, second) if spans_zero else (second, first * second)
        ratio_complement = first_complement + first * second_complement if spans_zero else second_complement
        tail_a, tail_b = (first, far_tail) if abs(a) < abs(b) else (far_tail, first)
        denominator = (1 + tail_a) * (1 + tail_b)
        inverse = 1.0 / (denominator * ratio_complement)
        odds, inverse_denominator = tail_ratio * denominator * inverse, ratio_complement * inverse
        d_a = (tail_a if a > 0 else 1.0) * (1 + tail_b) * inverse_denominator + odds
        d_b = -(tail_b if b < 0 else 1.0) * (1 + tail_a) * inverse_denominator - odds
        ratio[j] = ratio_complement * inverse_denominator
        upper[j], lower[j], precision[j] = d_a * s, d_b * s, d_a * a + d_b * b


@numba.njit(**FLAGS)
def _evaluate_probit_block(
    upper: np.ndarray, lower: np.ndarray, precision: np.ndarray, ratio: np.ndarray, linear: np.ndarray, n: int
) -> None:
    """As `_evaluate_logit_block`. The interval is mirrored so that P is a difference of upper tails."""
    for j in range(n):
        ratio[j] = compute_scaled_normal_tail(max(upper[j], -lower[j]) * precision[j])
    for j in range(n):
        s = precision[j]
        a, b = upper[j] * s, lower[j] * s
        near, far = max(b, -a), max(a, -b)
        decay = compute_exp_and_complement(-0.5 * (far - near) * (far + near))[0]
        density = compute_exp_and_complement(-0.5 * near * near)[0]
        near_tail, far_tail = compute_scaled_normal_tail(abs(near)), decay * ratio[j]
        mass = near_tail - far_tail if near >= 0 else 1.0 - density * (near_tail + far_tail)
        mass = max(mass, 1e-300)
        d_near = INVERSE_SQRT_2PI * (1.0 if near >= 0 else density) / mass
        d_far = d_near * decay
        d_a, d_b = (d_far, -d_near) if a + b > 0 else (d_near, -d_far)
        ratio[j] = mass
        linear[j] -= 0.5 * max(near, 0.0) ** 2
        upper[j], lower[j], precision[j] = d_a * s, d_b * s, d_a * a + d_b * b


@numba.njit(**FLAGS)
def _add_terms(table: np.ndarray, indices: np.ndarray, start: int, n: int, output: np.ndarray) -> None:
    for term in range(indices.shape[0]):
        index = indices[term][start : start + n]
        for j in range(n):
            output[j] += table[index[j]]


@numba.njit(**FLAGS)
def _multiply_terms(table: np.ndarray, indices: np.ndarray, start: int, n: int, output: np.ndarray) -> None:
    for term in range(indices.shape[0]):
        index = indices[term][start : start + n]
        for j in range(n):
            output[j] *= table[index[j]]


@numba.njit(**FLAGS)
def _scatter_add(table: np.ndarray, indices: np.ndarray, start: int, n: int, values: np.ndarray) -> None:
    for term in range(indices.shape[0]):
        index = indices[term][start : start + n]
        for j in range(n):
            table[index[j]] += values[j]


@numba.njit(**FLAGS)
def compute_log_likelihood_and_gradient(
    probit: bool,
    sums: np.ndarray,
    factors: np.ndarray,
    group_cuts: np.ndarray,
    group_stretches: np.ndarray,
    group_locations: np.ndarray,
    group_precisions: np.ndarray,
    run_lengths: np.ndarray,
    run_locations: np.ndarray,
    run_precisions: np.ndarray,
    groups: np.ndarray,
    locations: np.ndarray,
    precisions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log-likelihood, and its gradients with respect to `sums` and `factors`.

    `sums` holds thresholds and location terms, `factors` stretches and precisions. The other
    arguments index them, a row per term and a column per group, run or rating. In `group_cuts`, a row
    for the lower and one for the upper threshold, -1 marks a scale endpoint.
    """
    d_sums, d_factors = np.zeros(sums.size), np.zeros(factors.size)
    n_groups, zero = group_cuts.shape[1], np.int64(0)  # a literal 0 would compile each helper a second time
    stretch, shift, group_precision = np.ones(n_groups), np.zeros(n_groups), np.ones(n_groups)
    _multiply_terms(factors, group_stretches, zero, n_groups, stretch)
    _add_terms(sums, group_locations, zero, n_groups, shift)
    _multiply_terms(factors, group_precisions, zero, n_groups, group_precision)
    state, d_state = np.zeros((n_groups, 4)), np.zeros((n_groups, 4))
    for g in range(n_groups):
        below, above = group_cuts[0, g], group_cuts[1, g]
        state[g, 0] = -INFINITE_CUT if below < 0 else stretch[g] * sums[below] - shift[g]
        state[g, 1] = INFINITE_CUT if above < 0 else stretch[g] * sums[above] - shift[g]
        state[g, 2] = group_precision[g]

    upper, lower, precision = np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE)
    run_location, run_precision = np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE)
    d_run_location, d_run_precision = np.empty(BLOCK_SIZE), np.empty(BLOCK_SIZE)
    ratio, linear, total = np.empty(BLOCK_SIZE), np.zeros(BLOCK_SIZE), 0.0
    buffers, start = np.empty((2, 2 * BLOCK_SIZE)), zero
    for first in range(0, run_lengths.size, BLOCK_SIZE):
        lengths = run_lengths[first : first + BLOCK_SIZE]
        n = lengths.size
        for j in range(n):
            run_location[j], run_precision[j], d_run_location[j], d_run_precision[j] = 0.0, 1.0, 0.0, 0.0
        _add_terms(sums, run_locations, first, n, run_location)
        _multiply_terms(factors, run_precisions, first, n, run_precision)
        for depth in range(lengths[0]):
            while lengths[n - 1] <= depth:
                n -= 1
            group = groups[start : start + n]
            read_rows(state, group, lower, upper, precision)
            for j in range(n):
                lower[j] -= run_location[j]
                upper[j] -= run_location[j]
                precision[j] *= run_precision[j]
            for term in range(locations.shape[0]):
                index = locations[term][start : start + n]
                for j in range(n):
                    location = sums[index[j]]
                    lower[j] -= location
                    upper[j] -= location
            _multiply_terms(factors, precisions, start, n, precision)

            if probit:
                _evaluate_probit_block(upper, lower, precision, ratio, linear, n)
            else:
                _evaluate_logit_block(upper, lower, precision, ratio, linear, buffers, n)
            total += sum_logs(ratio[:n])

            add_to_rows(d_state, group, lower, upper, precision)
            d_location = lower
            for j in range(n):
                d_location[j] = -d_location[j] - upper[j]
                d_run_location[j] += d_location[j]
                d_run_precision[j] += precision[j]
            _scatter_add(d_sums, locations, start, n, d_location)
            _scatter_add(d_factors, precisions, start, n, precision)
            start += n
        _scatter_add(d_sums, run_locations, first, lengths.size, d_run_location)
        _scatter_add(d_factors, run_precisions, first, lengths.size, d_run_precision)

    for g in range(n_groups):  # each of the groups' three values is overwritten with its derivative
        d_stretch = 0.0
        for side in range(2):
            cut = group_cuts[side, g]
            if cut >= 0:
                d_sums[cut] += d_state[g, side] * stretch[g]
                d_stretch += d_state[g, side] * stretch[g] * sums[cut]
        stretch[g], shift[g], group_precision[g] = d_stretch, -d_state[g, 0] - d_state[g, 1], d_state[g, 2]
    _scatter_add(d_factors, group_stretches, zero, n_groups, stretch)
    _scatter_add(d_sums, group_locations, zero, n_groups, shift)
    _scatter_add(d_factors, group_precisions, zero, n_groups, group_precision)
    for j in range(factors.size):
        d_factors[j] /= factors[j]
    for j in range(BLOCK_SIZE):
        total += linear[j]
    return np.asarray(total), d_sums, d_factors
