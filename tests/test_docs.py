"""The README, the core pages of the manual and the example run as written. tests/validation runs the other pages."""

import json
import re
import runpy
import shlex

import pytest

import ccttools as cct
from ccttools.cli.arguments import parse_arguments
from tests import manual
from tests.manual import NOTEBOOKS, PAGES, README, ROOT

COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for page in (README, *PAGES)
    for block in manual.extract_code_blocks(page, "sh")
    for line in block.replace("\\\n", "").splitlines()
    if line.startswith("ccttools ")
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


@pytest.fixture(scope="module")
def readme_namespace(directory):
    return manual.run_readme(directory)


def test_the_readme(readme_namespace, directory):
    assert len(cct.load(directory / "fit.nc").ratings) == len(readme_namespace["table"])
    assert "P01" in (directory / "report.html").read_text(encoding="utf-8")


@manual.parametrize_pages(quick=True)
def test_a_page_runs(page, readme_namespace, directory):
    namespace = manual.run_page(page, readme_namespace, directory)
    if page.stem == "models":
        assert "rating" in namespace["pymc_model"].named_vars
    if page.stem == "components":
        assert "fatigue_sd" in repr(namespace["tired"])
    if page.stem == "limits":
        assert namespace["both"]["pull"].abs().max() > 0


def test_the_example(capsys):
    with manual.use_short_fits():
        runpy.run_path(str(ROOT / "examples" / "raw_means_mislead.py"))
    assert "depression" in capsys.readouterr().out


@pytest.mark.parametrize("tokens", COMMANDS, ids=lambda tokens: " ".join(tokens[:2]))
def test_a_command_parses(tokens):
    assert parse_arguments(tokens).command == tokens[0]


@pytest.mark.parametrize("page", [README, *PAGES, *NOTEBOOKS], ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_saved_with_clean_outputs(path):
    cells = [cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == "code"]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"]
    assert path.stat().st_size < 400_000
