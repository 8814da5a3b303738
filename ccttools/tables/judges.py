"""Tables about the judges of a fit with reference raters: their biases, and what their ratings are worth."""

import numpy as np
import pandas as pd

from ccttools.components.judges.judges import find_judges, find_reference_ratings
from ccttools.posterior.posterior import Posterior
from ccttools.tables.judge_statistics import JUDGE_STATISTICS
from ccttools.tables.judged_subjects import extend_to_all_subjects, get_judge_coding
from ccttools.tables.points import compute_raw_points
from ccttools.tables.summaries import build_level_grid, summarize_as, summarize_draws, validate_ci_prob
from ccttools.utils.errors import ModelError

ALL_JUDGES, JUDGE_BIAS, LEVEL = "(all judges)", "judge_bias", "(level)"


def summarize_judges(fit: Posterior, ci_prob: float) -> pd.DataFrame:
    validate_ci_prob(ci_prob)
    if find_judges(fit.model) is None:
        raise ModelError("This fit has no judges. Fit with reference_raters=, which makes the other raters judges.")
    statistics = fit.get_derived_result(JUDGE_STATISTICS)

    def append_panel(name: str) -> np.ndarray:
        values = statistics[name].values
        panel = statistics[f"panel_{name}"].values if f"panel_{name}" in statistics else np.nan * values[:, 0]
        return np.concatenate([values, panel[:, None]], axis=1)

    constructs = fit.idata["posterior"]["construct"].values
    return build_level_grid({"rater": [*get_judge_coding(fit).judges, ALL_JUDGES], "construct": constructs}).assign(
        **summarize_as("points", append_panel("level"), ci_prob),
        **summarize_as("slope", append_panel("slope"), ci_prob),
        **summarize_as("correlation", append_panel("correlation"), ci_prob),
        **summarize_as("worth", append_panel("worth"), ci_prob),
    )


def summarize_judge_biases(fit: Posterior, ci_prob: float) -> list[pd.DataFrame]:
    """Return the rows of `fit.effects()` for any judges: each one's level, and then the covariates."""
    if find_judges(fit.model) is None:
        return []
    statistics, constructs = fit.get_derived_result(JUDGE_STATISTICS), fit.idata["posterior"]["construct"].values
    draws, terms = statistics["level"].values[..., None], [LEVEL]
    if "effect" in statistics:
        draws = np.concatenate([draws, statistics["effect"].values], axis=3)
        terms += statistics["term"].values.tolist()
    suffixes = [f", {construct}" for construct in constructs] if len(constructs) > 1 else [""]
    targets = [f"{JUDGE_BIAS}[{judge}{suffix}]" for judge in get_judge_coding(fit).judges for suffix in suffixes]
    table = build_level_grid({"on": targets, "term": terms})
    table = table.assign(**summarize_draws(draws, ci_prob), prob_positive=(draws > 0).mean(0).ravel())
    return [table.dropna(subset="mean")]


def describe_judges_as_raters(fit: Posterior) -> tuple[pd.DataFrame, np.ndarray]:
    """Return each judge's `raw_mean` and `n_ratings`, and draws of their level in points over all constructs."""
    view = extend_to_all_subjects(fit)
    is_judge, design = ~find_reference_ratings(fit.model, view.design), view.design
    points = pd.Series(compute_raw_points(view.ratings, design)[is_judge])
    table = points.groupby(design.compute_index("rater")[is_judge]).agg(raw_mean="mean", n_ratings="size")
    level = fit.get_derived_result(JUDGE_STATISTICS)["level"].mean("construct").values
    return table.set_axis(design.get_levels("rater")[table.index]).reset_index(names="rater"), level
