"""Nominal, continuous and slider scales."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from ccttools.data.answers import Answers, get_categorical_values
from ccttools.data.cells import Scale, ensure_list, format_cell, normalize_rating, parse_numbers
from ccttools.data.facet import Facet
from ccttools.data.labels import build_natural_sort_key
from ccttools.data.scales import MAX_CATEGORIES, ItemScale, encode_categories
from ccttools.data.table import Table
from ccttools.utils.errors import DataError, suggest_nearest_name

NAMED_KINDS = ("continuous", "nominal")


def resolve_scale_kind(scale: Any, bounds: Any, reverse: Any) -> str:
    """Validate `scale`, `bounds` and `reverse`, and return the kind of scale that they specify."""
    if isinstance(scale, str) and scale not in NAMED_KINDS:
        raise DataError(
            f"scale= is {scale!r}.{suggest_nearest_name(scale, NAMED_KINDS)} It takes 'continuous', 'nominal', or the "
            "ordered categories, such as [1, 2, 3, 4, 5] or ['low', 'medium', 'high']."
        )
    kind = scale if isinstance(scale, str) else "ordinal"
    if bounds is not None and kind != "continuous":
        raise DataError("bounds= gives the ends of a slider, and needs scale='continuous'.")
    if kind == "nominal" and ensure_list(reverse):
        raise DataError("Unordered classes have no direction, so reverse= does not apply to them.")
    return kind if bounds is None else "slider"


def build_shared_scale(kind: str, answers: Answers, bounds: Any, missing: Scale) -> Scale:
    """Return the classes of a nominal scale, or the two endpoints of a continuous one."""
    if kind == "slider":
        return _validate_bounds(bounds)
    if len(answers.cells) < 2:
        raise answers.build_error(answers.codes >= 0, "one value throughout", "There is nothing to fit.")
    if kind == "nominal":
        return _collect_classes(answers, missing)
    values = _parse_continuous_ratings(answers)
    return float(values.min()), float(values.max())


def get_listed_classes(table: Table, columns: Iterable[str], missing: Scale) -> Scale:
    """Return the classes that a pandas Categorical or value labels list, whether used or not."""
    classes = []
    for name in columns:
        classes += get_categorical_values(table.get_raw_column(name))
        if codebook := table.get_codebook(name):
            labels = codebook.labels.items()
            classes += [label for code, label in labels if not codebook.is_missing(code) and code not in missing]
    listed = (cell for cell in dict.fromkeys(classes) if normalize_rating(cell) not in missing)
    return tuple(cell if isinstance(cell, int | float) else format_cell(cell) for cell in listed)


def encode_ratings(answers: Answers, item: Facet, scales: tuple[ItemScale, ...]) -> np.ndarray:
    """Return each rating as stored: its category index after reversal, or on a continuous scale its value."""
    if not scales[0].is_continuous:
        return encode_categories(answers, item, scales)
    values, (low, high) = _parse_continuous_ratings(answers), scales[0].endpoints
    if scales[0].kind == "slider" and (outside := (values < low) | (values > high)).any():
        advice = "Correct them, list them in missing=, or widen bounds=."
        raise answers.build_error(outside, f"ratings outside the slider's {low:g} to {high:g}", advice)
    return values


def _validate_bounds(bounds: Any) -> Scale:
    endpoints = list(bounds) if isinstance(bounds, Iterable) else []
    if (
        len(endpoints) != 2
        or not all(isinstance(endpoint, Real) for endpoint in endpoints)
        or not -np.inf < endpoints[0] < endpoints[1] < np.inf
    ):
        raise DataError(f"bounds= takes the low and the high end of the slider, such as (0, 100), not {bounds!r}.")
    return tuple(map(float, endpoints))


def _parse_continuous_ratings(answers: Answers) -> np.ndarray:
    numbers = parse_numbers(answers.cells, answers.columns[0], answers.table.semicolons)
    values = np.array(numbers, dtype=float)[answers.codes]
    if np.isnan(values).any():
        advice = "Correct them, or list codes for no rating in missing=."
        raise answers.build_error(np.isnan(values), "ratings that are not finite numbers", advice)
    return values


def _collect_classes(answers: Answers, missing: Scale) -> Scale:
    listed = get_listed_classes(answers.table, answers.columns, missing)
    cells = {normalize_rating(cell): cell for cell in (*listed, *answers.cells)}
    if len(cells) > MAX_CATEGORIES:
        raise DataError(
            f"The ratings have {len(cells):,} different classes, and the limit is {MAX_CATEGORIES}. Merge rare "
            "classes. If each item has options of its own, list them by item in scale=, and fit cct.gcm()."
        )
    if any(isinstance(key, str) for key in cells):
        return tuple(sorted(map(format_cell, cells.values()), key=build_natural_sort_key))
    return tuple(sorted(cells if all(isinstance(key, int) for key in cells) else map(float, cells)))
