"""Table layouts: which columns hold ratings, and which roles their names specify."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ccttools.data.cells import factorize_cells, parse_number
from ccttools.data.column_patterns import get_pattern_roles, match_columns
from ccttools.data.labels import fold_label
from ccttools.data.table import Table, format_header, normalize_column_name
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

type RoleColumns = Mapping[str, tuple[str, ...]]

MAX_COUNTED_RATINGS = 30_000_000


class RatingColumns(NamedTuple):
    """The columns that hold ratings, and for each role that their names specify, a label per column."""

    names: list[str]
    labels: dict[str, list[Any]]


@dataclass(frozen=True)
class Layout:
    """The options that locate the ratings. With `pattern`, `items` and `raters` list labels instead of columns."""

    rating: str | None = None
    items: Sequence[Any] = ()
    raters: Sequence[Any] = ()
    pattern: str | None = None
    count: str | None = None

    @property
    def expected_names(self) -> list[Any]:
        """The column names that are known before the table is read."""
        listed = [] if self.pattern else [*self.items, *self.raters]
        return [name for name in (self.rating, self.count, *listed) if name is not None]

    @property
    def column_roles(self) -> list[str]:
        """The roles that the column names specify."""
        listed = [role for role, labels in (("item", self.items), ("rater", self.raters)) if labels]
        if self.pattern is None:
            if len(listed) > 1:
                raise DataError(
                    "items= and raters= both list columns. With a column per rater, name the column of items in "
                    "item=; with a column per rater and item, pass column_pattern='{rater}_{item}'."
                )
            return listed
        roles = get_pattern_roles(self.pattern)
        for role in set(listed) - set(roles):
            raise DataError(f"{role}s= lists labels, but column_pattern={self.pattern!r} has no {{{role}}}.")
        return roles

    def find_columns(self, table: Table, excluded: Sequence[str]) -> RatingColumns:
        """Return the rating columns of `table`. `pattern` does not match the `excluded` columns."""
        if self.rating is not None:
            return RatingColumns([format_header(self.rating)], {})
        if self.pattern is None:
            listed = list(self.items or self.raters)
            return RatingColumns(list(map(format_header, listed)), {self.column_roles[0]: listed})
        skipped = {table.get_column_index(name) for name in (*excluded, *self.expected_names)}
        candidates = [name for index, name in enumerate(table.names) if name and index not in skipped]
        allowed = {"item": list(map(format_header, self.items)), "rater": list(map(format_header, self.raters))}
        matches = match_columns(self.pattern, candidates, {role: labels for role, labels in allowed.items() if labels})
        if not matches:
            raise DataError(
                f"No column of {table.title} matches column_pattern={self.pattern!r}. Its columns are "
                f"{format_quoted([name for name in table.names if name], 12)}."
            )
        return RatingColumns(list(matches), {role: [m[role] for m in matches.values()] for role in self.column_roles})

    def check_labels_present(self, columns: RatingColumns) -> None:
        for role, labels in (("item", self.items), ("rater", self.raters)):
            present = {fold_label(format_header(label)) for label in columns.labels.get(role, ())}
            if absent := [label for label in labels if fold_label(format_header(label)) not in present]:
                raise DataError(f"{role}s= lists {format_quoted(absent)}, in no column that matches {self.pattern!r}.")


@dataclass(frozen=True)
class FittedLayout:
    """The layout for reading new tables. Unused column names are hashed, so a saved fit does not contain them."""

    has_rater_columns: bool = False
    pattern: str | None = None
    count: str | None = None
    unused_column_hashes: Sequence[int] = ()

    @classmethod
    def from_layout(cls, layout: Layout, unused_columns: Sequence[str]) -> "FittedLayout":
        has_rater_columns = bool(layout.raters) and layout.pattern is None
        hashes = sorted(map(_hash_name, unused_columns)) if has_rater_columns or layout.pattern else []
        count = None if layout.count is None else format_header(layout.count)
        return cls(has_rater_columns, layout.pattern, count, hashes)

    def find_unused_columns(self, table: Table) -> list[str]:
        hashes = set(self.unused_column_hashes)
        return [name for name in table.names if name and _hash_name(name) in hashes]


def expand_counts(table: Table, count_column: str, ratings_per_row: int) -> Table:
    """Repeat each row of `table` by its value in `count_column`."""
    codes, cells = factorize_cells(table.get_column(count_column))
    # "1.000" may mean 1000, so text with a separator before its last three digits is invalid.
    numbers = [None if isinstance(cell, str) and cell[-4:-3] in (".", ",") else parse_number(cell) for cell in cells]
    counts = np.array([*numbers, None], dtype=float)[codes]
    if (codes < 0).any():
        counts[table.count_filled_cells() == 0] = 0
    if len(invalid := np.flatnonzero(~((counts >= 0) & (counts % 1 == 0)))):
        values = [cells[code] if code >= 0 else "" for code in np.unique(codes[invalid])]
        raise DataError(
            f"count={count_column!r} must hold integers from 0, without thousands separators, but has "
            f"{format_quoted(values)} in {table.format_rows(invalid)}."
        )
    if (total := counts.sum() * ratings_per_row) > MAX_COUNTED_RATINGS:
        raise DataError(
            f"count={count_column!r} gives {total:,.0f} ratings, and the limit is {MAX_COUNTED_RATINGS:,}. "
            "Check that the column holds frequencies, or draw a sample."
        )
    return table.repeat_rows(counts.astype(np.int64))


def _hash_name(name: str) -> int:
    return zlib.crc32(normalize_column_name(name).encode(errors="replace"))
