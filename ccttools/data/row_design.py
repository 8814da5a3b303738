"""The roles, times and covariates of each rating, from a table's id columns and from its column names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ccttools.data.answers import Answers
from ccttools.data.cells import Scale
from ccttools.data.covariates import Covariate, collect_covariates
from ccttools.data.facet import Facet
from ccttools.data.header_rows import drop_question_row
from ccttools.data.layouts import Layout, RatingColumns, RoleColumns, expand_counts
from ccttools.data.roles import ROLES, describe_row, read_occasion, read_role, read_row_subjects
from ccttools.data.summary_rows import drop_summary_rows, drop_total_count
from ccttools.data.table import Table, normalize_column_name
from ccttools.data.times import Times, describe_time_guesses, read_times
from ccttools.data.unrated import (
    UnratedVisits,
    collect_visits,
    fill_from_unrated_rows,
    find_unrated_subjects,
    match_occasions,
)
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_count


class RowDesign(NamedTuple):
    """`roles` and `times` have an entry per rating. `row_roles` and `covariates` have one per rated row."""

    facets: dict[str, Facet]
    times: Times | None
    row_roles: dict[str, Facet]
    covariates: dict[str, Covariate]
    row_of_rating: np.ndarray
    unrated_subjects: Facet
    unrated_occasions: np.ndarray
    unrated_covariates: dict[str, Covariate]
    notes: list[str]

    def collect_unrated(self) -> UnratedVisits:
        return collect_visits(self.unrated_subjects, self.unrated_occasions, self.unrated_covariates)


def select_data_rows(
    table: Table,
    layout: Layout,
    columns: RatingColumns,
    names: RoleColumns,
    declared: Scale,
    items: Collection[str],
    infers_classes: bool = False,
) -> Table:
    """Drop the rows that are not data, and expand counts. `declared` codes and `items` mark rows as data."""
    _reject_shared_columns(table, layout, columns, names)
    table = drop_question_row(table, columns.names, set(map(normalize_column_name, declared)), infers_classes)
    id_roles = {name: role for role in list_facet_names(names) for name in names.get(role, ())}
    if layout.count is None:
        return drop_summary_rows(table, columns.names, id_roles, items)
    table = drop_total_count(drop_summary_rows(table, [layout.count], id_roles, items), layout.count)
    return expand_counts(table, layout.count, len(columns.names))


def read_row_design(
    answers: Answers,
    layout: Layout,
    columns: RatingColumns,
    names: RoleColumns,
    subjects_are_rows: bool,
    fitted: Mapping[str, Facet] | None = None,
    fitted_times: Times | None = None,
) -> RowDesign:
    table, id_columns = answers.table, get_id_columns(names)
    starts_row = np.diff(answers.row, prepend=-1) > 0
    rated_rows, row_of_rating = answers.row[starts_row], np.cumsum(starts_row, dtype=np.int32) - 1

    # Ids are read only from rows that hold a rating, so blank rows have no effect.
    body = table.take(rated_rows)
    row_roles, times = read_roles(body, names, fitted, fitted_times)
    role_columns = {role: fitted[role].columns if fitted else () for role in ROLES}
    column_of = {role: (*role_columns[role], make_unique_name(role, id_columns))[0] for role in ROLES}
    fitted_subject = fitted["subject"] if fitted else None
    if subjects_are_rows:
        row_roles["subject"] = read_row_subjects(table, rated_rows, column_of["subject"], fitted_subject)
    roles = {name: role.take(row_of_rating) for name, role in row_roles.items()}
    column_roles = {
        role: _read_column_role(table, layout, columns, role, column_of[role], fitted) for role in columns.labels
    }
    roles |= {name: role.take(answers.column).drop_unused_labels() for name, role in column_roles.items()}

    used = [*columns.names, *get_noncovariate_id_columns(names), *([] if layout.count is None else [layout.count])]
    covariates = collect_covariates(body, used, id_columns)
    covariates = fill_from_unrated_rows(
        covariates, collect_covariates(table, used, id_columns), table, rated_rows, names, row_roles
    )
    if "subject" in column_roles:
        unrated = column_roles["subject"].take(np.delete(np.arange(len(columns.names)), answers.column))
        unrated = unrated.take(np.flatnonzero(~unrated.labels.isin(roles["subject"].labels)[unrated.codes]))
        occasions, unrated_covariates = np.full(len(unrated.codes), None, dtype=object), {}
    else:
        rows, unrated = find_unrated_subjects(
            table, rated_rows, names.get("subject", ()), row_roles["subject"], fitted_subject
        )
        occasions = match_occasions(table, rows, rated_rows, row_roles["occasion"])
        unrated_covariates = collect_covariates(table.take(rows), used, id_columns)
    notes = [*table.notes, *describe_time_guesses(body, names, row_roles["occasion"].labels, times)]
    times = times and times.take(row_of_rating)
    return RowDesign(roles, times, row_roles, covariates, row_of_rating, unrated, occasions, unrated_covariates, notes)


def read_roles(
    table: Table, names: RoleColumns, fitted: Mapping[str, Facet] | None = None, fitted_times: Times | None = None
) -> tuple[dict[str, Facet], Times | None]:
    times = read_times(table, names["time"][0], fitted_times) if "time" in names else None
    roles: dict[str, Facet] = {}
    for role in list_facet_names(names):
        known = None if fitted is None else fitted[role]
        if role not in names:
            roles[role] = Facet.build_placeholder(len(table))
        elif role == "occasion":
            roles[role] = read_occasion(table, names[role][0], times, known, roles["subject"])
        else:
            roles[role] = read_role(table, names[role], known, ignore_case=True)
    return roles, times


def list_facet_names(names: RoleColumns) -> list[str]:
    return [name for name in dict.fromkeys([*ROLES, *names]) if name not in ("time", "rating")]


def get_id_columns(names: RoleColumns) -> list[str]:
    return [name for role, columns in names.items() if role != "rating" for name in columns]


def get_noncovariate_id_columns(names: RoleColumns) -> list[str]:
    """Return the id columns that are not covariates: all but times, occasions, facets and the parts of a subject."""
    return [names[role][0] for role in ("subject", "item", "rater") if len(names.get(role, ())) == 1]


def make_unique_name(name: str, taken: Sequence[str]) -> str:
    return make_unique_name(f"{name}_", taken) if name in taken else name


def are_counts_repeats(layout: Layout, names: RoleColumns, subjects_are_rows: bool) -> bool:
    """Whether the copies of a counted row are repeated ratings of one subject."""
    if layout.count is None or subjects_are_rows:
        return False
    if "subject" in names and "rater" in layout.column_roles:
        raise DataError(
            f"With a column per rater, count={layout.count!r} is the number of subjects with that row's ratings, so a "
            "row cannot have one subject's id. Leave out subject=."
        )
    return True


def reject_duplicates(roles: Mapping[str, Facet], answers: Answers, hints: Sequence[str] = ()) -> None:
    codes = pd.DataFrame({name: role.codes for name, role in roles.items()})
    is_repeat = codes.duplicated().to_numpy()
    if not is_repeat.any():
        return
    examples = []
    for first in codes[is_repeat].drop_duplicates().index[:3]:
        rows = answers.row[(codes == codes.loc[first]).all(axis=1).to_numpy()]
        examples.append(f"{describe_row(roles, first) or 'no ids'} in {answers.table.format_rows(rows)}")
    raise DataError(
        "The same subject, item, rater and occasion appear more than once "
        f"({format_count(int(is_repeat.sum()), 'duplicate rating')}): {'; '.join(examples)}. Remove the extra "
        "rows, name the column that distinguishes them (in facets=, if it has no other role), or pass "
        "repeats=True to keep them all." + "".join(f" {hint}" for hint in hints)
    )


def _read_column_role(
    table: Table, layout: Layout, columns: RatingColumns, role: str, name: str, fitted: Mapping[str, Facet] | None
) -> Facet:
    """Read a role with an entry per rating column. Items keep the order of their columns."""
    is_untyped = layout.pattern is not None or (table.untyped and role != "item")
    labels = replace(
        Table.from_frame(pd.DataFrame({name: pd.Series(columns.labels[role], dtype=object)})), untyped=is_untyped
    )
    known = None if fitted is None else fitted[role]
    if role == "occasion":
        return read_occasion(labels, name, None, known)
    result = read_role(labels, [name], known, ignore_case=True)
    return result.reorder_labels(pd.unique(result.codes)) if role == "item" else result


def _reject_shared_columns(table: Table, layout: Layout, columns: RatingColumns, names: RoleColumns) -> None:
    for role in columns.labels.keys() & names.keys():
        raise DataError(
            f"The names of the rating columns give the {role}, so column {names[role][0]!r} cannot. Name it once."
        )
    uses = [(name, role) for role in list_facet_names(names) for name in names.get(role, ())]
    uses += [(name, "ratings") for name in columns.names]
    uses += [] if layout.count is None else [(layout.count, "count")]
    seen: dict[int, str] = {}
    for name, use in uses:
        if (position := table.get_column_index(name)) in seen:
            raise DataError(f"Column {name!r} is named twice, for the {seen[position]} and the {use}. Name it once.")
        seen[position] = use
