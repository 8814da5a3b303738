"""Integrates a log-concave likelihood over normal linear predictors, by Laplace's method."""

from collections.abc import Callable

import numpy as np

MAX_STEPS, MAX_HALVINGS, TOLERANCE = 50, 30, 1e-3

# Maps predictors to their elementwise log-likelihood, its derivative, and minus its second derivative.
type Derivatives = Callable[[np.ndarray], list[np.ndarray]]


def integrate_likelihood(differentiate: Derivatives, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the log marginal likelihood of each vector along the last axis of `mean`. It is exact for a normal one."""

    def evaluate_objective(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The predictor is `mean + covariance @ weights`, so `covariance` may be singular."""
        offset = np.matvec(covariance, weights)
        with np.errstate(all="ignore"):
            log_likelihood, gradient, curvature = differentiate(mean + offset)
            system = np.eye(mean.shape[-1]) + curvature[..., None] * covariance
            return (log_likelihood - weights * offset / 2).sum(-1), gradient - weights, system

    weights = np.zeros_like(mean)
    objective, residual, system = evaluate_objective(weights)
    for _ in range(MAX_STEPS):
        step, previous = np.linalg.solve(system, residual[..., None])[..., 0], objective
        for _ in range(MAX_HALVINGS):
            objective, residual, system = evaluate_objective(weights + step)
            if (is_accepted := objective >= previous - TOLERANCE).all():
                break
            step = np.where(is_accepted[..., None], step, step / 2)
        weights = weights + step
        if (np.abs(objective - previous) < TOLERANCE).all():
            break
    return objective - np.linalg.slogdet(system)[1] / 2
