"""The raters slot: effects that make one rater's ratings differ from another's."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import ClassVar

import pytensor.tensor as pt

from ccttools.components.common import multipliers
from ccttools.components.common.batch import add_panel_offset
from ccttools.components.common.effects import Effects
from ccttools.components.common.threshold_offsets import build_rater_item_threshold_offset, build_rater_threshold_offset
from ccttools.components.thresholds import has_threshold_location
from ccttools.data.cells import ensure_list
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import MIN_RATER_ITEM_DENSITY, Component, RaterEffect, check_by_item_identifiability
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Role, Term
from ccttools.utils.errors import require_choice


class Shift(RaterEffect):
    """A severity for each rater. A positive `rater_shift` gives lower ratings.

    Shifts sum to zero, unless no other component sets the level of the ratings; then `shift_mean` is estimated.

    Parameters
    ----------
    effects : str, optional
        Formula of rater covariates for the mean shift.
    spread : str, optional
        Formula of rater covariates for the log SD of the shifts.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The main parameter is
        `shift_sd`; the printed model lists the others.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift(effects="role")])
    """

    effects: str | None = None
    spread: str | None = None

    @property
    def _effects(self) -> Effects:
        return Effects("rater_shift", "rater", self.effects, self.spread)

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        priors = {"shift_sd": Prior("HalfNormal", sigma=1), "shift_mean": Prior("Normal", mu=0, sigma=2)}
        return priors | self._effects.build_priors(sigma=1)

    def traits(self) -> set[str]:
        return {Capability.SHIFT}

    def find_unused_priors(self, traits: frozenset[str]) -> set[str]:
        return {"shift_mean"} if self._sums_to_zero(traits) else set()

    def describe(self, traits: frozenset[str]) -> list[str]:
        if self._sums_to_zero(traits):
            return ["rater_shift[rater] ~ Normal(0, shift_sd); shifts sum to zero", *self._effects.describe()]
        return ["rater_shift[rater] ~ Normal(shift_mean, shift_sd)", *self._effects.describe()]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if reason := super().obstacle(design, traits):
            return reason
        if not design.has_repeats("rater"):
            return "each rater gives one rating, so a shift cannot be told from noise"
        if design.count_levels("form") == design.count_levels("rater") and design.count_levels("subject") > 1:
            if design.count_levels("form") == design.count_levels("subject"):
                return "each subject has a rater of their own, so a shift cannot be told from the score"
            if Capability.HALO in traits:
                return "each rater sees one subject, so a shift cannot be told from a halo"
        return None

    def build(self, graph: Graph) -> Term:
        sums_to_zero = self._sums_to_zero(graph.traits)
        mean, sd_multiplier = (
            self._effects.build_mean(graph, centred=sums_to_zero),
            self._effects.build_sd_multiplier(graph),
        )
        if not sums_to_zero:
            level = graph.parameter("shift_mean")
            mean = level if mean is None else level + mean
        sd = graph.parameter("shift_sd", positive=True)
        shift = graph.varying(
            "rater_shift",
            "rater",
            sd,
            mean=mean,
            spread=sd_multiplier,
            zero_sum="rater" if sums_to_zero else (),
            competes_with=build_rater_threshold_offset(graph) if Capability.STRETCH in graph.traits else None,
        )
        return Term("location", -(add_panel_offset(graph, "rater_shift", sd) if sums_to_zero else shift), "rater")

    def _sums_to_zero(self, traits: frozenset[str]) -> bool:
        return Capability.LOCATION in traits or has_threshold_location(traits)


class OptionalShift(Shift):
    """A `Shift` if the ratings name several raters, for a preset that is built before its ratings are known."""

    def describe(self, traits: frozenset[str]) -> list[str]:
        return ["if the ratings name several raters:", *super().describe(traits)]

    def select_components(self, design: Design) -> list[Component]:
        is_needed = design.count_levels("rater") > 1 or self.effects or self.spread
        return [Shift(self.effects, self.spread, priors=self.priors)] if is_needed else []


class RaterMultiplier(RaterEffect):
    effects: str | None = None
    spread: str | None = None
    family: str = "lognormal"
    by_item: bool = False  # each rater also has a partly pooled multiplier for each item
    effect_name: ClassVar[str]
    role: ClassVar[Role]

    def __post_init__(self) -> None:
        require_choice("family", self.family, multipliers.FAMILIES)
        super().__post_init__()

    @property
    def _effects(self) -> Effects:
        return Effects(f"rater_{self.effect_name}", "rater", self.effects, self.spread)

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        names = [f"{self.effect_name}_sd", *[f"item_{self.effect_name}_sd"] * self.by_item]
        return dict.fromkeys(names, Prior("HalfNormal", sigma=0.5)) | self._effects.build_priors(sigma=0.5)

    def traits(self) -> set[str]:
        return {Capability(self.role)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        by_rater = multipliers.describe_multiplier(
            f"rater_{self.effect_name}", "rater", self.family, f"{self.effect_name}_sd"
        )
        by_item = multipliers.describe_multiplier(
            f"item_{self.effect_name}", "rater, item", "lognormal", f"item_{self.effect_name}_sd"
        )
        return [by_rater, *[f"{by_item} both ways"] * self.by_item, *self._effects.describe()]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        sparsity_reason = None if design.has_repeats("rater") else "each rater gives one rating"
        return (
            super().obstacle(design, traits)
            or sparsity_reason
            or (check_by_item_identifiability(design) if self.by_item else None)
        )

    def build(self, graph: Graph) -> Term:
        mean, sd_multiplier = self._effects.build_mean(graph, centred=True), self._effects.build_sd_multiplier(graph)
        sd = graph.parameter(f"{self.effect_name}_sd", positive=True)
        value = multipliers.build_multiplier(
            graph, f"rater_{self.effect_name}", ("rater",), self.family, sd, mean, sd_multiplier
        )
        if not self.by_item:
            return Term(self.role, value, "rater")
        name, dims = f"item_{self.effect_name}", ("rater", "item")
        sd = graph.parameter(f"{name}_sd", positive=True)
        log_value = graph.varying(f"log_{name}", dims, sd, zero_sum=dims, internal=True)
        return Term(self.role, value[:, None] * graph.report(name, pt.exp(log_value), dims), dims)


class Scale(RaterMultiplier):
    """A multiplier of the thresholds for each rater. A `rater_scale` above 1 favours the middle categories.

    Parameters
    ----------
    effects : str, optional
        Formula of rater covariates for the log of the mean multiplier.
    spread : str, optional
        Formula of rater covariates for the log SD.
    family : {"lognormal", "gamma"}, default "lognormal"
        The distribution of the multipliers: log-normal with geometric mean 1, or Gamma with mean 1.
    by_item : bool, default False
        Whether each rater also has a partly pooled multiplier for each item.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The main parameter is
        `scale_sd`; the printed model lists the others.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift(), cct.Scale()])
    """

    effect_name: ClassVar[str] = "scale"
    role: ClassVar[Role] = "stretch"

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        binary = design.scales[-1] < 3 and Capability.CONTINUOUS not in traits
        return super().obstacle(design, traits) or ("it needs three categories" if binary else None)


class Competence(RaterMultiplier):
    """A multiplier of the precision for each rater. A `rater_competence` above 1 means less noise.

    Parameters
    ----------
    effects : str, optional
        Formula of rater covariates for the log of the mean multiplier.
    spread : str, optional
        Formula of rater covariates for the log SD.
    family : {"lognormal", "gamma"}, default "lognormal"
        The distribution of the multipliers: log-normal with geometric mean 1, or Gamma with mean 1.
    by_item : bool, default False
        Whether each rater also has a partly pooled multiplier for each item.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The main parameter is
        `competence_sd`; the printed model lists the others.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift(), cct.Competence()])
    """

    effect_name: ClassVar[str] = "competence"
    role: ClassVar[Role] = "precision"


class ItemBias(RaterEffect):
    """A deviation from the rater's shift for each item. A positive `item_bias` gives lower ratings.

    The biases sum to zero over raters and over items.

    Parameters
    ----------
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter is
        `item_bias_sd`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift(), cct.ItemBias()])
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {"item_bias_sd": Prior("HalfNormal", sigma=1)}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return ["item_bias[rater, item] ~ Normal(0, item_bias_sd), added to the shift; sums to zero both ways"]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        return super().obstacle(design, traits) or check_by_item_identifiability(design)

    def build(self, graph: Graph) -> Term:
        dims = ("rater", "item")
        sd, offset = graph.parameter("item_bias_sd", positive=True), build_rater_item_threshold_offset(graph)
        bias = graph.varying("item_bias", dims, sd, zero_sum=dims, competes_with=offset)
        return Term("location", -bias, dims)


class GroupBias(RaterEffect):
    """A deviation from the rater's shift for each item and group of subjects. A positive bias gives lower ratings.

    The biases sum to zero over raters, so a group difference on which all raters agree stays in the truth.

    Parameters
    ----------
    columns : str or sequence of str
        Columns that each group the subjects.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameter for the kth
        column is `group_bias_k_sd`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift(), cct.GroupBias("system")])
    """

    columns: Sequence[str]
    is_identified_by_anchors: ClassVar[bool] = False  # the groups belong to one cohort

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(ensure_list(self.columns)))
        super().__post_init__()

    @property
    def _columns_by_variable(self) -> dict[str, str]:
        return {f"group_bias_{k}": column for k, column in enumerate(self.columns, start=1)}

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        return {f"{name}_sd": Prior("HalfNormal", sigma=1) for name in self._columns_by_variable}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            f"{name}[{column}, item, rater] ~ Normal(0, {name}_sd), added to the shift; sums to zero over raters"
            for name, column in self._columns_by_variable.items()
        ]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if reason := super().obstacle(design, traits) or (None if self.columns else "it names no column"):
            return reason
        for column in self.columns:
            dims = (design.choose_grouping_dim(column), "item", "rater")
            if design.count_levels(dims[0]) < 2 or not design.has_repeats(*dims):
                return f"{column!r} must give several groups, in which a rater sees several subjects"
            if design.count_combinations(*dims) < MIN_RATER_ITEM_DENSITY * design.count_levels(*dims):
                return f"most raters never see most groups in {column!r}"
        return None

    def build(self, graph: Graph) -> Term:
        parts = []
        for name, column in self._columns_by_variable.items():
            dims = (graph.design.choose_grouping_dim(column), "item", "rater")
            with graph.declare_cohort_variables():
                bias = graph.varying(name, dims, graph.parameter(f"{name}_sd", positive=True), zero_sum="rater")
            parts.append(graph.per_rating(bias, dims))
        return Term("location", -reduce(add, parts), "rating")
