"""Scores of subjects or visits without ratings, simulated from the fitted population."""

import numpy as np

from ccttools.design.design import Design
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.prediction import select_samples
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.posterior.rescoring import replace_subject_draws, select_subject_variables
from ccttools.tables.scored import ScoreDraws


def simulate_scores(fit: Posterior, design: Design, positions: dict[str, np.ndarray]) -> ScoreDraws:
    return ScoreDraws.from_samples(fit, design, simulate_subject_samples(fit, design, positions))


def simulate_subject_samples(fit: Posterior, design: Design, positions: dict[str, np.ndarray]) -> Samples:
    """Levels with a fitted index in `positions` keep their draws. The others are resampled for each draw."""
    conditioned = ConditionedGraph(fit, design, positions)
    variables = select_subject_variables(conditioned.graph)
    samples = select_samples(fit, design.count_levels(design.scoring_unit, "item"))
    evaluated = conditioned.evaluate_outputs(
        [variable.value for variable in variables.values()], samples, fit.record.seed
    )
    by_sample = [[value.astype(np.float32) for value in values] for values in evaluated]
    draws = dict(zip(variables, map(np.stack, zip(*by_sample, strict=True)), strict=True))
    return replace_subject_draws(samples, conditioned.graph, draws)
