"""The design of new rows, extended with the fitted rows of the same subjects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ccttools.components.longitudinal.steps import MAX_STEP_OCCASIONS
from ccttools.data import Ratings, Rows
from ccttools.data.labels import build_label_index
from ccttools.data.roles import describe_row
from ccttools.data.times import compute_occasion_times, rank_occasions
from ccttools.design.design import Design
from ccttools.graph.capability import Capability
from ccttools.posterior.posterior import Posterior
from ccttools.utils.errors import DataError

UNSEEN = -1


@dataclass(frozen=True)
class ExtendedDesign:
    """`design` has `new_row_count` new rows, followed by the fit's rows with the indices `fitted_rows`.

    `positions` holds the index in the fit, or UNSEEN, of each level of every facet but the item.
    """

    design: Design
    positions: dict[str, np.ndarray]
    new_row_count: int
    fitted_rows: np.ndarray


def build_fitted_positions(design: Design) -> dict[str, np.ndarray]:
    """Return the `positions` of the fit's own `design`. Items need none, as every design has the fitted ones."""
    return {name: np.arange(design.count_levels(name)) for name in design.facets if name != "item"}


def extend_with_fitted_visits(fit: Posterior, rows: Rows) -> ExtendedDesign:
    """Extend `rows` with one row per fitted visit of their subjects, on which a new visit is conditioned."""
    fitted = fit.design
    subjects = fitted.get_levels("subject").get_indexer(rows.labels["subject"])
    fitted_rows = np.empty(0, dtype=np.int64)
    if fitted.over_time:
        first_rows = np.unique(fitted.compute_index("visit"), return_index=True)[1]
        fitted_rows = first_rows[np.isin(fitted.split_pairs("visit")["subject"], subjects)]
    extension = _extend_design(fit, rows, subjects, fitted_rows)
    if not fitted.over_time:
        return extension
    design, visit = extension.design, extension.design.compute_index("visit")
    times, fitted_visits = design.times, visit[len(rows) :]
    if fit.ratings.has("time"):  # the fitted time of a visit overrides that in `rows`
        visit_times = design.visit_times
        visit_times[fitted_visits] = fitted.visit_times[fitted.compute_index("visit")[fitted_rows]]
        times = visit_times[visit]
    fixed_visits = np.isin(np.arange(design.count_levels("visit")), fitted_visits)
    return replace(extension, design=replace(design, times=times, fixed_visits=fixed_visits))


def extend_with_fitted_ratings(fit: Posterior, ratings: Ratings, subjects: np.ndarray) -> ExtendedDesign:
    """Extend `ratings` with all fitted ratings of their `subjects`. A rating that is in both counts once."""
    fitted = fit.design
    assert fitted.category is not None
    fitted_rows = np.flatnonzero(np.isin(fitted.compute_index("subject"), subjects))
    design = _extend_design(fit, ratings, subjects, fitted_rows).design
    roles = list(design.facets)
    category = np.r_[ratings.codes["category"], fitted.category[fitted_rows]]
    table = pd.DataFrame({role: design.compute_index(role) for role in roles}).assign(category=category)
    is_fitted = np.arange(len(table)) >= len(ratings)
    table["copy"] = table.assign(is_old=is_fitted).groupby([*table.columns, "is_old"]).cumcount()
    is_duplicate = table.duplicated().to_numpy()
    if not ratings.origin.repeats:
        _reject_conflicting_ratings(design, table[roles][~is_duplicate].duplicated() & is_fitted[~is_duplicate])
    fitted_rows = fitted_rows[~is_duplicate[len(ratings) :]]
    extension = _extend_design(fit, ratings, subjects, fitted_rows)
    unseen = {role: position == UNSEEN for role, position in extension.positions.items() if design.has_population(role)}
    return replace(extension, design=replace(extension.design, category=category[~is_duplicate], unseen=unseen))


def _reject_conflicting_ratings(design: Design, is_conflict: pd.Series) -> None:
    if is_conflict.any():
        raise DataError(
            f"The fit holds another rating for {describe_row(design.facets, is_conflict.idxmax())} "
            f"({is_conflict.sum():,} such in all). If this is a later assessment, it needs an occasion of its own, "
            "and a fit that names occasion=. If it is a correction, fit the corrected ratings."
        )


def _extend_design(fit: Posterior, rows: Rows, subjects: np.ndarray, fitted_rows: np.ndarray) -> ExtendedDesign:
    fitted, levels, positions = fit.design, {}, {}
    for name, facet in rows.facets.items():
        fitted_labels, fitted_codes = fitted.get_levels(name), fitted.compute_index(name)[fitted_rows]
        if name == "occasion":
            labels = _merge_occasions(fit, rows)
        elif name in ("subject", "item"):  # those of `fitted_rows` are in `rows`
            labels = facet.labels
        else:
            labels = _merge_labels(facet.labels, fitted_labels[np.unique(fitted_codes)])
        is_absent = name == "occasion" and not facet.columns
        new_codes = np.zeros(1, dtype=np.int64) if is_absent else labels.get_indexer(facet.labels)
        codes = np.r_[new_codes[facet.codes], labels.get_indexer(fitted_labels)[fitted_codes]]
        levels[name] = labels, codes.astype(np.int64)
        if name != "item":
            positions[name] = subjects if name == "subject" else fitted_labels.get_indexer(labels)
    times = None
    if fitted.over_time and rows.has("time") and fitted.times is not None:
        times = np.r_[rows.get_observation_times()[0], fitted.times[fitted_rows]]
    elif fitted.over_time:
        occasions, occasion_codes = levels["occasion"]
        times = compute_occasion_times(occasions.tolist())[0][occasion_codes]

    def get_covariate(column: str, unit: str) -> pd.Series:
        return _merge_covariate(fit, rows, extension, column, unit)

    extension = ExtendedDesign(fitted.replace_rows(get_covariate, times, **levels), positions, len(rows), fitted_rows)
    return extension


def _merge_labels(first: pd.Index, second: pd.Index) -> pd.Index:
    return build_label_index(list(dict.fromkeys([*first.tolist(), *second.tolist()]))) if len(second) else first


def _merge_occasions(fit: Posterior, rows: Rows) -> pd.Index:
    """Return the fitted and new occasions in order. New ones come last unless their labels define an order."""
    fitted_labels = fit.design.get_levels("occasion")
    required_roles = ["occasion"] * fit.design.over_time + ["time"] * (
        Capability.TIMED_CHANGE in fit.model.traits and fit.ratings.has("time")
    )
    for role in required_roles:
        if not rows.has(role):
            raise DataError(f"The fit follows subjects over time, so the new rows need their {role} too.")
    labels = _merge_labels(fitted_labels, rows.labels["occasion"]) if rows.has("occasion") else fitted_labels
    if Capability.CHANGE_BY_STEPS in fit.model.traits:
        labels = _insert_skipped_occasions(fitted_labels, labels)
    ranks = rank_occasions(labels.tolist())
    if ranks and ranks[: len(fitted_labels)] == sorted(ranks[: len(fitted_labels)]):
        labels = labels[sorted(range(len(labels)), key=ranks.__getitem__)]
    if (
        Capability.CHANGE_BY_STEPS in fit.model.traits
        and (inserted := labels[: len(fitted_labels)].difference(fitted_labels)).size
    ):
        raise DataError(
            f"Occasion {inserted.tolist()[0]!r} is not in the fit, and comes before its last one. With change='steps' "
            "that needs a new fit; change='drift' takes any times."
        )
    return labels


def _insert_skipped_occasions(fitted_labels: pd.Index, labels: pd.Index) -> pd.Index:
    """Fill gaps in evenly spaced integer occasions, so that occasion 5 is two steps after the fitted 1, 2 and 3."""
    if not pd.api.types.is_integer_dtype(labels) or len(gaps := set(np.diff(fitted_labels).tolist())) != 1:
        return labels
    occasions = range(fitted_labels[-1], labels.max(), gaps.pop())
    if len(occasions) > MAX_STEP_OCCASIONS:
        raise DataError(f"Occasion {labels.max()} lies more than {MAX_STEP_OCCASIONS} steps after the last one fitted.")
    return _merge_labels(labels, pd.Index(occasions))


def _merge_covariate(fit: Posterior, rows: Rows, extension: ExtendedDesign, column: str, unit: str) -> pd.Series:
    """Return `column` per `unit`. Fitted levels keep their values, and a new visit may omit time-invariant ones."""
    design, fitted_rows = extension.design, extension.fitted_rows
    if unit == "rating":
        return pd.concat(
            [rows.covariate(column, unit), fit.design.covariate(column, unit).iloc[fitted_rows]], ignore_index=True
        )
    fitted_values = fit.design.covariate(column, unit)
    if unit == "item":
        return fitted_values
    index, new_row_count = design.compute_index(unit), extension.new_row_count
    position = extension.positions.get(unit)
    fallback = np.full(design.count_levels(unit), UNSEEN)
    if position is None:  # visits
        position = fallback.copy()
        position[index[new_row_count:]] = fit.design.compute_index(unit)[fitted_rows]
        visit_subject = fit.design.split_pairs("visit")["subject"]
        if (fitted_values.groupby(visit_subject).nunique(dropna=False) == 1).all():
            subject = extension.positions["subject"][design.split_pairs("visit")["subject"]]
            fallback = np.where(subject < 0, UNSEEN, np.searchsorted(visit_subject, subject))
    fitted_or_none = np.append(fitted_values.to_numpy(object), [None])
    values = pd.Series(
        fitted_or_none[np.where(position < 0, fallback, position)], _format_unit_labels(design, unit), dtype=object
    )
    if (position < 0).any():
        try:
            new_values = rows.covariate(column, unit)
        except DataError as error:
            if (is_missing := (position < 0) & (fallback < 0)).any():
                label = values.index[is_missing].tolist()[0]
                raise DataError(
                    f"The fit has not seen {unit} {label!r}, so it needs their {column!r}. {error}"
                ) from None
            if column in rows.columns:
                raise
        else:
            row_codes = rows.codes.groupby(["subject", "occasion"] if unit == "visit" else unit).ngroup()
            level = np.zeros(len(new_values), dtype=np.int64)
            level[row_codes] = index[:new_row_count]
            is_specified = (position[level] < 0) & new_values.notna().to_numpy()
            values.iloc[level[is_specified]] = new_values.to_numpy(object)[is_specified]
    return values.infer_objects()


def _format_unit_labels(design: Design, unit: str) -> pd.Index:
    if unit != "visit":
        return design.get_levels(unit)
    return pd.Index(
        [f"{subject} on occasion {occasion}" for subject, occasion in design.build_label_table(unit).to_numpy(object)]
    )
