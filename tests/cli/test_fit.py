import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ccttools as cct
from ccttools.checks import Checks
from ccttools.cli.output_directory import MANIFEST, RESULTS, OutputDirectory
from ccttools.cli.spreadsheets import encode_csv
from tests.plots.edge_cases import ACCENTED, FORMULA, get_edge_case_fit

OPTIONAL_TABLES = ("change", "facets", "cultures", "levels", "classification", "ranking")
DEFAULT_OUTPUTS = {MANIFEST, *RESULTS} - {f"{name}.csv" for name in OPTIONAL_TABLES} - {"scorer.nc", "judges.csv"}
FIT_COMMAND = "fit ward.csv --subject patient --factors construct --subject-effects offence --rater-effects role"


def build_raising_stub(error):
    def raise_error(*args, **kwargs):
        raise error

    return raise_error


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.fixture
def earlier_run(run_cli):
    output_directory = OutputDirectory(Path("out"), RESULTS)
    for name in RESULTS:
        output_directory.write_output(name, b"earlier")
    Path("out/notes.txt").write_text("earlier")
    return read_directory("out")


@pytest.fixture
def stub_fit(monkeypatch):
    """Stub sampling, checks and the report."""
    fit = get_edge_case_fit()
    monkeypatch.setattr(cct.Model, "fit", lambda *args, **kwargs: fit)
    monkeypatch.setattr(cct.Fit, "check", lambda self: Checks([]))
    monkeypatch.setattr("ccttools.report.render_report", lambda *args, **kwargs: b"report")


def test_fit_writes_the_librarys_results(run_cli):
    result = run_cli(f"{FIT_COMMAND} --out new/out --method advi --draws 100 --seed 1 --cutoff -0.5 --ci-prob 0.8")
    assert result.status == 0
    assert "The default model has construct scores" in result.out
    assert "Approximate: fitted by ADVI" in result.out
    written = read_directory("new/out")
    assert set(written) == DEFAULT_OUTPUTS
    assert not any(b"confidential" in content for content in written.values())
    assert b"80% interval" in written["report.html"]
    assert b"Chance above -0.5" in written["report.html"]

    assert (
        cct.load("new/out/fit.nc").idata["posterior"]["score"].equals(get_edge_case_fit().idata["posterior"]["score"])
    )
    scores, expected = pd.read_csv("new/out/scores.csv"), get_edge_case_fit().scores(-0.5, ci_prob=0.8)
    pd.testing.assert_frame_equal(scores.drop(columns="subject"), expected.drop(columns="subject"), check_dtype=False)
    assert f"'{FORMULA}" in set(scores["subject"])
    assert ACCENTED in set(pd.read_csv("new/out/raters.csv")["rater"])


def test_only_text_that_would_be_a_formula_is_changed():
    labels = ["=1+1", "+x", "-x", "@x", "-1+1", "-3", "é,1"]
    table = pd.DataFrame({"label": labels, "mixed": [-1, "--", None, 2, 3, 4, 5], "number": [-1.5, np.nan, *range(5)]})
    assert encode_csv(table).decode().splitlines() == [
        "\ufefflabel,mixed,number",
        "'=1+1,-1,-1.5",
        "'+x,'--,",
        "'-x,,0.0",
        "'@x,2,1.0",
        "'-1+1,3,2.0",
        "-3,4,3.0",
        '"é,1",5,4.0',
    ]


def test_quiet_prints_only_the_caveat(run_cli, stub_fit):
    result = run_cli(f"{FIT_COMMAND} --out out --quiet")
    assert (result.status, result.out, result.err) == (0, "", get_edge_case_fit().record.verdict + "\n")


def test_a_table_that_no_longer_applies_is_removed(run_cli, stub_fit, earlier_run, monkeypatch):
    monkeypatch.setattr(cct.Fit, "effects", lambda self, ci_prob: pd.DataFrame())
    assert run_cli(f"{FIT_COMMAND} --out out").status == 0
    assert [name for name, content in read_directory("out").items() if content == b"earlier"] == ["notes.txt"]
    assert not Path("out/effects.csv").exists()


def test_a_late_failure_keeps_the_fit_and_no_stale_table(run_cli, stub_fit, earlier_run, monkeypatch):
    monkeypatch.setattr(cct.Fit, "items", build_raising_stub(OSError(errno.ENOSPC, "No space left on device")))
    result = run_cli(f"{FIT_COMMAND} --out out")
    assert result.status == 1
    assert "The fit is safe" in result.err
    assert set(read_directory("out")) == {"fit.nc", "scores.csv", "raters.csv", "notes.txt", MANIFEST}
    assert cct.load("out/fit.nc").record.seed == 1


@pytest.mark.parametrize(
    ("owner", "step", "error", "status"),
    [
        (cct.Model, "fit", KeyboardInterrupt(), 130),
        (os, "fsync", KeyboardInterrupt(), 130),
        (os, "fsync", OSError(errno.ENOSPC, "No space left on device"), 1),
    ],
)
def test_an_early_stop_leaves_the_earlier_run_intact(
    run_cli, stub_fit, earlier_run, monkeypatch, owner, step, error, status
):
    monkeypatch.setattr(owner, step, build_raising_stub(error))
    assert run_cli(f"{FIT_COMMAND} --out out").status == status
    assert read_directory("out") == earlier_run


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--out ward.csv", "is a file"),
        ("--out ward.csv/below", "Cannot write in"),
        ("--out blocked", "Cannot replace report.html"),
        ("--out . --raters raters.csv", "overwrite the input"),
        ("--out linked", "overwrite the input"),
    ],
)
def test_an_unusable_output_directory_is_rejected_before_sampling(run_cli, monkeypatch, flags, advice):
    monkeypatch.setattr(cct.Model, "fit", build_raising_stub(AssertionError("sampled")))
    Path("blocked/report.html").mkdir(parents=True)
    Path("linked").mkdir()
    Path("linked/scores.csv").symlink_to("../ward.csv")
    Path("raters.csv").write_text("rater,years\nr003,1\n")
    result = run_cli(f"{FIT_COMMAND} {flags}")
    assert result.status == 2
    assert advice in result.err


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("command", [FIT_COMMAND, "demo"])
def test_a_users_file_is_named_before_sampling(run_cli, monkeypatch, command, name):
    monkeypatch.setattr(cct.Model, "fit", build_raising_stub(AssertionError("sampled")))
    Path("out").mkdir()
    Path("out", name).write_text("user data")
    result = run_cli(f"{command} --out out")
    assert result.status == 2 and f"Cannot replace {name}" in result.err
    assert read_directory("out") == {name: b"user data"}


def test_an_edited_result_is_not_replaced(run_cli, stub_fit, earlier_run):
    Path("out/raters.csv").write_text("earlier, with annotations")
    result = run_cli(f"{FIT_COMMAND} --out out")
    assert result.status == 2 and "Cannot replace raters.csv in" in result.err
    assert read_directory("out") == earlier_run | {"raters.csv": b"earlier, with annotations"}


def test_a_file_written_during_sampling_survives_with_the_fit(run_cli, stub_fit, earlier_run, monkeypatch):
    def edit_and_fit(*args, **kwargs):
        Path("out/items.csv").write_text("user data")
        return fit

    fit = get_edge_case_fit()
    monkeypatch.setattr(cct.Model, "fit", edit_and_fit)
    assert "Cannot replace items.csv" in run_cli(f"{FIT_COMMAND} --out out").err
    assert Path("out/items.csv").read_text() == "user data"
    assert cct.load("out/fit.nc").record == fit.record


def test_a_corrupt_manifest_authorizes_nothing(run_cli, stub_fit, earlier_run):
    Path("out", MANIFEST).write_text("[]")
    assert "not a valid manifest" in run_cli(f"{FIT_COMMAND} --out out").err
    assert read_directory("out") == earlier_run | {MANIFEST: b"[]"}


@pytest.mark.parametrize("mode", [0o600, 0o660, 0o400])
def test_a_second_run_keeps_the_modes(run_cli, stub_fit, earlier_run, mode):
    for name in RESULTS:
        Path("out", name).chmod(mode)
    assert run_cli(f"{FIT_COMMAND} --out out").status == 0
    assert {Path("out", name).stat().st_mode & 0o777 for name in DEFAULT_OUTPUTS - {MANIFEST}} == {mode}


def test_a_private_mode_survives_a_failed_run_and_covers_new_files(run_cli, stub_fit, earlier_run, monkeypatch):
    Path("out/report.html").chmod(0o600)
    Path("out/effects.csv").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(cct.Fit, "items", build_raising_stub(KeyboardInterrupt()))
        assert run_cli(f"{FIT_COMMAND} --out out").status == 130
    assert run_cli(f"{FIT_COMMAND} --out out").status == 0
    assert {Path("out", name).stat().st_mode & 0o777 for name in ("report.html", "effects.csv")} == {0o600}


def test_the_demo_does_not_replace_a_real_fit(run_cli, earlier_run):
    result = run_cli("demo --out out")
    assert result.status == 2 and "fit.nc is not a fit of the demo" in result.err
    assert read_directory("out") == earlier_run


def test_the_demo_fits_its_file_and_recovers_the_true_scores(run_cli, monkeypatch):
    monkeypatch.setattr(cct.Fit, "check", lambda self: Checks([]))
    result = run_cli("demo --method advi --draws 100")
    assert result.status == 0
    assert set(read_directory("ccttools-demo")) == {*DEFAULT_OUTPUTS, "ratings.csv"}
    assert "points lower" in result.out
    correlations = next(line for line in result.out.splitlines() if line.startswith("anxiety"))
    assert float(correlations.split()[1]) > 0.9


def test_the_demo_does_not_overwrite_other_ratings(run_cli):
    Path("ratings.csv").write_text("mine")
    assert run_cli("demo --out .").status == 2
    assert Path("ratings.csv").read_text() == "mine"
