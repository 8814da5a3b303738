"""Seconds from the call to the first draw of NUTS on `dense` in a new process, with an empty and a warm cache.

The last run has an edited model: other thresholds for ours, and one more variable for the peer.
"""

import os
import subprocess
import sys
import tempfile
import time

import pymc as pm

import ccttools as cct
import ccttools.api.facades  # imports are not timed
from ccttools.inference.chains import Chains
from tests.benchmarks import ours, paper_data, peer_pymc


def main(seed):
    """The run on `example` starts with empty caches, and warms them for `dense`."""
    for implementation in ("ours", "peer"):
        with tempfile.TemporaryDirectory() as cache:
            caches = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            runs = ("empty", "example", seed + 1), ("warm", "dense", seed), ("edited", "dense", seed)
            for state, size, data_seed in runs:
                command = [sys.executable, "-m", __name__, implementation, size, str(data_seed), state]
                process = subprocess.run(command, env=os.environ | caches, check=True, capture_output=True, text=True)
                print(
                    f"First draw, {implementation}, {state}, {size}: {process.stdout.splitlines()[0]} s",
                    flush=True,
                )


if __name__ == "__main__":
    table = paper_data.simulate_dataset(sys.argv[2], int(sys.argv[3]))[0]
    is_edited, start = sys.argv[4] == "edited", time.perf_counter()

    def report_and_exit(*_):
        print(f"{time.perf_counter() - start:.1f}", flush=True)
        os._exit(0)

    if sys.argv[1] == "ours":
        Chains._handle_draw = report_and_exit
        model = ours.build_model().replace(thresholds=cct.ItemThresholds()) if is_edited else ours.build_model()
        model.fit(ours.read_ratings(table), seed=1, progress=False)
    with peer_pymc.build_peer_model(table):
        if is_edited:
            pm.Normal("added")
        pm.sample(1, tune=1, chains=1, random_seed=1, progressbar=False, nuts_sampler="nutpie")
    report_and_exit()
