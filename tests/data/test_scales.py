import numpy as np
import pandas as pd
import pytest

from ccttools.data import Ratings
from ccttools.utils.errors import DataError

WORDS = ["low", "medium", "high"]


def read_values(values, **options):
    return Ratings.from_long(pd.DataFrame({"id": range(len(values)), "rating": values}), subject="id", **options)


def get_categories(ratings):
    return ratings.codes["category"].tolist()


@pytest.mark.parametrize("first", [1, 0, -2, 1.0, -1, 95])
def test_any_coding_gives_the_same_categories(first):
    ratings = read_values([first + step for step in (4, 0, 2, 1, 3)])
    assert get_categories(ratings) == [4, 0, 2, 1, 3]
    assert ratings.categories == {"rating": tuple(range(int(first), int(first) + 5))}
    assert {type(code) for code in ratings.categories["rating"]} == {int}


def test_unused_categories_are_kept():
    assert get_categories(read_values([1, 2, 4])) == [0, 1, 3]
    declared = read_values([2, 4], scale=range(1, 6))
    assert (get_categories(declared), declared.n_categories.tolist()) == ([1, 3], [5])


def test_scales_may_differ_by_item():
    frame = pd.DataFrame({"yes": [0, 1], "word": ["high", "low"], "a": [1, 3], "b": [2, 4]})
    ratings = Ratings.from_wide(frame, items=frame.columns, scale={"yes": [0, 1], "word": WORDS}, reverse="word")
    assert ratings.categories == {"yes": (0, 1), "word": tuple(WORDS), "a": (1, 2, 3, 4), "b": (1, 2, 3, 4)}
    assert get_categories(ratings) == [0, 0, 0, 1, 1, 2, 2, 3]
    assert ratings.reversed.tolist() == [False, True, False, False]
    np.testing.assert_array_equal(ratings.points[:2], [[0, 1, np.nan, np.nan], [1, 2, 3, np.nan]])
    assert ratings.to_frame()["rating"].tolist() == [0, "high", 1, 2, 1, "low", 3, 4]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["High ", "low", "medium"], {"scale": WORDS}),
        (pd.Categorical(["high", "low", "medium"], WORDS, ordered=True), {}),
        (pd.Categorical(["high", "low", "medium"], [*WORDS, "unsure"], ordered=True), {"missing": "unsure"}),
    ],
)
def test_text_takes_the_specified_order(values, options):
    ratings = read_values(values, **options)
    assert (get_categories(ratings), ratings.categories["rating"]) == ([2, 0, 1], tuple(WORDS))


@pytest.mark.parametrize("values", [WORDS, pd.Categorical(WORDS), pd.Categorical(WORDS, WORDS)])
def test_text_is_never_sorted_alphabetically(values):
    with pytest.raises(DataError, match=r"order is not known: 'low' \(1 time\).*scale="):
        read_values(values)


def test_numbers_in_text_sort_as_numbers():
    assert get_categories(read_values([str(n) for n in range(10, 0, -1)])) == list(range(9, -1, -1))
    assert get_categories(read_values(["10", "1", "2"])) == [9, 0, 1]
    assert get_categories(read_values(["10", "1", "2"], scale=[1, 2, 10])) == [2, 0, 1]
    assert get_categories(read_values(pd.Categorical(["10", "1", "2"], ordered=True))) == [2, 0, 1]


def test_booleans_are_binary():
    assert get_categories(read_values([True, False])) == get_categories(read_values(["TRUE", "false"])) == [1, 0]


def test_half_points_must_be_declared():
    with pytest.raises(DataError, match=r"not whole numbers: 2\.5 \(2 times\), in rows 1, 3"):
        read_values([1, 2.5, 3, 2.5])
    assert get_categories(read_values([2, 2.5, 3], scale=[2, 2.5, 3])) == [0, 1, 2]


@pytest.mark.parametrize(
    ("scale", "outliers"),
    [
        (range(1, 6), [99]),
        (range(1, 6), [-9]),
        (range(1, 6), [9]),
        (range(1, 6), [-1]),
        (range(1, 6), [8, 9]),
        (range(1, 6), [-9, 9, 99]),
        (range(1, 6), [-99, -88, -77]),
        (range(2), [9]),
        (range(2), [97, 98, 99]),
        (range(-3, 4), [-9]),
        (range(11), [77, 88, 99]),
        (range(1, 21), [99]),
        (range(101), [999]),
        (range(81), [-9]),
        ([1, 5], [99]),
        ([3, 4, 5], [9]),
        ([1, 2, 3], [-1]),
    ],
)
def test_outlier_codes_are_rejected_unless_declared_missing(scale, outliers):
    values = [*scale, *outliers, *outliers]
    with pytest.raises(DataError) as error:
        read_values(values)
    assert f"{outliers[0]} (2 times)" in str(error.value)
    assert f"missing={outliers}" in str(error.value)
    ratings = read_values(values, missing=outliers)
    assert ratings.categories["rating"] == tuple(range(scale[0], scale[-1] + 1))
    assert (len(ratings), ratings.audit().n_missing) == (len(scale), 2 * len(outliers))


@pytest.mark.parametrize(
    "values",
    [
        [1, 5],
        [1, 2, 5],
        [1, 2, 3, 7],
        [-2, 0, 2],
        [1, 2, 3, 4, 5, 6, 7, 9],
        [0, *range(3, 11)],
        [0, 25, 50, 75, 100],
        [0, *range(70, 101)],
        [*range(30), 100],
    ],
)
def test_gaps_in_real_scales_are_kept(values):
    assert get_categories(read_values(values)) == [value - values[0] for value in values]


@pytest.mark.parametrize("seed", range(20))
def test_sparse_sliders_are_kept(seed):
    rng = np.random.default_rng(seed)
    values = np.rint(100 * rng.beta(*rng.uniform(0.5, 4, size=2), size=20)).astype(int)
    assert get_categories(read_values(values)) == (values - values.min()).tolist()


def test_a_rating_outside_the_declared_scale_is_rejected():
    with pytest.raises(DataError, match=r"not on the scale \(1 to 5\): 0 \(2 times\), in rows 0, 2"):
        read_values([0, 1, 0, 5], scale=range(1, 6))


@pytest.mark.parametrize("blank", [np.nan, None, pd.NA, "", "  ", "NA", "n/a", "."])
def test_blanks_are_dropped_and_counted(blank):
    ratings = read_values(pd.Series([1, blank, 3], dtype=object))
    assert (get_categories(ratings), ratings.labels["subject"].tolist()) == ([0, 2], [0, 2])
    assert ratings.audit().n_blank == 1


def test_a_declared_category_is_never_a_blank():
    assert get_categories(read_values(["-", "0", "+"], scale=["-", "0", "+"])) == [0, 1, 2]
    with pytest.raises(DataError, match="'None'"):
        read_values(["None", "mild"], scale=["mild", "severe"])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (range(102), {}, "102 categories.*limit is 101"),
        (np.arange(3000) * 10**9, {}, "limit is 101"),
        (np.linspace(0, 1, 3000), {}, "limit is 101"),
        ([1, 2], {"scale": range(10**12)}, "limit is 101"),
        ([1, 2], {"scale": "continous"}, "Did you mean 'continuous'"),
        ([1, 2], {"scale": 5}, "List them"),
        ([1, 2], {"scale": [1, 2, 2]}, "all different"),
        ([1, 2], {"scale": [1, 2, 9], "missing": [9]}, "also in missing="),
        ([1, 2], {"reverse": ["ratin"]}, "no item 'ratin', which reverse= names. Did you mean 'rating'"),
        ([1, 2], {"scale": {"ratin": [1, 2]}}, "Did you mean 'rating'"),
        ([3, 3], {}, "one value throughout"),
        ([None, None], {}, "no ratings"),
        ([1, 2, np.inf], {}, "inf"),
    ],
)
def test_invalid_input_is_rejected(values, options, message):
    with pytest.raises(DataError, match=message):
        read_values(values, **options)
