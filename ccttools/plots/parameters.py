"""Figures of loadings and effects, and of the loss of a variational fit."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ccttools.data.short_labels import shorten_label
from ccttools.plots.figure import BLUE, GREY, add_legend_below, create_figure
from ccttools.plots.intervals import WIDTH, add_panel_grid, compute_figure_size, draw_intervals
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.judges import JUDGE_BIAS
from ccttools.utils.errors import ModelError

EFFECT_AXES = {
    "rater_shift": "Effect (above 0: lower ratings)",
    JUDGE_BIAS: "Effect in points",
    "rater_scale": "Effect on the log",
    "rater_competence": "Effect on the log",
}
LOSS_WINDOW = 25


def plot_loadings(fit: PosteriorTables, ci_prob: float) -> Figure:
    table = fit.items(ci_prob=ci_prob)
    table = table[table["parameter"] == "loading"]
    if table.empty:
        raise ModelError("This model has no constructs, and so no loadings.")
    title = "How strongly each item follows its construct"
    with create_figure(title, _compute_size(table, "construct"), fit.record.caveat) as figure:
        _draw_interval_panels(figure, table, "construct", "item", ci_prob)
        for axes in figure.axes:
            axes.set(xlabel="Loading", xlim=np.array([min(table["lower"].min(), 0), table["upper"].max()]) * 1.05)
    return figure


def plot_effects(fit: PosteriorTables, ci_prob: float) -> Figure:
    table = fit.effects(ci_prob=ci_prob)
    if table.empty:
        raise ModelError("This model has no effects of covariates; see subject_effects= and rater_effects=.")
    with create_figure("Effects of groups and slopes", _compute_size(table, "on"), fit.record.caveat) as figure:
        _draw_interval_panels(figure, table, "on", "term", ci_prob)
        for axes, on in zip(figure.axes, table["on"].unique(), strict=True):
            axes.set_xlabel(EFFECT_AXES.get(on.partition("[")[0], "Effect"))
    return figure


def plot_loss(fit: PosteriorTables) -> Figure:
    if "optimization" not in fit.idata.children:
        raise ModelError("Only a fit with method='advi' has a loss; this one was sampled.")
    values = pd.Series(fit.idata["optimization"]["loss"].values).replace([np.inf, -np.inf], np.nan)
    smooth = values.rolling(LOSS_WINDOW, center=True, min_periods=1).median()
    with create_figure("The loss of the approximation", (WIDTH, 3.4), fit.record.caveat) as figure:
        # The initial decrease dominates the y-axis range, so the second half has a separate panel.
        parts = {"All steps": 0, "Second half": len(values) // 2}
        for axes, (name, start) in zip(figure.subplots(1, 2), parts.items(), strict=True):
            axes.plot(values[start:], color=GREY, lw=0.5, label="Each step")
            axes.plot(smooth[start:], color=BLUE, label=f"Median of {LOSS_WINDOW} steps")
            axes.set(title=name, xlabel="Step", ylabel="Negative ELBO")
            axes.ticklabel_format(useOffset=False, style="plain")
        add_legend_below(figure)
    return figure


def _compute_size(table: pd.DataFrame, by: str) -> tuple[float, float]:
    rows = table[by].value_counts()
    return compute_figure_size(len(rows), rows.max())


def _draw_interval_panels(figure: Figure, table: pd.DataFrame, by: str, label: str, ci_prob: float) -> None:
    panels = table.groupby(by, sort=False)
    for axes, (name, rows) in zip(add_panel_grid(figure, panels.ngroups), panels, strict=True):
        draw_intervals(axes, rows, label, ci_prob)
        axes.axvline(0, color=GREY, lw=0.8)
        axes.set_title(shorten_label(name))
    add_legend_below(figure)
