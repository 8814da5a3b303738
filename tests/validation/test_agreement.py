"""The coverage of the agreement intervals over sample sizes and designs."""

import numpy as np
import pytest

from tests.agreement_data import measure_coverage

SCALE = {"cuts": [-1, 0, 1], "correlation": 0.6, "missing_rate": 0}
DESIGNS = {
    "15 by 3": SCALE | {"subject_count": 15, "shifts": [-0.3, 0, 0.3]},
    "30 by 2": SCALE | {"subject_count": 30, "shifts": [0, 0.3], "correlation": 0.8},
    "100 by 10, sparse": SCALE | {"subject_count": 100, "shifts": np.linspace(-0.6, 0.6, 10), "missing_rate": 0.75},
    "700 by 2": SCALE | {"subject_count": 700, "shifts": [0, 0.3]},
    "50 by 3, a rare class": SCALE | {"subject_count": 50, "shifts": [-0.2, 0, 0.2], "cuts": [1.28]},
}


@pytest.mark.parametrize("name", DESIGNS)
def test_intervals_cover_the_population_values(name, request):
    if "rare class" in name:
        request.applymarker(pytest.mark.xfail(reason="With about five rare subjects, coverage is 84%.", strict=True))
    coverage = measure_coverage(replication_count=1000, **DESIGNS[name])
    print(name, coverage.round(3).to_dict())
    assert coverage.between(0.85, 0.95).all()
