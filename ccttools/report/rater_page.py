"""The feedback page for one rater."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ccttools.graph.capability import Capability
from ccttools.plots.feedback import plot_category_use, plot_rater_position
from ccttools.report.blocks import Block
from ccttools.report.images import Image
from ccttools.report.tables import Table, build_number_column, build_text_column
from ccttools.report.wording import ANCHORED_SHIFT_NOTE, compute_interval_signs, format_heading, format_point_difference
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.linkage import find_unit_components
from ccttools.tables.rater_feedback import (
    EXPECTED,
    RATING,
    SQUARE,
    compare_category_use,
    compare_ratings,
    rank_surprising_forms,
)
from ccttools.tables.rater_summary import FLAG_SEPARATOR, MIN_RATINGS
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_count

FORM_COUNT, MAX_ITEM_ROWS = 5, 20
ADVICE = {
    "higher": "You rate higher than an average rater. Go through some rated examples with other raters.",
    "lower": "You rate lower than an average rater. Go through some rated examples with other raters.",
    "middle": "Your ratings differ less from one another than is typical. Use the whole scale where it applies.",
    "ends": "Your ratings differ more from one another than is typical. Check what each end of the scale requires.",
    "noisy": "Your ratings are often further from the consensus than is typical. Read the rating instructions again.",
    "outliers": "A few of your ratings are very far from the consensus. They may be slips; see the second look below.",
    "predictable": "Your ratings are more predictable than is typical. Check that you judge each item separately.",
}


def build_rater_page(fit: PosteriorTables, rater: int, ci_prob: float) -> dict[str, list[Block]]:
    """Return the blocks of the page by section, for the rater with the index `rater`. They name no other rater."""
    if Capability.CULTURES in fit.model.traits:
        raise ModelError("A feedback page compares a rater with one consensus, but this fit has several cultures.")
    table = replace(fit, all_ratings=None).summarize_raters(ci_prob=ci_prob)
    row, comparison = table.iloc[rater], compare_ratings(fit, rater)
    return {
        "Summary": list(_summarize_findings(fit, row, rater)),
        "Level": list(_describe_level(fit, table, rater, ci_prob)),
        "Use of the scale": list(_describe_scale_use(fit, row, rater)),
        "Consistency": [
            f"Apart from rating high or low, your ratings are typically {row['noise']:.1f} points from what the other "
            f"ratings predict. For a typical rater of the same things, that would be about "
            f"{row['noise'] / np.sqrt(row['infit']):.1f} points."
        ],
        "Items": list(_compare_items(comparison)),
        "Worth a second look": list(_list_surprising_forms(comparison)),
    }


def _summarize_findings(fit: PosteriorTables, row: pd.Series, rater: int) -> Iterator[Block]:
    yield (
        f"This page rests on your {format_count(row['n_ratings'], 'rating')}. It compares them with the consensus of "
        "all raters, after allowing for what each was given to rate. The consensus can be wrong too."
    )
    if Capability.ANCHORED in fit.model.traits:
        yield ANCHORED_SHIFT_NOTE
    if row["flags"]:
        yield from (ADVICE[flag] for flag in row["flags"].split(FLAG_SEPARATOR))
    elif row["n_ratings"] >= MIN_RATINGS:
        yield "Nothing stands out: your ratings show no large and clear difference from those of the others."
    if row["n_ratings"] < MIN_RATINGS:
        yield "These are too few ratings to judge your consistency or your use of the scale."
    design = fit.design
    units = design.compute_index(design.scoring_unit)
    is_own = design.compute_index("rater") == rater
    if not np.isin(units[is_own], units[~is_own]).any():
        yield "Nobody else rated what you rated, so this comparison assumes that you were given typical subjects."
    elif find_unit_components(design).any():
        yield "Some raters rated nothing in common with your group, so a comparison with them is less certain."


def _describe_level(fit: PosteriorTables, table: pd.DataFrame, rater: int, ci_prob: float) -> Iterator[Block]:
    row = table.iloc[rater]
    if np.isnan(row["points"]):
        return
    is_clear = compute_interval_signs(table, bound_columns=("points_lower", "points_upper"))[rater]
    yield (
        f"Given the same things to rate, you would rate {format_point_difference(row['points'])} than an average "
        f"rater ({ci_prob:.0%} interval {row['points_lower']:+z.2f} to {row['points_upper']:+z.2f}). "
        + ("" if is_clear else "That may be chance. ")
        + "The results already allow for each rater's level."
    )
    figure = plot_rater_position(table, rater, ci_prob, fit.record.caveat)
    yield Image.from_figure(figure, "How much higher or lower you rate, among the other raters")


def _describe_scale_use(fit: PosteriorTables, row: pd.Series, rater: int) -> Iterator[Block]:
    if np.isfinite(row["scale_use"]):
        yield f"The spread of your ratings is {row['scale_use']:.0%} of what a typical rater's would be."
    if not fit.ratings.is_continuous:
        figure = plot_category_use(compare_category_use(fit, rater), fit.record.caveat)
        yield Image.from_figure(figure, "How often you and a typical rater give each rating")


def _compare_items(comparison: pd.DataFrame) -> Iterator[Block]:
    means = comparison.groupby("item", sort=False)[[RATING, EXPECTED]].mean()
    if not 1 < len(means) < len(comparison):
        return
    difference = (means[RATING] - means[EXPECTED]).sort_values(key=abs, ascending=False).head(MAX_ITEM_ROWS)
    yield "Your mean rating of each item, beside an average rater's for the same things. The largest gaps come first."
    columns = [
        build_text_column("Item", difference.index),
        build_number_column("You", means[RATING].loc[difference.index]),
        build_number_column("An average rater", means[EXPECTED].loc[difference.index]),
        build_number_column("Difference", difference),
    ]
    yield Table("Items", columns)


def _list_surprising_forms(comparison: pd.DataFrame) -> Iterator[Block]:
    forms = rank_surprising_forms(comparison).head(FORM_COUNT)
    yield (
        "Here your ratings are furthest from what an average rater would give, each shown by the one rating that "
        "stands out most. Every rater has such a list, and you may have seen something that the others missed."
    )
    ids = [*forms.columns.drop(["item", RATING, EXPECTED, SQUARE]), *["item"] * (comparison["item"].nunique() > 1)]
    columns = [
        *(build_text_column(format_heading(name), forms[name]) for name in ids),
        build_text_column("You", (f"{value:z.4g}" for value in forms[RATING]), "number"),
        build_number_column("An average rater", forms[EXPECTED], 1),
    ]
    yield Table("Most surprising forms", columns)
