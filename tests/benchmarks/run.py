"""ccttools compared with hand-written PyMC with nutpie. Run it on an idle machine.

make bench ARGS="gradient sparse dense --seed 7"
make bench ARGS="essays summaries grm rasch embedded"    # they read the directory in CCTTOOLS_DATA
make bench ARGS="first_draw advi scaling scoring"
make bench ARGS="families"    # or any of them, such as gcm or crm_cultures
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd

from ccttools import ConvergenceWarning
from ccttools.inference.backend.target import Target
from tests import panels
from tests.benchmarks import first_draw, ours, paper_data, peer_families, peer_pymc, real_data, scaling, scoring


def benchmark_gradient(seed):
    """Time the compiled function that each sampler calls, alternating between them from Python."""
    table, rng, calls = paper_data.simulate_dataset("dense", seed)[0], np.random.default_rng(seed), {}
    for link in ("logit", "probit"):
        model = ours.build_model(link)
        graph = model.build_graph(model.build_design(ours.read_ratings(table)))
        target = Target(graph)
        calls[link] = (target, rng.normal(0, 0.3, target.size))
    peer = nutpie.compile_pymc_model(peer_pymc.build_peer_model(table))
    calls["peer"] = (peer.logp_func.vm.jit_fn, rng.normal(0, 0.3, peer.n_dim))
    times = {name: [] for name in calls}
    for _ in range(30):
        for name, (function, x) in calls.items():
            times[name].append(timeit.timeit(lambda: function(x), number=20) / 20 * 1e6)  # noqa: B023
    logit, probit, peer_time = (np.median(values) for values in times.values())
    print(f"One gradient on dense: peer {peer_time:.0f} us, ours {logit:.0f} us, {peer_time / logit:.1f} times as fast")
    print(f"With probit: {probit:.0f} us, {probit / logit:.2f} times logit")


def benchmark_fit(size, seed, peers):
    """Run each implementation in a new process, with its cache warmed by other data of another size."""
    other = paper_data.simulate_dataset("example", seed + 1)[0]
    ours.build_model().fit(ours.read_ratings(other), progress=False)
    nutpie.compile_pymc_model(peer_pymc.build_peer_model(other))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "ratings.csv"
        paper_data.simulate_dataset(size, seed)[0].to_csv(path, index=False)
        compare_speeds(size, ["ours", path], *([f"peer_{peer}", path] for peer in peers))


def benchmark_advi(seed):
    """Both methods run in this process, on a function that is compiled already."""
    model, ratings = ours.build_model(), ours.read_ratings(paper_data.simulate_dataset("dense", seed)[0])
    model.fit(ours.read_ratings(paper_data.simulate_dataset("example", seed + 1)[0]), progress=False)
    approximate, exact = (model.fit(ratings, method=m, seed=1, progress=False).record for m in ("advi", "nuts"))
    time_ratio = approximate.seconds / exact.seconds
    print(f"ADVI on dense: {approximate.seconds:.1f} s, {time_ratio:.2f} of NUTS; {approximate.settings}")


def benchmark_real_data(name, seed):
    """Run both implementations with caches warmed by a resample of another size."""
    directory = Path(os.environ["CCTTOOLS_DATA"])
    real_data.warm_caches(name, pd.read_csv(directory / real_data.FILES[name]), seed)
    compare_speeds(name, ["real_data", "ours", name, directory], ["real_data", "peer", name, directory])


def benchmark_family(name, seed):
    """Compare implementations of a consensus model, on 40 raters by 100 items with a third missing."""
    other = panels.simulate_panel(name, seed + 1, raters=12, items=20)
    panels.PANELS[name][0].fit(other.ratings, draws=10, tune=10, progress=False)
    nutpie.compile_pymc_model(
        peer_families.build_model(name, other.ratings.to_frame(), other.parameters["truth"].values)
    )
    simulation = panels.simulate_panel(name, seed)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "ratings.csv"
        simulation.ratings.to_frame().to_csv(path, index=False)
        np.save(path.with_name("START.npy"), simulation.parameters["truth"].values)
        compare_speeds(name, ["our_families", name, path], ["peer_families", name, path])


def compare_speeds(title, *commands):
    """Each of `commands` is a module of this package and its arguments. That of ccttools comes first."""
    speeds = []
    for module, *arguments in commands:
        command = [sys.executable, "-m", f"tests.benchmarks.{module}", *arguments]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        print(*lines[:-1], sep="\n", end="\n" * (len(lines) > 1))
        metrics = json.loads(lines[-1])
        speeds.append(metrics["min_ess"] / metrics["seconds"])
        print(f"{title}, {module}: {metrics}, {speeds[-1]:.2f} ESS per second", flush=True)
    print(f"{title}: {speeds[0] / max(speeds[1:]):.1f} times the best peer's ESS per second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=["gradient", "sparse", "dense", "families"])
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--peers", default="pymc", help="for sparse and dense: any of pymc,stan,numpyro")
    arguments = parser.parse_args()
    warnings.simplefilter(
        "ignore", ConvergenceWarning
    )  # fits that warm a cache are short; the timed fits print their R-hat
    by_name = {"gradient": benchmark_gradient, "advi": benchmark_advi, "first_draw": first_draw.main}
    by_name |= {"scaling": scaling.main, "scoring": scoring.main}
    for benchmark in arguments.work:
        if benchmark in by_name:
            by_name[benchmark](arguments.seed)
        elif benchmark == "families" or benchmark in panels.PANELS:
            for name in panels.PANELS if benchmark == "families" else [benchmark]:
                benchmark_family(name, arguments.seed)
        elif benchmark in real_data.FILES:
            benchmark_real_data(benchmark, arguments.seed)
        else:
            benchmark_fit(benchmark, arguments.seed, arguments.peers.split(","))
