"""Delimited text. Cells are read as strings, without type inference."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd

from ccttools.data.cells import parse_number
from ccttools.data.formats.header_search import HeaderMatch, build_table, find_header
from ccttools.data.table import Table
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_count, format_list

_SEPARATORS = ",;\t|"
_TSV_CELL_WITH_OPENING_QUOTE = re.compile(r'(?<![^\t\n]) *"[^\t\n]*')
_QUOTED_CELL = re.compile(r' *"(?:[^"]|"")*+"')


class _StrayQuoteError(DataError):
    pass


def parse_delimited(text: str, title: str, expected_names: set[str]) -> Table:
    with _set_field_size_limit(len(text)):
        separator = _find_separator(text, expected_names)
        if separator == " ":
            text = "\n".join(line.strip(" ") for line in text.split("\n"))
        try:
            return _parse_rows(text, separator, title, expected_names)
        except _StrayQuoteError:
            if separator != "\t":
                raise
        # Tab-separated text is often written without quoting, and a quotation mark is then part of its cell.
        return _parse_rows(_TSV_CELL_WITH_OPENING_QUOTE.sub(_escape_quotes, text), separator, title, expected_names)


@contextmanager
def _set_field_size_limit(size: int) -> Iterator[None]:
    """The csv module's limit is global, and 131,072 characters by default."""
    previous = csv.field_size_limit(min(max(size, csv.field_size_limit()), 2**31 - 1))
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _escape_quotes(cell: re.Match[str]) -> str:
    return cell[0] if _QUOTED_CELL.fullmatch(cell[0]) else '"' + cell[0].replace('"', '""') + '"'


def _split_rows(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def _find_separator(text: str, expected_names: set[str]) -> str:
    headers = {separator: find_header(_split_rows(text, separator), expected_names) for separator in _SEPARATORS}
    separator = max(headers, key=lambda key: (headers[key].match_count, headers[key].width))
    best, spaced = headers[separator], find_header(_split_rows(text, " "), expected_names)
    # Spaces also occur within cells, so they must explain the header better than any other separator.
    is_spaced = spaced.match_count > best.match_count or (not best.match_count and best.width == 1)
    return " " if is_spaced else separator


def _parse_rows(text: str, separator: str, title: str, expected_names: set[str]) -> Table:
    header = find_header(_split_rows(text, separator), expected_names)
    widths = _count_cells(text, separator, title)
    grid = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        names=range(widths.max()),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    if len(widths) < text.count("\n") + (not text.endswith("\n")):
        _reject_enclosed_rows(grid, header, separator, title)
    is_empty_line = (widths <= 1) & (grid[0].str.strip() == "").to_numpy()
    is_empty_line[header.row] = False
    table = build_table(grid[~is_empty_line], header, title, semicolons=separator == ";")
    if header.match_count or not expected_names:  # otherwise the absent columns are the better message
        _reject_ragged_rows(table, widths[header.row], widths[header.row + 1 :][~is_empty_line[header.row + 1 :]])
    return table


def _count_cells(text: str, separator: str, title: str) -> np.ndarray:
    """Return each row's number of cells, since pandas pads a short row silently."""
    widths: list[int] = []
    try:
        widths.extend(map(len, _split_rows(text, separator, strict=True)))
    except csv.Error as error:
        raise _StrayQuoteError(
            f"Row {len(widths) + 1} of {title} has a quotation mark that does not close at the end of "
            f"its cell ({error}). Close it or remove it."
        ) from error
    return np.array(widths)


def _reject_enclosed_rows(grid: pd.DataFrame, header: HeaderMatch, separator: str, title: str) -> None:
    """Raise if a multiline cell consists of table rows, as it does between two unrelated quotation marks."""

    @cache
    def get_values(column: int) -> frozenset[str]:
        return frozenset(grid[column].iloc[header.row + 1 :].unique())

    @cache
    def is_numeric(column: int) -> bool:
        return any(parse_number(value) is not None for value in get_values(column))

    for column, (_, cells) in enumerate(grid.iloc[header.row + 1 :].items()):
        for row, cell in cells[cells.str.contains("\n", regex=False)].items():
            first, *later = (line.split(separator) for line in cell.split("\n") if line)
            if not later:
                continue
            lines = [[""] * column + first, *later]
            if len(lines[-1]) <= column or any(len(line) < header.width for line in lines[:-1]):
                continue
            matches = [
                value in get_values(index) or (is_numeric(index) and parse_number(value) is not None)
                for line in lines
                for index, value in enumerate(line[: header.width])
                if value and index != column
            ]
            if sum(matches) >= max(len(matches) / 2, 1):
                raise _StrayQuoteError(
                    f"Row {row + 1} of {title} has a quotation mark that closes {format_count(len(later), 'line')} "
                    "later, so that table rows lie within one cell. Remove the quotation marks, "
                    "or quote each such cell."
                )


def _reject_ragged_rows(table: Table, header_width: int, widths: np.ndarray) -> None:
    """Raise for rows with too many or too few cells, whose values may be under the wrong names."""
    if not len(table):
        return
    named_width = max((index + 1 for index, name in enumerate(table.names) if name), default=0)
    has_overflow = table.count_filled_cells(first_column=header_width).any()
    modal_width = int(np.bincount(widths).argmax())
    # Every row may end in a separator that the header lacks, or the reverse.
    expected = modal_width if modal_width >= named_width and not has_overflow else header_width
    ragged = np.flatnonzero(widths != expected)
    ragged = ragged[table.take(ragged).count_filled_cells() > 0]
    if len(ragged):
        first = table.frame.iloc[ragged[0], : widths[ragged[0]]]
        raise DataError(
            f"Expected {format_count(expected, 'cell')} in {table.format_rows(ragged)}, but the first of them has "
            f"{len(first)}: {format_list(list(map(repr, first)), 8)}. Put quotes around values that hold the "
            "separator, keep the separators of empty cells, and remove notes below the table."
        )
