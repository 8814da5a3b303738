import pytest

import ccttools as cct
from tests import designs
from tests.report.test_report import extract_section, parse_table_rows
from tests.unsampled import build_prior_fit


@pytest.mark.parametrize("scale", [[1, 2, 3, 4], [0, 1, 2, 5], ["never", "rarely", "often", "always"]])
def test_a_reversed_item_is_shown_as_rated_and_as_counted(scale, tmp_path):
    frame = designs.build_table(subjects=12, items=4, raters=3)
    category = (frame["rating"] - 1).where(frame["item"] != "i1", 4 - frame["rating"])
    frame = frame.assign(rating=category.map(dict(enumerate(scale))))
    frame["points"] = category + 1 if isinstance(scale[0], str) else frame["rating"]
    ratings = designs.read_frame(frame, scale=scale, reverse=["i1"])
    fit = build_prior_fit(cct.default_model(ratings, identify="positive"), ratings)
    fit.report(tmp_path / "page.html", subject="s8")

    scores, items = (
        extract_section(tmp_path / "page.html", "scores"),
        parse_table_rows(extract_section(tmp_path / "page.html", "items")),
    )
    assert "Reversed items: i1." in scores
    assert "reversed in the score: i1" in fit.plot.profile("s8").axes[1].get_title("left")
    assert ("never is 1" in scores) == isinstance(scale[0], str)
    expected_means = frame.query("subject == 's8'").groupby("item")["points"].mean()
    assert [float(row[-3]) for row in items] == pytest.approx(expected_means.tolist(), abs=0.005)
    assert [bool(row[-1]) for row in items] == [False, True, False, False]
    counted = [float(row[-1].split()[-1] if row[-1] else row[1]) for row in items]
    assert sum(counted) / 4 == pytest.approx(
        float(parse_table_rows(scores)[0][0]), abs=0.01
    )  # both are rounded to 0.01


def test_an_ordered_answer_key_is_in_the_codes_of_a_reversed_item():
    frame = designs.build_table(subjects=8, items=2).replace({"rating": {3: 5, 4: 9}})
    ratings = designs.read_frame(frame, scale=[1, 2, 5, 9], reverse=["i1"])
    key = build_prior_fit(cct.gcm(), ratings).consensus()
    assert key["mean"].tolist() == pytest.approx(sum(code * key[f"prob[{code}]"] for code in (1, 2, 5, 9)).tolist())


def test_a_page_of_nominal_ratings_shows_the_answers(tmp_path):
    ratings = designs.read_frame(designs.build_table(categories=3, subjects=12, items=2, raters=5), scale="nominal")
    fit = build_prior_fit(cct.dawid_skene(), ratings)
    fit.report(tmp_path / "page.html", subject="s3")
    expected = fit.consensus().query("subject == 's3'")["answer"].astype(str).tolist()
    assert [row[1] for row in parse_table_rows(extract_section(tmp_path / "page.html", "items"))] == expected
