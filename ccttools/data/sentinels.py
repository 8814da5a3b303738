"""Numbers such as 999 or -9 in a covariate, which usually mean that its value is unknown."""

import numpy as np

_HIGH_CODES = [9, *(10**width - offset for width in range(2, 8) for offset in (1, 2, 3))]
_HIGH_CODES += [int(digit * width) for digit in "678" for width in range(2, 6)] + [99.9, 99.99, 999.9, 999.99]
SENTINEL_CODES = np.array([*_HIGH_CODES, *(-code for code in _HIGH_CODES), -1, -7, -8])


def find_sentinels(values: np.ndarray) -> list[float]:
    """Return the conventional codes among `values` that are far outside the range of the others."""
    values = np.unique(values[~np.isnan(values)])
    is_code = np.isin(values, SENTINEL_CODES)
    if (~is_code).sum() < 2:
        return []
    low, high = values[~is_code][[0, -1]]
    span = high - low
    # Small numbers are ordinary values more often, so they need a wider gap.
    above = (values - high > span) & (values - high >= 5) & ((values != 9) | (values - high > span + 1))
    below = (low - values > span) & (low - values >= 5)
    is_negative_code = (values < 0) & (low >= 0) & (low - values > 1) & ((~is_code).sum() > 2)
    is_negative_code &= (low > 0) | (values < -span / 2) | (values < -9) | ((~is_code).sum() > 10)
    return values[is_code & (above | below | is_negative_code)].tolist()
