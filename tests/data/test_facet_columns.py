"""Reading of further facets."""

import pandas as pd
import pytest

import ccttools as cct
from ccttools.cli.arguments import parse_arguments
from ccttools.cli.reading import read_ratings
from ccttools.data.facet_names import RESERVED_NAMES
from ccttools.design.crossings import NAMED_CROSSINGS
from tests import designs

TASKS = ["essay", "letter", "report"]


@pytest.fixture
def frame():
    return designs.build_task_table()


def test_ratings_that_differ_in_a_facet_are_no_duplicates(frame):
    with pytest.raises(cct.DataError, match="facets="):
        designs.read_frame(frame)
    ratings = designs.read_frame(frame, facets=["task"])
    assert ratings.labels["task"].tolist() == TASKS
    assert ratings.to_frame()[frame.columns].to_numpy().tolist() == frame.to_numpy().tolist()
    with pytest.raises(cct.DataError, match="task 'essay'"):
        designs.read_frame(pd.concat([frame, frame.head(1)]), facets=["task"])


def test_a_wide_table_gives_the_same_ratings(frame):
    ids = ["subject", "rater", "task"]
    wide = frame.pivot_table("rating", ids, "item").reset_index()
    ratings = cct.Ratings.from_wide(wide, items=["i0", "i1", "i2"], subject="subject", rater="rater", facets="task")
    actual, expected = (table.set_index([*ids, "item"])["rating"].to_dict() for table in (ratings.to_frame(), frame))
    assert actual == expected
    assert len(ratings.new_ratings(wide)) == len(frame)


def test_a_mapping_names_a_facet_apart_from_its_column(frame):
    ratings = designs.read_frame(frame.rename(columns={"task": "form"}), facets={"booklet": "form"})
    assert ratings.labels["booklet"].tolist() == TASKS
    assert ratings.rows(ratings.to_frame().head(1)).labels["booklet"].tolist() == ["essay"]


@pytest.mark.parametrize(
    "name", ["a:b", "a/b", "", "subject", "occasion", "category", "time", "rating", "form", "chain", "subject_group_1"]
)
def test_a_reserved_name_is_rejected(frame, name):
    with pytest.raises(cct.DataError, match=r"A facet('s name)? cannot"):
        designs.read_frame(frame, facets={name: "task"})


def test_every_named_crossing_is_reserved():
    assert NAMED_CROSSINGS.keys() <= RESERVED_NAMES


@pytest.mark.parametrize(
    ("facets", "message"),
    [
        (["task", "task"], "twice"),
        ({"task": "task", "judge": "rater"}, "named twice"),
        ([["task", "group"]], "one column"),
        (["tsak"], "tsak"),
    ],
)
def test_invalid_columns_are_rejected(frame, facets, message):
    with pytest.raises(cct.DataError, match=message):
        designs.read_frame(frame, facets=facets)


def test_a_blank_level_is_rejected(frame):
    with pytest.raises(cct.DataError, match="task"):
        designs.read_frame(frame.assign(task=frame["task"].mask(frame.index == 3)), facets="task")


def test_the_audit_counts_levels_and_notes_nesting(frame):
    audit = designs.read_frame(frame.rename(columns={"group": "<b>class"}), facets=["task", "<b>class"]).audit()
    assert audit.facets["task"].to_dict() == {"essay": 54, "letter": 36, "report": 36}
    assert "3 tasks" in repr(audit)
    assert "<b>class" not in audit._repr_html_()
    assert [note[:60] for note in audit.notes if "at random" in note] == [
        "The levels of '<b>class' fall into 3 groups that share no su"
    ]


def test_the_command_line_reads_facets(frame, tmp_path):
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    ratings = read_ratings(parse_arguments(["audit", str(tmp_path / "ratings.csv"), "--facets", "task,school=group"]))
    assert {name: ratings.column_names[name] for name in ("task", "school")} == {
        "task": ("task",),
        "school": ("group",),
    }
