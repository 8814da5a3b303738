"""The structures that combinations of features add, against densities written with NumPy and SciPy."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

import ccttools as cct
from ccttools.components.alignment import align_draws
from ccttools.graph.evaluation import build_uncompiled_function
from ccttools.graph.expressions import build_evaluator
from ccttools.posterior import rescoring
from ccttools.tables.new_scores import build_scoring_design
from tests import designs
from tests.unsampled import build_prior_fit

VISITS = designs.build_visit_table(subjects=6, items=6, raters=4)


def draw_from_priors(model, ratings):
    """Return the graph, and a value for each of its variables."""
    graph = model.build_graph(model.build_design(ratings))
    drawn = build_uncompiled_function([], [variable.value for variable in graph.variables.values()], seed=3)()
    return graph, {name: np.array(value) for name, value in zip(graph.variables, drawn, strict=True)}


def evaluate_log_likelihood(graph, values):
    return build_evaluator(graph, [graph.likelihoods["rating"].build_total()], values)(values)[0]


def evaluate_log_prior(graph, values, *names):
    rvs = [graph.variables[name].value for name in names]
    return sum(build_evaluator(graph, [pm.logp(rv, rv, warn_rvs=False).sum() for rv in rvs], values)(values))


def get_codes(ratings):
    """Return each rating's subject, occasion, visit, item, rater and category."""
    codes = ratings.codes
    visit = codes.groupby(["subject", "occasion"]).ngroup()
    columns = codes["subject"], codes["occasion"], visit, codes["item"], codes["rater"], codes["category"]
    return (column.to_numpy(int) for column in columns)


def compute_ordinal_log_probability(location, thresholds, category):
    cuts = np.r_[-np.inf, thresholds, np.inf]
    lower, upper = cuts[category] - location, cuts[category + 1] - location
    return log_expit(upper) + log_expit(-lower) + np.log(-np.expm1(lower - upper))


def sum_out_cultures(log_probability, rater, log_prior):
    """`log_probability` is by culture and rating."""
    return logsumexp(np.array([np.bincount(rater, row) for row in log_probability]).T + log_prior, axis=1).sum()


def compute_culture_locations(values, score, subject, item):
    """Return the truth by culture and rating of a model without a residual. `score` is by rating."""
    factor = values["construct_sd"][:, None] * values["construct_corr_root"]
    return np.array(
        [
            values["item_intercept"][item]
            + values["culture_profile"][item, k]
            + ((score + values["culture_score"][subject, :, k] @ factor.T) * values["loading"][item]).sum(1)
            for k in range(values["culture_share"].size)
        ]
    )


def test_cultures_deviate_from_the_constructs():
    ratings = designs.read_frame(VISITS)
    truth = cct.Factors(designs.TWO_CONSTRUCTS, "marker", residual=False, cultures=2)
    graph, values = draw_from_priors(cct.Model(truth, cct.SharedThresholds(), [cct.Shift()]), ratings)
    subject, _, visit, item, rater, category = get_codes(ratings)
    location = compute_culture_locations(values, values["visit_score"][visit], subject, item)
    by_culture = compute_ordinal_log_probability(location - values["rater_shift"][rater], values["threshold"], category)
    expected = sum_out_cultures(by_culture, rater, np.log(values["culture_share"]))
    assert evaluate_log_likelihood(graph, values) == pytest.approx(expected)
    for name in ("culture_profile", "culture_score"):  # with two cultures, one orthonormal contrast is free
        np.testing.assert_allclose(values[name].sum(-1), 0, atol=1e-12)
        expected = stats.norm.logpdf(np.diff(values[name]) / np.sqrt(2), scale=values[f"{name}_sd"]).sum()
        assert evaluate_log_prior(graph, values, name) == pytest.approx(expected)


@pytest.fixture(scope="module")
def cultural_fit():
    truth = cct.Factors(designs.TWO_CONSTRUCTS, "marker", residual=False, cultures=2, priors={"loading": 1})
    return build_prior_fit(cct.Model(truth, cct.SharedThresholds()), designs.build_ratings(raters=4), draws=5)


def get_draw(fit, index):
    return {name: variable.values[0, index] for name, variable in fit.idata["posterior"].data_vars.items()}


def test_tables_give_each_culture_and_their_mean(cultural_fit):
    subject, item = np.indices((6, 6)).reshape(2, -1)
    draws = [get_draw(cultural_fit, index) for index in range(5)]
    truths = np.array([compute_culture_locations(x, x["score"][subject], subject, item) for x in draws])
    thresholds = np.array([values["threshold"] for values in draws])

    def compute_points(truth):
        return 1 + expit(truth[..., None] - thresholds[:, None]).sum(-1).mean(0).reshape(-1, 3).mean(1)

    np.testing.assert_allclose(cultural_fit.consensus()["truth"], truths.mean(0).ravel(), atol=1e-4)
    np.testing.assert_allclose(cultural_fit.scores()["points"], compute_points(truths.mean(1)), atol=1e-4)
    tables = [cultural_fit.scores(culture=k) for k in (1, 2)]
    for k, table in enumerate(tables):
        np.testing.assert_allclose(table["points"], compute_points(truths[:, k]), atol=1e-4)
    loaded_difference = np.diff(truths - np.array([x["culture_profile"][item].T for x in draws]), axis=1)
    np.testing.assert_allclose(tables[1]["mean"] - tables[0]["mean"], loaded_difference.mean(0)[0, ::3], atol=1e-4)
    assert (tables[0]["n_raters"] + tables[1]["n_raters"] == 4).all()
    for options, message in [({"culture": 3}, "one of 1, 2"), ({"culture": 1, "covariates": False}, "mean over")]:
        with pytest.raises(cct.ModelError, match=message):
            cultural_fit.scores(**options)


def test_new_ratings_are_scored_with_the_fitted_raters_memberships(cultural_fit):
    frame = designs.build_table(raters=2).query("subject == 's2'").replace({"s2": "new", "r0": "locum"})
    scoring = build_scoring_design(cultural_fit, cultural_fit.ratings.new_ratings(frame))
    graph = rescoring.condition_on_ratings(cultural_fit, scoring.design, scoring.positions).graph
    values = {"membership": np.array([[0.9, 0.1], [0.9, 0.1]]), "culture_share": np.array([0.3, 0.7])}
    (log_prior,) = build_evaluator(graph, [graph.latent.log_prior], values)(values)
    by_rater = pd.DataFrame(np.exp(log_prior), columns=graph.design.get_levels("rater"))
    np.testing.assert_allclose(by_rater[["r1", "locum"]].T, [[0.9, 0.1], [0.3, 0.7]])


def test_cultures_have_a_truth_per_visit():
    ratings = designs.read_frame(VISITS)
    graph, values = draw_from_priors(cct.Model(cct.Independent(2), cct.SharedThresholds()), ratings)
    _, _, visit, item, rater, category = get_codes(ratings)
    by_culture = compute_ordinal_log_probability(values["truth"][visit, item].T, values["threshold"], category)
    expected = sum_out_cultures(by_culture, rater, np.log(values["culture_share"]))
    assert evaluate_log_likelihood(graph, values) == pytest.approx(expected)


@pytest.mark.parametrize("fraction", [1, 0.15], ids=["grid", "sparse"])
def test_each_visit_has_its_own_true_class(fraction):
    frame = VISITS.sample(frac=fraction, random_state=0)
    ratings, known = designs.read_frame(frame), frame.iloc[0]
    model = cct.dawid_skene(known={(known["subject"], known["occasion"], known["item"]): 2}, pooled=False)
    graph, values = draw_from_priors(model, ratings)
    _, _, _, item, rater, category = get_codes(ratings)
    expected = 0
    for key, rows in ratings.to_frame().groupby(["subject", "occasion", "item"]).indices.items():
        joint = values["prevalence"][item[rows[0]]] * values["confusion"][rater[rows], :, category[rows]].prod(0)
        expected += np.log(joint[1] if key == tuple(known[["subject", "occasion", "item"]]) else joint.sum())
    assert evaluate_log_likelihood(graph, values) == pytest.approx(expected)


def test_a_known_rating_belongs_to_one_visit():
    ratings = designs.read_frame(VISITS)
    known = pd.DataFrame({"i4": [3]}, pd.MultiIndex.from_tuples([("s2", 3)]))
    model = cct.Model(cct.Factors(), cct.SharedThresholds(), terms=[cct.KnownRatings(known)])
    graph, values = draw_from_priors(model, ratings)
    visit = VISITS[["subject", "occasion"]].drop_duplicates().sort_values(["subject", "occasion"]).values.tolist()
    precision, location = values["known_precision"], values["truth"][visit.index(["s2", 3]), 4] - values["known_shift"]
    expected = compute_ordinal_log_probability(location * precision, values["threshold"] * precision, np.array(2))
    (actual,) = build_evaluator(graph, [graph.likelihoods["known_rating"].build_total()], values)(values)
    assert actual == pytest.approx(expected)


def test_a_network_over_time_divides_one_covariance():
    ratings = designs.read_frame(VISITS)
    graph, values = draw_from_priors(cct.Model(cct.Network(), cct.SharedThresholds()), ratings)
    subject, occasion, visit, *_ = get_codes(ratings)
    first_rows = np.unique(visit, return_index=True)[1]
    covariance, share = values["item_corr"] * np.outer(*[values["truth_sd"]] * 2), values["truth_lasting_share"]
    mean = values["lasting_truth"][subject[first_rows]] + values["occasion_mean"][occasion[first_rows]]
    expected = (
        stats.multivariate_normal.logpdf(values["lasting_truth"], values["item_intercept"], share * covariance).sum()
        + stats.multivariate_normal.logpdf(values["truth"] - mean, cov=(1 - share) * covariance).sum()
        + stats.norm.logpdf(values["occasion_mean"], scale=values["occasion_mean_sd"]).sum()
    )
    assert evaluate_log_prior(graph, values, "lasting_truth", "truth", "occasion_mean") == pytest.approx(expected)


def test_groups_and_testlets_apply_to_each_visit():
    frame = designs.build_visit_table(2, subjects=90, items=4, raters=2)
    ratings = designs.read_frame(frame)
    truth = cct.Factors(change="none", groups="group", testlets=[["i0", "i1"]])
    graph, values = draw_from_priors(cct.Model(truth, cct.SharedThresholds()), ratings)
    subject_group = frame.groupby("subject")["group"].first()[ratings.labels["subject"]]
    group = subject_group.map({"x": 0, "y": 1, "z": 2}).to_numpy()
    subject, _, visit, *_ = get_codes(ratings)
    subject = subject[np.unique(visit, return_index=True)[1]]

    score = values["score_level"][subject] + values["group_level_1"].T[group[subject]]
    np.testing.assert_allclose(values["visit_score"], score)
    mean = values["item_intercept"] + score @ values["loading"].T + values["group_profile_1"].T[group[subject]]
    mean += values["lasting_residual"][subject] + values["testlet_residual"] * [1, 1, 0, 0]
    sd, share = values["truth_sd"] * np.exp(values["group_spread_1"].T[group]), values["truth_lasting_share"]
    expected = stats.norm.logpdf(values["lasting_residual"], scale=sd * np.sqrt(share)).sum()
    expected += stats.norm.logpdf(values["truth"], mean, sd[subject] * np.sqrt(1 - share)).sum()
    assert evaluate_log_prior(graph, values, "lasting_residual", "truth") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "correlated"), [(None, True), ("steps", True), ("steps", False), ("trend", True), ("drift", True)]
)
def test_rotation_leaves_the_model_of_groups_cultures_and_change_invariant(change, correlated):
    """The rotated free variables give the rotated scores and the same truths, and have the same prior density."""
    ratings = designs.read_frame(VISITS) if change else designs.build_ratings(raters=4)
    truth = cct.Factors(2, effects="years", correlated=correlated, change=change, groups="group", cultures=2)
    model = cct.Model(truth, cct.SharedThresholds())
    graph, values = draw_from_priors(model, ratings)
    draws = {name: value[None, None].copy() for name, value in values.items()}
    align_draws(model, graph.design, draws)
    rotated = {name: value[0, 0] for name, value in draws.items()}
    assert not np.allclose(rotated["loading"], values["loading"], atol=0.01)

    free = [rv.name for rv in graph.model.free_RVs]
    derived = [name for name in ("visit_score", "culture_score_offset") if name in graph.variables]
    outputs = [graph.likelihoods["rating"].build_total(), *(graph.variables[name].value for name in derived)]
    log_likelihood, *recomputed = build_evaluator(graph, outputs, [*free, "construct_corr_root"])(rotated)
    assert log_likelihood == pytest.approx(evaluate_log_likelihood(graph, values))
    for name, value in zip(derived, recomputed, strict=True):
        np.testing.assert_allclose(value, rotated[name], atol=1e-9)
    # An oblique rotation changes the volume of the variables that have the scores' unit or its inverse.
    names = [name for name in free if name not in ("score", "score_coefficient", "free_loading")]
    assert evaluate_log_prior(graph, rotated, *names) == pytest.approx(evaluate_log_prior(graph, values, *names))
    if change is None:
        centre = build_evaluator(graph, [graph.offers["score_prior"][0]], values)
        truth_mean, rotated_mean = (centre(x)[0] @ x["loading"].T for x in (values, rotated))
        np.testing.assert_allclose(rotated_mean, truth_mean, atol=1e-9)
