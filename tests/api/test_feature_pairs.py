"""Every pair of features works, or is rejected as not identifiable or as having no meaning. Nothing is compiled."""

import pytensor
import pytest
from pytensor.graph.traversal import ancestors

import ccttools as cct
from tests import feature_pairs

# Each has a mechanism of its own. The validation suite runs every operation for all pairs.
SELECTED_PAIRS = [
    ("exploratory", "groups"),
    ("exploratory", "occasions"),
    ("groups", "occasions"),
    ("classes", "occasions"),
    ("network", "occasions"),
    ("constructs", "cultures"),
    ("occasions", "cultures"),
    ("occasions", "anchors"),
]


@pytest.mark.parametrize("pair", feature_pairs.REJECTED, ids=" + ".join)
def test_rejection_states_its_reason(pair):
    with pytest.raises(cct.ModelError, match=feature_pairs.REJECTED[pair]):
        feature_pairs.build_model(pair, feature_pairs.build_ratings(pair))


@pytest.mark.parametrize("pair", feature_pairs.list_accepted_pairs(), ids=" + ".join)
def test_every_other_pair_builds_a_graph_that_uses_all_its_parameters(pair):
    ratings = feature_pairs.build_ratings(pair)
    model = feature_pairs.build_model(pair, ratings)
    pymc_model = model.build_graph(model.build_design(ratings)).model
    unused = set(pymc_model.free_RVs).difference(ancestors(pymc_model.observed_RVs))
    assert not unused


@pytest.mark.parametrize("pair", SELECTED_PAIRS, ids=" + ".join)
def test_pair_supports_every_operation(pair, tmp_path):
    with pytensor.config.change_flags(cxx=""):
        feature_pairs.check_operations(pair, tmp_path)
