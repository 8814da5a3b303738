"""NUTS that goes on until it has converged, and no longer."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ccttools.graph.component import Draws
from ccttools.inference.backend.target import Target
from ccttools.inference.chains import Chains
from ccttools.inference.convergence import Convergence, assess
from ccttools.inference.options import Options
from ccttools.inference.recorder import Recorder
from ccttools.inference.segmented_chains import Relay
from ccttools.inference.warmup.gaussian import Gaussian
from ccttools.inference.warmup.initial_points import find_solutions, within_reach
from ccttools.inference.warmup.initialization import learn_from_draws
from ccttools.inference.warmup.preconditioning import slow_directions

SCOUTING_TUNE, SCOUTING_DRAWS = 30, 80  # per chain; over all chains
# Chains start this many of the pilot's SDs from its mean, so that R-hat has something to detect.
OVERDISPERSION = 1.3
TUNE = 100  # short, because the posterior's place and shape are known by then
FIRST_LOOK, MOST_DRAWS = 1000, 40_000  # over all chains
TARGET_ACCEPTS = (0.8, 0.92, 0.97, 0.99)


@dataclass(frozen=True)
class Sample:
    """Draws by name. Those per cell or form are there for every `stride`-th draw."""

    draws: Draws
    stride: int
    statistics: dict[str, np.ndarray]
    convergence: Convergence | None
    settings: dict[str, float | str | bool]
    loss: np.ndarray | None = None


def sample(
    target: Target,
    align: Callable[[Draws], None],
    rng: np.random.Generator,
    options: Options,
    cores: int | None,
    progress: bool,
) -> Sample:
    """With no `draws`, a divergence restarts the chains with smaller steps."""
    draws, chains = options.draws, options.chains
    first = draws or max(FIRST_LOOK // chains, 100)
    recorder = Recorder(target, chains, first, draws or max(MOST_DRAWS // chains, first))
    accepts = [options.target_accept or TARGET_ACCEPTS[0]]
    accepts += [] if draws else [accept for accept in TARGET_ACCEPTS if accept > accepts[0]]
    monitored = target.graph.monitored
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()

    cores = cores or _cores()

    with Progress(*columns, console=Console(stderr=True), disable=not progress) as bar:
        task = bar.add_task("Finding the posterior", total=None)
        gaussian, starts = _scout(target, rng, chains, cores)
        discarded_divergences = 0
        for attempt, accept in enumerate(accepts):
            warm_up, n = options.tune or TUNE * (1 + attempt), first
            recorder.restart()
            launch = partial(Chains, target, gaussian, rng, warm_up, cores, accept)
            with Relay(launch, starts, recorder.record, recorder.most) as running:
                while True:
                    bar.update(task, description=f"Sampling at target_accept {accept}", total=chains * (warm_up + n))
                    recorder.make_room(n)
                    running.advance(n, lambda done: bar.update(task, completed=done))
                    statistics, kept = running.statistics(), recorder.draws(n)
                    divergences = int(statistics["diverging"].sum())
                    if divergences and accept != accepts[-1]:
                        discarded_divergences += divergences
                        break
                    align(kept)
                    last = n == recorder.most
                    verdict = assess(
                        {name: kept[name] for name in monitored},
                        divergences,
                        statistics=statistics,
                        discarded_divergences=discarded_divergences,
                        stop_early=not last,
                    )
                    if last or (shortfall := verdict.draw_shortfall) <= 1:
                        settings: dict[str, float | str | bool] = {"tune": warm_up, "target_accept": accept}
                        return Sample(kept, recorder.stride, statistics, verdict, settings)
                    n = min(int(n * np.clip(shortfall, 1.12, 1.5)), recorder.most)
    raise AssertionError("The last attempt always returns.")


def _scout(target: Target, rng: np.random.Generator, chains: int, cores: int) -> tuple[Gaussian, np.ndarray]:
    """The posterior's shape and a start for each chain. Short chains correct the pilot, which is too narrow."""
    gaussian, _, centres = find_solutions(target, rng)
    noise = rng.standard_normal((1 + chains, target.size))
    gaussian = gaussian.stretched(*slow_directions(target, gaussian, noise[:1], rng, steps=40))
    offsets = [gaussian.position(OVERDISPERSION * z) - gaussian.mean for z in noise[1:]]
    starts = np.array([within_reach(target, centre, offset) for centre, offset in zip(cycle(centres), offsets)])
    n = max(SCOUTING_DRAWS // chains, 5)
    points = np.empty((chains, n, target.size))

    def record(chain: int, draw: int, x: np.ndarray) -> None:
        points[chain, draw] = x

    with Chains(target, gaussian, rng, SCOUTING_TUNE, cores, TARGET_ACCEPTS[0], starts, record, n) as running:
        running.advance(n, lambda done: None)
    gaussian, points = learn_from_draws(target, points.reshape(-1, target.size), rng)
    return gaussian, points[n - 1 :: n]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
