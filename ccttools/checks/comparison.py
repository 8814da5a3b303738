"""Model comparison by leave-one-out cross-validation."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.checks.arviz_groups import compute_draw_limit, compute_log_likelihood_group, thin_chains
from ccttools.graph.response import OBSERVED
from ccttools.inference.convergence import compute_rhat_and_ess
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import DataError, ModelError
from ccttools.utils.formatting import format_count

RATINGS_FOR_EFFICIENCY, MIN_DRAWS = 200, 100


def compare(fits: Mapping[str, Posterior], *, per_rating: bool = False) -> pd.DataFrame:
    """Rank fits of the same ratings by leave-one-out cross-validation (PSIS-LOO).

    The unit that is left out is the one that all models treat as independent: a rating, an item whose class is
    marginalized, or a rater whose culture is. If the models' units differ, it is a rating. No fit is modified.

    Parameters
    ----------
    fits : mapping of str to Fit
        Two or more fits by name, each with at least 100 draws.
    per_rating : bool, default False
        Leave out single ratings regardless of the models' unit.

    Returns
    -------
    pandas.DataFrame
        One row per fit, best first. `elpd_diff` is the difference from the best `elpd`, and `dse` its standard error.
        `log_loss` is per rating. `n_high_k` counts the units whose Pareto k indicates an unreliable estimate.

    Raises
    ------
    DataError
        If the fits have different ratings, or the same ratings in a different order.

    Warns
    -----
    UserWarning
        If any `n_high_k` is positive. Confirm the ranking with `cct.cross_validate`.

    Examples
    --------
    >>> cct.compare({"default": fit, "paper": paper_fit})
    """
    import arviz as az

    _require_same_ratings(fits)
    unit, *others = {fit.model.response.get_independent_unit(fit.model.traits) for fit in fits.values()}
    unit = "rating" if others or per_rating else unit
    estimates = {name: _estimate_loo(name, fit, unit == "rating") for name, fit in fits.items()}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        ranking = az.compare(estimates, round_to="none")
    rating_count = len(next(iter(fits.values())).ratings)
    high_k_counts = {name: int((loo.pareto_k > loo.good_k).sum()) for name, loo in estimates.items()}
    table = ranking[["rank", "elpd", "se", "elpd_diff", "dse", "p", "weight"]].rename(columns={"p": "p_loo"})
    table = table.rename_axis("model").reset_index()
    table = table.assign(log_loss=-table["elpd"] / rating_count, n_high_k=table["model"].map(high_k_counts), unit=unit)

    problems = {name: f"LOO is unreliable for {format_count(n, unit)}" for name, n in high_k_counts.items() if n}
    advice = {name: f"{problem}: use cct.cross_validate" for name, problem in problems.items()}
    caveats = ["; ".join(filter(None, [fits[name].record.caveat, advice.get(name)])) for name in table["model"]]
    if problems:
        listing = "; ".join(
            f"in {name!r}, {problem} of {estimates[name].n_data_points:,}" for name, problem in problems.items()
        )
        warnings.warn(
            f"Some Pareto k values are too high: {listing}. That flatters flexible models. Unless the "
            "difference is many times its dse, confirm the ranking with cct.cross_validate.",
            stacklevel=2,
        )
    return table.assign(caveat=caveats) if any(caveats) else table


def _estimate_loo(name: str, fit: Posterior, per_rating: bool) -> Any:
    import arviz as az

    samples = thin_chains(fit, compute_draw_limit(fit))
    if len(samples) < MIN_DRAWS:
        raise ModelError(f"LOO needs at least {MIN_DRAWS} draws, and {name!r} has {len(samples)}.")
    pointwise = compute_log_likelihood_group(fit, samples, per_rating)
    subsample = pointwise[OBSERVED].values[..., :: 1 + pointwise[OBSERVED].shape[-1] // RATINGS_FOR_EFFICIENCY]
    efficiency = np.nanmean(compute_rhat_and_ess(np.ascontiguousarray(subsample))[1]) / len(samples)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return az.loo(xr.DataTree.from_dict({"log_likelihood": pointwise}), pointwise=True, reff=efficiency)


def _require_same_ratings(fits: Mapping[str, Posterior]) -> None:
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(f, Posterior) for f in fits.values()):
        raise ModelError("compare takes a dict of two or more fits by name, such as {'default': a, 'paper': b}.")
    (first, reference), *others = fits.items()
    for name, fit in others:
        if not _have_same_ratings(reference, fit):
            raise DataError(
                f"{first!r} and {name!r} were fitted to different ratings, or to the same in another order, so "
                "their predictions cannot be compared. Fit both to one Ratings object."
            )


def _have_same_ratings(a: Posterior, b: Posterior) -> bool:
    """Compare the ratings of `a` and `b`, ignoring reverse coding and roles that only one of them has."""
    if len(a.design) != len(b.design):
        return False
    if a.ratings.is_continuous or b.ratings.is_continuous:  # densities depend on the scale's kind and endpoints
        scales = [(fit.ratings.kind, fit.ratings.points[0].tolist()) for fit in (a, b)]
        if scales[0] != scales[1]:
            return False
    first, second = (fit.ratings.to_frame()[fit.ratings.rating_column].to_numpy(object) for fit in (a, b))
    return np.array_equal(first, second) and all(
        a.design.get_levels(role)[a.design.compute_index(role)].equals(
            b.design.get_levels(role)[b.design.compute_index(role)]
        )
        for role in a.design.named & b.design.named
    )
