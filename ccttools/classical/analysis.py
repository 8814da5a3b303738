"""Estimation of competences and an answer key from ratings, by one of three methods."""

from typing import Any

import numpy as np
import pandas as pd

from ccttools.classical.agreement import correlation_agreement, covariance_agreement, match_agreement
from ccttools.classical.answer_key import option_probabilities, select_answers, weighted_means
from ccttools.classical.minres import agreement_factors
from ccttools.classical.response_matrix import ResponseMatrix
from ccttools.classical.result import ClassicalConsensus
from ccttools.data import Ratings
from ccttools.data.decoding import build_category_labels, convert_to_points, decode_points
from ccttools.utils.errors import DataError, ModelError, require_probability, suggest_nearest_name
from ccttools.utils.formatting import format_count, format_quoted

METHODS = ("match", "covariance", "informal")
MIN_COMMON_QUESTIONS = 10  # a note is added if the median pair of raters has fewer questions in common


def classical_consensus(
    ratings: Ratings, method: str | None = None, *, share_true: float | None = None
) -> ClassicalConsensus:
    """Estimate competences, an answer key and the eigenvalue ratio by classical consensus analysis.

    Nothing is sampled. Each item of each subject and occasion is a separate question.

    Parameters
    ----------
    ratings : Ratings
        Ratings with at least 3 raters and 3 questions.
    method : {"covariance", "match", "informal"}, optional
        The default is "covariance" for two categories, "match" for nominal scales, and "informal" for ordered and
        continuous ones.
    share_true : float, optional
        For the covariance method, the proportion of items whose correct answer is the higher category; 0.5 by default.

    Returns
    -------
    ClassicalConsensus

    Examples
    --------
    >>> result = cct.classical_consensus(ratings)
    >>> result.ratio, result.has_consensus
    """
    if not isinstance(ratings, Ratings):
        raise DataError(f"Expected Ratings, not {type(ratings).__name__}; see cct.Ratings.from_long and from_wide.")
    method = _resolve_method(ratings, method, share_true)
    share_true = 0.5 if share_true is None else share_true
    matrix, category = ResponseMatrix.from_ratings(ratings), ratings.codes["category"].to_numpy()
    n_options, aggregation = ratings.n_categories[matrix.item], "mean" if method == "informal" else "first"
    if method == "informal":
        answers = matrix.arrange_values(
            convert_to_points(ratings, ratings.codes["item"].to_numpy(), category), aggregation
        )
        agreement = correlation_agreement(answers)
    else:
        answers = matrix.arrange_values(category, aggregation)
        agreement = (
            match_agreement(answers, n_options) if method == "match" else covariance_agreement(answers, share_true)
        )

    competence, second = agreement_factors(agreement)
    if np.isnan(competence).all():
        raise DataError(
            "Too few pairs of raters can be compared to identify their competences. It takes three raters who "
            f"share several questions with each other{', and whose answers vary' * (method == 'informal')}."
        )
    if method == "informal":
        key: dict[str, Any] = {"mean": decode_points(ratings, matrix.item, weighted_means(answers, competence))}
    else:
        prior = [1 - share_true, share_true] if method == "covariance" else 1.0
        key = _build_key(ratings, matrix, answers, option_probabilities(answers, competence, n_options, prior))

    names, present = ratings.labels["rater"], ~np.isnan(answers)
    raters = pd.DataFrame(
        {"rater": names, "competence": competence, "second_factor": second, "n_ratings": present.sum(1)}
    )
    notes = _build_notes(raters, present, method)
    if present.sum() < len(ratings):
        notes.append(f"Where a rater answered a question more than once, the {aggregation} answer is used.")
    return ClassicalConsensus(
        method,
        tuple(notes),
        raters,
        matrix.ids.assign(**key, n_ratings=present.sum(0)),
        pd.DataFrame(agreement, names.rename("rater"), names.rename("other_rater")),
    )


def _resolve_method(ratings: Ratings, method: str | None, share_true: float | None) -> str:
    binary = not ratings.is_continuous and bool((ratings.n_categories == 2).all())
    if method is None:
        method = "covariance" if binary else "match" if ratings.kind == "nominal" else "informal"
    if not isinstance(method, str) or method not in METHODS:
        raise ModelError(
            f"method must be one of {format_quoted(METHODS)}, not {method!r}.{suggest_nearest_name(method, METHODS)}"
        )
    if ratings.is_continuous and method != "informal":
        raise ModelError(f"The {method} method needs categories; for continuous ratings use 'informal'.")
    if ratings.kind == "nominal" and method == "informal" and not binary:
        raise ModelError("The informal method needs ordered ratings; for unordered classes use 'match'.")
    if method == "covariance" and not binary:
        raise ModelError("The covariance method needs two categories on every item; use 'match' or 'informal'.")
    if share_true is not None and method != "covariance":
        raise ModelError(f"share_true= belongs to the covariance method, not to {method!r}.")
    if share_true is not None:
        require_probability("share_true", share_true)
    return method


def _build_key(
    ratings: Ratings, matrix: ResponseMatrix, answers: np.ndarray, probability: np.ndarray
) -> dict[str, Any]:
    options, is_tied = select_answers(answers, probability)
    key = pd.Series(build_category_labels(ratings)[matrix.item, options].tolist())
    return {
        "answer": key.convert_dtypes().mask(is_tied) if is_tied.any() else key,
        "prob_answer": probability[np.arange(options.size), options],
    }


def _build_notes(raters: pd.DataFrame, present: np.ndarray, method: str) -> list[str]:
    notes, competence = [], raters["competence"]
    if len(unknown := raters.loc[competence.isna(), "rater"].tolist()):
        notes.append(
            f"Left out: {format_count(len(unknown), 'rater')} ({format_quoted(unknown)}), who share too few questions "
            "with the rest, or whose answers on those do not vary."
        )
    if len(capped := raters.loc[competence.abs() >= 1, "rater"].tolist()):
        notes.append(f"Competence is at its limit of 1 for {format_quoted(capped)}, whose answers then decide the key.")
    used = present[competence.notna()].astype(np.float32)
    common_counts = (used @ used.T)[np.triu_indices(len(used), 1)]
    if (median_count := np.median(common_counts[common_counts > 0])) < MIN_COMMON_QUESTIONS:
        notes.append(
            f"The median pair of raters shares only {median_count:g} of the questions, so all figures are rough."
        )
    if unweighted := int((~present[competence > 0].any(0)).sum()):
        fallback = "unknown" if method == "informal" else "the unweighted majority"
        notes.append(
            f"The key is {fallback} for {format_count(unweighted, 'question')} that no competent rater answered."
        )
    return notes
