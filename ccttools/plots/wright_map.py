"""The Wright map: subjects, the levels of each facet and the rating scale on one latent axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.optimize import isotonic_regression

from ccttools.data.labels import find_label
from ccttools.data.short_labels import shorten_label, shorten_labels
from ccttools.graph.capability import Capability
from ccttools.plots.figure import BLUE, GREY, RED, create_figure
from ccttools.plots.intervals import WIDTH
from ccttools.plots.measures import Measures
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.classification import Cutoffs, normalize_cutoffs
from ccttools.tables.facets import list_facets_with_effects
from ccttools.tables.scored import require_scores
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_quoted

HEIGHT, BIN_COUNT = 6.6, 40
MAX_NAMED_LEVELS, LINES_PER_AXIS = 36, 44
LABEL_CHARACTERS = 66  # shared by all columns of levels


def plot_wright_map(fit: PosteriorTables, construct: Any, cutoffs: Cutoffs | None) -> Figure:
    require_scores(fit)
    if fit.model.thresholds is None:
        raise ModelError("A Wright map requires ordered categories, and this model has no thresholds.")
    constructs = fit.idata["posterior"].indexes["construct"]
    if construct is None and len(constructs) > 1:
        raise ModelError(f"A Wright map shows one construct; pass construct= as one of {format_quoted(constructs)}.")
    index = 0 if construct is None else find_label(construct, constructs, "construct")
    cutoff_values = np.empty(0) if cutoffs is None else normalize_cutoffs(cutoffs, fit.ratings)
    measures = Measures.from_fit(fit, index)
    facets, categories = _collect_facets(fit, measures), _get_shared_categories(fit, measures.item_indices)
    bounds = measures.locate_category_bounds(len(categories))
    lines = measures.locate_points(cutoff_values)
    values = np.concatenate([measures.subjects, bounds, lines, *facets.values()])
    margin = max(0.06 * np.ptp(values), 0.3)
    edges = np.linspace(values.min() - margin, values.max() + margin, BIN_COUNT + 1)

    title = "Wright map" + f" of {shorten_label(constructs[index])}" * (len(constructs) > 1)
    with create_figure(title, (WIDTH, HEIGHT), fit.record.caveat) as figure:
        widths = [1.3, *[1] * len(facets), *[0.6] * bool(categories)]
        grid = figure.subplots(1, len(widths), sharey=True, width_ratios=widths, squeeze=False)[0]
        unit = "logits" if Capability.LOGIT in fit.model.traits else "latent units"
        grid[0].set(ylim=edges[[0, -1]], ylabel=f"Measure, in {unit}")
        _draw_histogram(grid[0], measures.subjects, edges)
        grid[0].set_title("+ subject\nup: higher ratings", fontsize=9)
        for axes, (name, levels) in zip(grid[1:], facets.items(), strict=False):
            _draw_levels(axes, levels, edges, min(LABEL_CHARACTERS // len(facets), 30))
            axes.set_title(f"\N{MINUS SIGN} {shorten_label(name, 16)}\nup: lower ratings", fontsize=9)
        if categories:
            _draw_scale(grid[-1], categories, bounds, edges)
        for cutoff, line in zip(cutoff_values, lines, strict=True):
            grid[0].axhline(line, color=RED, ls="--", lw=1)
            position = {"xycoords": ("axes fraction", "data"), "ha": "right", "va": "bottom"}
            grid[0].annotate(f"Cut-off {cutoff:g}", (1, line), color=RED, fontsize=8, **position)
        for axes in grid[: 1 + len(facets)]:
            axes.grid(axis="y")
    return figure


def _collect_facets(fit: PosteriorTables, measures: Measures) -> dict[str, pd.Series]:
    """Return the measures by level of each facet that has an effect."""
    facets = {}
    if measures.items.size > 1:
        facets["item"] = pd.Series(measures.items, fit.design.get_levels("item")[measures.item_indices])
    for name in [*["rater"] * ("rater_shift" in fit.idata["posterior"]), *list_facets_with_effects(fit)]:
        facets[name] = pd.Series(fit.summarize_facet(name)["mean"].to_numpy(), fit.design.get_levels(name))
    return facets


def _get_shared_categories(fit: PosteriorTables, items: np.ndarray) -> Sequence[Any]:
    """Return the categories of `items`, or none if their scales differ."""
    scales = list(fit.ratings.categories.values())
    return scales[items[0]] if len({scales[item] for item in items}) == 1 else ()


def _draw_histogram(axes: Axes, values: np.ndarray, edges: np.ndarray) -> None:
    axes.hist(values, edges.tolist(), orientation="horizontal", color="#9dbfdd", rwidth=0.9)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlabel(f"Count, of {values.size:,}")


def _draw_levels(axes: Axes, levels: pd.Series, edges: np.ndarray, max_length: int) -> None:
    if len(levels) > MAX_NAMED_LEVELS:
        return _draw_histogram(axes, levels.to_numpy(), edges)
    levels, spacing = levels.sort_values(kind="stable"), np.ptp(edges) / LINES_PER_AXIS
    # Labels move as little as possible while they stay one line apart and inside the axes.
    offsets = spacing * np.arange(len(levels))
    starts = isotonic_regression(levels.to_numpy() - offsets).x
    positions = offsets + starts.clip(edges[0] + spacing / 2, edges[-1] - spacing / 2 - offsets[-1])
    for label, value, position in zip(shorten_labels(levels.index, max_length), levels, positions, strict=True):
        axes.plot([0.06, 0.2], [value, position], color=GREY, lw=0.5)
        axes.text(0.22, position, label, va="center", fontsize=8, in_layout=False)
    axes.plot(np.full(len(levels), 0.06), levels, "o", color=BLUE, ms=4, label="Measure")
    axes.set(xlim=(0, 1), xticks=[])


def _draw_scale(axes: Axes, categories: Sequence[Any], bounds: np.ndarray, edges: np.ndarray) -> None:
    axes.hlines(bounds, 0, 1, color="black", lw=0.8)
    limits, previous = np.r_[edges[0], bounds, edges[-1]], -np.inf
    for label, centre in zip(shorten_labels(categories, 14), (limits[:-1] + limits[1:]) / 2, strict=True):
        if centre - previous >= np.ptp(edges) / LINES_PER_AXIS:
            axes.text(0.5, centre, label, ha="center", va="center", fontsize=8, in_layout=False)
            previous = centre
    axes.set(xlim=(0, 1), xticks=[])
    axes.set_title("Expected\nrating", fontsize=9)
