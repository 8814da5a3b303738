"""Converts fixed parameter values to substitutions for the tensors that the ratings depend on."""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import LogTransform
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Reshape
from scipy.special import logit

from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph
from ccttools.graph.variable import Kind, Substitutions
from ccttools.utils.errors import ModelError


def build_substitutions(graph: Graph, fixed_values: dict[str, np.ndarray]) -> Substitutions:
    """Return the substitutions for `fixed_values`. Public variables take precedence over internal ones.

    A variable that is only reported is fixed through the variables that it is computed from.
    """
    in_use = {*ancestors([term.value for term in graph.terms]), *graph.model.free_RVs}
    substitutions: Substitutions = {}
    for name in sorted(fixed_values, key=lambda name: not graph.variables[name].internal):
        variable, value = graph.variables[name].value, fixed_values[name]
        if not np.isfinite(value).all() and "cut" not in graph.variables[name].dims:
            raise ModelError(f"The value for {name!r} must be finite.")
        if isinstance(graph.model.rvs_to_transforms.get(variable), LogTransform) and (value < 0).any():
            raise ModelError(f"{name!r} cannot be negative.")
        if graph.variables[name].kind is Kind.PROBABILITIES and (
            (value < 0).any() or not np.allclose(value.sum(-1), 1)
        ):
            raise ModelError(f"{name!r} holds probabilities, which must sum to 1 along its last axis.")
        substitutions |= _substitute_sources(graph, name, value) | ({variable: value} if variable in in_use else {})
    return substitutions


def find_superseded_variables(graph: Graph, substitutions: Substitutions) -> set[str]:
    """Return the internal variables that no term or public variable depends on after `substitutions`."""
    public_variables = [variable.value for variable in graph.variables.values() if not variable.internal]
    reachable = set(
        ancestors([*public_variables, *(term.value for term in graph.terms)], blockers=list(substitutions))
    ) | set(substitutions)
    return {name for name, variable in graph.variables.items() if variable.value not in reachable}


def _substitute_sources(graph: Graph, name: str, value: np.ndarray) -> Substitutions:
    variable = graph.variables[name]
    if variable.solve_sources:
        return variable.solve_sources(value)
    if variable.kind is Kind.THRESHOLDS:
        return _substitute_thresholds(graph, value)
    # The exponential or the sigmoid of another variable needs no declaration.
    node = variable.value.owner.inputs[0].owner if variable.value in graph.model.deterministics else None
    if node is None or node.op not in (pt.exp, pt.sigmoid):
        return {}
    (argument,) = node.inputs
    if argument.owner and isinstance(argument.owner.op, Reshape):
        argument = argument.owner.inputs[0]
    if (source := graph.variables.get(argument.name)) is None:
        return {}
    if node.op == pt.sigmoid and ((value <= 0) | (value >= 1)).any():
        raise ModelError(f"{name!r} must lie between 0 and 1.")
    if (value <= 0).any():
        raise ModelError(f"{name!r} must be positive.")
    inverse = np.log(value) if node.op == pt.exp else logit(value)
    return {source.value: inverse.reshape([graph.design.count_levels(dim) for dim in source.dims])}


def _substitute_thresholds(graph: Graph, value: np.ndarray) -> Substitutions:
    (term,) = graph.terms.select_role("thresholds")
    if Capability.UNORDERED_THRESHOLDS not in graph.traits and (np.diff(value) < 0).any():
        raise ModelError("'threshold' must rise from each cut to the next.")
    table = np.atleast_2d(np.nan_to_num(value))
    if term.axes == ("scale",) and value.ndim == 2:
        table = table[np.unique(graph.design.item_scale, return_index=True)[1]]
    return {term.value: table}
