"""Reliability of scores in sparse designs. Prints the table of docs/planning.md, and draws its chart."""

import pytest

import ccttools as cct
from ccttools.studies.planning import plan
from tests.studies.figures import get_checkpoint_directory, save_figure

MODEL = cct.Model(
    cct.Factors(), cct.SharedThresholds(), [cct.Shift(), cct.Scale(), cct.Competence(), cct.ItemBias(), cct.Halo()]
)
PARAMETERS = {
    **{"loading": 1.5, "item_intercept": 0, "threshold": [-2.7, -0.9, 0.9, 2.7], "truth_sd": 0.5},
    **{"shift_sd": 0.8, "halo_sd": 0.6, "item_bias_sd": 0.3, "scale_sd": 0.2, "competence_sd": 0.2},
}


@pytest.fixture(scope="module")
def result():
    sizes = {"subjects": 50, "raters": 8, "items": [3, 6, 12], "raters_per_subject": [1, 2, 4]}
    options = {"replications": 8, "seed": 1, "progress": False}
    result = plan(
        MODEL,
        parameters=PARAMETERS,
        **sizes,
        reliability=0.8,
        change=1.5,
        folder=get_checkpoint_directory("thin-data"),
        **options,
    )
    print(f"\n{result}")
    save_figure(result.plot(), "reliability-by-design")
    return result


def test_more_raters_raise_reliability_and_intervals_cover(result):
    table = result.table.sort_values("raters_per_subject")
    assert not table["failed"].any()
    assert (table.groupby("items")["reliability"].diff().dropna() > 0).all()
    coverage = result.study.summary.query("parameter == 'score'")["coverage"].mean()
    print(f"\n90% intervals cover {coverage:.3f} of the true scores")
    assert 0.87 <= coverage <= 0.93


@pytest.mark.parametrize("raters", [1, 2, 4])
def test_scores_are_more_reliable_than_raw_means(result, raters):
    means = result.table.query("raters_per_subject == @raters").mean()
    assert means["reliability"] > means["raw_reliability"]
