"""Whether the covariances between items determine the loadings and the constructs' correlations."""

from collections.abc import Collection

import numpy as np
import pandas as pd


def find_unidentified_constructs(
    q_matrix: np.ndarray, correlated: bool, has_variances: bool, constrained: Collection[int]
) -> list[int]:
    """Return the constructs whose loadings can move along the null space of the covariances' Jacobian.

    The rank at a random point is that at almost every point. Items' variances count only with `has_variances`.
    The `constrained` constructs have one loading for all of their items.
    """
    construct_count = q_matrix.shape[1]
    # Further items with the same constructs add nothing to the rank, and would make the Jacobian large.
    q = pd.DataFrame(q_matrix).groupby(list(range(construct_count))).head(2 * construct_count + 3).to_numpy()
    rng = np.random.default_rng(0)
    loading = q * rng.uniform(0.5, 1.5, q.shape)
    correlation = np.corrcoef(rng.normal(size=(construct_count, 10 * construct_count))) if correlated else None
    weighted = loading if correlation is None else loading @ correlation
    pairs = np.triu_indices(len(q), 0 if has_variances else 1)

    def differentiate_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first[pairs[0]] * second[pairs[1]] + second[pairs[0]] * first[pairs[1]]

    parameter_constructs, columns = [], []
    for k, members in enumerate(q.T):
        # A constrained construct with a single item has its loading fixed.
        directions = [loading[:, k]] * (members.sum() > 1).item() if k in constrained else np.eye(len(q))[members]
        columns += [differentiate_product(direction, weighted[:, k]) for direction in directions]
        parameter_constructs += [k] * len(directions)
    if correlated:
        columns += [
            differentiate_product(loading[:, a], loading[:, b]) for a in range(construct_count) for b in range(a)
        ]
    jacobian = np.array(columns)
    values, vectors = np.linalg.eigh(jacobian @ jacobian.T)
    movement = np.abs(vectors[: len(parameter_constructs), values < 1e-13 * values[-1]]).sum(1)
    return sorted({owner for owner, size in zip(parameter_constructs, movement, strict=True) if size > 1e-4})
