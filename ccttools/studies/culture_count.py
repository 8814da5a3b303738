"""Selection of the number of cultures."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ccttools.api.facades import Fit, Model
from ccttools.api.selection.default import default_model
from ccttools.checks import compare
from ccttools.checks.cultures import Cultures
from ccttools.checks.suite import run_single_check
from ccttools.components.cultures.mixture import MIN_RATERS_PER_CULTURE
from ccttools.data import Ratings
from ccttools.tables.cultures import estimate_membership
from ccttools.utils.errors import ModelError, require_integer
from ccttools.utils.formatting import PreformattedRepr

DRAWS = 500  # with too many cultures chains may never converge, so the length is fixed
MAX_ELPD_GAP = 4  # standard errors; PSIS-LOO is biased toward the more flexible model


@dataclass(frozen=True, eq=False, repr=False)
class CultureChoice(PreformattedRepr):
    """The result of `choose_cultures`.

    Attributes
    ----------
    table : pandas.DataFrame
        A row per number of cultures, with the scree check, the size of the smallest culture and the ELPD.
    fits : dict of int to Fit
        The fits by number of cultures.
    recommended : int
        The smallest adequate number of cultures.
    """

    table: pd.DataFrame
    fits: dict[int, Fit]
    recommended: int

    def __repr__(self) -> str:
        return f"Recommended: cultures={self.recommended}\n{self.table.round(1).to_string(index=False)}"


def choose_cultures(
    ratings: Ratings, preset: Callable[..., Model] | None = None, *, most: int = 3, **options: Any
) -> CultureChoice:
    """Fit models with 1 to `most` cultures, and recommend the smallest adequate number.

    A number is adequate if every culture has at least 2 members, the scree check does not fail, and no other such
    number predicts held-out ratings better by 4 standard errors. If the scree check fails for all, it is ignored.

    Parameters
    ----------
    ratings : Ratings
        The ratings to fit.
    preset : callable, optional
        A function from `cultures=` to a model, such as `cct.gcm`. The default is `default_model`.
    most : int, default 3
        The maximum number of cultures, at least 2.
    **options
        Passed to `Model.fit`. `draws` defaults to 500.

    Returns
    -------
    CultureChoice

    Examples
    --------
    >>> choice = cct.choose_cultures(ratings, cct.gcm, most=3, seed=1)
    >>> choice.fits[choice.recommended].cultures()
    """
    preset = preset or partial(default_model, ratings)
    if not callable(preset):
        raise ModelError("choose_cultures takes a function of cultures=, such as cct.gcm without the brackets.")
    models = {count: preset(cultures=count) for count in range(1, require_integer("most", most, 2) + 1)}
    for model in models.values():
        model.build_design(ratings)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the table reports them
        fits = {count: model.fit(ratings, **{"draws": DRAWS, **options}) for count, model in models.items()}
        fits_by_name = {str(count): fit for count, fit in fits.items()}
        loo = compare(fits_by_name, per_rating=True).set_index("model").loc[list(fits_by_name)]
        table = pd.DataFrame(
            {
                "cultures": list(fits),
                "scree": [run_single_check(fit, Cultures).status for fit in fits.values()],
                "smallest": [
                    np.bincount(estimate_membership(fit).argmax(1), minlength=k).min() for k, fit in fits.items()
                ],
                **{column: loo[column].to_numpy() for column in ("elpd", "elpd_diff", "dse", "n_high_k")},
                "converged": [fit.converged for fit in fits.values()],
            }
        )
        populated = table[table["smallest"] >= MIN_RATERS_PER_CULTURE]
        passing = populated[populated["scree"] != "fail"]
        candidates = (passing if len(passing) else populated)["cultures"].tolist()
        if len(candidates) > 1:
            comparison = compare({str(count): fits[count] for count in candidates}, per_rating=True)
            candidates = (
                comparison.loc[comparison["elpd_diff"].abs() <= MAX_ELPD_GAP * comparison["dse"], "model"]
                .map(int)
                .tolist()
            )
    return CultureChoice(table, fits, min(candidates))
