"""Scores for ratings that were collected after the fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.components.judges.judges import find_reference_ratings
from ccttools.data import Ratings
from ccttools.data.facet import Facet
from ccttools.data.labels import build_label_index
from ccttools.data.table import normalize_column_name
from ccttools.design.design import Design
from ccttools.posterior.extension import UNSEEN, extend_with_fitted_ratings
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.rescoring import rescore_subjects
from ccttools.tables.change import UNPOOLED_SD_MULTIPLIER, build_change_table, validate_change_size
from ccttools.tables.judged_subjects import attach_new_predictors, extend_to_all_subjects, predict_subjects
from ccttools.tables.linkage import FITTED_COMPONENT, find_unit_components
from ccttools.tables.scored import ScoreDraws, require_scores
from ccttools.tables.scores import tabulate_scores, validate_cutoff
from ccttools.tables.unpooled_scores import compute_unpooled_scores
from ccttools.tables.unrated import append_unrated, score_unrated
from ccttools.utils.errors import DataError

CHANGE_COLUMNS = {
    "start": "previous",
    "mean": "change",
    **{name: f"change_{name}" for name in ("sd", "lower", "upper", "points", "points_lower", "points_upper")},
    "rests_on_prior": "change_rests_on_prior",
}


@dataclass(frozen=True)
class NewScores:
    """The table of `scores`, and that of `change` from each subject's previous occasion if any has one."""

    scores: pd.DataFrame
    change: pd.DataFrame | None

    def merge_tables(self) -> pd.DataFrame:
        if self.change is None:
            return self.scores
        change = self.change.rename(columns={"end": "occasion", **CHANGE_COLUMNS})
        change = change.astype({"previous": object} | dict.fromkeys(change.select_dtypes(bool), "boolean"))
        return self.scores.merge(change, how="left", on=["subject", "occasion", "construct"])


@dataclass(frozen=True)
class ScoringDesign:
    """New ratings with the fitted ratings of their subjects. `new_units` are the scoring units with a new rating.

    `ids` and `fitted_units` hold each scoring unit's labels, and its index in the fit or UNSEEN.
    """

    design: Design
    positions: dict[str, np.ndarray]
    ids: pd.DataFrame
    new_units: np.ndarray
    fitted_units: np.ndarray


def build_scoring_design(fit: Posterior, ratings: Ratings) -> ScoringDesign:
    subjects = fit.design.get_levels("subject").get_indexer(ratings.labels["subject"])
    if ratings.origin.subjects_are_rows:  # row numbers do not identify subjects across tables
        subjects[:] = UNSEEN
    unused = [name for name in ratings.columns if normalize_column_name(name) in ("occasion", "time")]
    if unused and not ratings.has("occasion") and (subjects >= 0).any():
        raise DataError(
            f"The new ratings have a column {unused[0]!r} and subjects that were fitted, but the fit names no "
            "occasions. Drop the column to pool the old and new ratings, or fit again with occasion=."
        )
    extension = extend_with_fitted_ratings(fit, ratings, subjects)
    design, positions = extension.design, extension.positions
    ids = design.build_label_table("visit" if ratings.has("occasion") else "subject")
    fitted_visits = pd.MultiIndex.from_arrays(list(fit.design.split_pairs("visit").values()))
    visits = [positions[role][codes] for role, codes in design.split_pairs("visit").items()]
    fitted_units = fitted_visits.get_indexer(pd.MultiIndex.from_arrays(visits))
    if not design.over_time and design.count_levels("occasion") > 1:
        design = _convert_visits_to_subjects(design)
    new_units = np.unique(design.compute_index(design.scoring_unit)[: extension.new_row_count])
    return ScoringDesign(design, positions, ids, new_units, fitted_units)


def score_new_ratings(
    fit: Posterior, source: Any, cutoff: float | None, size: float | None, ci_prob: float
) -> NewScores:
    require_scores(fit)
    validate_change_size(size)
    validate_cutoff(cutoff, fit.ratings)
    ratings = fit.input_ratings.new_ratings(source)
    if not len(ratings):
        return NewScores(_append_unrated(fit, ratings, fit.design, pd.DataFrame(), cutoff, ci_prob), None)
    if fit.all_ratings is not None:
        table = _score_judged_ratings(fit, ratings, cutoff, ci_prob)
        return NewScores(_append_unrated(fit, ratings, fit.design, table, cutoff, ci_prob), None)
    scoring = build_scoring_design(fit, ratings)
    design, positions, ids, new_units = scoring.design, scoring.positions, scoring.ids, scoring.new_units
    score_draws = replace(ScoreDraws.from_samples(fit, design, rescore_subjects(fit, design, positions)), ids=ids)
    connected_components = find_unit_components(design, positions["rater"] != UNSEEN)
    table = tabulate_scores(score_draws.select_units(new_units), cutoff, ci_prob)
    table["rests_on_prior"] = (connected_components[new_units] != FITTED_COMPONENT).repeat(score_draws.constructs.size)
    table = _append_unrated(fit, ratings, design, table, cutoff, ci_prob)
    follow_up_units = new_units[ids["subject"].duplicated().to_numpy()[new_units]]
    if not follow_up_units.size:
        return NewScores(table, None)
    unpooled = compute_unpooled_scores(fit, UNPOOLED_SD_MULTIPLIER, design, positions) if design.over_time else None
    return NewScores(
        table,
        build_change_table(
            score_draws,
            unpooled,
            connected_components,
            np.column_stack([follow_up_units - 1, follow_up_units]),
            size,
            ci_prob,
        ),
    )


def _score_judged_ratings(fit: Posterior, ratings: Ratings, cutoff: float | None, ci_prob: float) -> pd.DataFrame:
    """Predict each subject from the judges, and infer those with new reference ratings from these too."""
    if len(unknown := ratings.labels["rater"].difference(fit.input_ratings.labels["rater"], sort=False)):
        raise DataError(
            f"Rater {unknown.tolist()[0]!r} is neither a reference rater nor a judge of this fit. Leave out their "
            "ratings, or fit again with them."
        )
    if ratings.has("occasion") and len(ratings.labels["occasion"]) > 1:
        raise DataError("A fit with reference_raters= scores one occasion at a time, but the new ratings have several.")
    ratings = attach_new_predictors(fit, ratings)
    design = Design.from_ratings(ratings, fit.record.choices)
    predicted = predict_subjects(fit, ratings, are_new=ratings.origin.subjects_are_rows)
    score_draws = ScoreDraws.from_arrays(fit, design, predicted["score"].values, predicted["points"].values)
    table = tabulate_scores(score_draws, cutoff, ci_prob).assign(rests_on_prior=False)
    if (is_reference := find_reference_ratings(fit.model, design)).any():
        inferred = score_new_ratings(replace(fit, all_ratings=None), ratings.take(is_reference), cutoff, None, ci_prob)
        table = table.set_index(["subject", "construct"])
        table.update(inferred.scores.drop(columns="n_raters").set_index(["subject", "construct"]))
        return table.reset_index()
    return table


def _append_unrated(
    fit: Posterior, ratings: Ratings, design: Design, table: pd.DataFrame, cutoff: float | None, ci_prob: float
) -> pd.DataFrame:
    """Add the subjects whose new ratings are all missing. A fitted one keeps its latest fitted scores."""
    if not len(visits := ratings.unrated_visits):
        return table
    view = extend_to_all_subjects(fit)
    fitted = view.design
    subjects = fitted.get_levels("subject").get_indexer(build_label_index(visits.subjects))
    if ratings.origin.subjects_are_rows:
        subjects[:] = UNSEEN
    if (subjects >= 0).any():
        latest_units = (
            np.searchsorted(fitted.subject_of_scoring_unit, np.unique(subjects[subjects >= 0]), side="right") - 1
        )
        latest = tabulate_scores(ScoreDraws.from_fit(view).select_units(latest_units), cutoff, ci_prob).assign(
            rests_on_prior=False
        )
        table = pd.concat([table, latest], ignore_index=True)
    if (subjects >= 0).all():
        return table
    score_draws = score_unrated(fit, visits.take(np.flatnonzero(subjects < 0)), design)
    return append_unrated(table, tabulate_scores(score_draws, cutoff, ci_prob).assign(rests_on_prior=True))


def _convert_visits_to_subjects(design: Design) -> Design:
    """Treat each visit as a separate subject, because a fit of one occasion has no model of change."""

    def get_covariate(column: str, unit: str) -> pd.Series:
        return design.covariate(column, "visit" if unit == "subject" else unit)

    visit = design.compute_index("visit")
    facets = {
        **design.facets,
        "subject": Facet(design.get_levels("visit"), visit),
        "occasion": design.facets["occasion"].replace_levels(design.get_levels("occasion")[:1], 0 * visit),
    }
    # A later visit of a fitted subject does not belong to the new cohort.
    unseen = design.unseen and {
        **design.unseen,
        "subject": design.unseen["subject"][design.map_levels("visit", "subject")],
    }
    return Design(facets, design.n_categories, get_covariate, design.category, design.choices, unseen=unseen)
