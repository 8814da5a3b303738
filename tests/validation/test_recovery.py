"""Parameter recovery at the sizes of van den Bergh et al. (2020), Figures 5 and B.1, and coverage of intervals."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.posterior.draws import find_draws
from tests.studies.figures import BLUE, create_panels, save_figure

SEEDS = range(1, 21)
ONE_CORE = {"cores": 1, "progress": False}
LTRM_POPULATION = {
    **{"truth_mean": 0, "truth_sd": 1.5, "difficulty_sd": 0.4},
    **{"shift_sd": 0.5, "scale_sd": 0.25, "competence_sd": 0.25},
}
POPULATION = "SDs and means"


def compare_with_truth(fit, simulation):
    """Return a row per estimated value that is not internal, with its true value and posterior summary."""
    tables = []
    for name, true in simulation.parameters.drop_vars(fit.record.internal).items():
        draws = find_draws(fit.idata, name).values.reshape(-1, true.size)
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        table = pd.DataFrame({"true": true.values.ravel(), "mean": draws.mean(0), "sd": draws.std(0)})
        table = table.assign(covered=table["true"].between(lower, upper), parameter=name, single=not true.ndim)
        tables.append(table[upper > lower])
    return pd.concat(tables, ignore_index=True)


def summarize_recovery(table):
    def summarize_parameter(parameter_rows):
        return {
            "n": len(parameter_rows),
            "r": parameter_rows["true"].corr(parameter_rows["mean"])
            if parameter_rows["true"].nunique() > 2
            else np.nan,
            "bias": (parameter_rows["mean"] - parameter_rows["true"]).mean(),
            "rmse": np.sqrt(((parameter_rows["mean"] - parameter_rows["true"]) ** 2).mean()),
            "covered": parameter_rows["covered"].mean(),
        }

    return pd.DataFrame(
        {name: summarize_parameter(parameter_rows) for name, parameter_rows in table.groupby("parameter", sort=False)}
    ).T


def plot_recovery(table, name, columns):
    groups = table.groupby(table["parameter"].mask(table["single"], POPULATION))
    rows = -(-groups.ngroups // columns)
    figure, axes = create_panels(rows, columns, 2.3 * columns, 2.4 * rows)
    for ax, (title, parameter_rows) in zip(axes, groups, strict=True):
        ax.scatter(
            parameter_rows["true"],
            parameter_rows["mean"],
            s=np.clip(1500 / len(parameter_rows), 3, 22),
            color=BLUE,
            alpha=0.7,
            linewidths=0,
        )
        ax.axline((parameter_rows["true"].mean(),) * 2, slope=1, color="0.4", linewidth=0.8)
        ax.set_title(title, fontsize=11)
    figure.supxlabel("True value")
    figure.supylabel("Posterior mean")
    save_figure(figure, name)


@pytest.fixture(scope="module")
def tables_by_method():
    """Fits of the extended LTRM by both methods, to 50 patients, 10 raters and 20 items."""
    model, tables = cct.extended_ltrm("construct", "offence", "role"), []
    for seed in SEEDS:
        simulation = cct.example_ward(seed)
        for method in ("nuts", "advi"):
            fit = model.fit(simulation.ratings, method=method, seed=seed, **ONE_CORE)
            print(f"seed {seed}, {fit.record.seconds:.0f} s. {fit.record.verdict}", flush=True)
            tables.append(compare_with_truth(fit, simulation).assign(seed=seed, method=method, converged=fit.converged))
    return dict(iter(pd.concat(tables).groupby("method")))


def compute_score_coverage(table):
    by_seed = table[table["parameter"] == "score"].groupby("seed")["covered"].mean()
    print(f"\n90% intervals cover {by_seed.mean():.1%} of the true scores (SE {by_seed.sem():.1%}, over data sets)")
    return by_seed.mean()


def test_every_parameter_of_the_extended_ltrm_is_recovered(tables_by_method):
    nuts = tables_by_method["nuts"]
    table = summarize_recovery(nuts).assign(covered_by_advi=summarize_recovery(tables_by_method["advi"])["covered"])
    print(f"\n{table.round(3).to_string()}")
    plot_recovery(nuts[nuts["seed"] == SEEDS[0]], "recovery-extended-ltrm", columns=5)
    assert nuts["converged"].all()
    assert (table["r"].dropna() > 0.5).all()
    assert (table["covered"] >= 0.7).all()  # with 20 data sets, a sound 90% interval does worse 1 time in 400


def test_nuts_intervals_cover_the_true_scores(tables_by_method):
    assert 0.87 <= compute_score_coverage(tables_by_method["nuts"]) <= 0.93


def test_advi_intervals_cover_the_true_scores(tables_by_method):
    assert compute_score_coverage(tables_by_method["advi"]) >= 0.85


def test_advi_scores_follow_those_of_nuts(tables_by_method):
    nuts, advi = (tables_by_method[method].query("parameter == 'score'").reset_index() for method in ("nuts", "advi"))
    correlation, ratio = nuts.groupby("seed")["mean"].corr(advi["mean"]), (advi["sd"] / nuts["sd"]).mean()
    print(f"\nADVI's scores correlate at least {correlation.min():.4f} with NUTS's; their SDs are {ratio:.2f} as large")
    assert correlation.min() >= 0.99


def test_the_ltrm_is_recovered_from_300_raters_and_200_items():
    simulation = cct.ltrm().simulate(cct.complete_design(1, 200, 300), seed=1, parameters=LTRM_POPULATION)
    fit = cct.ltrm().fit(simulation.ratings, seed=1, **ONE_CORE)
    values = compare_with_truth(fit, simulation)
    table = summarize_recovery(values[~values["single"]])
    print(f"\n{fit!r}\n{table.round(3).to_string()}\n{values[values['single']].round(3).to_string()}")
    plot_recovery(values, "recovery-ltrm", columns=3)
    assert fit.converged
    assert (table["r"] > 0.8).all()
    assert (table["covered"] > 0.8).all()
    assert ((values["mean"] - values["true"]).abs() / values["sd"])[values["single"]].max() < 3
