"""Builds a model's graph as a new PyMC model, or inside an existing one."""

import re
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from ccttools.data import Ratings
from ccttools.embedding.instrument import Instrument, get_instruments
from ccttools.graph.specification import ModelSpecification
from ccttools.utils.errors import ModelError


def build_pymc_model(specification: ModelSpecification, ratings: Ratings) -> pm.Model:
    instrument = _build_instrument(specification, ratings)
    get_instruments(instrument.graph.model).append(instrument)
    return instrument.graph.model


def build_into(
    specification: ModelSpecification, ratings: Ratings, outer: pm.Model, prefix: str | None
) -> dict[str, TensorVariable]:
    """Add the graph to `outer`, and return its public variables and likelihoods by their unprefixed names."""
    if not isinstance(outer, pm.Model):
        raise ModelError(f"into= must be a pymc.Model, not {outer!r}. prefix= requires it too.")
    if prefix is not None and not (isinstance(prefix, str) and re.fullmatch(r"[^/:]+(::[^/:]+)*", prefix)):
        raise ModelError(f"prefix= must be a name such as 'ward', without '/' or a single ':', not {prefix!r}.")

    def qualify_name(name: str) -> str:
        return "::".join(filter(None, (outer.prefix, prefix, name)))

    instrument = _build_instrument(specification, ratings)
    graph = instrument.graph
    _ = instrument.sampling_parts  # components look tensors up by name, so these are built before the renaming
    _validate_names(graph.model, outer, qualify_name)
    _move_variables(graph.model, outer, qualify_name)
    get_instruments(outer).append(instrument)
    public = [name for name, variable in graph.variables.items() if not variable.internal]
    return {name: graph.model.named_vars[name] for name in (*public, *graph.likelihoods)}


def _build_instrument(specification: ModelSpecification, ratings: Ratings) -> Instrument:
    design = specification.build_design(ratings)
    if design.over_time and find_spec("jax"):  # only models of change have an Op that needs a JAX dispatch
        import_module("ccttools.likelihood.jax_dispatch")
    return Instrument(specification.resolve_settings(design), specification.build_graph(design))


def _validate_names(inner: pm.Model, outer: pm.Model, qualify_name: Callable[[str], str]) -> None:
    """Raise before `outer` is modified. A dim that it has with the same labels is shared."""
    variables, coords = outer.root.named_vars, outer.coords
    conflicts = [name for name in map(qualify_name, inner.named_vars) if name in variables or name in coords]
    for dim, labels in inner.coords.items():
        name = qualify_name(dim)
        if name in variables or (name in coords and (labels is None or not np.array_equal(labels, coords[name]))):
            conflicts.append(name)
    if conflicts:
        raise ModelError(f"The model in into= already has a variable or dim {conflicts[0]!r}. Pass another prefix=.")


def _move_variables(inner: pm.Model, outer: pm.Model, qualify_name: Callable[[str], str]) -> None:
    """Rename the tensors of `inner` in place, and register them in `outer`. PyMC does not prefix dims itself."""
    for dim, length in inner.dim_lengths.items():
        length.name = qualify_name(dim)
        if length.name in outer.coords:
            length.name = None  # nutpie requires distinct names of shared variables
        outer.add_coord(qualify_name(dim), inner.coords[dim], length=length)
    for name, variable in inner.named_vars.items():
        variable.name, dims = qualify_name(name), inner.named_vars_to_dims.get(name)
        outer.add_named_variable(variable, dims and tuple(dim and qualify_name(dim) for dim in dims))
    for rv in inner.free_RVs:
        outer.create_value_var(rv, default_transform=None, transform=inner.rvs_to_transforms[rv])
        outer.set_initval(rv, inner.rvs_to_initial_values[rv])
    for rv in inner.observed_RVs:
        outer.create_value_var(rv, default_transform=None, transform=None, value_var=inner.rvs_to_values[rv])
    for collection in ("free_RVs", "observed_RVs", "deterministics", "potentials", "data_vars"):
        for variable in getattr(inner, collection):
            getattr(outer, collection).append(variable)
