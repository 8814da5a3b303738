"""The marker-item graded response models of Templin's lecture, against its published posterior summaries."""

import pandas as pd
import pytest

import ccttools as cct

ITEMS = [f"PolConsp{k}" for k in range(1, 11)]
VAGUE = cct.Prior("Normal", mu=0, sigma=1000**0.5)
FACTORS = {  # the first item of each is its marker
    "one_factor": {"1": ITEMS},
    "two_factor": {"1": [ITEMS[k - 1] for k in (2, 5, 7, 8, 9)], "2": [ITEMS[k - 1] for k in (1, 3, 4, 6, 10)]},
}
PRIORS = {
    "one_factor": {"construct_sd": cct.Prior("LogNormal", mu=0, sigma=2)},
    "two_factor": {"construct_sd": cct.Prior("LogNormal", mu=0, sigma=0.5), "construct_corr": cct.Prior("LKJ", eta=1)},
}
MAX_DISTANCE_IN_SDS = {"one_factor": 0.25, "two_factor": 0.5}


@pytest.fixture(scope="module", params=FACTORS)
def named_fit(request, shared_data):
    ratings = cct.Ratings.from_wide(shared_data / "conspiracies.csv", items=ITEMS)
    priors = {"loading": VAGUE, "threshold": VAGUE, **PRIORS[request.param]}
    model = cct.grm(FACTORS[request.param], identify="marker", priors=priors)
    return request.param, model.fit(ratings, seed=1, cores=1, progress=False)


def select_draws(fit, row):
    labels = {"item": row.item, "construct": row.construct, "cut": row.cut}
    if row.parameter == "construct_corr":
        labels = {"construct": "1", "other_construct": "2"}
    return fit.idata["posterior"][row.parameter].sel({dim: label for dim, label in labels.items() if pd.notna(label)})


def test_posterior_means_are_the_published_ones(named_fit, shared_data):
    name, fit = named_fit
    table = pd.read_csv(shared_data / "conspiracies_published.csv", dtype={"construct": str, "cut": "Int64"})
    table = table[(table["model"] == name) & (table["sd"] > 0)].drop(columns=["model", "q5", "q95"])
    draws = [select_draws(fit, row) for row in table.itertuples()]
    table = table.assign(our_mean=[d.mean().item() for d in draws], our_sd=[d.std().item() for d in draws])
    distance = (table["our_mean"] - table["mean"]).abs() / table["sd"]
    print(f"\n{name}\n{table.assign(sds_apart=distance).round(3).to_string(index=False)}")
    print(
        f"{len(table)} means: {distance.median():.2f} published SDs apart in the median, {distance.max():.2f} at most"
    )
    assert distance.max() <= MAX_DISTANCE_IN_SDS[name]


def test_default_settings_converge(named_fit):
    print(f"\n{named_fit[1]!r}")
    assert named_fit[1].converged
