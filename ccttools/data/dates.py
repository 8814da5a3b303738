"""Dates in text and in numbers. A column that can be read in two ways is rejected."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pandas as pd

from ccttools.data.cells import Cell, format_cell, parse_number
from ccttools.utils.errors import DataError

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")

_TIMESTAMP = re.compile(
    r"(?P<date>.+?)(?:(?:,? | at |T)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)? ?(?P<zone>[a-z]{1,5})?"
    r" ?(?:(?P<sign>[+-])(?P<offset_hours>\d{1,2}):?(?P<offset_minutes>\d\d)?)?)?",
    re.IGNORECASE,
)
_DATE_START = re.compile(
    r"\d{1,4}([/.-]) ?\d{1,2}\1 ?\d{1,4}\b|(\d{1,2}[ -]?)?[A-Za-z]{3,9}[ -]?\d|\d{1,2}[/.-](19|20)\d\d$"
)
_DATE_FORMATS = [
    *(form.replace("/", mark) for form in ("%Y/%m/%d", "%d/%m/%Y", "%m/%Y", "%d/%m/%y") for mark in "/.-"),
    # Dates with dots are written day first, or with a four-digit year first.
    *(form.replace("/", mark) for form in ("%m/%d/%Y", "%y/%m/%d", "%m/%d/%y") for mark in "/-"),
    *(
        form.replace("%b", month)
        for form in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y")
        for month in ("%b", "%B")
    ),
]
_COMPACT_FORMATS = {8: ("%Y%m%d", "%d%m%Y", "%m%d%Y"), 6: ("%y%m%d", "%d%m%y", "%m%d%y", "%m%Y")}
_YEAR_MONTH = re.compile(r"((?:19|20)\d\d)[/-]?(0[1-9]|1[0-2])")
# Hours east of UTC. Abbreviations with several common meanings, such as CST and IST, are left out.
_ZONE_OFFSETS = {
    **dict.fromkeys(("", "Z", "UTC", "GMT", "WET"), 0),
    **{"WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11},
    **{"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
_SERIAL_ORIGIN = pd.Timestamp("1899-12-30")
_MIN_SERIAL, _MAX_SERIAL = 32874, 51136  # the years 1990 to 2039
_DURATION_NAME = re.compile(r"(?<![a-z])(ms|s|secs?|(milli)?seconds?|mins?|minutes?|h|hours?|steps?|elapsed)(?![a-z])")
_MONTH = r"(?P<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATES_WITHOUT_YEAR = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(0[1-9]|[12]\d|3[01])\.(?P<month>0[1-9]|1[0-2])",
        r"\d{1,2}\. ?(?P<month>\d{1,2})\.",
        r"(0?[1-9]|[12]\d|3[01])/(?P<month>0?[1-9]|1[0-2])",
        r"(?P<month>0?[1-9]|1[0-2])/\d{1,2}",
        r"(?P<month>0[1-9]|1[0-2])[.-](0[1-9]|[12]\d|3[01])",
        r"\d\d-(?P<month>0[1-9]|1[0-2])",
        rf"\d{{1,2}}\.?[ -]?{_MONTH}",
        rf"{_MONTH}[ -]?\d{{1,2}}",
    )
]


def parse_dates(cells: Sequence[Cell], column: str) -> list[pd.Timestamp] | None:
    """Parse `cells` as dates, converting time zones to UTC. Return None unless all are dates."""
    texts = [" ".join(format_cell(cell).split()) for cell in cells]
    if all(map(ISO_DATE.fullmatch, texts)) and (dates := _parse_format(texts, "ISO8601")) is not None:
        return list(dates)
    if not all(map(_DATE_START.match, texts)):
        return None
    matches = [match for text in texts if (match := _TIMESTAMP.fullmatch(text))]
    codes, date_texts = pd.factorize(np.array([re.sub(r"(?<=\d[./]) ", "", m["date"]) for m in matches], dtype=object))
    if (days := _parse_unambiguous(date_texts.tolist(), _DATE_FORMATS, column)) is None:
        return None
    return list(days[codes] + pd.to_timedelta([_get_utc_seconds(match, column) for match in matches], unit="s"))


def guess_dates(cells: Sequence[Cell], column: str) -> tuple[list[pd.Timestamp], str] | None:
    """Read numbers that are all dates, such as 20240131 or Excel's 45322. Return them and the format's name."""
    texts = [format_cell(cell).removesuffix(".0") for cell in cells]
    if not texts or _DURATION_NAME.search(column.casefold()):
        return None
    if all(map(_YEAR_MONTH.fullmatch, texts)):
        months = pd.to_datetime([_YEAR_MONTH.sub(r"\1\2", text) for text in texts], format="%Y%m")
        return list(months), "years and months"
    for width, formats in _COMPACT_FORMATS.items():
        # A spreadsheet drops the leading zero of 09012024.
        if all(text.isdecimal() and len(text) in (width - 1, width) for text in texts) and width in map(len, texts):
            dates = _parse_unambiguous([text.zfill(width) for text in texts], formats, column, is_compact=True)
            return None if dates is None else (list(dates), "dates without separators")
    numbers = np.array([parse_number(cell) for cell in cells], dtype=float)
    if ((numbers >= _MIN_SERIAL) & (numbers < _MAX_SERIAL)).all():
        return list(_SERIAL_ORIGIN + pd.to_timedelta(np.round(numbers * 86400), unit="s")), "Excel serial dates"
    return None


def has_dates_without_year(cells: Sequence[Cell]) -> bool:
    """Whether `cells` are days in different months, whose order depends on where the year changes."""
    for pattern in _DATES_WITHOUT_YEAR:
        matches = list(takewhile(bool, (pattern.fullmatch(format_cell(cell)) for cell in cells)))
        if len(matches) == len(cells) and len({match["month"].casefold() for match in matches if match}) > 1:
            return True
    return False


def reject_dates_without_year(cells: Sequence[Cell], column: str) -> None:
    if has_dates_without_year(cells):
        raise DataError(
            f"The dates in column {column!r}, such as {format_cell(cells[0])!r}, have no year (or none with four "
            "digits), so their order is not clear. Write them as 2024-01-31, or name a column of dates in time=."
        )


def _parse_format(texts: Sequence[str], date_format: str) -> pd.DatetimeIndex | None:
    try:
        return pd.to_datetime(texts, format=date_format, utc=True).tz_localize(None)
    except ValueError:
        return None


def _parse_unambiguous(
    texts: Sequence[str], formats: Sequence[str], column: str, is_compact: bool = False
) -> pd.DatetimeIndex | None:
    candidates = []
    for date_format in formats:
        dates = _parse_format(texts, date_format)
        if dates is None:
            continue
        # strptime also takes a day or month of one digit, which would make most numbers dates.
        if not is_compact or (dates.year.isin(range(1940, 2070)).all() and list(dates.strftime(date_format)) == texts):
            candidates.append(dates)
    for other in candidates[1:]:
        if len(differing := np.flatnonzero(other != candidates[0])):
            first = differing[0]
            raise DataError(
                f"The dates in column {column!r} are ambiguous: {texts[first]!r} may be "
                f"{format_cell(candidates[0][first])} or {format_cell(other[first])}. Write them as year-month-day."
            )
    return candidates[0] if candidates else None


def _get_utc_seconds(match: re.Match[str], column: str) -> float:
    """Return the time of day in `match`, less its zone's offset."""
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    if (zone_hours := _ZONE_OFFSETS.get((match["zone"] or "").upper())) is None:
        raise DataError(
            f"Column {column!r} has the time zone {match['zone']!r}, whose offset is ambiguous or unknown. "
            "Replace it by an offset such as GMT-6, or remove it."
        )
    offset = 60 * int(match["offset_hours"] or 0) + int(match["offset_minutes"] or 0)
    minutes = 60 * (hour - zone_hours) + int(match["minute"] or 0) - (-offset if match["sign"] == "-" else offset)
    return 60 * minutes + float(match["second"] or 0)
