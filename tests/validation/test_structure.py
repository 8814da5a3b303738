"""Unknown factor structure and networks: recovery with a third of the ratings missing, and the Big Five."""

from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.classical import classical_consensus
from ccttools.components.factors import exploratory
from ccttools.components.truth.network import Network
from ccttools.posterior.draws import find_draws, stack_chains
from ccttools.tables.structure import extract_structure
from tests.structures import build_incomplete_design, build_ring_correlations, build_simple_loadings

SEEDS = (1, 2, 3)
RATERS = [cct.Shift(), cct.Halo()]
COMMON = {"item_intercept": 0, "threshold": [-3, -1, 1, 3], "halo_sd": 0.6, "shift_sd": 0.5}


def measure_recovery(model, design, parameters, names):
    """Return the fits, and the RMSE of the posterior means and coverage of 90% intervals over all of them."""
    fits, parts = [], []
    for seed in SEEDS:
        simulation = model.simulate(design, seed=seed, parameters=COMMON | parameters)
        fits.append(fit := model.fit(simulation.ratings, seed=seed, cores=1, progress=False))
        print(f"\n{fit}")
        for name in names:
            draws, true = stack_chains(find_draws(fit.idata, name)), simulation.parameters[name].values
            lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
            columns = {"true": true, "mean": draws.mean(0), "covered": (lower <= true) & (true <= upper)}
            free = np.triu(np.ones(true.shape, dtype=bool), 1) if name.endswith("corr") else np.ones(true.shape, bool)
            parts.append(pd.DataFrame({key: values[free] for key, values in columns.items()}).assign(name=name))
    entries = pd.concat(parts).assign(square=lambda table: (table["mean"] - table["true"]) ** 2).groupby("name")
    table = pd.DataFrame(
        {"n": entries.size(), "rmse": entries["square"].mean() ** 0.5, "coverage": entries["covered"].mean()}
    )
    print(table.round(3))
    return fits, table


def test_free_loadings_are_recovered():
    model = cct.Model(cct.Factors(3, effects="years"), cct.ItemThresholds(), RATERS)
    true = {
        "loading": build_simple_loadings(3, 4),
        "construct_corr": [[1, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 1]],
        "score_effect": [[0.5, 0, -0.3]],
        "truth_sd": 0.6,
    }
    fits, table = measure_recovery(
        model, build_incomplete_design(200, 12, 6, 3), true, ["loading", "score", "construct_corr", "score_effect"]
    )
    for fit in fits:
        assert fit.converged
        assert [sorted(items) for items in extract_structure(fit).values()] == fit.design.get_levels(
            "item"
        ).to_numpy().reshape(3, 4).tolist()
    assert table.loc[["loading", "score"], "coverage"].between(0.8, 0.98).all()
    assert (table["rmse"][["loading", "score", "construct_corr", "score_effect"]] < [0.3, 0.5, 0.15, 0.15]).all()


def test_a_network_is_recovered():
    model = cct.Model(Network(), cct.ItemThresholds(), RATERS)
    true = {"item_corr": build_ring_correlations(8)[1], "truth_sd": np.linspace(1.5, 2.5, 8)}
    fits, table = measure_recovery(
        model, build_incomplete_design(300, 8, 6, 3), true, ["partial_corr", "item_corr", "truth_sd", "truth"]
    )
    assert all(fit.converged for fit in fits)
    assert table.loc[["partial_corr", "item_corr", "truth"], "coverage"].between(0.8, 0.98).all()
    assert table.loc["partial_corr", "rmse"] < 0.13


def test_the_big_five_are_recovered(shared_data):
    items = [f"{scale}{k}" for scale in "ACENO" for k in range(1, 6)]
    fit = cct.fit(
        cct.Ratings.from_wide(shared_data / "bfi.csv", items=items), factors=5, seed=1, cores=1, progress=False
    )
    constructs = extract_structure(fit)
    commonest = [Counter(item[0] for item in members).most_common(1)[0] for members in constructs.values()]
    print(
        f"\n{fit}\n{fit.record.convergence}\n{constructs}\nWith their own scale: {sum(n for _, n in commonest)} of 25"
    )
    assert sorted(scale for scale, _ in commonest) == list("ACENO")
    assert sum(n for _, n in commonest) >= 23
    assert fit.converged


@pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
def test_principal_axes_mix_better_than_the_alternatives(monkeypatch):
    fix_orientation = exploratory.fix_orientation

    def build_marker_constraint(*markers):
        order = [*markers, *(item for item in range(15) if item not in markers)]
        return lambda graph, basis, lengths: fix_orientation(graph, np.eye(15)[:, order], np.ones(3))

    def initialize_unconstrained(graph, basis, lengths):
        graph.coordinates.set_initial_value(graph.variables["free_loading"].value, np.ravel(basis[:, :3] * lengths))

    constraints = {
        "axes": fix_orientation,
        "an item of each": build_marker_constraint(0, 5, 10),
        "first items": build_marker_constraint(0, 1, 2),
        "free": initialize_unconstrained,
    }
    true = {
        "loading": build_simple_loadings(3, 5),
        "construct_corr": [[1, 0.4, 0], [0.4, 1, -0.3], [0, -0.3, 1]],
        "threshold": [-2.5, -0.8, 0.8, 2.5],
    }
    ratings, rows = cct.grm(3).simulate(build_incomplete_design(400, 15), seed=1, parameters=true).ratings, []
    for (name, constraint), seed in product(constraints.items(), (1, 2)):
        monkeypatch.setattr(exploratory, "fix_orientation", constraint)
        fit = cct.grm(3).fit(ratings, seed=seed, draws=250, cores=1, progress=False)
        convergence, gradients = fit.record.convergence, int(fit.idata["sample_stats"]["n_steps"].sum())
        rows.append((name, 1000 * convergence.min_ess / gradients, convergence.divergences))
    table = pd.DataFrame(rows, columns=["way", "ess_per_1000_gradients", "divergences"]).groupby("way").mean()
    print(f"\n{table.round(1)}")
    speed = table["ess_per_1000_gradients"]
    assert speed["axes"] > 2 * speed[["first items", "free"]].max()


def test_classical_analysis_of_real_data(shared_data):
    table = pd.read_csv(shared_data / "hotcold.csv")
    hotcold = classical_consensus(cct.Ratings.from_wide(table, items=table.columns[1:], rater="informant"))
    birds = classical_consensus(cct.Ratings.from_long(shared_data / "bluebirds.csv", item="item", rater="rater"))
    key = birds.consensus().merge(pd.read_csv(shared_data / "bluebirds_truth.csv"))
    correct_count = (key["answer"] == key["truth"]).sum()
    print(f"\n{hotcold}\n{birds}\n{correct_count} of {len(key)} right")
    assert hotcold.ratio < 3
    assert correct_count > 82  # the majority's vote
