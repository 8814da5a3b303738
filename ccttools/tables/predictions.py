"""The table of predicted ratings, in the original coding."""

from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Rows
from ccttools.data.decoding import decode_categories, list_categories_by_index, list_distinct_categories
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.prediction import evaluate_by_sample, predict_probabilities, select_samples
from ccttools.tables.judged_subjects import read_rows_to_predict
from ccttools.tables.summaries import summarize_draws


def predict_continuous_ratings(fit: Posterior, rows: Rows) -> pd.DataFrame:
    """The mean is exact given the draws. The SD and the interval come from a simulated rating per draw."""
    response, samples = fit.model.response, select_samples(fit, len(rows))
    drawn = evaluate_by_sample(
        fit,
        rows,
        samples,
        lambda conditioned: [
            1 - response.cumulative(conditioned.graph)[:, 0],
            response.build_simulated_ratings(conditioned.graph),
        ],
    )
    values = decode_categories(rows, rows.codes["item"].to_numpy(), np.array(list(drawn)))
    return pd.DataFrame(summarize_draws(values[:, 1], 0.9) | {"mean": values[:, 0].mean(0)})


def predict_ratings(fit: Posterior, source: Any) -> pd.DataFrame:
    rows = read_rows_to_predict(fit, source)
    if rows.is_continuous:
        return predict_continuous_ratings(fit, rows)
    probabilities, item = predict_probabilities(fit, rows), rows.codes["item"].to_numpy()
    scales, columns = list_categories_by_index(rows), list_distinct_categories(rows)
    if len(set(rows.categories.values())) > 1 and not any(isinstance(code, str) for code in columns):
        columns.sort()
    # Positions beyond an item's scale go to a spare column.
    column = np.full((len(scales), probabilities.shape[1]), len(columns))
    for row, scale in zip(column, scales, strict=True):
        row[: len(scale)] = [columns.index(code) for code in scale]
    table = np.zeros((len(rows), len(columns) + 1))
    np.put_along_axis(table, column[item], probabilities, axis=1)
    return pd.DataFrame(table[:, :-1], columns=columns)
