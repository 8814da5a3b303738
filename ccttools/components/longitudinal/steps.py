"""Change in steps, between occasions that subjects share."""

from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.components.longitudinal.change import (
    ChangeWithMean,
    CholeskyFactors,
    add_construct_parameter,
    build_unit_sds,
)
from ccttools.components.longitudinal.process import Links, Noise, build_normal_process
from ccttools.design.design import Design
from ccttools.design.formula import Encoding
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.utils.errors import ModelError

MAX_STEP_OCCASIONS = 200


class Steps(ChangeWithMean):
    """A mean step from each occasion to the next, and an autoregressive deviation from it for each subject.

    The deviation has SD 1 at a subject's first visit. Each step multiplies it by `carry_over`, and adds noise with SD
    `change_sd`. At most 200 occasions are supported.

    Parameters
    ----------
    effects : str, optional
        Formula of subject covariates by which the mean steps differ.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `change_effect`, `mean_step_sd`, `change_sd` and `carry_over`.

    Examples
    --------
    >>> truth = cct.Factors(change=cct.Steps("ward"))
    """

    name: ClassVar[str] = "steps"
    correlated: ClassVar[bool] = True
    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        "change_effect": Prior("Normal", mu=0, sigma=0.5),
        "mean_step_sd": Prior("LogNormal", mu=-1.7, sigma=0.7),
        "change_sd": Prior("HalfNormal", sigma=1),
        "carry_over": Prior("LogNormal", mu=-0.05, sigma=0.25),
    }

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            "score[subject, occasion] = mean steps so far + own; own has SD 1 at a subject's first visit",
            "own[next occasion] ~ Normal(carry_over * own, change_sd)",
            f"each mean step{f' by {self.effects}' if self.effects else ''} ~ Normal(change_effect, mean_step_sd)",
        ]

    def build_deviation(self, graph: Graph, base: TensorVariable, cholesky: CholeskyFactors) -> TensorVariable:
        sd = add_construct_parameter(graph, "change_sd", graph.parameter, positive=True)
        log_carry_over = pt.log(graph.parameter("carry_over", positive=True))
        steps = pytensor.shared(np.arange(graph.design.count_levels("occasion"), dtype=float))
        variances = pt.cumsum(pt.exp(2 * log_carry_over * steps))

        def compute_transition(gaps: np.ndarray) -> tuple[TensorVariable, TensorVariable]:
            gap = pytensor.shared(gaps.astype(np.int64))
            return pt.exp(log_carry_over * steps)[gap], variances[gap - 1]

        links = Links.from_times(graph, graph.design.split_pairs("visit")["occasion"], compute_transition)
        initial_noise = Noise(build_unit_sds(graph), cholesky.level)
        return build_normal_process(
            graph, "score_innovation", "visit", base, Noise(sd, cholesky.change), links, initial_noise
        )

    def _build_mean_trajectory(
        self, graph: Graph, groups: Encoding, coefficients: TensorVariable, unit: TensorVariable
    ) -> TensorVariable:
        design = graph.design
        occasions = design.get_levels("occasion").tolist()
        names = [f"{start} to {end}" for start, end in pairwise(occasions)]
        graph.add_dim("step", names)
        graph.add_dim("score_change_term", [n if g == "mean" else f"{n}:{g}" for n in names for g in groups.names])
        dims = ("step", "change_column", "construct")
        sd = graph.parameter("mean_step_sd", positive=True)
        steps = graph.varying("step_coefficient", dims, sd, mean=coefficients, internal=True)
        declare_rescaling(graph, steps.name)
        effects = (graph.data("change_to_effects", groups.to_effects)[None, :, :, None] * steps[:, None]).sum(2)
        flat = effects.reshape((-1, effects.shape[2]))
        graph.report("score_change_effect", flat * unit, ("score_change_term", "construct"))
        subject, occasion = design.split_pairs("visit").values()
        cumulative_steps = pt.cumsum(steps, axis=0)[graph.data("last_step", np.maximum(occasion - 1, 0))]
        matrix = graph.data("change_matrix", groups.matrix[subject] * (occasion > 0)[:, None])
        return (matrix[:, :, None] * cumulative_steps).sum(1)

    def _compute_time_basis(self, design: Design) -> np.ndarray:
        return (
            design.split_pairs("visit")["occasion"][:, None] > np.arange(design.count_levels("occasion") - 1)
        ).astype(float)

    def record_choices(self, design: Design, covariates: str | None) -> None:
        if design.choose("steps fit", lambda: design.count_levels("occasion") <= MAX_STEP_OCCASIONS):
            return super().record_choices(design, covariates)
        raise ModelError(
            f"change='steps' takes at most {MAX_STEP_OCCASIONS} occasions, and these ratings have "
            f"{design.count_levels('occasion')}. Name rounds in occasion=, or use change='drift' or 'trend'."
        )
