"""Cache keys for a graph's compiled code, and detection of graphs that cannot be cached."""

import hashlib
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch import basic as dispatch

# The packages whose code is identified by a version or a source digest.
VERSIONED_PACKAGES = ("ccttools", "pymc", "pytensor")
DISPATCHERS = dispatch.numba_funcify, dispatch.numba_funcify_and_cache_key, dispatch.numba_funcify_default_op_cache_key


def hash_graph(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> tuple[str, list[SharedVariable]]:
    """Return a digest of the graph, excluding the values of its shared variables, and those variables."""
    names = {variable: f"input {k} {variable.type}" for k, variable in enumerate(inputs)}
    shared: list[SharedVariable] = []
    digest = hashlib.sha256()

    def get_name(variable: Variable) -> str:
        if variable not in names:
            if isinstance(variable, Constant):
                names[variable] = f"{variable.type} {dispatch.cache_key_for_constant(variable.data)}"
            else:
                names[variable] = f"shared {len(shared)} {variable.type}"
                shared.append(variable)
        return names[variable]

    for k, node in enumerate(toposort(outputs)):
        description = [
            *map(_describe_op, _iterate_nested_ops(node.op, inner_graphs=False)),
            *map(get_name, node.inputs),
        ]
        digest.update(repr(description).encode())
        names.update((output, f"{k}.{n} {output.type}") for n, output in enumerate(node.outputs))
    digest.update(repr([*map(get_name, outputs), len(inputs)]).encode())
    return digest.hexdigest(), shared


def _describe_op(op: Op) -> str:
    inner = hash_graph(op.inner_outputs, op.inner_inputs)[0] if hasattr(op, "inner_outputs") else ""
    # A Scan has no `__props__`, and keeps its taps in `info`.
    properties = [str(getattr(op, key, None)) for key in (*getattr(op, "__props__", ()), "info", "truncate_gradient")]
    source = hash_file(inspect.getfile(type(op))) if _get_package(type(op)) == "ccttools" else ""
    return repr((type(op), str(op), source, properties, inner))


@cache
def hash_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def find_user_ops(outputs: Sequence[Variable]) -> set[type]:
    """Return the Op classes that a user defined or gave a numba implementation. No cache key covers their code."""
    classes = {type(op) for node in toposort(outputs) for op in _iterate_nested_ops(node.op)}
    return {
        op_class
        for op_class in classes
        for code in (op_class, *(dispatcher.dispatch(op_class) for dispatcher in DISPATCHERS))
        if _get_package(code) not in VERSIONED_PACKAGES
    }


def has_opaque_ops(outputs: Sequence[Variable]) -> bool:
    """Return whether the graph runs code that `hash_graph` does not cover: a user's Op, function or OpFromGraph."""
    ops = (op for node in toposort(outputs) for op in _iterate_nested_ops(node.op))
    return bool(find_user_ops(outputs)) or any(type(op) in (FromFunctionOp, OpFromGraph) for op in ops)


@contextmanager
def disable_op_cache(classes: set[type]) -> Iterator[None]:
    """Remove PyTensor's cache key for the Op `classes`, because it covers their name and properties but not code."""
    dispatcher = dispatch.numba_funcify_and_cache_key
    originals = {op_class: dispatcher.dispatch(op_class) for op_class in classes}
    try:
        for op_class, original in originals.items():
            dispatcher.register(op_class, partial(_funcify_without_key, original))
        yield
    finally:
        for op_class, original in originals.items():
            dispatcher.register(op_class, original)


def _funcify_without_key(funcify: Any, *args: Any, **kwargs: Any) -> tuple[Any, None]:
    return funcify(*args, **kwargs)[0], None


def _iterate_nested_ops(op: Op, inner_graphs: bool = True) -> Iterator[Op]:
    yield op
    nested = [getattr(op, name) for name in ("scalar_op", "core_op") if hasattr(op, name)]
    if inner_graphs and hasattr(op, "inner_outputs"):
        nested += [node.op for node in toposort(op.inner_outputs)]
    for inner in nested:
        yield from _iterate_nested_ops(inner, inner_graphs)


def _get_package(code: Any) -> str:
    return code.__module__.partition(".")[0]
