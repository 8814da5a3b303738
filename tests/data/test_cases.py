"""The sample files in `cases/`, each with its read options and expected result."""

from pathlib import Path

import pandas as pd
import pytest

from ccttools.data import Ratings
from ccttools.utils.errors import DataError

CASES = Path(__file__).parent / "cases"
CLEAN = pd.read_csv(CASES / "clean.csv")
NUMBERED = ["0 - Never", "1 - Rarely", "2 - Sometimes", "3 - Often", "4 - Always"]
TWO_ITEMS, FOUR_ITEMS = {"items": ["q1", "q2"]}, {"items": ["q1", "q2", "q3", "q4"]}


def read_long(source, **options):
    source = CASES / source if isinstance(source, str) else source
    return Ratings.from_long(source, **{"subject": "subject", "rater": "rater"} | options)


def read_wide(name, **options):
    return Ratings.from_wide(CASES / name, **{"subject": "subject"} | options)


def get_points(ratings):
    return ratings.points[0].tolist()


def get_notes(ratings):
    return " ".join(ratings.audit().notes)


@pytest.mark.parametrize(
    ("read", "name", "options"),
    [
        *((read_long, f"clean.{suffix}", {}) for suffix in ("csv", "xls", "ods", "csv.gz", "jsonl")),
        (read_long, "spaces.txt", {}),
        (read_long, "stray_quote.tsv", {}),
        (read_long, "repeated_header.csv", {}),
        (read_long, "repeated_header.csv", {"scale": "nominal"}),
        (read_wide, "rater_columns.csv", {"raters": ["A", "B"]}),
    ],
)
def test_clean_result(read, name, options):
    ratings = read(name, **options)
    pd.testing.assert_frame_equal(ratings.keep_columns([]).to_frame(), CLEAN)
    assert ratings.categories == {"rating": (1, 2, 3, 4, 5)}


def test_a_very_long_cell(write):
    path = write(CLEAN.assign(note=["x" * 131_073, *[""] * 11]).to_csv(index=False))
    pd.testing.assert_frame_equal(read_long(path).keep_columns([]).to_frame(), CLEAN)


@pytest.mark.parametrize(("name", "encoding"), [("cp1252.csv", "cp1252"), ("utf16.tsv", "utf-16")])
def test_encodings(name, encoding):
    expected = CLEAN.replace({"A": "Zoé", "B": "Jörg"})
    pd.testing.assert_frame_equal(read_long(name, encoding=encoding).to_frame(), expected)
    with pytest.raises(DataError, match="encoding="):
        read_long(name)


@pytest.mark.parametrize(
    ("read", "name", "options", "message"),
    [
        (
            read_wide,
            "header_lookalike.csv",
            {"items": [1, 2, 3], "subject": None},
            "no column '1'.*'id', 'Q1', 'Q2', 'Q3'",
        ),
        (read_wide, "no_header.txt", {"items": [3, 4, 5], "subject": 1, "rater": 2}, "has no header row"),
        (read_wide, "outlier_0.csv", FOUR_ITEMS, r"0 \(1 time\), in row 9 .*missing=\[0\].*scale="),
        (read_wide, "outlier_7_8.csv", FOUR_ITEMS, r"missing=\[7, 8\].*scale="),
        (read_long, "dictionary.parquet", {}, "'rating' has no order.*scale="),
        (read_long, "dont_know.dta", {}, "don't know.*missing="),
        (read_long, "day_month.csv", {"occasion": "visit"}, "dates in column 'visit'.* have no year"),
        (read_long, "minus_class.csv", {"scale": "nominal"}, "may be a class or a blank: '-'.*missing="),
        (read_long, "error_cells.xlsx", {}, "'#DIV/0!'.*'#REF!'.*rows 6, 11 "),
    ],
)
def test_ambiguous_files_are_rejected(read, name, options, message):
    with pytest.raises(DataError, match=message):
        read(name, **options)


@pytest.mark.parametrize(
    ("read", "name", "options", "summary"),
    [
        (
            read_wide,
            "qualtrics.csv",
            {"items": ["Q1", "Q2"], "subject": "ResponseId"},
            "12 ratings, 6 subjects, 2 items; scale 1 to 5",
        ),
        (
            read_wide,
            "qualtrics.csv",
            {"items": ["Q1", "Q2"], "subject": "ResponseId", "scale": "nominal"},
            "12 ratings, 6 subjects, 2 items; scale nominal, 1, 2, 3, 4, 5",
        ),
        (
            read_wide,
            "outlier_0.csv",
            FOUR_ITEMS | {"scale": range(6)},
            "80 ratings, 20 subjects, 4 items; scale 0 to 5",
        ),
        (read_wide, "outlier_0.csv", FOUR_ITEMS | {"missing": 0}, "79 ratings, 20 subjects, 4 items; scale 1 to 5"),
        (read_long, "label_gap.dta", {}, "12 ratings, 6 subjects, 2 raters; scale 1 to 5"),
        (read_long, "dont_know.dta", {"missing": [6]}, "11 ratings, 6 subjects, 2 raters; scale 1 to 5"),
        (read_long, "dont_know.dta", {"missing": "Don't know"}, "11 ratings, 6 subjects, 2 raters; scale 1 to 5"),
        (read_long, "dont_know.dta", {"scale": range(1, 7)}, "12 ratings, 6 subjects, 2 raters; scale 1 to 6"),
        (read_long, "dont_know.sav", {}, "11 ratings, 6 subjects, 2 raters; scale 1 to 5"),
        (
            read_long,
            "minus_class.csv",
            {"scale": "nominal", "missing": [""]},
            "12 ratings, 6 subjects, 2 raters; scale nominal, '+', '+/-', '-'",
        ),
        (
            read_long,
            "minus_class.csv",
            {"scale": "nominal", "missing": "-"},
            "7 ratings, 4 subjects, 2 raters; scale nominal, '+', '+/-'",
        ),
        (read_wide, "summary_rows.csv", TWO_ITEMS, "12 ratings, 6 subjects, 2 items; scale 1 to 5"),
        (read_wide, "total_row.csv", TWO_ITEMS, "12 ratings, 6 subjects, 2 items; scale 0 to 1"),
        (
            read_wide,
            "rater_columns_items.csv",
            {"raters": ["A", "B"], "item": "item"},
            "11 ratings, 3 subjects, 2 items, 2 raters; scale 1 to 5",
        ),
        (
            read_wide,
            "rater_item.csv",
            {"column_pattern": "{rater}_{item}"},
            "24 ratings, 6 subjects, 2 items, 2 raters; scale 1 to 5",
        ),
        (
            read_wide,
            "pattern_counts.csv",
            {"raters": ["A", "B"], "count": "n", "subject": None},
            "40 ratings, 20 subjects, 2 raters; scale 1 to 3",
        ),
        (read_long, "judge.jsonl", {"missing": [-1]}, "11 ratings, 6 subjects, 2 raters; scale 1 to 10"),
        (
            read_long,
            "label_studio.csv",
            {"subject": "id", "rater": "annotator"},
            "12 ratings, 6 subjects, 2 raters; scale 1 to 5",
        ),
        (read_long, "half_points.csv", {}, "12 ratings, 6 subjects, 2 raters; scale 1.0, 1.5, 2.0, 2.5, 3.0"),
    ],
)
def test_counts_and_scale(read, name, options, summary):
    assert read(name, **options).summary == summary


def test_dropped_cells_and_rows_are_reported():
    assert read_long("dont_know.sav").audit().n_missing == 1
    assert read_wide("rater_columns_items.csv", raters=["A", "B"], item="item").audit().n_blank == 1
    assert "('Median', 'Max'): rows 8, 9" in get_notes(read_wide("summary_rows.csv", **TWO_ITEMS))
    assert "('Total'): row 8" in get_notes(read_wide("total_row.csv", **TWO_ITEMS))


def test_labels_from_column_names_and_lists():
    labels = read_wide("rater_item.csv", column_pattern="{rater}_{item}").labels
    assert (labels["rater"].tolist(), labels["item"].tolist()) == (["A", "B"], ["tone", "pace"])
    assert read_long("judge.jsonl", missing=-1).labels["rater"].tolist() == ["judge-a / prompt-1", "judge-b / prompt-1"]


@pytest.mark.parametrize("scale", [NUMBERED, None, range(5)])
def test_numbered_labels(scale):
    ratings = read_long("numbered_labels.csv", scale=scale)
    for copy in (
        ratings,
        Ratings.from_state(*ratings.to_state()),
        ratings.new_ratings(CLEAN.eval("rating = rating - 1")),
    ):
        assert get_points(copy) == [0, 1, 2, 3, 4]
        assert copy.codes["category"].tolist() == (CLEAN["rating"] - 1).tolist()


def test_categoricals():
    words = pd.Categorical.from_codes(CLEAN["rating"] % 3, ["medium", "low", "high"])
    with pytest.raises(DataError, match=r"'rating' has no order.*scale="):
        read_long(CLEAN.assign(rating=words))
    with pytest.raises(DataError, match=r"don't know.*missing="):
        read_long(pd.read_stata(CASES / "dont_know.dta"))
    for classes in (["-", "+/-", "+"], ["EU", "NA", "SA"]):
        ratings = read_long(CLEAN.assign(rating=words.rename_categories(classes)), scale="nominal")
        assert (len(ratings), set(ratings.categories["rating"])) == (12, set(classes))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("month_year.csv", ["2023-12-01", "2024-01-01", "2024-02-01"]),
        ("ddmmyyyy.csv", ["2023-11-23", "2023-12-14", "2024-01-18"]),
        ("versions.csv", ["V1.2", "V1.9", "V1.10"]),
    ],
)
def test_occasions(name, expected):
    for source in (name, pd.read_csv(CASES / name)):
        assert read_long(source, occasion="visit").labels["occasion"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "note"), [("yyyymmdd.csv", "without separators"), ("date_serials.csv", "Excel serial")]
)
def test_numbers_that_are_dates(name, note):
    ratings = read_long(name, time="date")
    dates = pd.to_datetime(sorted(set(ratings.times)), unit="D")
    assert ratings.times_are_dates and note in get_notes(ratings)
    assert (
        dates.strftime("%F").tolist()
        == ratings.labels["occasion"].tolist()
        == ["2023-12-18", "2024-01-01", "2024-01-15"]
    )
    assert ratings.position("occasion", 20240101) == 1


def test_google_forms():
    items = ["The talk was [clear]", "The talk was [useful]"]
    ratings = read_wide("google_forms.csv", items=items, subject="Speaker", time="Timestamp")
    assert (len(ratings), get_points(ratings)) == (12, [1, 2, 3, 4, 5])
    assert ratings.labels["occasion"][0] == "2024-03-14T12:05:09"


def test_redcap():
    ratings = read_wide("redcap.csv", **TWO_ITEMS, subject="record_id", occasion="redcap_event_name")
    assert (len(ratings), ratings.labels["occasion"].tolist()) == (
        12,
        ["week_2_arm_1", "week_6_arm_1", "month_3_arm_1"],
    )
    pooled = read_wide("redcap.csv", **TWO_ITEMS, subject="record_id", repeats=True)
    for copy in (ratings, pooled, Ratings.from_state(*pooled.to_state())):
        assert copy.covariate("sex", "subject").tolist() == ["f", "m"]


def test_covariates():
    ratings = read_long("covariates.csv")
    assert ratings.covariate("sex", "subject").value_counts().to_dict() == {"Male": 3, "Female": 3}
    for copy in (ratings, Ratings.from_state(*ratings.to_state())):
        with pytest.raises(DataError, match=r"'age' has 999 for subject 's3'.*missing=\{'age': \[999\]\}"):
            copy.covariate("age", "subject")
    for missing, expected in (({"age": [999]}, -1), ([999], -1), ({"age": [], "rating": 999}, 999)):
        declared = read_long("covariates.csv", missing=missing)
        restored = Ratings.from_state(*declared.to_state())
        for copy in (declared, restored, restored.new_ratings(CASES / "covariates.csv")):
            assert copy.covariate("age", "subject").fillna(-1).tolist() == [34, 51, expected, 28, 45, 62]
