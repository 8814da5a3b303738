"""CPU seconds to read and audit a CSV file in each layout: `python -m tests.benchmarks.reading`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from ccttools.data import Ratings

RATING_COUNTS = (300_000, 1_000_000, 3_000_000)
ITEMS, RATERS = [f"q{k}" for k in range(5)], [f"r{k}" for k in range(4)]


def build_layouts(rating_count):
    """Yield each layout's name, table, reader and options. One cell in 20 is blank."""
    rng = np.random.default_rng(0)
    subjects = [f"s{k}" for k in range(rating_count // 19)]
    index = pd.MultiIndex.from_product([subjects, ITEMS, RATERS], names=["subject", "item", "rater"])
    ratings = pd.Series(rng.integers(1, 6, len(index)), index, "Int64", "rating").mask(rng.random(len(index)) < 0.05)
    subject = {"subject": "subject"}
    yield "long", ratings, Ratings.from_long, subject | {"item": "item", "rater": "rater"}
    yield "items", ratings.unstack("item"), Ratings.from_wide, subject | {"items": ITEMS, "rater": "rater"}
    yield "raters", ratings.unstack("rater"), Ratings.from_wide, subject | {"raters": RATERS, "item": "item"}
    table = ratings.unstack(["rater", "item"])
    table.columns = table.columns.map("_".join)
    yield "pattern", table, Ratings.from_wide, subject | {"column_pattern": "{rater}_{item}"}
    counts = pd.DataFrame(rng.integers(1, 6, (rating_count // 4, 4)), columns=RATERS).value_counts()
    yield "counts", counts, Ratings.from_wide, {"raters": RATERS, "count": "count"}
    columns = [f"r{k}" for k in range(rating_count // 500)]
    crowd = pd.DataFrame(rng.integers(1, 6, (500, len(columns))), columns=columns).rename_axis("subject")
    yield "many raters", crowd, Ratings.from_wide, subject | {"raters": columns}


def measure_seconds(rating_count, path):
    seconds = {}
    for name, table, read, options in build_layouts(rating_count):
        table.to_csv(path)
        start = time.process_time()
        read(path, **options).audit()
        seconds[name] = time.process_time() - start
    return seconds


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        print(pd.DataFrame({n: measure_seconds(n, Path(directory) / "ratings.csv") for n in RATING_COUNTS}).round(1))
