"""Priors as serializable data."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pymc.logprob.utils import ParameterValueError
from pytensor.tensor import TensorVariable

from ccttools.graph.evaluation import UNCOMPILED
from ccttools.graph.labelled_values import LabelledValues
from ccttools.utils.errors import ModelError, suggest_nearest_name

SYMMETRIC = ("Normal", "StudentT", "Laplace", "Cauchy", "Logistic")
POSITIVE = (
    *("HalfNormal", "HalfStudentT", "HalfCauchy", "LogNormal"),
    *("Exponential", "Gamma", "InverseGamma", "Weibull", "Beta"),
)
FAMILIES = (*SYMMETRIC, *POSITIVE, "Uniform", "TruncatedNormal", "SkewNormal", "LKJ")


@dataclass(frozen=True, init=False)
class Prior:
    """A prior distribution, specified by the name of a PyMC distribution and numeric parameters.

    A prior on a positive parameter is truncated at 0.

    Parameters
    ----------
    family : str
        One of "Normal", "StudentT", "Laplace", "Cauchy", "Logistic", "HalfNormal", "HalfStudentT", "HalfCauchy",
        "LogNormal", "Exponential", "Gamma", "InverseGamma", "Weibull", "Beta", "Uniform", "TruncatedNormal",
        "SkewNormal" and, for correlations, "LKJ".
    **parameters : float, dict or Series
        The parameters of the distribution, with PyMC's names. "LKJ" takes `eta`. A dict or Series has a value for
        each label of one dim of the variable, such as each item or construct.

    Raises
    ------
    ModelError
        If `family` or a parameter name is unknown, or a value is not a finite number.

    Examples
    --------
    >>> cct.Shift(priors={"shift_sd": cct.Prior("LogNormal", mu=0, sigma=1)})
    Shift(priors={'shift_sd': LogNormal(mu=0, sigma=1)})
    >>> cct.Prior("Normal", mu={"q1": -1, "q2": 0.5}, sigma=0.3)
    Normal(mu={'q1': -1, 'q2': 0.5}, sigma=0.3)
    """

    family: str
    parameters: tuple[tuple[str, float | LabelledValues], ...]

    def __init__(self, family: str, **parameters: float | Mapping[Any, float] | pd.Series) -> None:
        if family not in FAMILIES:
            hint = suggest_nearest_name(family, FAMILIES) or f" Choose from {', '.join(FAMILIES)}."
            raise ModelError(f"There is no prior family {family!r}.{hint}")
        allowed = ["eta"] if family == "LKJ" else _get_parameter_names(family)
        for name in parameters:
            if name not in allowed:
                raise ModelError(f"A {family} prior has no parameter {name!r}; it takes {', '.join(allowed)}.")
        object.__setattr__(self, "family", family)
        object.__setattr__(
            self, "parameters", tuple((k, _parse_parameter(family, k, v)) for k, v in parameters.items())
        )
        if len({value.labels for _, value in self.parameters if isinstance(value, LabelledValues)}) > 1:
            raise ModelError(f"The parameters of the prior {self!r} must have the same labels.")

    def __repr__(self) -> str:
        return f"{self.family}({', '.join(f'{name}={value:.4g}' for name, value in self.parameters)})"

    @property
    def is_positive(self) -> bool:
        """Whether the support has no negative values."""
        return self.family in POSITIVE or bool((self._get_values("lower", -1) >= 0).all())

    @property
    def is_proportion(self) -> bool:
        """Whether the prior is a Beta, or a Uniform within [0, 1]."""
        bounded = bool((self._get_values("lower", 0) >= 0).all() and (self._get_values("upper", 1) <= 1).all())
        return self.family == "Beta" or (self.family == "Uniform" and bounded)

    @property
    def is_unbounded(self) -> bool:
        """Whether the support is the real line."""
        return self.family in (*SYMMETRIC, "SkewNormal")

    @property
    def is_symmetric(self) -> bool:
        """Whether x and -x are equally likely."""
        if self.family == "Uniform":
            return bool((self._get_values("lower", 0) == -self._get_values("upper", 1)).all())
        return self.family in SYMMETRIC and not self._get_values("alpha" if self.family == "Cauchy" else "mu", 0).any()

    @property
    def is_labelled(self) -> bool:
        """Whether a parameter has a value per label."""
        return any(isinstance(value, LabelledValues) for _, value in self.parameters)

    @property
    def is_spherical(self) -> bool:
        """Whether a vector of independent draws is invariant under rotation."""
        return self.family == "Normal" and self.is_symmetric and not self.is_labelled

    def build_distribution(self, **kwargs: Any) -> TensorVariable:
        """Build the unnamed PyMC distribution, passing `kwargs` to its `dist`."""
        if self.is_labelled:
            raise ModelError(f"The prior {self!r} has labels, but this parameter takes one prior for all levels.")
        return getattr(pm, self.family).dist(**dict(self.parameters), **kwargs)

    def validate_parameters(self, name: str) -> None:
        """Raise a ModelError that mentions `name` for parameters that PyMC would reject only while sampling."""
        try:
            if self.family == "LKJ":
                if self._get_values("eta", 0) <= 0:
                    raise ValueError("eta must be positive")
            else:
                values = {key: self._get_values(key, 0) for key, _ in self.parameters}
                pm.logp(getattr(pm, self.family).dist(**values), 0.5).eval(mode=UNCOMPILED)
        except (ParameterValueError, TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise ModelError(f"The prior {self!r} for {name!r} is not valid: {reason}") from None

    def _get_values(self, name: str, default: float) -> np.ndarray:
        value = dict(self.parameters).get(name, default)
        return np.array(value.values if isinstance(value, LabelledValues) else value)


def _parse_parameter(family: str, name: str, value: Any) -> float | LabelledValues:
    if isinstance(value, LabelledValues):
        return value
    if family != "LKJ" and isinstance(value, Mapping | pd.Series):
        return LabelledValues.from_mapping(value, f"{name} of a {family} prior")
    if not isinstance(value, Real) or not math.isfinite(value):
        hint = " For a value per level, pass a dict or Series by label." if isinstance(value, list | np.ndarray) else ""
        raise ModelError(f"{name} of a {family} prior must be a finite number, not {value!r}.{hint}")
    return float(value)


def _get_parameter_names(family: str) -> list[str]:
    signature = inspect.signature(getattr(pm, family).dist)
    return [p.name for p in signature.parameters.values() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


# A number instead of a prior fixes the parameter.
type PriorOrValue = Prior | float
