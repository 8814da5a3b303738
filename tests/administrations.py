"""Simulates administrations of an essay exam with NumPy alone, as an oracle for anchors and known ratings."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

import ccttools as cct

ITEM_COUNT, RATER_COUNT = 8, 16
THRESHOLDS = np.array([-2.0, 0.0, 2.0])


@dataclass
class Exam:
    """A pool of items and raters. Raters from index 8 on are more severe by `late_severity`."""

    seed: int
    late_severity: float = 0.0
    rng: np.random.Generator = field(init=False)

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.loading = self.rng.uniform(1.0, 2.0, ITEM_COUNT)
        self.intercept = self.rng.normal(0, 0.7, ITEM_COUNT)
        self.severity = self.rng.normal(0, 0.5, RATER_COUNT) + self.late_severity * (np.arange(RATER_COUNT) >= 8)

    def administer(self, items, raters, subject_count, mean=0.0, sd=1.0, prefix="s", item_drift=None, rater_drift=None):
        """Return a table in which two random `raters` rate each subject on all `items`, and the true scores."""
        rng, items = self.rng, np.asarray(items)
        score = rng.normal(mean, sd, subject_count)
        pairs = rng.permuted(np.tile(raters, (subject_count, 1)), axis=1)[:, :2]
        subject, slot, item = np.indices((subject_count, 2, items.size)).reshape(3, -1)
        rater, item = pairs[subject, slot], items[item]
        drift = sum(
            (index == level) * size
            for index, sizes in ((item, item_drift), (rater, rater_drift))
            for level, size in (sizes or {}).items()
        )
        location = self.intercept[item] + self.loading[item] * score[subject] - self.severity[rater] - drift
        table = pd.DataFrame(
            {
                "subject": [f"{prefix}{k:03}" for k in subject],
                "item": [f"i{k}" for k in item],
                "rater": [f"r{k:02}" for k in rater],
                "rating": np.digitize(location + rng.logistic(size=location.size), THRESHOLDS),
            }
        )
        return table, score

    def compute_points(self, score, items, severity):
        """Return the expected rating, averaged over `items`, from a rater with `severity`."""
        location = self.intercept[items] + np.outer(score, self.loading[items]) - severity
        return expit(location[..., None] - THRESHOLDS).sum(-1).mean(-1)


def read_table(table, **options):
    return cct.Ratings.from_long(table, subject="subject", item="item", rater="rater", **{"scale": range(4)} | options)


def build_model():
    return cct.Model(cct.Factors(residual=False), cct.SharedThresholds(), [cct.Shift()])
