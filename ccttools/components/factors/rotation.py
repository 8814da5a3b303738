"""Rotation of loadings to simple structure, for many draws at once.

A rotation is a matrix whose columns have length 1. Uncorrelated scores are multiplied by it, and their
loadings by its inverse transposed, which leaves their product unchanged.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import ortho_group

START_COUNT, MAX_STEP_COUNT = 20, 1000
# Gradient norms at which to stop. For a draw, the error is then far below the posterior SD.
REFERENCE_TOLERANCE, DRAW_TOLERANCE = 1e-8, 1e-4


def rotate_loadings(loading: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    return loading @ np.linalg.inv(rotation).mT


def compute_leading_eigenvectors(covariance: np.ndarray, factor_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading `factor_count` eigenvectors of `covariance`, and the square roots of their eigenvalues."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors[:, ::-1][:, :factor_count], np.sqrt(np.maximum(values[::-1][:factor_count], 0))


def find_primary_factors(loading: np.ndarray) -> np.ndarray:
    """Return for each item the index of the factor with its largest absolute loading."""
    return np.abs(loading).argmax(1)


def find_simplest_rotation(loading: np.ndarray, oblique: bool) -> np.ndarray:
    """Return the rotation with the lowest complexity over `START_COUNT` random starts.

    Factors are ordered by their first salient item, and signed so that their primary loadings have a positive sum.
    """
    item_count, factor_count = loading.shape
    starts = ortho_group.rvs(factor_count, START_COUNT, random_state=0)
    rotations, complexity = _minimize_complexity(
        np.broadcast_to(loading, (START_COUNT, *loading.shape)), starts, oblique, REFERENCE_TOLERANCE
    )
    rotation = rotations[complexity.argmin()]
    pattern = rotate_loadings(loading, rotation)
    is_primary = find_primary_factors(pattern)[:, None] == np.arange(factor_count)
    signs = np.where(np.where(is_primary.any(0), (pattern * is_primary).sum(0), pattern.sum(0)) < 0, -1, 1)
    is_salient = is_primary & (np.abs(pattern) >= np.abs(pattern).max(0) / 2)
    first = np.where(is_salient.any(0), is_salient.argmax(0), item_count)
    return (rotation * signs)[:, np.argsort(first, kind="stable")]


def find_matched_rotations(draws: np.ndarray, oblique: bool) -> np.ndarray:
    """Return the simplest rotation of each draw of uncorrelated factors, matched across draws in order and sign.

    A single rotation for all draws would understate the uncertainty of the simple structure and the correlations.
    """
    # loading @ loading.T is rotation-invariant, so it can be averaged over draws.
    axes, lengths = compute_leading_eigenvectors(
        np.tensordot(draws, draws, ([0, 2], [0, 2])) / len(draws), draws.shape[2]
    )
    reference = axes * lengths
    reference_rotation = find_simplest_rotation(reference, oblique)
    left, _, right = np.linalg.svd(draws.mT @ reference)
    rotations = _minimize_complexity(draws, left @ right @ reference_rotation, oblique, DRAW_TOLERANCE)[0]
    for rotation, similarity in zip(
        rotations, rotate_loadings(reference, reference_rotation).T @ rotate_loadings(draws, rotations), strict=True
    ):
        match = linear_sum_assignment(np.abs(similarity), maximize=True)
        rotation[:] = rotation[:, match[1]] * np.where(similarity[match] < 0, -1, 1)
    return rotations


def _minimize_complexity(
    loading: np.ndarray, start: np.ndarray, oblique: bool, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Run projected gradient descent, with a step size per draw. Return the rotations and their complexity."""
    # Without normalization, items with large communality dominate; with unit rows, noisy items get full weight.
    communality = (loading**2).sum(2, keepdims=True)
    loading = loading / np.sqrt(communality + communality.mean(1, keepdims=True) + 1e-300)
    rotation, step = start.copy(), np.ones(len(start))
    value, gradient = _compute_complexity(loading, rotation, oblique)
    for _ in range(MAX_STEP_COUNT):
        squared_norm = (gradient**2).sum((1, 2))
        if not (active := np.flatnonzero((squared_norm > tolerance**2) & (step > 1e-9))).size:
            break
        trial = _project_to_rotation(rotation[active] - step[active, None, None] * gradient[active], oblique)
        trial_value, trial_gradient = _compute_complexity(loading[active], trial, oblique)
        is_accepted = value[active] - trial_value > 0.25 * step[active] * squared_norm[active]
        accepted = active[is_accepted]
        rotation[accepted], value[accepted], gradient[accepted] = (
            trial[is_accepted],
            trial_value[is_accepted],
            trial_gradient[is_accepted],
        )
        step[active] *= np.where(is_accepted, 1.5, 0.4)
    return rotation, value


def _compute_complexity(loading: np.ndarray, rotation: np.ndarray, oblique: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the Crawford-Ferguson criterion (quartimin if `oblique`, else varimax) and its projected gradient."""
    item_count, factor_count = loading.shape[1:]
    inverse = np.linalg.inv(rotation)
    pattern = loading @ inverse.mT
    squares = pattern**2
    other_squares = squares @ (1 - np.eye(factor_count))
    if not oblique:
        other_squares += (squares.sum(1, keepdims=True) - squares - other_squares) / item_count
    other_squares *= factor_count / item_count  # so that one tolerance suits all sizes
    gradient = -(pattern.mT @ (pattern * other_squares) @ inverse).mT
    projection = rotation.mT @ gradient
    gradient -= rotation @ (projection * np.eye(factor_count) if oblique else (projection + projection.mT) / 2)
    return np.einsum("nik,nik->n", squares, other_squares) / 4, gradient


def _project_to_rotation(matrix: np.ndarray, oblique: bool) -> np.ndarray:
    if oblique:
        return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    left, _, right = np.linalg.svd(matrix)
    return left @ right
