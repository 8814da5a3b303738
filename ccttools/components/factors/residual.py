"""The measurement model: the truths predicted from the scores, and their residuals."""

from dataclasses import dataclass

from pytensor.tensor import TensorVariable

from ccttools.components.common import multipliers
from ccttools.components.common.censoring import build_truncation_bounds
from ccttools.components.common.variance_components import average_within, split_sd
from ccttools.components.factors.subject_groups import SubjectGroups
from ccttools.components.factors.testlets import Testlets, build_testlet_effects
from ccttools.graph.graph import Graph


@dataclass(frozen=True)
class Measurement:
    """The measurement model. The items' `threshold_offset` affects only the sampling coordinates."""

    graph: Graph
    loading: TensorVariable
    intercept: TensorVariable | None
    threshold_offset: TensorVariable | None

    def predict_truth(self, score: TensorVariable, cell: str) -> TensorVariable:
        """Return the mean truth of each "cell" or "visit_cell", from the `score` of its subject or visit."""
        if self._is_grid:
            mean = score @ self.loading.T
        else:
            scoring_unit, item = (
                self.graph.data(f"{cell}_{k}_of", v) for k, v in self.graph.design.split_pairs(cell).items()
            )
            mean = (score[scoring_unit] * self.loading[item]).sum(1)
        return mean if self.intercept is None else mean + self._broadcast_to_cells(self.intercept, cell)

    def build_truth_with_residual(
        self, score: TensorVariable, by_item: bool, groups: SubjectGroups | None, testlets: Testlets
    ) -> TensorVariable:
        """Return the predicted truth plus a residual.

        Over time, part of the residual is time-invariant; all of it, if no item is rated twice in a visit.
        """
        graph, design = self.graph, self.graph.design
        cell = design.qualify_name("cell")
        mean, sd = self.predict_truth(score, cell), graph.parameter("truth_sd", positive=True)
        weight = None
        if by_item:
            weight_sd = graph.parameter("residual_weight_sd", positive=True)
            weight = multipliers.build_multiplier(graph, "residual_weight", ("item",), "lognormal", weight_sd)

        item_sd, group_multiplier = sd if weight is None else sd * weight, None
        if groups:
            mean = mean + groups.build_profile(graph, score, self.loading, weight)
            group_multiplier = groups.build_sd_multiplier(graph)

        def scale_by_cell(sd: TensorVariable, cell: str) -> TensorVariable:
            sd = sd if group_multiplier is None else sd * group_multiplier(cell)
            return sd if weight is None else sd * self._broadcast_to_cells(weight, cell)

        varies_by_visit = True
        if design.over_time:
            varies_by_visit = design.choose("residual passes", lambda: design.has_repeats("visit", "item"))
            invariant_sd, sd = split_sd(graph, "truth", sd) if varies_by_visit else (sd, sd)
            subject_mean = self.predict_truth(average_within(graph, score, "visit", "subject"), "cell")
            subject_mean = (
                subject_mean
                if self.threshold_offset is None
                else subject_mean - self._broadcast_to_cells(self.threshold_offset, "cell")
            )
            invariant = graph.varying(
                "lasting_residual", design.cell_dims, scale_by_cell(invariant_sd, "cell"), competes_with=subject_mean
            )
            inner, outer = ("visit", "subject") if self._is_grid else (cell, "cell")
            mean = mean + invariant[graph.data(f"{outer}_of_{inner}", design.map_levels(inner, outer))]
        competing = None if self.threshold_offset is None else -self._broadcast_to_cells(self.threshold_offset, cell)
        if testlets:
            location = mean if competing is None else mean + competing
            mean = mean + build_testlet_effects(graph, testlets, location, item_sd)
        if not varies_by_visit:
            return graph.report("truth", mean, design.truth_dims)
        bounds = build_truncation_bounds(graph, self.threshold_offset)
        return graph.varying(
            "truth", design.truth_dims, scale_by_cell(sd, cell), mean=mean, competes_with=competing, cuts=bounds
        )

    @property
    def _is_grid(self) -> bool:
        return len(self.graph.design.cell_dims) == 2

    def _broadcast_to_cells(self, values: TensorVariable, cell: str) -> TensorVariable:
        if self._is_grid:
            return values
        return values[self.graph.data(f"{cell}_item_of", self.graph.design.split_pairs(cell)["item"])]
