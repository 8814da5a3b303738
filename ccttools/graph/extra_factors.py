"""Rejects draws and scores that would ignore one of a fit's extra likelihoods."""

from collections.abc import Collection

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, ancestors
from pytensor.tensor import TensorVariable

from ccttools.graph.expressions import find_input_variables
from ccttools.graph.graph import Graph
from ccttools.utils.errors import ModelError

# A key of `Design.choices`. The graph for other rows may lack a factor, so the fit records what each depends on.
EXTRA_FACTORS = "extra factors"


def describe_extra_factors(graph: Graph) -> dict[str, dict]:
    """Return, for each factor as JSON, whether it is a potential and the free variables on which it depends."""
    free = [rv.name for rv in graph.model.free_RVs]
    return {
        likelihood.name: {
            "is_potential": likelihood.is_potential,
            "variables": find_input_variables(graph, [likelihood.build_pointwise()], free),
        }
        for likelihood in graph.extra_likelihoods
        if not likelihood.is_outcome
    }


def require_forward_sampling(graph: Graph, drawn: Collection[Variable], *, potentials_only: bool = True) -> None:
    """Raise if the variables in `drawn` cannot be drawn from their own distributions without ignoring a factor."""
    for name, factor in (graph.design.choices.get(EXTRA_FACTORS) or describe_extra_factors(graph)).items():
        affected = [rv.name for rv in graph.model.free_RVs if rv in drawn and rv.name in factor["variables"]]
        if affected and (factor["is_potential"] or not potentials_only):
            kind = "potential" if factor["is_potential"] else "observed variable"
            raise ModelError(
                f"This draws new values of {affected[0]!r}, which would ignore the {kind} {name!r} that depends on it."
            )


def require_transferable_factors(graph: Graph, fixed: Collection[Variable]) -> None:
    """Raise unless each fitted factor is defined for the rows of this graph too, or has only `fixed` variables."""
    sampled = {rv.name for rv in graph.model.free_RVs if rv not in fixed}
    factors = {likelihood.name: likelihood.build_pointwise() for likelihood in graph.extra_likelihoods}
    blockers = [variable.value for variable in graph.variables.values()]
    from_rows = {*graph.covariates, *graph.lookup_indices}
    for name, factor in graph.design.choices.get(EXTRA_FACTORS, {}).items():
        if set(factor["variables"]).isdisjoint(sampled):
            continue
        if name not in factors or any(map(_is_data_array, set(ancestors([factors[name]], blockers)) - from_rows)):
            raise ModelError(
                f"The model's {name!r} is defined for the fitted ratings only, so it cannot count in the scores of "
                "other ratings. Add it for every design, with all of its data from graph.covariate, or fit all "
                "ratings together."
            )


def _is_data_array(tensor: TensorVariable) -> bool:
    """Return whether `tensor` holds data. A constant with up to 2 entries is excluded, as it may be a shape."""
    return (isinstance(tensor, SharedVariable) and getattr(tensor, "ndim", 0) > 0) or (
        isinstance(tensor, Constant) and np.size(tensor.data) > 2
    )
