"""The forms that may be suggested: those that connect the design, and a bounded number of others."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ccttools.data.audit import find_connected_components
from ccttools.design.design import Design
from ccttools.utils.errors import ModelError

# Every rating of every candidate is predicted under each draw, so their number bounds the time.
TARGET_ROW_COUNT = 24_000
MIN_PANEL_SIZE, TARGET_PANEL_SIZE, MAX_PANEL_SIZE = 4, 8, 24
NO_RATER = -1


@dataclass(frozen=True)
class Candidates:
    """`raters` has a row per entry of `units`, the scoring units, and is padded with NO_RATER.

    The first `joining_count` units connect the design, each through the rater in its first column.
    """

    units: np.ndarray
    raters: np.ndarray
    joining_count: int


def select_candidates(
    design: Design, units: np.ndarray, raters: np.ndarray, count: int, max_workload: int
) -> Candidates:
    """Select candidates for `count` forms by `raters`. `units` has one unit per subject, the most uncertain first."""
    form_units, form_raters = design.split_pairs(design.qualify_name("form")).values()
    free_counts = raters.size - np.bincount(form_units, np.isin(form_raters, raters)).astype(int)
    if (free_count := free_counts[units].sum()) < count:
        raise ModelError(
            f"count is {count:,}, but only {free_count:,} pairs of a subject and an available rater have no form yet."
        )
    joining = dict(islice(_choose_joining_raters(design, units, raters, max_workload).items(), count))
    others = units[(free_counts[units] > 0) & ~np.isin(units, list(joining))]
    form_budget = TARGET_ROW_COUNT * form_units.size // len(design)
    shortlist_size = max(2 * count, form_budget // min(TARGET_PANEL_SIZE, raters.size))
    shortlist = np.array([*joining, *others[: shortlist_size - len(joining)]])
    panel_size = int(np.clip(form_budget // shortlist.size, MIN_PANEL_SIZE, MAX_PANEL_SIZE))
    while panel_size < raters.size and np.minimum(free_counts[shortlist], panel_size).sum() < 2 * count:
        panel_size *= 2

    panels = np.full((shortlist.size, min(panel_size, raters.size)), NO_RATER)
    starts, stops = np.searchsorted(form_units, [shortlist, shortlist + 1])
    for index, (unit, panel) in enumerate(zip(shortlist, panels, strict=True)):
        joining_rater, previous = [joining[unit]] if unit in joining else [], form_raters[starts[index] : stops[index]]
        # Successive units take successive raters, so that every rater is a candidate equally often.
        window = raters.take(index * panel.size + np.arange(min(panel.size + previous.size, raters.size)), mode="wrap")
        members = [*joining_rater, *window[~np.isin(window, [*previous, *joining_rater])]][: panel.size]
        panel[: len(members)] = members
    return Candidates(shortlist, panels, len(joining))


def _choose_joining_raters(design: Design, units: np.ndarray, raters: np.ndarray, max_workload: int) -> dict[int, int]:
    """Return a rater for the first of `units` in each connected component but the root.

    Components that have one of `raters` come first, because they add to those who can join the others, and then
    larger ones. The root is the first of all, and each chosen rater is already connected to it.
    """
    subject_components, rater_components = find_connected_components(design.facets["subject"], design.facets["rater"])
    first_units = units[np.unique(subject_components[design.subject_of_scoring_unit[units]], return_index=True)[1]]
    raters_by_component: dict[int, list[int]] = {}
    for rater in raters:
        raters_by_component.setdefault(rater_components[rater], []).append(rater)
    root = min(raters_by_component)
    connected, workloads, chosen, index = raters_by_component[root], Counter[int](), {}, 0
    for component in sorted(set(range(first_units.size)) - {root}, key=lambda c: (c not in raters_by_component, c)):
        unit = first_units[component]
        # The earliest raters come first, which keeps the paths between components short.
        index += workloads[connected[index % len(connected)]] >= max_workload
        chosen[unit] = connected[index % len(connected)]
        workloads[chosen[unit]] += 1
        connected += raters_by_component.get(component, [])
    return chosen
