"""Executes programs of vector instructions. It is compiled once, and serves every model.

A program is a table of int64 rows of `ROW_LENGTH`. The first row has the number of rows and the workspace's length.
Each loop then has a row with its length and its number of instructions, followed by those: an opcode, a destination and
up to four operands. A loop runs all its instructions on one block of elements before the next, so that intermediate
values stay in the L1 cache.
"""

from enum import IntEnum
from functools import cache
from typing import Any

import numba
import numpy as np

from ccttools.inference.backend.pointers import SIGNATURE, call_function_at, cast_to_pointer, resolve_operand
from ccttools.likelihood.elementary import MAX_EXPONENT, MIN_NORMAL, compute_exp_and_complement, compute_log, sum_logs

BLOCK_SIZE, ROW_LENGTH = 256, 6


class Opcode(IntEnum):
    """Each operation on the operands a, b, c and d. Capitals mark scalars."""

    SCALE = 0  # a * B
    AFFINE = 1  # a * B + C
    COMBINE = 2  # a * B + c * D
    MULTIPLY = 3
    DIVIDE = 4
    RECIPROCAL = 5
    SQRT = 6
    ABS = 7
    EXP = 8
    LOG = 9
    LOG1P = 10
    EXPM1 = 11
    TANH = 12
    POWER = 13
    MAXIMUM = 14
    LESS = 15
    LESS_EQUAL = 16
    EQUAL = 17
    WHERE = 18  # b if a else c
    FILL = 19  # A
    GATHER = 20  # a[b]
    ACCUMULATE = 21  # destination += a
    SCATTER = 22  # destination[b] += a
    SUM = 23  # destination[0] += sum(a)
    LOG_SUM = 24  # destination[0] += sum(log(a))
    CALL = 25  # the function at the address a, with the table at the address b


class Base(IntEnum):
    """The base addresses of operands. Adding `STREAMED` gives the base that advances with each block of float64."""

    ABSOLUTE = 0
    WORKSPACE = 1
    POINT = 2
    OUTPUT = 3
    RESULT = 4
    INDEX = 10  # absolute, and advances with each block of uint32


STREAMED, BASE_COUNT = 5, 11
_FLAGS = {"fastmath": {"contract"}, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@numba.njit(**_FLAGS)
def _run_instruction(row: Any, bases: Any, n: int) -> None:
    """Apply the instruction `row` to `n` elements. Its destination overlaps no operand, so each loop vectorises."""
    opcode, y = row[0], cast_to_pointer(resolve_operand(bases, row[1]), np.float64)
    a, b = (
        cast_to_pointer(resolve_operand(bases, row[2]), np.float64),
        cast_to_pointer(resolve_operand(bases, row[3]), np.float64),
    )
    c, index = (
        cast_to_pointer(resolve_operand(bases, row[4]), np.float64),
        cast_to_pointer(resolve_operand(bases, row[3]), np.uint32),
    )
    if opcode == Opcode.SCALE:
        factor = b[0]
        for j in range(n):
            y[j] = a[j] * factor
    elif opcode == Opcode.AFFINE:
        factor, offset = b[0], c[0]
        for j in range(n):
            y[j] = a[j] * factor + offset
    elif opcode == Opcode.COMBINE:
        factor, second_factor = b[0], cast_to_pointer(resolve_operand(bases, row[5]), np.float64)[0]
        for j in range(n):
            y[j] = a[j] * factor + c[j] * second_factor
    elif opcode == Opcode.MULTIPLY:
        for j in range(n):
            y[j] = a[j] * b[j]
    elif opcode == Opcode.DIVIDE:
        for j in range(n):
            y[j] = a[j] / b[j]
    elif opcode == Opcode.RECIPROCAL:
        for j in range(n):
            y[j] = 1.0 / a[j]
    elif opcode == Opcode.SQRT:
        for j in range(n):
            y[j] = np.sqrt(a[j])
    elif opcode == Opcode.ABS:
        for j in range(n):
            y[j] = abs(a[j])
    elif opcode == Opcode.EXP:
        is_in_range = True
        for j in range(n):
            y[j] = compute_exp_and_complement(a[j])[0]
            is_in_range &= abs(a[j]) < MAX_EXPONENT
        if not is_in_range:
            for j in range(n):
                y[j] = np.exp(a[j])
    elif opcode == Opcode.LOG:
        if _are_normal(a, n):
            for j in range(n):
                y[j] = compute_log(a[j])
        else:
            for j in range(n):
                y[j] = np.log(a[j])
    elif opcode == Opcode.LOG1P:
        for j in range(n):
            y[j] = np.log1p(a[j])
    elif opcode == Opcode.EXPM1:
        for j in range(n):
            y[j] = np.expm1(a[j])
    elif opcode == Opcode.TANH:
        for j in range(n):
            y[j] = np.tanh(a[j])
    elif opcode == Opcode.POWER:
        for j in range(n):
            y[j] = a[j] ** b[j]
    elif opcode == Opcode.MAXIMUM:
        for j in range(n):
            y[j] = a[j] if (a[j] > b[j]) | (a[j] != a[j]) else b[j]
    elif opcode == Opcode.LESS:
        for j in range(n):
            y[j] = a[j] < b[j]
    elif opcode == Opcode.LESS_EQUAL:
        for j in range(n):
            y[j] = a[j] <= b[j]
    elif opcode == Opcode.EQUAL:
        for j in range(n):
            y[j] = a[j] == b[j]
    elif opcode == Opcode.WHERE:
        for j in range(n):
            first, second = b[j], c[j]
            y[j] = first if a[j] != 0 else second
    elif opcode == Opcode.FILL:
        value = a[0]
        for j in range(n):
            y[j] = value
    elif opcode == Opcode.GATHER:
        for j in range(n):
            y[j] = a[index[j]]
    elif opcode == Opcode.ACCUMULATE:
        for j in range(n):
            y[j] += a[j]
    elif opcode == Opcode.SCATTER:
        for j in range(n):
            y[index[j]] += a[j]
    elif opcode == Opcode.SUM:
        y[0] += _sum_values(a, n)
    elif _are_normal(a, n):
        y[0] += sum_logs(numba.carray(a, n))
    else:
        for j in range(n):
            y[0] += np.log(a[j])


@numba.njit(**_FLAGS)
def _are_normal(values: Any, n: int) -> bool:
    count = 0
    for j in range(n):
        count += (values[j] >= MIN_NORMAL) & (values[j] < np.inf)
    return count == n


@numba.njit(**_FLAGS)
def _sum_values(values: Any, n: int) -> float:
    """Sum in four explicit lanes. With fastmath, the order could differ between new and cached code."""
    first = second = third = fourth = 0.0
    for k in range(n >> 2):
        first += values[4 * k]
        second += values[4 * k + 1]
        third += values[4 * k + 2]
        fourth += values[4 * k + 3]
    for j in range(n & ~3, n):
        first += values[j]
    return (first + second) + (third + fourth)


def _run_program(program_address: int, arguments_address: int) -> int:
    """Run a program on the addresses of its point, output and result. Return 0 if a compiled operation fails."""
    program, arguments = cast_to_pointer(program_address, np.int64), cast_to_pointer(arguments_address, np.int64)
    # Concurrent chains share a program, so each call has its own workspace.
    memory = np.empty(BASE_COUNT + 8 + program[1], np.int64)
    bases_address = np.int64(memory.ctypes.data)
    bases = cast_to_pointer(bases_address, np.int64)
    bases[0], bases[1] = 0, (bases_address + 8 * BASE_COUNT + 63) & ~63
    bases[2], bases[3], bases[4] = arguments[0], arguments[1], arguments[2]
    loop = 1
    while loop < program[0]:
        length, end = program[loop * ROW_LENGTH], loop + 1 + program[loop * ROW_LENGTH + 1]
        for start in range(0, length, BLOCK_SIZE):
            for base in range(STREAMED):
                bases[STREAMED + base] = bases[base] + 8 * start
            bases[BASE_COUNT - 1] = 4 * start
            for k in range(loop + 1, end):
                row = cast_to_pointer(program_address + 8 * ROW_LENGTH * k, np.int64)
                if row[0] != Opcode.CALL:
                    _run_instruction(row, bases, min(BLOCK_SIZE, length - start))
                elif not call_function_at(row[2], row[3], bases_address):
                    return 0
        loop = end
    return memory[1] != 0  # always true; reading `memory` keeps it alive until here


@cache
def compile_interpreter() -> Any:
    return numba.cfunc(SIGNATURE, cache=True, error_model="numpy")(_run_program)


@numba.njit(cache=True, nogil=True)
def run_program_at(interpreter: int, program: int, point: int, output: int, result: int) -> int:
    """Call the `interpreter`; all arguments are addresses."""
    arguments = np.empty(3, np.int64)
    arguments[0], arguments[1], arguments[2] = point, output, result
    status = call_function_at(interpreter, program, arguments.ctypes.data)
    return status if arguments[0] == point else 0  # always `status`; reading `arguments` keeps it alive until here
