from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.special import expit

import ccttools as cct
from ccttools.data.short_labels import shorten_label
from ccttools.inference.convergence import Convergence
from ccttools.plots.responses import DRAWS, ResponseFunctions
from ccttools.posterior.draws import Samples
from ccttools.posterior.predictive_graph import AVERAGE
from tests.plots.edge_cases import HIDDEN_FROM_LEGENDS, MATH, get_edge_case_fit

PLOTS = {
    "scores": lambda plot: plot.scores(cutoff=1.5),
    "compare": lambda plot: plot.compare(MATH, HIDDEN_FROM_LEGENDS),
    "profile": lambda plot: plot.profile(MATH),
    "draw_ranking": lambda plot: plot.draw_ranking("offence"),
    "draw_wright_map": lambda plot: plot.draw_wright_map(MATH, cutoffs=0),
    "consensus": lambda plot: plot.consensus(),
    "raters": lambda plot: plot.raters(),
    "categories": lambda plot: plot.categories(item=MATH, rater=MATH),
    "thresholds": lambda plot: plot.thresholds("rater"),
    "loadings": lambda plot: plot.loadings(),
    "effects": lambda plot: plot.effects(),
    "who_rated_whom": lambda plot: plot.who_rated_whom(),
    "loss": lambda plot: plot.loss(),
}


def get_visible_texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


def get_row_labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def find_line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


@pytest.fixture(scope="module")
def large_fit():
    ratings = cct.example_ward(patients=210, items=9, raters=200, raters_per_patient=3).ratings
    model = cct.extended_ltrm("construct", "offence", "role")
    return model.fit(ratings, method="advi", draws=50, seed=1, progress=False)


def test_every_plot_is_covered():
    tested_elsewhere = {"network", "trajectories", "cultures", "confusion"}
    listed = repr(get_edge_case_fit().plot).removeprefix("<Plots: ").removesuffix(">").split(", ")
    assert set(listed) == set(PLOTS) | tested_elsewhere


@pytest.mark.filterwarnings("error::UserWarning:matplotlib")
@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_is_untracked_and_has_literal_labels_and_the_caveat(name):
    before = plt.get_fignums()
    figure = PLOTS[name](get_edge_case_fit().plot)
    assert isinstance(figure, Figure)
    assert plt.get_fignums() == before
    # As mathtext, the label could not be drawn.
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert name in ("consensus", "loss") or any(MATH in text for text in get_visible_texts(figure))
    assert f"Caution: {get_edge_case_fit().record.caveat}" in get_visible_texts(figure)


def test_only_an_unconverged_fit_shows_the_caveat(example_fit):
    def find_cautions(convergence):
        fit = replace(example_fit, record=replace(example_fit.record, convergence=convergence))
        return [text for text in get_visible_texts(fit.plot.who_rated_whom()) if text.startswith("Caution")]

    assert find_cautions(Convergence(0, 1.0, "score", 900, "score")) == []
    assert find_cautions(Convergence(3, 1.0, "score", 900, "score")) == ["Caution: not converged"]


def test_scores_are_those_of_the_table_in_rank_order(example_fit):
    chosen = ["p0003", "p0010", "p0020"]
    (axes,) = example_fit.plot.scores("c1", subjects=chosen).axes
    table = (
        example_fit.scores().query("construct == 'c1' and subject in @chosen").sort_values("points", ascending=False)
    )
    assert get_row_labels(axes) == table["subject"].tolist()
    np.testing.assert_allclose(find_line(axes, "Estimate").get_xdata(), table["points"])
    np.testing.assert_allclose(find_line(axes, "Raw mean").get_xdata(), table["raw_mean"])


def test_a_comparison_names_both_and_shows_the_chosen_construct():
    fit = get_edge_case_fit()
    figure = fit.plot.compare(MATH, HIDDEN_FROM_LEGENDS, "c2")
    assert [text.get_text() for text in figure.legends[0].texts] == [MATH, HIDDEN_FROM_LEGENDS]
    row = fit.compare(MATH, HIDDEN_FROM_LEGENDS).set_index("construct").loc["c2"]
    x = figure.axes[1].collections[0].get_paths()[0].vertices
    assert np.average(x[:, 0], weights=x[:, 1]) == pytest.approx(row["points"], abs=0.05)


def test_category_curves_follow_the_equation(example_fit):
    samples, raters, item = Samples.from_idata(example_fit.idata, DRAWS), np.array([6, 2]), 4
    construct = np.abs(samples["loading"][0, item]).argmax()
    shift = samples["construct_shift"][:, raters, construct] + samples["item_bias"][:, raters, item]
    cuts = samples["rater_scale"][:, raters, None] * samples["threshold"][:, None, item] + shift[..., None]
    below = expit((cuts - 0.7) * samples["rater_competence"][:, raters, None]).mean(0)
    responses = ResponseFunctions(example_fit, raters, np.array([item]))
    np.testing.assert_allclose(np.array(list(responses.iterate_thresholds()))[:, :, 0], cuts, atol=1e-4)
    np.testing.assert_allclose(
        responses.compute_probabilities(np.array([0.7]))[0, :, 0].cumsum(1)[:, :-1], below, atol=1e-5
    )


def test_the_papers_average_rater_uses_all_categories_alike_at_their_mean_shift(paper_fit):
    centre = float(paper_fit.idata["posterior"]["rater_shift"].mean())
    probabilities = ResponseFunctions(paper_fit, np.array([AVERAGE]), np.array([0])).compute_probabilities(
        np.array([centre])
    )
    np.testing.assert_allclose(probabilities, 0.2, atol=0.03)


def test_a_reversed_item_keeps_the_original_coding(example_data, example_fit):
    reverse_coded = cct.Ratings.from_long(
        example_data[0], subject="patient", item="item", rater="rater", reverse=["i00"]
    )
    figure = replace(example_fit, ratings=reverse_coded).plot.categories(item="i00")
    assert [text.get_text() for text in figure.legends[1].texts] == list("54321")


@pytest.mark.parametrize("name", ["scores", "raters", "thresholds", "who_rated_whom"])
def test_large_designs_keep_a_small_figure_and_few_labels(large_fit, name):
    figure = PLOTS[name](large_fit.plot)
    assert figure.get_figheight() < 7
    assert len(list(filter(None, get_visible_texts(figure)))) < 70
    assert max(len(line.get_xdata()) for line in figure.axes[0].lines) >= 200


def test_names_of_raters_do_not_overlap(large_fit):
    figure = large_fit.plot.raters()
    figure.draw_without_rendering()
    boxes = [name.get_window_extent() for name in figure.axes[0].texts]
    assert len(boxes) >= 5
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_long_labels_are_truncated_in_the_middle():
    assert shorten_label("a" * 50 + "\n1") == "a" * 16 + "…" + "a" * 13 + " 1"


def drop_variables(fit, *names):
    posterior = fit.idata["posterior"].to_dataset().drop_vars(names)
    return replace(fit, idata=xr.DataTree.from_dict({**fit.idata.to_dict(), "/posterior": posterior}))


def test_raters_without_competence_are_ranked_by_points():
    fit = drop_variables(get_edge_case_fit(), "rater_competence")
    ranked = fit.raters().query("parameter == 'rater_shift'").sort_values("points", ascending=False)
    assert get_row_labels(fit.plot.raters().axes[0]) == ranked["rater"].tolist()


@pytest.mark.parametrize(
    ("absent", "name", "reason"),
    [
        (["score"], "scores", "no scores"),
        (["loading"], "loadings", "no loadings"),
        (["rater_shift"], "raters", "no rater shift"),
        (["score_effect", "rater_shift_effect"], "effects", "no effects"),
    ],
)
def test_an_inapplicable_plot_raises_with_the_reason(absent, name, reason):
    with pytest.raises(cct.ModelError, match=reason):
        PLOTS[name](drop_variables(get_edge_case_fit(), *absent).plot)


def test_invalid_arguments_are_rejected(example_fit):
    with pytest.raises(cct.ModelError, match="advi"):
        example_fit.plot.loss()
    with pytest.raises(cct.DataError, match="c11"):
        example_fit.plot.scores("c11")
    with pytest.raises(cct.ModelError, match="two different"):
        example_fit.plot.compare("p0001", "p0001")
    with pytest.raises(cct.ModelError, match=r"plot\.categories"):
        example_fit.plot.thresholds(item="i00")
