"""Aggregation over groups of ratings, whose cost depends on the number of ratings and not of possible groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ccttools.design.design import Design

ALL_ITEMS = "(all items)"


@dataclass(frozen=True)
class Groups:
    """`index` is each rating's group, and `first` the index of each group's first rating."""

    index: np.ndarray
    first: np.ndarray

    @classmethod
    def from_keys(cls, keys: np.ndarray) -> "Groups":
        """Create one group per distinct value of `keys`, in sorted order."""
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        return cls(index, first)

    @classmethod
    def from_design(cls, design: Design, *dims: str) -> "Groups":
        return cls.from_keys(design.compute_index(*dims))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.index)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.index, values)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.sum(values) / self.sizes

    def subtract_means(self, values: np.ndarray) -> np.ndarray:
        return values - self.mean(values)[self.index]

    def get_labels(self, design: Design, role: str) -> pd.Index:
        """Return each group's label for `role`."""
        return design.get_levels(role)[design.compute_index(role)[self.first]]


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, returning 0 where `denominator` is at most 1e-12, as for the correlation of a constant."""
    return numerator / np.where(denominator > 1e-12, denominator, np.inf)
