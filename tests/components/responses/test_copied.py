"""Copied forms: their detection, likelihood, prediction and replication."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit

import ccttools as cct
from ccttools.posterior.metadata import Record
from tests.hard_designs import read_table, simulate_copies

MODEL = cct.Model(cct.Factors(residual=False), cct.FixedThresholds(), [cct.Shift(), cct.Halo()], response=cct.Copied())


@pytest.fixture(scope="module")
def table():
    return simulate_copies(0, subject_count=60)[0]


def build_fit(table):
    """Return a fit whose draws all equal one draw from the priors."""
    ratings = read_table(table)
    parameters = MODEL.simulate(ratings, seed=0, parameters={"free_loading": 1.0, "item_intercept": 0.0}).parameters
    design = MODEL.build_design(ratings)
    MODEL.build_graph(design)
    record = Record("advi", 0, {"settled": True, "family": "none"}, None, design.choices, [], [], "", {}, 0.0)
    posterior = parameters.expand_dims(chain=[0], draw=range(4))
    return cct.Fit(MODEL, ratings, xr.DataTree.from_dict({"posterior": posterior}), record), parameters


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("raters_per_subject", [2, 4])
@pytest.mark.parametrize("copied_fraction", [0, 0.4])
def test_default_model_uses_copied_response_if_the_audit_detects_copies(seed, raters_per_subject, copied_fraction):
    ratings = read_table(simulate_copies(seed, copied_fraction, raters_per_subject=raters_per_subject)[0])
    assert any("look copied" in note for note in ratings.audit().notes) == (copied_fraction > 0)
    assert isinstance(cct.default_model(ratings).response, cct.Copied) == (copied_fraction > 0)


def test_a_copied_form_has_the_mean_probability_over_its_possible_authors(table):
    fit, parameters = build_fit(table)
    halos = pd.Series(parameters["halo"].values, pd.MultiIndex.from_frame(fit.design.build_label_table("form")))
    cuts = np.r_[-np.inf, parameters["threshold"].values, np.inf]

    def compute_probability(form, rater, halo):
        score = parameters["score"].sel(subject=form["subject"].iloc[0]).item()
        location, rating = score + halo - parameters["rater_shift"].sel(rater=rater).item(), form["rating"]
        return np.prod(expit(cuts[rating] - location) - expit(cuts[rating - 1] - location))

    expected = 0
    for subject, rows in table.groupby("subject"):
        forms = dict(list(rows.groupby("rater")))
        if rows.groupby("item")["rating"].nunique().max() == 1:
            halo = halos[subject, min(forms)]
            expected += np.log(np.mean([compute_probability(form, rater, halo) for rater, form in forms.items()]))
        else:
            expected += sum(np.log(compute_probability(f, rater, halos[subject, rater])) for rater, f in forms.items())
    pointwise = fit.extend("log_likelihood")["log_likelihood"]["rating"]
    assert pointwise.isel(chain=0, draw=0).sum().item() == pytest.approx(expected)


def test_held_out_copies_are_predicted_and_replicates_repeat_them(table):
    held_out = table.groupby("subject").tail(1)
    fit = build_fit(table.drop(held_out.index))[0]
    probability = fit.predict(held_out).to_numpy()[np.arange(len(held_out)), held_out["rating"] - 1]
    is_copied = held_out["subject"] < 24
    assert probability[is_copied].min() > 0.9
    assert probability[~is_copied].mean() < 0.5
    replicate = fit.extend("posterior_predictive")["posterior_predictive"]["rating"].values[0, 0]
    cells = fit.ratings.codes.assign(category=replicate).groupby(["subject", "item"])["category"].nunique()
    assert cells.loc[:23].max() == 1 < cells.loc[24:].max()
