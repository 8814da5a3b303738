"""A graph that is part of a PyMC model, with what the fast sampler needs of it. The model holds the list of them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from ccttools.graph.graph import Graph
from ccttools.graph.likelihood import Likelihood
from ccttools.graph.response import OBSERVED, PYMC_LIKELIHOOD
from ccttools.graph.specification import ModelSpecification
from ccttools.inference.verification import build_verified_graph

REGISTRY_ATTRIBUTE = "_ccttools_instruments"


@dataclass(frozen=True)
class SamplingParts:
    """The likelihoods' `totals` by observed variable, the resolved `placeholders`, and the untuned shared values."""

    totals: dict[TensorVariable, TensorVariable]
    placeholders: dict[TensorVariable, TensorVariable]
    tuning_values: dict[SharedVariable, np.ndarray]


@dataclass(eq=False)
class Instrument:
    """`graph` has the unprefixed names as keys, whatever its tensors are called in the outer model."""

    specification: ModelSpecification
    graph: Graph
    _data: dict[SharedVariable, np.ndarray] = field(init=False)

    def __post_init__(self) -> None:
        model = self.graph.model
        self._data = {shared: shared.get_value() for shared in (*model.data_vars, *model.dim_lengths.values())}

    @property
    def has_original_data(self) -> bool:
        """False after `pm.set_data`, which the fused likelihood and the coordinates would not reflect."""
        return all(np.array_equal(x.get_value(borrow=True), value, equal_nan=True) for x, value in self._data.items())

    @cached_property
    def sampling_parts(self) -> SamplingParts:
        graph, likelihoods = self.graph, dict(self.graph.likelihoods)
        if graph.has_user_components:
            verified = build_verified_graph(self.specification, graph.design.override_choices({}))
            if verified.design.choices[PYMC_LIKELIHOOD]:
                likelihoods[OBSERVED] = Likelihood(OBSERVED, graph.model)
        tuned = [
            x for whitening in graph.coordinates.whitenings for x in (whitening.precision, whitening.weighted_mean)
        ]
        return SamplingParts(
            {graph.model[name]: likelihood.build_total() for name, likelihood in likelihoods.items()},
            graph.coordinates.resolve_placeholders(),
            {shared: shared.get_value() for shared in tuned},
        )


class _Registry(list[Instrument]):
    def __reduce__(self) -> tuple[Any, ...]:
        """PyMC's samplers pickle the model, and need none of this."""
        return _Registry, ()


def get_instruments(model: pm.Model) -> list[Instrument]:
    """Return the mutable list of the instruments in `model`, which its nested models share."""
    return vars(model.root).setdefault(REGISTRY_ATTRIBUTE, _Registry())
