"""Numba intrinsics for raw addresses, through which separately compiled functions share arrays and call each other."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

# The C signature of the interpreter and of each compiled operation: two addresses in, and 1 for success out.
SIGNATURE = numba.int64(numba.int64, numba.int64)

# An operand is a byte offset above BASE_BITS, and below them the index of the base address that it is added to.
BASE_BITS = 4
BASE_MASK = (1 << BASE_BITS) - 1


@intrinsic
def cast_to_pointer(_: Any, address: Any, dtype: Any) -> Any:
    """Return `address` as a pointer to values of the NumPy `dtype`."""
    pointer_type = numba.types.CPointer(dtype.dtype)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer_type))

    return pointer_type(numba.int64, dtype), generate_code


@intrinsic
def call_function_at(_: Any, function: Any, table: Any, bases: Any) -> Any:
    """Call the C function with `SIGNATURE` at the address `function`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int64 = ir.IntType(64)
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(int64, [int64] * 2).as_pointer()), args[1:])

    return numba.int64(*[numba.int64] * 3), generate_code


def encode_operand(base: int, byte_offset: int) -> int:
    return byte_offset << BASE_BITS | base


@numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def resolve_operand(bases: Any, operand: int) -> int:
    """Return the address of `operand`."""
    return bases[operand & BASE_MASK] + (operand >> BASE_BITS)
