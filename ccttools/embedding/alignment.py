"""Aligns an instrument's draws, and flips the outer variables whose signs follow its constructs.

As for a user's component, a candidate is accepted only if every outer term of the log density is invariant under it.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import combinations, islice, product

import numpy as np

from ccttools.components.alignment import TOLERANCE, align_draws
from ccttools.components.common.thinning import compute_stride
from ccttools.embedding.instrument import Instrument, get_instruments
from ccttools.embedding.joint_graph import PrebuiltLikelihood
from ccttools.graph.component import Draws
from ccttools.graph.expressions import Values, build_evaluator, find_input_variables
from ccttools.graph.graph import Graph
from ccttools.graph.likelihood import build_log_probability
from ccttools.utils.errors import ModelError

MAX_CANDIDATES, TEST_DRAW_COUNT = 5000, 16
# A change of the constructs' origin or orientation transforms only variables with one of these dims.
CONSTRUCT_DIMS = {"construct", "free", "item", "cut"}


class InstrumentAligner:
    """`is_aligned` is False if the last call had to leave the draws as they were sampled."""

    def __init__(self, graph: Graph, instrument: Instrument) -> None:
        self._graph, self._instrument, self.is_aligned = graph, instrument, True
        self._names = {name: variable.value.name for name, variable in instrument.graph.variables.items()}
        model, instruments = graph.model, [x for x in get_instruments(graph.model) if x.has_original_data]
        embedded = {variable.value for x in instruments for variable in x.graph.variables.values()}
        self._derived = [x.name for x in model.deterministics if x not in embedded]
        self._stored = [name for name in graph.variables if name not in self._derived]
        self._free = [rv.name for rv in model.free_RVs if rv not in embedded]
        self._terms = [build_log_probability(model, model[name], model[name]) for name in self._free]
        self._terms += [
            x.build_pointwise() for x in graph.likelihoods.values() if not isinstance(x, PrebuiltLikelihood)
        ]
        self._inputs = find_input_variables(graph, self._terms, self._stored)
        self._require_fixed_constructs()

    def align_draws(self, draws: Draws) -> None:
        """Align `draws` in place, unless that would change the outer model's density."""
        instrument, self.is_aligned = self._instrument, True
        original = {name: draws[name].copy() for name in self._names.values()}
        inner = {name: draws[qualified] for name, qualified in self._names.items()}
        align_draws(instrument.specification, instrument.graph.design, inner)
        changed = {name for name, values in original.items() if not np.array_equal(values, draws[name], equal_nan=True)}
        if not changed:
            return
        flips = {} if changed.isdisjoint(self._inputs) else self._find_flips(draws | original, draws, changed)
        updates = None if flips is None else self._compute_updates(draws, flips, changed)
        self.is_aligned = updates is not None
        for name, values in (original if updates is None else updates).items():
            draws[name][...] = values

    def _require_fixed_constructs(self) -> None:
        truth, variables = self._instrument.specification.truth, self._instrument.graph.variables
        if truth.exploratory or getattr(truth, "marker_threshold", False):
            for name, qualified in self._names.items():
                if qualified in self._inputs and CONSTRUCT_DIMS.intersection(variables[name].dims):
                    advice = (
                        "List each construct's items in factors=" if truth.exploratory else "Drop marker_threshold="
                    )
                    raise ModelError(
                        f"The outer model depends on {qualified!r}, whose origin or orientation is set only after "
                        f"sampling. {advice}."
                    )

    @cached_property
    def _evaluate_terms(self) -> Callable[[Values], list[np.ndarray]]:
        return build_evaluator(self._graph, self._terms, self._stored)

    def _find_flips(self, old: Draws, new: Draws, changed: set[str]) -> Draws | None:
        """Return the signs of outer variables that restore the density of `old`, or None if none are found."""
        draw_count = max(values.shape[1] for values in new.values())
        strides = {name: compute_stride(new[name], draw_count) for name in self._inputs}
        stride = max(strides.values())
        differs = [
            (old[name] != new[name]).reshape(*new[name].shape[:2], -1).any(2)[:, :: stride // strides[name]]
            for name in changed.intersection(self._inputs)
        ]
        indices = np.argwhere(np.any(differs, axis=0)) * (1, stride)
        signs = np.ones((*next(iter(new.values())).shape[:1], draw_count, 0))
        if loading := self._names.get("loading"):
            signs = np.where((old[loading] * new[loading]).sum(2) < 0, -1.0, 1.0)
        patterns = np.unique(signs[tuple(indices.T)], axis=0, return_index=True)[1] if signs.size else np.empty(0, int)
        tested = indices[sorted({*patterns, *range(0, len(indices), 1 + len(indices) // TEST_DRAW_COUNT)})]

        def evaluate_terms(draws: Draws, flips: Draws, chain: int, draw: int) -> list[np.ndarray]:
            values = {name: draws[name][chain, draw // strides[name]] for name in self._inputs}
            return self._evaluate_terms(values | {name: values[name] * x[chain, draw] for name, x in flips.items()})

        expected = [evaluate_terms(old, {}, *index) for index in tested]
        for flips in islice(self._iterate_candidates(new, signs), MAX_CANDIDATES):
            if all(
                np.allclose(actual, term, **TOLERANCE)  # type: ignore[arg-type]
                for index, terms in zip(tested, expected, strict=True)
                for actual, term in zip(evaluate_terms(new, flips, *index), terms, strict=True)
            ):
                return flips
        return None

    def _iterate_candidates(self, draws: Draws, signs: np.ndarray) -> Iterator[Draws]:
        """Yield signs for ever larger sets of variables. Each follows one construct, or all along one of its axes."""
        options: dict[str, list[np.ndarray]] = {}
        for name in self._free if signs.size else ():
            shape = draws[name].shape[2:]
            options[name] = [
                signs.reshape(*signs.shape[:2], *(length if k == axis else 1 for k in range(len(shape))))
                for axis, length in enumerate(shape)
                if length == signs.shape[2] > 1
            ]
            options[name] += [x.reshape(*x.shape, *[1] * len(shape)) for x in np.moveaxis(signs, 2, 0) if (x < 0).any()]
        for size in range(len(options) + 1):
            for names in combinations(options, size):
                for chosen in product(*(options[name] for name in names)):
                    yield dict(zip(names, chosen, strict=True))

    def _compute_updates(self, draws: Draws, flips: Draws, changed: set[str]) -> Draws | None:
        """Return the flipped and the recomputed outer variables, or None if one depends on a thinned variable."""
        updates = {name: draws[name] * signs for name, signs in flips.items()}
        current = draws | updates
        for name in self._derived:
            outputs = [self._graph.variables[name].value]
            inputs = find_input_variables(self._graph, outputs, self._stored)
            if (changed | flips.keys()).isdisjoint(inputs):
                continue
            if any(current[key].shape[1] != draws[name].shape[1] for key in inputs):
                return None
            evaluate, updates[name] = build_evaluator(self._graph, outputs, self._stored), draws[name].copy()
            for index in np.ndindex(draws[name].shape[:2]):
                updates[name][index] = evaluate({key: current[key][index] for key in inputs})[0]
        return updates
