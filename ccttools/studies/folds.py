"""Assignment of ratings to folds, grouped by hold-out unit."""

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.utils.errors import DataError, require_choice

HOLD_OUTS = {"ratings": (), "forms": ("subject", "rater"), "subjects": ("subject",), "raters": ("rater",)}


def compute_hold_out_units(ratings: Ratings, hold_out: str) -> np.ndarray:
    """Return the index of each rating's hold-out unit."""
    require_choice("hold_out", hold_out, tuple(HOLD_OUTS))
    roles = list(HOLD_OUTS[hold_out])
    units = compute_group_indices(ratings.codes[roles]) if roles else np.arange(len(ratings))
    if units.max() < 1:
        raise DataError(f"hold_out={hold_out!r} requires at least two {hold_out}.")
    return units


def assign_folds(units: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return each rating's fold. Folds have equal numbers of units, and there are no more folds than units."""
    distinct_units, unit_index = np.unique(units, return_inverse=True)
    return (rng.permutation(distinct_units.size) % folds)[unit_index]


def compute_group_indices(keys: pd.DataFrame) -> np.ndarray:
    """Return an index from 0 for each row of `keys`. Equal rows share an index."""
    return keys.groupby(list(keys.columns), dropna=False).ngroup().to_numpy()
