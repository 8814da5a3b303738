"""Each ordinal rating's log-probability under several truths, from only the two thresholds around it."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.likelihood.predictor import Predictor, multiply_lookups


def build_logistic_log_probability(
    predictor: Predictor, truths: TensorVariable, category: np.ndarray
) -> TensorVariable:
    """Build the log-probability of `category`. `truths` have a column per rating, and add to `predictor`'s locations.

    F(upper) - F(lower) = F(upper) F(-lower) (1 - exp(lower - upper)), whose last factor does not depend on the truth.
    """
    row_start, table = predictor.thresholds.rows * predictor.width, predictor.thresholds.table.ravel()
    stretch, precision = multiply_lookups(predictor.stretches), multiply_lookups(predictor.precisions)
    upper, lower = (
        stretch * table[pytensor.shared(row_start + np.clip(cut, 0, predictor.n_cuts - 1))]
        for cut in (category, category - 1)
    )
    has_upper, has_lower = (pytensor.shared(mask.astype(float)) for mask in (category < predictor.n_cuts, category > 0))
    # At a scale endpoint, upper and lower are the same threshold.
    is_interior = has_upper * has_lower
    log_width_factor = pt.log(1 - is_interior * pt.exp((lower - upper) * precision))
    location = predictor.build_location() + truths
    above, below = pt.exp((location - upper) * precision), pt.exp((lower - location) * precision)
    return log_width_factor - pt.log((1 + has_upper * above) * (1 + has_lower * below))
