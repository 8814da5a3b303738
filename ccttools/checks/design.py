"""Checks of the design: connectivity, and the amount of data per rater, item and construct."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ccttools.checks import figures
from ccttools.checks.constructs import get_factor_structure
from ccttools.checks.result import CheckResult
from ccttools.posterior.posterior import Posterior
from ccttools.utils.formatting import format_count, format_quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MIN_COUNTS = {"rater": (10, "rating"), "item": (10, "rating"), "construct": (3, "item")}


def check_linkage(fit: Posterior) -> CheckResult:
    if min(fit.design.count_levels("rater"), fit.design.count_levels("subject")) < 2:
        return CheckResult("linkage", "skipped", "It needs several raters and several subjects.")
    components = fit.ratings.audit().pieces
    message = "Shared raters link all subjects, so any two can be compared."
    if len(components) > 1:
        message = (
            f"The design falls into {len(components):,} groups that share no rater; the largest has "
            f"{format_count(components['n_subjects'][0], 'subject')}. Between groups, a high score cannot be told from "
            "raters who rate high, so such comparisons assume that raters were assigned at random. No component "
            "mends that: have some raters rate subjects of other groups."
        )
    table = components.assign(status="warn" if len(components) > 1 else "pass")
    draw = partial(_draw_counts, table=table, ids=["piece"], column="n_subjects", axis_label="subjects")
    return CheckResult("linkage", "warn" if len(components) > 1 else "pass", message, components, draw)


def check_coverage(fit: Posterior) -> CheckResult:
    design = fit.design
    counts: dict[str, pd.Series] = {
        role: pd.Series(design.count_ratings([role]), design.get_levels(role))
        for role in ("rater", "item")
        if role in design.named
    }
    if (structure := get_factor_structure(design)) and design.count_levels("item") > 1:
        counts["construct"] = pd.Series(map(len, structure.items), structure.names)
    if not counts:
        return CheckResult("coverage", "skipped", "The ratings name neither raters nor items.")
    rows, sentences = [], []
    for role, count in counts.items():
        min_count, unit = MIN_COUNTS[role]
        rows += [(role, label, int(n), min_count, "warn" if n < min_count else "pass") for label, n in count.items()]
        if len(sparse_levels := count.index[count < min_count]):
            sentences.append(
                f"Under {min_count} {unit}s for {format_count(len(sparse_levels), role)}: "
                f"{format_quoted(sparse_levels)}."
            )
    table = pd.DataFrame(rows, columns=["role", "label", "count", "needed", "status"])
    table = table.iloc[np.argsort(table["count"] / table["needed"], kind="stable")].reset_index(drop=True)
    requirements = (f"every {role} has at least {format_count(*MIN_COUNTS[role])}" for role in counts)
    message = f"There is enough to go on: {', '.join(requirements)}."
    if sentences:
        message = " ".join([*sentences, "What the fit says of them rests largely on the others, and on the priors."])
    draw = partial(
        _draw_counts, table=table, ids=["role", "label"], column="count", axis_label="ratings; for a construct, items"
    )
    return CheckResult("coverage", "warn" if sentences else "pass", message, table, draw)


def _draw_counts(axes: "Axes", table: pd.DataFrame, ids: list[str], column: str, axis_label: str) -> None:
    shown = table.head(figures.MAX_ROWS)
    figures.label_rows(axes, shown, ids)
    axes.bar_label(axes.barh(range(len(shown)), shown[column], color=shown["status"].map(figures.COLOURS)), padding=3)
    axes.locator_params(axis="x", integer=True)
    axes.set_xlabel(axis_label + f" (the first {len(shown)} of {len(table):,})" * (len(table) > len(shown)))
