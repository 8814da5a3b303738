"""The predictors of each subject's truth that the judges' ratings give. They become covariates of the subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Ratings, Rows
from ccttools.data.decoding import convert_to_points
from ccttools.design.design import Design, format_group_labels
from ccttools.design.formula import Encoding, encode_formula

PREDICTOR_PREFIX = "judge_predictor_"
MIN_SD = 1e-9


@dataclass(frozen=True)
class JudgeTable:
    """The judges' mean `points` by subject, judge and item, and the subjects' `covariates` and `groups`.

    `covariates` are the means of the encoded columns over a subject's ratings by judges. Missing values are NaN.
    """

    subjects: pd.Index
    points: np.ndarray
    covariates: np.ndarray
    groups: Mapping[str, np.ndarray]

    def update_from(self, new: "JudgeTable") -> "JudgeTable":
        """Return the subjects of `new`, whose missing values are filled from this table, and then the others."""
        index = self.subjects.get_indexer(new.subjects)
        others = np.setdiff1d(np.arange(len(self.subjects)), index)

        def merge_values(old_values: np.ndarray, new_values: np.ndarray) -> np.ndarray:
            merged = np.concatenate([new_values, old_values[others]])
            rows = np.flatnonzero(index >= 0)
            merged[rows] = np.where(pd.isna(merged[rows]), old_values[index[rows]], merged[rows])
            return merged

        return JudgeTable(
            new.subjects.append(self.subjects[others]),
            merge_values(self.points, new.points),
            merge_values(self.covariates, new.covariates),
            {column: merge_values(self.groups[column], values) for column, values in new.groups.items()},
        )


@dataclass(frozen=True)
class JudgeCoding:
    """The JSON constants that turn a `JudgeTable` into predictors, estimated from the fitted ratings.

    `item_weights` are by item and construct, and signed. `means` are by judge and item, and `sds` by judge and
    construct. `panel_sds` are those of the judges' mean. `variance_ratios` holds, by grouping column, the ratio of
    the variance between groups to that within them, for each column of `_summarize_judges`.
    `formula` has the covariates that are predictors, and `choices` the coding of their columns.
    """

    judges: Sequence[Any]
    item_weights: Sequence[Sequence[float]]
    variance_ratios: Mapping[str, Any]
    formula: str | None
    choices: dict[str, Any]
    covariate_count: int = 0
    means: Sequence[Sequence[float]] = ()
    sds: Sequence[Sequence[float]] = ()
    panel_sds: Sequence[float] = ()

    @classmethod
    def estimate_from(
        cls, ratings: Ratings, judges: Sequence[Any], weights: np.ndarray, groupings: Sequence[str], formula: str | None
    ) -> "JudgeCoding":
        coding = cls(list(judges), weights.tolist(), dict.fromkeys(groupings), formula, {})
        table = coding.tabulate_ratings(ratings)
        means = np.nan_to_num(_average_available(table.points, 0))
        by_construct = _average_by_construct(table.points - means, weights)
        sds = np.nan_to_num(np.sqrt(_average_available(by_construct**2, 0)))
        coding = replace(coding, covariate_count=table.covariates.shape[1], means=means.tolist(), sds=sds.tolist())
        summaries = coding._summarize_judges(table)
        return replace(
            coding,
            panel_sds=np.nan_to_num(np.sqrt(_average_available(summaries[:, : weights.shape[1]] ** 2, 0))).tolist(),
            variance_ratios={
                column: _estimate_variance_ratio(summaries, labels).tolist() for column, labels in table.groups.items()
            },
        )

    @property
    def has_item_predictors(self) -> bool:
        return bool((np.count_nonzero(self.item_weights, axis=0) > 1).any())

    def list_panel_predictors(self) -> list[str]:
        covariates = [f"covariate {number + 1}" for number in range(self.covariate_count)]
        return [*self.list_group_levels(["mean"]), *covariates]

    def list_deviation_predictors(self) -> list[str]:
        return self.list_group_levels(self.judges) if len(self.judges) > 1 else []

    def list_predictor_indices(self) -> dict[str, np.ndarray]:
        """Return the columns of `compute_predictors` for each kind of predictor, in the shape of its slopes."""
        item_count, construct_count = np.shape(self.item_weights)
        panel_count = len(self.list_panel_predictors())
        count = panel_count + len(self.list_deviation_predictors())
        by_construct = np.arange(count * construct_count).reshape(count, construct_count)
        by_item = np.arange((1 + len(self.variance_ratios)) * item_count * self.has_item_predictors)
        return {
            "panel": by_construct[:panel_count],
            "deviation": by_construct[panel_count:],
            "item": by_construct.size + by_item.reshape(-1, item_count),
        }

    def tabulate_ratings(self, ratings: Ratings) -> JudgeTable:
        """Collect the ratings by `judges`, with a row for every subject of `ratings`."""
        codes, subjects = ratings.codes, ratings.labels["subject"]
        judge = pd.Index(self.judges, dtype=object).get_indexer(ratings.labels["rater"])[codes["rater"]]
        rows = np.flatnonzero(judge >= 0)
        subject, item, category = (codes[name].to_numpy()[rows] for name in ("subject", "item", "category"))
        shape = (len(subjects), len(self.judges), len(self.item_weights))
        cell = np.ravel_multi_index((subject, judge[rows], item), shape)
        points = average_by_index(convert_to_points(ratings, item, category), cell, int(np.prod(shape)))
        covariates = np.full((len(subjects), self.covariate_count), np.nan)
        if self.formula and rows.size:
            matrix = encode_judge_covariates(ratings.take(rows), self.formula, self.choices).matrix
            covariates = average_by_index(matrix, subject, len(subjects))
        groups = {column: format_group_labels(ratings.covariate(column, "subject")) for column in self.variance_ratios}
        return JudgeTable(subjects, points.reshape(shape), covariates, groups)

    def compute_predictors(self, table: JudgeTable) -> np.ndarray:
        """Return a row per subject of `table`, with the columns that `list_predictor_indices` describes."""
        summaries = self._summarize_judges(table)
        group_means = [
            _compute_group_means(summaries, table.groups[column], np.array(ratio))
            for column, ratio in self.variance_ratios.items()
        ]
        levels = np.stack([np.where(np.isnan(summaries), sum(group_means), summaries), *group_means], axis=1)
        item_count, construct_count = np.shape(self.item_weights)
        mean, deviations, item_deviations = np.split(levels, [construct_count, -item_count], axis=2)
        parts = [
            np.nan_to_num(_divide_by_sd(mean, self.panel_sds)),
            np.nan_to_num(table.covariates).repeat(construct_count, axis=1),
            *[deviations] * (len(self.judges) > 1),
            *[item_deviations] * self.has_item_predictors,
        ]
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def list_group_levels(self, names: Sequence[Any]) -> list[str]:
        """Return the labels of the predictors `names`, and then of their means by each grouping column."""
        suffixes = ["", *(f" by {column}" for column in self.variance_ratios)]
        return [f"{name}{suffix}" for suffix in suffixes for name in names]

    def _summarize_judges(self, table: JudgeTable) -> np.ndarray:
        """Return columns of the judges' standardized mean by construct, and of its deviations by judge and by item."""
        by_construct = _average_by_construct(table.points - np.array(self.means), np.array(self.item_weights))
        standardized = _divide_by_sd(by_construct, self.sds)
        mean = _average_available(standardized, 1)
        deviations = (standardized - mean[:, None]).reshape(len(mean), -1)
        return np.hstack([mean, deviations, self._compute_item_deviations(table)])

    def _compute_item_deviations(self, table: JudgeTable) -> np.ndarray:
        """Return by subject and item the judges' mean deviation from their own ratings of the item's construct."""
        weights, centered = np.array(self.item_weights), table.points - np.array(self.means)
        membership = np.sign(weights) / np.maximum(np.count_nonzero(weights, axis=1), 1)[:, None]
        deviations = centered - np.nan_to_num(_average_by_construct(centered, weights)) @ membership.T
        return _average_available(_divide_by_sd(deviations, self.sds @ np.abs(membership).T), 1)


def format_predictor_column(index: int) -> str:
    return f"{PREDICTOR_PREFIX}{index + 1}"


def attach_predictors[R: Rows](ratings: R, subjects: pd.Index, predictors: np.ndarray) -> R:
    """Return `ratings` with a covariate for each column of `predictors`, whose rows are those of `subjects`."""
    rows = predictors[subjects.get_indexer(ratings.labels["subject"])]
    return ratings.assign_subject_columns({format_predictor_column(k): column for k, column in enumerate(rows.T)})


def encode_judge_covariates(ratings: Ratings, formula: str, choices: dict[str, Any]) -> Encoding:
    """Encode `formula` for each of the judges' `ratings`. Codings that `choices` lacks are added to it."""
    design = Design.from_ratings(ratings, choices)
    encoding = encode_formula(formula, "rating", design)
    choices.update(design.choices)
    return encoding


def average_by_index(values: np.ndarray, index: np.ndarray, size: int) -> np.ndarray:
    """Return the mean of the rows of `values` for each `index` below `size`, and NaN where there are none."""
    totals = np.zeros((size, *values.shape[1:]))
    np.add.at(totals, index, values)
    counts = np.bincount(index, minlength=size)
    return (totals.T / np.where(counts > 0, counts, np.nan)).T


def _average_available(values: np.ndarray, axis: int) -> np.ndarray:
    counts = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(counts > 0, counts, np.nan)


def _average_by_construct(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average the last axis of `values`, the items, over those of each construct that are not NaN."""
    totals = np.isfinite(values) @ np.abs(weights)
    return np.nan_to_num(values) @ weights / np.where(totals > 0, totals, np.nan)


def _divide_by_sd(values: np.ndarray, sds: Any) -> np.ndarray:
    """A judge whose ratings are constant counts as missing."""
    return values / np.where(np.array(sds) > MIN_SD, sds, np.nan)


def _estimate_variance_ratio(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the one-way ANOVA estimate for each column of `values`."""
    groups = pd.DataFrame(values).groupby(labels)
    counts = groups.count()
    within = (groups.var() * (counts - 1)).sum() / (counts - 1).clip(lower=0).sum()
    between = groups.mean().var() - within * (1 / counts.where(counts > 0)).mean()
    return (between / within.clip(lower=MIN_SD)).fillna(0).clip(lower=0).to_numpy()


def _compute_group_means(values: np.ndarray, labels: np.ndarray, variance_ratio: np.ndarray) -> np.ndarray:
    """Return each subject's group mean, shrunk toward 0 so that one slope suits groups of any size."""
    groups = pd.DataFrame(values).groupby(labels)
    totals, counts = (groups.transform(name).to_numpy() for name in ("sum", "count"))
    return variance_ratio * totals / (1 + variance_ratio * counts)
