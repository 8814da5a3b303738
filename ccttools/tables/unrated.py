"""Scores of subjects without ratings: the fitted population's distribution, given their covariates."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.data.cells import normalize_rating, parse_number
from ccttools.data.labels import build_label_index, match_labels
from ccttools.data.times import compute_occasion_times
from ccttools.data.unrated import UnratedVisits
from ccttools.design.design import MISSING_LEVEL, Design
from ccttools.design.formula import list_codings
from ccttools.posterior.extension import UNSEEN
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.posterior.predictive_graph import build_placeholder_covariate
from ccttools.tables.population_scores import simulate_scores
from ccttools.tables.scored import ScoreDraws
from ccttools.utils.errors import DataError

MAX_IMPUTATIONS, MAX_IMPUTED_UNITS = 200, 2000
# A slope is not extrapolated to a value that is more SDs than this from the fitted mean, such as an age of 999.
MAX_Z_SCORE = 10


def compute_unrated_draws(fit: Posterior) -> xr.Dataset:
    """Return draws of `score` and `points` for the unrated subjects of `fit.ratings`."""
    if not len(fit.ratings.unrated_visits) or "score" not in fit.idata["posterior"]:
        return xr.Dataset()
    score_draws = score_unrated(fit, fit.ratings.unrated_visits, fit.design)
    dims = ("sample", "unrated_case", "construct")
    return xr.Dataset({"score": (dims, score_draws.score), "points": (dims, score_draws.points)})


def list_unrated_units(fit: Posterior) -> pd.DataFrame:
    """Return the ids of the scoring units of the fit's unrated subjects."""
    return _select_scoring_units(fit.ratings.unrated_visits, fit.design)[1]


def score_fitted_unrated(fit: Posterior, use_covariates: bool) -> ScoreDraws:
    if not use_covariates:
        return score_unrated(fit, replace(fit.ratings.unrated_visits, covariates={}), fit.design)
    draws = fit.get_derived_result(UNRATED_SCORES)
    return _build_score_draws(fit, list_unrated_units(fit), draws["score"].values, draws["points"].values)


def score_unrated(fit: Posterior, visits: UnratedVisits, occasion_design: Design) -> ScoreDraws:
    """Score `visits` on the occasions of `occasion_design`, averaging over each covariate that is unknown."""
    visits, ids = _select_scoring_units(visits, occasion_design)
    codings = _get_codings(fit)
    profiles = pd.DataFrame(
        {name: _encode_values(visits, name, coding) for name, coding in codings.items()}, ids.index, dtype=object
    )
    occasion = (
        occasion_design.get_levels("occasion").get_indexer(ids["occasion"]) if "occasion" in ids else 0 * ids.index
    )
    profile_index = profiles.groupby([np.asarray(occasion), *map(profiles.get, codings)], dropna=False).ngroup()
    first_rows = np.unique(profile_index, return_index=True)[1]

    is_incomplete = profiles.iloc[first_rows].isna().any(axis=1).to_numpy()
    imputation_count = int(np.clip(MAX_IMPUTED_UNITS // max(is_incomplete.sum(), 1), 1, MAX_IMPUTATIONS))
    unit_counts = np.where(is_incomplete, imputation_count, 1)
    rows = first_rows.repeat(unit_counts)
    covariates = _impute_covariates(fit, profiles.iloc[rows].reset_index(drop=True), codings)
    simulated = _simulate_scoring_units(fit, covariates, np.asarray(occasion)[rows], occasion_design)

    # Successive draws cycle through a profile's imputations.
    sample = np.arange(len(simulated.score))[:, None]
    unit_index = (unit_counts.cumsum() - unit_counts + sample % unit_counts)[:, profile_index]
    return _build_score_draws(fit, ids, simulated.score[sample, unit_index], simulated.points[sample, unit_index])


def append_unrated(table: pd.DataFrame, unrated_table: pd.DataFrame) -> pd.DataFrame:
    """Concatenate tables of scores, with the flag `unrated`. Integer columns only in `table` become nullable."""
    nullable = dict.fromkeys(table.select_dtypes("integer").columns.difference(unrated_table.columns), "Int64")
    tables = [table.astype(nullable).assign(unrated=False)] if len(table) else []
    return pd.concat([*tables, unrated_table.assign(unrated=True)], ignore_index=True)


def drop_unrated(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["unrated"]].drop(columns="unrated") if "unrated" in table else table


def _select_scoring_units(visits: UnratedVisits, design: Design) -> tuple[UnratedVisits, pd.DataFrame]:
    """Select one unit per subject, or over time one per listed occasion of `design`, by default its first."""
    ids = pd.DataFrame({"subject": build_label_index(visits.subjects)})
    if design.over_time:
        if not (occasions := design.get_levels("occasion").tolist()):
            raise DataError("There are no ratings in the new table, and this fit has no occasions to score them on.")
        matches = match_labels(["" if label is None else label for label in visits.occasions], occasions)
        is_known = pd.Series([match is not None for match in matches])
        ids["occasion"] = build_label_index([occasions[0] if match is None else match for match in matches])
        ids = ids[is_known | ~is_known.groupby(ids["subject"], sort=False).transform("any")]
    ids = ids.drop_duplicates()
    return visits.take(ids.index), ids.reset_index(drop=True)


def _get_codings(fit: Posterior) -> dict[str, dict[str, Any]]:
    """The fitted coding of each covariate of subjects or visits: a slope's mean and SD, or the levels."""
    codings: dict[str, dict[str, Any]] = {}
    for dim, column in fit.design.groupings.items():
        codings[column] = {"levels": fit.idata["posterior"].indexes.get(dim, pd.Index([])).tolist(), "is_pooled": True}
    for unit, column, coding in list_codings(fit.design):
        if unit in ("subject", "visit"):
            codings[column] = coding | {"unit": unit}
    return codings


def _encode_values(visits: UnratedVisits, name: str, coding: dict[str, Any]) -> list[Any]:
    """Each visit's value in the fitted coding, or None if the fit cannot use it."""
    texts = visits.get_covariate(name)
    if "levels" not in coding:
        numbers = [None if text is None else parse_number(text) for text in texts]
        limit = MAX_Z_SCORE * coding["sd"]
        return [x if x is not None and abs(x - coding["mean"]) <= limit else None for x in numbers]
    levels = {normalize_rating(level): level for level in coding["levels"]}
    exact_levels = set(coding["levels"])
    # A pooled group that was not fitted is drawn from the population of groups.
    default = MISSING_LEVEL if coding.get("is_pooled") else None
    return [
        default
        if text is None
        else text
        if text in exact_levels
        else levels.get(normalize_rating(text), default and text)
        for text in texts
    ]


def _impute_covariates(fit: Posterior, profiles: pd.DataFrame, codings: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """Fill each row from one fitted scoring unit. A fit without subjects has only the levels and the means."""
    design, rng = fit.design, np.random.default_rng(fit.record.seed)
    donors = np.resize(rng.permutation(design.count_levels(design.scoring_unit)), len(profiles))
    for name in profiles.columns[profiles.isna().any()]:
        coding = codings[name]
        if len(design):
            rows = donors if coding["unit"] == design.scoring_unit else design.subject_of_scoring_unit[donors]
            values = design.covariate(name, coding["unit"]).to_numpy(object)[rows]
        else:
            values = np.resize(np.array(coding.get("levels") or [coding["mean"]], dtype=object), len(profiles))
        profiles[name] = np.where(profiles[name].isna(), values, profiles[name])
    return profiles.infer_objects()


def _simulate_scoring_units(
    fit: Posterior, covariates: pd.DataFrame, occasion: np.ndarray, occasion_design: Design
) -> ScoreDraws:
    """Each row of `covariates` is a new subject with a single visit."""
    fitted, unit_count = fit.design, len(covariates)
    unit_index, item = np.divmod(np.arange(unit_count * fitted.count_levels("item")), fitted.count_levels("item"))

    def get_covariate(column: str, unit: str) -> pd.Series:
        if unit in ("subject", "visit"):
            return covariates[column]
        if unit == "item":
            return fitted.covariate(column, unit)
        return build_placeholder_covariate(fit, column, unit, unit_index.size if unit == "rating" else 1)

    occasions = occasion_design.get_levels("occasion") if fitted.over_time else pd.RangeIndex(1)
    design = fitted.replace_rows(
        get_covariate,
        None,
        subject=(pd.RangeIndex(unit_count), unit_index),
        item=(fitted.get_levels("item"), item),
        rater=(fitted.get_levels("rater")[:1], 0 * item),
        occasion=(occasions, occasion[unit_index]),
    )
    positions = {"subject": np.full(unit_count, UNSEEN), "rater": np.array([0]), "occasion": np.array([0])}
    if fitted.over_time:
        positions["occasion"] = fitted.get_levels("occasion").get_indexer(occasions)
        times = pd.Series(compute_occasion_times(occasions.tolist())[0])
        times.update(pd.Series(occasion_design.times).groupby(occasion_design.compute_index("occasion")).mean())
        design = replace(
            design, times=times.to_numpy()[occasion[unit_index]], fixed_visits=np.zeros(unit_count, dtype=bool)
        )
    return simulate_scores(fit, design, positions)


def _build_score_draws(fit: Posterior, ids: pd.DataFrame, score: np.ndarray, points: np.ndarray) -> ScoreDraws:
    raw_means, extra_columns = np.full(score.shape[1:], np.nan), pd.DataFrame({"n_raters": 0}, ids.index)
    return ScoreDraws(ids, fit.idata["posterior"]["construct"].values, score, points, raw_means, extra_columns)


UNRATED_SCORES = DerivedResult("unrated_scores", compute_unrated_draws)
