"""The table of raters and the Wright map, for Rasch models whose posterior is known on a grid."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax

import ccttools as cct
from ccttools.plots.measures import Measures
from ccttools.report import write_rater_page
from tests.report.test_report import extract_section, parse_table_rows
from tests.unsampled import build_prior_fit

GRID, STEPS, DRAW_COUNT = np.linspace(-8, 8, 401), np.array([-1.0, 0, 1]), 600
SCORE_SD, INTERCEPTS = 1.5, np.array([-0.6, -0.2, 0.3, 0.9])
SHIFTS = dict(zip("abcdef", [-1.0, 0, 0, 0, 0, 1.0], strict=True))


def compute_log_probabilities(location):
    weights = (np.asarray(location)[..., None] - STEPS).cumsum(-1)
    return log_softmax(np.concatenate([0 * weights[..., :1], weights], axis=-1), axis=-1)


def compute_log_likelihood(frame, shifts, intercepts=INTERCEPTS):
    """Return the log-likelihood by subject and score in `GRID`."""
    location = GRID + (intercepts[frame["item"]] - frame["rater"].map(shifts).to_numpy())[:, None]
    pointwise = compute_log_probabilities(location)[np.arange(len(frame)), :, frame["rating"]]
    return pd.DataFrame(pointwise).groupby(frame["subject"].to_numpy()).sum()


def build_exact_fit(frame, shifts, intercepts=INTERCEPTS, score_sd=SCORE_SD):
    """Return a fit whose scores are quantiles of their exact posterior, and whose other variables are fixed."""
    ratings = cct.Ratings.from_long(frame, subject="subject", item="item", rater="rater", scale=range(4))
    fit = build_prior_fit(cct.make_rasch_model("shared"), ratings, draws=1)
    density = softmax(compute_log_likelihood(frame, shifts, intercepts) + stats.norm.logpdf(GRID, 0, score_sd), axis=1)
    rng, quantiles = np.random.default_rng(0), (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT
    scores = [rng.permutation(np.interp(quantiles, row.cumsum() - row / 2, GRID)) for row in density]
    values = {"step_gap": np.diff(STEPS), "item_intercept": intercepts, "construct_sd": score_sd, "shift_sd": 1.0}
    values |= {"rater_shift": list(shifts.values()), "score": np.transpose(scores)[..., None]}
    posterior = fit.idata["posterior"].to_dataset().isel(draw=[0] * DRAW_COUNT).assign_coords(draw=range(DRAW_COUNT))
    for name, value in values.items():
        posterior[name] = posterior[name].copy(data=np.broadcast_to(value, posterior[name].shape).copy())
    return replace(fit, idata=xr.DataTree.from_dict({"posterior": posterior}))


def simulate_ratings(scores, shifts, seed, first_subject=0):
    subject, item, rater = np.indices((len(scores), len(INTERCEPTS), len(shifts))).reshape(3, -1)
    log_probabilities = compute_log_probabilities(
        scores[subject] + INTERCEPTS[item] - np.array([*shifts.values()])[rater]
    )
    rating = (log_probabilities + np.random.default_rng(seed).gumbel(size=log_probabilities.shape)).argmax(1)
    return pd.DataFrame(
        {"subject": subject + first_subject, "item": item, "rater": np.array([*shifts])[rater], "rating": rating}
    )


SCORES = stats.norm.ppf((np.arange(40) + 0.5) / 40, 0, SCORE_SD)
FRAME = simulate_ratings(SCORES, SHIFTS, seed=0)


@pytest.fixture(scope="module")
def fit():
    return build_exact_fit(FRAME, SHIFTS)


def test_mean_squares_equal_the_exact_leave_one_out_values():
    frame = pd.DataFrame({"subject": [0] * 3 + [1] * 3, "item": 0, "rater": [*"abc"] * 2, "rating": [3, 1, 2] * 2})
    table = build_exact_fit(frame, {"a": -0.5, "b": 0, "c": 0.5}, np.zeros(1), 1.0).summarize_raters()
    infit = (table["noise"] ** 2).sum() / (table["noise"] ** 2 / table["infit"]).sum()
    # The posterior predictive values are 0.68 and 0.71.
    assert (infit, table["outfit"].mean()) == pytest.approx((1.0817, 1.1128), abs=0.02)


def test_the_fair_average_is_the_expected_rating_of_the_mean_subject(fit):
    table, shifts = fit.summarize_raters(), np.array([*SHIFTS.values()])
    mean_score = fit.idata["posterior"]["score"].mean("subject").values.reshape(-1, 1, 1)
    expected = np.exp(compute_log_probabilities(mean_score + INTERCEPTS - shifts[:, None])) @ np.arange(4)
    np.testing.assert_allclose(table["fair_average"], expected.mean((0, 2)), atol=1e-3)
    np.testing.assert_allclose(table["mean"], shifts)
    np.testing.assert_allclose(table["raw_mean"], FRAME.groupby("rater")["rating"].mean())
    assert table["flags"].tolist() == ["higher", "", "", "", "", "lower"]


def test_central_and_random_raters_are_flagged_and_told_so(tmp_path):
    frame, rng = FRAME.copy(), np.random.default_rng(1)
    frame["rating"] = frame["rating"].mask(frame["rater"] == "b", frame["rating"].clip(1, 2))
    frame["rating"] = frame["rating"].mask(frame["rater"] == "c", rng.integers(4, size=len(frame)))
    frame.loc[(frame["rater"] == "b") & (frame["subject"] == 39), "rating"] = 0
    fit = build_exact_fit(frame, SHIFTS)
    flags = fit.summarize_raters().set_index("rater")["flags"]
    assert "middle" in flags["b"] and "noisy" in flags["c"]
    write_rater_page(fit, "b", tmp_path / "page.html")
    assert "Use the whole scale" in extract_section(tmp_path / "page.html", "summary")
    subject, _, rating, _ = parse_table_rows(extract_section(tmp_path / "page.html", "worth-a-second-look"))[0]
    assert (subject, rating) == ("39", "0")


def test_the_wright_map_has_the_measures_and_marks_of_the_rasch_model(fit):
    measures = Measures.from_fit(fit, 0)
    np.testing.assert_allclose(measures.subjects, fit.scores()["mean"] + INTERCEPTS.mean(), atol=1e-6)
    np.testing.assert_allclose(measures.items, INTERCEPTS.mean() - INTERCEPTS, atol=1e-6)
    np.testing.assert_allclose(measures.locate_category_bounds(4), [-1.5446, 0, 1.5446], atol=2e-3)
    at_cutoff = measures.locate_points(np.array([2.0])) - measures.items
    assert (np.exp(compute_log_probabilities(at_cutoff)) @ np.arange(4)).mean() == pytest.approx(2, abs=2e-3)
    labels = {text.get_text(): text.get_position()[1] for text in fit.plot.draw_wright_map().axes[2].texts}
    assert sorted(labels, key=labels.get) == [*SHIFTS]


@pytest.mark.parametrize("rater", ["trainee", "a"])
def test_a_shift_from_new_ratings_equals_its_exact_posterior(fit, rater):
    """Rater "a" had the shift -1, and rates the same subjects again."""
    new = simulate_ratings(SCORES[10:30], {rater: 0.8}, seed=2, first_subject=10)
    others = compute_log_likelihood(FRAME[(FRAME["rater"] != rater) & FRAME["subject"].between(10, 29)], SHIFTS)
    others += stats.norm.logpdf(GRID, 0, SCORE_SD)
    grid = np.linspace(-1, 2.5, 71)
    log_density = [logsumexp(others + compute_log_likelihood(new, {rater: x}), axis=1).sum() for x in grid]
    density = softmax(log_density + stats.norm.logpdf(grid, 0, np.sqrt(1 + 1 / len(SHIFTS))))
    mean, sd = grid @ density, np.sqrt(grid**2 @ density - (grid @ density) ** 2)

    row = fit.summarize_raters(new).iloc[0]
    assert (row["mean"], row["sd"]) == pytest.approx((mean, sd), abs=0.2 * sd)
    assert row[["rater", "flags", "n_ratings", "linked_by"]].tolist() == [rater, "lower", 80, "fitted ratings"]
    assert np.isnan(row["fitted_points"]) == (rater == "trainee")


@pytest.mark.parametrize("subjects", [True, False])
def test_known_raters_link_the_ratings_of_new_subjects(fit, subjects, tmp_path):
    fit.save(tmp_path / "fit.nc", subjects=subjects)
    shifts = {"a": -1.0, "b": 0.0, "trainee": 1.0}
    table = cct.load(tmp_path / "fit.nc").summarize_raters(simulate_ratings(SCORES + 1, shifts, 3, first_subject=100))
    assert (table["linked_by"] == "known raters").all()
    assert table["mean"][:2].mean() == pytest.approx(-0.5)
    assert (np.abs(table["mean"] - [*shifts.values()]) < 3 * table["sd"]).all()
    assert table["fair_average"].is_monotonic_decreasing
