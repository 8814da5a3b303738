"""Groups of subjects, against closed forms. Nothing here is compiled."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.components.factors.reparameterization import change_unit
from ccttools.posterior.draws import Samples
from ccttools.posterior.predictive_graph import ConditionedGraph
from tests import designs
from tests.structures import build_simulated_fit

MODEL = cct.Model(cct.Factors(designs.TWO_CONSTRUCTS, groups="group"), cct.SharedThresholds())
LOADING = np.kron(np.diag([1.0, -1.5]), np.ones((3, 1)))
FIXED_PARAMETERS = {
    "free_loading": LOADING.sum(1),
    "item_intercept": np.zeros(6),
    "truth_sd": np.array(0.5),
    "group_level_1_sd": np.array(2.0),
    "group_profile_1_sd": np.array(0.8),
    "group_spread_1_sd": np.array(0.4),
}


@pytest.fixture(scope="module")
def fit():
    return build_simulated_fit(
        MODEL, designs.build_ratings(subjects=300, raters=2), FIXED_PARAMETERS, n=200, align=False
    )


def test_scores_and_truths_are_distributed_around_their_group_means(fit):
    """Flipping the second construct's sign must also flip its group levels."""
    draws = fit.idata["posterior"].to_dataset().copy(deep=True)
    signs = np.broadcast_to([1.0, -1.0], (1, 200, 2))
    change_unit({name: draws[name].values for name in draws}, signs, MODEL.truth.resolve_loadings(fit.design))
    draws, group = draws.isel(chain=0), [int(label[1:]) % 3 for label in draws["subject"].values]
    assert (draws["loading"] >= 0).all()
    level = draws["construct_corr_root"].values @ draws["group_level_1"].values
    assert (draws["score"].values - level.mT[:, group]).std() == pytest.approx(1, abs=0.02)
    residual = draws["truth"].values - draws["score"].values @ draws["loading"].values.mT
    residual -= draws["group_profile_1"].values.mT[:, group]
    assert (residual / np.exp(draws["group_spread_1"].values.mT[:, group])).std() == pytest.approx(0.5, abs=0.01)


def test_a_new_group_is_drawn_around_the_fitted_ones_and_a_fitted_one_keeps_its_draws(fit):
    rows = pd.DataFrame({"subject": np.arange(51) + 1000, "item": "i0", "rater": "r0"})
    rows["group"] = [*(f"new {k}" for k in range(50)), "y"]
    conditioned, samples = ConditionedGraph.from_rows(fit, fit.ratings.rows(rows)), Samples.from_idata(fit.idata, 200)
    drawn = conditioned.evaluate_outputs([conditioned.graph.variables["group_level_1"].value], samples, 0)
    levels = np.array([level for (level,) in drawn])
    assert levels[..., :-1].std() == pytest.approx(2 * np.sqrt(1 + 1 / 3), rel=0.03)
    np.testing.assert_allclose(levels[..., -1], samples["group_level_1"][..., 1])


def test_scores_without_covariates_are_not_shrunk_toward_their_group():
    """These draws are from the prior, so without their groups all subjects are alike."""
    levels = np.array([[0.6, 0, -0.6]])
    model = MODEL.replace(truth=cct.Factors(groups="group"))
    fit = build_simulated_fit(
        model,
        designs.build_ratings(subjects=30),
        {"free_loading": np.ones(6), "group_level_1": levels},
        n=600,
        align=False,
    )
    pooled, unpooled = (fit.scores(covariates=flag) for flag in (True, False))
    group = pooled["subject"].str[1:].astype(int) % 3
    np.testing.assert_allclose(pooled["mean"].groupby(group).mean(), levels[0], atol=0.05)
    np.testing.assert_allclose(unpooled["mean"].groupby(group).mean(), 0, atol=0.12)


def test_profiles_are_listed_with_the_items(fit):
    table = fit.items().query("item == 'i0' and parameter.str.startswith('group_profile')")
    assert list(table["parameter"]) == [f"group_profile_1[{group}]" for group in "xyz"]


@pytest.mark.parametrize(
    ("items", "factors", "profiles"), [(1, None, False), (2, {"a": ["i0"], "b": ["i1"]}, False), (2, None, True)]
)
def test_profile_requires_two_items_per_construct(items, factors, profiles):
    ratings = designs.build_ratings(subjects=30, items=items)
    model = cct.default_model(ratings, factors, groups="group")
    variables = model.build_graph(model.build_design(ratings)).variables
    assert "group_level_1" in variables
    assert ("group_profile_1" in variables) == ("item profiles" in model.notes[0]) == profiles


@pytest.mark.parametrize(
    ("ratings", "options", "message"),
    [
        (designs.build_ratings(), {"groups": "years"}, "two subjects or more"),
        (designs.build_ratings(subjects=1), {"groups": "group"}, "several subjects"),
    ],
)
def test_invalid_groups_are_rejected(ratings, options, message):
    with pytest.raises(cct.ModelError, match=message):
        cct.default_model(ratings, **options)


def simulate_summary_ratings(document_sd, system_sd, crossed=True):
    rng = np.random.default_rng(0)
    document, system, item, rater = np.indices((20, 6, 3, 2)).reshape(4, -1)
    level = rng.normal(0, document_sd, 20)[document] + np.linspace(-1.5, 1.5, 6)[system] * system_sd
    latent = level + rng.normal(size=120)[6 * document + system] + rng.logistic(size=item.size)
    system = system if crossed else system + 6 * (document % 5)
    frame = {
        "document": document,
        "system": system,
        "item": item,
        "rater": rater,
        "rating": np.digitize(latent, [-1, 1]),
    }
    return cct.Ratings.from_long(pd.DataFrame(frame), subject=["document", "system"], item="item", rater="rater")


@pytest.mark.parametrize(
    ("ratings", "options", "groups"),
    [
        (simulate_summary_ratings(1.5, 1.5), {}, ("document", "system")),
        (simulate_summary_ratings(1.5, 1.5), {"groups": ()}, ()),
        (simulate_summary_ratings(1.5, 1.5), {"groups": "system"}, ("system",)),
        (simulate_summary_ratings(1.5, 1.5), {"subject_effects": "C(system)"}, ("document",)),
        (simulate_summary_ratings(1.5, 1.5, crossed=False), {}, ()),
        (simulate_summary_ratings(0, 1.5), {}, ()),  # like a patient number within a ward: no shrinkage toward the ward
        (designs.build_ratings(subjects=60), {}, ()),
    ],
)
def test_the_default_model_pools_only_the_crossed_factors_of_an_experiment(ratings, options, groups):
    model = cct.default_model(ratings, **options)
    assert model.truth.groups == groups
    assert any("groups=() turns" in note for note in model.notes) == (bool(groups) and "groups" not in options)
