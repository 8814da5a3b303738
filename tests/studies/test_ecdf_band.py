import numpy as np
import pytest

from ccttools.studies.ecdf_band import compute_ecdf_band


@pytest.mark.parametrize("sample_size", [20, 200, 1000])
def test_band_has_its_simultaneous_coverage(sample_size):
    grid, lower, upper = compute_ecdf_band(sample_size, 0.99)
    samples = np.sort(np.random.default_rng(1).random((10_000, sample_size)))
    ecdfs = np.array([np.searchsorted(sample, grid, side="right") for sample in samples]) / sample_size
    coverage = ((lower <= ecdfs) & (ecdfs <= upper)).all(axis=1).mean()
    # Four standard errors of the difference between two estimates from 10,000 samples each.
    assert coverage == pytest.approx(0.99, abs=4 * np.sqrt(2 * 0.99 * 0.01 / 10_000))
