"""Formatting of lists and counts in messages, and of text in notebooks."""

from collections.abc import Collection
from html import escape
from itertools import islice


class PreformattedRepr:
    """A mixin that displays an object's `repr` in a notebook as preformatted text."""

    _wraps_lines = False

    def _repr_html_(self) -> str:
        style = ' style="white-space: pre-wrap"' if self._wraps_lines else ""
        return f"<pre{style}>{escape(repr(self))}</pre>"


def format_list(phrases: Collection[object], limit: int = 5, separator: str = ", ") -> str:
    """Join the first `limit` of `phrases` with `separator`, and append the number of the omitted ones."""
    shown = separator.join(map(str, islice(phrases, limit)))
    return shown if len(phrases) <= limit else f"{shown} and {len(phrases) - limit:,} more"


def format_quoted(values: Collection[object], limit: int = 5) -> str:
    """Like `format_list`, with strings in quotes."""
    return format_list([repr(str(value)) if isinstance(value, str) else value for value in values], limit)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
