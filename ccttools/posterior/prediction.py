"""Category probabilities for any rows."""

from collections.abc import Callable, Iterator

import numpy as np
from pytensor.tensor import TensorVariable

from ccttools.data import Rows
from ccttools.likelihood.cumulative import compute_category_probabilities
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.utils.errors import ModelError

# Work is bounded by taking fewer draws where there are many rows.
MAX_ROWS_TIMES_DRAWS, MIN_DRAWS, MAX_DRAWS = 20_000_000, 400, 2000


def select_samples(fit: Posterior, row_count: int) -> Samples:
    return Samples.from_idata(fit.idata, int(np.clip(MAX_ROWS_TIMES_DRAWS // row_count, MIN_DRAWS, MAX_DRAWS)))


def evaluate_by_sample(
    fit: Posterior, rows: Rows, samples: Samples, build_expressions: Callable[[ConditionedGraph], list[TensorVariable]]
) -> Iterator[list[np.ndarray]]:
    """Yield each sample's values for `rows`, without the rows of fitted visits that the graph appends."""
    fit.model.response.require_valid_forecast(fit.design)
    conditioned = ConditionedGraph.from_rows(fit, rows)
    outputs = [expression[: len(rows)] for expression in build_expressions(conditioned)]
    return conditioned.evaluate_outputs(outputs, samples, fit.record.seed)


def predict_probabilities(fit: Posterior, rows: Rows) -> np.ndarray:
    """Return the posterior predictive probabilities by row and category index, after reverse coding."""
    if rows.is_continuous:
        raise ModelError("Continuous ratings have no category probabilities; compare their fits with cct.compare.")
    samples = select_samples(fit, len(rows))
    response = fit.model.response
    drawn = evaluate_by_sample(
        fit,
        rows,
        samples,
        lambda conditioned: [
            response.build_conditional_cumulative(conditioned.graph, conditioned.count_other_ratings())
        ],
    )
    return compute_category_probabilities(np.asarray(sum(values[0] for values in drawn)) / len(samples))
