"""Which items measure which constructs, and what that implies for the loadings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ccttools.components.common.anchors import ANCHORED_ITEM_KEYS
from ccttools.components.factors.keying import compute_principal_axes, compute_standardized_cell_means, estimate_keying
from ccttools.components.factors.rotation import find_primary_factors, find_simplest_rotation, rotate_loadings
from ccttools.design.design import Design
from ccttools.graph.entry_keys import list_entry_keys
from ccttools.utils.errors import ModelError, suggest_nearest_name
from ccttools.utils.formatting import format_count

DEFAULT_CONSTRUCT_NAME = "overall"
REVERSED_Z_THRESHOLD = -2.5  # z value of an item's correlation with the others


def normalize_factors(factors: Any) -> dict[str, tuple[str, ...]] | str | int | None:
    """Convert a mapping or a Q-matrix to a dict of item tuples. A column name, count or None is resolved later."""
    if factors is None or isinstance(factors, str):
        return factors
    if isinstance(factors, Integral) and not isinstance(factors, bool) and int(factors) > 0:
        return None if factors == 1 else int(factors)
    if isinstance(factors, pd.DataFrame):
        if not factors.isin([0, 1]).all(axis=None):
            raise ModelError("A Q-matrix has items as its index, constructs as its columns, and only 0 and 1.")
        factors = {name: factors.index[column == 1] for name, column in factors.items()}
    if not isinstance(factors, Mapping) or not factors:
        raise ModelError(
            "factors must be a dict of item lists, a Q-matrix, a column's name or a whole number of constructs, "
            f"not {factors!r}."
        )
    normalized = {}
    for name, items in factors.items():
        listed = [items] if np.isscalar(items) else list(items)
        if not listed:
            raise ModelError(f"Construct {name!r} has no items.")
        normalized[str(name)] = tuple(dict.fromkeys(normalize_item_name(item) for item in listed))
    return normalized


def normalize_item_name(item: Any) -> str:
    return str(int(item) if isinstance(item, float) and item.is_integer() else item).strip()


@dataclass(frozen=True)
class Structure:
    """For each construct: its item indices as listed, their raw signs, and their item-rest correlations."""

    names: list[str]
    items: list[list[int]]
    signs: list[list[float]]
    correlations: list[list[float]]

    @classmethod
    def from_factors(cls, factors: Any, design: Design) -> "Structure":
        return cls(**design.choose("structure", lambda: _resolve_structure(factors, design)))

    @classmethod
    def from_items(cls, names: list[str], items: list[list[int]], design: Design) -> "Structure":
        cells = compute_standardized_cell_means(design)
        keys = [estimate_keying(cells[:, members]) for members in items]
        return cls(names, items, [signs.tolist() for signs, _ in keys], [r.tolist() for _, r in keys])

    @classmethod
    def from_loadings(cls, loading: np.ndarray, design: Design) -> "Structure":
        """Assign each item by its largest loading. A construct without items gets its strongest item."""
        items = [
            np.flatnonzero(find_primary_factors(loading) == k).tolist() or [int(np.abs(column).argmax())]
            for k, column in enumerate(loading.T)
        ]
        return cls.from_items([f"factor_{k + 1}" for k in range(len(items))], items, design)

    def build_q_matrix(self, item_count: int) -> np.ndarray:
        q = np.zeros((item_count, len(self.names)), dtype=bool)
        for construct, items in enumerate(self.items):
            q[items, construct] = True
        return q

    def find_reversed_items(self, construct: int, design: Design) -> list[int]:
        """Return the items that load on `construct` only, and have a significantly negative item-rest correlation."""
        items = np.array(self.items[construct])
        cell_counts = np.bincount(
            design.compute_index("item")[
                np.unique(design.compute_index(design.qualify_name("cell")), return_index=True)[1]
            ]
        )
        z = np.array(self.correlations[construct]) * np.sqrt(np.maximum(cell_counts[items] - 1, 0))
        has_one_construct = self.build_q_matrix(design.count_levels("item")).sum(1)[items] == 1
        return items[has_one_construct & (z < REVERSED_Z_THRESHOLD) & (np.array(self.signs[construct]) < 0)].tolist()


def compute_item_keys(design: Design) -> np.ndarray:
    """Return by item -1 if `Structure.find_reversed_items` lists it, and otherwise 1. Anchored items keep theirs."""
    keys = np.ones(design.count_levels("item"))
    if "structure" in design.choices:
        structure = Structure.from_factors(None, design)
        for construct in range(len(structure.names)):
            keys[structure.find_reversed_items(construct, design)] = -1
    if anchored := design.choices.get(ANCHORED_ITEM_KEYS):
        items = list_entry_keys(design, ["item"], {})
        keys = np.array([anchored.get(item, key) for item, key in zip(items, keys, strict=True)])
    return keys


def get_halo_keys(design: Design) -> np.ndarray:
    """Return the result of `compute_item_keys` for the fitted ratings."""
    return np.array(design.choose("halo keys", lambda: compute_item_keys(design).tolist()))


def compute_construct_weights(design: Design) -> np.ndarray:
    """Return an item-by-construct table whose rows divide 1 equally among the item's constructs."""
    q_matrix = Structure.from_factors(None, design).build_q_matrix(design.count_levels("item"))
    return q_matrix / q_matrix.sum(1, keepdims=True)


def _resolve_structure(factors: Any, design: Design) -> dict[str, Any]:
    labels = [str(label) for label in design.get_levels("item")]
    if isinstance(factors, int):
        if factors >= len(labels):
            raise ModelError(f"{factors} constructs cannot be found among {format_count(len(labels), 'item')}.")
        loading = np.multiply(*compute_principal_axes(design, factors))
        return asdict(
            Structure.from_loadings(rotate_loadings(loading, find_simplest_rotation(loading, oblique=True)), design)
        )
    if factors is None:
        factors = {DEFAULT_CONSTRUCT_NAME: labels}
    elif isinstance(factors, str):
        column = design.read_covariate(factors, "item")
        if column.isna().any():
            raise ModelError(f"Column {factors!r} names no construct for item {labels[column.isna().argmax()]!r}.")
        factors = {
            normalize_item_name(name): [labels[k] for k in np.flatnonzero(column == name)]
            for name in sorted(set(column))
        }
    index_by_label = {label: k for k, label in enumerate(labels)}
    listed = {item for items in factors.values() for item in items}
    unlisted = [label for label in labels if label not in listed]
    for name, items in factors.items():
        for item in items:
            if item not in index_by_label:
                hint = suggest_nearest_name(item, unlisted or labels)
                raise ModelError(f"Construct {name!r} lists item {item!r}, which the ratings lack.{hint}")
    if unlisted:
        raise ModelError(
            "No construct lists "
            f"{', '.join(map(repr, unlisted[:8]))}.{suggest_nearest_name(unlisted[0], sorted(listed))} Add each item "
            "to a construct, or leave it out of the ratings."
        )
    items = [[index_by_label[item] for item in items] for items in factors.values()]
    if len({frozenset(members) for members in items}) < len(items):
        raise ModelError("factors= assigns the same items to two constructs, so they are not identifiable.")
    return asdict(Structure.from_items(list(factors), items, design))
