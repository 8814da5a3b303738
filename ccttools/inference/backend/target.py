"""A graph's log density as programs for one data set."""

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Variable

from ccttools.graph.expressions import report_shape_errors
from ccttools.graph.graph import Graph
from ccttools.inference.backend.density import FixedValues, build_density, evaluate_uncompiled
from ccttools.inference.backend.differentiation import differentiate_density
from ccttools.inference.backend.lowering import Buffer, lower_function
from ccttools.inference.backend.scheduling import Program
from ccttools.utils.errors import ModelError


class Target:
    """Evaluates a graph at a flat vector of sampling coordinates. Calls release the GIL."""

    def __init__(self, graph: Graph, known: FixedValues | None = None) -> None:
        self.graph = graph
        density = build_density(graph, known)
        starts = {name: block.start for name, block in graph.coordinates.blocks.items()}
        if graph.has_user_components:
            evaluate_uncompiled(density, [list(starts.values())])
        self.start = np.concatenate([start.ravel() for start in starts.values()])
        self.size = self.start.size
        self.blocks = _build_slices({name: start.size for name, start in starts.items()})
        self.shapes = {
            name: tuple(graph.design.count_levels(dim) for dim in variable.dims)
            for name, variable in graph.variables.items()
        }
        self.slices = _build_slices({name: int(np.prod(shape)) for name, shape in self.shapes.items()})
        self.n_values = max(value_slice.stop for value_slice in self.slices.values())
        self.whitenings = graph.coordinates.whitenings
        differentiated, shared = differentiate_density(density)
        mutable = _find_mutable_variables(graph, known or FixedValues())
        self._buffers = {x: np.array(x.get_value(), order="C") for x in shared if x in mutable}
        data = [Buffer(self._buffers[x]) if x in mutable else x.get_value() for x in shared]
        with report_shape_errors("The log density of the model"):
            log_density, *outputs = lower_function(
                differentiated.inputs, differentiated.outputs, list(starts.values()), data
            )
        gradients, values = outputs[: len(starts)], outputs[len(starts) :]
        self.program = Program(gradients, log_density)
        self._values, self._states = Program(values[: len(self.shapes)]), Program(values[len(self.shapes) :])
        if self._values.output_size != self.n_values:
            raise ModelError("A component's variable does not have the shape that its dims declare.")

    def bind_shared_values(self) -> None:
        """Copy the current values of the tuned and the fixed variables. All other data are constants."""
        for variable, array in self._buffers.items():
            array[...] = variable.get_value(borrow=True)

    def get_bound_array(self, variable: SharedVariable) -> np.ndarray | None:
        """Return the array that the programs read for a tuned or fixed `variable`, if they use it."""
        return self._buffers.get(variable)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density at `x`, which is NaN where it cannot be computed, and its gradient."""
        return self.program(self._convert_point(x))

    def compute_values(self, x: np.ndarray) -> np.ndarray:
        """Return the graph's variables at `x`, flattened and concatenated according to `slices`."""
        return self._values(self._convert_point(x))[1]

    def compute_whitening_states(self, x: np.ndarray) -> list[np.ndarray]:
        """Return each whitening's `states` at `x`, as flat rows."""
        states = self._states(self._convert_point(x))[1]
        ends = np.cumsum([len(w.states) * x[self.blocks[w.name]].size for w in self.whitenings], dtype=int)
        return [
            rows.reshape(len(w.states), -1) for w, rows in zip(self.whitenings, np.split(states, ends), strict=False)
        ]

    def _convert_point(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x, dtype=np.float64).reshape(self.size)


def _find_mutable_variables(graph: Graph, known: FixedValues) -> set[Variable]:
    """Return the variables that warmup tunes, and those that hold the `known` values."""
    tuned = [x for whitening in graph.coordinates.whitenings for x in (whitening.precision, whitening.weighted_mean)]
    offsets = [] if graph.latent is None else [graph.latent.log_prior_offset]
    return {*tuned, *offsets, *known.complete.values(), *(value for _, value in known.partial.values())}


def _build_slices(sizes: dict[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}
