"""Krippendorff's alpha, Gwet's AC1 and AC2, and the kappas. Each function returns a value per jackknife replicate."""

import numpy as np

from ccttools.data.agreement.units import RatedUnits, divide_or_nan

WEIGHTS = ("quadratic", "linear", "unweighted")


def build_weight_matrix(points: np.ndarray, weights: str) -> np.ndarray:
    """Return the agreement weight of each pair of categories."""
    if weights == "unweighted":
        return np.eye(points.size)
    return 1 - (np.abs(points[:, None] - points) / np.ptp(points)) ** (2 if weights == "quadratic" else 1)


def compute_categorical_alpha(units: RatedUnits, is_ordinal: bool) -> np.ndarray:
    """Return alpha with the nominal metric, or the ordinal one: the squared difference of the categories' midranks."""
    counts = units.counts * units.is_paired[:, None]
    # Pairs of a rating with itself are included, because their distance is 0.
    coincidences = units.jackknife.sum_outer_products(counts / np.maximum(units.sizes - 1, 1)[:, None], counts)
    totals = units.jackknife.sum_units(counts)
    if is_ordinal:
        midranks = totals.cumsum(1) - totals / 2
        distance = (midranks[:, :, None] - midranks[:, None, :]) ** 2
    else:
        distance = 1 - np.eye(units.points.size)[None]
    expected = (totals[:, :, None] * totals[:, None, :] * distance).sum((1, 2))
    return 1 - divide_or_nan((totals.sum(1) - 1) * (coincidences * distance).sum((1, 2)), expected)


def compute_interval_alpha(units: RatedUnits) -> np.ndarray:
    """Return alpha with the interval metric, from moments, so that it also serves continuous ratings."""
    sizes, (sums, squares) = units.sizes, units.moments
    within = (sizes * squares - sums**2) / np.maximum(sizes - 1, 1)
    columns = np.column_stack([sizes, sums, squares, within]) * units.is_paired[:, None]
    count, total, total_squares, observed = units.jackknife.sum_units(columns).T
    return 1 - divide_or_nan((count - 1) * observed, count * total_squares - total**2)


def compute_observed_agreement(units: RatedUnits, weight: np.ndarray) -> np.ndarray:
    """Return the mean, over the units with two or more ratings, of the mean `weight` of their pairs of ratings."""
    counts, sizes = units.counts, units.sizes
    agreement = (counts * (counts @ weight - 1)).sum(1) / np.maximum(sizes * (sizes - 1), 1)
    return divide_or_nan(*units.jackknife.sum_units(np.column_stack([agreement, units.is_paired])).T)


def compute_fleiss_kappa(units: RatedUnits, weight: np.ndarray) -> np.ndarray:
    proportions = _compute_category_proportions(units)
    return _correct_for_chance(units, weight, (proportions @ weight * proportions).sum(1))


def compute_gwet_coefficient(units: RatedUnits, weight: np.ndarray) -> np.ndarray:
    proportions, size = _compute_category_proportions(units), len(weight)
    expected = weight.sum() * (proportions * (1 - proportions)).sum(1) / (size * (size - 1))
    return _correct_for_chance(units, weight, expected)


def compute_cohen_kappa(units: RatedUnits, weight: np.ndarray) -> np.ndarray:
    """Return kappa for two raters, from the units that both rated."""
    indicators = np.zeros((2, *units.counts.shape))
    indicators[units.rater, units.unit, units.category] = units.is_paired[units.unit]
    first, second = (_normalize_rows(units.jackknife.sum_units(indicator)) for indicator in indicators)
    return _correct_for_chance(units, weight, (first @ weight * second).sum(1))


def _compute_category_proportions(units: RatedUnits) -> np.ndarray:
    """Return the mean of the units' proportions. Units with one rating count too."""
    return _normalize_rows(units.jackknife.sum_units(units.counts / units.sizes[:, None]))


def _normalize_rows(totals: np.ndarray) -> np.ndarray:
    return divide_or_nan(totals, totals.sum(1, keepdims=True))


def _correct_for_chance(units: RatedUnits, weight: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return divide_or_nan(compute_observed_agreement(units, weight) - expected, 1 - expected)
