"""What is exact given the draws of a fit with reference raters. The draws come from the priors."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.tables.judged_subjects import JUDGED_SUBJECTS
from tests.judged_data import EXPERTS, ITEMS, JUDGE_BIASES, read_evaluation, sample_expert_ratings, simulate_evaluation
from tests.unsampled import build_prior_fit

COMPLETE = simulate_evaluation(1, system_count=5, prompt_count=24)
TABLE = sample_expert_ratings(COMPLETE, 1, per_system=4)
IS_EXPERT = TABLE["rater"].isin(EXPERTS)


def build_fit(table=TABLE, draws=50, reference_raters=EXPERTS, **options):
    ratings = read_evaluation(table)
    return build_prior_fit(cct.default_model(ratings, reference_raters=reference_raters, **options), ratings, draws)


@cache
def get_fit():
    return build_fit(draws=400, judge_effects="length + own_family")


def index_by_answer(fit, table):
    ids = fit.all_ratings.build_subject_table().set_axis(fit.all_ratings.labels["subject"])
    return table.set_index(pd.MultiIndex.from_frame(ids.loc[table["subject"]].astype(int)))


def test_the_likelihood_has_only_reference_ratings():
    fit = get_fit()
    assert fit.idata["observed_data"].sizes["observation"] == len(fit.ratings) == IS_EXPERT.sum() * len(ITEMS)
    assert len(fit.all_ratings) == len(TABLE) * len(ITEMS)
    assert fit.model.truth.groups == ("system",)


def test_every_subject_has_a_score_and_raw_means_are_the_reference_raters():
    fit = get_fit()
    scores = index_by_answer(fit, fit.scores())
    expected = TABLE[IS_EXPERT].groupby(["prompt", "system"])[ITEMS].mean().mean(axis=1)
    assert len(scores) == 120 and scores["points"].between(1, 5).all()
    pd.testing.assert_series_equal(scores["raw_mean"].dropna().sort_index(), expected, check_names=False)
    ranking = fit.rank_groups("system").set_index("group").sort_index()
    np.testing.assert_allclose(ranking["mean"], scores.groupby("system")["points"].mean(), atol=1e-4)
    np.testing.assert_allclose(ranking["raw_mean"], expected.groupby("system").mean())
    assert set(ranking["n_subjects"]) == {24} and set(ranking["n_reference_subjects"]) == {4}
    difference = fit.compare_groups("system", 0, 3).iloc[0]
    assert difference["mean"] == pytest.approx(ranking["mean"][0] - ranking["mean"][3], abs=1e-4)
    assert difference["paired_by"] == "prompt"
    assert len(fit.consensus()) == 480 and len(fit.classify_subjects(3)) == len(fit.plausible_values(1)) == 120
    assert len(fit.scores(covariates=False)) == 20


def test_scores_without_reference_ratings_follow_the_regression():
    """With one judge, one item and no groups, a score is slope * standardized rating + Normal(0, 1)."""
    table = TABLE[IS_EXPERT | (TABLE["rater"] == "j1")].assign(answer=lambda t: 100 * t["system"] + t["prompt"])
    ratings = cct.Ratings.from_wide(table, items=["coherence"], subject="answer", rater="rater")
    fit = build_prior_fit(cct.default_model(ratings, reference_raters=EXPERTS), ratings, 400)
    judge = table[table["rater"] == "j1"].set_index("answer")["coherence"][ratings.labels["subject"]]
    score = fit.get_derived_result(JUDGED_SUBJECTS)["score"].values[..., 0]
    slope = fit.idata["posterior"]["judge_slope"].values.reshape(-1, 1)
    residual = score - slope * ((judge - judge.mean()) / judge.std(ddof=0)).to_numpy()
    residual = residual[:, ~ratings.labels["subject"].isin(fit.ratings.labels["subject"])]
    assert (residual.mean(), residual.std()) == pytest.approx((0, 1), abs=0.02)
    np.testing.assert_allclose(
        score[:, ratings.labels["subject"].get_indexer(fit.ratings.labels["subject"])],
        fit.idata["posterior"]["score"].values[0, ..., 0],
        atol=1e-5,
    )


def test_the_judges_level_and_scale_do_not_change_the_predictors():
    binary = TABLE.assign(**{item: TABLE[item].where(IS_EXPERT, 1 + (TABLE[item] > 3)) for item in ITEMS})
    is_first = TABLE["rater"] == "j1"
    stretched = binary.assign(**{item: binary[item].mask(is_first, 2 * binary[item] + 1) for item in ITEMS})
    first, second = (build_fit(table, 2).ratings.to_frame().filter(like="judge_") for table in (binary, stretched))
    assert first.shape[1] == 3 * (1 + len(JUDGE_BIASES) + len(ITEMS))
    pd.testing.assert_frame_equal(first, second)


def test_groups_are_shrunk_strongly_only_toward_judges_who_predict_them():
    table = sample_expert_ratings(simulate_evaluation(1, prompt_count=20), 1)
    is_judge, constant = ~table["rater"].isin(EXPERTS), table.copy()
    constant.loc[is_judge, ITEMS] = 3

    def get_prior(table, **options):
        model = cct.default_model(read_evaluation(table), groups="system", reference_raters=EXPERTS, **options)
        return model.collect_priors()["group_level_1_sd"]

    assert dict(get_prior(table).parameters)["mu"] < 0 < dict(get_prior(constant).parameters)["mu"]
    assert get_prior(table, priors={"group_level_1_sd": 2}) == 2


def test_biases_equal_least_squares_on_known_points():
    """The draws are replaced by the experts' full means, so only the bootstrap varies."""
    fit = replace(get_fit(), cache={})
    draws, ids = fit.get_derived_result(JUDGED_SUBJECTS), fit.all_ratings.build_subject_table().astype(int)
    by_rater = {name: rows.set_index(["prompt", "system"]) for name, rows in COMPLETE.groupby("rater")}
    by_rater = {name: rows.loc[pd.MultiIndex.from_frame(ids)] for name, rows in by_rater.items()}
    cells = np.mean([by_rater[name][fit.ratings.labels["item"]] for name in EXPERTS], axis=0)
    draws["expected"].values[:], draws["points"].values[:] = cells.ravel(), cells.mean(1, keepdims=True)
    effects, judges = fit.effects().set_index(["on", "term"])["mean"], fit.summarize_judges().set_index("rater")
    points, experts = cells.mean(1), TABLE[IS_EXPERT].set_index(["prompt", "system"])[ITEMS].mean(axis=1)
    noise = ((experts - pd.Series(points, pd.MultiIndex.from_frame(ids))[experts.index]) ** 2).mean()
    for name in JUDGE_BIASES:
        rating, length = by_rater[name][ITEMS].mean(axis=1), by_rater[name]["length"]
        matrix = np.column_stack([length, points, by_rater[name]["own_family"], np.ones(120)])
        correlation = np.corrcoef(rating, points)[0, 1]
        assert effects[f"judge_bias[{name}]", "length"] == pytest.approx(
            np.linalg.lstsq(matrix, rating)[0][0], abs=0.01
        )
        assert effects[f"judge_bias[{name}]", "(level)"] == pytest.approx((rating - points).mean(), abs=0.01)
        assert judges.loc[name, "slope"] == pytest.approx(np.polyfit(points, rating, 1)[0], abs=0.02)
        assert judges.loc[name, "correlation"] == pytest.approx(correlation, abs=0.01)
        assert judges.loc[name, "worth"] == pytest.approx(noise / points.var() / (correlation**-2 - 1), rel=0.1)
    raters = fit.summarize_raters().set_index("rater")
    assert raters.index[raters["is_reference"]].tolist() == EXPERTS
    assert (raters.loc["j1", "flags"], raters.loc["j2", "flags"]) == ("higher", "lower")
    assert raters.loc["j1", "raw_mean"] == pytest.approx(by_rater["j1"][ITEMS].mean(axis=None))


def test_reversing_an_item_changes_no_bias():
    table = TABLE.assign(fluency=6 - TABLE["fluency"])
    ratings = cct.Ratings.from_wide(
        table, items=ITEMS, subject=["prompt", "system"], rater="rater", reverse=["fluency"]
    )
    fit = build_prior_fit(cct.default_model(ratings, reference_raters=EXPERTS), ratings)
    pd.testing.assert_frame_equal(fit.summarize_judges(), build_fit().summarize_judges(), atol=1e-3)


def test_new_subjects_are_scored_like_fitted_ones_with_the_same_judges_ratings():
    fit = get_fit()
    new = fit.score_new(TABLE[~IS_EXPERT & (TABLE["prompt"] < 6)]).set_index("subject")
    fitted = fit.scores().set_index("subject").loc[new.index]
    assert len(new) == 30 and set(new["n_raters"]) == {4}
    # Only the residuals differ, which have SD 1 in each of 400 draws.
    np.testing.assert_allclose(new["mean"], fitted["mean"], atol=4 * (2 / 400) ** 0.5)
    unseen = fit.score_new(TABLE[~IS_EXPERT & (TABLE["system"] == 0)].assign(system=9))
    assert len(unseen) == 24 and unseen["points"].between(1, 5).all()
    with pytest.raises(cct.DataError, match="'j9' is neither a reference rater nor a judge"):
        fit.score_new(TABLE.head(1).assign(rater="j9"))


def test_saved_fits_give_the_same_tables(tmp_path):
    fit, new = get_fit(), TABLE[~IS_EXPERT & (TABLE["prompt"] < 3)].assign(prompt=lambda t: t["prompt"] + 100)
    fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    for method, arguments in {"rank_groups": ["system"], "effects": [], "scores": [], "score_new": [new]}.items():
        pd.testing.assert_frame_equal(getattr(loaded, method)(*arguments), getattr(fit, method)(*arguments))
    fit.save(tmp_path / "scorer.nc", subjects=False)
    scorer = cct.load(tmp_path / "scorer.nc")
    assert len(scorer.all_ratings) == 0 and len(scorer.score_new(new)) == 15
    pd.testing.assert_frame_equal(scorer.effects(), fit.effects())
    with pytest.raises(cct.ModelError, match="subjects' ids"):
        build_fit(judge_effects="C(prompt)").save(tmp_path / "ids.nc", subjects=False)


def test_incomplete_designs_and_other_models_give_finite_tables():
    """One reference rater, a system without reference ratings, a constant judge, and gaps in all ratings."""
    table = TABLE[~IS_EXPERT | ((TABLE["rater"] == "e1") & (TABLE["system"] != 2))].copy()
    table.loc[table["rater"] == "j4", ITEMS] = 5
    table[ITEMS] = table[ITEMS].mask(np.random.default_rng(1).random((len(table), 4)) < 0.2)
    table.loc[(table["prompt"] == 7) & (table["rater"] != "e1"), ITEMS] = np.nan
    fit = build_fit(table, reference_raters="e1", factors={"a": ITEMS[:2], "b": ITEMS[2:]}, subject_effects="length")
    assert len(ranking := fit.rank_groups("system", population=True)) == 10
    assert np.isfinite(ranking[["mean", "sd", "effective_subjects"]]).all(axis=None)
    assert len(scores := fit.scores()) == 240 and np.isfinite(scores["points"]).all() and scores["unrated"].any()
    assert fit.summarize_judges().query("rater == 'j4'")["worth"].eq(0).all()
    assert fit.summarize_raters()["rater"].tolist() == list(JUDGE_BIASES)
    assert ("judge_bias[j1, b]", "length") in fit.effects().set_index(["on", "term"]).index


def test_predictions_are_of_reference_ratings():
    fit, rows = get_fit(), COMPLETE[COMPLETE["rater"] == "e1"].assign(item="fluency")
    assert fit.predict(rows[["prompt", "system", "rater", "item"]]).sum(axis=1).to_numpy() == pytest.approx(1)
    with pytest.raises(cct.DataError, match="'j1' is a judge"):
        fit.predict(rows.assign(rater="j1"))
    with pytest.raises(cct.DataError, match="score_new"):
        fit.predict(rows.assign(system=9))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference_raters": ["e1", "e4"]}, "no rater 'e4'"),
        ({"reference_raters": []}, "at least one rater"),
        ({"reference_raters": [*EXPERTS, *JUDGE_BIASES]}, "no judge"),
        ({"reference_raters": None, "judge_effects": "length"}, "requires reference_raters="),
        ({"judge_effects": "lenght"}, "Did you mean 'length'"),
        ({"factors": 2, "groups": ()}, "known constructs"),
        ({"cultures": 2}, "one truth"),
        ({"anchors": pd.DataFrame()}, "both set the scale"),
        ({"table": TABLE[~IS_EXPERT | (TABLE["system"] == 0)]}, "at least 5 subjects .* there are 4"),
        ({"table": TABLE.assign(fluency=TABLE["fluency"].mask(IS_EXPERT))}, "rated item 'fluency'"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises((cct.ModelError, cct.DataError), match=message):
        build_fit(**options)


def test_pages_cover_all_subjects_and_escape_the_judges_names(tmp_path):
    fit = build_fit(TABLE.replace({"rater": {"j1": "<b>j1</b>"}}), judge_effects="length")
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "rated 20 of the 120 subjects" in page and "&lt;b&gt;j1" in page and "<b>j1" not in page
    subject = fit.all_ratings.labels["subject"].drop(fit.ratings.labels["subject"])[0]
    fit.report(tmp_path / "subject.html", subject=subject)
    assert f"Ratings of {subject}" in (tmp_path / "subject.html").read_text()
    fit.report(tmp_path / "rater.html", rater="e1")
    assert "j2" not in (tmp_path / "rater.html").read_text().split("<svg")[0]
    with pytest.raises(cct.ModelError, match="is a judge"):
        fit.report(tmp_path / "judge.html", rater="j2")
    with pytest.raises(cct.ModelError, match="reference_raters="):
        cct.suggest_ratings(fit, 5)
