"""Greedy selection of forms. After each choice, the unit's covariances are conditioned on that form's total."""

import numpy as np

from ccttools.studies.suggestion.candidates import NO_RATER, Candidates
from ccttools.studies.suggestion.losses import MIN_VARIANCE, Loss


def select_forms(
    candidates: Candidates, covariances: np.ndarray, loss: Loss, count: int, max_workload: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices in `candidates.raters` of `count` forms, and each one's gain given the earlier ones.

    `covariances` is modified. A rater exceeds `max_workload` only when no other rater has a candidate left.
    """
    variance = np.maximum(covariances[:, :, 0, :1], MIN_VARIANCE)
    is_open = candidates.raters != NO_RATER

    def compute_gains(rows: slice) -> np.ndarray:
        matrices, units = covariances[rows], candidates.units[rows]
        explained = 1 - matrices[:, :, 0, :1] / variance[rows]
        reduction = matrices[:, :, 0, 1:] ** 2 / np.maximum(matrices.diagonal(0, 2, 3)[:, :, 1:], MIN_VARIANCE)
        return np.maximum(loss(units, explained) - loss(units, explained + reduction / variance[rows]), 0).sum(1)

    gains, workloads = compute_gains(slice(None)), np.zeros(candidates.raters.max() + 1, dtype=int)
    is_allowed, chosen, chosen_gains = is_open.copy(), [], []
    priority = np.where(is_allowed, gains, -1)
    for index in range(count):
        row, slot = (index, 0) if index < candidates.joining_count else divmod(int(priority.argmax()), gains.shape[1])
        while index >= candidates.joining_count and priority[row, slot] < 0:
            max_workload += 1
            is_allowed = is_open & (workloads[candidates.raters] < max_workload)
            priority = np.where(is_allowed, gains, -1)
            row, slot = divmod(int(priority.argmax()), gains.shape[1])
        chosen.append(row * gains.shape[1] + slot)
        chosen_gains.append(gains[row, slot])

        column = covariances[row, :, 1 + slot].copy()
        scaled = column / np.maximum(column[:, 1 + slot, None], MIN_VARIANCE)
        covariances[row] -= column[:, :, None] * scaled[:, None, :]
        gains[row] = compute_gains(slice(row, row + 1))[0]
        is_open[row, slot] = is_allowed[row, slot] = False
        priority[row] = np.where(is_allowed[row], gains[row], -1)
        workloads[rater := candidates.raters[row, slot]] += 1
        if workloads[rater] >= max_workload:
            is_busy = candidates.raters == rater
            is_allowed[is_busy], priority[is_busy] = False, -1
    return np.array(chosen), np.array(chosen_gains)
