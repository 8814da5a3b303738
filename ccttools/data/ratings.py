"""The validated, immutable ratings that every model is fitted to."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ccttools.data import state
from ccttools.data.agreement.table import summarize_agreement
from ccttools.data.audit import Audit, audit_ratings, find_connected_components
from ccttools.data.cells import ensure_list
from ccttools.data.facet_names import FacetsOption
from ccttools.data.files import Source
from ccttools.data.labels import match_labels
from ccttools.data.layouts import FittedLayout, Layout, RoleColumns
from ccttools.data.new_data import get_role_columns, read_new_ratings, read_new_rows, read_new_table
from ccttools.data.reading import Origin, RatingsParts, read_ratings, resolve_role_columns
from ccttools.data.row_design import get_noncovariate_id_columns, make_unique_name
from ccttools.data.rows import Rows
from ccttools.data.scales import ScaleOption, describe_scales, reverse_categories
from ccttools.data.table import Table, normalize_column_name
from ccttools.data.unrated import UnratedVisits
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_count


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(Rows):
    """Validated, immutable ratings with their design, scales and covariates.

    Create them with `from_long` or `from_wide`.

    Examples
    --------
    >>> ratings = cct.Ratings.from_long("long.csv", subject="patient", item="item", rater="rater")
    >>> print(ratings.audit())
    """

    _category: np.ndarray
    _origin: Origin
    _unrated: UnratedVisits

    @classmethod
    def from_long(
        cls,
        source: Source,
        *,
        rating: str = "rating",
        subject: str | Sequence[str] | None = None,
        item: str | None = None,
        rater: str | None = None,
        occasion: str | None = None,
        time: str | None = None,
        facets: FacetsOption = (),
        count: str | None = None,
        subjects: Source | None = None,
        raters: Source | None = None,
        scale: ScaleOption = None,
        bounds: tuple[float, float] | None = None,
        reverse: Iterable[Any] = (),
        missing: Any = (),
        repeats: bool = False,
        sheet: str | int | None = None,
        encoding: str | None = None,
    ) -> "Ratings":
        """Read a table with one rating in each row.

        Parameters
        ----------
        source : pandas.DataFrame or path
            The table, or the path of a text, JSON, workbook, SPSS, Stata or Parquet file.
        rating : str, default "rating"
            The column of ratings.
        subject : str or sequence of str, optional
            The column or columns that identify who or what is rated.
        item, rater, occasion : str, optional
            One id column each. An omitted role is never inferred.
        time : str, optional
            A column of numbers or dates. Without `occasion`, each distinct time is an occasion.
        facets : str, sequence of str or mapping, optional
            The columns of further crossed or nested conditions, such as the task, or a dict from each facet's name to
            its column. Ratings that differ in a facet are not duplicates.
        count : str, optional
            A column with the frequency of each row.
        subjects, raters : pandas.DataFrame or path, optional
            Tables of covariates, keyed by the id columns or by their index.
        scale : sequence, dict, "nominal" or "continuous", optional
            The categories from low to high, or a dict of them by item. An item without a declared scale takes that
            of its value labels or ordered Categorical, and the other items share the observed range.
        bounds : tuple of float, optional
            The two endpoints of a slider. Requires `scale="continuous"`.
        reverse : iterable, optional
            The reverse-coded items.
        missing : scalar, iterable or dict, optional
            Codes that mean no rating, or a dict of codes by covariate, with those of the ratings under "rating".
        repeats : bool, default False
            Keep ratings that share their subject, item, rater, occasion and facets. Otherwise they are an error.
        sheet : str or int, optional
            The name or 0-based index of a workbook's sheet.
        encoding : str, optional
            The encoding of text files, such as "cp1252". The default is UTF-8.

        Returns
        -------
        Ratings

        Raises
        ------
        DataError
            If the input is invalid or ambiguous.

        Examples
        --------
        >>> ratings = cct.Ratings.from_long(
        ...     "long.csv", subject="patient", item="item", rater="rater", scale=range(1, 6), missing=[99]
        ... )
        """
        parts = read_ratings(
            source,
            Layout(rating=rating, count=count),
            resolve_role_columns(facets, subject=subject, item=item, rater=rater, occasion=occasion, time=time),
            side_tables={"subject": subjects, "rater": raters},
            scale=scale,
            bounds=bounds,
            reverse=reverse,
            missing=missing,
            repeats=repeats,
            sheet=sheet,
            encoding=encoding,
        )
        return cls(*parts)

    @classmethod
    def from_wide(
        cls,
        source: Source,
        *,
        items: Iterable[Any] | None = None,
        raters: Iterable[Any] | Source | None = None,
        column_pattern: str | None = None,
        subject: str | Sequence[str] | None = None,
        item: str | None = None,
        rater: str | None = None,
        occasion: str | None = None,
        time: str | None = None,
        facets: FacetsOption = (),
        count: str | None = None,
        subjects: Source | None = None,
        scale: ScaleOption = None,
        bounds: tuple[float, float] | None = None,
        reverse: Iterable[Any] = (),
        missing: Any = (),
        repeats: bool = False,
        sheet: str | int | None = None,
        encoding: str | None = None,
    ) -> "Ratings":
        """Read a table with several ratings in each row.

        Without `subject`, `item` and `rater`, each row is one subject, or with `count` that number of subjects.

        Parameters
        ----------
        source : pandas.DataFrame or path
            The table, or the path of a text, JSON, workbook, SPSS, Stata or Parquet file.
        items : iterable, optional
            The columns that hold ratings, one per item.
        raters : iterable, pandas.DataFrame or path, optional
            The columns that hold ratings, one per rater, or a table of the raters' covariates.
        column_pattern : str, optional
            The pattern of the rating columns' names, with any of "{rater}", "{item}", "{subject}" and "{occasion}".
            `items` and `raters` then list the labels to read, and are optional.
        subject, item, rater, occasion, time, facets, count : optional
            Column names, as in `from_long`.
        subjects, scale, bounds, reverse, missing, repeats, sheet, encoding : optional
            As in `from_long`.

        Returns
        -------
        Ratings

        Raises
        ------
        DataError
            If the input is invalid or ambiguous.

        Examples
        --------
        >>> cct.Ratings.from_wide("wide.csv", subject="student", rater="rater", items=["tone", "pace"])
        >>> cct.Ratings.from_wide("panel.csv", subject="student", column_pattern="{rater}_{item}")
        """
        rater_table = raters if isinstance(raters, pd.DataFrame | str | PathLike) else None
        rater_columns = ensure_list(raters) if rater_table is None else []
        layout = Layout(None, ensure_list(items), rater_columns, column_pattern, count)
        if not layout.column_roles:
            raise DataError("List the columns that hold ratings in items= or raters=, or pass column_pattern=.")
        parts = read_ratings(
            source,
            layout,
            resolve_role_columns(facets, subject=subject, item=item, rater=rater, occasion=occasion, time=time),
            side_tables={"subject": subjects, "rater": rater_table},
            scale=scale,
            bounds=bounds,
            reverse=reverse,
            missing=missing,
            repeats=repeats,
            sheet=sheet,
            encoding=encoding,
        )
        return cls(*parts)

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Ratings":
        """Restore ratings from the result of `to_state`.

        Parameters
        ----------
        settings : mapping
            The JSON-serializable settings.
        arrays : mapping of str to numpy.ndarray
            The arrays, each with one entry per rating.

        Returns
        -------
        Ratings

        Examples
        --------
        >>> restored = cct.Ratings.from_state(*ratings.to_state())
        """
        return cls(*state.deserialize_ratings(settings, arrays))

    def __repr__(self) -> str:
        return f"<Ratings: {self.summary}>"

    @property
    def summary(self) -> str:
        """A one-line description of the counts and the scale."""
        counts = ", ".join([format_count(len(self), "rating"), *self._format_role_counts()])
        return f"{counts}; scale {describe_scales(self._facets['item'].labels.tolist(), self._scales)}"

    @property
    def codes(self) -> pd.DataFrame:
        """Each rating's position in `labels` for every facet, and its `category` after reversal.

        On a continuous scale, `category` is a float from 0 at the low endpoint to 1 at the high endpoint.
        """
        if not self.is_continuous:
            return super().codes.assign(category=self._category.copy())
        low, high = self._scales[0].endpoints
        proportion = (self._category - low) / (high - low)
        return super().codes.assign(category=reverse_categories(proportion, self._facets["item"].codes, self._scales))

    @property
    def rating_column(self) -> str:
        """The column of `to_frame()` that holds the ratings."""
        return self._origin.rating_column

    @property
    def origin(self) -> Origin:
        """The options with which the ratings were read, and the resulting counts and notes."""
        return self._origin

    @property
    def column_names(self) -> RoleColumns:
        """The columns of each specified role, of the time and of the rating."""
        return get_role_columns(self._parts)

    @property
    def unrated_subjects(self) -> pd.Index:
        """The subjects whose ratings are all missing. They are not in `labels`, and have no effect on a fit."""
        return self._unrated.subject_labels

    @property
    def unrated_visits(self) -> UnratedVisits:
        """The occasions and covariates of `unrated_subjects`."""
        return self._unrated

    def position(self, role: str, label: Any) -> int:
        try:
            return super().position(role, label)
        except DataError:
            if role == "subject" and match_labels([label], self._unrated.subjects)[0] is not None:
                raise DataError(
                    f"All ratings of subject {label!r} are missing. Only the table of scores has a row for it."
                ) from None
            raise

    def build_subject_table(self) -> pd.DataFrame:
        """Return a row per subject, with the original id columns."""
        subject = self._facets["subject"]
        return pd.DataFrame(replace(subject, codes=np.arange(len(subject.labels))).build_id_columns())

    def audit(self) -> Audit:
        """Summarize the design and report possible data errors.

        Returns
        -------
        Audit
            Counts, scales, category use, the connected components of the design, and notes.

        Examples
        --------
        >>> print(ratings.audit())
        """
        return deepcopy(self._audit)

    def compute_agreement(
        self, *, weights: str | None = None, cluster: str | None = None, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Compute Krippendorff's alpha, Gwet's AC1 or AC2, kappa and the ICCs of each item, without a model.

        Raters are compared within a unit: one subject, on one occasion and level of each further facet. Any rating may
        be missing. With one subject or none, the items are the units.

        Parameters
        ----------
        weights : {"quadratic", "linear", "unweighted"}, optional
            The weights of Gwet's coefficient and of kappa. The default is quadratic for three or more ordered
            categories, and otherwise unweighted.
        cluster : str, optional
            A column whose groups of subjects were sampled together, such as the prompt that several systems answer.
            By default, subjects are independent.
        ci_prob : float, default 0.9
            Confidence level of the jackknife interval from ``lower`` to ``upper``. It is conditional on the raters.

        Returns
        -------
        pandas.DataFrame
            A row per ``item`` and ``statistic`` that suits the scale, with ``value``, ``lower`` and ``upper``.
            ``n_units`` counts the units with two or more ratings. ``ratings_per_unit`` is a harmonic mean, and the k of
            the ICCs of a mean. If any value or interval is NaN, ``note`` gives the reason.

        Raises
        ------
        DataError
            If no unit has two ratings.

        Examples
        --------
        >>> ratings.compute_agreement(ci_prob=0.95).query("statistic == 'krippendorff_alpha_ordinal'")
        """
        return summarize_agreement(self, weights, cluster, ci_prob)

    def subject_pieces(self) -> np.ndarray:
        """Return each subject's connected component of the subject-rater graph.

        Returns
        -------
        numpy.ndarray
            A component index per entry of `labels["subject"]`. Component 0 has the most subjects.

        Examples
        --------
        >>> is_in_largest = ratings.subject_pieces() == 0
        """
        return find_connected_components(self._facets["subject"], self._facets["rater"])[0]

    def keep_columns(self, names: Iterable[str]) -> "Ratings":
        """Return a copy with only the specified covariates.

        Parameters
        ----------
        names : iterable of str
            The covariates to keep.

        Returns
        -------
        Ratings

        Examples
        --------
        >>> ratings.keep_columns(["age"])
        """
        covariates = self._covariates.keep_columns(ensure_list(names))
        ratings = replace(self, _covariates=covariates, _unrated=self._unrated.keep_columns(covariates.columns))
        if "_audit" in vars(self):  # it does not depend on the covariates
            vars(ratings)["_audit"] = self._audit
        return ratings

    def take(self, mask_or_positions: ArrayLike) -> "Ratings":
        """Select a subset of the ratings.

        Parameters
        ----------
        mask_or_positions : array_like of bool or int
            A mask with an entry per rating, or the indices of ratings.

        Returns
        -------
        Ratings
            All items are kept, and other labels only if they still have a rating.

        Examples
        --------
        >>> ratings.take(ratings.to_frame()["rater"] != "Ann")
        """
        selection = np.asarray(mask_or_positions)
        try:
            positions = np.arange(len(self))[selection] if selection.size else selection
        except IndexError as error:
            raise DataError(f"Expected a mask or positions for {len(self):,} ratings: {error}.") from error
        if positions.ndim != 1 or not len(positions):
            raise DataError("Select one or more ratings, with a mask or a list of positions.")
        roles = {name: role.take(positions) for name, role in self._facets.items()}
        repeats = self._origin.repeats or bool(np.bincount(positions).max() > 1)
        return Ratings(
            {name: role if name == "item" else role.drop_unused_labels() for name, role in roles.items()},
            self._scales,
            self._times and self._times.take(positions),
            self._covariates.take(positions),
            self._category[positions],
            replace(self._origin, repeats=repeats),
            UnratedVisits(),
        )

    def strip_rows(self, occasions: Sequence[Any]) -> "Ratings":
        """Return a template for reading new ratings: no rows, subjects or notes, and only these `occasions`."""
        return Ratings(*state.strip_rows(self._parts, occasions))

    def with_categories(self, categories: ArrayLike) -> "Ratings":
        """Return a copy with the same design and other rating values.

        Parameters
        ----------
        categories : array_like
            One value per rating, coded like `codes["category"]`.

        Returns
        -------
        Ratings

        Examples
        --------
        >>> ratings.with_categories(np.zeros(len(ratings), dtype=int))
        """
        values = np.asarray(categories)
        if values.shape != (len(self),) or values.dtype.kind not in "biuf":
            raise DataError(f"Expected {len(self):,} integers, not {values.dtype} of shape {values.shape}.")
        if self.is_continuous:
            return self._replace_proportions(values.astype(float))
        limits = self.n_categories[self._facets["item"].codes]
        if len(invalid := np.flatnonzero((values < 0) | (values >= limits) | (values != np.floor(values)))):
            raise DataError(
                f"Category {values[invalid[0]]} at position {invalid[0]} is not an integer from 0 to "
                f"{limits[invalid[0]] - 1}."
            )
        return replace(self, _category=values.astype(np.int32))

    def with_covariate(self, name: str, values: ArrayLike) -> "Ratings":
        """Return a copy with a new or replaced covariate.

        Parameters
        ----------
        name : str
            The name of the column.
        values : array_like
            A value per rating.

        Returns
        -------
        Ratings
            The same ratings, with that column.

        Examples
        --------
        >>> ratings.with_covariate("log_age", np.log(ratings.covariate("age", "rating")))
        """
        if np.shape(values) != (len(self),):
            raise DataError(f"Column {name!r} needs {len(self):,} values, not an array of shape {np.shape(values)}.")
        return replace(self, _covariates=self._covariates.assign_column(name, pd.Series(values)))

    def rows(self, source: "Source | Ratings", *, sheet: str | int | None = None, encoding: str | None = None) -> Rows:
        """Read a long table of rows to predict, with the items and scales of these ratings.

        Parameters
        ----------
        source : pandas.DataFrame, path or Ratings
            The rows, under the column names of these ratings or the role names. Unknown items are an error.
        sheet, encoding : optional
            As in `from_long`.

        Returns
        -------
        Rows

        Examples
        --------
        >>> rows = ratings.rows("planned.csv")
        """
        return read_new_rows(self._parts, *self._read_source(source, sheet, encoding, Layout()))

    def new_ratings(
        self,
        source: "Source | Ratings",
        *,
        items: Iterable[Any] | None = None,
        raters: Iterable[Any] | None = None,
        column_pattern: str | None = None,
        item: str | None = None,
        count: str | None = None,
        sheet: str | int | None = None,
        encoding: str | None = None,
    ) -> "Ratings":
        """Read new ratings with the scales, reverse coding and missing codes of these ratings.

        Parameters
        ----------
        source : pandas.DataFrame, path or Ratings
            A long table, a table with a column per item, or a table in the layout of these ratings.
        items, raters, column_pattern, item, count : optional
            Another layout, as in `from_wide`. The column of a new rater requires `raters`.
        sheet, encoding : optional
            As in `from_long`.

        Returns
        -------
        Ratings

        Examples
        --------
        >>> new = ratings.new_ratings("new.csv")
        """
        fitted, layout = self._parts, Layout(None, ensure_list(items), ensure_list(raters), column_pattern, count)
        if not isinstance(source, Ratings):
            table, names = self._read_source(source, sheet, encoding, layout)
            return Ratings(*read_new_ratings(fitted, table, {**names, **({"item": (item,)} if item else {})}, layout))
        origin = replace(self._origin, repeats=self._origin.repeats or source._origin.repeats, layout=FittedLayout())
        table, names = self._read_source(source, None, None, layout)
        parts = (
            read_new_ratings(fitted._replace(origin=origin), table, names, Layout()) if len(source) else source._parts
        )
        return Ratings(*parts._replace(unrated=source._unrated.match_subjects(self._facets["subject"].labels)))

    def to_frame(self) -> pd.DataFrame:
        """Convert the ratings to a long table.

        Returns
        -------
        pandas.DataFrame
            A row per rating with the covariates, in the original column names, labels and codes.

        Examples
        --------
        >>> ratings.to_frame().to_csv("long.csv", index=False)
        """
        columns: dict[str, Any] = {}
        for name, role in self._facets.items():
            columns |= role.build_id_columns(preserve_order=name == "occasion")
        if self._times is not None:
            columns.setdefault(self._times.column, self._times.decode_values())
        columns[self._origin.rating_column] = self._decode_ratings()
        names = get_role_columns(self._parts)
        id_columns = {name for role, group in names.items() if role != "rating" for name in group}
        included_names = set(map(normalize_column_name, id_columns.difference(get_noncovariate_id_columns(names))))
        for name, values in self._covariates.build_columns().items():
            if normalize_column_name(name) not in included_names:
                columns[make_unique_name(name, list(columns))] = values
        return pd.DataFrame(columns)

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Serialize the ratings as a saved fit stores them.

        Returns
        -------
        settings : dict
            JSON-serializable labels, scales and options.
        arrays : dict of str to numpy.ndarray
            Numeric arrays, each with one entry per rating.

        Examples
        --------
        >>> settings, arrays = ratings.to_state()
        """
        return state.serialize_ratings(self._parts)

    @property
    def _parts(self) -> RatingsParts:
        return RatingsParts(
            self._facets, self._scales, self._times, self._covariates, self._category, self._origin, self._unrated
        )

    @cached_property
    def _audit(self) -> Audit:
        return audit_ratings(self._parts)

    def _read_source(
        self, source: "Source | Ratings", sheet: str | int | None, encoding: str | None, layout: Layout
    ) -> tuple[Table, RoleColumns]:
        if isinstance(source, Ratings):
            return Table.from_frame(source.to_frame(), "the new ratings"), get_role_columns(source._parts)
        return read_new_table(self._parts, source, sheet, encoding, layout)

    def _replace_proportions(self, proportions: np.ndarray) -> "Ratings":
        if not np.isfinite(proportions).all() or (self.kind == "slider" and (np.abs(proportions - 0.5) > 0.5).any()):
            raise DataError("categories must be finite on a continuous scale, and from 0 to 1 on a slider.")
        low, high = self._scales[0].endpoints
        return replace(
            self,
            _category=low + (high - low) * reverse_categories(proportions, self._facets["item"].codes, self._scales),
        )

    def _decode_ratings(self) -> pd.Index | pd.Categorical:
        if self.is_continuous:
            return pd.Index(self._category)
        item = self._facets["item"].codes
        position = reverse_categories(self._category, item, self._scales)
        if self._scales[0].is_text and len({scale.categories for scale in self._scales}) == 1:
            return pd.Categorical.from_codes(position, self._scales[0].categories, ordered=self.kind == "ordinal")
        starts = np.cumsum(self.n_categories) - self.n_categories
        return pd.Index([code for scale in self._scales for code in scale.categories])[starts[item] + position]
