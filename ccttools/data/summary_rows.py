"""Rows that summarize other rows, such as totals and means."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ccttools.data.cells import Cell, factorize_cells, parse_number
from ccttools.data.table import Table
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

# These words mark a summary within a longer label too, as in "Grand total" and "Class average".
_SPECIFIC_WORDS = {
    "sum": "total totals subtotal summe gesamt gesamtergebnis insgesamt totaal totale",
    "mean": "mean means average averages avg mittelwert durchschnitt moyenne promedio gemiddelde",
    "median": "median mediana médiane mediaan",
    "std": "stdev stddev deviation standardabweichung",
    "var": "variance",
    "max": "maximum",
    "min": "minimum",
}
# These can also be names, so they count only as the entire label, and only if the values agree.
_AMBIGUOUS_WORDS = {
    "sum": "sum somme suma all",
    "mean": "m media média overall",
    "std": "sd std",
    "sem": "se sem",
    "var": "var",
    "max": "max highest",
    "min": "min lowest",
    "count": "n count anzahl",
    "median": "mdn 50%",
    "mode": "mode",
    "range": "range",
    "lower_quartile": "25%",
    "upper_quartile": "75%",
}
_SPECIFIC, _AMBIGUOUS = (
    {word: statistic for statistic, words in table.items() for word in words.split()}
    for table in (_SPECIFIC_WORDS, _AMBIGUOUS_WORDS)
)
_WORD = re.compile(r"[^\W_]+%?")
_AGGREGATORS = {
    "mode": lambda values: values.mode().min(),
    "range": lambda values: values.max() - values.min(),
    "lower_quartile": lambda values: values.quantile(0.25),
    "upper_quartile": lambda values: values.quantile(0.75),
}
_MAX_LABEL_WORDS, _MIN_ROWS_FOR_UNLABELLED = 4, 5


def drop_summary_rows(
    table: Table, value_columns: Sequence[str], id_roles: Mapping[str, str], protected: Collection[str]
) -> Table:
    """Drop rows that summarize `value_columns`. `id_roles` maps id columns to roles; `protected` labels are kept."""
    label_columns: dict[int | None, str] = {table.get_column_index(name): role for name, role in id_roles.items()}
    id_indices = [index for index in label_columns if index is not None]
    if set(id_roles.values()) <= {"occasion"} and table.frame.index.nlevels == 1:
        label_columns[None] = "subject"  # each row is a subject, named by the index
    label_columns.setdefault(0, "")
    for index, role in label_columns.items():
        column = pd.Series(table.frame.index) if index is None else table.frame.iloc[:, index]
        if role != "occasion" and column.dtype.kind not in "biufM":
            other_ids = [other for other in id_indices if other != index]
            rows = _find_labelled_rows(table, column, role, other_ids, value_columns, protected)
            table = table.drop_rows(
                rows, f"as a summary of other rows ({format_quoted(column.iloc[rows].unique(), 10)})"
            )
    if _is_last_row_a_summary(table, value_columns):
        return table.drop_rows(np.array([len(table) - 1]), "as the sum or mean of the other rows")
    return table


def is_summary_label(label: str) -> bool:
    """Whether `label` is one word for a statistic, such as "total", and unlikely to be a name."""
    return label.casefold() in (*_SPECIFIC, "sum", "sd")


def drop_total_count(table: Table, count_column: str) -> Table:
    """Drop a last row that holds only the sum of the counts."""
    if len(table) < 2 or table.take(np.array([len(table) - 1])).count_filled_cells()[0] != 1:
        return table
    counts = _parse_numbers(table.get_raw_column(count_column))
    is_total = counts[-1] == np.nansum(counts[:-1])
    return table.drop_rows(np.array([len(table) - 1]), "as the sum of the counts") if is_total else table


def _classify_label(cell: Cell) -> tuple[str, bool] | None:
    """Return the statistic that a label names, and whether its word is specific to summaries."""
    if not isinstance(cell, str):
        return None
    words = [word for word in _WORD.findall(cell.casefold()) if word not in ("score", "scores", "rating", "value")]
    specific = [_SPECIFIC[word] for word in words if word in _SPECIFIC]
    if specific and len(words) <= _MAX_LABEL_WORDS:
        return specific[-1], True
    if "".join(words) in _SPECIFIC:
        return _SPECIFIC["".join(words)], True
    return (_AMBIGUOUS["".join(words)], False) if "".join(words) in _AMBIGUOUS else None


def _find_labelled_rows(
    table: Table,
    column: pd.Series,
    role: str,
    other_ids: Sequence[int],
    value_columns: Sequence[str],
    protected: Collection[str],
) -> np.ndarray:
    codes, cells = factorize_cells(column)
    kinds = {code: kind for code, cell in enumerate(cells) if (kind := _classify_label(cell)) and cell not in protected}
    is_candidate = np.isin(codes, list(kinds))
    if not kinds or is_candidate.all():
        return np.empty(0, dtype=np.int64)
    values = pd.DataFrame(np.column_stack([_parse_numbers(table.get_raw_column(name)) for name in value_columns]))
    keys = [factorize_cells(table.frame.iloc[:, other])[0] for other in other_ids]
    labels = _describe_candidates(codes, kinds, values, keys)

    ordinary = [str(cell) for code, cell in enumerate(cells) if code not in kinds]
    are_ids_numbered = all(any(map(str.isdigit, label)) for label in ordinary)
    is_specific, is_verified, is_outside = labels["is_specific"], labels["is_verified"], labels["is_outside"]
    is_summary = is_specific & is_verified
    if role in ("subject", ""):
        # Among names, "Mean Girls" can have the mean ratings by chance.
        is_one_word = np.array([len(str(cells[code]).split()) == 1 for code in labels.index])
        is_summary &= are_ids_numbered | (is_outside & is_one_word)
        is_summary |= is_specific & labels["is_off_scale"]
        is_summary |= is_verified & (
            labels["is_off_scale"] | (is_outside & (are_ids_numbered or is_verified.sum() > 1))
        )
        is_summary |= is_specific & labels["is_blank"] & is_outside & are_ids_numbered
    if role == "":  # a covariate may have a level such as "average"
        is_summary &= (is_outside & (labels["row_count"] == 1)) | (is_verified & labels["is_off_scale"])
    if role == "subject":
        could_be_summary = (is_specific & are_ids_numbered) | (is_verified & is_outside & (len(value_columns) > 1))
        if len(ambiguous := labels.index[could_be_summary & ~is_summary & ~labels["is_blank"] & is_outside]):
            raise DataError(
                f"The subjects include {format_quoted([cells[code] for code in ambiguous])} in "
                f"{table.format_rows(np.flatnonzero(np.isin(codes, ambiguous)))}, which may be a subject or a summary "
                "of other rows. Remove a summary row, or move a subject's row between the others."
            )
    return np.flatnonzero(np.isin(codes, labels.index[is_summary]))


def _describe_candidates(
    codes: np.ndarray, kinds: Mapping[int, tuple[str, bool]], values: pd.DataFrame, keys: Sequence[np.ndarray]
) -> pd.DataFrame:
    """Return a row of evidence for each label in `kinds`."""
    is_candidate = np.isin(codes, list(kinds))
    rows, data = np.flatnonzero(is_candidate), values[~is_candidate]
    statistics = np.array([kinds[code][0] for code in codes[rows]])
    # A subtotal covers the rows since the previous summary.
    block = np.cumsum(~is_candidate & np.r_[False, is_candidate[:-1]])
    is_verified = np.zeros(len(rows), dtype=bool)
    for statistic in np.unique(statistics).tolist():
        selected = rows[statistics == statistic]
        shared = [np.zeros_like(codes), *(key for key in keys if (key[selected] >= 0).all())]
        for grouping in (shared, [*shared, block]):
            group = pd.Series(codes).groupby(grouping).ngroup().to_numpy()
            expected = data.groupby(group[~is_candidate]).agg(_AGGREGATORS.get(statistic, statistic))
            expected = expected[np.bincount(group[~is_candidate])[expected.index] > 1].reindex(group[selected])
            is_verified[statistics == statistic] |= _match_rounded(
                values.to_numpy()[selected], expected.to_numpy(float)
            )
    actual, observed = values.to_numpy()[rows], data.to_numpy()
    observed = observed[~np.isnan(observed)]
    is_off_scale = (actual > observed.max(initial=-np.inf)) | ((actual % 1 > 0) & (observed % 1 == 0).all())
    data_rows = np.flatnonzero(~is_candidate & (codes >= 0))
    evidence = pd.DataFrame(
        {
            "is_specific": [kinds[code][1] for code in codes[rows]],
            "is_verified": is_verified,
            # A value just above the others can be a rating.
            "is_off_scale": (is_off_scale & (actual != observed.max(initial=-np.inf) + 1)).any(axis=1),
            "is_blank": np.isnan(actual).all(axis=1),
            "is_outside": (rows < data_rows.min(initial=len(codes))) | (rows > data_rows.max(initial=-1)),
        }
    ).groupby(codes[rows])
    return evidence.all().assign(row_count=evidence.size())


def _match_rounded(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Mark the rows whose numbers all equal `expected`, rounded to the decimals of `actual`."""
    matches = np.zeros(actual.shape, dtype=bool)
    for decimals in range(7):
        is_rounded = (np.round(actual, decimals) == actual) | (decimals == 6)
        matches |= is_rounded & (np.abs(actual - expected) <= 0.5001 * 10.0**-decimals)
    return (matches | np.isnan(actual)).all(axis=1) & matches.any(axis=1)


def _is_last_row_a_summary(table: Table, value_columns: Sequence[str]) -> bool:
    """Whether the last row, whatever its label, is every column's sum or mean and cannot be a row of ratings."""
    if len(value_columns) < 2 or len(table) <= _MIN_ROWS_FOR_UNLABELLED:
        return False
    is_sum = is_mean = True
    last_values, maximum, are_integers = [], -np.inf, True
    for name in value_columns:
        numbers = pd.Series(_parse_numbers(table.get_raw_column(name)))
        last, others = numbers.iloc[-1], numbers.iloc[:-1].dropna()
        is_sum &= last == others.sum()
        is_mean &= _match_rounded(np.array([[last]]), np.array([[others.mean()]]))[0]
        if not is_sum and not is_mean:
            return False
        last_values.append(last)
        maximum, are_integers = max(maximum, others.max()), are_integers and (others % 1 == 0).all()
    has_fraction = any(value % 1 for value in last_values)
    return bool((is_sum and max(last_values) > maximum) or (is_mean and are_integers and has_fraction))


def _parse_numbers(column: pd.Series) -> np.ndarray:
    codes, cells = factorize_cells(column)
    return np.array([*map(parse_number, cells), None], dtype=float)[codes]
