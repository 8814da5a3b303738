"""The graph of a whole PyMC model: its instruments' coordinates and fused likelihoods, and PyMC's for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.tensor import TensorVariable

from ccttools.design.design import Design
from ccttools.embedding.instrument import Instrument
from ccttools.graph.evaluation import build_uncompiled_function
from ccttools.graph.expressions import build_evaluator
from ccttools.graph.graph import Graph
from ccttools.graph.likelihood import Likelihood, has_unnamed_randomness
from ccttools.graph.variable import Variable, infer_default_kind
from ccttools.utils.errors import ModelError


@dataclass(frozen=True)
class PrebuiltLikelihood(Likelihood):
    total: TensorVariable

    def build_total(self) -> TensorVariable:
        return self.total


def build_joint_graph(model: pm.Model, instruments: Sequence[Instrument]) -> Graph:
    """Return a graph with the names of `model`. Its dims only give lengths, as `model` has the labels."""
    _validate_variables(model)
    graph = Graph(Design({}, np.empty(0), lambda column, unit: pd.Series()), {}, frozenset(), population=False)
    graph.model = graph.coordinates.model = model
    graph.has_user_components = True
    for instrument in instruments:
        _add_instrument(graph, instrument)
    _add_outer_variables(graph)
    for variable in (*model.observed_RVs, *model.potentials):
        graph.likelihoods.setdefault(variable.name, Likelihood(variable.name, model))
    return graph


def _validate_variables(model: pm.Model) -> None:
    if not model.free_RVs:
        raise ModelError("The model has no free variables to sample.")
    for variable in (*model.basic_RVs, *model.deterministics, *model.potentials):
        if not isinstance(variable, TensorVariable):
            raise ModelError(f"{variable.name!r} is a {type(variable).__name__}; only plain tensors are supported.")
    for variable in (*model.deterministics, *model.potentials):
        if has_unnamed_randomness(model, variable):
            raise ModelError(f"{variable.name!r} is random, because it depends on an unnamed random variable.")
    for rv in model.free_RVs:
        if rv.dtype != "float64":
            raise ModelError(
                f"{rv.name!r} has dtype {rv.dtype}, but NUTS needs continuous variables of float64. Marginalize a "
                "discrete variable, or use pm.sample."
            )


def _add_instrument(graph: Graph, instrument: Instrument) -> None:
    inner, parts = instrument.graph, instrument.sampling_parts
    names = {name: variable.value.name for name, variable in inner.variables.items()}
    for name, variable in inner.variables.items():
        dims = _add_axes(graph, [inner.design.count_levels(dim) for dim in variable.dims])
        graph.variables[names[name]] = replace(
            variable, dims=dims, declared_high_dimensional=variable.is_high_dimensional
        )
    graph.user_variables += [names[name] for name in inner.user_variables]
    for shared, value in parts.tuning_values.items():  # so that a seed gives the same draws in each call
        shared.set_value(value)
    graph.coordinates.include_coordinates(inner.coordinates, names, parts.placeholders)
    graph.likelihoods |= {x.name: PrebuiltLikelihood(x.name, graph.model, total) for x, total in parts.totals.items()}
    if inner.latent and graph.latent:
        raise ModelError("At most one of the embedded models may have cultures or true classes.")
    graph.latent = graph.latent or inner.latent


def _add_outer_variables(graph: Graph) -> None:
    """Add the variables that no instrument has, with PyMC's transforms and initial values."""
    model = graph.model
    outer = [x for x in (*model.free_RVs, *model.deterministics) if x.name not in graph.variables]
    if not outer:
        return
    graph.user_variables += [x.name for x in outer]
    for x in outer:
        graph.variables[x.name] = Variable(x, (), infer_default_kind(x.name, ()), True, False)
    constrained, unconstrained = (_compute_initial_point(model, is_transformed) for is_transformed in (False, True))
    for x, shape in zip(outer, build_evaluator(graph, [x.shape for x in outer], constrained)(constrained), strict=True):
        graph.variables[x.name] = replace(graph.variables[x.name], dims=_add_axes(graph, shape.tolist()))
        if x.name in unconstrained:
            graph.coordinates.add_block(x, unconstrained[x.name].shape)
            block = graph.coordinates.blocks[x.name]
            block.start[...] = unconstrained[x.name]
            # An axis that is declared with length 1 must still broadcast.
            block.value = pt.specify_shape(block.coordinates, model.rvs_to_values[x].type.shape)


def _compute_initial_point(model: pm.Model, is_transformed: bool) -> dict[str, np.ndarray]:
    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=is_transformed,
    )
    values = build_uncompiled_function([], expressions, seed=0)()
    return {rv.name: np.array(value) for rv, value in zip(model.free_RVs, values, strict=True)}


def _add_axes(graph: Graph, shape: Sequence[int]) -> tuple[str, ...]:
    for length in shape:
        graph.add_dim(f"axis_of_{length}", range(length))
    return tuple(f"axis_of_{length}" for length in shape)
