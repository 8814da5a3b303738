"""Item scales, and the mapping from the original codes to category indices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ccttools.data.answers import Answers
from ccttools.data.cells import Scale, ensure_list, format_cell, normalize_cell, normalize_rating, parse_number
from ccttools.data.codebooks import split_numbered_label
from ccttools.data.facet import Facet
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_list, format_quoted

type ScaleOption = Iterable[Any] | Mapping[Any, Iterable[Any]] | None

MAX_CATEGORIES = 101
CATEGORY_LIMIT_ADVICE = f"The limit is {MAX_CATEGORIES}: round or bin the ratings, or pass scale='continuous'."


@dataclass(frozen=True)
class ItemScale:
    """`kind` is "ordinal", "nominal", "continuous" or "slider". For the last two, `categories` are the endpoints."""

    categories: Scale
    reversed: bool = False
    inferred: bool = False
    kind: str = "ordinal"
    # The numbers within labels such as "0 - Never".
    label_points: Scale = ()

    @property
    def is_continuous(self) -> bool:
        return self.kind in ("continuous", "slider")

    @property
    def endpoints(self) -> tuple[float, float]:
        return float(self.points[0]), float(self.points[-1])

    @property
    def points(self) -> Scale:
        return self.label_points or (tuple(range(1, len(self.categories) + 1)) if self.is_text else self.categories)

    @property
    def is_text(self) -> bool:
        return isinstance(self.categories[0], str)


def describe_scale(categories: Scale) -> str:
    first = categories[0]
    if isinstance(first, int) and categories == tuple(range(first, first + len(categories))):
        return f"{first} to {categories[-1]}"
    return format_quoted(categories, 11)


def describe_scales(labels: Sequence[Any], scales: Sequence[ItemScale]) -> str:
    if (first := scales[0]).is_continuous:
        return "{}, {:g} to {:g}".format(first.kind, *first.endpoints)
    if first.kind == "nominal":
        return f"nominal, {format_quoted(first.categories, 11)}"
    items = defaultdict(list)
    for item, scale in zip(labels, scales, strict=True):
        items[describe_scale(scale.categories)].append(item)
    if len(items) == 1:
        return next(iter(items))
    return format_list(
        [f"{scale} for {format_quoted(item_names, 3)}" for scale, item_names in items.items()], 4, separator="; "
    )


def reverse_categories(category: np.ndarray, item: np.ndarray, scales: Sequence[ItemScale]) -> np.ndarray:
    """Return `category_count - 1 - category` for reverse-coded items, and `category` for the others."""
    last = np.array([len(scale.categories) - 1 for scale in scales], dtype=np.int32)
    is_reversed = np.array([scale.reversed for scale in scales])
    return np.where(is_reversed[item], last[item] - category, category)


def normalize_missing_codes(missing: Any) -> Scale:
    """Normalize the codes in `missing`. "" is kept: it declares that a marker such as "-" can be a class."""
    cells = ("" if isinstance(code, str) and not code else normalize_cell(code) for code in ensure_list(missing))
    return tuple(normalize_rating(cell) for cell in cells if cell is not None)


def get_label_points(categories: Scale) -> Scale:
    """Return the numbers of text categories, if each has one and they are monotonic."""
    numbers = [numbered[0] if (numbered := split_numbered_label(c)) else parse_number(c) for c in categories]
    points = [number for number in numbers if number is not None]
    if not isinstance(categories[0], str) or len(set(points)) < len(categories):
        return ()
    return tuple(points) if sorted(points) in (points, points[::-1]) else ()


def validate_scale_option(scale: ScaleOption, missing: Scale) -> Scale | dict[Any, Scale] | None:
    """Validate the `scale=` option, and return one scale, a dict of scales by item, or None."""
    if scale is None:
        return None
    if isinstance(scale, Mapping):
        return {
            item: check_scale(categories, missing, f"The scale of item {item!r}") for item, categories in scale.items()
        }
    return check_scale(scale, missing, "The scale")


def check_scale(scale: Any, missing: Scale, title: str) -> Scale:
    example = "such as [1, 2, 3, 4, 5] or ['low', 'medium', 'high']"
    if isinstance(scale, str | set | frozenset) or not isinstance(scale, Iterable):
        raise DataError(f"{title} is {scale!r}, which lists no ordered categories. List them, {example}.")
    values = list(islice(scale, MAX_CATEGORIES + 1))
    cells = [cell for cell in map(normalize_cell, values) if cell is not None]
    keys = [normalize_rating(cell) for cell in cells]
    if len(keys) < 2 or len(set(keys)) < len(values):
        raise DataError(f"{title} needs two or more categories, all different, {example}; it is {values!r}.")
    if len(keys) > MAX_CATEGORIES:
        raise DataError(f"{title} has too many categories. {CATEGORY_LIMIT_ADVICE}")
    if overlap := [key for key in keys if key in missing]:
        raise DataError(f"{title} includes {format_quoted(overlap)}, which is also in missing=. Remove it from one.")
    if any(isinstance(key, str) for key in keys):
        return tuple(map(format_cell, cells))
    return tuple(keys) if all(isinstance(key, int) for key in keys) else tuple(map(float, keys))


def encode_categories(answers: Answers, item: Facet, scales: Sequence[ItemScale]) -> np.ndarray:
    """Return each rating's category index on its item's scale, after reversal."""
    kinds = {categories: kind for kind, categories in enumerate(dict.fromkeys(s.categories for s in scales))}
    keys = [normalize_rating(cell) for cell in answers.cells]
    lookup = np.empty((len(kinds), len(keys)), dtype=np.int32)
    label_points = {scale.categories: scale.label_points for scale in scales}
    for categories, kind in kinds.items():
        positions = {
            normalize_rating(code): index
            for codes in (label_points[categories], categories)
            for index, code in enumerate(codes)
        }
        lookup[kind] = [positions.get(key, -1) for key in keys]
    kind_of_rating = np.array([kinds[scale.categories] for scale in scales])[item.codes]
    category = lookup[kind_of_rating, answers.codes]
    if (category < 0).any():
        kind = kind_of_rating[category.argmin()]
        is_invalid = (category < 0) & (kind_of_rating == kind)
        item_names = f" of {format_quoted(item.labels[np.unique(item.codes[is_invalid])])}" if len(kinds) > 1 else ""
        raise answers.build_error(
            is_invalid,
            f"ratings that are not on the scale{item_names} ({describe_scale(list(kinds)[kind])})",
            "Correct them, list them in missing=, or list every category in scale=.",
        )
    return reverse_categories(category, item.codes, scales)
