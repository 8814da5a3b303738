"""Time per gradient and peak memory as the ratings grow, each size in a new process.

A process inherits its parent's peak, so the memory is an upper bound.
"""

import resource
import subprocess
import sys
import time
import timeit

import numpy as np
import pandas as pd

import ccttools as cct
from ccttools.inference.backend.target import Target
from tests.benchmarks import ours, paper_data


def ward(fraction, seed):
    table = paper_data.simulate_dataset("large", seed)[0]
    return ours.build_model(), ours.read_ratings(table.iloc[: int(fraction * len(table))])


def crowd(fraction, seed):
    """At full size, 11,000 raters and 36,000 subjects, with four raters and three items each."""
    rng, subjects, raters = np.random.default_rng(seed), int(36_000 * fraction), int(11_000 * fraction)
    subject = np.arange(subjects).repeat(12)
    rater = (rng.integers(raters, size=(subjects, 1)) + rng.integers(1, raters // 4, (subjects, 4)).cumsum(1)) % raters
    rater = rater.ravel().repeat(3)
    appraisal = 1.5 * rng.normal(size=subjects)[subject] + rng.normal(0, 0.6, raters)[rater]
    rating = 1 + np.digitize(appraisal + rng.logistic(size=subject.size), [-2, -0.7, 0.7, 2])
    table = pd.DataFrame({"patient": subject, "item": np.arange(subject.size) % 3, "rater": rater, "rating": rating})
    ratings = ours.read_ratings(table)
    return cct.default_model(ratings), ratings


def main(seed):
    for name in ("ward", "crowd"):
        for fraction in (0.1, 0.3, 1):  # the first warms the cache
            subprocess.run([sys.executable, "-m", __name__, name, str(fraction), str(seed)], check=True)


if __name__ == "__main__":
    start = time.perf_counter()
    model, ratings = globals()[sys.argv[1]](float(sys.argv[2]), int(sys.argv[3]))
    graph = model.build_graph(model.build_design(ratings))
    target = Target(graph)
    setup_seconds, x = time.perf_counter() - start, np.random.default_rng(0).normal(0, 0.3, target.size)
    seconds = np.median(timeit.repeat(lambda: target(x), number=1, repeat=50))
    print(
        f"{sys.argv[1]}: {len(ratings):,} ratings, {target.size:,} parameters; ready in {setup_seconds:.1f} s;",
        f"gradient {1e3 * seconds:.2f} ms, {1e9 * seconds / len(ratings):.0f} ns per rating;",
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB",
    )
