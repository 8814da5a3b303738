"""SPSS and Stata files, with their value labels and declared missing codes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from ccttools.data.cells import factorize_cells, normalize_cell
from ccttools.data.codebooks import Codebook
from ccttools.data.table import Table
from ccttools.utils.errors import DataError

LABELLED_SUFFIXES = frozenset({".sav", ".zsav", ".dta"})


def read_labelled(path: Path, encoding: str | None) -> Table:
    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        data, metadata = read(str(path), user_missing=True, encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise DataError(
            f"Cannot read {path.name} as an SPSS or Stata file ({error}). Export it again, or if its text is the "
            "cause, name the encoding in encoding=."
        ) from error
    frame, codebooks = pd.DataFrame(data), {}
    for name in frame.columns:
        value_labels = metadata.variable_value_labels.get(name, {})
        labels = {
            cell: text.strip()
            for code, text in value_labels.items()
            if (cell := normalize_cell(code)) is not None and text
        }
        declared: list[Any] = metadata.missing_ranges.get(name, [])
        ranges = [(bounds["lo"], bounds["hi"]) for bounds in declared]
        # Stata's .a to .z are read as the letters "a" to "z".
        ranges += [(letter, letter) for letter in metadata.missing_user_values.get(name, ())]
        if labels or ranges:
            codebooks[name] = Codebook.from_labels(labels, ranges, factorize_cells(frame[name])[1])
    row_numbers = pd.RangeIndex(1, len(frame) + 1)
    return replace(
        Table.from_frame(frame, path.name), row_labels=row_numbers, row_suffix=f" of {path.name}", codebooks=codebooks
    )
