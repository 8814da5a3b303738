"""The figure of ranked groups."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ccttools.data.short_labels import shorten_label
from ccttools.plots.figure import add_legend_below, create_figure, get_caveat
from ccttools.plots.intervals import MAX_LABELS, WIDTH, compute_figure_size, draw_intervals
from ccttools.plots.subjects import select_construct
from ccttools.plots.wording import format_probability
from ccttools.tables.accessors import PosteriorTables

UNLINKED = "no rater links some groups, so their order rests on the prior"


def plot_ranking(
    fit: PosteriorTables, column: str, construct: Any, population: bool, best: str, occasion: Any, ci_prob: float
) -> Figure:
    table = fit.rank_groups(column, population=population, best=best, occasion=occasion, ci_prob=ci_prob)
    panels = select_construct(table, construct).groupby("construct", sort=False)
    height = 0.8 + panels.ngroups * (compute_figure_size(1, table["group"].nunique())[1] - 0.7)
    cautions = [get_caveat(fit, table), UNLINKED * bool(table["rests_on_prior"].any()), *set(table.get("note", []))]
    title = f"Ranking by {shorten_label(column)}, for {'new subjects' if population else 'the subjects rated'}"
    with create_figure(title, (WIDTH, height), "; ".join(filter(None, cautions))) as figure:
        grid = figure.subplots(panels.ngroups, 2, squeeze=False, width_ratios=[3, 2])
        for (mean_axes, rank_axes), (name, rows) in zip(grid, panels, strict=True):
            draw_intervals(mean_axes, rows, "group", ci_prob, sort_dense=False)
            mean_axes.set_xlabel("Mean scale points")
            _draw_ranks(rank_axes, rows, best, ci_prob)
            if table["construct"].nunique() > 1:
                mean_axes.set_title(shorten_label(name), loc="left")
        add_legend_below(figure)
    return figure


def _draw_ranks(axes: Axes, rows: pd.DataFrame, best: str, ci_prob: float) -> None:
    columns = ("rank", "rank_lower", "rank_upper")
    draw_intervals(axes, rows.drop(columns="raw_mean"), "group", ci_prob, columns, sort_dense=False)
    axes.set(xlabel=f"Rank (1 is the {best})", xlim=(0.5, len(rows) + 0.5), yticks=[], ylabel="")
    axes.set_xticks(
        [tick for tick in MaxNLocator(10, integer=True).tick_values(1, len(rows)) if 1 <= tick <= len(rows)]
    )
    if len(rows) <= MAX_LABELS:
        axes.set_yticks(rows.reset_index().index + 1, map(format_probability, rows["prob_best"]), fontsize=8)
        axes.yaxis.tick_right()
        axes.tick_params(axis="y", length=0)
        axes.annotate(
            "Chance\nof rank 1", (1, 1), (3, 2), xycoords="axes fraction", textcoords="offset points", fontsize=8
        )
