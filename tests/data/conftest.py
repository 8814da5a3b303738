import itertools

import numpy as np
import pandas as pd
import pytest

from ccttools.data import Ratings


@pytest.fixture
def long():
    """Four subjects by three raters by two items, rated 1 to 5, with two covariates."""
    design = itertools.product([101, 205, 9, 30], ["r2", "r10", "Ann"], ["mood", "sleep"])
    frame = pd.DataFrame(design, columns=["patient", "judge", "question"])
    frame["score"] = np.arange(len(frame)) % 5 + 1
    frame["age"] = frame["patient"].map({101: 34.5, 205: 51.0, 9: 29.0, 30: 40.0})
    frame["role"] = frame["judge"].map({"r2": "nurse", "r10": "doctor", "Ann": "nurse"})
    return frame


@pytest.fixture
def read():
    """Read a table laid out like `long`."""
    roles = {"rating": "score", "subject": "patient", "rater": "judge", "item": "question"}
    return lambda source, **options: Ratings.from_long(source, **(roles | options))


@pytest.fixture
def write(tmp_path):
    def write_text(text, name="ratings.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_text
