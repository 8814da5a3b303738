"""Identifies the copied ratings of a design and the candidate authors of their originals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ccttools.data.copies import FormAgreement, compare_forms


@dataclass(frozen=True)
class Copies:
    """`original` is the row that each rating copies; for an independent rating it is the rating's own row.

    Each rater of a copied scoring unit (subject or visit) is a candidate author. `candidates` has a row per original
    rating and candidate, with the columns `row`, `rater`, `case` (the index among the copied scoring units) and
    `rank` (the candidate's index within the scoring unit).
    """

    agreement: FormAgreement
    is_copied: np.ndarray
    original: np.ndarray
    candidates: pd.DataFrame

    @classmethod
    def from_ratings(cls, scoring_unit: np.ndarray, item: np.ndarray, rater: np.ndarray, category: np.ndarray) -> Self:
        table = pd.DataFrame({"row": np.arange(scoring_unit.size), "case": scoring_unit, "item": item, "rater": rater})
        agreement = compare_forms(scoring_unit, item, rater, category)
        is_copied = agreement.is_identical[scoring_unit]
        copied = table[is_copied].assign(case=lambda rows: pd.factorize(rows["case"], sort=True)[0])
        # Originals come from the form with the most ratings, so that they share one halo.
        form_size = copied.groupby(["case", "rater"])["row"].transform("size")
        copied = copied.iloc[np.lexsort((copied["rater"], -form_size))]
        original = np.arange(scoring_unit.size)
        original[copied["row"]] = copied.groupby(["case", "item"])["row"].transform("first")
        raters = copied[["case", "rater"]].drop_duplicates()
        raters["rank"] = raters.groupby("case").cumcount()
        originals = copied.drop_duplicates(["case", "item"])[["row", "case"]]
        return cls(agreement, is_copied, original, originals.merge(raters, on="case"))

    @property
    def is_original(self) -> np.ndarray:
        return self.original == np.arange(self.original.size)

    @property
    def log_priors(self) -> np.ndarray:
        """The log probability that a candidate is the author, by copied scoring unit and rank."""
        rater_counts = self.candidates.groupby("case")["rank"].max().to_numpy()[:, None] + 1
        return np.where(np.arange(rater_counts.max()) < rater_counts, -np.log(rater_counts), -np.inf)

    def estimate_probabilities(self) -> np.ndarray:
        """Return, by scoring unit, the probability that a further form is a copy of the others."""
        is_identical, is_different = self.agreement.is_identical, self.agreement.is_different
        copied_count = max(is_identical.sum() - self.agreement.chance_count, 0)
        if_identical, if_unknown = copied_count / (1 + is_identical.sum() + np.array([0, is_different.sum()]))
        return np.select([is_identical, is_different], [if_identical, 0], if_unknown)
