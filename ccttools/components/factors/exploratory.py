"""Exploratory factor model: every item loads on every construct, and only the construct count is specified.

Scores are uncorrelated, and the prior of the loadings is rotation-invariant. Chains sample one orientation, and each
draw is then rotated to simple structure.
"""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.sparse.csgraph import connected_components

from ccttools.components.factors.keying import compute_principal_axes, count_shared_subjects
from ccttools.components.factors.loadings import Layout, Loadings
from ccttools.components.factors.reparameterization import change_basis
from ccttools.components.factors.rotation import find_matched_rotations, find_primary_factors, rotate_loadings
from ccttools.components.factors.structure import Structure
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph
from ccttools.graph.priors import Prior, PriorOrValue
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_quoted

MIN_SALIENT_ITEM_COUNT = 3
SALIENT_PROBABILITY = 0.95  # posterior probability of a loading's sign
CROSS_LOADING_RATIO = 0.5  # relative to the item's largest loading


def require_rotatable(identify: str, log_sd_formula: str | None, priors: Mapping[str, PriorOrValue]) -> None:
    """Raise `ModelError` for settings under which the model is not rotation-invariant."""
    advice = "Fit without it, then pass fit.structure() as factors=."
    if identify != "standardized":
        raise ModelError(f"identify={identify!r} needs to know each construct's items. {advice}")
    if log_sd_formula:
        raise ModelError(f"spread= needs to know each construct's items. {advice}")
    for name in ("loading", "score_effect", "change_effect"):
        prior = priors.get(name, Prior("Normal"))
        if not (isinstance(prior, Prior) and prior.is_spherical):
            raise ModelError(
                f"Constructs can be rotated only if the prior for {name!r} is a Normal with mu=0, not {prior!r}."
            )


class FreeLoadings(Loadings):
    """`structure` assigns items by largest loading: from the raw ratings, and after `rotate_draws` from the draws."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.count_levels("item"), len(self.structure.names)

    def find_small_constructs(self) -> list[int]:
        return []

    def check_identification(self) -> str | None:
        item_count, n = self.shape
        is_linked = (count_shared_subjects(self.design) > 1) & ~np.eye(item_count, dtype=bool)
        if self.design.count_levels("subject") <= n:
            return f"{n} constructs need more than {n} subjects"
        if connected_components(is_linked)[0] > 1:
            return "the items fall into sets that share no subjects, so their constructs cannot be related"
        if len(isolated := np.flatnonzero(is_linked.sum(1) < n)):
            return (
                f"{format_quoted(self._get_item_labels(isolated.tolist()))} must share subjects with {n} other items "
                f"to load on {n}"
            )
        if (pair_count := is_linked.sum() // 2) < (free_count := item_count * n - n * (n - 1) // 2):
            return (
                f"{n} constructs take {free_count} free loadings, but the ratings give only {pair_count} correlations "
                "between items. Ask for fewer, or list their items"
            )
        return None

    def build_layout(self) -> Layout:
        indices = np.arange(np.prod(self.shape))
        zeros = np.zeros(indices.size)
        return Layout(zeros, indices, indices, zeros + 1, indices % self.shape[1], zeros)

    def build(self, graph: Graph, construct_sd: TensorVariable | None) -> TensorVariable:
        table = super().build(graph, construct_sd)
        if self.design.category is not None:
            axes, lengths = compute_principal_axes(self.design, self.shape[1])
            fix_orientation(graph, np.linalg.qr(axes, mode="complete")[0], np.maximum(lengths, 0.5))
        return table

    def rotate_draws(self, draws: Draws) -> None:
        """Rotate `draws` to simple structure, in place. They may have been rotated before."""
        sample_shape, n = draws["loading"].shape[:2], self.shape[1]
        cholesky = draws["construct_corr_root"].astype(float) if self.correlated else np.eye(n)
        unrotated = draws["loading"].astype(float) @ cholesky
        rotation = find_matched_rotations(unrotated.reshape(-1, *self.shape), self.correlated).reshape(
            *sample_shape, n, n
        )
        correlation = np.where(np.eye(n), 1, rotation.mT @ rotation)
        new_cholesky = np.linalg.cholesky(correlation)
        matrix, of_uncorrelated = np.linalg.inv(cholesky).mT @ rotation, rotation @ np.linalg.inv(new_cholesky).mT
        change_basis(draws, matrix, of_uncorrelated, self.design)
        if self.correlated:
            draws["construct_corr"][:], draws["construct_corr_root"][:] = correlation, new_cholesky
        # Points and raw means use the item assignment of the rotated loadings.
        structure = Structure.from_loadings(rotate_loadings(unrotated, rotation).mean((0, 1)), self.design)
        self.design.choices.revise_estimate("structure", asdict(structure))

    def build_notes(self, draws: Draws) -> list[str]:
        loading, names = draws["loading"].reshape(-1, *self.shape), self.structure.names
        mean = loading.mean(0)
        is_primary = find_primary_factors(mean)[:, None] == np.arange(len(names))
        is_salient = (loading * mean > 0).mean(0) > SALIENT_PROBABILITY
        is_cross_loading = (
            is_salient & ~is_primary & (np.abs(mean) > CROSS_LOADING_RATIO * np.abs(mean).max(1, keepdims=True))
        )
        listing = (
            f"{name}: {format_quoted(self._get_item_labels(items), 12)}"
            for name, items in zip(names, self.structure.items, strict=True)
        )
        notes = [f"The constructs were found by rotation. Points are means over these items. {'; '.join(listing)}."]
        findings = {
            "Reflected in points and raw means, because they load negatively": (
                is_salient & is_primary & (mean < 0)
            ).any(1),
            "Loading clearly on more than one construct": is_cross_loading.any(1),
            "Loading clearly on no construct": ~is_salient.any(1),
        }
        for finding, items in findings.items():
            if items.any():
                notes.append(f"{finding}: {format_quoted(self._get_item_labels(np.flatnonzero(items).tolist()), 12)}.")
        for name, count in zip(names, (is_salient & is_primary).sum(0), strict=True):
            if count < MIN_SALIENT_ITEM_COUNT:
                notes.append(f"Under {MIN_SALIENT_ITEM_COUNT} items clearly belong to {name!r}; try fewer constructs.")
        return notes


def fix_orientation(graph: Graph, basis: np.ndarray, lengths: np.ndarray) -> None:
    """Sample only loadings that are lower triangular in the orthonormal `basis`, with initial diagonal `lengths`.

    Every loading matrix has one such rotation. The Jacobian is the volume of the omitted rotations, so the posterior
    of rotation-invariant quantities does not depend on `basis`. Chains mix well if its first vectors are close to the
    loadings.
    """
    rv, n = graph.variables["free_loading"].value, lengths.size
    row, column = np.tril_indices(len(basis), m=n)
    power = np.where(row == column, n - 1.0 - column, 0)
    graph.coordinates.add_block(rv, row.shape)
    graph.coordinates.set_initial_value(rv, np.where(row == column, lengths[column], 0))
    free = graph.coordinates.blocks[rv.name].coordinates

    # The last diagonal value is unconstrained in sign: with a superfluous construct, it passes through 0.
    bounded, powers = pytensor.shared(np.flatnonzero(power)), pytensor.shared(power[power > 0])
    diagonal = pt.softplus(free[bounded])
    values = pt.set_subtensor(free[bounded], diagonal)
    triangle = pt.inc_subtensor(pytensor.shared(np.zeros(len(basis) * n))[pytensor.shared(row * n + column)], values)
    table = pytensor.shared(basis) @ triangle.reshape((graph.model.dim_lengths["item"], -1))
    graph.coordinates.set_unconstrained_value(
        rv, table.ravel(), (powers * pt.log(diagonal) + free[bounded] - diagonal).sum()
    )
