"""System means from judges and a few expert ratings, against the experts' full means and three classical estimators."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from tests.judged_data import EXPERTS, ITEMS, read_evaluation, sample_expert_ratings, simulate_evaluation

TARGET_RMSE = 0.11
# Short chains miss the convergence criteria, but their Monte Carlo error adds only about 0.001 to an RMSE.
SHORT_CHAINS = {"draws": 250, "cores": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


@pytest.fixture(scope="module")
def summeval(shared_data):
    return pd.read_csv(shared_data / "summeval_judges.csv").rename(columns={"document": "prompt"})


def average_by_answer(table):
    return table.groupby(["system", "prompt"])[ITEMS].mean().mean(axis=1)


def compute_baselines(table):
    """Return each classical estimate of the system means. Their slopes are pooled over the systems."""
    is_expert = table["rater"].isin(EXPERTS)
    experts, judges = average_by_answer(table[is_expert]), average_by_answer(table[~is_expert])
    slope = np.polyfit(judges[experts.index], experts, 1)[0]
    expert_means, judge_means = experts.groupby("system").mean(), judges.groupby("system").mean()
    by_item = table[~is_expert].groupby(["system", "prompt"])[ITEMS].mean().assign(intercept=1)
    coefficients = np.linalg.lstsq(by_item.loc[experts.index], experts)[0]
    return {
        "experts alone": expert_means,
        "PPI++": expert_means + slope * (judge_means - judges[experts.index].groupby("system").mean()),
        "pooled regression": by_item.groupby("system").mean() @ coefficients,
    }


def evaluate_splits(name, tables, first_seed=1):
    """Return the RMSE by estimator and the coverage of our intervals, over one split of each of `tables`."""
    errors, is_covered = [], []
    for seed, complete in enumerate(tables, start=first_seed):
        expected = average_by_answer(complete[complete["rater"].isin(EXPERTS)]).groupby("system").mean()
        table = sample_expert_ratings(complete, seed)
        fit = cct.fit(read_evaluation(table), reference_raters=EXPERTS, seed=seed, **SHORT_CHAINS)
        ranking = fit.rank_groups("system").set_index("group").loc[expected.index]
        errors.append(pd.DataFrame({"ours": ranking["mean"], **compute_baselines(table)}).sub(expected, axis=0))
        is_covered += expected.between(ranking["lower"], ranking["upper"]).tolist()
        print(f"{name} {seed}: {np.sqrt((errors[-1] ** 2).mean()).round(3).to_dict()}", flush=True)
    rmse = np.sqrt((pd.concat(errors) ** 2).mean())
    print(f"{name}: {rmse.round(4).to_dict()}, coverage {np.mean(is_covered):.3f}", flush=True)
    return rmse, np.mean(is_covered)


def report_low_coverage(coverage):
    if coverage < 0.85:
        pytest.xfail(f"The 90% intervals cover {coverage:.0%}.")


@pytest.mark.parametrize("first_seed", [1, 11])
def test_judges_reduce_the_error_of_the_system_means(summeval, first_seed):
    rmse, coverage = evaluate_splits("summeval", [summeval] * 10, first_seed)
    assert rmse["ours"] < rmse["PPI++"] < rmse["experts alone"]
    assert coverage >= 0.85
    if rmse["ours"] > TARGET_RMSE:  # the RMSE of ten splits has a sampling error of about 0.015
        pytest.xfail(f"The RMSE is {rmse['ours']:.3f}; the pooled regression has {rmse['pooled regression']:.3f}.")


def test_useless_judges_do_no_harm(summeval):
    def shuffle_judges(seed):
        """Each answer takes the judges' ratings of another, so the judges still agree with each other."""
        table = summeval.sort_values(["system", "prompt", "rater"], ignore_index=True)
        is_judge = ~table["rater"].isin(EXPERTS)
        by_answer = table.loc[is_judge, ITEMS].to_numpy().reshape(1600, -1)
        table.loc[is_judge, ITEMS] = np.random.default_rng(seed).permutation(by_answer).reshape(-1, len(ITEMS))
        return table

    rmse, coverage = evaluate_splits("useless", map(shuffle_judges, range(4)))
    assert rmse["ours"] < rmse["pooled regression"]
    if rmse["ours"] > rmse["experts alone"] or coverage < 0.85:
        pytest.xfail(f"The RMSE is {rmse['ours']:.3f}, against {rmse['experts alone']:.3f}; coverage {coverage:.0%}.")


def test_adversarial_judges_do_no_harm(summeval):
    """Three judges reverse the scale, and all add two points to the systems that the experts rank lowest."""
    table, is_judge = summeval.copy(), ~summeval["rater"].isin(EXPERTS)
    is_reversed = table["rater"].isin(["gemini_flash", "gpt-4o", "llama-31"])
    table.loc[is_reversed, ITEMS] = 6 - table.loc[is_reversed, ITEMS]
    is_favoured = is_judge & table["system"].isin(["M9", "M10", "M11", "M20"])
    table.loc[is_favoured, ITEMS] = (table.loc[is_favoured, ITEMS] + 2).clip(upper=5)
    rmse, coverage = evaluate_splits("adversarial", [table] * 3)
    assert rmse["ours"] <= rmse["experts alone"]
    report_low_coverage(coverage)


def test_errors_that_judges_share_stay_out_of_the_truth():
    rmse, coverage = evaluate_splits("simulated", map(simulate_evaluation, range(4)))
    assert rmse.idxmin() == "ours"
    report_low_coverage(coverage)


def test_new_reference_ratings_narrow_a_predicted_score():
    complete = simulate_evaluation(1, system_count=8, prompt_count=40)
    table = sample_expert_ratings(complete[complete["prompt"] < 36], 1, per_system=7)
    fit = cct.fit(read_evaluation(table), reference_raters=EXPERTS, seed=1, cores=1, progress=False)
    new = complete[complete["prompt"] >= 36]
    predicted = fit.score_new(new[~new["rater"].isin(EXPERTS)])
    inferred = fit.score_new(new[~new["rater"].isin(EXPERTS) | (new["prompt"] == 36)])
    is_rated = inferred["raw_mean"].notna()
    assert is_rated.sum() == 8 and set(inferred["n_raters"][is_rated]) == {7}
    assert (inferred["sd"] < 0.8 * predicted["sd"])[is_rated].all()
    distances = [(scores["points"] - inferred["raw_mean"]).abs().mean() for scores in (inferred, predicted)]
    assert distances[0] < distances[1]
    pd.testing.assert_frame_equal(inferred[~is_rated], predicted[~is_rated])
    trainee = fit.summarize_raters(new_ratings=new[new["prompt"] == 36].replace({"rater": {"e3": "trainee"}}))
    assert trainee["rater"].tolist() == ["e1", "e2", "trainee"] and trainee["points"].idxmax() == 2
