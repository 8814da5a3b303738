"""The models of change as descriptions and priors. Nothing is fitted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ccttools as cct
from ccttools.components.longitudinal.timeline import Neighbours
from ccttools.design.design import Design
from ccttools.graph.evaluation import build_uncompiled_function, substitute_variables
from ccttools.likelihood.recursion import _recur_backward, _recur_forward
from tests import designs


def compute_score_covariance(change, times, fixed=None, **values):
    """Return the exact covariance of one subject's scores, which are linear in the standard normal innovations."""
    frame = pd.DataFrame({"subject": np.repeat(["a", "b"], len(times)), "occasion": [*times, *times], "rating": 1})
    ratings = designs.read_frame(frame.assign(rating=np.arange(len(frame)) % 2))
    model = cct.grm(identify="marker", change=change, priors={"construct_sd": 1, "change_effect": 0, **values})
    design = replace(model.build_design(ratings), fixed_visits=None if fixed is None else np.tile(fixed, 2))
    graph = model.build_graph(design)
    sources = [v.value for name, v in graph.variables.items() if name in ("score_level", "score_innovation")]
    inputs = [source.type() for source in sources]
    replaced = substitute_variables([graph.variables["visit_score"].value], dict(zip(sources, inputs, strict=True)))
    function = build_uncompiled_function(inputs, replaced, 0)
    sizes = [design.count_levels(graph.variables[source.name].dims[0]) for source in sources]
    units = [np.split(row[:, None], np.cumsum(sizes)[:-1]) for row in np.eye(sum(sizes))]
    factor = np.array([function(*unit)[0][: len(times), 0] for unit in units])
    return factor.T @ factor


@pytest.mark.parametrize("fixed", [None, [True, False, False, True, False], [False, False, True, False, True]])
def test_drift_has_the_covariance_of_a_level_and_an_autoregression(fixed):
    """The covariance does not depend on which visits were fitted."""
    times = np.array([0, 10, 20, 30, 75])
    actual = compute_score_covariance("drift", times, fixed, score_lasting_share=0.3, persistence=0.6)
    np.testing.assert_allclose(actual, 0.3 + 0.7 * 0.6 ** (np.abs(times[:, None] - times) / 10), atol=1e-12)


@pytest.mark.parametrize("fixed", [None, [True, False, True, False]])
def test_steps_with_full_carry_over_are_a_random_walk(fixed):
    actual = compute_score_covariance("steps", [1, 2, 3, 4], fixed, change_sd=0.5, carry_over=1, mean_step_sd=1e-12)
    step = np.arange(4)
    np.testing.assert_allclose(actual, 1 + 0.25 * np.minimum(step[:, None], step), atol=1e-9)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_the_recursion_solves_a_triangular_system_and_its_transpose(seed):
    rng = np.random.default_rng(seed)
    n, k = rng.integers(1, 7, 2)
    order = rng.permutation(n)
    rank = (np.argsort(order)[:, None] * k + np.arange(k)).ravel()
    parents = rng.integers(n * k, size=(n, k, 3))
    weights = rng.normal(size=parents.shape) * (rank[parents] < rank.reshape(n, k, 1))
    matrix = np.eye(n * k)
    np.subtract.at(matrix, (np.arange(n * k).repeat(3), parents.ravel()), weights.ravel())
    start = rng.normal(size=(n, k))
    for solve, system in ((_recur_forward, matrix), (_recur_backward, matrix.T)):
        np.testing.assert_allclose(system @ solve(start, weights, parents, order).ravel(), start.ravel(), atol=1e-8)


def test_visit_is_conditioned_on_the_same_subjects_previous_visit():
    design = Design.from_ratings(designs.read_frame(designs.build_visit_table()))
    before, subject = Neighbours.from_design(design).before, design.subject_of_scoring_unit
    assert ((before < 0) == ~pd.Series(subject).duplicated()).all()
    assert (subject[before] == subject)[before >= 0].all()


def test_default_change_depends_on_shared_occasions():
    shared, individual = (
        designs.build_visit_table(subjects=8),
        designs.build_visit_table(subjects=8, subject_times=True).drop(columns="occasion"),
    )
    assert cct.default_model(designs.read_frame(shared)).truth.change == cct.Steps()
    assert cct.default_model(designs.read_frame(individual)).truth.change == cct.Drift()
    assert "change='steps' over 3 occasions" in cct.default_model(designs.read_frame(shared)).notes[0]


def test_one_rater_per_visit_keeps_an_assumed_halo_though_raters_differ_between_visits():
    frame = designs.build_visit_table(subjects=8)
    model = cct.default_model(designs.read_frame(frame[frame["rater"].str[1].astype(int) == frame["occasion"] % 2]))
    assert "assumed halo" in model.traits


def test_covariates_may_vary_by_occasion_and_constant_ones_are_required_once():
    frame = designs.build_visit_table()
    sparse = frame.assign(years=frame["years"].mask(frame.duplicated("subject")))
    visits = frame.drop_duplicates(["subject", "occasion"]).sort_values(["subject", "occasion"])
    for column in ("dose", "years"):
        assert designs.read_frame(sparse).covariate(column, "visit").tolist() == visits[column].tolist()
    with pytest.raises(cct.DataError, match="'role' must have one value for each visit"):
        cct.grm(subject_effects="role").build(designs.read_frame(frame))


def test_a_covariate_that_follows_time_replaces_the_mean_change():
    ratings = designs.read_frame(designs.build_visit_table())
    assert "score_change_effect" not in cct.grm(subject_effects="time", change="trend").build(ratings).named_vars
    assert "score_change_effect" in cct.grm(subject_effects="dose", change="trend").build(ratings).named_vars
    with pytest.raises(cct.ModelError, match="follow the occasions already"):
        cct.grm(subject_effects="time", change=cct.Trend("group")).build(ratings)


@pytest.mark.parametrize(
    ("build_model", "frame", "reason"),
    [
        (lambda: cct.grm(change="steps"), designs.build_table(), "needs several occasions"),
        (lambda: cct.grm(change="walk"), designs.build_visit_table(), "must be one of 'none'"),
        (lambda: cct.grm(change=cct.Steps), designs.build_visit_table(), "with brackets"),
        (lambda: cct.grm(change="steps"), designs.build_visit_table(2, 6, 1, 1), "cannot be told from noise"),
        (lambda: cct.grm(change="drift", priors={"persistence": 1.5}), designs.build_visit_table(), "between 0 and 1"),
        (lambda: cct.Model(Constant(), cct.FixedThresholds()), designs.build_visit_table(), "does not describe change"),
    ],
)
def test_invalid_change_models_are_rejected_with_the_reason(build_model, frame, reason):
    with pytest.raises(cct.ModelError, match=reason):
        build_model().build(designs.read_frame(frame))


class Constant(cct.Truth):
    pass


def test_times_that_contradict_the_occasions_are_rejected():
    frame = designs.build_visit_table()
    with pytest.raises(cct.DataError, match="subject 's0', occasion 2 comes after 1, but its time is no later"):
        cct.grm(change="drift").build(designs.read_frame(frame.assign(time=-frame["time"])))


def test_audit_flags_visits_that_may_be_one_occasion():
    def format_audit_notes(*days):
        dates = pd.Timestamp("2026-01-01") + pd.to_timedelta(days, "D")
        frame = pd.DataFrame({"subject": "a", "time": dates, "rating": np.arange(len(days)) % 2})
        return " ".join(designs.read_frame(frame).audit().notes)

    assert "1 visit within 7 days of the subject's previous one, such as 'a' on '2026-01-03'" in format_audit_notes(
        0, 2, 90
    )
    assert "one round" not in format_audit_notes(0, 90, 180) + format_audit_notes(0, 1, 2, 3)


@pytest.mark.parametrize("change", ["none", "steps", "trend", "drift"])
def test_simulated_scores_are_indexed_by_subject_and_occasion(change):
    frame = designs.build_visit_table()
    score = cct.grm(change=change).simulate(designs.read_frame(frame), seed=0).parameters["score"]
    rated = score.notnull().all("construct").to_series()
    assert set(rated.index[rated]) == set(zip(frame["subject"], frame["occasion"], strict=True))
