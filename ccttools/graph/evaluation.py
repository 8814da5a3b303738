"""Evaluates graphs with NumPy, which is faster than compiling those that run only a few thousand times."""

from collections.abc import Mapping, Sequence
from typing import Any

import pytensor
from pymc.logprob.utils import CheckParameterValue
from pymc.pytensorf import compile as compile_with_rngs
from pytensor.compile import Mode
from pytensor.graph import Variable

from ccttools.graph.numpy_rewrites import NUMPY_REWRITES

UNCOMPILED = Mode(linker="py", optimizer="fast_compile")
# The excluded rewrites search the whole graph for diagonal matrices, which is a third of the time to build a function.
FOR_MANY_RATINGS = UNCOMPILED.excluding("dot_diag_to_elemwise", "selection_dot_to_indexing").register(
    (NUMPY_REWRITES, 48.0)
)
# Rewriting would join the log-probability's terms into one sum, with more operands than NumPy takes.
AS_BUILT = Mode(linker="py", optimizer="minimum_compile")


def build_uncompiled_function(inputs: Sequence, outputs: Any, seed: int, mode: Mode = UNCOMPILED) -> Any:
    """Build a function that runs on NumPy. Random variables among the ancestors of `outputs` are resampled per call."""
    # Without cxx="", inner loops, as in an LKJ draw, are compiled to C.
    with pytensor.config.change_flags(cxx="", traceback__limit=0):
        return compile_with_rngs(inputs, outputs, random_seed=seed, mode=mode, on_unused_input="ignore")


def substitute_variables(outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]) -> list[Variable]:
    """Apply `replacements` to `outputs` recursively, and remove the parameter checks that transforms guarantee."""
    substituted: dict[Variable, Variable] = {}
    pending = list(outputs)
    while pending:
        variable = pending[-1]
        node = variable.owner
        if variable in replacements:
            alias = replacements[variable]
        else:
            alias = node.inputs[0] if node and isinstance(node.op, CheckParameterValue) else None
        dependencies = [alias] if alias is not None else node.inputs if node else []
        if variable not in substituted and (unresolved := [x for x in dependencies if x not in substituted]):
            pending += unresolved
            continue
        pending.pop()
        if variable in substituted:
            continue
        if alias is not None:
            substituted[variable] = substituted[alias]
        elif all(substituted[x] is x for x in dependencies):
            substituted[variable] = variable
        else:
            clone = node.clone_with_new_inputs([substituted[x] for x in dependencies], strict=False)
            substituted.update(
                (old, new) for old, new in zip(node.outputs, clone.outputs, strict=True) if old not in replacements
            )
    return [substituted[output] for output in outputs]
