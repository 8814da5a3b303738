"""Subjects that a table lists without any rating. They are stored separately, so that they cannot affect a fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from ccttools.data.cells import Label, factorize_cells, format_cell, is_error_value, is_missing_marker
from ccttools.data.covariates import Covariate
from ccttools.data.facet import Facet
from ccttools.data.labels import build_label_index, match_labels
from ccttools.data.roles import read_role, read_row_subjects
from ccttools.data.table import Table, find_name


@dataclass(frozen=True)
class UnratedVisits:
    """One entry per subject and occasion. An occasion or a covariate that is not specified is None."""

    subjects: Sequence[Label] = ()
    occasions: Sequence[Label | None] = ()
    # Unparsed text, so that these values cannot change the type of the rated subjects' columns.
    covariates: Mapping[str, Sequence[str | None]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.subjects)

    @property
    def subject_labels(self) -> pd.Index:
        return build_label_index(list(dict.fromkeys(self.subjects)))

    def take(self, indices: Iterable[int]) -> "UnratedVisits":
        selected = list(indices)
        return UnratedVisits(
            [self.subjects[index] for index in selected],
            [self.occasions[index] for index in selected],
            {name: [values[index] for index in selected] for name, values in self.covariates.items()},
        )

    def get_covariate(self, name: str) -> Sequence[str | None]:
        names = list(self.covariates)
        index = find_name(name, names)
        return [None] * len(self) if index is None else self.covariates[names[index]]

    def keep_columns(self, names: Iterable[str]) -> "UnratedVisits":
        return replace(self, covariates={name: self.covariates[name] for name in names if name in self.covariates})

    def match_subjects(self, fitted_labels: pd.Index) -> "UnratedVisits":
        """Return a copy in which the subjects that match `fitted_labels` have the fitted spelling."""
        matches = match_labels(self.subjects, fitted_labels.tolist(), ignore_case=True)
        return replace(self, subjects=[s if m is None else m for s, m in zip(self.subjects, matches, strict=True)])


def read_nonmissing_ids(
    table: Table, rows: np.ndarray, columns: Sequence[str], known: Facet, ignore_case: bool = False
) -> tuple[np.ndarray, Facet]:
    """Return those of `rows` that have an id in all of `columns`, and their ids in the spelling of `known`."""
    for name in columns:
        codes, cells = factorize_cells(table.take(rows).get_column(name))
        is_id = [not is_missing_marker(cell) and not is_error_value(cell) for cell in cells]
        rows = rows[np.array([*is_id, False])[codes]]
    return rows, read_role(table.take(rows), columns, known, ignore_case)


def find_unrated_subjects(
    table: Table, rated_rows: np.ndarray, columns: Sequence[str], rated: Facet, fitted: Facet | None = None
) -> tuple[np.ndarray, Facet]:
    """Return the rows of the subjects that are not in `rated`, and their ids. Without `columns`, a row is a subject."""
    rows = np.delete(np.arange(len(table)), rated_rows)
    if not len(rows) or not rated.columns:
        return rows[:0], Facet.build_placeholder(0)
    if not columns:
        rows = rows[table.take(rows).count_filled_cells() > 0] if table.untyped else rows
        return rows, read_row_subjects(table, rows, rated.columns[0], fitted)
    if len(columns) == 1:  # most blanks belong to rated subjects, whose ids need not be read again
        codes = factorize_cells(table.get_raw_column(columns[0]))[0]
        rows = rows[~np.isin(codes[rows], codes[rated_rows])]
    if not len(rows):
        return rows, Facet.build_placeholder(0)
    rows, subjects = read_nonmissing_ids(table, rows, columns, fitted or rated, ignore_case=fitted is not None)
    is_unrated = ~subjects.labels.isin(rated.labels)[subjects.codes]
    if len(rated_rows):
        is_last = rows > rated_rows[-1]
        has_one_cell = table.take(rows).count_filled_cells() == 1
        is_unrated &= ~(is_last & has_one_cell & _mark_footnotes(subjects.labels, rated.labels)[subjects.codes])
    return rows[is_unrated], subjects.take(np.flatnonzero(is_unrated)).drop_unused_labels()


def collect_visits(subjects: Facet, occasions: np.ndarray, covariates: Mapping[str, Covariate]) -> UnratedVisits:
    """Reduce rows to visits. `occasions` has a label or None per row."""
    if not len(occasions):
        return UnratedVisits()
    occasion_codes, occasion_labels = pd.factorize(occasions)
    keys = subjects.codes.astype(np.int64) * (len(occasion_labels) + 1) + occasion_codes + 1
    _, first_rows, visit_codes = np.unique(keys, return_index=True, return_inverse=True)
    values = {}
    for name, covariate in covariates.items():
        codes, cells = factorize_cells(covariate.get_raw_values())
        specified = pd.Series(codes).where(codes >= 0)
        visit_values, subject_values = (
            specified.groupby(key).transform("first") for key in (visit_codes, subjects.codes)
        )
        first_codes = visit_values.fillna(subject_values).fillna(-1).to_numpy(int)[first_rows]
        values[name] = np.array([*map(format_cell, cells), None], dtype=object)[first_codes].tolist()
    return UnratedVisits(subjects.labels[subjects.codes[first_rows]].tolist(), occasions[first_rows].tolist(), values)


def match_occasions(table: Table, rows: np.ndarray, rated_rows: np.ndarray, occasion: Facet) -> np.ndarray:
    """Return, for each of `rows`, the label of the rated rows with the same cell, or else the cell's text."""
    if not occasion.columns or not len(rows):
        return np.full(len(rows), None, dtype=object)
    codes, cells = factorize_cells(table.get_column(occasion.columns[0]))
    labels = np.array([*map(format_cell, cells), None], dtype=object)
    labels[codes[rated_rows]] = np.array(occasion.labels.tolist(), dtype=object)[occasion.codes]
    return labels[codes[rows]]


def fill_from_unrated_rows(
    rated_columns: Mapping[str, Covariate],
    all_columns: Mapping[str, Covariate],
    table: Table,
    rated_rows: np.ndarray,
    names: Mapping[str, Sequence[str]],
    roles: Mapping[str, Facet],
) -> dict[str, Covariate]:
    """Fill in the covariates of a subject, rater or item that are specified only on its rows without ratings."""
    columns, unrated_rows = dict(rated_columns), np.delete(np.arange(len(table)), rated_rows)
    if not len(unrated_rows) or not len(rated_rows):
        return columns

    @cache
    def get_unit_codes(units: tuple[str, ...]) -> np.ndarray:
        """Each row's index among the combinations of `units`, or -1 if a label is blank or has no rating."""
        combined = np.zeros(len(table), dtype=np.int64)
        for unit in units:
            role, codes = roles[unit], np.full(len(table), -1)
            if unit == "occasion":
                codes[unrated_rows] = role.labels.get_indexer(match_occasions(table, unrated_rows, rated_rows, role))
            else:
                rows, specified = read_nonmissing_ids(table, unrated_rows, names[unit], role)
                codes[rows] = role.labels.get_indexer(specified.labels)[specified.codes]
            codes[rated_rows] = role.codes
            combined = np.where((combined < 0) | (codes < 0), -1, combined * len(role.labels) + codes)
        return combined

    candidates = [("subject",), ("rater",), ("item",), ("subject", "occasion")]
    for name, covariate in all_columns.items():
        value_codes, cells = factorize_cells(covariate.values)
        # R and others write NA where REDCap leaves a cell empty.
        is_specified = np.array([*(not is_missing_marker(cell) for cell in cells), False])[value_codes]
        if is_specified[rated_rows].all() or not is_specified[unrated_rows].any():
            continue
        for units in (units for units in candidates if all(unit in names for unit in units)):
            unit_codes = get_unit_codes(units)
            rows = np.flatnonzero(is_specified & (unit_codes >= 0))
            by_unit = pd.DataFrame({"row": rows, "value": value_codes[rows]}).groupby(unit_codes[rows])
            if (by_unit["value"].nunique() > 1).any():
                continue
            rated_units = unit_codes[rated_rows]
            source = by_unit["row"].first().drop(rated_units[is_specified[rated_rows]]).reindex(rated_units).to_numpy()
            if not np.isnan(source).all():
                columns[name] = replace(
                    covariate, lookup=np.where(np.isnan(source), rated_rows, source).astype(np.int64)
                )
            if len(rows):
                break
        else:
            if not is_specified[rated_rows].any():
                problem = (
                    f"Column {name!r} is stated only on rows without ratings, and has no single value for a subject."
                )
                columns[name] = replace(columns[name], problem=problem)
    return columns


def _mark_footnotes(labels: pd.Index, rated_labels: pd.Index) -> np.ndarray:
    """Mark text such as "Source: ward records", which has another form than any rated id."""
    if pd.api.types.is_integer_dtype(rated_labels):
        return np.array([isinstance(label, str) and not label.isdecimal() for label in labels.tolist()], dtype=bool)
    max_word_count = max(len(str(label).split()) for label in rated_labels.tolist())
    return np.array([len(str(label).split()) > max_word_count + 1 for label in labels.tolist()], dtype=bool)
