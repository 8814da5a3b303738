"""How subjects' scores change between occasions. Sizes are in SDs of the scores."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.components.common.variance_components import average_within
from ccttools.components.longitudinal import timeline
from ccttools.components.longitudinal.process import Noise, build_normal_process
from ccttools.design.design import Design
from ccttools.design.formula import Encoding, encode_formula, parse_formula
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component, Draws
from ccttools.graph.graph import Graph

MEAN_CHANGE_OMITTED = "covariates carry the mean change"


class CholeskyFactors(NamedTuple):
    """The factors of the constructs' correlations in levels and in changes, or None where they are uncorrelated."""

    level: TensorVariable | None
    change: TensorVariable | None


class Change(Component):
    """The part of a factor model that describes subjects' scores over occasions."""

    name: ClassVar[str]
    correlated: ClassVar[bool] = False  # whether changes on several constructs have correlations of their own
    timed: ClassVar[bool] = False  # whether it reads the visits' times, and not only the order of the occasions

    def traits(self) -> set[str]:
        return {f"change by {self.name}", *[Capability.TIMED_CHANGE] * self.timed}

    def build_mean_change(self, graph: Graph, unit: TensorVariable) -> TensorVariable | None:
        """Return the cumulative mean change by visit. Its effects are reported in the scores' `unit`."""
        return None

    def build_deviation(self, graph: Graph, base: TensorVariable, cholesky: CholeskyFactors) -> TensorVariable:
        """Return each visit's deviation from its mean, `base`."""
        raise NotImplementedError

    def record_choices(self, design: Design, covariates: str | None) -> None:
        """Store in `design.choices` the decisions that depend on `covariates`, the formula for the scores' mean."""


class NoChange(Change):
    """A subject differs between occasions only through covariates.

    Each subject has one time-invariant level per construct. This is the component for `change="none"`.

    Examples
    --------
    >>> truth = cct.Factors(change=cct.NoChange())
    """

    name: ClassVar[str] = "none"

    def build_deviation(self, graph: Graph, base: TensorVariable, cholesky: CholeskyFactors) -> TensorVariable:
        return build_subject_levels(graph, base, Noise(build_unit_sds(graph), cholesky.level))[
            build_subject_index(graph)
        ]


class ChangeWithMean(Change):
    """Change with a mean that may differ by the subject's covariates in the formula `effects`."""

    effects: str | None = None

    def __post_init__(self) -> None:
        if self.effects is not None:
            parse_formula(self.effects)
        super().__post_init__()

    def obstacle(self, design: Design, traits: frozenset[str]) -> str | None:
        if design.count_levels("visit") == design.count_levels("subject"):
            return f"change={self.name!r} needs subjects who are rated on several occasions"
        if not design.has_repeats("visit") and design.count_ratings(["subject"]).max() < 3:
            return "with one rating per visit and under three visits, change cannot be told from noise"
        if self.effects and design.choices[MEAN_CHANGE_OMITTED]:
            return "the scores' covariates follow the occasions already; put the groups' change in that formula"
        return None

    def record_choices(self, design: Design, covariates: str | None) -> None:
        def is_aliased() -> bool:
            if covariates is None or design.count_levels("visit") == design.count_levels("subject"):
                return False
            covariate_matrix = np.column_stack(
                [np.ones(design.count_levels("visit")), encode_formula(covariates, "visit", design).matrix]
            )
            time_basis, rank = self._compute_time_basis(design), np.linalg.matrix_rank
            return bool(rank(np.hstack([covariate_matrix, time_basis])) < rank(covariate_matrix) + rank(time_basis))

        design.choose(MEAN_CHANGE_OMITTED, is_aliased)

    def remarks(self, draws: Draws, design: Design) -> list[str]:
        if not design.choices[MEAN_CHANGE_OMITTED]:
            return []
        return ["The scores' covariates follow the occasions, so they alone describe the mean change."]

    def build_mean_change(self, graph: Graph, unit: TensorVariable) -> TensorVariable | None:
        if graph.design.choices[MEAN_CHANGE_OMITTED]:
            return None
        groups = self._encode_groups(graph.design)
        graph.add_dim("change_column", range(groups.matrix.shape[1]))
        coefficients = graph.parameter(
            "change_coefficient", ("change_column", "construct"), prior="change_effect", internal=True
        )
        mean_change = self._build_mean_trajectory(graph, groups, coefficients, unit)
        declare_rescaling(graph, coefficients.name)
        declare_rescaling(graph, "score_change_effect", in_score_units=True)
        return mean_change

    def _build_mean_trajectory(
        self, graph: Graph, groups: Encoding, coefficients: TensorVariable, unit: TensorVariable
    ) -> TensorVariable:
        """Return a linear mean change by visit. Its slope is reported per unit of time, or per day."""
        design = graph.design
        graph.add_dim("score_change_term", groups.names)
        slopes = (
            graph.data("change_to_effects", groups.to_effects / timeline.compute_follow_up_span(design)) @ coefficients
        )
        graph.report("score_change_effect", slopes * unit, ("score_change_term", "construct"))
        matrix = groups.matrix[design.split_pairs("visit")["subject"]] * self._compute_time_basis(design)
        return graph.data("change_matrix", matrix) @ coefficients

    def _compute_time_basis(self, design: Design) -> np.ndarray:
        """Return the design matrix of the mean change, with a row per visit."""
        return timeline.compute_elapsed_times(design)[:, None] / timeline.compute_follow_up_span(design)

    def _encode_groups(self, design: Design) -> Encoding:
        intercept = Encoding(np.ones((design.count_levels("subject"), 1)), np.ones((1, 1)), ["mean"])
        return (
            intercept
            if self.effects is None
            else intercept.append_columns(encode_formula(self.effects, "subject", design))
        )


def build_subject_levels(graph: Graph, base: TensorVariable, noise: Noise) -> TensorVariable:
    return build_normal_process(graph, "score_level", "subject", average_within(graph, base, "visit", "subject"), noise)


def build_subject_index(graph: Graph) -> TensorVariable:
    return graph.data("subject_of_visit", graph.design.split_pairs("visit")["subject"])


def add_construct_parameter(
    graph: Graph, name: str, add: Callable[..., TensorVariable], **options: Any
) -> TensorVariable:
    """Return a value per construct, which `add` creates. Rotated constructs share one, which rotation preserves."""
    if Capability.EXPLORATORY in graph.traits:
        return add(name, **options) * build_unit_sds(graph)
    return add(name, "construct", **options)


def build_unit_sds(graph: Graph) -> TensorVariable:
    return graph.data("one_per_construct", np.ones(graph.design.count_levels("construct")))
