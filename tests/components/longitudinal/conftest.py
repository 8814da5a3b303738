import pytest

import ccttools as cct
from ccttools.cli import main
from tests.components.longitudinal import hospital


@pytest.fixture(scope="package")
def longitudinal_data():
    """The ratings to fit, the held-out later ratings, and the true scores."""
    frame, true_scores = hospital.simulate_ratings(seed=0, subjects=36, items=5, raters=6, step_sd=0.8)
    fitted = (frame["occasion"] < 4) & (frame["subject"] < "patient-030")
    return frame[fitted], frame[~fitted], true_scores


@pytest.fixture(scope="package")
def output_directory(longitudinal_data, tmp_path_factory):
    """The results of `ccttools fit`. The chains are short, so the tests allow for that."""
    root = tmp_path_factory.mktemp("monitoring")
    longitudinal_data[0].to_csv(root / "ratings.csv", index=False)
    flags = "--occasion occasion --subject-effects ward --size -0.5 --scorer --draws 250 --seed 1 --quiet"
    assert main(["fit", str(root / "ratings.csv"), "--out", str(root / "out"), *flags.split()]) == 0
    return root / "out"


@pytest.fixture(scope="package")
def fit(output_directory):
    return cct.load(output_directory / "fit.nc")
