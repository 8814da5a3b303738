"""Item keying (direction) and principal axes, estimated from the raw ratings."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from ccttools.components.factors.rotation import compute_leading_eigenvectors
from ccttools.design.design import Design


def compute_standardized_cell_means(design: Design) -> sparse.csc_array:
    """Return mean ratings by scoring unit and item, standardized per item. Unrated cells are 0."""
    assert design.category is not None
    subject, item = design.compute_index(design.scoring_unit), design.compute_index("item")
    rating = design.category.astype(float)
    shape = design.count_levels(design.scoring_unit), design.count_levels("item")
    cells, position = np.unique(subject * shape[1] + item, return_inverse=True)
    rows, columns = np.divmod(cells, shape[1])
    means = np.bincount(position, rating) / np.bincount(position)
    n = np.maximum(np.bincount(columns, minlength=shape[1]), 1)
    means -= (np.bincount(columns, means, shape[1]) / n)[columns]
    sd = np.sqrt(np.bincount(columns, means**2, shape[1]) / n)
    return sparse.csc_array((means / np.where(sd > 1e-9, sd, np.inf)[columns], (rows, columns)), shape=shape)


def count_shared_subjects(design: Design) -> np.ndarray:
    """Return an item-by-item table of the number of subjects, or of visits, rated on both items."""
    dims = design.scoring_unit, "item"
    indices, shape = tuple(map(design.compute_index, dims)), tuple(map(design.count_levels, dims))
    count = sparse.csc_array((np.ones(len(design)), indices), shape=shape)
    rated = (count > 0).astype(np.int64)
    return (rated.T @ rated).toarray()


def compute_principal_axes(design: Design, axis_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first `axis_count` principal axes of the raw item correlations, and their lengths."""
    cells = compute_standardized_cell_means(design)
    return compute_leading_eigenvectors(
        (cells.T @ cells).toarray() / np.maximum(count_shared_subjects(design), 1), axis_count
    )


def estimate_keying(cells: sparse.csc_array) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's sign on the first principal component, and its correlation with the other items' keyed sum.

    The majority of signs is positive; in a tie, the first sign is. Where the evidence is strong, the correlation has
    the item's sign.
    """
    item_count = cells.shape[1]
    if item_count == 1 or not cells.count_nonzero():
        return np.ones(item_count), np.full(item_count, float(item_count == 1))
    gram = LinearOperator((item_count, item_count), matvec=lambda v: cells.T @ (cells @ v), dtype=float)
    component = eigsh(gram, k=1, v0=np.linspace(1, 2, item_count))[1][:, 0]
    signs = np.sign(np.where(np.abs(component) > 1e-9, component, 0))
    signs *= np.sign(signs.sum()) or signs[np.flatnonzero(signs)[0]]
    signs[signs == 0] = 1
    total, present = cells @ signs, (cells != 0).astype(float)
    item_squares, with_total = cells.power(2).sum(0), cells.T @ total
    rest_squares = present.T @ total**2 - 2 * signs * with_total + item_squares
    return signs, (with_total - signs * item_squares) / np.sqrt(np.maximum(item_squares * rest_squares, 1e-12))
