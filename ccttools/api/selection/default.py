"""The default model: the largest set of terms that a design identifies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.api.anchoring import apply_anchors
from ccttools.api.facades import Fit, Model
from ccttools.api.judging import apply_judges, select_reference_ratings
from ccttools.api.presets import Priors
from ccttools.api.selection.anchored import select_anchored_model
from ccttools.api.selection.design_detection import detect_crossed_columns, detect_reconciliation_distance
from ccttools.api.selection.facet_effects import propose_facet_effects
from ccttools.api.selection.family import describe_latent_family, select_class_model
from ccttools.api.selection.judges import choose_level_priors, describe_judges, list_reference_groups, select_judges
from ccttools.api.selection.testlet_detection import detect_testlets
from ccttools.components.common.difficulty import Difficulty
from ccttools.components.factors.factors import Factors
from ccttools.components.raters.construct_bias import ConstructBias
from ccttools.components.raters.halo import Halo
from ccttools.components.raters.raters import Competence, GroupBias, ItemBias, Scale, Shift
from ccttools.components.responses.continuous import Continuous
from ccttools.components.responses.copied import Copied, allow_for_copies
from ccttools.components.responses.known_ratings import KnownRatings
from ccttools.components.responses.ordinal import Ordinal
from ccttools.components.responses.reconciled import Reconciled
from ccttools.components.thresholds import ItemThresholds, SharedThresholds
from ccttools.components.truth.independent import Independent
from ccttools.data import Ratings
from ccttools.data.cells import ensure_list
from ccttools.design.design import Design
from ccttools.design.formula import parse_formula
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component, RaterEffect, Thresholds
from ccttools.graph.response import Response
from ccttools.graph.specification import build_validated_design
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_count, format_quoted

# With fewer ratings than these, a term costs time and changes nothing.
MIN_RATINGS_PER_MULTIPLIER = 10  # for the median rater
MIN_RATINGS_PER_ITEM_BIAS, MIN_RATINGS_PER_RATER_THRESHOLDS = 3, 60  # per rater and item, on average
MIN_RATINGS_PER_GROUP_BIAS = 5  # per rater, item and group, on average

GROUP_SHRINKAGE_NOTE = (
    "Each score leans toward the level of its {}, since these are crossed and differ; groups=() turns that off."
)
RECONCILED_NOTE = (
    "Raters are more than {} apart far less often than independent raters would be, so the ratings are modelled "
    "as reconciled. If you have the first, independent ratings, fit those."
)
TESTLET_NOTE = (
    "These items correlate more than their construct explains, so each cluster shares a residual (a testlet): {}. "
    "If a cluster is a construct of its own, name it in factors=."
)
COPIED_NOTE = "Some forms look copied, so where all raters of a subject give the same form, it counts once."

TERM_NAMES = {
    Shift: "rater shift",
    Scale: "rater scale",
    Competence: "rater competence",
    Halo: "halo",
    ConstructBias: "rater shift by construct",
    ItemBias: "rater by item bias",
    ItemThresholds: "thresholds per item",
    Difficulty: "item difficulty",
}


def default_model(
    ratings: Ratings,
    factors: Any = None,
    subject_effects: str | None = None,
    rater_effects: str | None = None,
    *,
    identify: str = "standardized",
    markers: Mapping[str, Any] | None = None,
    correlated: bool = True,
    groups: Sequence[str] | None = None,
    change: Any = None,
    link: str = "logit",
    cultures: int = 1,
    known: Any = None,
    anchors: Fit | pd.DataFrame | None = None,
    reference_raters: Sequence[Any] | None = None,
    judge_effects: str | None = None,
    priors: Priors = None,
) -> Model:
    """Select a model with the terms that the design of `ratings` identifies.

    Parameters
    ----------
    ratings : Ratings
        The ratings to model.
    factors : dict, DataFrame, str or int, optional
        The constructs: a dict of item lists, a Q-matrix (items by constructs), a column name, or the number of
        constructs to find. By default all items measure the construct ``"overall"``.
    subject_effects : str, optional
        Formula of the covariates that predict the scores, such as ``"offence + age"``.
    rater_effects : str, optional
        Formula of the covariates that predict the rater shift, or the competence if truths are classes.
    identify : {"standardized", "positive", "marker"}, default "standardized"
        Identification of the constructs: scores with SD 1, the same with positive loadings, or one loading fixed at 1.
    markers : mapping, optional
        The marker item of each construct, for ``identify="marker"``. By default its first item.
    correlated : bool, default True
        Whether the constructs are correlated.
    groups : sequence of str, optional
        Columns that group the subjects, with partially pooled levels. By default, the crossed columns that identify
        the subject and affect the ratings. ``()`` disables this.
    change : {"none", "steps", "trend", "drift"} or component, optional
        The model of change over occasions. By default it is selected from the design.
    link : {"logit", "probit"}, default "logit"
        The link function of ordinal ratings.
    cultures : int, default 1
        The number of latent groups of raters, each with separate truths.
    known : dict, Series or DataFrame, optional
        The true classes of some items, or the agreed ordinal ratings of benchmark subjects; see `KnownRatings`.
    anchors : Fit or DataFrame, optional
        An earlier fit, whose model and scale are then used, or a table of fixed values; see `Model.fit`.
    reference_raters : sequence of labels, optional
        The raters who define the truth and the points. The others are judges, who only predict them; see `Judges`.
    judge_effects : str, optional
        Formula of the covariates that the judges' biases may follow, such as ``"log_length + own_family"``.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model. Its ``notes`` list the included terms, and the omitted ones with the reason.

    Examples
    --------
    >>> model = cct.default_model(ratings, factors="construct")
    >>> print(*model.notes)
    """
    all_ratings, judges = ratings, select_judges(reference_raters, judge_effects, anchors, cultures)
    if judges:
        ratings = select_reference_ratings(ratings, judges.reference_raters)
        # Groups are never tested for a difference, since an unmodelled one would be missing from their intervals.
        groups = list_reference_groups(ratings, subject_effects) if groups is None else groups
    design = build_validated_design(ratings)
    if isinstance(anchors, Fit):
        other_options = {
            "rater_effects": rater_effects is not None,
            "identify": identify != "standardized",
            "markers": bool(markers),
            "correlated": not correlated,
            "link": link != "logit",
            "cultures": cultures != 1,
        }
        model = select_anchored_model(anchors, ratings, factors, subject_effects, groups, change, known, other_options)
        return apply_anchors(model, ratings, anchors, priors)
    has_score_options = any(option is not None for option in (factors, subject_effects, change)) or bool(
        ensure_list(groups)
    )
    if class_based_model := select_class_model(
        ratings, cultures, known, rater_effects, priors, has_score_options or link != "logit" or bool(judges)
    ):
        return apply_anchors(class_based_model, ratings, anchors)
    if ratings.is_continuous and link != "logit":
        raise ModelError("link= applies to ordered categories; continuous ratings have normal noise.")
    response: Response = Continuous() if ratings.is_continuous else Ordinal(link)
    included_terms: list[str] = []
    selection_notes: list[str] = []
    omitted_terms: dict[str, list[str]] = {}

    def include_term(name: str, reason: str | None) -> bool:
        (omitted_terms.setdefault(reason, []) if reason else included_terms).append(name)
        return not reason

    def include_if_supported(component: Component, traits: frozenset[str] = frozenset({Capability.LOADINGS})) -> bool:
        return include_term(
            TERM_NAMES[type(component)],
            component.obstacle(design, traits | response.traits()) or _describe_insufficient_data(component, design),
        )

    truth: Factors | Independent = Independent(cultures)
    difficulty = None
    if design.count_levels("subject") > 1:
        truth = Factors(factors, identify, subject_effects, None, markers or {}, correlated, thin="constrain")
        truth = replace(truth, change=change, groups=groups or (), cultures=cultures).resolve_settings(design)
        if groups is None and not (truth.exploratory or design.over_time):
            effect_columns = {
                factor.column for term in (parse_formula(subject_effects) if subject_effects else []) for factor in term
            }
            crossed = detect_crossed_columns(design, tuple(ratings.subject_columns))
            truth = replace(truth, groups=[column for column in crossed if column not in effect_columns])
            selection_notes += [GROUP_SHRINKAGE_NOTE.format(" and ".join(truth.groups))] * bool(truth.groups)
        included_terms += ["construct scores", "item intercepts"]
        included_terms += [f"{cultures} cultures of raters"] * (cultures > 1)
        if truth.groups:
            profiles = " and item profiles" * truth.has_profiles(design)
            included_terms.append(f"levels{profiles} by {' and by '.join(truth.groups)}")
        if design.over_time:
            included_terms.append(f"change={truth.change.name!r} over {design.count_levels('occasion')} occasions")
        if not include_term("a residual per subject and item", truth.check_residual_identifiability(design)):
            truth = replace(truth, residual=False)
        # In a copied form, one rater's halo on some items would pass for a residual of the subject.
        elif not (truth.exploratory or design.over_time or design.copies.agreement.shows_copies):
            structure = truth.resolve_loadings(design).structure
            truth = replace(truth, testlets=detect_testlets(design, structure, frozenset(response.traits())))
            if truth.testlets:
                included_terms.append("testlets")
                selection_notes.append(TESTLET_NOTE.format("; ".join(format_quoted(x, 10) for x in truth.testlets)))
    elif has_score_options:
        raise ModelError(
            "factors=, subject_effects=, groups= and change= need several subjects; name their column in subject=."
        )
    else:
        included_terms.append("a truth per item")
    if isinstance(truth, Independent) or ratings.is_continuous:
        difficulty = Difficulty("item") if include_if_supported(Difficulty("item")) else None
    thresholds: Thresholds | None = None
    if not ratings.is_continuous:
        thresholds = ItemThresholds() if include_if_supported(ItemThresholds()) else SharedThresholds()

    halo = Halo(
        assumed=design.count_levels(design.qualify_name("form")) == design.count_levels(design.scoring_unit)
    ).resolve_settings(design)
    has_halo = include_if_supported(halo)
    traits = frozenset({Capability.HALO} if has_halo else ()) | truth.traits()
    candidate_effects: list[RaterEffect] = [Shift(rater_effects), Scale(), Competence(), ItemBias()]
    if (
        isinstance(truth, Factors)
        and design.count_levels("rater") > 1
        and len(truth.resolve_loadings(design).structure.names) > 1
    ):
        by_construct = replace(halo, by_construct=True)
        if truth.exploratory:
            include_term(
                "shift and halo by construct", "they need known constructs; fit again with factors=fit.structure()"
            )
        else:
            candidate_effects.insert(1, ConstructBias())
            if has_halo and include_term("halo by construct", by_construct.obstacle(design, traits)):
                halo = by_construct
    raters = [effect for effect in candidate_effects if include_if_supported(effect, traits)] + [halo] * has_halo
    if rater_effects is not None and (reason := candidate_effects[0].obstacle(design, traits)):
        raise ModelError(f"rater_effects= acts on the rater shift, which cannot be fitted: {reason}.")

    if (
        has_halo
        and not halo.assumed
        and len(design) >= MIN_RATINGS_PER_RATER_THRESHOLDS * design.count_levels("rater", "item")
    ):
        assert isinstance(truth, Factors)
        included_terms.append("item-specific residual SDs" + " and rater thresholds" * bool(thresholds))
        truth, thresholds = (
            _replace_if_supported(truth, design, residual="item"),
            thresholds and _replace_if_supported(thresholds, design, by_rater=True),
        )
        subject_columns = ratings.subject_columns if len(ratings.subject_columns) > 1 else ()
        biases = [GroupBias(column) for column in subject_columns]
        if columns := [
            bias.columns[0]
            for bias in biases
            if not (bias.obstacle(design, traits) or _describe_insufficient_data(bias, design))
        ]:
            included_terms.append(f"rater bias by {' and by '.join(columns)}")
            raters.append(GroupBias(columns))

    facet_effects = [
        effect
        for effect, reason in propose_facet_effects(design, traits | response.traits())
        if include_term(effect.title, reason)
    ]

    known_ratings = [] if known is None else [KnownRatings(known)]
    included_terms += ["known ratings"] * len(known_ratings)

    if cultures == 1:
        response = allow_for_copies(response, design)
    if isinstance(response, Copied):
        selection_notes.append(COPIED_NOTE)
    elif not ratings.is_continuous and cultures == 1 and (max_distance := detect_reconciliation_distance(design)):
        response = Reconciled(link, max_distance)
        selection_notes.append(RECONCILED_NOTE.format(format_count(max_distance, "scale point")))

    if judges:
        selection_notes.append(describe_judges(all_ratings, ratings))

    notes = [f"The default model has {', '.join(included_terms)}."]
    notes += [f"Left out: {', '.join(names)} ({reason})." for reason, names in omitted_terms.items()]
    model = Model(
        truth,
        thresholds,
        raters,
        difficulty,
        response,
        None,
        [*notes, *selection_notes, describe_latent_family(ratings)],
        terms=[*facet_effects, *known_ratings, *([judges] if judges else [])],
    )
    model, ratings = apply_judges(model, all_ratings)
    model = apply_anchors(model, ratings, anchors, {**choose_level_priors(model, ratings), **(priors or {})})
    model.build_design(ratings)
    return model


def _replace_if_supported[C: Component](component: C, design: Design, **settings: Any) -> C:
    modified = replace(component, **settings)
    return component if modified.obstacle(design, frozenset()) else modified


def _describe_insufficient_data(component: Component, design: Design) -> str | None:
    per_rater_and_item = len(design) / design.count_levels("rater", "item")
    if (
        isinstance(component, Scale | Competence)
        and np.median(design.count_ratings(["rater"])) < MIN_RATINGS_PER_MULTIPLIER
    ):
        return f"most raters give under {MIN_RATINGS_PER_MULTIPLIER} ratings"
    if isinstance(component, ItemBias) and per_rater_and_item < MIN_RATINGS_PER_ITEM_BIAS:
        return f"under {MIN_RATINGS_PER_ITEM_BIAS} ratings per rater and item"
    if isinstance(component, GroupBias):
        group_count = design.count_levels(design.choose_grouping_dim(component.columns[0]))
        return "too few ratings per group" if per_rater_and_item < MIN_RATINGS_PER_GROUP_BIAS * group_count else None
    return None


def fit(
    ratings: Ratings,
    factors: Any = None,
    subject_effects: str | None = None,
    rater_effects: str | None = None,
    *,
    identify: str = "standardized",
    markers: Mapping[str, Any] | None = None,
    correlated: bool = True,
    groups: Sequence[str] | None = None,
    change: Any = None,
    link: str = "logit",
    cultures: int = 1,
    known: Any = None,
    anchors: Fit | pd.DataFrame | None = None,
    reference_raters: Sequence[Any] | None = None,
    judge_effects: str | None = None,
    priors: Priors = None,
    method: str = "nuts",
    seed: int | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    target_accept: float | None = None,
    family: str | None = None,
    progress: bool = True,
) -> Fit:
    """Select the default model for `ratings`, and fit it.

    This is `default_model` followed by `Model.fit`.

    Parameters
    ----------
    ratings : Ratings
        The ratings to model.
    factors : dict, DataFrame, str or int, optional
        The constructs: a dict of item lists, a Q-matrix (items by constructs), a column name, or the number of
        constructs to find. By default all items measure the construct ``"overall"``.
    subject_effects : str, optional
        Formula of the covariates that predict the scores, such as ``"offence + age"``.
    rater_effects : str, optional
        Formula of the covariates that predict the rater shift, or the competence if truths are classes.
    identify : {"standardized", "positive", "marker"}, default "standardized"
        Identification of the constructs: scores with SD 1, the same with positive loadings, or one loading fixed at 1.
    markers : mapping, optional
        The marker item of each construct, for ``identify="marker"``. By default its first item.
    correlated : bool, default True
        Whether the constructs are correlated.
    groups : sequence of str, optional
        Columns that group the subjects, with partially pooled levels. By default, the crossed columns that identify
        the subject and affect the ratings. ``()`` disables this.
    change : {"none", "steps", "trend", "drift"} or component, optional
        The model of change over occasions. By default it is selected from the design.
    link : {"logit", "probit"}, default "logit"
        The link function of ordinal ratings.
    cultures : int, default 1
        The number of latent groups of raters, each with separate truths.
    known : dict, Series or DataFrame, optional
        The true classes of some items, or the agreed ordinal ratings of benchmark subjects; see `KnownRatings`.
    anchors : Fit or DataFrame, optional
        An earlier fit, whose model and scale are then used, or a table of fixed values; see `Model.fit`.
    reference_raters : sequence of labels, optional
        The raters who define the truth and the points. The others are judges, who only predict them; see `Judges`.
    judge_effects : str, optional
        Formula of the covariates that the judges' biases may follow, such as ``"log_length + own_family"``.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.
    method : {"nuts", "advi"}, default "nuts"
        NUTS samples the posterior. ADVI approximates it, with intervals that tend to be too narrow.
    seed : int, optional
        Random seed. By default one is generated, and stored in ``fit.record.seed``.
    draws : int, optional
        Draws per chain. By default NUTS samples until it converges or reaches its limit.
    tune : int, optional
        Warmup draws per chain, 100 by default.
    chains : int, default 4
        The number of chains.
    cores : int, optional
        The number of CPU cores to use, by default all.
    target_accept : float, optional
        Initial target acceptance rate, 0.8 by default. It is raised after divergences unless `draws` is set.
    family : {"lowrank", "meanfield", "fullrank"}, optional
        The covariance structure for ``method="advi"``, by default ``"lowrank"``.
    progress : bool, default True
        Show a progress bar, and print the notes and the convergence status.

    Returns
    -------
    Fit
        The posterior draws and their tables. Check ``fit.converged`` before using them.

    Warns
    -----
    ConvergenceWarning
        If the fit has not converged.

    Examples
    --------
    >>> ratings = cct.example_ward().ratings
    >>> fit = cct.fit(ratings, factors="construct", subject_effects="offence", rater_effects="role", seed=1)
    >>> fit.scores(cutoff=3)
    """
    model = default_model(
        ratings,
        factors,
        subject_effects,
        rater_effects,
        identify=identify,
        markers=markers,
        correlated=correlated,
        groups=groups,
        change=change,
        link=link,
        cultures=cultures,
        known=known,
        anchors=anchors,
        reference_raters=reference_raters,
        judge_effects=judge_effects,
        priors=priors,
    )
    if progress:
        print(*model.notes, sep="\n", flush=True)
    result = model.fit(
        ratings,
        method=method,
        seed=seed,
        draws=draws,
        tune=tune,
        chains=chains,
        cores=cores,
        target_accept=target_accept,
        family=family,
        progress=progress,
    )
    if progress:
        print(*result.record.notes, result.record.verdict, sep="\n")
    return result
