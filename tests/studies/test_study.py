import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import norm

import ccttools as cct
from ccttools.simulation.generating_model import GeneratingModel
from ccttools.studies import recovery
from ccttools.studies.example_data import POPULATION
from ccttools.studies.grid import design_grid
from ccttools.studies.study import Study, run_study

IN_PROCESS = {"seed": 1, "workers": 1, "progress": False}


def raise_model_error(ratings):
    raise cct.ModelError("Not today.")


def build_example_design(patients, raters_per_patient):
    return cct.example_ward(patients=patients, items=6, raters=4, raters_per_patient=raters_per_patient).ratings


@pytest.fixture(scope="module")
def study():
    model = cct.extended_ltrm("construct", "offence", "role")
    return run_study(
        design_grid(build_example_design, patients=30, raters_per_patient=[2, 4]),
        model,
        {"own": model, "broken": raise_model_error},
        parameters=POPULATION | {"loading": 2},
        **IN_PROCESS | {"replications": 2, "change": 1, "draws": 60, "tune": 40, "chains": 1},
    )


def test_a_study_reports_recovery_for_scores_and_raw_means(study):
    scores = study.summary.query("parameter == 'score'")
    assert scores.groupby(["raters_per_patient", "method"]).size().tolist() == [3] * 4
    fitted, raw = (scores[scores["method"] == method] for method in ("own", "raw means"))
    assert 0.75 < fitted["coverage"].mean() < 0.97
    assert fitted["reliability"].mean() > 0.7 < raw["reliability"].mean()
    assert fitted.groupby("raters_per_patient")["width"].mean().is_monotonic_decreasing
    assert raw[["bias", "coverage", "width"]].isna().all(axis=None)
    assert {"loading", "rater_shift", "truth", "shift_sd"} <= set(study.summary["parameter"])


def test_fits_that_fail_or_do_not_converge_are_counted_and_shown(study):
    counts = study.summary.groupby("method")[["replications", "converged", "not_converged", "failed"]].max()
    assert counts.loc["broken"].tolist() == [2, 0, 0, 2]
    assert counts.loc["own"].tolist() == [2, 0, 2, 0]
    assert "Failed 4 x: ModelError: Not today." in repr(study)
    figure = study.plot()
    assert len(figure.axes) == 3
    assert any("4 of 8 fits failed" in text.get_text() for text in figure.artists)
    with pytest.raises(cct.ModelError, match="measure must be one of"):
        study.plot("power")


def test_monte_carlo_errors_match_the_sd_between_studies():
    error = np.random.default_rng(1).normal(0.3, 0.4, 200 * 50)
    fits = pd.DataFrame({"design": np.arange(200).repeat(50), "method": "m", "status": "converged", "seconds": 1.0})
    rows = fits.assign(parameter="x", construct="", bias=error, squared_error=error**2)
    table = Study(pd.DataFrame({"design": range(200)}), fits, rows, 0).summary
    assert table[["bias", "rmse"]].mean().tolist() == pytest.approx([0.3, 0.5], abs=0.02)
    for name in ("bias", "rmse"):
        assert table[f"{name}_se"].mean() == pytest.approx(table[name].std(), rel=0.2)


def test_the_power_to_detect_a_change_matches_normal_theory():
    rng, reliability, powers = np.random.default_rng(1), 0.85, []
    for _ in range(20):
        true = rng.normal(size=200)
        mean = reliability * (true + rng.normal(0, np.sqrt(1 / reliability - 1), 200))
        powers.append(
            recovery._estimate_change_power(rng.normal(mean, np.sqrt(1 - reliability), (500, 200)), true, 1.2, 0.9)
        )
    sd = np.sqrt(2 * (1 - reliability))
    expected = norm.cdf((1.2 * reliability - norm.ppf(0.95) * sd) / (sd * np.sqrt(reliability)))
    assert np.mean(powers) == pytest.approx(expected, abs=0.02)


def test_raw_means_are_unweighted_with_reversed_items_reflected():
    model = cct.grm()
    simulation = model.simulate(cct.complete_design(50, 3), seed=1, parameters={"loading": [2, 2, -2]})
    wide = simulation.ratings.to_frame().pivot(index="subject", columns="item", values="rating")
    expected = np.corrcoef(wide["i1"] + wide["i2"] - wide["i3"], simulation.parameters["score"][:, 0])[0, 1] ** 2
    (row,) = recovery.measure_raw_mean_recovery(model, simulation)
    assert row["reliability"] == pytest.approx(expected)

    simulation = cct.ltrm().simulate(cct.complete_design(1, 20, 5), seed=1)
    means = simulation.ratings.to_frame().groupby("item")["rating"].mean()
    line = np.polyval(np.polyfit(means, simulation.parameters["truth"], 1), means)
    (row,) = recovery.measure_raw_mean_recovery(cct.ltrm(), simulation)
    assert row["squared_error"] == pytest.approx(float(((line - simulation.parameters["truth"]) ** 2).mean()))


def test_a_single_rater_keeps_the_unidentifiable_halo_and_residual():
    model = cct.Model(cct.Factors(), cct.FixedThresholds(), [cct.Halo()])
    design = cct.sparse_design(400, 4, 5, raters_per_subject=1)
    generator = GeneratingModel(design, model, [{"loading": 1, "halo_sd": 2, "truth_sd": 0.5}])
    true: xr.Dataset = generator.simulate_ratings(np.random.default_rng(1)).parameters
    assert float(true["halo"].std()) == pytest.approx(2, rel=0.15)
    assert float((true["truth"] - true["score"] - true["item_intercept"]).std()) == pytest.approx(0.5, rel=0.1)


def test_a_grid_crosses_its_lists():
    grid = design_grid(subjects=[10, 20], items=("a", "b"), raters=4, raters_per_subject=range(1, 3))
    assert grid.table.columns.tolist() == ["design", "subjects", "raters", "raters_per_subject"]
    assert [len(design) for design in grid.designs] == [20, 40, 40, 80]
    with pytest.raises(cct.DataError, match="items= must list"):
        design_grid(subjects=5, items=[])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"designs": [1]}, "designs must be"),
        ({"model": "grm"}, "Expected a Model"),
        ({"model": cct.ltrm()}, "In design 1: .* cannot be fitted"),
        ({"fit": {"raw means": cct.grm()}}, "other than 'raw means'"),
        ({"parameters": {"lodaing": 1}}, "In design 1: .*Did you mean 'loading'"),
        ({"replications": 0}, "at least 1"),
        ({"ci_prob": 90}, "between 0 and 1"),
        ({"change": 0}, "positive number"),
        ({"drawz": 10}, "Did you mean 'draws'"),
        ({"draws": 1}, "at least 4"),
        ({"seed": -1}, "seed must be"),
        ({"workers": 0}, "at least 1"),
        ({"client": "cluster"}, "must be a dask.distributed.Client"),
    ],
)
def test_invalid_arguments_are_named_before_any_fit(options, message):
    with pytest.raises((cct.DataError, cct.ModelError), match=message):
        run_study(**{"designs": cct.complete_design(8, 3), "model": cct.grm()} | options)
