"""Compiles operations that the interpreter lacks to C functions, through PyTensor's numba back end.

A function takes its arrays through a table of operands and shapes, so it is independent of their values and sizes.
It is cached on disk by the graph's structure before rewriting. A graph with a user-defined Op, or one that PyTensor
cannot cache, is compiled again each time.
"""

import ast
import hashlib
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import numba
import numpy as np
import pytensor
from numba.core.errors import NumbaWarning, TypingError
from pytensor.compile import get_mode
from pytensor.graph import Apply, Constant, Variable
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key
from pytensor.tensor.basic import ARange, Nonzero
from pytensor.tensor.extra_ops import Unique
from pytensor.tensor.type import DenseTensorType

from ccttools.inference.backend import pointers
from ccttools.inference.backend.cache_keys import disable_op_cache, find_user_ops, hash_file, hash_graph
from ccttools.inference.backend.interpreter import Base
from ccttools.likelihood.ops import KERNEL_VERSION
from ccttools.utils.errors import ModelError

_loaded: dict[str, Any] = {}


@dataclass(frozen=True, eq=False)
class CompiledCall:
    """A function from `compile_graph`. Each of its `arguments` is a constant array, or the shape of an operand."""

    function: Any
    arguments: Sequence[np.ndarray | tuple[int, ...]]

    @property
    def address(self) -> int:
        return self.function.address

    def build_table(self, operands: Sequence[int], output: int, output_size: int) -> np.ndarray:
        """Return the output's operand and size, each argument's operand and shape, and a 0 for no shapes."""
        table, remaining = [output, output_size], iter(operands)
        for argument in self.arguments:
            table += (
                [next(remaining), *argument] if isinstance(argument, tuple) else [_encode(argument), *argument.shape]
            )
        return np.array([*table, 0], dtype=np.int64)

    def find_shapes(self, operands: Sequence[np.ndarray], ndims: Sequence[int]) -> list[tuple[int, ...]]:
        """Call the function on `operands`, and return the shapes of its outputs, which have `ndims` axes."""
        table, lengths = self.build_table([*map(_encode, operands)], 0, 0), np.full(sum(ndims) + 1, -1)
        table[-1], bases = lengths.ctypes.data, np.zeros(1, np.int64)
        self.function.ctypes(table.ctypes.data, bases.ctypes.data)
        if lengths[-1] < 0:
            raise ModelError("An operation of the model fails at the starting values; check its shapes and priors.")
        return [tuple(shape.tolist()) for shape in np.split(lengths, np.cumsum(ndims))[:-1]]


def _encode(array: np.ndarray) -> int:
    return pointers.encode_operand(Base.ABSOLUTE, array.ctypes.data)


def can_compile_alone(node: Apply, is_dynamic: Sequence[bool]) -> bool:
    """Return whether `node` maps float64 arrays, at the inputs that depend on the point, to arrays of fixed shapes."""
    dynamic_inputs = [x for x, flag in zip(node.inputs, is_dynamic, strict=True) if flag]
    return (
        not isinstance(node.op, Nonzero | Unique | ARange)
        and not getattr(getattr(node.op, "info", None), "as_while", False)
        and all(isinstance(x.type, DenseTensorType) or isinstance(x, Constant) for x in (*node.inputs, *node.outputs))
        and all(x.dtype == "float64" for x in dynamic_inputs)
    )


def compile_node(node: Apply) -> tuple[Any, list[bool]]:
    """Return the C function of `node`, and which of its inputs are arguments. Integer scalars may set its structure."""
    is_argument = [
        not isinstance(x, Constant) or (isinstance(x.type, DenseTensorType) and (x.ndim > 0 or x.dtype == "float64"))
        for x in node.inputs
    ]
    # Without static lengths, one function serves all sizes.
    inputs = [
        x.type.clone(shape=[1 if flag else None for flag in x.broadcastable])() if is_used else x
        for x, is_used in zip(node.inputs, is_argument, strict=True)
    ]
    arguments = [x for x, is_used in zip(inputs, is_argument, strict=True) if is_used]
    return compile_graph(arguments, node.op.make_node(*inputs).outputs), is_argument


def compile_graph(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Any:
    """Return a C function with `pointers.SIGNATURE` that writes `outputs` as consecutive float64 values."""
    key = hashlib.sha256(repr((hash_graph(outputs, inputs)[0], _get_versions())).encode()).hexdigest()
    if not (has_user_ops := bool(find_user_ops(outputs))):
        with suppress(TypingError):  # without its body, the wrapper can only be loaded from the disk cache
            if key not in _loaded:
                _loaded[key] = _compile_wrapper(key)
            return _loaded[key]
    # With fastmath, new and cached code sum in different orders, and one seed gives different draws.
    with warnings.catch_warnings(), pytensor.config.change_flags(numba__fastmath=False):
        source, is_cacheable = _generate_function(inputs, outputs)
        body = _build_body(source, inputs, outputs)
        warnings.filterwarnings("ignore", "(?s).*Cannot cache", NumbaWarning)
        if has_user_ops or not is_cacheable:
            return _compile_wrapper(None, body=body)
        _loaded[key] = _compile_wrapper(key, body=body)
    return _loaded[key]


def _compile_wrapper(cache_key: str | None, **namespace: Any) -> Any:
    """Load the C function with this `cache_key` from the disk, or compile it around `namespace["body"]`."""
    source = "def operation(table, bases): return body(table, bases)"
    wrapper = compile_numba_function_src(source, "operation", {"__name__": __name__} | namespace, cache_key=cache_key)
    use_cache = cache_key is not None and pytensor.config.numba__cache
    return numba.cfunc(pointers.SIGNATURE, cache=use_cache, error_model="numpy")(wrapper)


def _generate_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> tuple[Any, bool]:
    """Return PyTensor's generated Python function for numba, and whether all of its Ops may be cached."""
    mode = get_mode("NUMBA").including("local_remove_all_assert")
    borrowed = [pytensor.Out(x, borrow=True) for x in outputs]
    fgraph = pytensor.function(list(inputs), borrowed, mode=mode, on_unused_input="ignore").maker.fgraph
    with disable_op_cache(find_user_ops(fgraph.outputs)):
        jitted, cache_key = numba_funcify_and_cache_key(fgraph)
    # With the disk cache off, PyTensor gives no Op a key.
    return jitted.py_func, cache_key is not None or not pytensor.config.numba__cache


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _write_array(array: np.ndarray, output: Any, offset: int, capacity: int) -> int:
    """Copy `array` to `output` at `offset` if it fits, and return the offset of its end."""
    if offset + array.size <= capacity:
        # Numba's `flat` yields 0 for a scalar array of unknown layout, which an Op in object mode returns.
        values = array.ravel()
        for k in range(values.size):
            output[offset + k] = values[k]
    return offset + array.size


def _build_body(function: Any, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Any:
    """Inline the source of `function` between unpacking and packing code, since LLVM re-optimizes each call layer."""
    definition = ast.parse(function.__source__).body[0]
    *statements, result = definition.body
    offset, unpack_lines = 2, []
    for name, variable in zip(definition.args.args, inputs, strict=True):
        shape = "".join(f"_table[{offset + 1 + axis}], " for axis in range(variable.ndim))
        pointer = f"_pointer(_resolve(_bases, _table[{offset}]), _np.{np.dtype(variable.dtype).type.__name__})"
        unpack_lines.append(f"{name.arg} = _carray({pointer}, ({shape}))")
        offset += 1 + variable.ndim
    names = [ast.unparse(output) for output in result.value.elts]
    lengths = [f"{name}.shape[{axis}]" for name, x in zip(names, outputs, strict=True) for axis in range(x.ndim)]
    lines = [
        "def body(_table_address, _bases_address):",
        "_table, _bases = _pointer(_table_address, _np.int64), _pointer(_bases_address, _np.int64)",
        *unpack_lines,
        *map(ast.unparse, statements),
        f"if _table[{offset}]:",
        *(f"    _pointer(_table[{offset}], _np.int64)[{k}] = {length}" for k, length in enumerate([*lengths, 0])),
        "_into, _at = _pointer(_resolve(_bases, _table[0]), _np.float64), _np.int64(0)",
        *(f"_at = _write_array({name}, _into, _at, _table[1])" for name in names),
        "return _at == _table[1]",
    ]
    namespace = {
        "_carray": numba.carray,
        "_pointer": pointers.cast_to_pointer,
        "_resolve": pointers.resolve_operand,
        "_write_array": _write_array,
        "_np": np,
    }
    body = compile_numba_function_src("\n    ".join(lines), "body", function.__globals__ | namespace)
    return numba.njit(body, inline="always")


@cache
def _get_versions() -> str:
    libraries = [version(name) for name in ("pytensor", "pymc", "numba", "numpy", "scipy")]
    return repr((hash_file(__file__), hash_file(pointers.__file__), KERNEL_VERSION, libraries))
