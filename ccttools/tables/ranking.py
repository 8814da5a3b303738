"""The mean points of groups of subjects, their ranks and their differences."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import chi2, rankdata

from ccttools.components.judges.judges import find_judges
from ccttools.data.audit import find_connected_components
from ccttools.data.decoding import compute_point_range
from ccttools.data.facet import Facet
from ccttools.data.labels import find_label
from ccttools.posterior.posterior import Posterior
from ccttools.tables.grouping import Grouping, has_group_means, list_modelled_columns
from ccttools.tables.linkage import find_unit_components
from ccttools.tables.scored import ScoreDraws, require_scores
from ccttools.tables.summaries import build_level_grid, summarize_draws, validate_ci_prob
from ccttools.utils.errors import ModelError, require_choice


def rank_groups(
    fit: Posterior, column: str, population: bool, best: str, occasion: Any, ci_prob: float
) -> pd.DataFrame:
    require_choice("best", best, ("highest", "lowest"))
    grouping, score_draws = _prepare_groups(fit, column, population, occasion, ci_prob)
    means, raw_means = _compute_group_means(fit, score_draws, grouping, np.ones(grouping.units.size), population)
    costs = -means if best == "highest" else means
    is_best = costs == costs.min(1, keepdims=True)
    # Tied groups share the whole range of their ranks.
    lower, upper = (
        np.quantile(rankdata(costs, method, axis=1), quantile, axis=0, method="inverted_cdf").astype(int)
        for method, quantile in (("min", (1 - ci_prob) / 2), ("max", (1 + ci_prob) / 2))
    )
    construct_count = score_draws.constructs.size
    table = build_level_grid({"group": grouping.labels, "construct": score_draws.constructs}).assign(
        **summarize_draws(means, ci_prob),
        rank=rankdata(costs.mean(0), "min", axis=0).astype(int).ravel(),
        rank_lower=lower.ravel(),
        rank_upper=upper.ravel(),
        prob_best=(is_best / is_best.sum(1, keepdims=True)).mean(0).ravel(),
        raw_mean=raw_means.ravel(),
        n_subjects=grouping.sizes.repeat(construct_count),
        rests_on_prior=not _are_linked(fit, grouping),
    )
    if find_judges(fit.model):
        table = table.assign(**_count_effective_subjects(score_draws, grouping))
    order = np.lexsort((table["rank"], table.index % construct_count))
    return _add_shrinkage_note(fit, grouping, table.iloc[order].reset_index(drop=True))


def compare_groups(
    fit: Posterior, column: str, a: Any, b: Any, population: bool, occasion: Any, ci_prob: float
) -> pd.DataFrame:
    all_groups, score_draws = _prepare_groups(fit, column, population, occasion, ci_prob)
    indices = [find_label(label, all_groups.labels, "group", f" in column {all_groups.column!r}") for label in (a, b)]
    if indices[0] == indices[1]:
        raise ModelError(f"a and b must be different groups, but both are {a!r}.")
    pair = _pair_groups(fit, all_groups.select_units(np.isin(all_groups.group, indices)))
    # Each level of the crossed column counts equally in both groups, however many subjects it has there.
    cell = pd.factorize(2 * pair.cluster + pair.group)[0]
    weights = 1 / np.bincount(cell)[cell] if _is_matched(fit, pair) else np.ones(cell.size)
    means, raw_means = _compute_group_means(fit, score_draws, pair, weights, population)
    first, second = np.argsort(indices)
    difference = means[:, first] - means[:, second]
    table = pd.DataFrame({"construct": score_draws.constructs}).assign(
        **summarize_draws(difference, ci_prob),
        prob_greater=(difference > 0).mean(0),
        raw_difference=raw_means[first] - raw_means[second],
        paired_by=pair.paired_by,
        n_subjects_a=pair.sizes[first],
        n_subjects_b=pair.sizes[second],
        rests_on_prior=not _are_linked(fit, pair),
    )
    return _add_shrinkage_note(fit, all_groups, table)


def _prepare_groups(
    fit: Posterior, column: str, population: bool, occasion: Any, ci_prob: float
) -> tuple[Grouping, ScoreDraws]:
    validate_ci_prob(ci_prob)
    require_choice("population", population, (False, True))
    require_scores(fit)
    return Grouping.from_column(fit, column, occasion), ScoreDraws.from_fit(fit)


def _is_matched(fit: Posterior, pair: Grouping) -> bool:
    """An id column outside the model may only number the subjects within each group, so it must not drop any."""
    return pair.paired_by in list_modelled_columns(fit)


def _pair_groups(fit: Posterior, pair: Grouping) -> Grouping:
    """Restrict two groups to the levels of the crossed column that they share, if there are any."""
    is_shared = np.isin(pair.cluster, np.intersect1d(pair.cluster[pair.group == 0], pair.cluster[pair.group == 1]))
    if not is_shared.any():
        return replace(pair, paired_by=None)
    return pair.select_units(is_shared) if _is_matched(fit, pair) else pair


def _compute_group_means(
    fit: Posterior, score_draws: ScoreDraws, grouping: Grouping, weights: np.ndarray, population: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean points by draw, group and construct, and the raw means by group and construct."""
    assert score_draws.raw is not None
    membership = csr_array((weights, (grouping.group, np.arange(weights.size))))
    points, raw = score_draws.points[:, grouping.units], score_draws.raw[grouping.units]
    means = _average_by_group(membership, points, np.ones((1, weights.size)))
    if population:
        means = _add_sampling_error(fit, grouping, membership, points, means)
    counts = membership @ np.isfinite(raw)
    return means, membership @ np.nan_to_num(raw) / np.where(counts > 0, counts, np.nan)


def _average_by_group(membership: csr_array, points: np.ndarray, draw_weights: np.ndarray) -> np.ndarray:
    """`membership` holds weights by group and unit, which `draw_weights` multiply by draw and unit."""
    totals = [membership @ (values * draw_weights).T for values in np.moveaxis(points, 2, 0)]
    return (np.array(totals) / (membership @ draw_weights.T)).T


def _add_sampling_error(
    fit: Posterior, grouping: Grouping, membership: csr_array, points: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Return draws of the population means, by a Bayesian bootstrap of the clusters within each draw of `points`."""
    cluster_counts = grouping.count_sampled_clusters()
    rng = np.random.default_rng(fit.record.seed)
    draw_weights = rng.standard_exponential((len(points), grouping.cluster.max() + 1))[:, grouping.cluster]
    errors = _average_by_group(membership, points, draw_weights) - means
    # The bootstrap's variance is s^2 (n - 1) / (n (n + 1)). This factor gives it the spread of a t interval.
    counts, count_index = np.unique(cluster_counts, return_inverse=True)
    factors = np.sqrt((counts + 1) / chi2.isf(rng.random((len(points), 1)), counts - 1))
    bounds = (None, None) if fit.ratings.kind == "continuous" else compute_point_range(fit.ratings)
    return np.clip(means + errors * factors[:, count_index, None], *bounds)


def _count_effective_subjects(score_draws: ScoreDraws, grouping: Grouping) -> dict[str, np.ndarray]:
    """Return the subjects with reference ratings, and the number n that gives a raw mean the posterior's variance.

    For n of a group's N subjects, that variance is within * (1 / n - 1 / N) + noise / n.
    """
    assert score_draws.raw is not None
    points, raw = score_draws.points[:, grouping.units], score_draws.raw[grouping.units]
    membership = csr_array((np.ones(grouping.units.size), (grouping.group, np.arange(grouping.units.size))))
    means, sizes = _average_by_group(membership, points, np.ones((1, len(raw)))), grouping.sizes[:, None]
    within = membership @ ((points - means[:, grouping.group]) ** 2).mean(0) / np.maximum(sizes - 1, 1)
    noise = np.nansum(((points - raw) ** 2).mean(0), axis=0) / np.maximum(np.isfinite(raw).sum(0), 1)
    return {
        "n_reference_subjects": (membership @ np.isfinite(raw)).astype(int).ravel(),
        "effective_subjects": ((within + noise) / (means.var(0) + within / sizes)).ravel(),
    }


def _are_linked(fit: Posterior, grouping: Grouping) -> bool:
    """Return whether chains of shared raters connect all groups."""
    components = find_unit_components(fit.design)
    by_unit = Facet(pd.RangeIndex(components.max() + 1), components[grouping.units])
    return not find_connected_components(Facet(grouping.labels, grouping.group), by_unit)[0].any()


def _add_shrinkage_note(fit: Posterior, grouping: Grouping, table: pd.DataFrame) -> pd.DataFrame:
    if has_group_means(fit, grouping):
        return table
    return table.assign(note=f"the model has no mean per level of {grouping.column!r}, so differences are shrunk")
