"""Converts latent values to scale points, the expected ratings of an average rater."""

import numpy as np
import xarray as xr
from scipy.interpolate import CubicSpline

from ccttools.components.factors.structure import Structure, get_halo_keys
from ccttools.data import Ratings
from ccttools.data.decoding import convert_to_points, reflect_points
from ccttools.design.design import Design
from ccttools.likelihood.cumulative import compute_category_probabilities
from ccttools.posterior.average_level import compute_average_level
from ccttools.posterior.draws import Samples, find_draws, stack_chains
from ccttools.posterior.posterior import DerivedResult, Posterior
from ccttools.posterior.prediction import select_samples
from ccttools.posterior.predictive_graph import ConditionedGraph

CELLS_PER_CHUNK = 100_000
SHIFT_ROW_COUNT, SHIFT_GRID_SIZE = 600, 9


def compute_item_masks(fit: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks by item and construct: the item measures it, and loads negatively with probability > 0.95."""
    return build_item_masks(fit.design, stack_chains(find_draws(fit.idata, "loading")))


def build_item_masks(design: Design, loading_draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    measures = Structure.from_factors(None, design).build_q_matrix(design.count_levels("item"))
    return measures, (loading_draws < 0).mean(0) > 0.95


def find_reflected_items(fit: Posterior) -> np.ndarray:
    """Return a mask of the items that some score reflects. A negative loading cancels `reverse=`."""
    if "score" not in fit.idata["posterior"]:
        return np.zeros(fit.design.count_levels("item"), dtype=bool)
    measures, is_negative = compute_item_masks(fit)
    return (measures & (is_negative != fit.ratings.reversed[:, None])).any(1)


def compute_average_ratings(fit: Posterior, design: Design | None = None, samples: Samples | None = None) -> xr.Dataset:
    """Return draws of each cell's `expected` rating, in the original coding, and of each subject's `points`.

    Also return each cell's mean `truth` and category `probability`, and each sample's chain and draw. With occasions,
    the dim `subject` indexes visits. `samples` may belong to another `design` than the fit's.
    """
    design, ratings = design or fit.design, fit.ratings
    n_subjects, unit_count, n_items = (design.count_levels(dim) for dim in ("subject", design.scoring_unit, "item"))
    samples = samples or select_samples(fit, unit_count * n_items)
    cells = dict(zip(("case", "item"), design.split_pairs(design.qualify_name("cell")).values(), strict=True))
    has_scores = "loading" in fit.idata["posterior"]
    measures, is_negative = compute_item_masks(fit) if has_scores else np.zeros((2, n_items, 0), dtype=bool)
    weight = measures / measures.sum(0)
    endpoint_sum = reflect_points(ratings, np.arange(n_items), 0.0)

    expected = np.empty((len(samples), cells["item"].size), dtype=np.float32)
    points = np.empty((len(samples), unit_count, measures.shape[1]), dtype=np.float32)
    cumulative, truth = (
        np.zeros((cells["item"].size, ratings.points.shape[1] - 1)),
        np.zeros(cells["item"].size),
    )
    steps, lowest = np.nan_to_num(np.diff(ratings.points, axis=1)), ratings.points[:, 0]
    for subjects in np.array_split(np.arange(n_subjects), min(n_subjects, -(-unit_count * n_items // CELLS_PER_CHUNK))):
        conditioned = ConditionedGraph.from_average_rater(fit, subjects, design)
        scoring_units = np.flatnonzero(np.isin(design.subject_of_scoring_unit, subjects))
        graph = conditioned.graph
        truths = [graph.build_lookup(term).gather_rows() for term in graph.terms if term.is_truth or term.is_by_culture]
        outputs = [fit.model.response.cumulative(graph), sum(truths[1:], truths[0])]
        cell_slice = slice(*np.searchsorted(cells["case"], [scoring_units[0], scoring_units[-1] + 1]))
        rows = (cells["case"][cell_slice] - scoring_units[0]) * n_items + cells["item"][cell_slice]
        total_cumulative, total_truth = (
            np.zeros((scoring_units.size * n_items, steps.shape[1]), order="F"),  # as `GatherRows` returns them
            np.zeros(scoring_units.size * n_items),
        )
        row_steps, row_highest = (np.tile(x, scoring_units.size) for x in (steps.T, lowest + steps.sum(1)))
        for k, (sample_cumulative, location) in enumerate(
            conditioned.evaluate_outputs(outputs, samples, fit.record.seed)
        ):
            value = (row_highest - np.einsum("cr,cr->r", sample_cumulative.T, row_steps)).reshape(-1, n_items)
            points[k, scoring_units] = value @ (weight * (1 - 2 * is_negative)) + endpoint_sum @ (weight * is_negative)
            expected[k, cell_slice] = np.where(ratings.reversed, endpoint_sum - value, value).ravel()[rows]
            total_cumulative += sample_cumulative
            total_truth += location
        cumulative[cell_slice], truth[cell_slice] = (
            total_cumulative[rows] / len(samples),
            total_truth[rows] / len(samples),
        )
    return xr.Dataset(
        {
            "expected": (("sample", "cell"), expected),
            "points": (("sample", "subject", "construct"), points),
            "truth": ("cell", truth),
            "probability": (("cell", "category"), compute_category_probabilities(cumulative)),
            "from_chain": ("sample", samples.chain),
            "from_draw": ("sample", samples.draw),
        }
    )


def compute_raw_points(ratings: Ratings, design: Design) -> np.ndarray:
    """Return each rating in scale points, after `reverse=`."""
    assert design.category is not None
    return convert_to_points(ratings, design.compute_index("item"), design.category)


def compute_raw_means(
    ratings: Ratings, design: Design, item_masks: tuple[np.ndarray, np.ndarray], rating_mask: np.ndarray | bool = True
) -> np.ndarray:
    """Return the mean rating by scoring unit and construct, with the same items reflected as in `points`."""
    values = compute_raw_points(ratings, design)
    item, unit_index = design.compute_index("item"), design.compute_index(design.scoring_unit)
    unit_count, reflected_values = design.count_levels(design.scoring_unit), reflect_points(ratings, item, values)
    means = []
    for measures, is_negative in zip(*(table.T for table in item_masks), strict=True):
        is_included = measures[item] & rating_mask
        count = np.bincount(unit_index, is_included, unit_count)
        total = np.bincount(unit_index, is_included * np.where(is_negative[item], reflected_values, values), unit_count)
        means.append(total / np.where(count > 0, count, np.nan))
    return np.stack(means, axis=1)


def compute_rater_points(fit: Posterior) -> xr.Dataset:
    """Return draws of the effect of each rater's shift in scale `points`, relative to an average rater.

    If shifts differ by construct, `construct_points` holds the effect on each construct's points.
    """
    samples, item_count = Samples.from_idata(fit.idata, 1000), fit.design.count_levels("item")
    tables: dict[str, tuple] = {}
    if "rater_shift" in fit.idata["posterior"]:
        weights = np.full((item_count, 1), 1 / item_count)
        shifts = subtract_average_rater(fit, samples["rater_shift"][..., None])
        points = convert_shifts_to_points(fit, samples, shifts, np.ones(item_count), weights)
        tables["points"] = ("sample", "rater"), points[..., 0]
    if "construct_shift" in fit.idata["posterior"]:
        measures, is_negative = compute_item_masks(fit)
        weights = measures / measures.sum(0) * (1 - 2 * is_negative)
        keys, bias = get_halo_keys(fit.design), samples["construct_bias"]
        # The common shift moves reverse-keyed items the other way in points.
        shifts = bias + (samples["construct_shift"] - bias) * (keys @ measures / measures.sum(0))
        points = convert_shifts_to_points(fit, samples, subtract_average_rater(fit, shifts), keys, weights)
        tables["construct_points"] = ("sample", "rater", "construct"), points
    return xr.Dataset(tables)


def subtract_average_rater(fit: Posterior, shifts: np.ndarray) -> np.ndarray:
    """`shifts` are by sample and rater. Any raters after the fitted ones have no part in the average."""
    fitted = shifts[:, : fit.design.count_levels("rater")].astype(float)
    return shifts - compute_average_level(fit, "rater_shift", fitted, 1)


def convert_shifts_to_points(
    fit: Posterior, samples: Samples, shifts: np.ndarray, keys: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Convert `shifts`, by sample, level and column, to changes in the sum of items that a column of `weights` gives.

    A shift is from the average level, in the direction of each item's key.
    All levels are averaged over the same subset of subjects.
    """
    return compute_shifted_points(condition_on_spaced_subjects(fit, fit.design), samples, shifts, keys, weights)[0]


def condition_on_spaced_subjects(fit: Posterior, design: Design) -> ConditionedGraph:
    """Build the average rater's graph for evenly spaced subjects of `design`, with about SHIFT_ROW_COUNT rows."""
    subject_count = (
        SHIFT_ROW_COUNT
        // design.count_levels("item")
        * design.count_levels("subject")
        // design.count_levels(design.scoring_unit)
    )
    subjects = np.linspace(
        0, design.count_levels("subject") - 1, np.clip(subject_count, 1, design.count_levels("subject"))
    )
    return ConditionedGraph.from_average_rater(fit, subjects.astype(int), design)


def compute_shifted_points(
    conditioned: ConditionedGraph, samples: Samples, shifts: np.ndarray, keys: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the changes of `convert_shifts_to_points` on the rows of `conditioned`.

    Also return, by sample and column, the weighted sum of the items' expected points without a shift.
    """
    fit, graph = conditioned.fit, conditioned.graph
    steps = np.nan_to_num(np.diff(fit.ratings.points, axis=1))
    item = graph.design.compute_index("item")
    # The grid must contain 0, and have a width even if all shifts are equal.
    shift_grid = np.linspace(min(shifts.min(), -0.01), max(shifts.max(), 0.01), SHIFT_GRID_SIZE)
    cumulative = fit.model.response.cumulative(graph, shift=np.outer(shift_grid, keys[item])[..., None])
    row_weights = steps[item, :, None] * weights[item, None] * len(weights) / item.size
    levels = -cumulative.reshape((SHIFT_GRID_SIZE, -1)) @ row_weights.reshape(-1, weights.shape[1])
    # A spline is linear in its values, so one basis serves all samples.
    basis = CubicSpline(shift_grid, np.eye(SHIFT_GRID_SIZE))
    at_zero, points = basis(0.0), np.empty(shifts.shape, dtype=np.float32)
    unshifted = np.empty((len(samples), weights.shape[1]))
    for sample, (values,) in enumerate(conditioned.evaluate_outputs([levels], samples, fit.record.seed)):
        unshifted[sample] = at_zero @ values
        points[sample] = (basis(shifts[sample]) * values.T).sum(-1) - unshifted[sample]
    return points, unshifted + (fit.ratings.points[:, 0] + steps.sum(1)) @ weights


AVERAGE_RATINGS = DerivedResult("average_ratings", compute_average_ratings)


RATER_POINTS = DerivedResult("rater_points", compute_rater_points)
