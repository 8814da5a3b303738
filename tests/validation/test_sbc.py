"""Simulation-based calibration under the default priors. CCTTOOLS_STUDIES names a directory to resume from."""

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.studies.calibration import calibrate
from ccttools.studies.designs import build_numbered_labels
from tests import designs
from tests.administrations import Exam, build_model, read_table
from tests.studies.figures import get_checkpoint_directory, save_figure

# Ranks take at most 99 draws, so short chains suffice. Many then miss the ESS of 400 that `converged` requires.
SHORT = {"draws": 300, "target_accept": 0.9, "seed": 1, "progress": False}
SLOW_MIXING = ("default", "marker-grm")
REPLICATION_COUNTS = {"outcomes": 100, "anchors": 100}
TWO_CONSTRUCTS = {"a": ["i1", "i2", "i3"], "b": ["i4", "i5", "i6"]}


def build_two_group_table(prefix, count, column):
    return pd.DataFrame({column: np.resize(["x", "y"], count)}, build_numbered_labels(prefix, count))


CASES = {
    "ltrm": (cct.complete_design(1, 12, 6, 4), cct.ltrm()),
    "extended-ltrm": (
        cct.complete_design(build_two_group_table("s", 10, "group"), 6, build_two_group_table("r", 4, "role"), 4),
        cct.extended_ltrm(TWO_CONSTRUCTS, "group", "role"),
    ),
    "default": (cct.complete_design(20, 3, 3, 4), cct.default_model),
    "rasch": (cct.complete_design(12, 3, 3, 4), cct.make_rasch_model()),
    "marker-grm": (cct.complete_design(40, 6, None, 3), cct.grm(TWO_CONSTRUCTS, identify="marker")),
    "outcomes": (
        cct.complete_design(15, 3, None, 4),
        cct.Model(
            cct.Factors(identify="positive", residual=False),
            cct.FixedThresholds(),
            outcomes=[cct.Outcome("cost", "normal", standardize=False), cct.Outcome("readmitted")],
        ),
    ),
    "terms": (
        designs.read_frame(designs.build_task_table(5, 2), facets="task"),
        cct.Model(
            cct.Independent(),
            cct.FixedThresholds(),
            terms=[
                cct.RandomEffect("task"),
                cct.RandomEffect(["rater", "task"]),
                cct.RandomEffect("rater", slope="minutes"),
                cct.RandomEffect("task", on="precision"),
                cct.FixedEffect("minutes"),
            ],
        ),
    ),
}


def run_calibration(name, *arguments):
    options = {"chains": 4 if name in SLOW_MIXING else 2, "replications": REPLICATION_COUNTS.get(name, 200)}
    result = calibrate(*arguments, folder=get_checkpoint_directory(name), **options, **SHORT)
    print(f"\n{name}: {result}")
    save_figure(result.plot(), f"calibration-{name}")
    return result


@pytest.mark.parametrize("name", CASES)
def test_fits_are_calibrated(name):
    result = run_calibration(name, *CASES[name])
    assert result.passed
    assert "log_likelihood" in result.ranks


def test_an_anchored_fit_is_calibrated():
    """The anchors are part of the prior. One of four items is new, and one of three raters."""
    exam = Exam(seed=1)
    earlier = build_model().fit(read_table(exam.administer(range(3), range(3), 60)[0]), seed=1, cores=1, progress=False)
    design = read_table(exam.administer(range(4), range(1, 4), 12)[0])
    assert run_calibration("anchors", design, cct.default_model(design, anchors=earlier)).passed


def test_a_model_that_ignores_rater_shifts_fails():
    design, model = CASES["ltrm"]
    result = run_calibration("wrong", design, model, model.replace(raters=[cct.Scale(), cct.Competence()]))
    assert not result.passed
    assert not result.summary["passed"].all()
