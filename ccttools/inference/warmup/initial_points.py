"""Initial points of the chains. A mixture may have several modes, so each proposed start is optimized separately."""

import numpy as np

from ccttools.inference.backend.target import Target
from ccttools.inference.warmup.gaussian import Gaussian
from ccttools.inference.warmup.initialization import OPTIMIZATION_STAGES, fit_diagonal_gaussian, set_log_prior_offset
from ccttools.inference.warmup.variational import StageResult, maximize_elbo

STEP_COUNT, LEARNING_RATE, MIN_STEP_SCALE = 80, 0.5, 0.2
# A mode whose ELBO is lower than the best by more than this has negligible mass, and would trap a chain.
MAX_ELBO_GAP = 10.0
# In log density. For a normal posterior, an overdispersed start lies under 1 per coordinate below the centre.
DROP_PER_COORDINATE, BASE_DROP, MAX_HALVINGS = 1.5, 30.0, 8


def find_solutions(
    target: Target, rng: np.random.Generator, stages: tuple = OPTIMIZATION_STAGES
) -> tuple[Gaussian, list[np.ndarray], list[np.ndarray]]:
    """Return the best variational fit, the losses per stage, and the means of all competing modes, best first."""
    block = target.graph.latent
    starts = [] if block is None else block.propose_starts(rng)
    gaussian, losses = fit_diagonal_gaussian(target, rng, stages, starts[0] if starts else None)
    if len(starts) < 2:
        return gaussian, losses, [gaussian.mean]
    solutions = sorted(
        (_optimize_from_start(target, gaussian, start, rng) for start in starts), key=_compute_final_loss
    )
    mode_means = [
        fitted.mean
        for fitted in solutions
        if _compute_final_loss(fitted) <= _compute_final_loss(solutions[0]) + MAX_ELBO_GAP
    ]
    return Gaussian(solutions[0].mean, solutions[0].sd), losses, mode_means


def shrink_initial_offset(target: Target, centre: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return `centre + offset`, after halving `offset` while the log density there is too low for a chain to recover.

    An estimated curvature near zero can displace a log SD by 10 or more.
    """
    min_log_density = target(centre)[0] - DROP_PER_COORDINATE * target.size - BASE_DROP
    for _ in range(MAX_HALVINGS):
        if target(centre + offset)[0] >= min_log_density:
            break
        offset = offset / 2
    return centre + offset


def _optimize_from_start(
    target: Target, gaussian: Gaussian, start: np.ndarray, rng: np.random.Generator
) -> StageResult:
    set_log_prior_offset(target, start)
    with_offset = maximize_elbo(target, gaussian.mean, gaussian.sd, STEP_COUNT, LEARNING_RATE, rng, MIN_STEP_SCALE)
    set_log_prior_offset(target, 0 * start)
    return maximize_elbo(target, with_offset.mean, with_offset.sd, STEP_COUNT, LEARNING_RATE, rng)


def _compute_final_loss(fitted: StageResult) -> float:
    return float(np.nanmean(fitted.loss[STEP_COUNT // 2 :]))
