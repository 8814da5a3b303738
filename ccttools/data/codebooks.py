"""Value labels and declared missing codes, and labels that carry a number, such as "0 - Never"."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data.cells import Category, Cell, factorize_cells, normalize_rating, parse_number

_CODE = r"(?P<code>[+\u2212-]?\d{1,3}(?:[.,]5)?)"
_TEXT = r"(?P<text>[^\W\d_].*?)"
# "2 days" and "3 or more" are quantities, whose numbers do not give an order.
_QUANTITY = r"(?:or|to|and|(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|w(?:ee)?k|month|y(?:ea)?r|time)s?|x|per)\b"
_NUMBERED_LABELS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"[(\[]?{_CODE}\s*[-\u2013\u2014=:.,)\]|]\s*(?!{_QUANTITY}$){_TEXT}",
        rf"[(\[]?{_CODE}(?:\s+[-\u2013\u2014]\s+|\s*[=:)\]]\s+|\s*=)(?P<text>[<>\d].*?[^\W\d_].*)",
        rf"{_CODE}\s*\((?P<text>.+)\)",
        rf"{_CODE}\s+(?!{_QUANTITY}){_TEXT}",
        rf"{_TEXT}\s*(?:[(\[]|=\s*|\s[-\u2013]\s){_CODE}[)\]]?",
    )
]
_NONRESPONSE = re.compile(
    r"\b(?:(?:do(?:es)?n.?t|do(?:es)? not|not|un|in) ?(?P<stem>know|sure|appl)\w*"
    r"|can(?:.?t| ?not) (?:say|tell|judge|rate|assess)"
    r"|(?:not|unable to) (?:answer|ask|observ|rate|assess|judge|state|record)\w*|no (?:answer|response|opinion)"
    r"|prefer not|rather not|wei(?:ß|ss) nicht|keine angabe|ne sai[st] pas|no sabe|weet niet)\b"
    r"|^(?:refus(?:ed|al)(?: to answer)?|declined|missing|skipped|dk(?:/na)?|n/?a)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Codebook:
    """A column's value labels and missing codes in SPSS or Stata. `is_complete` if each value has a unique label."""

    labels: Mapping[Cell, str]
    missing_ranges: Sequence[tuple[Any, Any]]
    is_complete: bool = False

    @classmethod
    def from_labels(
        cls, labels: Mapping[Cell, str], missing_ranges: Sequence[tuple[Any, Any]], cells: Sequence[Cell]
    ) -> "Codebook":
        codebook = cls(labels, missing_ranges)
        used_labels = [labels.get(cell) for cell in cells if not codebook.is_missing(cell)]
        return replace(codebook, is_complete=None not in used_labels and len(set(used_labels)) == len(used_labels))

    def is_missing(self, cell: Cell) -> bool:
        return any(
            isinstance(cell, str) == isinstance(low, str) and not isinstance(cell, pd.Timestamp) and low <= cell <= high
            for low, high in self.missing_ranges
        )

    def decode_values(self, column: pd.Series, use_labels: bool = True) -> pd.Series:
        """Return labels in the order of their codes, or if some have none, the codes. Missing codes become blanks."""
        codes, cells = factorize_cells(column)
        valid = [cell for cell in cells if not self.is_missing(cell)]
        if self.is_complete and use_labels:
            ranks = {cell: rank for rank, cell in enumerate(sorted(valid))}
            indices = np.array([*(ranks.get(cell, -1) for cell in cells), -1])[codes]
            labels = pd.Categorical.from_codes(indices, [self.labels[cell] for cell in ranks], ordered=True)
            return pd.Series(labels, column.index)
        kept = {cell for cell in valid if not find_nonresponse([self.labels.get(cell, "")])}
        return column.where(np.array([*(cell in kept for cell in cells), False])[codes])


def split_numbered_label(cell: Cell) -> tuple[int | float, str] | None:
    """Split "0 - Never", "(0) Never" or "Never (0)" into its number and its text."""
    if isinstance(cell, str) and len(cell) < 500:
        for pattern in _NUMBERED_LABELS:
            if (match := pattern.fullmatch(cell)) and (code := parse_number(match["code"])) is not None:
                return code, match["text"]
    return None


def parse_rating_code(cell: Cell) -> Category:
    """Return the number of a label such as "0 - Never", and otherwise the normalized `cell`."""
    return numbered[0] if (numbered := split_numbered_label(cell)) else normalize_rating(cell)


def find_nonresponse(labels: Sequence[str]) -> list[int]:
    """Return the indices of labels such as "don't know" at either end of ordered `labels`.

    Between other labels they are a midpoint, and "not sure" on a scale with "very sure" is an endpoint.
    """
    texts = [numbered[1] if (numbered := split_numbered_label(label)) else label for label in labels]
    matches = [_NONRESPONSE.search(text) for text in texts]
    other_text = " ".join(text for text, match in zip(texts, matches, strict=True) if not match).casefold()
    regular = [i for i, m in enumerate(matches) if not m or (m["stem"] and m["stem"].casefold() in other_text)]
    return [index for index in range(len(labels)) if not regular or not regular[0] <= index <= regular[-1]]
