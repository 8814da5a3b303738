"""Scoring rules for predictions of ordinal ratings, with standard errors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

# 1 where lower is better.
SCORES = {"log_loss": 1, "rps": 1, "accuracy": -1}


def score_ratings(probabilities: np.ndarray, category: np.ndarray, n_categories: np.ndarray) -> pd.DataFrame:
    """Return each rating's scores. The ranked probability score is a mean over thresholds, so it lies in [0, 1]."""
    probability = probabilities[np.arange(category.size), category]
    observed_cdf = np.arange(probabilities.shape[1]) >= category[:, None]
    return pd.DataFrame(
        {
            "probability": probability,
            "log_loss": -np.log(np.maximum(probability, np.finfo(float).eps)),
            "rps": ((probabilities.cumsum(1) - observed_cdf) ** 2).sum(1) / (n_categories - 1),
            "accuracy": (probabilities.argmax(1) == category).astype(float),
        }
    )


def summarize_scores(scores: Mapping[str, pd.DataFrame], units: np.ndarray) -> pd.DataFrame:
    """A row per method. `_diff` is its score minus that of the method that is best on the same score."""
    columns = {}
    for score, sign in SCORES.items():
        values = pd.DataFrame({method: table[score] for method, table in scores.items()})
        best = (sign * values.mean()).fillna(np.inf).idxmin()
        for name, table in {score: values, f"{score}_diff": values.sub(values[best], axis=0)}.items():
            columns[name], columns[f"{name}_se"] = table.mean(), _compute_clustered_se(table, units)
    return pd.DataFrame(columns).sort_values(["log_loss", "rps"]).reset_index(names="method")


def _compute_clustered_se(values: pd.DataFrame, units: np.ndarray) -> pd.Series:
    """Return the standard error of each column's mean, clustered by `units`."""
    totals = (values - values.mean()).groupby(units).sum(min_count=1)
    return totals.std() * np.sqrt(len(totals)) / len(values)
