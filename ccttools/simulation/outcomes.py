"""Writes placeholder and simulated outcomes to the columns of ratings."""

import numpy as np
import pandas as pd

from ccttools.components.outcomes.outcome import Outcome, list_outcomes
from ccttools.data import Ratings
from ccttools.data.table import find_name
from ccttools.design.design import Design
from ccttools.graph.specification import ModelSpecification, build_validated_design
from ccttools.utils.errors import ModelError

# A normal outcome's placeholders have mean 0 and SD 1, so that its priors refer to its own unit.
PLACEHOLDER_LEVELS = {"bernoulli": (0, 1), "poisson": (0, 1), "normal": (-1, 1)}


def assign_placeholder_outcomes(model: ModelSpecification, ratings: Ratings) -> Ratings:
    """Return `ratings` with a valid column for each outcome that has none."""
    design = build_validated_design(ratings)
    for outcome in list_outcomes(model):
        if find_name(outcome.column, list(ratings.columns)) is not None:
            continue
        if not (levels := outcome.levels or PLACEHOLDER_LEVELS.get(outcome.family)):
            raise ModelError(f"The design has no column {outcome.column!r}, so its Outcome needs levels=.")
        values = pd.Series(levels).take(np.arange(design.count_levels(design.scoring_unit)) % len(levels))
        if outcome.family == "normal":
            values = (values - values.mean()) / values.std(ddof=0)
        ratings = _assign_by_unit(ratings, design, outcome, values)
    return ratings


def assign_simulated_outcome(ratings: Ratings, design: Design, outcome: Outcome, drawn: np.ndarray) -> Ratings:
    """Return `ratings` with the `drawn` outcome of each scoring unit, unless it is missing in `design`."""
    numbers = np.where(np.isnan(outcome.read_values(design)), np.nan, drawn)
    return _assign_by_unit(ratings, design, outcome, outcome.choose_coding(design).decode_values(numbers))


def _assign_by_unit(ratings: Ratings, design: Design, outcome: Outcome, values: pd.Series) -> Ratings:
    return ratings.with_covariate(outcome.column, values.take(design.compute_index(design.scoring_unit)))
