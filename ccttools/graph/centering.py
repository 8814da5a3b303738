"""Centres a covariate on which each rater has a slope.

Uncentred, the rater's shift, scale or competence would refer to a covariate of 0, which may lie far outside the data.
"""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedSubtensor

from ccttools.graph.graph import Graph
from ccttools.graph.terms import Term

# A key of `Design.choices`. A fit that lacks it was fitted with uncentred covariates, and keeps them.
COVARIATE_MEANS = "covariate means"


def center_rater_slopes(graph: Graph, term: Term) -> Term:
    """Centre each covariate that `term` multiplies by a slope per rater. Only the rater's intercept changes."""
    means = graph.design.choices.get(COVARIATE_MEANS)
    predictor = term.value
    if term.role != "location":
        predictor = predictor.owner.inputs[0] if predictor.owner and predictor.owner.op == pt.exp else None
    if means is None or predictor is None:
        return term
    replacements = {}
    for tensor, covariate in graph.covariates.items():
        slope = _find_slope_factors(predictor, tensor) if covariate.may_center else None
        if slope and _varies_by_rater_only(graph, slope):
            mean = means.setdefault(f"{covariate.unit} {covariate.column}", float(tensor.get_value().mean()))
            replacements[tensor] = tensor - graph.data(f"{tensor.name}_mean", np.array(mean))
    return replace(term, value=graph_replace(term.value, replacements)) if replacements else term


def _find_slope_factors(value: TensorVariable, covariate: TensorVariable) -> list[TensorVariable] | None:
    """Return the factors that multiply `covariate` in `value`, or None if `value` is not linear in it."""
    if value is covariate or value.owner is None:
        return []
    op, inputs = value.owner.op, value.owner.inputs
    dependent = [x for x in inputs if covariate in set(ancestors([x]))]
    if not dependent:
        return []
    if op == pt.mul and len(dependent) == 1:
        factors = [x for x in inputs if x is not dependent[0]]
    elif op == pt.true_div and dependent == inputs[:1]:
        factors = inputs[1:]
    elif op in (pt.add, pt.sub, pt.neg):
        factors = []
    elif isinstance(op, DimShuffle | Reshape | AdvancedSubtensor):
        factors, dependent = [], inputs[:1]
    else:
        return None
    nested = [_find_slope_factors(x, covariate) for x in dependent]
    return None if None in nested else [*factors, *(x for nested_factors in nested for x in nested_factors or ())]


def _varies_by_rater_only(graph: Graph, factors: list[TensorVariable]) -> bool:
    dims = {variable.value: variable.dims for variable in graph.variables.values()}
    dependencies = list(ancestors(factors, blockers=dims))
    arrays = {x.name for x in dependencies if isinstance(x, SharedVariable) and x.ndim}
    return {dim for x in dependencies for dim in dims.get(x, ())} == {"rater"} and arrays <= {"rater_index"}
