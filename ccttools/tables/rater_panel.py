"""The raters to assess, with the ratings, the graph and the draws that they are assessed on."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.tables.points import subtract_average_rater
from ccttools.utils.errors import ModelError

# The number of draws decreases with the number of ratings, which bounds time and memory.
RATINGS_TIMES_DRAWS, MIN_DRAWS, MAX_DRAWS = 3_000_000, 100, 1000


@dataclass(frozen=True)
class RaterPanel:
    """`conditioned` is the graph of `design` without its ratings. The first levels of its rater dim are the fit's."""

    design: Design
    conditioned: ConditionedGraph
    samples: Samples

    @classmethod
    def from_fit(cls, fit: Posterior) -> "RaterPanel":
        samples = Samples.from_idata(fit.idata, choose_draw_count(len(fit.design)))
        return cls(fit.design, ConditionedGraph.from_fitted_rows(fit), samples)

    @property
    def fit(self) -> Posterior:
        return self.conditioned.fit

    @property
    def fitted_count(self) -> int:
        return self.fit.design.count_levels("rater")

    def evaluate_shifts(self, samples: Samples) -> np.ndarray | None:
        """Return the shifts from the average fitted rater by sample and rater, or None if the model has none."""
        terms = [term for term in self.conditioned.graph.terms.select_role("location") if term.axes == ("rater",)]
        if not terms:
            return None
        evaluated = self.conditioned.evaluate_outputs(
            [-pt.sum([term.value for term in terms], axis=0)], samples, seed=0
        )
        return subtract_average_rater(self.fit, np.array([values.copy() for (values,) in evaluated]))


def choose_draw_count(rating_count: int) -> int:
    return int(np.clip(RATINGS_TIMES_DRAWS // rating_count, MIN_DRAWS, MAX_DRAWS))


def require_assessable_raters(fit: Posterior) -> None:
    if fit.design.count_levels("rater") < 2:
        raise ModelError("Assessing raters requires a fit of at least 2 raters; name their column in rater=.")
    if Capability.CLASSES in fit.model.traits:
        raise ModelError(
            "This model treats ratings as unordered classes, which have no shift or mean squares. "
            "fit.raters() gives each rater's accuracy or competence."
        )
