"""An embedded model, sampled."""

import numpy as np
import pymc as pm
import pytest

import ccttools as cct
from tests.designs import read_frame
from tests.outcome_data import MODEL, OUTCOME_SD, SLOPE, simulate_table

OPTIONS = {"seed": 1, "cores": 1, "progress": False}
TABLE = simulate_table(seed=2)


@pytest.fixture(scope="module")
def outer():
    ratings = read_frame(TABLE)
    with pm.Model(coords={"patient": ratings.labels["subject"]}) as model:
        score = MODEL.replace(outcomes=()).build(ratings, into=model, prefix="ward")["score"][:, 0]
        mean = pm.Deterministic("mean", pm.Normal("alpha", 40, 30) + pm.Normal("beta", 0, 30) * score, dims="patient")
        pm.Normal("cost", mean, OUTCOME_SD, observed=ratings.covariate("cost", "subject").to_numpy(), dims="patient")
    return model


@pytest.fixture(scope="module")
def idata(outer):
    return cct.sample_pymc_model(outer, **OPTIONS)


def test_the_outer_slope_and_the_aligned_scores_are_recovered(idata):
    posterior = idata["posterior"]
    assert idata.attrs["converged"] and idata.attrs["verdict"].startswith("Converged")
    assert abs(posterior["beta"].mean() - SLOPE) < 3 * posterior["beta"].std() < 3
    score = posterior["ward::score"].sel({"ward::construct": "overall"})
    assert np.corrcoef(score.mean(["chain", "draw"]), TABLE.groupby("subject")["true_score"].first())[0, 1] > 0.85
    np.testing.assert_allclose(posterior["mean"], posterior["alpha"] + posterior["beta"] * score)


def test_the_result_works_with_pymc_and_netcdf(outer, idata, tmp_path):
    assert idata["observed_data"]["cost"].dims == ("patient",)
    assert idata["observed_data"]["ward::rating"].shape == (len(TABLE),)
    options = {"model": outer, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    log_likelihood = pm.compute_log_likelihood(idata.isel(draw=slice(5)), extend_inferencedata=False, **options)
    assert np.isfinite(log_likelihood["ward::rating"]).all() and log_likelihood["cost"].shape == (4, 5, 150)
    idata.to_netcdf(tmp_path / "idata.nc", engine="h5netcdf")


def test_short_chains_warn_and_a_seed_repeats_them(outer, idata):
    with pytest.warns(cct.ConvergenceWarning, match="NOT CONVERGED"):
        first, second = (cct.sample_pymc_model(outer, draws=20, chains=2, **OPTIONS) for _ in range(2))
    assert not first.attrs["converged"]
    np.testing.assert_array_equal(first["posterior"]["beta"], second["posterior"]["beta"])
