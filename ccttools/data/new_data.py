"""Reading new rows or ratings with the columns, labels and scales of the fitted ratings."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from ccttools.data.answers import read_answers
from ccttools.data.cells import factorize_cells, is_missing_marker, normalize_rating
from ccttools.data.codebooks import parse_rating_code
from ccttools.data.covariates import Covariates, collect_covariates
from ccttools.data.facet import Facet
from ccttools.data.files import Source, read_table
from ccttools.data.kinds import encode_ratings
from ccttools.data.labels import match_labels
from ccttools.data.layouts import Layout, RoleColumns
from ccttools.data.reading import RatingsParts
from ccttools.data.row_design import (
    are_counts_repeats,
    get_id_columns,
    get_noncovariate_id_columns,
    read_roles,
    read_row_design,
    reject_duplicates,
    select_data_rows,
)
from ccttools.data.rows import Rows
from ccttools.data.table import Table
from ccttools.data.times import Times
from ccttools.utils.errors import DataError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted


def get_role_columns(parts: RatingsParts) -> RoleColumns:
    """Return the columns of each specified role, of the time and of the rating."""
    names = {name: role.columns for name, role in parts.facets.items() if role.columns}
    if parts.times is not None:
        names["time"] = (parts.times.column,)
    return {**names, "rating": (parts.origin.rating_column,)}


def read_new_table(
    fitted: RatingsParts, source: Source, sheet: str | int | None, encoding: str | None, layout: Layout
) -> tuple[Table, RoleColumns]:
    """Read `source`, and find each role's columns by their `fitted` names, or else by the name of the role."""
    fitted_names = get_role_columns(fitted)
    taken = [name for columns in fitted_names.values() for name in columns]
    rater_columns = fitted.facets["rater"].labels if fitted.origin.layout.has_rater_columns else ()
    expected_names = [*taken, *fitted_names, *fitted.facets["item"].labels, *rater_columns, *layout.expected_names]
    table = read_table(source, expected_names, sheet, encoding)
    names = {}
    for role, columns in fitted_names.items():
        if all(map(table.has_column, columns)):
            names[role] = columns
        elif role not in taken and table.has_column(role):
            names[role] = (role,)
    return table, names


def read_new_rows(fitted: RatingsParts, table: Table, names: RoleColumns) -> Rows:
    if not len(table):
        raise DataError(f"There are no rows in {table.title}.")
    names = _check_names(fitted, table, names, ())
    roles, times = read_roles(table, names, fitted.facets, fitted.times)
    roles["item"] = _align_items(roles["item"], fitted.facets["item"], table, np.arange(len(table)))
    _check_times(times, fitted.times)
    columns = collect_covariates(
        table, [*get_noncovariate_id_columns(names), *names.get("rating", ())], get_id_columns(names)
    )
    covariates = Covariates(columns, np.arange(len(table), dtype=np.int32)).align_with_fitted(fitted.covariates)
    return Rows(roles, fitted.scales, times, covariates)


def read_new_ratings(fitted: RatingsParts, table: Table, names: RoleColumns, requested: Layout) -> RatingsParts:
    layout = _choose_layout(fitted, table, names, requested)
    names = {role: columns for role, columns in names.items() if role not in ("rating", *layout.column_roles)}
    subjects_are_rows = fitted.origin.subjects_are_rows and layout.rating is None and "subject" not in names
    names = _check_names(fitted, table, names, [*layout.column_roles, *["subject"] * subjects_are_rows])
    excluded = [*get_id_columns(names), *([] if requested.pattern else fitted.origin.layout.find_unused_columns(table))]
    columns = layout.find_columns(table, excluded)
    missing, scales = fitted.origin.missing, {scale.categories for scale in fitted.scales}
    known_codes = (*missing, *(category for scale in scales for category in scale))
    table = select_data_rows(table, layout, columns, names, known_codes, set(fitted.facets["item"].labels))
    answers = read_answers(table, columns.names, missing, scales)
    design = read_row_design(answers, layout, columns, names, subjects_are_rows, fitted.facets, fitted.times)
    unrated = design.collect_unrated()
    if not len(answers.row) and not len(unrated):
        raise answers.build_empty_error()
    roles = design.facets | {"item": _align_items(design.facets["item"], fitted.facets["item"], table, answers.row)}
    _check_times(design.times, fitted.times)
    category = encode_ratings(answers, roles["item"], fitted.scales)
    repeats = are_counts_repeats(layout, names, subjects_are_rows) or fitted.origin.repeats
    if not repeats:
        reject_duplicates(roles, answers)
    covariates = (
        Covariates(design.covariates, design.row_of_rating)
        .align_with_fitted(fitted.covariates)
        .declare_missing({}, missing)
    )
    origin = replace(
        fitted.origin, repeats=repeats, n_blank=answers.n_blank, n_missing=answers.n_missing, notes=tuple(design.notes)
    )
    return RatingsParts(roles, fitted.scales, design.times, covariates, category, origin, unrated)


def _choose_layout(fitted: RatingsParts, table: Table, names: RoleColumns, requested: Layout) -> Layout:
    """Return the `requested` layout, or else the long one, the fitted one, or a column per item."""
    fitted_layout, items = fitted.origin.layout, fitted.facets["item"].labels.tolist()
    has_count = fitted_layout.count is not None and table.has_column(fitted_layout.count)
    layout = replace(requested, count=requested.count or (fitted_layout.count if has_count else None))
    if layout.pattern or layout.items or (layout.raters and not fitted_layout.pattern):
        return layout
    if "rating" in names and not layout.raters:
        return replace(layout, rating=names["rating"][0])
    has_item_columns = bool(fitted.facets["item"].columns) and any(map(table.has_column, items))
    if fitted_layout.pattern and not (has_item_columns and "rater" in names):
        return replace(layout, pattern=fitted_layout.pattern, items=items if "{item}" in fitted_layout.pattern else ())
    if fitted_layout.has_rater_columns and "rater" not in names:
        used = [*get_id_columns(names), *layout.expected_names, *fitted_layout.find_unused_columns(table)]
        return replace(layout, raters=_find_rater_columns(fitted, table, used))
    if not has_item_columns:
        raise table.build_missing_column_error(fitted.origin.rating_column)
    return replace(layout, items=items)


def _find_rater_columns(fitted: RatingsParts, table: Table, used: Collection[str]) -> list[str]:
    """Return the fitted raters' columns. A further column that holds ratings may or may not be a new rater."""
    skipped = {table.get_column_index(name) for name in used}
    names = [name for index, name in enumerate(table.names) if name and index not in skipped]
    matches = match_labels(names, fitted.facets["rater"].labels.tolist(), ignore_case=True)
    raters = [name for name, match in zip(names, matches, strict=True) if match is not None]
    unknown = [
        n for n, match in zip(names, matches, strict=True) if match is None and _is_rating_column(fitted, table, n)
    ]
    if unknown:
        raise DataError(
            f"In {table.title}, {format_quoted(unknown)} may hold the ratings of a new rater. List all columns of "
            f"raters, as in raters={[*raters, *unknown][:8]}."
        )
    if not raters:
        raise DataError(f"No column of {table.title} is a fitted rater's. List the columns of raters in raters=.")
    return raters


def _is_rating_column(fitted: RatingsParts, table: Table, name: str) -> bool:
    """Whether most values of a column are on a fitted scale."""
    codes, cells = factorize_cells(table.get_raw_column(name))
    keys = [parse_rating_code(cell) for cell in cells]
    scales = set(fitted.scales)
    categories = {normalize_rating(code) for scale in scales for code in (*scale.categories, *scale.label_points)}
    is_continuous = fitted.scales[0].is_continuous
    is_rating = [key in categories or (is_continuous and not isinstance(key, str)) for key in keys]
    is_nonmissing = [not is_missing_marker(key) and key not in fitted.origin.missing for key in keys]
    counts = np.bincount(codes[codes >= 0])
    return bool(2 * counts[np.array(is_rating, dtype=bool)].sum() > counts[np.array(is_nonmissing, dtype=bool)].sum())


def _check_names(fitted: RatingsParts, table: Table, names: RoleColumns, implied_roles: Collection[str]) -> RoleColumns:
    """Return the columns of the fitted roles, and raise if one is absent. `implied_roles` need no column."""
    fitted_names = get_role_columns(fitted)
    optional_roles = {"occasion", *implied_roles, *(["item"] if len(fitted.scales) == 1 else [])}
    for role in sorted(fitted.facets, key=lambda name: name == "item"):  # a missing item column is reported last
        if role in fitted_names and role not in names and role not in optional_roles:
            absent = next((name for name in fitted_names[role] if not table.has_column(name)), None)
            raise (
                table.build_missing_column_error(absent)
                if absent
                else DataError(f"The new ratings must name their {role}s.")
            )
    usable = {role: columns for role, columns in names.items() if role in fitted_names or role == "item"}
    if len(usable.get("subject", ())) not in (0, 1, len(fitted.facets["subject"].columns)):
        raise DataError(f"Name the subjects by {format_quoted(fitted_names['subject'])}, as in the fitted ratings.")
    return usable


def _check_times(times: Times | None, fitted: Times | None) -> None:
    if times is not None and fitted is not None and len(times.values) and times.are_dates != fitted.are_dates:
        kind = "dates" if fitted.are_dates else "numbers"
        raise DataError(f"Column {times.column!r} must hold {kind}, as in the fitted ratings.")


def _align_items(item: Facet, fitted: Facet, table: Table, rows: np.ndarray) -> Facet:
    if not item.columns or (not fitted.columns and len(item.labels) == 1):
        return replace(fitted, codes=item.codes)
    positions = fitted.labels.get_indexer(item.labels).astype(np.int32)
    if (positions < 0).any():
        unknown: pd.Index = item.labels[positions < 0]
        raise DataError(
            f"Column {item.columns[0]!r} has items that were not fitted: {format_quoted(unknown)}, in "
            f"{table.format_rows(rows[positions[item.codes] < 0])}.{suggest_nearest_name(unknown[0], fitted.labels)} "
            f"The fitted items are {format_quoted(fitted.labels, 12)}."
        )
    return replace(fitted, codes=positions[item.codes])
