"""Benchmark subjects with agreed ratings."""

import numpy as np
import pytensor
import pytest
from scipy.special import expit

import ccttools as cct
from ccttools.graph.expressions import build_evaluator
from tests import designs
from tests.administrations import build_model
from tests.graph.test_graphs import test_sampling_coordinates_keep_the_posterior as assert_density_is_pymc_density
from tests.unsampled import build_prior_fit


def test_the_likelihood_equals_its_formula():
    table = designs.build_table(items=3, categories=[3, 4, 4])
    ratings = designs.read_frame(table, scale={"i0": [1, 2, 3], "i1": [1, 2, 3, 4], "i2": [1, 2, 3, 4]}, reverse=["i2"])
    model = cct.Model(cct.Factors(), cct.ItemThresholds(), terms=cct.KnownRatings({("s1", "i0"): 3, ("s4", "i2"): 3}))
    with pytensor.config.change_flags(cxx=""):
        graph = model.build_graph(model.build_design(ratings))
        assert_density_is_pymc_density((model, ratings, graph))
        draw = {k: v.values[0, 0] for k, v in build_prior_fit(model, ratings, 1).idata["posterior"].items()}
        evaluate = build_evaluator(graph, [graph.likelihoods["known_rating"].build_pointwise()], draw)
    first, second = (
        expit((draw["threshold"][item] + draw["known_shift"] - draw["truth"][subject, item]) * draw["known_precision"])
        for subject, item in ((1, 0), (4, 2))
    )
    assert np.exp(evaluate(draw)[0]) == pytest.approx([1 - first[1], second[1] - second[0]], abs=1e-9)


def test_a_file_without_subjects_names_no_benchmark(tmp_path):
    table = designs.build_table(items=3).assign(subject=lambda rows: "essay-" + rows["subject"])
    known = table.pivot_table("rating", "subject", "item", "min")
    ratings = designs.read_frame(table)
    fit = build_prior_fit(build_model().replace(terms=cct.KnownRatings(known)), ratings, 10)
    for subjects in (True, False):
        fit.save(tmp_path / "fit.nc", subjects=subjects)
        assert (b"essay-" in (tmp_path / "fit.nc").read_bytes()) == subjects
        assert len(cct.load(tmp_path / "fit.nc").model.terms[0].known) == known.size * subjects


def test_the_default_model_takes_known_ratings_and_rejects_bad_ones(tmp_path):
    ratings = designs.build_ratings()
    model = cct.default_model(ratings, known={("s0", "i0"): 2})
    assert model.terms == (cct.KnownRatings({("s0", "i0"): 2}),)
    with pytest.raises(cct.ModelError, match="known= has 1 subject"):
        build_prior_fit(model, ratings).save(tmp_path / "scorer.nc", subjects=False)
    with pytest.raises(cct.ModelError, match="would ignore the observed variable 'known_rating'"):
        model.simulate(ratings, seed=1)
    cases = [
        (ratings, {("s0", "i0"): 7}, "known answer 7"),
        (ratings, {("s00", "i0"): 2}, "s00"),
        (ratings, {"s0": 2}, r"keyed by \(subject, item\)"),
        (ratings, {}, "no rating of a subject and item"),
        (designs.read_frame(designs.build_visit_table()), {("s0", "i0"): 2}, r"\(subject, occasion, item\)"),
        (designs.build_continuous_ratings(), {("s0", "i0"): 2}, "continuous"),
    ]
    for source, known, message in cases:
        with pytest.raises((cct.ModelError, cct.DataError), match=message):
            cct.default_model(source, known=known)
