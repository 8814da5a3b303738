"""Longitudinal ratings of hospital patients, simulated without ccttools."""

import numpy as np
import pandas as pd

import ccttools as cct


def simulate_ratings(
    seed, subjects=40, occasions=4, items=6, raters=8, per_form=2, step_sd=0.5, stable_proportion=0.0, halo_size=1.0
):
    """Return the ratings, and the true scores by subject and occasion.

    Each visit has `per_form` resampled raters. Raters have shifts, and halos with a time-invariant part. The first
    `stable_proportion` of the subjects do not change.
    """
    rng = np.random.default_rng(seed)
    steps = rng.normal(-0.4, step_sd, (subjects, occasions - 1))
    steps[: round(stable_proportion * subjects)] = 0
    score = np.cumsum(np.column_stack([rng.normal(size=subjects), steps]), axis=1)
    panel = rng.random((subjects, occasions, raters)).argsort(2)[:, :, :per_form]
    s, o, panel_index, i = np.indices((subjects, occasions, per_form, items)).reshape(4, -1)
    r = panel[s, o, panel_index]
    loading, intercept = rng.uniform(1.2, 2.0, items), rng.normal(0.6, 0.5, items)
    residual = rng.normal(0, 0.4, (subjects, items))[s, i] + rng.normal(0, 0.3, (subjects, occasions, items))[s, o, i]
    halo = rng.normal(0, 0.5, (subjects, raters))[s, r] + rng.normal(0, 0.6, (subjects, occasions, raters))[s, o, r]
    latent = intercept[i] + loading[i] * score[s, o] + residual + halo_size * halo - rng.normal(0, 1, raters)[r]
    rating = 1 + (latent[:, None] + rng.logistic(size=(s.size, 1)) > [-3, -1, 1, 3]).sum(1)
    names = np.array([f"patient-{k:03}" for k in range(subjects)])
    frame = pd.DataFrame(
        {
            "subject": names[s],
            "occasion": o + 1,
            "rater": [f"nurse{k}" for k in r],
            "item": [f"q{k}" for k in i],
            "rating": rating,
            "ward": np.array(["east", "west"])[s % 2],
        }
    )
    return frame, pd.DataFrame(score, names, np.arange(occasions) + 1)


def read_ratings(frame, **options):
    return cct.Ratings.from_long(
        frame, subject="subject", item="item", rater="rater", **{"occasion": "occasion"} | options
    )
