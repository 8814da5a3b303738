"""Gathers and scatters three values per rating between columns and the rows of a table with four columns.

A row fits one SIMD register, but numba does not vectorise these loops. Four rows at a time are
transposed in registers, in portable LLVM code.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ccttools.likelihood.elementary import FLAGS

VECTOR_TYPE = ir.VectorType(ir.DoubleType(), 4)


def _transpose_vectors(builder: Any, vectors: list) -> list:
    def shuffle_lanes(first: Any, second: Any, *lanes: int) -> Any:
        return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), 4), lanes))

    a, b, c, d = vectors
    even, odd = ([shuffle_lanes(*pair, k, k + 4, k + 2, k + 6) for pair in ((a, b), (c, d))] for k in (0, 1))
    return [shuffle_lanes(*halves, k, k + 1, k + 4, k + 5) for k in (0, 2) for halves in (even, odd)]


def _build_addresses(context: Any, builder: Any, signature: Any, args: Any) -> tuple[list, list]:
    """Return the addresses of the four rows in `index` from `offset` on, and of that range of each column."""
    *arrays, offset = args
    table, index, *columns = (
        context.make_array(array_type)(context, builder, array).data
        for array_type, array in zip(signature.args, arrays, strict=False)
    )
    row_indices = [builder.load(builder.gep(index, [builder.add(offset, offset.type(k))])) for k in range(4)]
    table = builder.bitcast(table, VECTOR_TYPE.as_pointer())
    rows = [builder.gep(table, [builder.zext(row_index, offset.type)]) for row_index in row_indices]
    return rows, [builder.bitcast(builder.gep(column, [offset]), VECTOR_TYPE.as_pointer()) for column in columns]


@intrinsic
def _read_four_rows(_: Any, table: Any, index: Any, first: Any, second: Any, third: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, columns = _build_addresses(context, builder, signature, args)
        for column, values in zip(
            columns, _transpose_vectors(builder, [builder.load(row, align=8) for row in rows]), strict=False
        ):
            builder.store(values, column, align=8)

    return numba.void(table, index, first, second, third, offset), generate_code


@intrinsic
def _add_to_four_rows(_: Any, table: Any, index: Any, first: Any, second: Any, third: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, columns = _build_addresses(context, builder, signature, args)
        vectors = [*(builder.load(column, align=8) for column in columns), VECTOR_TYPE([0.0] * 4)]
        for row, values in zip(rows, _transpose_vectors(builder, vectors), strict=True):
            builder.store(builder.fadd(builder.load(row, align=8), values), row, align=8)

    return numba.void(table, index, first, second, third, offset), generate_code


@numba.njit(**FLAGS)
def read_rows(table: np.ndarray, index: np.ndarray, first: np.ndarray, second: np.ndarray, third: np.ndarray) -> None:
    vectorized_count = index.size & ~3
    for j in range(0, vectorized_count, 4):
        _read_four_rows(table, index, first, second, third, j)
    for j in range(vectorized_count, index.size):
        first[j], second[j], third[j] = table[index[j], 0], table[index[j], 1], table[index[j], 2]


@numba.njit(**FLAGS)
def add_to_rows(table: np.ndarray, index: np.ndarray, first: np.ndarray, second: np.ndarray, third: np.ndarray) -> None:
    vectorized_count = index.size & ~3
    for j in range(0, vectorized_count, 4):
        _add_to_four_rows(table, index, first, second, third, j)
    for j in range(vectorized_count, index.size):
        table[index[j], 0] += first[j]
        table[index[j], 1] += second[j]
        table[index[j], 2] += third[j]
