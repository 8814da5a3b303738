"""One draw of some variables for each saved draw of the others, by PyMC's Hamiltonian Monte Carlo."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection, RaveledVars

from ccttools.inference.backend.target import Target
from ccttools.inference.warmup.gaussian import WhitenedDensity
from ccttools.inference.warmup.initialization import fit_diagonal_gaussian
from ccttools.inference.warmup.preconditioning import find_slow_directions

WARMUP_TRANSITIONS = 60
# In the tuned coordinates, a quarter of an orbit leads to an independent draw. PyMC rounds the steps down.
PATH_LENGTH = 2.0
LAG_INTERVAL = 10


class ConditionalSampler:
    """Re-evaluates the target at each transition, unlike nutpie, so the fixed values may change between them."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._target = target
        diagonal = fit_diagonal_gaussian(target, rng)[0]
        offsets = rng.standard_normal((1, target.size))
        self._gaussian = diagonal.add_preconditioner(*find_slow_directions(target, diagonal, offsets, rng, steps=40))
        start = {"z": rng.standard_normal(target.size)}
        self._whitened = WhitenedDensity(target, self._gaussian)
        density = SimpleNamespace(
            _pytensor_function=self._whitened, _raveled_inputs=True, _extra_vars_shared={}, dtype="float64"
        )
        with pm.Model(model=None):
            pm.Flat("z", shape=target.size)
            self._step = pm.HamiltonianMC(
                path_length=PATH_LENGTH,
                step_scale=1.5,
                scaling=np.ones(target.size),
                target_accept=0.85,
                logp_dlogp_func=density,
                initial_point=start,
                rng=rng,
            )
        self._point = DictToArrayBijection.map(start)
        self._run_transitions(WARMUP_TRANSITIONS)
        self._step.stop_tuning()

    def sample_values(
        self, draw_count: int, transition_count: int, load_next_draw: Callable[[], None]
    ) -> tuple[np.ndarray, float]:
        """Return the target's values for `draw_count` draws, and their lag. `load_next_draw` sets the fixed values.

        For exact draws, a coordinate times its gradient averages -1 (Stein's identity). The lag is the median over
        draws of the absolute value of that average. It detects a chain that lags behind the saved draws, whose
        variation inflates the ESS.
        """
        values = np.empty((draw_count, self._target.n_values), dtype=np.float32)
        lags = []
        for k, row in enumerate(values):
            load_next_draw()
            self._run_transitions(transition_count)
            row[:] = self._target.compute_values(self._gaussian.transform_point(self._point.data))
            if k % LAG_INTERVAL == 0:
                lags.append(np.mean(self._point.data * self._whitened(self._point.data)[1]))
        return values, float(np.median(np.abs(lags)))

    def _run_transitions(self, transition_count: int) -> None:
        for _ in range(transition_count):
            next_point = self._step.astep(self._point)[0]
            self._point = RaveledVars(
                next_point if isinstance(next_point, np.ndarray) else next_point.data, self._point.point_map_info
            )
