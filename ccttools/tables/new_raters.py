"""Infers the effects of raters from ratings that were collected after the fit.

Each rater of the new ratings is a further, unseen level of the rater dim. A fitted rater's earlier estimates
therefore have no part in their assessment, and still calibrate their fitted ratings of the same subjects.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.components.judges.judges import find_reference_ratings
from ccttools.data import Ratings
from ccttools.data.labels import build_label_index
from ccttools.design.design import Design
from ccttools.graph.extra_factors import require_transferable_factors
from ccttools.posterior.conditional_draws import sample_free_variables
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import UNSEEN
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.posterior.rescoring import (
    build_free_graph,
    build_known_inputs,
    condition_on_ratings,
    replace_subject_draws,
    select_subject_variables,
)
from ccttools.tables.judged_subjects import attach_new_predictors
from ccttools.tables.linkage import FITTED_COMPONENT, find_unit_components
from ccttools.tables.new_scores import build_scoring_design
from ccttools.tables.rater_panel import RaterPanel
from ccttools.tables.rater_shifts import convert_rater_shifts
from ccttools.tables.scored import has_scores
from ccttools.utils.errors import DataError, ModelError

SAMPLE_COUNT = 300


@dataclass(frozen=True)
class NewRaters:
    """The raters of new ratings, which follow the fitted ones in `panel`.

    `fitted_index` is each one's index in the fit or UNSEEN, and `component` its connected component.
    """

    panel: RaterPanel
    labels: pd.Index
    fitted_index: np.ndarray
    component: np.ndarray

    @classmethod
    def from_source(cls, fit: Posterior, source: Any) -> "NewRaters":
        if not has_scores(fit):
            raise ModelError("new_ratings= requires a model with scores. Fit the new ratings with the earlier ones.")
        ratings = fit.input_ratings.new_ratings(source)
        if fit.all_ratings is not None and len(ratings):
            if not (is_assessed := find_reference_ratings(fit.model, Design.from_ratings(ratings))).any():
                raise DataError("new_ratings has only judges, whose ratings predict the truth and are not assessed.")
            ratings = attach_new_predictors(fit, ratings).take(is_assessed)
        if not len(ratings) or not ratings.has("rater"):
            raise DataError("new_ratings must hold at least one rating, and name its rater.")
        design, positions = _build_design(fit, ratings)
        is_fitted = positions["rater"] != UNSEEN
        component = np.empty(is_fitted.size, dtype=np.int64)
        unit_components = find_unit_components(design, is_fitted)
        component[design.compute_index("rater")] = unit_components[design.compute_index(design.scoring_unit)]
        labels = ratings.labels["rater"]
        fitted_index = fit.design.get_levels("rater").get_indexer(labels)
        return cls(_sample_panel(fit, design, positions), labels, fitted_index, component[~is_fitted])

    @property
    def linked_by(self) -> np.ndarray:
        """What places each rater on the fitted scale: "fitted ratings", "known raters" or the "prior"."""
        by_component = pd.Series(self.fitted_index != UNSEEN).groupby(self.component)
        has_known_peers = by_component.transform("any") & (by_component.transform("size") > 1)
        return np.select(
            [self.component == FITTED_COMPONENT, has_known_peers], ["fitted ratings", "known raters"], "prior"
        )

    def compute_shifts(self) -> xr.Dataset:
        """Return the dataset of `convert_rater_shifts`, for the fitted raters and then the new ones."""
        panel, fit = self.panel, self.panel.fit
        if (shifts := panel.evaluate_shifts(panel.samples)) is None:
            return xr.Dataset()
        # Without fitted ratings, a shift common to all raters is confounded with the subjects' level. The known
        # raters are then assumed to keep their mean.
        for component in np.unique(self.component[self.linked_by == "known raters"]):
            members = np.flatnonzero(self.component == component)
            known = members[self.fitted_index[members] != UNSEEN]
            offset = shifts[:, self.fitted_index[known]] - shifts[:, panel.fitted_count + known]
            shifts[:, panel.fitted_count + members] += offset.mean(1, keepdims=True)
        samples = replace(panel.samples, replaced={})
        if fit.has_subjects:
            return convert_rater_shifts(fit, fit.design, samples, shifts)
        graph = panel.conditioned.graph
        subject_draws = {name: panel.samples.replaced[name] for name in select_subject_variables(graph)}
        return convert_rater_shifts(fit, panel.design, replace_subject_draws(samples, graph, subject_draws), shifts)


def _build_design(fit: Posterior, ratings: Ratings) -> tuple[Design, dict[str, np.ndarray]]:
    """Return the design of `ratings` and of the fitted ratings of their subjects, and its levels' fitted indices."""
    # A rater may rate a subject again, as after training. The new form then replaces the fitted one.
    scoring = build_scoring_design(fit, replace(ratings, _origin=replace(ratings.origin, repeats=True)))
    merged, fitted_labels, labels = scoring.design, fit.design.get_levels("rater"), ratings.labels["rater"]
    form, rater = merged.compute_index(merged.scoring_unit, "rater"), merged.compute_index("rater")
    is_new = np.arange(len(merged)) < len(ratings)
    rows = np.flatnonzero(is_new | ~np.isin(form, form[is_new]))
    # The merged design lists the raters of `ratings` first.
    codes = np.where(is_new, len(fitted_labels) + rater, scoring.positions["rater"][rater])[rows]
    all_labels = build_label_index([*fitted_labels.tolist(), *(f"{label}\n(new ratings)" for label in labels)])
    position = np.r_[np.arange(len(fitted_labels)), np.full(len(labels), UNSEEN)]

    def get_covariate(column: str, unit: str) -> pd.Series:
        values = merged.covariate(column, unit)
        if unit == "rater":
            return pd.concat([fit.design.covariate(column, unit), values.iloc[: len(labels)]]).set_axis(all_labels)
        return values.iloc[rows].reset_index(drop=True) if unit == "rating" else values

    assert merged.category is not None and merged.unseen is not None
    facets = {name: facet.take(rows) for name, facet in merged.facets.items()}
    design = replace(
        merged,
        facets=facets | {"rater": facets["rater"].replace_levels(all_labels, codes)},
        covariate=get_covariate,
        category=merged.category[rows],
        times=None if merged.times is None else merged.times[rows],
        unseen={**merged.unseen, "rater": position == UNSEEN},
    )
    return design, scoring.positions | {"rater": position}


def _sample_panel(fit: Posterior, design: Design, positions: dict[str, np.ndarray]) -> RaterPanel:
    """Sample the subjects and the unseen raters, and keep every variable on the levels of `design`."""
    samples, conditioned = Samples.from_idata(fit.idata, SAMPLE_COUNT), condition_on_ratings(fit, design, positions)
    known, shared_inputs = build_known_inputs(conditioned, samples)
    require_transferable_factors(conditioned.graph, known.complete)
    graph = build_free_graph(conditioned, known)
    graph.variables = {name: conditioned.graph.variables[name] for name in conditioned.conditioned_names}
    draws = sample_free_variables(conditioned, graph, known, shared_inputs, samples)
    dims = {dim for variable in graph.variables.values() for dim in variable.dims}
    identity = {dim: np.arange(graph.design.count_levels(dim)) for dim in dims}
    resampled = ConditionedGraph(fit, replace(design, category=None), identity, source=design)
    return RaterPanel(design, resampled, replace(samples, replaced=draws))
