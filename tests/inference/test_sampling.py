import _thread
import threading
from types import SimpleNamespace

import arviz as az
import numpy as np
import pytest

import ccttools as cct
from ccttools.inference import nuts, recorder, segmented_chains
from ccttools.inference.backend import compilation
from ccttools.inference.backend.cache_keys import hash_graph
from ccttools.inference.backend.density import build_density
from ccttools.inference.backend.target import Target
from tests import designs
from tests.benchmarks import paper_data

MODEL = cct.extended_ltrm("construct", "offence", "role")
pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


@pytest.fixture(scope="module")
def small_ratings(example_data):
    table = example_data[0]
    subset = table[(table["patient"] < "p0012") & (table["rater"] < "r004") & (table["item"] < "i09")]
    return cct.Ratings.from_long(subset, subject="patient", item="item", rater="rater")


def build_graph(model, ratings):
    return model.build_graph(model.build_design(ratings))


def test_other_data_of_another_size_need_no_compiling(small_ratings, monkeypatch):
    Target(build_graph(MODEL, small_ratings))
    monkeypatch.setattr(compilation, "_loaded", {})
    monkeypatch.setattr(compilation, "_build_body", lambda *_: pytest.fail("compiled again"))
    table = paper_data.simulate_dataset("sparse", 3)[0].assign(rating=lambda t: t["rating"].clip(upper=4))
    other = cct.Ratings.from_long(table, subject="patient", item="item", rater="rater")
    target = Target(build_graph(MODEL, other))
    assert np.isfinite(target(target.start)[0])


def test_a_different_prior_changes_the_cache_key():
    def compute_cache_key(sigma):
        model = cct.ltrm(priors={"truth_sd": cct.Prior("HalfNormal", sigma=sigma)})
        density = build_density(build_graph(model, designs.build_ratings()))
        return hash_graph([density.log_density], density.inputs)[0]

    assert compute_cache_key(1) == compute_cache_key(1) != compute_cache_key(1.5)


def test_the_same_seed_gives_the_same_draws_on_any_number_of_cores(small_ratings):
    first, repeated, other = (
        MODEL.fit(small_ratings, seed=seed, cores=cores, progress=False).idata["posterior"]
        for seed, cores in ((5, 1), (5, 2), (6, 2))
    )
    assert first.identical(repeated)
    assert not np.allclose(first["score"][:, :100], other["score"][:, :100])


def test_a_default_fit_meets_the_convergence_criteria_in_arviz(paper_fit):
    names = ["score", "loading", "rater_shift", "rater_scale", "rater_competence", "truth_sd", "score_effect"]
    posterior = paper_fit.idata["posterior"].to_dataset()[names]
    posterior["loading"] = posterior["loading"].sum("construct")
    assert paper_fit.converged
    assert max(float(x.max()) for x in az.rhat(posterior).values()) <= 1.01
    assert min(float(x.min()) for x in az.ess(posterior).values()) >= 400
    assert paper_fit.idata["sample_stats"]["diverging"].shape == posterior["truth_sd"].shape
    assert not paper_fit.idata["sample_stats"]["diverging"].any()
    assert min(float(x.min()) for x in az.ess(posterior, method="tail").values()) >= 400
    assert paper_fit.record.convergence.min_bfmi == pytest.approx(float(az.bfmi(paper_fit.idata)["energy"].min()))


def test_divergences_increase_target_accept(small_ratings):
    fit = MODEL.fit(small_ratings, seed=1, target_accept=0.05, progress=False)
    assert fit.record.settings["target_accept"] > 0.05
    assert fit.converged
    assert fit.record.convergence.discarded_divergences > 0
    assert "in discarded draws" in fit.record.verdict


def test_a_single_chain_fails_without_using_the_budget(small_ratings):
    fit = MODEL.fit(small_ratings, seed=1, chains=1, cores=1, progress=False)
    assert len(fit.record.convergence.problems) == 1
    assert fit.idata["posterior"].sizes["draw"] < nuts.MAX_DRAWS / 2


def test_a_fit_that_reaches_max_draws_warns_in_every_output(small_ratings, monkeypatch):
    monkeypatch.setattr(nuts, "INITIAL_DRAWS", 100)
    monkeypatch.setattr(nuts, "MAX_DRAWS", 100)
    with pytest.warns(cct.ConvergenceWarning, match="NOT CONVERGED"):
        fit = MODEL.fit(small_ratings, seed=1, chains=1, progress=False)
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)
    for table in (fit.scores, fit.consensus, fit.raters, fit.items, fit.effects, fit.population, fit.reliability):
        with pytest.warns(cct.ConvergenceWarning):
            assert set(table()["caveat"]) == {"not converged"}
    with pytest.warns(cct.ConvergenceWarning):
        fit.predict(small_ratings.to_frame().head())


def test_a_segmented_run_gives_one_complete_sample(small_ratings, monkeypatch):
    unsegmented = MODEL.fit(small_ratings, seed=1, draws=300, progress=False)
    monkeypatch.setattr(segmented_chains, "MAX_SEGMENT_VALUES", 0)
    monkeypatch.setattr(segmented_chains, "MIN_SEGMENT_DRAWS", 110)
    segmented = MODEL.fit(small_ratings, seed=1, draws=300, progress=False)
    assert segmented.idata["sample_stats"].sizes == {"chain": 4, "draw": 300}
    assert (segmented.idata["posterior"]["truth_sd"] > 0).all()
    assert (np.abs(segmented.scores()["mean"] - unsegmented.scores()["mean"]) < 0.25 * unsegmented.scores()["sd"]).all()


def test_an_interrupt_stops_the_chains_and_gives_no_fit(small_ratings):
    MODEL.fit(small_ratings, method="advi", draws=4)
    threading.Timer(2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        MODEL.fit(small_ratings, draws=100_000, progress=False)


def test_draws_that_exceed_the_memory_limit_are_rejected(small_ratings):
    with pytest.raises(cct.ModelError, match="GB, and the limit is"):
        MODEL.fit(small_ratings, draws=10**9)


def test_thinning_keeps_every_stride_th_draw(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_THINNED_BYTES", 0)
    monkeypatch.setattr(recorder, "MIN_THINNED_DRAWS", 10)
    variables = {"main": SimpleNamespace(is_high_dimensional=False), "cell": SimpleNamespace(is_high_dimensional=True)}
    target = SimpleNamespace(
        graph=SimpleNamespace(variables=variables),
        shapes={"main": (), "cell": (1,)},
        slices={"main": slice(0, 1), "cell": slice(1, 2)},
        compute_values=lambda x: np.array([x, x]),
    )
    draw_recorder, recorded_count = recorder.Recorder(target, 1, 5, 100), 0
    for draw_count in (7, 13, 70):
        draw_recorder.reserve_draws(draw_count)
        for draw in range(recorded_count, draw_count):
            draw_recorder.record_draw(0, draw, draw)
        recorded_count = draw_count
    assert draw_recorder.get_draws(70)["main"].ravel().tolist() == list(range(70))
    assert draw_recorder.get_draws(70)["cell"].ravel().tolist() == list(range(0, 70, 8))


def test_thinned_draws_per_cell_still_predict(small_ratings, monkeypatch):
    unthinned = MODEL.fit(small_ratings, seed=1, draws=400, progress=False)
    monkeypatch.setattr(recorder, "MAX_THINNED_BYTES", 0)
    thinned = MODEL.fit(small_ratings, seed=1, draws=400, progress=False)
    truth = thinned.idata["thinned_posterior"]["truth"]
    assert truth.equals(unthinned.idata["posterior"]["truth"].isel(draw=slice(0, None, 2)))
    np.testing.assert_allclose(thinned.predict(small_ratings), unthinned.predict(small_ratings), atol=0.02)


@pytest.mark.parametrize("family", ["lowrank", "meanfield", "fullrank"])
def test_advi_is_close_to_nuts_and_never_claims_convergence(small_ratings, family):
    exact = MODEL.fit(small_ratings, seed=1, progress=False).scores()
    fit = MODEL.fit(small_ratings, method="advi", family=family, seed=1)
    scores = fit.scores()
    assert np.corrcoef(scores["mean"], exact["mean"])[0, 1] > 0.99
    assert not fit.converged
    assert "R-hat" not in repr(fit)
    assert set(scores["caveat"]) == {"approximate (ADVI)"}


@pytest.mark.parametrize("options", [{"method": "mcmc"}, {"draws": 0}, {"seed": -1}, {"family": "fullrank"}])
def test_invalid_options_are_rejected(small_ratings, options):
    with pytest.raises(cct.ModelError, match=next(iter(options))):
        MODEL.fit(small_ratings, **options)
