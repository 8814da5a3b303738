"""Covariate effects on the mean, and optionally the log SD, of scores or of a rater parameter."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.design.formula import encode_formula, parse_formula
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior
from ccttools.graph.variable import Substitutions
from ccttools.utils.errors import ModelError


@dataclass(frozen=True)
class Effects:
    """Effects on the parameter `parameter_name`, which has a value per `unit` and per level of the `extra_dims`.

    The priors of the coefficients are in multiples of `scale`.
    """

    parameter_name: str
    unit: str
    mean_formula: str | None
    log_sd_formula: str | None = None
    extra_dims: tuple[str, ...] = ()
    scale: float = 1.0

    def __post_init__(self) -> None:
        for formula in (self.mean_formula, self.log_sd_formula):
            if formula is not None:
                parse_formula(formula)

    def build_priors(self, sigma: float) -> dict[str, Prior]:
        settings = {"effect": (self.mean_formula, sigma), "spread_effect": (self.log_sd_formula, 0.5)}
        return {
            f"{self.parameter_name}_{k}": Prior("Normal", mu=0, sigma=s)
            for k, (formula, s) in settings.items()
            if formula
        }

    def describe(self) -> list[str]:
        formulas = {"mean": self.mean_formula, "log SD": self.log_sd_formula}
        return [
            f"{k} of {self.parameter_name} ~ {formula}; group effects sum to zero"
            for k, formula in formulas.items()
            if formula
        ]

    def build_mean(
        self, graph: Graph, *, centred: bool = False, unit_size: TensorVariable | None = None
    ) -> TensorVariable | None:
        """Return the mean by unit, or None without a formula. Coefficients are sampled in multiples of `unit_size`.

        If `centred`, the mean averages zero over the fitted levels. Any entry of `graph.mean_offsets` is added.
        """
        name, offset = self.parameter_name, None
        if build_offset := graph.mean_offsets.get(name):
            offset = build_offset() if unit_size is None else unit_size * build_offset()
        if not self.mean_formula:
            return offset
        mean = self._build_linear_predictor(graph, name, self.mean_formula, centred, unit_size)
        if "construct" in self.extra_dims:
            declare_rescaling(graph, f"{name}_coefficient", f"{name}_effect", in_score_units=True)
        return mean if offset is None else mean + offset

    def build_sd_multiplier(self, graph: Graph) -> TensorVariable | None:
        """Return the SD multiplier by unit, or None without a formula."""
        if not self.log_sd_formula:
            return None
        return pt.exp(
            self._build_linear_predictor(graph, f"{self.parameter_name}_spread", self.log_sd_formula, False, None)
        )

    def _build_linear_predictor(
        self, graph: Graph, name: str, formula: str, centred: bool, unit_size: TensorVariable | None
    ) -> TensorVariable:
        encoding = encode_formula(formula, self.unit, graph.design)
        matrix, to_effects = self.scale * encoding.matrix, self.scale * encoding.to_effects
        if centred:
            matrix = matrix - graph.design.choose(f"centre of {name}", lambda: matrix.mean(0).tolist())
        graph.add_dim(f"{name}_column", range(matrix.shape[1]))
        graph.add_dim(f"{name}_term", encoding.names)
        coefficients = graph.parameter(
            f"{name}_coefficient", (f"{name}_column", *self.extra_dims), prior=f"{name}_effect", internal=True
        )
        if unit_size is not None:
            graph.coordinates.rescale_variable(coefficients, unit_size)

        def solve_coefficients(value: np.ndarray) -> Substitutions:
            solution = np.linalg.lstsq(to_effects, value)[0]
            if not np.allclose(to_effects @ solution, value, atol=1e-6):
                terms = ", ".join(encoding.names)
                raise ModelError(f"The effects of a column's groups must sum to zero. '{name}_effect' lists {terms}.")
            return {coefficients: solution}

        effects = graph.data(f"{name}_to_effects", to_effects) @ coefficients
        graph.report(f"{name}_effect", effects, (f"{name}_term", *self.extra_dims))
        graph.declare_variable(f"{name}_effect", solve_sources=solve_coefficients)
        return graph.data(f"{name}_matrix", matrix) @ coefficients
