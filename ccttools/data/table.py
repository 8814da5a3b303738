"""An input table, with lookup of columns by name and row labels for messages."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data.cells import factorize_cells, format_cell, normalize_cell
from ccttools.data.codebooks import Codebook
from ccttools.utils.errors import DataError, suggest_nearest_name
from ccttools.utils.formatting import format_list, format_quoted


def format_header(name: Any) -> str:
    cell = normalize_cell(name)
    return "" if cell is None else format_cell(cell)


def normalize_column_name(name: Any) -> str:
    """Return `name` in case-folded NFKC form, without whitespace and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", format_header(name))).casefold()


class NameIndex:
    """Finds a column name in constant time, preferring an exact match to a normalized one."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._indices: dict[tuple[Any, str], list[int]] = {}
        for index, name in enumerate(names):
            for form in (format_header, normalize_column_name) if name else ():
                self._indices.setdefault((form, form(name)), []).append(index)

    def find_index(self, name: Any) -> int | None:
        for form in (format_header, normalize_column_name):
            matches = self._indices.get((form, form(name)), [])
            if len(matches) > 1:
                raise DataError(
                    f"{len(matches)} columns could be {name!r}: {format_quoted([self._names[i] for i in matches])}. "
                    "Give each column a name of its own."
                )
            if matches:
                return matches[0]
        return None


def find_name(name: Any, names: Sequence[str]) -> int | None:
    return NameIndex(names).find_index(name)


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    names: tuple[str, ...]
    title: str
    # Messages identify a row by its label, followed by `row_suffix`, such as " of ratings.csv".
    row_labels: pd.Index
    row_suffix: str = ""
    # True for a text file or sheet, where a number may be read as text.
    untyped: bool = False
    semicolons: bool = False
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, title: str = "the table") -> "Table":
        """Wrap a DataFrame, whose named index levels count as columns."""
        frame = frame.copy(deep=False)
        frame.columns = frame.columns.to_flat_index()
        for level, name in enumerate(frame.index.names):
            if name is not None and name not in frame.columns:
                frame[name] = frame.index.get_level_values(level)
        names = tuple(map(format_header, frame.columns))
        if frame.index.is_unique:
            return cls(frame, names, title, frame.index)
        return cls(frame, names, title, pd.RangeIndex(len(frame)), " (counting from 0)")

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def _name_index(self) -> NameIndex:
        return NameIndex(self.names)

    def has_column(self, name: Any) -> bool:
        return self._name_index.find_index(name) is not None

    def get_column_index(self, name: Any) -> int:
        position = self._name_index.find_index(name)
        if position is None:
            raise self.build_missing_column_error(name)
        return position

    def build_missing_column_error(self, name: Any) -> DataError:
        names = [other for other in self.names if other]
        return DataError(
            f"There is no column {name!r} in {self.title}.{suggest_nearest_name(name, names)} "
            f"Its columns are {format_quoted(names, 12) or 'unnamed'}."
        )

    def get_column(self, name: Any, use_labels: bool = True) -> pd.Series:
        return self.decode_column(self.get_column_index(name), use_labels)

    def decode_column(self, index: int, use_labels: bool = True) -> pd.Series:
        """Return a column with its value labels and declared missing codes applied."""
        column, codebook = self.frame.iloc[:, index], self.codebooks.get(self.names[index])
        return column if codebook is None else codebook.decode_values(column, use_labels)

    def get_raw_column(self, name: Any) -> pd.Series:
        return self.frame.iloc[:, self.get_column_index(name)]

    def get_codebook(self, name: Any) -> Codebook | None:
        return self.codebooks.get(self.names[self.get_column_index(name)])

    def count_filled_cells(self, first_column: int = 0) -> np.ndarray:
        """Return each row's number of cells that are not empty."""
        counts = np.zeros(len(self), dtype=np.int32)
        for _, column in self.frame.iloc[:, first_column:].items() if len(self) else ():
            counts += factorize_cells(column)[0] >= 0
        return counts

    def take(self, rows: np.ndarray) -> "Table":
        """Select `rows`, which are unique indices in ascending order."""
        if len(rows) == len(self):
            return self
        return replace(self, frame=self.frame.iloc[rows], row_labels=self.row_labels[rows])

    def drop_rows(self, rows: np.ndarray, reason: str) -> "Table":
        """Drop rows that are not data, with a note. The rows of a file are then numbered as if without them."""
        if not len(rows):
            return self
        table = self.take(np.delete(np.arange(len(self)), rows))
        frame = table.frame.reset_index(drop=True) if self.untyped else table.frame
        return replace(table, frame=frame, notes=(*self.notes, f"Left out {reason}: {self.format_rows(rows)}."))

    def repeat_rows(self, counts: np.ndarray) -> "Table":
        rows = np.arange(len(self)).repeat(counts)
        return replace(self, frame=self.frame.iloc[rows].reset_index(drop=True), row_labels=self.row_labels[rows])

    def format_rows(self, rows: np.ndarray) -> str:
        """Format `rows` for a message, such as "rows 2, 5 of ratings.csv"."""
        labels = self.row_labels[rows].unique()
        return f"{'row' if len(labels) == 1 else 'rows'} {format_list(labels)}{self.row_suffix}"
