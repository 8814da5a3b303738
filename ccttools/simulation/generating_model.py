"""The data-generating model of a study. It may have terms that the design does not identify."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.specification import ModelSpecification, build_validated_design
from ccttools.simulation.simulation import Simulation, simulate_from_model
from ccttools.utils.errors import IdentifiabilityError

type Parameters = Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class GeneratingModel[M: ModelSpecification]:
    """A model and design to simulate from. Each simulation uses a random element of `parameters`."""

    design: Ratings
    model: M
    parameters: Sequence[Parameters]

    def simulate_ratings(self, rng: np.random.Generator) -> Simulation:
        seed, fixed_values = int(rng.integers(2**31)), self.parameters[int(rng.integers(len(self.parameters)))]
        return simulate_from_model(self.build_specification(fixed_values), self.design, seed, fixed_values)

    def build_specification(self, fixed_values: Parameters) -> ModelSpecification:
        slots = {slot.name: getattr(self.model, slot.name) for slot in fields(ModelSpecification)}
        return _UnvalidatedSpecification(
            **slots, keeps_residual=isinstance(fixed_values, Mapping) and "truth_sd" in fixed_values
        )


@dataclass(frozen=True, repr=False)
class _UnvalidatedSpecification(ModelSpecification):
    """A specification that allows unidentifiable terms, such as a halo with one rater per subject."""

    keeps_residual: bool = False

    def build_design(self, ratings: Ratings) -> Design:
        try:
            design = super().build_design(ratings)
        except IdentifiabilityError:
            if self.raters and not ratings.has("rater"):
                raise
            design = build_validated_design(ratings)
            self.read_scales(ratings, design)
            for component in self.resolve_settings(design).components:  # validation also records design.choices
                component.obstacle(design, self.traits)
        if self.keeps_residual and "truth_sd" in self.collect_priors():
            return design.override_choices({"residual": True})
        return design
