"""The report's section on raters who may need training."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ccttools.graph.capability import Capability
from ccttools.report.blocks import Block, Collapsible
from ccttools.report.tables import Table, build_number_column, build_text_column
from ccttools.report.wording import ANCHORED_SHIFT_NOTE
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.rater_summary import FLAG_SEPARATOR
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_count

FLAG_PHRASES = {
    "higher": "rates higher",
    "lower": "rates lower",
    "middle": "uses little of the scale",
    "ends": "favours the ends of the scale",
    "noisy": "is often far from the consensus",
    "outliers": "has a few very surprising ratings",
    "predictable": "is unusually predictable",
}
COLUMN_TITLES = {
    "mean": "Measure",
    "sd": "SD",
    "raw_mean": "Raw mean",
    "fair_average": "Fair average",
    "scale_use": "Scale use",
    "noise": "Noise",
    "infit": "Infit",
    "outfit": "Outfit",
}


def build_training_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    try:
        table = replace(fit, all_ratings=None).summarize_raters(ci_prob=ci_prob)
    except ModelError:  # the fit has no raters to compare, or no predictive distribution
        return
    flagged = table[table["flags"] != ""]
    rater_count = format_count(len(table), "rater")
    if len(flagged):
        yield (
            f"A large and clear difference from the others shows for {len(flagged):,} of the {rater_count}. They may "
            "gain from training. Among many raters, a few are listed by chance."
        )
        findings = ["; ".join(map(FLAG_PHRASES.__getitem__, flags.split(FLAG_SEPARATOR))) for flags in flagged["flags"]]
        yield Table(
            "Raters who stand out",
            [build_text_column("Rater", flagged["rater"]), build_text_column("Finding", findings)],
        )
    else:
        yield f"None of the {rater_count} shows a large and clear difference from the others."
    if Capability.ANCHORED in fit.model.traits:
        yield ANCHORED_SHIFT_NOTE
    explanation = (
        "A higher measure gives lower ratings. The fair average is the rating that the rater would give the average "
        "subject. Noise is in scale points. Scale use, infit and outfit are 1 for a typical rater, and predict each "
        "rating from all the others."
    )
    if np.isfinite(separation := table["separation"].iloc[0]):
        explanation += f" The raters' separation is {separation:.1f}: their true spread, in standard errors."
    columns = [
        build_number_column(title, table[name]) for name, title in COLUMN_TITLES.items() if table[name].notna().any()
    ]
    statistics = Table("Rater statistics", [build_text_column("Rater", table["rater"]), *columns])
    yield Collapsible("Fair averages, infit and outfit", [explanation, statistics])
