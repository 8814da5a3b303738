"""`RandomEffect` and `FixedEffect`, from the graph to the saved fit. Nothing is compiled."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.linalg import helmert
from scipy.special import expit

import ccttools as cct
from ccttools.cli.fit import _generate_tables
from ccttools.posterior.draws import Samples
from ccttools.posterior.rescoring import select_subject_variables
from ccttools.studies.population import Population
from tests import designs
from tests.component_combinations import AS_BUILT
from tests.unsampled import build_prior_fit

pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")

FRAME = designs.build_task_table(subjects=15)
TERMS = [
    cct.RandomEffect("task"),
    cct.RandomEffect(["task", "rater"]),
    cct.RandomEffect(["subject", "task"]),
    cct.RandomEffect("rater", slope="minutes"),
    cct.RandomEffect("task", on="precision"),
    cct.RandomEffect("task", on="stretch"),
    cct.FixedEffect("group + minutes"),
    cct.FixedEffect("minutes", on="precision"),
]


def read_tasks(frame=FRAME, facets="task", **options):
    return designs.read_frame(frame, facets=facets, **options)


def build_model(*terms, **slots):
    slots = {"thresholds": cct.SharedThresholds(), "raters": [cct.Shift()]} | slots
    return cct.Model(cct.Factors(identify="positive", residual=False), **slots, terms=terms)


def get_draws(fit, name):
    return fit.idata["posterior"][name].values[0]


@pytest.fixture(scope="module")
def fit():
    return build_prior_fit(build_model(*TERMS), read_tasks(), draws=40)


def test_the_log_density_equals_that_of_a_hand_written_model():
    ratings = read_tasks()
    priors = {"truth_mean": 0.0, "truth_sd": 1.5}
    actual = cct.Model(cct.Independent(), cct.FixedThresholds(), terms=TERMS, priors=priors).build(ratings)
    subject, item, rater = (FRAME[name].str[1:].to_numpy(int) for name in ("subject", "item", "rater"))
    task, group = (pd.factorize(FRAME[name], sort=True)[0] for name in ("task", "group"))
    rater_task = np.unique(rater * 3 + task, return_inverse=True)[1]
    minutes = ((FRAME["minutes"] - FRAME["minutes"].mean()) / FRAME["minutes"].std(ddof=0)).to_numpy()

    def add_zero_sum(name, sigma):
        return pm.ZeroSumNormal(name, pm.HalfNormal(f"{name.removeprefix('log_')}_sd", sigma), shape=3)

    with pm.Model() as expected:
        location = (
            pm.Normal("truth", 0, 1.5, shape=(15, 3))[subject, item]
            - add_zero_sum("task_shift", 1)[task]
            - pm.Normal("rater_task_shift", 0, pm.HalfNormal("rater_task_shift_sd", 1), shape=7)[rater_task]
            - pm.Normal("subject_task_shift", 0, pm.HalfNormal("subject_task_shift_sd", 1), shape=45)[
                subject * 3 + task
            ]
            + add_zero_sum("rater_minutes_slope", 1)[rater] * minutes
            + np.column_stack([helmert(3).T[group], minutes]) @ pm.Normal("location_coefficient", 0, 2, shape=3)
        )
        slope = pm.Normal("log_precision_coefficient", 0, 0.5, shape=1)
        precision = pt.exp(add_zero_sum("log_task_precision", 0.5)[task] + slope * minutes)
        cuts = pt.exp(add_zero_sum("log_task_stretch", 0.5))[task, None] * np.log([1 / 3, 1, 3]) * precision[:, None]
        pm.OrderedLogistic("rating", location * precision, cuts, observed=FRAME["rating"] - 1, compute_p=False)

    rng = np.random.default_rng(0)
    sizes = {"truth": (15, 3), "rater_task_shift": 7, "subject_task_shift": 45, "location_coefficient": 3}
    sizes["log_precision_coefficient"] = 1
    point = {v.name: rng.normal(0, 0.5, sizes.get(v.name, (2,) * v.ndim)) for v in expected.value_vars}
    with pytensor.config.change_flags(cxx=""):
        densities = [pytensor.function(m.value_vars, m.logp(), mode=AS_BUILT)(**point) for m in (actual, expected)]
    assert densities[0] == pytest.approx(densities[1], abs=1e-6)


def test_a_component_in_the_terms_slot_may_return_several_terms():
    class Pair(cct.Component):
        def build(self, graph):
            values = graph.varying("pair", "task", pt.constant(1.0))
            return [cct.Term("location", values, "task"), cct.Term("precision", pt.exp(values), "task")]

    model = build_model(Pair())
    graph = model.build_graph(model.build_design(read_tasks()))
    assert [term.role for term in graph.terms if term.axes == ("task",)] == ["location", "precision"]


@pytest.mark.parametrize(
    ("build_terms", "message"),
    [
        (lambda: [cct.RandomEffect([])], "takes a facet"),
        (lambda: [cct.RandomEffect("rater:task")], "takes a facet"),
        (lambda: [cct.RandomEffect(["task", "task"])], "twice"),
        (lambda: [cct.RandomEffect("task", on="class")], "on must be"),
        (lambda: [cct.RandomEffect("task", slope=["minutes"])], "one numeric column"),
        (lambda: [cct.RandomEffect("task", slope="role")], "holds groups"),
        (lambda: [cct.RandomEffect("group")], "not a facet"),
        (lambda: [cct.RandomEffect("occasion")], "one level"),
        (lambda: [cct.RandomEffect("subject")], "confounded with the score"),
        (lambda: [cct.RandomEffect("rater")], "confounded with the rater shift"),
        (lambda: [cct.RandomEffect(["subject", "item", "rater", "task"])], "one rating"),
        (lambda: [cct.RandomEffect(["rater", "task"]), cct.RandomEffect(["task", "rater"])], "both define"),
        (lambda: [cct.FixedEffect("minutes +")], "Cannot read"),
        (lambda: [cct.Independent()], "does not fit the terms slot"),
        (lambda: ["task"], "does not fit the terms slot"),
    ],
)
def test_an_invalid_term_is_rejected(build_terms, message):
    with pytest.raises(cct.ModelError, match=message):
        build_model(*build_terms()).build(read_tasks())


def test_a_facet_may_not_have_the_name_of_a_variable():
    with pytest.raises(cct.ModelError, match="uses the name 'score'"):
        build_model().build(read_tasks(facets={"score": "task"}))


@pytest.mark.parametrize("response", [cct.Reconciled(), cct.Copied()])
def test_responses_that_compare_raters_reject_a_facet_within_cells(response):
    with pytest.raises(cct.ModelError, match="further facet"):
        build_model(response=response).build(read_tasks())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("rating > 0", ["task", "subject:task", "item:task", "rater:task"]),
        ("item == 'i0'", ["task", "subject:task", "rater:task"]),
        ("subject_index % 3 == task_index", ["task", "item:task", "rater:task"]),
        ("item_index == task_index", []),
        ("rater_index == task_index", []),
        ("task == 'essay'", []),
    ],
)
def test_the_default_model_has_the_effects_that_the_design_identifies(query, expected):
    indices = {
        f"{name}_index": pd.factorize(FRAME[name], sort=True)[0] for name in ("subject", "item", "rater", "task")
    }
    model = cct.default_model(read_tasks(FRAME.assign(**indices).query(query)))
    assert [term.dim for term in model.terms] == expected
    assert "task effects" in " ".join(model.notes)


def test_the_default_model_for_classes_notes_that_it_ignores_facets():
    assert "effects of 'task'" in " ".join(cct.default_model(read_tasks(scale="nominal")).notes)


def test_the_table_of_a_facet_summarizes_its_draws(fit):
    table = fit.summarize_facet("task")
    assert table["task"].tolist() == ["essay", "letter", "report"]
    assert table["n_ratings"].tolist() == [135, 90, 90]
    for column, name in {"mean": "task_shift", "task_precision": "task_precision"}.items():
        np.testing.assert_allclose(table[column], get_draws(fit, name).mean(0), atol=1e-9)
    assert fit.summarize_facet(["task", "rater"]).iloc[:2, :2].to_numpy().tolist() == [["r0", "essay"], ["r1", "essay"]]


def test_the_table_of_raters_agrees_with_their_shifts(fit):
    columns, expected = ["mean", "lower", "points", "points_upper"], fit.raters().query("parameter == 'rater_shift'")
    np.testing.assert_allclose(fit.summarize_facet("rater")[columns], expected[columns], atol=1e-6)


def compute_expected_points(fit, shift=0.0):
    """Return the expected rating by draw, subject and item, from the scores and items alone."""
    truth = get_draws(fit, "score") @ get_draws(fit, "loading").mT + get_draws(fit, "item_intercept")[:, None]
    return 1 + expit((truth - shift)[..., None] - get_draws(fit, "threshold")[:, None, None]).sum(-1), truth


def test_points_refer_to_the_average_of_facets_and_columns():
    terms = cct.RandomEffect("task"), cct.RandomEffect("rater", slope="minutes"), cct.FixedEffect("C(years) * role")
    fit = build_prior_fit(build_model(*terms), read_tasks(), draws=10)
    expected, truth = compute_expected_points(fit)
    np.testing.assert_allclose(fit.scores()["points"], expected.mean((0, 2)), atol=1e-5)
    shifts = get_draws(fit, "task_shift").T[..., None, None]
    differences = [(compute_expected_points(fit, shift)[0] - expected).mean() for shift in shifts]
    np.testing.assert_allclose(fit.summarize_facet("task")["points"], differences, atol=0.005)
    items = fit.summarize_facet("item")
    np.testing.assert_allclose(items["mean"], truth.mean() - truth.mean((0, 1)), atol=1e-6)
    np.testing.assert_allclose(items["points"], expected.mean((0, 1)) - expected.mean(), atol=1e-6)


def test_a_numbered_facet_in_a_formula_is_categorical_and_has_a_table():
    ratings = read_tasks(FRAME.assign(task=FRAME["task"].map({"essay": 10, "letter": 2, "report": 3})))
    fit = build_prior_fit(build_model(cct.FixedEffect("minutes + task")), ratings, draws=5)
    effects, table = fit.effects().set_index("term")["mean"], fit.summarize_facet("task")
    np.testing.assert_allclose(table["mean"], -effects[[f"task[{task}]" for task in table["task"]]], atol=1e-9)


@pytest.mark.parametrize(("name", "message"), [("subject", "fit.scores"), ("tsak", "Did you mean 'task'")])
def test_a_table_needs_a_facet_with_an_effect(fit, name, message):
    with pytest.raises(cct.ModelError, match=message):
        fit.summarize_facet(name)


def test_each_term_has_a_share_of_the_variance(fit):
    shares = fit.reliability().query("quantity == 'variance_share'").set_index("of")["mean"]
    assert shares.index.tolist() == ["subjects", "raters", "task", "rater:task", "subject:task", "covariates", "noise"]
    assert shares.sum() == pytest.approx(1)


def test_a_new_level_is_drawn_from_the_population():
    ratings = read_tasks(FRAME.assign(rating=FRAME["rating"] + FRAME["minutes"] / 100), scale="continuous")
    priors = {"loading": 0.01, "item_intercept": 0.0, "noise_sd": 0.5, "task_shift_sd": 1.0}
    model = build_model(cct.RandomEffect("task"), thresholds=None, raters=(), response=cct.Continuous())
    fit = build_prior_fit(model.replace(priors=priors), ratings, draws=2000)
    predicted = fit.predict(FRAME.head(1).assign(task="poem"))["sd"].item()
    latent_sd = predicted * 8 / np.ptp(ratings.points[0])
    assert latent_sd == pytest.approx(np.sqrt(0.5**2 + 1 + 1 / 3), rel=0.05)


def test_new_scores_do_not_keep_interactions_of_subjects_with_facets(fit):
    """Their mean over a few new subjects would pass for the average task in those subjects' points."""
    assert list(select_subject_variables(fit.model.build_graph(fit.design, population=True))) == ["score"]


def test_a_simulation_follows_the_specified_effects():
    parameters = {"task_shift": pd.Series({"report": 2, "essay": -2, "letter": 0}), "item_intercept": 0, "loading": 0.1}
    simulation = build_model(cct.RandomEffect("task"), raters=()).simulate(read_tasks(), seed=1, parameters=parameters)
    assert simulation.ratings.to_frame().groupby("task")["rating"].mean().is_monotonic_decreasing


def test_forecasts_and_unrated_subjects_need_no_level():
    visits = designs.build_visit_table(subjects=6)
    frame = pd.concat([visits.assign(task=task, minutes=visits["dose"] + k) for k, task in enumerate("ab")])
    frame["rating"] = frame["rating"].mask(frame["subject"] == "s5")
    model = build_model(*TERMS[:4], cct.RandomEffect(["rater", "occasion"]), cct.FixedEffect("task + minutes"))
    fit = build_prior_fit(model.resolve_settings(model.build_design(read_tasks(frame))), read_tasks(frame), draws=5)
    assert np.isfinite(fit.forecast([4])["points"]).all()
    assert np.isfinite(fit.scores().query("unrated")["points"]).all()


def test_a_plan_rejects_effects_of_further_facets(fit):
    with pytest.raises(cct.ModelError, match="no further facets"):
        Population.from_source(fit, None)


def test_a_check_finds_a_facet_that_the_model_omits():
    model = build_model(raters=(), thresholds=cct.FixedThresholds())
    model = model.replace(priors={"loading": 0.01, "item_intercept": 0.0})
    truth = model.replace(terms=[cct.RandomEffect("task")])
    for shifts, status in [([0, 0, 0], "pass"), ([-2, 0, 2], "fail")]:
        ratings = truth.simulate(read_tasks(), seed=1, parameters={"task_shift": shifts}).ratings
        assert build_prior_fit(model, ratings, draws=100).check()["residuals_by_task"].status == status


def test_the_report_and_the_command_line_list_the_levels(tmp_path):
    ratings = read_tasks(FRAME.replace("essay", "<i>essay"))
    fit = build_prior_fit(build_model(*TERMS), ratings, draws=40)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Against the average task" in page
    assert "&lt;i&gt;essay" in page
    assert "<i>essay" not in page
    table = dict(_generate_tables(fit, None, None, 0.9))["facets"]
    assert table[["facet", "level"]].to_numpy().tolist()[1] == ["task", "letter"]


def test_a_saved_fit_has_the_same_tables(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    pd.testing.assert_frame_equal(loaded.summarize_facet("task"), fit.summarize_facet("task"))


def test_a_fit_without_subjects_predicts_alike_and_names_no_subject(tmp_path):
    frame = FRAME.assign(subject="pupil " + FRAME["subject"])
    model = build_model(*TERMS, cct.RandomEffect(["item", "rater", "task"]))
    fit = build_prior_fit(model, read_tasks(frame).keep_columns(["group", "minutes"]), draws=10)
    fit.save(tmp_path / "scorer.nc", subjects=False)
    loaded, rows = cct.load(tmp_path / "scorer.nc"), frame.tail(20).assign(subject="new")
    assert b"pupil" not in (tmp_path / "scorer.nc").read_bytes()
    assert Samples.from_idata(loaded.idata, 10)["subject_task_shift"].shape == (10, 1)
    pd.testing.assert_frame_equal(loaded.predict(rows), fit.predict(rows))


@pytest.mark.parametrize(
    ("site", "facets", "terms", "message"),
    [
        (FRAME["subject"] < "s10", ["task", "site"], [], "site is True has 2 subjects"),
        (FRAME["subject"] < "s10", ["task"], [cct.FixedEffect("site")], "site is True has 2 subjects"),
        ("2024-01-0" + FRAME["item"].str[1].replace("0", "3"), ["task", "site"], [], "dates"),
    ],
)
def test_a_fit_without_subjects_rejects_identifying_levels(site, facets, terms, message, tmp_path):
    fit = build_prior_fit(replace(build_model(), terms=terms), read_tasks(FRAME.assign(site=site), facets), draws=2)
    with pytest.raises(cct.ModelError, match=message):
        fit.save(tmp_path / "scorer.nc", subjects=False)
