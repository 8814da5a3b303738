"""ArviZ's own functions on `fit.idata`, with no conversion."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ccttools as cct
from ccttools.checks.arviz_groups import GROUPS
from ccttools.inference import recorder
from tests.components.longitudinal import hospital
from tests.storage import stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
SAMPLING = {"draws": 100, "chains": 2, "seed": 1, "cores": 1, "progress": False}
FRAME = hospital.simulate_ratings(0, subjects=12, occasions=3, items=4, raters=4)[0]
FIRST_OCCASION = FRAME.query("occasion == 1").sample(frac=1, random_state=1)


def copy_fit(fit):
    return replace(fit, idata=fit.idata.copy(deep=True), cache={})


@pytest.fixture(scope="module")
def default_fit():
    return cct.fit(hospital.read_ratings(FIRST_OCCASION, occasion=None), **SAMPLING)


@pytest.fixture(scope="module")
def longitudinal_fit():
    with_missed_visit = FRAME.query("not (subject == 'patient-003' and occasion == 2)")
    return cct.fit(hospital.read_ratings(with_missed_visit), subject_effects="ward", **SAMPLING)


@pytest.fixture(scope="module", params=["default", "over time", "reloaded", "thinned cells", "thinned likelihood"])
def extended_fit(request, default_fit, tmp_path_factory):
    fit = copy_fit(request.getfixturevalue("longitudinal_fit") if request.param == "over time" else default_fit)
    if request.param == "thinned cells":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(recorder, "MAX_THINNED_BYTES", 0)
            fit = fit.model.fit(fit.ratings, **SAMPLING | {"draws": 500})
        assert "thinned_posterior" in fit.idata.children
    fit.extend(*GROUPS, draws=100 if request.param in ("reloaded", "thinned likelihood") else None)
    if request.param == "reloaded":
        path = tmp_path_factory.mktemp("arviz") / "fit.nc"
        fit.save(path)
        return cct.load(path)
    return fit


def test_summary_and_diagnose(extended_fit):
    tree = extended_fit.idata
    summary = az.summary(tree, round_to="none")
    assert len(summary) == sum(variable[0, 0].size for variable in tree["posterior"].data_vars.values())
    assert summary.loc["rater_shift[nurse2]", "mean"] == pytest.approx(
        tree["posterior"]["rater_shift"].sel(rater="nurse2").mean().item()
    )
    diagnostics = az.diagnose(tree, return_diagnostics=True, show_diagnostics=False)[1]
    assert {"divergent", "treedepth", "bfmi", "ess", "rhat"} <= set(diagnostics)


def test_loo_uses_the_efficiency_of_the_log_likelihood_draws(extended_fit):
    tree = extended_fit.idata
    posterior = tree["posterior"].to_dataset().sel(draw=tree["log_likelihood"]["draw"])
    relative_ess = az.ess(posterior, method="mean", relative=True)
    expected = az.loo(tree, reff=np.concatenate([v.values.ravel() for v in relative_ess.data_vars.values()]).mean())
    actual = az.loo(tree)
    assert np.isfinite(actual.elpd)
    np.testing.assert_allclose(actual.pareto_k, expected.pareto_k)


def test_psense_summary(extended_fit):
    summary = az.psense_summary(extended_fit.idata)
    assert (summary.loc[["halo_sd", "shift_sd"], ["prior", "likelihood"]] > 0).all(axis=None)


def test_plots(extended_fit):
    tree = extended_fit.idata
    assert az.plot_trace(tree, var_names=["halo_sd", "rater_shift"], backend="none").viz["trace"].data_vars
    assert az.plot_forest(tree, var_names=["score", "loading"], backend="none").viz["trunk"].data_vars
    assert "plot" in az.plot_ppc_pava(tree, data_type="ordinal", backend="none").viz


def test_observations_can_be_selected_by_label(default_fit):
    tree = copy_fit(default_fit).extend(*GROUPS, draws=20)
    for group in ("observed_data", "constant_data", "posterior_predictive", "prior_predictive", "log_likelihood"):
        for role in ("subject", "item", "rater"):
            assert tree[group][role].values.tolist() == FIRST_OCCASION[role].tolist()
    observed = tree["observed_data"]["rating"]
    expected = FIRST_OCCASION.query("rater == 'nurse1'")["rating"] - 1
    assert observed[observed["rater"] == "nurse1"].values.tolist() == expected.tolist()


def test_constant_data_holds_covariates_and_the_ids_of_forms(longitudinal_fit):
    constants, frame = longitudinal_fit.idata["constant_data"], longitudinal_fit.ratings.to_frame()
    assert constants["covariate_ward"].values.tolist() == frame["ward"].tolist()
    forms = zip(constants["form_subject"].values, constants["form_rater"].values, strict=True)
    assert list(forms) == sorted(set(zip(frame["subject"], frame["rater"], strict=True)))


def test_prior_and_log_prior_match_the_specified_prior(default_fit):
    tree, prior = (
        copy_fit(default_fit).extend("prior", "log_prior", draws=400),
        default_fit.model.collect_priors()["shift_sd"],
    )
    assert prior.family == "HalfNormal"
    distribution = stats.halfnorm(scale=dict(prior.parameters)["sigma"])
    np.testing.assert_allclose(tree["log_prior"]["shift_sd"], distribution.logpdf(tree["posterior"]["shift_sd"]), 1e-6)
    assert stats.kstest(tree["prior"]["shift_sd"].values.ravel(), distribution.cdf).pvalue > 0.001


def test_a_thinned_log_likelihood_changes_no_result(default_fit):
    fit = copy_fit(default_fit)
    fit.extend("log_prior")
    tree = fit.extend("log_likelihood", draws=20)
    fit.extend("posterior_predictive")
    assert {tree[name].sizes["draw"] for name in ("posterior", "log_prior", "posterior_predictive")} == {10}
    assert repr(fit) == repr(default_fit)
    for name in (*stored.TABLES, "plausible_values"):
        pd.testing.assert_frame_equal(getattr(fit, name)(), getattr(default_fit, name)())
    assert [check.message for check in fit.check(seed=1)] == [check.message for check in default_fit.check(seed=1)]
    pd.testing.assert_frame_equal(fit.reidentify("marker").items(), default_fit.reidentify("marker").items())
    assert fit.extend("log_likelihood")["posterior"].equals(default_fit.idata["posterior"])
    assert "full_posterior" not in tree.children


def test_a_file_without_subjects_holds_none_of_the_new_groups(longitudinal_fit, tmp_path):
    fit = copy_fit(longitudinal_fit)
    fit.extend(*GROUPS, draws=20)
    fit.save(tmp_path / "scorer.nc", subjects=False)
    assert b"patient-" not in (tmp_path / "scorer.nc").read_bytes()
    tree = cct.load(tmp_path / "scorer.nc").idata
    assert set(tree.children) <= {"posterior", "thinned_posterior"}
    assert tree["posterior"].sizes["draw"] == SAMPLING["draws"]
    assert len(az.summary(tree, kind="stats"))


def test_a_reidentified_fit_has_no_prior_groups(default_fit):
    fit = copy_fit(default_fit)
    fit.extend("log_prior")
    marker_fit = fit.reidentify("marker")
    assert "log_prior" not in marker_fit.idata.children
    with pytest.raises(cct.ModelError, match="before reidentify"):
        marker_fit.extend("log_prior")


def test_thinning_hides_no_divergence(default_fit):
    fit = copy_fit(default_fit)
    diverging = fit.idata["sample_stats"]["diverging"].values
    diverging[:] = False
    diverging[1, 3] = True
    tree = fit.extend("log_likelihood", draws=20)
    assert 3 not in tree["posterior"]["draw"]
    assert az.diagnose(tree, var_names=["halo_sd"], return_diagnostics=True)[1]["divergent"]["n_divergent"] == 1
    assert "divergence" in az.plot_trace(tree, var_names=["halo_sd"], backend="none").viz


@pytest.mark.parametrize("name", ["format-1.nc", "format-2.nc", "format-2-crm.nc", "format-2-gcm-cultures.nc"])
def test_old_formats_are_migrated_without_loss(name):
    tree, original = (
        cct.load(stored.DATA_DIRECTORY / name).idata,
        xr.load_datatree(stored.DATA_DIRECTORY / name, engine="h5netcdf"),
    )
    assert len(az.summary(tree, kind="stats"))
    assert "rater" in tree["observed_data"].coords
    for key, variable in original["posterior"].variables.items():
        assert variable.equals(
            tree["posterior" if key in tree["posterior"].variables else "constant_data"][key].variable
        )
