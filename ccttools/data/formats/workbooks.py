"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum

from ccttools.data.formats.header_search import SEARCHED_ROW_COUNT, HeaderMatch, build_table, find_header
from ccttools.data.table import Table
from ccttools.utils.errors import DataError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})


def read_workbook(path: Path, expected_names: set[str], sheet: str | int | None) -> Table:
    try:
        # From a stream, the format is taken from the content, which a suffix often misstates.
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            names = [entry.name for entry in workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
            selected = names if sheet is None else [_find_sheet(sheet, names, path)]
            sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in selected}
    except PasswordError as error:
        raise DataError(f"{path.name} is protected by a password. Save a copy without one.") from error
    except CalamineError as error:
        raise DataError(
            f"{path.name} is not a whole Excel or OpenDocument workbook ({error}). Save it again."
        ) from error
    headers = {name: find_header(_read_cells(sheets[name], SEARCHED_ROW_COUNT), expected_names) for name in sheets}
    name = _select_sheet(headers, path)
    title = f"sheet {name!r} of {path.name}"
    if not headers[name].width:
        raise DataError(f"There is nothing in {title}.")
    return build_table(pd.DataFrame(_read_cells(sheets[name]), dtype=object), headers[name], title)


def _read_cells(sheet: CalamineSheet, row_count: int | None = None) -> list[list[Any]]:
    """An error cell becomes its text, such as "#REF!". By default it would be read as an empty cell."""
    rows = sheet.to_python(skip_empty_area=False, nrows=row_count, preserve_errors=True)
    return [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]


def _select_sheet(headers: dict[str, HeaderMatch], path: Path) -> str:
    if not headers:
        raise DataError(f"There is no worksheet in {path.name}.")
    best = max(headers, key=lambda name: (headers[name].match_count, headers[name].width))
    best_sheets = [name for name, header in headers.items() if header.match_count == headers[best].match_count > 0]
    if len(best_sheets) > 1:
        raise DataError(
            f"Sheets {format_quoted(best_sheets)} of {path.name} all have such columns. Pick one with sheet=."
        )
    return best


def _find_sheet(sheet: str | int, names: list[str], path: Path) -> str:
    if isinstance(sheet, str) and sheet in names:
        return sheet
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    raise DataError(
        f"{path.name} has no sheet {sheet!r}.{suggest_nearest_name(sheet, names)} Its sheets are "
        f"{format_quoted(names)}."
    )
