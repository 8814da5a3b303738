"""The thresholds slot: the boundaries between adjacent categories on the latent scale."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from ccttools.components.common.gaps import draw_signed_gaps, select_gap_link
from ccttools.components.common.threshold_offsets import compute_threshold_weights
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Thresholds, check_by_item_identifiability
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.likelihood.links import LINKS
from ccttools.utils.errors import ModelError

GAP_PRIOR = Prior("LogNormal", mu=0.5, sigma=1)
LOCATION_PRIOR = Prior("Normal", mu=0, sigma=4)
# Independent gaps would fix the length of a long scale, and far too high. So its gaps share an estimated unit,
# whose median makes the scale as long as TYPICAL_GAP_COUNT gaps of GAP_PRIOR.
GAPS_SHARE_UNIT = "gaps share a unit"
MAX_CATEGORIES_WITHOUT_UNIT, TYPICAL_GAP_COUNT = 11, 8


class FixedThresholds(Thresholds):
    """Fixed thresholds, logit(c / C) or the probit, under which a truth of 0 makes all C categories equally likely.

    Examples
    --------
    >>> model = cct.Model(cct.Independent(), cct.FixedThresholds(), [cct.Shift()])
    """

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [f"threshold[c] = {_get_link_name(traits)}(c / C)"]

    def build(self, graph: Graph) -> Term:
        proportion = np.minimum(_add_cut_dims(graph) / graph.design.scales[:, None], 1 - 1e-9)
        table = graph.data("fixed_threshold", LINKS[_get_link_name(graph.traits)].compute_quantile(proportion))
        return _build_shared_term(graph, table)


class FreeThresholds(Thresholds):
    """Thresholds built from estimated gaps. They sum to zero, unless no other component sets the ratings' location."""

    def traits(self) -> set[str]:
        return {Capability.FREE_THRESHOLDS}

    def find_unused_priors(self, traits: frozenset[str]) -> set[str]:
        unused = {"threshold_gap"} if Capability.UNORDERED_THRESHOLDS in traits else set()
        if not has_threshold_location(traits):
            return unused | {"threshold", "threshold_location"}
        return {"threshold_gap"} if Capability.UNPOOLED_ITEM_THRESHOLDS in traits else unused

    def _describe_constraint(self, traits: frozenset[str]) -> str:
        order = "in any order" if Capability.UNORDERED_THRESHOLDS in traits else "ordered"
        return f"{order}; they carry the level" if has_threshold_location(traits) else f"{order}; they sum to zero"

    def _draw_shared_gaps(self, graph: Graph) -> TensorVariable | None:
        """Return a row of gaps for each category count, or None if all items are binary."""
        if _add_cut_dims(graph).size == 1:
            return None
        return self._draw_gaps(graph, "scale", graph.design.scales)

    def _draw_gaps(self, graph: Graph, dim: str, category_counts: np.ndarray) -> TensorVariable:
        if Capability.UNORDERED_THRESHOLDS in graph.traits:
            return draw_signed_gaps(graph, dim)
        gaps = graph.parameter("threshold_gap", (dim, "gap"), positive=True, internal=True)
        is_long = category_counts.max() > MAX_CATEGORIES_WITHOUT_UNIT
        if "threshold_gap" in self.priors or not (is_long and graph.design.choose(GAPS_SHARE_UNIT, lambda: True)):
            return gaps
        median = graph.data("median_gap_unit", TYPICAL_GAP_COUNT / np.maximum(category_counts - 2, TYPICAL_GAP_COUNT))
        unit = graph.draw("threshold_gap_unit", pm.LogNormal, dim, internal=True, mu=pt.log(median), sigma=1.0)
        graph.declare_variable(unit.name, prior="threshold_gap")
        graph.coordinates.rescale_variable(unit, median)
        graph.coordinates.rescale_variable(gaps, (median / unit)[:, None])
        return gaps * unit[:, None]

    def _draw_location(self, graph: Graph, *dims: str) -> TensorVariable | None:
        """Return the offset of each row of thresholds, or None if another component sets the ratings' location."""
        if not has_threshold_location(graph.traits):
            return None
        return graph.parameter("threshold_location", dims, internal=True)[..., None]


class SharedThresholds(FreeThresholds):
    """One estimated set of thresholds for all items that have the same number of categories.

    Parameters
    ----------
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `threshold_gap` and, if no other component sets the ratings' location, `threshold_location`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.SharedThresholds(), [cct.Shift()])
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        "threshold_gap": GAP_PRIOR,
        "threshold_location": LOCATION_PRIOR,
    }

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [f"threshold[c]: {self._describe_constraint(traits)}"]

    def build(self, graph: Graph) -> Term:
        return _build_shared_term(
            graph,
            _convert_gaps_to_thresholds(graph, self._draw_shared_gaps(graph), "scale", self._draw_location(graph)),
        )


class ItemThresholds(FreeThresholds):
    """An estimated set of thresholds for each item.

    Parameters
    ----------
    pooled : bool, default True
        Whether the items' gaps between thresholds are shrunk toward shared gaps.
    by_rater : bool, default False
        Whether each rater's gaps on each item deviate from the item's. Requires `pooled=True`.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The printed model lists the
        names, such as `threshold_gap` and `threshold_gap_sd`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(pooled=False))
    """

    pooled: bool = True
    by_rater: bool = False

    def __post_init__(self) -> None:
        if self.by_rater and not self.pooled:
            raise ModelError("ItemThresholds(by_rater=True) needs pooled=True.")
        super().__post_init__()

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        if not self.pooled:
            return {"threshold": Prior("Normal", mu=0, sigma=5), "threshold_gap": GAP_PRIOR}
        sds = ["threshold_gap_sd", *["rater_gap_sd"] * self.by_rater]
        return {**SharedThresholds.default_priors, **dict.fromkeys(sds, Prior("HalfNormal", sigma=0.5))}

    def traits(self) -> set[str]:
        return super().traits() | (set() if self.pooled else {Capability.UNPOOLED_ITEM_THRESHOLDS})

    def describe(self, traits: frozenset[str]) -> list[str]:
        link = select_gap_link(traits)
        gap = link.label
        pooling = [f"{gap}[item, c] ~ Normal({link.shared_label}[c], threshold_gap_sd)"] if self.pooled else []
        rater_lines = [
            f"{gap}[rater, item, c] ~ Normal({gap}[item, c], rater_gap_sd); departures sum to zero both ways"
        ]
        return [f"threshold[item, c]: {self._describe_constraint(traits)}", *pooling, *rater_lines * self.by_rater]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if self.pooled and design.count_levels("item") < 2:
            return "pooling needs at least two items"
        if design.count_levels("subject") < 2:
            return "with one subject, an item's thresholds cannot be told from its truth and difficulty"
        if self.by_rater and design.scales[-1] < 3:
            return "a rater's own gaps need three categories"
        return check_by_item_identifiability(design) if self.by_rater else None

    def build(self, graph: Graph) -> Term:
        design, cuts = graph.design, _add_cut_dims(graph)
        if not self.pooled and has_threshold_location(graph.traits):
            is_ordered = Capability.UNORDERED_THRESHOLDS not in graph.traits
            table = self._draw_sorted_thresholds(graph) if is_ordered else self._draw_independent_thresholds(graph)
            return Term("thresholds", table, "item")
        gaps, link = None, select_gap_link(graph.traits)
        if cuts.size > 1 and self.pooled:
            shared = link.forward(self._draw_shared_gaps(graph))[graph.data("scale_of_item", design.item_scale)]
            sd = graph.parameter("threshold_gap_sd", positive=True)
            gaps = link.backward(
                graph.varying(f"{link.prefix}item_gap", ("item", "gap"), sd, mean=shared, internal=True)
            )
        elif cuts.size > 1:
            gaps = self._draw_gaps(graph, "item", design.n_categories)
        level = self._draw_location(graph, "item")
        table = _convert_gaps_to_thresholds(graph, gaps, "item", level)
        _report_by_item(graph, table)
        if not self.by_rater:
            return Term("thresholds", table, "item")
        sd = graph.parameter("rater_gap_sd", positive=True)
        assert gaps is not None
        graph.add_dim("item_gap", range(design.count_levels("item", "gap")))
        dims = ("rater", "item_gap")
        deviation = graph.varying(f"{link.prefix}rater_item_gap", dims, sd, zero_sum=dims, internal=True)
        gaps = link.combine(gaps, link.backward(deviation).reshape((deviation.shape[0], *gaps.shape)))
        return Term("thresholds", _convert_gaps_to_thresholds(graph, gaps, "item", level), ("rater", "item"))

    def _draw_independent_thresholds(self, graph: Graph) -> TensorVariable:
        """Return the generalized partial credit model's steps: independent draws from their prior."""
        if graph.design.scales.size == 1:
            return graph.parameter("threshold", ("item", "cut"))
        table = graph.parameter("padded_threshold", ("item", "cut"), prior="threshold", internal=True)
        _report_by_item(graph, table)
        return table

    def _draw_sorted_thresholds(self, graph: Graph) -> TensorVariable:
        """Return the graded response model's thresholds: sorted independent draws from their prior."""
        prior = graph.priors["threshold"]
        if not isinstance(prior, Prior) or not prior.is_unbounded:
            raise ModelError(f"Thresholds must stay ordered, which needs an unbounded prior, not {prior!r}.")
        cuts, category_counts = _add_cut_dims(graph), graph.design.n_categories
        ragged = graph.design.scales.size > 1
        cut_mask = graph.data("real_cut", cuts < category_counts[:, None])

        def draw_sorted(cut_mask: TensorVariable, size: Any) -> TensorVariable:
            draws = prior.build_distribution(size=cut_mask.shape)
            return pt.where(cut_mask, pt.sort(pt.where(cut_mask, draws, np.inf), axis=-1), draws)

        def build_distribution(name: str, dims: tuple[str, ...]) -> TensorVariable:
            return pm.CustomDist(
                name,
                cut_mask,
                dist=draw_sorted,
                logp=lambda value, cut_mask: pm.logp(prior.build_distribution(), value).sum(-1),
                support_point=lambda rv, size, cut_mask: pt.cumsum(pt.ones_like(rv), axis=-1) - rv.shape[-1] / 2,
                signature="(c)->(c)",
                default_transform=MaskedOrderedTransform(),
                dims=dims,
            )

        name = "padded_threshold" if ragged else "threshold"
        table = graph.draw(name, build_distribution, ("item", "cut"), internal=ragged)
        graph.declare_variable(name, prior="threshold")
        if ragged:
            _report_by_item(graph, table)
        if name in graph.anchors:
            return table
        # The first coordinate is the item's threshold offset, not its lowest threshold, which few ratings may reach.
        log_gaps = graph.coordinates.blocks[name].value[:, 1:]
        weight_above = pytensor.shared(1 - compute_threshold_weights(graph.design).cumsum(1)[:, :-1])
        first = graph.coordinates.blocks[name].value[:, :1] - (pt.exp(log_gaps) * weight_above).sum(1, keepdims=True)
        graph.coordinates.set_unconstrained_value(table, pt.concatenate([first, log_gaps], axis=1))
        return table


class RaterThresholds(FreeThresholds):
    """An estimated set of thresholds for each rater, whose gaps are shrunk toward shared gaps.

    They describe the category use that rater shift and scale do not explain. All items must have the same number of
    categories.

    Parameters
    ----------
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The printed model lists the
        names, such as `threshold_gap` and `rater_gap_sd`.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.RaterThresholds(), [cct.Shift()])
    """

    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        **SharedThresholds.default_priors,
        "rater_gap_sd": Prior("HalfNormal", sigma=0.5),
    }

    def describe(self, traits: frozenset[str]) -> list[str]:
        over = "raters and over gaps" if Capability.STRETCH in traits else "raters"
        link = select_gap_link(traits)
        return [
            f"threshold[rater, c]: {self._describe_constraint(traits)}",
            f"{link.label}[rater, c] ~ Normal({link.shared_label}[c], rater_gap_sd); "
            f"departures sum to zero over {over}",
        ]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if design.count_levels("rater") < 2:
            return "it needs at least two named raters"
        if design.scales.size > 1:
            return "it needs all items to have the same number of categories"
        if design.scales[0] < 3 + (Capability.STRETCH in traits):
            return "with so few categories, nothing is left of a rater's thresholds after shift and scale"
        return None

    def build(self, graph: Graph) -> Term:
        shared = self._draw_shared_gaps(graph)
        assert shared is not None
        sd = graph.parameter("rater_gap_sd", positive=True)
        link = select_gap_link(graph.traits)
        name = f"{link.prefix}rater_gap"
        if Capability.STRETCH in graph.traits:
            deviation = graph.varying(name, ("rater", "gap"), sd, zero_sum=("rater", "gap"), internal=True)
        else:
            deviation = graph.varying(name, ("gap", "rater"), sd, zero_sum="rater", internal=True).T
        table = _convert_gaps_to_thresholds(
            graph, link.combine(shared[0], link.backward(deviation)), "rater", self._draw_location(graph)
        )
        return Term("thresholds", graph.report("threshold", table, ("rater", "cut")), "rater")


class MaskedOrderedTransform(Transform):
    """Orders each item's thresholds, and leaves the padding of items with fewer categories unchanged."""

    name, ndim_supp = "ordered", 1

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        steps = pt.concatenate([value[..., :1], pt.exp(value[..., 1:])], axis=-1)
        return pt.where(_find_mask(inputs), pt.cumsum(steps, axis=-1), value)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        steps = pt.concatenate([value[..., :1], pt.log(pt.diff(value, axis=-1))], axis=-1)
        return pt.where(_find_mask(inputs), steps, value)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return (value * _find_mask(inputs))[..., 1:].sum(-1)


def _get_link_name(traits: frozenset[str]) -> str:
    return min(LINKS.keys() & traits, default="logit")


def has_threshold_location(traits: frozenset[str]) -> bool:
    """Return whether the thresholds set the ratings' location. With a rater scale they cannot."""
    return Capability.FREE_THRESHOLDS in traits and not traits & {Capability.LOCATION, Capability.STRETCH}


def _convert_gaps_to_thresholds(
    graph: Graph, gaps: TensorVariable | None, unit: str, level: TensorVariable | None
) -> TensorVariable:
    """Return thresholds with mean `level`, or 0, for each row of `gaps`. `unit` is the dim of the rows."""
    design, cuts = graph.design, _add_cut_dims(graph)
    if gaps is None:
        table = graph.data("binary_threshold", np.zeros((design.count_levels(unit), 1)))
    else:
        category_counts = {"scale": design.scales, "item": design.n_categories}.get(unit, design.scales[:1])
        cut_mask = cuts < np.broadcast_to(category_counts, design.count_levels(unit))[:, None]
        below = graph.data("gaps_below_cut", (cuts[:-1, None] < cuts).astype(float))
        table = gaps @ below if gaps.ndim == 2 else pt.tensordot(gaps, below, axes=1)
        table = table - (table * graph.data("cut_weight", cut_mask / cut_mask.sum(1, keepdims=True))).sum(
            -1, keepdims=True
        )
    return table if level is None else table + level


def _find_mask(inputs: tuple[TensorVariable, ...]) -> TensorVariable:
    return next(x for x in inputs if getattr(x.type, "dtype", None) == "bool")


def _add_cut_dims(graph: Graph) -> np.ndarray:
    """Add the dims "cut", "gap" and "scale", and return the cut numbers, from 1."""
    cuts = np.arange(1, graph.design.scales[-1])
    graph.add_dim("cut", cuts)
    graph.add_dim("gap", cuts[:-1])
    graph.add_dim("scale", graph.design.scales)
    return cuts


def _build_shared_term(graph: Graph, table: TensorVariable) -> Term:
    if graph.design.scales.size == 1:
        graph.report("threshold", table[0], "cut")
    else:
        _report_by_item(graph, table[graph.data("scale_of_item", graph.design.item_scale)])
    return Term("thresholds", table, "scale")


def _report_by_item(graph: Graph, table: TensorVariable) -> None:
    if graph.design.scales.size > 1:
        cut_mask = graph.data("real_cut", _add_cut_dims(graph) < graph.design.n_categories[:, None])
        table = pt.where(cut_mask, table, np.nan)
    graph.report("threshold", table, ("item", "cut"))
