"""CPU seconds of compute_agreement and suggest_ratings: python -m tests.benchmarks.agreement_and_suggestion

The times do not depend on the values of the draws, so these come from the priors.
"""

import time

import numpy as np
import pandas as pd

import ccttools as cct
from tests.unsampled import build_prior_fit

ITEM_COUNT, RATER_COUNT, DRAW_COUNT = 4, 50, 400


def simulate_ratings(rating_count):
    """Return ratings by two raters per subject, in five categories."""
    rng, subject_count = np.random.default_rng(1), rating_count // (2 * ITEM_COUNT)
    subject, position, item = np.indices((subject_count, 2, ITEM_COUNT)).reshape(3, -1)
    rater = (subject + position * rng.integers(1, RATER_COUNT, subject_count)[subject]) % RATER_COUNT
    rating = np.digitize(rng.normal(0, 2, subject_count)[subject] + rng.logistic(size=subject.size), [-3, -1, 1, 3])
    table = pd.DataFrame({"subject": subject, "item": item, "rater": rater, "rating": rating, "school": subject % 20})
    return cct.Ratings.from_long(table, subject="subject", item="item", rater="rater")


def print_seconds(name, function, *args, **kwargs):
    start = time.process_time()
    function(*args, **kwargs)
    print(f"  {name}: {time.process_time() - start:.2f} s", flush=True)


def main():
    for rating_count in (30_000, 300_000):
        print(f"{rating_count:,} ratings")
        ratings = simulate_ratings(rating_count)
        print_seconds("agreement", ratings.compute_agreement)
        fit = build_prior_fit(cct.default_model(ratings, groups=["school"]), ratings, DRAW_COUNT)
        print_seconds("100 forms, with the points", cct.suggest_ratings, fit, 100)
        for count, options in [(100, {}), (100, {"cutoffs": 2}), (100, {"column": "school"}), (1000, {"cutoffs": 2})]:
            print_seconds(f"{count} forms {options}", cct.suggest_ratings, fit, count, **options)


if __name__ == "__main__":
    main()
