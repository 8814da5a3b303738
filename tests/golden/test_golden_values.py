"""Log densities, gradients, seeded simulations and tables, which a refactoring must not change."""

import json

import pytest

from tests.golden import cases

GOLDEN = json.loads(cases.GOLDEN_FILE.read_text(encoding="utf-8"))


def get_expected(name, **tolerance):
    return {k: v if isinstance(v, str) else pytest.approx(v, **tolerance) for k, v in GOLDEN[name].items()}


@pytest.mark.parametrize("name", cases.MODELS)
def test_density_gradient_and_simulation_match_golden_values(name):
    assert cases.compute_model_values(name) == get_expected(name, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("file_name", cases.SAVED_FITS)
def test_tables_of_saved_fits_match_golden_values(file_name):
    # Large variables are stored as 32-bit floats.
    assert cases.compute_table_values(file_name) == get_expected(file_name, rel=1e-5, abs=1e-4)
