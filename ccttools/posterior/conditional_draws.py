"""Samples the free variables of a graph, once for each of a fit's draws of its other variables."""

import warnings
from collections.abc import Mapping

import numpy as np
from pytensor.compile import SharedVariable

from ccttools.graph.graph import Graph
from ccttools.inference.backend.density import FixedValues
from ccttools.inference.backend.target import Target
from ccttools.inference.conditional import ConditionalSampler
from ccttools.inference.context import configure_sampling
from ccttools.inference.convergence import compute_rhat_and_ess
from ccttools.posterior.draws import Samples
from ccttools.posterior.metadata import ConvergenceWarning
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.utils.errors import ModelError

MOVE_COUNTS = (2, 6, 20)  # HMC moves per saved draw; the next count is tried if the scores mix slowly
MIN_ESS_PROPORTION, MAX_LAG = 0.15, 3.0


def sample_free_variables(
    conditioned: ConditionedGraph,
    free_graph: Graph,
    known: FixedValues,
    shared_inputs: Mapping[str, SharedVariable],
    samples: Samples,
) -> dict[str, np.ndarray]:
    """Return the variables of `free_graph`, with a row per sample. `shared_inputs` take each sample's values."""
    with configure_sampling():
        target = Target(free_graph, known)
        sampler = ConditionalSampler(target, np.random.default_rng(conditioned.fit.record.seed))
        arrays = {name: target.get_bound_array(shared) for name, shared in shared_inputs.items()}
        for move_count in MOVE_COUNTS:
            streams = [(x, conditioned.iterate_draws(name, samples)) for name, x in arrays.items() if x is not None]

            def load_next_draw(streams: list = streams) -> None:
                for array, stream in streams:
                    array[...] = next(stream)

            values, lag = sampler.sample_values(len(samples), move_count, load_next_draw)
            scores = values[None, :, target.slices[free_graph.design.qualify_name("score")]]
            ess = compute_rhat_and_ess(scores)[1].min()
            if ess >= MIN_ESS_PROPORTION * len(samples) and lag <= MAX_LAG:
                break
        else:
            if not lag <= MAX_LAG:
                raise ModelError("Sampling did not settle for these ratings. Fit them together with the earlier ones.")
            warnings.warn(f"Some of these scores rest on only {ess:.0f} effective draws.", ConvergenceWarning, 5)
    return {name: values[:, indices].reshape(-1, *target.shapes[name]) for name, indices in target.slices.items()}
