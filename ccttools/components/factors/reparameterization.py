"""Changes of the constructs' unit, sign and origin under which the likelihood is invariant."""

import numpy as np

from ccttools.components.common.rescaling import RESCALING, iterate_rescaled
from ccttools.components.factors.loadings import Loadings
from ccttools.design.design import Design
from ccttools.graph.component import Draws


def change_unit(draws: Draws, factor: np.ndarray, loadings: Loadings) -> None:
    """Multiply scores by a `factor` per draw and construct, in place. `loadings` is the resulting identification."""
    for name, axes, power in iterate_rescaled(draws, loadings.design):
        for axis in axes:
            draws[name] *= _expand_to_match(draws[name], factor**power if power else np.sign(factor), axis)
    for name, multiplier in (("construct_mean", factor), ("construct_sd", np.abs(factor))):
        if name in draws:
            draws[name] *= multiplier
    draws["loading"] /= factor[:, :, None, :]
    if "free_loading" in draws:
        layout, flat = loadings.build_layout(), draws["loading"].reshape(*factor.shape[:2], -1)
        draws["free_loading"][..., layout.source] = flat[..., layout.flat_index] * layout.sign


def change_basis(draws: Draws, matrix: np.ndarray, of_uncorrelated: np.ndarray, design: Design) -> None:
    """Multiply scores by a `matrix` per draw, in place, and compensate in the loadings, which must all be free.

    Variables without a unit are multiplied by the scores' Cholesky factor in the graph, and by `of_uncorrelated` here.
    """
    of_loadings = np.linalg.inv(matrix).mT
    by_power = {1: matrix, 0: of_uncorrelated, -1: of_loadings}
    for name, axes, power in iterate_rescaled(draws, design):
        for chain, values in enumerate(draws[name] if len(axes) == 1 else ()):  # a chain at a time, to save memory
            moved = np.moveaxis(values, axes[0] - 1, -1)
            moved[:] = (moved.reshape(len(moved), -1, moved.shape[-1]) @ by_power[power][chain]).reshape(moved.shape)
    draws["loading"][:] = draws["loading"] @ of_loadings
    if "free_loading" in draws:
        draws["free_loading"][:] = draws["loading"].reshape(draws["free_loading"].shape)


def move_origin(draws: Draws, amount: np.ndarray, design: Design) -> None:
    """Add an `amount` per draw and construct to the scores, in place, and compensate in intercepts or thresholds."""
    for name, axes, _ in iterate_rescaled(draws, design):
        if design.choices[RESCALING][name].get("has_origin"):
            draws[name] += _expand_to_match(draws[name], amount, axes[0])
    draws["construct_mean"] += amount
    per_item = np.einsum("cdil,cdl->cdi", draws["loading"], amount)
    if "item_intercept" in draws:
        draws["item_intercept"] -= per_item
        return
    for name in ("threshold", "padded_threshold"):
        if name in draws:
            draws[name] += per_item[..., None]


def compute_marker_origin(draws: Draws, loadings: Loadings) -> np.ndarray:
    """Return the score offset under which each marker's first threshold, minus any intercept, is 0."""
    markers, first = loadings.find_marker_items(), draws["threshold"][..., 0]
    if first.ndim == 3:  # per item or per rater
        per_item = not draws.keys() & {"log_rater_gap", "signed_rater_gap"}
        first = first[..., markers] if per_item else first.mean(-1, keepdims=True)
    else:
        first = first[..., None]
    level = draws["item_intercept"][..., markers] if "item_intercept" in draws else np.zeros_like(first)
    return np.linalg.solve(draws["loading"][:, :, markers], (level - first)[..., None])[..., 0]


def _expand_to_match(values: np.ndarray, per_construct: np.ndarray, axis: int) -> np.ndarray:
    return np.expand_dims(per_construct, tuple(other for other in range(2, values.ndim) if other != axis))
