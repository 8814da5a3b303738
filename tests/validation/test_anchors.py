"""Growth of 0.5 SD between two administrations from an independent simulator, linked by anchors."""

import numpy as np
import pandas as pd
import pytest

from ccttools.checks.anchors import check_anchors
from tests.administrations import Exam, build_model, read_table

GROWTH, SUBJECT_COUNT, REPLICATION_COUNT = 0.5, 200, 20
# Short chains suffice for the mean and the 90% interval of the growth, but not for the convergence criteria.
SAMPLING = {"draws": 250, "chains": 2, "cores": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")


def replicate_linking(seed):
    """Four of six items and of eight raters return. In odd replications, one of those items is 1 logit harder."""
    exam, model, options = Exam(seed), build_model(), {"seed": seed, **SAMPLING}
    has_drift = bool(seed % 2)
    first = exam.administer(range(6), range(8), SUBJECT_COUNT)[0]
    second, score = exam.administer(range(2, 8), range(4, 12), SUBJECT_COUNT, GROWTH, item_drift={3: 1.0 * has_drift})
    fit = model.fit(read_table(second), anchors=model.fit(read_table(first), **options), **options)
    growth, scores = fit.population().set_index("parameter").loc["cohort_mean[overall]"], fit.scores()
    flagged = set(check_anchors(fit)[0].table.query("status != 'pass'")["label"])
    return {
        "has_drift": has_drift,
        "error": growth["mean"] - GROWTH,
        "sd": growth["sd"],
        "covered": growth["lower"] < GROWTH < growth["upper"],
        "scores_covered": ((scores["lower"] < score) & (score < scores["upper"])).mean(),
        "detected": has_drift and "i3" in flagged,
        "false_alarm": bool(flagged - ({"i3"} if has_drift else set())),
    }


def test_growth_is_recovered_with_honest_intervals():
    results = pd.DataFrame(map(replicate_linking, range(REPLICATION_COUNT)))
    print(results.groupby("has_drift").mean().round(3))
    stable = results[~results["has_drift"]]
    assert abs(stable["error"].mean()) < 3 * stable["sd"].mean() / np.sqrt(len(stable))
    assert results["covered"].mean() >= 0.9 - 2 * np.sqrt(0.9 * 0.1 / REPLICATION_COUNT)
    assert results["scores_covered"].mean() == pytest.approx(0.9, abs=0.03)
    assert results["false_alarm"].mean() <= 0.1
    assert results.loc[results["has_drift"], "detected"].mean() >= 0.8
