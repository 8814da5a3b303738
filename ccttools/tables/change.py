"""How much each subject has changed between two occasions."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.graph.capability import Capability
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.tables.linkage import find_unit_components
from ccttools.tables.scored import ScoreDraws
from ccttools.tables.unpooled_scores import compute_unpooled_scores
from ccttools.utils.errors import ModelError

# Multiplies the prior SD: large enough to avoid most shrinkage, and small enough for ratings at a scale endpoint.
UNPOOLED_SD_MULTIPLIER = 2.0
ESTIMATE_COLUMNS = ["mean", "sd", "lower", "upper", "prob_greater", "points"]
MIN_PROBABILITY_GAP = 0.2  # two values of prob_greater on opposite sides of 0.5 disagree if this far apart


def compute_unpooled_draws(fit: Posterior) -> xr.Dataset:
    """Return draws of each fitted visit's `score` and `points`, given only that visit's ratings."""
    unpooled, dims = compute_unpooled_scores(fit, UNPOOLED_SD_MULTIPLIER), ("sample", "visit", "construct")
    return xr.Dataset({"score": (dims, unpooled.score), "points": (dims, unpooled.points)})


def has_change(fit: Posterior) -> bool:
    """Return whether the model has scores, and some subject has two visits."""
    design = fit.design
    return (
        design.over_time
        and Capability.LOADINGS in fit.model.traits
        and design.count_levels("visit") > design.count_levels("subject")
    )


def summarize_change(
    fit: Posterior, start: Any, end: Any, size: float | None, ci_prob: float, pooled: bool
) -> pd.DataFrame:
    design = fit.design
    if not design.over_time:
        raise ModelError("This fit has one occasion. Name the column of occasions in occasion= or time=.")
    validate_change_size(size)
    subject, occasion = design.split_pairs("visit").values()
    visits = pd.Series(np.arange(subject.size), subject)

    def select_visits(label: Any, default_aggregation: str) -> pd.Series:
        if label is None:
            return visits.groupby(level=0).agg(default_aggregation)
        return visits[occasion == fit.ratings.position("occasion", label)]

    pairs = pd.concat([select_visits(start, "min"), select_visits(end, "max")], axis=1, join="inner").to_numpy()
    pairs = pairs[pairs[:, 0] != pairs[:, 1] if start is not None and end is not None else pairs[:, 0] < pairs[:, 1]]
    if not len(pairs):
        raise ModelError("No subject was rated on two such occasions. fit.forecast() estimates those that were missed.")
    return _compare_visits(fit, pairs, size, ci_prob, pooled)


def summarize_latest_change(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    """Return the table of `change` for each subject's last visit and the one before it."""
    subject = pd.Series(fit.design.subject_of_scoring_unit)
    last = np.flatnonzero(subject.duplicated() & ~subject.duplicated(keep="last"))
    return _compare_visits(fit, np.column_stack([last - 1, last]), None, ci_prob, pooled=False)


def _compare_visits(
    fit: Posterior, pairs: np.ndarray, size: float | None, ci_prob: float, pooled: bool
) -> pd.DataFrame:
    score_draws, unpooled_draws = ScoreDraws.from_fit(fit), fit.get_derived_result(UNPOOLED_DRAWS)
    unpooled = replace(score_draws, score=unpooled_draws["score"].values, points=unpooled_draws["points"].values)
    return build_change_table(score_draws, unpooled, find_unit_components(fit.design), pairs, size, ci_prob, pooled)


def build_change_table(
    score_draws: ScoreDraws,
    unpooled: ScoreDraws | None,
    connected_components: np.ndarray,
    pairs: np.ndarray,
    size: float | None,
    ci_prob: float,
    pooled: bool = False,
) -> pd.DataFrame:
    """Summarize the second minus the first scoring unit of each row of `pairs`.

    The main columns come from `unpooled`, unless `pooled` is true. Shrinkage would hide the few subjects who change
    in the opposite direction to the population, and monitoring has to detect those.
    """
    start, end = pairs.T
    before, after = score_draws.select_units(start), score_draws.select_units(end)
    ids = pd.DataFrame({"subject": after.ids["subject"], "start": before.ids["occasion"], "end": after.ids["occasion"]})

    def summarize_difference(scores: ScoreDraws) -> pd.DataFrame:
        difference = replace(
            scores.select_units(end).subtract_draws(scores.select_units(start)), ids=ids, extra_columns=ids[[]]
        )
        table = difference.build_table(ci_prob, raw_column="raw_change")
        table.insert(table.columns.get_loc("points"), "prob_greater", (difference.score > 0).mean(0).ravel())
        return table if size is None else table.assign(prob_exceeds=(difference.points / size > 1).mean(0).ravel())

    table = pooled_table = summarize_difference(score_draws)
    if unpooled is not None:
        unpooled_table = summarize_difference(unpooled)
        is_outside = ~pooled_table["mean"].between(unpooled_table["lower"], unpooled_table["upper"])
        pooled_probability, unpooled_probability = pooled_table["prob_greater"], unpooled_table["prob_greater"]
        is_opposed = ((pooled_probability > 0.5) != (unpooled_probability > 0.5)) & (
            (pooled_probability - unpooled_probability).abs() >= MIN_PROBABILITY_GAP
        )
        estimates = [
            unpooled_table[ESTIMATE_COLUMNS].add_prefix("own_"),
            pooled_table[ESTIMATE_COLUMNS].add_prefix("pooled_"),
        ]
        table = pd.concat([pooled_table if pooled else unpooled_table, *estimates], axis=1).assign(
            disagrees=is_outside | is_opposed
        )
    return table.assign(
        rests_on_prior=(connected_components[start] != connected_components[end]).repeat(score_draws.constructs.size)
    )


def validate_change_size(size: float | None) -> None:
    if size is not None and (not isinstance(size, Real) or not np.isfinite(float(size)) or size == 0):
        raise ModelError(f"size is a change in scale points, above 0 for a rise and below for a fall, not {size!r}.")


UNPOOLED_DRAWS = DerivedResult("own_scores", compute_unpooled_draws)
