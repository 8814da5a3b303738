"""`Model` and `Fit` over the data of the lower packages. Nothing here is compiled."""

import pickle
from dataclasses import replace

import pytest

import ccttools as cct
from tests.storage import stored

CALLS_THAT_NEED_SUBJECTS = {
    "scores": (),
    "consensus": (),
    "compare": ("a", "b"),
    "change": (),
    "forecast": ([5],),
    "plausible_values": (),
    "reliability": (),
    "summarize_facet": ("rater",),
    "reidentify": ("marker",),
    "check": (),
    "extend": ("log_likelihood",),
    "report": ("report.html",),
    "plot": (),
}


@pytest.fixture(scope="module")
def fit():
    return cct.load(stored.DATA_DIRECTORY / "format-2.nc")


@pytest.fixture(scope="module")
def fit_without_subjects():
    return cct.load(stored.DATA_DIRECTORY / "format-2-without-subjects.nc")


def test_copies_of_a_fit_keep_the_public_classes(fit):
    for copy in (fit, replace(fit, cache={}), pickle.loads(pickle.dumps(fit)), fit.reidentify("standardized")):
        assert (type(copy), type(copy.model)) == (cct.Fit, cct.Model)


@pytest.mark.parametrize("name", CALLS_THAT_NEED_SUBJECTS)
def test_a_fit_without_subjects_rejects_calls_that_need_them(fit_without_subjects, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cct.ModelError, match="saved with subjects=False"):
        getattr(fit_without_subjects, name)(*CALLS_THAT_NEED_SUBJECTS[name])


def test_a_fit_without_subjects_can_be_saved_again(fit_without_subjects, tmp_path):
    fit_without_subjects.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    assert not loaded.has_subjects
    assert repr(loaded).startswith("Fit of ratings that were left out of this file")
    assert stored.extract_table_values(loaded) == stored.extract_table_values(fit_without_subjects)
