"""Draws of an outcome that do not depend on the subject's own outcomes.

An outcome informs its subject's scores, and the parameters that subjects share. So the scores are inferred again from
the ratings alone, and each draw of the shared parameters gets the weight 1 / p(outcome | those parameters, ratings).
The scores are integrated out of that weight, whose variance would otherwise be infinite for an informative outcome.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import rewrite_graph, vectorize_graph

from ccttools.design.design import Design
from ccttools.graph.evaluation import build_uncompiled_function, substitute_variables
from ccttools.graph.regression import Regression
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import build_fitted_positions
from ccttools.posterior.importance_resampling import compute_loo_weights, resample_by_weight
from ccttools.posterior.laplace import integrate_likelihood
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.posterior.rescoring import rescore_subjects
from ccttools.utils.errors import ModelError

SAMPLE_COUNT = 500
REPLICATE_COUNT = 5  # independent scores per draw
PAIRS_PER_BLOCK = 100  # covariances per draw that are in memory at once


@dataclass(frozen=True)
class OutcomeDraws:
    """Equally weighted draws of the `expected` outcome and of a `predicted` one, by draw and scoring unit.

    `mean` and the levels' `probabilities` are weighted means by scoring unit, and `effective_draws` the weights' ESS.
    """

    mean: np.ndarray
    expected: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    effective_draws: np.ndarray


def sample_outcome(
    fit: Posterior, name: str, design: Design, positions: dict[str, np.ndarray], observed: np.ndarray, level_count: int
) -> OutcomeDraws:
    """Predict outcome `name` for the scoring units of `design`. `observed` has the fitted value of each, or NaN."""
    draws, seed = Samples.from_idata(fit.idata, SAMPLE_COUNT), fit.record.seed
    # Successive passes over the draws, so that replicates are not neighbours in the Markov chain.
    tiled = Samples(fit.idata, np.tile(draws.chain, REPLICATE_COUNT), np.tile(draws.draw, REPLICATE_COUNT))
    samples = rescore_subjects(fit, design, positions, tiled)
    unrated = replace(design, category=None)
    conditioned = ConditionedGraph(fit, unrated, build_fitted_positions(design), source=design, with_outcomes=True)
    regression = conditioned.graph.regressions[name]

    outputs = [regression.predictor, regression.slope, *regression.auxiliary]
    evaluated = ([np.array(x) for x in values] for values in conditioned.evaluate_outputs(outputs, samples, seed))
    predictor, *parameters = map(np.stack, zip(*evaluated, strict=True))
    mean, deviation = _split_predictor(predictor.reshape(REPLICATE_COUNT, len(draws), -1))
    slope, *auxiliary = (values[: len(draws)] for values in parameters)
    score = samples[design.qualify_name("score")].reshape(*deviation.shape, -1)
    differentiate = _build_derivatives(regression, auxiliary)
    log_likelihood = np.zeros((len(draws), design.count_levels("subject")))
    for units in _iterate_unit_blocks(design, observed):
        log_likelihood[:, design.subject_of_scoring_unit[units[:, 0]]] = integrate_likelihood(
            partial(differentiate, observed[units]), mean[:, units], _estimate_covariance(score[:, :, units], slope)
        )
    if not np.isfinite(log_likelihood).all():
        raise ModelError(f"The likelihood of outcome {name!r} is not finite under some draws.")
    weights = compute_loo_weights(log_likelihood)[:, design.subject_of_scoring_unit]
    effective_draws = (1 / (weights**2).sum(0)).round().astype(int)

    weights = np.tile(weights, (REPLICATE_COUNT, 1)) / REPLICATE_COUNT
    current = pytensor.shared(predictor[0])
    outputs = [regression.build_mean(current), regression.build_distribution(current)]
    if level_count:
        by_level = regression.build_distribution(current[:, None] + np.zeros(level_count))
        outputs.append(pt.exp(pm.logp(by_level, np.arange(level_count), warn_rvs=False)))
    expected, predicted = np.empty((2, *weights.shape))
    probabilities, stream = np.zeros((observed.size, level_count)), conditioned.evaluate_outputs(outputs, samples, seed)
    for k, row in enumerate(np.concatenate(mean + deviation)):
        current.set_value(row)
        expected[k], predicted[k], *level_probabilities = next(stream)
        probabilities += weights[k, :, None] * sum(level_probabilities)
    indices, weighted_mean = resample_by_weight(weights), (weights * expected).sum(0)
    expected, predicted = (np.take_along_axis(values, indices, 0) for values in (expected, predicted))
    return OutcomeDraws(weighted_mean, expected, predicted, probabilities, effective_draws)


def _split_predictor(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split values by replicate, draw and unit into a mean given the draw, and deviations that are independent of it.

    A mean of few replicates varies too much, and deviations from it too little. Both are scaled to their variance
    components, which leaves the total variance unchanged and the replicates' noise out of the weights.
    """
    mean, centre = predictor.mean(0), predictor.mean((0, 1))
    deviation = (predictor - mean) * np.sqrt(REPLICATE_COUNT / (REPLICATE_COUNT - 1))
    noise_proportion = deviation.var((0, 1)) / REPLICATE_COUNT / np.maximum(mean.var(0), np.finfo(float).tiny)
    return centre + (mean - centre) * np.sqrt(np.maximum(1 - noise_proportion, 0)), deviation


def _estimate_covariance(score: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Return, by draw and subject, the covariance of the visits' predictors. That of the scores is pooled over draws.

    `score` is by replicate, draw, subject, visit and construct.
    """
    deviation = np.concatenate(score - score.mean(0, dtype=float))
    pooled = np.einsum("ksvc,kswd->svwcd", deviation, deviation, optimize=True) / (len(deviation) - len(slope))
    return np.einsum("svwcd,kcd->ksvw", pooled, slope[:, :, None] * slope[:, None], optimize=True)


def _iterate_unit_blocks(design: Design, observed: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the scoring units with an outcome, in arrays with a row per subject."""
    units = np.flatnonzero(~np.isnan(observed))
    subjects = design.subject_of_scoring_unit[units]
    counts = np.bincount(subjects)[subjects]
    for count in np.unique(counts):
        rows, row_count = units[counts == count].reshape(-1, count), max(PAIRS_PER_BLOCK // count**2, 1)
        yield from (rows[start : start + row_count] for start in range(0, len(rows), row_count))


def _build_derivatives(regression: Regression, auxiliary: list[np.ndarray]) -> Callable[..., list[np.ndarray]]:
    """Return `Derivatives`, with the outcomes as a first argument. `auxiliary` has the draw as its first axis."""
    value, single, predictor = pt.dmatrix(), pt.dmatrix(), pt.dtensor3()
    distribution = regression.build_distribution(single)
    (pointwise,) = substitute_variables([pm.logp(distribution, value.astype(distribution.dtype), warn_rvs=False)], {})
    batched = {tensor: pt.constant(draws) for tensor, draws in zip(regression.auxiliary, auxiliary, strict=True)}
    pointwise = rewrite_graph(vectorize_graph(pointwise, batched | {single: predictor}), ("canonicalize", "stabilize"))
    gradient = pytensor.grad(pointwise.sum(), predictor)
    outputs = [pointwise, gradient, -pytensor.grad(gradient.sum(), predictor)]
    return build_uncompiled_function([value, predictor], outputs, seed=0)
