"""Converts the model's category indices to scale points and to the original coding, which undoes `reverse=`.

On a continuous scale, the category is a proportion of the scale.
"""

import numpy as np

from ccttools.data.cells import Category, Scale
from ccttools.data.rows import Rows


def list_categories_by_index(rows: Rows) -> list[Scale]:
    """Return each item's original codes in the order of the category indices."""
    scales = zip(rows.categories.values(), rows.reversed, strict=True)
    return [scale[::-1] if is_reversed else scale for scale, is_reversed in scales]


def list_distinct_categories(rows: Rows) -> list[Category]:
    """Return the codes of all items, those of the longest scale first."""
    scales = sorted(rows.categories.values(), key=len, reverse=True)
    return list(dict.fromkeys(code for scale in scales for code in scale))


def build_category_labels(rows: Rows) -> np.ndarray:
    """Return the original code by item and category index, padded with None beyond an item's scale."""
    labels = np.full((len(rows.reversed), rows.n_categories.max()), None)
    for row, scale in zip(labels, list_categories_by_index(rows), strict=True):
        row[: len(scale)] = scale
    return labels


def decode_categories(rows: Rows, item: np.ndarray, category: np.ndarray) -> np.ndarray:
    """Convert `category` to the original codes or numbers."""
    return _look_up_values(rows, build_category_labels(rows), item, category)


def convert_to_points(rows: Rows, item: np.ndarray, category: np.ndarray) -> np.ndarray:
    """Convert `category` to scale points, after `reverse=`."""
    return _look_up_values(rows, rows.points, item, category)


def reflect_points(rows: Rows, item: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    """Reflect `values`, in scale points, about the midpoint of each `item`'s scale."""
    return (np.nanmin(rows.points, axis=1) + np.nanmax(rows.points, axis=1))[item] - values


def decode_points(rows: Rows, item: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Reflect those `values` whose `item` is reverse-coded."""
    return np.where(rows.reversed[item], reflect_points(rows, item, values), values)


def compute_point_range(rows: Rows, margin: float = 0.0) -> tuple[float, float]:
    """Return the lowest and highest scale point of any item, each moved outward by `margin` times their distance."""
    low, high = np.nanmin(rows.points), np.nanmax(rows.points)
    return low - margin * (high - low), high + margin * (high - low)


def _look_up_values(rows: Rows, table: np.ndarray, item: np.ndarray, category: np.ndarray) -> np.ndarray:
    if not rows.is_continuous:
        return table[item, category]
    start, end = table.astype(float)[item].T
    return start + (end - start) * category
