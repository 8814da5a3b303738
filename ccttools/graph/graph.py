"""The builder through which components add their variables to a PyMC model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable

from ccttools.data.facet_names import RENAMING_ADVICE
from ccttools.design.design import Design
from ccttools.graph.coordinates import Coordinates, TruncationBounds
from ccttools.graph.evaluation import AS_BUILT
from ccttools.graph.labelled_values import LabelledValues
from ccttools.graph.latent import LatentBlock
from ccttools.graph.likelihood import Likelihood
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.regression import Regression
from ccttools.graph.terms import EXTRA_AXES, DeclaredShape, LinearPredictor, Term
from ccttools.graph.variable import Variable, infer_default_kind
from ccttools.likelihood.predictor import Lookup
from ccttools.utils.errors import ModelError

OBSERVATION = "observation"
DECLARED_EFFECTS = "declared effects"  # a key of `Design.choices`, because tables have no graph

type Dims = str | Sequence[str]
# Adds a variable's own distribution, given the mask of the entries that have no anchor.
type DrawUnanchored = Callable[[np.ndarray], TensorVariable]


@dataclass(frozen=True)
class Covariate:
    column: str
    unit: str
    may_center: bool


class Offers(TypedDict, total=False):
    """The intermediate tensors that built-in components publish for later ones."""

    score: TensorVariable
    score_prior: tuple[TensorVariable, TensorVariable]  # mean and SD
    loading: TensorVariable
    construct_sd: TensorVariable | None
    construct_bias: TensorVariable
    item_anchor: TensorVariable
    item_error_variance: TensorVariable  # of a cell mean around what the scores predict, with testlets
    unreconciled_share: TensorVariable


class Graph:
    """A PyMC model under construction, which `Component.build` receives.

    Parameters
    ----------
    design : Design
        The levels and indices of the rows to fit or to predict.
    priors : mapping of str to Prior or float
        The priors of all components, by name.
    traits : frozenset of str
        The traits of all components.
    population : bool
        Whether the graph describes levels that were not fitted. If so, sum-to-zero constraints over the fitted
        levels are replaced by the population distribution around them.

    Attributes
    ----------
    design : Design
        The given design, with the dims that components have added, such as "construct".
    model : pymc.Model
        The underlying model.
    offers : dict
        Intermediate tensors that components publish for later ones, such as "score" and "loading".

    Examples
    --------
    >>> def build(self, graph):
    ...     sd = graph.parameter("leniency_sd", positive=True)
    ...     return cct.Term("location", graph.varying("leniency", "rater", sd), "rater")
    """

    def __init__(
        self, design: Design, priors: Mapping[str, PriorOrValue], traits: frozenset[str], population: bool
    ) -> None:
        self._added_levels = dict(design.added_levels)  # a copy, so that `add_dim` leaves the caller's unchanged
        self.design = replace(design, added_levels=self._added_levels)
        self.priors, self.traits, self.population = priors, traits, population
        self.model = pm.Model(model=None)
        self.coordinates = Coordinates(self.model)
        self.variables: dict[str, Variable] = {}
        self.terms = LinearPredictor()
        self.likelihoods: dict[str, Likelihood] = {}
        self.regressions: dict[str, Regression] = {}
        self.offers: Offers = {}
        self.label_aliases: dict[str, dict[str, pd.Index]] = {}
        self.anchors: dict[str, Callable[[tuple[str, ...], DrawUnanchored], TensorVariable]] = {}
        # By parameter, a builder of an addition to its mean, in multiples of its SD. `Effects` calls it.
        self.mean_offsets: dict[str, Callable[[], TensorVariable]] = {}
        self.latent: LatentBlock | None = None
        self.covariates: dict[TensorVariable, Covariate] = {}
        self.lookup_indices: list[TensorVariable] = []
        self.user_variables: list[str] = []
        self.has_user_components = False
        self.lookup_shapes: list[DeclaredShape] = []

    @property
    def monitored(self) -> list[str]:
        """The names of the variables on which convergence is assessed."""
        return [
            name
            for name, variable in self.variables.items()
            if not variable.internal and not variable.is_high_dimensional
        ]

    @property
    def extra_likelihoods(self) -> list[Likelihood]:
        """The likelihoods besides that of the ratings."""
        return [likelihood for likelihood in self.likelihoods.values() if likelihood.is_extra]

    @property
    def observed_values(self) -> dict[TensorVariable, TensorVariable]:
        """The data of each observed variable."""
        return {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}

    def add_dim(self, name: str, labels: Iterable[Any]) -> None:
        """Add the dim `name` to the graph's design, with `labels` as its levels."""
        self._reject_facet_name(name)
        self._added_levels[name] = pd.Index(list(labels))

    def data(self, name: str, value: np.ndarray) -> TensorVariable:
        """Add an array to the graph as data, so that the graph's structure depends on neither its values nor its size.

        Parameters
        ----------
        name : str
            The name in the PyMC model. If it exists already, that variable is returned.
        value : ndarray
            The array.

        Returns
        -------
        TensorVariable
            A shared variable that holds `value`.

        Examples
        --------
        >>> weights = graph.data("item_weights", np.array([1.0, 0.5, 0.5]))
        """
        return self.model[name] if name in self.model.named_vars else pm.Data(name, np.asarray(value), model=self.model)

    def covariate(self, column: str, unit: str = "rating", *, center: bool = True) -> TensorVariable:
        """Add a numeric column of the ratings to the graph.

        Parameters
        ----------
        column : str
            The name of the column.
        unit : {"rating", "subject", "rater", "item"}, default "rating"
            The unit that has one value of the column.
        center : bool, default True
            Whether to subtract the fitted mean where a term multiplies the column by a slope per rater.

        Returns
        -------
        TensorVariable
            A vector with a value per level of `unit`.

        Raises
        ------
        ModelError
            If the column is not numeric or has missing values.

        Examples
        --------
        >>> cost = graph.covariate("cost", "subject")
        """
        values = self.design.read_covariate(column, unit)
        if not pd.api.types.is_numeric_dtype(values) or values.isna().any():
            raise ModelError(f"Column {column!r} must hold a number for every {unit}.")
        tensor = self.data(f"{unit}_covariate_{len(self.model.named_vars)}", values.to_numpy(dtype=float))
        self.covariates[tensor] = Covariate(column, unit, center)
        return tensor

    def per_rating(self, value: TensorVariable, dims: Dims) -> TensorVariable:
        """Look up each rating's entry in a table.

        Parameters
        ----------
        value : TensorVariable
            A table over `dims`, with an axis per dim or flattened.
        dims : str or sequence of str
            The dims of `value`.

        Returns
        -------
        TensorVariable
            A vector with a value per rating.

        Examples
        --------
        >>> drift = graph.per_rating(slope, "rater") * graph.covariate("hours")
        """
        axes = _normalize_dims(dims)
        is_flat = value.ndim != len(axes)
        shape = ((), (self.design.count_levels(*axes),)) if is_flat else (axes, ())
        self.lookup_shapes.append(DeclaredShape("table for per_rating", value.ravel() if is_flat else value, *shape))
        self.lookup_indices.append(self.data(f"{'_'.join(axes)}_index", self.design.compute_index(*axes)))
        return value.ravel()[self.lookup_indices[-1]]

    def parameter(
        self,
        name: str,
        dims: Dims = (),
        *,
        prior: str | None = None,
        positive: bool = False,
        internal: bool = False,
    ) -> TensorVariable:
        """Add a variable whose entries are independent draws from a named prior.

        Parameters
        ----------
        name : str
            The name of the variable.
        dims : str or sequence of str, default ()
            Its dims. The default is a scalar.
        prior : str, optional
            The name of the prior in a component's `default_priors`. The default is `name`.
        positive : bool, default False
            Whether to truncate the prior at 0.
        internal : bool, default False
            Whether to exclude the variable from tables and from the convergence check.

        Returns
        -------
        TensorVariable
            The variable, which is constant if the prior is a number.

        Examples
        --------
        >>> sd = graph.parameter("fatigue_sd", positive=True)
        """
        key = prior or name
        if key not in self.priors:
            raise ModelError(f"No component declares a prior for {key!r}; add it to `default_priors`.")
        prior_or_value, axes = self.priors[key], self.register_dims(dims)
        if not isinstance(prior_or_value, Prior):
            if positive and prior_or_value <= 0:
                raise ModelError(f"{key!r} must be positive, so it cannot be fixed at {prior_or_value}.")
            fixed = pt.full(
                [self.model.dim_lengths[dim] for dim in _convert_to_pymc_dims(axes)], np.float64(prior_or_value)
            )
            return self.report(name, fixed, axes, internal=internal)
        if prior_or_value.family == "LKJ":
            raise ModelError(f"An LKJ prior describes correlations, not {key!r}.")
        distribution = getattr(pm, prior_or_value.family)
        parameters: dict[str, Any] = dict(prior_or_value.parameters)
        for argument, value in prior_or_value.parameters:
            if isinstance(value, LabelledValues):
                parameters[argument] = value.align_values(key, axes, self.design, self.label_aliases)
        if positive and not prior_or_value.is_positive:
            if not prior_or_value.is_unbounded:
                raise ModelError(f"{key!r} must be positive, but its prior {prior_or_value!r} has a bound below 0.")
            truncation = {
                "dist": distribution.dist(**parameters),
                "lower": 0.0,
                "default_transform": transforms.log,
            }
            self.draw(name, pm.Truncated, axes, internal=internal, **truncation)
        else:
            self.draw(name, distribution, axes, internal=internal, **parameters)
        return self.declare_variable(name, prior=key)

    def add_proportion(self, name: str, dims: Dims = ()) -> TensorVariable:
        """Add a parameter whose prior, or fixed value, must lie between 0 and 1."""
        prior_or_value = self.priors[name]
        if not (prior_or_value.is_proportion if isinstance(prior_or_value, Prior) else 0 < prior_or_value < 1):
            raise ModelError(f"{name!r} lies between 0 and 1, so it cannot be {prior_or_value!r}; use a Beta prior.")
        return self.parameter(name, dims)

    def draw(
        self,
        name: str,
        distribution: Any,
        dims: Dims = (),
        *,
        internal: bool = False,
        free_shape: tuple[int, ...] | None = None,
        **parameters: Any,
    ) -> TensorVariable:
        """Add a variable with any continuous PyMC distribution, from which new levels are drawn too.

        Parameters
        ----------
        name : str
            The name of the variable.
        distribution : type
            A PyMC distribution, such as `pm.StudentT`. A multivariate one, such as `pm.Dirichlet`, spans the last of
            `dims`.
        dims : str or sequence of str, default ()
            The variable's dims. The default is a scalar.
        internal : bool, default False
            Whether to exclude the variable from tables and from the convergence check.
        free_shape : tuple of int, optional
            The shape after PyMC's transform, which by default is inferred.
        **parameters
            The parameters of `distribution`.

        Returns
        -------
        TensorVariable
            The random variable.

        Examples
        --------
        >>> leniency = graph.draw("leniency", pm.StudentT, "rater", nu=4, sigma=sd)
        """
        axes = self.register_dims(dims)
        if distribution is pm.ZeroSumNormal and free_shape is None:
            zero_sum = axes[-parameters.get("n_zerosum_axes", 1) :]
            if any(map(self.design.has_population, zero_sum)):  # `varying` defines the distribution of new levels
                sd = pt.as_tensor(parameters.get("sigma", 1.0), dtype="float64")
                return self.varying(name, axes, sd, zero_sum=zero_sum, internal=internal)
        if name in self.anchors:

            def draw_unanchored(is_new: np.ndarray) -> TensorVariable:
                return self.draw(f"{name}_new", distribution, axes, internal=True, free_shape=free_shape, **parameters)

            return self.report(name, self.anchors[name](axes, draw_unanchored), axes, internal=internal, quantity=True)
        rv = distribution(self._require_unused_name(name), dims=_convert_to_pymc_dims(axes) or None, **parameters)
        shape = free_shape or tuple(self.design.count_levels(dim) for dim in axes)
        joint_count = 0 if free_shape else getattr(rv.owner.op, "ndim_supp", 0)
        self.coordinates.add_block(rv, self._infer_free_shape(rv, shape) if joint_count else shape)
        kind = infer_default_kind(name, axes)
        self.variables[name] = Variable(rv, axes, kind, True, internal, joint_dims=axes[len(axes) - joint_count :])
        return rv

    def varying(
        self,
        name: str,
        dims: Dims,
        sd: TensorVariable,
        *,
        mean: TensorVariable | None = None,
        spread: TensorVariable | None = None,
        zero_sum: Dims = (),
        competes_with: TensorVariable | None = None,
        cuts: TruncationBounds | None = None,
        internal: bool = False,
    ) -> TensorVariable:
        """Add normal effects, one per level of `dims`: `mean + spread * Normal(0, sd)`.

        The sampler centres each effect as far as its data allow.

        Parameters
        ----------
        name : str
            The name of the variable.
        dims : str or sequence of str
            Its dims.
        sd : TensorVariable
            The population SD.
        mean : TensorVariable, optional
            The population mean. The default is 0.
        spread : TensorVariable, optional
            A multiplier of the SD. The default is 1.
        zero_sum : str or sequence of str, default ()
            The dims along which the normal part sums to zero. They must be the last of `dims`.
        competes_with : TensorVariable, optional
            What other terms add to the same ratings, in the units of the effect. It affects only sampling efficiency.
        cuts : TruncationBounds, optional
            The effects that their ratings bound on one side only. It affects only sampling efficiency.
        internal : bool, default False
            Whether to exclude the variable from tables and from the convergence check.

        Returns
        -------
        TensorVariable
            The effects, with an axis per dim.

        Examples
        --------
        >>> slope = graph.varying("fatigue", "rater", sd=graph.parameter("fatigue_sd", positive=True))
        """
        axes, zero_sum_dims = self.register_dims(dims), _normalize_dims(zero_sum)
        if self.population and any(map(self.design.has_population, zero_sum_dims)):
            # A new level deviates from the mean of the fitted levels, which deviates from the population mean.
            fitted_level_count = self.design.choices[f"levels of {name}"]
            sd = sd * np.sqrt(1 + 1 / fitted_level_count)
            zero_sum_dims = tuple(dim for dim in zero_sum_dims if not self.design.has_population(dim))
        elif zero_sum_dims:
            self.design.choose(f"levels of {name}", lambda: self.design.count_levels(zero_sum_dims[0]))

        is_direct = spread is None and (mean is None or not zero_sum_dims)
        rv_name, is_internal = (name, internal) if is_direct else (f"{name}_own", True)
        base = sum((part for part in (mean, competes_with) if part is not None), pt.constant(0.0))
        if rv_name in self.anchors:
            fitted_level_count = self.design.choices[f"levels of {name}"] if zero_sum_dims else None
            draw_unanchored = partial(
                self._draw_unanchored_effects, rv_name, axes, sd, mean if is_direct else None, fitted_level_count
            )
            value = self.anchors[rv_name](axes, draw_unanchored)
            rv = self.report(rv_name, value, axes, internal=is_internal, quantity=True)
        elif zero_sum_dims:
            shape = tuple(self.design.count_levels(dim) - (dim in zero_sum_dims) for dim in axes)
            options = {"sigma": sd, "n_zerosum_axes": len(zero_sum_dims), "free_shape": shape}
            rv = self.draw(rv_name, pm.ZeroSumNormal, axes, internal=is_internal, **options)
            if base.ndim == len(axes):
                for axis in range(-len(zero_sum_dims), 0):  # the transform is defined only for sums of zero
                    base = base - base.mean(axis, keepdims=True)
                base = self.model.rvs_to_transforms[rv].forward(base)
            else:
                base = 0.0
        else:
            centre = mean if is_direct and mean is not None else 0.0
            rv = self.draw(rv_name, pm.Normal, axes, internal=is_internal, mu=centre, sigma=sd)
        if rv_name not in self.anchors:
            self._whiten_effects(rv, sd, mean if is_direct else None, base, self.design.count_ratings(axes), cuts)
        if is_direct:
            return rv
        value = rv if spread is None else spread * rv
        return self.report(name, value if mean is None else mean + value, axes, internal=internal, quantity=True)

    def report(
        self,
        name: str,
        value: TensorVariable,
        dims: Dims = (),
        *,
        internal: bool = False,
        quantity: bool = False,
        detail: bool = False,
    ) -> TensorVariable:
        """Store a deterministic function of other variables with the draws.

        Parameters
        ----------
        name : str
            The name of the variable.
        value : TensorVariable
            The expression, with an axis per dim.
        dims : str or sequence of str, default ()
            Its dims. The default is a scalar.
        internal : bool, default False
            Whether to exclude the variable from tables and from the convergence check.
        quantity : bool, default False
            Whether predictions read the variable from the draws instead of recomputing it.
        detail : bool, default False
            Whether to treat the variable as high-dimensional whatever its dims, like one per cell or form. Its draws
            may then be thinned, and it is excluded from the convergence check.

        Returns
        -------
        TensorVariable
            The named variable.

        Examples
        --------
        >>> best = graph.report("best_score", graph.offers["score"].max(0), "construct")
        """
        axes = self.register_dims(dims)
        named = pm.Deterministic(self._require_unused_name(name), value, dims=_convert_to_pymc_dims(axes) or None)
        self.variables[name] = Variable(named, axes, infer_default_kind(name, axes), quantity, internal, detail)
        return named

    def declare_variable(self, name: str, **properties: Any) -> TensorVariable:
        """Set fields of the existing `Variable` `name`, such as `kind` or `prior`, and return its tensor."""
        self.variables[name] = replace(self.variables[name], **properties)
        return self.variables[name].value

    def declare_effect(self, name: str, on: str) -> None:
        """List the vector `name` in `fit.effects()`, with a term per entry, as effects on `on`."""
        if name not in self.variables or len(self.variables[name].dims) != 1:
            raise ModelError(f"declare_effect takes the name of a variable with one dim, and {name!r} is none.")
        self.design.choose(DECLARED_EFFECTS, dict[str, str])[name] = on

    @contextmanager
    def declare_cohort_variables(self) -> Iterator[None]:
        """Mark the variables that the `with` block adds as those of one cohort, which `anchors=` estimates again."""
        start = len(self.variables)
        yield
        for name in list(self.variables)[start:]:
            self.declare_variable(name, is_anchorable=False)

    def register_dims(self, dims: Dims) -> tuple[str, ...]:
        """Add any missing `dims` to the PyMC model's coordinates, and return them as a tuple."""
        axes = _normalize_dims(dims)
        for dim in axes:
            if dim == "rating" and OBSERVATION not in self.model.coords:
                self.model.add_coord(OBSERVATION, length=len(self.design))
            elif dim != "rating" and dim not in self.model.coords:
                self.model.add_coord(dim, self.design.get_levels(dim))
        return axes

    def build_lookup(self, term: Term) -> Lookup:
        """Build the flattened table of `term` with each rating's row index."""
        extra = [term.value.shape[axis] for axis in range(-EXTRA_AXES.get(term.role, 0), 0)]
        table = term.value.reshape((-1, *extra)) if extra else term.value.ravel()
        per_group = set(term.axes) <= {"rater", "item", "scale"}
        return Lookup(table, self.design.count_levels(*term.axes), self.design.compute_index(*term.axes), per_group)

    def replace_terms(self, terms: Iterable[Term]) -> "Graph":
        """Return a view of the graph in which the response reads `terms`. It shares all variables."""
        view = copy(self)
        view.terms = LinearPredictor(terms)
        return view

    def _whiten_effects(
        self,
        rv: TensorVariable,
        sd: TensorVariable,
        mean: TensorVariable | None,
        base: Any,
        counts: np.ndarray,
        cuts: TruncationBounds | None = None,
    ) -> None:
        if cuts is None:
            deviation = self.coordinates.whiten_effects(rv, sd, base, counts).deviation
        else:
            deviation = self.coordinates.whiten_truncated_effects(rv, sd, base, counts, cuts)
        self.coordinates.set_unconstrained_value(rv, deviation if mean is None else mean + deviation)

    def _draw_unanchored_effects(
        self,
        name: str,
        axes: tuple[str, ...],
        sd: TensorVariable,
        mean: TensorVariable | None,
        fitted_level_count: int | None,
        is_new: np.ndarray,
    ) -> TensorVariable:
        """Draw the levels that `is_new` marks from their population, with no constraint.

        If the effects summed to zero over `fitted_level_count` earlier levels, the new ones share that panel's
        deviation from the population mean.
        """
        if fitted_level_count:
            panel_sd = self.data(f"{name}_panel_sd", np.array(fitted_level_count**-0.5))
            mean = sd * panel_sd * self.draw(f"{name}_panel", pm.Normal, internal=True)
        rv = self.draw(f"{name}_new", pm.Normal, axes, internal=True, mu=0.0 if mean is None else mean, sigma=sd)
        self._whiten_effects(rv, sd, mean, 0.0 if mean is None else mean, self.design.count_ratings(axes) * is_new)
        return rv

    def _infer_free_shape(self, rv: TensorVariable, shape: tuple[int, ...]) -> tuple[int, ...]:
        if rv.ndim != len(shape):
            raise ModelError(f"{rv.name!r} has {rv.ndim} axes, but {len(shape)} dims. Name a dim for each axis.")
        if (transform := self.model.rvs_to_transforms[rv]) is None:
            return shape
        with np.errstate(all="ignore"):
            return transform.forward(pt.ones(shape), *rv.owner.inputs).eval(mode=AS_BUILT).shape

    def _require_unused_name(self, name: str) -> str:
        if name in self.variables:
            raise ModelError(f"Two components both define {name!r}.")
        self._reject_facet_name(name)
        return name

    def _reject_facet_name(self, name: str) -> None:
        if name in self.design.further_facets:
            raise ModelError(f"The model uses the name {name!r} itself, so a facet cannot. {RENAMING_ADVICE}")


def _normalize_dims(dims: Dims) -> tuple[str, ...]:
    return (dims,) if isinstance(dims, str) else tuple(dims)


def _convert_to_pymc_dims(axes: tuple[str, ...]) -> tuple[str, ...]:
    """Rename the dim "rating", because PyMC allows no dim with the name of the observed variable."""
    return tuple(OBSERVATION if dim == "rating" else dim for dim in axes)
