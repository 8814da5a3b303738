"""Simulated evaluations, in which judges rate every answer and experts a random sample of them."""

import numpy as np
import pandas as pd

import ccttools as cct

ITEMS, EXPERTS = ["coherence", "consistency", "fluency", "relevance"], ["e1", "e2", "e3"]
THRESHOLDS, INTERCEPTS = np.array([-4.5, -1.5, 1.5, 4.5]), np.array([0, 2, 1, -0.5])
# By judge, in logits: the level, the slope on length, and the preference for the system of their own family.
JUDGE_BIASES = {"j1": (1.5, 0.9, 0.0), "j2": (-1.5, 0.0, 0.0), "j3": (0.0, 0.0, 1.5), "j4": (0.0, -0.6, 0.0)}


def simulate_evaluation(seed, signs=(1, 1, 1, 1), system_count=16, prompt_count=100):
    """Return a wide table in which every rater rates every answer. `signs` multiply the truth that each judge sees.

    The judges share an error per answer and per system.
    """
    rng, count = np.random.default_rng(seed), system_count * prompt_count
    system, prompt = np.divmod(np.arange(count), prompt_count)
    length = rng.normal(size=count)
    quality = rng.normal(0, 1.2, system_count)[system] + rng.normal(0, 0.5, prompt_count)[prompt]
    quality += 0.4 * length + rng.normal(0, 1.3, count)
    truth = quality[:, None] + INTERCEPTS + rng.normal(0, 0.7, (count, len(ITEMS)))
    shared_error = rng.normal(0, 0.5, system_count)[system] + rng.normal(0, 0.7, count)
    locations = {name: truth + shift for name, shift in zip(EXPERTS, (-0.4, 0, 0.4), strict=True)}
    for sign, (name, (level, slope, preference)) in zip(signs, JUDGE_BIASES.items(), strict=True):
        bias = level + slope * length + preference * (system == get_family(name)) + shared_error
        locations[name] = sign * truth + bias[:, None]
    tables = []
    for name, location in locations.items():
        latent = location + rng.normal(0, 0.6, (count, 1)) + rng.logistic(size=location.shape)
        ids = {"prompt": prompt, "system": system, "rater": name, "length": length.round(3)}
        ratings = dict(zip(ITEMS, 1 + np.digitize(latent, THRESHOLDS).T, strict=True))
        tables.append(pd.DataFrame({**ids, "own_family": (system == get_family(name)).astype(int), **ratings}))
    return pd.concat(tables, ignore_index=True)


def get_family(rater):
    return list(JUDGE_BIASES).index(rater) if rater in JUDGE_BIASES else -1


def sample_expert_ratings(table, seed, per_system=5):
    """Keep the experts' ratings of `per_system` random answers of each system, and all ratings by judges."""
    answers = table[["prompt", "system"]].drop_duplicates().sort_values(["system", "prompt"])
    chosen = answers.groupby("system").sample(per_system, random_state=np.random.default_rng(seed))
    is_chosen = pd.MultiIndex.from_frame(table[["prompt", "system"]]).isin(pd.MultiIndex.from_frame(chosen))
    return table[is_chosen | ~table["rater"].isin(EXPERTS)]


def read_evaluation(table):
    return cct.Ratings.from_wide(table, items=ITEMS, subject=["prompt", "system"], rater="rater", scale=range(1, 6))
