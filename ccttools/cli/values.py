"""Parsers for the values of flags."""

import csv
import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path

type PriorText = float | tuple[str, dict[str, float]]


def parse_comma_list(text: str) -> list[str]:
    """Parse `text` as a CSV row, so that a quoted entry may contain a comma."""
    row = next(csv.reader(text.splitlines(), skipinitialspace=True), [])
    if not (entries := [entry.strip() for entry in row if entry.strip()]):
        raise ArgumentTypeError("expected one or more entries with commas between them")
    return entries


def parse_numbers(text: str) -> list[float]:
    try:
        return list(map(float, parse_comma_list(text)))
    except ValueError:
        raise ArgumentTypeError(f"expected numbers with commas between them, such as 2,3.5, not {text!r}") from None


def parse_missing_codes(text: str) -> list[str]:
    """An empty value is the code "", which declares that a marker such as "-" can be a class."""
    return parse_comma_list(text) if text else [""]


def parse_column_missing(text: str) -> list[tuple[str, list[str]]]:
    """Parse "age=998,999", or "age=" for a column without such codes."""
    name, separator, codes = (part.strip() for part in text.rpartition("="))
    if not name or not separator:
        raise ArgumentTypeError(f"expected COLUMN=CODES, such as age=999, not {text!r}")
    return [(name, parse_comma_list(codes) if codes else [])]


def parse_raters(text: str) -> Path | list[str]:
    """A list has a comma, and is not the path of a file."""
    return parse_comma_list(text) if "," in text and not Path(text).expanduser().is_file() else Path(text)


def parse_scale(text: str) -> Sequence[int | str]:
    if endpoints := re.fullmatch(r"\s*(-?\d+)\s*\.\.\s*(-?\d+)\s*", text):
        first, last = map(int, endpoints.groups())
        step = 1 if last > first else -1
        return range(first, last + step, step)
    if len(categories := parse_comma_list(text)) < 2:
        raise ArgumentTypeError(f"expected a range such as 1..5 or a list such as low,mid,high, not {text!r}")
    return categories


def parse_scale_or_kind(text: str) -> Sequence[int | str]:
    return text if text in ("continuous", "nominal") else parse_scale(text)


def parse_bounds(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, re.split(r"\.\.|,", text))
    except ValueError:
        raise ArgumentTypeError(f"expected the two scale endpoints, such as 0..100, not {text!r}") from None
    return low, high


def parse_assignment(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def parse_item_scales(text: str) -> list[tuple[str, Sequence[int | str]]]:
    items, categories = parse_assignment(text)
    return [(item, parse_scale(categories)) for item in parse_comma_list(items)]


def parse_factor(text: str) -> str | tuple[str, list[str]]:
    """Parse "construct=item,item". Text without "=" is returned unchanged, as the name of a column or file."""
    if "=" not in text:
        return text
    name, items = parse_assignment(text)
    return name, parse_comma_list(items)


def parse_prior(text: str) -> tuple[str, PriorText]:
    """Parse "name=number" or "name=Family(key=number, ...)", without evaluating code."""
    name, value = parse_assignment(text)
    try:
        if call := re.fullmatch(r"(\w+)\s*\((.*)\)", value):
            pairs = [parse_assignment(part) for part in call[2].split(",") if part.strip()]
            return name, (call[1], {key: float(number) for key, number in pairs})
        return name, float(value)
    except ArgumentTypeError, ValueError:
        raise ArgumentTypeError(
            f"expected a prior such as '{name}=Normal(mu=0, sigma=2)' or a number, not {text!r}"
        ) from None


def probability(text: str) -> float:
    """Parse a number in (0, 1). argparse prints this function's name in "invalid probability value"."""
    if not 0 < (value := float(text)) < 1:
        raise ArgumentTypeError(f"expected a number between 0 and 1, such as 0.9, not {text}")
    return value
