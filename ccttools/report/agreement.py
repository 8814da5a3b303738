"""The report's section on the agreement between the raw ratings."""

from collections.abc import Iterator

from ccttools.report.blocks import Block, Collapsible
from ccttools.report.tables import Table
from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.errors import DataError


def build_agreement_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    try:
        table = fit.ratings.compute_agreement(ci_prob=ci_prob)
    except DataError:  # nothing was rated twice
        return
    alpha = table.loc[table["statistic"].str.startswith("krippendorff_alpha"), ["item", "value"]]
    values = alpha.drop_duplicates("item")["value"].dropna()
    if len(values):
        low, high = f"{values.min():z.2f}", f"{values.max():z.2f}"
        size = f"is {low}" if low == high else f"runs from {low} to {high} over the items"
        yield (
            f"Krippendorff's alpha {size}. It is 1 if the raters always agree, and 0 if they agree no more than by "
            "chance. It describes the raw ratings, and does not use the model."
        )
    statistics = Table.from_frame(
        "Agreement statistics", table.assign(statistic=table["statistic"].str.replace("_", " "))
    )
    yield Collapsible(f"Alpha, kappa and other statistics, with {ci_prob:.0%} confidence intervals", [statistics])
