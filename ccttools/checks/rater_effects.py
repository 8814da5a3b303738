"""Checks for unmodelled rater effects: halo and item-specific bias."""

import numpy as np

from ccttools.checks.agreement import NO_SECOND_RATER
from ccttools.checks.grouping import ALL_ITEMS, Groups, divide_or_zero
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.components.factors.structure import compute_item_keys
from ccttools.components.raters.halo import Halo
from ccttools.components.raters.raters import ItemBias
from ccttools.utils.formatting import format_list, format_quoted

MIN_PAIRS, MIN_RATINGS = 10, 5
ALL_RATERS = "(all raters)"


class WithinGroupCorrelation:
    """The correlation between two ratings of the same group, overall and for each of `parts`.

    Only ratings where `usable` is true are counted. The values of all other ratings must be 0.
    """

    def __init__(self, groups: Groups, parts: Groups, usable: np.ndarray) -> None:
        self.groups, self.parts = groups, parts
        self.partners = usable * (groups.sum(usable)[groups.index] - 1)
        self.pairs = parts.sum(self.partners)

    def __call__(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        groups, parts, squares = self.groups, self.parts, values**2
        products = parts.sum(values * (groups.sum(values)[groups.index] - values))
        rating_squares = parts.sum(squares * self.partners)
        partner_squares = parts.sum((groups.sum(squares)[groups.index] - squares) * (self.partners > 0))
        return float(divide_or_zero(products.sum(), rating_squares.sum())), divide_or_zero(
            products, np.sqrt(np.abs(rating_squares * partner_squares))
        )


class HaloCheck(PredictiveCheck):
    name = "halo"

    def prepare_statistic(self) -> None:
        self.require_multiple_levels("rater", "subject", "item")
        design = self.design
        self.require_condition(
            design.count_combinations(design.scoring_unit, "item", "rater")
            > design.count_combinations(design.scoring_unit, "item"),
            NO_SECOND_RATER,
        )
        self.cells, self.by_item = (
            Groups.from_design(design, design.scoring_unit, "item"),
            Groups.from_design(design, "item"),
        )
        usable = self.cells.sizes[self.cells.index] > 1
        self.correlation = WithinGroupCorrelation(
            Groups.from_design(design, design.scoring_unit, "rater"), self.by_item, usable
        )
        self.items = np.flatnonzero(self.correlation.pairs >= MIN_PAIRS)
        self.require_condition(self.items.size, "Too few forms have several items and a second rater.")
        self.keys = compute_item_keys(design)[design.compute_index("item")]

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        # Centring within each cell removes the subject's true value.
        overall, by_item = self.correlation(self.keys * self.cells.subtract_means(dataset.pearson))
        return np.r_[overall, by_item[self.items]]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        ids = {"item": [ALL_ITEMS, *self.by_item.get_labels(self.design, "item")[self.items]]}
        tolerance = np.array([0.02] + [0.1] * self.items.size) + 0.1 * np.abs(comparison.expected)
        finding = comparison.evaluate_statistics(ids, tolerance)
        statistics_text = (
            f"a rater's departures from the others correlate {comparison.observed[:, 0].mean():z.2f} between the "
            f"items of one subject, and the model expects {comparison.expected[0]:z.2f}"
        )
        message = f"No sign of a halo beyond what the model allows for: {statistics_text}."
        if finding.status != "pass" and finding.flagged_rows["z"].iloc[0] > 0 and not self.has_component(Halo):
            message = (
                f"A rater's overall impression of a subject seems to colour the whole form: {statistics_text}. Without "
                "it, the scores' intervals are too narrow. Add Halo() to the raters' habits."
            )
        elif finding.status != "pass":
            items = [item for item in finding.flagged_rows["item"] if item != ALL_ITEMS]
            message = (
                f"The halo is not as the model has it{f', above all on {format_quoted(items)}' * bool(items)}: "
                f"{statistics_text}. Halo(by_item=True) lets items feel it unequally; if the model has that, try "
                "another prior for halo_sd."
            )
        return finding.to_check_result(self.name, message, "correlation with the rater's other items of the subject")


class ItemBiasCheck(PredictiveCheck):
    name = "item_bias"

    def prepare_statistic(self) -> None:
        self.require_multiple_levels("rater", "item", "subject")
        design = self.design
        self.pairs, self.by_item = Groups.from_design(design, "rater", "item"), Groups.from_design(design, "item")
        self.forms = Groups.from_design(design, design.scoring_unit, "rater")
        usable = self.forms.sizes[self.forms.index] > 1
        self.correlation = WithinGroupCorrelation(self.pairs, Groups.from_design(design), usable)
        self.require_condition(self.correlation.pairs[0] >= MIN_PAIRS, "Raters hardly ever rate an item twice.")
        self.tested = np.flatnonzero(self.pairs.sizes >= MIN_RATINGS)

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        # Neither the item's level nor the rater's shift and halo count as bias.
        residual = self.forms.subtract_means(self.by_item.subtract_means(dataset.pearson))
        return np.r_[self.correlation(residual)[0], self.pairs.mean(residual)[self.tested]]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        raters, items = (self.pairs.get_labels(self.design, role)[self.tested] for role in ("rater", "item"))
        ids = {"rater": [ALL_RATERS, *raters], "item": [ALL_ITEMS, *items]}
        finding = comparison.evaluate_statistics(ids, [0.02] + [0.4] * self.tested.size)
        message = "No rater treats single items differently, beyond what the model allows for."
        if finding.status != "pass":
            pairs = finding.table[finding.table["rater"] != ALL_RATERS].sort_values("z", key=abs, ascending=False)
            flagged_count = max(1, (pairs["status"] != "pass").sum())
            flagged_pairs = [
                f"{format_quoted([row.rater])} on {format_quoted([row.item])}"
                for row in pairs.head(flagged_count).itertuples()
            ]
            message = (
                "Raters have their own reading of single items"
                f"{f', most of all {format_list(flagged_pairs)}' * bool(flagged_pairs)}. "
            )
            message += (
                "Add ItemBias() to the raters' habits."
                if self.format_missing_components(ItemBias())
                else "ItemBias() cannot take all of that up; ask how those raters understood those items."
            )
        return finding.to_check_result(
            self.name, message, "mean residual; for all raters, its correlation over subjects"
        )
