"""`suggest_ratings`: validation of its arguments, and its table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ccttools.api.facades import Fit
from ccttools.data.cells import ensure_list
from ccttools.studies.suggestion import losses
from ccttools.studies.suggestion.candidates import NO_RATER, select_candidates
from ccttools.studies.suggestion.forms import PlannedForms
from ccttools.studies.suggestion.moments import compute_covariances
from ccttools.studies.suggestion.selection import select_forms
from ccttools.tables.classification import normalize_cutoffs
from ccttools.tables.grouping import Grouping
from ccttools.tables.points import AVERAGE_RATINGS
from ccttools.tables.scored import require_scores, select_scoring_units
from ccttools.utils.errors import ModelError, require_choice, require_integer

GOALS = ("scores", "classification", "ranking")


def suggest_ratings(
    fit: Fit,
    count: int,
    *,
    goal: str | None = None,
    cutoffs: float | Sequence[float] | None = None,
    column: str | None = None,
    raters: Iterable[Any] | None = None,
) -> pd.DataFrame:
    """Suggest who should rate whom next, and give the expected gain of each form.

    The first forms connect a disconnected design. Each later one has the largest gain, given those before it, among
    the raters who have less than an equal part of the work. No rater gets a subject whom they have already rated.
    With several occasions, that applies to each subject's last visit, which the forms are for.

    Parameters
    ----------
    fit : Fit
        A fit with scores, of ratings that name their subjects and raters.
    count : int
        The number of forms. A form is one rater's ratings of one subject.
    goal : {"scores", "classification", "ranking"}, optional
        What the ratings should improve. The default is "classification" with `cutoffs`, "ranking" with `column`, and
        otherwise "scores".
    cutoffs : float or sequence of float, optional
        For "classification": the cut-offs, in scale points.
    column : str, optional
        For "ranking": the column of groups, as for `Fit.rank_groups`.
    raters : iterable, optional
        The fitted raters who are available. By default all are.

    Returns
    -------
    pandas.DataFrame
        A row per form, in the order of choice, with ``subject``, ``rater``, ``gain`` and ``joins_design``. The gain is
        summed over the constructs. It is the expected reduction in the variance of the subject's points ("scores"),
        in the number of wrong decisions ("classification"), or in the summed variance of the groups' pairwise orders
        ("ranking").

    Examples
    --------
    >>> cct.suggest_ratings(fit, 20, goal="classification", cutoffs=[2.5], raters=["Ann", "Bo"])
    """
    _validate_fit(fit)
    count, design = require_integer("count", count, 1), fit.design
    available = _find_raters(fit, raters)
    loss = _build_loss(fit, _resolve_goal(goal, cutoffs, column), cutoffs, column)
    units = select_scoring_units(fit.ratings, design, occasion=None)
    units = units[np.argsort(-loss(units, np.zeros((1, 1, 1))).sum((1, 2)), kind="stable")]
    max_workload = -(-count // available.size)
    candidates = select_candidates(design, units, available, count, max_workload)

    is_candidate = candidates.raters != NO_RATER
    forms = PlannedForms.from_pairs(
        design, candidates.units[is_candidate.nonzero()[0]], candidates.raters[is_candidate]
    )
    chosen, gains = select_forms(candidates, compute_covariances(fit, candidates, forms), loss, count, max_workload)
    table = forms.build_id_table(design).take(is_candidate.cumsum()[chosen] - 1).reset_index(drop=True)
    table = table.assign(gain=gains, joins_design=np.arange(count) < candidates.joining_count)
    return fit.add_caveat(table, about_subjects=True)


def _validate_fit(fit: Fit) -> None:
    if not isinstance(fit, Fit):
        raise ModelError(f"fit must be the result of cct.fit or cct.load, not {type(fit).__name__}.")
    fit.require_subjects()
    require_scores(fit)
    if fit.all_ratings is not None:
        raise ModelError(
            "suggest_ratings does not support a fit with reference_raters=. Have them rate further random subjects, "
            "first in the groups with the fewest effective_subjects in rank_groups."
        )
    if not fit.ratings.has("rater"):
        raise ModelError("Suggesting forms requires named raters. Read the ratings with rater=, and fit them again.")


def _find_raters(fit: Fit, raters: Iterable[Any] | None) -> np.ndarray:
    if raters is None:
        return np.arange(fit.design.count_levels("rater"))
    if not (labels := ensure_list(raters)):
        raise ModelError("raters= must list at least one of the fitted raters.")
    return np.unique([fit.ratings.position("rater", label) for label in labels])


def _resolve_goal(goal: str | None, cutoffs: object, column: str | None) -> str:
    if goal is None:
        goal = "classification" if cutoffs is not None else "scores" if column is None else "ranking"
    require_choice("goal", goal, GOALS)
    for name, value, owner in [("cutoffs", cutoffs, "classification"), ("column", column, "ranking")]:
        if goal == owner and value is None:
            raise ModelError(f"The goal {goal!r} requires {name}=.")
        if goal != owner and value is not None:
            raise ModelError(f"{name}= applies to the goal {owner!r}, not to {goal!r}.")
    return goal


def _build_loss(fit: Fit, goal: str, cutoffs: Any, column: Any) -> losses.Loss:
    points = fit.get_derived_result(AVERAGE_RATINGS)["points"].values
    if goal == "classification":
        return losses.build_classification_loss(points, normalize_cutoffs(cutoffs, fit.ratings))
    if goal == "ranking":
        grouping, group = Grouping.from_column(fit, column, occasion=None), np.full(points.shape[1], -1)
        group[grouping.units] = grouping.group
        return losses.build_ranking_loss(points, group)
    return losses.build_variance_loss(points)
