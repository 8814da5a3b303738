"""The response slot, which maps the terms of the other slots to the distribution of a rating."""

from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph
from pytensor.tensor import TensorVariable

from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component, is_user_code
from ccttools.graph.graph import OBSERVATION, Graph
from ccttools.graph.marginalization import (
    get_latent_block,
    sum_log_likelihood,
)
from ccttools.graph.terms import EXTRA_AXES, Term
from ccttools.likelihood.cumulative import build_category_probabilities
from ccttools.likelihood.predictor import Lookup, Predictor
from ccttools.likelihood.summed import draw_class
from ccttools.utils.errors import ModelError, require_choice

OBSERVED = "rating"
# Keys of `Design.choices`: a subclass redefines the distribution of a rating; the fast likelihood is not used;
# `forecast` does not give the probabilities of the likelihood.
USER_DISTRIBUTION, PYMC_LIKELIHOOD, FORECAST_DIFFERS = "own distribution", "plain likelihood", "forecast differs"
DISTRIBUTION_METHODS = ("parameters", "log_probability", "random", "compute_answer_probabilities")
ORDINAL_ROLES = ("thresholds", "location", "stretch", "precision")
PRESETS_BY_SCALE_KIND = {
    "ordinal": "cct.fit() or cct.ltrm(), or read them with scale='continuous'",
    "nominal": "cct.dawid_skene() or cct.gcm()",
    "continuous": "cct.fit() or cct.crm()",
    "slider": "cct.fit() or cct.crm()",
}


class Response(Component):
    """Base class for the response slot, which defines the distribution of a rating.

    A response for ordered categories defines `log_probability`, or `random` as a PyMC distribution, or both.
    Predictions, points, checks and simulations follow from them, and the latent class of a mixture is marginalized
    for it. To vary a built-in response, subclass `Ordinal`, `PartialCredit`, `Continuous`, `Nominal` or `Condorcet`.

    Parameters
    ----------
    priors : mapping of str to Prior or float, optional
        Replacements for default priors, by name. A number fixes the parameter. Keyword only.

    Attributes
    ----------
    family : str
        Class attribute: the name that must be in the `suits` of the other components, by default "ordinal".
    kinds : tuple of str
        Class attribute: the kinds of scale that the response describes.
    roles : tuple of str
        Class attribute: the roles of the terms that it accepts.
    equation : tuple of str
        Class attribute: the first lines of the printed model.
    requires_thresholds : bool
        Class attribute: whether the thresholds slot must be filled.

    Examples
    --------
    >>> class Binomial(cct.Response):
    ...     def random(self, parameters):
    ...         return pm.Binomial.dist(parameters.shape[-1], logit_p=-parameters.mean(-1))
    >>> model = cct.Model(cct.Independent(), cct.FixedThresholds(), response=Binomial())
    """

    family: ClassVar[str] = "ordinal"
    kinds: ClassVar[tuple[str, ...]] = ("ordinal",)
    roles: ClassVar[tuple[str, ...]] = ORDINAL_ROLES
    equation: ClassVar[tuple[str, ...]] = (
        "rating ~ response((rater_scale * threshold + rater_shift - truth) * rater_competence / difficulty)",
        "(a multiplier that no component gives is 1, a shift 0)",
    )
    requires_thresholds: ClassVar[bool] = False
    is_identified_by_anchors: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """The name of the model class, for the description of methods."""
        return f"rater model with the response {type(self).__name__}"

    @property
    def noise_variance(self) -> float | None:
        """The variance of the latent noise before precision terms apply, or None to derive it from `cumulative`."""
        return None if self.family == "ordinal" else 1.0

    def parameters(self, graph: Graph, by_class: bool = False) -> TensorVariable:
        """Build the parameters of each rating's distribution.

        Parameters
        ----------
        graph : Graph
            The graph, with the terms of all components.
        by_class : bool, default False
            In a mixture, whether to condition on each latent class instead of on a drawn one.

        Returns
        -------
        TensorVariable
            A row per rating. With `by_class`, it may have the class as an additional first axis. The default has
            a column per cut, `(stretch * thresholds - location) * precision`, which is 1e100 if the item lacks the cut.
        """
        if not by_class:
            return build_predictor(graph).build_standardized_cuts()
        rest, truth = separate_culture_truths(graph)
        return build_predictor(rest).build_standardized_cuts(-truth[:, :, None])

    def log_probability(self, value: TensorVariable, parameters: TensorVariable) -> TensorVariable:
        """Build the log-probability of each rating.

        Parameters
        ----------
        value : TensorVariable
            The ratings, coded like `Ratings.codes["category"]`.
        parameters : TensorVariable
            The result of `parameters`.

        Returns
        -------
        TensorVariable
            A value per row of `parameters`. The default is PyMC's log-probability of `random`.
        """
        return pm.logp(self.random(parameters), value)

    def random(self, parameters: TensorVariable) -> TensorVariable:
        """Build a random draw of each rating.

        Parameters
        ----------
        parameters : TensorVariable
            The result of `parameters`.

        Returns
        -------
        TensorVariable
            A rating per row of `parameters`, coded like `Ratings.codes["category"]`.
        """
        raise ModelError(f"{type(self).__name__} must define log_probability() or random().")

    def cumulative(self, graph: Graph, shift: np.ndarray | None = None) -> TensorVariable:
        """Build the cumulative probabilities P(x <= c).

        Parameters
        ----------
        graph : Graph
            The graph, with the terms of all components.
        shift : ndarray, optional
            An offset that is added to the thresholds.

        Returns
        -------
        TensorVariable
            A row per rating and a column per cut. The default evaluates `log_probability` at every category.
        """
        if shift is None:
            return self._enumerate_probabilities(graph.design, self.parameters(graph)).cumsum(-1)[:, :-1]
        # Each entry of the first axis of `shift` is one offset, or a column with an offset per rating.
        offset, shape = pt.dvector(), (shift.shape[0], len(graph.design))
        parameters = self.parameters(graph.replace_terms([*graph.terms, Term("location", -offset, "rating")]))
        offsets = pt.broadcast_to(pt.as_tensor(shift, dtype="float64").reshape((shape[0], -1)), shape)
        batch = vectorize_graph(parameters, {offset: offsets})
        return self._enumerate_probabilities(graph.design, batch).cumsum(-1)[..., :-1]

    def _enumerate_probabilities(self, design: Design, parameters: TensorVariable) -> TensorVariable:
        """Return probabilities by rating and category from `log_probability`, normalized over the item's categories.

        Any leading axis of `parameters` is flattened for `log_probability`, and restored in the result.
        """
        rows = parameters.reshape((-1, parameters.shape[-1])) if parameters.ndim == 3 else parameters
        categories = np.arange(design.scales[-1])
        columns = [self.log_probability(pt.full(rows.shape[:1], c), rows) for c in categories]
        table = pt.stack([column.reshape(parameters.shape[:-1], ndim=parameters.ndim - 1) for column in columns], -1)
        exists = categories < design.n_categories[design.compute_index("item"), None]
        return pt.special.softmax(pt.where(exists, table, -np.inf), axis=-1)

    def build_conditional_cumulative(self, graph: Graph, others: np.ndarray) -> TensorVariable:
        """Build `cumulative` conditional on `others`, the category counts of the other raters of each row's cell."""
        return self.cumulative(graph)

    def assemble_terms(self, graph: Graph) -> None:
        """Add the response's own variables and terms to `graph`, and validate those of the other components.

        Parameters
        ----------
        graph : Graph
            The graph, with the terms of all other components in `graph.terms`.
        """

    def add_observed_variable(self, graph: Graph) -> None:
        """Add the observed variable of a model without a mixture."""
        observed = self.get_observed_ratings(graph)
        pm.CustomDist(
            OBSERVED,
            self.parameters(graph),
            logp=self.log_probability,
            **({"dist": lambda parameters, size: self.random(parameters)} if self.can_draw(graph) else {}),
            signature="(n,p)->(n)",
            dtype="float64" if self.family == "continuous" else "int64",
            observed=observed,
            dims=OBSERVATION,
        )

    def is_overridden(self, *methods: str) -> bool:
        """Return whether a user-defined subclass overrides any of `methods`."""
        return any(is_user_code(getattr(self, name)) for name in methods if hasattr(self, name))

    def can_draw(self, graph: Graph) -> bool:
        """Return whether `random` draws from the distribution that `log_probability` defines."""
        is_user_defined = graph.design.choices.get(USER_DISTRIBUTION) and self.is_overridden("log_probability")
        return not is_user_defined or self.is_overridden("random")

    def require_valid_forecast(self, design: Design) -> None:
        """Raise a ModelError if `design.choices` record that `forecast` differs from the likelihood."""
        if design.choices.get(FORECAST_DIFFERS):
            raise ModelError(
                f"Predictions and predictive checks would ignore the likelihood of {type(self).__name__}, because "
                "its cumulative() or forecast() gives other probabilities."
            )

    def forecast(self, graph: Graph) -> TensorVariable:
        """Build each rating's predictive distribution for the checks, conditional on one draw of any latent classes.

        Parameters
        ----------
        graph : Graph
            The graph, with the terms of all components.

        Returns
        -------
        TensorVariable
            A row per rating. The default is `cumulative(graph)`.
        """
        return self.cumulative(graph)

    def get_observed_ratings(self, graph: Graph) -> TensorVariable:
        """Return the observed ratings as data of `graph`."""
        assert graph.design.category is not None
        return graph.data("category", graph.design.category)

    def build_simulated_ratings(self, graph: Graph) -> TensorVariable:
        """Build a random draw of the ratings, coded like `Ratings.codes["category"]`."""
        if self.can_draw(graph):
            return self.random(self.parameters(graph))
        if self.family != "ordinal":
            raise ModelError(f"{type(self).__name__} defines log_probability(), so it needs its own random() to draw.")
        return draw_class(self._enumerate_probabilities(graph.design, self.parameters(graph)))

    def build_pointwise_log_likelihood(self, graph: Graph) -> TensorVariable:
        """Build each rating's log-probability; in a mixture, conditional on each class."""
        return self.log_probability(self.get_observed_ratings(graph), self.parameters(graph, graph.latent is not None))

    def get_independent_unit(self, traits: frozenset[str]) -> str:
        """Return the unit that is conditionally independent given the parameters."""
        return "rater" if Capability.CULTURES in traits else "item" if Capability.CLASSES in traits else "rating"

    def find_incompatibility(self, component: Component) -> str | None:
        """Return the reason why `component` is incompatible with this response, or None if it is compatible."""
        if component is self or self.family in component.suits:
            return None
        return f"{type(component).__name__} has no meaning with a {type(self).__name__} response"

    def read_scale(self, ratings: Ratings, design: Design) -> None:
        """Reject `ratings` whose kind is not in `kinds`, and record the scale's properties in `design.choices`."""
        if ratings.kind not in self.kinds:
            raise ModelError(
                f"These ratings are {ratings.kind}, and the model's response is {type(self).__name__}. "
                f"Use {PRESETS_BY_SCALE_KIND[ratings.kind]}."
            )
        if self.is_overridden(*DISTRIBUTION_METHODS):
            design.choices[USER_DISTRIBUTION] = True
            # An inherited fast path may differ only where no test point lies, such as far in the tails.
            if not self.is_overridden("build_fused_log_likelihood"):
                design.choices[PYMC_LIKELIHOOD] = True

    def build(self, graph: Graph) -> None:
        for term in graph.terms:
            require_choice("A term's role", term.role, self.roles)
            if term.value.ndim != len(term.axes) + EXTRA_AXES.get(term.role, 0):
                raise ModelError(f"A {term.role} term over {term.axes} has {term.value.ndim} dimensions.")
        self.assemble_terms(graph)

    def build_conditional_log_likelihood(self, graph: Graph) -> TensorVariable:
        """Build the log-likelihood of each rating, conditional on the other ratings."""
        return graph.likelihoods[OBSERVED].build_pointwise()

    def build_fused_log_likelihood(self, graph: Graph) -> TensorVariable:
        """Build the total log-likelihood. A subclass may override this with a faster equivalent.

        Parameters
        ----------
        graph : Graph
            The graph of the fitted ratings.

        Returns
        -------
        TensorVariable
            A scalar that equals the sum of the observed variable's log-probabilities.
        """
        return sum_log_likelihood(graph, self.build_pointwise_log_likelihood(graph))

    def build_forecast_probability(self, graph: Graph) -> TensorVariable:
        """Build the probability of each observed rating according to `forecast`."""
        cumulative, category = self.forecast(graph)[:, : graph.design.scales[-1] - 1], self.get_observed_ratings(graph)
        return build_category_probabilities(cumulative)[pt.arange(category.shape[0]), category]


def build_lookups(graph: Graph, role: str) -> list[Lookup]:
    return [graph.build_lookup(term) for term in graph.terms.select_role(role)]


def build_predictor(graph: Graph) -> Predictor:
    """Arrange the terms of `graph` for a likelihood of ordered categories."""
    design = graph.design
    thresholds, *others = (build_lookups(graph, role) for role in ORDINAL_ROLES)
    if not thresholds:
        raise ModelError("The response reads thresholds, so it needs a component in the thresholds slot.")
    if len(thresholds) > 1:
        raise ModelError("Only the thresholds slot may give thresholds.")
    cut_counts = design.n_categories[design.compute_index("item")] - 1
    return Predictor(thresholds[0], cut_counts, int(design.scales[-1]) - 1, *others)


def separate_culture_truths(graph: Graph) -> tuple[Graph, TensorVariable]:
    """Return, for a mixture of cultures, a view of `graph` without their term, and that term by culture and rating."""
    return graph.replace_terms(term for term in graph.terms if not term.is_by_culture), gather_per_culture(graph)


def gather_per_culture(graph: Graph) -> TensorVariable:
    """Return the latent block's truths by culture and rating; for classes, the probability of the observed answer."""
    design, block = graph.design, get_latent_block(graph)
    table, index, width = block.truths, design.compute_index(*block.truth_dims), design.count_levels(*block.truth_dims)
    assert table is not None
    if table.ndim == 3:
        class_count = design.count_levels("true_class")
        index, width = index * class_count + design.category, width * class_count
    flat_indices = np.arange(design.count_levels("culture"))[:, None] * width + index
    return table.ravel()[graph.data("culture_place", flat_indices.ravel())].reshape((table.shape[0], -1))
