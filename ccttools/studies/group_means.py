"""Features for tree baselines: statistics of the other ratings of a rating's subject, item and rater."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.studies.folds import assign_folds, compute_group_indices
from ccttools.utils.errors import DataError

INNER_FOLDS = 10
SHRINKAGE, SWEEPS = 2.0, 12  # pseudo-count of zero deviations per group; backfitting iterations
MAX_ITEM_COLUMNS = 12
UNKNOWN = -1.0  # below every mean, since values run from 0 to 1


def list_feature_facets(ratings: Ratings) -> list[str]:
    """Return the facets that the baselines use. They have no model of change, so occasions are pooled."""
    return [name for name in ratings.labels if name != "occasion"]


def find_covariate_units(ratings: Ratings, columns: Sequence[str] | None) -> dict[str, str]:
    """Return the role that each column describes.

    If `columns` is None, columns that vary by rating are excluded, because they may encode the rating itself.
    """

    def is_covariate_of(column: str, role: str) -> bool:
        try:
            return ratings.covariate(column, role).nunique() > 1
        except DataError:
            return False

    names, facets = ratings.columns if columns is None else columns, list_feature_facets(ratings)
    units = {name: next((role for role in facets if is_covariate_of(name, role)), "rating") for name in names}
    return {name: unit for name, unit in units.items() if columns is not None or unit != "rating"}


class GroupMeans:
    """Computes the features of the `target` ratings from the values of the `source` ratings only."""

    def __init__(self, ratings: Ratings, covariates: dict[str, str]) -> None:
        codes, facets = ratings.codes, list_feature_facets(ratings)
        self.item, self.n_items = codes["item"].to_numpy(), len(ratings.n_categories)
        self.value = codes["category"].to_numpy() / (ratings.n_categories[self.item] - 1)
        keys, self.pairs = codes[facets], list(combinations(facets, 2))
        groupings: list[tuple[str, ...]] = [*combinations(facets, 1), *self.pairs]
        for k, (column, unit) in enumerate(covariates.items()):
            values = ratings.covariate(column, "rating")
            if not pd.api.types.is_float_dtype(values) and (unit == "rating" or _is_grouping(values, codes[unit])):
                keys[f"covariate {k}"] = values
                others = [role for role in facets if role != unit]
                groupings += [(f"covariate {k}", *roles) for roles in ([], others[:1], others[1:2], others[:2])]
        self.groups = {grouping: compute_group_indices(keys[list(grouping)]) for grouping in groupings}

    def compute_out_of_fold_features(
        self, train: np.ndarray, units: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Compute each training rating's features without its hold-out unit, as for a held-out rating."""
        fold = assign_folds(units[train], INNER_FOLDS, rng)
        parts = [self.compute_features(train[fold != k], train[fold == k]) for k in range(fold.max() + 1)]
        return np.concatenate(parts)[np.argsort(np.argsort(fold, kind="stable"))]

    def compute_features(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        value = self.value[source]
        grand_mean = value.mean() if source.size else 0.5
        deviations = self._backfit_deviations(source, value - grand_mean)
        columns = [grand_mean + sum(deviation[target] for deviation in deviations.values())]
        for grouping, group in self.groups.items():
            columns += [_compute_group_means(group, source, value)[group[target]], deviations[grouping][target]]
        for pair in self.pairs:
            group = self.groups[pair]
            statistics = pd.Series(value).groupby(group[source]).agg(["size", "std", "min", "max"])
            columns += list(statistics.reindex(group[target]).fillna(UNKNOWN).to_numpy().T)

        # The cell mean plus this rater's effect, and the form's mean deviation from the cell means.
        rater_effects = deviations[("rater",)] + deviations["item", "rater"]
        cell, form = self.groups["subject", "item"], self.groups["subject", "rater"]
        cell_mean = _compute_group_means(cell, source, value - rater_effects[source], np.nan)
        columns.append(np.nan_to_num(cell_mean[cell[target]] + rater_effects[target], nan=UNKNOWN))
        cell_deviation = value - rater_effects[source] - cell_mean[cell[source]]
        columns.append(_compute_group_means(form, source, cell_deviation, 0.0)[form[target]])
        if 1 < self.n_items <= MAX_ITEM_COLUMNS:
            for group in (self.groups[("subject",)], form):
                for item in range(self.n_items):
                    is_item = self.item[source] == item
                    columns.append(_compute_group_means(group, source[is_item], value[is_item])[group[target]])
        return np.column_stack(columns)

    def _backfit_deviations(self, source: np.ndarray, residual: np.ndarray) -> dict[tuple[str, ...], np.ndarray]:
        """Backfit a shrunken effect per group to `residual`. Return each grouping's effects for every rating."""
        effects = {grouping: np.zeros(group.max() + 1) for grouping, group in self.groups.items()}
        coarse_first = sorted(effects, key=lambda grouping: effects[grouping].size)
        for grouping in coarse_first * SWEEPS:
            group, size = self.groups[grouping][source], effects[grouping].size
            residual = residual + effects[grouping][group]
            effects[grouping] = np.bincount(group, residual, size) / (np.bincount(group, None, size) + SHRINKAGE)
            residual = residual - effects[grouping][group]
        return {grouping: effects[grouping][group] for grouping, group in self.groups.items()}


def _is_grouping(values: pd.Series, codes: pd.Series) -> bool:
    """Return whether `values` groups the units in `codes`, with at least 2 units per group on average."""
    return 2 * values.nunique() <= codes.nunique()


def _compute_group_means(
    group: np.ndarray, source: np.ndarray, value: np.ndarray, fill_value: float = UNKNOWN
) -> np.ndarray:
    count = np.bincount(group[source], minlength=group.max() + 1)
    return np.where(count > 0, np.bincount(group[source], value, count.size) / np.maximum(count, 1), fill_value)
