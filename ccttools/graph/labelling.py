"""Converts values of a graph's variables to a labelled dataset."""

from typing import Any

import numpy as np
import xarray as xr

from ccttools.design.crossings import split_crossing
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph


def build_labelled_dataset(graph: Graph, values: Draws, leading: tuple[str, ...] = ()) -> xr.Dataset:
    """Build a dataset of `values`, with the user's labels as coordinates and `leading` as the first dims."""
    design = graph.design
    dataset = xr.Dataset({name: ((*leading, *graph.variables[name].dims), v) for name, v in values.items()})
    coords: dict[str, Any] = {}
    for dim, size in dataset.sizes.items():
        coords[dim] = np.arange(size) if dim in leading else np.asarray(design.get_levels(dim).tolist())
        if split_crossing(dim):
            for role, labels in design.build_label_table(dim).items():
                coords[f"{dim}_{role}"] = (dim, np.asarray(labels.tolist()))
    return dataset.assign_coords(coords)
