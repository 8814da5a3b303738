"""The report's section on the checks, with the plot and table of each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ccttools.checks.result import WORST_FIRST
from ccttools.report.blocks import Block, Finding
from ccttools.report.images import Image
from ccttools.report.tables import Table
from ccttools.report.wording import format_heading

if TYPE_CHECKING:
    from ccttools.checks import Checks

MAX_ROWS = 200


def build_checks_section(results: "Checks") -> Iterator[Block]:
    yield (
        "Most checks let the model invent ratings for the same subjects, items and raters, and ask whether the real "
        "ratings look like the invented ones. A failed check means that the model misses something; its message "
        "says what, and what an analyst could change."
    )
    for check in sorted(results, key=lambda check: WORST_FIRST.index(check.status)):
        title, evidence = format_heading(check.name), list[Block]()
        if check.status != "skipped":
            evidence.append(Image.from_figure(check.plot(), f"{title}: the plot of this check"))
            if len(check.table):
                evidence.append(Table.from_frame(title, check.table, MAX_ROWS))
        yield Finding(check.status, title, check.message, evidence)
