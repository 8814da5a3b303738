"""Locating the header row in a grid of cells, below any title."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

import pandas as pd

from ccttools.data.cells import parse_number
from ccttools.data.table import Table, format_header, normalize_column_name
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

SEARCHED_ROW_COUNT = 50


class HeaderMatch(NamedTuple):
    match_count: int
    width: int
    row: int
    is_data: bool = False


def find_header(grid: Iterable[Sequence[Any]], expected_names: set[str]) -> HeaderMatch:
    """Return the first row with the most `expected_names`, or if there is none, the first of the widest rows."""
    rows = [list(map(normalize_column_name, row)) for row in islice(grid, SEARCHED_ROW_COUNT)]
    widths = [sum(map(bool, row)) for row in rows]
    if not any(widths):
        return HeaderMatch(0, 0, 0)
    # A column of row names may have an empty header.
    index = next(i for i, row in enumerate(rows) if widths[i] and widths[i] + (not row[0]) >= max(widths))
    match_count = 0
    for candidate, row in enumerate(rows):
        columns = [column for column, name in enumerate(row) if name and name in expected_names]
        if len(names := {row[column] for column in columns}) <= match_count:
            continue
        # Within a table, ratings such as 1, 2, 3 or A, B can equal the expected names by chance.
        is_within_table = max(widths[:candidate], default=0) >= max(2, widths[candidate] - 1)
        if not is_within_table or not all(_resembles_data(rows, row, column) for column in columns):
            index, match_count = candidate, len(names)
    is_data = bool(expected_names) and _is_data_row(rows[index:], expected_names)
    return HeaderMatch(match_count, widths[index], index, is_data)


def build_table(grid: pd.DataFrame, header: HeaderMatch, title: str, semicolons: bool = False) -> Table:
    """Make a table of the rows below `header`. The index of `grid` counts the file's rows from 0."""
    names = tuple(map(format_header, grid.loc[header.row]))
    if header.is_data:
        raise DataError(
            f"{title} has no header row: row {header.row + 1} holds {format_quoted(names, 8)}, like the rows below it. "
            "Add a first row of column names, and name the columns by those."
        )
    body = grid.loc[header.row + 1 :]
    frame, row_numbers = body.reset_index(drop=True), body.index + 1
    return Table(frame, names, title, row_numbers, f" of {title}", untyped=True, semicolons=semicolons)


def _resembles_data(rows: Sequence[list[str]], row: list[str], column: int) -> bool:
    """Whether the cell is a number, recurs in another row, or recurs in its column with other digits."""
    pattern = re.sub(r"\d+", "0", row[column])
    others = (other for other in rows if column < len(other) and other != row)
    return parse_number(row[column]) is not None or any(
        re.sub(r"\d+", "0", other[column]) == pattern or row[column] in other for other in others
    )


def _is_data_row(rows: Sequence[list[str]], expected_names: set[str]) -> bool:
    """Whether `rows[0]` is data. A header may consist of numbers, if they increase or are unlike those below."""
    names = {column: name for column, name in enumerate(rows[0]) if name}
    if len(rows) < 2 or not all(_resembles_data(rows, rows[0], column) for column in names):
        return False
    if expected_names.isdisjoint(names.values()) or len(set(names.values())) < len(names):
        return True
    numbers = [number for name in names.values() if (number := parse_number(name)) is not None]
    if len(numbers) < len(names):
        return any(parse_number(name) is None and name not in expected_names for name in names.values())
    body = [number for row in rows[1:] for cell in row if (number := parse_number(cell)) is not None]
    is_in_range = bool(body) and min(body) <= min(numbers) and max(numbers) <= max(body)
    return is_in_range and any(left > right for left, right in pairwise(numbers))
