"""The model of peer_pymc.py, sampled by NumPyro on JAX.

python -m tests.benchmarks.peer_numpyro RATINGS.csv
"""

import os
import sys
import time

import numpyro
import pandas as pd
import pymc as pm

from tests.benchmarks.figures import print_measurements
from tests.benchmarks.peer_pymc import REPORTED, build_peer_model

if __name__ == "__main__":
    # With this fusion, JAX 0.12 leaks memory at each gradient, and runs out of it on `dense`.
    os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type="
    numpyro.set_host_device_count(4)
    start = time.perf_counter()
    with build_peer_model(pd.read_csv(sys.argv[1])):
        tree = pm.sample(1000, tune=400, chains=4, random_seed=1, progressbar=False, nuts_sampler="numpyro")
    seconds = time.perf_counter() - start
    print_measurements(tree["posterior"].to_dataset()[REPORTED], seconds, tree["sample_stats"]["diverging"].sum())
