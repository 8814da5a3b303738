"""Finds slow directions: those in which many coordinates are correlated, so that a sampler mixes slowly.

Examples are a shift of all scores against all intercepts, or a scaling of the scores against the loadings. They are
the eigenvectors of the expected Hessian with the lowest curvature.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ccttools.inference.backend.target import Target
from ccttools.inference.warmup.gaussian import Gaussian, WhitenedDensity

LANCZOS_STEPS, MAX_RANK = 120, 16
MAX_SLOW_CURVATURE = 0.3  # relative to the curvature of 1 along each coordinate


def find_slow_directions(
    target: Target,
    gaussian: Gaussian,
    offsets: np.ndarray,
    rng: np.random.Generator,
    steps: int = LANCZOS_STEPS,
    rank: int = MAX_RANK,
    max_curvature: float = MAX_SLOW_CURVATURE,
) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal directions and their curvatures, after at most `steps` Lanczos steps, converged or not."""
    apply_curvature = build_curvature_operator(target, gaussian, offsets)
    steps = min(steps, target.size)
    basis, diagonal, off_diagonal = np.zeros((steps + 1, target.size)), [], []
    # Slow directions load on the few parameters that many ratings share, so the start vector weights those more.
    for block_slice in target.blocks.values():
        block_size = block_slice.stop - block_slice.start
        basis[0, block_slice] = (1 + rng.standard_normal(block_size)) / np.sqrt(max(block_size, 1))
    basis[0] /= np.linalg.norm(basis[0])
    for k in range(steps):
        image = apply_curvature(basis[k])
        if not np.isfinite(image).all():
            return basis[:0], np.empty(0)
        diagonal.append(basis[k] @ image)
        for _ in range(2):
            image -= (basis[: k + 1] @ image) @ basis[: k + 1]
        off_diagonal.append(np.linalg.norm(image))
        if off_diagonal[-1] < 1e-6:
            break
        basis[k + 1] = image / off_diagonal[-1]
    values, vectors = eigh_tridiagonal(np.array(diagonal), np.array(off_diagonal[:-1]))
    slow = np.flatnonzero(values < max_curvature)[:rank]
    return vectors[:, slow].T @ basis[: len(diagonal)], values[slow]


def build_curvature_operator(
    target: Target, gaussian: Gaussian, offsets: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Build minus the Hessian, in units of the SDs of the diagonal `gaussian`, as a linear map.

    It is averaged over the antithetic points at plus and minus `offsets` SDs from the mean, which cancels most noise.
    """
    density, points, step = WhitenedDensity(target, gaussian), [*offsets, *-offsets], 1e-4
    gradients = [density(point)[1] for point in points]

    def apply_curvature(vector: np.ndarray) -> np.ndarray:
        changes = [
            gradient - density(point + step * vector)[1] for point, gradient in zip(points, gradients, strict=True)
        ]
        return np.mean(changes, axis=0) / step

    return apply_curvature
