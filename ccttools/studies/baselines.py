"""Baseline predictors for cross-validation."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ccttools.data import Ratings
from ccttools.studies import trees
from ccttools.studies.folds import compute_group_indices
from ccttools.studies.group_means import GroupMeans, find_covariate_units, list_feature_facets

AVERAGES = ("mode", "median", "mean")
LEARNERS = {"forest": trees.predict_with_forest, "boosting": trees.predict_with_boosting}
GROUP_MEANS_SUFFIX = " on group means"
BASELINES = (*AVERAGES, *LEARNERS, *(name + GROUP_MEANS_SUFFIX for name in LEARNERS))
# The weight of the uniform distribution in a tree's prediction, so that no category has probability 0.
UNIFORM_WEIGHT = 0.004


class Baselines:
    """Predicts the ratings at the indices `test` from those at `train`."""

    def __init__(self, ratings: Ratings, units: np.ndarray, covariates: Sequence[str] | None) -> None:
        self.ratings, self.units, self.covariates = ratings, units, find_covariate_units(ratings, covariates)
        self.codes = ratings.codes.assign(size=lambda codes: ratings.n_categories[codes["item"]])
        self.category, self.max_category_count = self.codes["category"].to_numpy(), int(ratings.n_categories.max())

    def predict_probabilities(
        self, name: str, train: np.ndarray, test: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return probabilities by rating and category. A baseline in `AVERAGES` gives one-hot rows."""
        if name in AVERAGES:
            return np.eye(self.max_category_count)[_compute_average(name, self._count_related_ratings(train, test))]
        train_features, test_features = self._base_features[train], self._base_features[test]
        if name.endswith(GROUP_MEANS_SUFFIX):
            train_features = np.hstack(
                [train_features, self._group_means.compute_out_of_fold_features(train, self.units, rng)]
            )
            test_features = np.hstack([test_features, self._group_means.compute_features(train, test)])
        # On tables this small, threads gain little, and on a busy machine they wait for each other.
        with threadpool_limits(1):
            predicted = LEARNERS[name.removesuffix(GROUP_MEANS_SUFFIX)](
                train_features, self.category[train], self.units[train], test_features, rng
            )
        on_scale = np.arange(self.max_category_count) < self.codes["size"].to_numpy()[test, None]
        probabilities = (
            np.pad(predicted, ((0, 0), (0, self.max_category_count - predicted.shape[1])))
            + UNIFORM_WEIGHT / self.max_category_count
        )
        probabilities *= on_scale
        return probabilities / probabilities.sum(1, keepdims=True)

    @cached_property
    def _base_features(self) -> np.ndarray:
        """The ids and covariates, with categorical covariates as integer codes."""
        columns = [self.codes[role] for role in list_feature_facets(self.ratings)]
        for name in self.covariates:
            values = self.ratings.covariate(name, "rating")
            numeric = pd.api.types.is_numeric_dtype(values)
            columns.append(values.astype(float).fillna(values.median()) if numeric else pd.factorize(values)[0])
        return np.column_stack(columns).astype(float)

    @cached_property
    def _group_means(self) -> GroupMeans:
        return GroupMeans(self.ratings, self.covariates)

    def _count_related_ratings(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Count by category the training ratings that share two of subject, item and rater with each test rating.

        See van den Bergh et al. (2020), footnote 8. Only scales of equal length count. The fallback is the item.
        """

        def count_categories(*roles: str) -> np.ndarray:
            group = compute_group_indices(self.codes[[*roles, "size"]])
            table = np.zeros((group.max() + 1, self.max_category_count))
            np.add.at(table, (group[train], self.category[train]), 1)
            return table[group[test]]

        roles = ("subject", "item", "rater")
        related = sum(count_categories(*pair) for pair in combinations(roles, 2)) - 2 * count_categories(*roles)
        for fallback in (
            count_categories("item"),
            np.arange(self.max_category_count) < self.codes["size"].to_numpy()[test, None],
        ):
            related = np.where(related.any(1, keepdims=True), related, fallback)
        return related


def _compute_average(name: str, counts: np.ndarray) -> np.ndarray:
    """Return the mode, median or mean category of each row of `counts`. Tied modes and medians take the lower one."""
    total = counts.sum(1)
    if name == "mean":
        return np.rint(counts @ np.arange(counts.shape[1]) / total).astype(int)
    return counts.argmax(1) if name == "mode" else (2 * counts.cumsum(1) < total[:, None]).sum(1)
