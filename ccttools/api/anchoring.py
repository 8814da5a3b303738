"""Adds the `anchors=` of a fit to its model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from ccttools.components.common.anchors import Anchors
from ccttools.components.responses.known_ratings import KnownRatings
from ccttools.data import Ratings
from ccttools.graph.priors import PriorOrValue
from ccttools.graph.specification import ModelSpecification, build_validated_design
from ccttools.posterior.anchoring.earlier_fit import build_anchors_from_fit
from ccttools.posterior.anchoring.fixed_values import build_anchors_from_table
from ccttools.posterior.anchoring.variables import replace_anchors
from ccttools.posterior.posterior import Posterior
from ccttools.storage.anonymization import validate_group_sizes
from ccttools.tables.unpooled_scores import SCORE_MOMENTS
from ccttools.utils.errors import ModelError


def apply_anchors[M: ModelSpecification](
    model: M, ratings: Ratings, source: Any, priors: Mapping[str, PriorOrValue] | None = None
) -> M:
    """Return `model` with `priors`, and with the anchors from any `source` in place of those that it had."""
    if source is not None:
        build_validated_design(ratings)
        if isinstance(source, Posterior):
            model = _drop_earlier_benchmarks(model, source)
        # The priors determine which variables are free, and may include those that the anchors declare.
        declared = {name: prior for name, prior in (priors or {}).items() if name in model.collect_priors()}
        model = model.replace(priors=declared, notes=model.notes)
        model = replace_anchors(model, _build_anchors(model, ratings, source))
    return model.replace(priors=priors, notes=model.notes) if priors else model


def _drop_earlier_benchmarks[M: ModelSpecification](model: M, earlier: Posterior) -> M:
    """The known ratings in `earlier.model` are of its own subjects, whose ids the new cohort may reuse."""
    terms = [
        replace(term, known={})
        if isinstance(term, KnownRatings) and any(term is x for x in earlier.model.terms)
        else term
        for term in model.terms
    ]
    return model.replace(terms=terms, notes=model.notes)


def _build_anchors(model: ModelSpecification, ratings: Ratings, source: Any) -> Anchors:
    if isinstance(source, pd.DataFrame):
        return build_anchors_from_table(model, ratings, source)
    if not isinstance(source, Posterior):
        raise ModelError(
            f"anchors= takes a Fit or a DataFrame of fixed values, not {type(source).__name__}. Open a saved fit "
            "with cct.load."
        )
    anchors, moments = build_anchors_from_fit(model, ratings, source), source.get_derived_result(SCORE_MOMENTS)
    rows = zip(source.idata["posterior"]["construct"].values, moments["mean"].values, moments["sd"].values, strict=True)
    earlier_cohort = {str(construct): (float(mean), float(sd)) for construct, mean, sd in rows}
    return replace(anchors, earlier_cohort=earlier_cohort, privacy_error=_find_privacy_error(source))


def _find_privacy_error(earlier: Posterior) -> str | None:
    """Anchors are estimates from the earlier subjects, so the minimum group sizes apply to those too."""
    try:
        if earlier.has_subjects:
            validate_group_sizes(earlier.model, earlier.ratings)
    except ModelError as error:
        return str(error)
    return None
