import json

import numpy as np
import pandas as pd
import pytest

from ccttools.data import Ratings
from ccttools.utils.errors import DataError


def add_rows(long, **columns):
    return pd.concat([pd.DataFrame({"judge": "Bo", "question": "mood", **columns}), long], ignore_index=True)


@pytest.mark.parametrize("blank", [None, "", "NA", 99])
def test_unrated_subjects_are_listed_and_change_no_rating(long, read, blank):
    ratings = read(add_rows(long, patient=[7, 9, "new"], score=blank, age="unknown"), missing=99)
    assert ratings.unrated_subjects.tolist() == [7, "new"]
    pd.testing.assert_frame_equal(ratings.to_frame(), read(long).to_frame())
    assert "All ratings are missing for 2 subjects: 7, 'new'" in ratings.audit().notes[0]
    with pytest.raises(DataError, match="All ratings of subject 7 are missing"):
        ratings.position("subject", 7)


def test_state_keeps_unrated_subjects_and_only_the_kept_columns(long, read):
    table = pd.DataFrame({"patient": [7, 9], "site": ["Oslo", "Bergen"]})
    ratings = read(add_rows(long.assign(name="x"), patient=[7], name="Secret"), subjects=table).keep_columns("site")
    settings, arrays = ratings.to_state()
    restored = Ratings.from_state(json.loads(json.dumps(settings)), arrays)
    assert (restored.unrated_subjects.tolist(), restored.unrated_visits.covariates) == ([7], {"site": ["Oslo"]})
    assert "Secret" not in json.dumps(settings)
    assert "Oslo" not in json.dumps(ratings.strip_rows([]).to_state()[0])
    assert ratings.strip_rows([]).unrated_subjects.empty


def test_empty_rows_and_footnotes_are_not_subjects(write):
    path = write("id,a,b\ns1,1,2\n,,\nNA,NA,NA\ns2,2,1\ns3,,\nExported from the ward system,,\n")
    assert Ratings.from_wide(path, items=["a", "b"], subject="id").unrated_subjects.tolist() == ["s3"]


def test_a_wide_row_without_ratings_is_an_unrated_subject():
    frame = pd.DataFrame({"a": [1, np.nan, 2]}, index=["x", "y", "z"])
    assert Ratings.from_wide(frame, items="a").unrated_subjects.tolist() == ["y"]


def test_new_ratings_keep_unrated_subjects(long, read):
    fitted, new = read(long), add_rows(long, patient=[7])
    for source in (new, read(new), new.head(1), fitted.new_ratings(new.head(1))):
        assert fitted.new_ratings(source).unrated_subjects.tolist() == [7]


def test_new_ids_that_differ_only_in_case_take_the_fitted_spelling(long, read):
    long["patient"] = "P" + long["patient"].astype(str)
    new = pd.DataFrame({"patient": ["p9", "p77"], "judge": ["ANN", "R2"], "question": "Mood", "score": 3})
    for source in (new, read(new, scale=range(1, 6))):
        labels = read(long).new_ratings(source).labels
        assert (labels["subject"].tolist(), labels["rater"].tolist()) == (["P9", "p77"], ["Ann", "r2"])
    with pytest.raises(DataError, match=r"'ANN' is ambiguous.*'Ann', 'ann'"):
        read(long.replace("r10", "ann")).new_ratings(new)
