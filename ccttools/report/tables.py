"""Tables of formatted cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ccttools.report.wording import format_heading

MAX_ROWS = 20_000


class Ranked(NamedTuple):
    """A text cell with a numeric sort key."""

    text: str
    value: float


class Bar(NamedTuple):
    """An estimate and its interval, as percentages of the cell's width."""

    lower: int
    mean: int
    upper: int


@dataclass(frozen=True)
class Column:
    """`style` tells the page how to align, sort and filter it: "text", "number", "ranked" or "bar"."""

    title: str
    style: str
    cells: Sequence[str | Ranked | Bar]


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    title: str
    columns: Sequence[Column]
    max_rows: int = MAX_ROWS

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def iterate_rows(self) -> Iterator[tuple[Any, ...]]:
        return islice(zip(*(column.cells for column in self.columns), strict=True), self.max_rows)

    @classmethod
    def from_frame(cls, title: str, frame: pd.DataFrame, max_rows: int = MAX_ROWS) -> "Table":
        """Convert `frame` to a table, formatting each column by its dtype."""
        if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(allow_duplicates=True)
        columns = []
        for name, values in frame.items():
            if pd.api.types.is_float_dtype(values):
                columns.append(build_number_column(format_heading(name), values, _choose_decimals(values)))
            else:
                style = "number" if pd.api.types.is_integer_dtype(values) and name not in _IDS else "text"
                columns.append(build_text_column(format_heading(name), values, style))
        return cls(title, columns, max_rows)


_IDS = ("subject", "item", "rater", "occasion")


def build_text_column(title: str, values: Iterable[Any], style: str = "text") -> Column:
    return Column(title, style, ["" if pd.isna(value) is True else str(value) for value in values])


def build_number_column(title: str, values: Iterable[float], decimals: int = 2) -> Column:
    return Column(title, "number", ["" if pd.isna(value) else f"{value:z,.{decimals}f}" for value in values])


def build_ranked_column(title: str, labels: Iterable[str], values: Iterable[float]) -> Column:
    return Column(title, "ranked", [Ranked(text, round(value, 4)) for text, value in zip(labels, values, strict=True)])


def build_interval_column(ci_prob: float, lower: Iterable[float], upper: Iterable[float], decimals: int = 2) -> Column:
    cells = [f"{low:z.{decimals}f} to {high:z.{decimals}f}" for low, high in zip(lower, upper, strict=True)]
    return Column(f"{ci_prob:.0%} interval", "number", cells)


def build_bar_column(lower: pd.Series, mean: pd.Series, upper: pd.Series, low: float, high: float) -> Column:
    percentages = np.rint(100 * (np.column_stack([lower, mean, upper]) - low) / (high - low)).clip(0, 100).astype(int)
    return Column(f"On the scale, {low:g} to {high:g}", "bar", [Bar(*row) for row in percentages.tolist()])


def _choose_decimals(values: pd.Series) -> int:
    magnitudes = values.dropna().abs()
    return 0 if magnitudes.median() >= 100 or (magnitudes % 1 == 0).all() else 3
