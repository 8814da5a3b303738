"""Suggested forms against random ones, replayed on essays that every rater has scored."""

import numpy as np
import pandas as pd

import ccttools as cct

ITEMS, PAIR = ["style", "org", "conv", "sent_form"], ["student", "rater"]
CUTOFF, ROUND_COUNT, REPLICATION_COUNT = 1.5, 3, 5


def fit_forms(forms, seed):
    ratings = cct.Ratings.from_wide(forms[PAIR + ITEMS], items=ITEMS, subject="student", rater="rater", scale=range(4))
    return cct.fit(ratings, method="advi", draws=400, seed=seed, cores=1, progress=False)


def replay_designs(complete, seed):
    """Return the pass-or-fail accuracy of each design. The truth is the mean of all 84 ratings of a student."""
    passes = complete.groupby("student")[ITEMS].mean().mean(axis=1) >= CUTOFF

    def compute_accuracy(fit):
        decisions = fit.scores(CUTOFF).set_index("subject")["prob_above"] > 0.5
        return (decisions == passes[decisions.index]).mean()

    def add_suggested_forms(forms, fit, count):
        suggested = cct.suggest_ratings(fit, count, cutoffs=CUTOFF).rename(columns={"subject": "student"})
        return pd.concat([forms, complete.merge(suggested[PAIR])])

    shuffled = complete.sample(frac=1, random_state=seed)
    first, second = (shuffled[shuffled.groupby("student").cumcount() == position] for position in (0, 1))
    half_count = len(second) // 2
    forms, fit = first, fit_forms(first, seed)
    accuracies = {
        "one form each": compute_accuracy(fit),
        "186 random": compute_accuracy(fit_forms(pd.concat([first, second[:half_count]]), seed)),
        "372 random": compute_accuracy(fit_forms(pd.concat([first, second]), seed)),
        "186 suggested at once": compute_accuracy(fit_forms(add_suggested_forms(first, fit, half_count), seed)),
    }
    for _ in range(ROUND_COUNT):
        forms = add_suggested_forms(forms, fit, half_count // ROUND_COUNT)
        fit = fit_forms(forms, seed)
        accuracies[f"{len(forms) - len(first)} suggested"] = compute_accuracy(fit)
    return accuracies


def test_half_as_many_suggested_forms_reach_the_accuracy_of_random_ones(shared_data):
    complete = pd.read_csv(shared_data / "writing.csv")
    table = pd.DataFrame(replay_designs(complete, seed) for seed in range(REPLICATION_COUNT))
    differences = table.sub(table["372 random"], axis=0)
    print(pd.DataFrame({"accuracy": table.mean(), "difference": differences.mean(), "se": differences.sem()}))
    assert np.mean(differences["186 suggested"]) >= 0
