"""The axes of tables over unordered classes."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.linalg import helmert

from ccttools.data import Ratings
from ccttools.data.decoding import list_categories_by_index
from ccttools.design.design import Design
from ccttools.graph.graph import Graph


def record_classes(ratings: Ratings, design: Design) -> None:
    """Store each item's class codes in `design.choices`, in the order of the model's class indices."""
    by_item = list_categories_by_index(ratings)
    index_by_codes = {codes: k for k, codes in enumerate(dict.fromkeys(by_item))}
    design.choices["classes"] = {
        "codes": list(map(list, index_by_codes)),
        "of_item": [index_by_codes[codes] for codes in by_item],
    }


def get_class_codes(design: Design, item: int) -> list[Any]:
    classes = design.choices["classes"]
    return classes["codes"][classes["of_item"][item]]


def get_shared_codes(design: Design) -> list[Any] | None:
    """Return the class codes if all items have the same ones, and otherwise None."""
    first, *others = design.choices["classes"]["codes"]
    return None if others else first


def add_class_dims(graph: Graph) -> None:
    """Add the class dims, labelled by the class codes, or by index if the codes differ between items."""
    width = int(graph.design.scales[-1])
    for dim in ("true_class", "answer"):
        graph.add_dim(dim, get_shared_codes(graph.design) or range(width))
    graph.add_dim("contrast", range(width - 1))


def build_class_mask(design: Design) -> np.ndarray:
    """Return a boolean item-by-class table that is True where the item has the class."""
    return np.arange(design.scales[-1]) < design.n_categories[:, None]


def convert_contrasts_to_logits(graph: Graph, contrasts: TensorVariable) -> TensorVariable:
    """Return sum-to-zero logits per class. Independent normal `contrasts` give exchangeable classes."""
    basis = graph.data("contrast_basis", helmert(int(graph.design.scales[-1])))
    flat = contrasts.reshape((-1, contrasts.shape[-1])) @ basis
    return pt.reshape(flat, (*tuple(contrasts.shape)[:-1], -1))
