"""Every family gives the tables, checks, simulations, report and file of any other fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.checks.agreement import RaterPairs
from ccttools.checks.arviz_groups import GROUPS
from tests import designs
from tests.unsampled import build_prior_fit

PANEL = {"subjects": 1, "items": 12, "raters": 6}


def build_nominal_ratings(**sizes):
    frame = designs.build_table(categories=3, noise=1.5, **sizes)
    return designs.read_frame(
        frame.assign(rating=np.array(["cat", "dog", "<b>"])[frame["rating"] - 1]), scale="nominal"
    )


CASES = {
    "gcm": (lambda: designs.build_ratings([2, 3] * 6, noise=1.5, **PANEL), cct.gcm(known={"i1": 3})),
    "gcm cultures": (lambda: build_nominal_ratings(**PANEL), cct.gcm(2)),
    "dawid-skene": (lambda: build_nominal_ratings(subjects=12, items=1, raters=5), cct.dawid_skene()),
    "ltrm cultures": (lambda: designs.build_ratings(subjects=2, raters=6), cct.ltrm(cultures=2)),
    "slider cultures": (lambda: designs.build_continuous_ratings(bounds=(-1, 6), **PANEL), cct.crm(2)),
    "continuous constructs": (lambda: designs.build_continuous_ratings(subjects=12), None),
}


@pytest.fixture(scope="module", params=CASES)
def fit(request):
    build_ratings, model = CASES[request.param]
    ratings = build_ratings()
    return build_prior_fit(model or cct.default_model(ratings, designs.TWO_CONSTRUCTS), ratings, draws=40)


def test_a_loaded_fit_gives_the_same_tables(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    for name in ("consensus", "cultures", "raters", "items", "population", "reliability"):
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(fit, name)())
    rows = fit.ratings.to_frame().head(4).assign(rater=["r0", "r1", "new", "new"])
    pd.testing.assert_frame_equal(loaded.predict(rows), fit.predict(rows))
    assert np.isfinite(fit.predict(rows).to_numpy()).all()
    np.testing.assert_allclose(fit.cultures().groupby("rater")["probability"].sum(), 1)
    assert fit.consensus()["n_ratings"].sum() == len(fit.ratings)


def test_all_arviz_groups_are_labelled_and_change_no_table(fit, tmp_path):
    extended = replace(fit, idata=fit.idata.copy(), cache={})
    tree = extended.extend(*GROUPS, draws=10)
    assert set(GROUPS) <= set(tree.children) and tree["posterior"].sizes["draw"] == 10
    assert {"item", "rater"} & set(tree["log_likelihood"].coords)
    extended.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cct.load(tmp_path / "fit.nc").consensus(), fit.consensus())


def test_checks_run_or_report_why_they_are_skipped(fit):
    checks = fit.check(statistics={"size": len})
    assert checks["surprising_ratings"].status != "skipped"
    assert ("unordered" in checks["residuals_by_rater"].message) == ("classes" in fit.model.traits)
    assert ("continuous" in checks["agreement"].message) == fit.ratings.is_continuous
    groups = fit.extend("posterior_predictive", "prior_predictive", "log_likelihood", draws=3)
    assert groups["prior_predictive"]["rating"].shape == (1, 3, len(fit.ratings))
    assert np.isfinite(groups["log_likelihood"]["rating"]).all()


def test_the_report_has_the_sections_of_its_family(fit, tmp_path):
    from ccttools.report import write_report

    write_report(fit, tmp_path / "report.html", checks=cct.checks.Checks([]))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("Answer key" in page) == ("classes" in fit.model.traits)
    assert ('id="cultures"' in page) == ("cultures" in fit.model.traits)
    assert "<b></td>" not in page


def test_a_simulation_keeps_the_design_and_names_its_values_as_a_fit_does(fit):
    first, second = (fit.model.simulate(fit.ratings, seed=3) for _ in range(2))
    pd.testing.assert_frame_equal(first.ratings.codes, second.ratings.codes)
    assert first.ratings.categories == fit.ratings.categories
    assert {k: v.dims for k, v in first.parameters.items()} == {
        k: v.dims[2:] for k, v in fit.idata["posterior"].data_vars.items()
    }


def test_fully_competent_raters_give_their_cultures_answers():
    design = designs.build_ratings(3, subjects=1, items=8, raters=6)
    membership, key = np.eye(2)[[0, 1, 0, 0, 1, 0]], np.random.default_rng(0).integers(3, size=(8, 2))
    fixed_values = {"membership": membership, "truth": np.eye(3)[key], "rater_competence": 1 - 1e-9}
    codes = cct.gcm(2).simulate(design, seed=1, parameters=fixed_values).ratings.codes
    assert (codes["category"] == key[codes["item"], membership.argmax(1)[codes["rater"]]]).all()


def test_the_key_uses_the_original_coding_and_known_answers():
    ratings = designs.read_frame(designs.build_table(categories=3, noise=1.5, **PANEL), reverse=["i1"])
    key = build_prior_fit(cct.gcm(known=pd.Series({"i0": "3", "i1": 1, "i2": None})), ratings, 5).consensus()
    assert key.loc[:1, ["answer", "prob_answer", "mean", "lower", "upper"]].to_numpy().tolist() == [
        [3, 1, 3, 3, 3],
        [1, 1, 1, 1, 1],
    ]
    np.testing.assert_allclose(key[["prob[1]", "prob[2]", "prob[3]"]] @ [1, 2, 3], key["mean"])
    modes = ratings.to_frame().groupby("item")["rating"].agg(lambda x: x.mode()[0] if len(x.mode()) == 1 else -1)
    assert key["majority"].fillna(-1).tolist() == modes[key["item"]].tolist()


def test_disagreement_between_classes_ignores_their_order():
    ratings = designs.read_frame(
        pd.DataFrame({"rater": [0, 1, 2] * 2, "item": [0, 0, 0, 1, 1, 1], "rating": [0, 0, 1, 0, 0, 2]})
    )
    design = cct.gcm().build_design(ratings)
    np.testing.assert_allclose(RaterPairs(design).compute_variances(design.category), [1 / 3, 1 / 3])


def test_prior_checks_skip_what_does_not_apply():
    numbers, classes = designs.build_continuous_ratings(**PANEL), build_nominal_ratings(**PANEL)
    assert cct.crm().check_priors(numbers)["category_use"].status == "skipped"
    checks = cct.dawid_skene().check_priors(classes)
    assert (checks["item_spread"].status, checks["agreement"].status) == ("skipped", "pass")


@pytest.mark.parametrize(
    ("build_ratings", "options", "family"),
    [
        (lambda: build_nominal_ratings(**PANEL), {}, "Dawid-Skene"),
        (lambda: build_nominal_ratings(**PANEL), {"cultures": 2}, "Condorcet"),
        (
            lambda: designs.read_frame(designs.build_table(categories=2, noise=1.5, **PANEL).drop(columns="subject")),
            {},
            "Condorcet",
        ),
        (
            lambda: designs.read_frame(designs.build_table(categories=2, noise=1.5, **PANEL).drop(columns="subject")),
            {"link": "probit"},
            "LTRM",
        ),
        (lambda: designs.build_ratings(**PANEL), {"cultures": 2}, "LTRM"),
        (lambda: designs.build_continuous_ratings(**PANEL), {}, "CRM"),
        (designs.build_continuous_ratings, {}, "continuous response"),
        (lambda: designs.build_ratings(2), {}, "ordinal response"),
    ],
)
def test_the_default_model_names_its_family(build_ratings, options, family):
    model = cct.default_model(build_ratings(), **options)
    assert family in model.notes[-1]
    assert getattr(model.truth, "cultures", 1) == options.get("cultures", 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cct.ltrm().build_design(build_nominal_ratings()), "are nominal.*dawid_skene"),
        (lambda: cct.gcm().build_design(designs.build_continuous_ratings()), "are continuous.*crm"),
        (lambda: cct.crm().build_design(designs.build_ratings()), "scale='continuous'"),
        (lambda: cct.gcm(0), "at least 1"),
        (lambda: cct.gcm(2).build_design(build_nominal_ratings()), "at least 4 named raters"),
        (lambda: cct.gcm(2, known={"i0": 1}), "needs cultures=1"),
        (
            lambda: cct.gcm(known={"i00": "cat"}).build_design(build_nominal_ratings(**PANEL)),
            "no item 'i00'.*Did you mean",
        ),
        (
            lambda: cct.gcm(known={"i0": "cow"}).build_design(build_nominal_ratings(**PANEL)),
            "'cow'.*not one of the classes",
        ),
        (lambda: cct.gcm(known={"i0": "cat"}).build_design(build_nominal_ratings()), r"keyed by \(subject, item\)"),
        (lambda: cct.dawid_skene().build_design(designs.build_ratings([2, 3] * 3)), "same classes"),
        (lambda: cct.ltrm().replace(response=cct.Continuous()), "thresholds=None"),
        (lambda: cct.gcm().replace(raters=[cct.Shift()]), "Shift has no meaning with"),
        (lambda: cct.Model(cct.Independent()), "thresholds slot"),
        (lambda: cct.default_model(build_nominal_ratings(), designs.TWO_CONSTRUCTS), "no scores"),
        (lambda: cct.default_model(designs.build_ratings(), cultures=2), "at least 4 named raters"),
        (lambda: cct.gcm().simulate(build_nominal_ratings(), parameters={"prevalence": 0.5}), "sum to 1"),
    ],
)
def test_incompatible_models_and_ratings_are_rejected(call, message):
    with pytest.raises((cct.ModelError, cct.DataError), match=message):
        call()
