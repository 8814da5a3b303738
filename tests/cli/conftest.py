import shlex
from types import SimpleNamespace

import pytest

from ccttools.cli import main
from tests.plots.edge_cases import build_edge_case_table


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command line in a directory that contains ward.csv."""
    monkeypatch.chdir(tmp_path)
    build_edge_case_table().to_csv("ward.csv", index=False)

    def run_command(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run_command
