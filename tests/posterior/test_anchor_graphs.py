"""Anchored graphs and their errors, from fits whose draws are set by hand. Nothing is compiled."""

import numpy as np
import pandas as pd
import pytensor
import pytest

import ccttools as cct
from ccttools.api.anchoring import apply_anchors
from ccttools.checks.anchors import check_anchors
from ccttools.graph.evaluation import build_uncompiled_function
from ccttools.posterior.anchoring.earlier_fit import approximate_draws
from ccttools.storage.model_json import deserialize_model, serialize_model
from tests import designs
from tests.administrations import THRESHOLDS, Exam, build_model, read_table
from tests.graph.test_graphs import test_sampling_coordinates_keep_the_posterior as assert_density_is_pymc_density
from tests.unsampled import build_prior_fit

MODELS = {
    "rater effects": cct.Model(
        cct.Factors(residual="item"),
        cct.ItemThresholds(by_rater=True),
        [cct.Shift("role"), cct.Scale(), cct.Competence(), cct.Halo(), cct.ItemBias()],
    ),
    "graded response": cct.grm(identify="marker"),
    "rasch": cct.make_rasch_model(),
    "paper": cct.extended_ltrm(multipliers="gamma"),
}


@pytest.fixture(autouse=True)
def no_c_compiler():
    with pytensor.config.change_flags(cxx=""):
        yield


def read_earlier():
    return designs.read_frame(designs.build_table(items=4), scale=range(1, 5))


def read_later(**options):
    """Item i1 and rater r0 are replaced, and the new labels sort last."""
    table = designs.build_table(subjects=5, items=4, seed=1).replace({"i1": "i9", "r0": "r9"})
    return designs.read_frame(table, **{"scale": range(1, 5)} | options)


def draw_from_prior(model, ratings, names, count):
    graph = model.build_graph(model.build_design(ratings))
    draw = build_uncompiled_function([], [graph.variables[name].value for name in names], seed=2)
    return [np.array(column) for column in zip(*([np.array(x) for x in draw()] for _ in range(count)), strict=True)]


@pytest.fixture(scope="module")
def earlier():
    return build_prior_fit(cct.Model(cct.Factors(), cct.SharedThresholds(), [cct.Shift()]), read_earlier(), 600)


@pytest.mark.parametrize("name", MODELS)
def test_an_anchored_model_is_saved_and_serves_tables(name, tmp_path):
    model = apply_anchors(MODELS[name], read_later(), build_prior_fit(MODELS[name], read_earlier()))
    assert deserialize_model(serialize_model(model), (), cct.Model) == model
    build_prior_fit(model, read_later()).save(tmp_path / "fit.nc")
    fit = cct.load(tmp_path / "fit.nc")
    assert fit.scores()["points"].between(1, 4).all()
    new_rows = pd.DataFrame({"subject": "new", "item": ["i0", "i9"], "rater": "new", "role": "nurse"})
    assert len(fit.predict(new_rows)) == 2


def test_the_sampled_density_is_that_of_pymc(earlier):
    model = apply_anchors(earlier.model, read_later(), earlier)
    assert_density_is_pymc_density((model, None, model.build_graph(model.build_design(read_later()))))


def test_the_check_finds_a_displaced_fixed_value():
    exam = Exam(seed=1)
    table, score = exam.administer(range(5), range(4), 400, item_drift={2: 0.8})
    items, raters = [f"i{k}" for k in range(5)], [f"r{k:02}" for k in range(4)]
    bank = pd.concat(
        [
            pd.DataFrame({"parameter": "loading", "item": items, "value": exam.loading[:5]}),
            pd.DataFrame({"parameter": "item_intercept", "item": items, "value": exam.intercept[:5]}),
            pd.DataFrame({"parameter": "threshold", "cut": [1, 2, 3], "value": THRESHOLDS}),
            pd.DataFrame({"parameter": "rater_shift", "rater": raters, "value": exam.severity[:4]}),
        ]
    )
    fit = build_prior_fit(apply_anchors(build_model(), read_table(table), bank), read_table(table), 5)
    fit.idata["posterior"]["score"].values[:] = score[:, None]
    (check,) = check_anchors(fit)
    assert check.table.query("status != 'pass'")[["label", "status"]].values.tolist() == [["i2", "fail"]]
    assert abs(check.table["displacement"][0] - 0.8) < 3 * check.table["se"][0]
    points = exam.compute_points(score, np.arange(5), severity=0)
    assert fit.scores()["points"].to_numpy() == pytest.approx(points, abs=1e-4)


def test_shared_levels_carry_the_joint_distribution(earlier):
    intercept = earlier.idata["posterior"]["item_intercept"].values[0]
    shift = earlier.idata["posterior"]["rater_shift"].values[0]
    model = apply_anchors(earlier.model, read_later(), earlier, {"item_drift_sd": 1e-6, "rater_drift_sd": 1e-6})
    new_intercept, new_shift = draw_from_prior(model, read_later(), ["item_intercept", "rater_shift"], 3000)
    expected, actual = np.c_[intercept[:, [0, 2, 3]], shift[:, 1:]], np.c_[new_intercept[:, :3], new_shift[:, :2]]
    assert np.abs((actual.mean(0) - expected.mean(0)) / expected.std(0)).max() < 0.08
    assert actual.std(0) == pytest.approx(expected.std(0), rel=0.06)
    assert np.corrcoef(expected.T)[3, 4] < -0.4  # three shifts sum to zero
    assert np.corrcoef(actual.T) == pytest.approx(np.corrcoef(expected.T), abs=0.07)
    assert np.abs(new_shift.sum(1)).mean() > 0.3  # the new panel is not constrained


def test_a_low_rank_approximation_keeps_the_shared_error():
    rng = np.random.default_rng(0)
    settings = approximate_draws(rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 400)))
    directions, floor = np.array(settings["directions"]), settings["residual_sd"]
    root = directions.T * (np.array(settings["direction_sds"]) - floor) @ directions + floor * np.eye(400)
    root = np.array(settings["sd"])[:, None] * root
    assert np.linalg.norm(root.mean(0)) == pytest.approx(1, abs=0.05)
    assert np.linalg.norm(root[0] - root[1]) == pytest.approx(np.sqrt(2), abs=0.1)


@pytest.mark.parametrize("name", ["graded response", "rasch", "rater effects"])
def test_a_table_fixes_its_values(name):
    earlier = build_prior_fit(MODELS[name].replace(raters=[cct.Shift()]), read_earlier())
    table = pd.concat([earlier.items(), earlier.raters()]).query("parameter != 'intercept'")
    fit = build_prior_fit(apply_anchors(earlier.model, read_later(), table), read_later())
    ids = ["parameter", "item", "rater", "cut"]
    both = pd.concat([fit.items(), fit.raters()]).merge(table, on=ids, suffixes=("", "_fixed"))
    assert {"loading", "threshold", "rater_shift"} <= set(both["parameter"])
    assert both["mean"].to_numpy() == pytest.approx(both["mean_fixed"].to_numpy(), abs=1e-4)
    assert both["sd"].max() < 1e-5
    assert fit.raters().query("rater == 'r9'")["sd"].min() > 0.1


def test_the_default_model_is_the_earlier_one(earlier):
    one_rater = read_later().take(read_later().codes["rater"] == 0)
    model = cct.default_model(one_rater, anchors=earlier, priors={"cohort_sd": 1.0})
    assert model.raters == earlier.model.raters
    assert "cohort_sd = 1.0" in repr(model)
    with pytest.raises(cct.ModelError, match="link= does not apply"):
        cct.default_model(read_later(), anchors=earlier, link="probit")


def build_rows(parameter="item_intercept", value=0.0, **labels):
    loadings = pd.DataFrame({"parameter": "loading", "item": ["i0"], "value": 1.0})
    return pd.concat([loadings, pd.DataFrame({"parameter": parameter, "value": value, **(labels or {"item": ["i0"]})})])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("fit.nc", "Open a saved fit"),
        (pd.DataFrame({"item": ["i0"]}), "needs a 'parameter'"),
        (build_rows("item_intercep"), "cannot fix 'item_intercep'"),
        (build_rows(value="high"), "finite number"),
        (build_rows(value=[0, 1], item=["i0", "i0"]), r"two values for item_intercept\[i0\]"),
        (build_rows("rater_shift", item=["i0"]), "column 'rater'"),
        (build_rows(item=["other"]), "no item_intercept for any item of construct 'overall'"),
        (build_rows().iloc[1:], "no loading for any item"),
        (build_rows("threshold", [0, 1], cut=[1, 2]), "one threshold for each cut"),
        (build_rows("threshold", [0, 1, 2], cut=[1, 2, 3]), "sum to zero"),
        (build_rows("threshold", [1, 0, -1], cut=[1, 2, 3]), "must rise"),
        (build_rows("shift_sd", -1, item=[None]), "outside its range"),
    ],
)
def test_a_bad_table_is_rejected(earlier, table, message):
    with pytest.raises(cct.ModelError, match=message):
        earlier.model.fit(read_later(), anchors=table)


def test_ratings_and_models_that_cannot_be_linked_are_rejected(earlier):
    for options in ({"scale": range(1, 6)}, {"reverse": ["i0"]}):
        with pytest.raises(cct.DataError, match="'i0' has another scale or reverse coding"):
            earlier.model.fit(read_later(**options), anchors=earlier)
    renamed = designs.build_table(items=4).assign(item=lambda rows: rows["item"] + "b")
    halves = cct.Factors({"a": ["i0", "i2"], "b": ["i3", "i9"]})
    cases = {
        "share no item": (earlier.model, designs.read_frame(renamed)),
        "differs .* in 'raters'": (earlier.model.replace(raters=[cct.Shift(), cct.Halo()]), read_later()),
        "Pass the same factors=": (earlier.model.replace(truth=halves), read_later()),
        "no scores to link": (cct.ltrm(), read_later()),
    }
    for message, (model, ratings) in cases.items():
        with pytest.raises(cct.ModelError, match=message):
            model.fit(ratings, anchors=earlier)
    with pytest.raises(cct.ModelError, match="Anchors identify"):
        build_prior_fit(apply_anchors(earlier.model, read_later(), earlier), read_later()).reidentify("marker")


def test_anchors_from_too_few_subjects_stay_out_of_a_file_without_subjects(earlier, tmp_path):
    small = build_prior_fit(earlier.model, designs.read_frame(designs.build_table(subjects=4, items=4)))
    fit = build_prior_fit(apply_anchors(small.model, read_later(), small), read_later())
    with pytest.raises(cct.ModelError, match=r"earlier fit's subjects.* only 4 subjects"):
        fit.save(tmp_path / "scorer.nc", subjects=False)
