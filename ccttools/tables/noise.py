"""The variance of the ratings' noise on the latent scale."""

import numpy as np
from pytensor.tensor import TensorVariable

from ccttools.graph.graph import Graph
from ccttools.graph.response import Response, build_lookups
from ccttools.likelihood.links import LINKS
from ccttools.likelihood.predictor import multiply_lookups

DIFFERENCE_STEP = 0.01


def build_noise_variance(graph: Graph, response: Response) -> TensorVariable:
    """Build the mean noise variance of the rows of `graph`.

    A response without latent noise gets that of the cumulative logit whose probabilities F change as fast with the
    truth. There, the derivative of F is precision * F * (1 - F) at unit noise; both sides are summed over all cuts.
    """
    precision = multiply_lookups(build_lookups(graph, "precision"))
    if (variance := response.noise_variance) is None:
        shifted = response.cumulative(graph, np.array([-DIFFERENCE_STEP, DIFFERENCE_STEP])[:, None, None])
        derivative, cumulative = (shifted[1] - shifted[0]).sum(-1) / (2 * DIFFERENCE_STEP), shifted.mean(0)
        slope = (derivative / precision).sum() / (cumulative * (1 - cumulative)).sum()
        variance = LINKS["logit"].variance / slope**2
    return variance * (precision**-2).mean()
