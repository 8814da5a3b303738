"""The terms slot: random effects of any facets, and fixed effects of any columns."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.batch import add_panel_offset
from ccttools.components.common.effects import Effects
from ccttools.data.cells import ensure_list
from ccttools.design.crossings import SEPARATOR, join_facets
from ccttools.design.design import Design
from ccttools.design.formula import Factor, encode_factor, parse_formula
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Role, Term
from ccttools.utils.errors import ModelError, require_choice

TERM_ROLES = ("location", "precision", "stretch")


class RandomEffect(Component):
    """A normal effect for each level of a facet, or for each observed combination of several, with an estimated SD.

    The variable is named after the facets: `task_shift`, `rater_task_shift`, `task_precision`, `task_stretch` or
    `rater_minutes_slope`. A positive shift gives lower ratings, like `rater_shift`. Effects of one facet other than the
    subject sum to zero. New levels are drawn from the population.

    Parameters
    ----------
    facets : str or sequence of str
        "subject", "item", "rater", "occasion" or names from `facets=` of the ratings.
    slope : str, optional
        A numeric column. The effect is then a slope per SD of that column, which is centred, and a positive value gives
        higher ratings. The slopes have mean 0, so add a `FixedEffect` of the column for their mean.
    on : {"location", "precision", "stretch"}, default "location"
        The role of the `Term`. A precision or stretch is the exponential of the effect.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is the SD, such as
        `task_shift_sd`.

    Examples
    --------
    >>> terms = [cct.RandomEffect("task"), cct.RandomEffect(["rater", "task"]), cct.RandomEffect("task", on="stretch")]
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift()], terms=terms)
    """

    facets: Sequence[str]
    slope: str | None = None
    on: Role = "location"

    def __post_init__(self) -> None:
        names = ensure_list(self.facets)
        if not names or not all(isinstance(name, str) and SEPARATOR not in name for name in names):
            raise ModelError(f"RandomEffect takes a facet or a list such as ['rater', 'task'], not {self.facets!r}.")
        if len(set(names)) < len(names):
            raise ModelError(f"RandomEffect names a facet twice in {names!r}.")
        if not isinstance(self.slope, str | None) or self.slope == "":
            raise ModelError(f"slope= is the name of one numeric column, not {self.slope!r}.")
        require_choice("on", self.on, TERM_ROLES)
        object.__setattr__(self, "facets", tuple(join_facets(names).split(SEPARATOR)))
        super().__post_init__()

    @property
    def dim(self) -> str:
        """The dim of the effects: the facet, or a crossing such as "rater:task"."""
        return join_facets(self.facets)

    @property
    def name(self) -> str:
        """The name of the variable that holds the effects."""
        role: list[str] = [] if self.on == "location" else [self.on]
        suffix = [self.slope.replace("/", "_"), *role, "slope"] if self.slope else role or ["shift"]
        return "_".join([*self.facets, *suffix])

    @property
    def title(self) -> str:
        """The effect in words, such as "rater by task effects"."""
        return f"{' by '.join(self.facets)} effects"

    @property
    def is_shift(self) -> bool:
        """Whether the effect is a location without a slope."""
        return self.on == "location" and self.slope is None

    @property
    def _sums_to_zero(self) -> bool:
        # New subjects are scored from the population alone, which a constraint over the fitted ones would distort.
        return len(self.facets) == 1 and self.dim != "subject"

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        return {f"{self.name}_sd": Prior("HalfNormal", sigma=1 if self.on == "location" else 0.5)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        variable = f"{self.name}[{', '.join(self.facets)}]"
        if self.slope:
            target = "location" if self.on == "location" else f"log {self.on}"
            use = f"times standardized {self.slope}, added to the {target}"
        elif self.on == "location":
            use = "subtracted from the location"
        else:
            variable, use = f"log {variable}", f"multiplies the {self.on}"
        return [f"{variable} ~ Normal(0, {self.name}_sd), {use}" + "; sums to zero" * self._sums_to_zero]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        design.require_facets(self.facets)
        if constant := [name for name in self.facets if design.count_levels(name) < 2]:
            return f"{constant[0]!r} has one level"
        if Capability.LOADINGS in traits and "occasion" in self.facets and not design.select_averaged_dims(self.facets):
            return "change= describes occasions; an effect by occasion must also be by rater or by a further facet"
        if not design.has_repeats(self.dim):
            return f"each level of {self.dim!r} has one rating, so its effect is not identifiable apart from noise"
        if self.on == "stretch" and design.scales[-1] < 3 and Capability.CONTINUOUS not in traits:
            return "a stretch needs three categories"
        if not self.is_shift:
            return None
        rivals: dict[str, tuple[list[str], bool]] = {
            "the score": (["subject"], Capability.LOADINGS in traits),
            "the item's level": (["item"], Capability.LOCATION in traits),
            "the rater shift": (["rater"], Capability.SHIFT in traits),
            "the halo": (["form"], Capability.HALO in traits),
        }
        for rival, (dims, is_in_model) in rivals.items():
            if is_in_model and design.is_confounded([self.dim], dims):
                return f"{self.dim!r} is confounded with {rival}"
        return None

    def build(self, graph: Graph) -> Term:
        name, dim = self.name, self.dim
        sd, zero_sum = graph.parameter(f"{name}_sd", positive=True), dim if self._sums_to_zero else ()
        source = "raters" if dim == "rater" else dim
        if self.slope:
            slope = graph.per_rating(graph.varying(name, dim, sd, zero_sum=zero_sum), dim)
            return _build_rating_term(self.on, slope * self._build_standardized_column(graph, self.slope), source)
        if self.on != "location":
            log_value = graph.varying(f"log_{name}", dim, sd, zero_sum=zero_sum, internal=True)
            return Term(self.on, graph.report(name, pt.exp(log_value), dim), dim)
        shift = graph.varying(name, dim, sd, zero_sum=zero_sum)
        if self._sums_to_zero and graph.design.has_population(dim):
            shift = add_panel_offset(graph, name, sd)
        return Term("location", -shift, dim, source)

    def _build_standardized_column(self, graph: Graph, column: str) -> TensorVariable:
        encoding = encode_factor(Factor(column, coded=False), "rating", graph.design)
        if encoding.names != [column]:
            raise ModelError(f"slope= takes a numeric column, but {column!r} holds groups. Name it in facets= instead.")
        return graph.data(f"{self.name}_covariate", encoding.matrix[:, 0])


class FacetShifts(Component):
    """A `RandomEffect` for each further facet, for a preset that is built before its ratings are known."""

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {"facet_shift_sd": Prior("HalfNormal", sigma=1)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return ["for each further facet that varies within an item:", "shift[level] ~ Normal(0, facet_shift_sd)"]

    def select_components(self, design: Design) -> list[Component]:
        # The items' levels absorb the effect of a facet that is constant within each item.
        effects = [RandomEffect(name) for name in design.further_facets if not design.is_nested(["item"], [name])]
        prior = self.priors.get("facet_shift_sd")
        return [effect if prior is None else effect.replace_priors({f"{effect.name}_sd": prior}) for effect in effects]


class FixedEffect(Component):
    """The effects of columns that may differ for each rating. A positive effect on the location gives higher ratings.

    `fit.effects()` lists them. Scores and points refer to the mean of each numeric column and to the average group, so
    they exclude these effects. For differences between subjects that belong in the scores, use `Factors(effects=)`.

    Parameters
    ----------
    formula : str
        A formula of covariates and further facets, such as "language + minutes". A model has one formula per role.
    on : {"location", "precision", "stretch"}, default "location"
        The role of the `Term`. A precision or stretch is the exponential of the effects.
    priors : dict, optional
        Maps a parameter name to a `Prior`. Keyword-only. The parameter is `location_effect`, `log_precision_effect` or
        `log_stretch_effect`, and applies to standardized columns.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), terms=[cct.FixedEffect("language + minutes")])
    """

    formula: str
    on: Role = "location"

    def __post_init__(self) -> None:
        parse_formula(self.formula)
        require_choice("on", self.on, TERM_ROLES)
        super().__post_init__()

    @property
    def _effects(self) -> Effects:
        return Effects(self.on if self.on == "location" else f"log_{self.on}", "rating", self.formula)

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        return self._effects.build_priors(sigma=2 if self.on == "location" else 0.5)

    def describe(self, traits: frozenset[str]) -> list[str]:
        return self._effects.describe()

    def build(self, graph: Graph) -> Term:
        predictor = self._effects.build_mean(graph)
        assert predictor is not None
        return _build_rating_term(self.on, predictor, "covariates")


def _build_rating_term(role: Role, predictor: TensorVariable, source: str) -> Term:
    return Term(role, predictor if role == "location" else pt.exp(predictor), "rating", source)
