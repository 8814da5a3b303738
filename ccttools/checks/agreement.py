"""Posterior predictive checks of inter-rater agreement and its variation over items."""

from collections.abc import Callable

import numpy as np

from ccttools.checks.grouping import ALL_ITEMS, Groups
from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.components.common.difficulty import Difficulty
from ccttools.components.factors.factors import Factors
from ccttools.components.thresholds import ItemThresholds
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.utils.formatting import format_quoted

MIN_PAIRS, SUSPICIOUS_EXCESS = 20, 0.2
NO_SECOND_RATER = "No item of any subject has a second rater."


class RaterPairs:
    """Pairs of ratings that two different raters gave to one subject and item, counted by item."""

    def __init__(self, design: Design) -> None:
        self._item, self._n_items, self._width = (
            design.compute_index("item"),
            design.count_levels("item"),
            design.scales[-1],
        )
        self._unordered = "classes" in design.choices
        self._cells = Groups.from_design(design, design.scoring_unit, "item")
        rater_cells = Groups.from_design(design, design.scoring_unit, "item", "rater")
        self._repeats = rater_cells if rater_cells.sizes.max() > 1 else None
        self.counts = self._sum_over_pairs(lambda groups: groups.sizes * (groups.sizes - 1) / 2)

    def count_agreements(self, category: np.ndarray) -> np.ndarray:
        def count_equal_pairs(groups: Groups) -> np.ndarray:
            counts = np.bincount(groups.index * self._width + category, minlength=groups.first.size * self._width)
            return (counts * (counts - 1) / 2).reshape(-1, self._width).sum(1)

        return self._sum_over_pairs(count_equal_pairs)

    def compute_variances(self, category: np.ndarray) -> np.ndarray:
        """Return the between-rater variance of each item: half the mean squared difference, or 0 without pairs.

        The difference between two distinct unordered classes is 1.
        """
        if self._unordered:
            squares = self.counts - self.count_agreements(category)
        else:
            squares = self._sum_over_pairs(
                lambda groups: groups.sizes * groups.sum(category**2) - groups.sum(category) ** 2
            )
        return squares / 2 / np.maximum(self.counts, 1)

    def _sum_over_pairs(self, sum_over_pairs: Callable[[Groups], np.ndarray]) -> np.ndarray:
        def sum_by_item(groups: Groups) -> np.ndarray:
            return np.bincount(self._item[groups.first], sum_over_pairs(groups), self._n_items)

        return sum_by_item(self._cells) - (sum_by_item(self._repeats) if self._repeats else 0)


class Agreement(PredictiveCheck):
    name = "agreement"
    skipped_for = (Capability.CONTINUOUS,)

    def prepare_statistic(self) -> None:
        self.require_multiple_levels("rater")
        self.pairs = RaterPairs(self.design)
        self.require_condition(self.pairs.counts.any(), NO_SECOND_RATER)
        self.items = np.flatnonzero((self.pairs.counts >= MIN_PAIRS) & (self.design.count_levels("item") > 1))

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        agreeing, counts = self.pairs.count_agreements(dataset.category), self.pairs.counts
        return np.r_[agreeing.sum() / counts.sum(), agreeing[self.items] / counts[self.items]]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        ids = {"item": [ALL_ITEMS, *self.design.get_levels("item")[self.items]]}
        counts = np.r_[self.pairs.counts.sum(), self.pairs.counts[self.items]]
        finding = comparison.evaluate_statistics(ids, [0.04] + [0.08] * self.items.size, resolution=0.5 / counts)
        message = (
            f"Two raters give the same rating {comparison.observed[0, 0]:.0%} of the time, and the model "
            f"expects {comparison.expected[0]:.0%}."
        )
        if finding.status != "pass":
            first = finding.flagged_rows.iloc[0]
            if first["item"] != ALL_ITEMS:
                message += (
                    f" On item {format_quoted([first['item']])} it is {first['observed']:.0%}, against "
                    f"{first['expected']:.0%}."
                )
            if first["observed"] - first["expected"] > SUSPICIOUS_EXCESS:
                message += " Make sure that raters worked on their own, and that no rows were copied."
            message += (
                " Items may differ in ways that the model lacks: "
                f"try {self.recommend_for_classes() or self.recommend_components()}."
            )
        return finding.to_check_result(self.name, message, "share of pairs of raters who give the same rating")

    def recommend_components(self) -> str:
        truth = self.fit.model.truth
        has_shared_residual_sd = isinstance(truth, Factors) and truth.residual != "item"
        options = [
            "Factors(residual='item')" * has_shared_residual_sd,
            self.format_missing_components(ItemThresholds(), Difficulty("item")),
        ]
        return " or ".join(filter(None, options)) or "the other link in Ordinal()"


class ItemDifficulty(PredictiveCheck):
    """The variance dispersion index (VDI): the variance, over items, of the variance between raters."""

    name = "item_difficulty"
    skipped_for = ()

    def prepare_statistic(self) -> None:
        self.require_multiple_levels("rater", "item")
        self.pairs = RaterPairs(self.design)
        self.items = np.flatnonzero(self.pairs.counts)
        self.require_condition(self.items.size > 1, "Fewer than two items have a second rater.")

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        variance = self.pairs.compute_variances(dataset.category)[self.items]
        return np.r_[variance.var(ddof=1), variance]

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        vdi, by_item = comparison[:1], comparison[1:]
        # A VDI that is small relative to the mean variance indicates negligible differences between items.
        tolerance = max(vdi.expected[0] / 2, (0.15 * by_item.expected.mean()) ** 2)
        finding = vdi.evaluate_statistics({"statistic": ["VDI"]}, tolerance, normalize=np.cbrt)
        statistics_text = f"(VDI {vdi.observed[0, 0]:.3g}, expected {vdi.expected[0]:.3g})"
        message = f"Items differ about as much as the model expects in how far raters disagree {statistics_text}."
        if finding.status != "pass":
            most_deviant_items = self.design.get_levels("item")[self.items[np.argsort(-np.abs(by_item.excess))[:3]]]
            per_item = any(isinstance(c, Difficulty) and c.per == "item" for c in self.fit.model.components)
            message = (
                f"Items differ {'more' if vdi.excess[0] > 0 else 'less'} than the model expects in how far "
                f"raters disagree {statistics_text}; furthest off are {format_quoted(most_deviant_items)}. "
            ) + (
                f"Try {recommendation}."
                if (recommendation := self.recommend_for_classes())
                else "Difficulty is in the model already; widen the prior of difficulty_sd, or look for two cultures."
                if per_item
                else "Difficulty(per='item') lets some items be harder to rate than others."
            )
        return finding.to_check_result(self.name, message, "variance dispersion index")
