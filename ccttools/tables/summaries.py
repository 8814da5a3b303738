"""The summary and id columns that all tables share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import require_probability

COLUMNS_PER_CHUNK = 2048


def summarize_draws(draws: np.ndarray, ci_prob: float) -> dict[str, np.ndarray]:
    """Return the mean, SD and equal-tailed interval over the first axis of `draws`. Other axes are flattened."""
    validate_ci_prob(ci_prob)
    flat, parts = draws.reshape(len(draws), -1), []
    for start in range(0, flat.shape[1], COLUMNS_PER_CHUNK):
        rows = np.sort(flat[:, start : start + COLUMNS_PER_CHUNK].T.astype(float, order="C"), axis=1)
        bounds = np.quantile(rows, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=1)
        parts.append([rows.mean(1), rows.std(1, ddof=1), *bounds])
    return dict(zip(("mean", "sd", "lower", "upper"), np.concatenate(parts, axis=1), strict=True))


def summarize_as(name: str, draws: np.ndarray, ci_prob: float) -> dict[str, np.ndarray]:
    """Return the mean of `draws` as the column `name`, and their interval as `name_lower` and `name_upper`."""
    summary = summarize_draws(draws, ci_prob)
    return {name: summary["mean"], f"{name}_lower": summary["lower"], f"{name}_upper": summary["upper"]}


def validate_ci_prob(ci_prob: float) -> None:
    require_probability("ci_prob", ci_prob)


def build_cell_ids(fit: Posterior) -> pd.DataFrame:
    """Return the item, and any subject and occasion, of each truth."""
    table = fit.design.build_label_table(fit.design.qualify_name("cell"))
    return table[[role for role in table if role == "item" or fit.ratings.has(role)]]


def build_level_grid(levels: Mapping[str, Any]) -> pd.DataFrame:
    """Return the Cartesian product of `levels`, as id columns for a flattened array."""
    return pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
