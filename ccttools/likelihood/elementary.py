"""Elementary functions without branches or library calls, so that loops over them vectorise."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

# No reassociation: the range reduction in `compute_exp_and_complement` depends on the order of its sums.
FLAGS = {"fastmath": {"contract", "nsz", "arcp"}, "error_model": "numpy"}

LN2 = 0.6931471805599453
LN2_HIGH, LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
ROUNDING_OFFSET = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits of a float
TAIL_PIVOT, MAX_EXPONENT = 4.0, 700.0
ROOT_HALF_BITS, MIN_NORMAL = int(np.float64(0.5**0.5).view(np.int64)), float(np.finfo(np.float64).tiny)


def _fit_normal_tail() -> tuple[float, ...]:
    def evaluate_scaled_tail(t: np.ndarray) -> np.ndarray:
        x = TAIL_PIVOT * (1 + t) / (1 - t)
        return (x + TAIL_PIVOT) * erfcx(x / np.sqrt(2)) / 2

    return tuple(Chebyshev.interpolate(evaluate_scaled_tail, 19).convert(kind=Polynomial).coef)


TAIL_COEFFICIENTS = _fit_normal_tail()


@intrinsic
def _cast_bits_to_float(_: Any, bits: Any) -> Any:
    return numba.float64(numba.int64), lambda c, b, _, a: b.bitcast(a[0], c.get_value_type(numba.float64))


@intrinsic
def _cast_float_to_bits(_: Any, x: Any) -> Any:
    return numba.int64(numba.float64), lambda c, b, _, a: b.bitcast(a[0], c.get_value_type(numba.int64))


@numba.njit(forceinline=True, **FLAGS)
def compute_exp_and_complement(x: float) -> tuple[float, float]:
    """Return e^x and 1 - e^x for x < MAX_EXPONENT, both to full precision."""
    clipped = max(x, -MAX_EXPONENT)
    rounded = clipped * (1 / LN2) + ROUNDING_OFFSET
    k = rounded - ROUNDING_OFFSET
    r = (clipped - k * LN2_HIGH) - k * LN2_LOW
    square = r * r
    even = (((square / 479001600 + 1 / 3628800) * square + 1 / 40320) * square + 1 / 720) * square + 1 / 24
    odd = (((square / 39916800 + 1 / 362880) * square + 1 / 5040) * square + 1 / 120) * square + 1 / 6
    expm1 = r + square * (even * square + (odd * r + 0.5))
    power = _cast_bits_to_float((_cast_float_to_bits(rounded) + 1023) << 52) if x > -MAX_EXPONENT else 0.0
    return power + power * expm1, (1.0 - power) - power * expm1


@numba.njit(forceinline=True, **FLAGS)
def compute_log(x: float) -> float:
    """Split the positive, normal `x` into 2^k m with m within a factor sqrt(2) of 1, and sum log m = 2 artanh(s)."""
    bits = _cast_float_to_bits(x)
    k = (bits - ROOT_HALF_BITS) >> 52
    m = _cast_bits_to_float(bits - (k << 52))
    s = (m - 1) / (m + 1)
    square = s * s
    fourth = square * square
    even = (((fourth / 21 + 1 / 17) * fourth + 1 / 13) * fourth + 1 / 9) * fourth + 1 / 5
    odd = (((fourth / 19 + 1 / 15) * fourth + 1 / 11) * fourth + 1 / 7) * fourth + 1 / 3
    return k * LN2 + 2 * (s + s * square * (odd + square * even))


@numba.njit(forceinline=True, **FLAGS)
def compute_scaled_normal_tail(x: float) -> float:
    """Return (1 - Phi(x)) e^(x^2 / 2) for x >= 0."""
    inverse = 1.0 / (x + TAIL_PIVOT)
    t = (x - TAIL_PIVOT) * inverse
    square, c = t * t, TAIL_COEFFICIENTS
    even = (((c[18] * square + c[16]) * square + c[14]) * square + c[12]) * square + c[10]
    even = ((((even * square + c[8]) * square + c[6]) * square + c[4]) * square + c[2]) * square + c[0]
    odd = (((c[19] * square + c[17]) * square + c[15]) * square + c[13]) * square + c[11]
    odd = ((((odd * square + c[9]) * square + c[7]) * square + c[5]) * square + c[3]) * square + c[1]
    return (even + odd * t) * inverse


@numba.njit(fastmath=True)
def sum_logs(values: np.ndarray) -> float:
    """Sum the logs of at most 1,000 positive, normal floats, with a single call to log."""
    exponent, mantissa = 0, 1.0
    for j in range(values.size):
        bits = _cast_float_to_bits(values[j])
        exponent += (bits >> 52) - 1023
        mantissa *= _cast_bits_to_float((bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000)
    return exponent * LN2 + np.log(mantissa)
