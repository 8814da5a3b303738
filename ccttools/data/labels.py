"""Labels of subjects, items, raters and occasions: their type, order and matching."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ccttools.data.cells import LABEL_SEPARATOR, Cell, Label, format_cell, normalize_cell
from ccttools.utils.errors import DataError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted

_INTEGER = re.compile(r"(0|-?[1-9]\d{0,17})(\.0+)?", re.ASCII)
_DIGITS = re.compile(r"(\d+)", re.ASCII)


def convert_to_labels(cells: Sequence[Cell], untyped: bool = False) -> list[Label]:
    """Convert `cells` to labels that are all int or all str. If `untyped` is true, "101" is an integer."""
    integers: list[Label] = []
    for cell in cells:
        if type(cell) is int and abs(cell) < 2**63:
            integers.append(cell)
        elif untyped and isinstance(cell, str) and (match := _INTEGER.fullmatch(cell)):
            integers.append(int(match[1]))
        else:
            return [format_cell(cell) for cell in cells]
    return integers


def build_label_index(labels: Sequence[Label]) -> pd.Index:
    kinds = set(map(type, labels))
    return pd.Index(labels, dtype="int64" if kinds == {int} else "str" if kinds == {str} else object)


def build_natural_sort_key(label: Label) -> tuple[Any, ...]:
    """Return a case-insensitive key for natural sorting, in which "r2" precedes "r10"."""
    if isinstance(label, int):
        return (0, label)
    tokens: list[Any] = _DIGITS.split(label.casefold())
    tokens[1::2] = map(int, tokens[1::2])
    return (1, tokens, label)


def _normalize_spelling(cell: Cell) -> str:
    text = unicodedata.normalize("NFC", format_cell(cell))
    match = _INTEGER.fullmatch(text)
    return match[1] if match else text


def merge_unicode_variants(cells: Sequence[Cell]) -> list[Cell]:
    """Replace canonically equivalent strings, such as composed and decomposed "é", by the first of them."""
    spellings: dict[str, str] = {}
    return [spellings.setdefault(unicodedata.normalize("NFC", c), c) if isinstance(c, str) else c for c in cells]


def fold_label(label: Cell) -> str:
    """Normalize a label's case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", _normalize_spelling(label)).casefold().split())


def match_labels(cells: Sequence[Cell], known: Sequence[Label], ignore_case: bool = False) -> list[Label | None]:
    """Return the label in `known` for each cell, or None. 101, 101.0 and "101" match; "007" and 7 do not."""
    exact = {str(label): label for label in known}
    matches = [exact.get(format_cell(cell)) for cell in cells]
    if None not in matches:
        return matches
    respelt = {_normalize_spelling(label): label for label in known}
    matches = [respelt.get(_normalize_spelling(c)) if m is None else m for c, m in zip(cells, matches, strict=True)]
    if not ignore_case:
        return matches
    variants = defaultdict(list)
    for label in known:
        variants[fold_label(label)].append(label)
    for index, cell in enumerate(cells):
        if matches[index] is None and (candidates := variants.get(fold_label(cell))):
            if len(candidates) > 1:
                raise DataError(
                    f"The id {cell!r} is ambiguous: it differs only in case or spacing from the fitted ids "
                    f"{format_quoted(candidates)}. Use the fitted spelling, or a distinct id if it is new."
                )
            matches[index] = candidates[0]
    return matches


def find_label(label: Any, known: pd.Index, role: str, context: str = "") -> int:
    """Return the index of `label` in `known`, or raise. A tuple is a subject with several id columns."""
    if isinstance(label, tuple):
        label = LABEL_SEPARATOR.join(
            _normalize_spelling("" if (cell := normalize_cell(part)) is None else cell) for part in label
        )
    cell = normalize_cell(label)
    match = None if cell is None else match_labels([cell], known.tolist())[0]
    if match is None:
        raise DataError(f"There is no {role} {cell!r}{context}.{suggest_nearest_name(cell, known)}")
    return int(known.get_loc(match))
