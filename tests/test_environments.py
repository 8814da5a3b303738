"""Settings of the user's process, interrupts, and options of the wrong type."""

import ctypes
import io
import signal
import sys
import threading

import numpy as np
import pandas as pd
import pytensor
import pytest

import ccttools as cct
from ccttools.cli import main
from ccttools.inference.backend import target
from ccttools.utils.interrupts import propagate_interrupts
from tests import designs
from tests.unsampled import build_prior_fit

TABLE = designs.build_table(subjects=8, items=3).replace({"subject": {"s1": "Łukasz"}, "rater": {"r1": "李"}})
RATINGS, MODEL = designs.read_frame(TABLE), cct.grm()


@pytest.fixture(scope="module")
def fit():
    return build_prior_fit(MODEL, RATINGS)


@pytest.mark.parametrize("value", [[1, 2], np.array([1, 2]), "3", {}, True])
def test_an_option_of_the_wrong_type_is_named(fit, value):
    for option in ("cutoff", "ci_prob"):
        with pytest.raises(cct.ModelError, match=option):
            fit.scores(**{option: value})
    for option in ("target_accept", "method"):
        with pytest.raises(cct.ModelError, match=option):
            MODEL.fit(RATINGS, **{option: value})


@pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
def test_floatx_float32_changes_no_result():
    def compute_results():
        fit = MODEL.fit(RATINGS, draws=50, chains=2, seed=1, cores=1, progress=False)
        new_ratings = TABLE.query("subject == 's2'").assign(subject="new")
        tables = fit.scores(), fit.score_new(new_ratings), fit.reliability(), fit.predict(new_ratings)
        return *tables, MODEL.simulate(RATINGS, seed=1).ratings.to_frame()

    expected = compute_results()
    with pytensor.config.change_flags(floatX="float32"):
        for actual_table, expected_table in zip(compute_results(), expected, strict=True):
            pd.testing.assert_frame_equal(actual_table, expected_table)
        assert pytensor.config.floatX == "float32"


def test_a_cp1252_standard_output_loses_no_label(fit, tmp_path, monkeypatch):
    def run_main(*arguments):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert main([str(argument) for argument in arguments]) == 0
        return sys.stdout.buffer.getvalue()

    TABLE.to_csv(tmp_path / "ratings.csv", index=False)
    TABLE.query("subject == 's2'").assign(subject="Łucja").to_csv(tmp_path / "new.csv", index=False)
    fit.save(tmp_path / "fit.nc")
    assert rb"\u674e" in run_main("classical", tmp_path / "ratings.csv")
    assert "Łucja" in run_main("score", tmp_path / "fit.nc", tmp_path / "new.csv").decode()


def interrupt_inside_c_callback():
    """Python discards the KeyboardInterrupt, as it does in LLVM's object cache hooks."""
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()


def test_an_interrupt_that_breaks_compilation_is_an_interrupt(monkeypatch, tmp_path, capsys):
    def compile_and_fail(density):
        interrupt_inside_c_callback()
        raise RuntimeError("no compiled object yet")

    monkeypatch.setattr(target, "differentiate_density", compile_and_fail)
    with pytest.raises(KeyboardInterrupt):
        MODEL.fit(RATINGS)
    TABLE.to_csv(tmp_path / "ratings.csv", index=False)
    assert main(["fit", str(tmp_path / "ratings.csv"), "--out", str(tmp_path / "out"), "--quiet"]) == 130
    assert capsys.readouterr().err == "ccttools: interrupted.\n"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_discarded_interrupt_is_raised_again():
    with pytest.raises(KeyboardInterrupt) as raised, propagate_interrupts():
        interrupt_inside_c_callback()
        for _ in range(6000):
            threading.Event().wait(0.01)
    assert raised.traceback[-1].name == "record_interrupt"
