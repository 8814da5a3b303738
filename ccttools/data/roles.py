"""Conversion of the id columns of subjects, items, raters and occasions to facets."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ccttools.data.cells import (
    LABEL_SEPARATOR,
    Cell,
    Label,
    factorize_cells,
    format_cell,
    get_categorical_order,
    is_error_value,
)
from ccttools.data.dates import has_dates_without_year, reject_dates_without_year
from ccttools.data.facet import Facet
from ccttools.data.labels import (
    build_label_index,
    build_natural_sort_key,
    convert_to_labels,
    match_labels,
    merge_unicode_variants,
)
from ccttools.data.redcap import find_event_order, is_event_column
from ccttools.data.table import Table
from ccttools.data.times import Times, normalize_occasions, rank_occasions, reject_blanks
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

# The facets that all ratings have, specified or not. Any others follow them.
ROLES = ("subject", "item", "rater", "occasion")
ROLES_WITHOUT_POPULATION = ("item", "occasion")

_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")


def list_further_facets(names: Iterable[str]) -> list[str]:
    """Return the `names` of facets that are not among `ROLES`."""
    return [name for name in names if name not in ROLES]


def read_role(table: Table, columns: Sequence[str], fitted: Facet | None = None, ignore_case: bool = False) -> Facet:
    """Read one or several id columns. Labels that denote `fitted` ones take their spelling and type."""
    if len(columns) == 1:
        return _read_column(table, columns[0], None if fitted is None else fitted.labels, ignore_case)
    known = [None] * len(columns) if fitted is None else [part.unique() for part in fitted.parts]
    return _join_roles(
        [_read_column(table, name, labels, ignore_case) for name, labels in zip(columns, known, strict=True)]
    )


def read_occasion(
    table: Table, column: str, times: Times | None, fitted: Facet | None = None, subject: Facet | None = None
) -> Facet:
    """Read occasions in chronological order. With `fitted`, new labels of unknown order are accepted."""
    role = _read_column(table, column, None if fitted is None else fitted.labels, ignore_case=True, is_occasion=True)
    if len(role.labels) <= 1 or _get_occasion_order(table.get_column(column)):
        return role
    labels = role.labels.tolist()
    if times is None and (fitted is None or not role.labels.isin(fitted.labels).all()):
        reject_dates_without_year(labels, column)
    if (times is None or not has_dates_without_year(labels)) and (ranks := rank_occasions(labels)):
        return role.reorder_labels(sorted(range(len(ranks)), key=ranks.__getitem__))
    if times is not None:
        mean_times = np.bincount(role.codes, times.values) / np.bincount(role.codes)
        return role.reorder_labels(np.argsort(mean_times, kind="stable"))
    if fitted is not None:
        positions = fitted.labels.get_indexer(role.labels)
        return role.reorder_labels(np.argsort(np.where(positions < 0, len(fitted.labels), positions), kind="stable"))
    if (
        subject is not None
        and subject.columns
        and is_event_column(column, factorize_cells(table.get_column(column))[1])
    ):
        order = find_event_order(subject.codes, role.codes)
        # Rows that were sorted by event name no longer show the order of the study.
        if order and (len(order) < 3 or [labels[code] for code in order] != sorted(labels)):
            return role.reorder_labels(order)
    raise DataError(
        f"The order of the occasions in column {column!r} is not clear from {format_quoted(role.labels, 8)}. "
        "Use numbers, dates (2024-01-31) or labels such as 'T1' and 'T2', name a column of times with "
        "time=, or make the column an ordered pandas Categorical."
    )


def read_row_subjects(table: Table, rows: np.ndarray, column: str, fitted: Facet | None = None) -> Facet:
    """Make each of `rows` a subject, labelled by the table's index if it is unique, and else by row number."""
    index = table.frame.index
    if isinstance(index, pd.MultiIndex):
        index = index.map(lambda parts: LABEL_SEPARATOR.join(map(str, parts)))
    codes, cells = factorize_cells(pd.Series(index))
    ids = index if len(cells) == len(codes) else pd.RangeIndex(len(index))
    return read_role(Table.from_frame(pd.DataFrame({column: ids[rows]})), [column], fitted, ignore_case=True)


def describe_row(roles: Mapping[str, Facet], row: int) -> str:
    return ", ".join(f"{name} {role.get_row_label(row)!r}" for name, role in roles.items() if role.columns)


def _read_column(
    table: Table, name: str, known: pd.Index | None, ignore_case: bool, is_occasion: bool = False
) -> Facet:
    column = table.get_column(name)
    codes, cells = factorize_cells(column)
    reject_blanks(codes, table, name)
    _reject_rounded_ids(column, name)
    _reject_corrupted_ids(codes, cells, table, name)
    normalized = normalize_occasions(cells, name, None if known is None else known.tolist()) if is_occasion else cells
    normalized = merge_unicode_variants(normalized)
    labels = (
        convert_to_labels(normalized, table.untyped)
        if known is None
        else _match_known_labels(normalized, known, ignore_case)
    )
    if order := (_get_occasion_order if is_occasion else get_categorical_order)(column):
        by_cell = dict(zip(cells, labels, strict=True))
        ordered = list(dict.fromkeys(by_cell[cell] for cell in order if cell in by_cell))
    else:
        ordered = sorted(set(labels), key=build_natural_sort_key)
    positions = {label: position for position, label in enumerate(ordered)}
    return Facet(build_label_index(ordered), np.array([positions[x] for x in labels], dtype=np.int32)[codes], (name,))


def _get_occasion_order(column: pd.Series) -> list[Cell] | None:
    """The categories of an unordered Categorical may only be in the order of their first appearance."""
    return (
        get_categorical_order(column) if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered else None
    )


def _match_known_labels(cells: Sequence[Cell], known: pd.Index, ignore_case: bool) -> list[Label]:
    numbered = pd.api.types.is_integer_dtype(known)
    return [
        match if match is not None else convert_to_labels([cell], untyped=True)[0] if numbered else format_cell(cell)
        for cell, match in zip(cells, match_labels(cells, known.tolist(), ignore_case), strict=True)
    ]


def _reject_rounded_ids(column: pd.Series, name: str) -> None:
    if pd.api.types.is_float_dtype(column) and (largest := column.abs().max()) + 1 == largest:
        raise DataError(
            f"Column {name!r} holds ids such as {largest} as floats, too long for every digit to be kept, "
            "so different ids may have merged. Read the column as text."
        )


def _reject_corrupted_ids(codes: np.ndarray, cells: Sequence[Cell], table: Table, name: str) -> None:
    corrupted = [i for i, cell in enumerate(cells) if is_error_value(cell) or _ROUNDED_ID.fullmatch(str(cell))]
    if corrupted:
        raise DataError(
            f"Column {name!r} has {format_quoted([cells[i] for i in corrupted])} in "
            f"{table.format_rows(np.flatnonzero(np.isin(codes, corrupted)))}, where a spreadsheet has shortened or "
            "lost the ids. Restore them, and format the column as text."
        )


def _join_roles(parts: Sequence[Facet]) -> Facet:
    codes = np.zeros(len(parts[0].codes), dtype=np.int64)
    for part in parts:
        _, first_rows, codes = np.unique(codes * len(part.labels) + part.codes, return_index=True, return_inverse=True)
    values = tuple(part.labels[part.codes[first_rows]] for part in parts)
    labels = build_label_index(
        [LABEL_SEPARATOR.join(map(str, row)) for row in zip(*(v.tolist() for v in values), strict=True)]
    )
    columns = tuple(part.columns[0] for part in parts)
    if labels.has_duplicates:
        raise DataError(
            f"Different subjects in columns {format_quoted(columns)} would share the label "
            f"{format_quoted(labels[labels.duplicated()])}. Remove {LABEL_SEPARATOR!r} from those ids."
        )
    return Facet(labels, codes.astype(np.int32), columns, values)
