"""One new subject scored from a fit, compared with a refit with that subject."""

import time

import numpy as np

import ccttools as cct
from tests.benchmarks import ours, paper_data


def measure_seconds(function, *args, **options):
    start = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - start


def main(seed):
    table = paper_data.simulate_dataset("dense", seed)[0]
    patients = table["patient"].unique()[-6:]
    ratings = ours.read_ratings(table[~table["patient"].isin(patients)])
    models = {
        "extended LTRM": ours.build_model(),
        "default": cct.default_model(ratings, "construct", "offence", "role"),
    }
    for name, model in models.items():
        fit = model.fit(ratings, seed=1, progress=False)
        first, *later = (measure_seconds(fit.score_new, table[table["patient"] == patient]) for patient in patients)
        refit = measure_seconds(model.fit, ours.read_ratings(table), seed=1, progress=False)
        median = np.median(later)
        print(f"{name}: first call {first:.1f} s, then {median:.2f} s; refit {refit:.1f} s, {refit / median:.0f} times")
