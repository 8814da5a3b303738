"""Simulated ratings from a fixed panel, and the coverage of the agreement intervals on them."""

import numpy as np
import pandas as pd

import ccttools as cct

POPULATION_SIZE = 200_000


def simulate_panel(rng, subject_count, shifts, cuts, correlation, missing_rate, item_count=1):
    """Return ordinal ratings by raters with these `shifts`. Each item is an independent replication."""
    shape = (item_count, subject_count, len(shifts))
    latent = np.sqrt(correlation) * rng.normal(size=(*shape[:2], 1)) + np.sqrt(1 - correlation) * rng.normal(size=shape)
    table = pd.DataFrame(np.indices(shape).reshape(3, -1).T, columns=["item", "subject", "rater"])
    table["rating"] = np.digitize(latent + shifts, cuts).ravel()
    table = table[rng.random(len(table)) >= missing_rate]
    return cct.Ratings.from_long(table, subject="subject", item="item", rater="rater", scale=range(len(cuts) + 1))


def measure_coverage(subject_count, replication_count, **settings):
    """Return, by statistic, the proportion of 90% intervals that hold the population's value. NaN counts as a miss."""
    rng = np.random.default_rng(1)
    population = simulate_panel(rng, POPULATION_SIZE, **settings).compute_agreement().set_index("statistic")["value"]
    table = simulate_panel(rng, subject_count, item_count=replication_count, **settings).compute_agreement()
    is_covered = table["statistic"].map(population).between(table["lower"], table["upper"])
    return is_covered.groupby(table["statistic"], sort=False).mean()
