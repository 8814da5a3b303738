"""Comparison of observed and replicated statistics, with a correction for multiple testing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr

from ccttools.checks import figures
from ccttools.checks.result import WORST_FIRST, CheckResult, Status, select_worst_status

# Family-wise significance levels of one check.
FAIL_P, WARN_P = 0.005, 0.02
BAND_QUANTILES = (0.025, 0.975)
MAX_UNSORTED_ROWS = 12  # longer tables are sorted


@dataclass(frozen=True)
class Finding:
    """A table with one row per statistic. `ids` are its identifier columns."""

    table: pd.DataFrame
    ids: list[str]

    @classmethod
    def from_findings(cls, findings: Sequence["Finding"]) -> "Finding":
        return cls(_sort_by_severity(pd.concat([finding.table for finding in findings])), findings[0].ids)

    @property
    def status(self) -> Status:
        return select_worst_status(self.table["status"].unique())

    @property
    def flagged_rows(self) -> pd.DataFrame:
        """The rows with the worst status, by descending absolute z-score."""
        return _sort_by_severity(self.table[self.table["status"] == self.status]).astype(object)

    def to_check_result(self, name: str, message: str, quantity: str) -> CheckResult:
        draw = partial(figures.draw_bands, table=self.table, ids=self.ids, quantity=quantity)
        return CheckResult(name, self.status, message, self.table, draw)


@dataclass(frozen=True)
class ReplicateComparison:
    """Observed and replicated statistics, with one column per statistic and one row per posterior draw."""

    observed: np.ndarray
    replicated: np.ndarray

    def __getitem__(self, columns: Any) -> "ReplicateComparison":
        return ReplicateComparison(self.observed[:, columns], self.replicated[:, columns])

    @property
    def expected(self) -> np.ndarray:
        return self.replicated.mean(0)

    @property
    def excess(self) -> np.ndarray:
        return self.observed.mean(0) - self.expected

    def build_table(self, ids: Mapping[str, Any]) -> pd.DataFrame:
        lower, upper = np.quantile(self.replicated, BAND_QUANTILES, axis=0)
        values = {"observed": self.observed.mean(0), "expected": self.expected, "lower": lower, "upper": upper}
        return pd.DataFrame({**ids, **values})

    def evaluate_statistics(
        self,
        ids: Mapping[str, Any],
        tolerance: ArrayLike,
        *,
        one_sided: bool = False,
        normalize: Callable[[np.ndarray], np.ndarray] = np.asarray,
        resolution: ArrayLike = 1e-6,
        assume_normal: bool = False,
        size: ArrayLike | None = None,
    ) -> Finding:
        """Assign a status to each statistic.

        "fail" requires p < FAIL_P and `size` >= `tolerance`; "warn" requires p < WARN_P and half of `tolerance`.
        `size` defaults to the absolute deviation from the expected value. `normalize` transforms the statistics
        toward normality, and `resolution` is a floor on their SD in the transformed units. Unless `assume_normal`,
        p is at least the proportion of replicates whose largest z-score is as extreme.
        """
        z, replicate_z = _standardize_statistics(
            normalize(self.observed).mean(0), normalize(self.replicated), resolution
        )
        distance, replicate_z = (z, replicate_z) if one_sided else (np.abs(z), np.abs(replicate_z))
        # The Bonferroni bound resolves small p-values, and the empirical p-value is valid for skewed statistics.
        p = np.minimum(stdtr(len(replicate_z) - 1, -distance) * z.size * (1 if one_sided else 2), 1.0)
        if not assume_normal:
            p = np.maximum(p, 1 - np.searchsorted(np.sort(replicate_z.max(1)), distance) / len(replicate_z))
        size, limit = np.abs(self.excess) if size is None else np.asarray(size), np.asarray(tolerance)
        status = np.select(
            [(p < FAIL_P) & (size >= limit), (p < WARN_P) & (size >= limit / 2)], ["fail", "warn"], "pass"
        )
        table = self.build_table(ids).assign(z=z, p_adjusted=p, status=status)
        return Finding(table if len(table) <= MAX_UNSORTED_ROWS else _sort_by_severity(table), list(ids))


def _standardize_statistics(
    observed: np.ndarray, replicated: np.ndarray, resolution: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Return the z-scores of `observed`, and those of each replicate relative to the other replicates."""
    n, floor = len(replicated), np.square(resolution)
    centre = replicated.mean(0)
    deviation = replicated - centre
    squares = (deviation**2).sum(0)
    z = (observed - centre) / np.sqrt(squares / (n - 1) * (1 + 1 / n) + floor)
    leave_one_out_variance = np.maximum(squares - deviation**2 * n / (n - 1), 0) / (n - 2)
    return z, deviation * n / (n - 1) / np.sqrt(leave_one_out_variance * n / (n - 1) + floor)


def _sort_by_severity(table: pd.DataFrame) -> pd.DataFrame:
    severity = pd.Index(WORST_FIRST).get_indexer(table["status"])
    return table.iloc[np.lexsort((-table["z"].abs(), severity))].reset_index(drop=True)
