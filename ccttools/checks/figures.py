"""Drawing functions that several checks share."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from ccttools.data.short_labels import shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = {"pass": "#1f4e79", "warn": "#d98e04", "fail": "#c0272d"}
MARKERS = {"pass": "o", "warn": "s", "fail": "X"}
BAND_COLOUR = "#c3cdd8"
MAX_ROWS, MAX_LABEL_LENGTH = 24, 44


def shorten_tick_labels(labels: Iterable[object]) -> list[str]:
    return shorten_labels(labels, MAX_LABEL_LENGTH)


def draw_bands(
    axes: "Axes",
    table: pd.DataFrame,
    ids: Sequence[str],
    quantity: str,
    point: str = "observed",
    band: str = "95% of replicates",
) -> None:
    """For the first MAX_ROWS rows of `table`, draw a band from `lower` to `upper` and a marker at `point`."""
    shown = table.head(MAX_ROWS)
    label_rows(axes, shown, ids)
    axes.hlines(range(len(shown)), shown["lower"], shown["upper"], color=BAND_COLOUR, linewidth=7, label=band)
    draw_status_markers(axes, shown, point, point)
    note = f" (the {len(shown)} most suspect of {len(table):,})" if len(table) > len(shown) else ""
    axes.set_xlabel(textwrap.fill(quantity + note, 60))
    add_legend(axes)


def label_rows(axes: "Axes", table: pd.DataFrame, ids: Sequence[str]) -> None:
    set_height(axes, 1.7 + 0.22 * len(table))
    names = table[list(ids)].to_numpy(dtype=object)
    axes.set_yticks(range(len(table)), shorten_tick_labels(", ".join(map(str, name)) for name in names))
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.set_ylabel(", ".join(ids).replace("_", " ") if len(table) > 3 else "")


def draw_status_markers(axes: "Axes", table: pd.DataFrame, column: str, legend_label: str) -> None:
    """Draw a marker at `column` for each row, with the shape and colour of its status."""
    for status, colour in COLOURS.items():
        if (rows := np.flatnonzero(table["status"] == status)).size:
            label = legend_label if status == "pass" else f"{legend_label} ({status})"
            axes.plot(table[column].iloc[rows], rows, MARKERS[status], color=colour, label=label)


def set_height(axes: "Axes", inches: float) -> None:
    cast("Figure", axes.figure).set_figheight(inches)


def add_legend(axes: "Axes") -> None:
    axes.figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
