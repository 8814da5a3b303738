"""Change as a function of the visits' times."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.rescaling import declare_rescaling
from ccttools.components.common.variance_components import average_within
from ccttools.components.longitudinal import timeline
from ccttools.components.longitudinal.change import (
    ChangeWithMean,
    CholeskyFactors,
    add_construct_parameter,
    build_subject_index,
    build_subject_levels,
    build_unit_sds,
)
from ccttools.components.longitudinal.process import Links, Noise, build_normal_process
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue


class Trend(ChangeWithMean):
    """A linear trajectory for each subject, whose slope is correlated with its level.

    Slopes are in SDs of the scores per follow-up period, which is twice the SD of the visits' times.

    Parameters
    ----------
    effects : str, optional
        Formula of subject covariates by which the mean slope differs.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `change_effect`, `change_sd` and `level_slope_corr`.

    Examples
    --------
    >>> truth = cct.Factors(change=cct.Trend("ward"))
    """

    name: ClassVar[str] = "trend"
    timed: ClassVar[bool] = True
    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        "change_effect": Prior("Normal", mu=0, sigma=1.5),
        "change_sd": Prior("HalfNormal", sigma=1.5),
        "level_slope_corr": Prior("Uniform", lower=-1, upper=1),
    }

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            "score[subject, time] = level[subject] + slope[subject] * time since the start / typical follow-up",
            f"slope ~ Normal(change_effect{f' by {self.effects}' if self.effects else ''}, change_sd); level has SD 1",
        ]

    def build_deviation(self, graph: Graph, base: TensorVariable, cholesky: CholeskyFactors) -> TensorVariable:
        time_basis, subject = self._compute_time_basis(graph.design), build_subject_index(graph)
        level = build_subject_levels(graph, base, Noise(build_unit_sds(graph), cholesky.level))
        sd = add_construct_parameter(graph, "change_sd", graph.parameter, positive=True)
        corr = add_construct_parameter(graph, "level_slope_corr", graph.parameter)
        at_level = base + level[subject]
        slope = graph.varying(
            "score_slope",
            ("subject", "construct"),
            sd * pt.sqrt(1 - corr**2),
            mean=sd * corr * level,
            competes_with=average_within(graph, at_level, "visit", "subject", slope_on=time_basis[:, 0]),
            internal=True,
        )
        declare_rescaling(graph, slope.name)
        return level[subject] + graph.data("progress", time_basis[:, 0])[:, None] * slope[subject]


class Drift(ChangeWithMean):
    """A linear mean change, a time-invariant level for each subject, and an autoregression in continuous time.

    The level has the proportion `score_lasting_share` of the variance. The autocorrelation is `persistence` at the
    median gap between visits, and is also reported as `half_life`.

    Parameters
    ----------
    effects : str, optional
        Formula of subject covariates by which the mean slope differs.
    priors : dict, optional
        Maps a parameter name to a `Prior`, or to a number that fixes it. Keyword-only. The parameters are
        `change_effect`, `score_lasting_share` and `persistence`.

    Examples
    --------
    >>> truth = cct.Factors(change=cct.Drift())
    """

    name: ClassVar[str] = "drift"
    correlated: ClassVar[bool] = True
    timed: ClassVar[bool] = True
    default_priors: ClassVar[Mapping[str, PriorOrValue]] = {
        "change_effect": Prior("Normal", mu=0, sigma=1),
        "score_lasting_share": Prior("Beta", alpha=2, beta=2),
        "persistence": Prior("Beta", alpha=2, beta=2),
    }

    def describe(self, traits: frozenset[str]) -> list[str]:
        return [
            f"score[subject, time] = a mean line{f' by {self.effects}' if self.effects else ''} + level + state",
            "level[subject] has the share score_lasting_share of the variance, and state[subject, time] the rest",
            "states that lie n typical gaps between visits apart have the correlation persistence ** n",
        ]

    def build_deviation(self, graph: Graph, base: TensorVariable, cholesky: CholeskyFactors) -> TensorVariable:
        design = graph.design
        level_proportion = add_construct_parameter(graph, "score_lasting_share", graph.add_proportion)
        level = build_subject_levels(graph, base, Noise(pt.sqrt(level_proportion), cholesky.level))[
            build_subject_index(graph)
        ]
        rate = pt.log(graph.add_proportion("persistence"))
        graph.report(
            "half_life", graph.data("typical_gap", np.array(timeline.compute_median_gap(design))) * np.log(0.5) / rate
        )

        def compute_transition(gaps: np.ndarray) -> tuple[TensorVariable, TensorVariable]:
            decay = rate * pytensor.shared(gaps.astype(float))
            return pt.exp(decay), -pt.expm1(2 * decay)

        links = Links.from_times(
            graph, timeline.get_validated_times(design) / timeline.compute_median_gap(design), compute_transition
        )
        noise = Noise(pt.sqrt(1 - level_proportion), cholesky.change)
        return level + build_normal_process(graph, "score_innovation", "visit", base + level, noise, links)
