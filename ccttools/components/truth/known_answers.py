"""True answers that the user knows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ccttools.components.common.class_axes import get_class_codes
from ccttools.data.cells import normalize_cell, normalize_rating
from ccttools.data.labels import find_label
from ccttools.design.design import Design
from ccttools.utils.errors import DataError, ModelError
from ccttools.utils.formatting import format_quoted


def normalize_known_answers(known: Any) -> dict[Any, Any]:
    """Convert `known` to a serializable dict of built-in types, without blank answers."""
    if known is None:
        return {}
    if not isinstance(known, Mapping | pd.Series):
        raise ModelError(f"known= takes a dict or a Series from items to their answers, not {type(known).__name__}.")
    normalized: dict[Any, Any] = {}
    for label, value in known.items():
        if (answer := normalize_cell(value)) is not None and normalized.setdefault(
            _convert_to_builtin(label), answer
        ) != answer:
            raise ModelError(f"known= gives two answers for {label!r}.")
    return normalized


def resolve_known_classes(known: Mapping[Any, Any], design: Design, strict: bool) -> dict[int, int]:
    """Return class indices by flat index of scoring unit and item. Unless `strict`, unmatched labels are skipped.

    A key of `known` holds the subject, the occasion and the item, without those that the ratings lack or never vary.
    """
    class_indices, item_count = {}, design.count_levels("item")
    roles = ["item"]
    if design.choose("several subjects", lambda: design.count_levels(design.scoring_unit) > 1):
        roles = ["subject"] * ("subject" in design.named) + ["occasion"] * design.over_time + roles * (item_count > 1)
    visits = {pair: k for k, pair in enumerate(zip(*design.split_pairs("visit").values(), strict=True))}
    index_by_label = {role: {label: k for k, label in enumerate(design.get_levels(role))} for role in roles}

    def find_index(role: str, label: Any) -> int:
        index = index_by_label[role].get(label)
        return find_label(label, design.get_levels(role), role, ", which known= names") if index is None else index

    for label, answer in known.items():
        if len(roles) > 1 and not (isinstance(label, tuple) and len(label) == len(roles)):
            raise ModelError(f"For these ratings, known= is keyed by ({', '.join(roles)}), not {label!r}.")
        try:
            indices = {
                role: find_index(role, part)
                for role, part in zip(roles, label if len(roles) > 1 else [label], strict=True)
            }
        except DataError:
            if strict:
                raise
            continue
        codes = get_class_codes(design, indices.get("item", 0))
        keys = list(map(normalize_rating, codes))
        if normalize_rating(answer) not in keys:
            raise ModelError(
                f"The known answer {answer!r} for {label!r} is not one of the classes {format_quoted(codes, 11)}."
            )
        subject = indices.get("subject", 0)
        unit = visits.get((subject, indices["occasion"])) if design.over_time else subject
        if unit is not None:
            class_indices[unit * item_count + indices.get("item", 0)] = keys.index(normalize_rating(answer))
    return class_indices


def _convert_to_builtin(label: Any) -> Any:
    if isinstance(label, tuple):
        return tuple(map(_convert_to_builtin, label))
    return label.item() if isinstance(label, np.generic) else label
