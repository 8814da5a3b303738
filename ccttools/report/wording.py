"""Phrases for a reader who knows no statistics."""

import numpy as np
import pandas as pd

ANCHORED_SHIFT_NOTE = (
    "These ratings are linked to an earlier scale. Rating higher or lower is measured from that scale's average rater, "
    "so today's raters may all differ from it together."
)


def describe_rater_shift(points: float) -> str:
    """Describe a rater's shift. "Severe" and "lenient" are avoided, because a high rating may be good or bad."""
    return f"rates {format_point_difference(points)}" if abs(points) >= 0.005 else "rates the same"


def format_point_difference(points: float) -> str:
    size = f"{abs(points):.{1 if abs(points) >= 0.095 else 2}f}"
    return f"{size} points {'higher' if points > 0 else 'lower'}"


def compute_interval_signs(
    rows: pd.DataFrame, centre: float = 0, bound_columns: tuple[str, str] = ("lower", "upper")
) -> np.ndarray:
    """Return 1 for an interval entirely above `centre`, -1 for one entirely below, and 0 for one that contains it."""
    return (rows[bound_columns[0]] > centre).to_numpy(dtype=int) - (rows[bound_columns[1]] < centre).to_numpy(dtype=int)


def label_signs(signs: np.ndarray, below: str, unclear: str, above: str) -> list[str]:
    return [(below, unclear, above)[k + 1] for k in signs]


def format_heading(name: object) -> str:
    """Convert a name such as category_use to a heading. Unlike str.capitalize, this preserves abbreviations."""
    text = str(name).replace("_", " ")
    return text[:1].upper() + text[1:]
