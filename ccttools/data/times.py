"""Observation times, and the chronological order of occasions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ccttools.data.cells import Cell, Label, factorize_cells, format_cell, parse_number, parse_numbers
from ccttools.data.dates import ISO_DATE, guess_dates, parse_dates, reject_dates_without_year
from ccttools.data.redcap import is_event_column, merge_arms
from ccttools.data.table import Table
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

_EPOCH = pd.Timestamp("1970-01-01")
_DAY = pd.Timedelta(days=1)
_VERSION_PREFIX = re.compile(r"(?<![a-z])(v|ver|version|rel|release|r|rev|revision)[ ._-]?\d+\.\d")
_DURATION = re.compile(
    r"(?<![a-z])(h|hours?|hrs?|d|days?|w|wks?|weeks?|m|mo|months?|y|yrs?|years?|min|minutes?)(?![a-z])"
)
_DECIMAL = re.compile(r"\d+\.(\d+)", re.ASCII)
_NUMBER_IN_LABEL = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?", re.ASCII)
_STAGES = {
    "screening": -2,
    **dict.fromkeys(("baseline", "pre", "pretest", "before"), -1),
    **dict.fromkeys(("mid", "during"), 1),
    **dict.fromkeys(("post", "posttest", "after"), 2),
    "followup": 3,
}


@dataclass(frozen=True, eq=False)
class Times:
    """The time of each rating. Dates are stored as days since 1970-01-01."""

    column: str
    values: np.ndarray
    are_dates: bool

    def take(self, positions: np.ndarray) -> "Times":
        return replace(self, values=self.values[positions])

    def decode_values(self) -> pd.Series:
        values = pd.Series(self.values)
        return pd.to_datetime(values, unit="D").dt.round("ms") if self.are_dates else values


def read_times(table: Table, column: str, fitted: Times | None = None) -> Times:
    codes, cells = factorize_cells(table.get_column(column, use_labels=False))
    reject_blanks(codes, table, column)
    if dates := _read_dates(cells, column, expects_numbers=fitted is not None and not fitted.are_dates):
        return Times(column, ((pd.DatetimeIndex(dates) - _EPOCH) / _DAY).to_numpy()[codes], are_dates=True)
    reject_dates_without_year(cells, column)
    numbers = parse_numbers(cells, column, table.semicolons)
    if unparsable := [position for position, number in enumerate(numbers) if number is None]:
        raise DataError(
            f"Column {column!r} must hold only numbers or only dates (as 2024-01-31), but has "
            f"{format_quoted([cells[i] for i in unparsable])} in "
            f"{table.format_rows(np.flatnonzero(np.isin(codes, unparsable)))}."
        )
    return Times(column, np.array(numbers, dtype=float)[codes], are_dates=False)


def describe_time_guesses(
    table: Table, names: Mapping[str, tuple[str, ...]], occasions: pd.Index, times: Times | None
) -> Iterator[str]:
    """Yield audit notes on numbers that were read as dates, and on an order that was taken from the rows."""
    are_dates = {column: _are_iso_dates(occasions[:1].tolist()) for column in names.get("occasion", ())}
    are_dates |= {} if times is None else {times.column: times.are_dates}
    for column in filter(are_dates.get, are_dates):
        cells = factorize_cells(table.get_column(column, use_labels=False))[1]
        if cells and not ISO_DATE.fullmatch(format_cell(cells[0])) and (guess := guess_dates(cells, column)):
            yield f"Column {column!r} is read as {guess[1]}: {format_cell(cells[0])} is {format_cell(guess[0][0])}."
    for column in names.get("occasion", ()) if times is None and len(occasions) > 1 else ():
        if is_event_column(column, factorize_cells(table.get_column(column))[1]) and not rank_occasions(
            occasions.tolist()
        ):
            yield f"The REDCap events in column {column!r} are in the order of each record's rows."


def reject_blanks(codes: np.ndarray, table: Table, column: str) -> None:
    if (codes < 0).any():
        raise DataError(
            f"Column {column!r} is empty in {table.format_rows(np.flatnonzero(codes < 0))}. "
            "Fill it in on every row, or remove those rows."
        )


def normalize_occasions(cells: Sequence[Cell], column: str, fitted_labels: Sequence[Label] | None) -> Sequence[Cell]:
    """Normalize occasion labels: parse dates, convert decimal commas to points, and merge REDCap arms."""
    are_numbers = all(parse_number(cell) is not None for cell in cells)
    expects_numbers = fitted_labels is not None and fitted_labels[0] != "" and not _are_iso_dates(fitted_labels[:1])
    # "2010-11" may be a school year. Its order is the same, so the label stays.
    if dates := _read_dates(cells, column, expects_numbers, can_guess=are_numbers):
        return dates
    if are_numbers:
        return [cell.replace(",", ".") if isinstance(cell, str) else cell for cell in cells]
    return merge_arms(cells, fitted_labels)


def rank_occasions(labels: Sequence[Label]) -> list[tuple[float, ...]] | None:
    """Return chronological sort keys for `labels`, or None if they do not determine the order."""
    numbers = [number for label in labels if (number := parse_number(label)) is not None]
    ranks: list[tuple[float, ...]] | None
    if len(numbers) == len(labels) and not _has_version_numbers(list(map(str, labels))):
        ranks = [(number,) for number in numbers]
    elif _are_iso_dates(labels):
        dates = pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
        ranks = None if dates.hasnans else [(date.timestamp(),) for date in dates]
    else:
        ranks = _rank_texts([str(label).casefold() for label in labels])
    return ranks if ranks and len(set(ranks)) == len(labels) else None


def compute_occasion_times(labels: Sequence[Label]) -> tuple[np.ndarray, bool]:
    """Return the numeric times of the ordered occasion `labels`, and whether those are dates."""
    ranks = rank_occasions(labels)
    if ranks is None or ranks != sorted(ranks) or any(len(rank) > 1 for rank in ranks):
        return np.arange(len(labels), dtype=float), False
    times = np.array(ranks, dtype=float)[:, 0]
    if _are_iso_dates(labels):
        return times / _DAY.total_seconds(), True
    are_numbers = [parse_number(label) for label in labels] == times.tolist()
    return (times if are_numbers else np.arange(len(labels), dtype=float)), False


def _read_dates(
    cells: Sequence[Cell], column: str, expects_numbers: bool, can_guess: bool = True
) -> list[pd.Timestamp] | None:
    if expects_numbers and all(parse_number(cell) is not None for cell in cells):
        return None
    if dates := parse_dates(cells, column):
        return dates
    return guess[0] if can_guess and (guess := guess_dates(cells, column)) else None


def _are_iso_dates(labels: Sequence[Label]) -> bool:
    return all(ISO_DATE.fullmatch(str(label)) for label in labels)


def _has_version_numbers(texts: Sequence[str]) -> bool:
    """Whether "1.10" follows "1.9". As a decimal in a column with "1.9", it would have been written "1.1"."""
    fractions = [fraction for text in texts for fraction in _DECIMAL.findall(text)]
    has_trailing_zero = any(len(f) > 1 and f.endswith("0") and f[0] != "0" for f in fractions)
    if has_trailing_zero and any(len(fraction) == 1 for fraction in fractions):
        return not any(map(_DURATION.search, texts))
    return any(_VERSION_PREFIX.search(text) or re.search(r"\d\.\d+\.\d", text) for text in texts) and not any(
        re.search(r"\d\.\d+\.(19|20)\d\d|^\d\d\.\d\d\.\d\d$", text) for text in texts
    )


def _rank_texts(texts: Sequence[str]) -> list[tuple[float, ...]] | None:
    as_versions = [re.sub(r"\d+(?:\.\d+)*", _encode_version, text) for text in texts]
    if _has_version_numbers(texts):
        return _rank_numbered_texts(as_versions)
    ranks = _rank_numbered_texts(texts)
    if ranks is None or any(map(_DURATION.search, texts)) or not any(map(_DECIMAL.search, texts)):
        return ranks
    # "Visit 1.11" precedes "Visit 1.2" as a decimal, and follows it as a version.
    version_ranks = _rank_numbered_texts(as_versions)
    indices = range(len(texts))
    agrees = version_ranks is None or sorted(indices, key=ranks.__getitem__) == sorted(
        indices, key=version_ranks.__getitem__
    )
    return ranks if agrees else None


def _encode_version(match: re.Match[str]) -> str:
    """Write up to four components as one decimal that sorts in their order."""
    major, *minor = match[0].split(".")
    return f"{major}.{''.join(part.zfill(4) for part in minor) or 0}"


def _rank_numbered_texts(texts: Sequence[str]) -> list[tuple[float, ...]] | None:
    """Order the stages of a study ("pre", "post") and labels that differ in a number ("T2", "T10")."""
    stages = {text: _STAGES[word] for text in texts if (word := re.sub(r"[\s_-]", "", text)) in _STAGES}
    numbers = {text: tuple(map(float, _NUMBER_IN_LABEL.findall(text))) for text in texts if text not in stages}
    if numbers:
        patterns = {_NUMBER_IN_LABEL.sub("#", text).replace(" ", "") for text in numbers}
        if len(patterns) > 1 or any(stage > 0 for stage in stages.values()):
            return None
        varying = [slot for slot in zip(*numbers.values(), strict=False) if len(set(slot)) > 1]
        # "2024 Q1" sorts by its numbers from left to right, and "Q1 2024" does not.
        if len(varying) > 1 and min(varying[0]) < 1000:
            return None
        if stages and any(number < 0 for slot in numbers.values() for number in slot):
            return None
    return [(stages[text],) if text in stages else (0, *numbers[text]) for text in texts]
