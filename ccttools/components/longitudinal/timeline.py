"""The time of each visit, and the visits of the same subject on which it is conditioned."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ccttools.design.design import Design
from ccttools.utils.errors import DataError

NO_VISIT = -1
# Subjects share their occasions if the median occasion has this many of them, or half of all.
MIN_SUBJECTS_PER_OCCASION = 10


@dataclass(frozen=True)
class Neighbours:
    """For each visit, the nearest visits before and after it among those that come earlier in `order`.

    In a fit that is the order of time, and nothing lies after. In a prediction the fitted visits go first, so
    that a visit between two of them is conditioned on both.
    """

    order: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def from_design(cls, design: Design) -> "Neighbours":
        subject, visit = design.split_pairs("visit")["subject"], np.arange(design.count_levels("visit"))
        fixed = np.zeros(visit.size, dtype=bool) if design.fixed_visits is None else design.fixed_visits
        fixed_indices = pd.Series(np.where(fixed, visit, np.nan)).groupby(subject)
        last_fixed, next_fixed = fixed_indices.ffill().groupby(subject).shift(), fixed_indices.bfill()
        previous = pd.Series(visit).groupby(subject).shift()
        # Visits before the first fitted one are reached backward from it.
        precedes_fitted = (~fixed & last_fixed.isna() & next_fixed.notna()).to_numpy()
        before = previous.mask(fixed, last_fixed).mask(precedes_fitted, visit + 1)
        after = next_fixed.mask(fixed | precedes_fitted)
        order = np.lexsort((np.where(precedes_fitted, -visit, visit), ~fixed))
        return cls(order, *(x.fillna(NO_VISIT).to_numpy(dtype=np.int64) for x in (before, after)))


def get_validated_times(design: Design) -> np.ndarray:
    """Return each visit's time. Raise `DataError` if the times contradict the order of the occasions."""
    times = design.visit_times
    subject, occasion = design.split_pairs("visit").values()
    if (unordered := np.flatnonzero((np.diff(times) <= 0) & (np.diff(subject) == 0))).size:
        first, second = design.get_levels("occasion")[occasion[[unordered[0], unordered[0] + 1]]].tolist()
        subject_label = design.get_levels("subject").tolist()[subject[unordered[0]]]
        raise DataError(
            f"For subject {subject_label!r}, occasion {second!r} comes after {first!r}, but its time is no later."
        )
    return times


def compute_elapsed_times(design: Design) -> np.ndarray:
    """Return times since each subject's first visit for dates, and since the mean first time for numbers."""
    times, subject = get_validated_times(design), design.split_pairs("visit")["subject"]
    order = Neighbours.from_design(design).order  # a subject's first fitted visit stays their first
    first = times[order[np.unique(subject[order], return_index=True)[1]]]
    if design.choices["times are dates"]:
        return times - first[subject]
    return times - design.choose("time origin", lambda: float(first.mean()))


def compute_median_gap(design: Design) -> float:
    """Return the median time between a subject's consecutive visits."""

    def compute_median() -> float:
        same_subject = np.diff(design.split_pairs("visit")["subject"]) == 0
        return float(np.median(np.diff(get_validated_times(design))[same_subject]))

    return design.choose("typical gap", compute_median)


def compute_follow_up_span(design: Design) -> float:
    """Return twice the SD of the elapsed times, which approximates the length of a subject's follow-up."""
    return design.choose("typical span", lambda: float(2 * compute_elapsed_times(design).std()))


def has_shared_occasions(design: Design) -> bool:
    """Return whether subjects have their occasions in common, as opposed to subject-specific dates."""
    per_occasion = np.bincount(design.split_pairs("visit")["occasion"])
    return bool(np.median(per_occasion) >= min(MIN_SUBJECTS_PER_OCCASION, max(design.count_levels("subject") / 2, 2)))
