import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.studies.baselines import BASELINES, Baselines
from ccttools.studies.folds import HOLD_OUTS, compute_hold_out_units
from ccttools.studies.group_means import GroupMeans, find_covariate_units
from ccttools.studies.scoring import score_ratings, summarize_scores


@pytest.fixture(scope="module")
def small_ratings():
    return cct.example_ward(patients=15, items=6, raters=4).ratings


def cross_validate_baselines(ratings, baselines=("mode",), **options):
    return cct.cross_validate(
        ratings, {}, baselines=baselines, **{"seed": 1, "workers": 1, "progress": False} | options
    )


@pytest.mark.parametrize("hold_out", HOLD_OUTS)
def test_each_rating_is_held_out_once_with_its_unit(small_ratings, hold_out):
    table = cross_validate_baselines(small_ratings, hold_out=hold_out).predictions
    assert table["row"].tolist() == list(range(len(small_ratings)))
    assert table["rating"].tolist() == small_ratings.to_frame()["rating"].tolist()
    assert (table.groupby(list(HOLD_OUTS[hold_out]) or "row")["fold"].nunique() == 1).all()
    assert table["fold"].value_counts().tolist() == ([90] * 4 if hold_out == "raters" else [72] * 5)


def test_first_folds_match_those_of_the_complete_run(small_ratings):
    complete, subset = (
        cross_validate_baselines(small_ratings).predictions,
        cross_validate_baselines(small_ratings, first_folds=2).predictions,
    )
    pd.testing.assert_frame_equal(subset, complete[complete["fold"] <= 2].reset_index(drop=True))


def test_averages_pool_the_ratings_that_share_two_roles(small_ratings):
    result, codes = (
        cross_validate_baselines(small_ratings, ("mode", "median", "mean"), first_folds=1),
        small_ratings.to_frame(),
    )
    train = codes.drop(result.predictions["row"])
    averages = {"mode": lambda x: x.mode().min(), "median": lambda x: x.quantile(0.5, "lower")}
    for row in result.predictions.itertuples():
        matching_roles = (train[["patient", "item", "rater"]] == np.array([row.subject, row.item, row.rater])).sum(
            axis=1
        )
        average = averages.get(row.method, lambda x: 1 + np.rint(x.mean() - 1))
        assert row.predicted == average(train["rating"][matching_roles == 2])
    assert result.summary["log_loss"].isna().all()


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_do_not_depend_on_the_held_out_ratings(small_ratings, name):
    units, category = compute_hold_out_units(small_ratings, "forms"), small_ratings.codes["category"]
    train, test = np.flatnonzero(units % 5), np.flatnonzero(units % 5 == 0)
    altered = small_ratings.with_categories(np.where(units % 5, category, (category + 2) % 5))
    first, second = (
        Baselines(ratings, units, None).predict_probabilities(name, train, test, np.random.default_rng(1))
        for ratings in (small_ratings, altered)
    )
    np.testing.assert_array_equal(first, second)
    assert first.sum(1) == pytest.approx(1)


@pytest.mark.parametrize("hold_out", HOLD_OUTS)
def test_training_features_exclude_their_hold_out_unit(small_ratings, hold_out):
    units, category = compute_hold_out_units(small_ratings, hold_out), small_ratings.codes["category"]
    altered = small_ratings.with_categories(np.where(units == 1, (category + 2) % 5, category))
    first, second = (
        GroupMeans(r, find_covariate_units(r, None)).compute_out_of_fold_features(
            np.arange(len(r)), units, np.random.default_rng(1)
        )
        for r in (small_ratings, altered)
    )
    np.testing.assert_array_equal(first[units == 1], second[units == 1])
    assert not np.array_equal(first, second)


def test_columns_that_vary_by_rating_reach_the_trees_only_if_named(small_ratings):
    table = small_ratings.to_frame().assign(exact=lambda table: table["rating"] + 0.1)
    ratings = cct.Ratings.from_long(table, subject="patient", item="item", rater="rater")
    assert find_covariate_units(ratings, None) == {"offence": "subject", "construct": "item", "role": "rater"}
    assert cross_validate_baselines(ratings, "forest", covariates=["exact"], first_folds=1).summary["accuracy"][0] > 0.8


def test_ragged_reversed_scales_keep_their_codes():
    rows = cct.complete_design(60, 4, categories={"i1": 2, "i2": 3, "i3": 4, "i4": 4}, reverse=["i3"])
    ratings = cct.grm().simulate(rows, seed=1, parameters={"loading": 3, "threshold": [-1, 0, 1]}).ratings
    result = cross_validate_baselines(ratings, ("mean", "boosting on group means"), first_folds=1)
    mean_rows = result.predictions.query("method == 'mean'")
    assert mean_rows["rating"].tolist() == ratings.to_frame()["rating"][mean_rows["row"]].tolist()
    for probabilities in result.probabilities.values():
        assert not probabilities[mean_rows["item"] == "i1", 2:].any()
    confusion = result.confusion("mean")
    assert confusion.shape == (4, 4)
    assert np.trace(confusion) / len(mean_rows) == pytest.approx(mean_rows["accuracy"].mean())


def test_scores_match_their_definitions():
    scores = score_ratings(np.array([[0.2, 0.5, 0.3], [0.9, 0.1, 0]]), np.array([1, 1]), np.array([3, 2]))
    assert scores["log_loss"].tolist() == pytest.approx(-np.log([0.5, 0.1]))
    assert scores["rps"].tolist() == pytest.approx([(0.2**2 + 0.3**2) / 2, 0.9**2])
    assert scores["accuracy"].tolist() == [1, 0]


def test_standard_errors_count_units_and_pair_the_methods():
    per_unit = np.random.default_rng(1).random(20)
    table = pd.DataFrame(dict.fromkeys(("log_loss", "rps", "accuracy"), per_unit.repeat(7)))
    summary = summarize_scores({"worse": table + 0.1, "better": table}, np.arange(20).repeat(7))
    assert summary["method"].tolist() == ["better", "worse"]
    assert summary["log_loss_se"].tolist() == pytest.approx([per_unit.std(ddof=1) / np.sqrt(20)] * 2)
    assert summary["log_loss_diff"].tolist() == pytest.approx([0, 0.1])
    assert summary["accuracy_diff"].tolist() == pytest.approx([-0.1, 0])
    assert summary["log_loss_diff_se"].tolist() == pytest.approx([0, 0])


def test_the_generating_model_predicts_best(example_ratings, paper_fit):
    options = {"method": "advi", "draws": 100, "first_folds": 1, "workers": 1, "seed": 1, "progress": False}
    result = cct.cross_validate(example_ratings, paper_fit.model, baselines=["mode", "forest"], **options)
    assert result.summary["method"].tolist() == ["model", "forest", "mode"]
    assert result.summary["log_loss_diff"][1] > 2 * result.summary["log_loss_diff_se"][1]
    assert result.summary["converged"].tolist() == [False, pd.NA, pd.NA]
    assert "2,000 ratings in 1 fold" in repr(result)


@pytest.mark.parametrize("hold_out", ["forms", "subjects", "raters"])
def test_a_function_chooses_its_model_from_the_training_ratings(example_ratings, example_fit, hold_out):
    training_sizes = []

    def choose_model(ratings):
        training_sizes.append(len(ratings))
        return example_fit.model

    options = {"method": "advi", "draws": 50, "first_folds": 1, "seed": 1, "progress": False}
    summary = cct.cross_validate(
        example_ratings, {"own": choose_model}, hold_out=hold_out, baselines=(), **options
    ).summary
    assert training_sizes == [8000]
    assert 1.2 < summary["log_loss"][0] < np.log(5) + 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hold_out": "items"}, "hold_out must be one of"),
        ({"folds": 1}, "at least 2"),
        ({"first_folds": 0}, "at least 1"),
        ({"seed": -1}, "seed must be"),
        ({"baselines": ["forrest"]}, "Did you mean 'forest'"),
        ({"models": {}, "baselines": ()}, "nothing to score"),
        ({"models": "ltrm"}, "Expected a Model"),
        ({"models": {"mode": cct.ltrm()}}, "name of a baseline"),
        ({"models": len}, "In fold 1 of 'model': The function must return a Model"),
    ],
)
def test_invalid_arguments_are_named(small_ratings, options, message):
    with pytest.raises(cct.ModelError, match=message):
        cct.cross_validate(small_ratings, workers=1, progress=False, **options)


def test_holding_out_raters_needs_raters():
    with pytest.raises(cct.DataError, match="at least two"):
        cross_validate_baselines(cct.complete_design(5, 3), hold_out="raters")
