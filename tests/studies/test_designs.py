import numpy as np
import pandas as pd
import pytest

import ccttools as cct


def test_complete_design_has_every_combination_once():
    design = cct.complete_design(12, ["calm", "angry"], 3, categories=4)
    table = design.to_frame()
    assert len(table.drop_duplicates(["subject", "item", "rater"])) == len(table) == 12 * 2 * 3
    assert design.labels["subject"][[0, -1]].tolist() == ["s01", "s12"]
    assert design.categories == {"calm": (1, 2, 3, 4), "angry": (1, 2, 3, 4)}


def test_design_without_raters_and_with_a_scale_per_item():
    design = cct.complete_design(3, ["a", "b"], categories={"a": 2, "b": [0, 1, 2]}, reverse=["b"])
    assert not design.has("rater")
    assert design.categories == {"a": (1, 2), "b": (0, 1, 2)}
    assert design.reversed.tolist() == [False, True]


def test_tables_name_the_id_column_and_bring_covariates():
    essays = pd.DataFrame({"grade": [7, 8, 8]}, index=pd.Index(["x", "y", "z"], name="essay"))
    raters = pd.DataFrame({"rater": ["b", "a"], "role": ["new", "old"]})
    design = cct.complete_design(essays, 2, raters, ["low", "mid", "high"])
    assert design.to_frame().columns[0] == "essay"
    assert design.covariate("grade", "subject").to_dict() == {"x": 7, "y": 8, "z": 8}
    assert design.covariate("role", "rater").to_dict() == {"a": "old", "b": "new"}


@pytest.mark.parametrize(
    ("subjects", "raters", "per_subject"), [(50, 20, 4), (7, 8, 2), (5, 11, 3), (31, 6, 2), (4, 4, 4)]
)
def test_sparse_design_is_balanced_and_connected(subjects, raters, per_subject):
    design = cct.sparse_design(subjects, 2, raters, raters_per_subject=per_subject)
    forms = design.codes.drop_duplicates(["subject", "rater"])
    assert (np.bincount(forms["subject"]) == per_subject).all()
    assert forms["rater"].nunique() == raters
    assert np.ptp(np.bincount(forms["rater"])) <= 1
    assert not design.subject_pieces().any()


@pytest.mark.parametrize(
    ("build_design", "message"),
    [
        (lambda: cct.complete_design(0, 3), "at least one subject"),
        (lambda: cct.complete_design(2.5, 3), "a count, a list"),
        (lambda: cct.complete_design(2, ["a", "a"]), "listed twice"),
        (lambda: cct.complete_design(2, 3, categories=1), "at least 2"),
        (lambda: cct.complete_design(2, ["a", "b"], categories={"a": 3}), "no entry for item 'b'"),
        (lambda: cct.complete_design(pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [2]})), "two columns"),
        (lambda: cct.sparse_design(5, 3, 4, raters_per_subject=5), "from 1 to 4"),
        (lambda: cct.sparse_design(5, 3, 7, raters_per_subject=2), "at most 6 raters"),
        (lambda: cct.sparse_design(5, 3, None, raters_per_subject=2), "needs raters"),
        (lambda: cct.example_ward(raters_per_patient=1), "2 raters per patient"),
    ],
)
def test_impossible_designs_are_rejected(build_design, message):
    with pytest.raises(cct.DataError, match=message):
        build_design()


def test_example_ward_is_the_papers_design():
    simulation = cct.example_ward()
    assert simulation.ratings.to_frame().nunique().to_dict() == {
        **{"patient": 50, "item": 20, "rater": 10, "rating": 5},
        **{"construct": 3, "offence": 5, "role": 2},
    }
    assert len(simulation.ratings) == 10_000
    assert simulation.parameters["construct"].values.tolist() == ["aggressiveness", "anxiety", "depression"]
    assert simulation.parameters["score_effect"].sel(score_term="offence[assault]", construct="aggressiveness") > 0.8
    assert len(cct.example_ward(raters_per_patient=3).ratings) == 3_000


def test_raters_change_between_occasions_and_overlap():
    frame = cct.sparse_design(6, 2, 4, raters_per_subject=2, occasions=3).to_frame()
    panels = frame.groupby(["subject", "occasion"])["rater"].agg(frozenset).unstack()
    assert panels.shape == (6, 3)
    assert all(len(first & second) == 1 for first, second in zip(panels[1], panels[2], strict=True))
