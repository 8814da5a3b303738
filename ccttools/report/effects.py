"""The report's section on the effects of covariates."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ccttools.plots import Plots
from ccttools.report.blocks import Block
from ccttools.report.images import Image
from ccttools.report.tables import Table, build_interval_column, build_number_column, build_text_column
from ccttools.report.wording import compute_interval_signs, format_point_difference, label_signs
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.judges import JUDGE_BIAS, LEVEL
from ccttools.tables.unrated import drop_unrated

GROUPS_ONLY = re.compile(r"([^:\[]+\[[^\]]*\]+:?)+")
JUDGES_NOTE = (
    " A judge's bias is in points, among subjects whom the reference raters would rate alike. An effect on the scores "
    "is among subjects whom the judges rate alike."
)


def build_effects_section(fit: PosteriorTables, ci_prob: float) -> Iterator[Block]:
    table = fit.effects(ci_prob=ci_prob)
    if (table["term"] == LEVEL).all():  # the judges' levels alone are in their own section
        return
    signs, slopes = compute_interval_signs(table), _estimate_point_slopes(fit)
    is_judge = table["on"].str.startswith(f"{JUDGE_BIAS}[")
    slopes |= dict.fromkeys(table["on"][is_judge], ("rates", 1.0))
    yield (
        f"Clear differences: {np.count_nonzero(signs)} of {len(table)}. A group, written as column[group], is "
        "compared with the average of the groups. For a column of numbers, the effect is that of one unit more. "
        "The last two columns are in the model's own units. Effects describe these ratings and do not show a cause."
        + (" A larger rater_shift gives lower ratings." if "rater_shift" in set(table["on"]) else "")
        + JUDGES_NOTE * bool(is_judge.any())
    )
    descriptions = [
        _describe_effect(on, term, mean, slopes) for on, term, mean in table[["on", "term", "mean"]].to_numpy()
    ]
    # A slope per day or per gram is far below the usual two decimals.
    decimals = int(np.clip(1 - np.floor(np.log10(table["sd"].min() * 3 + 1e-12)), 2, 8))
    columns = [
        build_text_column("On", table["on"]),
        build_text_column("Group or column", table["term"]),
        build_text_column("In words", descriptions),
        build_text_column("Clear?", label_signs(signs, "yes", "no", "yes")),
        build_number_column("Effect", table["mean"], decimals),
        build_interval_column(ci_prob, table["lower"], table["upper"], decimals),
    ]
    yield Table("Effects", columns)
    yield Image.from_figure(Plots(fit).effects(ci_prob=ci_prob), "Each effect with its interval")


def _estimate_point_slopes(fit: PosteriorTables) -> dict[str, tuple[str, float]]:
    """Return (verb, scale points per latent unit) for each effect target, by regression over subjects or raters."""

    def fit_slope(rows: pd.DataFrame) -> float:
        return float(np.polyfit(rows["mean"], rows["points"], 1)[0])

    slopes = {}
    if "score" in fit.idata["posterior"]:
        slopes = {
            str(name): ("scores", fit_slope(rows)) for name, rows in drop_unrated(fit.scores()).groupby("construct")
        }
    if "rater_shift" in fit.idata["posterior"]:
        slopes["rater_shift"] = "rates", fit_slope(fit.raters().query("parameter == 'rater_shift'"))
    return slopes


def _describe_effect(on: str, term: str, mean: float, slopes: dict[str, tuple[str, float]]) -> str:
    if on not in slopes:
        return "higher" if mean > 0 else "lower"
    verb, slope = slopes[on]
    if term == LEVEL or GROUPS_ONLY.fullmatch(term):
        return f"{verb} about {format_point_difference(mean * slope)}"
    units = 10 ** int(np.clip(np.ceil(np.log10(0.01 / max(abs(mean * slope), 1e-12))), 0, 9))
    return (
        f"{verb} about {format_point_difference(mean * slope * units)} per "
        f"{'unit' if units == 1 else f'{units:,} units'}"
    )
