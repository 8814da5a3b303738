"""Subjects' scores over their occasions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ccttools.data.cells import ensure_list
from ccttools.data.decoding import compute_point_range
from ccttools.data.short_labels import shorten_label
from ccttools.plots.figure import BLUE, GREY, ORANGE, RED, add_legend_below, create_figure, get_caveat
from ccttools.plots.intervals import WIDTH, add_panel_grid
from ccttools.plots.subjects import resolve_subject_label, select_construct
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.unrated import drop_unrated
from ccttools.utils.errors import ModelError

MAX_PANELS, PANEL_HEIGHT, PERIODS = 24, 2.5, 8


def plot_trajectories(
    fit: PosteriorTables, subjects: Iterable[Any] | None, construct: Any, cutoff: float | None, ci_prob: float
) -> Figure:
    design = fit.design
    if not design.over_time:
        raise ModelError("This fit has one occasion, so there are no trajectories; plot.scores() shows the scores.")
    table = drop_unrated(fit.scores(cutoff, ci_prob=ci_prob))
    table = select_construct(
        table.assign(time=design.visit_times.repeat(len(table) // design.count_levels("visit"))), construct
    )
    keys = ["construct"]
    if subjects is not None:
        table = table[table["subject"].isin([resolve_subject_label(fit, subject) for subject in ensure_list(subjects)])]
        keys = ["subject", "construct"]
    panels = table.groupby(keys, sort=False)
    if not 1 <= panels.ngroups <= MAX_PANELS:
        raise ModelError(f"A figure has 1 to {MAX_PANELS} panels, one per subject and construct, not {panels.ngroups}.")
    height = 0.9 + PANEL_HEIGHT * -(-panels.ngroups // 3)
    with create_figure("Scores over time", (WIDTH, height), get_caveat(fit, table)) as figure:
        for axes, (names, rows) in zip(add_panel_grid(figure, panels.ngroups), panels, strict=True):
            if subjects is None:
                _draw_all_subjects(axes, rows)
            else:
                _draw_subject(axes, rows, ci_prob)
            if cutoff is not None:
                axes.axhline(cutoff, color=RED, ls="--", lw=1, label=f"Cut-off {cutoff:g}")
            axes.set(
                title=", ".join(map(shorten_label, names)),
                ylabel="Scale points",
                ylim=compute_point_range(fit.ratings, margin=0.03),
            )
            _label_times(axes, fit, rows)
        add_legend_below(figure)
    return figure


def _draw_subject(axes: Axes, rows: pd.DataFrame, ci_prob: float) -> None:
    time = rows["time"]
    axes.vlines(time, rows["points_lower"], rows["points_upper"], "#9dbfdd", lw=4, label=f"{ci_prob:.0%} interval")
    axes.plot(time, rows["points"], "o-", color=BLUE, ms=4, lw=1, label="Estimate")
    axes.plot(time, rows["raw_mean"], "x", color=ORANGE, ms=5, label="Raw mean")


def _draw_all_subjects(axes: Axes, rows: pd.DataFrame) -> None:
    starts = np.flatnonzero(~rows["subject"].duplicated().to_numpy())
    lines = np.split(rows[["time", "points"]].to_numpy(), starts[1:])
    alpha = float(np.clip(4 / np.sqrt(len(lines)), 0.1, 0.7))
    axes.add_collection(LineCollection(lines, colors=GREY, alpha=alpha, lw=0.8))
    axes.plot([], [], color=GREY, lw=0.8, label="A subject's estimates")
    has_few_occasions = rows["occasion"].nunique() <= 2 * PERIODS
    period = rows["occasion"] if has_few_occasions else pd.qcut(rows["time"], PERIODS, labels=False, duplicates="drop")
    mean = rows.groupby(period)[["time", "points"]].mean().sort_values("time")
    axes.plot(mean["time"], mean["points"], "o-", color=BLUE, ms=4, lw=2, label="Mean of those rated then")


def _label_times(axes: Axes, fit: PosteriorTables, rows: pd.DataFrame) -> None:
    names = fit.ratings.column_names
    axes.set_xlabel(shorten_label(names.get("time", names["occasion"])[0]))
    axes.grid(axis="y")
    if fit.design.choices["times are dates"]:
        axes.xaxis_date()  # Matplotlib counts days from 1970, as the ratings do
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    elif not fit.ratings.has("time"):
        ticks = rows.drop_duplicates("occasion").sort_values("time")
        ticks = ticks.iloc[:: -(-len(ticks) // PERIODS)]
        axes.set_xticks(ticks["time"], [shorten_label(label) for label in ticks["occasion"]])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6))
