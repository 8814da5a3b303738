"""Initial assignments of raters to cultures, from the raw ratings."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from ccttools.design.design import Design

START_COUNT, ITERATION_COUNT = 12, 30
ASSIGNMENT_LOG_ODDS = 1e4  # large enough to dominate the likelihood


def propose_partitions(
    design: Design, cultures: int, unordered: bool, has_mean_truth: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return distinct clusterings of the raters from random starts, as log weights by culture and rater.

    The best comes first, and the labels of the others are matched to it.
    """
    answers = _build_answer_matrix(design, unordered, has_mean_truth)
    solutions = sorted((_cluster_raters(answers, cultures, rng) for _ in range(START_COUNT)), key=lambda pair: -pair[0])
    best, distinct = solutions[0][1], {}
    for _, members in solutions:
        matched = members[:, linear_sum_assignment(-best.T @ members)[1]]
        distinct[matched.tobytes()] = ASSIGNMENT_LOG_ODDS * (matched.T - 1)
    return list(distinct.values())


def _build_answer_matrix(design: Design, unordered: bool, has_mean_truth: bool) -> sparse.csr_array:
    """Return a centred row of answers per rater. If `unordered`, classes are one-hot encoded."""
    assert design.category is not None
    rater, cell = design.compute_index("rater"), design.compute_index(design.qualify_name("cell"))
    values = np.eye(design.scales[-1])[design.category] if unordered else design.category[:, None].astype(float)
    if has_mean_truth:  # what all cultures share would dominate the similarities
        values = values - (np.bincount(cell, values[:, 0])[cell] / np.bincount(cell)[cell])[:, None]
    means = np.stack([np.bincount(rater, column) for column in values.T], axis=1) / np.bincount(rater)[:, None]
    width = values.shape[1]
    columns = cell[:, None] * width + np.arange(width)
    return sparse.csr_array(((values - means[rater]).ravel(), (rater.repeat(width), columns.ravel())))


def _cluster_raters(answers: sparse.csr_array, cultures: int, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Assign each rater to the culture whose other members' answers are most similar. Return fit and memberships."""
    rater_count, present = answers.shape[0], (answers != 0).astype(float)
    squared_norms = answers.power(2).sum(1)[:, None]
    members = np.eye(cultures)[rng.permutation(rater_count) % cultures]
    for _ in range(ITERATION_COUNT):
        totals = answers.T @ members
        products = answers @ totals
        # Exclude the rater's own answers, which would otherwise keep the rater in a small culture.
        length = present @ totals**2 - members * (2 * products - squared_norms)
        similarity = (products - members * squared_norms) / np.sqrt(np.maximum(length, 1e-9))
        is_updated = rng.random(rater_count) < 0.5  # simultaneous updates of all raters could oscillate
        members[is_updated] = np.eye(cultures)[similarity[is_updated].argmax(1)]
    return float((similarity * members).sum()), members
