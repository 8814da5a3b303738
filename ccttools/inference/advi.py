"""Variational inference with a normal family, in the same tuned coordinates as NUTS."""

from collections.abc import Callable

import numpy as np

from ccttools.graph.component import Draws
from ccttools.inference.backend.target import Target
from ccttools.inference.nuts import Sample
from ccttools.inference.options import Options
from ccttools.inference.recorder import Recorder
from ccttools.inference.warmup.gaussian import Gaussian, WhitenedDensity
from ccttools.inference.warmup.initial_points import find_solutions
from ccttools.inference.warmup.initialization import OPTIMIZATION_STAGES
from ccttools.inference.warmup.preconditioning import build_curvature_operator, find_slow_directions
from ccttools.inference.warmup.variational import StageResult, maximize_elbo
from ccttools.utils.errors import ModelError, require_choice

FAMILIES = ("lowrank", "meanfield", "fullrank")
DEFAULT_DRAWS = 1000
STEPS_PER_STAGE, MAX_STAGES, LEARNING_RATE = 100, 30, 0.4
MEAN_TOLERANCE = 0.25  # the maximum change of a mean between two stages, in SDs
MAX_FULL_RANK_SIZE = 6000


def run_advi(target: Target, align: Callable[[Draws], None], rng: np.random.Generator, options: Options) -> Sample:
    family, draws = options.family or FAMILIES[0], options.draws or DEFAULT_DRAWS
    require_choice("family", family, FAMILIES)
    if family == "fullrank" and target.size > MAX_FULL_RANK_SIZE:
        raise ModelError(
            f"Full-rank ADVI takes at most {MAX_FULL_RANK_SIZE} parameters, and this model has {target.size}. "
            "Use family='lowrank', or NUTS."
        )
    recorder = Recorder(target, 1, draws, draws)
    recorder.reserve_draws(draws)
    gaussian, losses, _ = find_solutions(target, rng, (*OPTIMIZATION_STAGES[:-1], *OPTIMIZATION_STAGES[-2:]))
    offsets = rng.standard_normal((2, target.size))
    if family == "lowrank":
        gaussian = gaussian.add_preconditioner(
            *find_slow_directions(target, gaussian, offsets, rng, 200, rank=60, max_curvature=0.7)
        )
    elif family == "fullrank":
        gaussian = _add_full_rank_preconditioner(target, gaussian, offsets)
    fitted, has_converged = _optimize_until_converged(target, gaussian, rng, losses)
    # On a curved ridge the optimum underestimates the posterior SD more than the curvature at its centre does.
    sd = fitted.sd if family == "meanfield" else np.maximum(fitted.sd, 1)
    for draw in range(draws):
        recorder.record_draw(0, draw, gaussian.transform_point(fitted.mean + sd * rng.standard_normal(target.size)))
    recorded = recorder.get_draws(draws)
    align(recorded)
    return Sample(
        recorded, recorder.stride, {}, None, {"family": family, "settled": has_converged}, np.concatenate(losses)
    )


def _add_full_rank_preconditioner(target: Target, gaussian: Gaussian, offsets: np.ndarray) -> Gaussian:
    """Precondition `gaussian` with minus the expected Hessian, which is the optimal full-rank precision matrix."""
    apply_curvature = build_curvature_operator(target, gaussian, offsets)
    hessian = np.array([apply_curvature(unit) for unit in np.eye(target.size)])
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return gaussian.add_preconditioner(vectors.T, values)


def _optimize_until_converged(
    target: Target, gaussian: Gaussian, rng: np.random.Generator, losses: list[np.ndarray]
) -> tuple[StageResult, bool]:
    """Optimize a mean and a scale along each axis of `gaussian`, and return them and whether the means converged."""
    whitened, log_determinant = WhitenedDensity(target, gaussian), gaussian.log_determinant

    def evaluate_density(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = whitened(z)
        return value + log_determinant, gradient

    fitted, learning_rate = StageResult(np.zeros(target.size), np.ones(target.size), np.empty(0)), LEARNING_RATE
    for _ in range(MAX_STAGES):
        previous, fitted = (
            fitted,
            maximize_elbo(evaluate_density, fitted.mean, fitted.sd, STEPS_PER_STAGE, learning_rate, rng),
        )
        losses.append(fitted.loss)
        if np.abs((fitted.mean - previous.mean) / fitted.sd).max() < MEAN_TOLERANCE:
            return fitted, True
        if previous.loss.size and np.nanmean(fitted.loss) >= np.nanmean(previous.loss):
            learning_rate *= 0.6  # the remaining change is gradient noise
    return fitted, False
