"""Tables of culture membership, and of the consensus in each culture."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ccttools.components.cultures.deviations import SCORE_OFFSET
from ccttools.components.cultures.mixture import SELECTED_CULTURE
from ccttools.components.judges.judges import find_reference_ratings
from ccttools.graph.capability import Capability
from ccttools.posterior.draws import find_draws, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.tables import scores
from ccttools.tables.answer_key import summarize_answer_key
from ccttools.tables.points import AVERAGE_RATINGS
from ccttools.tables.scored import ScoreDraws, require_scores
from ccttools.tables.summaries import build_level_grid
from ccttools.utils.errors import ModelError, require_choice


def estimate_membership(fit: Posterior) -> np.ndarray:
    """Return the posterior membership probabilities, by rater and culture."""
    if Capability.CULTURES not in fit.model.traits:
        return np.ones((fit.design.count_levels("rater"), 1))
    probabilities = stack_chains(find_draws(fit.idata, "membership")).mean(0, dtype=float)
    return probabilities / probabilities.sum(1, keepdims=True)


def summarize_cultures(fit: Posterior) -> pd.DataFrame:
    if not fit.ratings.has("rater"):
        raise ModelError("Cultures are groups of raters, and these ratings name none.")
    probabilities = estimate_membership(fit)
    table = build_level_grid({"rater": fit.design.get_levels("rater"), "culture": range(1, probabilities.shape[1] + 1)})
    return table.assign(probability=probabilities.ravel())


def summarize_consensus(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    """Concatenate the consensus of each culture. Raw statistics use the raters for whom it is the modal culture."""
    if Capability.CULTURES not in fit.model.traits:
        return _summarize_culture_consensus(fit, ci_prob, None, find_reference_ratings(fit.model, fit.design))
    probabilities = estimate_membership(fit)
    modal_culture = probabilities.argmax(1)[fit.design.compute_index("rater")]
    tables = {
        k + 1: _summarize_culture_consensus(fit, ci_prob, k, modal_culture == k) for k in range(probabilities.shape[1])
    }
    return pd.concat(tables, names=["culture"]).reset_index("culture").reset_index(drop=True)


def _summarize_culture_consensus(
    fit: Posterior, ci_prob: float, culture: int | None, rating_mask: np.ndarray
) -> pd.DataFrame:
    if Capability.CLASSES in fit.model.traits:
        return summarize_answer_key(fit, ci_prob, culture, rating_mask)
    table = scores.summarize_expected_ratings(
        fit if culture is None else _condition_on_culture(fit, culture), ci_prob, rating_mask
    )
    return table.assign(answer=table["mean"]).drop(columns="prob_answer") if fit.ratings.is_continuous else table


def summarize_culture_scores(
    fit: Posterior, culture: int, cutoff: float | None, covariates: bool, ci_prob: float
) -> pd.DataFrame:
    """Summarize the scores of `culture`, numbered from 1. Raw statistics use the raters for whom it is modal."""
    require_scores(fit)
    if Capability.CULTURES not in fit.model.traits:
        raise ModelError("culture= requires a fit with cultures=2 or more.")
    if not covariates:
        raise ModelError("covariates=False applies to the mean over cultures, so it cannot be combined with culture=.")
    probabilities, design = estimate_membership(fit), fit.design
    require_choice("culture", culture, tuple(range(1, probabilities.shape[1] + 1)))
    scores.validate_cutoff(cutoff, fit.ratings)
    index = int(culture) - 1
    score_draws = ScoreDraws.from_fit(_condition_on_culture(fit, index), probabilities.argmax(1) == index)
    offset = stack_chains(find_draws(fit.idata, SCORE_OFFSET))[..., index][:, design.subject_of_scoring_unit]
    return scores.tabulate_scores(replace(score_draws, score=score_draws.score + offset), cutoff, ci_prob)


def _condition_on_culture(fit: Posterior, culture: int) -> Posterior:
    """Return a copy of `fit` in which every rater belongs to `culture`."""
    record = replace(fit.record, choices={**fit.record.choices, SELECTED_CULTURE: culture})
    conditioned_fit, name = replace(fit, record=record, cache={}), f"average_ratings_{culture + 1}"
    if name not in fit.cache:
        fit.cache[name] = conditioned_fit.get_derived_result(AVERAGE_RATINGS)
    conditioned_fit.cache[AVERAGE_RATINGS.name] = fit.cache[name]
    return conditioned_fit
