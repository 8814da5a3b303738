"""The report's section on further facets, such as tasks."""

from collections.abc import Iterator

from ccttools.report.blocks import Block
from ccttools.report.raters import POINT_BOUNDS, build_difference_columns
from ccttools.report.tables import Table, build_number_column, build_text_column
from ccttools.report.wording import compute_interval_signs, format_heading, format_point_difference
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.facets import list_facets_with_effects


def build_facets_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    for name in list_facets_with_effects(fit):
        table = fit.summarize_facet(name, ci_prob=ci_prob).sort_values("points", ascending=False)
        signs = compute_interval_signs(table, bound_columns=POINT_BOUNDS)
        yield (
            f"For the same subject and rater, ratings are clearly higher than average at {(signs > 0).sum():,} of the "
            f"{len(table):,} levels of {name}, and clearly lower at {(signs < 0).sum():,}. The results above refer to "
            f"the average {name}."
        )
        differences = map(format_point_difference, table["points"])
        columns = [
            build_text_column(format_heading(name), table[name]),
            *build_difference_columns(f"Against the average {name}", differences, table, ci_prob),
            build_number_column("Ratings", table["n_ratings"], 0),
        ]
        yield Table(f"Levels of {name}", columns)
