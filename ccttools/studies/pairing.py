"""True values stacked with a fit's draws, in the same layout and the same posterior mode."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from ccttools.api.facades import Fit
from ccttools.components.alignment import align_draws
from ccttools.posterior.draws import Samples, find_draws

TOLERANCE = 1e-5  # large variables are kept as 32-bit floats


@dataclass(frozen=True)
class PairedDraws:
    """Along the dim `draw` of `values`, the first entry is the truth and the rest are the fit's.

    That holds for the variables in `shared`. For those that the truth lacks, the first entry is a draw too.
    """

    fit: Fit
    values: xr.Dataset
    shared: list[str]

    @classmethod
    def from_fit(cls, fit: Fit, truth: xr.Dataset, samples: Samples, rng: np.random.Generator) -> "PairedDraws":
        """Align `truth` as an additional draw, so that its signs and labels match those of the fit."""
        names = [name for group in fit.idata.children if group.endswith("posterior") for name in fit.idata[group]]
        layouts = {name: find_draws(fit.idata, name).isel(chain=0, draw=0, drop=True) for name in names}
        shared = [name for name in names if name in truth and _has_same_layout(truth[name], layouts[name])]
        stacks = {}
        for name in names:
            draws = samples[name].astype(float)
            first = truth[name].values if name in shared else draws[0]
            if name in shared and _is_simplex(first) and _is_simplex(draws) and np.isin(first, (0, 1)).all():
                draws = _draw_classes(draws, rng)
            stacks[name] = np.concatenate([first[None], draws])[None]
        align_draws(fit.model, fit.design, stacks)
        values = {name: (("draw", *layouts[name].dims), stacks[name][0]) for name in names}
        coords = {name: coord for layout in layouts.values() for name, coord in layout.coords.items()}
        return cls(fit, xr.Dataset(values, coords), shared)

    @property
    def reported(self) -> list[str]:
        """The names in `shared` that are not internal."""
        return [name for name in self.shared if name not in self.fit.record.internal]

    def compute_log_likelihood(self) -> np.ndarray:
        """Return the total log-likelihood of the ratings and outcomes under the truth and under each draw."""
        draw_count = self.values.sizes["draw"]
        posterior = self.values.expand_dims(chain=[0]).assign_coords(draw=np.arange(draw_count))
        stacked_fit = replace(self.fit, idata=xr.DataTree.from_dict({"posterior": posterior}), cache={})
        pointwise = stacked_fit.extend("log_likelihood", draws=draw_count)["log_likelihood"].data_vars.values()
        return np.sum([variable.values.reshape(draw_count, -1).sum(1) for variable in pointwise], axis=0)


def is_varying(values: np.ndarray) -> np.ndarray:
    """Return whether `values` varies along axis 0. It is False for padding and constants such as a marker's loading."""
    return np.ptp(values, axis=0) > TOLERANCE * np.maximum(np.abs(values).min(axis=0), 1)


def _is_simplex(values: np.ndarray) -> bool:
    return np.ndim(values) > 1 and bool((values >= 0).all()) and np.allclose(values.sum(-1), 1, atol=10 * TOLERANCE)


def _draw_classes(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one-hot classes from `probabilities`, for comparison with a simulation's true classes or cultures."""
    below = probabilities.cumsum(-1)[..., :-1] < rng.random((*probabilities.shape[:-1], 1))
    return np.eye(probabilities.shape[-1])[below.sum(-1)]


def _has_same_layout(one: xr.DataArray, other: xr.DataArray) -> bool:
    return one.dims == other.dims and all(np.array_equal(one[dim], other[dim]) for dim in one.dims)
