"""CSV output that spreadsheets decode correctly and do not evaluate as formulas."""

import re
import sys

import pandas as pd

from ccttools.cli.streams import configure_stdout

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def encode_csv(table: pd.DataFrame) -> bytes:
    """Encode `table` as UTF-8 with a byte-order mark, which Excel needs to decode non-ASCII text."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    escaped = table.assign(**{name: column.astype(object).map(_escape_formula) for name, column in texts.items()})
    return escaped.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def print_csv(table: pd.DataFrame) -> None:
    configure_stdout(encoding="utf-8")  # an escaped id would no longer match the user's own tables
    sys.stdout.write(encode_csv(table).decode("utf-8-sig").replace("\r\n", "\n"))


def unescape_formula(cell: object) -> object:
    """Remove the apostrophe that `encode_csv` puts before text that a spreadsheet would evaluate."""
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _escape_formula(cell[1:]) == cell else cell


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(_FORMULA_START) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
