"""Evaluates expressions of a graph at given values of its variables, with NumPy's checks of shapes and bounds."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from pytensor.graph import ancestors, clone_replace
from pytensor.tensor import TensorVariable

from ccttools.graph.evaluation import build_uncompiled_function
from ccttools.graph.graph import Graph
from ccttools.utils.errors import ModelError

type Values = Mapping[str, np.ndarray]


def find_input_variables(graph: Graph, outputs: Sequence[TensorVariable], names: Collection[str]) -> list[str]:
    """Return the variables in `names` on which `outputs` depend, other than through another of them."""
    tensors = {name: variable.value for name, variable in graph.variables.items() if name in names}
    dependencies = set(ancestors(outputs, blockers=tensors.values()))
    return [name for name, tensor in tensors.items() if tensor in dependencies]


def build_evaluator(
    graph: Graph, outputs: Sequence[TensorVariable], names: Collection[str]
) -> Callable[[Values], list[np.ndarray]]:
    """Build a function from the values of the variables in `names` to the values of `outputs`."""
    inputs = {name: graph.variables[name].value.type() for name in find_input_variables(graph, outputs, names)}
    replacements = {graph.variables[name].value: tensor for name, tensor in inputs.items()}
    replacements |= graph.observed_values
    function = build_uncompiled_function(list(inputs.values()), clone_replace(list(outputs), replacements), seed=0)

    def evaluate_outputs(values: Values) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [np.array(x) for x in function(*(np.asarray(values[k], v.dtype) for k, v in inputs.items()))]

    return evaluate_outputs


@contextmanager
def report_shape_errors(subject: str) -> Iterator[None]:
    """Raise NumPy's and PyTensor's errors about shapes and indices as a ModelError that names `subject`."""
    try:
        yield
    except (AssertionError, IndexError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(f"{subject} has a wrong shape or index for these ratings: {reason}") from error
