"""The effect of each level of a facet, in latent units and in scale points."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable

from ccttools.components.common.threshold_offsets import build_item_thresholds
from ccttools.components.terms import FixedEffect, RandomEffect
from ccttools.data.cells import ensure_list
from ccttools.design.crossings import join_facets
from ccttools.design.design import format_group_labels
from ccttools.design.formula import find_facet_of_column, parse_formula
from ccttools.graph.capability import Capability
from ccttools.graph.graph import Graph
from ccttools.posterior.average_level import compute_average_level
from ccttools.posterior.draws import Samples, find_draws, stack_chains
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.tables.points import convert_shifts_to_points
from ccttools.tables.summaries import summarize_as, summarize_draws, validate_ci_prob
from ccttools.utils.errors import ModelError

SAMPLE_COUNT = 1000  # as for the points of `fit.raters()`, which then agree
MAX_SHIFT_VALUES = 5_000_000  # draws times levels
MAX_CELLS = 20_000  # for the items' effects, which average over evenly spaced subjects


def summarize_facet(fit: Posterior, name: str | Sequence[str], ci_prob: float) -> pd.DataFrame:
    validate_ci_prob(ci_prob)
    design, facets = fit.design, [str(facet) for facet in ensure_list(name)]
    design.require_facets(facets or [""])
    dim = join_facets(facets)
    draws = _get_level_draws(fit, dim)
    others = [
        term.name
        for term in fit.model.terms
        if isinstance(term, RandomEffect) and term.dim == dim and not term.is_shift
    ]
    if not draws and not others:
        advice = {"subject": "See fit.scores().", "occasion": "See fit.effects() and fit.change()."}
        default = "" if Capability.CLASSES in fit.model.traits else f"Add RandomEffect({facets!r}) to its terms."
        raise ModelError(f"The model has no effect of {dim!r} on a latent scale. {advice.get(dim, default)}".strip())
    shifts = draws["shift"].values if draws else np.full((2, design.count_levels(dim)), np.nan)
    columns = summarize_draws(shifts, ci_prob)
    further_draws = {"points": draws["points"].values if draws else shifts}
    further_draws |= {other: stack_chains(find_draws(fit.idata, other)) for other in others}
    for prefix, values in further_draws.items():
        columns |= summarize_as(prefix, values, ci_prob)
    table = pd.DataFrame(columns).assign(n_ratings=design.count_ratings([dim]).astype(int))
    return pd.concat([design.build_label_table(dim), table], axis=1)


def list_facets_with_effects(fit: Posterior) -> list[str]:
    """Return the further facets whose levels the model gives a location."""
    return [facet for facet in fit.design.further_facets if _get_level_draws(fit, facet)]


def _get_level_draws(fit: Posterior, dim: str) -> xr.Dataset:
    """Return draws of each level's `shift` and `points`, or an empty dataset if the model has no such effect."""
    if Capability.CLASSES in fit.model.traits:
        return xr.Dataset()
    compute = _compute_item_draws if dim == "item" else partial(_compute_level_draws, dim=dim)
    return fit.get_derived_result(DerivedResult(f"levels of {dim}", compute))


def _compute_level_draws(fit: Posterior, dim: str) -> xr.Dataset:
    conditioned = ConditionedGraph.from_fitted_rows(fit)
    graph = conditioned.graph
    locations = [
        term.value for term in graph.terms.select_role("location") if term.axes == (dim,) and not term.is_truth
    ]
    locations += _build_fixed_level_effects(fit, graph, dim)
    if not locations:
        return xr.Dataset()
    shift = -pt.sum(locations, axis=0)

    def evaluate_shifts(samples: Samples) -> np.ndarray:
        evaluated = conditioned.evaluate_outputs([shift], samples, fit.record.seed)
        shifts = np.array([values.copy() for (values,) in evaluated])
        return shifts - compute_average_level(fit, f"{dim}_shift", shifts, 1)

    samples, item_count = Samples.from_idata(fit.idata, SAMPLE_COUNT), fit.design.count_levels("item")
    weights = np.full((item_count, 1), 1 / item_count)
    points = convert_shifts_to_points(fit, samples, evaluate_shifts(samples)[..., None], np.ones(item_count), weights)
    shift_count = max(MAX_SHIFT_VALUES // fit.design.count_levels(dim), SAMPLE_COUNT)
    return _build_dataset(evaluate_shifts(Samples.from_idata(fit.idata, shift_count)), points[..., 0])


def _build_fixed_level_effects(fit: Posterior, graph: Graph, dim: str) -> list[TensorVariable]:
    """Return by level of `dim` its main effect in a `FixedEffect` on the location, as a list of at most one."""
    design = graph.design
    formulas = [term.formula for term in fit.model.terms if isinstance(term, FixedEffect) and term.on == "location"]
    for factor, *others in (term for formula in formulas for term in parse_formula(formula)):
        if not others and find_facet_of_column(design, factor.column) == dim:
            groups = format_group_labels(
                design.covariate(factor.column, "rating").iloc[design.map_levels(dim, "rating")]
            )
            index = design.get_levels("location_term").get_indexer([f"{factor.column}[{group}]" for group in groups])
            return [graph.variables["location_effect"].value[index]]
    return []


def _compute_item_draws(fit: Posterior) -> xr.Dataset:
    """An item's shift is its mean threshold less its mean location, for the fitted subjects and an average rater."""
    if Capability.CULTURES in fit.model.traits and not getattr(fit.model.truth, "has_mean_truth", False):
        raise ModelError("Each culture has its own level for an item; see fit.consensus().")
    design, samples = fit.design, Samples.from_idata(fit.idata, SAMPLE_COUNT)
    subject_count, item_count = design.count_levels("subject"), design.count_levels("item")
    selected_count = np.clip(
        MAX_CELLS * subject_count // design.count_levels(design.scoring_unit, "item"), 1, subject_count
    )
    conditioned = ConditionedGraph.from_average_rater(
        fit, np.linspace(0, subject_count - 1, selected_count).astype(int)
    )
    graph = conditioned.graph
    location = pt.sum([graph.build_lookup(term).gather_rows() for term in graph.terms.select_role("location")], axis=0)
    shift = -location.reshape((-1, item_count)).mean(0)
    if graph.terms.select_role("thresholds"):
        cut_counts = design.n_categories[:, None] - 1
        has_cut = np.arange(cut_counts.max()) < cut_counts
        shift += (pt.where(has_cut, build_item_thresholds(graph), 0) / cut_counts).sum(1)
    steps = np.nan_to_num(np.diff(fit.ratings.points, axis=1))
    cumulative = fit.model.response.cumulative(graph).reshape((-1, *steps.shape)).mean(0)
    points = fit.ratings.points[:, 0] + ((1 - cumulative) * steps).sum(1)
    evaluated = conditioned.evaluate_outputs([shift - shift.mean(), points - points.mean()], samples, fit.record.seed)
    return _build_dataset(*np.stack([np.array(values) for values in evaluated], axis=1))


def _build_dataset(shifts: np.ndarray, points: np.ndarray) -> xr.Dataset:
    return xr.Dataset({"shift": (("sample", "level"), shifts), "points": (("point_sample", "level"), points)})
