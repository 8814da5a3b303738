"""The figure of a network: items on a circle, joined by their partial correlations."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from scipy.cluster.hierarchy import leaves_list, linkage

from ccttools.data.short_labels import shorten_labels
from ccttools.plots.figure import BLUE, GREY, ORANGE, create_figure
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.network import summarize_network

FULL_WIDTH = 10  # points, for a partial correlation of 1
MAX_HORIZONTAL_LABELS = 12  # with more items, labels are radial so that they do not overlap
RADIUS, CHARACTER_WIDTH = 2.6, 0.026  # inches; proportion of the radius


def plot_network(fit: PosteriorTables, ci_prob: float) -> Figure:
    table = summarize_network(fit, ci_prob)
    # The table's pairs are in the order that `linkage` expects. Related items become neighbours.
    order = leaves_list(linkage(1 - table["mean"].abs().to_numpy(), "average", optimal_ordering=True))
    items = fit.design.get_levels("item")[order]
    angle = np.pi / 2 - 2 * np.pi * (np.arange(len(items)) + 0.5) / len(items)
    coordinates = dict(zip(items, np.column_stack([np.cos(angle), np.sin(angle)]), strict=True))
    table["clear"] = (table["lower"] > 0) | (table["upper"] < 0)
    names, has_radial_labels = shorten_labels(items), len(items) > MAX_HORIZONTAL_LABELS
    half_width = 1.15 + CHARACTER_WIDTH * max(map(len, names))
    half_height = half_width if has_radial_labels else 1.15

    size = 2 * RADIUS * half_width + 0.5, 2 * RADIUS * half_height + 0.9
    with create_figure("How items go together, given all the others", size, fit.record.caveat) as figure:
        axes = figure.subplots()
        axes.set(xlim=(-half_width, half_width), ylim=(-half_height, half_height), aspect="equal")
        axes.set_axis_off()
        for _, edge in table.sort_values("clear", kind="stable").iterrows():
            _draw_edge(axes, coordinates[edge["item"]], coordinates[edge["other_item"]], edge)
        _draw_items(axes, names, angle, has_radial_labels)
        legend_entries = {
            "Partial correlation 0.5": (BLUE, 0.5),
            "0.2": (BLUE, 0.2),
            "\N{MINUS SIGN}0.2": (ORANGE, 0.2),
            f"{ci_prob:.0%} interval includes 0": (GREY, 0.1),
        }
        lines = [Line2D([], [], color=colour, lw=FULL_WIDTH * size) for colour, size in legend_entries.values()]
        figure.legend(lines, list(legend_entries), loc="outside lower center", ncols=len(legend_entries))
    return figure


def _draw_edge(axes: Axes, start: np.ndarray, end: np.ndarray, edge: pd.Series) -> None:
    """Draw `edge` curved toward the centre, so that it does not cross the items between `start` and `end`."""
    curve = Path(
        [start, (start + end) / 2 * (1 - np.linalg.norm(end - start) / 2.5), end],
        [Path.MOVETO, Path.CURVE3, Path.CURVE3],
    )
    colour, alpha = (BLUE if edge["mean"] > 0 else ORANGE, 0.9) if edge["clear"] else (GREY, 0.3)
    axes.add_patch(PathPatch(curve, fill=False, color=colour, alpha=alpha, lw=FULL_WIDTH * abs(edge["mean"])))


def _draw_items(axes: Axes, names: list[str], angle: np.ndarray, has_radial_labels: bool) -> None:
    axes.scatter(np.cos(angle), np.sin(angle), s=min(110, 3000 / len(names)), c="white", edgecolors="black", zorder=3)
    for name, item_angle in zip(names, angle, strict=True):
        is_right = np.cos(item_angle) > -1e-9
        axes.text(
            1.07 * np.cos(item_angle),
            1.07 * np.sin(item_angle),
            name,
            ha="left" if is_right else "right",
            va="center",
            rotation=(np.degrees(item_angle) + 180 * (not is_right)) * has_radial_labels,
            rotation_mode="anchor",
            fontsize=min(9, 900 / len(names)),
        )
