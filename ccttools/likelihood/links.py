"""The noise distributions of ordinal ratings, by the name of their link function."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pytensor.tensor import TensorVariable
from scipy.special import expit, logit, ndtr, ndtri


@dataclass(frozen=True)
class Link:
    """A distribution F that is symmetric around 0. The `build_` functions take tensors, and the others arrays."""

    distribution_name: str
    variance: float
    compute_cdf: Callable[[np.ndarray], np.ndarray]
    compute_quantile: Callable[[np.ndarray], np.ndarray]
    build_cdf: Callable[[TensorVariable], TensorVariable]
    build_log_cdf: Callable[[TensorVariable], TensorVariable]


LINKS = {
    "logit": Link("logistic", np.pi**2 / 3, expit, logit, pt.sigmoid, lambda x: -pt.softplus(-x)),
    "probit": Link("normal", 1.0, ndtr, ndtri, lambda x: 0.5 * pt.erfc(-x * 0.5**0.5), lambda x: normal_lcdf(0, 1, x)),
}
