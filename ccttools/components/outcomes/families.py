"""The distribution of an outcome given its linear predictor, for each family."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.outcomes.coding import Coding
from ccttools.graph.graph import Dims, Graph
from ccttools.graph.priors import Prior
from ccttools.graph.variable import Kind
from ccttools.likelihood.ordinal import LogitRating


class Family:
    """Adds the family's parameters for the outcome `name` to `graph`. `priors` are keyed by the suffix of a name."""

    equation: ClassVar[str]
    priors: ClassVar[Mapping[str, Prior]]
    is_categorical: ClassVar[bool] = False
    dtype: ClassVar[str] = "int64"

    def __init__(self, graph: Graph, name: str, coding: Coding) -> None:
        self.graph, self.name, self.coding = graph, name, coding
        self.auxiliary: tuple[TensorVariable, ...] = ()

    def add_parameter(self, suffix: str, dims: Dims = (), positive: bool = False) -> TensorVariable:
        return self.graph.parameter(f"{self.name}_{suffix}", dims, positive=positive)

    def build_distribution(self, predictor: TensorVariable) -> TensorVariable:
        raise NotImplementedError

    def build_mean(self, predictor: TensorVariable) -> TensorVariable:
        raise NotImplementedError


class BernoulliFamily(Family):
    equation = "P({0}) = logistic({1})"
    priors: ClassVar = {"intercept": Prior("Normal", mu=0, sigma=2.5), "slope": Prior("Normal", mu=0, sigma=2.5)}
    is_categorical = True

    def build_distribution(self, predictor: TensorVariable) -> TensorVariable:
        return pm.Bernoulli.dist(logit_p=predictor)

    def build_mean(self, predictor: TensorVariable) -> TensorVariable:
        return pt.sigmoid(predictor)


class PoissonFamily(Family):
    equation = "{0} ~ Poisson(exp({1}))"
    priors: ClassVar = {"intercept": Prior("Normal", mu=0, sigma=3), "slope": Prior("Normal", mu=0, sigma=1)}

    def build_distribution(self, predictor: TensorVariable) -> TensorVariable:
        return pm.Poisson.dist(self.build_mean(predictor))

    def build_mean(self, predictor: TensorVariable) -> TensorVariable:
        return pt.exp(predictor)


class NormalFamily(Family):
    """Priors and coordinates refer to the standardized outcome, and reported values to its own unit."""

    equation = "{0} ~ Normal({1}, {0}_sd)"
    priors: ClassVar = {
        "intercept": Prior("Normal", mu=0, sigma=2.5),
        "slope": Prior("Normal", mu=0, sigma=2.5),
        # Unreliable ratings do not exclude an SD of 0, at which the scores copy the outcome and NUTS diverges.
        "sd": Prior("LogNormal", mu=-0.5, sigma=0.5),
    }
    dtype = "float64"

    def __init__(self, graph: Graph, name: str, coding: Coding) -> None:
        super().__init__(graph, name, coding)
        self.auxiliary = (self.add_parameter("sd", positive=True),)

    def add_parameter(self, suffix: str, dims: Dims = (), positive: bool = False) -> TensorVariable:
        graph, name, unit = self.graph, f"{self.name}_{suffix}", self.coding.sd
        origin = self.coding.mean if suffix == "intercept" else 0.0
        standard = graph.parameter(f"{name}_standardized", dims, prior=name, positive=positive, internal=True)
        if positive:
            graph.declare_variable(f"{name}_standardized", kind=Kind.SD)
        offset, scale = graph.data(f"{name}_origin", np.array(origin)), graph.data(f"{name}_unit", np.array(unit))
        graph.report(name, offset + scale * standard, dims)
        return graph.declare_variable(name, solve_sources=lambda value: {standard: np.array((value - origin) / unit)})

    def build_distribution(self, predictor: TensorVariable) -> TensorVariable:
        return pm.Normal.dist(predictor, *self.auxiliary)

    def build_mean(self, predictor: TensorVariable) -> TensorVariable:
        return predictor


class OrdinalFamily(Family):
    equation = "P({0} > c) = logistic({1} - {0}_cutpoint[c]); the cutpoints average 0, and differ by {0}_gap"
    priors: ClassVar = {**BernoulliFamily.priors, "gap": Prior("LogNormal", mu=0, sigma=1)}
    is_categorical = True

    def __init__(self, graph: Graph, name: str, coding: Coding) -> None:
        super().__init__(graph, name, coding)
        graph.add_dim(f"{name}_cut", range(1, len(coding.levels)))
        graph.add_dim(f"{name}_inner_level", range(1, len(coding.levels) - 1))
        gap = graph.parameter(f"{name}_gap", f"{name}_inner_level", positive=True, internal=True)
        positions = pt.concatenate([[0.0], gap.cumsum()])
        self.cutpoints = graph.report(f"{name}_cutpoint", positions - positions.mean(), f"{name}_cut")
        self.auxiliary = (self.cutpoints,)
        graph.declare_variable(f"{name}_cutpoint", solve_sources=lambda value: {gap: abs(value[1:] - value[:-1])})

    def build_distribution(self, predictor: TensorVariable) -> TensorVariable:
        return LogitRating.dist(self.cutpoints - predictor[..., None])

    def build_mean(self, predictor: TensorVariable) -> TensorVariable:
        points = self.coding.points
        return points[0] + (pt.sigmoid(predictor[..., None] - self.cutpoints) * (points[1:] - points[:-1])).sum(-1)


FAMILIES: dict[str, type[Family]] = {
    "bernoulli": BernoulliFamily,
    "normal": NormalFamily,
    "ordinal": OrdinalFamily,
    "poisson": PoissonFamily,
}
