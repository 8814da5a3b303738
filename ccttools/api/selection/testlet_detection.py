"""Detects clusters of items whose raw means correlate more than one construct explains, for the default model."""

import numpy as np

from ccttools.classical.minres import fit_minres_loadings
from ccttools.components.common.censoring import detect_censored_cells
from ccttools.components.factors.keying import compute_standardized_cell_means, count_shared_subjects
from ccttools.components.factors.structure import Structure, compute_item_keys
from ccttools.design.design import Design

MIN_ITEM_COUNT, MAX_ITEM_COUNT = 4, 200  # per construct
MIN_UNIQUE_VARIANCE = 0.02
MIN_SUBJECT_COUNT = 30  # for each pair of items
MIN_EIGENVALUE = 0.15  # of the residual correlations; below it, intervals hardly change
MAX_SINGLE_CLUSTER_PROPORTION = 0.4


def detect_testlets(design: Design, structure: Structure, traits: frozenset[str]) -> list[list[str]]:
    """Return, for each construct whose items are locally dependent, the one or two clusters that explain most of it.

    Items with a ceiling or floor are left out, because their skew alone makes their raw means correlate.
    """
    labels, keys = design.get_levels("item").astype(str), compute_item_keys(design)
    is_eligible = structure.build_q_matrix(len(labels)).sum(1) == 1
    is_censored = detect_censored_cells(design, traits).ravel()[design.compute_index(*design.truth_dims)] != 0
    is_eligible[design.compute_index("item")[is_censored]] = False
    blocks = [np.array(items)[is_eligible[items]] for items in structure.items]
    if not (blocks := [items for items in blocks if MIN_ITEM_COUNT <= items.size <= MAX_ITEM_COUNT]):
        return []
    cells, subject_counts = compute_standardized_cell_means(design), count_shared_subjects(design)
    testlets = []
    for items in blocks:
        counts = subject_counts[np.ix_(items, items)]
        if counts.min() < MIN_SUBJECT_COUNT:
            continue
        products = (cells[:, items].T @ cells[:, items]).toarray() * np.outer(keys[items], keys[items])
        clusters = _split_items(products / counts, counts.min())
        testlets += [labels[items[cluster]].tolist() for cluster in clusters]
    return testlets


def _split_items(correlation: np.ndarray, subject_count: int) -> list[np.ndarray]:
    """Split the items along the leading eigenvector of what one factor leaves, and return the clusters' indices."""
    item_count = len(correlation)
    loading = fit_minres_loadings(correlation, np.full(item_count, np.sqrt(1 - MIN_UNIQUE_VARIANCE)))
    unique_sd = np.sqrt(1 - loading**2)
    residual = (correlation - np.outer(loading, loading)) / np.outer(unique_sd, unique_sd) * (1 - np.eye(item_count))
    eigenvalues, eigenvectors = np.linalg.eigh(residual)
    noise_edge = 2 * np.sqrt(item_count / subject_count)  # of the spectrum of sample correlations that are truly 0
    if eigenvalues[-1] < max(MIN_EIGENVALUE, noise_edge):
        return []
    order, sizes = np.argsort(eigenvectors[:, -1]), np.arange(1, item_count)
    centered = eigenvectors[order, -1] - eigenvectors[:, -1].mean()
    between_variance = np.cumsum(centered)[:-1] ** 2 / (sizes * (item_count - sizes))
    smaller, larger = sorted(map(np.sort, np.split(order, [sizes[between_variance.argmax()]])), key=len)
    if smaller.size < 2:
        return []
    return (
        [smaller] if smaller.size <= MAX_SINGLE_CLUSTER_PROPORTION * item_count else sorted([smaller, larger], key=min)
    )
