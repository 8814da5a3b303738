import numpy as np
import pandas as pd
import pytest

from ccttools.data import Ratings


def get_notes(ratings):
    return "\n".join(ratings.audit().notes)


def test_counts(long, read):
    long.loc[0, "score"] = None
    audit = read(long, reverse="mood").audit()
    assert (audit.n_ratings, audit.n_subjects, audit.n_raters, audit.n_occasions, audit.n_blank) == (
        23,
        4,
        3,
        0,
        1,
    )
    assert (audit.scale, audit.scale_inferred, audit.n_pieces, audit.notes) == ("1 to 5", True, 1, [])
    assert audit.category_use.to_numpy().tolist() == pd.crosstab(long["question"], long["score"]).to_numpy().tolist()
    assert audit.ratings_per_subject.to_dict() == {9: 6, 30: 6, 101: 5, 205: 6}
    assert audit.raters_per_subject.tolist() == [3] * 4
    assert "23 ratings, 4 subjects" in str(audit)


def test_the_audit_is_computed_once_and_cannot_be_changed(long, read, monkeypatch):
    ratings, expected = read(long), str(read(long).audit())
    ratings.audit().notes.append("changed")
    monkeypatch.setattr("ccttools.data.ratings.audit_ratings", None)
    assert str(ratings.audit()) == str(ratings.keep_columns([]).audit()) == expected


def test_connected_components():
    frame = pd.DataFrame({"s": [1, 1, 2, 3, 4, 4, 5], "r": list("ABBCCDD"), "rating": [1, 2, 1, 2, 1, 2, 1]})
    ratings = Ratings.from_long(frame, subject="s", rater="r")
    assert ratings.subject_pieces().tolist() == [1, 1, 0, 0, 0]
    assert ratings.audit().pieces.to_numpy().tolist() == [
        [0, 3, 2, "3, 4, 5", "C, D"],
        [1, 2, 2, "1, 2", "A, B"],
    ]
    assert "falls into 2 pieces" in get_notes(ratings) and "rest on the prior" in get_notes(ratings)
    assert Ratings.from_long(frame, subject="s", repeats=True).subject_pieces().tolist() == [0] * 5


def simulate_independent_forms(seed):
    """Simulate independent raters with a wide range of noise, and many subjects in the lowest category."""
    rng = np.random.default_rng(seed)
    items, raters = rng.integers(3, 9), rng.integers(3, 6)
    truth = rng.normal(-1, 2, (300, 1, 1)) + rng.normal(size=(300, items, 1))
    noise = np.exp(rng.normal(rng.uniform(-4, 0), 1, (300, 1, 1)))
    return read_rating_array(
        np.digitize(truth + noise * rng.logistic(size=(300, items, raters)), [-1.5, -0.5, 0.5, 1.5])
    )


def read_rating_array(rating):
    frame = pd.DataFrame(np.indices(rating.shape).reshape(3, -1).T, columns=["s", "i", "r"])
    return Ratings.from_long(frame.assign(rating=rating.ravel()), subject="s", item="i", rater="r")


@pytest.mark.parametrize("seed", range(20))
def test_independent_raters_are_not_flagged_as_copying(seed):
    assert "copied" not in get_notes(simulate_independent_forms(seed))


def test_copied_forms_are_reported():
    rating = np.array([[[1, 1, 1], [3, 3, 3]], [[1, 2, 3], [3, 3, 5]], [[1, 1, 1], [1, 1, 1]]]).repeat(12, axis=0)
    assert "the very same form for 24 subjects" in get_notes(read_rating_array(rating))
    assert "copied" not in get_notes(read_rating_array(rating[12:]))  # agreement that there is no symptom


def test_notes_on_items():
    frame = pd.DataFrame({"full": [1, 5, 2], "yes": [1, 2, 1], "flat": 5, "none": None, "Rater": "x"})
    items = ["full", "yes", "flat", "none"]
    notes = get_notes(Ratings.from_wide(frame, items=items, reverse="none"))
    assert "5, is never reached by 1 item: 'yes'" in notes
    assert "One value throughout for 1 item: 'flat'" in notes
    assert "no ratings: 1 item ('none')" in notes
    assert "Nobody chose 3, 4" in notes
    assert "pass rater='Rater'" in notes
    declared = Ratings.from_wide(frame, items=items[:2], scale={"yes": [1, 2], "full": range(1, 6)}).audit()
    assert not declared.scale_inferred and "never reached" not in str(declared)
    assert declared.category_use.loc["yes"].isna().tolist() == [False, False, True, True, True]


def test_notes_on_raters(long, read):
    long.loc[long["judge"] == "r2", "score"] = 3
    notes = get_notes(read(long.replace({"judge": {"r10": "ann"}, "patient": {9: "about 9"}})))
    assert "One value throughout from 1 rater: 'r2'" in notes
    assert "'Ann' and 'ann'" in notes
    assert "numbered, apart from 'about 9'" in notes


def test_labels_that_differ_in_a_final_dot_are_reported(long, read):
    assert "'Ann' and 'Ann.'" in get_notes(read(long.replace({"judge": {"r10": "Ann."}})))


def test_html_is_escaped():
    frame = pd.DataFrame({"<b>x</b>": ["<i>", "<i>"], "y": ["<i>", "<u>"]})
    html = Ratings.from_wide(frame, items=frame.columns, scale=["<i>", "<u>"], reverse="<b>x</b>").audit()._repr_html_()
    assert "&lt;b&gt;x" in html
    assert not any(tag in html for tag in ("<b>x", "<i>", "<u>"))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (
            "nih_peer_review",
            {"subject": "proposal", "rater": "reviewer", "item": "item"},
            (34812, 2076, 4555, 973),
        ),
        (
            "summeval_experts",
            {"subject": ["document", "system"], "rater": "rater", "item": "item"},
            (14400, 1200, 3, 1),
        ),
        ("nimh_schizophrenia", {"subject": "patient", "time": "week"}, (1603, 437, 0, 1)),
    ],
)
def test_real_designs(shared_data, name, options, expected):
    audit = Ratings.from_long(shared_data / f"{name}.csv", **options).audit()
    assert (audit.n_ratings, audit.n_subjects, audit.n_raters, audit.n_pieces) == expected
