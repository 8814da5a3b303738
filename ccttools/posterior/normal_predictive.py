"""The predictive distribution of continuous ratings under one posterior draw."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import norm

from ccttools.components.responses.continuous import convert_from_latent, convert_to_latent
from ccttools.design.design import Design


@dataclass(frozen=True)
class NormalPredictive:
    """The continuous counterpart of `PredictiveDistribution`.

    `mean` and `sd` are in latent units, and ratings are normalized to [0, 1].
    """

    design: Design
    mean: np.ndarray
    sd: np.ndarray
    sample: int = 0

    @property
    def variance(self) -> np.ndarray:
        return self.sd**2

    def compute_pearson_residuals(self, category: np.ndarray) -> np.ndarray:
        return (convert_to_latent(category, self.design) - self.mean) / self.sd

    def compute_cdf_bounds(self, category: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below = ndtr(self.compute_pearson_residuals(category))
        return below, below

    def compute_log_probability(self, category: np.ndarray) -> np.ndarray:
        return norm.logpdf(self.compute_pearson_residuals(category)) - np.log(self.sd)

    def sample_replicate(self, rng: np.random.Generator) -> np.ndarray:
        return convert_from_latent(rng.normal(self.mean, self.sd), self.design)
