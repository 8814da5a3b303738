"""The scores of all subjects of a fit with judges, including those whom no reference rater rated."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.components.judges.judges import find_judges
from ccttools.components.judges.predictors import JudgeCoding, attach_predictors
from ccttools.data import Ratings, Rows
from ccttools.design.design import Design
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import UNSEEN
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.posterior.predictive_graph import build_average_rater_design
from ccttools.tables.points import AVERAGE_RATINGS, compute_average_ratings
from ccttools.tables.population_scores import simulate_subject_samples
from ccttools.tables.unrated import UNRATED_SCORES
from ccttools.utils.errors import DataError


def get_judge_coding(fit: Posterior) -> JudgeCoding:
    judges = find_judges(fit.model)
    assert judges is not None
    return JudgeCoding(**judges.coding)


def extend_to_all_subjects[P: Posterior](fit: P) -> P:
    """Return a view of `fit` for tables about subjects: it has all ratings, and the scores of all their subjects.

    Its `idata` has only scores and loadings. A fit without judges or subjects is returned as it is.
    """
    if fit.all_ratings is None or not fit.has_subjects:
        return fit
    draws = fit.get_derived_result(JUDGED_SUBJECTS)
    samples = Samples(fit.idata, draws["from_chain"].values, draws["from_draw"].values)
    posterior = xr.Dataset(
        {
            "score": (("chain", "draw", "subject", "construct"), draws["score"].values[None]),
            "loading": (("chain", "draw", "item", "construct"), samples["loading"][None]),
        },
        {"draw": np.arange(len(samples)), "construct": fit.idata["posterior"]["construct"].values},
    )
    return replace(
        fit,
        ratings=fit.all_ratings,
        idata=xr.DataTree.from_dict({"posterior": posterior}),
        record=replace(fit.record, choices={**fit.record.choices, "cells form a grid": True}),
        cache={AVERAGE_RATINGS.name: draws, UNRATED_SCORES.name: fit.get_derived_result(UNRATED_SCORES)},
        all_ratings=None,
    )


def predict_subjects(fit: Posterior, ratings: Ratings, are_new: bool = False) -> xr.Dataset:
    """Return `compute_average_ratings` and the `score` for the subjects of `ratings`, which has their predictors.

    Subjects with fitted reference ratings keep their draws, unless `are_new`. The others are drawn from the
    regression on the judges, which is their exact posterior.
    """
    source = Design.from_ratings(ratings, fit.record.choices)
    subjects = source.get_levels("subject")
    design = build_average_rater_design(fit, np.arange(len(subjects)), source)
    position = np.full(len(subjects), UNSEEN) if are_new else fit.design.get_levels("subject").get_indexer(subjects)
    samples = simulate_subject_samples(fit, design, {"subject": position})
    average = compute_average_ratings(fit, design, samples)
    return average.assign(score=(("sample", "subject", "construct"), samples["score"]))


def compute_fitted_predictors(fit: Posterior) -> tuple[pd.Index, np.ndarray]:
    """Return the labels of all fitted subjects, and their predictors."""
    coding = get_judge_coding(fit)
    table = coding.tabulate_ratings(fit.input_ratings)
    return table.subjects, coding.compute_predictors(table)


def attach_new_predictors(fit: Posterior, ratings: Ratings) -> Ratings:
    """Return new `ratings` with their subjects' predictors, from the new and the fitted ratings by judges."""
    coding = get_judge_coding(fit)
    table = new = coding.tabulate_ratings(ratings)
    if fit.has_subjects:
        fitted = coding.tabulate_ratings(fit.input_ratings)
        if ratings.origin.subjects_are_rows:  # row numbers do not identify subjects across tables
            fitted = replace(fitted, subjects=-1 - pd.RangeIndex(len(fitted.subjects)))
        table = fitted.update_from(new)
    return attach_predictors(ratings, new.subjects, coding.compute_predictors(table))


def read_rows_to_predict(fit: Posterior, source: Any) -> Rows:
    """Read rows to predict, and for a fit with judges add the fitted predictors of their subjects."""
    rows = fit.input_ratings.rows(source)
    if fit.all_ratings is None:
        return rows
    if len(judges := rows.labels["rater"].intersection(get_judge_coding(fit).judges, sort=False)):
        raise DataError(f"Rater {judges.tolist()[0]!r} is a judge, and the model predicts only reference ratings.")
    if len(unknown := rows.labels["subject"].difference(fit.input_ratings.labels["subject"], sort=False)):
        raise DataError(
            f"The fit has no ratings of subject {unknown.tolist()[0]!r} to predict from. Pass the judges' ratings of "
            "new subjects to score_new."
        )
    return attach_predictors(rows, *compute_fitted_predictors(fit))


def _predict_fitted_subjects(fit: Posterior) -> xr.Dataset:
    return predict_subjects(fit, attach_predictors(fit.input_ratings, *compute_fitted_predictors(fit)))


JUDGED_SUBJECTS = DerivedResult("judged_subjects", _predict_fitted_subjects)
