"""Stochastic gradient ascent on the evidence lower bound, for the mean and scale of each coordinate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numba
import numpy as np

from ccttools.utils.errors import ModelError

type LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]

FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY = 0.8, 0.97


@dataclass(frozen=True)
class StageResult:
    """The average of an optimization stage's later iterates, and the loss (minus the ELBO) at each step."""

    mean: np.ndarray
    sd: np.ndarray
    loss: np.ndarray


def maximize_elbo(
    log_density: LogDensity,
    mean: np.ndarray,
    sd: np.ndarray,
    step_count: int,
    learning_rate: float,
    rng: np.random.Generator,
    min_step_scale: float = 0.0,
    fixed_indices: Sequence[int] = (),
) -> StageResult:
    """Run one stage of Adam, with steps of about `learning_rate * max(sd, min_step_scale)` in each mean.

    Each step uses an antithetic pair of draws, and omits the score term, whose expectation is zero.
    Together these remove all gradient noise where the posterior is normal with independent coordinates.
    """
    start = np.stack([mean, np.log(sd)])
    state = start.copy()
    moments, average = np.zeros((2, *state.shape)), np.zeros_like(state)
    loss, update_count, averaged_count = np.full(step_count, np.nan), 0, 0
    for step in range(step_count):
        noise, scale = rng.standard_normal(mean.size), np.exp(state[1])
        (up, up_gradient), (down, down_gradient) = (log_density(state[0] + s * noise) for s in (scale, -scale))
        if not np.isfinite(up + down + up_gradient.sum() + down_gradient.sum()):
            state[1] -= 0.1
            continue
        loss[step] = -(up + down + noise @ noise + mean.size * np.log(2 * np.pi)) / 2 - state[1].sum()
        update_count += 1
        _apply_adam_step(
            state, moments, up_gradient, down_gradient, noise, scale, update_count, learning_rate, min_step_scale
        )
        state[:, list(fixed_indices)] = start[:, list(fixed_indices)]
        if 2 * step >= step_count:
            average += state
            averaged_count += 1
    if not averaged_count:
        raise ModelError("The model's log-probability is not finite near its starting values; check the priors.")
    return StageResult(average[0] / averaged_count, np.exp(average[1] / averaged_count), loss)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _apply_adam_step(
    state: np.ndarray,
    moments: np.ndarray,
    up_gradient: np.ndarray,
    down_gradient: np.ndarray,
    noise: np.ndarray,
    scale: np.ndarray,
    step: int,
    learning_rate: float,
    min_step_scale: float,
) -> None:
    first_weight, second_weight = (
        (1 - FIRST_MOMENT_DECAY) / (1 - FIRST_MOMENT_DECAY**step),
        (1 - SECOND_MOMENT_DECAY) / (1 - SECOND_MOMENT_DECAY**step),
    )
    for row in range(2):
        value, first, second = state[row], moments[0, row], moments[1, row]
        for j in range(noise.size):
            if row == 0:
                gradient, step_scale = (up_gradient[j] + down_gradient[j]) / 2 * scale[j], max(scale[j], min_step_scale)
            else:
                gradient, step_scale = ((up_gradient[j] - down_gradient[j]) / 2 * scale[j] + noise[j]) * noise[j], 0.3
            first[j] += first_weight * (gradient - first[j])
            second[j] += second_weight * (gradient * gradient - second[j])
            # The 1 turns Adam into unnormalized gradient ascent once a coordinate is within an SD of its optimum.
            value[j] += learning_rate * step_scale * first[j] / np.sqrt(second[j] + 1.0)
