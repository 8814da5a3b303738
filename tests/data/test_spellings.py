"""Variants of the data errors in `cases/`, and valid data that resembles them."""

import json
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlwt

from ccttools.data import Ratings
from ccttools.data.formats import compression
from ccttools.data.short_labels import shorten_labels
from ccttools.utils.errors import DataError

WIDE = "id,q1,q2\ns1,1,2\ns2,2,2\ns3,3,4\ns4,4,4\ns5,5,5\ns6,3,1\n"
NAMED = "id,q1,q2\nAnn,1,2\nBo,2,2\nCy,3,4\nDi,4,4\nEd,5,5\nFlo,3,1\n"
VALUES = [1, 2, 2, 2, 3, 4, 4, 4, 5, 5, 3, 1]


def read_wide(source, **options):
    return Ratings.from_wide(source, **{"items": ["q1", "q2"], "subject": "id"} | options)


def read_values(values, **options):
    return Ratings.from_long(pd.DataFrame({"id": range(len(values)), "rating": values}), subject="id", **options)


def read_column(values, **options):
    frame = pd.DataFrame({"id": range(len(values)), "x": values, "rating": np.arange(len(values)) % 2})
    return Ratings.from_long(frame, subject="id", **options)


def get_values(ratings):
    return ratings.to_frame()[ratings.rating_column].tolist()


@pytest.mark.parametrize(
    "text",
    [
        WIDE + "Mean,3,3\nSD,1.41,1.55\nN,6,6\n",
        WIDE + "\nGrand Total:,18,18\n",
        WIDE + "TOTAL,40,41\n",
        WIDE + "Class average,3.00,3.00\n",
        WIDE + "Max,5,5\n",
        WIDE + "合計,18,18\n",
        WIDE + ",18,18\n",
        WIDE + "count,6,6\nmean,3.0,3.0\nstd,1.414214,1.549193\nmin,1,1\n25%,2.25,2\n50%,3,3\nmax,5,5\n",
        WIDE.replace("s4,", "Ward A Total,6,8\ns4,") + "Ward B Total,12,10\n",
        WIDE.replace("s1,", "Average,3,3\ns1,"),
        NAMED + "Min,1,1\nMax,5,5\n",
        NAMED + "Mittelwert,3,3\n",
        WIDE.replace("s1,", "Who,How clear was it?,How useful was it?\ns1,"),
        WIDE.replace("s1,", "ID,Clarity,Usefulness\ns1,"),
        WIDE.replace("s4,", "\n\ufeffID,Q1,Q2\ns4,"),
        WIDE.replace(",", "  ").replace("\n", " \n "),
    ],
)
@pytest.mark.parametrize("options", [{}, {"subject": None}, {"scale": "nominal"}, {"scale": range(1, 6)}])
def test_rows_that_are_not_data_are_dropped(write, text, options):
    ratings = read_wide(write(text), **options)
    assert (get_values(ratings), len(ratings.labels["subject"]), len(ratings.unrated_subjects)) == (VALUES, 6, 0)


@pytest.mark.parametrize(
    "text",
    [
        NAMED.replace("Ed", "Max"),
        NAMED.replace("Flo", "Max").replace("Ann", "Min"),
        NAMED.replace("Flo", "Total"),
        NAMED.replace("Flo,3,1", "Mean Girls,3,3\nFlo,3,1").replace("Bo,2,2\n", ""),
        WIDE.replace("s6", "Max"),
    ],
)
def test_subjects_with_the_names_of_statistics_are_kept(write, text):
    assert len(read_wide(write(text))) == 12


def test_summaries_in_an_index_in_counts_and_in_columns(write):
    table = pd.read_csv(write(WIDE), index_col=0).rename_axis(None)
    assert get_values(read_wide(pd.concat([table, table.describe()]), subject=None)) == VALUES
    for total in ("Total,,9", ",,9"):
        ratings = read_wide(write(f"q1,q2,n\n1,2,4\n2,2,5\n{total}\n"), subject=None, count="n")
        assert (len(ratings), len(ratings.unrated_subjects)) == (18, 0)
    with pytest.raises(DataError, match="'A_total', which may summarize"):
        read_pattern(["A_x", "A_total", "B_x", "B_total"])


def test_error_cells_in_an_xls_file(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Ratings")
    for row, cell in enumerate(["rating", 1, 2]):
        sheet.write(row, 0, cell)
    sheet.row(3).set_cell_error(0, "#REF!")
    workbook.save(tmp_path / "a.xls")
    with pytest.raises(DataError, match=r"'#REF!' \(1 time\), in row 4"):
        Ratings.from_wide(tmp_path / "a.xls", items="rating")


def test_summaries_in_a_long_table():
    table = pd.DataFrame(
        {"subject": np.repeat(["a", "b", "c"], 2), "rater": ["x", "y"] * 3, "rating": [1, 2, 2, 4, 3, 3]}
    )
    by_subject = table.groupby("subject", as_index=False)["rating"].mean().assign(rater="Average")
    by_rater = table.groupby("rater", as_index=False)["rating"].sum().assign(subject="Total")
    for summary in (by_subject, by_rater):
        ratings = Ratings.from_long(pd.concat([table, summary]), subject="subject", rater="rater")
        pd.testing.assert_frame_equal(ratings.to_frame(), table)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (WIDE + "Median,2,2\n", {}, "'Median' in row 8 .* subject or a summary"),
        (NAMED + "Max,5,5\n", {}, "'Max' in row 8 .* subject or a summary"),
        (WIDE.replace("s1,", "Who,Clarity,Usefulness\ns1,"), {"scale": "nominal"}, "second header row"),
        (WIDE.replace("s4,", "id,q2,q1\ns4,"), {}, "repeated in row 5 .* another order"),
        ("s1,1,2\ns2,2,2\ns3,3,4\n", {"items": [1, 2], "subject": None}, "no header row"),
        ("2,1\n2,2\n1,2\n3,3\n", {"items": [1, 2], "subject": None}, "no header row"),
        ("x,y\nA,A\nA,B\nB,B\n", {"items": ["A", "B"], "subject": None, "scale": "nominal"}, "no column 'A'"),
        (WIDE.replace("s4,4,4", "s4,#WERT!,Err:502"), {"scale": "nominal"}, "spreadsheet errors: '#WERT!'.*'Err:502'"),
        ('id,n,q1,q2\ns1,"long,1,2\ns2,x,2,2\ns3,5",3,4\ns4,x,3,1\n', {}, "Row 2 .* closes 2 lines later"),
        ('id,q1,q2,n\ns1,1,2,"long\ns2,2,2,5"\ns3,3,4,x\n', {}, "Row 2 .* closes 1 line later"),
        (WIDE, {"encoding": "latin-99"}, "not the name of a text encoding"),
        (WIDE, {"raters": ["q1"]}, "both list columns"),
        (WIDE, {"items": None}, "items= or raters="),
        (WIDE, {"item": "id", "subject": None}, "give the item"),
        (WIDE, {"items": None, "column_pattern": "{judge}"}, "must contain one or more of"),
        (WIDE, {"items": None, "column_pattern": "{rater}_{item}"}, "No column .* matches"),
        (WIDE, {"items": [1, 3], "column_pattern": "q{item}"}, "items= lists 3"),
        (WIDE, {"items": None, "raters": ["q1"], "count": "q2"}, "Leave out subject="),
        (
            WIDE.replace("3,1", "3,1.000").replace("s2,2,2", "s2,2,-2"),
            {"items": "q1", "count": "q2"},
            "'-2', '1.000' in rows 3, 7",
        ),
        (WIDE.replace("3,1", "3,1e12"), {"items": "q1", "count": "q2"}, "limit is 30,000,000"),
        (WIDE, {"missing": {"agee": 1}}, "keys of missing="),
    ],
)
def test_ambiguous_tables_are_rejected(write, text, options, message):
    with pytest.raises(DataError, match=message):
        read_wide(write(text), **options)


@pytest.mark.parametrize(
    ("text", "options", "count"),
    [
        ("Study\n1,2,3\n1,2,3\n3,1,2\n", {"items": [1, 2, 3]}, 6),
        (",0,1\n0,1,2\n1,2,1\n", {"items": [0, 1]}, 4),
        ("205,101\n1,2\n2,1\n", {"raters": [205, 101]}, 4),
        ("A,B\nA,B\nB,B\nC,A\n", {"raters": ["A", "B"], "scale": "nominal"}, 6),
        ('q,n,m\n1,"Fine, but\nslow, dull, and 2 long",x\n2,ok,y\n', {"items": "q"}, 2),
        ('q\tn\n1\t"Good" work\n2\t"open\n', {"items": "q"}, 2),
        ('q\tn\n1\t"two\nlines"\n2\tok\n', {"items": "q"}, 2),
    ],
)
def test_valid_tables_that_resemble_faults(write, text, options, count):
    assert len(Ratings.from_wide(write(text), **options)) == count


@pytest.mark.parametrize(
    "form",
    [
        "{n} - {t}",
        "{n}-{t}",
        "{n} = {t}",
        "{n}. {t}",
        "{n}: {t}",
        "({n}) {t}",
        "{n}) {t}",
        "{n} {t}",
        "{t} ({n})",
        "{n} ({t})",
        "{n}, {t}",
        "{t} - {n}",
    ],
)
@pytest.mark.parametrize("low", [0, -2])
def test_numbered_labels(form, low):
    labels = [form.format(n=low + k, t=t) for k, t in enumerate(["Never", "Rarely", "At times", "Often", "Always"])]
    only_endpoints = [labels[0], *map(str, range(low + 1, low + 4)), labels[4]]
    for scale in (labels, only_endpoints):
        categorical = pd.Categorical(scale, ordered=True)
        for ratings in (read_values(scale), read_values(scale, scale=scale), read_values(categorical)):
            assert ratings.points[0].tolist() == list(range(low, low + 5))
            assert ratings.codes["category"].tolist() == list(range(5))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1 week", "2 days", "3 months"], "no order"),
        (["0", "1-2 times", "3 or more"], "no order"),
        (["1 - Low", "2 - Mid", "1 - High"], "several labels"),
        (["1 - Low", "2 - High", "3 - Don't know"], r"Don't know.*missing=\[3\]"),
        (["0 - N/A", "1 - Low", "2 - High"], r"missing=\[0\]"),
        (['[{"rating": 1}, {"rating": 2}]', '[{"rating": 1}]'], "exactly one rating"),
        ([*VALUES, 2.5], "not whole numbers"),
        ([*VALUES * 9, 2.5, 3.5, 1.5], "not whole numbers"),
    ],
)
def test_ambiguous_ratings_are_rejected(values, message):
    with pytest.raises(DataError, match=message):
        read_values(values)


@pytest.mark.parametrize(
    "values",
    [
        ["1 - No", "2 - Don't know", "3 - Yes"],
        ["1 - Not sure", "2 - Sure", "3 - Very sure"],
        ["1 star", "2 stars", "3 stars"],
    ],
)
def test_midpoints_and_endpoints_are_not_nonresponse(values):
    assert get_values(read_values(values)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("scale", "outliers"),
    [
        (range(1, 6), [0, 0]),
        (range(1, 8), [0]),
        (range(1, 5), [0]),
        (range(1, 3), [0]),
        (range(5), [-1]),
        (range(1, 6), [6]),
        (range(1, 6), [7]),
        (range(1, 8), [9] * 15),
        (range(1, 5), [6]),
        (range(11), [11]),
        (range(1, 6), [0, 7]),
    ],
)
def test_rare_codes_next_to_the_scale(scale, outliers):
    values = [*scale] * 30 + outliers
    with pytest.raises(DataError, match=rf"missing=\{sorted(set(outliers))}"):
        read_values(values)
    assert len(read_values(values, scale=range(min(values), max(values) + 1))) == len(values)


@pytest.mark.parametrize(
    ("low", "counts"),
    [
        (0, [12, 20, 20, 20, 20, 20]),
        (0, [2, 10, 30, 40, 20, 5]),
        (1, [300, 60, 20, 8, 1]),
        (1, [20, 20, 0, 20, 20]),
        (1, [9, 9, 0, 9]),
        (1, [50, 40, 20, 9, 3, 0, 1]),
        (0, [2, 30, 200, 90]),
    ],
)
def test_sparse_categories_of_real_scales_are_kept(low, counts):
    assert read_values(np.repeat(low + np.arange(len(counts)), np.array(counts, int))).n_categories[0] == len(counts)


def test_markers_among_classes():
    assert (
        len(read_values(["cat", "dog", "NA", "-"], scale="nominal"))
        == len(read_values(["No", "OK", "NA"], scale="nominal"))
        == 2
    )
    for values in (["EU", "NA", "SA"], ["+", "?", "++"]):
        with pytest.raises(DataError, match="class or a blank"):
            read_values(values, scale="nominal")
    assert read_values([0, 0.5, 1] * 3).categories["rating"] == (0, 0.5, 1)


@pytest.mark.parametrize(
    "values",
    [
        ["12/2023", "1/2024", "02/2024"],
        [202312, 202401, 202402],
        [23112023, 9012024, 18012024],
        ["11232023", "12142023", "01182024"],
        ["28NOV2023", "09JAN2024", "01FEB2024"],
        ["1.2", "1.9", "1.10"],
        ["v1.2", "v1.11", "v2"],
        ["2.9.1", "2.10.0", "2.10.3"],
        ["gpt 1.9", "gpt 1.10", "gpt 2.0"],
        ["week 0.5", "week 1.25", "week 1.5"],
        [45278.25, 45278.5, 45306],
        ["3/14/2024 9:05:09", "3/14/2024 13:05:09", "3/15/2024"],
        ["2024/03/14 12:30:00 AM EST", "2024/03/14 12:05:09\u202fPM GMT+5:30", "2024/03/14 1:00:00 AM GMT-8"],
    ],
)
def test_occasions_in_order(values):
    assert read_column(values[::-1], occasion="x").codes["occasion"].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        *(
            (values, "no year")
            for values in (
                ["28.11", "09.01"],
                ["28/11", "9/1"],
                ["11/28", "1/9"],
                ["Nov 28", "Jan 9"],
                ["28-Nov", "9-Jan"],
                ["11-28", "01-09"],
            )
        ),
        (["01022024", "03012024"], "ambiguous"),
        (["231123", "141223", "180124"], "ambiguous"),
        (["Visit 1.2", "Visit 1.11"], "not clear"),
        (pd.Categorical(["late", "early"], ["late", "early"]), "not clear"),
        (["2024/03/14 1:05:09 PM CST", "2024/03/15 1:05:09 PM CST"], "time zone 'CST'"),
    ],
)
def test_ambiguous_occasions_are_rejected(values, message):
    with pytest.raises(DataError, match=message):
        read_column(values, occasion="x")


@pytest.mark.parametrize(
    "values", [[0, 45278], [100000, 250000], [1700000000, 1700086400], [2023, 2024], [10.5, 11.25], [10.75, 11.25]]
)
def test_times_that_are_not_dates(values):
    assert read_column(values, time="x").times.tolist() == values


def test_redcap_arms_are_merged_and_conflicting_rows_are_rejected():
    events = [f"{event}_arm_{arm}" for arm in (1, 2) for event in ("intake", "week_2", "exit")]
    table = pd.DataFrame({"id": [1, 1, 1, 2, 2, 2], "event": events, "q1": [1, 2, 3, 1, 2, 3], "q2": 1})
    ratings = read_wide(table, occasion="event")
    assert ratings.labels["occasion"].tolist() == ["intake", "week_2", "exit"]
    assert ratings.new_ratings(table.tail(1)).labels["occasion"].tolist() == ["exit"]
    for rows in (table.iloc[[0, 1, 2, 4, 3, 5]], table.sort_values("event")):
        with pytest.raises(DataError, match="not clear"):
            read_wide(rows, occasion="event")


@pytest.mark.parametrize("code", [99, 999, 9999, 888, -9, -99, -1, 999.9])
def test_sentinels(code):
    ages = [21, 34, 28, 45, 39]
    with pytest.raises(DataError, match=f"'x' has {code} for subject 5"):
        read_column([*ages, code]).covariate("x", "subject")
    with pytest.raises(DataError, match=f"'x' has {code} for subject 0"):
        read_column(ages).rows(pd.DataFrame({"id": [0], "x": code})).covariate("x", "subject")


@pytest.mark.parametrize(
    "values", [[20, 55, 80, 99], [300, 999, 1500], [-1, 0, 1], [-1, 0, 1, 2, 3], [-9, -3, 0, 4], [1, 3, 6, 9]]
)
def test_ordinary_values_are_not_sentinels(values):
    assert read_column(values).covariate("x", "subject").tolist() == values


def test_new_groups_take_the_fitted_spelling():
    fitted = read_column(["Male", "Male", "MALE", "Female"])
    assert fitted.rows(pd.DataFrame({"id": [7, 8], "x": ["male", "other"]})).covariate("x", "subject").tolist() == [
        "Male",
        "other",
    ]
    assert read_column(pd.Categorical(["AA", "Aa", "aa"], ordered=True)).covariate("x", "subject").nunique() == 3


def test_covariates_on_unrated_rows_are_assigned_to_their_unit(write):
    path = write(
        "id,rater,sex,role,q1,q2\n1,A,f,nurse,,\n1,B,NA,doctor,,\n2,A,m,NA,,\n1,A,NA,,1,2\n1,B,NA,,2,2\n2,A,NA,,2,1\n"
    )
    ratings = read_wide(path, rater="rater")
    assert ratings.covariate("sex", "subject").tolist() == ["f", "m"]
    assert ratings.covariate("role", "rater").tolist() == ["nurse", "doctor"]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels(tmp_path, suffix):
    unknown = 9 if suffix == "sav" else "a"
    table = pd.DataFrame(
        {"id": [1, 2, 3], "visit": [2, 1, 1], "sex": [1, 2, unknown], "q1": [2, 3, unknown], "q2": [0, 1, 1]}
    )
    labels = {
        "visit": {1: "intake", 2: "exit"},
        "sex": {1: "f", 2: "m"},
        "q1": {1: "poor", 5: "good", 8: "refused"},
        "q2": {0: "no", 1: "yes"},
    }
    path, missing = tmp_path / f"a.{suffix}", {"sex": [unknown], "q1": [unknown]}
    write_labelled, option = (
        (pyreadstat.write_sav, "missing_ranges") if suffix == "sav" else (pyreadstat.write_dta, "missing_user_values")
    )
    write_labelled(table, str(path), variable_value_labels=labels, **{option: missing})
    ratings = read_wide(path, occasion="visit")
    assert (ratings.categories, ratings.audit().n_missing) == ({"q1": (1, 2, 3, 4, 5), "q2": (0, 1)}, 1)
    assert ratings.labels["occasion"].tolist() == ["intake", "exit"]
    assert ratings.covariate("sex", "subject").fillna("?").tolist() == ["f", "m", "?"]
    for scale in ("nominal", ["no", "yes"]):
        labelled = read_wide(path, items="q2", scale=scale)
        assert get_values(labelled) == get_values(labelled.new_ratings(path)) == ["no", "yes", "yes"]


def test_json_exports(write):
    def build_annotation(user, value):
        return {"completed_by": user, "result": [{"from_name": "rating", "type": "rating", "value": {"rating": value}}]}

    rows = [(7, 1, 2), (7, 2, 3), (8, 1, 1)]
    tasks = [
        {"id": k, "data": {"text": "x"}, "annotations": [build_annotation(*r[1:]) for r in rows if r[0] == k]}
        for k in (7, 8, 9)
    ]
    minimal = [{"id": task, "annotator": user, "rating": [{"rating": value}]} for task, user, value in rows]
    for document in (tasks, minimal, {"count": 3, "rows": minimal}):
        ratings = Ratings.from_long(write(json.dumps(document), "a.json"), subject="id", rater="annotator")
        assert list(ratings.keep_columns([]).to_frame().itertuples(index=False)) == rows
    nested = write('{"id": 9007199254740993, "s": {"a": 1, "b": 2}}\n\n{"s": {"a": null}}\n', "a.jsonl")
    assert read_wide(nested, items=None, column_pattern="s.{item}").to_frame().to_numpy().tolist() == [
        [2**53 + 1, "a", 1],
        [2**53 + 1, "b", 2],
    ]


@pytest.mark.parametrize(
    "name", ["a.gz", "a.bz2", "a.xz", "a.zst", "a.zip", "a.sav", "a.dta", "a.ods", "a.json", "a.jsonl"]
)
def test_a_file_in_another_format_than_its_suffix(write, name):
    with pytest.raises(DataError, match=name):
        read_wide(write(WIDE, name))


def test_the_limit_on_decompressed_text(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "MAX_DECOMPRESSED_CHARACTERS", 20)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", WIDE)
    with pytest.raises(DataError, match="limit of 20 characters"):
        read_wide(tmp_path / "a.zip")


def read_pattern(names, pattern="{rater}_{item}", **options):
    table = pd.DataFrame(np.arange(3 * len(names)).reshape(3, -1) % 3, columns=names)
    return Ratings.from_wide(table, column_pattern=pattern, **options)


@pytest.mark.parametrize(
    ("raters", "items", "options"),
    [
        (["A", "B"], ["eye_contact", "tone"], {}),
        (["rater_1", "rater_2"], ["tone", "pace"], {}),
        (["dr_a", "b"], ["eye_contact", "tone"], {"raters": ["dr_a", "b"]}),
        ([1, 2], ["tone"], {}),
    ],
)
def test_patterns_with_the_separator_in_labels(raters, items, options):
    labels = read_pattern([f"{rater}_{item}" for rater in raters for item in items], **options).labels
    assert (set(labels["rater"]), labels["item"].tolist()) == (set(raters), items)


def test_patterns_that_match_unrelated_columns_or_split_ambiguously():
    names = ["A_tone", "A_pace", "B_tone", "B_pace", "is_female"]
    with pytest.raises(DataError, match="also matches 'is_female'"):
        read_pattern(names)
    ratings = read_pattern(names, raters=["A", "B"], subjects=pd.DataFrame({"age": [3, 4, 5]}))
    assert (ratings.columns, ratings.covariate("age", "subject").tolist()) == (("is_female", "age"), [3, 4, 5])
    with pytest.raises(DataError, match="splits column 'A_q_1'"):
        read_pattern(["A_q_1", "A_q_2", "B_q_1", "B_q_2"])


def test_patterns_with_occasions_subjects_and_rater_covariates():
    assert read_pattern(["q_post", "q_pre"], "{item}_{occasion}").labels["occasion"].tolist() == ["pre", "post"]
    table = pd.DataFrame({"judge": ["x", "y"], "tone [s1]": [1, 2], "tone [s2]": [2, 3], "tone [s3]": None})
    ratings = Ratings.from_wide(table, column_pattern="{item} [{subject}]", rater="judge")
    assert (ratings.labels["subject"].tolist(), ratings.unrated_subjects.tolist()) == (["s1", "s2"], ["s3"])
    raters = pd.DataFrame({"rater": ["B", "A"], "role": ["nurse", "doctor"]})
    assert read_pattern(["A", "B"], "{rater}", raters=raters).covariate("role", "rater").tolist() == ["doctor", "nurse"]


def test_new_columns_of_raters():
    table = pd.DataFrame({"id": [1, 2], "A": [1, 2], "B": [2, 3], "ward": [1, 2]})
    fitted = Ratings.from_wide(table, subject="id", raters=["A", "B"]).keep_columns([])
    assert "ward" not in json.dumps(fitted.to_state()[0])
    assert fitted.new_ratings(table.drop(columns="B").assign(note="x")).labels["rater"].tolist() == ["A"]
    with pytest.raises(DataError, match=r"'C' may hold the ratings of a new rater.*raters=\['A', 'B', 'C'\]"):
        fitted.new_ratings(table.assign(C=1))
    assert fitted.new_ratings(table.assign(C=1), raters=["A", "C"]).labels["rater"].tolist() == ["A", "C"]
    new = read_pattern(["A_x", "A_y", "B_x", "B_y"]).new_ratings(pd.DataFrame({"dr_c_x": [1], "a_Y": [2]}))
    assert new.to_frame()[["item", "rater", "rating"]].to_numpy().tolist() == [["x", "dr_c", 1], ["y", "A", 2]]


def test_shortened_labels_stay_distinct():
    labels = [f"How would you rate the {topic} of the talk that you heard today?" for topic in ("pace", "tone")]
    assert shorten_labels([*labels, "short", labels[0]]) == ["…pace…", "…tone…", "short", "…pace…"]
    assert len(set(shorten_labels(["a" * 40 + middle + "a" * 40 for middle in "bc"]))) == 2
