"""The pipeline from a long or wide table to validated ratings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ccttools.data.answers import Answers, read_answers
from ccttools.data.cells import Cell, Label, Scale, ensure_list, factorize_cells, normalize_cell
from ccttools.data.covariates import Covariates
from ccttools.data.facet import Facet
from ccttools.data.facet_names import FacetsOption, resolve_facet_columns
from ccttools.data.files import Source, read_table
from ccttools.data.kinds import build_shared_scale, encode_ratings, get_listed_classes, resolve_scale_kind
from ccttools.data.labels import build_label_index, convert_to_labels, find_label, match_labels
from ccttools.data.layouts import FittedLayout, Layout, RatingColumns, RoleColumns
from ccttools.data.roles import ROLES
from ccttools.data.row_design import (
    RowDesign,
    are_counts_repeats,
    get_id_columns,
    make_unique_name,
    read_row_design,
    reject_duplicates,
    select_data_rows,
)
from ccttools.data.scale_inference import get_column_scale, infer_scale, reject_nonresponse
from ccttools.data.scales import (
    ItemScale,
    ScaleOption,
    get_label_points,
    normalize_missing_codes,
    validate_scale_option,
)
from ccttools.data.side_tables import join_side_table, merge_columns
from ccttools.data.table import Table, format_header, normalize_column_name
from ccttools.data.times import Times
from ccttools.data.unrated import UnratedVisits
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_count, format_list, format_quoted


@dataclass(frozen=True)
class Origin:
    """The options with which the ratings were read, and the resulting counts and notes."""

    rating_column: str
    missing: Scale
    repeats: bool
    n_blank: int
    n_missing: int
    subjects_are_rows: bool
    notes: tuple[str, ...] = ()
    layout: FittedLayout = field(default_factory=FittedLayout)


class RatingsParts(NamedTuple):
    """The fields of a `Ratings`, in order."""

    facets: Mapping[str, Facet]
    scales: tuple[ItemScale, ...]
    times: Times | None
    covariates: Covariates
    category: np.ndarray
    origin: Origin
    unrated: UnratedVisits


def resolve_role_columns(facets: FacetsOption, **specified_roles: Any) -> RoleColumns:
    """Return the column names of each specified role and further facet. `occasion` defaults to `time`."""
    names = {role: tuple(map(format_header, ensure_list(columns))) for role, columns in specified_roles.items()}
    for role, columns in names.items():
        if len(columns) > 1 and role != "subject":
            raise DataError(f"{role}= takes one column, not {format_quoted(columns)}. Only subject= may name several.")
    names["occasion"] = names["occasion"] or names["time"]
    return {role: columns for role, columns in names.items() if columns} | resolve_facet_columns(facets)


def read_ratings(
    source: Source,
    layout: Layout,
    names: RoleColumns,
    *,
    side_tables: Mapping[str, Source | None],
    scale: ScaleOption,
    bounds: Any,
    reverse: Any,
    missing: Any,
    repeats: bool,
    sheet: str | int | None,
    encoding: str | None,
) -> RatingsParts:
    missing, covariate_missing = _split_missing(missing, layout)
    kind = resolve_scale_kind(scale, bounds, reverse)
    declared = validate_scale_option(scale, missing) if kind == "ordinal" else ()
    item_scales = declared if isinstance(declared, dict) else {}
    id_columns, column_roles = get_id_columns(names), layout.column_roles
    subjects_are_rows = layout.rating is None and not {"subject", "item", "rater"} & set(names)
    subjects_are_rows &= "subject" not in column_roles
    repeats = are_counts_repeats(layout, names, subjects_are_rows) or bool(repeats)

    table = read_table(source, [*layout.expected_names, *id_columns], sheet, encoding)
    columns = layout.find_columns(table, id_columns)
    layout.check_labels_present(columns)
    if isinstance(declared, tuple):
        column_scales: list[Scale | None] = [declared] * len(columns.names)
    else:
        column_scales = [get_column_scale(table, name, missing) for name in columns.names]
    known_scales = {*filter(None, column_scales), *item_scales.values()}
    if kind == "nominal":
        known_scales = {get_listed_classes(table, columns.names, missing)}
    known_codes = (*missing, *(category for categories in known_scales for category in categories))
    table = select_data_rows(table, layout, columns, names, known_codes, item_scales, kind == "nominal")
    answers = read_answers(table, columns.names, missing, known_scales, infers_classes=kind == "nominal")
    if not len(answers.row):
        raise answers.build_empty_error()

    design = read_row_design(answers, layout, columns, names, subjects_are_rows)
    rating_column = make_unique_name("rating", id_columns) if layout.rating is None else columns.names[0]
    if not design.facets["item"].columns:
        design.facets["item"] = Facet.build_placeholder(len(answers.row), rating_column)
    item = design.facets["item"]
    unrated_items = _find_unrated_labels(_get_named_items(table, columns, names), item.labels)
    specified = _combine_column_scales(column_scales, answers, item)
    for position, categories in _key_by_item_index(item_scales, item.labels, unrated_items, "scale=").items():
        specified[position] = categories
    reversed_items = _key_by_item_index(dict.fromkeys(ensure_list(reverse)), item.labels, unrated_items, "reverse=")
    is_unspecified = np.array([not categories for categories in specified])[item.codes]
    reject_nonresponse(answers, is_unspecified)
    if kind == "ordinal":
        shared = infer_scale(answers, item.codes, is_unspecified) if is_unspecified.any() else ()
    else:
        shared = build_shared_scale(kind, answers, bounds, missing)
    points = {categories: get_label_points(categories) for categories in set(specified) if categories}
    scales = tuple(
        ItemScale(
            categories or shared,
            position in reversed_items,
            not categories and bounds is None,
            kind,
            points.get(categories or (), ()),
        )
        for position, categories in enumerate(specified)
    )
    category = encode_ratings(answers, item, scales)

    used_columns = [*columns.names, *id_columns, *layout.expected_names]
    role_hints = _get_unused_role_notes(table, used_columns, [*names, *column_roles])
    if not repeats:
        reject_duplicates(design.facets, answers, role_hints)
    unrated_raters = _find_unrated_labels(columns.labels.get("rater", ()), design.facets["rater"].labels)
    notes = [*role_hints, *design.notes, *_get_label_notes(answers)]
    for role, labels in (("item", unrated_items), ("rater", unrated_raters)):
        if labels:
            notes.append(
                f"Left out for having no ratings: {format_count(len(labels), role)} ({format_quoted(labels)})."
            )
    fitted_layout = FittedLayout.from_layout(layout, list(design.covariates))
    covariates = _join_side_tables(design, side_tables, subjects_are_rows, encoding, notes)
    covariates = covariates.declare_missing(covariate_missing, missing)
    origin = Origin(
        rating_column,
        missing,
        repeats,
        answers.n_blank,
        answers.n_missing,
        subjects_are_rows,
        tuple(notes),
        fitted_layout,
    )
    return RatingsParts(design.facets, scales, design.times, covariates, category, origin, design.collect_unrated())


def _split_missing(missing: Any, layout: Layout) -> tuple[Scale, dict[str, Scale]]:
    """Return the codes of the ratings, and those of each covariate that a dict names."""
    if not isinstance(missing, Mapping):
        return normalize_missing_codes(missing), {}
    rating_names = {"rating", normalize_column_name(layout.rating)}
    rating_codes = [
        code
        for name, codes in missing.items()
        if normalize_column_name(name) in rating_names
        for code in ensure_list(codes)
    ]
    by_column = {
        name: normalize_missing_codes(codes)
        for name, codes in missing.items()
        if normalize_column_name(name) not in rating_names
    }
    return normalize_missing_codes(rating_codes), by_column


def _join_side_tables(
    design: RowDesign,
    sources: Mapping[str, Source | None],
    subjects_are_rows: bool,
    encoding: str | None,
    notes: list[str],
) -> Covariates:
    """Return all covariates. Adds to `notes` and to the covariates of the unrated subjects in `design`."""
    covariates = Covariates(design.covariates, design.row_of_rating)
    for unit, source in sources.items():
        if source is None:
            continue
        if design.facets[unit].columns and not design.row_roles[unit].columns:  # the unit varies within a row
            covariates = covariates.expand_to_ratings()
        is_per_rating = len(covariates.rows) == covariates.rows[-1] + 1
        role = (design.facets if is_per_rating else design.row_roles)[unit]
        joined, unrated, join_notes = join_side_table(
            source, unit, role, subjects_are_rows, design.unrated_subjects, encoding
        )
        covariates = Covariates(merge_columns(covariates.columns, joined), covariates.rows)
        design.unrated_covariates.update(unrated if unit == "subject" else {})
        notes += join_notes
    return covariates


def _combine_column_scales(column_scales: Sequence[Scale | None], answers: Answers, item: Facet) -> list[Scale | None]:
    """Return each item's specified scale. Raise if the columns of one item specify different scales."""
    if len(set(column_scales)) == 1:
        return [column_scales[0]] * len(item.labels)
    specified: list[Scale | None] = [None] * len(item.labels)
    for pair in pd.unique(item.codes.astype(np.int64) * len(column_scales) + answers.column).tolist():
        item_code, column = divmod(pair, len(column_scales))
        if column_scales[column] and specified[item_code] not in (None, column_scales[column]):
            raise DataError(
                f"Column {answers.columns[column]!r} states the categories "
                f"{format_quoted(column_scales[column] or ())}, and another column of the same item "
                f"{format_quoted(specified[item_code] or ())}. List the categories in scale=."
            )
        specified[item_code] = specified[item_code] or column_scales[column]
    return specified


def _get_named_items(table: Table, columns: RatingColumns, names: RoleColumns) -> Sequence[Any]:
    return factorize_cells(table.get_column(names["item"][0]))[1] if "item" in names else columns.labels.get("item", ())


def _find_unrated_labels(named: Sequence[Any], rated: pd.Index) -> list[Label]:
    cells: list[Cell] = [cell for cell in dict.fromkeys(map(normalize_cell, named)) if cell is not None]
    matches = match_labels(cells, rated.tolist())
    return convert_to_labels([cell for cell, label in zip(cells, matches, strict=True) if label is None])


def _key_by_item_index(
    values: Mapping[Any, Any], items: pd.Index, unrated: Sequence[Label], option: str
) -> dict[int, Any]:
    """Return `values` keyed by index in `items`. Keys in `unrated` are accepted and dropped."""
    known = build_label_index([*items.tolist(), *unrated])
    positions = {find_label(name, known, "item", f", which {option} names"): v for name, v in values.items()}
    return {position: value for position, value in positions.items() if position < len(items)}


def _get_label_notes(answers: Answers) -> list[str]:
    pairs = sorted({(answers.cells[code], label) for code, label in answers.labels.items()})
    examples = format_list([f"{number} = {label!r}" for number, label in pairs], 11)
    return [f"Labelled ratings are read as their numbers: {examples}."] if pairs else []


def _get_unused_role_notes(table: Table, used: Sequence[str], specified_roles: Sequence[str]) -> list[str]:
    taken = {table.get_column_index(name) for name in used}
    return [
        f"Column {name!r} is not used as the {role}. If that is what it holds, pass {role}={name!r}."
        for position, name in enumerate(table.names)
        if (role := normalize_column_name(name)) in (*ROLES, "time")
        and role not in specified_roles
        and position not in taken
    ]
