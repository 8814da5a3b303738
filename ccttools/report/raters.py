"""The report's section on rater effects."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ccttools.plots import Plots
from ccttools.report.blocks import Block, Collapsible
from ccttools.report.images import Image
from ccttools.report.tables import (
    Column,
    Table,
    build_interval_column,
    build_number_column,
    build_ranked_column,
    build_text_column,
)
from ccttools.report.wording import compute_interval_signs, describe_rater_shift, label_signs
from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.formatting import format_count

# (column title, label for an interval below 1, label for one above 1, explanation) per parameter.
MULTIPLIERS = {
    "rater_competence": (
        "Consistency",
        "low",
        "high",
        "Consistency (competence) is how closely a rater follows the consensus, apart from rating high or low.",
    ),
    "rater_scale": (
        "Use of the scale",
        "ends",
        "middle",
        "Use of the scale is whether they go to its ends or keep to its middle.",
    ),
}
POINT_BOUNDS = "points_lower", "points_upper"


def build_raters_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    if not fit.ratings.has("rater"):
        return
    table, design = fit.raters(ci_prob=ci_prob), fit.design
    by_parameter = {name: rows for name, rows in table.groupby("parameter", sort=False) if "[" not in str(name)}
    shift = by_parameter.pop("rater_shift", None)
    order = np.arange(design.count_levels("rater")) if shift is None else np.argsort(-shift["points"].to_numpy())
    columns = [build_text_column("Rater", design.get_levels("rater")[order])]
    by_construct = table[table["parameter"].str.startswith("construct_shift[")]
    if shift is None:
        yield "The model does not estimate whether a rater rates high or low."
    else:
        shift = shift.iloc[order]
        yield "Over all constructs together: " * bool(len(by_construct)) + _summarize_shifts(shift)
        columns += _build_shift_columns(shift, ci_prob)
    if explanations := [MULTIPLIERS[name][-1] for name in MULTIPLIERS if name in by_parameter]:
        yield " ".join([*explanations, "A typical rater has 1, and a word marks a clear departure."])
    columns += [_build_effect_column(str(name), rows.iloc[order]) for name, rows in by_parameter.items()]
    yield Table("Raters", [*columns, build_number_column("Ratings", design.count_ratings(["rater"])[order], 0)])
    if len(by_construct):
        yield from _describe_construct_shifts(by_construct, ci_prob)
    if shift is not None:
        yield Image.from_figure(Plots(fit).raters(ci_prob=ci_prob), "How many points higher or lower each rater rates")
    yield from _describe_item_biases(table)
    if fit.ratings.has("subject"):
        pairs = Image.from_figure(Plots(fit).who_rated_whom(), "A mark for each rater and subject that met")
        yield Collapsible("Who rated whom", [pairs])


def _build_shift_columns(shift: pd.DataFrame, ci_prob: float) -> list[Column]:
    descriptions = map(describe_rater_shift, shift["points"])
    return build_difference_columns("Against an average rater", descriptions, shift, ci_prob)


def build_difference_columns(
    title: str, descriptions: Iterable[str], shift: pd.DataFrame, ci_prob: float
) -> list[Column]:
    """Return the columns for the `points` of `shift`: `descriptions`, the interval, and whether it excludes 0."""
    return [
        build_ranked_column(title, descriptions, shift["points"]),
        build_interval_column(ci_prob, *(shift[bound] for bound in POINT_BOUNDS)),
        build_text_column(
            "Clear?", label_signs(compute_interval_signs(shift, bound_columns=POINT_BOUNDS), "yes", "no", "yes")
        ),
    ]


def _describe_construct_shifts(shifts: pd.DataFrame, ci_prob: float) -> Iterator[Block]:
    signs = pd.Series(compute_interval_signs(shifts, bound_columns=POINT_BOUNDS), shifts["rater"]).groupby(level=0)
    opposed_count = int((signs.max() - signs.min() == 2).sum())
    yield (
        "A rater may rate one construct high and another low, as an optimist does with skills and risks. That is "
        f"clearly so for {opposed_count:,} of the {format_count(signs.ngroups, 'rater')}."
    )
    constructs = shifts["parameter"].str.removeprefix("construct_shift[").str.removesuffix("]")
    ids = [build_text_column("Rater", shifts["rater"]), build_text_column("Construct", constructs)]
    yield Table("Raters by construct", [*ids, *_build_shift_columns(shifts, ci_prob)])


def _summarize_shifts(shift: pd.DataFrame) -> str:
    rater_count_text, signs = (
        format_count(len(shift), "rater"),
        compute_interval_signs(shift, bound_columns=POINT_BOUNDS),
    )
    if not signs.any():
        return f"None of the {rater_count_text} clearly rates higher or lower than an average rater would."
    highest, lowest = shift.iloc[0], shift.iloc[-1]
    return (
        f"Given the same things to rate, {(signs > 0).sum():,} of the {rater_count_text} would clearly rate "
        f"higher than an average rater, and {(signs < 0).sum():,} lower. At the extremes, rater {highest['rater']} "
        f"{describe_rater_shift(highest['points'])}, and rater {lowest['rater']} "
        f"{describe_rater_shift(lowest['points'])}. The results above already allow for this. "
        "A difference is called clear when its interval leaves out zero."
    )


def _build_effect_column(name: str, rows: pd.DataFrame) -> Column:
    if name not in MULTIPLIERS:
        return build_number_column(name, rows["mean"])
    title, below, above, _ = MULTIPLIERS[name]
    words = label_signs(compute_interval_signs(rows, 1), f" ({below})", "", f" ({above})")
    return build_ranked_column(
        title, (f"{mean:.2f}{word}" for mean, word in zip(rows["mean"], words, strict=True)), rows["mean"]
    )


def _describe_item_biases(table: pd.DataFrame) -> Iterator[Block]:
    biases = table[table["parameter"].str.startswith("item_bias[")]
    credible_biases = biases[compute_interval_signs(biases) != 0].sort_values("mean", key=abs, ascending=False)
    if len(credible_biases):
        columns = [
            build_text_column("Rater", credible_biases["rater"]),
            build_text_column(
                "Item", credible_biases["parameter"].str.removeprefix("item_bias[").str.removesuffix("]")
            ),
            build_text_column(
                "Against their habit on other items",
                label_signs(compute_interval_signs(credible_biases), "rates it higher", "", "rates it lower"),
            ),
        ]
        note = (
            f"{len(credible_biases):,} of the {len(biases):,} pairs of a rater and an item stand out; "
            "the largest come first."
        )
        yield Collapsible("Raters who treat one item differently", [note, Table("Raters and items", columns)])
