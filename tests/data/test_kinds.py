"""Nominal, continuous and slider scales."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ccttools as cct


def read_values(values, **options):
    n = len(values)
    frame = pd.DataFrame({"rater": np.arange(n) // 2, "item": np.array(["a", "b"])[np.arange(n) % 2], "rating": values})
    return cct.Ratings.from_long(frame, rater="rater", item="item", **options)


def round_trip_state(ratings):
    settings, arrays = ratings.to_state()
    return cct.Ratings.from_state(json.loads(json.dumps(settings)), arrays)


def test_classes_are_those_observed_or_listed_in_a_categorical():
    ratings = read_values(["dog", "cat", None, "Cat ", "c10", "c9"], scale="nominal")
    assert ratings.categories["a"] == ("c9", "c10", "cat", "dog")
    assert round_trip_state(ratings).to_frame()["rating"].tolist() == ["dog", "cat", "cat", "c10", "c9"]
    assert round_trip_state(ratings).kind == "nominal"
    assert not ratings.audit().notes
    assert read_values(pd.Categorical(["x", "y"], ["z", "y", "x"]), scale="nominal").categories["a"] == ("x", "y", "z")
    assert read_values([700, 3, 99, 12], scale="nominal", missing=99).categories["a"] == (3, 12, 700)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 7)), min_size=4, max_size=12, unique=True), st.booleans())
def test_continuous_ratings_round_trip(values, is_reversed):
    ratings = round_trip_state(read_values(values, scale="continuous", reverse=["b"] * is_reversed))
    assert ratings.to_frame()["rating"].tolist() == values
    proportion = (np.array(values) - min(values)) / np.ptp(values)
    proportion[1::2] = 1 - proportion[1::2] if is_reversed else proportion[1::2]
    np.testing.assert_allclose(ratings.codes["category"], proportion, atol=1e-12)
    np.testing.assert_allclose(ratings.with_categories(proportion).to_frame()["rating"], values, atol=1e-8)


def test_new_ratings_keep_the_scale():
    new = pd.DataFrame({"rater": [9], "item": ["a"], "rating": [30]})
    assert read_values([0, 10, 5.5, 20], scale="continuous").new_ratings(new).codes["category"].tolist() == [1.5]
    with pytest.raises(cct.DataError, match="outside the slider's 0 to 25"):
        read_values([0, 10, 5.5, 20], scale="continuous", bounds=(0, 25)).new_ratings(new)


def test_the_audit_reports_outliers_and_ratings_at_the_endpoints():
    audit = read_values([*np.linspace(1, 5, 30), 999], scale="continuous").audit()
    assert "999" in audit.notes[0]
    assert "continuous, 1 to 999" in repr(audit)
    assert audit.category_use["count"].tolist() == [16, 15]
    assert "50% of the ratings" in read_values([0, 40, 60, 100], scale="continuous", bounds=(0, 100)).audit().notes[0]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1.5, "tall"], {"scale": "continuous"}, "not finite numbers: 'tall'"),
        ([1.5, np.inf], {"scale": "continuous"}, "not finite numbers"),
        ([2.5, 2.5], {"scale": "continuous"}, "one value throughout"),
        ([1, 2], {"bounds": (0, 5)}, "needs scale='continuous'"),
        ([1, 2], {"scale": "continuous", "bounds": (5, 0)}, "low and the high end"),
        (["x", "y"], {"scale": "nominal", "reverse": ["a"]}, "no direction"),
        (list(range(200)), {"scale": "nominal"}, "200 different classes"),
        (["x", "y"], {}, "scale='nominal'"),
        ([1.25, 2], {}, "scale='continuous'"),
    ],
)
def test_invalid_input_is_rejected(values, options, message):
    with pytest.raises(cct.DataError, match=message):
        read_values(values, **options)
