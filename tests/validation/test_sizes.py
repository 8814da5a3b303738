"""The documented limits on size, each in a process with a cap on memory and time."""

import os
import resource
import subprocess
import sys
import time

import pytest

GIGABYTE = 2**30
SETUP = """
import numpy as np, pandas as pd, ccttools as cct
rng = np.random.default_rng(0)

def table(subjects, items, raters, per_subject):
    s, seat, i = np.indices((subjects, per_subject, items)).reshape(3, -1)
    r = (rng.integers(raters, size=subjects)[s] + seat) % raters
    latent = rng.normal(0, 1.5, subjects)[s] + rng.normal(0, 0.5, raters)[r] + rng.logistic(size=s.size)
    return pd.DataFrame({"subject": s, "item": i, "rater": r, "rating": np.digitize(latent, [-2, -0.7, 0.7, 2])})

def read(frame, **options):
    return cct.Ratings.from_long(frame, subject="subject", item="item", rater="rater", **options)
"""
REJECTED = {
    "categories": ("f = table(50_000, 10, 50, 2); read(f.assign(rating=f.index))", "101"),
    "groups": ("f = table(20_000, 5, 50, 2); cct.fit(read(f.assign(g=f.subject % 501)), None, 'C(g)')", "500"),
    "occasions": (
        "f = table(20_000, 5, 50, 2); f['o'] = (f.subject + f.rater) % 201;"
        "cct.fit(read(f, occasion='o'), change='steps')",
        "200",
    ),
}
ACCEPTED = {
    "two million ratings": "table(100_000, 10, 500, 2).to_csv('r.csv', index=False); read('r.csv').audit()",
    "11,000 raters": "r = read(table(36_000, 5, 11_000, 4)); cct.default_model(r).build(r)",
    "own dates": (
        "f = table(20_000, 5, 300, 4); r = read(f.assign(t=rng.random(len(f) // 5).repeat(5)), time='t');"
        "cct.default_model(r).build(r)"
    ),
}


def run_limited(program, directory):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * GIGABYTE, 2 * GIGABYTE))
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))

    start = time.perf_counter()
    command, environment = [sys.executable, "-c", SETUP + program], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(
        command, cwd=directory, env=environment, preexec_fn=set_resource_limits, capture_output=True, text=True
    )
    print(f"\n{time.perf_counter() - start:.0f} s: {process.stderr.splitlines()[-1:]}")
    return process


@pytest.mark.parametrize("name", REJECTED)
def test_input_above_a_limit_is_rejected_and_the_limit_is_named(name, tmp_path):
    program, limit = REJECTED[name]
    last = run_limited(program, tmp_path).stderr.splitlines()[-1]
    assert last.startswith("ccttools.utils.errors.")
    assert limit in last


@pytest.mark.parametrize("name", ACCEPTED)
def test_large_ratings_are_read_and_built_on(name, tmp_path):
    assert run_limited(ACCEPTED[name], tmp_path).returncode == 0
