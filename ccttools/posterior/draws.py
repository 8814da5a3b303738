"""Access to a fit's draws, in the full or the thinned posterior group."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr

from ccttools.utils.errors import ModelError

THINNED_GROUP = "thinned_posterior"
FULL_PREFIX = "full_"  # marks the original of a group that was thinned to the draws of `log_likelihood`


def get_full_group(idata: xr.DataTree, name: str = "posterior") -> xr.DataTree:
    """Return `posterior` or `sample_stats` with all draws. Read values through this, never from `idata[name]`."""
    return idata[FULL_PREFIX + name if FULL_PREFIX + name in idata.children else name]


def get_complete_draws(idata: xr.DataTree) -> xr.DataTree:
    """Return a group whose `draw` coordinate lists the draws for which every variable was kept."""
    return _get_posterior_groups(idata)[-1]


def _get_posterior_groups(idata: xr.DataTree) -> list[xr.DataTree]:
    return [get_full_group(idata, name) for name in ("posterior", THINNED_GROUP) if name in idata.children]


@dataclass(frozen=True)
class Samples:
    """A subset of the draws for which every variable was kept. `replaced` overrides variables, a row per sample."""

    idata: xr.DataTree
    chain: np.ndarray
    draw: np.ndarray
    replaced: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_idata(cls, idata: xr.DataTree, max_count: int) -> "Samples":
        """Select at most `max_count` draws, evenly spaced over chains and draws."""
        complete = get_complete_draws(idata)
        draws = complete["draw"].values
        total = complete.sizes["chain"] * draws.size
        chain, position = np.divmod(np.linspace(0, total - 1, min(max_count, total)).round().astype(int), draws.size)
        return cls(idata, chain, draws[position])

    def __len__(self) -> int:
        return self.chain.size

    def __getitem__(self, name: str) -> np.ndarray:
        """Return the values of variable `name`, with the sample as the first axis."""
        values, draw = self.locate_draws(name)
        return values[self.chain, draw]

    def locate_draws(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return all values of variable `name`, and each sample's index on their draw axis."""
        if (values := self.replaced.get(name)) is not None:
            return np.broadcast_to(values, (self.chain.max() + 1, *values.shape)), np.arange(len(self))
        if name not in self._stored:
            raise _build_missing_draws_error(name)
        variable, draw = self._stored[name]
        return variable.values, draw

    @cached_property
    def _stored(self) -> dict[str, tuple[xr.Variable, np.ndarray]]:
        """Each variable and its draw indices, cached because a DataTree lookup takes a millisecond."""
        stored: dict[str, tuple[xr.Variable, np.ndarray]] = {}
        for group in reversed(_get_posterior_groups(self.idata)):
            draw = group.indexes["draw"].get_indexer(self.draw)
            stored |= {name: (variable, draw) for name, variable in group.variables.items()}
        return stored


def find_draws(idata: xr.DataTree, name: str) -> xr.DataArray:
    """Return the draws of variable `name`, from the full or else the thinned posterior group."""
    for group in _get_posterior_groups(idata):
        if name in group.data_vars:
            return group[name]
    raise _build_missing_draws_error(name)


def _build_missing_draws_error(name: str) -> ModelError:
    return ModelError(f"The fit has no draws of {name!r}, which its model needs.")


def stack_chains(variable: xr.DataArray) -> np.ndarray:
    """Return the values of `variable`, with chain and draw merged into one axis."""
    return variable.values.reshape(-1, *variable.shape[2:])
