"""Measures of how well one fit, and the raw means, recover the data-generating values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from ccttools.api.facades import Fit
from ccttools.design.design import Design
from ccttools.graph.specification import ModelSpecification
from ccttools.posterior.draws import Samples
from ccttools.simulation.simulation import Simulation
from ccttools.studies.pairing import PairedDraws, is_varying
from ccttools.tables.points import build_item_masks, compute_raw_means, compute_raw_points
from ccttools.tables.summaries import summarize_draws

MEASURES = ("bias", "squared_error", "coverage", "width", "reliability", "detected", "change_detected")
MIN_DRAWS, MAX_DRAWS, MAX_VALUE_COUNT = 200, 1000, 20_000_000
# A pair of scores represents a change if its true difference is within this relative tolerance of it.
CHANGE_TOLERANCE, MAX_PAIRED_SCORES = 0.1, 200

type Row = dict[str, Any]


def measure_fit_recovery(fit: Fit, truth: xr.Dataset, ci_prob: float, change: float | None) -> Iterator[Row]:
    """Yield a row per variable and construct in both `fit` and `truth`, averaged over its non-constant entries."""
    size = sum(variable.size for variable in truth.data_vars.values())
    count = int(np.clip(MAX_VALUE_COUNT // size, MIN_DRAWS, MAX_DRAWS))
    paired = PairedDraws.from_fit(
        fit, truth, Samples.from_idata(fit.idata, count), np.random.default_rng(fit.record.seed)
    )
    for name in paired.reported:
        for construct, part in _split_by_construct(paired.values[name]):
            values = part.values.reshape(len(part), -1)
            if not (free := is_varying(values)).any():
                continue
            true, draws = values[0, free], values[1:, free]
            mean, _, lower, upper = summarize_draws(draws, ci_prob).values()
            row = {
                "parameter": name,
                "construct": construct,
                "bias": np.mean(mean - true),
                "squared_error": np.mean((mean - true) ** 2),
                "coverage": np.mean((lower <= true) & (true <= upper)),
                "width": np.mean(upper - lower),
                "reliability": _compute_reliability(mean, true),
                "detected": np.mean((lower > 0) & (true >= 0) | (upper < 0) & (true <= 0)),
            }
            if name == "score" and change is not None:
                row["change_detected"] = _estimate_change_power(draws, true, change, ci_prob)
            yield row


def measure_raw_mean_recovery(model: ModelSpecification, simulation: Simulation) -> Iterator[Row]:
    """Compare raw means with the true scores, or with the true item values if `model` has no constructs.

    For true classes, the means are vote proportions. Least squares maps them to the true scale, which favours them
    and leaves no bias to measure.
    """
    truth, ratings = simulation.parameters, simulation.ratings
    name = next((name for name in ("score", "truth") if name in truth), None)
    if name is None:
        return
    design = model.build_graph(model.build_design(ratings)).design  # `align` reads what the components declare
    posterior = truth.expand_dims(["chain", "draw"]).copy(deep=True)
    # For constructs that are found by rotation, alignment also assigns their items.
    for component in model.resolve_settings(design).components:
        component.align({str(key): variable.values for key, variable in posterior.data_vars.items()}, design)
    truth = posterior.isel(chain=0, draw=0)
    if name == "score":
        target = truth.get("visit_score", truth[name])
        item_masks = build_item_masks(design, truth["loading"].values[None])
        means = target.copy(data=compute_raw_means(ratings, design, item_masks))
    elif "true_class" in (target := truth[name]).dims:
        votes = [np.asarray(design.category == k) for k in range(target.sizes["true_class"])]
        means = target.copy(
            data=np.stack([_compute_means_like(target[..., 0], vote, design) for vote in votes], axis=-1)
        )
    else:
        means = _compute_means_like(target, compute_raw_points(ratings, design), design)
    for (construct, true), (_, raw) in zip(_split_by_construct(target), _split_by_construct(means), strict=True):
        rated = np.isfinite(raw.values)
        reliability = _compute_reliability(raw.values[rated], true.values[rated])
        error = (1 - reliability) * true.values[rated].var()
        yield {"parameter": name, "construct": construct, "squared_error": error, "reliability": reliability}


def _compute_means_like(variable: xr.DataArray, values: np.ndarray, design: Design) -> xr.DataArray:
    dims = [str(dim) for dim in variable.dims if design.is_indexed(str(dim)) and dim not in ("scale", "rating")]
    index, size = design.compute_index(*dims), design.count_levels(*dims)
    count = np.bincount(index, minlength=size)
    means = np.bincount(index, values, size) / np.where(count > 0, count, np.nan)
    table = xr.DataArray(means.reshape([design.count_levels(dim) for dim in dims]), dims=dims)
    return table.broadcast_like(variable).transpose(*variable.dims)


def _split_by_construct(variable: xr.DataArray) -> list[tuple[str, xr.DataArray]]:
    if "construct" not in variable.dims:
        return [("", variable)]
    return [(str(label), variable.sel(construct=label)) for label in variable["construct"].values]


def _compute_reliability(estimate: np.ndarray, true: np.ndarray) -> float:
    """Return the squared correlation, or 0 if `estimate` is constant or correlates negatively with `true`."""
    if true.size < 3 or not is_varying(true):
        return np.nan
    return max(np.corrcoef(estimate, true)[0, 1], 0) ** 2 if is_varying(estimate) else 0.0


def _estimate_change_power(draws: np.ndarray, true: np.ndarray, change: float, ci_prob: float) -> float:
    """Among the pairs whose true scores differ by `change`, return the proportion with an interval above 0."""
    subset = np.linspace(0, true.size - 1, min(true.size, MAX_PAIRED_SCORES)).astype(int)
    differences = true[subset, None] - true[subset]
    higher, lower = (subset[indices] for indices in np.nonzero(np.abs(differences / change - 1) <= CHANGE_TOLERANCE))
    if not higher.size:
        return np.nan
    return float(np.mean((draws[:, higher] > draws[:, lower]).mean(0) > (1 + ci_prob) / 2))
