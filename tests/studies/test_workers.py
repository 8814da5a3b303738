"""The same study in this process, in others, on a cluster, and after an interruption."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import ccttools as cct
from ccttools.studies.study import run_study

QUICK = {"replications": 4, "draws": 20, "tune": 20, "chains": 1, "seed": 1, "progress": False}
CATEGORIES = {"i1": 2, "i2": 5, "i3": 2, "i4": 5}
DESIGN = cct.complete_design(15, 4, categories=CATEGORIES)
SCRIPT = f"""
import os, pathlib
import ccttools as cct
from ccttools.studies.study import run_study

class OwnResponse(cct.Ordinal):
    remark: str = "defined in the script"

    def remarks(self, draws, design):
        pathlib.Path(f"{{os.getpid()}}.pid").touch()
        return [self.remark]

pathlib.Path("parent").write_text(str(os.getpid()))
design = cct.complete_design(15, 4, categories={CATEGORIES})
study = run_study(design, cct.grm().replace(response=OwnResponse()), workers=2, **{QUICK})
study.summary.to_parquet("summary.parquet")
"""


def run_quick_study(fit=None, **options):
    return run_study(DESIGN, cct.grm(), fit, **QUICK | options)


@pytest.fixture(scope="module")
def reference():
    result = run_quick_study(workers=1)
    assert "failed" not in set(result.fits["status"])
    return result


@pytest.fixture(scope="module")
def script_directory(reference, tmp_path_factory):
    """The directory of a script that has run the study in two processes, after `reference` has filled the cache.

    Newly compiled code rounds differently from cached code, so the draws of this process may differ.
    """
    directory = tmp_path_factory.mktemp("local")
    (directory / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(cct.__file__).parents[1])}
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return directory


def assert_same_summary(result, summary):
    pd.testing.assert_frame_equal(*(x.drop(columns="seconds") for x in (result.summary, summary)), check_exact=True)


def test_a_script_without_a_main_guard_sends_its_classes_to_processes(script_directory, reference):
    assert {path.stem for path in script_directory.glob("*.pid")} - {(script_directory / "parent").read_text()}
    distributed, in_process = pd.read_parquet(script_directory / "summary.parquet"), reference.summary
    assert not distributed["failed"].any()
    assert distributed["rmse"].iloc[-1] == in_process["rmse"].iloc[-1]  # of the raw means, which use no compiled code


def test_a_cluster_gives_the_local_table_even_if_a_worker_is_killed(script_directory, tmp_path):
    table = pd.read_parquet(script_directory / "summary.parquet")
    pid_file, ratings = tmp_path / "victim", cct.grm().simulate(DESIGN, seed=1).ratings

    def block_once(ratings):
        try:
            with pid_file.open("x") as file:
                file.write(str(os.getpid()))
        except FileExistsError:
            return cct.grm()
        time.sleep(600)

    def kill_blocked_worker():
        while not (pid_file.exists() and pid_file.read_text()):
            time.sleep(0.05)
        psutil.Process(int(pid_file.read_text())).kill()

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        assert_same_summary(run_quick_study(client=client), table)

        folds = {"models": {}, "baselines": ["mean", "mode"], "seed": 1, "progress": False}
        distributed, in_process = (
            cct.cross_validate(ratings, **folds, **placement) for placement in ({"client": client}, {"workers": 1})
        )
        pd.testing.assert_frame_equal(distributed.predictions, in_process.predictions)

        workers = set(client.run(os.getpid).values())
        threading.Thread(target=kill_blocked_worker, daemon=True).start()
        assert_same_summary(run_quick_study(block_once, client=client), table)
        assert int(pid_file.read_text()) in workers - set(client.run(os.getpid).values())


def test_an_interrupted_study_resumes_without_repeating_work(reference, tmp_path, monkeypatch):
    fit, seeds = cct.Model.fit, []

    def interrupt_third_fit(*arguments, **options):
        seeds.append(options["seed"])
        if len(seeds) == 3:
            raise KeyboardInterrupt
        return fit(*arguments, **options)

    monkeypatch.setattr(cct.Model, "fit", interrupt_third_fit)
    with pytest.raises(KeyboardInterrupt):
        run_quick_study(workers=1, folder=tmp_path)
    assert len(list(tmp_path.glob("design-*.json"))) == 2
    assert_same_summary(run_quick_study(workers=1, folder=tmp_path, seed=None), reference.summary)
    assert len(seeds) == 5
    assert seeds[2] == seeds[3] and len(set(seeds)) == 4

    fewer = run_quick_study(workers=1, folder=tmp_path, replications=2).replications
    pd.testing.assert_frame_equal(fewer, reference.replications.query("replication <= 2"))
    assert len(seeds) == 5


def build_tilted_model(size):
    class Tilt(cct.RaterEffect):
        def build(self, graph):
            return cct.Term("location", size * graph.varying("tilt", "rater", 1.0), "rater")

    return cct.grm().replace(raters=[Tilt()])


def raise_model_error(ratings):
    raise cct.ModelError("Not today.")


@pytest.mark.parametrize(
    ("changes", "setting"),
    [
        ({"seed": 2}, "seed"),
        ({"draws": 50}, "draws"),
        ({"designs": cct.complete_design(9, 3, 2)}, "designs"),
        ({"parameters": {"loading": 1.1}}, "parameters"),
        ({"model": build_tilted_model(2)}, "model"),
        ({"fit": {"model": raise_model_error, "other": build_tilted_model(1)}}, "fit"),
    ],
)
def test_a_checkpoint_directory_rejects_other_settings_and_is_unchanged(tmp_path, changes, setting):
    first = {
        "designs": cct.complete_design(8, 3, 2),
        "model": build_tilted_model(1),
        "fit": raise_model_error,
        "parameters": {"loading": 1},
    }
    first |= QUICK | {"folder": tmp_path, "workers": 1, "replications": 1}
    run_study(**first)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(cct.ModelError, match=f"other settings: .*{setting}"):
        run_study(**first | changes)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_unrelated_and_corrupt_files_are_not_modified(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(cct.ModelError, match="holds no study"):
        run_quick_study(raise_model_error, folder=tmp_path)
    run_quick_study(raise_model_error, folder=tmp_path / "new", workers=1, replications=1)
    (tmp_path / "new" / "design-1-replication-1.json").write_text('{"fits": [')
    with pytest.raises(cct.ModelError, match=r"replication-1\.json is damaged"):
        run_quick_study(raise_model_error, folder=tmp_path / "new")
