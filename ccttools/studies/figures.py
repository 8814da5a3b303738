"""The figures of studies and calibrations."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ccttools.plots.figure import BLUE, GREY, ORANGE, RED, add_legend_below, create_figure
from ccttools.studies.ecdf_band import compute_ecdf_band
from ccttools.utils.errors import ModelError, require_choice

MAX_COLUMNS, DEFAULT_QUANTITY_COUNT, BAND_PROBABILITY = 4, 12, 0.99
PANEL_WIDTH, PANEL_HEIGHT = 2.5, 2.3
LINE_COLOURS = (BLUE, ORANGE, "#2e7d5b", "#7b4fa3", "#8c5a2b")


def plot_rank_ecdfs(
    ranks: pd.DataFrame, summary: pd.DataFrame, quantities: list[str] | None, caveat: str | None
) -> Figure:
    tests = summary.set_index("quantity")
    names = [quantities] if isinstance(quantities, str) else list(quantities or tests.index[:DEFAULT_QUANTITY_COUNT])
    if not names:
        raise ModelError("No fit gave ranks, so there is nothing to plot. The table `fits` says why.")
    with create_figure("Ranks of the true values", _compute_figure_size(len(names)), caveat) as figure:
        for name, axes in zip(names, _create_panels(figure, len(names)), strict=True):
            require_choice("A quantity", name, tuple(tests.index))
            rank_values = np.sort(ranks[name].dropna())
            grid, lower, upper = compute_ecdf_band(rank_values.size, BAND_PROBABILITY)
            label = f"{BAND_PROBABILITY:.0%} band for one quantity"
            axes.fill_between(grid, lower - grid, upper - grid, color=GREY, alpha=0.25, lw=0, label=label)
            excess = np.searchsorted(rank_values, grid, side="right") / rank_values.size - grid
            axes.step(grid, excess, where="post", color=BLUE if tests["passed"][name] else RED, lw=1)
            axes.set(title=f"{name}\nadjusted p = {tests['p_adjusted'][name]:.2g}", xlabel="rank, as a share")
        figure.supylabel("ECDF minus uniform", fontsize=9)
        add_legend_below(figure)
    return figure


def plot_study_measure(
    summary: pd.DataFrame, designs: pd.DataFrame, measure: str, parameter: str | None, x: str | None, caveat: str | None
) -> Figure:
    if parameter is None:
        raise ModelError("No method gave estimates, so there is nothing to plot. The table `fits` says why.")
    require_choice("measure", measure, tuple(name for name in summary if f"{name}_se" in summary))
    require_choice("parameter", parameter, tuple(summary["parameter"].dropna().unique()))
    varied = [
        name for name in designs.columns.drop(["design", "ratings"], errors="ignore") if designs[name].nunique() > 1
    ]
    x = x or (varied[-1] if varied else "design")
    require_choice("x", x, tuple(designs))
    rows = summary[summary["parameter"] == parameter]
    others = [name for name in varied if x not in (name, "design")] + ["construct"] * (rows["construct"].nunique() > 1)
    parts = list(rows.groupby(others, sort=False)) if others else [((), rows)]
    *models, raw = summary["method"].unique()
    colours = dict(zip(models, cycle(LINE_COLOURS))) | {raw: GREY}
    with create_figure(
        f"{_format_label(measure).capitalize()} of {parameter}", _compute_figure_size(len(parts)), caveat
    ) as figure:
        for (values, part), axes in zip(parts, _create_panels(figure, len(parts)), strict=True):
            for method, method_rows in part.dropna(subset=measure).groupby("method", sort=False):
                numeric = pd.api.types.is_numeric_dtype(method_rows[x])
                method_rows = method_rows.sort_values(x) if numeric else method_rows.astype({x: str})
                error, line_format = 2 * method_rows[f"{measure}_se"], "o-" if numeric else "o"
                axes.errorbar(
                    method_rows[x],
                    method_rows[measure],
                    error,
                    fmt=line_format,
                    ms=3.5,
                    color=colours[method],
                    label=method,
                )
            if pd.api.types.is_numeric_dtype(designs[x]):
                axes.set_xticks(designs[x].unique())
            title = "\n".join(f"{_format_label(name)}: {value}" for name, value in zip(others, values, strict=True))
            axes.set(title=title, xlabel=_format_label(x))
            axes.grid(axis="y")
        figure.supylabel("mean ± 2 Monte Carlo SEs", fontsize=9)
        if rows[measure].notna().any():
            add_legend_below(figure)
    return figure


def _compute_grid_shape(count: int) -> tuple[int, int]:
    rows = -(-count // MAX_COLUMNS)
    return rows, -(-count // rows)


def _compute_figure_size(count: int) -> tuple[float, float]:
    rows, columns = _compute_grid_shape(count)
    return max(PANEL_WIDTH * columns, 5.5), PANEL_HEIGHT * rows + 1.2


def _create_panels(figure: Figure, count: int) -> list[Axes]:
    panels = figure.subplots(*_compute_grid_shape(count), sharey=True, squeeze=False).ravel()
    for unused in panels[count:]:
        unused.remove()
    return list(panels[:count])


def _format_label(name: str) -> str:
    return name.replace("_", " ")
