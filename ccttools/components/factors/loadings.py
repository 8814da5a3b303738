"""Loadings, and the rules that give each construct a unit and a sign."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ccttools.components.factors.identification import find_unidentified_constructs
from ccttools.components.factors.keying import compute_standardized_cell_means
from ccttools.components.factors.structure import Structure
from ccttools.design.design import Design
from ccttools.graph.component import Draws
from ccttools.graph.graph import Graph
from ccttools.graph.variable import Kind
from ccttools.utils.errors import ModelError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted

WEAK_MARKER_RATIO = 0.5  # relative to the largest loading


@dataclass(frozen=True)
class Layout:
    """The flattened loading matrix is `fixed`, plus `sign * free[source]` at each `flat_index`.

    Each free parameter belongs to a `construct` and has the initial value `start`.
    """

    fixed: np.ndarray
    flat_index: np.ndarray
    source: np.ndarray
    sign: np.ndarray
    construct: np.ndarray
    start: np.ndarray


@dataclass(frozen=True)
class Loadings:
    structure: Structure
    design: Design
    identify: str
    markers: Mapping[str, str]
    correlated: bool
    are_all_one: bool = False  # as in a Rasch model, where no item is special as the marker

    def find_marker_index(self, construct: int) -> int:
        """Return the marker's index in the item list of `construct`."""
        name, listed = self.structure.names[construct], self._get_item_labels(self.structure.items[construct])
        requested = self.markers.get(name, listed[0])
        if requested not in listed:
            raise ModelError(
                f"The marker {requested!r} is not an item of {name!r}.{suggest_nearest_name(requested, listed)}"
            )
        return listed.index(requested)

    def find_marker_items(self) -> list[int]:
        return [items[self.find_marker_index(k)] for k, items in enumerate(self.structure.items)]

    def find_small_constructs(self) -> list[int]:
        """Return the indices of the constructs that have too few items for free loadings."""

        def find_constructs() -> list[int]:
            if self.design.has_repeats("subject", "item"):
                return []
            min_item_count = 2 if self.are_all_one or (self.correlated and len(self.structure.names) > 1) else 3
            return [k for k, items in enumerate(self.structure.items) if len(items) < min_item_count]

        return self.design.choose("thin constructs", find_constructs)

    def check_identification(self) -> str | None:
        """Return why the ratings are incompatible with the identification rule, or None if they are compatible."""
        for name in self.markers:
            if name not in self.structure.names:
                return (
                    f"there is no construct {name!r} to give a "
                    f"marker.{suggest_nearest_name(name, self.structure.names)}"
                )
        if reason := self._describe_indeterminacy():
            return reason
        if self.identify == "standardized" or self.are_all_one:
            return None
        varies = compute_standardized_cell_means(self.design).count_nonzero(axis=0) > 0
        for k, (name, items) in enumerate(zip(self.structure.names, self.structure.items, strict=True)):
            reversed_items = self.structure.find_reversed_items(k, self.design)
            if self.identify == "positive" and reversed_items:
                return (
                    f"loadings must be positive, but {self._format_items(reversed_items)} runs against the other items "
                    f"of {name!r}. Name it in reverse=, or use identify='standardized'"
                )
            if self.identify == "marker":
                marker = items[self.find_marker_index(k)]
                best = self._format_items([items[int(np.argmax(self.structure.correlations[k]))]])
                if not varies[marker]:
                    return f"the marker {self._format_items([marker])} of {name!r} never varies; try {best}"
                if marker in reversed_items:
                    return (
                        f"the marker {self._format_items([marker])} runs against the other items of {name!r}. "
                        f"Name it in reverse=, or take {best} as the marker"
                    )
        return None

    def _describe_indeterminacy(self) -> str | None:
        """Only items that are listed under several constructs can make the loadings unidentifiable."""
        q_matrix, has_variances = (
            self.structure.build_q_matrix(self.design.count_levels("item")),
            self.design.has_repeats("subject", "item"),
        )
        if q_matrix.sum(1).max() < 2:
            return None
        if not (
            constructs := find_unidentified_constructs(
                q_matrix, self.correlated, has_variances, self.find_small_constructs()
            )
        ):
            return None
        reason = (
            "factors= does not identify the loadings of "
            f"{format_quoted([self.structure.names[k] for k in constructs])}: other loadings give the same "
            "correlations between items. Give each construct more items of its own"
        )
        if self.correlated and not find_unidentified_constructs(
            q_matrix, False, has_variances, self.find_small_constructs()
        ):
            reason += ", or pass correlated=False to cct.Factors or cct.grm, as a bifactor model requires"
        return reason

    def build_layout(self) -> Layout:
        construct_count = len(self.structure.names)
        fixed = np.zeros(self.design.count_levels("item") * construct_count)
        entries: list[tuple[int, int, float]] = []  # flat index, free parameter, sign
        free: list[tuple[int, float]] = []  # construct, starting value
        for k, items in enumerate(self.structure.items):
            signs = np.array(self.structure.signs[k]) if self.identify != "positive" else np.ones(len(items))
            flat_indices = np.array(items) * construct_count + k
            marker = self.find_marker_index(k) if self.identify == "marker" else None
            signs = signs if marker is None else signs * signs[marker]
            if k not in self.find_small_constructs():
                for index, (flat_index, sign) in enumerate(zip(flat_indices, signs, strict=True)):
                    if index == marker:
                        fixed[flat_index] = 1
                    else:
                        entries.append((flat_index, len(free), 1.0))
                        free.append((k, sign))
            elif marker is not None or len(items) == 1:
                fixed[flat_indices] = signs
            else:
                entries += [(flat_index, len(free), sign) for flat_index, sign in zip(flat_indices, signs, strict=True)]
                free.append((k, 1.0))

        flat_index, source, sign = np.array(entries).reshape(-1, 3).T
        construct, start = np.array(free).reshape(-1, 2).T
        return Layout(fixed, flat_index.astype(int), source.astype(int), sign, construct.astype(int), start)

    def build(self, graph: Graph, construct_sd: TensorVariable | None) -> TensorVariable:
        """Return the item-by-construct loading matrix."""
        layout = self.build_layout()
        table = graph.data("fixed_loading", layout.fixed)
        if layout.start.size:
            graph.add_dim("free", range(layout.start.size))
            item, construct = np.divmod(
                layout.flat_index[np.unique(layout.source, return_index=True)[1]], len(self.structure.names)
            )
            graph.label_aliases["free"] = {
                "item": graph.design.get_levels("item")[item],
                "construct": graph.design.get_levels("construct")[construct],
            }
            positive = self.identify == "positive"
            values = graph.parameter("free_loading", "free", prior="loading", positive=positive, internal=True)
            graph.coordinates.set_initial_value(values, layout.start)
            if construct_sd is not None:
                graph.coordinates.rescale_variable(
                    values, 1 / construct_sd[graph.data("free_construct", layout.construct)]
                )
            values = values[graph.data("loading_source", layout.source)] * graph.data("loading_sign", layout.sign)
            table = pt.inc_subtensor(table[graph.data("loading_place", layout.flat_index)], values)
        shape = [graph.model.dim_lengths[dim] for dim in graph.register_dims(("item", "construct"))]
        graph.report("loading", table.reshape(shape), ("item", "construct"))
        return graph.declare_variable("loading", kind=Kind.LOADINGS)

    def compute_sign_flips(self, draws: Draws) -> np.ndarray:
        """Return by draw and construct the sign that maps the draw to the mode in which scores rise with raw means."""
        loading, cells = draws["loading"], compute_standardized_cell_means(self.design)
        flips = np.ones((*loading.shape[:2], loading.shape[-1]))
        for k in set(self.build_layout().construct):
            items = self.structure.items[k]
            item_loadings = loading[..., items, k]
            flat = item_loadings.reshape(-1, len(items))
            reference = np.linalg.svd(flat[:: max(1, len(flat) // 500)], full_matrices=False)[2][0]
            flip = np.where(item_loadings @ reference < 0, -1.0, 1.0)
            score = np.einsum("cd,cds->s", flip, draws[self.design.qualify_name("score")][..., k])
            agreement = score @ _compute_raw_deviations(self.design, items)
            if abs(agreement) <= 1e-9 * np.abs(score).sum():
                agreement = (score @ cells[:, items[:1]])[0]
            flips[..., k] = flip if agreement >= 0 else -flip
        return flips

    def build_notes(self, draws: Draws) -> list[str]:
        notes = []
        for k, (name, items) in enumerate(zip(self.structure.names, self.structure.items, strict=True)):
            item_loadings = draws["loading"][..., items, k].reshape(-1, len(items))
            if reversed_items := np.array(items)[(item_loadings < 0).mean(0) > 0.95].tolist():
                notes.append(
                    f"Negative loading on {name!r}: {self._format_items(reversed_items)}. Such an item runs against "
                    "the others, and is reflected in points and raw means."
                )
            if self.identify == "marker":
                strength = np.median(item_loadings, axis=0)
                if np.abs(strength).max() * WEAK_MARKER_RATIO > 1:
                    notes.append(
                        f"The marker {self._format_items([items[self.find_marker_index(k)]])} is a weak measure of "
                        f"{name!r}, which makes the unit uncertain; "
                        f"{self._format_items([items[int(strength.argmax())]])} is the strongest."
                    )
            if k in self.find_small_constructs():
                rule = "its loading is fixed at 1" if len(items) == 1 else "its loadings are equal in size"
                notes.append(f"{name!r} has too few items for free loadings, so {rule}.")
        return notes

    def _get_item_labels(self, items: list[int]) -> list[str]:
        return [str(label) for label in self.design.get_levels("item")[items]]

    def _format_items(self, items: list[int]) -> str:
        return ", ".join(map(repr, self._get_item_labels(items)))


def _compute_raw_deviations(design: Design, items: list[int]) -> np.ndarray:
    """Return each scoring unit's mean rating on `items`, after subtracting the item means."""
    assert design.category is not None
    item, subject = design.compute_index("item"), design.compute_index(design.scoring_unit)
    means = np.bincount(item, design.category) / np.maximum(np.bincount(item), 1)
    used = np.isin(item, items)
    n = design.count_levels(design.scoring_unit)
    total = np.bincount(subject[used], (design.category - means[item])[used], n)
    return total / np.maximum(np.bincount(subject[used], minlength=n), 1)
