"""Draws of scores for scoring units (subjects or visits), and their summary table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ccttools.components.judges.judges import find_reference_ratings
from ccttools.data import Ratings
from ccttools.design.design import Design
from ccttools.posterior.draws import Samples, find_draws, stack_chains
from ccttools.posterior.posterior import Posterior
from ccttools.tables.points import AVERAGE_RATINGS, compute_average_ratings, compute_item_masks, compute_raw_means
from ccttools.tables.summaries import summarize_as, summarize_draws
from ccttools.utils.errors import ModelError


@dataclass(frozen=True)
class ScoreDraws:
    """`score` and `points` are by draw, scoring unit and construct, and the `raw` means by unit and construct.

    `ids` and `extra_columns` have a row per scoring unit.
    """

    ids: pd.DataFrame
    constructs: np.ndarray
    score: np.ndarray
    points: np.ndarray
    raw: np.ndarray | None
    extra_columns: pd.DataFrame

    @classmethod
    def from_fit(cls, fit: Posterior, rater_mask: np.ndarray | None = None) -> "ScoreDraws":
        """`rater_mask` selects the raters whom the raw means and `n_raters` include, by default all."""
        require_scores(fit)
        score = stack_chains(find_draws(fit.idata, fit.design.qualify_name("score")))
        points = fit.get_derived_result(AVERAGE_RATINGS)["points"].values
        return cls.from_arrays(fit, fit.design, score, points, rater_mask)

    @classmethod
    def from_samples(cls, fit: Posterior, design: Design, samples: Samples) -> "ScoreDraws":
        points = compute_average_ratings(fit, design, samples)["points"].values
        return cls.from_arrays(fit, design, samples[design.qualify_name("score")], points)

    @classmethod
    def from_arrays(
        cls, fit: Posterior, design: Design, score: np.ndarray, points: np.ndarray, rater_mask: np.ndarray | None = None
    ) -> "ScoreDraws":
        ids, constructs = design.build_label_table(design.scoring_unit), fit.idata["posterior"]["construct"].values
        if design.category is None:
            return cls(ids, constructs, score, points, None, ids[[]])
        rater_mask = np.ones(design.count_levels("rater"), dtype=bool) if rater_mask is None else rater_mask
        unit, rater = design.split_pairs(design.qualify_name("form")).values()
        extra_columns = pd.DataFrame({"n_raters": np.bincount(unit[rater_mask[rater]], minlength=len(ids))})
        rating_mask = rater_mask[design.compute_index("rater")] & find_reference_ratings(fit.model, design)
        raw_means = compute_raw_means(fit.ratings, design, compute_item_masks(fit), rating_mask)
        return cls(ids, constructs, score, points, raw_means, extra_columns)

    def select_units(self, indices: np.ndarray) -> "ScoreDraws":
        ids, extra_columns = (table.take(indices).reset_index(drop=True) for table in (self.ids, self.extra_columns))
        raw = None if self.raw is None else self.raw[indices]
        return replace(
            self,
            ids=ids,
            extra_columns=extra_columns,
            score=self.score[:, indices],
            points=self.points[:, indices],
            raw=raw,
        )

    def subtract_draws(self, other: "ScoreDraws") -> "ScoreDraws":
        raw = None if self.raw is None or other.raw is None else self.raw - other.raw
        return replace(self, score=self.score - other.score, points=self.points - other.points, raw=raw)

    def build_table(self, ci_prob: float, raw_column: str = "raw_mean") -> pd.DataFrame:
        """Return a row per scoring unit and construct."""
        table = build_id_table(self.ids, self.constructs).assign(
            **summarize_draws(self.score, ci_prob),
            **summarize_as("points", self.points, ci_prob),
            **({} if self.raw is None else {raw_column: self.raw.ravel()}),
        )
        return table.join(_repeat_rows(self.extra_columns, self.constructs.size))


def build_id_table(ids: pd.DataFrame, constructs: np.ndarray) -> pd.DataFrame:
    """Return `ids` and the construct, with a row per scoring unit and construct."""
    return _repeat_rows(ids, constructs.size).assign(construct=np.tile(constructs, len(ids)))


def _repeat_rows(table: pd.DataFrame, count: int) -> pd.DataFrame:
    return table.take(np.arange(len(table)).repeat(count)).reset_index(drop=True)


def select_scoring_units(ratings: Ratings, design: Design, occasion: Any) -> np.ndarray:
    """Return the index of one scoring unit per subject: the visit on `occasion`, or by default the latest."""
    if occasion is None:
        return np.flatnonzero(np.diff(design.subject_of_scoring_unit, append=-1))
    if not ratings.has("occasion"):
        raise ModelError(f"occasion={occasion!r} needs ratings that name occasions.")
    return np.flatnonzero(design.split_pairs("visit")["occasion"] == ratings.position("occasion", occasion))


def has_scores(fit: Posterior) -> bool:
    """A fit without subjects stores only the scores' `score_range`."""
    return "score" in fit.idata["posterior"] or "score_range" in fit.cache


def require_scores(fit: Posterior) -> None:
    if not has_scores(fit):
        raise ModelError("This model has no constructs, and so no scores; its result is fit.consensus().")
