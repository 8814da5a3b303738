"""The same models as peer_families.py, by ccttools on default settings.

python -m tests.benchmarks.our_families NAME RATINGS.csv
"""

import sys
import time

import ccttools as cct
import ccttools.api.facades  # as for the peer, imports are not timed
from tests.benchmarks.figures import print_measurements
from tests.benchmarks.peer_families import select_reported
from tests.panels import PANELS

if __name__ == "__main__":
    model, scale, _ = PANELS[sys.argv[1]]
    started = time.perf_counter()
    ratings = cct.Ratings.from_long(sys.argv[2], item="item", rater="rater", **scale if isinstance(scale, dict) else {})
    fit = model.fit(ratings, seed=1, cores=2, progress=False)
    seconds = time.perf_counter() - started
    print_measurements(select_reported(fit.idata["posterior"]), seconds, fit.record.convergence.divergences)
