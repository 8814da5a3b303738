"""Rankings and classifications of unusual fits, from prior draws."""

import pytest

import ccttools as cct
from ccttools.report.ranking import build_ranking_section
from tests import designs
from tests.unsampled import build_prior_fit

TABLE = designs.build_table(subjects=9, items=3)


def build_fit(table, truth, **options):
    ratings = designs.read_frame(table, scale=range(1, 5), **options)
    return build_prior_fit(cct.Model(truth, cct.SharedThresholds(), [cct.Shift()]), ratings, 5)


@pytest.mark.parametrize("setting", ["effects", "spread"])
def test_only_a_mean_per_group_removes_the_note_on_shrinkage(setting):
    table = build_fit(TABLE, cct.Factors(**{setting: "group"})).rank_groups("group")
    assert ("note" in table) == (setting == "spread")


def test_the_report_ranks_no_facet():
    fit = build_fit(TABLE.assign(task=TABLE["group"]), cct.Factors(effects="task"), facets=["task"])
    assert not list(build_ranking_section(fit, None, 0.9))


def test_an_unrated_subject_has_a_row_but_no_level():
    fit = build_fit(TABLE.assign(rating=TABLE["rating"].where(TABLE["subject"] != "s3")), cct.Factors())
    table = fit.classify_subjects(2.5).set_index("subject")
    assert len(table) == 9
    assert table.index[table["level"].isna()].tolist() == table.index[table["unrated"]].tolist() == ["s3"]
