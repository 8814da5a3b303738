"""Small ratings for tests of graphs. Items correlate positively, so no rule about signs rejects them."""

import numpy as np
import pandas as pd

import ccttools as cct

TWO_CONSTRUCTS = {"a": ["i0", "i1", "i2"], "b": ["i3", "i4", "i5"]}


def build_table(subjects=6, items=6, raters=3, categories=4, seed=0, noise=0.4):
    rng = np.random.default_rng(seed)
    s, i, r = np.indices((subjects, items, raters)).reshape(3, -1)
    latent = np.linspace(-1.5, 1.5, subjects)[s] + rng.normal(0, noise, s.size)
    sizes = np.broadcast_to(categories, items)[i]
    return pd.DataFrame(
        {
            "subject": [f"s{k}" for k in s],
            "item": [f"i{k}" for k in i],
            "rater": [f"r{k}" for k in r],
            "rating": np.clip(np.floor((latent + 2) / 4 * sizes), 0, sizes - 1).astype(int) + 1,
            "group": np.array(["x", "y", "z"])[s % 3],
            "years": (s * 7 % 5).astype(float),
            "role": np.array(["nurse", "doctor"])[r % 2],
        }
    )


def build_visit_table(occasions=3, subjects=4, items=3, raters=2, subject_times=False):
    """Build a table with missed visits, including a first visit. `dose` varies between a subject's occasions."""
    frames = [build_table(subjects, items, raters, seed=k).assign(occasion=k + 1) for k in range(occasions)]
    frame = pd.concat(frames, ignore_index=True)
    subject_index = frame["subject"].str[1:].astype(int)
    frame = frame.assign(
        dose=(subject_index * frame["occasion"]) % 3,
        time=frame["occasion"] * 30 + subject_times * (subject_index * frame["occasion"]),
    )
    return frame[(subject_index != frame["occasion"])].reset_index(drop=True)


def build_task_table(subjects=6, items=3, raters=3, tasks=("essay", "letter", "report")):
    """Build a table in which the first rater scores only the first task. `minutes` varies by rating."""
    frames = [build_table(subjects, items, raters, seed=k).assign(task=task) for k, task in enumerate(tasks)]
    frame = pd.concat(frames, ignore_index=True)
    frame["minutes"] = np.random.default_rng(0).integers(10, 30, len(frame)).astype(float)
    return frame[(frame["rater"] != "r0") | (frame["task"] == tasks[0])].reset_index(drop=True)


def read_frame(frame, **options):
    roles = {role: role for role in ("subject", "item", "rater", "occasion", "time") if role in frame}
    return cct.Ratings.from_long(frame, **roles, **options)


def build_ratings(categories=4, **sizes):
    frame = build_table(categories=categories, **sizes)
    items = frame["item"].unique()
    scale = {item: range(1, n + 1) for item, n in zip(items, np.broadcast_to(categories, len(items)), strict=True)}
    return read_frame(frame, scale=scale)


def build_continuous_ratings(bounds=None, **sizes):
    frame = build_table(**sizes)
    frame["rating"] += np.random.default_rng(0).normal(0, 0.3, len(frame))
    return read_frame(frame, scale="continuous", bounds=bounds)
