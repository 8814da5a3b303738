"""Agreement between raters, scaled so that it estimates the product of their competences.

Each pair is compared on the items that both answered. The diagonal, and a pair with too few, is NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

MIN_ITEMS_FOR_CORRELATION = 3  # any two points lie on a line


def match_agreement(answers: np.ndarray, n_options: ArrayLike) -> np.ndarray:
    """Return the proportion of equal answers, corrected for guessing. Codes start at 0; `n_options` may be per item."""
    present, n = _indicate_answered(answers), np.broadcast_to(n_options, answers.shape[1])
    total = -(present / (n - 1)) @ present.T
    for option in range(n.max()):
        indicator = (answers == option).astype(float)
        total += (indicator * n / (n - 1)) @ indicator.T
    common_count = present @ present.T
    return _divide_off_diagonal(total, common_count, common_count > 0)


def covariance_agreement(answers: np.ndarray, share_true: float = 0.5) -> np.ndarray:
    """Return the covariance of binary `answers`, divided by `share_true * (1 - share_true)`."""
    common_count, products, _ = _compute_centred_sums(answers)
    return _divide_off_diagonal(products, (common_count - 1) * share_true * (1 - share_true), common_count > 1)


def correlation_agreement(answers: np.ndarray) -> np.ndarray:
    """Return Pearson's correlation, or NaN where either rater's answers are constant."""
    common_count, products, squares = _compute_centred_sums(answers)
    varies = squares > 1e-10 * squares.diagonal()[:, None]
    is_defined = (common_count >= MIN_ITEMS_FOR_CORRELATION) & varies & varies.T
    return _divide_off_diagonal(products, np.sqrt(np.abs(squares * squares.T)), is_defined)


def _compute_centred_sums(answers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return per pair the count of common items, and the centred sums of products and of the first rater's squares."""
    present = _indicate_answered(answers)
    # Subtracting each rater's minimum makes constant answers exactly 0, and avoids cancellation at large offsets.
    values = np.nan_to_num(answers - np.fmin.reduce(answers, axis=1, keepdims=True))
    common_count, sums = present @ present.T, values @ present.T
    means = sums / np.maximum(common_count, 1)
    return common_count, values @ values.T - means * sums.T, values**2 @ present.T - means * sums


def _indicate_answered(answers: np.ndarray) -> np.ndarray:
    return (~np.isnan(answers)).astype(float)


def _divide_off_diagonal(numerator: np.ndarray, denominator: np.ndarray, is_defined: np.ndarray) -> np.ndarray:
    is_defined = is_defined & ~np.eye(len(is_defined), dtype=bool)
    return np.divide(numerator, denominator, out=np.full(is_defined.shape, np.nan), where=is_defined)
