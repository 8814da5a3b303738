"""The joint model of ratings and an outcome, against regressions on means and against refits."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import ccttools as cct
from tests.outcome_data import SLOPE, fit_table, simulate_table

pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")  # the chains are short
REPLICATION_COUNT, FOLD_COUNT = 60, 5
SHORT = {"draws": 300, "chains": 2}


def test_the_joint_slope_is_unbiased_and_covered_where_regression_on_means_is_attenuated():
    rows = []
    for seed in range(REPLICATION_COUNT):
        table = simulate_table(seed)
        slope = fit_table(table, **SHORT).effects().iloc[0]
        means = table.groupby("subject").mean()
        z = (means["rating"] - means["rating"].mean()) / means["rating"].std()
        rows.append((slope["mean"], slope["lower"] <= SLOPE <= slope["upper"], np.polyfit(z, means["cost"], 1)[0]))
    results = pd.DataFrame(rows, columns=["joint", "covered", "raw_means"], dtype=float)
    print(results.agg(["mean", "sem"]))
    assert abs(results["joint"].mean() - SLOPE) < 3 * results["joint"].sem()
    assert results["covered"].mean() > 0.9 - 3 * np.sqrt(0.9 * 0.1 / REPLICATION_COUNT)
    assert results["raw_means"].mean() < 0.8 * SLOPE


@pytest.fixture(scope="module")
def remaining_influence():
    """The proportion of an outcome's influence on its own fitted value that remains in its prediction.

    The reference is a refit without that outcome. The subjects are the 8 of 60 with the most surprising outcomes.
    """

    def compute_posterior_means(fit):
        posterior = fit.idata["posterior"]
        predictor = posterior["cost_intercept"] + (posterior["cost_slope"] * posterior["score"]).sum("construct")
        return predictor.mean(["chain", "draw"]).values

    table = simulate_table(seed=1, subject_count=60)
    fit = fit_table(table, draws=1000)
    results = fit.predict_outcome("cost").assign(fitted=compute_posterior_means(fit))
    results = results.loc[(results["observed"] - results["mean"]).abs().nlargest(8).index]
    results["refit"] = [
        compute_posterior_means(fit_table(table.assign(cost=table["cost"].mask(table["subject"] == k)), draws=1000))[k]
        for k in results["subject"]
    ]
    remaining = (results["mean"] - results["refit"]) / (results["fitted"] - results["refit"])
    print(results.assign(remaining=remaining).round(2).to_string(), remaining.mean())
    return remaining


def test_predictions_do_not_follow_the_subjects_own_outcome(remaining_influence):
    assert remaining_influence.mean() < 0.03 and remaining_influence.max() < 0.1


@pytest.mark.xfail(reason="The weights overcorrect for 2 of the 8 subjects, by 27% and 30%.")
def test_predictions_are_not_pushed_away_from_the_subjects_own_outcome(remaining_influence):
    assert remaining_influence.mean() > -0.03 and remaining_influence.min() > -0.1


def test_ordinal_and_poisson_outcomes_of_visits_agree_with_maximum_likelihood_on_the_true_scores():
    rng = np.random.default_rng(3)
    score = 0.8 * rng.normal(size=(80, 1)) + 0.6 * rng.normal(size=(80, 3))
    grade = np.digitize(1.5 * score + rng.logistic(size=score.shape), [-1, 1])
    incidents = rng.poisson(np.exp(1 + 0.5 * score))
    subject, occasion, rater, item = np.indices((80, 3, 2, 4)).reshape(4, -1)
    visit = subject, occasion
    rating = 1 + np.digitize(1.5 * score[visit] + rng.logistic(size=subject.size), [-1.1, 0, 1.1])
    table = pd.DataFrame({"subject": subject, "occasion": occasion + 1, "rater": rater, "item": item, "rating": rating})
    outcomes = [cct.Outcome("grade", "ordinal"), cct.Outcome("incidents", "poisson")]
    model = cct.Model(cct.Factors(residual=False), cct.FixedThresholds(), outcomes=outcomes)
    fit = fit_table(table.assign(grade=grade[visit], incidents=incidents[visit]), model)

    def compute_loss(values):
        cutpoints = np.array([-np.inf, -values[2], values[2], np.inf])
        predictor, log_rate = values[0] + values[1] * score, values[3] + values[4] * score
        probability = expit(cutpoints[grade + 1] - predictor) - expit(cutpoints[grade] - predictor)
        return (np.exp(log_rate) - incidents * log_rate - np.log(probability)).sum()

    names = ["grade_intercept", "grade_slope[overall]", "grade_cutpoint[2]", "incidents_intercept"]
    estimates = fit.population().set_index("parameter").loc[[*names, "incidents_slope[overall]"]]
    expected = minimize(compute_loss, [0, 1, 1, 1, 0.5], method="Nelder-Mead").x
    assert fit.converged and (abs(estimates["mean"] - expected) < 2 * estimates["sd"]).all()


def predict_by_logistic_regression(train, outcome, test, penalty):
    def build_matrix(means):
        return np.column_stack([np.ones(len(means)), (means - train.mean()) / train.std()])

    def compute_loss(weights):
        predictor = matrix @ weights
        return (np.logaddexp(0, predictor) - outcome * predictor).sum() + penalty * weights[1:] @ weights[1:] / 2

    matrix = build_matrix(train)
    return expit(build_matrix(test) @ minimize(compute_loss, np.zeros(matrix.shape[1])).x)


def test_melanoma_is_predicted_no_worse_than_from_item_means(shared_data):
    table = pd.read_csv(shared_data / "lesions.csv").dropna(subset="rating")
    melanoma = pd.read_csv(shared_data / "lesions_truth.csv").set_index("lesion")["melanoma"].sort_index()
    fold = melanoma.groupby(melanoma).cumcount() % FOLD_COUNT
    means = table.pivot_table("rating", "lesion", "item")
    scale = {item: range(1, 7) if item == "color" else range(3) for item in means}
    predictions = pd.DataFrame(np.nan, melanoma.index, ["joint", "logistic", "ridge"])
    for k in range(FOLD_COUNT):
        train, subjects = fold != k, melanoma.where(fold != k).reset_index()
        ratings = cct.Ratings.from_long(
            table, subject="lesion", item="item", rater="rater", subjects=subjects, scale=scale
        )
        model = cct.default_model(ratings).replace(outcomes=[cct.Outcome("melanoma")])
        fit = model.fit(ratings, seed=1, cores=1, progress=False, **SHORT)
        predictions.loc[~train, "joint"] = fit.predict_outcome("melanoma").set_index("subject")["mean"]
        for name, penalty in {"logistic": 0, "ridge": 1}.items():
            arguments = means[train], melanoma[train].to_numpy(), means[~train], penalty
            predictions.loc[~train, name] = predict_by_logistic_regression(*arguments)
    loss = -np.log(predictions.where(melanoma == 1, 1 - predictions, axis=0))
    print(loss.mean(), loss.sub(loss["joint"], axis=0).sem())
    assert loss["joint"].mean() <= loss["logistic"].mean()
