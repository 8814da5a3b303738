"""The names, coordinates and draws that ArviZ expects of a fit's groups."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.data import Ratings
from ccttools.design.design import format_group_labels
from ccttools.graph.response import OBSERVATION
from ccttools.posterior.draws import FULL_PREFIX, THINNED_GROUP

type Groups = dict[str, xr.Dataset]


def get_groups(idata: xr.DataTree) -> Groups:
    """Return the groups, with all draws in `posterior` and `sample_stats`. `build_tree` is the inverse."""
    groups = {name: node.to_dataset() for name, node in idata.children.items()}
    for name in [name for name in groups if name.startswith(FULL_PREFIX)]:
        groups[name.removeprefix(FULL_PREFIX)] = groups.pop(name)
    return groups


def build_tree(groups: Mapping[str, xr.Dataset], ratings: Ratings) -> xr.DataTree:
    """Return `groups` in the layout of `Fit.idata`. It also migrates the groups of formats 1 and 2."""
    groups = dict(groups)
    constants = groups.get("constant_data", xr.Dataset()).assign(_collect_covariates(ratings))
    for name in groups.keys() & {"posterior", THINNED_GROUP, "prior"}:
        # az.summary fails on a coordinate that is not an index, such as form_rater.
        auxiliary = {key: groups[name][key].variable for key in groups[name].coords if key not in groups[name].dims}
        groups[name] = groups[name].drop_vars(list(auxiliary))
        constants = constants.assign(auxiliary)
    groups["constant_data"] = constants.assign_coords({OBSERVATION: np.arange(len(ratings))})

    labels = {
        role: (OBSERVATION, convert_labels(levels)[ratings.codes[role].to_numpy()])
        for role, levels in ratings.labels.items()
        if ratings.has(role)
    }
    for name in groups.keys() - {"posterior", THINNED_GROUP, "prior"}:
        if OBSERVATION in groups[name].dims:
            groups[name] = groups[name].assign_coords(labels)
    if "maxdepth_reached" in (statistics := groups.get("sample_stats", {})):
        groups["sample_stats"] = statistics.assign(reached_max_treedepth=statistics["maxdepth_reached"])
    return xr.DataTree.from_dict(_align_draws(groups))


def convert_labels(labels: pd.Index | pd.Series) -> np.ndarray:
    """Return an array that netCDF can store. Strings are objects, so that repeating one does not copy it."""
    array = np.asarray(labels.tolist())
    return array.astype(object) if array.dtype.kind == "U" else array


def _collect_covariates(ratings: Ratings) -> dict[str, tuple[str, np.ndarray]]:
    covariates = {}
    for column in ratings.columns:
        values = ratings.covariate(column, "rating")
        if pd.api.types.is_numeric_dtype(values):
            array = values.to_numpy(float, na_value=np.nan)
        else:
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            array = format_group_labels(pd.Series(levels))[codes]
        # The prefix avoids the names of dims, and netCDF allows no slash.
        covariates["covariate_" + column.replace("/", "\N{DIVISION SLASH}")] = (OBSERVATION, array)
    return covariates


def _align_draws(groups: Groups) -> Groups:
    """az.loo and az.psense assume that `posterior` has exactly the draws of `log_likelihood`."""
    posterior = groups["posterior"]
    draws = groups.get("log_likelihood", posterior)["draw"].values
    if draws.size == posterior.sizes["draw"]:
        return groups
    aligned = {"posterior": posterior.sel(draw=draws), f"{FULL_PREFIX}posterior": posterior}
    # az.diagnose needs every draw's statistics, but az.plot_trace matches divergences to the posterior's draws.
    if "diverging" in (statistics := groups.get("sample_stats", {})) and statistics["diverging"].any():
        flags = {
            name: (flag.dims, np.logical_or.reduceat(flag.values, draws, axis=1))
            for name, flag in statistics.items()
            if flag.dtype == bool
        }
        aligned |= {"sample_stats": statistics.sel(draw=draws).assign(flags), f"{FULL_PREFIX}sample_stats": statistics}
    return groups | aligned
