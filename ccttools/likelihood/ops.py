"""The kernels as PyTensor operations."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from ccttools.likelihood import elementary, kernel, rows

# PyTensor's disk cache ignores a kernel's source, so the version is a checksum of that source.
KERNEL_VERSION = zlib.crc32(
    b"".join(Path(f).read_bytes() for f in (elementary.__file__, kernel.__file__, rows.__file__, __file__))
)


class ValueAndGradient(Op):
    """Outputs a scalar, then its gradient for each of the first `n_differentiable` inputs."""

    n_differentiable: int

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x) for x in inputs]
        return Apply(self, tensors, [pt.dscalar(), *(x.type() for x in tensors[: self.n_differentiable])])

    def infer_shape(self, node: Apply, input_shapes: Sequence) -> list:
        return [(), *input_shapes[: self.n_differentiable]]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        if not all(isinstance(c.type, DisconnectedType) for c in cotangents[1:]):
            raise NotImplementedError(f"{self} has no second derivatives.")
        indices = [disconnected_type() for _ in inputs[self.n_differentiable :]]
        return [cotangents[0] * gradient for gradient in outputs[1:]] + indices

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < self.n_differentiable] * len(node.outputs) for k in range(len(node.inputs))]


class OrdinalSum(ValueAndGradient):
    """The summed ordinal log-likelihood; see `kernel.compute_log_likelihood_and_gradient` for the inputs."""

    __props__ = ()
    n_differentiable = 2

    def perform(self, node: Apply, inputs: Sequence, outputs: Sequence) -> None:
        for output, value in zip(outputs, _compute_ordinal_sum(*inputs), strict=True):
            output[0] = value


@numba.njit
def _compute_ordinal_sum(sums: np.ndarray, factors: np.ndarray, probit: np.ndarray, *indices: np.ndarray) -> Any:
    return kernel.compute_log_likelihood_and_gradient(probit.item(), sums, factors, *indices)


@register_funcify_default_op_cache_key(OrdinalSum)
def _funcify_ordinal_sum(op: OrdinalSum, node: Apply, **kwargs: Any) -> tuple[Callable, int]:
    return _compute_ordinal_sum, KERNEL_VERSION
