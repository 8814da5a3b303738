"""Tables of fits with benchmarks or anchors, whose draws are set by hand. Nothing is compiled."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor
import pytest
import xarray as xr

import ccttools as cct
from ccttools.api.anchoring import apply_anchors
from ccttools.plots.measures import Measures
from ccttools.report.wording import ANCHORED_SHIFT_NOTE
from tests import designs
from tests.unsampled import build_prior_fit

TABLE = designs.build_table(subjects=9, items=3)
KNOWN = cct.KnownRatings(TABLE.pivot_table("rating", "subject", "item", "min"))
MODEL = cct.Model(cct.Factors(residual=False), cct.SharedThresholds(), [cct.Shift()])


@pytest.fixture(autouse=True)
def no_c_compiler():
    with pytensor.config.change_flags(cxx=""):
        yield


def read_table(table=TABLE):
    return designs.read_frame(table, scale=range(1, 5))


def replace_draws(fit, **values):
    groups = {name: group.to_dataset() for name, group in fit.idata.children.items()}
    posterior = groups["posterior"]
    replaced = {name: xr.zeros_like(posterior[name]) + np.asarray(value) for name, value in values.items()}
    return replace(fit, idata=xr.DataTree.from_dict(groups | {"posterior": posterior.assign(replaced)}), cache={})


@pytest.fixture(scope="module")
def benchmarked():
    return build_prior_fit(MODEL.replace(terms=KNOWN), read_table(), 20)


def test_an_anchored_fit_keeps_the_standard_but_not_the_benchmarks(benchmarked):
    earlier = replace_draws(benchmarked, known_shift=0.7)
    model = apply_anchors(earlier.model, read_table(), earlier)
    assert not model.terms[0].known
    np.testing.assert_allclose(build_prior_fit(model, read_table(), 5).idata["posterior"]["known_shift"], 0.7, 1e-5)


def test_fair_averages_do_not_depend_on_the_standard(benchmarked):
    first, second = (replace_draws(benchmarked, known_shift=x).summarize_raters()["fair_average"] for x in (0, 1.5))
    np.testing.assert_allclose(first, second, atol=0.01)


def test_the_wright_map_follows_the_standard():
    fit = build_prior_fit(cct.make_rasch_model().replace(terms=KNOWN), read_table(), 1)
    fit = replace_draws(fit, known_shift=1.5)
    measures = Measures.from_fit(fit, 0)
    mapped = np.interp(measures.subjects, measures.grid, measures.points)
    np.testing.assert_allclose(mapped, fit.scores()["points"], atol=0.01)


def test_a_new_subject_with_the_label_of_a_benchmark_has_no_known_rating(benchmarked):
    design = replace(benchmarked.design, unseen={"subject": np.arange(9) > 0})
    assert design.compute_index("subject")[KNOWN.match_ratings(design)[0]].tolist() == [0, 0, 0]


def test_a_new_panel_is_measured_from_the_earlier_one(tmp_path):
    earlier = replace_draws(build_prior_fit(MODEL, read_table(), 20), score=0.8)
    later = read_table(TABLE.assign(rater="new " + TABLE["rater"]))
    fit = replace_draws(build_prior_fit(apply_anchors(MODEL, later, earlier), later, 20), rater_shift=1.5)
    np.testing.assert_allclose(fit.summarize_facet("rater")["mean"], 1.5, atol=1e-5)
    np.testing.assert_allclose(fit.summarize_facet("rater")["points"], fit.summarize_raters()["points"], atol=1e-3)
    assert "earlier cohort's mean score: 0.80" in " ".join(fit.model.terms[-1].remarks({}, fit.design))
    fit.report(tmp_path / "page.html", rater="new r0")
    assert ANCHORED_SHIFT_NOTE[:40] in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_equal_fixed_shifts_with_numeric_labels_from_a_text_file():
    ratings = read_table(TABLE.assign(rater=TABLE["rater"].str[1:].astype(int) + 1))
    items = build_prior_fit(MODEL, ratings, 1).items().query("parameter in ['loading', 'item_intercept']")
    raters = pd.DataFrame({"parameter": "rater_shift", "rater": ["1.0", "2.0", "3.0"], "mean": 0.0})
    fit = build_prior_fit(apply_anchors(MODEL, ratings, pd.concat([items, raters])), ratings, 5)
    np.testing.assert_allclose(fit.raters()[["mean", "points"]], 0, atol=1e-6)
