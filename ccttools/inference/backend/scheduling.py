"""Arranges expressions into the interpreter's loops, and assigns their memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numba
import numpy as np

from ccttools.inference.backend.expressions import Expression, Storage
from ccttools.inference.backend.interpreter import (
    BLOCK_SIZE,
    ROW_LENGTH,
    STREAMED,
    Base,
    Opcode,
    compile_interpreter,
    run_program_at,
)
from ccttools.inference.backend.pointers import encode_operand

ADDITIONS = Opcode.ACCUMULATE, Opcode.SCATTER, Opcode.SUM, Opcode.LOG_SUM
# By opcode, the operands that are scalars or are read at any index, and so do not advance with the loop.
UNSTREAMED_OPERANDS: dict[Opcode | Storage, tuple[int, ...]] = {
    Opcode.GATHER: (0,),
    Opcode.SCALE: (1,),
    Opcode.AFFINE: (1, 2),
    Opcode.COMBINE: (1, 3),
    Opcode.FILL: (0,),
}
_ZERO = np.zeros(1)


class Program:
    """Computes the concatenation of `outputs`, and a scalar `result` if given, from a point. Calls release the GIL."""

    def __init__(self, outputs: Sequence[Expression], result: Expression | None = None) -> None:
        assemblies = {Base.OUTPUT: _concatenate(outputs), Base.RESULT: _concatenate([result] if result else [])}
        self.output_size = assemblies[Base.OUTPUT].size
        self._writer = _ProgramWriter(assemblies)  # it owns the arrays whose addresses are in the table
        self._table = self._writer.write_table()
        self.addresses = compile_interpreter().address, self._table.ctypes.data

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the result and the output for the contiguous `point`. Both are NaN if an operation fails."""
        output = np.empty(self.output_size)
        return _run_on_arrays(*self.addresses, point, output), output


@numba.njit(cache=True, nogil=True)
def _run_on_arrays(interpreter: int, program: int, point: np.ndarray, output: np.ndarray) -> float:
    """Take the addresses in numba: with ctypes, that costs more than a small model's gradient."""
    result = np.empty(1)
    addresses = np.int64(point.ctypes.data), np.int64(output.ctypes.data), np.int64(result.ctypes.data)
    if not run_program_at(interpreter, program, *addresses):
        result[0] = np.nan
        for j in range(output.size):
            output[j] = np.nan
    return result[0]


def _concatenate(parts: Sequence[Expression]) -> Expression:
    additions, offset = [], 0
    for part in parts:
        additions.append(Expression(Opcode.ACCUMULATE, part.size, (part,), offset))
        offset += part.size
    return Expression(Storage.ASSEMBLY, offset, tuple(additions))


def _is_streamed(consumer: Expression, position: int) -> bool:
    return position not in UNSTREAMED_OPERANDS.get(consumer.kind, ())


def _count_barriers(consumer: Expression, position: int) -> int:
    """Return 1 if the loop that computes the operand at `position` must finish before `consumer` starts, else 0."""
    operand = consumer.operands[position]
    if isinstance(consumer.kind, Storage):
        return 0
    if isinstance(operand.kind, Storage) or Opcode.CALL in (operand.kind, consumer.kind):
        return 1
    return int(not (consumer.size == operand.size == 1 or _is_streamed(consumer, position)))


def _assign_levels(order: Sequence[Expression]) -> dict[Expression, int]:
    """Return each expression's level. Those of one level and size can share a loop.

    Additions and calls run as early as they can, which frees their operands. The rest runs as late as it can.
    """
    levels: dict[Expression, int] = {}
    for x in order:
        levels[x] = max((levels[operand] + _count_barriers(x, k) for k, operand in enumerate(x.operands)), default=0)
    deadlines: dict[Expression, int] = {}
    for x in reversed(order):
        if x.kind not in (*ADDITIONS, Opcode.CALL):
            levels[x] = deadlines.get(x, levels[x])
        for k, operand in enumerate(x.operands):
            deadline = levels[x] - _count_barriers(x, k)
            deadlines[operand] = min(deadline, deadlines.get(operand, deadline))
    return levels


def _sort_expressions(roots: Sequence[Expression]) -> list[Expression]:
    """Return the ancestors of `roots` in depth-first postorder, which keeps few values alive at once."""
    order: dict[Expression, None] = {}
    pending = [(root, False) for root in roots]
    while pending:
        expression, is_ready = pending.pop()
        if is_ready:
            order[expression] = None
        elif expression not in order:
            pending += [(expression, True), *((operand, False) for operand in reversed(expression.operands))]
    return list(order)


def _find_owner(expression: Expression) -> tuple[Expression, int]:
    """Return the expression whose memory `expression` names, and the offset in it."""
    offset = 0
    while expression.kind is Storage.SLICE:
        expression, offset = expression.operands[0], offset + expression.data
    return expression, offset


class _ProgramWriter:
    """An instruction is an expression and the expression whose memory it writes."""

    def __init__(self, outputs: Mapping[Base, Expression]) -> None:
        self._order = _sort_expressions(list(outputs.values()))
        levels = _assign_levels(self._order)
        assemblies = defaultdict(list)
        for x in self._order:
            for addition in x.operands if x.kind is Storage.ASSEMBLY else ():
                assemblies[addition].append(x)
        loops: dict[tuple[int, int], list[tuple[Expression, Expression]]] = defaultdict(list)
        for x in self._order:
            if isinstance(x.kind, Opcode):
                loops[levels[x], 1 if x.kind is Opcode.CALL else x.size] += [(x, y) for y in assemblies.get(x, [x])]
        self._loops = [(length, loops[level, length]) for level, length in sorted(loops)]
        self._last_uses = {
            _find_owner(x)[0]: (loop_index, k)
            for loop_index, (_, instructions) in enumerate(self._loops)
            for k, (expression, _) in enumerate(instructions)
            for x in expression.operands
        }
        self._outputs = {expression: (base, 0) for base, expression in outputs.items()}
        self._locations: dict[Expression, tuple[int, int]] = {}  # base and byte offset
        self._block_local: set[Expression] = set()
        self._free_offsets: dict[int, list[int]] = defaultdict(list)
        self._workspace_size = 0
        self._rows: list[Sequence[int]] = []
        self._call_tables: list[np.ndarray] = []

    def write_table(self) -> np.ndarray:
        for expression in self._order:
            if expression.kind is Storage.ASSEMBLY and not expression.operands:
                self._start_assembly(expression)
        for loop_index, (length, instructions) in enumerate(self._loops):
            for _, destination in instructions:
                if destination.kind is Storage.ASSEMBLY and destination not in self._locations:
                    self._start_assembly(destination)
            self._rows.append((length, len(instructions)))
            expired = []
            for k, (expression, destination) in enumerate(instructions):
                if destination is expression:
                    if expression.kind is not Opcode.CALL and self._last_uses[expression][0] == loop_index:
                        self._block_local.add(expression)
                    self._allocate(expression)
                self._rows.append(self._encode_instruction(expression, destination))
                for owner in dict.fromkeys(_find_owner(x)[0] for x in expression.operands):
                    if self._last_uses[owner] == (loop_index, k) and owner in self._block_local:
                        self._release(owner)
                    elif self._last_uses[owner] == (loop_index, k) and owner in self._locations:
                        expired.append(owner)
            for owner in expired:
                self._release(owner)
        rows = [(1 + len(self._rows), self._workspace_size), *self._rows]
        return np.array([(*row, *[0] * (ROW_LENGTH - len(row))) for row in rows], dtype=np.int64)

    def _start_assembly(self, assembly: Expression) -> None:
        self._allocate(assembly)
        zero = encode_operand(Base.ABSOLUTE, _ZERO.ctypes.data)
        self._rows += [(assembly.size, 1), (Opcode.FILL, self._encode_expression(assembly, True), zero)]

    def _count_slots(self, expression: Expression) -> int:
        size = min(expression.size, BLOCK_SIZE) if expression in self._block_local else expression.size
        return -(-size // 8) * 8  # whole cache lines

    def _allocate(self, expression: Expression) -> None:
        if expression in self._outputs:
            self._locations[expression] = self._outputs[expression]
            return
        slot_count = self._count_slots(expression)
        if not (offsets := self._free_offsets[slot_count]):
            offsets.append(8 * self._workspace_size)
            self._workspace_size += slot_count
        self._locations[expression] = Base.WORKSPACE, offsets.pop()

    def _release(self, expression: Expression) -> None:
        self._free_offsets[self._count_slots(expression)].append(self._locations[expression][1])

    def _locate_owner(self, owner: Expression) -> tuple[int, int]:
        if owner.kind in (Storage.CONSTANT, Storage.BUFFER):
            return Base.ABSOLUTE, owner.data.ctypes.data
        return (Base.POINT, 0) if owner.kind is Storage.POINT else self._locations[owner]

    def _encode_expression(self, expression: Expression, is_streamed: bool, offset: int = 0) -> int:
        owner, slice_offset = _find_owner(expression)
        base, start = self._locate_owner(owner)
        advances = is_streamed and owner not in self._block_local
        return encode_operand(base + STREAMED * advances, start + 8 * (slice_offset + offset))

    def _encode_instruction(self, expression: Expression, destination: Expression) -> Sequence[int]:
        kind, data = expression.kind, expression.data
        assert isinstance(kind, Opcode)
        operands = [self._encode_expression(x, _is_streamed(expression, k)) for k, x in enumerate(expression.operands)]
        is_streamed = kind is Opcode.ACCUMULATE or kind not in ADDITIONS
        target = self._encode_expression(destination, is_streamed, data if kind is Opcode.ACCUMULATE else 0)
        if kind is Opcode.CALL:
            self._call_tables.append(data.build_table(operands, target, expression.size))
            return kind, 0, data.address, self._call_tables[-1].ctypes.data
        if kind in (Opcode.GATHER, Opcode.SCATTER):
            operands.append(encode_operand(Base.INDEX, data.ctypes.data))
        return kind, target, *operands
