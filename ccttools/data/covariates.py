"""Columns that describe subjects, raters or ratings. They are parsed lazily."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ccttools.data.cells import (
    Cell,
    Scale,
    factorize_cells,
    format_cell,
    is_error_value,
    is_missing_marker,
    normalize_rating,
    parse_number,
    parse_numbers,
)
from ccttools.data.facet import Facet
from ccttools.data.labels import fold_label
from ccttools.data.sentinels import SENTINEL_CODES, find_sentinels
from ccttools.data.table import Table, find_name, normalize_column_name
from ccttools.utils.errors import DataError, suggest_nearest_name
from ccttools.utils.formatting import format_count, format_quoted

_FORMATTED_NUMBER = re.compile(r"[-+(]?[$€£]?\s?-?\d+([.,'\u2019\s]\d{3})*([.,]\d+)?\s?[%$€£)]?|-?inf")
_MAX_DISPLAYED_CONFLICTS = 5
_BOOLEANS = {"true": "True", "false": "False"}
_ZERO_PADDED = re.compile(r"0\d+")


@dataclass(frozen=True, eq=False)
class Covariate:
    values: pd.Series
    semicolons: bool = False
    # For a column of another table: the index into `values` for each row of ratings, or -1.
    lookup: np.ndarray | None = None
    # The error message of an invalid column, raised only when the column is requested.
    problem: str | None = None
    # The codes that missing= declares for this column. Any declaration, even of none, accepts all other numbers.
    missing: Scale | None = None
    # The ratings' missing codes, which apply here only to sentinels.
    rating_missing: Scale = ()
    # The values of the fitted column, relative to which a sentinel is detected even in a single new row.
    fitted_values: np.ndarray | None = None
    # Ids and restored columns are not searched for sentinels or for groups that differ in case.
    is_verbatim: bool = False

    def get_raw_values(self) -> pd.Series:
        """Return the unparsed cell for each row of ratings."""
        cells = self.values.array
        return pd.Series(cells if self.lookup is None else cells.take(self.lookup, allow_fill=True))

    def parse_values(self, name: str) -> pd.Series:
        """Parse the entire column, so that its type does not depend on the subset of ratings."""
        if self.problem:
            raise DataError(self.problem)
        column = self.get_raw_values()
        if self.missing:
            codes, cells = factorize_cells(column)
            column = column.mask(np.array([*(normalize_rating(cell) in self.missing for cell in cells), False])[codes])
        values = parse_column(column, name, self.semicolons)
        if values.dtype.kind not in "if":
            is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
            return values if self.is_verbatim or is_ordered else _merge_case_variants(values)
        declared = (
            [code for code in self.find_sentinels(values) if code in self.rating_missing] if self.rating_missing else []
        )
        return values.mask(values.isin(declared)) if declared else values

    def find_sentinels(self, values: pd.Series) -> list[float]:
        """Return the undeclared sentinels among `values`, which is the parsed column."""
        if self.is_verbatim or self.missing is not None or values.dtype.kind not in "if":
            return []
        fitted = np.empty(0) if self.fitted_values is None else self.fitted_values
        return [code for code in find_sentinels(np.r_[values.unique().astype(float), fitted]) if code not in fitted]

    def is_categorical(self) -> bool:
        try:
            return self.parse_values("").dtype.kind not in "if"
        except DataError:
            return False


@dataclass(frozen=True, eq=False)
class Covariates:
    columns: Mapping[str, Covariate]
    # The row of the source that each rating came from.
    rows: np.ndarray

    def take(self, positions: np.ndarray) -> "Covariates":
        return replace(self, rows=self.rows[positions])

    def keep_columns(self, names: Iterable[str]) -> "Covariates":
        kept = {self._resolve_name(name) for name in names}
        return replace(self, columns={name: column for name, column in self.columns.items() if name in kept})

    def expand_to_ratings(self) -> "Covariates":
        """Return the same covariates with a row per rating."""
        columns = {
            name: replace(column, lookup=self.rows if column.lookup is None else column.lookup[self.rows])
            for name, column in self.columns.items()
        }
        return Covariates(columns, np.arange(len(self.rows), dtype=np.int32))

    def assign_column(self, name: str, values: pd.Series) -> "Covariates":
        """Return the covariates with `values`, one per rating, in place of any column that `name` refers to."""
        expanded, names = self.expand_to_ratings(), list(self.columns)
        key = name if (position := find_name(name, names)) is None else names[position]
        column = Covariate(values.reset_index(drop=True), is_verbatim=True)
        return replace(expanded, columns={**expanded.columns, key: column})

    def assign_by_code(self, columns: Mapping[str, np.ndarray], codes: np.ndarray) -> "Covariates":
        """Return the covariates with `columns`, in which `codes` holds each rating's index."""
        expanded = self.expand_to_ratings()
        added = {name: Covariate(pd.Series(x), lookup=codes, is_verbatim=True) for name, x in columns.items()}
        return replace(expanded, columns={**expanded.columns, **added})

    def declare_missing(self, by_column: Mapping[str, Scale], rating_missing: Scale) -> "Covariates":
        try:
            declared = {self._resolve_name(name): codes for name, codes in by_column.items()}
        except DataError as error:
            raise DataError(f"The keys of missing= are covariates, or 'rating' for all ratings. {error}") from None
        columns = {
            name: replace(column, missing=declared.get(name, column.missing), rating_missing=rating_missing)
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns)

    def check_values(self, name: str, unit: str, values: pd.Series) -> None:
        """Raise if `values`, a value of column `name` per `unit`, include a sentinel such as 999."""
        if values.dtype.kind not in "if" or not values.isin(SENTINEL_CODES).any():
            return
        column = self.columns[self._resolve_name(name)]
        is_sentinel = values.isin(column.find_sentinels(column.parse_values(name)))
        if is_sentinel.any():
            codes = [normalize_rating(code) for code in values[is_sentinel].unique().tolist()]
            raise DataError(
                f"Column {name!r} has {format_quoted(codes)} for {unit} {format_quoted(values.index[is_sentinel])}, "
                f"far from its other values. If that means unknown, pass missing={ {name: codes} }. If it is a real "
                f"value, pass missing={ {name: []} }."
            )

    def get_rating_values(self, name: str) -> pd.Series:
        return self._index_by_rating(self.columns[self._resolve_name(name)].parse_values(name)).rename(name)

    def get_label_values(self, name: str, unit: str, role: Facet) -> pd.Series:
        """Return one value per label of `role`, ignoring blanks. Raise if a label has several values."""
        values = self.get_rating_values(name)
        groups = values.groupby(role.codes)
        first = groups.first().reindex(range(len(role.labels)))
        differs = values.notna() & (values != first.take(role.codes).reset_index(drop=True))
        if len(conflicting := np.unique(role.codes[differs.to_numpy()])):
            examples = [
                f"{format_quoted(role.labels[[c]])} has {format_quoted(values[role.codes == c].dropna().unique(), 3)}"
                for c in conflicting[:_MAX_DISPLAYED_CONFLICTS]
            ]
            raise DataError(
                f"Column {name!r} must have one value for each {unit}, but varies within "
                f"{format_count(len(conflicting), unit)}: {'; '.join(examples)}. Correct it or leave it out."
            )
        return first.set_axis(role.labels.rename(unit))

    def get_visit_values(self, name: str, subject: Facet, occasion: Facet) -> pd.Series:
        """Return one value per subject and occasion. A time-invariant value needs to be specified only once."""
        values = self.get_rating_values(name)
        visit = Facet.build_visits(subject, occasion)
        if (values.groupby(subject.codes).nunique() > 1).any():
            return self.get_label_values(name, "visit", visit)
        visit_subjects = subject.codes[np.unique(visit.codes, return_index=True)[1]]
        return self.get_label_values(name, "subject", subject).take(visit_subjects).set_axis(visit.labels)

    def build_columns(self) -> dict[str, pd.Series]:
        """Return every column with a value per rating, parsed if valid, in a type that survives reparsing."""
        columns = {}
        for name, column in self.columns.items():
            try:
                values = self.get_rating_values(name)
            except DataError:
                values = self._index_by_rating(column.get_raw_values())
            else:
                if column.is_categorical() and not Covariate(values).is_categorical():
                    values = values.astype("category")
            columns[name] = values
        return columns

    def align_with_fitted(self, fitted: "Covariates") -> "Covariates":
        """Read each column with the missing codes of `fitted`, and its groups as groups in the fitted spelling."""
        fitted_columns = {normalize_column_name(name): column for name, column in fitted.columns.items()}
        columns = dict(self.columns)
        for name, column in self.columns.items():
            if (reference := fitted_columns.get(normalize_column_name(name))) is None:
                continue
            try:
                known = reference.parse_values(name).dropna()
            except DataError:
                continue
            column = replace(column, missing=reference.missing)
            if known.dtype.kind in "if":
                columns[name] = replace(column, fitted_values=known.unique().astype(float))
            else:
                groups = _merge_case_variants(
                    _convert_to_groups(column.values), known.unique().tolist(), column.is_verbatim
                )
                columns[name] = replace(column, values=groups.astype("category"), is_verbatim=True)
        return replace(self, columns=columns)

    def _index_by_rating(self, values: pd.Series) -> pd.Series:
        return values.take(self.rows).reset_index(drop=True)

    def _resolve_name(self, name: str) -> str:
        names = list(self.columns)
        position = find_name(name, names)
        if position is None:
            available = f"The covariates are {format_quoted(names, 12)}." if names else "There are no covariates."
            raise DataError(f"There is no covariate column {name!r}.{suggest_nearest_name(name, names)} {available}")
        return names[position]


def collect_covariates(table: Table, used: Collection[str], id_columns: Collection[str] = ()) -> dict[str, Covariate]:
    """Return the named columns of `table` that are not in `used`, as covariates."""
    skipped, ids = ({table.get_column_index(name) for name in names} for names in (used, id_columns))
    columns: dict[str, Covariate] = {}
    for position, name in enumerate(table.names):
        if name and position not in skipped:
            problem = f"Several columns of {table.title} are named {name!r}. Rename all but one."
            values = table.decode_column(position)
            columns[name] = Covariate(
                values, table.semicolons, problem=problem if name in columns else None, is_verbatim=position in ids
            )
    return columns


def parse_column(column: pd.Series, name: str, semicolons: bool) -> pd.Series:
    """Return `column` as int64 or float64 if it is numeric, and otherwise as text."""
    if column.dtype.kind in "iuf" and not np.isinf(numbers := column.to_numpy(float, na_value=np.nan)).any():
        return _build_numeric_series(numbers)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        codes, cells = factorize_cells(column)
        if errors := [cell for cell in cells if is_error_value(cell) and not is_missing_marker(cell)]:
            raise DataError(
                f"Column {name!r} has the spreadsheet errors {format_quoted(errors)}. Correct or clear them."
            )
        values = _read_numbers(cells, np.bincount(codes[codes >= 0]), name, semicolons)
        if values is not None:
            return _build_numeric_series(np.array([*values, None], dtype=float)[codes])
    return _convert_to_groups(column)


def _convert_to_groups(column: pd.Series) -> pd.Series:
    codes, cells = factorize_cells(column)
    texts = [_BOOLEANS.get(text.casefold(), text) for text in map(format_cell, cells)]
    return pd.Series(pd.array([*texts, None], dtype="str")[codes])


def _merge_case_variants(groups: pd.Series, fitted: Sequence[str] = (), only_fitted: bool = False) -> pd.Series:
    """Map `groups` that differ only in case or spacing to the `fitted` spelling, or else the most frequent one."""
    counts = groups.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spellings: dict[str, str] = {}
    for text in [*fitted, *([] if only_fitted else counts.index)]:
        spellings.setdefault(fold_label(text), text)
    respelt = {text: spellings.get(fold_label(text), text) for text in counts.index.difference(fitted)}
    changed = {text: spelling for text, spelling in respelt.items() if text != spelling}
    return groups.map(changed).fillna(groups).astype("str") if changed else groups


def _build_numeric_series(numbers: np.ndarray) -> pd.Series:
    are_integers = ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all()
    return pd.Series(numbers.astype(np.int64) if are_integers else numbers)


def _read_numbers(
    cells: Sequence[Cell], counts: np.ndarray, name: str, semicolons: bool
) -> list[int | float | None] | None:
    """Return each cell's number (None where it is missing), or None if `cells` are categorical."""
    nonmissing = {
        cell: count for cell, count in zip(cells, counts, strict=True) if not is_missing_marker(cell) and cell != "None"
    }
    if any(isinstance(cell, bool) for cell in nonmissing):
        return None
    unparsable = [cell for cell in nonmissing if parse_number(cell) is None]
    if unparsable:
        texts = [cell for cell in unparsable if not _FORMATTED_NUMBER.fullmatch(format_cell(cell))]
        n_numbers = len(nonmissing) - len(texts)
        text_proportion = sum(nonmissing[cell] for cell in texts) / sum(nonmissing.values())
        if n_numbers > len(texts) or (n_numbers > 1 and text_proportion <= 0.2):
            raise DataError(
                f"Column {name!r} holds numbers, but {format_quoted(unparsable)} cannot be read as such. Write plain "
                "numbers or leave those cells empty. If the values are groups, give them names, or make the "
                "column a pandas Categorical."
            )
        return None
    numbers = parse_numbers(cells, name, semicolons)
    merges_codes = len(set(numbers) - {None}) < len(nonmissing)
    if merges_codes and any(_ZERO_PADDED.fullmatch(format_cell(cell)) for cell in nonmissing):
        return None  # "007" and "7"
    return numbers
