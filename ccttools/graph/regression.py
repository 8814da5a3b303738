"""The tensors of an outcome's regression, and its entry in `Graph.likelihoods`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from pytensor.tensor import TensorVariable

from ccttools.graph.likelihood import Likelihood


@dataclass(frozen=True)
class Regression:
    """`predictor` has a value per scoring unit, of which `score @ slope` is a term.

    The two functions map a predictor of any shape to the outcome's unnamed distribution, and to its expected value.
    `auxiliary` are the distribution's other parameters.
    """

    predictor: TensorVariable
    slope: TensorVariable
    auxiliary: tuple[TensorVariable, ...]
    build_distribution: Callable[[TensorVariable], TensorVariable]
    build_mean: Callable[[TensorVariable], TensorVariable]


class OutcomeLikelihood(Likelihood):
    """The fitted outcomes. Simulation draws them with the ratings, and new scores depend on ratings only."""

    is_outcome: ClassVar[bool] = True
