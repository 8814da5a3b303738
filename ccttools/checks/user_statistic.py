"""The posterior predictive check of a user-defined statistic."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_quoted

type Statistic = Callable[[pd.DataFrame], Any]


class UserStatistic(PredictiveCheck):
    """`function` takes the table of `ratings.to_frame()`, and returns a number, an array or a Series."""

    skipped_for = ()

    def __init__(self, fit: Posterior, samples: Samples, name: str, function: Statistic) -> None:
        super().__init__(fit, samples)
        self.name, self.function = name, function

    def prepare_statistic(self) -> None:
        self.observed_values = self._call_function(self.fit.ratings.to_frame())

    def record_observed(self, dataset: CheckDataset) -> None:
        self._observed[:] = [self.observed_values.to_numpy()]

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        values = self._call_function(self.fit.ratings.with_categories(dataset.category).to_frame())
        return values.reindex(self.observed_values.index).to_numpy()

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        is_finite = np.isfinite(comparison.observed[0]) & np.isfinite(comparison.replicated).all(0)
        if not is_finite.any():
            return CheckResult(self.name, "skipped", "It is missing or infinite for the ratings or a replicate.")
        comparison, has_multiple_entries = comparison[is_finite], len(self.observed_values) > 1
        entries = self.observed_values.index[is_finite].to_flat_index() if has_multiple_entries else [self.name]
        resolution = 1e-9 * np.abs(comparison.replicated).max(0) + 1e-100
        finding = comparison.evaluate_statistics({"entry": entries}, 0.0, resolution=resolution)
        first = finding.flagged_rows.iloc[0]
        message = (
            f"{self.name} is {'in' if finding.status == 'pass' else 'out of'} line with the model: "
            f"{f'furthest off is {format_quoted([first["entry"]])}, with ' * has_multiple_entries}"
            f"{first['observed']:.3g}, where replicates have {first['lower']:.3g} to {first['upper']:.3g}."
        )
        if not is_finite.all():
            message += (
                " Left out, as missing for the ratings or a replicate: "
                f"{format_quoted(self.observed_values.index[~is_finite])}."
            )
        return finding.to_check_result(self.name, message, self.name)

    def _call_function(self, table: pd.DataFrame) -> pd.Series:
        value = self.function(table)
        try:
            values = (value if isinstance(value, pd.Series) else pd.Series(np.ravel(value))).astype(float)
        except TypeError, ValueError:
            values = None
        if value is None or values is None or not values.index.is_unique:
            raise ModelError(
                f"The statistic {self.name!r} must give a number, an array of numbers, or a Series of numbers "
                f"with distinct labels; it gave this {type(value).__name__}: {value!r:.80}"
            )
        return values
