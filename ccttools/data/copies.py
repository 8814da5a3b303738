"""Detection of forms that were copied between raters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ccttools.data.reading import RatingsParts
from ccttools.data.roles import list_further_facets
from ccttools.utils.formatting import format_count, format_quoted

MIN_UNIT_COUNT = 10  # scoring units with identical forms, and also with clearly different forms
MIN_EXCESS = 4  # ratio of units with identical forms to the number expected from independent raters


@dataclass(frozen=True)
class FormAgreement:
    """Per scoring unit, whether all raters' forms are identical or differ. Without overlap, both are false.

    `chance_count` estimates the number of units with identical forms under independent raters.
    """

    is_identical: np.ndarray
    is_different: np.ndarray
    chance_count: float
    shows_copies: bool


def compare_forms(unit: np.ndarray, item: np.ndarray, rater: np.ndarray, value: np.ndarray) -> FormAgreement:
    """Compare the forms of each scoring unit. All arguments have an entry per rating, and `unit` is 0-based.

    Independent raters who often agree on every item also often differ in one rating. The counts of units with one and
    two mismatches are therefore extrapolated geometrically to zero, which overstates a binomial count about twofold.
    """
    unit_count, item_count = unit.max(initial=-1) + 1, item.max(initial=0) + 1
    table = pd.DataFrame({"cell": unit.astype(np.int64) * item_count + item, "rater": rater, "value": value})
    cells = table.value_counts(["cell", "value"], sort=False).groupby("cell").agg(["sum", "max"])
    cells = cells[table.groupby("cell")["rater"].nunique() > 1]
    overlap = np.bincount(cells.index // item_count, minlength=unit_count)
    mismatches = np.bincount(cells.index // item_count, cells["sum"] - cells["max"], unit_count)
    is_comparable = overlap > 1
    is_identical = is_comparable & (mismatches == 0)
    one_mismatch, two_mismatches = (1 + np.sum(is_comparable & (mismatches == count)) for count in (1, 2))
    chance_count = one_mismatch * max(one_mismatch / two_mismatches, 0.5)
    # Constant forms, such as those of a subject without symptoms, are no evidence of copying.
    is_varied = table["value"].groupby(unit).nunique().reindex(range(unit_count)).to_numpy() > 1
    shows_copies = np.sum(mismatches > 1) >= MIN_UNIT_COUNT and (
        np.sum(is_identical & is_varied) >= max(MIN_UNIT_COUNT, MIN_EXCESS * chance_count)
    )
    return FormAgreement(is_identical, mismatches > 0, float(chance_count), bool(shows_copies))


def iter_copy_notes(parts: RatingsParts) -> Iterator[str]:
    subject, item, rater = (parts.facets[name].codes for name in ("subject", "item", "rater"))
    unit = subject
    for facet in (parts.facets[name] for name in ("occasion", *list_further_facets(parts.facets))):
        unit = pd.factorize(unit.astype(np.int64) * len(facet.labels) + facet.codes)[0]
    agreement = compare_forms(unit, item, rater, parts.category)
    if agreement.shows_copies:
        subjects = parts.facets["subject"].labels[np.unique(subject[agreement.is_identical[unit]])]
        yield (
            f"All raters give the very same form for {format_count(len(subjects), 'subject')}, such as "
            f"{format_quoted(subjects[:3])}, far more often than they nearly do. Such forms look copied, and as "
            "independent ratings they would make raters seem too reliable and intervals too narrow."
        )
