"""Scores for each visit: a subject on one occasion."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.common.batch import add_batch_mean
from ccttools.components.common.effects import Effects
from ccttools.components.common.rescaling import declare_origin
from ccttools.components.factors.scores import build_score_cholesky, correlate_columns
from ccttools.components.factors.subject_groups import SubjectGroups
from ccttools.components.longitudinal.change import Change, CholeskyFactors
from ccttools.design.design import MIN_GRID_DENSITY
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph

DIMS = ("visit", "construct")
# Under this choice, each visit is scored from its own ratings only. Its value is the mean and SD of the prior.
UNPOOLED_SCORES = "scores alone"


def build_visit_scores(
    graph: Graph,
    change: Change,
    effects: Effects,
    groups: SubjectGroups | None,
    origin: TensorVariable | None,
    construct_sd: TensorVariable | None,
    correlated: bool,
) -> TensorVariable:
    design = graph.design
    if UNPOOLED_SCORES in design.choices:
        if correlated and graph.traits & {Capability.EXPLORATORY, Capability.CULTURES}:  # later terms read the factor
            build_score_cholesky(graph, "construct_corr")
        return _draw_unpooled_scores(
            graph, *(graph.data(f"alone_{k}", np.array(v)) for k, v in design.choices[UNPOOLED_SCORES].items())
        )
    unit = pt.constant(1.0, dtype="float64") if construct_sd is None else construct_sd
    mean_change = change.build_mean_change(graph, unit)
    centre = graph.data("zero_scores", np.zeros((design.count_levels("visit"), design.count_levels("construct"))))
    for part in (origin, effects.build_mean(graph, unit_size=construct_sd)):
        centre = centre if part is None else centre + part
    centre = add_batch_mean(graph, centre, unit)
    sd_multiplier = effects.build_sd_multiplier(graph)
    scale = unit if sd_multiplier is None else unit * sd_multiplier
    cholesky = build_score_cholesky(graph, "construct_corr") if correlated else None
    if Capability.EXPLORATORY in graph.traits:  # an isotropic process, which only the rotation correlates
        factors, rotated = CholeskyFactors(None, None), cholesky
    else:
        change_cholesky = build_score_cholesky(graph, "change_corr") if correlated and change.correlated else None
        factors, rotated = CholeskyFactors(cholesky, change_cholesky), None
    if mean_change is not None:
        centre = centre + unit * correlate_columns(mean_change, rotated)
    if groups:
        centre = centre + unit * correlate_columns(groups.build_level(graph), cholesky)
    deviation = correlate_columns(change.build_deviation(graph, centre / scale, factors), rotated)
    score = graph.report("visit_score", centre + scale * deviation, DIMS, internal=True, quantity=True)
    _report_scores(graph, score)
    declare_origin(graph, "visit_score", "score")
    return score


def _report_scores(graph: Graph, score: TensorVariable) -> None:
    """Report `score` by subject and occasion, or by visit if most of that table would be missing."""
    design = graph.design
    grid = ("subject", "occasion")
    if not design.choose(
        "visits form a grid", lambda: design.count_levels("visit") >= MIN_GRID_DENSITY / 2 * design.count_levels(*grid)
    ):
        graph.report("score", score, DIMS)
        return
    visit = np.full([design.count_levels(dim) for dim in grid], -1)
    visit[tuple(design.split_pairs("visit").values())] = np.arange(design.count_levels("visit"))
    missing = pytensor.shared(np.where(visit < 0, np.nan, 0.0))
    table = score[graph.data("visit_at", np.maximum(visit, 0).ravel())].reshape((*missing.shape, score.shape[1]))
    graph.report("score", table + missing[:, :, None], (*grid, "construct"))


def _draw_unpooled_scores(graph: Graph, mean: TensorVariable, sd: TensorVariable) -> TensorVariable:
    score = graph.draw("visit_score", pm.Normal, DIMS, mu=mean, sigma=sd)
    deviation = graph.coordinates.whiten_effects(score, sd, mean, graph.design.count_ratings(DIMS)).deviation
    graph.coordinates.set_unconstrained_value(score, mean + deviation)
    return score
