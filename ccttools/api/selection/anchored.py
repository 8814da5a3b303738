"""The default model for ratings that are anchored to an earlier fit: that fit's model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ccttools.api.facades import Fit, Model
from ccttools.components.responses.copied import allow_for_copies
from ccttools.components.responses.known_ratings import KnownRatings
from ccttools.data import Ratings
from ccttools.graph.specification import build_validated_design
from ccttools.posterior.anchoring.variables import replace_anchors, require_anchorable
from ccttools.utils.errors import ModelError


def select_anchored_model(
    earlier: Fit,
    ratings: Ratings,
    factors: Any,
    subject_effects: str | None,
    groups: Sequence[str] | None,
    change: Any,
    known: Any,
    other_options: Mapping[str, bool],
) -> Model:
    """Return the model of `earlier` for a new cohort, without anchors. `other_options` says which were specified."""
    if specified := [name for name, is_specified in other_options.items() if is_specified]:
        raise ModelError(f"With anchors=, the model is that of the earlier fit, so {specified[0]}= does not apply.")
    model = replace_anchors(earlier.model, None)
    truth = require_anchorable(model, "the earlier fit")
    priors, design = truth.priors, build_validated_design(ratings)
    truth = replace(
        truth,
        factors=truth.factors if factors is None else factors,
        effects=subject_effects,
        spread=None,
        change=change,
        groups=truth.groups if groups is None else groups,
        priors={},
    )
    if known is not None and not any(isinstance(term, KnownRatings) for term in model.terms):
        raise ModelError("known= would move the points off the scale of the fit in anchors=, which has no known=.")
    return model.replace(
        truth=truth.replace_priors(priors),
        terms=[replace(term, known=known) if isinstance(term, KnownRatings) else term for term in model.terms],
        raters=[effect.resolve_settings(design) for effect in model.raters],
        response=allow_for_copies(model.response, design),
        outcomes=(),
        notes=["The model is that of the fit in anchors=, with a free mean and SD of the scores."],
    )
