"""A sparse linear recursion, as a PyTensor operation."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

VERSION = zlib.crc32(Path(__file__).read_bytes())


class Recursion(Op):
    """x[n, k] = start[n, k] + weights[n, k] @ x.ravel()[parents[n, k]], with rows computed in `order`.

    A parent that does not come earlier must have weight 0. `backward` applies the transpose of this linear map.
    """

    __props__ = ("backward", "version")

    def __init__(self, backward: bool = False) -> None:
        self.backward, self.version = backward, VERSION  # compiled code is cached under an operation's properties

    def make_node(self, start: Any, weights: Any, parents: Any, order: Any) -> Apply:
        return Apply(self, [pt.as_tensor(x) for x in (start, weights, parents, order)], [pt.dmatrix()])

    def infer_shape(self, node: Apply, input_shapes: Sequence) -> list:
        return [input_shapes[0]]

    def perform(self, node: Apply, inputs: Sequence, outputs: Sequence) -> None:
        outputs[0][0] = (_recur_backward if self.backward else _recur_forward)(*inputs)

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        if self.backward:
            raise NotImplementedError(f"{self} has no second derivatives.")
        _, weights, parents, order = inputs
        gradient = Recursion(backward=True)(cotangents[0], weights, parents, order)
        from_parents = outputs[0].ravel()[parents.ravel()].reshape(parents.shape)
        return [gradient, gradient[:, :, None] * from_parents, disconnected_type(), disconnected_type()]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [True], [False], [False]]


@numba.njit(cache=True)
def _recur_forward(start: np.ndarray, weights: np.ndarray, parents: np.ndarray, order: np.ndarray) -> np.ndarray:
    x = start.copy()
    flat = x.reshape(-1)
    for n in order:
        for k in range(x.shape[1]):
            total = x[n, k]
            for p in range(parents.shape[2]):
                total += weights[n, k, p] * flat[parents[n, k, p]]
            x[n, k] = total
    return x


@numba.njit(cache=True)
def _recur_backward(start: np.ndarray, weights: np.ndarray, parents: np.ndarray, order: np.ndarray) -> np.ndarray:
    x = start.copy()
    flat = x.reshape(-1)
    for position in range(order.size - 1, -1, -1):
        n = order[position]
        for k in range(x.shape[1] - 1, -1, -1):
            value = x[n, k]
            for p in range(parents.shape[2]):
                flat[parents[n, k, p]] += weights[n, k, p] * value
    return x


@register_funcify_default_op_cache_key(Recursion)
def _funcify_recursion(op: Recursion, node: Apply, **kwargs: Any) -> tuple[Callable, int]:
    return _recur_backward if op.backward else _recur_forward, VERSION
