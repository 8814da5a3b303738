"""Posterior predictive checks of category frequencies."""

from typing import ClassVar

import numpy as np
import pandas as pd

from ccttools.checks.predictive import PredictiveCheck
from ccttools.checks.replicate_comparison import ReplicateComparison
from ccttools.checks.replicates import CheckDataset
from ccttools.checks.result import CheckResult
from ccttools.components.factors.factors import Factors
from ccttools.components.raters.raters import Scale, Shift
from ccttools.components.thresholds import FixedThresholds, ItemThresholds, RaterThresholds
from ccttools.data import Ratings
from ccttools.data.decoding import build_category_labels
from ccttools.graph.capability import Capability
from ccttools.utils.formatting import format_quoted

MIN_RATINGS = 10


class CategoryProportions:
    """The proportion of each category, in the original coding, per group with at least `min_ratings` ratings."""

    def __init__(self, ratings: Ratings, group: np.ndarray, min_ratings: int = 1) -> None:
        labels, self._item = build_category_labels(ratings), ratings.codes["item"].to_numpy(dtype=np.int64)
        scales = sorted(ratings.categories.values(), key=len, reverse=True)
        codes = pd.Index(list(dict.fromkeys(code for scale in scales for code in scale)), dtype=object)
        self._code = codes.get_indexer(labels.ravel()).reshape(labels.shape)
        self._start, sizes = group * len(codes), np.bincount(group)
        is_possible = np.zeros((sizes.size, len(codes) + 1), dtype=bool)  # the last column receives padding (-1)
        is_possible[group[:, None], self._code[self._item]] = True
        self.group, code = np.nonzero(is_possible[:, :-1] & (sizes >= min_ratings)[:, None])
        self.category, self.sizes = codes[code], sizes[self.group]
        self._flat_indices = self.group * len(codes) + code

    def __call__(self, category: np.ndarray) -> np.ndarray:
        flat_indices = self._start + self._code.take(self._item * self._code.shape[1] + category)
        return np.bincount(flat_indices, minlength=self._flat_indices[-1] + 1)[self._flat_indices] / self.sizes


class CategoryUse(PredictiveCheck):
    name = "category_use"
    skipped_for = (Capability.CONTINUOUS,)
    role: ClassVar[str | None] = None
    tolerance: ClassVar[float] = 0.02

    def prepare_statistic(self) -> None:
        if self.role is None:
            self.proportions = CategoryProportions(self.fit.ratings, self.design.compute_index())
        else:
            self.require_multiple_levels(self.role)
            self.proportions = CategoryProportions(self.fit.ratings, self.design.compute_index(self.role), MIN_RATINGS)
            self.require_condition(self.proportions.sizes.size, f"No {self.role} has {MIN_RATINGS} ratings.")

    def compute_statistic(self, dataset: CheckDataset) -> np.ndarray:
        return self.proportions(dataset.category)

    def evaluate_comparison(self, comparison: ReplicateComparison) -> CheckResult:
        role, proportions = self.role, self.proportions
        ids = {role: self.design.get_levels(role)[proportions.group]} if role else {}
        finding = comparison.evaluate_statistics(
            ids | {"category": proportions.category},
            self.tolerance,
            normalize=lambda proportion: np.arcsin(np.sqrt(proportion)),
            resolution=0.15 / np.sqrt(proportions.sizes),
        )
        message = f"Each category is used about as often as the model expects{f', for every {role}' * bool(role)}."
        if finding.status != "pass":
            flagged_rows = finding.flagged_rows
            first = flagged_rows.iloc[0]
            scope = f"the ratings of {role} {format_quoted([first[role]])}" if role else "all ratings"
            message = (
                f"Category {format_quoted([first['category']])} makes up {first['observed']:.0%} of {scope}, where "
                f"the model expects {first['expected']:.0%}. "
            )
            if role and len(others := flagged_rows[role].unique()[1:]):
                message += f"Also off: {format_quoted(others)}. "
            message += (
                f"Try {recommendation}."
                if (recommendation := self.recommend_for_classes())
                else self.build_recommendation()
            )
        return finding.to_check_result(self.name, message, "share of ratings")

    def build_recommendation(self) -> str:
        if self.has_component(FixedThresholds):
            component_name = "ItemThresholds()" if self.design.count_levels("subject") > 1 else "SharedThresholds()"
            return f"The thresholds are fixed; estimate them with {component_name}."
        if self.has_component(ItemThresholds) or self.design.count_levels("subject") < 2:
            return (
                "The thresholds are free already, so the truths may be skewed or fall into groups: add "
                "effects= for such groups, or try the other link in Ordinal()."
            )
        return "Give each item its own thresholds with ItemThresholds()."


class CategoryUseByItem(CategoryUse):
    name, role, tolerance = "category_use_by_item", "item", 0.05

    def build_recommendation(self) -> str:
        truth = self.fit.model.truth
        if isinstance(truth, Factors) and not truth.intercepts and not self.has_component(ItemThresholds):
            return "Give each item its own level and thresholds: Factors(intercepts=True), ItemThresholds()."
        return super().build_recommendation()


class CategoryUseByRater(CategoryUse):
    name, role, tolerance = "category_use_by_rater", "rater", 0.1

    def build_recommendation(self) -> str:
        if missing := self.format_missing_components(Shift(), Scale(), joiner=" and "):
            return f"Add {missing} to the raters' habits."
        if self.has_component(FixedThresholds):
            return super().build_recommendation()
        if self.format_missing_components(RaterThresholds()):
            return "Shift and scale do not capture this habit; RaterThresholds() gives each rater their own gaps."
        return "No component mends this with these scales; ask how that rater used them."
