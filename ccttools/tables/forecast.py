"""Scores on occasions that have no ratings yet."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data.cells import ensure_list
from ccttools.graph.capability import Capability
from ccttools.posterior.extension import extend_with_fitted_visits
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import build_placeholder_covariate
from ccttools.tables.population_scores import simulate_scores
from ccttools.tables.scored import require_scores
from ccttools.tables.scores import tabulate_scores, validate_cutoff
from ccttools.utils.errors import ModelError


def forecast_scores(fit: Posterior, occasions: Any, cutoff: float | None, ci_prob: float) -> pd.DataFrame:
    require_scores(fit)
    if not fit.design.over_time:
        raise ModelError("This fit has one occasion, so it has no model of change to forecast with.")
    validate_cutoff(cutoff, fit.ratings)
    rows = fit.ratings.rows(_build_forecast_rows(fit, occasions))
    extension = extend_with_fitted_visits(fit, rows)
    design = extension.design

    def get_covariate(column: str, unit: str) -> pd.Series:
        if unit == "rating":  # rating covariates do not affect scores
            return build_placeholder_covariate(fit, column, unit, len(design))
        return design.covariate(column, unit)

    score_draws = simulate_scores(fit, replace(design, covariate=get_covariate), extension.positions)
    return tabulate_scores(
        score_draws.select_units(np.unique(design.compute_index("visit")[: len(rows)])), cutoff, ci_prob
    )


def _build_forecast_rows(fit: Posterior, occasions: Any) -> pd.DataFrame:
    """Return a row per item and visit. The rater and further facets are placeholders, which do not affect scores."""
    names = fit.ratings.column_names
    if isinstance(occasions, pd.DataFrame):
        visits = occasions
    else:
        if not (requested := ensure_list(occasions)):
            raise ModelError("Name the occasions to forecast, such as fit.forecast([5, 6]).")
        time_columns = {name: requested for role in ("occasion", "time") for name in names.get(role, ())}
        if len(time_columns) > 1:
            if Capability.TIMED_CHANGE in fit.model.traits:
                raise ModelError(
                    f"Give a table of the visits to forecast, with the subject, {' and '.join(time_columns)}."
                )
            del time_columns[names["time"][0]]
        visits = fit.ratings.build_subject_table().merge(pd.DataFrame(time_columns), how="cross")
    averaged = fit.design.select_averaged_dims(fit.design.named)
    placeholders = {names[facet][0]: fit.design.get_levels(facet)[0] for facet in averaged}
    visits = visits.drop(columns=list(names.get("item", ())), errors="ignore").assign(**placeholders)
    return (
        visits.merge(fit.design.build_label_table("item").set_axis(names["item"], axis=1), how="cross")
        if "item" in names
        else visits
    )
