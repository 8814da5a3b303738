"""Normalization and parsing of cell values: blanks, numbers, dates and text."""

import datetime
import json
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ccttools.utils.errors import DataError

type Cell = str | int | float | pd.Timestamp
type Label = str | int
type Category = int | float | str
type Scale = tuple[Category, ...]

LABEL_SEPARATOR = " / "

MISSING_MARKERS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "\\n", ".", "?", "-", "\u2013", "\u2014"}
)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?", re.ASCII)
# Excel's errors in any language end in ! or ?, and LibreOffice also writes Err:502. A narrow column shows ####.
_ERROR_VALUE = re.compile(r"#[¡¿]?[^\Wa-z][^\sa-z]*[!?]|#(N/A|NV|GETTING_DATA)|#{4,}|Err:\d{3}")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def normalize_cell(value: Any) -> Cell | None:
    """Convert `value` to a `Cell`: strip text, convert an integral float to int, and return None for a blank."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return value.strip().strip("\ufeff\u200b") or None
    if isinstance(value, int):
        return value
    if isinstance(value, list | np.ndarray | dict):
        return _format_container(value.tolist() if isinstance(value, np.ndarray) else value)
    if pd.isna(value) is True:
        return None
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            return str(value)
        return int(value) if value == int(value) else float(value)
    if isinstance(value, datetime.date):
        return pd.Timestamp(value)
    return str(value)


def _format_container(value: list[Any] | dict[Any, Any]) -> str | None:
    """Join a flat list into one label, such as "judge-a / prompt-1". Serialize a dict or nested list as JSON."""
    if isinstance(value, dict) or any(isinstance(part, list | dict) for part in value):
        return json.dumps(value, default=str, skipkeys=True, ensure_ascii=False)
    return (
        LABEL_SEPARATOR.join("" if cell is None else format_cell(cell) for cell in map(normalize_cell, value)) or None
    )


def format_cell(cell: Cell) -> str:
    if isinstance(cell, pd.Timestamp):
        return cell.date().isoformat() if cell == cell.normalize() else cell.isoformat()
    return str(cell)


def ensure_list(value: Any) -> list[Any]:
    """Return `value` as a list: empty for None, and of one element for a string or a scalar."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def factorize_cells(column: pd.Series) -> tuple[np.ndarray, list[Cell]]:
    """Return each row's index among the unique normalized cells of `column` (-1 for a blank), and those cells.

    All parsing operates on the unique cells, so that Python never loops over ratings.
    """
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # cells that hold lists
        codes, values = pd.factorize(column.map(normalize_cell))
    positions: dict[Cell, int] = {}
    cells = map(normalize_cell, values.tolist())
    merged = [-1 if cell is None else positions.setdefault(cell, len(positions)) for cell in cells]
    return np.array([*merged, -1], dtype=np.int32)[codes], list(positions)


def get_categorical_order(column: pd.Series) -> list[Cell] | None:
    """Return the categories of a Categorical, or None if their order is only the default sort order of pandas."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if not column.cat.ordered and column.cat.categories.is_monotonic_increasing:
        return None
    return factorize_cells(pd.Series(column.cat.categories))[1]


def is_missing_marker(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() in MISSING_MARKERS


def is_error_value(cell: Cell) -> bool:
    """Whether `cell` is the result of a spreadsheet formula that failed."""
    return isinstance(cell, str) and _ERROR_VALUE.fullmatch(cell) is not None


def parse_number(cell: Cell) -> int | float | None:
    """Parse a number with a decimal point or comma. Return None if `cell` is not numeric."""
    if isinstance(cell, int | float):
        return cell + 0  # True counts as 1
    if not isinstance(cell, str) or not _NUMBER.fullmatch(text := cell.replace("\u2212", "-")):
        return None
    number = float(text.replace(",", "."))
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number


def normalize_rating(cell: Cell) -> Category:
    """Return the key by which ratings, categories and missing codes are compared."""
    number = parse_number(cell)
    if number is not None:
        return number
    text = format_cell(cell).casefold()
    return {"false": 0, "true": 1}.get(text, text)


def parse_numbers(cells: Sequence[Cell], column: str, semicolons: bool) -> list[int | float | None]:
    """Parse the `cells` of `column` as numbers. Raise if a decimal mark could be a thousands separator.

    If `semicolons` is true, the file is semicolon-delimited and the expected decimal mark is the comma.
    """
    numbers = [parse_number(cell) for cell in cells]
    texts = [c for c, n in zip(cells, numbers, strict=True) if n is not None and isinstance(c, str)]
    expected_mark, other_mark = ",." if semicolons else ".,"
    ambiguous = [text for text in texts if other_mark in text]
    if ambiguous and (any(expected_mark in text for text in texts) or all(map(_THOUSANDS.fullmatch, ambiguous))):
        raise DataError(
            f"Column {column!r} holds {ambiguous[0]!r}, where {other_mark!r} may mark decimals or thousands. "
            f"Write its numbers with {expected_mark!r} for decimals and no thousands separator."
        )
    return numbers
