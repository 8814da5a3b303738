"""What a graph knows about each of its variables."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from pytensor.tensor import TensorVariable

from ccttools.design.crossings import select_facet_dims

type Substitutions = dict[TensorVariable, np.ndarray]


class Kind(Enum):
    OTHER = auto()
    SD = auto()  # of a population of effects, or of the noise
    CORRELATION_FACTOR = auto()  # the free parameters of a correlation matrix
    LOADINGS = auto()
    THRESHOLDS = auto()
    PROBABILITIES = auto()  # they sum to 1 along the last axis


@dataclass(frozen=True)
class Variable:
    """A named value that a fit stores.

    With `used_in_prediction`, predictions read it from the draws. An `internal` variable is excluded from tables and
    from the convergence check, because another variable expresses it in the user's parameterization. `prior` is the
    key of `priors=` that governs it. `solve_sources` maps a value to those of the variables that it is computed from.
    With `is_latent_class`, it holds each unit's probabilities of a class that the likelihood marginalizes.
    `joint_dims` are those along which its entries are dependent, so that no new level can be drawn by itself.
    `is_anchorable` says whether `anchors=` carries it to a later fit; by default, if a term depends on it and it does
    not vary by subject.
    """

    value: TensorVariable
    dims: tuple[str, ...]
    kind: Kind
    used_in_prediction: bool
    internal: bool
    declared_high_dimensional: bool = False
    prior: str | None = None
    is_latent_class: bool = False
    joint_dims: tuple[str, ...] = ()
    is_anchorable: bool | None = None
    solve_sources: Callable[[np.ndarray], Substitutions] | None = None

    @property
    def is_high_dimensional(self) -> bool:
        """Whether the variable has about as many values as there are cells, forms or ratings."""
        dims = {"subject" if dim == "visit" else dim for dim in self.dims}
        is_within_subject = bool(select_facet_dims(dims - {"subject"}, "subject"))
        return self.declared_high_dimensional or is_within_subject or {"subject", "item"} <= dims


def infer_default_kind(name: str, dims: tuple[str, ...]) -> Kind:
    """Return the kind that the naming conventions imply, so that a user's component need not declare one."""
    if name.endswith("_sd"):
        return Kind.SD
    if name == "threshold":
        return Kind.THRESHOLDS
    return Kind.PROBABILITIES if dims[-1:] in (("true_class",), ("answer",)) else Kind.OTHER
