"""One row per rater: shift, fair average, use of the scale, noise, mean squares and flags."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.data import Ratings
from ccttools.posterior.extension import UNSEEN
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.tables.judges import describe_judges_as_raters
from ccttools.tables.new_raters import NewRaters
from ccttools.tables.rater_panel import RaterPanel, require_assessable_raters
from ccttools.tables.rater_residuals import RATER_RESIDUALS, compute_rater_residuals
from ccttools.tables.rater_shifts import compute_fitted_shifts
from ccttools.tables.summaries import summarize_as, summarize_draws, validate_ci_prob

# A flag needs a deviation that is both large and credible.
MIN_SHIFT_PROPORTION, SHIFT_PROBABILITY = 0.05, 0.975  # of the scale's range; of the shift's sign
MEAN_SQUARE_TOLERANCE, SCALE_USE_TOLERANCE = 0.3, 0.15
MIN_Z, MIN_RATINGS = 2.58, 10
RESIDUAL_COLUMNS = ("raw_mean", "scale_use", "noise", "infit", "outfit")
FLAG_SEPARATOR = ", "


def summarize_raters(fit: Posterior, new_ratings: Any, ci_prob: float) -> pd.DataFrame:
    validate_ci_prob(ci_prob)
    if new_ratings is None and fit.all_ratings is not None:
        return _summarize_with_judges(fit, ci_prob)
    require_assessable_raters(fit)
    if new_ratings is None:
        fit.require_subjects()
        shifts, residuals = _get_fitted_statistics(fit)
        return _build_table(fit.ratings, fit.design.get_levels("rater"), shifts, residuals, ci_prob).assign(
            separation=_compute_separation(shifts["shift"].values) if shifts else np.nan
        )
    new = NewRaters.from_source(fit, new_ratings)
    shifts, selection = new.compute_shifts(), {"rater": new.panel.fitted_count + np.arange(len(new.labels))}
    residuals = compute_rater_residuals(new.panel).sel(selection)
    fitted_points = shifts["points"].values.mean(0, dtype=float)[new.fitted_index] if shifts else np.nan
    return _build_table(fit.ratings, new.labels, shifts and shifts.isel(selection), residuals, ci_prob).assign(
        fitted_points=np.where(new.fitted_index == UNSEEN, np.nan, fitted_points), linked_by=new.linked_by
    )


def _get_fitted_statistics(fit: Posterior) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the shifts and the residual statistics from the fit's cache. They share one graph."""
    get_panel = cache(partial(RaterPanel.from_fit, fit))
    return (
        fit.get_derived_result(DerivedResult("rater_shifts", lambda _: compute_fitted_shifts(get_panel()))),
        fit.get_derived_result(replace(RATER_RESIDUALS, compute=lambda _: compute_rater_residuals(get_panel()))),
    )


def _summarize_with_judges(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    """Judges are outside the likelihood, so they have only a level in points. One reference rater has no row."""
    fit.require_subjects()
    judges, points = describe_judges_as_raters(fit)
    flags = _join_flags(_flag_shifts(fit.ratings, points))
    tables = [judges.assign(**summarize_as("points", points, ci_prob), flags=flags, is_reference=False)]
    if fit.design.count_levels("rater") > 1:
        tables.insert(0, summarize_raters(replace(fit, all_ratings=None), None, ci_prob).assign(is_reference=True))
    return pd.concat(tables, ignore_index=True)


def _build_table(
    ratings: Ratings, labels: pd.Index, shifts: xr.Dataset, residuals: xr.Dataset, ci_prob: float
) -> pd.DataFrame:
    shift, points, fair_average = (
        shifts[name].values if name in shifts else np.full((2, len(labels)), np.nan)
        for name in ("shift", "points", "fair_average")
    )
    return pd.DataFrame({"rater": labels}).assign(
        **summarize_draws(shift, ci_prob),
        **summarize_as("points", points, ci_prob),
        **summarize_as("fair_average", fair_average, ci_prob),
        **{name: residuals[name].values for name in RESIDUAL_COLUMNS},
        flags=_list_flags(ratings, points, residuals),
        n_ratings=residuals["n_ratings"].values,
    )


def _flag_shifts(ratings: Ratings, points: np.ndarray) -> dict[str, np.ndarray]:
    min_shift = MIN_SHIFT_PROPORTION * (np.nanmax(ratings.points, axis=1) - np.nanmin(ratings.points, axis=1)).mean()
    return {
        name: (sign * points.mean(0) >= min_shift) & ((sign * points > 0).mean(0) >= SHIFT_PROBABILITY)
        for name, sign in {"higher": 1, "lower": -1}.items()
    }


def _list_flags(ratings: Ratings, points: np.ndarray, residuals: xr.Dataset) -> list[str]:
    def has_deviation(name: str, sign: int, tolerance: float) -> np.ndarray:
        is_large, is_credible = sign * (residuals[name] - 1) >= tolerance, sign * residuals[f"{name}_z"] >= MIN_Z
        return (is_large & is_credible & (residuals["n_ratings"] >= MIN_RATINGS)).values

    is_noisy = has_deviation("infit", 1, MEAN_SQUARE_TOLERANCE)
    flags = {
        **_flag_shifts(ratings, points),
        "middle": has_deviation("scale_use", -1, SCALE_USE_TOLERANCE),
        "ends": has_deviation("scale_use", 1, SCALE_USE_TOLERANCE),
        "noisy": is_noisy,
        "outliers": has_deviation("outfit", 1, MEAN_SQUARE_TOLERANCE) & ~is_noisy,
        # Where the model gives each rater a noise, little of it is no misfit.
        "predictable": has_deviation("infit", -1, MEAN_SQUARE_TOLERANCE) & ~residuals["has_rater_noise"].values,
    }
    return _join_flags(flags)


def _join_flags(flags: dict[str, np.ndarray]) -> list[str]:
    names = np.array(list(flags))
    return [FLAG_SEPARATOR.join(names[row]) for row in np.column_stack(list(flags.values()))]


def _compute_separation(shifts: np.ndarray) -> float:
    """Return the true SD of the shifts in standard errors. Under partial pooling, that is this ratio of moments."""
    error_variance = shifts.var(0, ddof=1).mean()
    return float(np.sqrt(shifts.mean(0).var() / error_variance)) if error_variance else np.inf
