"""Ranks of the true values among a fit's draws. Under a correct fit, every rank is uniform."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.stats import rankdata

from ccttools.api.facades import Fit
from ccttools.design.design import Design
from ccttools.posterior.draws import Samples
from ccttools.simulation.simulation import compute_halo_keys
from ccttools.studies.pairing import PairedDraws, is_varying

MIN_DRAWS, MAX_DRAWS = 19, 99
ENTRIES_PER_VARIABLE = 8


def compute_ranks(fit: Fit, truth: xr.Dataset, rng: np.random.Generator) -> dict[str, float]:
    """Return the true value's rank for each test quantity, randomized over ties and normalized to (0, 1)."""
    convergence = fit.record.convergence
    # Thin to the minimum effective sample size, so that the draws are approximately independent.
    draw_count = MAX_DRAWS if convergence is None else int(np.clip(convergence.min_ess, MIN_DRAWS, MAX_DRAWS))
    paired = PairedDraws.from_fit(fit, truth, Samples.from_idata(fit.idata, draw_count), rng)
    if "loading" in paired.shared:
        keys_match = [matches_halo_keys(loading, fit.design) for loading in paired.values["loading"].values[1:]]
        paired = replace(paired, values=paired.values.isel(draw=np.array([True, *keys_match])))
    quantities = dict(pair for name in paired.reported for pair in _generate_test_quantities(paired.values[name]))
    if len(paired.shared) == len(paired.values):
        quantities["log_likelihood"] = paired.compute_log_likelihood()
    return {
        name: float(((values < values[0]).sum() + rng.random() * (values == values[0]).sum()) / values.size)
        for name, values in quantities.items()
        if is_varying(values)
    }


def matches_halo_keys(loading: np.ndarray, design: Design) -> bool:
    """Return whether `loading` implies the halo signs that the fit derived from the ratings.

    Only then do the simulation and the fit have the same likelihood. Conditioning both the truth and the draws on
    this leaves the ranks uniform; conditioning only one of them would not.
    """
    return "halo keys" not in design.choices or np.array_equal(
        compute_halo_keys(loading, design), design.choices["halo keys"]
    )


def _generate_test_quantities(variable: xr.DataArray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a subset of the entries, and three summaries. `distance` detects intervals that are too narrow or wide."""
    name, dims = variable.name, variable.dims[1:]
    flat = variable.values.reshape(len(variable), -1)
    free = np.flatnonzero(is_varying(flat))
    if not dims:
        yield str(name), flat[:, 0]
        return
    for entry in free[np.linspace(0, free.size - 1, min(free.size, ENTRIES_PER_VARIABLE)).round().astype(int)]:
        index = np.unravel_index(entry, variable.shape[1:])
        labels = (str(variable[dim].values[k]) for dim, k in zip(dims, index, strict=True))
        yield f"{name}[{', '.join(labels)}]", flat[:, entry]
    if free.size > 2:
        flat = flat[:, free]
        yield f"mean({name})", flat.mean(1)
        yield f"sd({name})", flat.std(1)
        yield f"distance({name})", ((rankdata(flat, axis=0) - (len(flat) + 1) / 2) ** 2).sum(1)
