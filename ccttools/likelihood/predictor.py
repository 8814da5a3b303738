"""The predictor of each ordinal rating, stored as small tables and indices into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.likelihood.kernel import INFINITE_CUT
from ccttools.likelihood.layout import Terms, build_kernel_indices
from ccttools.likelihood.ops import OrdinalSum


@dataclass(frozen=True)
class Lookup:
    """A table with `size` rows, and the row that each rating uses."""

    table: TensorVariable
    size: int
    rows: np.ndarray
    per_group: bool = False  # whether `rows` depends only on rater and item

    def __post_init__(self) -> None:
        # Compiled code does not check bounds.
        if self.rows.size and not 0 <= self.rows.min() <= self.rows.max() < self.size:
            raise IndexError(f"rows has an index outside a table of {self.size} rows.")

    def gather_rows(self) -> TensorVariable:
        return self.table[pytensor.shared(self.rows)]


@dataclass(frozen=True)
class Predictor:
    """P(x <= c) = F((stretches * thresholds[c] - locations) * precisions), for each rating.

    Locations add up; stretches and precisions multiply. A rating uses the first `n_cuts` columns of
    its row of thresholds.
    """

    thresholds: Lookup
    n_cuts: np.ndarray
    width: int
    locations: Sequence[Lookup]
    stretches: Sequence[Lookup] = ()
    precisions: Sequence[Lookup] = ()

    def select_ratings(self, ratings: np.ndarray) -> "Predictor":
        """Return the predictor for the ratings at the indices `ratings`."""
        (thresholds,), *terms = (
            [replace(lookup, rows=lookup.rows[ratings]) for lookup in lookups]
            for lookups in ([self.thresholds], self.locations, self.stretches, self.precisions)
        )
        return Predictor(thresholds, self.n_cuts[ratings], self.width, *terms)

    def build_location(self) -> TensorVariable:
        return add_lookups(self.locations)

    def build_standardized_cuts(self, shift: Any = None) -> TensorVariable:
        """Build the argument of F, by rating and cut. Cuts that an item lacks are `INFINITE_CUT`."""
        cuts = reduce(mul, (s.gather_rows()[:, None] for s in self.stretches), self.thresholds.gather_rows())
        cuts = cuts if shift is None else cuts + shift
        cuts = reduce(mul, (p.gather_rows()[:, None] for p in self.precisions), cuts - self.build_location()[:, None])
        if (self.n_cuts == self.width).all():
            return cuts
        return pt.where(pytensor.shared(np.arange(self.width) < self.n_cuts[:, None]), cuts, INFINITE_CUT)

    def validate_categories(self, category: np.ndarray) -> None:
        """Raise an IndexError for a `category` outside its rating's scale. Compiled code does not check bounds."""
        if ((category < 0) | (category > self.n_cuts)).any():
            raise IndexError("category must be between 0 and n_cuts for every rating.")

    def pack_terms(self) -> tuple[TensorVariable, TensorVariable, np.ndarray, np.ndarray, np.ndarray]:
        """Return a kernel's `sums` and `factors`, and the indices of the locations, stretches and precisions in them.

        `sums` starts with the flattened thresholds. Indices have a row per term and a column per rating.
        """
        factors = [*self.stretches, *self.precisions]
        factor_rows = self._stack_rows(factors, 0)
        return (
            _concatenate_tables([self.thresholds, *self.locations]),
            _concatenate_tables(factors),
            self._stack_rows(self.locations, self.thresholds.size * self.width),
            factor_rows[: len(self.stretches)],
            factor_rows[len(self.stretches) :],
        )

    def build_fused_log_likelihood(self, category: np.ndarray, link: str) -> TensorVariable:
        """Build the log-likelihood of all ratings, through the kernel. Data and sizes are shared variables."""
        self.validate_categories(category)
        sums, factors, sum_rows, stretch_rows, precision_rows = self.pack_terms()
        upper = self.thresholds.rows * self.width + category
        cuts = np.stack([np.where(category > 0, upper - 1, -1), np.where(category < self.n_cuts, upper, -1)])
        indices = build_kernel_indices(
            cuts,
            stretch_rows,
            Terms(sum_rows, np.array([term.per_group for term in self.locations], dtype=bool)),
            Terms(precision_rows, np.array([term.per_group for term in self.precisions], dtype=bool)),
        )
        return OrdinalSum()(
            sums,
            factors,
            pytensor.shared(np.array(link == "probit")),
            *(pytensor.shared(index) for index in indices),
        )[0]

    def _stack_rows(self, lookups: Sequence[Lookup], offset: int) -> np.ndarray:
        starts = offset + np.cumsum([0, *(lookup.size for lookup in lookups)])
        rows = [lookup.rows + start for lookup, start in zip(lookups, starts, strict=False)]
        return np.array(rows, dtype=np.int64).reshape(len(lookups), self.n_cuts.size)


def add_lookups(lookups: Sequence[Lookup]) -> TensorVariable:
    """Add `lookups` for each rating. The sum of no lookups is a 0 that broadcasts over the ratings."""
    return reduce(add, [lookup.gather_rows() for lookup in lookups] or [pt.zeros(1)])


def multiply_lookups(lookups: Sequence[Lookup]) -> TensorVariable:
    """Multiply `lookups` for each rating. The product of no lookups is the scalar 1."""
    return reduce(mul, (lookup.gather_rows() for lookup in lookups), pt.constant(1.0, dtype="float64"))


def _concatenate_tables(lookups: Sequence[Lookup]) -> TensorVariable:
    if not lookups:
        return pytensor.shared(np.empty(0))
    return pt.concatenate([lookup.table.ravel() for lookup in lookups])
