import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings, strategies as st
from scipy import special, stats

from ccttools.graph.evaluation import UNCOMPILED
from ccttools.likelihood import elementary
from ccttools.likelihood.kernel import INFINITE_CUT
from ccttools.likelihood.links import LINKS
from ccttools.likelihood.ordinal import LogitRating, ProbitRating, build_ordinal_log_probability
from ccttools.likelihood.predictor import Lookup, Predictor

DISTRIBUTIONS = {"logit": (LogitRating, stats.logistic), "probit": (ProbitRating, stats.norm)}
seeded = settings(max_examples=10, deadline=None, derandomize=True)


def build_random_problem(seed, n, location_sd=1.0, cells=0):
    """Build ragged scales and a random number of terms per role. `cells` adds terms that share a skewed index."""
    rng = np.random.default_rng(seed)

    def build_lookup(values, per_group):
        return Lookup(pytensor.shared(values), len(values), rng.integers(len(values), size=n), per_group)

    def build_lookups(min_count, draw):
        return [build_lookup(draw(rng.integers(1, 9)), rng.random() < 0.5) for _ in range(rng.integers(min_count, 3))]

    thresholds = build_lookup(np.cumsum(rng.uniform(0.2, 1.5, (3, 4)), axis=1) - 2, True)
    n_cuts = np.array([1, 4, 3])[thresholds.rows]
    locations = build_lookups(1, lambda k: location_sd * rng.normal(size=k))
    stretches, precisions = (build_lookups(0, lambda k: rng.lognormal(0, 0.4, k)) for _ in range(2))
    if cells:
        cell = (cells * rng.random(n) ** 3).astype(int)
        locations = [Lookup(pytensor.shared(rng.normal(size=cells)), cells, cell), *locations]
        locations.append(Lookup(pytensor.shared(rng.normal(size=5)), 5, cell % 5, per_group=True))
        precisions.append(Lookup(pytensor.shared(rng.lognormal(0, 0.4, cells)), cells, cell))
    predictor = Predictor(thresholds, n_cuts, 4, locations, stretches, precisions)
    return predictor, rng.integers(n_cuts + 1), [x.table for x in (thresholds, *locations, *stretches, *precisions)]


def compute_value_and_gradient(total, tables):
    return pytensor.function([], [total, *pytensor.grad(total, tables)], mode=UNCOMPILED)()


@pytest.mark.parametrize("cells", [0, 40, 2000])
@pytest.mark.parametrize("link", LINKS)
@seeded
@given(seed=st.integers(0, 10**6), n=st.sampled_from([1, 7, 256, 257, 900, 3001]))
def test_kernel_equals_the_reference_expression(link, cells, seed, n):
    predictor, category, tables = build_random_problem(seed, n, cells=cells)
    reference = build_ordinal_log_probability(category, predictor.build_standardized_cuts(), link).sum()
    fused = predictor.build_fused_log_likelihood(category, link)
    for actual, expected in zip(
        compute_value_and_gradient(fused, tables), compute_value_and_gradient(reference, tables), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("link", LINKS)
@seeded
@given(seed=st.integers(0, 10**6), location_sd=st.sampled_from([1.0, 30.0]))
def test_gradient_equals_finite_differences(link, seed, location_sd):
    predictor, category, tables = build_random_problem(seed, 300, location_sd)
    fused = predictor.build_fused_log_likelihood(category, link)
    function = pytensor.function([], fused, mode=UNCOMPILED)
    for table, gradient in zip(tables, compute_value_and_gradient(fused, tables)[1:], strict=True):
        start = table.get_value()
        displacement = 1e-6 * np.random.default_rng(seed).normal(size=start.shape)
        perturbed = [(table.set_value(start + sign * displacement), function())[1] for sign in (1, -1)]
        table.set_value(start)
        assert (perturbed[0] - perturbed[1]) / 2 == pytest.approx((gradient * displacement).sum(), rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("location", [-1e6, -800.0, -40.0, 0.3, 40.0, 800.0, 1e6])
@pytest.mark.parametrize("category", [0, 1, 2])
def test_both_tails_are_finite_and_accurate(link, location, category):
    rows, table = np.zeros(1, dtype=int), pytensor.shared(np.array([location]))
    cuts = Lookup(pytensor.shared(np.array([[-1.0, 1.0]])), 1, rows)
    predictor = Predictor(cuts, np.array([2]), 2, [Lookup(table, 1, rows)])
    low, high = np.array([-np.inf, -1, 1, np.inf])[category : category + 2] - location
    noise = DISTRIBUTIONS[link][1]
    log_tails = noise.logsf([low, high]) if location < 0 else noise.logcdf([high, low])
    expected = log_tails[0] + np.log1p(-np.exp(log_tails[1] - log_tails[0]))

    value, gradient = compute_value_and_gradient(predictor.build_fused_log_likelihood(rows + category, link), [table])
    reference = build_ordinal_log_probability(rows + category, predictor.build_standardized_cuts(), link).eval(
        mode=UNCOMPILED
    )
    assert [value, reference[0]] == pytest.approx([expected] * 2, rel=1e-10, abs=1e-13)
    assert np.isfinite(gradient).all()
    if expected < -30:  # the slope of the noise's log density at the nearer threshold
        distance = min(abs(low), abs(high))
        assert gradient[0] == pytest.approx(-np.sign(location) * (1 if link == "logit" else distance), rel=1e-3)


@pytest.mark.parametrize("link", LINKS)
def test_draws_and_log_probabilities_match_the_closed_form(link):
    rating, noise = DISTRIBUTIONS[link]
    cuts = np.array([-1.0, 0.2, 1.5, INFINITE_CUT])
    expected = np.diff(noise.cdf(cuts), prepend=0)
    log_probabilities = pm.logp(rating.dist(cuts), np.arange(-1, 6)).eval(mode=UNCOMPILED)
    np.testing.assert_allclose(np.exp(log_probabilities), [0, *expected, 0, 0])
    draws = pm.draw(rating.dist(cuts, size=20_000), random_seed=1, mode=UNCOMPILED)
    assert stats.chisquare(np.bincount(draws), 20_000 * expected).pvalue > 0.001


def test_elementary_functions_reach_full_precision():
    for x in -np.logspace(-12, 2.8, 200):
        assert elementary.compute_exp_and_complement(x) == pytest.approx((np.exp(x), -np.expm1(x)), rel=1e-14, abs=0)
    for x in [0, *np.logspace(-3, 8, 200)]:
        assert elementary.compute_scaled_normal_tail(x) == pytest.approx(
            special.erfcx(x / 2**0.5) / 2, rel=1e-12, abs=0
        )


def test_out_of_bounds_indices_are_rejected():
    with pytest.raises(IndexError):
        Lookup(pt.zeros(3), 3, np.array([0, -1]))
    predictor, category, _ = build_random_problem(0, 10)
    with pytest.raises(IndexError):
        predictor.build_fused_log_likelihood(category + 5, "logit")
