"""Removal of extra header rows, which survey exports and concatenated files contain."""

from collections.abc import Sequence

import numpy as np

from ccttools.data.cells import Cell, factorize_cells, is_error_value, is_missing_marker, normalize_cell, parse_number
from ccttools.data.codebooks import split_numbered_label
from ccttools.data.table import Table, normalize_column_name
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

_QUALTRICS_PREFIXES = ('{"ImportId"', "{'ImportId'")
_MIN_QUESTION_WORDS = 3


def drop_header_rows(table: Table) -> Table:
    """Drop copies of the header, and Qualtrics' rows of question texts and import ids."""
    first_column = next((index for index, name in enumerate(table.names) if name), None)
    if first_column is None or table.frame.dtypes.iloc[first_column].kind in "biufM":
        return table
    codes, cells = factorize_cells(table.frame.iloc[:, first_column])
    is_import_id = [isinstance(cell, str) and cell.startswith(_QUALTRICS_PREFIXES) for cell in cells]
    import_rows = np.flatnonzero(np.array([*is_import_id, False])[codes])
    names = {name.casefold() for name in table.names}
    is_name = [isinstance(cell, str) and cell.casefold() in names for cell in cells]
    copies = _find_header_copies(table, np.flatnonzero(np.array([*is_name, False])[codes]))
    rows = np.concatenate([copies, import_rows, import_rows[import_rows > 0] - 1])
    return table.drop_rows(np.unique(rows), "as header rows")


def drop_question_row(table: Table, rating_columns: Sequence[str], declared: set[str], infers_classes: bool) -> Table:
    """Drop a first row that describes the columns. `declared` has the normalized categories and missing codes."""
    if len(table) < 3:
        return table
    first_cells = [normalize_cell(table.get_raw_column(name).iloc[0]) for name in rating_columns]
    texts = [
        cell
        for cell in first_cells
        if isinstance(cell, str) and _is_free_text(cell) and normalize_column_name(cell) not in declared
    ]
    if len(texts) < len(first_cells):
        return table
    others = {cell for name in rating_columns for cell in factorize_cells(table.get_raw_column(name).iloc[1:])[1]}
    if not set(map(normalize_column_name, others)).isdisjoint(map(normalize_column_name, texts)):
        return table
    other_texts = [cell for cell in others if isinstance(cell, str) and _is_free_text(cell)]
    restates_name = any(
        name and normalize_column_name(cell) == normalize_column_name(name)
        for name, cell in zip(table.names, table.frame.iloc[0], strict=True)
    )
    are_questions = all(text.endswith("?") and len(text.split()) >= _MIN_QUESTION_WORDS for text in texts)
    if restates_name or are_questions:
        return table.drop_rows(np.array([0]), "as a second header row")
    # Any other scale rejects unknown text anyway.
    are_long = min(map(len, texts)) > 2 * max(map(len, other_texts), default=0)
    if infers_classes and are_long and (len(texts) > 1 or not other_texts):
        raise DataError(
            f"The ratings in {table.format_rows(np.array([0]))} are {format_quoted(texts, 3)}, unlike all others. If "
            "that is a second header row, remove it. Otherwise list codes for no rating in missing=, "
            "or move the row down."
        )
    return table


def _is_free_text(cell: str) -> bool:
    is_coded = parse_number(cell) is not None or split_numbered_label(cell) is not None or cell.startswith(("[", "{"))
    return not is_coded and not is_missing_marker(cell) and not is_error_value(cell)


def _find_header_copies(table: Table, candidates: np.ndarray) -> np.ndarray:
    names = list(map(normalize_column_name, table.names))
    # Ratings can equal names such as 1, 2 or A, B, but not a longer word too.
    if not len(candidates) or not any(len(name) > 1 and parse_number(name) is None for name in names):
        return candidates[:0]
    named_columns = [index for index, name in enumerate(names) if name]
    for index in named_columns:
        codes, cells = factorize_cells(table.frame.iloc[candidates, index])
        candidates = candidates[_mark_names(cells, set(names))[codes]]
    expected = [names[index] for index in named_columns]
    copies = []
    for row, cells_of_row in zip(candidates, table.frame.iloc[candidates, named_columns].to_numpy(), strict=True):
        if (actual := list(map(normalize_column_name, cells_of_row))) == expected:
            copies.append(row)
        elif sorted(actual) == sorted(expected):
            raise DataError(
                f"The header is repeated in {table.format_rows(np.array([row]))}, with the columns in another order. "
                "Put the columns of all parts in one order."
            )
    return np.array(copies, dtype=np.int64)


def _mark_names(cells: Sequence[Cell], names: set[str]) -> np.ndarray:
    """Return a mask of the `cells` that are in `names`, with a final False for the blank code -1."""
    return np.array([*(normalize_column_name(cell) in names for cell in cells), False])
