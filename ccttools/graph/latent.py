"""A latent class per unit, which the likelihood marginalizes: a rater's culture, or an item's true answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

type Proposer = Callable[[np.random.Generator], list[np.ndarray]]


@dataclass(frozen=True)
class LatentBlock:
    """The variable `name` holds each unit's class probabilities, conditional on the ratings and the other variables.

    Its last dim is the class. `one_hot_class` is a draw from `probabilities`, by unit and class; the terms use it, so
    that predictions, checks and simulations need no special handling of mixtures. `log_prior` and `log_prior_offset`
    are by class and unit. The offset is 0 except while the variational initialization optimizes from one of the
    starts that `propose_starts` returns, best first. `truths` are by culture and flattened `truth_dims`.
    Where the latent class is an item's appearance, `perceived` has its proportion of each true class, and
    `report_derived` stores the variables derived from the posterior probabilities by class and unit.
    """

    name: str
    dims: tuple[str, ...]
    log_prior: TensorVariable
    probabilities: TensorVariable
    one_hot_class: TensorVariable
    log_prior_offset: SharedVariable
    propose_starts: Proposer
    internal: bool
    truths: TensorVariable | None = None
    truth_dims: tuple[str, ...] = ()
    perceived: np.ndarray | None = None
    report_derived: Callable[[TensorVariable], None] | None = None

    @property
    def unit_dims(self) -> tuple[str, ...]:
        return self.dims[:-1]
