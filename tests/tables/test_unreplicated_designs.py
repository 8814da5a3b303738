"""Reliability and agreement where the design has no replication to estimate them from."""

import numpy as np
import pytest

import ccttools as cct
from ccttools.checks import Checks
from ccttools.report import write_report
from tests import designs
from tests.unsampled import build_prior_fit

TABLE = designs.build_table(subjects=12)
ONE_RATER_EACH = TABLE[TABLE["subject"].str[1:].astype(int) % 3 == TABLE["rater"].str[1:].astype(int)]
VARIANCE, AGREEMENT, RELIABILITY = "variance_share", "agreement", "reliability"


def make_fit(frame, factors=None):
    ratings = designs.read_frame(frame)
    return build_prior_fit(cct.default_model(ratings, factors), ratings)


@pytest.mark.parametrize(
    ("frame", "estimated", "not_estimated"),
    [
        (TABLE, {VARIANCE, AGREEMENT, RELIABILITY}, set()),
        (TABLE.query("rater == 'r0'").drop(columns="rater"), {VARIANCE, RELIABILITY}, set()),
        (TABLE.query("rater == 'r0'"), {VARIANCE}, {AGREEMENT, RELIABILITY}),
        (ONE_RATER_EACH, {VARIANCE}, {AGREEMENT, RELIABILITY}),
        (ONE_RATER_EACH.query("item == 'i0'"), set(), {VARIANCE, AGREEMENT, RELIABILITY}),
    ],
    ids=["crossed", "questionnaire", "one rater", "one rater each", "one rating each"],
)
def test_only_identified_quantities_have_values(frame, estimated, not_estimated):
    table = make_fit(frame).reliability()
    values = table[["mean", "sd", "lower", "upper"]]
    assert set(table["quantity"][values.notna().any(axis=1)]) == estimated
    assert set(table["quantity"][values.isna().any(axis=1)]) == not_estimated
    if not_estimated:
        np.testing.assert_array_equal(table["note"].str.contains("cannot estimate"), table["mean"].isna())
    else:
        assert "note" not in table


def test_replication_is_evaluated_per_construct():
    table = make_fit(TABLE.query("item < 'i3' or rater == 'r0'"), designs.TWO_CONSTRUCTS).reliability()
    assert table.query("quantity == 'reliability'").set_index("of")["mean"].isna().to_dict() == {"a": False, "b": True}


@pytest.mark.parametrize("frame", [ONE_RATER_EACH, ONE_RATER_EACH.query("item == 'i0'")])
def test_the_report_gives_the_reason_and_no_value(frame, tmp_path):
    write_report(make_fit(frame), tmp_path / "report.html", checks=Checks([]))
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "No reliability is given, because the design cannot estimate this: no subject has a second" in report
    assert "Their reliability is" not in report and "nan%" not in report
