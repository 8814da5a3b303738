"""Arranges ratings into the groups and runs that the kernel iterates over."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ccttools.likelihood.kernel import BLOCK_SIZE

MAX_RUN_LENGTH = 32  # longer runs are split, so that a design with few cells still fills a block
STREAM_COUNT = 16


class Terms(NamedTuple):
    """Indices with a row per term and a column per rating, and which terms depend only on rater and item."""

    rows: np.ndarray
    per_group: np.ndarray


def build_kernel_indices(
    cuts: np.ndarray, stretches: np.ndarray, locations: Terms, precisions: Terms
) -> list[np.ndarray]:
    """Build the index arguments of `compute_log_likelihood_and_gradient`. The first location defines the cells."""
    order, run_representative, lengths = arrange_runs(locations.rows[0], MAX_RUN_LENGTH)
    cell_representative = np.empty(locations.rows[0].max() + 1, dtype=int)
    cell_representative[locations.rows[0]] = np.arange(order.size)

    by_group, by_run, by_rating = [cuts, stretches], [], []
    for rows, per_group in (locations, precisions):
        per_run = (rows == rows[:, cell_representative[locations.rows[0]]]).all(1)
        by_group.append(rows[per_group & ~per_run])
        by_run.append(rows[per_run][:, run_representative])
        by_rating.append(rows[~per_group & ~per_run][:, order])

    keys = pd.DataFrame(np.concatenate(by_group).T)
    groups = keys.groupby(list(keys.columns)).ngroup().to_numpy()
    group_representative = np.unique(groups, return_index=True)[1]
    unsigned = [*(rows[:, group_representative] for rows in by_group[1:]), lengths, *by_run, groups[order], *by_rating]
    return [
        np.ascontiguousarray(cuts[:, group_representative], np.int32),
        *(np.ascontiguousarray(x, np.uint32) for x in unsigned),
    ]


def arrange_runs(cell: np.ndarray, max_length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ratings in the kernel's order, a rating of each run, and the run lengths in descending order.

    Consecutive additions to one address would stall the processor. Runs are therefore taken from interleaved
    streams, and each starts at a different offset among its ratings.
    """
    by_cell = np.argsort(cell, kind="stable")
    within = (np.arange(cell.size) - np.searchsorted(cell[by_cell], cell[by_cell])) % max_length
    starts = np.flatnonzero(within == 0)
    lengths = np.diff(starts, append=cell.size)
    ranking = np.lexsort((np.arange(starts.size) % (-(-starts.size // STREAM_COUNT) | 1), -lengths))
    rank = np.argsort(ranking).repeat(lengths)
    depth = (within + rank) % lengths.repeat(lengths)
    return by_cell[np.lexsort((rank, depth, rank // BLOCK_SIZE))], by_cell[starts[ranking]], lengths[ranking]
