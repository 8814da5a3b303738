"""The halo effect: a rater's overall impression of a subject, which affects every item on the form."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.censoring import detect_censored_cells
from ccttools.components.common.correlated import SemidefiniteMvNormal
from ccttools.components.common.multipliers import build_multiplier
from ccttools.components.common.threshold_offsets import build_mean_threshold, build_rater_threshold_offset
from ccttools.components.common.variance_components import average_within, build_variance_proportion_prior, split_sd
from ccttools.components.factors.scores import build_correlation_cholesky
from ccttools.components.factors.structure import compute_construct_weights, get_halo_keys
from ccttools.components.raters.construct_bias import check_known_constructs
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Draws, RaterEffect
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.graph.variable import Substitutions
from ccttools.utils.errors import ModelError

FOLLOWS_LOADINGS = "assumed halo follows the loadings"
CENSORED_CELL_WEIGHT = 0.1


class Halo(RaterEffect):
    """An effect per rater and subject that shifts all ratings on the form, each in its item's keyed direction.

    Parameters
    ----------
    by_item : bool, default False
        Whether each item has an estimated weight that multiplies the halo.
    assumed : bool, default False
        Whether the halo's SD is `halo_ratio` times the SD that the scores give the truths, and its correlations are
        those of the scores. This is for designs in which no subject has a second rater, where only the prior
        separates the halo from the score.
    over_time : bool, default False
        Whether part of the halo is time-invariant. It is set from the ratings.
    by_construct : bool, default False
        Whether a form has a halo per construct, with estimated SDs and correlations, so that a good impression can
        lower a risk and raise a skill.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The main parameter is
        `halo_sd`, or `halo_ratio` if `assumed`; the printed model lists the others.

    Examples
    --------
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift(), cct.Halo()])
    """

    by_item: bool = False
    assumed: bool = False
    over_time: bool = False  # set from the ratings: part of the halo is time-invariant
    by_construct: bool = False

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        size = {"halo_ratio": Prior("LogNormal", mu=np.log(0.5), sigma=0.2)}
        weights: dict[str, PriorOrValue] = {"halo_weight_sd": Prior("HalfNormal", sigma=0.5)} if self.by_item else {}
        if self.by_construct and not self.assumed:
            weights |= {"halo_corr": Prior("LKJ", eta=1), "construct_halo_spread": 0.5}
        return (
            (size if self.assumed else {"halo_sd": Prior("HalfNormal", sigma=2)})
            | weights
            | build_variance_proportion_prior("halo", self.over_time)
        )

    def resolve_settings(self, design: Design) -> Self:
        has_invariant_part = design.over_time and design.choose(
            "halo lasts", lambda: design.count_levels("visit_form") > design.count_levels("form")
        )
        return replace(self, over_time=has_invariant_part)

    def traits(self) -> set[str]:
        return {Capability.HALO, Capability.ASSUMED_HALO} if self.assumed else {Capability.HALO}

    def describe(self, traits: frozenset[str]) -> list[str]:
        lines = ["halo[subject, rater] ~ Normal(0, halo_sd), added to the truth of each item in its keyed direction"]
        if self.by_construct and self.assumed:
            lines.append("each construct has its own halo; they correlate as the scores do")
        elif self.by_construct:
            lines.append("each construct has its own halo, with SD construct_halo_sd; they correlate by halo_corr")
            lines.append("log construct_halo_sd varies with SD construct_halo_spread; root mean square halo_sd")
        if self.over_time:
            lines.append("halo_lasting_share of its variance lasts, and the rest is new on each occasion")
        if self.by_item:
            lines.append("log halo_weight[item] ~ Normal(0, halo_weight_sd) multiplies it; geometric mean 1")
        if self.assumed:
            lines.append("halo_sd = halo_ratio * root mean square of the standardized loadings")
            lines.append("each item feels the halo in proportion to its loadings")
        return lines

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if self.assumed and Capability.LOADINGS not in traits:
            return "an assumed halo is measured against scores, and this model has none"
        if "rater" not in design.named or design.count_levels("subject") < 2:
            return "it needs named raters and several subjects"
        form = design.qualify_name("form")
        if design.count_levels("item") < 2 or not design.has_repeats(form):
            return "each form has one item, so it cannot be told from noise"
        if design.count_levels(form) == design.count_levels(design.scoring_unit) and not self.assumed:
            return "no subject has a second rater, so it cannot be told from the score; use Halo(assumed=True)"
        if self.by_construct:
            if reason := check_known_constructs(design, traits):
                return reason
            if design.count_levels("item") < 2 * compute_construct_weights(design).shape[1]:
                return "with under two items per construct, a halo per construct cannot be told from noise"
        return None

    def build(self, graph: Graph) -> Term:
        design = graph.design
        keys = get_halo_keys(design)
        weight = graph.data("item_key", keys)
        if self.by_item:
            log_weight_sd = graph.parameter("halo_weight_sd", positive=True)
            weight = weight * build_multiplier(graph, "halo_weight", ("item",), "lognormal", log_weight_sd)

        follows_loadings = False
        if self.assumed:
            loading, unit = graph.offers["loading"], graph.offers["construct_sd"]
            standardized = loading if unit is None else loading * unit
            ratio = graph.parameter("halo_ratio", positive=True)
            squares = (standardized**2).sum(1)
            sd = graph.report("halo_sd", ratio * pt.sqrt(squares.mean()))
            # With equal weights, random differences between loadings would spuriously identify the halo.
            if follows_loadings := design.choose(FOLLOWS_LOADINGS, lambda: True):
                weight = weight * pt.sqrt(squares / squares.mean() + 1e-6)
        else:
            sd = graph.parameter("halo_sd", positive=True)
        form = design.qualify_name("form")
        if not self.by_construct:
            halo = self._draw_halo(graph, sd, weight, None)
            if not self.by_item and not follows_loadings and (keys > 0).all():
                return Term("location", halo, form, source="halo")
            return Term("location", graph.per_rating(halo, form) * graph.per_rating(weight, "item"), "rating", "halo")
        construct_weights = compute_construct_weights(design)
        weights = weight[:, None] * graph.data("construct_shares", construct_weights)
        if self.assumed:
            cholesky = _build_keyed_score_cholesky(graph, weights)
        else:
            sd = _build_construct_sds(graph, sd)
            cholesky = build_correlation_cholesky(graph, "halo_corr")
        halo = self._draw_halo(graph, sd, weights, cholesky)
        return Term("location", _gather_by_construct(graph, halo, weights, construct_weights), "rating", "halo")

    def _draw_halo(
        self, graph: Graph, sd: TensorVariable, weight: TensorVariable, cholesky: TensorVariable | None
    ) -> TensorVariable:
        """Return the halo by form, or by form and construct if the correlations' factor `cholesky` is specified."""
        design, threshold_offset = graph.design, build_rater_threshold_offset(graph)
        form, invariant = design.qualify_name("form"), None
        level = graph.coordinates.add_placeholder(
            lambda: _build_form_level(graph, weight, threshold_offset), ndim=weight.ndim
        )

        def draw_component(
            name: str, unit: str, sd: TensorVariable, mean: Any, competing: TensorVariable
        ) -> TensorVariable:
            if cholesky is None:
                return graph.varying(name, unit, sd, mean=mean, competes_with=competing)
            dims, factor, mean = (unit, "construct"), pt.shape_padright(sd) * cholesky, 0.0 if mean is None else mean
            halo = graph.draw(name, SemidefiniteMvNormal, dims, mu=mean + pt.zeros_like(cholesky[0]), chol=factor)
            counts = design.count_ratings(dims) / design.count_levels("construct")
            deviation = graph.coordinates.whiten_jointly(halo, factor, mean + competing, counts)
            graph.coordinates.set_unconstrained_value(halo, mean + deviation)
            return halo

        if self.over_time:
            invariant_sd, sd = split_sd(graph, "halo", sd)
            invariant = draw_component(
                "lasting_halo", "form", invariant_sd, None, average_within(graph, level, form, "form")
            )
            invariant = invariant[graph.data("form_of_visit_form", design.map_levels(form, "form"))]
        return draw_component("halo", form, sd, invariant, level)

    def remarks(self, draws: Draws, design: Design) -> list[str]:
        if not self.assumed:
            return []
        return [
            "No subject has a second rater, so the ratings cannot tell a rater's impression from the subject's "
            f"score. Scores and their intervals rest on the prior halo_ratio ~ {self.collect_priors()['halo_ratio']!r}."
        ]


def _build_keyed_score_cholesky(graph: Graph, weights: TensorVariable) -> TensorVariable:
    """Return the Cholesky factor of the scores' correlations, with each construct in its items' keyed direction."""
    if "construct_corr_root" not in graph.variables:
        return graph.data("uncorrelated_halo", np.eye(graph.design.count_levels("construct")))
    sign = pt.where((weights * graph.offers["loading"]).sum(0) < 0, -1.0, 1.0)
    return graph.variables["construct_corr_root"].value * sign * sign[:, None]


def _gather_by_construct(
    graph: Graph, halo: TensorVariable, weights: TensorVariable, construct_weights: np.ndarray
) -> TensorVariable:
    """Return `(halo @ weights.T)[form, item]` for each rating, at a cost that grows with an item's constructs only."""
    design, construct_count = graph.design, construct_weights.shape[1]
    form, item = design.compute_index(design.qualify_name("form")), design.compute_index("item")
    constructs = np.argsort(-construct_weights, axis=1, kind="stable")[:, : (construct_weights > 0).sum(1).max()]
    parts = [
        halo.ravel()[graph.data(f"halo_index_{k}", form * construct_count + construct[item])]
        * weights.ravel()[graph.data(f"halo_weight_index_{k}", item * construct_count + construct[item])]
        for k, construct in enumerate(constructs.T)
    ]
    return reduce(add, parts)


def _compute_weighted_truths(graph: Graph, truth: TensorVariable, weight: TensorVariable) -> TensorVariable:
    """Return `truth @ weight`, with censored cells down-weighted because their truths are bounded on one side only."""
    if not graph.coordinates.has_truncation:
        return truth @ weight
    direction = detect_censored_cells(graph.design, graph.traits)
    cell_weight, threshold_offset = (
        pytensor.shared(np.where(direction, CENSORED_CELL_WEIGHT, 1.0)),
        build_mean_threshold(graph),
    )
    return ((truth - threshold_offset) * cell_weight) @ weight * (weight**2).sum(0) / (
        cell_weight @ weight**2
    ) + threshold_offset @ weight


def _build_construct_sds(graph: Graph, sd: TensorVariable) -> TensorVariable:
    """Return the halo's SD on each construct, with the root mean square `sd`."""
    log_weight_sd = graph.parameter("construct_halo_spread", positive=True, internal=True)
    log_weight = graph.varying("log_construct_halo", "construct", log_weight_sd, zero_sum="construct", internal=True)
    graph.declare_variable("log_construct_halo", prior="construct_halo_spread")

    def solve_sources(value: np.ndarray) -> Substitutions:
        if (value < 0).any():
            raise ModelError("'construct_halo_sd' cannot be negative.")
        log_sd = np.log(np.maximum(value, 1e-12))
        return {sd: np.asarray(np.sqrt(np.mean(value**2))), log_weight: log_sd - log_sd.mean()}

    relative = pt.exp(log_weight)
    by_construct = sd * relative / pt.sqrt((relative**2).mean())
    graph.report("construct_halo_sd", by_construct, "construct")
    graph.declare_variable("construct_halo_sd", solve_sources=solve_sources)
    return by_construct


def _build_form_level(graph: Graph, weight: TensorVariable, threshold_offset: TensorVariable | None) -> TensorVariable:
    """Return by form the part of the other terms that is confounded with a halo. `weight` may be by construct."""
    design, form = graph.design, graph.design.qualify_name("form")
    subject, rater = (pytensor.shared(codes) for codes in design.split_pairs(form).values())
    truth, level = graph.terms.truth, pytensor.shared(np.zeros(design.count_levels(form)))
    if truth.axes == (design.scoring_unit, "item"):
        level = _compute_weighted_truths(graph, truth.value, weight)[subject]
    elif "score" in graph.offers:
        level = (graph.offers["score"] @ (graph.offers["loading"].T @ weight))[subject]
    by_rater = [term.value for term in graph.terms.select_role("location") if term.axes == ("rater",)]
    if by_rater := by_rater + ([] if threshold_offset is None else [-threshold_offset]):
        level = level + (pt.shape_padright(reduce(add, by_rater), weight.ndim - 1) * weight.sum(0))[rater]
    if (bias := graph.offers.get("construct_bias")) is not None:
        level = level + (bias @ weight)[rater]
    return level / (weight**2).sum(0)
