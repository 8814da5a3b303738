"""The posterior predictive covariance of each unit's points with the totals of its candidate forms."""

import numpy as np
from pytensor.tensor import TensorVariable
from scipy.sparse import csr_array

from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.prediction import evaluate_by_sample
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.studies.suggestion.candidates import NO_RATER, Candidates
from ccttools.studies.suggestion.forms import PlannedForms
from ccttools.tables.points import AVERAGE_RATINGS, compute_item_masks

SAMPLE_COUNT = 400


def compute_covariances(fit: Posterior, candidates: Candidates, forms: PlannedForms) -> np.ndarray:
    """Return a matrix per unit and construct, whose index 0 is the points and 1 + j the total by candidate rater j.

    `forms` are the candidates in row-major order. A total sums the form's ratings of the construct's items.
    """
    average = fit.get_derived_result(AVERAGE_RATINGS)
    chosen = np.linspace(0, average.sizes["sample"] - 1, min(SAMPLE_COUNT, average.sizes["sample"])).astype(int)
    samples = Samples(fit.idata, average["from_chain"].values[chosen], average["from_draw"].values[chosen])
    expected, noise = _predict_totals(fit, forms, samples)

    points = average["points"].values[np.ix_(chosen, candidates.units)]
    unit, slot = np.nonzero(candidates.raters != NO_RATER)
    draws = np.zeros((*points.shape[1:], 1 + candidates.raters.shape[1], len(samples)))
    draws[:, :, 0], draws[unit, :, 1 + slot] = points.transpose(1, 2, 0), expected.transpose(1, 2, 0)
    draws -= draws.mean(-1, keepdims=True)
    covariances = draws @ draws.swapaxes(-1, -2) / len(samples)
    covariances[unit, :, 1 + slot, 1 + slot] += noise
    return covariances


def _predict_totals(fit: Posterior, forms: PlannedForms, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Return the expected totals by sample, form and construct, and the mean of their variance given the sample."""
    ratings, response = fit.ratings, fit.model.response
    item = fit.design.compute_index("item")[forms.source]
    # With each item's highest point as its origin, a rating's moments are linear in its cumulative probabilities.
    points = ratings.points - ratings.points[np.arange(len(ratings.points)), ratings.n_categories - 1, None]
    steps, square_steps = (np.asfortranarray(np.nan_to_num(-np.diff(points**power, axis=1))[item]) for power in (1, 2))

    def build_expressions(conditioned: ConditionedGraph) -> list[TensorVariable]:
        simulated = [response.build_simulated_ratings(conditioned.graph)] if ratings.is_continuous else []
        return [response.cumulative(conditioned.graph), *simulated]

    measures, is_negative = compute_item_masks(fit)
    row, construct = np.nonzero(measures[item])
    shape = (forms.form[-1] + 1, measures.shape[1])
    signs = csr_array(
        (1.0 - 2 * is_negative[item[row], construct], (forms.form[row] * shape[1] + construct, row)),
        (np.prod(shape), item.size),
    )
    totals, variance = np.empty((len(samples), signs.shape[0]), dtype=np.float32), np.zeros(item.size)
    evaluated = evaluate_by_sample(fit, forms.build_rows(ratings), samples, build_expressions)
    for index, (cumulative, *simulated) in enumerate(evaluated):
        mean = np.einsum("rc,rc->r", cumulative, steps)
        totals[index] = signs @ mean
        if simulated:
            variance += ((1 - simulated[0]) * steps[:, 0] - mean) ** 2
        else:
            variance += np.einsum("rc,rc->r", cumulative, square_steps) - mean**2
    return totals.reshape(-1, *shape), (abs(signs) @ variance).reshape(shape) / len(samples)
