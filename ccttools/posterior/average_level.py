"""The average rater, and the average level of a further facet, to which scores and points refer."""

import numpy as np

from ccttools.components.common.anchors import ANCHORED_AVERAGES
from ccttools.components.responses.known_ratings import KNOWN_SHIFT
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior


def compute_average_level(fit: Posterior, name: str, values: np.ndarray, axis: int) -> np.ndarray:
    """Average the draws `values` of variable `name` over the levels along `axis`, which is kept at length 1.

    An anchored fit takes the average of the earlier fit's levels, so that the points of both have one meaning.
    """
    mean = values.mean(axis, keepdims=True)
    anchored = fit.design.choices.get(ANCHORED_AVERAGES, {})
    return np.full_like(mean, anchored[name]) if name in anchored else mean


def get_standard_shift(fit: Posterior, samples: Samples) -> np.ndarray:
    """Return by sample the shift from the average rater of the standard that points follow: 0 without `known=`."""
    return samples[KNOWN_SHIFT] if KNOWN_SHIFT in fit.idata["posterior"] else np.zeros(len(samples))
