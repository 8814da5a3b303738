import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

from ccttools.data import Ratings
from ccttools.utils.errors import DataError


def assert_ratings_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.codes, expected.codes)
    assert actual.categories == expected.categories
    for role, labels in actual.labels.items():
        pd.testing.assert_index_equal(labels, expected.labels[role])


def test_ratings_are_immutable(long, read):
    ratings, before = read(long), read(long.copy())
    long.loc[:, ["score", "age"]] = 1
    codes = ratings.codes
    codes.iloc[:] = 0
    ratings.labels.clear()
    pd.testing.assert_frame_equal(ratings.to_frame(), before.to_frame())
    with pytest.raises(dataclasses.FrozenInstanceError):
        ratings.codes = codes


def test_take_keeps_every_item(long, read):
    subset = read(long).take([13, 1])
    assert subset.to_frame()[["patient", "question", "score"]].to_numpy().tolist() == [
        [9, "sleep", 4],
        [101, "sleep", 2],
    ]
    assert (subset.labels["subject"].tolist(), subset.labels["item"].tolist()) == ([9, 101], ["mood", "sleep"])
    assert subset.n_categories.tolist() == [5, 5]
    assert subset.covariate("role", "item").isna().tolist() == [True, False]
    assert subset.audit().category_use.sum(axis=1).tolist() == [0, 2]
    for invalid in ([], [True], [99], [0.5]):
        with pytest.raises(DataError):
            subset.take(invalid)


def test_with_categories(long, read):
    ratings = read(long, reverse=["mood"])
    assert ratings.with_categories(np.zeros(24, int)).to_frame()["score"].tolist() == [5, 1] * 12
    for invalid in (np.full(24, 5), np.full(24, -1), np.full(24, np.nan), [0]):
        with pytest.raises(DataError):
            ratings.with_categories(invalid)


def test_state_round_trips_through_json(long, read):
    long["on"] = pd.to_datetime("2024-01-01") + pd.to_timedelta(long.index % 2, unit="D")
    long.loc[0, "score"] = 99
    ratings = read(long, subject=["patient", "role"], time="on", reverse="mood", missing=np.array([99]))
    settings, arrays = ratings.to_state()
    assert {array.dtype.kind for array in arrays.values()} <= {"i", "f"}
    restored = Ratings.from_state(json.loads(json.dumps(settings, allow_nan=False)), arrays)
    assert_ratings_equal(restored, ratings)
    assert restored.to_state()[0] == settings
    assert str(restored.audit()) == str(ratings.audit())
    pd.testing.assert_frame_equal(restored.to_frame(), ratings.to_frame())
    for corrupted in ({"rater": arrays["rater"] + 1}, {"category": arrays["category"] - 1}, {"item": [0]}):
        with pytest.raises(DataError, match="damaged"):
            Ratings.from_state(settings, arrays | corrupted)


def test_rows_match_the_fitted_labels(long, read):
    ratings = read(long, reverse="mood")
    new = pd.DataFrame({"patient": [101.0, "101", " 9", "new", 7], "rater": "Ann ", "item": "sleep", "score": "?"})
    rows = ratings.rows(new)
    fitted = ratings.labels["subject"].get_indexer(rows.labels["subject"])
    assert fitted[rows.codes["subject"]].tolist() == [2, 2, 0, -1, -1]
    assert list(rows.codes) == ["subject", "item", "rater", "occasion"]
    assert (rows.codes["item"].tolist(), rows.labels["item"].tolist()) == ([1] * 5, ["mood", "sleep"])
    assert (rows.labels["rater"].tolist(), rows.reversed.tolist()) == (["Ann"], [True, False])
    text = read(long.astype({"patient": str}))
    assert text.rows(new.head(1)).labels["subject"].tolist() == ["101"]
    assert [text.position("subject", label) for label in (101, 101.0, " 101", np.int32(101))] == [2] * 4
    with pytest.raises(DataError, match=r"no rater 'ann'. Did you mean 'Ann'"):
        ratings.position("rater", "ann")


def test_rows_from_files_and_other_ratings(long, read, write):
    ratings = read(long)
    renamed = read(long.rename(columns={"patient": "who"}), subject="who")
    for source in (write(long.drop(columns="score").to_csv(index=False)), renamed):
        rows = ratings.rows(source)
        pd.testing.assert_frame_equal(rows.codes, ratings.codes.drop(columns="category"))
        assert rows.covariate("age", "subject").tolist() == [29, 40, 34.5, 51]


def test_rows_need_the_fitted_roles(long, read):
    ratings = read(long)
    for column in ("patient", "judge", "question"):
        with pytest.raises(DataError, match=f"no column '{column}'"):
            ratings.rows(long.drop(columns=column))
    with pytest.raises(DataError, match=r"not fitted: 'slep'.*Did you mean 'sleep'"):
        ratings.rows(long.replace("sleep", "slep"))
    assert len(read(long[long["question"] == "mood"]).rows(long.drop(columns="question"))) == 24


def test_rows_find_fitted_occasions():
    frame = pd.DataFrame({"on": ["13/01/2024", "01/02/2024"], "rating": [1, 2]})
    ratings = Ratings.from_long(frame, occasion="on")
    rows = ratings.rows(pd.DataFrame({"on": pd.to_datetime(["2024-02-01", "2024-05-01"])}))
    assert ratings.labels["occasion"].get_indexer(rows.labels["occasion"]).tolist() == [1, -1]
    assert not ratings.rows(pd.DataFrame({"other": [1]})).has("occasion")


def test_new_ratings_take_the_fitted_scale(long, read):
    ratings = read(long, reverse="mood", missing=99)
    new = pd.DataFrame({"patient": 1, "judge": ["Bo", "Bo", "Cy"], "question": ["mood", "sleep", "mood"]})
    new["score"] = [2, 3, 99]
    wide = pd.DataFrame({"patient": 1, "judge": ["Bo", "Cy"], "sleep": [3, None], "mood": [2, 99]})
    for source in (new, wide, read(new.head(2))):
        assert ratings.new_ratings(source).codes["category"].tolist() == [3, 2]
    with pytest.raises(DataError, match="not on the scale"):
        ratings.new_ratings(new.assign(score=6))
    with pytest.raises(DataError, match="no column 'score'"):
        ratings.new_ratings(new.drop(columns="score"))


def test_new_wide_rows_are_subjects():
    wide = pd.DataFrame({"a": [1, 2], "b": [3, 1]}, index=["x", "y"])
    ratings = Ratings.from_wide(wide, items=["b", "a"])
    assert_ratings_equal(ratings.new_ratings(wide), ratings)


def test_new_column_names_avoid_those_in_use():
    wide = pd.DataFrame({"item": [7, 8], "a": [1, 2], "rating": ["x", "y"]})
    frame = Ratings.from_wide(wide, items="a", subject="item").to_frame()
    assert frame.to_dict("list") == {
        "item": [7, 8],
        "item_": ["a", "a"],
        "rating": [1, 2],
        "rating_": ["x", "y"],
    }


@pytest.fixture(params=range(5))
def random_wide(request):
    rng = np.random.default_rng(request.param)
    forms = rng.choice(12 * 11, size=40, replace=False)
    frame = pd.DataFrame(rng.integers(1, 6, (40, 3)), columns=["q1", "q2", "q10"]).mask(rng.random((40, 3)) < 0.2)
    return frame.assign(subject=forms // 11, rater=[f"r{number}" for number in forms % 11])


def read_wide(frame, **options):
    return Ratings.from_wide(frame, items=["q1", "q2", "q10"], subject="subject", rater="rater", **options)


def test_row_order_only_orders_the_codes(random_wide):
    def sort_ratings(ratings):
        return ratings.take(np.lexsort(ratings.codes.to_numpy().T))

    shuffled = random_wide.sample(frac=1, random_state=0)
    assert_ratings_equal(sort_ratings(read_wide(shuffled)), sort_ratings(read_wide(random_wide)))


def test_relabelling_and_shifting_keep_the_codes(random_wide):
    changed = random_wide.assign(subject="p" + random_wide["subject"].astype(str))
    changed[["q1", "q2", "q10"]] -= 3
    pd.testing.assert_frame_equal(read_wide(changed).codes, read_wide(random_wide).codes)


def test_reversing_equals_recoding(random_wide):
    recoded = random_wide.assign(q2=6 - random_wide["q2"])
    assert_ratings_equal(read_wide(recoded, reverse=["q2"]), read_wide(random_wide))


def test_wide_long_and_file_agree(random_wide, write):
    ratings = read_wide(random_wide, reverse=["q1"])
    stacked = random_wide.set_index(["subject", "rater"]).rename_axis(columns="item").stack().to_frame("rating")
    for source in (stacked, ratings.to_frame(), write(stacked.to_csv())):
        assert_ratings_equal(
            Ratings.from_long(source, subject="subject", rater="rater", item="item", reverse=["q1"]), ratings
        )
