"""The Rasch preset against marginal maximum likelihood on real ratings, and against an independent simulator."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct

OPTIONS = {"seed": 1, "cores": 1, "progress": False}
# TAM 3.7-16, ~ item + rater + item:step, with centred items.
DIFFICULTIES = {"style": 0.263, "org": 0.634, "conv": -0.088, "sent_form": -0.809}
SEVERITIES = [-0.192, -0.020, -0.002, 0.104, -0.274, -0.453, -0.480, 0.274, 0.764, -0.474, -0.076]
SEVERITIES += [-0.168, 0.164, 0.175, -0.549, 0.406, 0.122, 0.503, 0.064, 0.156, -0.044]


def fit_writing(directory, steps):
    ratings = cct.Ratings.from_wide(directory / "writing.csv", items=[*DIFFICULTIES], subject="student", rater="rater")
    fit = cct.make_rasch_model(steps).fit(ratings, **OPTIONS)
    assert fit.converged
    return fit.idata["posterior"].to_dataset().mean(["chain", "draw"])


def test_partial_credit_model_agrees_with_marginal_maximum_likelihood(shared_data):
    means = fit_writing(shared_data, "item")
    intercept = means["item_intercept"].to_series()
    item_error = (intercept.mean() - intercept - pd.Series(DIFFICULTIES)).abs().max()
    rater_error = np.abs(means["rater_shift"].sel(rater=range(1, 22)).values - SEVERITIES).max()
    print(
        f"\nitems {item_error:.3f}, raters {rater_error:.3f}, mean {intercept.mean():.3f}", means["construct_sd"].item()
    )
    assert max(item_error, rater_error) < 0.05
    # These come from a finer quadrature grid than TAM's.
    np.testing.assert_allclose(means["rater_shift"].sel(rater=[9, 15]), [0.779, -0.560], atol=0.05)
    np.testing.assert_allclose([intercept.mean(), means["construct_sd"].item()], [0.725, 2.965], atol=0.05)


def test_rating_scale_model_agrees_with_marginal_maximum_likelihood(shared_data):
    means = fit_writing(shared_data, "shared")
    estimates = [*means["threshold"].values, means["construct_sd"].item()]
    print("\nsteps and SD", np.round(estimates, 3))
    np.testing.assert_allclose(estimates, [-3.593, 0.078, 3.515, 2.948], atol=0.05)


def test_many_facet_model_agrees_with_facets(shared_data):
    """The reference is a run of Minifac 4.5.0, by joint maximum likelihood. The priors are wide to match it."""
    roles = {"subject": "student", "item": "criterion", "rater": "rater", "facets": "task"}
    ratings = cct.Ratings.from_long(shared_data / "facets_interview.csv", scale=range(2, 23), **roles)
    priors = dict.fromkeys(["shift_sd", "facet_shift_sd", "construct_sd"], 10)
    fit = cct.make_rasch_model("shared", priors=priors).fit(ratings, **OPTIONS)
    print(f"\n{fit.record.verdict}")
    assert fit.converged
    expected = {
        "subject": [-0.26, -0.56, -1.27, 0.61],
        "rater": [0.01, 0.09, -0.03, 0.12, -0.02, -0.35, 0.32, -0.13],
        "task": [-0.07, 0.45, 1.28, -1.66],
        "item": [0.05, -0.05],
    }
    for facet, reference in expected.items():
        measures = (fit.scores() if facet == "subject" else fit.summarize_facet(facet))["mean"]
        correlation, slope = np.corrcoef(reference, measures)[0, 1], np.polyfit(reference, measures, 1)[0]
        print(f"{facet}: correlation {correlation:.4f}, slope {slope:.2f}")
        assert correlation > 0.99


def test_disordered_steps_are_recovered():
    rng = np.random.default_rng(1)
    score, intercept, shift = rng.normal(0, 1.5, 300), rng.normal(0, 0.7, 8), rng.normal(0, 0.5, 6)
    steps = rng.normal([-1, 0.8, -0.8, 1], 0.5, (8, 4))
    shift, steps = shift - shift.mean(), steps - steps.mean(1, keepdims=True)
    subject, item, offset = np.indices((300, 8, 2)).reshape(3, -1)
    rater = (subject + offset) % 6
    logits = ((score[subject] + intercept[item] - shift[rater])[:, None] - steps[item]).cumsum(1)
    rating = (np.pad(logits, [(0, 0), (1, 0)]) + rng.gumbel(size=(subject.size, 5))).argmax(1)
    table = pd.DataFrame({"subject": subject, "item": item, "rater": rater, "rating": rating})
    fit = cct.make_rasch_model().fit(
        cct.Ratings.from_long(table, subject="subject", item="item", rater="rater"), **OPTIONS
    )
    assert fit.converged
    truths = {"threshold": steps, "score": score[:, None], "item_intercept": intercept, "rater_shift": shift}
    for name, truth in truths.items():
        draws = fit.idata["posterior"][name].values
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
        error, coverage = draws.mean((0, 1)) - truth, ((lower < truth) & (truth < upper)).mean()
        print(f"\n{name}: RMSE {np.sqrt((error**2).mean()):.2f}, coverage {coverage:.2f}")
        assert np.abs(error / draws.std((0, 1))).max() < 4
        assert coverage == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / truth.size))
