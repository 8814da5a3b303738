"""The default model on designs that its own simulator does not produce."""

import time
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from tests import hard_designs
from tests.hard_designs import read_table

SHORT = {"draws": 200, "tune": 60, "chains": 2, "seed": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


def compute_coverage(table, column="true_score"):
    return table[column].between(table["lower"], table["upper"]).mean()


def print_mean(name, values):
    print(f"\n{name}: {np.mean(values):.3f} (SE {pd.Series(values).sem():.3f}, {len(values)} data sets)")
    return np.mean(values)


def test_constructs_with_opposite_signs():
    settings = [
        {},
        {"halo_sd": 0.6, "shift_sd": 1.2, "item_count": 4},
        {"signs": (-1, 1, -1), "subject_count": 120, "item_count": 4},
        {"signs": (-1.5, 0.5), "subject_count": 120, "raters_per_subject": 3, "item_count": 4},
        {"signs": (1, 1), "subject_count": 150, "item_count": 4},
    ]
    coverages, directions = [], []
    for seed, setting in enumerate(settings * 2):
        table, truth = hard_designs.simulate_constructs(seed, **setting)
        fit = cct.fit(read_table(table), "construct", **SHORT)
        coverages.append(compute_coverage(fit.scores().merge(truth)))
        shifts = table.groupby(["construct", "rater"])["true_shift"].first()
        shifts = (shifts - shifts.groupby("construct").transform("mean")).reset_index()
        rows = fit.raters().merge(shifts.assign(parameter="construct_shift[" + shifts["construct"] + "]"))
        clear = rows[rows["true_shift"].abs() > 0.5]
        directions.append((np.sign(clear["points"]) == np.sign(clear["true_shift"])).mean())
        print(setting, coverages[-1], directions[-1], len(clear))
    assert 0.87 <= print_mean("Coverage of scores", coverages) <= 0.93
    assert print_mean("Right direction of shifts over 0.5 logits", directions) >= 0.9


def test_opposite_constructs_with_one_rater_per_subject():
    coverages = []
    for seed in range(6):
        table, truth = hard_designs.simulate_constructs(seed, item_count=4, halo_sd=0.75, raters_per_subject=1)
        coverages.append(compute_coverage(cct.fit(read_table(table), "construct", **SHORT).scores().merge(truth)))
    assert 0.87 <= print_mean("Coverage of scores", coverages) <= 0.93


def test_changes_in_constructs_with_opposite_signs():
    coverages = []
    for seed in range(5):
        table, truth = hard_designs.simulate_constructs(seed, subject_count=100, item_count=4, visit_count=2)
        fit = cct.fit(read_table(table), "construct", **SHORT)
        changes = truth.groupby(["subject", "construct"])["true_score"].agg(lambda x: x.iloc[1] - x.iloc[0])
        tables = fit.scores().merge(truth), fit.change().merge(changes.reset_index())
        coverages.append([compute_coverage(table) for table in tables])
    for name, values in zip(("scores", "changes"), np.transpose(coverages), strict=True):
        assert 0.87 <= print_mean(f"Coverage of {name}", values) <= 0.93


def test_a_better_cohort_with_new_raters():
    biases, coverages = [], []
    settings = cycle([{}, {"new_rater_count": 6}, {"subject_count": 80}])
    for seed, setting in zip(range(30), settings, strict=False):
        table, truth = hard_designs.simulate_new_cohort(seed, **setting)
        first, second = (rows.drop(columns="cohort") for _, rows in table.groupby("cohort"))
        scores = cct.fit(read_table(first), **SHORT).score_new(second).merge(truth)
        assert scores["rests_on_prior"].all()
        biases.append((scores["mean"] - scores["true_score"]).mean())
        coverages.append(compute_coverage(scores))
    print(f"\nSD of the cohort's error between data sets: {np.std(biases):.2f}")
    assert abs(print_mean("Bias", biases)) < 0.15
    assert print_mean("Coverage", coverages) >= 0.85


def test_relapses_are_detected_and_a_variance_of_zero_converges():
    settings = [
        {},
        {"subject_count": 100, "item_count": 5, "relapse_fraction": 0.2},
        {"subject_count": 100, "item_count": 6, "relapse_change": 0.7},
        {"subject_count": 120, "item_count": 4, "relapse_fraction": 0.05, "relapse_change": 1.5},
    ]
    cct.fit(read_table(hard_designs.simulate_relapses(0, 30)[0]), **SHORT)  # compiles
    runs, changes = [], []
    for seed, residual_sd in [*((seed, 0) for seed in range(20)), *((seed, 0.8) for seed in range(8))]:
        table, truth = hard_designs.simulate_relapses(seed, **settings[seed % 4], residual_sd=residual_sd)
        started = time.process_time()
        fit = cct.fit(read_table(table), seed=1, progress=False)
        runs.append({"residual_sd": residual_sd, "converged": fit.converged, "seconds": time.process_time() - started})
        print(seed, runs[-1], fit.idata["posterior"].sizes["draw"], fit.record.settings, flush=True)
        if not residual_sd:
            changes.append(fit.change().merge(truth))
    print(pd.DataFrame(runs).groupby("residual_sd").mean())
    changes = pd.concat(changes)
    relapses = changes[changes["relapsed"]]
    overall, among_relapses = (compute_coverage(table, "true_change") for table in (changes, relapses))
    signs = (relapses[["mean", "pooled_mean", "raw_change"]] > 0).mean()
    errors = changes[["mean", "pooled_mean"]].sub(changes["true_change"], axis=0).pow(2).mean() ** 0.5
    print(f"Coverage {overall:.3f}, among {len(relapses)} relapses {among_relapses:.3f}\n{signs}\nRMSE\n{errors}")
    assert sum(run["converged"] for run in runs[:20]) >= 19
    assert overall >= 0.87 and among_relapses >= 0.8 and signs["mean"] >= 0.7


def test_copied_forms_count_once():
    settings = [{}, {"raters_per_subject": 2, "item_count": 6}, {"raters_per_subject": 5, "subject_count": 100}]
    coverages = []
    for seed, setting in enumerate(settings * 4):
        table, truth = hard_designs.simulate_copies(seed, **setting)
        ratings = read_table(table)
        model = cct.default_model(ratings)
        assert isinstance(model.response, cct.Copied)
        fits = (variant.fit(ratings, **SHORT) for variant in (model, model.replace(response=cct.Ordinal())))
        coverages.append([compute_coverage(fit.scores().merge(truth)) for fit in fits])
    print_mean("Coverage with Ordinal", np.transpose(coverages)[1])
    assert print_mean("Coverage with Copied", np.transpose(coverages)[0]) >= 0.86


def test_long_scales_converge_on_300_ratings():
    settings, converged = cycle([(101, 8), (101, 4), (51, 12), (31, 6)]), []
    for seed, (category_count, noise_sd) in zip(range(20), settings, strict=False):
        table, _ = hard_designs.simulate_long_scale(seed, category_count, noise_sd)
        converged.append(cct.fit(read_table(table, scale=range(category_count)), seed=1, progress=False).converged)
    assert print_mean("Converged", converged) >= 0.95


def test_locally_dependent_items_get_honest_intervals():
    settings = [{}, {"cluster_size": 3, "item_count": 6, "raters_per_subject": 4, "subject_count": 120}]
    settings += [{"cluster_size": 2, "item_count": 6, "cluster_sd": 1.5}]
    coverages = []
    for seed, setting in enumerate(settings * 2):
        table, truth = hard_designs.simulate_item_cluster(seed, **setting)
        model = cct.default_model(ratings := read_table(table))
        variants = model, model.replace(truth=replace(model.truth, testlets=()))
        coverages.append([compute_coverage(each.fit(ratings, **SHORT).scores().merge(truth)) for each in variants])
        print(setting, model.truth.testlets, coverages[-1])
    print_mean("Coverage without testlets", np.transpose(coverages)[1])
    assert 0.87 <= print_mean("Coverage with testlets", np.transpose(coverages)[0]) <= 0.93
