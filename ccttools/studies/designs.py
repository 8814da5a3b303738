"""Designs for simulation: the combinations of subject, item and rater that have a rating."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.utils.errors import DataError

type Levels = int | Iterable[Any] | pd.DataFrame
type Categories = int | Iterable[Any] | Mapping[Any, int | Iterable[Any]]


def complete_design(
    subjects: Levels,
    items: Levels,
    raters: Levels | None = None,
    categories: Categories = 5,
    *,
    occasions: int = 1,
    reverse: Iterable[Any] = (),
) -> Ratings:
    """Build a design in which every rater rates every subject on every item.

    Parameters
    ----------
    subjects, items : int, iterable or pandas.DataFrame
        A count, the labels, or a table of covariates whose index holds the labels and may name their column.
    raters : int, iterable or pandas.DataFrame, optional
        As `subjects`. Without raters, the design is a questionnaire.
    categories : int, iterable, dict or "continuous", default 5
        A count (the scale is 1, 2, ...), the categories from low to high, or a dict of either by item.
    occasions : int, default 1
        The number of occasions.
    reverse : iterable, optional
        The reverse-coded items.

    Returns
    -------
    Ratings
        Placeholder ratings, for `Model.simulate`.

    Examples
    --------
    >>> design = cct.complete_design(subjects=30, items=6, raters=3)
    >>> simulation = cct.extended_ltrm().simulate(design, seed=1)
    """
    tables = _build_level_tables(subjects, items, raters)
    n_raters = len(tables["rater"]) if "rater" in tables else 1
    return _build_design(
        tables, np.tile(np.arange(n_raters), (len(tables["subject"]), 1)), categories, occasions, reverse
    )


def sparse_design(
    subjects: Levels,
    items: Levels,
    raters: Levels,
    categories: Categories = 5,
    *,
    raters_per_subject: int,
    occasions: int = 1,
    reverse: Iterable[Any] = (),
) -> Ratings:
    """Build a design in which each subject is rated on all items by a subset of the raters.

    A subject's raters are adjacent in a cyclic order, and shift by one on each further occasion. Workloads differ
    by at most one subject. With two or more raters per subject, shared subjects connect all raters.

    Parameters
    ----------
    subjects, items, raters, categories
        As in `complete_design`, but `raters` is required.
    raters_per_subject : int
        From 1 to the number of raters.
    occasions, reverse
        As in `complete_design`.

    Returns
    -------
    Ratings
        Placeholder ratings, for `Model.simulate`.

    Examples
    --------
    >>> design = cct.sparse_design(subjects=80, items=6, raters=8, raters_per_subject=2)
    """
    tables = _build_level_tables(subjects, items, raters)
    if "rater" not in tables:
        raise DataError("A sparse design needs raters. For a design without them, use complete_design.")
    n_subjects, n_raters = len(tables["subject"]), len(tables["rater"])
    check_panel_size(n_subjects, n_raters, raters_per_subject)
    first = np.arange(n_subjects) * n_raters // n_subjects
    return _build_design(
        tables, (first[:, None] + np.arange(raters_per_subject)) % n_raters, categories, occasions, reverse
    )


def check_panel_size(n_subjects: int, n_raters: int, raters_per_subject: int) -> None:
    """Raise DataError unless every rater can have a subject and, if `raters_per_subject` > 1, be connected."""
    if not isinstance(raters_per_subject, Integral) or not 1 <= raters_per_subject <= n_raters:
        raise DataError(f"raters_per_subject must be a whole number from 1 to {n_raters}, not {raters_per_subject!r}.")
    max_rater_count = n_subjects if raters_per_subject == 1 else n_subjects * (raters_per_subject - 1) + 1
    if n_raters > max_rater_count:
        raise DataError(
            f"With raters_per_subject={raters_per_subject}, {n_subjects} subjects are enough for at most "
            f"{max_rater_count} raters, not {n_raters}."
        )


def build_numbered_labels(prefix: str, count: int) -> list[str]:
    """Return `count` zero-padded labels, which sort in numeric order: s01, s02, ..."""
    return [f"{prefix}{k:0{len(str(count))}d}" for k in range(1, count + 1)]


def _build_level_tables(subjects: Levels, items: Levels, raters: Levels | None) -> dict[str, pd.DataFrame]:
    levels_by_role = {"subject": subjects, "item": items} | ({} if raters is None else {"rater": raters})
    return {role: build_level_table(role, levels) for role, levels in levels_by_role.items()}


def build_level_table(role: str, levels: Any) -> pd.DataFrame:
    """Return a table with the labels of `levels` in the first column, followed by any covariates."""
    if isinstance(levels, Integral):
        levels = build_numbered_labels(role[0], int(levels))
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise DataError(f"{role}s must be a count, a list of labels or a table, not {levels!r}.")
    table = levels if isinstance(levels, pd.DataFrame) else pd.DataFrame(index=list(levels))
    if not len(table):
        raise DataError(f"A design needs at least one {role}.")
    if table.index.has_duplicates:
        raise DataError(f"The {role} {table.index[table.index.duplicated()].tolist()[0]!r} is listed twice.")
    name = table.index.name or role
    if name in table.columns:
        return build_level_table(role, table.set_index(name))
    return table.reset_index(names=name)


def _build_design(
    tables: dict[str, pd.DataFrame], panels: np.ndarray, categories: Categories, occasions: int, reverse: Iterable[Any]
) -> Ratings:
    """Build placeholder ratings. `panels` has a row of rater indices per subject."""
    if not isinstance(occasions, Integral) or occasions < 1:
        raise DataError(f"occasions must be a whole number of at least 1, not {occasions!r}.")
    if occasions > 1:
        tables = tables | {"occasion": pd.DataFrame({"occasion": range(1, occasions + 1)})}
    occasion, subject, slot, item = np.indices((occasions, *panels.shape, len(tables["item"]))).reshape(4, -1)
    rater = (panels[subject, slot] + occasion) % (panels.max() + 1)
    indices = {"subject": subject, "item": item, "rater": rater, "occasion": occasion}
    scales, placeholders = _build_scales(tables["item"].iloc[:, 0], categories, item)
    parts = [*(table.iloc[indices[role]] for role, table in tables.items()), pd.Series(placeholders, name="rating")]
    rows = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if rows.columns.has_duplicates:
        raise DataError(f"The design has two columns called {rows.columns[rows.columns.duplicated()][0]!r}.")
    roles = {role: table.columns[0] for role, table in tables.items()}
    return Ratings.from_long(rows, **roles, scale=scales, reverse=reverse)


def _build_scales(labels: pd.Series, categories: Categories, item: np.ndarray) -> tuple[Any, list[Any]]:
    """Return the value for `scale=`, and a placeholder for each rating."""
    if isinstance(categories, str) and categories == "continuous":
        return categories, np.linspace(0, 1, item.size).tolist()
    if not isinstance(categories, Mapping):
        categories = dict.fromkeys(labels, _parse_scale(categories))
    if missing_items := [label for label in labels if label not in categories]:
        raise DataError(f"categories= has no entry for item {missing_items[0]!r}.")
    scales = {label: _parse_scale(scale) for label, scale in categories.items()}
    lowest = [scales[label][0] for label in labels]
    return scales, [lowest[k] for k in item]


def _parse_scale(categories: Any) -> list[Any]:
    if isinstance(categories, Integral):
        categories = range(1, int(categories) + 1)
    scale = list(categories) if isinstance(categories, Iterable) and not isinstance(categories, str) else []
    if len(scale) < 2:
        raise DataError("categories= must be a count of at least 2, or list at least two categories.")
    return scale
