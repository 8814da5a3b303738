"""Checks of quantile residuals by rater, item, subject, occasion, further facet and covariate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ccttools.checks.grouping import Groups
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.design.design import MISSING_LEVEL
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.utils.formatting import format_list, format_quoted

MIN_RATINGS, BINS, MAX_OUTLIER_PROPORTION = 10, 4, 0.05


class Residuals(PredictiveCheck):
    """The mean and the root mean square of randomised quantile residuals."""

    role: str
    shift_advice: str
    noise_advice: str

    def prepare_statistic(self) -> None:
        self.require_multiple_levels(self.role)
        self.groups = Groups.from_design(self.design, self.role)
        self.tested = np.flatnonzero(self.groups.sizes >= MIN_RATINGS)
        self.require_condition(self.tested.size, f"No {self.role} has {MIN_RATINGS} ratings.")

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        mean, square = (self.groups.mean(values)[self.tested] for values in (dataset.quantile, dataset.quantile**2))
        return np.r_[mean, np.sqrt(square)]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        role, labels = self.role, self.groups.get_labels(self.design, self.role)[self.tested]
        ids = {role: labels.append(labels), "statistic": np.repeat(["mean", "spread"], len(labels))}
        finding = comparison.evaluate_statistics(ids, 0.25)
        message = f"The residuals of every {role} with enough ratings are as the model expects."
        if finding.status != "pass":
            flagged_rows = finding.flagged_rows
            first, flagged_labels = flagged_rows.iloc[0], flagged_rows[role].unique()
            words = {"mean": ("lower", "higher"), "spread": ("more predictable", "noisier")}
            message = (
                f"The ratings of {role} {format_quoted(flagged_labels[:1])} are "
                f"{words[first['statistic']][first['z'] > 0]} than the model expects. "
                f"{f'Also off: {format_quoted(flagged_labels[1:])}. ' * (len(flagged_labels) > 1)}"
                f"{self.shift_advice if first['statistic'] == 'mean' else self.noise_advice}"
            )
        return finding.to_check_result(self.name, message, "mean or spread of quantile residuals")


class ResidualsByRater(Residuals):
    name, role = "residuals_by_rater", "rater"
    shift_advice = "Shift() lets raters rate higher or lower."
    noise_advice = "Competence() and Scale() let raters differ in this way."


class ResidualsByItem(Residuals):
    name, role = "residuals_by_item", "item"
    shift_advice = "Factors(intercepts=True) gives each item its own level."
    noise_advice = "Factors(residual='item') and Difficulty(per='item') let items differ in this way."


class ResidualsBySubject(Residuals):
    name, role = "residuals_by_subject", "subject"
    shift_advice = noise_advice = (
        "Read those forms before you rely on their scores. If many are off, the model lacks a construct in Factors()."
    )

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        result = super().evaluate_comparison(comparison)
        outlier_count = result.table.loc[result.table["status"] == "fail", "subject"].nunique()
        # A small proportion of outlying subjects affects only their scores, so it does not fail the model.
        return (
            replace(result, status="warn") if 0 < outlier_count <= MAX_OUTLIER_PROPORTION * self.tested.size else result
        )


class ResidualsByOccasion(Residuals):
    name, role = "residuals_by_occasion", "occasion"
    shift_advice = "change='steps' gives each occasion its own mean."
    noise_advice = "Find out what was different about the ratings on that occasion."


class ResidualsByFacet(Residuals):
    def __init__(self, fit: Posterior, samples: Samples, facet: str) -> None:
        super().__init__(fit, samples)
        self.name, self.role = f"residuals_by_{facet}", facet
        self.shift_advice = f"RandomEffect({facet!r}) gives each level its own location."
        self.noise_advice = f"RandomEffect({facet!r}, on='precision') lets its levels differ in this way."


class ResidualsByCovariate(PredictiveCheck):
    """The mean quantile residual by item and covariate level, which detects differential item functioning."""

    name = "residuals_by_covariate"

    def prepare_statistic(self) -> None:
        design, rows = self.design, []
        self.tested: list[tuple[Groups, np.ndarray]] = []
        for column, level in self._iterate_covariates():
            groups = Groups.from_keys(
                level.codes.astype(np.int64) * design.count_levels("item") + design.compute_index("item")
            )
            tested_indices = np.flatnonzero(groups.sizes >= MIN_RATINGS)
            self.tested.append((groups, tested_indices))
            items = groups.get_labels(design, "item")[tested_indices]
            rows += [
                (column, str(name), item) for name, item in zip(level[groups.first[tested_indices]], items, strict=True)
            ]
        self.require_condition(
            self.tested, "The model uses no covariate of subjects or raters, and a fit keeps no others."
        )
        self.require_condition(rows, f"No group has {MIN_RATINGS} ratings of one item.")
        self.ids = pd.DataFrame(rows, columns=["covariate", "level", "item"])
        self.by_item = Groups.from_design(design, "item")

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        residual = self.by_item.subtract_means(dataset.quantile)
        return np.concatenate([groups.mean(residual)[tested_indices] for groups, tested_indices in self.tested])

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        finding = comparison.evaluate_statistics(dict(self.ids), 0.25)
        message = f"Every item works alike at all levels of {format_quoted(self.ids['covariate'].unique())}."
        if finding.status != "pass":
            flagged_labels = [
                f"item {format_quoted([row.item])} where {row.covariate} is {row.level}"
                for row in finding.flagged_rows.itertuples()
            ]
            message = (
                f"Some groups get other ratings than the model expects: {format_list(flagged_labels, 3, '; ')}. Such "
                "an item may mean something else to that group. For a group of raters, ItemBias() allows for that; for "
                "one of subjects, give the item a construct of its own in Factors(), or leave it out."
            )
        return finding.to_check_result(self.name, message, "mean quantile residual")

    def _iterate_covariates(self) -> Iterator[tuple[str, pd.Categorical]]:
        """Yield each covariate that varies within items, with numeric values binned by quartile."""
        for column in self.fit.ratings.columns:
            values = self.fit.ratings.covariate(column, "rating")
            if values.groupby(self.design.compute_index("item")).nunique().max() < 2:
                continue
            if pd.api.types.is_numeric_dtype(values) and values.nunique() > BINS:
                bins = values.groupby(pd.qcut(values, BINS, labels=False, duplicates="drop"))
                low, high = (bins.transform(aggregation).map("{:g}".format) for aggregation in ("min", "max"))
                values = (low + " to " + high).where(values.notna())
            yield column, pd.Categorical(values.astype(object).fillna(MISSING_LEVEL).astype(str))
