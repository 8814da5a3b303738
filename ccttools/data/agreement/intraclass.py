"""Shrout and Fleiss' intraclass correlations for one rating, with a value per jackknife replicate.

The variance components equate sums of squares with their expectations (Henderson's method III). That is the usual
analysis of variance if every rater rates every unit.
"""

import numpy as np
import pandas as pd
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

from ccttools.data.agreement.units import RatedUnits, divide_or_nan
from ccttools.data.audit import find_connected_components
from ccttools.data.facet import Facet


def compute_intraclass_correlations(units: RatedUnits) -> dict[str, np.ndarray]:
    """Return "icc1", and if raters are identified, "icc2" (absolute agreement) and "icc3" (consistency)."""
    sizes, (sums, squares) = units.sizes, units.moments
    columns = np.column_stack([np.ones(sizes.size), sizes, sizes**2, sums, squares, squares - sums**2 / sizes])
    unit_count, count, squared_sizes, total, total_squares, within_squares = units.jackknife.sum_units(columns).T
    within_unit = divide_or_nan(within_squares, count - unit_count)  # estimates rater + residual variance
    between_squares = total_squares - divide_or_nan(total**2, count) - within_squares
    one_way = divide_or_nan(
        between_squares - (unit_count - 1) * within_unit, count - divide_or_nan(squared_sizes, count)
    )
    correlations = {"icc1": divide_or_nan(one_way, one_way + within_unit)}
    if units.rater is None:
        return correlations

    rater_count, rater_squares = _sum_rater_terms(units, units.rater)
    within_rater = divide_or_nan(total_squares - rater_squares, count - rater_count)  # estimates unit + residual
    two_way = within_rater - _estimate_residual_variance(units, units.rater)
    return correlations | {
        "icc2": divide_or_nan(two_way, two_way + within_unit),
        "icc3": divide_or_nan(two_way, within_rater),
    }


def apply_spearman_brown(correlation: np.ndarray, rating_count: float) -> np.ndarray:
    """Return the reliability of a mean of `rating_count` ratings. It is -inf at and below the formula's pole."""
    denominator = 1 + (rating_count - 1) * correlation
    return np.where(denominator <= 1e-10, -np.inf, divide_or_nan(rating_count * correlation, denominator))


def _estimate_residual_variance(units: RatedUnits, rater: np.ndarray) -> np.ndarray:
    """Return the residual mean square after least-squares effects of units and raters.

    The replicates keep the rater effects of the full sample, which changes their sum of squares only at second order.
    """

    def center_within_units(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(units.unit, values) / units.sizes)[units.unit]

    workloads = np.bincount(rater).astype(float)
    # The small ridge keeps rounding error out of the null space, which has a dimension per connected component.
    laplacian = LinearOperator(
        (workloads.size,) * 2, lambda x: np.bincount(rater, center_within_units(x[rater])) + 1e-10 * x, dtype=float
    )
    totals = np.bincount(rater, center_within_units(units.standardized))
    effects = cg(laplacian, totals, rtol=1e-8, atol=1e-10, M=diags_array(1 / workloads))[0]
    squares = np.bincount(units.unit, center_within_units(units.standardized - effects[rater]) ** 2)

    facets = Facet(pd.RangeIndex(units.sizes.size), units.unit), Facet(pd.RangeIndex(workloads.size), rater)
    contrast_count = workloads.size - find_connected_components(*facets)[0].max() - 1
    degrees_of_freedom = (units.sizes - 1) * (1 - contrast_count / max((units.sizes - 1).sum(), 1))
    return divide_or_nan(*units.jackknife.sum_units(np.column_stack([squares, degrees_of_freedom])).T)


def _sum_rater_terms(units: RatedUnits, rater: np.ndarray) -> list[np.ndarray]:
    """Return the number of raters, and their sum of total^2 / count. A deletion changes only its own raters."""

    def compute_terms(count: np.ndarray, total: np.ndarray) -> np.ndarray:
        return np.stack([count > 0, (count > 0) * total**2 / np.maximum(count, 1)])

    values = units.standardized
    counts, totals = np.bincount(rater), np.bincount(rater, values)
    pairs, pair_index = np.unique(units.jackknife.group[units.unit] * counts.size + rater, return_inverse=True)
    group, member = np.divmod(pairs, counts.size)
    terms = compute_terms(counts, totals)
    remaining = compute_terms(
        counts[member] - np.bincount(pair_index), totals[member] - np.bincount(pair_index, values)
    )
    changes = remaining - terms[:, member]
    return [term.sum() + np.bincount(group + 1, change) for term, change in zip(terms, changes, strict=True)]
