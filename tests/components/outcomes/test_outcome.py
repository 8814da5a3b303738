"""Outcomes in the graph, simulation, alignment and storage. Nothing here is compiled."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import ccttools as cct
from ccttools.components.alignment import align_draws
from ccttools.graph.evaluation import UNCOMPILED, build_uncompiled_function
from ccttools.graph.expressions import build_evaluator
from ccttools.posterior.draws import Samples
from ccttools.posterior.predictive_graph import ConditionedGraph
from tests import designs
from tests.designs import TWO_CONSTRUCTS
from tests.unsampled import build_prior_fit

SUBJECT_COUNT = 24
VALUES = {
    "bernoulli": [0, 1, 1, 0],
    "normal": [310.0, 520.5, 480.0, 650.0],
    "ordinal": [1, 2, 5, 7],
    "poisson": [0, 3, 1, 12],
}


def build_table(values=VALUES["bernoulli"]):
    """Subjects s0 and s7 have no outcome."""
    frame = designs.build_table(subjects=SUBJECT_COUNT, raters=2)
    index = frame["subject"].str[1:].astype(int)
    return frame.assign(event=pd.Series(values).take(index % len(values)).mask(index.isin([0, 7]).values).values)


def build_model(outcome, truth=None):
    return cct.Model(truth or cct.Factors(TWO_CONSTRUCTS), cct.FixedThresholds(), [cct.Shift()], outcomes=[outcome])


def build_fit(family, truth=None, **settings):
    model = build_model(cct.Outcome("event", family, **settings), truth)
    return build_prior_fit(model, designs.read_frame(build_table(VALUES[family])))


def evaluate_predictor(fit):
    conditioned = ConditionedGraph.from_fitted_rows(fit)
    outputs = [conditioned.graph.regressions["event"].predictor]
    return np.array([x for (x,) in conditioned.evaluate_outputs(outputs, Samples.from_idata(fit.idata, 50), 0)])


@pytest.mark.parametrize("family", VALUES)
def test_the_log_density_is_that_of_a_hand_written_model(family):
    ratings = designs.read_frame(build_table(VALUES[family]))
    model = build_model(cct.Outcome("event", family, "years"))
    joint, ratings_only = model.build(ratings), model.replace(outcomes=()).build(ratings)
    rng = np.random.default_rng(0)
    point = {name: rng.normal(0, 0.5, x.shape) for name, x in joint.initial_point().items()}

    y, years = (ratings.covariate(name, "subject").to_numpy() for name in ("event", "years"))
    is_observed, suffix = ~np.isnan(y), "_standardized" * (family == "normal")
    y, x = y[is_observed], ((years - years.mean()) / years.std())[is_observed]
    with pm.Model() as reference:
        intercept_sd, slope_sd = (3, 1) if family == "poisson" else (2.5, 2.5)
        predictor = pm.Normal(f"event_intercept{suffix}", 0, intercept_sd)
        predictor += point["score"][is_observed] @ pm.Normal(f"event_slope{suffix}", 0, slope_sd, shape=2)
        predictor += x * pm.Normal("event_coefficient", 0, slope_sd, shape=1)
        if family == "bernoulli":
            pm.Bernoulli("event", logit_p=predictor, observed=y)
        elif family == "poisson":
            pm.Poisson("event", pm.math.exp(predictor), observed=y)
        elif family == "normal":
            sd = pm.LogNormal("event_sd_standardized", -0.5, 0.5)
            pm.Normal("event", y.mean() + y.std() * predictor, y.std() * sd, observed=y)
        else:
            gap = pm.LogNormal("event_gap", 0, 1, shape=2)
            cutpoints = pm.math.stack([0, gap[0], gap.sum()]) - (gap[0] + gap.sum()) / 3
            pm.OrderedLogistic("event", predictor, cutpoints, observed=np.searchsorted(VALUES[family], y))

    def compute_log_density(pymc_model):
        function = build_uncompiled_function(pymc_model.value_vars, pymc_model.logp(sum=False), seed=0)
        return sum(term.sum() for term in function(*(point[value.name] for value in pymc_model.value_vars)))

    assert compute_log_density(joint) == pytest.approx(sum(map(compute_log_density, (ratings_only, reference))))


@pytest.mark.parametrize("truth", [cct.Factors(TWO_CONSTRUCTS), cct.Factors(2), cct.Factors(2, correlated=False)])
@pytest.mark.parametrize("family", ["bernoulli", "normal"])
def test_alignment_leaves_the_predictor_unchanged(truth, family):
    model = build_model(cct.Outcome("event", family), truth)
    graph = model.build_graph(model.build_design(designs.read_frame(build_table(VALUES[family]))))
    draw = build_uncompiled_function([], [variable.value for variable in graph.variables.values()], seed=1)
    columns = zip(*([np.array(value) for value in draw()] for _ in range(20)), strict=True)
    draws = {name: np.array(column)[None] for name, column in zip(graph.variables, columns, strict=True)}
    original = {name: values.copy() for name, values in draws.items()}
    align_draws(model, graph.design, draws)
    assert not np.allclose(draws["event_slope"], original["event_slope"])
    free = [rv.name for rv in graph.model.free_RVs]
    evaluate = build_evaluator(
        graph, [graph.regressions["event"].predictor, graph.variables["event_slope"].value], free
    )
    for k in range(20):
        (expected, _), (actual, slope) = (evaluate({n: v[0, k] for n, v in x.items()}) for x in (original, draws))
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
        np.testing.assert_allclose(slope, draws["event_slope"][0, k], rtol=1e-6)


@pytest.mark.parametrize("marker_threshold", [False, True])
@pytest.mark.parametrize("family", ["ordinal", "normal"])
def test_reidentify_rescales_the_slopes_and_keeps_the_predictor(family, marker_threshold):
    fit = build_fit(family, effects="group")
    marker = fit.reidentify("marker", marker_threshold=marker_threshold)
    np.testing.assert_allclose(evaluate_predictor(marker), evaluate_predictor(fit), rtol=1e-6)
    before, after = fit.idata["posterior"], marker.idata["posterior"]
    np.testing.assert_allclose(abs(after["event_slope"]) * after["construct_sd"], abs(before["event_slope"]))
    np.testing.assert_allclose(
        marker.reidentify("standardized").idata["posterior"]["event_slope"], before["event_slope"]
    )


def test_reidentify_rescales_a_fixed_slope():
    fit = build_fit("poisson", cct.Factors(TWO_CONSTRUCTS, "marker"), priors={"event_slope": 0.5})
    np.testing.assert_allclose(evaluate_predictor(fit.reidentify("standardized")), evaluate_predictor(fit), rtol=1e-6)


@pytest.mark.parametrize(
    ("outcome", "parameters", "distribution"),
    [
        (cct.Outcome("y"), {}, lambda x: stats.bernoulli(stats.logistic.cdf(x))),
        (cct.Outcome("y", "poisson"), {}, lambda x: stats.poisson(np.exp(x))),
        (cct.Outcome("y", "normal"), {"y_sd": 0.3}, lambda x: stats.norm(x, 0.3)),
    ],
)
def test_simulated_outcomes_follow_the_true_scores(outcome, parameters, distribution):
    fixed = {"loading": 1.5, "y_intercept": 0.5, "y_slope": -1.0, **parameters}
    simulation = build_model(outcome, cct.Factors()).simulate(cct.complete_design(2000, 3, 2), seed=1, parameters=fixed)
    score = simulation.parameters["score"].values[:, 0]
    expected = distribution(0.5 - score)
    z = (simulation.ratings.covariate("y", "subject").to_numpy() - expected.mean()) / expected.std()
    assert abs(z.mean()) < 0.1 and abs(z.std() - 1) < 0.1 and abs(np.corrcoef(z, score)[0, 1]) < 0.1


def test_simulation_keeps_the_levels_and_the_missing_outcomes_of_the_design():
    levels = ["low", "middle", "high"]
    model = build_model(cct.Outcome("event", "ordinal", levels=levels), cct.Factors())
    fixed = {"loading": 2.0, "event_intercept": 0, "event_slope": 1000, "event_cutpoint": [-500, 500]}
    simulation = model.simulate(designs.read_frame(build_table(levels)), seed=1, parameters=fixed)
    values = simulation.ratings.covariate("event", "subject")
    expected = pd.Series(np.take(levels, np.digitize(simulation.parameters["score"][:, 0], [-0.5, 0.5])), values.index)
    assert values.index[values.isna()].tolist() == ["s0", "s7"]
    assert values.dropna().tolist() == expected[values.notna()].tolist()


@pytest.mark.parametrize("family", VALUES)
def test_tables_groups_and_files_include_the_outcome(family, tmp_path):
    fit = build_fit(family, effects="years")
    assert fit.effects()[["on", "term"]].values.tolist() == [["event", term] for term in (*TWO_CONSTRUCTS, "years")]
    assert ("event_cutpoint[3]" in set(fit.population()["parameter"])) == (family == "ordinal")
    idata = fit.extend("log_likelihood", "log_prior", "prior")
    assert idata["log_likelihood"]["event"].shape[2:] == idata["observed_data"]["event"].shape == (SUBJECT_COUNT - 2,)
    fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    np.testing.assert_array_equal(evaluate_predictor(loaded), evaluate_predictor(fit))


def test_ratings_of_new_subjects_are_predicted_without_the_outcomes_columns():
    fit = build_fit("bernoulli", effects="years")
    assert len(fit.predict(pd.DataFrame({"subject": ["new"], "item": "i0", "rater": "r0"}))) == 1


def test_checks_and_the_report_run_and_escape_the_column(tmp_path):
    ratings = designs.read_frame(build_table().rename(columns={"event": "<i>$x"}))
    fit = build_prior_fit(build_model(cct.Outcome("<i>$x")), ratings)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;$x" in page and "<i>$x" not in page


def test_a_file_without_subjects_holds_no_outcome(tmp_path):
    build_fit("normal", effects="group").save(tmp_path / "fit.nc", subjects=False)
    tree = xr.load_datatree(tmp_path / "fit.nc")
    assert not {"observed_data", "constant_data"} & set(tree.children)
    assert not [dim for node in tree.subtree for dim, size in node.sizes.items() if size in (22, SUBJECT_COUNT)]
    assert "520.5" not in json.dumps(dict(tree.attrs))
    with pytest.raises(cct.ModelError, match="subjects=False"):
        cct.load(tmp_path / "fit.nc").predict_outcome("event")


@pytest.mark.parametrize(
    ("outcome", "values"),
    [
        (cct.Outcome("event"), [0] * 11 + [1]),
        (cct.Outcome("event", "normal", "group"), [1.0, 2.0, None, 3.0, 4.0, None, 5.0, 6.0, 7.0]),
    ],
)
def test_a_file_without_subjects_rejects_small_groups_of_observed_outcomes(outcome, values, tmp_path):
    fit = build_prior_fit(build_model(outcome), designs.read_frame(build_table(values)))
    with pytest.raises(cct.ModelError, match="outcome 'event' has 2 subjects"):
        fit.save(tmp_path / "fit.nc", subjects=False)


def test_a_visit_has_only_the_outcome_on_its_own_rows():
    frame = designs.build_visit_table(subjects=6)
    event = frame["subject"].str[1:].astype(int) % 2
    model = build_model(cct.Outcome("event"), cct.Factors())
    pymc_model = model.build(designs.read_frame(frame.assign(event=event.where(frame["occasion"] == 3))))
    assert pymc_model["event_observed"].eval(mode=UNCOMPILED).tolist() == [0, 1, 0, 0, 1]
    with pytest.raises(cct.ModelError, match="repeats one value"):
        model.build(designs.read_frame(frame.assign(event=event)))


@pytest.mark.parametrize("values", [[False, True], ["No", "Yes"], [0.0, 1.0]])
def test_binary_spellings_have_an_order(values):
    pymc_model = build_model(cct.Outcome("event")).build(designs.read_frame(build_table(values)))
    assert pymc_model["event_observed"].get_value()[:3].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("settings", "truth", "values", "message"),
    [
        ({"column": "evnt"}, None, [0, 1], "Did you mean 'event'"),
        ({"column": "a/b"}, None, [0, 1], "without '/'"),
        ({"family": "gamma"}, None, [0, 1], "family must be one of"),
        ({}, None, [1, 2], "its levels are 0, 1"),
        ({}, None, ["ill", "well"], "holds text"),
        ({}, None, [1], "at least 2 distinct values"),
        ({"levels": [0, 0]}, None, [0, 1], "2 distinct levels"),
        ({"family": "ordinal"}, None, [0, 1], "3 to 50"),
        ({"family": "normal"}, None, ["a", "b"], "must hold numbers"),
        ({"family": "normal", "levels": [0, 1]}, None, [0, 1], "levels= applies"),
        ({"family": "poisson"}, None, [0.5, 1], "integers from 0"),
        ({"effects": "C(event)"}, None, [0, 1], "cannot also be a covariate"),
        ({}, cct.Factors(effects="C(Event)"), [0, 1], "cannot also be a covariate"),
        ({}, cct.Factors({"event": [f"i{k}" for k in range(6)]}), [0, 1], "Rename the column"),
        ({}, cct.Independent(), [0, 1], "no meaning without cct.Factors"),
        ({"priors": {"event_slope": cct.Prior("HalfNormal")}}, None, [0, 1], "symmetric about 0"),
        ({"priors": {"event_slope": cct.Prior("Laplace", mu=0, b=1)}}, cct.Factors(2), [0, 1], "rotated"),
    ],
)
def test_invalid_outcomes_are_rejected(settings, truth, values, message):
    with pytest.raises((cct.ModelError, cct.DataError), match=message):
        build_model(cct.Outcome(**{"column": "event"} | settings), truth).build(designs.read_frame(build_table(values)))


@pytest.mark.parametrize(
    "slots", [{"outcomes": [cct.Shift()]}, {"outcomes": "event"}, {"terms": [cct.Outcome("event")]}]
)
def test_the_outcomes_slot_takes_outcomes_and_no_other_slot_does(slots):
    with pytest.raises(cct.ModelError, match="does not fit"):
        cct.Model(cct.Factors(), cct.FixedThresholds(), **slots)
