"""Translates a PyTensor graph into flat expressions, for the shapes of one data set.

Whatever depends only on shapes, constants and fixed data is evaluated at once, as a NumPy value. Every other tensor
is a `View`. Reshaping, broadcasting and indexing a view only change its index, by the operation's own NumPy code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from ccttools.inference.backend.compilation import CompiledCall, can_compile_alone, compile_graph, compile_node
from ccttools.inference.backend.expressions import Expression, ExpressionBuilder, Storage
from ccttools.inference.backend.interpreter import Opcode
from ccttools.inference.backend.scalar_ops import Rule, find_rule
from ccttools.inference.backend.scheduling import Program

# Operations that return their first input. Shapes are checked here, and transforms keep parameters in their range.
IDENTITIES = CheckAndRaise, ViewOp, DeepCopyOp, basic.ScalarFromTensor, basic.TensorFromScalar
# Operations that select elements of their first input.
SELECTIONS = (
    *(DimShuffle, Reshape, JoinDims, SplitDims, SpecifyShape, basic.Split, basic.ExtractDiag),
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor),
)
MAX_EXPANDED_PRODUCT_SIZE = 600  # above this many multiplications, a matrix product calls BLAS


class UnsupportedGraphError(Exception):
    """A shape, an index or a value that is no array depends on the point."""


@dataclass(frozen=True, eq=False)
class View:
    """The tensor `source[index]`. An axis along which it is broadcast has stride 0 in `index`."""

    source: Expression
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape


@dataclass(frozen=True, eq=False)
class Buffer:
    """A contiguous float64 array whose values may change between calls."""

    array: np.ndarray


type Value = Any  # a View, or the value of a variable that does not depend on the point


def lower_function(
    inputs: Sequence[Variable], outputs: Sequence[Variable], starts: Sequence[np.ndarray], data: Sequence[Any]
) -> list[Expression]:
    """Return `outputs` as flat expressions of a point, which concatenates the first `inputs` as `starts` does.

    The other inputs take the values in `data`. A `Buffer` is read at each call, and any other value only now.
    """
    lowering, offsets = (
        _Lowering(np.concatenate([x.ravel() for x in starts])),
        np.cumsum([0, *(x.size for x in starts)]),
    )
    values: list[Value] = [
        lowering.view_point(int(offset), start.shape) for offset, start in zip(offsets, starts, strict=False)
    ]
    values += [lowering.view_buffer(value.array) if isinstance(value, Buffer) else value for value in data]
    with np.errstate(all="ignore"):
        try:
            lowered = lowering.lower_graph(outputs, dict(zip(inputs, values, strict=True)))
        except UnsupportedGraphError:
            lowered = lowering.call_function(compile_graph(inputs, outputs), values, [x.ndim for x in outputs])
        return [*map(lowering.flatten, lowered)]


class _Lowering:
    """`point` is where compiled operations are called once, to find the shapes of their outputs."""

    def __init__(self, point: np.ndarray) -> None:
        self._builder, self._point = ExpressionBuilder(), point
        self._input = Expression(Storage.POINT, point.size)

    def view_point(self, offset: int, shape: tuple[int, ...]) -> View:
        return self._reshape(self._builder.take_slice(self._input, offset, int(np.prod(shape))), shape)

    def view_buffer(self, array: np.ndarray) -> View:
        assert array.dtype == np.float64
        return self._reshape(Expression(Storage.BUFFER, array.size, data=array), array.shape)

    def lower_graph(self, outputs: Sequence[Variable], inputs: Mapping[Variable, Value]) -> list[Value]:
        values = dict(inputs)

        def get_value(variable: Variable) -> Value:
            return variable.data if isinstance(variable, Constant) else values[variable]

        for node in toposort(outputs):
            values.update(zip(node.outputs, self._lower_node(node, [*map(get_value, node.inputs)]), strict=True))
        return [*map(get_value, outputs)]

    def call_function(self, function: Any, inputs: Sequence[Value], ndims: Sequence[int]) -> list[View]:
        """Return the outputs, with `ndims` axes, of a `function` from `compilation`."""
        operands = tuple(self.flatten(x) for x in inputs if isinstance(x, View))
        call = CompiledCall(function, [x.shape if isinstance(x, View) else np.array(x, order="C") for x in inputs])
        shapes = call.find_shapes([Program([operand])(self._point)[1] for operand in operands], ndims)
        sizes = [int(np.prod(shape)) for shape in shapes]
        outputs, offsets = Expression(Opcode.CALL, sum(sizes), operands, call), np.cumsum([0, *sizes]).tolist()
        return [
            self._reshape(self._builder.take_slice(outputs, offset, size), shape)
            for offset, size, shape in zip(offsets, sizes, shapes, strict=False)
        ]

    def flatten(self, value: Value) -> Expression:
        if isinstance(value, View):
            return self._builder.gather(value.source, value.index.ravel())
        return self._builder.make_constant(value)

    def _lower_node(self, node: Apply, inputs: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, OpFromGraph):
            return self.lower_graph(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        if isinstance(op, Blockwise) and not op.batch_ndim(node):
            return self._lower_node(op.core_op.make_node(*node.inputs), inputs)
        if isinstance(op, IDENTITIES):
            return inputs[:1]
        if isinstance(op, Shape | Shape_i):
            return _perform(node, [_get_array(inputs[0])])
        if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Second):
            return [_broadcast(inputs[1], np.broadcast_shapes(*map(_get_shape, inputs)))]
        if isinstance(op, basic.Alloc) and _are_static(inputs[1:]):
            return [_broadcast(inputs[0], tuple(map(int, inputs[1:])))]
        if _are_static(inputs) and not _is_mask(node, inputs):
            return _evaluate_node(node, inputs)
        if isinstance(op, SELECTIONS) and _are_static(inputs[1:]):
            return [View(inputs[0].source, np.asarray(x)) for x in _perform(node, [inputs[0].index, *inputs[1:]])]
        if isinstance(op, Elemwise):  # the gradient would not sum over an axis that is broadcast undeclared
            op._check_runtime_broadcast(node, [*map(_get_array, inputs)])
        if (output := self._lower_computation(node, inputs)) is not None:
            return [output]
        if not can_compile_alone(node, [isinstance(x, View) for x in inputs]):
            raise UnsupportedGraphError(str(op))
        function, is_argument = compile_node(node)
        arguments = [x for x, is_used in zip(inputs, is_argument, strict=True) if is_used]
        return self.call_function(function, arguments, [output.ndim for output in node.outputs])

    def _lower_computation(self, node: Apply, inputs: list[Value]) -> Value | None:
        """Return the single output of `node`, or None if the interpreter lacks its operation."""
        op, dtype = node.op, getattr(node.outputs[0], "dtype", "")
        if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Cast | ps.Identity):
            return inputs[0] if dtype == "float64" or np.can_cast(node.inputs[0].dtype, dtype) else None
        if isinstance(op, Elemwise | CAReduce) and (rule := find_rule(op.scalar_op, dtype)):
            if isinstance(op, CAReduce):
                axes = range(len(inputs[0].shape)) if op.axis is None else op.axis
                if isinstance(op.scalar_op, ps.Add):
                    return self._sum_axes(inputs[0], axes)
                is_direct = inputs[0].index.size and (dtype != "bool" or node.inputs[0].dtype == "bool")
                return self._reduce_axes(rule, inputs[0], axes) if is_direct else None
            if isinstance(op.scalar_op, ps.Add | ps.Mul):  # small operands first, before they are broadcast
                ordered = sorted(inputs, key=_count_distinct)
                return reduce(lambda a, b: self._map_elements(rule, a, b), ordered)
            if isinstance(op.scalar_op, ps.TrueDiv) and _count_distinct(inputs[1]) < _count_distinct(inputs[0]):
                inverse = self._map_elements(ExpressionBuilder.invert, inputs[1])
                return self._map_elements(ExpressionBuilder.multiply, inputs[0], inverse)
            return self._map_elements(rule, *inputs)
        if isinstance(getattr(op, "core_op", op), Dot):
            return self._multiply_matrices(*map(self._convert_to_view, inputs))
        if isinstance(op, basic.Join):
            return self._concatenate(inputs, op.axis)
        if isinstance(op, basic.MakeVector):
            return self._concatenate([_broadcast(x, (1,)) for x in inputs], 0)
        if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor) and _are_static(inputs[2:]):
            return self._update_elements(op, *inputs)
        return None

    def _map_elements(self, rule: Rule, *inputs: Value) -> View:
        views = [*map(self._convert_to_view, inputs)]
        indices = [_collapse(view.index) for view in views]
        shape = np.broadcast_shapes(*(index.shape for index in indices))
        operands = [
            self._builder.gather(view.source, (index if index.size == 1 else np.broadcast_to(index, shape)).ravel())
            for view, index in zip(views, indices, strict=True)
        ]
        output = self._reshape(rule(self._builder, *operands), shape)
        return _broadcast(output, np.broadcast_shapes(*(view.shape for view in views)))

    def _sum_axes(self, view: View, axes: Sequence[int]) -> View:
        index = _collapse(view.index)
        repeat_count = np.prod([view.shape[axis] for axis in axes if index.shape[axis] == 1])
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(index.shape))
        target = self._builder.get_range(int(np.prod(shape))).reshape(shape)
        part = self.flatten(View(view.source, index)), np.broadcast_to(target, index.shape).ravel()
        total = self._builder.scatter(target.size, [part])
        total = self._builder.multiply(total, self._builder.make_constant(repeat_count))
        kept_shape = tuple(length for axis, length in enumerate(view.shape) if axis not in axes)
        return _broadcast(View(total, target.squeeze(tuple(axes))), kept_shape)

    def _reduce_axes(self, rule: Rule, view: View, axes: Sequence[int]) -> View:
        """Apply `rule` to pairs of halves, until one element is left along `axes`."""
        index = np.moveaxis(view.index, axes, range(len(axes)))
        view, leftovers = View(view.source, index.reshape(-1, *index.shape[len(axes) :])), []
        while half := len(view.index) // 2:
            if len(view.index) % 2:
                leftovers.append(View(view.source, view.index[-1, ...]))
            halves = view.index[:half], view.index[half : 2 * half]
            view = self._map_elements(rule, *(View(view.source, index) for index in halves))
        return reduce(lambda a, b: self._map_elements(rule, a, b), leftovers, View(view.source, view.index[0, ...]))

    def _multiply_matrices(self, a: View, b: View) -> View | None:
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"Matrices of shapes {a.shape} and {b.shape} cannot be multiplied.")
        factors = View(a.source, a.index[..., None]), View(b.source, b.index[..., None, :, :])
        product_size = np.prod(np.broadcast_shapes(*(factor.shape for factor in factors)))
        if a.shape[-1] > 1 and product_size > MAX_EXPANDED_PRODUCT_SIZE:
            return None
        return self._sum_axes(self._map_elements(ExpressionBuilder.multiply, *factors), [len(a.shape) - 1])

    def _concatenate(self, inputs: Sequence[Value], axis: int) -> View:
        shape = np.concatenate([np.empty(_get_shape(x), bool) for x in inputs], axis).shape
        ends = np.cumsum([_get_shape(x)[axis] for x in inputs])
        targets = np.split(self._builder.get_range(int(np.prod(shape))).reshape(shape), ends[:-1], axis)
        return self._scatter(shape, list(zip(inputs, targets, strict=True)))

    def _update_elements(self, op: Any, base: Value, update: Value, *indices: Any) -> View:
        shape = _get_shape(base)
        positions = self._builder.get_range(int(np.prod(shape))).reshape(shape)
        target = np.asarray(positions[subtensor.unflatten_index_variables(indices, op.idx_list)])
        update = self._convert_to_view(_broadcast(update, target.shape))
        if op.set_instead_of_inc or getattr(op, "ignore_duplicates", False):  # the last update of an element wins
            last = np.sort(target.size - 1 - np.unique(target.ravel()[::-1], return_index=True)[1])
            update, target = View(update.source, update.index.ravel()[last]), target.ravel()[last]
        if not op.set_instead_of_inc:
            return self._map_elements(ExpressionBuilder.add, base, self._scatter(shape, [(update, target)]))
        base, kept = self._convert_to_view(base), np.delete(positions, target)
        return self._scatter(shape, [(View(base.source, base.index.ravel()[kept]), kept), (update, target)])

    def _scatter(self, shape: tuple[int, ...], parts: Sequence[tuple[Value, np.ndarray]]) -> View:
        flat_parts = [(self.flatten(values), target.ravel()) for values, target in parts]
        return self._reshape(self._builder.scatter(int(np.prod(shape)), flat_parts), shape)

    def _convert_to_view(self, value: Value) -> View:
        if isinstance(value, View):
            return value
        distinct = _collapse(np.asarray(value))
        return _broadcast(self._reshape(self._builder.make_constant(distinct), distinct.shape), np.shape(value))

    def _reshape(self, expression: Expression, shape: tuple[int, ...]) -> View:
        return View(expression, self._builder.get_range(expression.size).reshape(shape))


def _are_static(values: Sequence[Value]) -> bool:
    return not any(isinstance(value, View) for value in values)


def _is_mask(node: Apply, inputs: Sequence[Value]) -> bool:
    """Return whether `node` selects between a float and 0. As a constant factor, it would not mask NaN gradients."""
    is_switch = isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, ps.Switch)
    return is_switch and node.outputs[0].dtype == "float64" and not all(np.any(x) for x in inputs[1:])


def _get_array(value: Value) -> np.ndarray:
    return value.index if isinstance(value, View) else np.asarray(value)


def _get_shape(value: Value) -> tuple[int, ...]:
    return _get_array(value).shape


def _count_distinct(value: Value) -> int:
    return _collapse(_get_array(value)).size


def _collapse(array: np.ndarray) -> np.ndarray:
    """Return `array` with length 1 along the axes where it is broadcast."""
    return array[*(slice(None if stride else 1) for stride in array.strides), ...]


def _broadcast(value: Value, shape: tuple[int, ...]) -> Value:
    array = _get_array(value)
    array = array if array.shape == shape else np.broadcast_to(array, shape)
    return View(value.source, array) if isinstance(value, View) else array


def _evaluate_node(node: Apply, inputs: list[Any]) -> list[Any]:
    if isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, ps.Cast):  # `perform` would loop in Python
        return [_broadcast(_collapse(np.asarray(inputs[0])).astype(node.outputs[0].dtype), np.shape(inputs[0]))]
    if isinstance(node.op, Elemwise):
        shape, distinct = np.broadcast_shapes(*map(np.shape, inputs)), [_collapse(np.asarray(x)) for x in inputs]
        return [_broadcast(x, shape) for x in _perform(node, list(np.broadcast_arrays(*distinct)))]
    return _perform(node, inputs)


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.prepare_node(node, None, None, "py")
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]
