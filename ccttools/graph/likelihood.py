"""A factor of the posterior besides the priors: an observed variable or a `pm.Potential`."""

from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import Constant, graph_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.type import RandomType

from ccttools.graph.evaluation import UNCOMPILED
from ccttools.utils.errors import ModelError


@dataclass(frozen=True)
class Likelihood:
    """The variable `name` of `model`, with PyMC's log-probability. Its tensors are built on demand."""

    name: str
    model: pm.Model
    is_extra: ClassVar[bool] = True  # whether it is another factor than the ratings
    is_outcome: ClassVar[bool] = False

    @property
    def is_potential(self) -> bool:
        return any(potential.name == self.name for potential in self.model.potentials)

    def read_observed(self) -> tuple[tuple[str, ...], np.ndarray]:
        """Return the dims and the values for a fit's `observed_data`."""
        values = self.model.rvs_to_values[self.model[self.name]].eval(mode=UNCOMPILED)
        return name_observed_axes(self.name, values.ndim), values

    def build_pointwise(self) -> TensorVariable:
        """Build PyMC's elementwise log-probability."""
        variable = self.model[self.name]
        return (
            variable
            if self.is_potential
            else build_log_probability(self.model, variable, self.model.rvs_to_values[variable])
        )

    def build_total(self) -> TensorVariable:
        """Build the scalar that is added to the sampled log density."""
        return enforce_checks(self.build_pointwise().sum())


def build_log_probability(model: pm.Model, rv: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Build PyMC's log-probability as a function of the variables of `model`."""
    log_probability = pm.logp(fold_constant_parameters(rv), value, warn_rvs=False)
    if not has_unnamed_randomness(model, log_probability):
        return log_probability
    # To derive a log-probability by rewriting, PyMC clones the parents. Placeholders keep their identity.
    placeholders = {parent: parent.type() for parent in model.basic_RVs if parent is not rv}
    argument = value.type()
    log_probability = pm.logp(graph_replace(rv, placeholders, strict=False), argument, warn_rvs=False)
    if has_unnamed_randomness(model, log_probability):
        raise ModelError(f"The log-probability of {rv.name!r} is random. Minibatches and unnamed variables cause that.")
    originals = {placeholder: parent for parent, placeholder in placeholders.items()}
    return graph_replace(log_probability, originals | {argument: value}, strict=False)


def fold_constant_parameters(rv: TensorVariable) -> TensorVariable:
    """Return `rv` with its broadcast constants as constants, by which PyMC recognizes an infinite bound."""
    inputs = [
        x.type.make_constant(x.owner.inputs[0].data.reshape(x.type.shape))
        if x.owner
        and isinstance(x.owner.op, DimShuffle)
        and all(x.broadcastable)
        and isinstance(x.owner.inputs[0], Constant)
        else x
        for x in rv.owner.inputs
    ]
    return rv if inputs == rv.owner.inputs else rv.owner.clone_with_new_inputs(inputs).outputs[rv.index]


def has_unnamed_randomness(model: pm.Model, tensor: TensorVariable) -> bool:
    """Return whether `tensor` is random even for fixed values of the variables of `model`."""
    return any(isinstance(x.type, RandomType) for x in ancestors([tensor], blockers=set(model.basic_RVs)))


def name_observed_axes(name: str, axis_count: int) -> tuple[str, ...]:
    """Return the dims of the extra observed variable `name` in a fit's groups, following ArviZ's convention."""
    return tuple(f"{name}_dim_{axis}" for axis in range(axis_count))


def enforce_checks(log_probability: TensorVariable) -> TensorVariable:
    """Return -inf where a parameter is invalid. `substitute_variables` removes checks that user code may need."""
    checks = [node for node in toposort([log_probability]) if isinstance(node.op, CheckParameterValue)]
    conditions = [condition.astype("bool") for node in checks for condition in node.inputs[1:]]
    return pt.where(reduce(and_, conditions), log_probability, -np.inf) if conditions else log_probability
