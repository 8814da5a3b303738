"""Detects crossed subject columns and reconciled ratings in the raw data, for the default model."""

import numpy as np
import pandas as pd
from scipy.stats import f_oneway

from ccttools.design.design import MIN_GRID_DENSITY, Design, format_group_labels

LEVEL_EFFECT_ALPHA = 0.001
# Ratings are reconciled if this many large disagreements are expected, and at most this proportion is observed.
MIN_EXPECTED_DISAGREEMENTS, MAX_OBSERVED_PROPORTION = 20, 0.1


def detect_crossed_columns(design: Design, columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return the subject `columns` if they are crossed experimental factors, such as document and system, or else ().

    Most of their combinations must occur, and each must affect the ratings. That excludes an id nested in a site.
    """
    if len(columns) < 2:
        return ()
    groupings = [format_group_labels(design.covariate(column, "subject")) for column in columns]
    if design.count_levels("subject") < MIN_GRID_DENSITY * np.prod(
        [float(len(set(grouping))) for grouping in groupings]
    ):
        return ()
    ratings = _subtract_group_means(
        pd.Series(design.category, dtype=float), [design.compute_index("item"), design.compute_index("rater")]
    )
    means = ratings.groupby(design.compute_index("subject")).mean()

    def has_level_effect(grouping: np.ndarray) -> bool:
        residuals = _subtract_group_means(means, [other for other in groupings if other is not grouping])
        groups = [group for _, group in residuals.groupby(grouping)]
        return (
            2 <= len(groups) <= len(residuals) / 2
            and residuals.std() > 1e-9
            and f_oneway(*groups).pvalue < LEVEL_EFFECT_ALPHA
        )

    return columns if all(map(has_level_effect, groupings)) else ()


def _subtract_group_means(values: pd.Series, groupings: list[np.ndarray]) -> pd.Series:
    for grouping in groupings:
        values = values - values.groupby(grouping).transform("mean")
    return values


def detect_reconciliation_distance(design: Design) -> int | None:
    """Return the distance at which disagreements between raters are truncated, or None.

    For independent raters, the ratio of within-cell to between-cell pairs decays with distance no faster than a
    normal density. The ratios at two distances therefore give a lower estimate of the count at the next.
    """
    assert design.category is not None
    if design.has_split_cells:
        return None
    category_count, cell = int(design.scales[-1]), design.qualify_name("cell")
    is_longest_scale = design.n_categories[design.compute_index("item")] == category_count
    counts = np.zeros((design.count_levels(cell), category_count))
    np.add.at(counts, (design.compute_index(cell)[is_longest_scale], design.category[is_longest_scale]), 1)
    pair_counts = counts * (counts.sum(1, keepdims=True) - 1)
    margins = pd.DataFrame(pair_counts).groupby(design.map_levels(cell, "item")).sum().to_numpy()
    tables = counts.T @ counts - np.diag(counts.sum(0)), margins.T @ (margins / margins.sum(1, keepdims=True).clip(1))
    observed, baseline = (np.array([np.trace(table, k) for k in range(category_count)]) for table in tables)
    for distance in range(1, category_count - 1):
        if not observed[distance - 1 : distance + 1].all():
            return None
        previous_ratio, ratio = observed[distance - 1 : distance + 1] / baseline[distance - 1 : distance + 1]
        expected = (
            baseline[distance + 1] * ratio * min(ratio / previous_ratio, 1) ** ((2 * distance + 1) / (2 * distance - 1))
        )
        # Pairs share ratings, so scale their count down to the number of ratings.
        effective_count = expected * counts[counts.sum(1) > 1].sum() / max(pair_counts.sum(), 1)
        if (
            effective_count >= MIN_EXPECTED_DISAGREEMENTS
            and observed[distance + 1 :].sum() <= MAX_OBSERVED_PROPORTION * expected
        ):
            return distance
    return None
