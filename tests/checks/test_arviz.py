"""The groups for ArviZ, the comparison of fits, and the checks of priors."""

import warnings
from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest

import ccttools as cct
from ccttools.design.design import Design
from ccttools.graph.evaluation import UNCOMPILED, substitute_variables
from ccttools.posterior.draws import find_draws


@pytest.fixture(scope="module")
def small_ratings(example_ratings):
    table = example_ratings.to_frame().query("patient < 'p0015' and item < 'i06'")
    return cct.Ratings.from_long(table, subject="patient", item="item", rater="rater")


@pytest.fixture(scope="module")
def fits(small_ratings, example_fit, paper_fit):
    options = {"method": "advi", "seed": 1, "draws": 200, "cores": 1, "progress": False}
    return {
        "default": example_fit.model.fit(small_ratings, **options),
        "paper": paper_fit.model.fit(small_ratings, **options),
    }


def copy_fit(fit):
    return replace(fit, idata=fit.idata.copy())


def test_the_log_likelihood_is_that_of_the_pymc_model(example_fit):
    fit = copy_fit(example_fit)
    actual = fit.extend("log_likelihood", draws=8)["log_likelihood"]["rating"]
    assert actual.shape == (4, 2, 10_000) and "log_likelihood" not in example_fit.idata.children
    model, last = fit.model.build(fit.ratings), actual.isel(chain=3, draw=1)
    draw = {"chain": 3, "draw": last["draw"].item()}
    logp = pm.logp(model["rating"], fit.design.category, warn_rvs=False)
    substitutions = {
        rv: rv.type.filter_variable(find_draws(fit.idata, rv.name).sel(draw).values) for rv in model.free_RVs
    }
    assert last.values == pytest.approx(substitute_variables([logp], substitutions)[0].eval(mode=UNCOMPILED), rel=1e-6)


def test_arviz_reads_the_groups_unchanged_and_they_survive_saving(fits, tmp_path):
    fit = copy_fit(fits["default"])
    tree = fit.extend("posterior_predictive", "prior_predictive", "log_likelihood", draws=100)
    assert tree is fit.idata
    observed = tree["observed_data"]["rating"].values
    assert tree["posterior_predictive"]["rating"].values.mean() == pytest.approx(observed.mean(), abs=0.05)
    sds = {group: tree[f"{group}_predictive"]["rating"].mean("observation").std() for group in ("prior", "posterior")}
    assert sds["prior"] > 3 * sds["posterior"]
    assert az.plot_ppc_rootogram(tree, backend="none").viz is not None
    fit.save(tmp_path / "fit.nc")
    assert cct.load(tmp_path / "fit.nc").idata["posterior_predictive"].equals(tree["posterior_predictive"])


@pytest.mark.parametrize(("groups", "draws"), [((), None), (("predictions",), None), (("log_likelihood",), 0)])
def test_extend_rejects_invalid_groups_and_draws(example_fit, groups, draws):
    with pytest.raises(cct.ModelError):
        example_fit.extend(*groups, draws=draws)


def test_compare_matches_arviz_and_does_not_modify_fits(fits):
    with warnings.catch_warnings(action="ignore"):
        table = cct.compare(fits).set_index("model")
        expected = az.compare({k: copy_fit(fit).extend("log_likelihood") for k, fit in fits.items()}, round_to="none")
    assert table.index.tolist() == expected.index.tolist()
    assert table["elpd"].tolist() == pytest.approx(expected["elpd"].tolist(), abs=1)
    assert table["log_loss"].tolist() == pytest.approx((-table["elpd"] / 900).tolist())
    assert table["caveat"].str.contains("ADVI").all()
    assert not any("log_likelihood" in fit.idata.children for fit in fits.values())


def test_high_pareto_k_recommends_cross_validation(small_ratings, fit_factory):
    tiny = small_ratings.take(
        (small_ratings.codes["rater"] < 2).to_numpy() & (small_ratings.codes["subject"] < 5).to_numpy()
    )
    model = cct.Model(cct.Independent(), cct.FixedThresholds())
    diffuse, tight = (fit_factory(model.replace(priors={"truth_sd": sd, "truth_mean": 0}), tiny) for sd in (5, 0.01))
    with pytest.warns(UserWarning, match="in 'diffuse'.*cross_validate"):
        table = cct.compare({"diffuse": diffuse, "tight": tight})
    assert table["model"].tolist() == ["tight", "diffuse"]
    assert table["caveat"].str.contains("cross_validate").tolist() == [False, True]


def test_only_fits_of_the_same_ratings_are_compared(fits, example_fit):
    fit = fits["default"]
    changed = replace(fit, ratings=fit.ratings.with_categories(fit.design.category[::-1]))
    for other in (example_fit, changed):
        with pytest.raises(cct.DataError, match="different ratings"):
            cct.compare({"a": fit, "b": other})
    for invalid_fits in ({"a": fit}, [fit, fit], {"a": fit, "b": fit.idata}):
        with pytest.raises(cct.ModelError, match="two or more fits"):
            cct.compare(invalid_fits)


def test_default_priors_cover_the_example_data(small_ratings, example_fit):
    checks = example_fit.model.check_priors(small_ratings, seed=1)
    assert checks.status != "fail" and all(check.plot().axes[0].has_data() for check in checks)
    assert checks["category_use"].table["observed"].tolist() == pytest.approx(
        np.bincount(Design.from_ratings(small_ratings).category) / 900
    )


def test_priors_that_conflict_with_the_ratings_are_flagged(small_ratings):
    model = cct.Model(cct.Independent(), cct.FixedThresholds(), [cct.Shift()])
    rater_sd_result = model.replace(priors={"shift_sd": 0.01}).check_priors(small_ratings)["rater_spread"]
    assert rater_sd_result.status == "fail" and "raters' habits" in rater_sd_result.message
    vague = model.replace(priors={"truth_sd": cct.Prior("LogNormal", mu=5, sigma=4)}).check_priors(small_ratings)
    assert vague["end_categories"].status == "warn" and "so wide" in vague["end_categories"].message
