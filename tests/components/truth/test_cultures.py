"""Label alignment, initialization and diagnostic notes of mixtures, and one fit from the command line."""

import numpy as np
import pandas as pd
from hypothesis import given, settings, strategies as st

import ccttools as cct
from ccttools.cli import main
from ccttools.components.cultures.partitions import propose_partitions
from tests import designs

TRUE_CULTURE = np.array([0, 1] * 6 + [0] * 4)


def simulate_two_cultures():
    """Simulate 16 raters who know 70% of their culture's answer key, with a third of the answers missing."""
    rng = np.random.default_rng(0)
    rater, item = np.nonzero(rng.random((TRUE_CULTURE.size, 60)) > 1 / 3)
    key = rng.integers(3, size=(2, 60))
    answer = np.where(rng.random(item.size) < 0.7, key[TRUE_CULTURE[rater], item], rng.integers(3, size=item.size))
    return pd.DataFrame({"rater": rater, "item": item, "rating": np.array(["a", "b", "c"])[answer]}), key


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(2, 5), st.sampled_from([1, 2, 4]), st.integers(0, 10**6))
def test_any_switching_of_labels_is_undone(cultures, stride, seed):
    rng = np.random.default_rng(seed)
    member = np.repeat(np.arange(cultures), np.arange(cultures, 0, -1) * 2)
    membership = 0.9 * np.eye(cultures)[member] + 0.1 * rng.dirichlet(np.ones(cultures), (3, 9, member.size))
    expected = {"membership": membership, "culture_share": rng.random((3, 9, cultures))}
    expected["truth"] = rng.random((3, 9, 5, cultures, 2))
    order = rng.random((3, 9, cultures)).argsort(-1)
    draws = {
        "membership": np.take_along_axis(membership, order[:, :, None], -1),
        "culture_share": np.take_along_axis(expected["culture_share"], order, -1),
        "truth": np.take_along_axis(expected["truth"], order[:, :, None, :, None], -2)[:, ::stride],
    }
    cct.Classes(cultures).align(draws, None)
    for name, values in expected.items():
        np.testing.assert_array_equal(draws[name], values[:, :: stride if name == "truth" else 1])


def test_chains_with_different_solutions_are_reported():
    truth, design = cct.Independent(2), cct.ltrm().build_design(designs.build_ratings(raters=6))
    one, other = np.eye(2)[[0, 0, 0, 0, 1, 1]], np.eye(2)[[0, 0, 1, 0, 1, 1]]
    assert truth.remarks({"membership": np.array([[one], [one]])}, design) == []
    (note,) = truth.remarks({"membership": np.array([[one], [other]])}, design)
    assert "different solutions" in note
    assert "'r2'" in note
    assert "0 members" in truth.remarks({"membership": np.eye(2)[np.zeros((1, 1, 6), int)]}, design)[0]


def test_best_initial_partition_recovers_the_cultures():
    design = cct.gcm(2).build_design(designs.read_frame(simulate_two_cultures()[0], scale="nominal"))
    best = propose_partitions(design, 2, True, False, np.random.default_rng(1))[0].argmax(0)
    assert (best == TRUE_CULTURE).all() or (best != TRUE_CULTURE).all()


def test_command_line_recovers_the_cultures_and_their_answer_keys(tmp_path, capsys):
    table, key = simulate_two_cultures()
    table.to_csv(tmp_path / "answers.csv", index=False)
    flags = "--scale nominal --cultures 2 --seed 1 --cores 1 --draws 100 --out"
    assert main(["fit", str(tmp_path / "answers.csv"), *flags.split(), str(tmp_path / "out")]) == 0
    assert "General Condorcet Model" in capsys.readouterr().out
    cultures, consensus = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("cultures", "consensus"))
    assert list(cultures)[:3] == ["rater", "culture", "probability"]
    assert (cultures["probability"].to_numpy().reshape(-1, 2)[np.arange(TRUE_CULTURE.size), TRUE_CULTURE] > 0.9).all()
    assert (consensus["answer"] == np.array(["a", "b", "c"])[key.ravel()]).mean() > 0.85
