"""The report's sections on the answer key, on raters in a latent class model, and on cultures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ccttools.graph.capability import Capability
from ccttools.plots import Plots
from ccttools.plots.classes import ACCURACY_LABELS
from ccttools.plots.wording import format_probability
from ccttools.report.blocks import Block, Collapsible
from ccttools.report.images import Image
from ccttools.report.subjects import build_id_columns
from ccttools.report.tables import (
    Table,
    build_interval_column,
    build_number_column,
    build_ranked_column,
    build_text_column,
)
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.cultures import estimate_membership
from ccttools.utils.formatting import format_count

HIGH_PROBABILITY = 0.95


def build_answer_key_section(fit: PosteriorTables) -> Iterator[Block]:
    table = fit.consensus()
    non_majority_count = int((table["majority"].notna() & (table["majority"] != table["answer"])).sum())
    yield (
        "The answer is the one most likely to be true, with each rater weighed by how well they do on all items. "
        f"{(table['prob_answer'] >= HIGH_PROBABILITY).sum():,} of the {format_count(len(table), 'answer')} have a "
        f"chance of {HIGH_PROBABILITY:.0%} or more, and {non_majority_count:,} differ from the majority's. "
        "These chances assume that raters err independently. Where many share a mistake, they are too high."
    )
    yield build_key_table(table)
    yield Image.from_figure(Plots(fit).consensus(), "The chance of each answer being the true one")


def build_key_table(table: pd.DataFrame) -> Table:
    columns = [
        *build_id_columns(table),
        build_text_column("Answer", table["answer"]),
        build_ranked_column(
            "Chance that it is true", map(format_probability, table["prob_answer"]), table["prob_answer"]
        ),
        build_text_column("Majority", table["majority"]),
        build_number_column("Ratings", table["n_ratings"], 0),
    ]
    return Table("Answer key", columns)


def build_raters_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    table = fit.raters(ci_prob=ci_prob).drop(columns="caveat", errors="ignore")
    for name in ACCURACY_LABELS.keys() & set(table["parameter"]):
        rows, title = table[table["parameter"] == name], name.removeprefix("rater_").capitalize()
        rows = rows.sort_values("mean", ascending=False)
        yield (
            f"{title} is the {ACCURACY_LABELS[name][1].lower()}. It runs from {rows['mean'].min():.0%} to "
            f"{rows['mean'].max():.0%}. The answers above already allow for this."
        )
        columns = [
            build_number_column(title, rows["mean"]),
            build_interval_column(ci_prob, rows["lower"], rows["upper"]),
        ]
        yield Table(
            "Raters",
            [build_text_column("Rater", rows["rater"]), *columns, build_number_column("Ratings", rows["n_ratings"], 0)],
        )
        yield Image.from_figure(Plots(fit).raters(ci_prob=ci_prob), f"Each rater's {title.lower()} with its interval")
    if Capability.CONFUSION in fit.model.traits:
        yield Image.from_figure(Plots(fit).confusion(), "Which classes are mistaken for which")
    yield Collapsible("All rater parameters, for specialists", [Table.from_frame("Rater parameters", table, 2000)])


def build_cultures_section(fit: PosteriorTables) -> Iterator[Block]:
    if Capability.CULTURES not in fit.model.traits:
        return
    probabilities = estimate_membership(fit)
    modal_culture, max_probability = probabilities.argmax(1), probabilities.max(1)
    sizes = np.bincount(modal_culture, minlength=probabilities.shape[1])
    listing = ", ".join(f"culture {k} has {format_count(int(size), 'rater')}" for k, size in enumerate(sizes, 1))
    yield f"A culture is a group of raters who share one view of the right ratings: {listing}."
    if Capability.LOADINGS in fit.model.traits:
        yield "The scores in this report are means over the cultures, which count equally."
    order = np.lexsort((-max_probability, modal_culture))
    columns = [
        build_text_column("Rater", fit.design.get_levels("rater")[order]),
        build_text_column("Likeliest culture", modal_culture[order] + 1),
    ]
    yield Table(
        "Cultures",
        [
            *columns,
            build_ranked_column("Chance", map(format_probability, max_probability[order]), max_probability[order]),
        ],
    )
    yield Image.from_figure(Plots(fit).cultures(), "Each rater's chance of belonging to each culture")
