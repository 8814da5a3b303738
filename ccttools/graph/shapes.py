"""Validates the shapes of what a user's component adds to a graph. Compiled code does not check bounds."""

from collections.abc import Sequence

import numpy as np

from ccttools.design.design import Design
from ccttools.graph.expressions import build_evaluator, report_shape_errors
from ccttools.graph.graph import Graph
from ccttools.graph.terms import EXTRA_AXES, DeclaredShape, Term
from ccttools.utils.errors import ModelError


def declare_term_shape(term: Term, design: Design) -> DeclaredShape:
    if unknown := [dim for dim in term.axes if not design.is_indexed(dim)]:
        raise ModelError(f"A term's dims must be among {', '.join(design.indexed_dims)}, not {unknown[0]!r}.")
    width = int(design.scales[-1]) - (term.role == "thresholds")
    return DeclaredShape(f"{term.role} term", term.value, term.axes, (width,) * EXTRA_AXES.get(term.role, 0))


def validate_shapes(graph: Graph, owner: str, declared: Sequence[DeclaredShape]) -> None:
    design = graph.design
    free = {rv.name for rv in graph.model.free_RVs} & graph.variables.keys()
    ones = {name: np.ones([design.count_levels(dim) for dim in graph.variables[name].dims]) for name in free}
    with report_shape_errors(f"An expression in {owner}"):
        values = build_evaluator(graph, [entry.value for entry in declared], free)(ones)
    for entry, value in zip(declared, values, strict=True):
        expected = (*(design.count_levels(dim) for dim in entry.dims), *entry.trailing)
        if value.shape != expected:
            raise ModelError(
                f"{owner}'s {entry.description} has shape {value.shape}, but its dims {entry.dims} require {expected}."
            )
