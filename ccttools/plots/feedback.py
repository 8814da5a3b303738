"""The figures of a rater's feedback page. They name no rater."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ccttools.data.short_labels import shorten_labels
from ccttools.plots.figure import BLUE, GREY, add_legend_below, create_figure
from ccttools.plots.intervals import WIDTH
from ccttools.plots.raters import SHIFT_AXIS

MAX_CATEGORY_LABELS = 25


def plot_rater_position(table: pd.DataFrame, rater: int, ci_prob: float, caveat: str | None) -> Figure:
    """Plot the shift of row `rater` of `fit.summarize_raters()` among the others."""
    row = table.iloc[rater]
    with create_figure("You among the raters", (WIDTH, 1.8), caveat) as figure:
        axes = figure.subplots()
        others = np.sort(np.delete(table["points"].to_numpy(), rater))  # their order must not identify them
        axes.axvline(0, color=GREY, lw=0.8)
        axes.plot(others, np.zeros(others.size), "o", color=GREY, alpha=0.6, mew=0, ms=6, label="Another rater")
        axes.hlines(1, row["points_lower"], row["points_upper"], color="#9dbfdd", lw=3, label=f"{ci_prob:.0%} interval")
        axes.plot(row["points"], 1, "o", color=BLUE, ms=6, label="You")
        axes.set(xlabel=SHIFT_AXIS, ylim=(-0.7, 1.7), yticks=[])
        axes.spines["left"].set_visible(False)
        add_legend_below(figure)
    return figure


def plot_category_use(table: pd.DataFrame, caveat: str | None) -> Figure:
    """Plot the table of `compare_category_use`."""
    x, step = np.arange(len(table)), -(-len(table) // MAX_CATEGORY_LABELS)
    with create_figure("How often you give each rating", (WIDTH, 2.4), caveat) as figure:
        axes = figure.subplots()
        axes.bar(x - 0.19, table["observed"], 0.36, color=BLUE, label="You")
        axes.bar(x + 0.19, table["expected"], 0.36, color="#c3c9cf", label="A typical rater who rates as high as you")
        axes.set_xticks(x[::step], shorten_labels(table["category"], max(110 // len(table), 6))[::step])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(axis="y")
        add_legend_below(figure)
    return figure
