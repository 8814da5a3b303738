"""Estimates the posterior's location and scale before sampling, and tunes the coordinates to them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pymc as pm

from ccttools.graph.variable import Kind
from ccttools.inference.backend.target import Target
from ccttools.inference.warmup.gaussian import Gaussian, WhitenedDensity
from ccttools.inference.warmup.preconditioning import find_slow_directions
from ccttools.inference.warmup.scale_coupling import MIN_GROUP_SIZE, ScaleCoupling
from ccttools.inference.warmup.softplus import MAX_COORDINATE_SD, Softplus
from ccttools.inference.warmup.variational import LogDensity, maximize_elbo
from ccttools.inference.warmup.whitening import retune_whitenings

# (step_count, learning_rate, min_step_scale) per stage. The step size decreases in later stages.
OPTIMIZATION_STAGES = ((60, 0.5, 0.2), (50, 0.5, 0.1), (50, 0.5, 0.05), (80, 0.4, 0.0))
# While the other variables are far from their optimum, a population SD would collapse to 0 and a correlation to 1.
# By kind, the number of stages for which such variables are fixed at their initial values.
FIXED_STAGE_COUNTS = {Kind.SD: 1, Kind.CORRELATION_FACTOR: 2}
OFFSET_STAGE_COUNT = 2  # stages in which the log-prior offset keeps a mixture's latent classes at their start
HESSIAN_PAIRS, CENSORED_HESSIAN_PAIRS = 1, 8  # with censored cells, the curvature varies between draws
# Overestimating the SD along a few directions does not reduce the step size, and speeds up mixing along them.
SD_INFLATION = 2.0


def fit_diagonal_gaussian(
    target: Target, rng: np.random.Generator, stages: tuple = OPTIMIZATION_STAGES, start: np.ndarray | None = None
) -> tuple[Gaussian, list[np.ndarray]]:
    """Fit independent normals by variational inference, and return them and the losses per stage."""
    stage_counts = {name: FIXED_STAGE_COUNTS.get(v.kind, 0) for name, v in target.graph.variables.items()}
    mean, sd, losses = target.start, np.full(target.size, 0.1), []
    for stage, (step_count, learning_rate, min_step_scale) in enumerate(stages):
        if start is not None:
            set_log_prior_offset(target, start * (stage < OFFSET_STAGE_COUNT))
        blocks = [block_slice for name, block_slice in target.blocks.items() if stage < stage_counts.get(name, 0)]
        fixed_indices = [k for block_slice in blocks for k in range(block_slice.start, block_slice.stop)]
        fitted = maximize_elbo(target, mean, sd, step_count, learning_rate, rng, min_step_scale, fixed_indices)
        (mean,), sd = retune_whitenings(target, fitted.mean[None], fitted.sd)
        losses.append(fitted.loss)
    return Gaussian(mean, sd), losses


def set_log_prior_offset(target: Target, log_weights: np.ndarray) -> None:
    """Add `log_weights` to the log prior of the latent classes. Zero weights leave the posterior unchanged."""
    assert target.graph.latent is not None
    target.graph.latent.log_prior_offset.set_value(log_weights)
    target.bind_shared_values()


def tune_from_draws(target: Target, points: np.ndarray, rng: np.random.Generator) -> tuple[Gaussian, np.ndarray]:
    """Return a normal approximation from the posterior draws `points`, and those draws in the retuned coordinates."""

    def compute_gradients(log_density: LogDensity = target) -> np.ndarray:
        return np.array([log_density(point)[1] for point in points])

    def estimate_sd() -> np.ndarray:
        # For a normal, the sampling errors of the two SDs cancel, for any number of draws.
        return np.sqrt(_compute_sd(points) / _compute_sd(gradients))

    for _ in range(2):  # a parent's precision depends on how its children are whitened
        gradients = compute_gradients()
        points = retune_whitenings(target, points, estimate_sd(), gradients)[0]
    gradients, starts = compute_gradients(), points
    softplus = Softplus.from_draws(points, gradients, _find_sd_coordinates(target))
    points = softplus.apply_inverse(points)
    identity = Gaussian(np.zeros(target.size), np.ones(target.size), softplus=softplus)
    groups = [block for w in target.whitenings if (block := target.blocks[w.name]).stop - block.start >= MIN_GROUP_SIZE]
    controls = _find_coordinates(target, lambda name: target.graph.coordinates.blocks[name].start.size < MIN_GROUP_SIZE)
    coupling = ScaleCoupling.from_draws(WhitenedDensity(target, identity), points, estimate_sd(), groups, controls, rng)
    points = np.array([coupling.apply_transform(point, power=-1) for point in points])
    gradients = compute_gradients(WhitenedDensity(target, replace(identity, coupling=coupling)))
    sd = 1 / _compute_sd(gradients)
    sd[softplus.indices] = np.minimum(sd[softplus.indices], MAX_COORDINATE_SD)
    ratio_sd = estimate_sd()
    for block_slice in (target.blocks[whitening.name] for whitening in target.whitenings):
        sd[block_slice] = ratio_sd[block_slice]
    diagonal = Gaussian(points.mean(0), sd, softplus=softplus, coupling=coupling)
    pair_count = CENSORED_HESSIAN_PAIRS if target.graph.coordinates.has_truncation else HESSIAN_PAIRS
    offsets = (points[rng.choice(len(points), pair_count, replace=False)] - diagonal.mean) / sd
    directions, _ = find_slow_directions(target, diagonal, offsets, rng)
    # A small sample underestimates the SD along a slow direction, and so does the curvature with censored cells.
    direction_sd = np.maximum(
        _compute_sd((points / sd) @ directions.T), 1 / _compute_sd((gradients * sd) @ directions.T)
    )
    return diagonal.add_preconditioner(directions, (SD_INFLATION * direction_sd) ** -2.0), starts


def _find_sd_coordinates(target: Target) -> np.ndarray:
    """Return the indices of the log-scale coordinates whose prior has a mode at zero and a light tail."""
    model = target.graph.model
    return _find_coordinates(target, lambda name: isinstance(model[name].owner.op, pm.HalfNormal | pm.Exponential))


def _find_coordinates(target: Target, is_selected: Callable[[str], bool]) -> np.ndarray:
    index = np.arange(target.size)
    return np.concatenate([index[:0], *(index[block] for name, block in target.blocks.items() if is_selected(name))])


def _compute_sd(values: np.ndarray) -> np.ndarray:
    return np.maximum(values.std(0), 1e-12)
