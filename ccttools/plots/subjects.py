"""Figures of scores and of the consensus, in scale points."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from ccttools.data.cells import ensure_list
from ccttools.data.decoding import compute_point_range
from ccttools.data.labels import find_label
from ccttools.data.short_labels import shorten_label
from ccttools.graph.capability import Capability
from ccttools.plots.figure import BLUE, GREY, ORANGE, RED, add_legend_below, create_figure, get_caveat
from ccttools.plots.intervals import (
    MAX_LABELS,
    ROW_HEIGHT,
    WIDTH,
    add_panel_grid,
    compute_figure_size,
    draw_intervals,
)
from ccttools.plots.wording import format_probability
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.points import AVERAGE_RATINGS, find_reflected_items
from ccttools.tables.scores import find_scoring_unit
from ccttools.tables.unrated import drop_unrated
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_list

POINT_COLUMNS = ("points", "points_lower", "points_upper")


def plot_scores(
    fit: PosteriorTables, construct: Any, subjects: Iterable[Any] | None, cutoff: float | None, ci_prob: float
) -> Figure:
    table = select_construct(_select_latest(drop_unrated(fit.scores(cutoff, ci_prob=ci_prob))), construct)
    if subjects is not None:
        if not (chosen := [resolve_subject_label(fit, subject) for subject in ensure_list(subjects)]):
            raise ModelError("subjects= is empty. List some, or leave it out to show all.")
        table = table[table["subject"].isin(chosen)]
    panels = table.groupby("construct", sort=False)
    size = compute_figure_size(panels.ngroups, table["subject"].nunique())
    with create_figure(
        f"{'Latest scores' if fit.design.over_time else 'Scores'} beside raw means", size, get_caveat(fit, table)
    ) as figure:
        for axes, (name, rows) in zip(add_panel_grid(figure, panels.ngroups), panels, strict=True):
            draw_intervals(axes, rows, "subject", ci_prob, POINT_COLUMNS, ranked=True)
            _set_scale_limits(axes, fit)
            axes.set_title(shorten_label(name))
            if cutoff is not None:
                axes.axvline(cutoff, color=RED, ls="--", lw=1, label=f"Cut-off {cutoff:g}")
        add_legend_below(figure)
    return figure


def plot_comparison(fit: PosteriorTables, a: Any, b: Any, construct: Any, ci_prob: float) -> Figure:
    table = select_construct(fit.compare(a, b, ci_prob=ci_prob), construct)
    pair = [fit.ratings.position("subject", label) for label in (a, b)]
    if pair[0] == pair[1]:
        raise ModelError(f"Name two different subjects, not {a!r} twice.")
    first, second = map(shorten_label, fit.design.get_levels("subject")[pair])
    points = fit.get_derived_result(AVERAGE_RATINGS)["points"].values[
        :, [find_scoring_unit(fit, label, None) for label in (a, b)]
    ]
    unlinked = "no rater links the two, so the difference rests on the prior"
    caveat = "; ".join(filter(None, [get_caveat(fit, table), unlinked * bool(table["rests_on_prior"].any())]))
    with create_figure(f"{first} and {second}", (WIDTH, 0.8 + 1.9 * len(table)), caveat) as figure:
        grid = figure.subplots(len(table), 2, squeeze=False)
        for (score_axes, difference_axes), row in zip(grid, table.itertuples(), strict=True):
            draws = points[:, :, row.Index].T
            curves = [
                _draw_density(score_axes, subject_draws, colour)
                for subject_draws, colour in zip(draws, (BLUE, ORANGE), strict=True)
            ]
            _set_scale_limits(score_axes, fit)
            score_axes.set_title(shorten_label(row.construct), loc="left")
            _draw_density(difference_axes, draws[0] - draws[1], GREY)
            difference_axes.plot([row.points_lower, row.points_upper], [0, 0], color="black", lw=3, clip_on=False)
            difference_axes.axvline(0, color="black", lw=0.8, ls=":")
            difference_axes.set_xlabel(f"{first} minus {second}, in points")
            difference_axes.set_title(
                f"{row.points:+.2f} ({ci_prob:.0%}: {row.points_lower:+.2f} to {row.points_upper:+.2f}); "
                f"chance of a higher score {format_probability(row.prob_greater)}",
                loc="left",
            )
        figure.legend(curves, [first, second], loc="outside lower center", ncols=2)
    return figure


def plot_profile(fit: PosteriorTables, subject: Any, ci_prob: float) -> Figure:
    if not fit.ratings.has("subject"):
        raise ModelError("These ratings name no subjects; plot.consensus() shows the items.")
    if fit.model.traits & {Capability.CLASSES, Capability.CULTURES}:
        raise ModelError("A profile needs one consensus in scale points; see plot.consensus().")
    label, panels = resolve_subject_label(fit, subject), {"item": _select_latest(fit.consensus(ci_prob=ci_prob))}
    if "score" in fit.idata["posterior"]:
        all_scores = _select_latest(drop_unrated(fit.scores(ci_prob=ci_prob)))
        in_points = all_scores.assign(
            mean=all_scores["points"], lower=all_scores[POINT_COLUMNS[1]], upper=all_scores[POINT_COLUMNS[2]]
        )
        panels = {"construct": in_points, **panels}
    heights = [ROW_HEIGHT * min(table[unit].nunique(), MAX_LABELS) + 0.3 for unit, table in panels.items()]
    size = WIDTH, 0.8 + sum(heights) + 0.8 * len(panels)
    with create_figure(f"Profile of {shorten_label(label)}", size, get_caveat(fit, panels["item"])) as figure:
        grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (unit, table) in zip(grid, panels.items(), strict=True):
            subject_rows = table[table["subject"] == label]
            draw_intervals(axes, subject_rows, unit, ci_prob)
            if len(subject_rows) <= MAX_LABELS:
                low, high = (table.groupby(unit)["mean"].quantile(q)[subject_rows[unit]] for q in (0.25, 0.75))
                row = np.arange(1, len(subject_rows) + 1)
                axes.barh(row, high - low, 0.7, low, color="#e3e6e9", zorder=0, label="Middle half of all subjects")
            _set_scale_limits(axes, fit)
            reversed_items = fit.design.get_levels("item")[find_reflected_items(fit) & (unit == "item")]
            note = f", as rated (reversed in the score: {shorten_label(format_list(reversed_items, 3))})" * bool(
                len(reversed_items)
            )
            axes.set_title(f"By {unit}{note}", loc="left")
        add_legend_below(figure)
    return figure


def plot_consensus(fit: PosteriorTables, ci_prob: float) -> Figure:
    table = fit.consensus(ci_prob=ci_prob)
    panels, unit = split_by_culture(fit, table)
    size = compute_figure_size(len(panels), len(table) // len(panels))
    with create_figure("Consensus beside raw means", size, get_caveat(fit, table)) as figure:
        for axes, (title, rows) in zip(add_panel_grid(figure, len(panels)), panels.items(), strict=True):
            draw_intervals(axes, rows, unit, ci_prob, ranked=len(panels) == 1)
            _set_scale_limits(axes, fit)
            axes.set_title(title)
        add_legend_below(figure)
    return figure


def split_by_culture(fit: PosteriorTables, table: pd.DataFrame) -> tuple[dict[str, pd.DataFrame], str]:
    """Return the rows of the consensus `table` by panel title, and the name of the column that labels them."""
    varying = [role for role in ("subject", "occasion", "item") if fit.design.count_levels(role) > 1] or ["item"]
    unit = varying[0] if len(varying) == 1 else "cell"
    if unit == "cell":
        first, *others = (table[role].astype(str) for role in varying)
        table = table.assign(cell=first.str.cat(others, ", "))
    return ({f"Culture {k}": rows for k, rows in table.groupby("culture")} if "culture" in table else {"": table}), unit


def resolve_subject_label(fit: PosteriorTables, label: Any) -> Any:
    return fit.design.get_levels("subject")[fit.ratings.position("subject", label)]


def _select_latest(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each subject's last occasion."""
    if "occasion" not in table:
        return table
    return table[table["occasion"] == table.groupby("subject")["occasion"].transform("last")]


def select_construct(table: pd.DataFrame, construct: Any) -> pd.DataFrame:
    if construct is None:
        return table
    names = pd.Index(table["construct"].unique())
    return table[table["construct"] == names[find_label(construct, names, "construct")]]


def _set_scale_limits(axes: Axes, fit: PosteriorTables) -> None:
    axes.set(xlim=compute_point_range(fit.ratings, margin=0.03), xlabel="Scale points")


def _draw_density(axes: Axes, draws: np.ndarray, colour: str) -> Any:
    x = np.linspace(draws.min(), draws.max(), 200)
    # Draws at a scale endpoint may all be equal, and gaussian_kde requires a positive variance.
    height = gaussian_kde(draws.astype(float))(x) if np.ptp(draws) else np.ones(x.size)
    area = axes.fill_between(x, height, facecolor=(colour, 0.35), edgecolor=colour)
    area.sticky_edges.y.append(0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return area
