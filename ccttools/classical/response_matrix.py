"""Ratings as a table of raters by questions. A question is an item, of one subject on one occasion."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.utils.errors import DataError

MIN_SIZE = 3  # raters, and questions
MAX_ENTRIES = 40_000_000
QUESTION_ROLES = ("subject", "occasion", "item")


@dataclass(frozen=True)
class ResponseMatrix:
    """The indices of the response matrix: each rating's `rater` and `question`; each question's `ids` and `item`."""

    rater: np.ndarray
    question: np.ndarray
    ids: pd.DataFrame
    item: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def from_ratings(cls, ratings: Ratings) -> "ResponseMatrix":
        codes, labels = ratings.codes, ratings.labels
        questions, question = np.unique(codes[list(QUESTION_ROLES)].to_numpy(), axis=0, return_inverse=True)
        n_raters, n_questions = len(labels["rater"]), len(questions)
        if min(n_raters, n_questions) < MIN_SIZE:
            raise DataError(
                f"Consensus analysis needs {MIN_SIZE} raters (named in rater=) and {MIN_SIZE} items or subjects; "
                f"these ratings have {n_raters} and {n_questions}."
            )
        if n_raters * max(n_raters, n_questions) > MAX_ENTRIES:
            raise DataError(
                f"A table of {n_raters:,} raters by {n_questions:,} questions is too large for classical consensus "
                "analysis, which compares every pair of raters. Take fewer with ratings.take(), or use cct.fit."
            )
        columns = dict(zip(QUESTION_ROLES, questions.T, strict=True))
        ids = {role: labels[role][code] for role, code in columns.items() if role == "item" or ratings.has(role)}
        return cls(codes["rater"].to_numpy(), question, pd.DataFrame(ids), columns["item"], (n_raters, n_questions))

    def arrange_values(self, values: np.ndarray, aggregation: str) -> np.ndarray:
        """Arrange `values` as raters by questions, NaN if missing. `aggregation` of repeats is "first" or "mean"."""
        answers = (
            pd.Series(values).groupby(np.ravel_multi_index((self.rater, self.question), self.shape)).agg(aggregation)
        )
        table = np.full(self.shape, np.nan)
        table.flat[answers.index] = answers
        return table
