"""Joining a table of subjects or raters to the ratings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ccttools.data.cells import factorize_cells
from ccttools.data.covariates import Covariate, collect_covariates
from ccttools.data.facet import Facet
from ccttools.data.files import Source, read_table
from ccttools.data.roles import read_role
from ccttools.data.table import Table
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_count, format_quoted


def join_side_table(
    source: Source, unit: str, role: Facet, by_row_number: bool, unrated: Facet, encoding: str | None
) -> tuple[dict[str, Covariate], dict[str, Covariate], list[str]]:
    """Return a table's columns, looked up for each row of `role` and of `unrated`, and notes for the audit."""
    if not role.columns:
        raise DataError(f"{unit}s= requires an id column to join on. Name it with {unit}=.")
    table = read_table(source, role.columns, encoding=encoding)
    if isinstance(source, pd.DataFrame):
        table = replace(table, title=f"the {unit}s= table")
    key_columns = next((names for names in (role.columns, (unit,)) if all(map(table.has_column, names))), ())
    if key_columns:
        has_id = np.any([factorize_cells(table.get_column(name))[0] >= 0 for name in key_columns], axis=0)
        table = table.take(np.flatnonzero(has_id))
    if not len(table):
        raise DataError(f"There are no {unit}s in {table.title}.")
    keys = read_role(table, key_columns, role) if key_columns else _read_index_keys(table, role, by_row_number)
    first_rows = np.unique(keys.codes, return_index=True)[1]
    row_of_label = np.append(first_rows, -1)[keys.labels.get_indexer(role.labels)]
    absent = role.labels[row_of_label < 0]
    if len(absent) == len(role.labels):
        raise DataError(
            f"None of the {unit}s is in {table.title}: the ratings have {format_quoted(role.labels, 3)}, and it "
            f"has {format_quoted(keys.labels, 3)}. Write the ids the same way in both."
        )
    lookup = row_of_label[role.codes]
    columns = {
        name: replace(
            column, lookup=lookup, problem=column.problem or _describe_conflict(column, name, keys, role, table)
        )
        for name, column in collect_covariates(table, key_columns).items()
    }
    note = f"No row of {table.title} describes {format_count(len(absent), unit)}: {format_quoted(absent)}."
    unrated_lookup = np.append(first_rows, -1)[keys.labels.get_indexer(unrated.labels)][unrated.codes]
    unrated_columns = {name: replace(column, lookup=unrated_lookup) for name, column in columns.items()}
    return columns, unrated_columns, [note] if len(absent) else []


def merge_columns(existing: Mapping[str, Covariate], joined: Mapping[str, Covariate]) -> dict[str, Covariate]:
    """Merge two sets of columns. A column in both is marked invalid if their values conflict."""
    merged = {**existing, **joined}
    for name in existing.keys() & joined.keys():
        try:
            one, other = (columns[name].parse_values(name).astype(object) for columns in (existing, joined))
            if (one.notna() & (one != other)).any():
                raise DataError(f"Column {name!r} is in two tables, which disagree. Keep it in one of them.")
        except DataError as error:
            merged[name] = replace(merged[name], problem=str(error))
    return merged


def _read_index_keys(table: Table, role: Facet, by_row_number: bool) -> Facet:
    """Take the ids from the index, unless it appears to hold default row numbers."""
    index = table.frame.index
    if index.nlevels in (1, len(role.columns)):
        levels = index.to_frame(index=False).set_axis(role.columns[: index.nlevels], axis=1)
        keys = read_role(Table.from_frame(levels), list(levels.columns), role)
        if by_row_number or index.name is not None or index.dtype.kind not in "iu":
            return keys
        covers_all = role.labels.isin(keys.labels).all()
        if covers_all and (len(index) == len(role.labels) or not index.equals(pd.RangeIndex(len(index)))):
            return keys
    absent = next(name for name in role.columns if not table.has_column(name))
    raise table.build_missing_column_error(absent)


def _describe_conflict(column: Covariate, name: str, keys: Facet, role: Facet, table: Table) -> str | None:
    if len(keys.labels) == len(table):
        return None
    n_values = pd.Series(factorize_cells(column.values)[0]).groupby(keys.codes).nunique().to_numpy()
    conflicting = keys.labels[(n_values > 1) & keys.labels.isin(role.labels)]
    if not len(conflicting):
        return None
    return (
        f"Column {name!r} of {table.title} has several values for {format_quoted(conflicting)}. Keep one row for each."
    )
