"""Reading a source into a `Table`. The file's suffix selects the reader."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ccttools.data.formats.compression import OPENERS, read_text
from ccttools.data.formats.delimited import parse_delimited
from ccttools.data.formats.json_records import JSON_SUFFIXES, parse_json
from ccttools.data.formats.labelled import LABELLED_SUFFIXES, read_labelled
from ccttools.data.formats.workbooks import WORKBOOK_SUFFIXES, read_workbook
from ccttools.data.header_rows import drop_header_rows
from ccttools.data.table import Table, normalize_column_name
from ccttools.utils.errors import DataError

type Source = pd.DataFrame | Table | str | os.PathLike[str]

_PARQUET_SUFFIXES = frozenset({".parquet", ".pq"})
_UNSUPPORTED_SUFFIXES = frozenset({".numbers", ".rds", ".rda", ".rdata", ".sas7bdat", ".feather", ".tar", ".7z"})
_BINARY_SUFFIXES = _PARQUET_SUFFIXES | _UNSUPPORTED_SUFFIXES | WORKBOOK_SUFFIXES | LABELLED_SUFFIXES
TABLE_SUFFIXES = (_BINARY_SUFFIXES - _UNSUPPORTED_SUFFIXES) | JSON_SUFFIXES | {".csv", ".tsv", ".txt", *OPENERS}


def read_table(
    source: Source, expected_names: Sequence[Any], sheet: str | int | None = None, encoding: str | None = None
) -> Table:
    """Read a table. The columns in `expected_names` identify the separator, the header row and the sheet."""
    if isinstance(source, Table):
        return source
    if not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise DataError(f"Expected a pandas DataFrame or the path of a file, not {type(source).__name__}.")
    if sheet is not None and (isinstance(source, pd.DataFrame) or Path(source).suffix.lower() not in WORKBOOK_SUFFIXES):
        raise DataError(f"sheet={sheet!r} applies only to a workbook. Leave it out.")
    if isinstance(source, pd.DataFrame):
        return drop_header_rows(Table.from_frame(source))
    path = Path(source).expanduser()
    try:
        return drop_header_rows(_read_file(path, set(map(normalize_column_name, expected_names)), sheet, encoding))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error


def _read_file(path: Path, expected_names: set[str], sheet: str | int | None, encoding: str | None) -> Table:
    path.stat()  # raises the same error for an absent file of any format
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise DataError(f"Cannot read {suffix} files. Save {path.name} as CSV, .xlsx or Parquet.")
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, expected_names, sheet)
    if suffix in LABELLED_SUFFIXES:
        return read_labelled(path, encoding)
    if suffix in _PARQUET_SUFFIXES:
        return _read_parquet(path)
    text, content_suffix = read_text(path, encoding, rejected_suffixes=_BINARY_SUFFIXES)
    if content_suffix in JSON_SUFFIXES:
        return parse_json(text, path.name, has_lines=content_suffix != ".json")
    return parse_delimited(text, path.name, expected_names)


def _read_parquet(path: Path) -> Table:
    try:
        # Nullable types keep long integer ids exact in a column that has blanks.
        return Table.from_frame(pd.read_parquet(path, dtype_backend="numpy_nullable"), path.name)
    except ValueError as error:
        raise DataError(f"{path.name} is not a whole Parquet file ({error}). Export it again.") from error
