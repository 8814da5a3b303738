"""The graded response model of the Science data, against the maximum likelihood estimates in mirt's tests."""

import pandas as pd

import ccttools as cct

MIRT_LOADINGS = pd.Series({"Comfort": 1.041, "Work": 1.226, "Future": 2.296, "Benefit": 1.095})


def test_loadings_lie_within_one_sd_of_mirts(shared_data):
    ratings = cct.Ratings.from_wide(shared_data / "science.csv", items=MIRT_LOADINGS.index)
    fit = cct.grm().fit(ratings, seed=1, cores=1, progress=False)
    table = fit.items().query("parameter == 'loading'").set_index("item")[["mean", "sd"]].assign(mirt=MIRT_LOADINGS)
    table["sds_apart"] = (table["mean"] - table["mirt"]).abs() / table["sd"]
    print(f"\n{fit!r}\n{table.round(3)}")
    assert fit.converged
    assert (table["sds_apart"] <= 1).all()
