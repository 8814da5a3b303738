"""Category response functions, evaluated on the fit's graph."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.graph.response import build_predictor
from ccttools.likelihood.cumulative import compute_category_probabilities
from ccttools.posterior.draws import Samples
from ccttools.posterior.predictive_graph import ConditionedGraph, build_placeholder_covariate
from ccttools.tables.accessors import PosteriorTables

DRAWS = 400


class ResponseFunctions:
    """Response functions of `raters` on `items`, for an average subject with a specified truth and no halo.

    `raters` and `items` are indices in the fit, and `raters` may be `[AVERAGE]`. Categories are in the model's
    coding, after reversal.
    """

    def __init__(self, fit: PosteriorTables, raters: np.ndarray, items: np.ndarray) -> None:
        one_form = ConditionedGraph.from_average_rater(fit, np.array([0])).graph.design
        rater, item = np.repeat(np.arange(raters.size), items.size), np.tile(items, raters.size)

        def get_covariate(column: str, unit: str) -> pd.Series:
            if unit in ("rater", "rating"):
                return build_placeholder_covariate(fit, column, unit, raters.size if unit == "rater" else item.size)
            return one_form.covariate(column, unit).iloc[[0] if unit == "visit" else slice(None)]

        design = one_form.replace_rows(
            get_covariate,
            None if one_form.times is None else one_form.times[0 * item],
            item=(one_form.get_levels("item"), item),
            rater=(pd.RangeIndex(raters.size), rater),
            **{name: (one_form.get_levels(name), 0 * item) for name in ("subject", "occasion")},
        )
        self._fit, self._shape = fit, (raters.size, items.size, -1)
        positions = {"rater": raters, "occasion": np.arange(design.count_levels("occasion"))}
        self._conditioned = ConditionedGraph(fit, design, positions)
        graph = self._conditioned.graph
        locations = graph.terms.select_role("location")
        subject_terms = [term for term in locations if term.is_truth or not set(term.axes) <= {"rater", "item"}]
        # Shifting the thresholds by this offset is equivalent to a truth of 0.
        self._truth_offset = pt.sum([graph.build_lookup(term).gather_rows() for term in subject_terms], axis=0)[:, None]

    def iterate_thresholds(self) -> Iterator[np.ndarray]:
        """Yield for each draw, by rater, item and threshold, the truth at which the standardized cut is 0.

        There, P(x > c) is 0.5 under `Ordinal`, and two adjacent categories are equally likely under `PartialCredit`.
        """
        cuts = build_predictor(self._conditioned.graph).build_standardized_cuts
        for at_zero, at_one in self._evaluate_outputs(cuts(self._truth_offset), cuts(self._truth_offset - 1)):
            # The cuts are linear in the truth. Those that an item lacks are constant.
            yield (at_zero / np.where(at_zero == at_one, np.nan, at_zero - at_one)).reshape(self._shape)

    def compute_probabilities(self, truths: np.ndarray) -> np.ndarray:
        """Return the posterior mean probability by truth, rater, item and category."""
        below = self._fit.model.response.cumulative(self._conditioned.graph, self._truth_offset - truths[:, None, None])
        total, count = np.zeros(()), 0
        for (values,) in self._evaluate_outputs(below):
            total, count = total + values, count + 1
        return compute_category_probabilities(total / count).reshape(truths.size, *self._shape)

    def _evaluate_outputs(self, *outputs: TensorVariable) -> Iterator[list[np.ndarray]]:
        return self._conditioned.evaluate_outputs(
            outputs, Samples.from_idata(self._fit.idata, DRAWS), self._fit.record.seed
        )
