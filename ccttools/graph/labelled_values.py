"""Values of a prior's parameter that differ between the levels of a dim."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from ccttools.design.crossings import select_facet_dims
from ccttools.design.design import AVERAGE_LABEL, GROUPING, Design
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_quoted

# For a dim whose own labels are not the user's, the labels of its levels in other dims.
type LabelAliases = Mapping[str, Mapping[str, pd.Index]]


@dataclass(frozen=True)
class LabelledValues:
    """A number per label. Labels are compared as text."""

    labels: tuple[str, ...]
    values: tuple[float, ...]

    @classmethod
    def from_mapping(cls, mapping: Mapping | pd.Series, description: str) -> Self:
        pairs = sorted(((str(label), value) for label, value in mapping.items()), key=lambda pair: pair[0])
        if not pairs or len(dict(pairs)) < len(pairs):
            raise ModelError(f"{description} needs one value for each of one or more distinct labels.")
        for label, value in pairs:
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ModelError(f"{description} must be a finite number for {label!r}, not {value!r}.")
        return cls(tuple(label for label, _ in pairs), tuple(float(value) for _, value in pairs))

    def __format__(self, specification: str) -> str:
        return f"{{{', '.join(f'{label!r}: {value:{specification}}' for label, value in self.to_dict().items())}}}"

    def to_dict(self) -> dict[str, float]:
        return dict(zip(self.labels, self.values, strict=True))

    def align_values(self, name: str, dims: tuple[str, ...], design: Design, aliases: LabelAliases) -> np.ndarray:
        """Return an array that broadcasts to `dims`, along the one whose fitted levels all have a value."""
        axes = {
            title: (axis, labels.astype(str))
            for axis, dim in enumerate(dims)
            for title, labels in (aliases.get(dim) or {dim: design.get_levels(dim)}).items()
            if _accepts_labels(dim)
        }
        key = f"dim of prior {name} {self.labels}"
        axis, labels = axes[design.choose(key, lambda: self._select_dim(name, axes))]
        values = pd.Series(self.to_dict()).reindex(labels)
        if labels.tolist() == [AVERAGE_LABEL]:  # it takes the mean of the fitted draws, so any valid value serves
            values = values.fillna(self.values[0])
        if values.isna().any():
            raise ModelError(f"The prior for {name!r} has no value for {format_quoted(labels[values.isna()])}.")
        return np.expand_dims(values.to_numpy(), tuple(other for other in range(len(dims)) if other != axis))

    def _select_dim(self, name: str, axes: Mapping[str, tuple[int, pd.Index]]) -> str:
        absent = {dim: labels.difference(self.labels) for dim, (_, labels) in axes.items()}
        matches = [dim for dim, labels in absent.items() if labels.empty]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ModelError(f"The labels of the prior for {name!r} fit each of the dims {format_quoted(matches)}.")
        if not axes:
            raise ModelError(f"{name!r} has no dim such as item, rater or construct, so its prior cannot have labels.")
        lacks = ", or for ".join(f"{dim} {format_quoted(labels)}" for dim, labels in absent.items())
        raise ModelError(f"The prior for {name!r} has no value for {lacks}.")


def _accepts_labels(dim: str) -> bool:
    """Cultures are relabelled after sampling, and a file without subjects must not hold their ids in a prior."""
    is_of_subjects = bool(select_facet_dims([dim], "subject")) or dim.startswith(GROUPING)
    return not is_of_subjects and dim not in ("culture", "occasion", "step") and not dim.endswith("_column")
