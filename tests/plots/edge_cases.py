"""A small data set whose labels are formulas, markup or mathtext unless they are treated as plain text."""

from functools import cache

import ccttools as cct
from tests.benchmarks import paper_data

FORMULA, MARKUP, MATH, ACCENTED = "=1+1", "</td><script>alert(1)</script>", r"$\nosuch$", "Zoë"
HIDDEN_FROM_LEGENDS = "_private"


def build_edge_case_table():
    table = paper_data.simulate_dataset("example", seed=1)[0]
    table = table[(table["patient"] < "p0025") & (table["rater"] < "r006") & (table["item"] < "i09")]
    return table.replace(
        {
            "patient": {"p0000": FORMULA, "p0001": MARKUP, "p0002": MATH, "p0003": HIDDEN_FROM_LEGENDS},
            "rater": {"r000": ACCENTED, "r001": MARKUP, "r002": MATH},
            "item": {"i00": MATH, "i01": "<b>x</b>"},
            "construct": {"c0": MATH},
            "offence": {"o0": MATH},
        }
    ).assign(rating=table["rating"] - 3, remark="confidential")


@cache
def get_edge_case_fit():
    ratings = cct.Ratings.from_long(build_edge_case_table(), subject="patient", item="item", rater="rater")
    return cct.fit(ratings, "construct", "offence", "role", method="advi", draws=100, seed=1, progress=False)
