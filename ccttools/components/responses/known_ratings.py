"""Benchmark subjects, whose agreed ratings set the standard for points."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.class_axes import record_classes
from ccttools.components.common.threshold_offsets import build_item_thresholds
from ccttools.components.responses.ordinal import Ordinal
from ccttools.components.responses.partial_credit import PartialCredit
from ccttools.components.truth.known_answers import normalize_known_answers, resolve_known_classes
from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component, Draws
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.graph.response import USER_DISTRIBUTION
from ccttools.graph.terms import Term
from ccttools.likelihood.kernel import INFINITE_CUT
from ccttools.likelihood.links import LINKS
from ccttools.utils.formatting import format_count

KNOWN_SHIFT = "known_shift"


class KnownRatings(Component):
    """The agreed ratings of benchmark subjects, as those of one more rater, to whose standard points then refer.

    That rater has the items' thresholds, no halo, the shift `known_shift` from the average of the other raters, and
    the precision `known_precision`. A positive `known_shift` means that the panel rates higher than the benchmarks.

    Parameters
    ----------
    known : dict, Series or DataFrame
        The ratings in their original coding, keyed by (subject, item); by subject if there is one item, or by item
        if there is one subject. With occasions, the occasion follows the subject. A DataFrame has a row per subject
        (or subject and occasion) and a column per item.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `known_shift` and `known_precision`.

    Examples
    --------
    >>> benchmarks = cct.KnownRatings({("essay 1", "style"): 3, ("essay 2", "style"): 1})
    >>> model = cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift()], terms=[benchmarks])
    """

    known: Any = field(default_factory=dict)
    suits: ClassVar[tuple[str, ...]] = ("ordinal",)
    is_identified_by_anchors: ClassVar[bool] = False
    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        KNOWN_SHIFT: Prior("Normal", mu=0, sigma=1.5),
        "known_precision": Prior("LogNormal", mu=1, sigma=0.5),
    }

    def __post_init__(self) -> None:
        known = self.known.stack() if isinstance(self.known, pd.DataFrame) else self.known
        object.__setattr__(self, "known", normalize_known_answers(known))
        super().__post_init__()

    def __repr__(self) -> str:
        return f"KnownRatings({format_count(len(self.known), 'rating')})"

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            f"{format_count(len(self.known), 'known rating')} ~ response((threshold + known_shift - truth) * "
            "known_precision)",
            "points are those of an average rater with the shift known_shift",
        ]

    def read_scale(self, ratings: Ratings, design: Design) -> None:
        record_classes(ratings, design)

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if Capability.CULTURES in traits:
            return "each culture has its own truths, so one known rating has no meaning"
        if design.choices.get(USER_DISTRIBUTION) or not LINKS.keys() & traits:
            return "known ratings need a built-in response for ordered categories"
        resolve_known_classes(self.known, design, strict=True)
        if not self.match_ratings(design)[0].size and Capability.ANCHORED_POSTERIOR not in traits:
            return "known= has no rating of a subject and item that a rater has rated too"
        return None

    def match_ratings(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of `design` for each known rating whose subject and item were rated, and its category."""
        categories = resolve_known_classes(self.known, design, strict=False)
        if design.unseen and "subject" in design.unseen:  # a new subject may reuse the label of a benchmark
            is_new = design.unseen["subject"][design.subject_of_scoring_unit].repeat(design.count_levels("item"))
            categories = {cell: category for cell, category in categories.items() if not is_new[cell]}
        cells, rows = np.unique(design.compute_index(design.scoring_unit, "item"), return_index=True)
        position = pd.Index(cells).get_indexer(pd.Index(list(categories), dtype=np.int64))
        return rows[position[position >= 0]], np.array(list(categories.values()), dtype=np.int64)[position >= 0]

    def build(self, graph: Graph) -> Term | None:
        shift, precision = graph.parameter(KNOWN_SHIFT), graph.parameter("known_precision", positive=True)
        graph.declare_variable(KNOWN_SHIFT, is_anchorable=True)  # points read it, although no fitted term does
        if "rater" in graph.design.averaged_facets:
            return Term("location", -shift, ())
        rows, category = self.match_ratings(graph.design)
        if rows.size:
            self._add_observed_variable(graph, rows, category, shift, precision)
        return None

    def _add_observed_variable(
        self, graph: Graph, rows: np.ndarray, category: np.ndarray, shift: TensorVariable, precision: TensorVariable
    ) -> None:
        design, truth = graph.design, graph.build_lookup(graph.terms.truth)
        item = design.compute_index("item")[rows]
        location = truth.table[graph.data("known_cell", truth.rows[rows])] - shift
        cuts = (build_item_thresholds(graph)[graph.data("known_item", item)] - location[:, None]) * precision
        has_cut = np.arange(1, design.scales[-1]) < design.n_categories[item, None]
        is_unordered = Capability.UNORDERED_THRESHOLDS in graph.traits
        response = PartialCredit() if is_unordered else Ordinal(min(LINKS.keys() & graph.traits))
        pm.CustomDist(
            "known_rating",
            pt.where(graph.data("known_has_cut", has_cut), cuts, INFINITE_CUT),
            logp=response.log_probability,
            dist=lambda parameters, size: response.random(parameters),
            signature="(n,p)->(n)",
            dtype="int64",
            observed=graph.data("known_category", category),
        )

    def remarks(self, draws: Draws, design: Design) -> list[str]:
        count = self.match_ratings(design)[0].size
        source = format_count(count, "known rating") if count else "the earlier fit's known ratings"
        unused = len(self.known) - count
        return [
            f"Points follow the standard of {source}; known_shift is its distance from the average rater."
            + f" Left out, because no rater rated the same subject and item: {unused}." * bool(unused)
        ]
