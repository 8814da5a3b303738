"""Tables about subjects: their scores, the differences between them, and the consensus on each item."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.data.decoding import build_category_labels, compute_point_range, decode_points
from ccttools.posterior.draws import Samples, find_draws, stack_chains
from ccttools.posterior.importance_resampling import resample_without_covariates
from ccttools.posterior.posterior import Posterior
from ccttools.tables.points import AVERAGE_RATINGS, compute_raw_points
from ccttools.tables.scored import ScoreDraws, require_scores
from ccttools.tables.summaries import build_cell_ids, build_level_grid, summarize_draws
from ccttools.tables.unpooled_scores import compute_unpooled_scores
from ccttools.tables.unrated import append_unrated, score_fitted_unrated
from ccttools.utils.errors import ModelError, is_real_number


def summarize_subject_scores(fit: Posterior, cutoff: float | None, covariates: bool, ci_prob: float) -> pd.DataFrame:
    validate_cutoff(cutoff, fit.ratings)
    score_draws = ScoreDraws.from_fit(fit) if covariates else _score_without_covariates(fit)
    if (connected_components := fit.ratings.subject_pieces()).any():
        score_draws.extra_columns["piece"] = connected_components[fit.design.subject_of_scoring_unit]
    table = tabulate_scores(score_draws, cutoff, ci_prob)
    if not len(fit.ratings.unrated_visits):
        return table
    return append_unrated(table, tabulate_scores(score_fitted_unrated(fit, covariates), cutoff, ci_prob))


def tabulate_scores(score_draws: ScoreDraws, cutoff: float | None, ci_prob: float) -> pd.DataFrame:
    table = score_draws.build_table(ci_prob)
    return table if cutoff is None else table.assign(prob_above=(score_draws.points > cutoff).mean(0).ravel())


def validate_cutoff(cutoff: float | None, ratings: Ratings) -> None:
    if cutoff is not None and not is_real_number(cutoff):
        raise ModelError(f"cutoff must be one number in scale points, not {cutoff!r}. Call once for each cutoff.")
    low, high = compute_point_range(ratings)
    if cutoff is not None and not low <= cutoff <= high:
        raise ModelError(f"The cutoff is in scale points, from {low:g} to {high:g}; {cutoff:g} lies outside.")


def compare_subjects(fit: Posterior, a: Any, b: Any, occasion: Any, ci_prob: float) -> pd.DataFrame:
    score_draws, connected_components = ScoreDraws.from_fit(fit), fit.ratings.subject_pieces()
    first, second = (find_scoring_unit(fit, label, occasion) for label in (a, b))
    difference = score_draws.select_units(np.array([first])).subtract_draws(
        score_draws.select_units(np.array([second]))
    )
    table = difference.build_table(ci_prob, raw_column="raw_difference").drop(
        columns=["subject", "occasion", "n_raters"], errors="ignore"
    )
    table.insert(table.columns.get_loc("points"), "prob_greater", (difference.score > 0).mean(0).ravel())
    return table.assign(
        rests_on_prior=np.ptp(connected_components[fit.design.subject_of_scoring_unit[[first, second]]]) > 0
    )


def find_scoring_unit(fit: Posterior, subject: Any, occasion: Any) -> int:
    """Return the index of `subject`, or of their visit on `occasion`, by default the last."""
    design = fit.design
    scoring_units = np.flatnonzero(design.subject_of_scoring_unit == fit.ratings.position("subject", subject))
    if occasion is not None:
        occasion_index = fit.ratings.position("occasion", occasion)
        scoring_units = scoring_units[design.split_pairs("visit")["occasion"][scoring_units] == occasion_index]
        if not scoring_units.size:
            raise ModelError(f"Subject {subject!r} was not rated on occasion {occasion!r}.")
    return int(scoring_units[-1])


def select_plausible_values(fit: Posterior, n: int) -> pd.DataFrame:
    require_scores(fit)
    score = find_draws(fit.idata, fit.design.qualify_name("score"))
    draws = stack_chains(score)
    if not isinstance(n, Integral) or not 1 <= n <= len(draws):
        raise ModelError(f"n must be a whole number from 1 to {len(draws)}, the fit's draws, not {n!r}.")
    chosen = draws[np.linspace(0, len(draws) - 1, n).round().astype(int)]
    ids = pd.DataFrame({"draw": range(n)}).merge(fit.design.build_label_table(fit.design.scoring_unit), how="cross")
    return ids.merge(build_level_grid({"construct": score["construct"].values}), how="cross").assign(
        score=chosen.ravel().astype(float)
    )


def summarize_expected_ratings(fit: Posterior, ci_prob: float, rating_mask: np.ndarray) -> pd.DataFrame:
    """`rating_mask` selects the ratings that `raw_mean` and `n_ratings` include."""
    design, ratings, average = fit.design, fit.ratings, fit.get_derived_result(AVERAGE_RATINGS)
    cell = design.qualify_name("cell")
    cells, table = design.split_pairs(cell), build_cell_ids(fit)
    probability = average["probability"].values
    item = design.compute_index("item")
    values = decode_points(ratings, item, compute_raw_points(ratings, design))
    count = np.bincount(design.compute_index(cell)[rating_mask], minlength=len(table))
    return table.assign(
        **summarize_draws(average["expected"].values, ci_prob),
        answer=build_category_labels(ratings)[cells["item"], probability.argmax(1)].tolist(),
        prob_answer=probability.max(1),
        truth=average["truth"].values,
        raw_mean=np.bincount(design.compute_index(cell), values * rating_mask, len(table))
        / np.where(count > 0, count, np.nan),
        n_ratings=count,
    )


def _score_without_covariates(fit: Posterior) -> ScoreDraws:
    if fit.design.over_time:
        require_scores(fit)
        return compute_unpooled_scores(fit, sd_multiplier=1.0)
    score_draws = ScoreDraws.from_fit(fit)
    if not {"score_effect", "group_level_1", "judge_slope"} & set(fit.idata["posterior"]):
        return score_draws
    average = fit.get_derived_result(AVERAGE_RATINGS)
    samples = Samples(fit.idata, average["from_chain"].values, average["from_draw"].values)
    sample_indices, effective_draws = resample_without_covariates(fit, samples)
    score, points = (
        np.take_along_axis(x, sample_indices[:, :, None], axis=0) for x in (samples["score"], score_draws.points)
    )
    return replace(
        score_draws,
        score=score,
        points=points,
        extra_columns=score_draws.extra_columns.assign(effective_draws=effective_draws),
    )
