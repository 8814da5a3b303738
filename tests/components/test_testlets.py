"""Clusters of locally dependent items: their detection and their effect on the truths."""

import numpy as np
import pytest

import ccttools as cct
from tests import designs
from tests.hard_designs import read_table, simulate_item_cluster


def detect(seed, **settings):
    return cct.default_model(read_table(simulate_item_cluster(seed, **settings)[0])).truth.testlets


@pytest.mark.parametrize("seed", range(4))
def test_the_default_model_finds_clusters_only_where_they_are(seed):
    items = tuple(f"skill{k}" for k in range(8))
    assert detect(seed, cluster_sd=0) == ()
    assert detect(seed) == (items[:4], items[4:])
    assert detect(seed, cluster_size=2, subject_count=800) == (items[:2],)


def test_a_reverse_keyed_item_stays_in_its_cluster():
    table = simulate_item_cluster(0)[0]
    reversed_table = table.assign(rating=table["rating"].mask(table["item"] == "skill1", 6 - table["rating"]))
    assert cct.default_model(read_table(reversed_table)).truth.testlets == detect(0)


@pytest.mark.parametrize("item_count", [4, 5, 8, 12])
def test_a_design_without_real_ratings_has_no_clusters_or_copies(item_count):
    for design in (cct.sparse_design(90, item_count, 7, raters_per_subject=2), cct.complete_design(60, item_count, 3)):
        model = cct.default_model(design)
        assert (model.truth.testlets, model.response) == ((), cct.Ordinal())


def test_truths_of_a_cluster_covary_by_the_testlet_variance():
    model = cct.Model(cct.Factors(testlets=[["i0", "i1"]]), cct.FixedThresholds())
    parameters = {"loading": 1.0, "truth_sd": 0.5, "testlet_sd": 2.0}
    truth = model.simulate(designs.build_ratings(subjects=3000, items=4), seed=0, parameters=parameters).parameters
    in_cluster = np.array([1, 1, 0, 0])
    expected = 1 + 0.25 * np.eye(4) + 4 * np.outer(in_cluster, in_cluster)
    np.testing.assert_allclose(np.cov(truth["truth"].values.T), expected, atol=0.4)


@pytest.mark.parametrize(
    ("testlets", "message"),
    [
        ([["i0", "i9"]], "'i9', which the ratings lack"),
        ([["i0"]], "two items"),
        ([designs.TWO_CONSTRUCTS["a"]], "whole construct"),
    ],
)
def test_invalid_testlets_are_rejected(testlets, message):
    with pytest.raises(cct.ModelError, match=message):
        cct.Model(cct.Factors(designs.TWO_CONSTRUCTS, testlets=testlets), cct.FixedThresholds()).build(
            designs.build_ratings()
        )


def test_a_ceiling_on_some_items_is_no_cluster():
    table = simulate_item_cluster(0, cluster_sd=0, subject_count=3000, item_count=6)[0]
    ratings = (table["rating"] + 2 * (table["item"] < "skill3")).clip(upper=5)
    assert cct.default_model(read_table(table.assign(rating=ratings), scale=range(1, 6))).truth.testlets == ()
