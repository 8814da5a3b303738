"""Reads an outcome's column, and converts between its values and the numbers of its likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ccttools.design.design import Design, format_group_labels
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

OUTCOME_UNIT = "outcome"  # the unit under which `Design.uses` lists an outcome's column
BINARY_TEXTS = (("false", "true"), ("no", "yes"))
MAX_LEVELS, MAX_COUNT = 50, 2**31 - 1  # PyMC stores integer data in 32 bits

type Level = str | float


@dataclass(frozen=True)
class Coding:
    """The ordered `levels` of a categorical outcome, or the `mean` and `sd` that standardize a normal one."""

    levels: Sequence[Level] = ()
    mean: float = 0.0
    sd: float = 1.0

    def encode_values(self, values: pd.Series) -> np.ndarray:
        """Return the numbers or level indices of `values`, with NaN where they are missing."""
        if not self.levels:
            return values.to_numpy(float, na_value=np.nan)
        known = pd.Index(format_group_labels(pd.Series(self.levels, dtype=object)))
        index = known.get_indexer(format_group_labels(values))
        if len(unknown := values[(index < 0) & values.notna()]):
            raise DataError(
                f"Outcome {values.name!r} has the values {format_quoted(unknown.unique())}, but its levels are "
                f"{format_quoted(self.levels, MAX_LEVELS)}. List them from lowest to highest in levels=."
            )
        return np.where(index < 0, np.nan, index)

    def decode_values(self, numbers: np.ndarray) -> pd.Series:
        """Invert `encode_values`."""
        if not self.levels:
            return pd.Series(numbers)
        return pd.Series(self.levels).reindex(numbers).reset_index(drop=True)

    @property
    def points(self) -> np.ndarray:
        """The value of each level in an expectation: the level if all are numbers, and otherwise its index."""
        has_text = any(isinstance(level, str) for level in self.levels)
        return np.array(range(len(self.levels)) if has_text else self.levels, dtype=float)


def read_outcome(design: Design, column: str) -> pd.Series:
    """Return `column` by scoring unit. Unlike a covariate's, a visit's value is not copied to the other visits."""
    design.uses.add((OUTCOME_UNIT, (column,)))
    values = design.covariate(column, design.scoring_unit).rename(column)
    is_specified = design.covariate(column, "rating").notna().to_numpy()
    return values.where(design.count_ratings([design.scoring_unit], is_specified) > 0)


def infer_levels(values: pd.Series, is_binary: bool) -> list[Level]:
    """Return the order of the levels where the values imply one."""
    distinct = values.dropna().unique().tolist()
    if pd.api.types.is_numeric_dtype(values):
        return [0, 1] if is_binary else [int(x) if x == int(x) else x for x in sorted(distinct)]
    ordered = sorted(distinct, key=str.casefold)
    if is_binary and tuple(map(str.casefold, ordered)) in BINARY_TEXTS:
        return ordered
    raise DataError(
        f"Outcome {values.name!r} holds text ({format_quoted(ordered)}). List its values from lowest to highest in "
        "levels=."
    )


def validate_numbers(values: pd.Series, are_counts: bool) -> None:
    observed = values.dropna()
    if not pd.api.types.is_numeric_dtype(observed):
        raise DataError(f"Outcome {values.name!r} must hold numbers, not {format_quoted(observed.unique())}.")
    if are_counts and len(invalid := observed[(observed < 0) | (observed > MAX_COUNT) | (observed % 1 != 0)]):
        raise DataError(
            f"Outcome {values.name!r} has family='poisson', so it must hold integers from 0 to {MAX_COUNT:,}, not "
            f"{format_quoted(invalid.unique())}."
        )
