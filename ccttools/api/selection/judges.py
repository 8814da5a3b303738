"""The default model's choices for `reference_raters=`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ccttools.api.judging import list_grouping_columns
from ccttools.components.judges.judges import UNSUPPORTED_TRAITS, Judges, find_judges
from ccttools.components.judges.predictors import MIN_SD, JudgeCoding, format_predictor_column
from ccttools.data import Ratings
from ccttools.data.decoding import convert_to_points
from ccttools.design.design import format_group_labels
from ccttools.design.formula import parse_formula
from ccttools.graph.capability import Capability
from ccttools.graph.priors import Prior
from ccttools.graph.specification import ModelSpecification
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import format_list

# The lognormal prior of a group level's SD, in residual SDs of the scores: its median with useless judges, and its SD.
MAX_LEVEL_MEDIAN, MIN_LEVEL_MEDIAN, LEVEL_LOG_SD = 1.5, 0.4, 0.6


def select_judges(
    reference_raters: Sequence[Any] | None, effects: str | None, anchors: Any, cultures: int
) -> Judges | None:
    if reference_raters is None:
        if effects is not None:
            raise ModelError("judge_effects= requires reference_raters=.")
        return None
    if anchors is not None:
        raise ModelError(f"{UNSUPPORTED_TRAITS[Capability.ANCHORED]}; pass one of them.")
    if cultures != 1:
        raise ModelError("reference_raters= defines one truth, so cultures= does not apply.")
    return Judges(reference_raters, effects)


def list_reference_groups(reference: Ratings, subject_effects: str | None) -> list[str]:
    """Return the id columns whose group levels the `reference` ratings identify, unless a formula has them."""
    terms = parse_formula(subject_effects) if subject_effects else []
    effect_columns = {factor.column for term in terms for factor in term}
    return [column for column in list_grouping_columns(reference) if column not in effect_columns]


def choose_level_priors(model: ModelSpecification, reference: Ratings) -> dict[str, Prior]:
    """Return a prior for the SD of each column's group levels, which are residuals given the judges.

    A few ratings per group identify that SD weakly, and too small a value shrinks the groups too far. The prior
    therefore avoids 0, and is low only as far as the judges' group means follow the reference raters'.
    """
    if (judges := find_judges(model)) is None:
        return {}
    coding, item = JudgeCoding(**judges.coding), reference.codes["item"].to_numpy()
    points = pd.Series(convert_to_points(reference, item, reference.codes["category"].to_numpy()))
    centered, signs = points - points.groupby(item).transform("mean"), np.sign(coding.item_weights)[item]
    priors = {}
    for number, column in enumerate(getattr(model.truth, "groups", ()), start=1):
        indices = coding.list_predictor_indices()["panel"][1 + list(coding.variance_ratios).index(column)]
        group, proportions = format_group_labels(reference.covariate(column, "rating")), []
        for index, sign in zip(indices, signs.T, strict=True):
            predictor = reference.covariate(format_predictor_column(index), "rating")
            table = pd.DataFrame({"reference": centered * sign, "judges": predictor})
            proportions.append(_bound_explained_proportion(table[sign != 0].groupby(group[sign != 0]).mean()))
        median = max(MAX_LEVEL_MEDIAN * (1 - min(proportions)) ** 2, MIN_LEVEL_MEDIAN)
        priors[f"group_level_{number}_sd"] = Prior("LogNormal", mu=round(np.log(median), 1), sigma=LEVEL_LOG_SD)
    return priors


def _bound_explained_proportion(means: pd.DataFrame) -> float:
    """Return the squared correlation of two columns, one standard error nearer to 0 on Fisher's scale."""
    if len(means) <= 3 or (means.std() < MIN_SD).any():
        return 0.0
    z = np.arctanh(min(abs(means.corr().iloc[0, 1]), 0.999)) - (len(means) - 3) ** -0.5
    return float(np.tanh(max(z, 0)) ** 2)


def describe_judges(ratings: Ratings, reference: Ratings) -> str:
    raters = reference.labels["rater"]
    return (
        f"The ratings of {len(reference.labels['subject']):,} of the {len(ratings.labels['subject']):,} subjects by "
        f"{format_list(raters, 6)} define the truth and the points. The judges "
        f"({format_list(ratings.labels['rater'].drop(raters), 6)}) predict those, as far as they agree with them."
    )
