"""Predictions of an outcome for the fitted subjects, or for those of new ratings."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ccttools.components.outcomes.families import FAMILIES
from ccttools.components.outcomes.outcome import Outcome, list_outcomes
from ccttools.graph.capability import Capability
from ccttools.posterior.extension import build_fitted_positions
from ccttools.posterior.outcome_prediction import sample_outcome
from ccttools.posterior.posterior import Posterior
from ccttools.tables.new_scores import build_scoring_design
from ccttools.tables.summaries import summarize_draws, validate_ci_prob
from ccttools.utils.errors import DataError, ModelError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted

MIN_EFFECTIVE_DRAWS = 50


def predict_outcome(fit: Posterior, name: str, source: Any, ci_prob: float) -> pd.DataFrame:
    validate_ci_prob(ci_prob)
    outcome = _find_outcome(fit, name)
    if source is None:
        fit.require_subjects()
        design, positions = fit.design, build_fitted_positions(fit.design)
        ids, observed = design.build_label_table(design.scoring_unit), outcome.read_values(design)
        units = np.arange(len(ids))
    else:
        if not len(ratings := fit.ratings.new_ratings(source)):
            raise DataError(f"All of the new ratings are missing, so there is nothing to predict {name!r} from.")
        scoring = build_scoring_design(fit, ratings)
        design, positions, ids, units = scoring.design, scoring.positions, scoring.ids, scoring.new_units
        observed = np.full(len(ids), np.nan)
        if (is_fitted := scoring.fitted_units >= 0).any():
            observed[is_fitted] = outcome.read_values(fit.design)[scoring.fitted_units[is_fitted]]

    coding = outcome.choose_coding(fit.design)
    levels = coding.levels if outcome.family == "ordinal" else ()
    draws = sample_outcome(fit, name, design, positions, observed, len(levels))
    summary = summarize_draws(draws.expected if FAMILIES[outcome.family].is_categorical else draws.predicted, ci_prob)
    table = ids.assign(**summary | {"mean": draws.mean})
    table = table.join(pd.DataFrame(draws.probabilities, columns=[f"prob_{level}" for level in levels]))
    table = table.assign(observed=coding.decode_values(observed), effective_draws=draws.effective_draws)
    table = table.take(units).reset_index(drop=True)
    if len(subjects := table.loc[table["effective_draws"] < MIN_EFFECTIVE_DRAWS, "subject"].unique()):
        warnings.warn(
            f"The predictions for {format_quoted(subjects)} have under {MIN_EFFECTIVE_DRAWS} effective draws, so their "
            "own outcomes may not be left out completely. Fit again with those outcomes missing.",
            stacklevel=3,
        )
    return table


def _find_outcome(fit: Posterior, name: str) -> Outcome:
    outcomes = {outcome.column: outcome for outcome in list_outcomes(fit.model)}
    if isinstance(name, str) and name in outcomes:
        return outcomes[name]
    if outcomes:
        advice = f"{suggest_nearest_name(name, outcomes)} Its outcomes: {format_quoted(outcomes)}."
    elif Capability.OUTCOME in fit.model.traits:
        advice = " Pass its subclass of Outcome to cct.load(path, components=[...])."
    else:
        advice = " Add one with model.replace(outcomes=[cct.Outcome(...)]), and fit again."
    raise ModelError(f"The model has no outcome {name!r}.{advice}")
