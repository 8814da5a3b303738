"""The cells of the rating columns, factorized but not yet mapped to a scale."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data.cells import (
    Category,
    Cell,
    Scale,
    factorize_cells,
    is_error_value,
    is_missing_marker,
    normalize_cell,
    normalize_rating,
    parse_number,
)
from ccttools.data.codebooks import Codebook, split_numbered_label
from ccttools.data.table import Table
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_count, format_list, format_quoted

_BLANK, _CODED_MISSING = -1, -2
_ANNOTATION_KEYS = ("rating", "number", "choices")


@dataclass(frozen=True, eq=False)
class Answers:
    """The nonmissing ratings in row order. `codes` index `cells`, and `labels` maps some codes to value labels."""

    table: Table
    columns: Sequence[str]
    cells: list[Cell]
    labels: dict[int, str]
    codes: np.ndarray
    row: np.ndarray
    column: np.ndarray
    n_blank: int
    n_missing: int

    def build_error(self, is_invalid: np.ndarray, problem: str, advice: str) -> DataError:
        """Return an error that lists the codes, counts and rows of the ratings that `is_invalid` selects."""
        counts = np.bincount(self.codes[is_invalid])
        by_frequency = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        codes = [f"{self._format_code(code)} ({format_count(counts[code], 'time')})" for code in by_frequency]
        columns = [self.columns[position] for position in np.unique(self.column[is_invalid])]
        subject = (
            f"Column {format_quoted(columns)} has" if len(columns) == 1 else f"Columns {format_quoted(columns)} have"
        )
        return DataError(
            f"{subject} {problem}: {format_list(codes, 8)}, in {self.table.format_rows(self.row[is_invalid])}. {advice}"
        )

    def reject_codes(self, codes: Sequence[int], problem: str, advice: str) -> None:
        if len(codes):
            raise self.build_error(np.isin(self.codes, codes), problem, advice)

    def build_empty_error(self) -> DataError:
        return DataError(f"There are no ratings under {format_quoted(self.columns)} in {self.table.title}.")

    def _format_code(self, code: int) -> str:
        number = parse_number(self.cells[code])
        text = format_quoted([self.cells[code] if number is None else number])
        return f"{text} = {self.labels[code]!r}" if code in self.labels else text


def read_answers(
    table: Table, columns: Sequence[str], missing: Scale, scales: Iterable[Scale], infers_classes: bool = False
) -> Answers:
    """Collect the ratings. A marker such as "NA" is a blank unless it is a category on one of `scales`."""
    categories = {normalize_rating(category) for scale in set(scales) for category in scale}
    has_numbered_scale = any(map(split_numbered_label, categories))
    indices: dict[tuple[Category, str | None], int] = {}
    cells: list[Cell] = []
    markers: set[int] = set()

    def get_index(raw_cell: Cell, codebook: Codebook | None) -> int:
        cell = _unwrap_annotation(raw_cell)
        if cell is None:
            return _BLANK
        spellings, label = [cell], None
        if codebook and (label := codebook.labels.get(cell)):
            spellings = [label, cell] if infers_classes else [cell, label]
        elif not infers_classes and (numbered := split_numbered_label(cell)):
            # The number alone could match a declared label that has the same number and another text.
            spellings, label = (
                [cell, numbered[1]] if has_numbered_scale else [numbered[0], cell, numbered[1]],
                numbered[1],
            )
        elif numbered := split_numbered_label(cell):
            spellings += numbered
        declared = [spelling for spelling in spellings if normalize_rating(spelling) in categories]
        if (codebook and codebook.is_missing(cell)) or any(
            normalize_rating(spelling) in missing for spelling in spellings
        ):
            return _CODED_MISSING
        cell = (declared or spellings)[0]
        key = normalize_rating(cell), None if isinstance(cell, str) else label
        if key not in indices:
            indices[key] = len(cells)
            cells.append(cell)
            if is_missing_marker(cell) and not declared and label is None:
                markers.add(indices[key])
        return indices[key]

    grid = np.empty((len(table), len(columns)), dtype=np.int32)
    for position, name in enumerate(columns):
        codes, values = factorize_cells(table.get_raw_column(name))
        codebook = table.get_codebook(name)
        grid[:, position] = np.array([*(get_index(value, codebook) for value in values), _BLANK])[codes]

    ambiguous = _find_classlike_markers(cells, markers) if infers_classes else []
    is_kept = np.ones(len(cells), dtype=bool)
    is_kept[list(markers.difference(ambiguous))] = False
    new_index = np.where(is_kept, is_kept.cumsum() - 1, _BLANK)
    grid = np.array([*new_index, _CODED_MISSING, _BLANK], dtype=np.int32)[grid]
    row, column = np.nonzero(grid >= 0)
    answers = Answers(
        table,
        columns,
        [cell for cell, keep in zip(cells, is_kept, strict=True) if keep],
        {int(new_index[index]): label for (_, label), index in indices.items() if label is not None},
        grid[row, column],
        row,
        column,
        int((grid == _BLANK).sum()),
        int((grid == _CODED_MISSING).sum()),
    )
    _reject_unreadable_cells(answers, categories)
    if "" not in missing:
        advice = "If it means no rating, list it in missing=. If it is a class, pass missing=[''] for empty cells only."
        answers.reject_codes(new_index[ambiguous].tolist(), "a value that may be a class or a blank", advice)
    return answers


def get_categorical_values(column: pd.Series) -> list[Cell]:
    """Return the categories of a pandas Categorical, whether used or not."""
    return factorize_cells(pd.Series(column.cat.categories))[1] if isinstance(column.dtype, pd.CategoricalDtype) else []


def _unwrap_annotation(cell: Cell) -> Cell | None:
    """Extract the value of a Label Studio cell such as [{"rating": 4}]. A cell with several values is unchanged."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{")):
        return cell
    try:
        value: Any = json.loads(cell)
    except ValueError, RecursionError:
        return cell
    while isinstance(value, list | dict):
        values = value if isinstance(value, list) else [value[key] for key in _ANNOTATION_KEYS if key in value]
        if len(values) != 1:
            return cell if value else None
        value = values[0]
    return normalize_cell(value)


def _find_classlike_markers(cells: Sequence[Cell], markers: set[int]) -> list[int]:
    """Return the `markers` that have the form of the classes, such as "-" with "+", or "NA" with "EU" and "SA"."""
    classes = [str(cell) for index, cell in enumerate(cells) if index not in markers]
    has_symbols = any(not any(map(str.isalnum, text)) for text in classes)
    are_abbreviations = any(len(text) == 2 for text in classes) and all(
        text.isalpha() and text[0].isupper() and (len(text) <= 2 or (text.isupper() and len(text) <= 5))
        for text in classes
    )
    are_abbreviations &= not {"no", "ja"} & {text.casefold() for text in classes}
    return [
        index
        for index in sorted(markers)
        if (has_symbols and len(str(cells[index])) == 1) or (are_abbreviations and cells[index] in ("NA", "Na"))
    ]


def _reject_unreadable_cells(answers: Answers, categories: set[Category]) -> None:
    texts = {
        i: cell
        for i, cell in enumerate(answers.cells)
        if isinstance(cell, str) and normalize_rating(cell) not in categories
    }
    errors = [code for code, text in texts.items() if is_error_value(text)]
    answers.reject_codes(errors, "spreadsheet errors", "Correct the formulas, or list the errors in missing=.")
    annotations = [code for code, text in texts.items() if text.startswith(('[{"', '{"'))]
    answers.reject_codes(annotations, "annotations without exactly one rating", "Keep one rating in each cell.")
