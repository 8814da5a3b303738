"""Stabilizes and differentiates a density. Densities of one structure share the result within a process."""

from collections import OrderedDict
from dataclasses import dataclass

import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, graph_replace, rewrite_graph

from ccttools.inference.backend.cache_keys import has_opaque_ops, hash_graph
from ccttools.inference.backend.density import Density

MAX_CACHED_GRAPHS = 16


@dataclass(frozen=True)
class DifferentiatedDensity:
    """`inputs` are the coordinates, then the shared values. `outputs` are the density, its gradients and its values."""

    inputs: list[Variable]
    outputs: list[Variable]


_cache: OrderedDict[str, DifferentiatedDensity] = OrderedDict()


def differentiate_density(density: Density) -> tuple[DifferentiatedDensity, list[SharedVariable]]:
    """Return the differentiated density, and the shared variables that its last inputs stand for."""
    outputs = [density.log_density, *density.values]
    key, shared = hash_graph(outputs, density.inputs)
    if key in _cache:
        _cache.move_to_end(key)
        return _cache[key], shared
    inputs = [variable.type() for variable in (*density.inputs, *shared)]
    replaced = graph_replace(outputs, dict(zip((*density.inputs, *shared), inputs, strict=True)), strict=False)
    log_density, *values = rewrite_graph(replaced, include=("canonicalize", "stabilize"))
    gradients = pytensor.grad(log_density, inputs[: len(density.inputs)], disconnected_inputs="ignore")
    differentiated = DifferentiatedDensity(inputs, [log_density, *gradients, *values])
    if not has_opaque_ops(outputs):
        _cache[key] = differentiated
        if len(_cache) > MAX_CACHED_GRAPHS:
            _cache.popitem(last=False)
    return differentiated, shared
