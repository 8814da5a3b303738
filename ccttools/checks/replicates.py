"""Replicates of the fitted ratings under single posterior draws, and their residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from pymc.distributions.distribution import support_point
from scipy.special import ndtri

from ccttools.design.design import Design
from ccttools.graph.evaluation import build_uncompiled_function, substitute_variables
from ccttools.graph.extra_factors import require_forward_sampling
from ccttools.graph.specification import ModelSpecification
from ccttools.posterior.distributions import MIN_PROBABILITY, AnyPredictive, build_predictive
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph


@dataclass(frozen=True)
class CheckDataset:
    """Observed or replicated categories, and their residuals under a predictive distribution."""

    category: np.ndarray
    distribution: AnyPredictive
    rng: np.random.Generator

    @cached_property
    def pearson(self) -> np.ndarray:
        return self.distribution.compute_pearson_residuals(self.category)

    @cached_property
    def quantile(self) -> np.ndarray:
        """Randomised quantile residuals (Dunn and Smyth 1996): standard normal under the true model."""
        below, at_or_below = self.distribution.compute_cdf_bounds(self.category)
        return ndtri(
            np.clip(below + (at_or_below - below) * self.rng.random(below.size), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        )


class PredictiveEvaluator:
    """Predictive distributions for the fitted rows.

    `high_dimensional_names` lists the variables with a value per cell or form, such as residuals and halo.
    """

    def __init__(self, fit: Posterior) -> None:
        self.fit, self._fitted = fit, ConditionedGraph.from_fitted_rows(fit)
        self.graph = self._fitted.graph
        # Each predictive distribution already draws the latent classes from their posterior.
        self.high_dimensional_names = [
            name
            for name, variable in self.graph.variables.items()
            if variable.used_in_prediction and variable.is_high_dimensional and not variable.is_latent_class
        ]
        self._build_predictive = partial(build_predictive, fit.model, fit.design)

    def iterate_fitted(self, samples: Samples) -> Iterator[AnyPredictive]:
        output = self.fit.model.response.forecast(self.graph)
        for sample, (values,) in enumerate(self._fitted.evaluate_outputs([output], samples, seed=0)):
            yield self._build_predictive(values, sample)

    def iterate_resampled(self, samples: Samples, seed: int) -> Iterator[tuple[AnyPredictive, AnyPredictive]]:
        """Yield pairs of distributions: with the high-dimensional variables resampled, and at their support points."""
        conditioned = ConditionedGraph.from_fitted_rows(self.fit, self.high_dimensional_names)
        resampled_output = self.fit.model.response.forecast(conditioned.graph)
        variables = [conditioned.graph.variables[name].value for name in self.high_dimensional_names]
        # A support point may depend on its variable's shape, so a copy avoids a cyclic substitution.
        free = [rv for rv in variables if rv in conditioned.graph.model.free_RVs]
        centres = {rv: support_point(rv.owner.clone().outputs[rv.index]) for rv in free}
        outputs = [resampled_output, *substitute_variables([resampled_output], centres)]
        for sample, (resampled, central) in enumerate(conditioned.evaluate_outputs(outputs, samples, seed)):
            yield self._build_predictive(resampled, sample), self._build_predictive(central, sample)


def sample_prior_replicates(model: ModelSpecification, design: Design, draws: int, seed: int) -> Iterator[np.ndarray]:
    """Yield `draws` arrays of categories from the prior predictive distribution."""
    graph = model.build_graph(design)
    require_forward_sampling(graph, graph.model.free_RVs)
    values = model.response.forecast(graph)
    rng = np.random.default_rng(seed)
    sample_values = build_uncompiled_function([], values, int(rng.integers(2**31)))
    for _ in range(draws):
        yield build_predictive(model, design, sample_values()).sample_replicate(rng)
