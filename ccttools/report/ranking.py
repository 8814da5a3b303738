"""The report's section on the ranking of groups."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pandas as pd

from ccttools.data.cells import ensure_list
from ccttools.plots import Plots
from ccttools.plots.ranking import UNLINKED
from ccttools.plots.wording import format_probability
from ccttools.report.blocks import Block
from ccttools.report.images import Image
from ccttools.report.tables import (
    Table,
    build_interval_column,
    build_number_column,
    build_ranked_column,
    build_text_column,
)
from ccttools.report.wording import format_heading
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.grouping import list_modelled_columns
from ccttools.utils.errors import DataError, ModelError

MAX_DEFAULT_GROUPS = 30  # a column with more, such as the prompt, is ranked only on request


def build_ranking_section(fit: PosteriorTables, columns: str | Sequence[str] | None, ci_prob: float) -> Iterator[Block]:
    tables = {column: fit.rank_groups(column, ci_prob=ci_prob) for column in ensure_list(columns)}
    for column in list_modelled_columns(fit) if columns is None else ():
        with suppress(ModelError, DataError):  # the latest visits may all be in one group
            if (table := fit.rank_groups(column, ci_prob=ci_prob))["group"].nunique() <= MAX_DEFAULT_GROUPS:
                tables[column] = table
    if tables:
        yield (
            f"A group's mean is over the {'latest ' * fit.design.over_time}scores of its own subjects, so it does not "
            "say how new subjects would do. Rank 1 is the highest, whether high is good or bad. Where the ranges of "
            "ranks overlap, the ratings may not settle the order."
        )
    if tables and fit.all_ratings is not None:
        yield (
            "Means are those that the reference raters would give, and raw means are of their ratings alone. The "
            "effective subjects are the number that they would have to rate for a raw mean that is as precise."
        )
    for column, table in tables.items():
        if table["rests_on_prior"].any():
            yield f"Caution: {UNLINKED}."
        yield from (f"Caution: {note}." for note in set(table.get("note", [])))
        yield _build_ranking_table(column, table, ci_prob)
        figure = Plots(fit).draw_ranking(column, ci_prob=ci_prob)
        yield Image.from_figure(figure, f"The mean and the rank of each {column}, with their intervals")


def _build_ranking_table(column: str, table: pd.DataFrame, ci_prob: float) -> Table:
    ranges = [
        f"{lower} to {upper}" if lower < upper else str(lower)
        for lower, upper in zip(table["rank_lower"], table["rank_upper"], strict=True)
    ]
    columns = [
        build_text_column(format_heading(column), table["group"]),
        *[build_text_column("Construct", table["construct"])] * (table["construct"].nunique() > 1),
        build_number_column("Mean", table["mean"]),
        build_interval_column(ci_prob, table["lower"], table["upper"]),
        build_number_column("Rank", table["rank"], 0),
        build_ranked_column(f"{ci_prob:.0%} range of ranks", ranges, table["rank_lower"]),
        build_ranked_column("Chance of rank 1", map(format_probability, table["prob_best"]), table["prob_best"]),
        build_number_column("Raw mean", table["raw_mean"]),
        build_number_column("Subjects", table["n_subjects"], 0),
    ]
    if "effective_subjects" in table:
        columns.append(build_number_column("Rated by reference", table["n_reference_subjects"], 0))
        columns.append(build_number_column("Effective subjects", table["effective_subjects"], 0))
    return Table(f"Ranking by {column}", columns)
