"""The same model as peer_pymc.py, by ccttools on default settings.

    python -m tests.benchmarks.ours RATINGS.csv
Prints what the peer prints. The seconds run from reading the file to the checked fit.
"""

import sys
import time

import ccttools as cct
import ccttools.api.facades  # as for the peer, imports are not timed
from tests.benchmarks.figures import print_measurements
from tests.benchmarks.peer_pymc import REPORTED


def read_ratings(source):
    return cct.Ratings.from_long(source, subject="patient", item="item", rater="rater")


def build_model(link="logit"):
    return cct.extended_ltrm("construct", "offence", "role", link=link, priors={"shift_mean": 0})


if __name__ == "__main__":
    start = time.perf_counter()
    fit = build_model().fit(read_ratings(sys.argv[1]), seed=1, cores=2, progress=False)
    seconds = time.perf_counter() - start
    draws = fit.idata["posterior"].to_dataset()[REPORTED]
    draws["loading"] = draws["loading"].sum("construct")
    print_measurements(draws, seconds, fit.record.convergence.divergences)
