"""Assignment of raters to subjects, and the additional forms that connect a disconnected design."""

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.simulation.simulation import create_rng
from ccttools.studies.designs import Levels, build_level_table, check_panel_size
from ccttools.utils.errors import DataError


def assign_raters(
    subjects: Levels, raters: Levels, *, raters_per_subject: int, seed: int | None = None
) -> pd.DataFrame:
    """Assign raters to subjects at random, in a balanced and connected design.

    Workloads differ by at most one subject, and shared subjects connect all raters. Within these constraints,
    each step selects the rater who has least often shared a subject with those already selected.

    Parameters
    ----------
    subjects, raters : int or iterable
        A count, or the labels.
    raters_per_subject : int
        At least 2, unless there is only one rater.
    seed : int, optional
        The same seed gives the same assignment.

    Returns
    -------
    pandas.DataFrame
        A row per form, with the columns `subject` and `rater`.

    Examples
    --------
    >>> cct.assign_raters(30, ["r1", "r2", "r3", "r4"], raters_per_subject=2, seed=1)
    """
    subject, rater = (build_level_table(*pair).iloc[:, 0] for pair in (("subject", subjects), ("rater", raters)))
    check_panel_size(len(subject), len(rater), raters_per_subject)
    if raters_per_subject == 1 < len(rater):
        raise DataError("With one rater per subject nothing links the raters. Use raters_per_subject=2 or more.")
    rng = create_rng(seed)
    panels = rng.permutation(len(rater))[_draw_panels(len(subject), len(rater), raters_per_subject, rng)]
    rater_indices = np.sort(rng.permutation(panels), axis=1).ravel()
    return pd.DataFrame(
        {"subject": subject.to_numpy().repeat(raters_per_subject), "rater": rater.to_numpy()[rater_indices]}
    )


def _draw_panels(n_subjects: int, n_raters: int, panel_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return rater indices by subject. The first panels connect all raters; later ones minimize the workload."""
    workload, pair_counts = np.zeros(n_raters), np.zeros((n_raters, n_raters), dtype=np.int32)
    panels = []
    for subject in range(n_subjects):
        first = subject * (panel_size - 1)
        panel = list(range(first, min(first + panel_size, n_raters))) if first < n_raters - 1 else []
        while len(panel) < panel_size:
            order = np.lexsort(
                (rng.random(n_raters), pair_counts[panel].sum(0), workload, np.isin(np.arange(n_raters), panel))
            )
            panel.append(int(order[0]))
        workload[panel] += 1
        pair_counts[np.ix_(panel, panel)] += 1
        panels.append(panel)
    return np.array(panels)


def joining_forms(ratings: Ratings) -> pd.DataFrame:
    """List the minimum set of additional forms that connects a disconnected design.

    In each connected component but the largest, the rater with the lowest workload also rates a subject of the
    largest. The subjects with the most raters are used first.

    Parameters
    ----------
    ratings : Ratings
        Ratings with both subjects and raters.

    Returns
    -------
    pandas.DataFrame
        A row per form, with `subject`, `rater` and `piece`, the index of the rater's connected component.

    Examples
    --------
    >>> cct.joining_forms(ratings)
    """
    if not isinstance(ratings, Ratings) or not (ratings.has("subject") and ratings.has("rater")):
        raise DataError("Joining a design takes Ratings that name both subjects and raters.")
    forms = ratings.codes[["subject", "rater"]].drop_duplicates()
    forms["piece"] = ratings.subject_pieces()[forms["subject"]]
    in_largest = forms["piece"] == 0
    target_subjects = forms["subject"][in_largest].value_counts().index
    workloads = forms[~in_largest].groupby(["piece", "rater"]).size().sort_values(kind="stable")
    linking_raters = workloads.reset_index(name="load").drop_duplicates("piece").sort_values("piece")
    return pd.DataFrame(
        {
            "subject": ratings.labels["subject"][np.resize(target_subjects, len(linking_raters))],
            "rater": ratings.labels["rater"][linking_raters["rater"]],
            "piece": linking_raters["piece"].to_numpy(),
        }
    )
