"""Ordinal scales that `scale=` does not declare: those in a column's metadata, and those inferred from the ratings."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ccttools.data.answers import Answers
from ccttools.data.cells import (
    Category,
    Cell,
    Scale,
    factorize_cells,
    format_cell,
    get_categorical_order,
    normalize_rating,
)
from ccttools.data.codebooks import Codebook, find_nonresponse, parse_rating_code, split_numbered_label
from ccttools.data.outlier_codes import find_outlier_codes, find_rare_codes
from ccttools.data.scales import CATEGORY_LIMIT_ADVICE, MAX_CATEGORIES, check_scale
from ccttools.data.table import Table
from ccttools.utils.errors import DataError

# Half points are a scale only in regular use. A few among integers are more likely errors or averages.
_MIN_HALF_POINT_COUNT, _MIN_HALF_POINT_PROPORTION = 3, 0.05


def get_column_scale(table: Table, name: str, missing: Scale) -> Scale | None:
    """Return the scale of a column's value labels or ordered Categorical, without labels such as "don't know"."""
    column = table.get_raw_column(name)
    if codebook := table.get_codebook(name):
        return _get_labelled_scale(codebook, factorize_cells(column)[1], missing)
    order = [cell for cell in get_categorical_order(column) or () if not _is_listed(cell, missing)]
    if not order or not column.cat.ordered:
        return None
    # pandas sorts text lexicographically, "10" before "2", so the numbers in it give the order.
    is_alphabetical = all(isinstance(cell, str) for cell in order) and order == sorted(order)
    if is_alphabetical and not any(isinstance(parse_rating_code(cell), str) for cell in order):
        order.sort(key=parse_rating_code)
    nonresponse = find_nonresponse(list(map(format_cell, order)))
    categories = [cell for index, cell in enumerate(order) if index not in nonresponse]
    return check_scale(categories, missing, f"The Categorical in column {name!r}")


def reject_nonresponse(answers: Answers, mask: np.ndarray) -> None:
    """Raise for a code such as 6 = "don't know" beyond the other ratings that `mask` selects."""
    if not answers.labels:
        return
    used = [
        int(code)
        for code in np.unique(answers.codes[mask])
        if not isinstance(normalize_rating(answers.cells[code]), str)
    ]
    used.sort(key=lambda code: normalize_rating(answers.cells[code]))
    codes = [used[index] for index in find_nonresponse([answers.labels.get(code, "") for code in used])]
    advice = f"If they mean no rating, pass missing={[normalize_rating(answers.cells[code]) for code in codes]}."
    answers.reject_codes(
        codes, "codes whose labels are not ratings", f"{advice} Otherwise list the categories in scale=."
    )


def infer_scale(answers: Answers, item: np.ndarray, mask: np.ndarray) -> Scale:
    """Return the range of integers or half points in the ratings that `mask` selects, or raise for outliers."""
    code_counts = np.bincount(answers.codes[mask])
    keys = {int(code): normalize_rating(answers.cells[code]) for code in np.flatnonzero(code_counts)}

    def build_error(invalid: Iterable[Category], problem: str, advice: str) -> DataError:
        invalid_keys = set(invalid)
        codes = [code for code, key in keys.items() if key in invalid_keys]
        return answers.build_error(mask & np.isin(answers.codes, codes), problem, advice)

    if texts := [key for key in keys.values() if isinstance(key, str)]:
        advice = "List all the categories from low to high in scale=, or codes for no rating in missing=."
        advice += " For classes without an order, pass scale='nominal'."
        raise build_error(texts, "no order, only text whose order is not known", advice)
    _reject_conflicting_labels(answers, item, mask)
    counts: dict[float, int] = {}
    for code, key in keys.items():
        counts[float(key)] = counts.get(float(key), 0) + int(code_counts[code])
    if (fractions := [value for value in counts if value % 1]) and not _has_half_points(counts):
        advice = "Correct them, list them in missing=, or list all the ordered categories in scale=."
        advice += " For measurements or sliders, pass scale='continuous'."
        advice += f" {CATEGORY_LIMIT_ADVICE}" if len(keys) > MAX_CATEGORIES else ""
        raise build_error(fractions, "ratings that are not whole numbers", advice)
    values = sorted({int(np.ceil(value)) for value in counts})
    outliers, problem = find_outlier_codes(values), "codes far from the other ratings"
    if not outliers and not fractions:
        # A labelled code is a valid category.
        labelled = {keys.get(code) for code in answers.labels}
        rare = find_rare_codes({value: counts[value] for value in values})
        outliers, problem = [value for value in rare if value not in labelled], "rare codes beyond the other ratings"
    if outliers:
        inliers = [value for value in values if value not in outliers]
        advice = f"If they mean no rating, pass missing={outliers}. Otherwise list the categories in scale=."
        invalid = [value for value in counts if np.ceil(value) in outliers]
        raise build_error(invalid, f"{problem}, which run from {inliers[0]} to {inliers[-1]}", advice)
    low, high, step = min(counts), max(counts), 0.5 if fractions else 1
    if low == high:
        raise build_error([low], "one value throughout", "List all the possible categories in scale=.")
    if (size := round((high - low) / step) + 1) > MAX_CATEGORIES:
        advice = f"{CATEGORY_LIMIT_ADVICE} Codes for no rating go in missing=, and a scale with gaps in scale=."
        raise build_error([low, high], f"a range of {size:,} categories, whose endpoints are", advice)
    return tuple(low + step * index for index in range(size)) if fractions else tuple(range(values[0], values[-1] + 1))


def _has_half_points(counts: dict[float, int]) -> bool:
    halves = {value: count for value, count in counts.items() if value % 1}
    total = sum(halves.values())
    is_regular = total >= max(_MIN_HALF_POINT_COUNT, _MIN_HALF_POINT_PROPORTION * sum(counts.values()))
    # One distinct half point is enough only where it is the only possible one, as in 0, 0.5, 1.
    is_varied = len(halves) > 1 or max(counts) - min(counts) == 1
    return is_regular and is_varied and all(value % 1 == 0.5 for value in halves)


def _reject_conflicting_labels(answers: Answers, item: np.ndarray, mask: np.ndarray) -> None:
    """Raise if one number has several labels within an item, such as "1 - Low" and "1 - High"."""
    if not answers.labels:
        return
    cell_count = len(answers.cells)
    first_codes: dict[tuple[int, Category], int] = {}
    for pair in np.unique(item[mask].astype(np.int64) * cell_count + answers.codes[mask]).tolist():
        item_code, code = divmod(pair, cell_count)
        if code in answers.labels:
            first = first_codes.setdefault((item_code, normalize_rating(answers.cells[code])), code)
            if answers.labels[first].casefold() != answers.labels[code].casefold():
                advice = "Correct them, or list all the categories from low to high in scale=."
                answers.reject_codes([first, code], "one number with several labels", advice)


def _get_labelled_scale(codebook: Codebook, cells: Iterable[Cell], missing: Scale) -> Scale | None:
    def is_valid(code: int | float) -> bool:
        return (
            not codebook.is_missing(code)
            and code not in missing
            and not _is_listed(codebook.labels.get(code, ""), missing)
        )

    labelled = sorted(code for code in codebook.labels if isinstance(code, int | float) and is_valid(code))
    nonresponse = {labelled[index] for index in find_nonresponse([codebook.labels[code] for code in labelled])}
    labelled = [code for code in labelled if code not in nonresponse]
    used = {cell for cell in cells if isinstance(cell, int | float) and is_valid(cell)} - nonresponse
    codes = [code for code in sorted({*labelled, *used}) if isinstance(code, int)]
    if (
        len(labelled) < 2
        or len(codes) < len({*labelled, *used})
        or (codes[0], codes[-1]) != (labelled[0], labelled[-1])
    ):
        return None
    if len({right - left for left, right in pairwise(codes)}) == 1 and used <= set(labelled) and len(codes) > 2:
        return tuple(codes) if len(codes) <= MAX_CATEGORIES else None
    # Often only the endpoints have labels.
    is_plausible = not find_outlier_codes(codes) and codes[-1] - codes[0] < MAX_CATEGORIES
    return tuple(range(codes[0], codes[-1] + 1)) if is_plausible else None


def _is_listed(cell: Cell, missing: Scale) -> bool:
    spellings = [format_cell(cell), *(split_numbered_label(format_cell(cell)) or ())] if cell != "" else []
    return any(normalize_rating(spelling) in missing for spelling in spellings)
