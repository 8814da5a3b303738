"""The groups of subjects that a column defines, and the crossed column that pairs them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.data.labels import build_label_index, build_natural_sort_key
from ccttools.data.table import find_name
from ccttools.design.design import Design, format_group_labels
from ccttools.design.formula import list_codings, parse_formula
from ccttools.graph.specification import ModelSpecification
from ccttools.posterior.posterior import Posterior
from ccttools.tables.scored import select_scoring_units
from ccttools.utils.errors import ModelError, suggest_nearest_name
from ccttools.utils.formatting import format_quoted

# A crossed column with fewer levels, such as the site, is a stratum and not a sample, unless it identifies subjects.
MIN_PAIRING_LEVELS = 10


@dataclass(frozen=True)
class ModelledRatings:
    """The parts of a fit that define its groups. They are known before sampling, so errors can be raised early."""

    model: ModelSpecification
    ratings: Ratings
    design: Design


@dataclass(frozen=True)
class Grouping:
    """The scoring `units` that have a value in `column`, and each one's index `group` in `labels`.

    `cluster` is each unit's level of the column `paired_by`, or its own index if no column is crossed with `column`.
    """

    column: str
    labels: pd.Index
    units: np.ndarray
    group: np.ndarray
    cluster: np.ndarray
    paired_by: str | None

    @classmethod
    def from_column(cls, fit: Posterior | ModelledRatings, column: str, occasion: Any) -> "Grouping":
        column, units = _resolve_column(fit, column), select_scoring_units(fit.ratings, fit.design, occasion)
        values = _read_unit_column(fit.ratings, fit.design, column).iloc[units]
        units, values = units[values.notna().to_numpy()], values.dropna()
        is_integral = pd.api.types.is_numeric_dtype(values) and (values % 1 == 0).all()
        texts = values.astype("int64").tolist() if is_integral else format_group_labels(values).tolist()
        labels = build_label_index(sorted(set(texts), key=build_natural_sort_key))
        if len(labels) < 2:
            raise ModelError(f"Column {column!r} must have at least 2 groups, but has {len(labels)}.")
        group = labels.get_indexer(texts)
        return cls(column, labels, units, group, *_find_pairing(fit, column, units, group))

    def select_units(self, mask: np.ndarray) -> "Grouping":
        """Keep the units in `mask`, and the groups that still have one."""
        kept, group = np.unique(self.group[mask], return_inverse=True)
        return replace(self, labels=self.labels[kept], units=self.units[mask], group=group, cluster=self.cluster[mask])

    def count_sampled_clusters(self) -> np.ndarray:
        """Return each group's number of clusters, and raise a ModelError if one is too few for a population mean."""
        cluster_counts = pd.Series(self.cluster).groupby(self.group).nunique().to_numpy()
        if (is_single := cluster_counts < 2).any():
            unit = f"levels of {self.paired_by!r}" if self.paired_by else "subjects"
            raise ModelError(
                f"population=True requires at least 2 {unit} per group, but there is 1 in "
                f"{format_quoted(self.labels[is_single].tolist())}."
            )
        return cluster_counts

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group)


def list_modelled_columns(fit: Posterior | ModelledRatings) -> list[str]:
    """Return the columns of subjects for whose groups the model has separate means."""
    coded = [name for name, coding in _list_score_codings(fit) if "levels" in coding]
    pooled = getattr(fit.model.truth, "groups", ())
    return list(dict.fromkeys(_resolve_column(fit, name) for name in (*pooled, *coded)))


def has_group_means(fit: Posterior | ModelledRatings, grouping: Grouping) -> bool:
    """Return whether the model lets the groups differ freely, as a slope does for two groups."""
    slopes = [name for name, _ in _list_score_codings(fit)]
    return (
        grouping.column in list_modelled_columns(fit)
        or (len(grouping.labels) == 2 and find_name(grouping.column, slopes) is not None)
        or grouping.sizes.max() == 1
    )


def _list_score_codings(fit: Posterior | ModelledRatings) -> list[tuple[str, dict[str, Any]]]:
    """Return the columns of subjects that the mean of the scores depends on, with their codings."""
    formula = getattr(fit.model.truth, "effects", None)
    columns = {factor.column for term in (parse_formula(formula) if formula else ()) for factor in term}
    return [
        (name, coding)
        for unit, name, coding in list_codings(fit.design)
        if unit in ("subject", "visit") and name in columns and name not in fit.design.further_facets
    ]


def _resolve_column(fit: Posterior | ModelledRatings, column: str) -> str:
    names = list(dict.fromkeys([*fit.ratings.subject_columns, *fit.ratings.columns]))
    if not isinstance(column, str):
        raise ModelError(f"column must be the name of one column of subjects, not {type(column).__name__}.")
    if column in fit.design.further_facets:
        raise ModelError(
            f"{column!r} is a facet of the ratings, not a group of subjects. Use fit.summarize_facet({column!r}), or "
            "name the column in subject= when reading."
        )
    if (index := find_name(column, names)) is None:
        raise ModelError(
            f"The fit has no column {column!r}.{suggest_nearest_name(column, names)} It keeps the subjects' ids and "
            f"the columns that its model uses: {format_quoted(names, 12) or 'none'}. Fit with "
            f"subject_effects={column!r} or groups=[{column!r}]."
        )
    return names[index]


def _read_unit_column(ratings: Ratings, design: Design, column: str) -> pd.Series:
    """Return a value per scoring unit, from an id column of the subjects or from a covariate."""
    if column in ratings.subject_columns:
        return ratings.build_subject_table()[column].astype(object).infer_objects().iloc[design.subject_of_scoring_unit]
    return design.covariate(column, design.scoring_unit)


def _find_pairing(
    fit: Posterior | ModelledRatings, column: str, units: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, str | None]:
    """Return the codes and the name of the column with the most levels among those crossed with `group`."""
    crossed = {}
    for name in dict.fromkeys([*fit.ratings.subject_columns, *list_modelled_columns(fit)]):
        codes, levels = pd.factorize(
            _read_unit_column(fit.ratings, fit.design, name).iloc[units], use_na_sentinel=False
        )
        pair_count = pd.unique(codes * len(units) + group).size
        is_sample = len(levels) >= MIN_PAIRING_LEVELS or pair_count == len(units)
        if pair_count > max(len(levels), group.max() + 1) and is_sample:
            crossed[name] = codes
    if not crossed:
        return np.arange(len(units)), None
    name = max(crossed, key=lambda name: crossed[name].max())
    return crossed[name], name
