"""Draws of the raters' shifts, of their effects in scale points, and of the raters' fair averages."""

import numpy as np
import xarray as xr

from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.posterior.average_level import get_standard_shift
from ccttools.posterior.draws import Samples
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.predictive_graph import AVERAGE, ConditionedGraph, build_average_rater_design
from ccttools.tables.facets import SAMPLE_COUNT
from ccttools.tables.points import compute_shifted_points, condition_on_spaced_subjects
from ccttools.tables.rater_panel import RaterPanel


def convert_rater_shifts(fit: Posterior, design: Design, samples: Samples, shifts: np.ndarray) -> xr.Dataset:
    """Return `shift`, `points` and `fair_average` by sample and rater, for the subjects of `design`."""
    item_count = design.count_levels("item")
    keys, weights = np.ones(item_count), np.full((item_count, 1), 1 / item_count)
    spaced = condition_on_spaced_subjects(fit, design)
    draws = {
        "shift": shifts,
        "points": compute_shifted_points(spaced, samples, shifts[..., None], keys, weights)[0][..., 0],
    }
    if Capability.CULTURES not in fit.model.traits:  # cultures share no average truth
        from_standard = (shifts - get_standard_shift(fit, samples)[:, None])[..., None]
        changes, unshifted = compute_shifted_points(
            _condition_on_average_subject(fit, design), samples, from_standard, keys, weights
        )
        draws["fair_average"] = unshifted + changes[..., 0]
    return xr.Dataset({name: (("sample", "rater"), values) for name, values in draws.items()})


def compute_fitted_shifts(panel: RaterPanel) -> xr.Dataset:
    """Return `convert_rater_shifts` for the fitted raters, or an empty dataset if the model has no shift."""
    fit = panel.fit
    samples = Samples.from_idata(fit.idata, SAMPLE_COUNT)
    shifts = panel.evaluate_shifts(samples)
    return xr.Dataset() if shifts is None else convert_rater_shifts(fit, fit.design, samples, shifts)


def _condition_on_average_subject(fit: Posterior, source: Design) -> ConditionedGraph:
    """Build the graph of one subject's rows, in which every facet but the item is at the mean of its levels."""
    design = build_average_rater_design(fit, np.array([0]), source)
    positions = {dim: np.array([AVERAGE]) for dim in design.groupings}
    return ConditionedGraph(
        fit, design, positions | {"occasion": np.arange(design.count_levels("occasion"))}, (), source
    )
