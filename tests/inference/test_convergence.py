import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

from ccttools.inference.convergence import Convergence, assess, compute_bfmi, compute_tail_ess, rhat_and_ess


@pytest.mark.parametrize(("chains", "n"), [(4, 250), (2, 101), (4, 12), (3, 1000)])
def test_rhat_and_ess_equal_arviz(chains, n):
    rng = np.random.default_rng(n)
    series = [lfilter([1], [1, -rho], rng.standard_t(5, (chains, n))) for rho in np.linspace(-0.8, 0.99, 20)]
    draws = np.stack(series, axis=-1)
    draws[0, :, 3] += 1
    draws[0, :, 4] *= 3
    draws[..., 5] = draws[..., 5].round()
    rhat, ess = rhat_and_ess(draws)
    dataset = xr.Dataset({"x": (("chain", "draw", "k"), draws)})
    np.testing.assert_allclose(rhat, az.rhat(dataset)["x"], rtol=1e-9)
    np.testing.assert_allclose(ess, az.ess(dataset)["x"], rtol=1e-9)
    np.testing.assert_allclose(compute_tail_ess(draws), az.ess(dataset, method="tail")["x"], rtol=1e-9)
    np.testing.assert_allclose(compute_bfmi(draws[..., -1]), az.bfmi(draws[..., -1]), rtol=1e-9)


def test_the_verdict_names_each_problem_and_skips_constants():
    rng = np.random.default_rng(0)
    good = {"fine": rng.normal(size=(4, 500, 3)), "constant": np.ones((4, 500)), "padding": np.full((4, 500), np.nan)}
    assert assess(good, 0).problems == []
    assert assess(good, 1).problems == ["1 divergence"]
    problems = assess(good | {"stuck": rng.normal(size=(4, 500)) + np.arange(4)[:, None]}, 0).problems
    assert [("R-hat" in p, "ESS" in p, "stuck" in p) for p in problems] == [(True, False, True), (False, True, True)]


def test_chains_that_never_move_have_not_converged():
    assert assess({"x": np.ones((4, 500))}, 0).problems
    assert assess({"x": np.ones((4, 500)) * np.arange(4)[:, None]}, 0).problems


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("index", [(0, 0, 1), (3, 250, 2), (1, slice(None), 0)])
def test_a_non_finite_draw_fails(value, index):
    draws = np.random.default_rng(0).normal(size=(4, 501, 3))
    draws[index] = value
    assert assess({"x": draws, "y": draws[:, :, :0]}, 0).problems[0] == "NaN or infinite draws of x"


def test_a_single_chain_fails_but_needs_no_more_draws():
    verdict = assess({"x": np.random.default_rng(0).normal(size=(1, 4000))}, 0)
    assert verdict.problems == ["1 chain, where R-hat needs 2"]
    assert verdict.draw_shortfall < 1


def test_a_slowly_mixing_tail_fails_although_the_bulk_mixes():
    draws = np.random.default_rng(0).normal(size=(8, 1000))
    for start in (100, 600):
        draws[:, start : start + 28] += 6
    verdict = assess({"x": draws}, 0)
    assert [problem.split()[0] for problem in verdict.problems] == ["tail"]
    assert verdict.draw_shortfall > 1


def test_low_bfmi_in_one_chain_fails_until_the_energy_has_enough_effective_draws():
    def build_statistics(logp):
        return {"logp": logp, "energy": 50 * np.arange(4)[:, None] - logp}

    draws, energy = np.random.default_rng(0).normal(size=(2, 4, 1000))
    assert assess({"x": draws}, 0, statistics=build_statistics(energy)).problems == []
    energy[2] = lfilter([1], [1, -0.95], energy[2])
    verdict = assess({"x": draws}, 0, statistics=build_statistics(energy))
    assert [problem.split()[0] for problem in verdict.problems] == ["BFMI"]
    assert verdict.energy_ess == pytest.approx(az.ess(energy))
    assert verdict.draw_shortfall > 1
    draws, energy = np.random.default_rng(0).normal(size=(2, 4, 10_000))
    verdict = assess({"x": draws}, 0, statistics=build_statistics(lfilter([1], [1, -0.95], energy)))
    assert verdict.has_low_bfmi
    assert verdict.problems == []


def test_a_record_without_the_later_figures_keeps_its_verdict():
    saved = {"divergences": 0, "max_rhat": 1.005, "max_rhat_of": "score", "min_ess": 410.0, "min_ess_of": "score"}
    assert Convergence(**saved).problems == []
    assert Convergence(**saved | {"min_ess": 390.0}).problems == ["ESS 390 for score"]
