"""A facet besides subject, item, rater and occasion needs no code of its own."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest

import ccttools as cct
from ccttools.data.facet import Facet
from ccttools.design.crossings import select_facet_dims
from ccttools.design.design import Design
from ccttools.posterior.draws import Samples
from ccttools.posterior.extension import UNSEEN, extend_with_fitted_ratings
from ccttools.posterior.predictive_graph import AVERAGE, ConditionedGraph
from tests import designs
from tests.unsampled import build_prior_fit

TASKS = pd.Index(["essay", "letter", "report"])
pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


class TaskEffects(cct.RaterEffect):
    def build(self, graph):
        graph.terms.append(cct.Term("location", graph.varying("task_effect", "task", pt.constant(1.0)), "task"))
        return cct.Term("location", graph.varying("interaction", "rater:task", pt.constant(1.0)), "rater:task")


def make_ratings(has_population=True):
    """Rater r0 scores only essays. The others score letters of even subjects, and reports of odd ones."""
    ratings = designs.build_ratings().keep_columns([])
    codes = np.where(ratings.codes["rater"] == 0, 0, 1 + ratings.codes["subject"] % 2).astype(np.int32)
    task = Facet(TASKS, codes, ("prompt",), has_population=has_population)
    return replace(ratings, _facets={**ratings._facets, "task": task})


@pytest.fixture(scope="module")
def fit():
    model = cct.Model(cct.Factors(residual=False), cct.FixedThresholds(), [TaskEffects()])
    return build_prior_fit(model, make_ratings(), draws=4)


def test_a_further_facet_and_its_crossings_have_indices_and_counts():
    ratings = make_ratings()
    design, frame = Design.from_ratings(ratings), ratings.to_frame().rename(columns={"prompt": "task"})
    assert design.count_ratings(["task"]).tolist() == [36, 36, 36]
    assert design.count_ratings(["rater", "task"]).tolist() == [[36, 0, 0], [0, 18, 18], [0, 18, 18]]
    assert design.count_ratings(["rater:task"]).tolist() == [36, 18, 18, 18, 18]
    for dim in ("task", "rater:task", "form:task", "item:rater:task"):
        labels = design.build_label_table(dim).take(design.compute_index(dim))
        assert labels.to_numpy().tolist() == frame[labels.columns].to_numpy().tolist()
    assert not design.is_indexed("rater:topic")


def test_a_crossing_derives_its_population_and_its_facets_from_its_dims():
    design = Design.from_ratings(make_ratings(has_population=False))
    dims = ["subject", "item", "rater", "occasion", "task", "item:task", "rater:task", "visit_form:task"]
    assert [dim for dim in dims if design.has_population(dim)] == ["subject", "rater", "rater:task", "visit_form:task"]
    assert select_facet_dims(dims, "subject") == ["subject", "visit_form:task"]


@pytest.mark.parametrize("has_population", [True, False])
def test_the_stored_state_keeps_a_further_facet(has_population):
    ratings = make_ratings(has_population)
    settings, arrays = ratings.to_state()
    restored = cct.Ratings.from_state(json.loads(json.dumps(settings)), arrays)
    assert restored.to_frame().equals(ratings.to_frame())
    assert restored.facets["task"].has_population == has_population
    with pytest.raises(cct.DataError, match="task is out of range"):
        cct.Ratings.from_state(settings, arrays | {"task": arrays["task"] + 1})


def test_predictions_find_the_fitted_levels_of_a_further_facet(fit):
    table = pd.DataFrame({"subject": "s0", "item": "i0", "rater": "r0", "prompt": ["essay", "poem", "report"]})
    conditioned = ConditionedGraph.from_rows(fit, fit.ratings.rows(table))
    assert conditioned.find_fitted_indices("task").tolist() == [0, UNSEEN, 2]
    assert conditioned.find_fitted_indices("rater:task").tolist() == [0, UNSEEN, UNSEEN]
    effect = conditioned.graph.variables["task_effect"].value
    values = np.array(
        [x.copy() for (x,) in conditioned.evaluate_outputs([effect], Samples.from_idata(fit.idata, 4), 0)]
    )
    np.testing.assert_array_equal(values[:, [0, 2]], fit.idata["posterior"]["task_effect"][0, :, [0, 2]])
    with pytest.raises(cct.DataError, match="prompt"):
        fit.ratings.rows(table.drop(columns="prompt"))


def test_scores_refer_to_the_average_level_of_a_further_facet(fit):
    conditioned = ConditionedGraph.from_average_rater(fit, np.arange(2))
    assert [conditioned.find_fitted_indices(dim).tolist() for dim in ("task", "rater:task")] == [[AVERAGE]] * 2
    assert np.isfinite(fit.scores()["points"]).all()


def test_a_rating_at_another_level_is_no_duplicate_of_a_fitted_one(fit):
    new = fit.ratings.new_ratings(fit.ratings.to_frame().head(1).assign(prompt="poem"))
    design = extend_with_fitted_ratings(fit, new, np.array([0])).design
    assert len(design) == 1 + fit.design.count_ratings(["subject"])[0]
    assert design.get_levels("task")[design.unseen["task"]].tolist() == ["poem"]


def test_a_saved_fit_keeps_a_further_facet(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc", components=[TaskEffects])
    assert loaded.idata["constant_data"]["rater:task_task"].values.tolist() == ["essay", *["letter", "report"] * 2]
    assert loaded.predict(fit.ratings.to_frame()).equals(fit.predict(fit.ratings.to_frame()))
