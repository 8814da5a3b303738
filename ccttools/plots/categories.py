"""Figures of thresholds and category probabilities."""

from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ccttools.data.short_labels import shorten_label, shorten_labels
from ccttools.plots.figure import GREY, create_figure
from ccttools.plots.intervals import MAX_LABELS, WIDTH, compute_figure_size, label_rows
from ccttools.plots.responses import ResponseFunctions
from ccttools.posterior.predictive_graph import AVERAGE
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.summaries import summarize_draws
from ccttools.utils.errors import ModelError, require_choice

TRUTH_AXIS = "Truth, on the model's latent scale"
MAX_LEGEND_ENTRIES = 11
COLOUR_MAP = mpl.colormaps["viridis"]


@dataclass(frozen=True)
class Selection:
    """The raters and items that a figure shows, as indices and as descriptions for its title."""

    raters: np.ndarray
    items: np.ndarray
    rater_description: str
    item_description: str

    @classmethod
    def from_labels(cls, fit: PosteriorTables, item: Any, rater: Any) -> "Selection":
        if fit.model.thresholds is None:
            raise ModelError("This model has no ordered categories, and so no thresholds to plot.")

        def find_level(role: str, label: Any) -> tuple[np.ndarray, str]:
            index = fit.ratings.position(role, label)
            return np.array([index]), f"{role} {shorten_label(fit.design.get_levels(role)[index])}"

        if rater is not None:
            _require_raters(fit)
        raters, rater_description = (
            (np.array([AVERAGE]), "an average rater") if rater is None else find_level("rater", rater)
        )
        items, item_description = (
            (np.arange(fit.design.count_levels("item")), "the average item")
            if item is None
            else find_level("item", item)
        )
        return cls(raters, items, rater_description, item_description)


def plot_categories(fit: PosteriorTables, item: Any, rater: Any, ci_prob: float) -> Figure:
    selection = Selection.from_labels(fit, item, rater)
    names = _format_category_names(fit, selection.items)
    responses = ResponseFunctions(fit, selection.raters, selection.items)
    cuts = summarize_draws(
        np.array([draw[0, :, : len(names) - 1].mean(0) for draw in responses.iterate_thresholds()]), ci_prob
    )
    margin = max(2.5, 0.25 * np.ptp(cuts["mean"]))
    truths = np.linspace(cuts["mean"].min() - margin, cuts["mean"].max() + margin, 120)
    curves = {"-": responses}
    if rater is not None:
        curves[":"] = ResponseFunctions(fit, np.array([AVERAGE]), selection.items)
    title = f"Categories of {selection.item_description}, as used by {selection.rater_description}"
    with create_figure(title, (WIDTH, 4.2), fit.record.caveat) as figure:
        axes, colours = figure.subplots(), _select_colours(len(names))
        for style, source in curves.items():
            for curve, colour in zip(source.compute_probabilities(truths)[:, 0].mean(1).T, colours, strict=False):
                axes.plot(truths, curve, style, color=colour, lw=2 if style == "-" else 1)
        bars = axes.hlines(np.full(len(names) - 1, -0.04), cuts["lower"], cuts["upper"], color=GREY, lw=3)
        (marks,) = axes.plot(cuts["mean"], np.full(len(names) - 1, -0.04), "|", color="black", ms=9)
        axes.set(xlabel=TRUTH_AXIS, ylabel="Chance of each rating", ylim=(-0.08, 1), xlim=truths[[0, -1]])
        extras: dict[str, Any] = {f"Thresholds, with {ci_prob:.0%} intervals": (bars, marks)}
        if rater is not None:
            extras["An average rater"] = Line2D([], [], color="black", ls=":", lw=1)
        figure.legend(extras.values(), extras, loc="outside lower center", ncols=2)
        _add_colour_legend(figure, names, "Rating")
    return figure


def plot_thresholds(fit: PosteriorTables, by: str, item: Any, rater: Any, ci_prob: float) -> Figure:
    require_choice("by", by, ("item", "rater"))
    if (item if by == "item" else rater) is not None:
        raise ModelError(f"by={by!r} shows every {by}. For one {by}, use plot.categories({by}=...).")
    selection, labels = Selection.from_labels(fit, item, rater), fit.design.get_levels(by)
    if by == "item":
        draws = [draw[0] for draw in ResponseFunctions(fit, selection.raters, selection.items).iterate_thresholds()]
        title = f"Thresholds of each item, for {selection.rater_description}"
    else:
        _require_raters(fit)
        width = len(_format_category_names(fit, selection.items)) - 1
        draws = [
            draw[..., :width].mean(1)
            for draw in ResponseFunctions(fit, np.arange(len(labels)), selection.items).iterate_thresholds()
        ]
        title = f"Thresholds of each rater, on {selection.item_description}"
    cuts = {name: values.reshape(len(labels), -1) for name, values in summarize_draws(np.array(draws), ci_prob).items()}
    is_dense, n_cuts = len(labels) > MAX_LABELS, cuts["mean"].shape[1]
    order = np.argsort(-np.nanmean(cuts["mean"], axis=1)) if is_dense or by == "rater" else np.arange(len(labels))
    with create_figure(title, compute_figure_size(1, len(labels)), fit.record.caveat) as figure:
        axes = figure.subplots()
        row = label_rows(axes, labels[order].tolist(), by)
        for cut, colour in enumerate(_select_colours(n_cuts)):
            mean, lower, upper = (cuts[name][order, cut] for name in ("mean", "lower", "upper"))
            if not is_dense:
                axes.hlines(row, lower, upper, color=colour, alpha=0.4, lw=2.5)
            axes.plot(mean, row, "o", color=colour, ms=2 if is_dense else 5, mew=0)
        axes.set_xlabel(TRUTH_AXIS + ("" if is_dense else f", with {ci_prob:.0%} intervals"))
        _add_colour_legend(figure, _format_threshold_names(fit, selection.items, n_cuts), "Threshold")
    return figure


def _require_raters(fit: PosteriorTables) -> None:
    if not fit.ratings.has("rater"):
        raise ModelError("These ratings name no raters.")


def _collect_scales(fit: PosteriorTables, items: np.ndarray) -> set[tuple[Any, ...]]:
    scales = list(fit.ratings.categories.values())
    return {scales[item] for item in items}


def _format_category_names(fit: PosteriorTables, items: np.ndarray) -> list[str]:
    """Return the category names by increasing truth. Their order is reversed if all `items` are reverse-coded."""
    scale, *others = _collect_scales(fit, items)
    if others:
        raise ModelError("The items have different scales, so they have no average. Name one with item=.")
    return shorten_labels(scale[::-1] if fit.ratings.reversed[items].all() else scale)


def _format_threshold_names(fit: PosteriorTables, items: np.ndarray, n_cuts: int) -> list[str]:
    if len(_collect_scales(fit, items)) > 1:
        return [str(cut + 1) for cut in range(n_cuts)]
    names = _format_category_names(fit, items)
    return [f"{names[cut]} | {names[cut + 1]}" for cut in range(n_cuts)]


def _select_colours(count: int) -> np.ndarray:
    return COLOUR_MAP(np.linspace(0, 0.9, count))


def _add_colour_legend(figure: Figure, names: list[str], title: str) -> None:
    shown = np.linspace(0, len(names) - 1, min(len(names), MAX_LEGEND_ENTRIES)).round().astype(int)
    lines = [Line2D([], [], color=colour, lw=3) for colour in _select_colours(len(names))[shown]]
    figure.legend(lines, [names[k] for k in shown], title=title, loc="outside right center")
