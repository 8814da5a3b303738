import json

import numpy as np
import pandas as pd
import pytest

from ccttools.data import Ratings
from ccttools.utils.errors import DataError

AGES = {9: 29.0, 30: 40.0, 101: 34.5, 205: 51.0}


def read_with_covariate(values):
    frame = pd.DataFrame({"id": range(len(values)), "rating": np.arange(len(values)) % 2, "x": values})
    return Ratings.from_long(frame, subject="id")


def test_units(long, read):
    ratings = read(long)
    assert ratings.columns == ("age", "role")
    assert ratings.covariate("age", "subject").to_dict() == AGES
    assert ratings.covariate("role", "rater").to_dict() == {"Ann": "nurse", "r2": "nurse", "r10": "doctor"}
    assert ratings.covariate("role", "rating").tolist() == long["role"].tolist()
    with pytest.raises(DataError, match="Did you mean 'role'"):
        ratings.covariate("roles", "rater")
    with pytest.raises(DataError, match=r"'role'.* within 4 subjects: 9 has 'nurse', 'doctor'"):
        ratings.covariate("role", "subject")


def test_a_value_specified_once_applies_to_the_subject(long, read):
    long["age"] = long["age"].mask(long["patient"].duplicated(keep="last"))
    assert read(long).covariate("age", "subject").to_dict() == AGES


@pytest.mark.parametrize(
    ("values", "expected", "dtype"),
    [
        (["12", " 7"], [12, 7], "int64"),
        (["1,5", "2", "n/a", "", "NA"], [1.5, 2, None, None, None], "float64"),
        (pd.array([1, None], dtype="Int64"), [1, None], "float64"),
        ([True, False, None], ["True", "False", None], "str"),
        (["TRUE", "false"], ["True", "False"], "str"),
        (pd.Categorical([1, 2, None]), ["1", "2", None], "str"),
        (["EU ", "NA", "None", ""], ["EU", "NA", "None", None], "str"),
        (["007", "7"], ["007", "7"], "str"),
        (["0", "1-5", "6+"], ["0", "1-5", "6+"], "str"),
    ],
)
def test_numbers_and_groups(values, expected, dtype):
    ratings = read_with_covariate(values)
    reread = Ratings.from_long(ratings.to_frame(), subject="id")
    for copy in (ratings, reread, Ratings.from_state(*ratings.to_state())):
        pd.testing.assert_series_equal(
            copy.covariate("x", "subject"),
            pd.Series(expected, dtype=dtype),
            check_names=False,
            check_index=False,
        )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["11", "13", "12 years"], "'12 years' cannot be read"),
        (["10%", "20%"], "'10%', '20%' cannot be read"),
        (["1,200", "800"], "decimals or thousands"),
        (["1,5", "2.5"], "decimals or thousands"),
        ([1.0, np.inf], "'inf'"),
    ],
)
def test_ambiguous_numbers_are_rejected_only_on_access(values, message):
    ratings = read_with_covariate(values)
    ratings.audit(), ratings.to_frame()
    for copy in (ratings, Ratings.from_state(*ratings.to_state())):
        with pytest.raises(DataError, match=message):
            copy.covariate("x", "subject")


def test_an_unused_column_may_have_any_type():
    ratings = read_with_covariate([["a", "list"], {"a": "dict"}, object()])
    assert len(ratings.to_frame()) == len(Ratings.from_state(*ratings.to_state())) == 3


def test_groups_stay_groups_in_a_subset_and_in_new_rows():
    ratings = read_with_covariate(["1", "a", "b"])
    assert ratings.take([0]).covariate("x", "subject").tolist() == ["1"]
    assert ratings.rows(pd.DataFrame({"id": [5], "x": [1]})).covariate("x", "subject").tolist() == ["1"]


def test_dropped_columns_and_rows_are_absent_from_all_output(long, read):
    ratings = read(long.assign(name="Secret")).keep_columns(["role"]).take(long["role"] == "nurse")
    assert ratings.columns == ("role",)
    stored = json.dumps(ratings.to_state()[0]) + ratings.to_frame().to_csv() + str(ratings.audit())
    assert "Secret" not in stored and "doctor" not in stored


def test_side_tables(long, read, write):
    table = pd.DataFrame({"patient": [205, 101, 77, 30, 9], "height": [4, 3, 0, 2, 1]})
    sources = [
        table,
        table.set_index("patient"),
        table.set_index("patient").rename_axis(None),
        table.astype({"patient": float}).rename(columns={"patient": "subject"}),
        pd.concat([table, table]),
        write("Heights\n" + table.to_csv(index=False, sep=";") + ";\n"),
    ]
    for source in sources:
        assert read(long, subjects=source).covariate("height", "subject").tolist() == [1, 2, 3, 4]


def test_an_incomplete_side_table_drops_no_rater(long, read):
    ratings = read(long, raters=pd.DataFrame({"judge": ["r2"], "site": ["Oslo"]}))
    assert ratings.covariate("site", "rater").fillna("?").tolist() == ["?", "Oslo", "?"]
    assert any("'Ann', 'r10'" in note for note in ratings.audit().notes)


def test_conflicting_side_tables(long, read):
    table = pd.DataFrame({"patient": [9, 9, 30], "height": [1, 2, 3], "sex": "f", "age": 5})
    ratings = read(long, subjects=table)
    assert ratings.covariate("sex", "subject")[9] == "f"
    with pytest.raises(DataError, match="several values for 9"):
        ratings.covariate("height", "subject")
    with pytest.raises(DataError, match="two tables"):
        ratings.covariate("age", "subject")
    assert read(long, subjects=long[["patient", "age"]]).covariate("age", "subject").to_dict() == AGES


def test_side_tables_that_cannot_be_joined(long, read):
    long["patient"] = long["patient"].rank(method="dense")
    with pytest.raises(DataError, match=r"no column 'patient'.*Did you mean 'patients'"):
        read(long, subjects=pd.DataFrame({"patients": range(1, 9), "height": range(8)}))
    with pytest.raises(DataError, match="None of the subjects"):
        read(long, subjects=pd.DataFrame({"patient": ["P1"], "height": [1]}))
    with pytest.raises(DataError, match="rater="):
        read(long, rater=None, repeats=True, raters=long)


def test_side_tables_for_joined_and_numbered_subjects(long, read):
    table = pd.DataFrame({"patient": [9.0], "judge": ["r2"], "x": [1]})
    for source in (table, table.set_index(["patient", "judge"]).rename_axis([None, None])):
        ratings = read(long, subject=["patient", "judge"], rater=None, subjects=source)
        assert ratings.covariate("x", "subject").dropna().to_dict() == {"9 / r2": 1}
    wide = Ratings.from_wide(pd.DataFrame({"a": [1, None, 2]}), items="a", subjects=pd.DataFrame({"x": [5, 6, 7]}))
    assert wide.covariate("x", "subject").to_dict() == {0: 5, 2: 7}
