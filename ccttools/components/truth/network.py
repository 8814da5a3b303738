"""Truths that are correlated across subjects, with no constructs behind them."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.correlated import get_lkj_eta, report_correlations, whiten_correlated
from ccttools.components.common.threshold_offsets import build_item_threshold_offset
from ccttools.components.common.variance_components import build_variance_proportion_prior, split_sd
from ccttools.components.cultures.mixture import StructuredTruth
from ccttools.components.factors.keying import count_shared_subjects
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.terms import Term
from ccttools.graph.variable import Kind
from ccttools.utils.formatting import format_quoted

PAIR = ("item", "other_item")


class Network(StructuredTruth):
    """Multivariate normal truths on the items for each subject, described by their partial correlations.

    It requires more subjects than items, shared subjects for each pair of items, and a repeated rating of some
    subject on each item. `fit.network()` gives the partial correlations.

    Parameters
    ----------
    cultures : int, default 1
        The number of rater cultures. The network describes the mean of their truths. Keyword-only.
    over_time : bool, default False
        Whether each occasion has its own item means, and part of a subject's truths is time-invariant. That part
        and the rest have the same network. It is set from the ratings. Keyword-only.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `item_intercept`, `truth_sd` and `partial_corr`. The last takes `Prior("LKJ", eta=...)`, in which a larger
        `eta` shrinks all partial correlations toward 0.

    Examples
    --------
    >>> model = cct.Model(cct.Network(), cct.ItemThresholds(), [cct.Shift()])
    """

    over_time: bool = field(default=False, kw_only=True)
    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        "item_intercept": Prior("Normal", mu=0, sigma=4),
        "truth_sd": Prior("LogNormal", mu=0.5, sigma=0.75),
        "partial_corr": Prior("LKJ", eta=4),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        get_lkj_eta("partial_corr", self.collect_priors()["partial_corr"])

    def get_default_priors(self) -> Mapping[str, PriorOrValue]:
        priors = {**self.default_priors, **self.get_culture_priors()}
        if self.over_time:
            priors["occasion_mean_sd"] = Prior("HalfNormal", sigma=1)
        return priors | build_variance_proportion_prior("truth", self.over_time)

    def resolve_settings(self, design: Design) -> Self:
        return replace(self, over_time=design.over_time)

    def traits(self) -> set[str]:
        return super().traits() | {Capability.LOCATION}

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            "truth[subject] ~ MvNormal(item_intercept, SDs truth_sd[item], correlations item_corr)",
            "partial_corr is the correlation of two items' truths given those of all other items",
            *[
                "occasion_mean[occasion, item] ~ Normal(0, occasion_mean_sd), added to item_intercept",
                "truth_lasting_share of the covariance is time-invariant, and the rest is new on each occasion",
            ]
            * self.over_time,
            *super().describe(traits),
        ]

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        labels, item_count = design.get_levels("item"), design.count_levels("item")
        if item_count < 2:
            return "a network needs at least two items"
        unit, cell = design.scoring_unit, design.qualify_name("cell")
        if design.count_levels(unit) <= item_count:
            return f"partial correlations among {item_count} items need more than {item_count} {unit}s"
        repeated_items = design.split_pairs(cell)["item"][design.count_ratings([cell]) > 1]
        if len(unrepeated := labels.delete(repeated_items)):
            return (
                f"no {unit} is rated twice on {format_quoted(unrepeated.tolist())}, so noise cannot be told from the "
                "truths, and partial correlations depend on how much of it there is"
            )
        if len(unlinked := np.argwhere(np.triu(count_shared_subjects(design) < 2, 1))):
            return (
                f"items {format_quoted(labels[unlinked[0]].tolist())} share fewer than two {unit}s, and each partial "
                "correlation rests on the correlations of all pairs"
            )
        return self.check_culture_identifiability(design)

    def build(self, graph: Graph) -> list[Term]:
        design = graph.design
        graph.add_dim("other_item", design.get_levels("item"))
        intercept, threshold_offset = graph.parameter("item_intercept", "item"), build_item_threshold_offset(graph)
        if threshold_offset is not None:
            graph.coordinates.translate_variable(intercept, threshold_offset)
        cholesky = graph.parameter("truth_sd", "item", positive=True)[:, None] * _build_item_correlation_cholesky(graph)
        mean, competing = intercept, pt.constant(0.0) if threshold_offset is None else -threshold_offset
        if design.over_time:
            sd, (invariant_cholesky, cholesky) = (
                graph.parameter("occasion_mean_sd", positive=True),
                split_sd(graph, "truth", cholesky),
            )
            by_occasion = graph.varying("occasion_mean", ("occasion", "item"), sd, competes_with=intercept + competing)
            invariant = _draw_truths(graph, "lasting_truth", "subject", intercept, invariant_cholesky, competing)
            subject, occasion = (graph.data(f"{k}_of_visit", v) for k, v in design.split_pairs("visit").items())
            mean = invariant[subject] + by_occasion[occasion]
        truth = _draw_truths(graph, "truth", design.scoring_unit, mean, cholesky, competing)
        return [Term("location", truth, (design.scoring_unit, "item"), "subjects"), *self.build_culture_terms(graph)]


def _draw_truths(
    graph: Graph, name: str, unit: str, mean: TensorVariable, cholesky: TensorVariable, competing: TensorVariable
) -> TensorVariable:
    truth = graph.draw(name, pm.MvNormal, (unit, "item"), mu=mean, chol=cholesky)
    deviation = whiten_correlated(graph, truth, cholesky, mean + competing, graph.design.count_ratings((unit, "item")))
    graph.coordinates.set_unconstrained_value(truth, mean + deviation)
    return truth


def _build_item_correlation_cholesky(graph: Graph) -> TensorVariable:
    """Return the Cholesky factor of the correlations whose inverse, scaled to a unit diagonal, has the LKJ prior."""
    identity = pt.eye(graph.model.dim_lengths["item"])
    # With the items in reverse order the inverse's factor is upper triangular, so this one is lower triangular.
    cholesky = pt.linalg.solve_triangular(_draw_lkj_cholesky(graph)[::-1, ::-1].T, identity, lower=True)
    cholesky = graph.report(
        "item_corr_root", cholesky / pt.sqrt((cholesky**2).sum(1, keepdims=True)), PAIR, internal=True
    )
    report_correlations(graph, "item_corr", pt.where(identity, 1.0, cholesky @ cholesky.T), PAIR, cholesky)
    inverse = pt.linalg.solve_triangular(cholesky, identity, lower=True)
    inverse = inverse / pt.sqrt((inverse**2).sum(0))
    graph.report("partial_corr", pt.where(identity, 1.0, -inverse.T @ inverse), PAIR)
    return cholesky


def _draw_lkj_cholesky(graph: Graph) -> TensorVariable:
    """Draw by the vine method of Lewandowski, Kurowicka and Joe, because PyMC's LKJ is recompiled for each size."""
    n, size = graph.design.count_levels("item"), graph.model.dim_lengths["item"]
    row, column = np.tril_indices(n, -1)
    graph.add_dim("item_pair", range(row.size))
    weight = graph.data("vine_weight", get_lkj_eta("partial_corr", graph.priors["partial_corr"]) + (n - 2 - column) / 2)
    beta_value = graph.draw("free_partial_corr_root", pm.Beta, "item_pair", internal=True, alpha=weight, beta=weight)
    graph.declare_variable(beta_value.name, kind=Kind.CORRELATION_FACTOR, prior="partial_corr")
    flat_indices = graph.data("vine_place", row * n + column)
    vine = pt.inc_subtensor(pt.zeros(size * size)[flat_indices], 2 * beta_value - 1).reshape((size, size))
    # Each entry is scaled by the row norm that remains after the earlier entries.
    log_remainder = pt.log1p(-(vine**2))
    return (vine + pt.eye(size)) * pt.exp((log_remainder.cumsum(1) - log_remainder) / 2)
