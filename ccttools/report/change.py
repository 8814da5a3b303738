"""The report's section on change over time, and the page for one subject."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.plots import Plots
from ccttools.plots.subjects import resolve_subject_label
from ccttools.plots.wording import format_probability
from ccttools.report.blocks import Block
from ccttools.report.classes import build_key_table
from ccttools.report.images import Image
from ccttools.report.subjects import build_consensus_table, build_score_table, describe_coding
from ccttools.report.tables import (
    Table,
    build_interval_column,
    build_number_column,
    build_ranked_column,
    build_text_column,
)
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.change import has_change, summarize_latest_change
from ccttools.utils.formatting import format_count

CHANGE_EXPLANATION = (
    "A change is in scale points. It comes from the subject's own ratings, and allows for who did the rating. The "
    "pooled estimate beside it leans toward the change of similar subjects, as the scores do; it is closer on "
    "average, but hides those who move against the group. Where the two disagree, read the forms before you decide."
)
MIN_LISTED_PROBABILITY, MAX_LISTED_ROWS = 0.8, 30


def build_change_section(fit: PosteriorTables, cutoff: float | None, ci_prob: float) -> Iterator[Block]:
    if not has_change(fit):
        return
    table = fit.change(ci_prob=ci_prob)
    yield CHANGE_EXPLANATION
    disagree = table.groupby("subject")["disagrees"].any()
    yield f"They disagree for {disagree.sum():,} of {len(disagree):,} subjects."
    yield from _list_probable_changes(fit, ci_prob)
    yield from _build_change_table(table, "Change from the first visit to the last", ci_prob)
    yield Image.from_figure(Plots(fit).trajectories(cutoff=cutoff, ci_prob=ci_prob), "Every subject's score over time")


def build_subject_page(
    fit: PosteriorTables, subject: Any, cutoff: float | None, ci_prob: float
) -> dict[str, list[Block]]:
    """Return the blocks of one subject's page by section. They identify no other subject and no rater."""
    label = resolve_subject_label(fit, subject)

    def select_subject(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["subject"] == label].drop(columns=["subject", "piece"], errors="ignore")

    parts: dict[str, list[Block]] = {"Scores": [], "Change": []}
    if "score" in fit.idata["posterior"]:
        scores = select_subject(fit.scores(cutoff, ci_prob=ci_prob))
        parts["Scores"] += [
            "A score is the rating that an average rater would be expected to give, averaged over the items. The "
            f"real value lies within the interval shown with a chance of {ci_prob:.0%}. With few ratings, a score "
            "leans toward those of similar subjects."
            + "".join(f" Caution: {text}." for text in set(scores.get("caveat", []))),
            *describe_coding(fit),
            _add_dates(fit, build_score_table(fit, scores, cutoff, ci_prob), scores, label),
        ]
    if has_change(fit) and len(changed := select_subject(fit.change(ci_prob=ci_prob))):
        figure = Plots(fit).trajectories([label], cutoff=cutoff, ci_prob=ci_prob)
        latest = select_subject(summarize_latest_change(fit, ci_prob))
        parts["Change"] += [
            CHANGE_EXPLANATION,
            *_build_change_table(latest, "Change since the previous visit", ci_prob),
        ]
        if changed["start"].iloc[0] != latest["start"].iloc[0]:
            parts["Change"] += _build_change_table(changed, "Change since the first visit", ci_prob)
        parts["Change"].append(Image.from_figure(figure, "The scores over time"))
    items = select_subject(fit.consensus(ci_prob=ci_prob))
    if "occasion" in items:
        items = items[items["occasion"] == items["occasion"].iloc[-1]]
    return parts | {
        "Items": [build_consensus_table(fit, items, ci_prob) if "lower" in items else build_key_table(items)]
    }


def _list_probable_changes(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    """List probable increases and decreases, the shorter list first. The data do not specify which is worse."""
    table = summarize_latest_change(fit, ci_prob)
    listings = []
    for verb, high_is, probability in (
        ("rose", "bad", table["prob_greater"]),
        ("fell", "good", 1 - table["prob_greater"]),
    ):
        ranking = table.assign(probability=probability, size=table["points"].abs())
        rows = ranking[probability >= MIN_LISTED_PROBABILITY].sort_values(["probability", "size"], ascending=False)
        listings.append((rows, verb, high_is))
    for rows, verb, high_is in sorted(listings, key=lambda listing: len(listing[0])):
        yield (
            f"Where a high rating is {high_is}, those who {verb} got worse. Since their previous visit, "
            f"{format_count(rows['subject'].nunique(), 'subject')} {verb} with a chance of "
            f"{MIN_LISTED_PROBABILITY:.0%} or more."
        )
        if len(rows):
            title = f"Most probably got worse, if high is {high_is}" + f" (the first {MAX_LISTED_ROWS})" * (
                len(rows) > MAX_LISTED_ROWS
            )
            yield from _build_change_table(rows.head(MAX_LISTED_ROWS), title, ci_prob)


def _add_dates(fit: PosteriorTables, table: Table, scores: pd.DataFrame, subject: Any) -> Table:
    """Add each visit's date after its occasion, where the ratings name both."""
    design = fit.design
    if not (fit.ratings.has("time") and design.choices.get("times are dates")):
        return table
    visits = design.build_label_table("visit").assign(
        date=pd.to_datetime(design.visit_times, unit="D").strftime("%Y-%m-%d")
    )
    column = build_text_column(
        "Date", scores.merge(visits[visits["subject"] == subject], how="left", on="occasion")["date"]
    )
    if column.cells == table.columns[0].cells:
        return table
    return replace(table, columns=[table.columns[0], column, *table.columns[1:]])


def _build_change_table(table: pd.DataFrame, title: str, ci_prob: float) -> Iterator[Block]:
    notes = np.where(table["disagrees"], "pooled estimate disagrees; ", "") + np.where(
        table["rests_on_prior"], "unlinked", ""
    )
    columns = [
        *([build_text_column("Subject", table["subject"])] if "subject" in table else []),
        *([build_text_column("Construct", table["construct"])] if table["construct"].nunique() > 1 else []),
        build_text_column("From", table["start"]),
        build_text_column("To", table["end"]),
        build_number_column("Change", table["points"]),
        build_interval_column(ci_prob, table["points_lower"], table["points_upper"]),
        build_ranked_column("Chance of a rise", map(format_probability, table["prob_greater"]), table["prob_greater"]),
        build_number_column("Pooled estimate", table["pooled_points"]),
        build_number_column("Raw change", table["raw_change"]),
        build_text_column("Note", [note.removesuffix("; ") for note in notes.tolist()]),
    ]
    yield f"{title}:"
    yield Table(title, columns)
    if table["rests_on_prior"].any():
        yield (
            "Where no rater links the two occasions, the change assumes that their raters are alike, which these "
            "ratings cannot confirm. Those rows are marked as unlinked."
        )
