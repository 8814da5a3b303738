"""A fit's extra observed variables and potentials, evaluated at its draws."""

import numpy as np

from ccttools.components.outcomes.outcome import list_outcomes
from ccttools.design.design import Design
from ccttools.graph.expressions import build_evaluator, find_input_variables
from ccttools.graph.extra_factors import EXTRA_FACTORS
from ccttools.graph.likelihood import name_observed_axes
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior


def list_extra_factors(fit: Posterior, *, potentials: bool) -> list[str]:
    factors = fit.record.choices.get(EXTRA_FACTORS, {})
    return [name for name, factor in factors.items() if factor["is_potential"] == potentials]


def evaluate_extra_factors(fit: Posterior, names: list[str], samples: Samples) -> dict[str, np.ndarray]:
    """Return the elementwise log-probabilities, with the sample as the first axis."""
    if not names:
        return {}
    graph = fit.model.build_graph(Design.from_ratings(fit.ratings, fit.record.choices))
    outputs = [graph.likelihoods[name].build_pointwise() for name in names]
    draws = {name: samples[name] for name in find_input_variables(graph, outputs, graph.variables)}
    evaluate = build_evaluator(graph, outputs, draws)
    rows = [evaluate({name: values[k] for name, values in draws.items()}) for k in range(len(samples))]
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def compute_extra_log_likelihood(fit: Posterior, samples: Samples) -> dict[str, tuple]:
    """Return dims and values for the `log_likelihood` group. `samples` must have the same draws in each chain."""
    names = [*list_extra_factors(fit, potentials=False), *(outcome.column for outcome in list_outcomes(fit.model))]
    chain_count = np.unique(samples.chain).size
    return {
        name: (("chain", "draw", *name_observed_axes(name, values.ndim - 1)), np.stack(np.split(values, chain_count)))
        for name, values in evaluate_extra_factors(fit, names, samples).items()
    }
