"""Figures of rater effects and of the assignment of raters to subjects."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ccttools.data.short_labels import shorten_label, shorten_labels
from ccttools.plots.figure import BLUE, GREY, ORANGE, add_legend_below, create_figure
from ccttools.plots.intervals import MAX_LABELS, ROW_HEIGHT, WIDTH, compute_figure_size, draw_intervals
from ccttools.plots.subjects import POINT_COLUMNS
from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_count

MAX_ANNOTATED, MAX_WITH_INTERVALS = 20, 40
SHIFT_AXIS = "Points lower (−) or higher (+) than an average rater"  # noqa: RUF001


def plot_rater_effects(fit: PosteriorTables, ci_prob: float) -> Figure:
    table = fit.raters(ci_prob=ci_prob)
    shift, competence = (table[table["parameter"] == name] for name in ("rater_shift", "rater_competence"))
    if shift.empty:
        raise ModelError("This model has no rater shift to plot; it needs named raters and cct.Shift().")
    if competence.empty:
        with create_figure("Who rates high or low", compute_figure_size(1, len(shift)), fit.record.caveat) as figure:
            axes = figure.subplots()
            draw_intervals(axes, shift, "rater", ci_prob, POINT_COLUMNS, ranked=True)
            axes.axvline(0, color=GREY, lw=0.8)
            axes.set_xlabel(SHIFT_AXIS)
            add_legend_below(figure)
        return figure

    x, y = shift["points"].to_numpy(), competence["mean"].to_numpy()
    with create_figure("Who rates high or low, and how consistently", (WIDTH, 4.8), fit.record.caveat) as figure:
        axes = figure.subplots()
        axes.axvline(0, color=GREY, lw=0.8)
        axes.axhline(1, color=GREY, lw=0.8)
        _set_log_y_axis(axes)
        annotated = _find_outliers(np.column_stack([x, np.log(y)]))
        with_intervals = np.arange(x.size) if x.size <= MAX_WITH_INTERVALS else annotated
        bars: dict[str, Any] = {"color": BLUE, "alpha": 0.22, "lw": 1.2}
        axes.hlines(y[with_intervals], *(shift[bound].iloc[with_intervals] for bound in POINT_COLUMNS[1:]), **bars)
        label = f"{ci_prob:.0%} intervals" + ("" if with_intervals.size == x.size else " of the most unusual")
        axes.vlines(
            x[with_intervals],
            *(competence[bound].iloc[with_intervals] for bound in ("lower", "upper")),
            **bars,
            label=label,
        )
        axes.plot(x, y, "o", color=BLUE, ms=np.clip(60 / np.sqrt(x.size), 1.8, 5), mew=0, label="One rater")
        axes.set(xlabel=SHIFT_AXIS, ylabel="Competence (above 1: closer to the consensus)")
        add_legend_below(figure)
        _annotate_points(figure, axes, [(shift["rater"].iloc[k], x[k], y[k]) for k in annotated])
    return figure


def plot_rater_assignment(fit: PosteriorTables) -> Figure:
    if not (fit.ratings.has("rater") and fit.ratings.has("subject")):
        raise ModelError("Who rated whom needs ratings that name both their raters and their subjects.")
    design, components = fit.design, fit.ratings.subject_pieces()
    subject, rater = design.split_pairs("form").values()
    subject_order, rater_order = _order_by_adjacency(subject, rater, components)
    height = (
        np.clip(ROW_HEIGHT * rater_order.size, 1.2, ROW_HEIGHT * MAX_LABELS) if rater_order.size <= MAX_LABELS else 4.5
    )
    marker_size = np.clip(0.8 * 72 * min((WIDTH - 1) / subject_order.size, height / rater_order.size), 1.2, 9)
    title = "Who rated whom" + (f": {components.max() + 1:,} groups that share no rater" if components.any() else "")
    with create_figure(title, (WIDTH, height + 1.3), fit.record.caveat) as figure:
        axes = figure.subplots()
        x, y = np.argsort(subject_order)[subject], np.argsort(rater_order)[rater]
        # Among many subjects, a tall thin mark stays visible where a square would not.
        marker_height = 0.8 * 72 * height / rater_order.size
        mark = (
            {"marker": "|", "ms": min(marker_height, 9), "mew": marker_size}
            if marker_height > marker_size
            else {"marker": "s", "ms": marker_size, "mew": 0}
        )
        for parity, colour in enumerate((BLUE, ORANGE)):
            is_selected = components[subject] % 2 == parity
            axes.plot(x[is_selected], y[is_selected], ls="", color=colour, **mark)
        for axis, role, order in ((axes.xaxis, "subject", subject_order), (axes.yaxis, "rater", rater_order)):
            names = shorten_labels(design.get_levels(role)[order]) if order.size <= MAX_LABELS else []
            axis.set_ticks(range(len(names)), names, fontsize=7, rotation=90 * (role == "subject"))
            axis.set_label_text(format_count(order.size, role))
        axes.set(xlim=(-0.7, subject_order.size - 0.3), ylim=(rater_order.size - 0.3, -0.7))
    return figure


def _order_by_adjacency(
    subject: np.ndarray, rater: np.ndarray, components: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return orders of subjects and raters in which linked ones are adjacent, grouped by connected component."""
    n_subjects, n_raters = components.size, rater.max() + 1
    if subject.size == n_subjects * n_raters:
        return np.arange(n_subjects), np.arange(n_raters)
    links = coo_array((np.ones(subject.size), (subject, rater + n_subjects)), shape=(n_subjects + n_raters,) * 2)
    order = reverse_cuthill_mckee(links.tocsr())
    subjects = order[order < n_subjects]
    subjects = subjects[np.argsort(components[subjects], kind="stable")]
    centres = pd.Series(np.argsort(subjects)[subject]).groupby(rater).mean()
    return subjects, np.argsort(centres.to_numpy(), kind="stable")


def _set_log_y_axis(axes: Axes) -> None:
    """Set a logarithmic y-axis with decimal tick labels, which has ticks even if its range is under a decade."""
    axes.set_yscale("log")
    axes.update_datalim([(0, 0.8), (0, 1.25)])
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.25, 1.5, 2, 3, 4, 5, 6, 8)))
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.yaxis.set_minor_locator(NullLocator())


def _find_outliers(coordinates: np.ndarray) -> np.ndarray:
    distance = (((coordinates - coordinates.mean(0)) / np.maximum(coordinates.std(0), 1e-9)) ** 2).sum(1)
    return np.argsort(-distance)[: MAX_ANNOTATED if len(coordinates) <= MAX_WITH_INTERVALS else MAX_ANNOTATED // 2]


def _annotate_points(figure: Figure, axes: Axes, points: list[tuple[object, float, float]]) -> None:
    """Annotate each point at the first corner where its label overlaps no other. Omit the label if there is none."""
    figure.draw_without_rendering()
    occupied_boxes: list[Bbox] = []
    for label, x, y in points:
        outward = 1 if y >= 1 else -1
        for right, up in ((1, outward), (-1, outward), (1, -outward), (-1, -outward)):
            name = axes.annotate(
                shorten_label(label),
                (x, y),
                (3 * right, 2 * up),
                textcoords="offset points",
                ha="left" if right > 0 else "right",
                va="bottom" if up > 0 else "top",
                fontsize=8,
                in_layout=False,
            )
            box = name.get_window_extent()
            if not box.count_overlaps(occupied_boxes) and figure.bbox.x0 < box.x0 and box.x1 < figure.bbox.x1:
                occupied_boxes.append(box)
                break
            name.remove()
