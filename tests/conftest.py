import os
import signal
from pathlib import Path

import pytest

import ccttools as cct
from tests.benchmarks import paper_data


@pytest.fixture(scope="session", autouse=True)
def default_interrupt_handler():
    """A shell's background job inherits an ignored SIGINT, which the tests of Ctrl-C would never receive."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(os.environ.get("CCTTOOLS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("The public data sets are absent; name their directory in CCTTOOLS_DATA.")
    return directory


@pytest.fixture(scope="session")
def example_data():
    """The paper's example design (50 patients, 20 items, 10 raters), and its data-generating values."""
    return paper_data.simulate_dataset("example", seed=1)


@pytest.fixture(scope="session")
def example_ratings(example_data):
    return cct.Ratings.from_long(example_data[0], subject="patient", item="item", rater="rater")


@pytest.fixture(scope="session")
def example_fit(example_ratings):
    """The default model, with three constructs and covariates."""
    return cct.fit(example_ratings, "construct", "offence", "role", seed=1, progress=False)


@pytest.fixture(scope="session")
def paper_fit(example_ratings):
    """The extended LTRM, which generated the example data."""
    return cct.extended_ltrm("construct", "offence", "role").fit(example_ratings, seed=1, progress=False)
