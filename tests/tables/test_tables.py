import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import ccttools as cct
from ccttools.graph.evaluation import UNCOMPILED

SUMMARY_COLUMNS = ["mean", "sd", "lower", "upper"]
ROWS = pd.DataFrame({"patient": ["p0003", "p0001"], "item": ["i04", "i00"], "rater": ["r002", "r007"]})


def compute_reference_cumulative(posterior, subject, item, shift, scale, competence):
    """Return P(rating <= c) from the paper's equation, without the model's graph."""
    cell = posterior[["truth", "difficulty"]].sel(subject=subject, item=item)
    z = (scale * posterior["threshold"] + shift - cell["truth"]) * competence / cell["difficulty"]
    return expit(z).transpose("chain", "draw", "cut")


@pytest.mark.parametrize("name", ["paper_fit", "example_fit"])
def test_scores_recover_the_truth(name, request, example_data):
    fit = request.getfixturevalue(name)
    scores = fit.scores(cutoff=3)
    assert fit.converged
    assert list(scores.columns[:6]) == ["subject", "construct", *SUMMARY_COLUMNS]
    # The simulation centres each construct's scores, which the model's zero need not do.
    estimate = scores["mean"] - scores.groupby("construct")["mean"].transform("mean")
    errors = (estimate - example_data[1]["score"].ravel()) / scores["sd"]
    assert np.sqrt((errors**2).mean()) == pytest.approx(1, abs=0.25)
    # With items and raters known, ten ratings with information 1/3 each would measure a truth of residual SD 0.4.
    sd_lower_bound = (1 + np.bincount(np.arange(20) % 3, example_data[1]["loading"] ** 2) / (0.4**2 + 3 / 10)) ** -0.5
    assert sd_lower_bound.mean() < scores["sd"].mean() < 1.5 * sd_lower_bound.mean()
    assert np.corrcoef(scores["points"], scores["raw_mean"])[0, 1] > 0.98
    assert (scores["prob_above"][scores["points_lower"] > 3] >= 0.95).all()
    assert (scores["prob_above"][scores["points_upper"] < 3] <= 0.05).all()
    raw = example_data[0].groupby(["patient", "construct"])["rating"].mean()
    np.testing.assert_allclose(scores["raw_mean"], raw)
    assert set(scores["n_raters"]) == {10}


def test_intervals_are_equal_tailed(paper_fit):
    row = paper_fit.scores(ci_prob=0.5).iloc[4]
    draws = paper_fit.idata["posterior"]["score"].sel(subject=row["subject"], construct=row["construct"])
    assert [row["lower"], row["upper"]] == pytest.approx(np.quantile(draws, [0.25, 0.75]))


def test_consensus_and_points_are_those_of_an_average_rater(paper_fit):
    posterior = paper_fit.idata["posterior"].to_dataset()
    cumulative = compute_reference_cumulative(posterior, "p0003", "i04", posterior["rater_shift"].mean("rater"), 1, 1)
    consensus = paper_fit.consensus()
    cell = consensus.set_index(["subject", "item"]).loc["p0003", "i04"]
    assert cell["mean"] == pytest.approx(float(5 - cumulative.sum("cut").mean()), abs=0.03)
    assert cell["answer"] == 1 + np.diff(cumulative.mean(("chain", "draw")), prepend=0, append=1).argmax()
    construct_items = consensus[(consensus["subject"] == "p0000") & (consensus["item"].str[1:].astype(int) % 3 == 0)]
    assert paper_fit.scores()["points"][0] == pytest.approx(construct_items["mean"].mean(), abs=1e-4)


def test_raters_items_and_effects_recover_the_truth(paper_fit, example_data):
    truth, raters = example_data[1], paper_fit.raters()
    shift = raters[raters["parameter"] == "rater_shift"]
    assert np.corrcoef(shift["mean"], truth["rater_shift"])[0, 1] > 0.97
    by_rater = example_data[0].groupby("rater")["rating"].mean()
    assert np.corrcoef(shift["points"], by_rater)[0, 1] > 0.97
    assert shift["points"].std() == pytest.approx(by_rater.std(), rel=0.2)
    loadings = paper_fit.items().query("parameter == 'loading'")
    assert np.corrcoef(loadings["mean"], truth["loading"])[0, 1] > 0.85
    effects = paper_fit.effects()
    assert list(effects["on"].unique()) == ["c0", "c1", "c2", "rater_shift"]
    np.testing.assert_allclose(effects.groupby("on")["mean"].sum(), 0, atol=1e-9)
    group_means = pd.DataFrame(truth["score"]).groupby(np.arange(50) % 5).mean().T.to_numpy().ravel()
    assert np.corrcoef(effects["mean"][:15], group_means)[0, 1] > 0.9


def test_compare_is_a_minus_b(paper_fit):
    score = paper_fit.idata["posterior"]["score"]
    difference = score.sel(subject="p0001") - score.sel(subject="p0002")
    table = paper_fit.compare("p0001", "p0002")
    np.testing.assert_allclose(table["mean"], difference.mean(("chain", "draw")))
    np.testing.assert_allclose(table["prob_greater"], (difference > 0).mean(("chain", "draw")))
    assert not table["rests_on_prior"].any()
    with pytest.raises(cct.DataError, match="p9999"):
        paper_fit.compare("p0001", "p9999")


def test_reliability_matches_the_simulation(paper_fit, example_data):
    truth, table = example_data[1], paper_fit.reliability().set_index(["quantity", "of"])["mean"]
    noise = np.pi**2 / 3 * (truth["difficulty"] ** 2).mean() * (truth["rater_competence"] ** -2.0).mean()
    parts = np.array([truth["truth"].var(0).mean(), truth["rater_shift"].var(), noise])
    np.testing.assert_allclose(table["variance_share"], parts / parts.sum(), atol=0.03)
    estimates = paper_fit.scores()["mean"].to_numpy().reshape(50, 3)
    actual = [np.corrcoef(estimates[:, k], truth["score"][:, k])[0, 1] ** 2 for k in range(3)]
    np.testing.assert_allclose(table["reliability"], actual, atol=0.05)


def test_scores_without_covariates_are_not_shrunk_toward_the_group(paper_fit):
    shrunk, unshrunk = paper_fit.scores(), paper_fit.scores(covariates=False)
    effects = paper_fit.effects().query("on != 'rater_shift'")["mean"].to_numpy().reshape(3, 5).T
    group = effects[np.arange(50) % 5].ravel()
    # For normal posteriors, swapping the prior N(group, 1) for N(0, v) moves the mean by about this.
    expected = shrunk["sd"] ** 2 * (shrunk["mean"] * (1 - 1 / (1 + effects.var(0).mean())) - group)
    assert np.corrcoef(unshrunk["mean"] - shrunk["mean"], expected)[0, 1] > 0.8


def test_predictions_follow_the_equation_in_the_order_of_the_rows(paper_fit):
    posterior, predicted = paper_fit.idata["posterior"].to_dataset(), paper_fit.predict(ROWS)
    assert list(predicted.columns) == [1, 2, 3, 4, 5]
    for k, (subject, item, rater) in enumerate(ROWS.itertuples(index=False)):
        rater_effects = (posterior[f"rater_{name}"].sel(rater=rater) for name in ("shift", "scale", "competence"))
        cumulative = compute_reference_cumulative(posterior, subject, item, *rater_effects).mean(("chain", "draw"))
        np.testing.assert_allclose(predicted.iloc[k].cumsum()[:-1], cumulative, atol=0.01)


def test_new_raters_come_from_the_population_and_not_from_fitted_indices(example_fit):
    rows = pd.DataFrame(
        {"patient": "p0001", "item": "i00", "rater": [f"r{k:03d}" for k in range(10)], "role": "clinician"}
    )
    known, new = example_fit.predict(rows), example_fit.predict(rows.assign(rater="new " + rows["rater"]))
    assert new.std().max() < 0.01 < 0.03 < known.std().max()
    np.testing.assert_allclose(new.mean(), known[::2].mean(), atol=0.06)


def test_a_new_subject_gets_their_groups_distribution(example_fit, example_data):
    table = example_data[0]
    rows = table[table["patient"].isin(["p0000", "p0001", "p0002", "p0003", "p0004"])]
    expected = example_fit.predict(rows.assign(patient="new " + rows["patient"])) @ np.arange(1, 6)
    by_group = expected.groupby([rows["offence"].to_numpy(), rows["construct"].to_numpy()]).mean()
    assert np.corrcoef(by_group, table.groupby(["offence", "construct"])["rating"].mean())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": "i99"}, "i99"),
        ({"patient": "new"}, "needs their 'offence'"),
        ({"patient": "new", "offence": "o9"}, "o9"),
    ],
)
def test_rows_that_cannot_be_predicted_are_rejected(paper_fit, change, message):
    with pytest.raises(cct.DataError, match=message):
        paper_fit.predict(ROWS.assign(**change))


def test_a_missing_variable_is_an_error_and_not_a_prior_draw(paper_fit):
    idata = paper_fit.idata.copy()
    del idata["posterior"]["rater_shift"]
    with pytest.raises(cct.ModelError, match="rater_shift"):
        cct.Fit(paper_fit.model, paper_fit.ratings, idata, paper_fit.record).predict(ROWS)


def test_pymc_accepts_the_draws_and_the_built_model(paper_fit, example_ratings):
    draw_subset = paper_fit.idata.isel(draw=slice(0, 20))
    options = {"extend_inferencedata": False, "progressbar": False, "compile_kwargs": {"mode": UNCOMPILED}}
    pointwise = pm.compute_log_likelihood(draw_subset, model=paper_fit.model.build(example_ratings), **options)[
        "rating"
    ]
    predicted = paper_fit.predict(example_ratings).to_numpy()[
        np.arange(len(example_ratings)), example_ratings.codes["category"]
    ]
    assert np.abs(np.exp(pointwise).mean(("chain", "draw")) - predicted).mean() < 0.01


@pytest.mark.parametrize("marker_threshold", [False, True])
def test_another_identification_changes_no_prediction(example_fit, marker_threshold, tmp_path):
    marker_fit = example_fit.reidentify("marker", markers={"c1": "i04"}, marker_threshold=marker_threshold)
    posterior = marker_fit.idata["posterior"]
    assert (posterior["loading"].sel(item="i04", construct="c1") == 1).all()
    standardized = example_fit.idata["posterior"]["loading"].sel(item="i04", construct="c1")
    np.testing.assert_allclose(posterior["construct_sd"].sel(construct="c1"), standardized)
    if marker_threshold:
        first = posterior["threshold"].sel(item="i04", cut=1) - posterior["item_intercept"].sel(item="i04")
        np.testing.assert_allclose(first, 0, atol=1e-9)
    rows = pd.concat([ROWS, ROWS.assign(patient="new")]).assign(offence="o1")
    marker_fit.save(tmp_path / "marked.nc")
    np.testing.assert_allclose(cct.load(tmp_path / "marked.nc").predict(rows), example_fit.predict(rows), atol=0.025)
    restored = marker_fit.reidentify("standardized").idata["posterior"]
    for name, values in example_fit.idata["posterior"].data_vars.items():
        np.testing.assert_allclose(restored[name], values, atol=1e-9, err_msg=name)


def test_recoded_and_reversed_items_give_the_same_fit_in_the_original_coding(example_data, paper_fit):
    table = example_data[0].assign(rating=lambda t: (t["rating"] - 3).where(t["item"] != "i04", 3 - t["rating"]))
    ratings = cct.Ratings.from_long(table, subject="patient", item="item", rater="rater", reverse=["i04"])
    fit = cct.Fit(paper_fit.model, ratings, paper_fit.idata, paper_fit.record)
    assert fit.ratings.codes.equals(paper_fit.ratings.codes)
    recoded, reference = fit.predict(ROWS), paper_fit.predict(ROWS).to_numpy()
    assert list(recoded.columns) == [-2, -1, 0, 1, 2]
    np.testing.assert_allclose(recoded, [reference[0, ::-1], reference[1]])
    np.testing.assert_allclose(
        fit.scores()[["points", "raw_mean"]], paper_fit.scores()[["points", "raw_mean"]] - 3, atol=1e-5
    )
    recoded, reference = (
        f.consensus().query("item == 'i04'")[["mean", "answer", "raw_mean"]] for f in (fit, paper_fit)
    )
    np.testing.assert_allclose(recoded, 3 - reference, atol=1e-5)


def test_an_undeclared_reversed_item_gets_a_negative_loading_and_a_note(example_data, example_fit):
    table = example_data[0].assign(rating=lambda t: t["rating"].where(t["item"] != "i00", 6 - t["rating"]))
    ratings = cct.Ratings.from_long(table, subject="patient", item="item", rater="rater")
    fit = cct.fit(ratings, "construct", "offence", "role", method="advi", seed=1, progress=False)
    assert fit.items().query("parameter == 'loading' and mean < 0")["item"].tolist() == ["i00"]
    assert any("Negative loading" in note and "'i00'" in note for note in fit.notes)
    np.testing.assert_allclose(fit.scores()["raw_mean"], example_fit.scores()["raw_mean"])
    np.testing.assert_allclose(fit.scores()["points"], example_fit.scores()["points"], atol=0.1)


def test_draws_from_mirrored_modes_are_aligned(example_fit):
    original = {name: v.values[:, :50] for name, v in example_fit.idata["posterior"].data_vars.items()}
    draws = {name: values.copy() for name, values in original.items()}
    flips = np.random.default_rng(0).choice([-1.0, 1.0], (4, 50, 3))
    for name in ("score", "loading", "score_effect", "score_coefficient"):
        draws[name] *= flips[:, :, None]
    for name in ("construct_corr", "construct_corr_root"):
        draws[name] *= flips[..., None] * flips[:, :, None]
    draws["free_loading"] *= 0
    example_fit.model.truth.align(draws, example_fit.design)
    for name in original:
        np.testing.assert_array_equal(draws[name], original[name], err_msg=name)
