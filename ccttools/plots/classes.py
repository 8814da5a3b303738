"""Figures of probabilities over classes: the answer key, cultures, and confusion between classes."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ccttools.data.short_labels import shorten_label, shorten_labels
from ccttools.graph.capability import Capability
from ccttools.plots.figure import add_legend_below, create_figure
from ccttools.plots.intervals import MAX_LABELS, WIDTH, add_panel_grid, compute_figure_size, draw_intervals, label_rows
from ccttools.plots.subjects import split_by_culture
from ccttools.posterior.draws import find_draws
from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.errors import ModelError

MAX_LEGEND_CLASSES, MAX_ANNOTATED_CLASSES = 20, 12
# (figure title, axis label) per rater parameter.
ACCURACY_LABELS = {
    "rater_competence": ("Who knows the answers", "Chance of knowing the answer to an item of middling difficulty"),
    "rater_accuracy": ("Who gives the true class", "Chance of a right answer, averaged over the true classes"),
}


def plot_answer_key(fit: PosteriorTables) -> Figure:
    panels, unit = split_by_culture(fit, fit.consensus())
    row_count = len(next(iter(panels.values())))
    with create_figure(
        "The chance of each answer being the true one", compute_figure_size(len(panels), row_count), fit.record.caveat
    ) as figure:
        for axes, (title, table) in zip(add_panel_grid(figure, len(panels)), panels.items(), strict=True):
            probabilities = table.set_index(unit).filter(regex=r"^prob\[").rename(columns=lambda name: name[5:-1])
            _draw_stacked_bars(axes, probabilities, unit, keep_order=len(panels) > 1 and row_count <= MAX_LABELS)
            axes.set_title(title)
        _add_class_legend(figure, "Answer")
    return figure


def plot_cultures(fit: PosteriorTables) -> Figure:
    if Capability.CULTURES not in fit.model.traits:
        raise ModelError("This model has one culture; fit one with cultures=2 or more.")
    probabilities = fit.cultures().pivot(index="rater", columns="culture", values="probability")
    with create_figure(
        "Who belongs to which culture", compute_figure_size(1, len(probabilities)), fit.record.caveat
    ) as figure:
        _draw_stacked_bars(figure.subplots(), probabilities, "rater")
        _add_class_legend(figure, "Culture")
    return figure


def plot_rater_accuracy(fit: PosteriorTables, ci_prob: float) -> Figure:
    table = fit.raters(ci_prob=ci_prob)
    if (name := next((name for name in ACCURACY_LABELS if name in fit.idata["posterior"]), None)) is None:
        raise ModelError("This model has no competence or accuracy of raters to plot.")
    rows, (title, axis) = table[table["parameter"] == name], ACCURACY_LABELS[name]
    with create_figure(title, compute_figure_size(1, len(rows)), fit.record.caveat) as figure:
        axes = figure.subplots()
        draw_intervals(axes, rows, "rater", ci_prob, ranked=True)
        axes.set(xlim=(0, 1), xlabel=axis)
        add_legend_below(figure)
    return figure


def plot_confusion(fit: PosteriorTables, rater: Any) -> Figure:
    if Capability.CONFUSION not in fit.model.traits:
        raise ModelError("This model has no confusion matrices; they belong to cct.dawid_skene().")
    if rater is not None and "confusion" not in fit.idata["posterior"]:
        raise ModelError("With so many raters and classes, the fit keeps only a typical rater's matrix.")
    if rater is not None:
        index = fit.ratings.position("rater", rater)
        matrix, rater_description = (
            find_draws(fit.idata, "confusion").isel(rater=index),
            f"rater {shorten_label(rater)}",
        )
    elif "confusion" in fit.idata["posterior"]:
        matrix, rater_description = find_draws(fit.idata, "confusion").mean("rater"), "the raters, on average"
    else:
        matrix, rater_description = find_draws(fit.idata, "typical_confusion"), "a typical rater"
    values, names = matrix.mean(("chain", "draw")).values, shorten_labels(matrix["answer"].values)
    side_length = np.clip(2.2 + 0.4 * len(names), 3.6, WIDTH - 2)
    with create_figure(
        f"Answers of {rater_description}", (side_length + 1.2, side_length), fit.record.caveat
    ) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(values, cmap="Blues", vmin=0, vmax=1), label="Chance of the answer")
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 4))
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Answer", ylabel="True class")
        for (row, column), value in np.ndenumerate(values) if len(names) <= MAX_ANNOTATED_CLASSES else ():
            axes.text(column, row, f"{value:.0%}", ha="center", va="center", color="white" if value > 0.6 else "black")
    return figure


def _draw_stacked_bars(axes: Axes, probabilities: pd.DataFrame, noun: str, keep_order: bool = False) -> None:
    """Draw one stacked bar per row of `probabilities`. Unless `keep_order`, sort the rows by their modal column."""
    values = probabilities.to_numpy()
    order = np.arange(len(values)) if keep_order else np.lexsort((-values.max(1), values.argmax(1)))
    row, values = label_rows(axes, probabilities.index[order].tolist(), noun), values[order]
    palette = mpl.colormaps["tab10" if values.shape[1] <= 10 else "tab20"]
    for k, (name, width, end) in enumerate(zip(probabilities.columns, values.T, values.cumsum(1).T, strict=True)):
        style: dict[str, Any] = {"color": palette(k % palette.N), "label": shorten_label(name), "lw": 0}
        if len(row) > MAX_LABELS:
            axes.fill_betweenx(row, end - width, end, step="mid", **style)
        else:
            axes.barh(row, width, 0.8, end - width, **style)
    axes.set(xlim=(0, 1), xlabel="Probability")


def _add_class_legend(figure: Figure, title: str) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if len(labels) <= MAX_LEGEND_CLASSES:  # beyond that, colours repeat
        figure.legend(handles, labels, title=title, loc="outside lower center", ncols=min(len(labels), 7))
