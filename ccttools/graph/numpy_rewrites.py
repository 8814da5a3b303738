"""Faster NumPy forms of the two operations that dominate an uncompiled graph of many ratings."""

from typing import Any

import numpy as np
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor import sigmoid
from pytensor.tensor.subtensor import AdvancedSubtensor


class GatherRows(Op):
    """`table[rows]` in column-major order, so that NumPy's inner loops run over the ratings and not the few cuts."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        table, rows = inputs
        return Apply(self, inputs, [table.type.clone(shape=(*rows.type.shape, *table.type.shape[1:]))()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        table, rows = inputs
        output_storage[0][0] = table.T.take(rows, axis=-1).T


class Logistic(Op):
    """The logistic function through NumPy's vectorized exponential, which SciPy's `expit` does not use."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        values = np.negative(inputs[0])
        with np.errstate(over="ignore"):
            np.exp(values, out=values)
        values += 1
        output_storage[0][0] = np.reciprocal(values, out=values)


@node_rewriter([AdvancedSubtensor])
def replace_row_indexing(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    index = node.inputs[-1].type
    if node.op.idx_list != (0,) or index.ndim != 1 or index.dtype != "int64":
        return None
    return [GatherRows().make_node(*node.inputs).out]


@node_rewriter([sigmoid])
def replace_sigmoid(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    argument = node.inputs[0].type
    return [Logistic().make_node(*node.inputs).out] if argument.ndim and argument.dtype == "float64" else None


NUMPY_REWRITES = dfs_rewriter(replace_row_indexing, replace_sigmoid)
