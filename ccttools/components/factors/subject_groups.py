"""Partly pooled groups of subjects, such as summaries of one document or by one system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.components.common.variance_components import average_within
from ccttools.design.design import Design
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior

# The mean group size. In smaller groups, the residual SDs are weakly identified and their SD mixes slowly.
MIN_GROUP_SIZE_FOR_SD = 30


@dataclass(frozen=True)
class SubjectGroups:
    """Each group in each column has a mean score, a profile over the items, and a residual SD per item.

    All are partly pooled, so a group that was not fitted is drawn from the population.
    """

    columns: Sequence[str]

    def build_priors(self) -> dict[str, Prior]:
        sigmas = {"level": 1, "profile": 1, "spread": 0.5}
        numbers = range(1, len(self.columns) + 1)
        return {f"group_{kind}_{k}_sd": Prior("HalfNormal", sigma=s) for k in numbers for kind, s in sigmas.items()}

    def describe(self) -> list[str]:
        return [
            line
            for k, column in enumerate(self.columns, start=1)
            for line in (
                f"group_level_{k}[construct, {column}] ~ Normal(0, group_level_{k}_sd), added to the mean of scores",
                f"group_profile_{k}[item, {column}] ~ Normal(0, group_profile_{k}_sd), added to the mean of truths",
                f"group_spread_{k}[item, {column}] ~ Normal(0, group_spread_{k}_sd), added to their log SD",
                f"each sums to zero over {column}; the profile needs a construct of two items, "
                f"and the spread a residual and groups of {MIN_GROUP_SIZE_FOR_SD}",
            )
        ]

    def check_design(self, design: Design) -> str | None:
        for column in self.columns:
            if not 2 <= design.count_levels(design.choose_grouping_dim(column)) <= design.count_levels("subject") / 2:
                return f"{column!r} must give several groups, with two subjects or more in each on average"
        return None

    def build_level(self, graph: Graph) -> TensorVariable:
        """Return the groups' mean scores by scoring unit and construct, in within-group SDs."""
        parts = []
        for k, dim in self._list_grouping_dims(graph):
            sd = graph.parameter(f"group_level_{k}_sd", positive=True)
            level = graph.varying(f"group_level_{k}", ("construct", dim), sd, zero_sum=dim)
            declare_rescaling(graph, level.name)
            parts.append(level.T[_build_group_index(graph, graph.design.scoring_unit, dim)])
        return reduce(add, parts)

    def build_profile(
        self, graph: Graph, score: TensorVariable, loading: TensorVariable, weight: Any
    ) -> TensorVariable:
        """Return the groups' item profiles by cell.

        Items share the residual's `weight`, because a separate SD per item would trade off against the loadings.
        """
        parts = []
        for k, dim in self._list_grouping_dims(graph):
            group_mean = loading @ average_within(graph, score, graph.design.scoring_unit, dim).T
            with graph.declare_cohort_variables():
                name, sd = f"group_profile_{k}", graph.parameter(f"group_profile_{k}_sd", positive=True)
                sd = sd if weight is None else sd * weight[:, None]
                profile = graph.varying(name, ("item", dim), sd, zero_sum=dim, competes_with=group_mean)
            parts.append(_gather_by_cell(graph, profile, dim, graph.design.qualify_name("cell")))
        return reduce(add, parts)

    def build_sd_multiplier(self, graph: Graph) -> Callable[[str], TensorVariable]:
        """Return a function from "cell" or "visit_cell" to the multiplier of the residual SD by that dim."""
        tables = {}
        for k, dim in self._list_grouping_dims(graph):
            size = graph.design.count_levels("subject") / graph.design.count_levels(dim)
            if not graph.design.choose(f"group_spread_{k}", partial(bool, size >= MIN_GROUP_SIZE_FOR_SD)):
                continue
            with graph.declare_cohort_variables():
                sd = graph.parameter(f"group_spread_{k}_sd", positive=True)
                tables[dim] = graph.varying(f"group_spread_{k}", ("item", dim), sd, zero_sum=dim)
        zero = pt.constant(0.0, dtype="float64")
        return lambda cell: pt.exp(sum((_gather_by_cell(graph, x, dim, cell) for dim, x in tables.items()), zero))

    def _list_grouping_dims(self, graph: Graph) -> list[tuple[int, str]]:
        return [(k, graph.design.choose_grouping_dim(column)) for k, column in enumerate(self.columns, start=1)]


def _build_group_index(graph: Graph, unit: str, dim: str) -> TensorVariable:
    return graph.data(f"{dim}_of_{unit}", graph.design.map_levels(unit, dim))


def _gather_by_cell(graph: Graph, table: TensorVariable, dim: str, cell: str) -> TensorVariable:
    (unit, _), (_, item) = graph.design.split_pairs(cell).items()
    if len(graph.design.cell_dims) == 2:
        return table.T[_build_group_index(graph, unit, dim)]
    return table.T[_build_group_index(graph, cell, dim), graph.data(f"{cell}_item_of", item)]
