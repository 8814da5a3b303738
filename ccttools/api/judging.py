"""Separates the reference ratings, which a model with `Judges` describes, from the judges' ratings."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ccttools.components.factors.factors import Factors
from ccttools.components.judges.judges import find_judges
from ccttools.components.judges.predictors import (
    PREDICTOR_PREFIX,
    JudgeCoding,
    attach_predictors,
    format_predictor_column,
)
from ccttools.data import Ratings
from ccttools.design.formula import format_formula, parse_formula
from ccttools.graph.specification import ModelSpecification, build_validated_design
from ccttools.utils.errors import ModelError

MIN_REFERENCE_SUBJECTS = 5


def select_reference_ratings(ratings: Ratings, reference_raters: Sequence[Any]) -> Ratings:
    """Return the ratings by `reference_raters`, after validating that judges can be calibrated on them."""
    design = build_validated_design(ratings)
    if not (ratings.has("rater") and ratings.has("subject")):
        raise ModelError("reference_raters= requires ratings that name their rater= and subject=.")
    if design.over_time:
        raise ModelError("reference_raters= is for one occasion. Name subject and occasion together in subject=.")
    if ratings.kind == "nominal":
        raise ModelError("reference_raters= requires ordered or continuous ratings; for classes, use known=.")
    indices = [ratings.position("rater", label) for label in reference_raters]
    is_reference, subject = np.isin(design.compute_index("rater"), indices), design.compute_index("subject")
    if is_reference.all():
        raise ModelError("reference_raters= lists every rater, so there is no judge. Omit it.")
    if (count := np.intersect1d(subject[is_reference], subject[~is_reference]).size) < MIN_REFERENCE_SUBJECTS:
        raise ModelError(
            f"reference_raters= requires at least {MIN_REFERENCE_SUBJECTS} subjects whom both a reference rater and a "
            f"judge rated, but there are {count}."
        )
    if (is_unrated := design.count_ratings(["item"], is_reference) == 0).any():
        raise ModelError(
            f"No reference rater rated item {ratings.labels['item'][is_unrated].tolist()[0]!r}, so it has no truth. "
            "Leave it out when reading."
        )
    return replace(ratings.take(is_reference), _unrated=ratings.unrated_visits)


def list_grouping_columns(ratings: Ratings) -> list[str]:
    """Return the id columns whose groups have at least two subjects on average, such as prompt and system."""
    counts = ratings.build_subject_table().nunique()
    return [column for column in ratings.subject_columns if 2 <= counts[column] <= len(ratings.labels["subject"]) / 2]


def apply_judges[M: ModelSpecification](model: M, ratings: Ratings) -> tuple[M, Ratings]:
    """Return `model` with the coding of the judges in `ratings`, and the reference ratings with their predictors.

    Both are unchanged if the model has no `Judges`, or if `ratings` are such a result already.
    """
    if (judges := find_judges(model)) is None:
        return model, ratings
    build_validated_design(ratings)
    if judges.coding and format_predictor_column(0) in ratings.columns:
        return model, ratings
    reference, truth = select_reference_ratings(ratings, judges.reference_raters), model.truth
    if not isinstance(truth, Factors):
        raise ModelError("reference_raters= requires a model with scores, whose truth is cct.Factors.")
    if truth.exploratory:
        raise ModelError("reference_raters= requires known constructs, so factors= must name their items.")
    structure = truth.resolve_loadings(build_validated_design(reference)).structure
    weights = np.zeros((len(ratings.labels["item"]), len(structure.names)))
    for construct, (items, signs) in enumerate(zip(structure.items, structure.signs, strict=True)):
        weights[items, construct] = np.array(signs) / len(items)
    coding = JudgeCoding.estimate_from(
        ratings,
        ratings.labels["rater"].drop(reference.labels["rater"]).tolist(),
        weights,
        list(dict.fromkeys([*truth.groups, *list_grouping_columns(ratings)])),
        _remove_modelled_terms(judges.effects, truth),
    )
    coded = replace(judges, reference_raters=reference.labels["rater"].tolist(), coding=asdict(coding))
    table = coding.tabulate_ratings(ratings)
    return (
        model.replace(terms=[coded if term is judges else term for term in model.terms], notes=model.notes),
        attach_predictors(reference, table.subjects, coding.compute_predictors(table)),
    )


def keep_used_columns(model: ModelSpecification, ratings: Ratings, used_columns: Iterable[str]) -> Ratings:
    """Return `ratings` with the covariates among `used_columns`, and those that the tables of any judges need."""
    columns = [column for column in used_columns if not column.startswith(PREDICTOR_PREFIX) or not find_judges(model)]
    if judges := find_judges(model):
        terms = parse_formula(judges.effects) if judges.effects else []
        columns += [*(factor.column for term in terms for factor in term), *judges.coding["variance_ratios"]]
    return ratings.keep_columns(columns)


def _remove_modelled_terms(formula: str | None, truth: Factors) -> str | None:
    """Return the terms of `formula` that the mean of the scores does not depend on yet."""
    modelled = [{factor.column for factor in term} for term in parse_formula(truth.effects)] if truth.effects else []
    modelled += [{column} for column in truth.groups]
    terms = parse_formula(formula) if formula else []
    return format_formula([term for term in terms if {factor.column for factor in term} not in modelled]) or None
