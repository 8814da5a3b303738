"""A study at the paper's example size, compared with a loop over hand-written PyMC. Run it on an idle machine.

python -m tests.benchmarks.study --replications 100 --peer 1
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial, wraps
from pathlib import Path

import loky
import pandas as pd

import ccttools as cct
from ccttools.inference import chains, nuts
from ccttools.inference.convergence import MAX_RHAT, MIN_ESS
from ccttools.studies.study import run_study
from tests.benchmarks import ours, paper_data

# The population of paper_data.py.
PARAMETERS = {"truth_sd": 0.4, "difficulty_sd": 0.4, "competence_sd": 0.25, "scale_sd": 0.25, "shift_sd": 0.6}
LOADINGS = cct.Prior("Uniform", lower=0.4, upper=1.4)
STAGES = {
    "sampling (initialization, chains and convergence checks)": (nuts, "run_nuts"),
    "NUTS alone": (chains.Chains, "run_to_draw"),
}


def build_timed_model(log, ratings):
    """Wrap each of `STAGES` with a timer in the worker process, and return the model."""

    def wrap_with_timer(function, stage):
        @wraps(function)
        def run_timed(*arguments, **options):
            start = time.perf_counter()
            result = function(*arguments, **options)
            with (log / f"{os.getpid()}.tsv").open("a") as file:
                print(stage, time.perf_counter() - start, sep="\t", file=file)
            return result

        return run_timed

    for stage, (owner, name) in STAGES.items():
        if not hasattr(getattr(owner, name), "__wrapped__"):
            setattr(owner, name, wrap_with_timer(getattr(owner, name), stage))
    return ours.build_model()


def time_ccttools(replications, workers, seed, directory):
    """The cache is warm, but starting the processes counts."""
    design = ours.read_ratings(paper_data.simulate_dataset("example", seed)[0])
    generator = ours.build_model().replace(priors={"loading": LOADINGS})
    ours.build_model().fit(design, method="advi", draws=4, progress=False)
    options = {"parameters": PARAMETERS, "replications": replications, "workers": workers, "seed": seed}
    start = time.perf_counter()
    study = run_study(design, generator, partial(build_timed_model, directory), folder=directory / "study", **options)
    seconds = time.perf_counter() - start
    converged = int(study.summary["converged"].iloc[0])
    print(f"{study}\nccttools: {converged} of {replications} converged in {seconds:.0f} s on {workers} workers")
    log = pd.concat(pd.read_csv(path, sep="\t", names=["stage", "seconds"]) for path in directory.glob("*.tsv"))
    for stage, spent in log.groupby("stage")["seconds"].sum().items():
        print(f"  {stage}: {spent / (workers * seconds):.0%} of workers x wall time", flush=True)
    return seconds / converged if converged else float("inf")


def time_peer(replications, seed, directory):
    """The peer's timer excludes imports, simulation and diagnostics, and all its fits count as converged."""
    runs = []
    for number in range(replications):
        paper_data.simulate_dataset("example", seed + number)[0].to_csv(directory / "ratings.csv", index=False)
        command = [sys.executable, "-m", "tests.benchmarks.peer_pymc", directory / "ratings.csv"]
        runs.append(json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1]))
    table = pd.DataFrame(runs)
    passed = (table["min_ess"] >= MIN_ESS) & (table["max_rhat"] <= MAX_RHAT) & (table["divergences"] == 0)
    print(f"peer: {passed.sum()} of {replications} converged\n{table}")
    return table["seconds"].mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--peer", type=int, default=1, help="replications of the peer, which uses two cores")
    parser.add_argument("--workers", type=int, default=min(loky.cpu_count(), 2))
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        ccttools_time = time_ccttools(
            arguments.replications, arguments.workers, arguments.seed, Path(temporary_directory)
        )
        if arguments.peer:
            peer_time = time_peer(arguments.peer, arguments.seed, Path(temporary_directory))
            print(
                f"Per converged replication: {ccttools_time:.1f} s against {peer_time:.1f} s, "
                f"{peer_time / ccttools_time:.1f} times as fast"
            )
