"""Convergence and predictive accuracy of the default model on public data."""

from functools import partial

import pandas as pd
import pytest

import ccttools as cct

BFI = {scale: [f"{scale}{k}" for k in range(1, 6)] for scale in "ACENO"}
READERS = {
    "sirt_ratings2": lambda path: cct.Ratings.from_wide(
        path, items=["k1", "k2", "k3", "k4", "k5"], subject="idstud", rater="rater"
    ),
    "summeval_experts": lambda path: cct.Ratings.from_long(
        path, subject=["document", "system"], item="item", rater="rater"
    ),
    "nih_peer_review": lambda path: cct.Ratings.from_long(path, subject="proposal", item="item", rater="reviewer"),
    "bfi": lambda path: cct.Ratings.from_wide(path, items=[item for items in BFI.values() for item in items]),
    "conspiracies": lambda path: cct.Ratings.from_wide(path, items=[f"PolConsp{k}" for k in range(1, 11)]),
}
# Predictions are averages, and need far fewer draws than intervals do.
SHORT = {"draws": 150, "tune": 50, "chains": 2, "progress": False, "seed": 1}


def read_data_set(name, directory):
    return READERS[name](directory / f"{name}.csv")


@pytest.mark.parametrize("name", READERS)
def test_default_settings_converge(name, shared_data):
    fit = cct.fit(read_data_set(name, shared_data), BFI if name == "bfi" else None, seed=1, progress=False)
    print(f"\n{name}: {fit.record.settings}\n{fit}")
    assert fit.converged
    if name == "nih_peer_review":
        assert "973 pieces" in repr(fit)
    if name == "bfi":
        negative = fit.items().query("parameter == 'loading' and upper < 0")["item"]
        assert list(negative) == ["A1", "C4", "C5", "E1", "E2", "O2", "O5"]


def test_the_default_model_predicts_better_than_the_papers(shared_data):
    models = {"default": cct.default_model, "paper": cct.extended_ltrm()}
    result = cct.cross_validate(
        read_data_set("sirt_ratings2", shared_data), models, first_folds=1, baselines=[], seed=1, progress=False
    )
    print(f"\n{result}")
    log_loss = result.summary.set_index("method")["log_loss"]
    assert log_loss["paper"] - log_loss["default"] >= 0.2


@pytest.mark.parametrize("hold_out", ["ratings", "forms"])
@pytest.mark.parametrize("name", ["sirt_ratings2", "summeval_experts"])
def test_the_default_model_against_trees(name, hold_out, shared_data):
    """The trees know each rating's subject, item and rater, a summary's document and system, and group means."""
    result = cct.cross_validate(read_data_set(name, shared_data), hold_out=hold_out, **SHORT)
    print(f"\n{name}\n{result}")
    assert result.summary["method"].iloc[0] == "default"


def test_summaries_need_both_groups_and_reconciling(shared_data):
    models = {
        "default": cct.default_model,
        "no groups": partial(cct.default_model, groups=()),
        "independent raters": lambda ratings: cct.default_model(ratings).replace(response=cct.Ordinal()),
    }
    result = cct.cross_validate(
        read_data_set("summeval_experts", shared_data), models, first_folds=2, baselines=[], **SHORT
    )
    print(f"\n{result}")
    others = result.summary.set_index("method").drop("default")
    assert (others["log_loss_diff"] > 2 * others["log_loss_diff_se"]).all()


@pytest.mark.parametrize(
    "copies", [True, pytest.param(False, marks=pytest.mark.xfail(reason="Trees lead by 0.027 without the copies."))]
)
def test_crowd_ratings_with_and_without_copied_forms(copies, shared_data):
    table = pd.read_csv(shared_data / "summeval_crowd.csv")
    values = table.groupby(["document", "system", "item"])["rating"].transform("nunique")
    varied = values.groupby([table["document"], table["system"]]).transform("max") > 1
    ratings = READERS["summeval_experts"](table[varied | copies])
    assert any("look copied" in note for note in ratings.audit().notes) == copies
    result = cct.cross_validate(ratings, first_folds=2, **SHORT | {"seed": 2})
    print(f"\n{result}")
    log_loss = result.summary.set_index("method")["log_loss"]
    assert log_loss["default"] < log_loss[["boosting", "forest"]].min()


def test_new_summaries_are_scored_alike_with_and_without_the_fitted_groups(shared_data, tmp_path):
    """The file without subjects knows no system, so it must draw a profile for each, on items at the ceiling too."""
    table = pd.read_csv(shared_data / "summeval_experts.csv")
    roles = {"subject": ["document", "system"], "item": "item", "rater": "rater"}
    fit = cct.fit(cct.Ratings.from_long(table.query("document <= 30"), **roles), **SHORT)
    assert isinstance(fit.model.response, cct.Reconciled)
    fit.save(tmp_path / "scorer.nc", subjects=False)
    for new in (table.query("document == 41"), table.query("document == 42"), table.query("document > 90")):
        full, private = (source.score_new(new) for source in (fit, cct.load(tmp_path / "scorer.nc")))
        assert ((private["mean"] - full["mean"]).abs() / full["sd"]).mean() < 0.5
        assert 1 < (private["sd"] / full["sd"]).mean() < 1.3
