import datetime

import numpy as np
import pandas as pd
import pytest

from ccttools.data import Ratings
from ccttools.utils.errors import DataError


def read_with_role(role, values, **options):
    frame = pd.DataFrame({"x": values, "rating": np.arange(len(values)) % 2})
    return Ratings.from_long(frame, **{role: "x"}, repeats=True, **options)


def test_codes_index_the_labels(long, read):
    ratings = read(long)
    assert ratings.codes.dtypes.to_dict() == dict.fromkeys(
        ["subject", "item", "rater", "occasion", "category"], np.int32
    )
    assert ratings.labels["subject"].tolist() == [9, 30, 101, 205]
    assert ratings.labels["rater"].tolist() == ["Ann", "r2", "r10"]
    assert ratings.labels["occasion"].tolist() == ["all"]
    assert [ratings.has(role) for role in ("rater", "occasion", "time")] == [True, False, False]
    assert ratings.labels["rater"][ratings.codes["rater"]].tolist() == long["judge"].tolist()
    assert repr(ratings) == "<Ratings: 24 ratings, 4 subjects, 2 items, 3 raters; scale 1 to 5>"


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([205.0, 101.0], [101, 205]),
        (["205", "101"], ["101", "205"]),
        (["Ann ", "ann", " Ann", "Zoë"], ["Ann", "ann", "Zoë"]),
        (["Zo\u00eb", "Zoe\u0308"], ["Zo\u00eb"]),
        ([101, "101", "x"], ["101", "x"]),
        ([2**62 + 1, 2**62], [2**62, 2**62 + 1]),
        (pd.Categorical(["a", "c"], ["c", "b", "a"]), ["c", "a"]),
        (pd.Categorical(["r10", "r2"]), ["r2", "r10"]),
        (pd.to_datetime(["2024-03-01", "2024-01-02"]), ["2024-01-02", "2024-03-01"]),
    ],
)
def test_labels(values, labels):
    index = read_with_role("rater", values).labels["rater"]
    assert index.tolist() == labels
    assert index.dtype in ("int64", "str")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["007", "7"], ["007", "7"]),
        (["NA", "null"], ["NA", "null"]),
        (["205", "101.0"], [101, 205]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1e3", "=1+1"], ["1e3", "=1+1"]),
        (["9" * 20, "9" * 19], ["9" * 19, "9" * 20]),
    ],
)
def test_labels_in_a_file(write, cells, labels):
    path = write(f"rater,rating\n{cells[0]},1\n{cells[1]},2\n")
    assert Ratings.from_long(path, rater="rater").labels["rater"].tolist() == labels


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a", " ", None], "'x' is empty in rows 1, 2"),
        ([1e17, 2e17], "may have merged"),
        (["1.23457E+15", "12"], "shortened"),
        (["#REF!", "12"], "'#REF!' in row 0"),
    ],
)
def test_blank_or_corrupted_ids_are_rejected(values, message):
    with pytest.raises(DataError, match=message):
        read_with_role("subject", values)


def test_a_row_without_a_rating_changes_nothing(long, read):
    extra = pd.DataFrame({"patient": ["total", None, 9], "judge": [None, None, "Bo"], "age": [1, 2, 3]})
    ratings = read(pd.concat([extra, long], ignore_index=True))
    pd.testing.assert_frame_equal(ratings.to_frame(), read(long).to_frame())


def test_a_subject_from_several_columns():
    frame = pd.DataFrame({"doc": [10, 2, 2], "system": ["M8", "M10", "M8"], "rating": [1, 2, 3]})
    ratings = Ratings.from_long(frame, subject=["doc", "system"])
    assert ratings.labels["subject"].tolist() == ["2 / M8", "2 / M10", "10 / M8"]
    assert ratings.position("subject", (10.0, "M8")) == ratings.position("subject", "10 / M8") == 2
    assert ratings.covariate("system", "subject").tolist() == ["M8", "M10", "M8"]
    pd.testing.assert_frame_equal(ratings.keep_columns([]).to_frame(), frame)
    with pytest.raises(DataError, match="share the label 'a / b / c'"):
        Ratings.from_long(frame.assign(doc=["a / b", "a", "z"], system=["c", "b / c", "z"]), subject=["doc", "system"])


def test_each_wide_row_is_a_subject(write):
    frame = pd.DataFrame({"b": [1, None, 2], "a": [2, None, None]}, index=["z", "y", "x"])
    ratings = Ratings.from_wide(frame, items=["b", "a"])
    assert ratings.labels["item"].tolist() == ["b", "a"]
    assert ratings.to_frame().to_numpy().tolist() == [["z", "b", 1], ["z", "a", 2], ["x", "b", 2]]
    for source in (frame.set_axis([5, 5, 6]), write("b,a\n1,2\n\n,\n2,\n")):
        assert Ratings.from_wide(source, items=["b", "a"]).labels["subject"].tolist() == [0, 2]
    assert not Ratings.from_wide(frame.rename_axis("who"), items=["b", "a"], rater="who").has("subject")


def test_duplicates_are_rejected_with_their_rows(long, read):
    duplicated = pd.concat([long, long.iloc[[3]]], ignore_index=True)
    with pytest.raises(DataError, match=r"subject 101, item 'sleep', rater 'r10' in rows 3, 24\..*repeats=True"):
        read(duplicated)
    assert len(read(duplicated, repeats=True)) == 25
    with pytest.raises(DataError, match=r"rows 3, 24 \(counting from 0\)"):
        read(pd.concat([long, long.iloc[[3]]]))
    with pytest.raises(DataError, match="pass rater='rater'"):
        read(long.rename(columns={"judge": "rater"}), rater=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rater": "jugde"}, "no column 'jugde'.*Did you mean 'judge'"),
        ({"rater": "patient"}, "named twice"),
        ({"rater": ["judge", "role"]}, "Only subject="),
    ],
)
def test_invalid_column_options(long, read, options, message):
    with pytest.raises(DataError, match=message):
        read(long, **options)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([10, -1, 2], [-1, 2, 10]),
        ([0.5, 10, 0.25], ["0.25", "0.5", "10"]),
        (["10", "2,5"], ["2.5", "10"]),
        (["T10", "T2"], ["T2", "T10"]),
        (["day -1", "day 1", "day -7"], ["day -7", "day -1", "day 1"]),
        (["Week 10", "Baseline", "Week 2"], ["Baseline", "Week 2", "Week 10"]),
        (["follow-up", "post", "pre"], ["pre", "post", "follow-up"]),
        (["2024 Q1", "2023 Q4"], ["2023 Q4", "2024 Q1"]),
        (["13/01/2024", "02/02/2024"], ["2024-01-13", "2024-02-02"]),
        (["1/13/2024", "12/2/2023"], ["2023-12-02", "2024-01-13"]),
        (["01.02.2024", "02.01.2024"], ["2024-01-02", "2024-02-01"]),
        (["3 Feb 2024", "1 Apr 2024"], ["2024-02-03", "2024-04-01"]),
        (["2024-1-5", "2023-12-1"], ["2023-12-01", "2024-01-05"]),
        (
            [datetime.datetime(2024, 1, 2, 9), datetime.date(2024, 1, 2)],
            ["2024-01-02", "2024-01-02T09:00:00"],
        ),
        (pd.Categorical(["autumn", "spring"], ["spring", "autumn"], ordered=True), ["spring", "autumn"]),
    ],
)
def test_occasions_are_in_chronological_order(values, labels):
    ratings = read_with_role("occasion", values)
    assert ratings.labels["occasion"].tolist() == labels
    assert Ratings.from_long(ratings.to_frame(), occasion="x").labels["occasion"].tolist() == labels


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/02/2024"], "ambiguous: '01/02/2024' may be 2024-02-01 or 2024-01-02"),
        (["13/01/2024", "01/14/2024"], "not clear"),
        (["2024-02-30", "2024-01-01"], "not clear"),
        (["spring", "autumn"], "not clear"),
        (["Q1 2024", "Q4 2023"], "not clear"),
        (["6 weeks", "3 months"], "not clear"),
    ],
)
def test_occasions_of_unknown_order_are_rejected(values, message):
    with pytest.raises(DataError, match=message):
        read_with_role("occasion", values)


def test_times():
    frame = pd.DataFrame({"visit": ["exit", "intake"], "on": ["1970-01-11", "1970-01-02"], "rating": [1, 2]})
    ratings = Ratings.from_long(frame, occasion="visit", time="on")
    assert ratings.labels["occasion"].tolist() == ["intake", "exit"]
    assert (ratings.times.tolist(), ratings.times_are_dates) == ([10, 1], True)
    assert Ratings.from_long(ratings.to_frame(), occasion="visit", time="on").times.tolist() == [10, 1]
    time_only = read_with_role("time", [2.5, 1, 2.5])
    assert (time_only.codes["occasion"].tolist(), time_only.times.tolist()) == ([1, 0, 1], [2.5, 1, 2.5])
    with pytest.raises(DataError, match="'soon' in row 1"):
        read_with_role("time", [1, "soon"])
