"""The default fit of 90% of each real data set on one core, and its log-loss on the rest.

    python tests/benchmarks/default_fits.py DIRECTORY [NAME ...]
It uses only the public interface, so PYTHONPATH can select another release of ccttools.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import ccttools as cct

BFI = {construct: [f"{construct}{k}" for k in range(1, 6)] for construct in "ACENO"}
LESION_SCALES = dict.fromkeys(["asymmetry", "border", "dermo", "blue"], range(3)) | {"color": range(1, 7)}
SUMMARIES = {"subject": ["document", "system"], "rater": "rater"}
read_long, read_wide = cct.Ratings.from_long, cct.Ratings.from_wide
READERS = {
    "nimh_schizophrenia": partial(read_long, subject="patient", occasion="week", rating="rating"),
    "lesions": partial(read_long, subject="lesion", item="item", rater="rater", scale=LESION_SCALES),
    "writing": partial(read_wide, items=["style", "org", "conv", "sent_form"], subject="student", rater="rater"),
    "summeval_experts": partial(read_long, item="item", **SUMMARIES),
    "nih_peer_review": partial(read_long, subject="proposal", item="item", rater="reviewer"),
    "bfi": partial(read_wide, items=[item for items in BFI.values() for item in items]),
    "summeval_crowd": partial(read_long, item="item", **SUMMARIES),
    "summeval_judges": partial(read_wide, items=["coherence", "consistency", "fluency", "relevance"], **SUMMARIES),
    "insteval": partial(read_long, subject="lecturer", rater="rater", rating="rating"),
}


def measure_fit(name, directory):
    ratings = READERS[name](Path(directory) / f"{name}.csv")
    choose_model = partial(cct.default_model, factors=BFI if name == "bfi" else None)
    run = partial(
        cct.cross_validate, ratings, {"default": choose_model}, folds=10, first_folds=1, baselines=[], seed=1, workers=1
    )
    with warnings.catch_warnings(action="ignore"):
        run(draws=4, tune=10, chains=1, cores=1, progress=False)  # fills the compile cache
    start = time.process_time()
    (row,) = run(cores=1, progress=False).summary.itertuples()
    seconds = time.process_time() - start
    print(f"{name}: {seconds:.0f} CPU s, converged {row.converged}, log-loss {row.log_loss:.4f}", flush=True)


if __name__ == "__main__":
    for data_set in sys.argv[2:] or READERS:
        measure_fit(data_set, sys.argv[1])
