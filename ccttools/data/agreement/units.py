"""The ratings of one item, arranged by unit: what several raters rate under the same conditions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ccttools.data.agreement.jackknife import Jackknife


@dataclass(frozen=True)
class RatedUnits:
    """`unit`, `rater`, `category` and `value` have an entry per rating, and the indices have no gaps.

    `value` is in scale points, and `points` holds that of each category. `rater` is None if raters are not identified.
    """

    unit: np.ndarray
    rater: np.ndarray | None
    category: np.ndarray
    value: np.ndarray
    points: np.ndarray
    jackknife: Jackknife

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of ratings of each unit."""
        return np.bincount(self.unit).astype(float)

    @cached_property
    def is_paired(self) -> np.ndarray:
        """Whether each unit has at least two ratings."""
        return self.sizes > 1

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of ratings by unit and category."""
        shape = (self.sizes.size, self.points.size)
        return np.bincount(self.unit * shape[1] + self.category, minlength=np.prod(shape)).reshape(shape).astype(float)

    @cached_property
    def standardized(self) -> np.ndarray:
        """`value` from 0 to 1, so that sums of squares neither overflow nor cancel."""
        return (self.value - self.value.min()) / (np.ptp(self.value) or 1.0)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's sum and sum of squares of `standardized`."""
        return np.bincount(self.unit, self.standardized), np.bincount(self.unit, self.standardized**2)


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the ratio, or NaN where `denominator` is not positive beyond rounding error."""
    return numerator / np.where(denominator > 1e-10, denominator, np.nan)
