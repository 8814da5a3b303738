"""Tunes the precision and weighted mean of each whitening to points near the posterior."""

import numpy as np

from ccttools.graph.coordinates import JointWhitening, Whitening
from ccttools.inference.backend.target import Target

# The ratings' proportion of the posterior precision below which a measured precision is mostly noise.
PRECISION_NOISE = 0.05


def retune_whitenings(
    target: Target, points: np.ndarray, sd: np.ndarray, gradients: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Set each whitening so that its coordinates are standard normal, and express `points` and `sd` in them.

    `gradients` at posterior draws serve as a control variate for their mean. Without it, the Monte Carlo error of
    `weighted_mean` grows as the inverse of the population SD, and couples that SD to each of its effects.
    """
    points, sd = points.copy(), sd.copy()
    gradients = np.zeros_like(points) if gradients is None else gradients
    for whitening, *rows in zip(target.whitenings, *map(target.compute_whitening_states, points), strict=True):
        shape, block_slice = whitening.weighted_mean.get_value(borrow=True).shape, target.blocks[whitening.name]
        states = np.stack(rows, axis=1).reshape(-1, len(points), *shape)
        arrays = states, sd[block_slice].reshape(shape), gradients[:, block_slice].reshape(states[0].shape)
        if isinstance(whitening, JointWhitening):
            coordinates, coordinate_sd = _retune_joint(whitening, *arrays)
        else:
            coordinates, coordinate_sd = _retune_elementwise(whitening, *arrays)
        points[:, block_slice], sd[block_slice] = coordinates.reshape(len(points), -1), coordinate_sd.ravel()
    target.bind_shared_values()
    return points, sd


def _retune_elementwise(
    whitening: Whitening, states: np.ndarray, sd: np.ndarray, gradients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    deviation, prior_sd, base, *rest = states
    factor, median_factor = (rest[0], np.median(rest[0], axis=0)) if rest else (1.0, 1.0)
    # In the units of `precision`, which is multiplied by the factor.
    prior_precision = np.median(prior_sd, axis=0) ** -2.0 / median_factor
    old_precision = whitening.precision.get_value()
    effect_sd = sd / np.sqrt(prior_precision + old_precision)
    precision = _smooth_precision(effect_sd**-2.0 - prior_precision, prior_precision, whitening)
    old_scale, scale = ((prior_sd**-2.0 + factor * p) ** -0.5 for p in (old_precision, precision))
    unshifted = deviation / scale + scale * factor * precision * base
    weighted_mean = (unshifted.sum(0) + (gradients * scale / old_scale).sum(0)) / (scale * factor).sum(0)
    whitening.precision.set_value(precision)
    whitening.weighted_mean.set_value(weighted_mean)
    return unshifted - scale * factor * weighted_mean, effect_sd * np.sqrt(prior_precision + precision)


def _retune_joint(
    whitening: JointWhitening, states: np.ndarray, sd: np.ndarray, gradients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    deviation, base, cholesky = states[0], states[1], states[2:, :, 0].swapaxes(0, 1)
    old_precision, identity = whitening.precision.get_value(), np.eye(len(whitening.counts))

    def compute_scale(precision: np.ndarray) -> np.ndarray:
        return cholesky @ np.linalg.cholesky(np.linalg.inv(identity + (cholesky.mT * precision) @ cholesky))

    old_scale = compute_scale(old_precision)
    # The derivative of each coordinate's precision by the relative change of each column's precision.
    slope = np.median(old_scale.mT**2, axis=0) * old_precision
    change = np.linalg.solve(slope.T @ slope + PRECISION_NOISE**2 * identity, slope.T @ (np.mean(sd**-2.0, 0) - 1))
    precision = np.maximum(old_precision * (1 + change), 1e-3 * whitening.counts)
    scale = compute_scale(precision)
    old_from_new = np.linalg.solve(old_scale, scale)
    unshifted = deviation @ np.linalg.inv(scale).mT + (precision * base) @ scale
    # Least squares, since a plain mean of the scales cancels where a correlation changes its sign.
    moments = ((unshifted + gradients @ old_from_new) @ scale.mT).sum(0)
    weighted_mean = np.linalg.solve((scale @ scale.mT).sum(0), moments.T).T
    whitening.precision.set_value(precision)
    whitening.weighted_mean.set_value(np.ascontiguousarray(weighted_mean))
    return unshifted - weighted_mean @ scale, (sd**-2.0 @ np.median(old_from_new**2, axis=0)) ** -0.5


def _smooth_precision(measured: np.ndarray, prior_precision: np.ndarray, whitening: Whitening) -> np.ndarray:
    """Shrink `measured` toward a precision proportional to the rating count. It is noisy where the prior dominates."""
    counts, old = whitening.counts, whitening.precision.get_value()
    if counts.shape != measured.shape:
        weight = old / (old + PRECISION_NOISE * prior_precision.mean(0))
        return np.maximum(old + (measured.mean(0) - old) * weight, 1e-3 * counts)
    total = old.sum() + (measured.sum() - old.sum()) * old.sum() / (old.sum() + PRECISION_NOISE * prior_precision.sum())
    expected = max(total / max(counts.sum(), 1), 1e-3) * counts
    return expected + (np.maximum(measured, 0) - expected) * expected / (expected + 0.3 * prior_precision)
