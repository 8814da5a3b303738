"""Interval plots with one row per estimate, and their panel layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ccttools.data.short_labels import shorten_labels
from ccttools.plots.figure import BLUE, ORANGE

MAX_LABELS, MAX_PANEL_COLUMNS = 60, 3
WIDTH, ROW_HEIGHT, DENSE_PANEL_HEIGHT = 9.0, 0.15, 2.6


def compute_figure_size(panel_count: int, row_count: int) -> tuple[float, float]:
    """Return the figure size in inches for `panel_count` panels of `row_count` rows each."""
    height = max(ROW_HEIGHT * row_count, 0.8) if row_count <= MAX_LABELS else DENSE_PANEL_HEIGHT
    return WIDTH, 0.8 + (height + 0.8) * _compute_grid_shape(panel_count)[0]


def add_panel_grid(figure: Figure, panel_count: int) -> list[Axes]:
    return [figure.add_subplot(*_compute_grid_shape(panel_count), k + 1) for k in range(panel_count)]


def draw_intervals(
    axes: Axes,
    table: pd.DataFrame,
    label: str,
    ci_prob: float,
    columns: Sequence[str] = ("mean", "lower", "upper"),
    *,
    ranked: bool = False,
    sort_dense: bool = True,
) -> None:
    """Draw each row's estimate and interval, and its `raw_mean` if present. `label` is the column of row labels."""
    is_dense = len(table) > MAX_LABELS
    if ranked or (is_dense and sort_dense):
        table = table.sort_values(columns[0], ascending=False, kind="stable")
    mean, lower, upper = (table[column].to_numpy() for column in columns)
    row = label_rows(axes, table[label].tolist(), label)
    interval: dict[str, Any] = {"color": "#9dbfdd", "label": f"{ci_prob:.0%} interval", "zorder": 1}
    if is_dense:
        axes.fill_betweenx(row, lower, upper, step="mid", lw=0, **interval)
        axes.plot(mean, row, color=BLUE, label="Estimate", zorder=3)
    else:
        axes.hlines(row, lower, upper, lw=2.5, **interval)
        axes.plot(mean, row, "o", color=BLUE, ms=4, label="Estimate", zorder=3)
    if "raw_mean" in table:
        marker, size = (".", 3 + min(2, 300 / len(table))) if is_dense else ("x", 5)
        axes.plot(table["raw_mean"], row, marker, color=ORANGE, ms=size, mew=not is_dense, label="Raw mean")


def label_rows(axes: Axes, labels: Sequence[object], noun: str) -> np.ndarray:
    """Return row positions from 1 at the top, and set `labels` as tick labels if there are at most MAX_LABELS."""
    row = np.arange(1, len(labels) + 1)
    if len(labels) > MAX_LABELS:
        axes.set_yticks(np.maximum(MaxNLocator(5, integer=True).tick_values(0, len(labels)), 1))
        axes.set_ylabel(f"{len(labels):,} {noun}s, by rank")
    else:
        axes.set_yticks(row, shorten_labels(labels), fontsize=8)
        axes.tick_params(axis="y", length=0)
    margin = max(0.7, 0.01 * len(labels))
    axes.set_ylim(len(labels) + margin, 1 - margin)
    axes.grid(axis="x")
    return row


def _compute_grid_shape(panel_count: int) -> tuple[int, int]:
    row_count = -(-panel_count // MAX_PANEL_COLUMNS)
    return row_count, -(-panel_count // row_count)
