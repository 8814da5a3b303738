"""The rows of a design: subjects, items, raters and occasions, without the rating values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ccttools.data.cells import Scale, normalize_cell, parse_number
from ccttools.data.covariates import Covariates
from ccttools.data.facet import Facet
from ccttools.data.labels import find_label
from ccttools.data.roles import ROLES_WITHOUT_POPULATION
from ccttools.data.scales import ItemScale
from ccttools.data.times import Times, compute_occasion_times, normalize_occasions
from ccttools.utils.errors import DataError, suggest_nearest_name
from ccttools.utils.formatting import format_count, format_quoted


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """Subjects, items, raters and occasions as integer codes, as returned by `Ratings.rows`.

    Every property returns a copy, so modifying it does not change the rows.
    """

    _facets: Mapping[str, Facet]
    _scales: tuple[ItemScale, ...]
    _times: Times | None
    _covariates: Covariates

    def __len__(self) -> int:
        return len(self._facets["item"].codes)

    def __repr__(self) -> str:
        return f"<Rows: {', '.join([format_count(len(self), 'row'), *self._format_role_counts()])}>"

    @property
    def facets(self) -> dict[str, Facet]:
        """The facets by name: subject, item, rater, occasion, and any others."""
        return {
            name: replace(
                facet,
                labels=facet.labels.copy(),
                codes=facet.codes.astype(np.int64),
                has_population=facet.has_population and name not in ROLES_WITHOUT_POPULATION,
            )
            for name, facet in self._facets.items()
        }

    @property
    def codes(self) -> pd.DataFrame:
        """Each row's position in `labels`, for every facet."""
        return pd.DataFrame({name: facet.codes for name, facet in self._facets.items()})

    @property
    def labels(self) -> dict[str, pd.Index]:
        """The labels of the subjects, items, raters, occasions and any further facets, by name."""
        return {name: facet.labels.copy() for name, facet in self._facets.items()}

    def has(self, role: str) -> bool:
        """Return whether a role was specified.

        Parameters
        ----------
        role : {"subject", "item", "rater", "occasion", "time"}
            The role.

        Returns
        -------
        bool

        Examples
        --------
        >>> ratings.has("occasion")
        """
        return self._times is not None if role == "time" else bool(self._get_facet(role).columns)

    @property
    def subject_columns(self) -> tuple[str, ...]:
        """The columns that together identify a subject."""
        return self._facets["subject"].columns

    def position(self, role: str, label: Any) -> int:
        """Return the index of a label in `labels[role]`.

        Parameters
        ----------
        role : {"subject", "item", "rater", "occasion"}
            The role of the label.
        label : str, int or tuple
            The label. A tuple identifies a subject with several id columns.

        Returns
        -------
        int

        Examples
        --------
        >>> ratings.position("rater", "Ann")
        """
        labels = self._get_facet(role).labels
        if role == "occasion" and (cell := normalize_cell(label)) is not None and parse_number(cell) is not None:
            label = normalize_occasions([cell], "occasion", labels.tolist())[0]  # 20240131 names a date
        return find_label(label, labels, role)

    @property
    def times(self) -> np.ndarray | None:
        """Each row's `time`, with dates as days since 1970-01-01, or None if no time was specified."""
        return None if self._times is None else self._times.values.copy()

    @property
    def times_are_dates(self) -> bool:
        """Whether `times` were read from dates."""
        return self._times is not None and self._times.are_dates

    def get_observation_times(self) -> tuple[np.ndarray, bool]:
        """Return each row's time and whether times are dates. The default is the occasion's number, date or rank."""
        if self._times is not None:
            return self._times.values.copy(), self._times.are_dates
        occasion = self._facets["occasion"]
        times, are_dates = compute_occasion_times(occasion.labels.tolist())
        return times[occasion.codes], are_dates

    @property
    def kind(self) -> str:
        """The kind of scale: "ordinal", "nominal", "continuous", or "slider" if it is continuous with bounds."""
        return self._scales[0].kind

    @property
    def is_continuous(self) -> bool:
        """Whether `kind` is "continuous" or "slider"."""
        return self._scales[0].is_continuous

    @property
    def categories(self) -> dict[Any, Scale]:
        """Each item's categories, in the original coding and order. A continuous scale has its two endpoints."""
        items = self._facets["item"].labels.tolist()
        return {item: scale.categories for item, scale in zip(items, self._scales, strict=True)}

    @property
    def n_categories(self) -> np.ndarray:
        """The number of categories of each item."""
        return np.array([len(scale.categories) for scale in self._scales])

    @property
    def reversed(self) -> np.ndarray:
        """Whether each item is reverse-coded."""
        return np.array([scale.reversed for scale in self._scales])

    @property
    def points(self) -> np.ndarray:
        """The value of each category position by item: its number, or 1, 2, ... for other text. Padded with NaN.

        On a reversed item, a code x has the value minimum + maximum - x.
        """
        points = np.full((len(self._scales), self.n_categories.max()), np.nan)
        for row, scale in zip(points, self._scales, strict=True):
            values = np.array(scale.points)
            is_mirrored = scale.reversed and not scale.is_continuous
            row[: values.size] = sum(scale.endpoints) - values[::-1] if is_mirrored else values
        return points

    @property
    def columns(self) -> tuple[str, ...]:
        """The names that `covariate` accepts."""
        return tuple(self._covariates.columns)

    def covariate(self, column: str, unit: str) -> pd.Series:
        """Parse a covariate, and return one value per unit.

        Parameters
        ----------
        column : str
            One of `columns`.
        unit : {"subject", "item", "rater", "occasion", "visit", "rating"}
            The unit within which the covariate is constant.

        Returns
        -------
        pandas.Series
            Numbers or text, indexed by the labels of `unit`, or by position for "rating".

        Raises
        ------
        DataError
            If the column is absent or invalid, or varies within a unit.

        Examples
        --------
        >>> ratings.covariate("age", "subject")
        """
        if unit == "rating":
            values = self._covariates.get_rating_values(column)
        elif unit == "visit":
            values = self._covariates.get_visit_values(column, self._facets["subject"], self._facets["occasion"])
        else:
            values = self._covariates.get_label_values(column, unit, self._get_facet(unit))
        self._covariates.check_values(column, unit, values)
        return values

    def assign_subject_columns(self, columns: Mapping[str, np.ndarray]) -> Self:
        """Return a copy with further covariates, each of which has a value per entry of `labels["subject"]`."""
        return replace(self, _covariates=self._covariates.assign_by_code(columns, self._facets["subject"].codes))

    def _get_facet(self, name: str) -> Facet:
        if name not in (names := list(self._facets)):
            raise DataError(f"{name!r} is not one of {format_quoted(names)}.{suggest_nearest_name(name, names)}")
        return self._facets[name]

    def _format_role_counts(self) -> list[str]:
        return [format_count(len(facet.labels), name) for name, facet in self._facets.items() if facet.columns]
