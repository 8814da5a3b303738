"""A facet: one of the conditions that identify a rating, such as its subject, item or rater."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ccttools.data.cells import Label
from ccttools.data.labels import build_label_index, build_natural_sort_key


@dataclass(frozen=True, eq=False)
class Facet:
    """The `labels` of a facet's levels, and each row's index in them. Ratings and designs hold facets by name.

    With no `columns`, the facet was not specified. With `has_population`, the levels are a sample from a population
    that new levels are drawn from.
    """

    labels: pd.Index
    codes: np.ndarray
    columns: tuple[str, ...] = ()
    # For a subject from several columns: each column's value for each label.
    parts: tuple[pd.Index, ...] = ()
    has_population: bool = True

    @classmethod
    def build_placeholder(cls, n_rows: int, label: Label = "all") -> "Facet":
        return cls(build_label_index([label]), np.zeros(n_rows, dtype=np.int32))

    @classmethod
    def build_visits(cls, subject: "Facet", occasion: "Facet") -> "Facet":
        """Return the observed pairs of `subject` and `occasion`, sorted by subject and then chronologically."""
        keys, codes = np.unique(
            subject.codes.astype(np.int64) * len(occasion.labels) + occasion.codes, return_inverse=True
        )
        subject_codes, occasion_codes = np.divmod(keys, len(occasion.labels))
        labels = [
            f"{s} on occasion {o}"
            for s, o in zip(subject.labels[subject_codes], occasion.labels[occasion_codes], strict=True)
        ]
        return cls(pd.Index(labels), codes.astype(np.int32))

    def replace_levels(self, labels: pd.Index, codes: np.ndarray) -> "Facet":
        return replace(self, labels=labels, codes=codes, parts=())

    def take(self, positions: np.ndarray) -> "Facet":
        return replace(self, codes=self.codes[positions])

    def drop_unused_labels(self) -> "Facet":
        return self.reorder_labels(np.flatnonzero(np.bincount(self.codes)))

    def reorder_labels(self, order: Sequence[int] | np.ndarray) -> "Facet":
        new_codes = np.zeros(len(self.labels), dtype=np.int32)
        new_codes[order] = np.arange(len(order))
        parts = tuple(part[order] for part in self.parts)
        return replace(self, labels=self.labels[order], codes=new_codes[self.codes], parts=parts)

    def get_row_label(self, row: int) -> Label:
        return self.labels[[self.codes[row]]].tolist()[0]

    def build_id_columns(self, preserve_order: bool = False) -> dict[str, pd.Index | pd.Categorical]:
        """Return the id columns, as an ordered Categorical where rereading them could lose their order."""
        if self.parts or not self.columns:
            return {name: part[self.codes] for name, part in zip(self.columns, self.parts, strict=True)}
        order = self.labels.tolist()
        if (preserve_order and self.labels.dtype != np.int64) or order != sorted(order, key=build_natural_sort_key):
            return {self.columns[0]: pd.Categorical.from_codes(self.codes, self.labels, ordered=True)}
        return {self.columns[0]: self.labels[self.codes]}
