import pandas as pd
import pytest

from ccttools.data import Ratings
from ccttools.utils.errors import DataError

CLEAN = "id,rater,rating,age\n007,NA,1,34.5\n7,Zoë,2,51\n7,NA,3,51\n"
GRID = [["id", "rater", "rating", "age"], ["007", "NA", 1, 34.5], [7, "Zoë", 2, 51], [7, "NA", 3, 51]]


def read_ratings(path, **options):
    return Ratings.from_long(path, subject="id", rater="rater", **options)


def assert_clean_ratings(ratings):
    assert ratings.keep_columns([]).to_frame().to_dict("list") == {
        "id": ["007", "7", "7"],
        "rater": ["NA", "Zoë", "NA"],
        "rating": [1, 2, 3],
    }
    assert ratings.covariate("age", "subject").to_dict() == {"007": 34.5, "7": 51}


def write_workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, grid in sheets.items():
            pd.DataFrame([dict(enumerate(row)) for row in grid]).to_excel(
                writer, sheet_name=name, header=False, index=False
            )
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("34.5", '"34,5"'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("age,", "age"),
        "Study 1; wave 2, final\nrater,all of them\n\n" + CLEAN,
        "\n\n" + CLEAN + "\n,,,\n  \n",
        CLEAN.replace("id,rater,rating,age", " ID,Rater ,RATING,Age"),
        CLEAN.replace("\n", ',"a, ""b""\nc",x\n').replace('age,"a, ""b""\nc",x', "age,note,note"),
    ],
)
def test_text_file_dialects(write, text):
    assert_clean_ratings(read_ratings(write(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("Zoë", "Lee, Zoë"), "Expected 4 cells in row 3 of ratings.csv"),
        (CLEAN.replace("Zoë,2,51", "Lee,2,2,"), "Expected 4 cells in row 3"),
        (CLEAN.replace("Zoë,2", "Zoë"), "Expected 4 cells in row 3"),
        (CLEAN.replace(",age", ""), "Expected 3 cells in rows 2, 3, 4"),
        (CLEAN.replace("Zoë", '"Zoë'), "Row 3 of ratings.csv has a quotation mark"),
        (CLEAN.replace("age", "rating"), "2 columns could be 'rating'"),
        (CLEAN.replace("rater", "ratr").replace(",", ";"), "Did you mean 'ratr'"),
        ("Title\n\n" + CLEAN.replace("Zoë", ""), "'rater' is empty in row 5 of ratings.csv"),
        (CLEAN + CLEAN, r"3 duplicate ratings.*in rows 2, 6"),
        ("id,rater,rating\n", "no ratings"),
        ("\n", "nothing in ratings.csv"),
        (",,\n", "no column"),
    ],
)
def test_malformed_text_files(write, text, message):
    with pytest.raises(DataError, match=message):
        read_ratings(write(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_undeclared_encodings_are_rejected(write, encoding):
    with pytest.raises(DataError, match="Save it as 'CSV UTF-8'"):
        read_ratings(write(CLEAN, encoding=encoding))


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "not a whole Excel"), ("a.parquet", "not a whole Parquet"), ("a.xls", "Save")],
)
def test_content_that_does_not_match_the_suffix_is_rejected(write, name, message):
    with pytest.raises(DataError, match=message):
        read_ratings(write(CLEAN, name))


def test_sources_that_cannot_be_opened(tmp_path):
    for source, message in [
        (tmp_path / "a.csv", "No such file"),
        (tmp_path, "Cannot read"),
        ([1], "not list"),
    ]:
        with pytest.raises(DataError, match=message):
            read_ratings(source)


def test_excel_sheets(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", About=[["Notes", "id"]], Empty=[], Data=[["Title"], [], *GRID])
    for sheet in (None, "Data", 2):
        assert_clean_ratings(read_ratings(path, sheet=sheet))
    with pytest.raises(DataError, match=r"no sheet 'Dta'. Did you mean 'Data'"):
        read_ratings(path, sheet="Dta")
    with pytest.raises(DataError, match=r"Sheets 'A', 'B'.*sheet="):
        read_ratings(write_workbook(tmp_path / "b.xlsx", A=GRID, B=GRID))
    with pytest.raises(DataError, match="row 6 of sheet 'A'"):
        read_ratings(write_workbook(tmp_path / "c.xlsx", A=[[], *GRID, [None, "x", 1]]))


def test_parquet_keeps_types(tmp_path):
    words = pd.Categorical(["low", "high", None], ["low", "high"], ordered=True)
    ids = pd.array([2**60, 2**60 + 1, None], dtype="Int64")
    pd.DataFrame({"id": ids, "rater": "7", "rating": words, "age": [1.5, None, 2]}).to_parquet(tmp_path / "a.parquet")
    ratings = read_ratings(tmp_path / "a.parquet")
    assert ratings.labels["subject"].tolist() == [2**60, 2**60 + 1]
    assert (ratings.labels["rater"].tolist(), ratings.categories) == (["7"], {"rating": ("low", "high")})
    assert ratings.covariate("age", "rating").fillna(-1).tolist() == [1.5, -1]
