"""What the built-in components declare about their variables."""

import numpy as np
import pymc as pm
import pytest

import ccttools as cct
from ccttools.api.anchoring import apply_anchors
from ccttools.components.factors.reparameterization import change_unit
from ccttools.graph.evaluation import build_uncompiled_function
from ccttools.graph.expressions import build_evaluator
from ccttools.graph.variable import Kind
from tests import designs
from tests.unsampled import build_prior_fit


@pytest.fixture(scope="module")
def graph():
    truth = cct.Factors(designs.TWO_CONSTRUCTS, "marker", effects="years")
    model = cct.Model(truth, cct.SharedThresholds(), [cct.Shift(), cct.Halo(by_construct=True)])
    return model.build_graph(model.build_design(designs.build_ratings(categories=14)))


def test_internal_variables_name_the_prior_that_governs_them(graph):
    expected = {
        "free_loading": "loading",
        "score_coefficient": "score_effect",
        "construct_corr_root": "construct_corr",
        "log_construct_halo": "construct_halo_spread",
        "threshold_gap_unit": "threshold_gap",
    }
    assert {name: graph.variables[name].prior for name in expected} == expected
    assert set(expected.values()) <= graph.priors.keys()


def test_a_declared_kind_replaces_that_of_the_naming_convention(graph):
    expected = {
        "shift_sd": Kind.SD,
        "construct_sd": Kind.OTHER,
        "halo_corr_root": Kind.CORRELATION_FACTOR,
        "loading": Kind.LOADINGS,
        "threshold": Kind.THRESHOLDS,
    }
    assert {name: graph.variables[name].kind for name in expected} == expected


@pytest.mark.parametrize(
    "options",
    [
        {"effects": "years", "spread": "group", "groups": "group"},
        {"change": "steps", "effects": "group"},
        {"change": "trend"},
        {"change": "drift"},
    ],
    ids=["one occasion", "steps", "trend", "drift"],
)
def test_the_declared_rescaling_keeps_the_variables_consistent_after_a_sign_flip(options):
    """Deterministic variables must follow from the flipped free ones, whose prior density must not change."""
    table = designs.build_visit_table(subjects=6, items=6) if "change" in options else designs.build_table()
    model = cct.Model(cct.Factors(designs.TWO_CONSTRUCTS, residual=False, **options), cct.FixedThresholds())
    graph = model.build_graph(model.build_design(designs.read_frame(table)))
    tensors, free = [variable.value for variable in graph.variables.values()], graph.model.free_RVs
    values = build_uncompiled_function([], tensors, seed=0)()
    draws = {name: np.array(value)[None, None] for name, value in zip(graph.variables, values, strict=True)}
    log_prior = sum(pm.logp(rv, rv, warn_rvs=False).sum() for rv in free if rv.name != "free_loading")
    evaluate = build_evaluator(graph, [log_prior, graph.terms.truth.value, *tensors], [rv.name for rv in free])
    before = evaluate({name: value[0, 0] for name, value in draws.items()})
    change_unit(draws, np.array([[[1.0, -1.0]]]), model.truth.resolve_loadings(graph.design))
    after = evaluate({name: value[0, 0] for name, value in draws.items()})
    expected = [*before[:2], *(value[0, 0] for value in draws.values())]
    for name, actual, value in zip(["log prior", "truth", *draws], after, expected, strict=True):
        np.testing.assert_allclose(actual, value, atol=1e-9, err_msg=name)


class Practice(cct.Component):
    """An effect per item that belongs to one cohort."""

    def build(self, graph):
        with graph.declare_cohort_variables():
            gain = graph.draw("gain", pm.Normal, "item")
        graph.declare_effect("gain", on="practice")
        return cct.Term("location", gain + graph.draw("wording", pm.Normal, "item"), "item")


def test_a_user_component_declares_its_cohort_variables_and_effects():
    model, ratings = cct.Model(cct.Factors(), cct.FixedThresholds(), terms=[Practice()]), designs.build_ratings(items=3)
    fit = build_prior_fit(model, ratings, draws=20)
    effects = fit.effects()
    assert effects[["on", "term"]].values.tolist() == [["practice", f"i{k}"] for k in range(3)]
    np.testing.assert_allclose(effects["mean"], fit.idata["posterior"]["gain"].mean(["chain", "draw"]))
    anchored = apply_anchors(model, ratings, fit).terms[-1].entries
    assert "wording" in anchored and "gain" not in anchored
