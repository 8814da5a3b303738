"""The levels of subjects at cut-offs in scale points, and the accuracy of those decisions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.data.cells import ensure_list
from ccttools.posterior.posterior import Posterior
from ccttools.tables.scored import ScoreDraws, build_id_table, require_scores, select_scoring_units
from ccttools.tables.scores import validate_cutoff
from ccttools.tables.summaries import build_level_grid, summarize_as, validate_ci_prob
from ccttools.tables.unrated import append_unrated, list_unrated_units
from ccttools.utils.errors import ModelError, is_real_number

type Cutoffs = float | Sequence[float]


def classify_subjects(fit: Posterior, cutoffs: Cutoffs, labels: Sequence[Any] | None) -> pd.DataFrame:
    require_scores(fit)
    values = normalize_cutoffs(cutoffs, fit.ratings)
    levels, score_draws = normalize_level_labels(labels, values.size + 1), ScoreDraws.from_fit(fit)
    points = score_draws.points.reshape(len(score_draws.points), -1)
    # Counts keep ties between levels exact.
    reached = np.array([(points >= cutoff).sum(0) for cutoff in values])
    probabilities = -np.diff(reached, axis=0, prepend=len(points), append=0) / len(points)
    level = values.size - probabilities[::-1].argmax(0)  # a tie goes to the higher level
    table = build_id_table(score_draws.ids, score_draws.constructs).assign(
        points=points.mean(0, dtype=float),
        level=pd.Index(levels)[level],
        probability=probabilities.max(0),
        **{f"prob_{label}": column for label, column in zip(levels, probabilities, strict=True)},
    )
    if not len(fit.ratings.unrated_visits):
        return table
    ids = build_id_table(list_unrated_units(fit), score_draws.constructs)
    return append_unrated(table, ids)  # no level without ratings


def summarize_classification(fit: Posterior, cutoffs: Cutoffs, occasion: Any, ci_prob: float) -> pd.DataFrame:
    validate_ci_prob(ci_prob)
    require_scores(fit)
    values, units = normalize_cutoffs(cutoffs, fit.ratings), select_scoring_units(fit.ratings, fit.design, occasion)
    score_draws = ScoreDraws.from_fit(fit)
    points = score_draws.points[:, units]
    summaries = pd.concat([_summarize_decisions(points >= cutoff, ci_prob) for cutoff in values], ignore_index=True)
    return build_level_grid({"cutoff": values, "construct": score_draws.constructs}).join(summaries)


def normalize_cutoffs(cutoffs: Cutoffs, ratings: Ratings) -> np.ndarray:
    values = ensure_list(cutoffs)
    if not values or not all(map(is_real_number, values)):
        raise ModelError(f"cutoffs must be one or more numbers in scale points, such as [2, 3], not {cutoffs!r}.")
    for value in values:
        validate_cutoff(value, ratings)
    if (np.diff(values) <= 0).any():
        raise ModelError(f"cutoffs must be strictly increasing, not {cutoffs!r}.")
    return np.array(values, dtype=float)


def normalize_level_labels(labels: Sequence[Any] | None, level_count: int) -> list[Any]:
    if labels is None:
        return list(range(level_count))
    values = ensure_list(labels)
    if not len(values) == len(set(map(str, values))) == level_count:
        raise ModelError(
            f"labels must be {level_count} distinct names, one more than the cutoffs and the lowest first, "
            f"not {labels!r}."
        )
    return values


def _summarize_decisions(is_above: np.ndarray, ci_prob: float) -> pd.DataFrame:
    """`is_above` is by draw, subject and construct. Errors are counted per draw, as shared raters correlate them."""
    probability = is_above.mean(0)
    is_passed, subject_count = probability >= 0.5, len(probability)
    false_passes, false_fails = (is_passed & ~is_above).sum(1), (~is_passed & is_above).sum(1)
    return pd.DataFrame(
        {
            **summarize_as("accuracy", 1 - (false_passes + false_fails) / subject_count, ci_prob),
            "consistency": (probability**2 + (1 - probability) ** 2).mean(0),
            **summarize_as("false_passes", false_passes, ci_prob),
            **summarize_as("false_fails", false_fails, ci_prob),
            "n_passed": is_passed.sum(0),
            "n_subjects": subject_count,
        }
    )
