"""The report's section on the judges of a fit with reference raters."""

from collections.abc import Iterator

from ccttools.report.blocks import Block
from ccttools.report.tables import Table, build_interval_column, build_number_column, build_text_column
from ccttools.report.wording import describe_rater_shift
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.judges import ALL_JUDGES
from ccttools.utils.formatting import format_list


def build_judges_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    if fit.all_ratings is None:
        return
    table = fit.summarize_judges(ci_prob=ci_prob)
    has_constructs, is_panel = table["construct"].nunique() > 1, table["rater"] == ALL_JUDGES
    yield (
        f"The reference raters ({format_list(fit.ratings.labels['rater'], 12)}) define the scores. They rated "
        f"{len(fit.ratings.labels['subject']):,} of the {len(fit.all_ratings.labels['subject']):,} subjects. The other "
        "raters are judges, whose ratings predict what the reference raters would say. A judge counts only as far as "
        "the reference ratings bear them out. The sections on raters, agreement, items and checks are about the "
        "reference ratings."
    )
    for row in table[is_panel].itertuples():
        yield (
            f"For the {f'{row.construct} ' * has_constructs}score of one subject, all judges together are worth about "
            f"{row.worth:.1f} reference raters ({ci_prob:.0%} interval {row.worth_lower:.1f} to {row.worth_upper:.1f})."
        )
    yield (
        "Judges share errors, so together they can be worth less than their sum. The slope is the number of points "
        "that a judge adds for each point of the reference raters. The correlation is 1 for a perfect judge."
    )
    levels = table["points"][~is_panel].map(describe_rater_shift, na_action="ignore").reindex(table.index)
    columns = [
        build_text_column("Judge", table["rater"]),
        *[build_text_column("Construct", table["construct"])] * has_constructs,
        build_text_column("Beside the reference raters", levels),
        build_number_column("Slope", table["slope"]),
        build_number_column("Correlation", table["correlation"]),
        build_number_column("Worth, in reference raters", table["worth"]),
        build_interval_column(ci_prob, table["worth_lower"], table["worth_upper"]),
    ]
    yield Table("Judges", columns)
