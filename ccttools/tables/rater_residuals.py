"""Leave-one-out statistics of each rater's residuals, and their z-scores against replicates."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from ccttools.components.responses.continuous import convert_from_latent
from ccttools.data import Ratings
from ccttools.data.decoding import convert_to_points
from ccttools.likelihood.cumulative import compute_category_probabilities
from ccttools.posterior.distributions import (
    AnyPredictive,
    PredictiveDistribution,
    build_predictive,
    compute_mean_squares,
)
from ccttools.posterior.importance_resampling import compute_loo_weights
from ccttools.posterior.leave_one_out import (
    discount_rater_scales,
    has_rater_noise,
    mix_distributions,
    pool_rater_terms,
    set_rater_noise,
)
from ccttools.posterior.posterior import DerivedResult
from ccttools.tables.rater_panel import RaterPanel

REPLICATE_COUNT = 100
SCALE_ROLES = ("stretch", "thresholds")


def compute_rater_residuals(panel: RaterPanel) -> xr.Dataset:
    """Return statistics by `rater`, for the raters of `panel` that have ratings.

    For ordered categories, `typical_probability` holds each rating's distribution for a rater with the same shift
    and a typical use of the scale.
    """
    fit, design, category = panel.fit, panel.design, panel.design.category
    assert category is not None
    raters, index = np.unique(design.compute_index("rater"), return_inverse=True)
    item, counts, rng = design.compute_index("item"), np.bincount(index), np.random.default_rng(fit.record.seed)
    own_scale, typical_scale = _compute_distributions(panel)

    def average_by_rater(values: np.ndarray) -> np.ndarray:
        return np.bincount(index, values) / counts

    def compute_sd(values: np.ndarray) -> np.ndarray:
        points = convert_to_points(fit.ratings, item, values)
        return np.sqrt(average_by_rater((points - average_by_rater(points)[index]) ** 2))

    def compare_with_replicates(
        statistic: Callable[[np.ndarray], np.ndarray], distribution: AnyPredictive
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        observed = statistic(category)
        replicated = np.array([statistic(distribution.sample_replicate(rng)) for _ in range(REPLICATE_COUNT)])
        return observed, replicated.mean(0), _divide(observed - replicated.mean(0), replicated.std(0, ddof=1))

    # The cube root of a mean square is nearly normal (Wilson and Hilferty 1931).
    roots, _, z = compare_with_replicates(lambda x: np.cbrt(compute_mean_squares(own_scale, x, index)), own_scale)
    sd, typical_sd, sd_z = compare_with_replicates(compute_sd, typical_scale)
    observed = convert_to_points(fit.ratings, item, category)
    columns = {
        "raw_mean": average_by_rater(observed),
        "scale_use": _divide(sd, typical_sd),
        "noise": np.sqrt(average_by_rater((observed - compute_expected_points(fit.ratings, item, own_scale)) ** 2)),
        "infit": roots[0] ** 3,
        "outfit": roots[1] ** 3,
        "scale_use_z": sd_z,
        "infit_z": z[0],
        "outfit_z": z[1],
        "n_ratings": counts,
    }
    dataset = xr.Dataset({name: ("rater", values) for name, values in columns.items()}, {"rater": raters})
    if isinstance(typical_scale, PredictiveDistribution):
        dataset["typical_probability"] = (
            ("rating", "category"),
            compute_category_probabilities(typical_scale.cumulative),
        )
    return dataset.assign(has_rater_noise=has_rater_noise(panel.conditioned.graph))


def compute_expected_points(ratings: Ratings, item: np.ndarray, distribution: AnyPredictive) -> np.ndarray:
    """Return each rating's expectation in scale points, after `reverse=`; on a slider, its median."""
    if isinstance(distribution, PredictiveDistribution):
        return (compute_category_probabilities(distribution.cumulative) * np.nan_to_num(ratings.points)[item]).sum(1)
    return convert_to_points(ratings, item, convert_from_latent(distribution.mean, distribution.design))


def _compute_distributions(panel: RaterPanel) -> tuple[AnyPredictive, AnyPredictive]:
    """Return leave-one-out distributions at the median noise: with each rater's own scale, and with the average."""
    model, design, conditioned, samples = panel.fit.model, panel.design, panel.conditioned, panel.samples
    assert design.category is not None
    forecasts = conditioned.evaluate_outputs([model.response.forecast(conditioned.graph)], samples, seed=0)
    weights = compute_loo_weights(
        np.array([build_predictive(model, design, x).compute_log_probability(design.category) for (x,) in forecasts])
    )
    views = [discount_rater_scales(conditioned, samples)]
    if any(term.role in SCALE_ROLES and "rater" in term.axes for term in conditioned.graph.terms):
        views.append(pool_rater_terms(conditioned.graph, SCALE_ROLES, pt.mean, panel.fitted_count))
    views = [set_rater_noise(view, 1.0, panel.fitted_count) for view in views]
    distributions = mix_distributions(conditioned, design, views, samples, weights)
    return distributions[0], distributions[-1]


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 1e-9, denominator, np.nan)


RATER_RESIDUALS = DerivedResult("rater_residuals", lambda fit: compute_rater_residuals(RaterPanel.from_fit(fit)))
