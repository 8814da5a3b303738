"""Classical consensus analysis (Romney, Weller and Batchelder 1986). It never imports PyMC.

The functions on arrays take a table of raters by items, with NaN where there is no answer.
"""

from ccttools.classical.agreement import correlation_agreement, covariance_agreement, match_agreement
from ccttools.classical.analysis import classical_consensus
from ccttools.classical.answer_key import option_probabilities, weighted_means
from ccttools.classical.minres import agreement_factors
from ccttools.classical.result import ClassicalConsensus

__all__ = [
    "ClassicalConsensus",
    "agreement_factors",
    "classical_consensus",
    "correlation_agreement",
    "covariance_agreement",
    "match_agreement",
    "option_probabilities",
    "weighted_means",
]
