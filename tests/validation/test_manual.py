"""The pages of the manual whose code is too slow for tests/test_docs.py. An error in a block fails its page."""

import sys
from types import SimpleNamespace

import pytest

import ccttools as cct
from tests import manual

SHORT = {
    "run_study": {"replications": 2},
    "plan": {"replications": 2},
    "calibrate": {"replications": 20},
    "cross_validate": {"first_folds": 1},
}


@pytest.fixture(autouse=True)
def short_local_studies(monkeypatch):
    """Run studies in this process, where fits are patched, and never connect to the cluster that a page names."""
    for name, options in SHORT.items():
        manual.override_options(monkeypatch, cct, name, workers=1, **options)
    monkeypatch.setitem(sys.modules, "dask.distributed", SimpleNamespace(Client=lambda address: None))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("manual")


@pytest.fixture(scope="module")
def readme_namespace(directory):
    return manual.run_readme(directory)


@manual.parametrize_pages(quick=False)
def test_a_page_runs(page, readme_namespace, directory):
    manual.run_page(page, readme_namespace, directory)
