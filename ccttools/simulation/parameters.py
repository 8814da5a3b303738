"""Validates fixed parameter values, and aligns them with the dims of the graph's variables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.graph.graph import Graph
from ccttools.utils.errors import ModelError, suggest_nearest_name


def parse_fixed_values(graph: Graph, parameters: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    """Return each value with its variable's axes in order, and length 1 along the axes to broadcast."""
    if isinstance(parameters, xr.DataTree):
        parameters = parameters.to_dataset()
    if not isinstance(parameters, Mapping | None):
        raise ModelError(f"parameters= must be a dict or an xarray Dataset, not {type(parameters).__name__}.")
    fixed_values = {}
    for name, value in ({} if parameters is None else parameters).items():
        if name not in graph.variables:
            public_names = [name for name, variable in graph.variables.items() if not variable.internal]
            raise ModelError(
                f"With this design the model has no parameter {name!r}.{suggest_nearest_name(name, public_names)} "
                f"Its parameters: {', '.join(public_names)}."
            )
        levels = {dim: graph.design.get_levels(dim) for dim in graph.variables[name].dims}
        fixed_values[name] = _align_by_label(name, _infer_dims(name, value, levels), levels)
    return fixed_values


def _infer_dims(name: str, value: Any, levels: dict[str, pd.Index]) -> xr.DataArray:
    """Name the axes of `value`. It must have all dims in `levels`, or one that its length or labels determine."""
    if isinstance(value, xr.DataArray):
        return value
    try:
        numbers = np.asarray(value, dtype=float)
    except TypeError, ValueError:
        raise ModelError(f"The value for {name!r} must be a number or an array of numbers.") from None
    if numbers.ndim in (0, len(levels)):
        dims = list(levels)[: numbers.ndim]
    elif isinstance(value, pd.Series):
        dims = [dim for dim, labels in levels.items() if labels.isin(value.index).all()]
    else:
        dims = [dim for dim, labels in levels.items() if numbers.shape == labels.shape]
    if len(dims) != numbers.ndim:
        hint = ", which fits either. Name its dim in a DataArray" if len(dims) > numbers.ndim else ""
        raise _build_shape_error(name, f"shape {numbers.shape}{hint}", levels)
    coords = dict(zip(dims, value.axes, strict=True)) if isinstance(value, pd.Series | pd.DataFrame) else {}
    return xr.DataArray(numbers, {dim: labels.tolist() for dim, labels in coords.items()}, dims)


def _align_by_label(name: str, value: xr.DataArray, levels: dict[str, pd.Index]) -> np.ndarray:
    if not set(value.dims) <= set(levels):
        hint = ". Choose one draw with .isel(chain=0, draw=0)" if "draw" in value.dims else ""
        raise _build_shape_error(name, f"dims {value.dims}{hint}", levels)
    for dim in value.dims:
        if dim in value.indexes and value.indexes[dim].is_unique:
            indices = value.indexes[dim].get_indexer(levels[dim])
            if (indices < 0).any():
                raise ModelError(f"The value for {name!r} lacks {dim} {levels[dim][indices < 0].tolist()[0]!r}.")
            value = value.isel({dim: indices})
        elif value.sizes[dim] != len(levels[dim]):
            raise _build_shape_error(name, f"shape {value.shape}", levels)
    broadcast_dims = [dim for dim in levels if dim not in value.dims]
    unlabelled = xr.DataArray(value.values, dims=value.dims)
    return np.array(unlabelled.expand_dims(broadcast_dims).transpose(*levels).values, dtype=float)


def _build_shape_error(name: str, actual: str, levels: dict[str, pd.Index]) -> ModelError:
    expected = " by ".join(f"{dim} ({len(labels)})" for dim, labels in levels.items())
    return ModelError(
        f"{name!r} is {f'an array over {expected}' if levels else 'one number'}, but the value given has {actual}."
    )
