"""The result of a classical consensus analysis, and the consensus rule."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ccttools.utils.formatting import PreformattedRepr, format_count, format_quoted

MIN_RATIO, MIN_MEAN_COMPETENCE = 3, 0.5
MIN_RATERS_FOR_RATIO = 4  # one factor fits any three raters
TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class ClassicalConsensus(PreformattedRepr):
    """The result of `classical_consensus`: point estimates of competences and an answer key.

    Attributes
    ----------
    method : str
        "covariance", "match" or "informal".
    notes : tuple of str
        Diagnostic notes, such as the raters who were excluded.
    """

    _wraps_lines = True

    method: str
    notes: tuple[str, ...]
    _raters: pd.DataFrame
    _key: pd.DataFrame
    _agreement: pd.DataFrame

    def raters(self) -> pd.DataFrame:
        """Return each rater's factor loadings.

        Returns
        -------
        pandas.DataFrame
            A row per rater, with `competence`, `second_factor`, which separates any rater clusters, and `n_ratings`.

        Examples
        --------
        >>> result.raters().sort_values("competence")
        """
        return self._raters.copy()

    def consensus(self) -> pd.DataFrame:
        """Return the answer key.

        Returns
        -------
        pandas.DataFrame
            A row per question, with `answer` (missing for a tie) and `prob_answer`, or `mean` for the informal method.

        Examples
        --------
        >>> result.consensus()
        """
        return self._key.copy()

    def agreement(self) -> pd.DataFrame:
        """Return the agreement matrix that was factored.

        Returns
        -------
        pandas.DataFrame
            Raters by raters, with NaN on the diagonal and for pairs that cannot be compared.

        Examples
        --------
        >>> result.agreement()
        """
        return self._agreement.copy()

    @property
    def eigenvalues(self) -> tuple[float, float]:
        """The sums of squared loadings on the first two factors."""
        first, second = (self._raters[["competence", "second_factor"]] ** 2).sum()
        return float(first), float(second)

    @property
    def ratio(self) -> float:
        """The first eigenvalue divided by the second; NaN with fewer than 4 competences or no agreement."""
        first, second = self.eigenvalues
        if self._raters["competence"].count() < MIN_RATERS_FOR_RATIO or first < TOLERANCE:
            return np.nan
        return first / second if second > TOLERANCE else np.inf

    @property
    def mean_competence(self) -> float:
        """The mean over the raters who have a competence."""
        return float(self._raters["competence"].mean())

    @property
    def problems(self) -> list[str]:
        """The parts of the consensus rule that are not met."""
        negative = self._raters.loc[self._raters["competence"] < -TOLERANCE, "rater"].tolist()
        violations = {
            f"the eigenvalue ratio needs {MIN_RATERS_FOR_RATIO} raters with some agreement": np.isnan(self.ratio),
            f"the eigenvalue ratio is not above {MIN_RATIO}": self.ratio <= MIN_RATIO,
            f"mean competence is not above {MIN_MEAN_COMPETENCE}": self.mean_competence <= MIN_MEAN_COMPETENCE,
            f"competence is negative for {format_quoted(negative)}": bool(negative),
        }
        return [text for text, applies in violations.items() if applies]

    @property
    def has_consensus(self) -> bool:
        """The usual rule: a ratio above 3, mean competence above 0.5, and no negative competence."""
        return not self.problems

    def __repr__(self) -> str:
        first, second = self.eigenvalues
        competence = self._raters["competence"]
        status = "is met" if self.has_consensus else f"is not met: {'; '.join(self.problems)}"
        lines = [
            f"Classical consensus analysis by the {self.method} method: "
            f"{format_count(len(competence), 'rater')}, {format_count(len(self._key), 'question')}",
            f"Eigenvalues {first:.3f} and {second:.3f}, ratio {self.ratio:.2f}",
            f"Competence {self.mean_competence:.2f} on average, from {competence.min():.2f} to {competence.max():.2f}",
            f"The consensus rule {status}.",
        ]
        return "\n".join([*lines, *(f"- {note}" for note in self.notes)])
