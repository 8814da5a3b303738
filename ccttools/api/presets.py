"""The published models, as combinations of components."""

from collections.abc import Mapping
from typing import Any

from ccttools.api.facades import Model
from ccttools.components.common.difficulty import Difficulty
from ccttools.components.factors.factors import Factors
from ccttools.components.factors.structure import normalize_factors
from ccttools.components.raters.confusion import Confusion
from ccttools.components.raters.informants import Guessing, Knowledge
from ccttools.components.raters.raters import Competence, OptionalShift, Scale, Shift
from ccttools.components.responses.continuous import Continuous
from ccttools.components.responses.nominal import Condorcet, Nominal
from ccttools.components.responses.ordinal import Ordinal
from ccttools.components.responses.partial_credit import PartialCredit
from ccttools.components.terms import FacetShifts
from ccttools.components.thresholds import FixedThresholds, ItemThresholds, SharedThresholds
from ccttools.components.truth.classes import Classes
from ccttools.components.truth.independent import Independent
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.utils.errors import ModelError, require_choice

type Priors = Mapping[str, PriorOrValue] | None


def ltrm(
    *,
    cultures: int = 1,
    thresholds: str = "fixed",
    link: str = "logit",
    multipliers: str = "lognormal",
    priors: Priors = None,
) -> Model:
    """Build the Latent Truth Rater Model, with a truth and a difficulty per item, or per subject and item.

    Parameters
    ----------
    cultures : int, default 1
        The number of latent groups of raters, each with separate truths.
    thresholds : {"fixed", "free"}, default "fixed"
        Fixed as in van den Bergh et al. (2020), or estimated as in Anders and Batchelder (2015).
    link : {"logit", "probit"}, default "logit"
        The link function of ordinal ratings.
    multipliers : {"lognormal", "gamma"}, default "lognormal"
        The distribution of rater scale, competence and difficulty. ``"gamma"`` gives the paper's priors.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model.

    Examples
    --------
    >>> cct.ltrm(thresholds="free").fit(ratings, seed=1).consensus()
    """
    require_choice("thresholds", thresholds, ("fixed", "free"))
    return Model(
        Independent(cultures),
        FixedThresholds() if thresholds == "fixed" else SharedThresholds(),
        [Shift(), Scale(family=multipliers), Competence(family=multipliers)],
        Difficulty("cell", family=multipliers),
        Ordinal(link),
        priors,
    )


def extended_ltrm(
    factors: Any = None,
    subject_effects: str | None = None,
    rater_effects: str | None = None,
    *,
    scale_effects: str | None = None,
    competence_effects: str | None = None,
    subject_spread: str | None = None,
    rater_spread: str | None = None,
    correlated: bool = False,
    change: Any = None,
    link: str = "logit",
    multipliers: str = "lognormal",
    residual_sd: float | None = None,
    priors: Priors = None,
) -> Model:
    """Build the extended LTRM of van den Bergh et al. (2020): constructs with positive loadings, and covariates.

    ``multipliers="gamma"`` and ``residual_sd=1`` reproduce the paper's Table 2.

    Parameters
    ----------
    factors : dict, DataFrame, str or int, optional
        The constructs: a dict of item lists, a Q-matrix (items by constructs), a column name, or the number of
        constructs to find. By default all items measure the construct ``"overall"``.
    subject_effects : str, optional
        Formula of the covariates that predict the scores, such as ``"offence + age"``.
    rater_effects : str, optional
        Formula of the covariates that predict the rater shift.
    scale_effects, competence_effects : str, optional
        Formulas of the covariates that predict rater scale and rater competence.
    subject_spread : str, optional
        Formula of the covariates that predict the SD of the scores.
    rater_spread : str, optional
        Formula of the covariates that predict the SD of the rater shifts.
    correlated : bool, default False
        Whether the constructs are correlated.
    change : {"none", "steps", "trend", "drift"} or component, optional
        The model of change over occasions. By default it is selected from the design.
    link : {"logit", "probit"}, default "logit"
        The link function of ordinal ratings.
    multipliers : {"lognormal", "gamma"}, default "lognormal"
        The distribution of rater scale, competence and difficulty. ``"gamma"`` gives the paper's priors.
    residual_sd : float, optional
        Fixes the SD of the residual per subject and item, which is otherwise estimated.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model.

    Examples
    --------
    >>> fit = cct.extended_ltrm("construct", "offence", "role").fit(ratings, seed=1)
    """
    truth = Factors(
        factors,
        identify="positive",
        effects=subject_effects,
        spread=subject_spread,
        correlated=correlated,
        change=change,
        intercepts=False,
        residual=True if residual_sd else "auto",
        priors={
            "loading": Prior("HalfNormal", sigma=2),
            **({} if residual_sd is None else {"truth_sd": residual_sd}),
        },
    )
    raters = [
        Shift(rater_effects, rater_spread),
        Scale(scale_effects, family=multipliers),
        Competence(competence_effects, family=multipliers),
    ]
    return Model(truth, FixedThresholds(), raters, Difficulty("cell", family=multipliers), Ordinal(link), priors)


def grm(
    factors: Any = None,
    identify: str = "standardized",
    *,
    markers: Mapping[str, Any] | None = None,
    marker_threshold: bool = False,
    subject_effects: str | None = None,
    subject_spread: str | None = None,
    correlated: bool = True,
    change: Any = None,
    link: str = "logit",
    priors: Priors = None,
) -> Model:
    """Build the graded response model, ``P(rating > c) = F(loading . score - threshold[item, c])``.

    It has no rater effects and no residual, and its thresholds are unpooled.

    Parameters
    ----------
    factors : dict, DataFrame, str or int, optional
        The constructs: a dict of item lists, a Q-matrix (items by constructs), a column name, or the number of
        constructs to find. By default all items measure the construct ``"overall"``.
    identify : {"standardized", "positive", "marker"}, default "standardized"
        Identification of the constructs: scores with SD 1, the same with positive loadings, or one loading fixed at 1.
    markers : mapping, optional
        The marker item of each construct, for ``identify="marker"``. By default its first item.
    marker_threshold : bool, default False
        Fix each marker's first threshold at 0, and estimate ``construct_mean``.
    subject_effects : str, optional
        Formula of the covariates that predict the scores, such as ``"offence + age"``.
    subject_spread : str, optional
        Formula of the covariates that predict the SD of the scores.
    correlated : bool, default True
        Whether the constructs are correlated.
    change : {"none", "steps", "trend", "drift"} or component, optional
        The model of change over occasions. By default it is selected from the design.
    link : {"logit", "probit"}, default "logit"
        The link function of ordinal ratings.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model.

    Examples
    --------
    >>> cct.grm("construct", identify="marker").fit(ratings, seed=1).items()
    """
    truth = Factors(
        factors,
        identify=identify,
        effects=subject_effects,
        spread=subject_spread,
        markers=markers or {},
        marker_threshold=marker_threshold,
        correlated=correlated,
        change=change,
        intercepts=False,
        residual=False,
    )
    return Model(truth, ItemThresholds(pooled=False), response=Ordinal(link), priors=priors)


def make_rasch_model(
    steps: str = "item",
    *,
    factors: Any = None,
    subject_effects: str | None = None,
    rater_effects: str | None = None,
    change: Any = None,
    priors: Priors = None,
) -> Model:
    """Build the Rasch model, ``log(P(c) / P(c - 1)) = score + item_intercept - rater_shift - threshold[c]``.

    Scores are in logits, with mean 0 and the estimated SD ``construct_sd``. An item's difficulty is minus its
    intercept. The steps, ``threshold``, sum to zero and need not be ordered. The model is many-facet if the ratings
    name several raters or further facets: each gets a partly pooled shift per level.

    Parameters
    ----------
    steps : {"item", "shared"}, default "item"
        Steps per item (the partial credit model), or one set per number of categories (the rating scale model).
    factors : dict, DataFrame or str, optional
        The constructs: a dict of item lists, a Q-matrix (items by constructs) or a column name. By default all items
        measure the construct ``"overall"``.
    subject_effects : str, optional
        Formula of the covariates that predict the scores, such as ``"offence + age"``.
    rater_effects : str, optional
        Formula of the covariates that predict the rater shift.
    change : {"none", "steps", "trend", "drift"} or component, optional
        The model of change over occasions. By default it is selected from the design.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model.

    Examples
    --------
    >>> cct.make_rasch_model(steps="shared").fit(ratings, seed=1).raters()
    """
    require_choice("steps", steps, ("item", "shared"))
    if isinstance(normalize_factors(factors), int):
        raise ModelError(f"A Rasch model has no loadings to explore, so factors={factors!r} must list the items.")
    truth = Factors(factors, "marker", subject_effects, residual=False, change=change, priors={"loading": 1.0})
    thresholds = ItemThresholds(pooled=False) if steps == "item" else SharedThresholds()
    return Model(
        truth, thresholds, [OptionalShift(rater_effects)], None, PartialCredit(), priors, terms=[FacetShifts()]
    )


def gcm(
    cultures: int = 1,
    *,
    known: Any = None,
    difficulty: bool | None = None,
    guessing: bool = True,
    shared_errors: bool = False,
    rater_effects: str | None = None,
    priors: Priors = None,
) -> Model:
    """Build the General Condorcet Model for yes/no and multiple-choice answers: raters know the answer, or guess.

    Parameters
    ----------
    cultures : int, default 1
        The number of latent groups of raters, each with separate truths.
    known : dict or Series, optional
        The true classes of some items, for models whose truths are classes.
    difficulty : bool, optional
        Estimate item difficulties. By default only with one culture: with several, the truths are probabilities,
        which already express difficulty.
    guessing : bool, default True
        Estimate each rater's guessing probabilities. If False, guesses are uniform.
    shared_errors : bool, default False
        Allow correlated errors among the raters of an item. The published model has independent errors.
    rater_effects : str, optional
        Formula of the covariates that predict rater competence.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model.

    Examples
    --------
    >>> cct.gcm(cultures=2).fit(answers, seed=1).cultures()
    """
    difficulty = cultures == 1 if difficulty is None else difficulty
    raters = [Knowledge(rater_effects), *[Guessing()] * bool(guessing)]
    return Model(
        Classes(cultures, known, shared_errors),
        None,
        raters,
        Difficulty("cell") if difficulty else None,
        Condorcet(),
        priors,
    )


def dawid_skene(*, known: Any = None, pooled: bool = True, shared_errors: bool = False, priors: Priors = None) -> Model:
    """Build the Dawid-Skene model for unordered classes, with a confusion matrix per rater.

    Parameters
    ----------
    known : dict or Series, optional
        The true classes of some items, for models whose truths are classes.
    pooled : bool, default True
        Partially pool the confusion matrices. If False, their rows have independent Dirichlet priors.
    shared_errors : bool, default False
        Allow correlated errors among the raters of an item. The published model has independent errors.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model.

    Examples
    --------
    >>> cct.dawid_skene(known={"q1": "cat"}).fit(answers, seed=1).consensus()
    """
    return Model(Classes(known=known, shared_errors=shared_errors), None, [Confusion(pooled)], None, Nominal(), priors)


def crm(cultures: int = 1, *, rater_effects: str | None = None, priors: Priors = None) -> Model:
    """Build the Continuous Response Model, the LTRM for continuous ratings.

    Parameters
    ----------
    cultures : int, default 1
        The number of latent groups of raters, each with separate truths.
    rater_effects : str, optional
        Formula of the covariates that predict the rater shift.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.

    Returns
    -------
    Model
        The unfitted model.

    Examples
    --------
    >>> cct.crm().fit(ratings, seed=1).consensus()
    """
    raters = [Shift(rater_effects), Scale(), Competence()]
    return Model(Independent(cultures), None, raters, Difficulty("cell"), Continuous(), priors)
