"""Rasch infit and outfit, compared with replicates instead of a fixed range."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ccttools.checks.grouping import Groups
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import Finding, ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.residuals import MIN_RATINGS
from ccttools.checks.result import CheckResult
from ccttools.posterior.distributions import AnyPredictive, compute_mean_squares
from ccttools.posterior.importance_resampling import compute_loo_weights
from ccttools.posterior.leave_one_out import compute_loo_distributions
from ccttools.utils.formatting import format_list, format_quoted

TOLERANCE = 0.3
# If the model has rater-specific noise, a rater is flagged only if the infit has p < NOISY_P, and is above the
# NOISY_QUANTILE of a rater with NOISE_RATIO times the median noise, and FENCE interquartile ranges above the panel's.
NOISY_P, NOISE_RATIO, NOISY_QUANTILE = 0.1, 2.0, 0.005
FENCE, MIN_RATERS_FOR_FENCE = 1.25, 6
RECOMMENDATIONS = {"rater": "Competence()", "item": "Difficulty(per='item')"}


class InfitOutfit(PredictiveCheck):
    """Mean squares of raters and items.

    Those of a rater are leave-one-out and assume the median rater's noise, because the rater's competence and halos
    would otherwise absorb the noise and shrink them toward 1. Those of an item are computed per draw, because
    leave-one-out residuals within one cell are dependent.
    """

    name, resamples_latents = "infit_outfit", False

    def prepare_statistic(self) -> None:
        groups_by_role = {
            role: Groups.from_design(self.design, role)
            for role in RECOMMENDATIONS
            if self.design.count_levels(role) > 1
        }
        self.tested = {
            role: (groups, tested_indices)
            for role, groups in groups_by_role.items()
            if (tested_indices := np.flatnonzero(groups.sizes >= MIN_RATINGS)).size
        }
        self.require_condition(self.tested, f"It needs several raters or items, some with {MIN_RATINGS} ratings.")
        self._log_likelihood: list[np.ndarray] = []

    def record_replicate(self, dataset: CheckDataset) -> None:
        super().record_replicate(dataset)
        if "rater" in self.tested:
            assert self.design.category is not None
            self._log_likelihood.append(dataset.distribution.compute_log_probability(self.design.category))
            self._rng = dataset.rng

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        return (
            self._compute_mean_squares("item", dataset.distribution, dataset.category)
            if "item" in self.tested
            else np.empty(0)
        )

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        findings, is_noise_modeled = [], False
        if "rater" in self.tested:
            by_rater, is_noise_modeled = self._evaluate_raters()
            findings.append(by_rater)
        if "item" in self.tested:
            findings.append(comparison.evaluate_statistics(self._build_ids("item"), TOLERANCE, normalize=np.cbrt))
        finding = Finding.from_findings(findings)
        message = f"No {' or '.join(self.tested)} is noisier or more predictable than the model expects."
        if is_noise_modeled:
            message += " Raters are compared with the median rater, and the model allows for their differences."
        if finding.status != "pass":
            flagged_rows = (
                finding.table[finding.table["status"] != "pass"].drop_duplicates(["role", "label"]).astype(object)
            )
            first = flagged_rows.iloc[0]
            others = [f"{row.role} {format_quoted([row.label])}" for row in flagged_rows[1:].itertuples()]
            reference = "the model expects"
            advice = (
                f"{RECOMMENDATIONS[first['role']]} allows for that; "
                "if the model has it, look at the surprising ratings."
            )
            if first["role"] == "rater" and is_noise_modeled:
                reference = "those of the median rater"
                advice = "The model already gives such ratings less weight. Find out why they are erratic."
            message = (
                f"The ratings of {first['role']} {format_quoted([first['label']])} are "
                f"{'noisier' if first['z'] > 0 else 'more predictable'} than {reference} "
                f"({first['statistic']} {first['observed']:.2f}, expected {first['expected']:.2f}). "
                f"{f'Also off: {format_list(others)}. ' * bool(others)}{advice}"
            )
        return finding.to_check_result(self.name, message, "mean square")

    def _evaluate_raters(self) -> tuple[Finding, bool]:
        weights, rng = compute_loo_weights(np.array(self._log_likelihood)), self._rng.spawn(1)[0]
        (median_noise, high_noise), is_modeled = compute_loo_distributions(
            self.fit, self.samples, weights, (1.0, NOISE_RATIO)
        )

        def replicate_mean_squares(source: AnyPredictive) -> np.ndarray:
            return np.array(
                [self._compute_mean_squares("rater", median_noise, source.sample_replicate(rng)) for _ in weights]
            )

        assert self.design.category is not None
        observed = self._compute_mean_squares("rater", median_noise, self.design.category)
        comparison, ids = (
            ReplicateComparison(observed[None], replicate_mean_squares(median_noise)),
            self._build_ids("rater"),
        )
        finding = comparison.evaluate_statistics(ids, TOLERANCE, normalize=np.cbrt, one_sided=is_modeled)
        if not is_modeled:
            return finding, False
        infit, table = observed[: observed.size // 2], finding.table
        lower, upper = np.quantile(np.log(infit), [0.25, 0.75])
        is_outlier = (np.log(infit) > upper + FENCE * (upper - lower)) | (infit.size < MIN_RATERS_FOR_FENCE)
        is_noisy = infit >= np.quantile(replicate_mean_squares(high_noise)[:, : infit.size], NOISY_QUANTILE, axis=0)
        labels = ids["label"][: infit.size][is_noisy & is_outlier]
        is_flagged = table["label"].isin(labels) & (table["statistic"] == "infit") & (table["p_adjusted"] < NOISY_P)
        return replace(finding, table=table.assign(status=np.where(is_flagged, "warn", "pass"))), True

    def _compute_mean_squares(self, role: str, distribution: AnyPredictive, category: np.ndarray) -> np.ndarray:
        """Return the infits of the tested levels of `role`, followed by their outfits."""
        groups, tested_indices = self.tested[role]
        return compute_mean_squares(distribution, category, groups.index)[:, tested_indices].ravel()

    def _build_ids(self, role: str) -> dict[str, pd.Series]:
        groups, tested_indices = self.tested[role]
        rows = [
            (role, label, name)
            for name in ("infit", "outfit")
            for label in groups.get_labels(self.design, role)[tested_indices]
        ]
        return dict(pd.DataFrame(rows, columns=["role", "label", "statistic"], dtype=object))
