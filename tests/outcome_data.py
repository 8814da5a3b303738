"""A simulator of ratings and an outcome that uses no part of ccttools."""

import numpy as np
import pandas as pd

import ccttools as cct
from tests.designs import read_frame

SLOPE, OUTCOME_SD = 10.0, 5.0
MODEL = cct.Model(
    cct.Factors(residual=False), cct.SharedThresholds(), [cct.Shift()], outcomes=[cct.Outcome("cost", "normal")]
)


def simulate_table(seed, subject_count=150, rater_count=12, loading=0.8):
    """Each subject has 3 items from 2 raters, whose mean has a reliability of about 0.5."""
    rng = np.random.default_rng(seed)
    score, shift = rng.normal(size=subject_count), rng.normal(0, 0.4, rater_count)
    raters = rng.permuted(np.tile(np.arange(rater_count), (subject_count, 1)), axis=1)
    subject, form, item = np.indices((subject_count, 2, 3)).reshape(3, -1)
    rater = raters[subject, form]
    latent = loading * score[subject] + 0.4 * (item - 1) - shift[rater] + rng.logistic(size=subject.size)
    cost = 50 + SLOPE * score + rng.normal(0, OUTCOME_SD, subject_count)
    columns = {"subject": subject, "item": item, "rater": rater, "rating": 1 + np.digitize(latent, [-1.5, 0, 1.5])}
    return pd.DataFrame(columns | {"cost": cost[subject], "true_score": score[subject]})


def fit_table(table, model=MODEL, **options):
    return model.fit(read_frame(table), seed=1, cores=1, progress=False, **options)
