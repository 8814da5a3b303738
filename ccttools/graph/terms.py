"""The components' contributions to the response: tables with a role and dims."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pytensor.tensor import TensorVariable

from ccttools.utils.errors import ModelError

type Role = Literal["location", "thresholds", "stretch", "precision", "class", "guess", "confusion"]
# The number of axes after a term's dims: the cut, the class, the answer, or class and answer.
EXTRA_AXES = {"thresholds": 1, "class": 1, "guess": 1, "confusion": 2}


@dataclass(frozen=True)
class Term:
    """A component's contribution to P(x <= c) = F((stretch * thresholds[c] - location) * precision).

    Parameters
    ----------
    role : {"location", "thresholds", "stretch", "precision", "class", "guess", "confusion"}
        Locations are added. Stretches (threshold scales) and precisions are multiplied, and must be positive.
        "class", "guess" and "confusion" hold probabilities, for responses with unordered classes.
    value : TensorVariable
        A table over `dims`. Thresholds have the cut as an additional last axis.
    dims : str or tuple of str
        The dims of `value`, such as "subject", "item", "rater", "cell", "form", "rating", a further facet, or a
        crossing of facets such as "rater:task".
    source : str, default "raters"
        The variance component to which `fit.reliability()` attributes a location term.

    Examples
    --------
    >>> term = cct.Term("location", graph.varying("leniency", "rater", sd), "rater")
    """

    role: Role
    value: TensorVariable
    dims: tuple[str, ...] | str
    source: str = "raters"
    is_truth: bool = field(default=False, kw_only=True, repr=False)  # set as the graph is built
    is_by_culture: bool = field(default=False, kw_only=True, repr=False)  # it depends on the rater's culture

    @property
    def axes(self) -> tuple[str, ...]:
        """`dims` as a tuple."""
        return (self.dims,) if isinstance(self.dims, str) else self.dims


class LinearPredictor(list[Term]):
    """The terms of a model, in build order. Every response reads them by role."""

    @property
    def truth(self) -> Term:
        """The term that holds what the raters assess."""
        for term in self:
            if term.is_truth:
                return term
        raise ModelError("The component in the truth slot must return a Term.")

    def select_role(self, role: str) -> list[Term]:
        return [term for term in self if term.role == role]


class DeclaredShape(NamedTuple):
    """`value` must have the sizes of `dims` as its first axes, and `trailing` as the others."""

    description: str
    value: TensorVariable
    dims: tuple[str, ...]
    trailing: tuple[int, ...] = ()
