"""Selects the model family from the scale and columns of the ratings."""

from typing import Any

from ccttools.api.facades import Model
from ccttools.api.presets import Priors, dawid_skene, gcm
from ccttools.components.truth.appearance import choose_grid_steps
from ccttools.data import Ratings
from ccttools.data.roles import list_further_facets
from ccttools.design.design import Design
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_quoted

MIN_RATINGS_PER_DIFFICULTY = 10  # per item; with fewer, the term slows sampling and changes nothing


def select_class_model(
    ratings: Ratings, cultures: int, known: Any, rater_effects: str | None, priors: Priors, has_ordinal_options: bool
) -> Model | None:
    """Return a model whose truths are classes, or None if `ratings` or `has_ordinal_options` need a latent scale."""
    sizes = {role: len(labels) for role, labels in ratings.labels.items()}
    if ratings.kind == "nominal":
        if has_ordinal_options:
            raise ModelError("Unordered classes have no scores, so an option for constructs or links has no meaning.")
        reason = "the ratings are unordered classes"
    elif _is_questionnaire(ratings, sizes) and not has_ordinal_options:
        reason = "several raters give one of two answers to each item, and no subjects are named"
    elif known is not None and ratings.is_continuous:
        raise ModelError("known= gives true classes or agreed categories, so it has no meaning for continuous ratings.")
    else:
        return None
    if sizes["rater"] < 2:
        raise ModelError("Identifying the true classes requires several raters' answers; name their column in rater=.")
    has_shared_errors = cultures == 1 and choose_grid_steps(Design.from_ratings(ratings)) is not None
    options = ["shared_errors=True"] * has_shared_errors
    if ratings.kind == "nominal" and cultures == 1 and rater_effects is None:
        model, name = (
            dawid_skene(known=known, shared_errors=has_shared_errors),
            "the Dawid-Skene model, cct.dawid_skene",
        )
    else:
        is_sparse = len(ratings) < MIN_RATINGS_PER_DIFFICULTY * sizes["subject"] * sizes["item"]
        difficulty = False if is_sparse else None
        model = gcm(
            cultures, known=known, difficulty=difficulty, shared_errors=has_shared_errors, rater_effects=rater_effects
        )
        name, options = "the General Condorcet Model, cct.gcm", ["difficulty=False"] * is_sparse + options
    if ratings.kind == "ordinal" and known is None and not set(priors or {}) <= set(model.collect_priors()):
        return None  # they are priors of the ordinal model
    notes = [f"Family: {name}({', '.join(options)}), because {reason}."]
    if cultures == 1 and not has_shared_errors:
        notes.append("Shared errors are left out, because of their cost, so the class probabilities may be too high.")
    if facets := list_further_facets(ratings.labels):
        notes.append(f"Left out: effects of {format_quoted(facets)} (true classes have no latent scale to shift).")
    model = model.replace(priors=priors, notes=notes)
    model.build_design(ratings)
    return model


def describe_latent_family(ratings: Ratings) -> str:
    """Return the note that names the family of a default model with a latent scale."""
    scale = "continuous" if ratings.is_continuous else "ordered categories"
    if len(ratings.labels["subject"]) > 1:
        response = "a continuous" if ratings.is_continuous else "an ordinal"
        return (
            f"Family: construct scores with {response} response, because the ratings are {scale}, of several subjects."
        )
    name = "the Continuous Response Model (CRM)" if ratings.is_continuous else "the Latent Truth Rater Model (LTRM)"
    return f"Family: {name}, because the ratings are {scale}, of items alone."


def _is_questionnaire(ratings: Ratings, sizes: dict[str, int]) -> bool:
    binary = ratings.kind == "ordinal" and (ratings.n_categories == 2).all()
    return bool(binary) and not ratings.has("subject") and min(sizes["rater"], sizes["item"]) > 1
