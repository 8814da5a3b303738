"""Minimum residual factor analysis of an agreement matrix, ignoring its diagonal and missing entries."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.optimize import Bounds, minimize
from scipy.sparse.csgraph import connected_components

START_COUNT = 3  # leading eigenvectors; the loss has several minima when their eigenvalues are close


def agreement_factors(agreement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each rater's competence, and loading on a second factor of the residuals.

    Their sums of squares are the two eigenvalues that UCINET reports. Both are NaN for raters whose
    competence is not identifiable from the observed pairs.
    """
    identifiable = _find_identifiable_raters(~np.isnan(agreement) & ~np.eye(len(agreement), dtype=bool))
    first, second = np.full((2, len(agreement)), np.nan)
    if identifiable.any():
        submatrix = agreement[np.ix_(identifiable, identifiable)]
        first[identifiable] = competence = fit_minres_loadings(submatrix, np.ones(len(submatrix)))
        # Without this limit, noise lets one loading diverge while the others shrink.
        second[identifiable] = fit_minres_loadings(
            submatrix - np.outer(competence, competence), np.sqrt(1 - competence**2)
        )
    return first, second


def fit_minres_loadings(matrix: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Return the loadings, at most `limit` in magnitude and positive on average, whose products best fit `matrix`."""
    n = len(matrix)
    observed = ~np.isnan(matrix) & ~np.eye(n, dtype=bool)
    target = np.where(observed, matrix, 0)

    def compute_loss(loading: np.ndarray) -> tuple[float, np.ndarray]:
        residual = observed * np.outer(loading, loading) - target
        return np.vdot(residual, residual), 4 * residual @ loading

    values, vectors = eigh(target, subset_by_index=(max(n - START_COUNT, 0), n - 1))
    starts = np.clip((vectors * np.sqrt(np.abs(values) / observed.mean())).T, -limit, limit)
    options = {"ftol": 1e-15, "gtol": 1e-10}
    fits = [
        minimize(compute_loss, x, jac=True, method="L-BFGS-B", bounds=Bounds(-limit, limit), options=options)
        for x in starts
    ]
    loading = min(fits, key=lambda fit: fit.fun).x
    return loading if loading.sum() >= 0 else -loading


def _find_identifiable_raters(observed: np.ndarray) -> np.ndarray:
    """Return a mask of the largest connected component of `observed` that has a cycle of odd length.

    A bipartite component is not identifiable: one part's competences can double while the other's halve.
    """
    n, pairs = len(observed), sparse.csr_array(observed)
    # In the bipartite double cover, an odd cycle connects the two copies of a rater.
    component = connected_components(sparse.block_array([[None, pairs], [pairs, None]]), directed=False)[1]
    has_odd_cycle = component[:n] == component[n:]
    return has_odd_cycle & (component[:n] == np.bincount(component[:n], has_odd_cycle).argmax())
