"""The base classes of components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.utils.errors import ModelError, suggest_nearest_name

# Minimum proportion of observed rater-item pairs for a rater effect per item, which has a value for every pair.
MIN_RATER_ITEM_DENSITY = 0.2

# Draws by name, each with chain and draw as its first two axes.
type Draws = dict[str, np.ndarray]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Component:
    """An immutable description of one part of a model.

    A subclass becomes a frozen dataclass. Its annotated attributes are its settings, which are saved as JSON. It
    must define `build`; the other methods are optional. The terms and difficulty slots take any `Component`, and the
    others take a `Truth`, `Thresholds`, `RaterEffect` or `Response`.

    Parameters
    ----------
    priors : mapping of str to Prior or float, optional
        Replacements for default priors, by name. A number fixes the parameter. Keyword only.

    Attributes
    ----------
    default_priors : mapping of str to Prior or float
        Class attribute: the priors that `graph.parameter` looks up by name.
    suits : tuple of str
        Class attribute: the response families that the component supports, by default "ordinal" and "continuous".

    Examples
    --------
    >>> class ItemPrecision(cct.Component):
    ...     default_priors = {"item_precision": cct.Prior("LogNormal", mu=0, sigma=0.5)}
    ...
    ...     def build(self, graph):
    ...         return cct.Term("precision", graph.parameter("item_precision", "item", positive=True), "item")
    >>> model = cct.Model(cct.Independent(), cct.FixedThresholds(), difficulty=ItemPrecision())
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {}
    suits: ClassVar[tuple[str, ...]] = ("ordinal", "continuous")  # the supported response families
    is_identified_by_anchors: ClassVar[bool] = True  # whether an earlier fit in `anchors=` overrides `obstacle`
    priors: Mapping[str, PriorOrValue] = field(default_factory=dict, kw_only=True)

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, repr=False)(cls)

    def __post_init__(self) -> None:
        known_names = self.get_default_priors()
        object.__setattr__(self, "priors", dict(self.priors))
        for name, prior in self.priors.items():
            if name not in known_names:
                raise build_unknown_prior_error(name, type(self).__name__, list(known_names))
            if isinstance(prior, Prior):
                prior.validate_parameters(name)
            elif not isinstance(prior, Real) or not np.isfinite(float(prior)):
                raise ModelError(f"The prior for {name!r} must be a cct.Prior or a number, not {prior!r}.")

    def __repr__(self) -> str:
        changed = (
            f"{f.name}={getattr(self, f.name)!r}"
            for f in sorted(fields(self), key=lambda f: f.name == "priors")
            if getattr(self, f.name) not in (f.default, {})
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def is_user_defined(self) -> bool:
        """Whether the class is defined outside ccttools."""
        return is_user_code(type(self))

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        """Return the default priors for the component's settings."""
        return self.default_priors

    def collect_priors(self) -> dict[str, PriorOrValue]:
        """Return the default priors, updated with `self.priors`."""
        return {**self.get_default_priors(), **self.priors}

    def replace_priors(self, priors: Mapping[str, PriorOrValue]) -> Self:
        """Return a copy that uses those entries of `priors` that this component declares."""
        declared = {name: prior for name, prior in priors.items() if name in self.get_default_priors()}
        return replace(self, priors={**self.priors, **declared}) if declared else self

    def traits(self) -> set[str]:
        """Return the properties of this component that other components may query.

        Returns
        -------
        set of str
            Trait names, such as "location" or "stretch". `graph.traits` is their union over the model.
        """
        return set()

    def describe(self, traits: frozenset[str]) -> list[str]:
        """Return the component's equations and constraints for the printed model.

        Parameters
        ----------
        traits : frozenset of str
            The traits of all components of the model.

        Returns
        -------
        list of str
            One entry per line. The default is the first line of the class's docstring.
        """
        return (type(self).__doc__ or "").splitlines()[:1]

    def find_unused_priors(self, traits: frozenset[str]) -> set[str]:
        """Return the names of the component's priors that a model with `traits` does not use."""
        return set()

    def read_scale(self, ratings: Ratings, design: Design) -> None:
        """Validate the scales of the `ratings` to fit, and record what `build` needs of them in `design.choices`."""

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        """Return the reason why the component is not identifiable from `design`, if there is one.

        Parameters
        ----------
        design : Design
            The levels and indices of the ratings to fit.
        traits : frozenset of str
            The traits of all components of the model.

        Returns
        -------
        str or None
            A clause for the `ModelError` that fitting raises, or None if the design supports the component.
        """
        return None

    def resolve_settings(self, design: Design) -> Self:
        """Return a copy in which the settings that depend on `design` are resolved."""
        return self

    def select_components(self, design: Design) -> list["Component"]:
        """Return the components that replace this one for `design`, in a slot that holds several."""
        return [self]

    def prepare_graph(self, graph: Graph) -> None:
        """Add to `graph` what components in earlier slots read. It is called before any `build`."""

    def build(self, graph: Graph) -> Term | Sequence[Term] | None:
        """Add the component's variables to `graph`. It is called inside the PyMC model's context.

        Parameters
        ----------
        graph : Graph
            The model under construction.

        Returns
        -------
        Term, sequence of Term or None
            The component's contributions to the response, if it has any.
        """
        raise NotImplementedError

    def align(self, draws: Draws, design: Design) -> None:
        """Map `draws`, in place, to one of several modes that are equivalent under a symmetry of the model.

        Parameters
        ----------
        draws : dict of str to ndarray
            Draws by variable name, with chain and draw as the first two axes.
        design : Design
            The levels and indices of the fitted ratings.
        """

    def remarks(self, draws: Draws, design: Design) -> list[str]:
        """Return diagnostic notes on the fitted values.

        Parameters
        ----------
        draws : dict of str to ndarray
            Draws by variable name, with chain and draw as the first two axes.
        design : Design
            The levels and indices of the fitted ratings.

        Returns
        -------
        list of str
            Notes to add to the fit.
        """
        return []


class Truth(Component):
    """Base class for the truth slot, which models the latent value that raters assess.

    A subclass accepts ratings from several occasions only if its `traits` include "occasions".

    Parameters
    ----------
    priors : mapping of str to Prior or float, optional
        Replacements for default priors, by name. A number fixes the parameter. Keyword only.

    Examples
    --------
    >>> class ItemTruth(cct.Truth):
    ...     default_priors = {"truth": cct.Prior("StudentT", nu=4, sigma=2)}
    ...
    ...     def build(self, graph):
    ...         return cct.Term("location", graph.parameter("truth", "item"), "item", source="items")
    """

    is_identified_by_anchors: ClassVar[bool] = False

    @property
    def exploratory(self) -> bool:
        """Whether all loadings are estimated, and rotated afterwards."""
        return False


class Thresholds(Component):
    """Base class for the thresholds slot, which models the category boundaries of an ordinal response.

    `build` returns a `Term` with the role "thresholds", whose value has the cut as an additional last axis.

    Parameters
    ----------
    priors : mapping of str to Prior or float, optional
        Replacements for default priors, by name. A number fixes the parameter. Keyword only.

    Examples
    --------
    >>> isinstance(cct.ItemThresholds(), cct.Thresholds)
    True
    """

    suits: ClassVar[tuple[str, ...]] = ("ordinal",)


class RaterEffect(Component):
    """Base class for the raters slot, which models systematic differences between raters.

    By default a rater effect requires at least two named raters.

    Parameters
    ----------
    priors : mapping of str to Prior or float, optional
        Replacements for default priors, by name. A number fixes the parameter. Keyword only.

    Examples
    --------
    >>> class Fatigue(cct.RaterEffect):
    ...     column: str = "hours"
    ...     default_priors = {"fatigue_sd": cct.Prior("HalfNormal", sigma=1)}
    ...
    ...     def build(self, graph):
    ...         slope = graph.varying("fatigue", "rater", sd=graph.parameter("fatigue_sd", positive=True))
    ...         return cct.Term("location", graph.per_rating(slope, "rater") * graph.covariate(self.column), "rating")
    >>> model = cct.Model(cct.Independent(), cct.FixedThresholds(), [cct.Shift(), Fatigue("minutes")])
    """

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        return "it needs at least two named raters" if design.count_levels("rater") < 2 else None


def is_user_code(code: Any) -> bool:
    """Return whether the class or function `code` is defined outside this package."""
    return (code.__module__ or "").partition(".")[0] != "ccttools"  # a function from `exec` may have no module


def build_unknown_prior_error(name: str, owner: str, known: list[str]) -> ModelError:
    return ModelError(
        f"{owner} has no prior called {name!r}.{suggest_nearest_name(name, known)} Its priors: "
        f"{', '.join(known) or 'none'}."
    )


def check_by_item_identifiability(design: Design) -> str | None:
    """Return the reason why `design` does not identify a rater effect per item, or None if it does."""
    if min(design.count_levels("item"), design.count_levels("rater")) < 2:
        return "a habit per item needs at least two items and two named raters"
    if not design.has_repeats("rater", "item"):
        return "no rater rates an item twice, so a habit per item cannot be told from noise"
    if design.count_combinations("rater", "item") < MIN_RATER_ITEM_DENSITY * design.count_levels("rater", "item"):
        return "most raters never see most items"
    return None
