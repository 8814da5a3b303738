"""Checks of rater and item drift, which makes scores on different occasions incomparable."""

from typing import ClassVar

import numpy as np
import pandas as pd

from ccttools.checks.grouping import Groups, divide_or_zero
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.utils.formatting import format_quoted

PERIODS, MIN_RATINGS = 6, 20


class DriftCheck(PredictiveCheck):
    """The linear trend and the between-period SD of a rater's or an item's residuals.

    Residuals are centred within each visit, because the visit's score absorbs part of the drift.
    """

    role: ClassVar[str]
    advice: ClassVar[str]

    def prepare_statistic(self) -> None:
        design = self.design
        self.require_condition(design.over_time, "The ratings cover one occasion.")
        self.require_multiple_levels(self.role)
        self.require_condition(
            design.count_combinations("visit", self.role) > design.count_levels("visit"),
            f"No visit has a second {self.role}, so a drifting {self.role} cannot be told from changing subjects.",
        )
        period = self._assign_periods()
        self.visits, self.units = Groups.from_design(design, "visit"), Groups.from_design(design, self.role)
        self.unit_periods = Groups.from_keys(self.units.index * PERIODS + period)
        self.unit_index = self.units.index[self.unit_periods.first]
        self.tested = np.flatnonzero((np.bincount(self.unit_index) > 1) & (self.units.sizes >= MIN_RATINGS))
        self.require_condition(self.tested.size, f"No {self.role} has {MIN_RATINGS} ratings over several periods.")
        self.time = self.units.subtract_means(period / period.max())

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        residual = self.units.subtract_means(self.visits.subtract_means(dataset.quantile))
        trend = divide_or_zero(self.units.sum(residual * self.time), self.units.sum(self.time**2))
        between_variance = (
            np.bincount(self.unit_index, self.unit_periods.sum(residual) * self.unit_periods.mean(residual))
            / self.units.sizes
        )
        return np.r_[trend[self.tested], np.sqrt(between_variance[self.tested])]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        role, labels = self.role, self.units.get_labels(self.design, self.role)[self.tested]
        ids = {role: labels.append(labels), "statistic": np.repeat(["trend", "swing"], len(labels))}
        finding = comparison.evaluate_statistics(ids, 0.2)
        message = f"No {role} with enough ratings drifts away from the others over time."
        if finding.status != "pass":
            flagged_rows, flagged_labels = finding.flagged_rows, finding.flagged_rows[role].unique()
            trend = flagged_rows.loc[
                (flagged_rows[role] == flagged_labels[0]) & (flagged_rows["statistic"] == "trend"), "z"
            ]
            direction = (
                ("fall over time", "rise over time")[trend.iloc[0] > 0] if len(trend) else "swing between periods"
            )
            message = (
                f"Relative to the other {role}s, the ratings of {role} {format_quoted(flagged_labels[:1])} "
                f"{direction}. {f'Also off: {format_quoted(flagged_labels[1:])}. ' * (len(flagged_labels) > 1)}"
                f"Part of that is taken for change in the subjects. {self.advice}"
            )
        return finding.to_check_result(self.name, message, "trend or swing of quantile residuals")

    def _assign_periods(self) -> np.ndarray:
        """Bin the ratings into at most PERIODS quantiles of time, or of the occasions if there are no times."""
        rank = pd.factorize(self.design.visit_times, sort=True)[0][self.design.compute_index("visit")]
        return rank if rank.max() < PERIODS else pd.qcut(rank, PERIODS, labels=False, duplicates="drop")


class RaterDrift(DriftCheck):
    name, role = "rater_drift", "rater"
    advice = "Give such a rater one label for the early ratings and another for the late ones, and fit again."


class ItemDrift(DriftCheck):
    name, role = "item_drift", "item"
    advice = "If the item's wording or use has changed, enter it as two items, or leave it out."
