"""A graph's log posterior density as an expression of its sampling coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ccttools.graph.evaluation import AS_BUILT, build_uncompiled_function, substitute_variables
from ccttools.graph.expressions import report_shape_errors
from ccttools.graph.graph import Graph
from ccttools.graph.likelihood import build_log_probability, enforce_checks, fold_constant_parameters
from ccttools.utils.errors import ModelError


@dataclass(frozen=True)
class Density:
    """`values` are the graph's variables, then the `states` of each whitening in the shape of its deviation."""

    inputs: list[TensorVariable]
    log_density: TensorVariable
    values: list[TensorVariable]


@dataclass(frozen=True)
class FixedValues:
    """The fixed values of a conditional density: `complete` variables, and `partial` ones as (mask, values).

    Masked entries keep their coordinates, which then follow their prior and affect no other variable.
    """

    complete: Mapping[Variable, Variable] = field(default_factory=dict)
    partial: Mapping[Variable, tuple[TensorVariable, TensorVariable]] = field(default_factory=dict)


def build_density(graph: Graph, fixed: FixedValues | None = None) -> Density:
    """Build the density from PyMC's priors and transforms, and the graph's likelihoods."""
    model, coordinates = graph.model, graph.coordinates
    fixed = fixed or FixedValues()
    sampled = set(model.free_RVs).difference(fixed.complete)
    totals = [likelihood.build_total() for likelihood in graph.likelihoods.values()]
    # A likelihood that depends only on fixed variables is constant, and its data may belong to the fitted rows.
    log_terms = [total for total in totals if sampled.intersection(ancestors([total], model.free_RVs))]
    log_terms += coordinates.log_jacobians
    constrained = coordinates.resolve_placeholders() | graph.observed_values | dict(fixed.complete)
    for rv in model.free_RVs:
        if rv in fixed.complete:
            continue
        if rv.name not in coordinates.blocks:
            raise ModelError(f"Create {rv.name!r} with graph.parameter, graph.varying or graph.draw.")
        value, transform = coordinates.blocks[rv.name].value, model.rvs_to_transforms[rv]
        if transform is not None:
            log_terms.append(transform.log_jac_det(value, *rv.owner.inputs))
            value = transform.backward(value, *rv.owner.inputs)
        constrained[rv] = value
        if rv.name in graph.user_variables:
            log_terms.append(enforce_checks(build_log_probability(model, rv, value)))
        else:
            log_terms.append(pm.logp(fold_constant_parameters(rv), value, warn_rvs=False))
    for variable, (mask, fixed_value) in fixed.partial.items():
        free = constrained.get(variable, variable.owner.clone().outputs[variable.index])
        constrained[variable] = pt.where(mask, fixed_value, free)
    values = [variable.value for variable in graph.variables.values()]
    for whitening in coordinates.whitenings:
        deviation, *others = whitening.states
        values += [deviation, *(pt.broadcast_to(x, deviation.shape) for x in others)]
    total, *values = substitute_variables([reduce(add, (part.sum() for part in log_terms)), *values], constrained)
    return Density([block.coordinates for block in coordinates.blocks.values()], total, values)


def evaluate_uncompiled(density: Density, points: Sequence[Sequence[np.ndarray]]) -> list[list[np.ndarray]]:
    """Evaluate `density.values` at `points`. NumPy checks the shapes and indices that compiled code does not."""
    function = build_uncompiled_function(density.inputs, [density.log_density, *density.values], seed=0, mode=AS_BUILT)
    with report_shape_errors("The log density of the model"), np.errstate(all="ignore"):
        return [[np.array(value) for value in function(*point)[1:]] for point in points]
