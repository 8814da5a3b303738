"""Tables of exploratory and network fits. Fixed values replace the draws, so nothing is compiled."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy.stats import ortho_group

import ccttools as cct
from ccttools.components.truth.network import Network
from ccttools.plots.figure import BLUE, ORANGE
from ccttools.plots.network import plot_network
from ccttools.posterior.draws import Samples
from ccttools.posterior.predictive_graph import ConditionedGraph
from ccttools.tables.network import summarize_network
from ccttools.tables.structure import extract_structure
from tests.structures import (
    build_incomplete_design,
    build_ring_correlations,
    build_simple_loadings,
    build_simulated_fit,
)

LOADING, CORRELATION = build_simple_loadings(2, 3), np.array([[1, 0.7], [0.7, 1]])
ROTATED_VALUES = {
    "free_loading": np.ravel(LOADING @ np.linalg.cholesky(CORRELATION) @ ortho_group.rvs(2, random_state=0))
}
MODEL = cct.Model(cct.Factors(2), cct.FixedThresholds(), priors={"item_intercept": 0})


@pytest.fixture(scope="module")
def exploratory_fit():
    return build_simulated_fit(MODEL, build_incomplete_design(20, 6), ROTATED_VALUES)


@pytest.fixture(scope="module")
def network_fit():
    frame = (
        build_incomplete_design(20, 5, raters=2, per_subject=2).to_frame().replace({"item": {"q00": r"$\oops$ <b>"}})
    )
    ratings = cct.Ratings.from_long(frame, subject="subject", item="item", rater="rater")
    return build_simulated_fit(
        cct.Model(Network(), cct.FixedThresholds()), ratings, {"item_corr": build_ring_correlations(5)[1]}
    )


def test_the_structure_is_a_valid_factors_argument(exploratory_fit):
    assert extract_structure(exploratory_fit) == {"factor_1": ["q00", "q01", "q02"], "factor_2": ["q03", "q04", "q05"]}
    assert "loading" in cct.grm(extract_structure(exploratory_fit)).build(exploratory_fit.ratings).named_vars
    assert "because they load negatively: 'q02', 'q05'" in " ".join(exploratory_fit.notes)


def test_a_redundant_construct_is_noted_and_omitted():
    loading = np.c_[build_simple_loadings(2, 4), np.linspace(-0.2, 0.2, 8) ** 2]
    fit = build_simulated_fit(
        cct.grm(3, correlated=False), build_incomplete_design(20, 8), {"free_loading": loading.ravel()}
    )
    assert list(extract_structure(fit)) == ["factor_1", "factor_2"]
    assert "Under 3 items clearly belong to 'factor_3'" in " ".join(fit.notes)


def test_rotation_does_not_change_predictions(exploratory_fit):
    rows = exploratory_fit.ratings.to_frame()
    unrotated = build_simulated_fit(MODEL, exploratory_fit.ratings, ROTATED_VALUES, align=False)
    pd.testing.assert_frame_equal(exploratory_fit.predict(rows), unrotated.predict(rows))


def test_new_subjects_have_the_estimated_correlation(exploratory_fit):
    rows = exploratory_fit.ratings.rows(pd.DataFrame({"subject": 100 + np.arange(500), "item": "q00"}))
    conditioned = ConditionedGraph.from_rows(exploratory_fit, rows)
    drawn = conditioned.evaluate_outputs(
        [conditioned.graph.variables["score"].value], Samples.from_idata(exploratory_fit.idata, 20), 0
    )
    np.testing.assert_allclose(np.cov(np.concatenate([score for (score,) in drawn]).T), CORRELATION, atol=0.05)


def test_points_are_means_over_the_assigned_items(exploratory_fit):
    expected = exploratory_fit.consensus().pivot(index="subject", columns="item", values="mean")
    points = exploratory_fit.scores().query("construct == 'factor_2'")["points"]
    np.testing.assert_allclose(points, (expected["q03"] + expected["q04"] + 6 - expected["q05"]) / 3, atol=1e-5)


def test_a_saved_fit_keeps_the_structure(exploratory_fit, tmp_path):
    exploratory_fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cct.load(tmp_path / "fit.nc").scores(), exploratory_fit.scores())


def test_the_network_has_a_row_for_each_pair(network_fit):
    table, upper = summarize_network(network_fit, 0.9), np.triu_indices(5, 1)
    np.testing.assert_allclose(
        table[["mean", "correlation"]].T, [matrix[upper] for matrix in build_ring_correlations(5)], atol=1e-9
    )
    rated = network_fit.ratings.to_frame().groupby("item")["subject"].agg(set)
    assert table["n_subjects"].tolist() == [len(rated[row.item] & rated[row.other_item]) for row in table.itertuples()]


def test_the_network_is_drawn_with_literal_labels(network_fit):
    figure = plot_network(network_fit, 0.9)
    figure.savefig(io.BytesIO(), format="png")
    (axes,) = figure.axes
    assert {text.get_text() for text in axes.texts} == set(network_fit.ratings.labels["item"])
    colours = [to_hex(edge.get_edgecolor()) for edge in axes.patches if edge.get_linewidth() > 1]
    assert sorted(colours) == sorted([ORANGE] + [BLUE] * 4)


def test_a_table_of_another_model_family_is_rejected(exploratory_fit, network_fit):
    with pytest.raises(cct.ModelError, match="no network"):
        summarize_network(exploratory_fit, 0.9)
    with pytest.raises(cct.ModelError, match="no constructs"):
        extract_structure(network_fit)
