"""Each notebook runs from top to bottom in a new kernel, without a warning, and shows what its saved copy shows."""

import nbformat
import pytest
from nbclient import NotebookClient

from tests.manual import NOTEBOOKS


def list_mime_types(notebook):
    return [
        {mime_type for output in cell.get("outputs", []) for mime_type in output.get("data", {})}
        for cell in notebook.cells
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, request, monkeypatch, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    if any("CCTTOOLS_DATA" in cell.source for cell in notebook.cells):
        monkeypatch.setenv("CCTTOOLS_DATA", str(request.getfixturevalue("shared_data").resolve()))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    saved = list_mime_types(notebook)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert list_mime_types(notebook) == saved
    assert not [output for output in outputs if "not converged" in str(output.get("text", output.get("data"))).lower()]
