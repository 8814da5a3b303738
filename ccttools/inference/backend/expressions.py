"""Expressions over flat float64 vectors of known sizes, simplified as they are built.

Equal expressions are one object. Scalar factors are moved outward, where sums and additions absorb them.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

import numpy as np

from ccttools.inference.backend.interpreter import Opcode


class Storage(Enum):
    """Expressions that name memory, where an `Opcode` computes elements."""

    POINT = auto()  # the program's input
    CONSTANT = auto()
    BUFFER = auto()  # an array whose values may change between calls
    SLICE = auto()  # of the operand, from the offset `data`
    ASSEMBLY = auto()  # zeros, to which each operand adds


@dataclass(frozen=True, eq=False, slots=True)
class Expression:
    """`data` is an array, an index, an offset or a compiled call, according to `kind`."""

    kind: Opcode | Storage
    size: int
    operands: tuple["Expression", ...] = ()
    data: Any = None

    @property
    def scalar(self) -> float | None:
        """The constant that all elements equal, if known."""
        if self.kind is Opcode.FILL:
            return self.operands[0].scalar
        return self.data.item() if self.kind is Storage.CONSTANT and self.size == 1 else None


class ExpressionBuilder:
    """Operands have equal sizes, or size 1."""

    def __init__(self) -> None:
        self._expressions: dict[Hashable, Expression] = {}
        self._contents: dict[bytes, bytes] = {}
        self.get_range: Callable[[int], np.ndarray] = cache(np.arange)
        self.zero, self.one, self.minus_one = map(self.make_constant, (0, 1, -1))

    def make_constant(self, value: Any) -> Expression:
        value = np.asarray(value, dtype=np.float64)
        return self._intern(Storage.CONSTANT, value.size, (), value)

    def apply_opcode(self, opcode: Opcode, *operands: Expression) -> Expression:
        size = _get_common_size(operands)
        return self._intern(opcode, size, tuple(self._broadcast(operand, size) for operand in operands))

    def multiply(self, a: Expression, b: Expression) -> Expression:
        if a.size == 1 and (b.size != 1 or a.scalar is not None):
            a, b = b, a
        if b is self.one:
            return a
        if a.size == 1 and a.scalar is not None:
            return self.make_constant(a.scalar * b.data.item())
        for masked, other in ((a, b), (b, a)):
            # The gradient of an unselected branch must be 0, even if its derivative is not finite.
            if masked.kind is Opcode.WHERE and any(branch.scalar == 0 for branch in masked.operands[1:]):
                branches = (x if x.scalar == 0 else self.multiply(x, other) for x in masked.operands[1:])
                selected = self.apply_opcode(Opcode.WHERE, masked.operands[0], *branches)
                return self._broadcast(selected, a.size)
        if a.size == 1:
            return self._intern(Opcode.MULTIPLY, 1, (a, b))
        a, factor = self._split_factor(a)
        if b.size == 1:
            factor = self.multiply(factor, b)
            return a if factor is self.one else self._intern(Opcode.SCALE, a.size, (a, factor))
        b, second_factor = self._split_factor(b)
        product = self._expressions.get((Opcode.MULTIPLY, a.size, (b, a), None))
        product = product or self.apply_opcode(Opcode.MULTIPLY, a, b)
        return self.multiply(product, self.multiply(factor, second_factor))

    def add(self, a: Expression, b: Expression) -> Expression:
        a, b = (b, a) if a.size == 1 and (b.size != 1 or a is self.zero) else (a, b)
        if b is self.zero:
            return a
        if b.size == 1:
            return self._intern(Opcode.AFFINE, a.size, (*self._split_factor(a), b))
        return self._intern(Opcode.COMBINE, a.size, (*self._split_factor(a), *self._split_factor(b)))

    def negate(self, a: Expression) -> Expression:
        return self.multiply(a, self.minus_one)

    def divide(self, a: Expression, b: Expression) -> Expression:
        """Share reciprocals, because the gradient of a hierarchical prior divides by the same SDs a dozen times."""
        if a.size == b.size == 1 and a.kind is not Opcode.WHERE:
            return self.apply_opcode(Opcode.DIVIDE, a, b)
        return self.multiply(a, self.invert(b))

    def invert(self, a: Expression) -> Expression:
        if a.kind is Storage.CONSTANT:
            return self.make_constant(1 / a.data)
        if a.kind is Opcode.RECIPROCAL:
            return a.operands[0]
        if a.kind is Opcode.SCALE or (a.kind is Opcode.MULTIPLY and a.operands[0] is a.operands[1]):
            return self.multiply(*map(self.invert, a.operands))
        return self.apply_opcode(Opcode.RECIPROCAL, a)

    def gather(self, source: Expression, index: np.ndarray) -> Expression:
        """Return `source[index]`, for a flat `index`."""
        if source.kind is Storage.CONSTANT:
            return self.make_constant(source.data[index])
        if source.size == 1:
            return self._broadcast(source, index.size)
        if (offset := self._find_offset(index)) is not None and index.size == source.size:
            return source
        source, factor = self._split_factor(source)
        if offset is None:
            return self.multiply(self._intern(Opcode.GATHER, index.size, (source,), index.astype(np.uint32)), factor)
        return self.multiply(self.take_slice(source, offset, index.size), factor)

    def take_slice(self, source: Expression, offset: int, size: int) -> Expression:
        return self._intern(Storage.SLICE, size, (source,), offset)

    def scatter(self, size: int, parts: Sequence[tuple[Expression, np.ndarray]]) -> Expression:
        """Return `size` zeros, with each part's values added at its flat index."""
        parts = [(values, index) for values, index in parts if values.scalar != 0 and index.size]
        factor = self.one
        if len(parts) == 1:
            ((values, index),) = parts
            if index.size == size and self._find_offset(index) == 0:
                return self._broadcast(values, size)
            values, factor = self._split_factor(values)
            parts = [(values, index)]
        operands = tuple(self._make_addition(size, self._broadcast(x, index.size), index) for x, index in parts)
        return self.multiply(self._intern(Storage.ASSEMBLY, size, operands), factor)

    def _make_addition(self, size: int, values: Expression, index: np.ndarray) -> Expression:
        if size == 1 and values.kind is Opcode.LOG:
            return self._intern(Opcode.LOG_SUM, values.size, values.operands)
        if size == 1:
            return self._intern(Opcode.SUM, values.size, (values,))
        if (offset := self._find_offset(index)) is None:
            return self._intern(Opcode.SCATTER, values.size, (values,), index.astype(np.uint32))
        return self._intern(Opcode.ACCUMULATE, values.size, (values,), offset)

    def _find_offset(self, index: np.ndarray) -> int | None:
        """Return the first element of `index` if it is a contiguous range."""
        if not index.size:
            return 0
        first = int(index[0])
        is_range = index[-1] - first == index.size - 1 and (index - first == self.get_range(index.size)).all()
        return first if is_range else None

    def _split_factor(self, a: Expression) -> tuple[Expression, Expression]:
        return (a.operands[0], a.operands[1]) if a.kind is Opcode.SCALE else (a, self.one)

    def _broadcast(self, a: Expression, size: int) -> Expression:
        return a if a.size == size else self._intern(Opcode.FILL, size, (a,))

    def _intern(self, kind: Opcode | Storage, size: int, operands: tuple, data: Any = None) -> Expression:
        identity = data
        if isinstance(data, np.ndarray):
            content = data.tobytes()
            identity = self._contents.setdefault(content, content)
            data = np.frombuffer(identity, data.dtype)
        return self._expressions.setdefault((kind, size, operands, identity), Expression(kind, size, operands, data))


def _get_common_size(operands: Sequence[Expression]) -> int:
    return next((operand.size for operand in operands if operand.size != 1), 1)
