"""Times each step of an analysis once, through the library and the command line. Run it on an idle machine.

python -m tests.benchmarks.steps example|dense|large default|paper SEED
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt

import ccttools as cct
from tests.benchmarks import ours, paper_data

TABLES = ["scores", "consensus", "raters", "items", "effects", "population", "reliability", "plausible_values"]
PLOTS = ["scores", "consensus", "raters", "categories", "thresholds", "loadings", "effects", "who_rated_whom"]


def time_step(name, function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name:24}{time.perf_counter() - start:7.1f} s   peak so far {peak:.1f} GB", flush=True)
    return result


def time_command(*arguments):
    argv = [sys.executable, "-m", "ccttools", *map(str, arguments)]
    time_step(f"ccttools {arguments[0]}", subprocess.run, argv, check=True, capture_output=True)


def save_plot(fit, name, directory):
    getattr(fit.plot, name)().savefig(directory / "plot.png")
    plt.close("all")


def main(size, preset, seed, directory):
    table, path = paper_data.simulate_dataset(size, int(seed))[0], directory / "ratings.csv"
    table.to_csv(path, index=False)
    new = table[table["patient"] == "p0000"].assign(patient="new")
    new.to_csv(directory / "new.csv", index=False)
    time_command("--help")
    time_command("audit", path, "--subject", "patient")
    ratings = time_step("read", ours.read_ratings, path)
    time_step("audit", ratings.audit)
    model = ours.build_model() if preset == "paper" else cct.default_model(ratings, "construct", "offence", "role")
    fit = time_step("fit", model.fit, ratings, seed=1, progress=False)
    print(fit)
    for name in TABLES:
        time_step(name, getattr(fit, name))
    time_step("compare", fit.compare, "p0000", "p0001")
    time_step("predict", fit.predict, table)
    time_step("score_new", fit.score_new, new)
    for name in PLOTS:
        time_step(f"plot.{name}", save_plot, fit, name, directory)
    time_step("save", fit.save, directory / "fit.nc")
    time_step("check", fit.check)
    time_step("report", fit.report, directory / "report.html")
    del fit
    time_step("load", cct.load, directory / "fit.nc")
    time_command("score", directory / "fit.nc", directory / "new.csv", "--out", directory / "out")
    if preset == "default":  # the fit above has warmed the cache
        model_flags = ["--factors", "construct", "--subject-effects", "offence", "--rater-effects", "role"]
        time_command("fit", path, "--subject", "patient", *model_flags, "--seed", 1, "--out", directory / "fitted")
    time_command("page", directory / "fit.nc", "p0000", "--out", directory / "page.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(*sys.argv[1:], Path(temporary_directory))
