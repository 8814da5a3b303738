"""The report's sections on decisions at cut-offs, and on the Wright map."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from ccttools.graph.capability import Capability
from ccttools.plots import Plots
from ccttools.plots.wording import format_probability
from ccttools.report.blocks import Block
from ccttools.report.images import Image
from ccttools.report.subjects import build_id_columns
from ccttools.report.tables import Column, Table, build_number_column, build_ranked_column, build_text_column
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.classification import Cutoffs, normalize_cutoffs
from ccttools.tables.scored import has_scores
from ccttools.tables.unrated import drop_unrated
from ccttools.utils.errors import ModelError

DOUBTFUL_PROBABILITY = 0.8


def build_decisions_section(
    fit: PosteriorTables, cutoffs: Cutoffs | None, labels: Sequence[Any] | None, ci_prob: float
) -> Iterator[Block]:
    if cutoffs is None:
        if labels is not None:
            raise ModelError("labels= names the levels between cutoffs, so it requires cutoffs=.")
        return
    values = normalize_cutoffs(cutoffs, fit.ratings).tolist()
    ranges = [f"below {values[0]:g}", *(f"{a:g} to {b:g}" for a, b in pairwise(values)), f"{values[-1]:g} or more"]
    levels = drop_unrated(fit.classify_subjects(values, ranges if labels is None else labels)).sort_values(
        "probability", kind="stable"
    )
    yield (
        f"A subject is placed at or above a cut-off if their {'latest ' * fit.design.over_time}score more probably "
        "than not reaches it. Accuracy is the expected share of right decisions. The wrong ones are expected counts, "
        f"with their {ci_prob:.0%} intervals; nobody knows which subjects they are."
    )
    yield _build_accuracy_table(fit.summarize_classification(values, ci_prob=ci_prob))
    doubtful_count = int((levels["probability"] < DOUBTFUL_PROBABILITY).sum())
    yield (
        f"For {doubtful_count:,} of the {len(levels):,} scores, the likeliest level has a chance under "
        f"{DOUBTFUL_PROBABILITY:.0%}. The least certain come first, and would gain most from another rating."
    )
    columns = [
        *build_id_columns(levels),
        *_build_construct_columns(levels),
        build_number_column("Score", levels["points"]),
        build_text_column("Likeliest level", levels["level"]),
        build_ranked_column("Chance of it", map(format_probability, levels["probability"]), levels["probability"]),
    ]
    yield Table("Levels", columns)


def build_wright_map_section(fit: PosteriorTables, cutoffs: Cutoffs | None) -> Iterator[Block]:
    """Show the map for a model of the Rasch family, or where there are cut-offs to mark."""
    is_requested = cutoffs is not None or Capability.UNORDERED_THRESHOLDS in fit.model.traits
    if not (is_requested and has_scores(fit) and fit.model.thresholds is not None):
        return
    yield (
        "The map puts subjects, items and raters on one scale. A subject further up gets higher ratings, and an item "
        "or rater further up gives lower ones. Subjects are told apart best where the expected rating changes."
    )
    for construct in fit.idata["posterior"].indexes["construct"]:
        yield Image.from_figure(
            Plots(fit).draw_wright_map(construct, cutoffs=cutoffs), f"The Wright map of {construct}"
        )


def _build_construct_columns(table: pd.DataFrame) -> list[Column]:
    return [build_text_column("Construct", table["construct"])] * (table["construct"].nunique() > 1)


def _build_accuracy_table(table: pd.DataFrame) -> Table:
    def build_error_column(title: str, name: str) -> Column:
        rows = table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
        return build_ranked_column(
            title, (f"{n:,.1f} ({low:,.0f} to {high:,.0f})" for n, low, high in rows), table[name]
        )

    columns = [
        build_text_column("Cut-off", (f"{cutoff:g}" for cutoff in table["cutoff"])),
        *_build_construct_columns(table),
        build_number_column("At or above", table["n_passed"], 0),
        build_number_column("Below", table["n_subjects"] - table["n_passed"], 0),
        build_ranked_column("Accuracy", map(format_probability, table["accuracy"]), table["accuracy"]),
        build_error_column("Wrongly above", "false_passes"),
        build_error_column("Wrongly below", "false_fails"),
    ]
    return Table("Accuracy of the decisions", columns)
