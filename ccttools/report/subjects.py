"""The report's section on scores, or on the consensus for a model without scores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ccttools.data.decoding import compute_point_range, reflect_points
from ccttools.plots import Plots
from ccttools.plots.wording import format_probability
from ccttools.report.blocks import Block, Collapsible
from ccttools.report.images import Image
from ccttools.report.tables import (
    Column,
    Table,
    build_bar_column,
    build_interval_column,
    build_number_column,
    build_ranked_column,
    build_text_column,
)
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.points import find_reflected_items
from ccttools.utils.formatting import format_count, format_list

SOURCES = {
    "subjects": "real differences between subjects",
    "items": "real differences between items",
    "raters": "the raters' habits",
    "halo": "a rater's personal impression of a subject (halo)",
    "noise": "chance",
}


def build_scores_section(fit: PosteriorTables, cutoff: float | None, ci_prob: float) -> Iterator[Block]:
    table = fit.scores(cutoff, ci_prob=ci_prob)
    has_multiple_constructs, has_raters = table["construct"].nunique() > 1, fit.ratings.has("rater")
    if not fit.design.over_time:
        table = table.iloc[np.lexsort((-table["points"], table["n_raters"] == 0, table["construct"].factorize()[0]))]
    rater = "rater" if fit.all_ratings is None else "reference rater"
    rating_phrase = f"an average {rater} would give a subject" if has_raters else "a subject is expected to have"
    items_phrase = "the items that measure one quality (a construct)" if has_multiple_constructs else "the items"
    yield (
        f"A score is the rating that {rating_phrase}, averaged over {items_phrase}. "
        + ("Unlike the raw mean of the ratings, it allows for who happened to do the rating. " if has_raters else "")
        + f"The real value lies within the interval shown with a chance of {ci_prob:.0%}. Where two intervals "
        "overlap much, the ratings do not settle who is higher."
    )
    yield from describe_coding(fit)
    if fit.all_ratings is not None:
        yield "Raw means are those of the reference raters. A score without one is predicted from the judges."
    if "score_effect" in fit.idata["posterior"]:
        yield "A score also leans toward those of similar subjects (see Effects), the more so with few ratings."
    if groups := getattr(fit.model.truth, "groups", ()):
        yield f"A score also leans toward those of the same {' and the same '.join(groups)}."
    if "piece" in table:
        yield (
            f"The subjects fall into {table['piece'].nunique():,} groups that share no rater. A comparison across "
            "groups assumes that their raters are alike, which these ratings cannot confirm."
        )
    if "unrated" in table:
        yield (
            f"All ratings are missing for {format_count(len(fit.ratings.unrated_subjects), 'subject')}. "
            "The rows marked "
            '"no ratings" show the estimate for the population, which is no assessment of that subject.'
        )
    yield build_score_table(fit, table, cutoff, ci_prob)
    yield Image.from_figure(
        Plots(fit).scores(cutoff=cutoff, ci_prob=ci_prob), "Ranked scores with their intervals and raw means"
    )
    yield from _describe_variance_sources(fit, ci_prob)


def build_consensus_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    table = fit.consensus(ci_prob=ci_prob)
    yield (
        "The consensus is the rating that an average rater is expected to give, after allowing for each rater's "
        f"habits. The real value lies within the interval shown with a chance of {ci_prob:.0%}."
    )
    yield from describe_coding(fit)
    yield build_consensus_table(fit, table, ci_prob)
    yield Image.from_figure(
        Plots(fit).consensus(ci_prob=ci_prob), "The ranked consensus with its intervals and raw means"
    )
    yield from _describe_variance_sources(fit, ci_prob)


def build_id_columns(table: pd.DataFrame) -> list[Column]:
    return [
        build_text_column(role.capitalize(), table[role])
        for role in ("culture", "subject", "occasion", "item")
        if role in table
    ]


def build_score_table(fit: PosteriorTables, table: pd.DataFrame, cutoff: float | None, ci_prob: float) -> Table:
    lower, points, upper = table["points_lower"], table["points"], table["points_upper"]
    columns = build_id_columns(table)
    if table["construct"].nunique() > 1:
        columns.append(build_text_column("Construct", table["construct"]))
    columns += [
        build_number_column("Score", points),
        build_interval_column(ci_prob, lower, upper),
        build_bar_column(lower, points, upper, *compute_point_range(fit.ratings)),
    ]
    columns.append(build_number_column("Raw mean", table["raw_mean"]))
    if fit.ratings.has("rater"):
        columns.append(build_number_column("Raters", table["n_raters"], 0))
    if "unrated" in table and table["unrated"].any():
        columns.append(build_text_column("Note", np.where(table["unrated"], "no ratings", "")))
    if "piece" in table:
        columns.append(build_text_column("Group", table["piece"], "number"))
    if cutoff is not None:
        columns.append(
            build_ranked_column(
                f"Chance above {cutoff:g}", map(format_probability, table["prob_above"]), table["prob_above"]
            )
        )
    return Table("Scores in scale points", columns)


def build_consensus_table(fit: PosteriorTables, table: pd.DataFrame, ci_prob: float) -> Table:
    lower, mean, upper = table["lower"], table["mean"], table["upper"]
    columns = build_id_columns(table)
    columns += [
        build_number_column("Consensus", mean),
        build_interval_column(ci_prob, lower, upper),
        build_bar_column(lower, mean, upper, *compute_point_range(fit.ratings)),
    ]
    if not fit.ratings.is_continuous:
        columns.append(build_text_column("Likeliest rating", table["answer"]))
    columns += [
        build_number_column("Raw mean", table["raw_mean"]),
        build_number_column("Ratings", table["n_ratings"], 0),
    ]
    is_reflected, item = find_reflected_items(fit), fit.design.get_levels("item").get_indexer(table["item"])
    if is_reflected.any():
        counted_values = reflect_points(fit.ratings, item, mean.to_numpy())
        notes = [f"reversed: counts as {value:.2f}" for value in counted_values]
        columns.append(build_text_column("In the score", np.where(is_reflected[item], notes, "")))
    return Table("Consensus in scale points", columns)


def describe_coding(fit: PosteriorTables) -> Iterator[Block]:
    """Explain each way in which scale points differ from the ratings in the user's file."""
    # Labels such as "0 - Never" count as their own numbers.
    scales = zip(fit.ratings.categories.values(), fit.ratings.points, strict=True)
    if text_scales := [
        s for s, points in scales if isinstance(s[0], str) and (points[: len(s)] == range(1, len(s) + 1)).all()
    ]:
        values = [f"{category} is {points}" for points, category in enumerate(text_scales[0], 1)]
        yield f"Ratings in words count as points by their order: {format_list(values, 11)}."
    if len(items := fit.design.get_levels("item")[find_reflected_items(fit)]):
        yield (
            f"Reversed items: {format_list(items, 12)}. A high rating on a reversed item lowers the score. Scores and "
            "their raw means count such a rating from the other end of the scale, "
            "but each item's own figures are as rated."
        )


def _describe_variance_sources(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    table = fit.reliability(ci_prob=ci_prob).drop(columns="caveat", errors="ignore")
    proportions = table[table["quantity"] == "variance_share"]
    parts = [
        f"{proportion:.0%} from {SOURCES.get(source, source)}"
        for source, proportion in zip(proportions["of"], proportions["mean"], strict=True)
    ]
    if proportions["mean"].notna().all():
        yield f"Why single ratings differ: {', '.join(parts[:-1])}, and {parts[-1]}."
    table["quantity"] = table["quantity"].str.replace("_", " ")
    yield Collapsible("Reliability and agreement", [Table.from_frame("Reliability and agreement", table)])
