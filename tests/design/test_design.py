"""A design is immutable, and its choices are written once."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

import ccttools as cct
from ccttools.design.design import Design
from tests import designs


def test_building_a_graph_adds_dims_to_its_own_design_only():
    model = cct.extended_ltrm(designs.TWO_CONSTRUCTS)
    design = model.build_design(designs.build_ratings())
    assert model.build_graph(design).design.get_levels("construct").tolist() == ["a", "b"]
    assert "construct" not in design.added_levels
    with pytest.raises(FrozenInstanceError):
        design.category = None


def test_a_choice_cannot_be_overwritten_except_in_a_separate_store():
    design = Design.from_ratings(designs.build_ratings())
    assert [design.choose("size", lambda: 1), design.choose("size", lambda: 2)] == [1, 1]
    with pytest.raises(cct.ModelError, match="'size' is 1 already"):
        design.choices["size"] = 2
    assert design.override_choices({"size": 2}).choices["size"] == 2
    assert design.choices["size"] == 1


def test_a_variant_derives_its_pairs_and_groupings_from_its_own_codes():
    design = Design.from_ratings(designs.build_ratings())
    dim = design.choose_grouping_dim("group")
    assert design.count_levels("form") == 18
    assert design.count_ratings([dim]).tolist() == [36, 36, 36]
    one_subject = replace(
        design, facets={**design.facets, "subject": design.facets["subject"].take(np.zeros(len(design), int))}
    )
    assert one_subject.count_levels("form") == 3
    assert one_subject.count_ratings([dim]).tolist() == [108, 0, 0]
