"""Priors, formulas, validation errors and the selection of the default model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import ccttools as cct
from ccttools.design.design import Design
from ccttools.design.formula import encode_formula, parse_formula
from ccttools.graph.evaluation import UNCOMPILED
from tests import designs
from tests.designs import TWO_CONSTRUCTS


def get_component_names(model):
    return {type(component).__name__ for component in model.components}


def build_table_with_reversed_item(item):
    frame = designs.build_table(subjects=40)
    frame.loc[frame["item"] == item, "rating"] = 5 - frame["rating"]
    return frame


def test_a_printed_model_shows_equation_priors_and_constraints():
    model = cct.extended_ltrm({"<b>": ["i0", "i1"]}, priors={"shift_sd": cct.Prior("LogNormal", mu=0, sigma=2)})
    for text in ("P(rating <= c)", "shift_sd ~ LogNormal(mu=0, sigma=2)", "geometric mean 1", "loading is positive"):
        assert text in repr(model)
    assert "&lt;b&gt;" in model._repr_html_()


def test_an_overridden_prior_reaches_the_graph():
    model = cct.extended_ltrm(priors={"shift_sd": cct.Prior("LogNormal", mu=0.3, sigma=2), "truth_sd": 1})
    pymc_model = model.build(designs.build_ratings())
    value = pm.logp(pymc_model["shift_sd"], 0.7).eval(mode=UNCOMPILED)
    assert value == pytest.approx(stats.lognorm(2, scale=np.exp(0.3)).logpdf(0.7))
    assert pymc_model["truth_sd"] not in pymc_model.free_RVs
    assert pymc_model["truth_sd"].eval(mode=UNCOMPILED) == 1


def test_replace_does_not_modify_the_original():
    model = cct.extended_ltrm(priors={"shift_sd": 2})
    changed = model.replace(difficulty=None)
    assert (model.difficulty, changed.difficulty) == (cct.Difficulty("cell"), None)
    assert changed.collect_priors()["shift_sd"] == 2


@pytest.mark.parametrize(
    ("build_model", "message"),
    [
        (lambda: cct.extended_ltrm(priors={"shiftsd": 1}), "Did you mean 'shift_sd'"),
        (lambda: cct.Halo(priors={"shift_sd": 1}), "Halo has no prior"),
        (lambda: cct.ltrm(priors={"shift_mean": 0}), "no part in this model"),
        (lambda: cct.Prior("Lognormal"), "LogNormal"),
        (lambda: cct.Prior("Normal", sd=1), "no parameter 'sd'"),
        (lambda: cct.ltrm(priors={"truth_sd": cct.Prior("HalfNormal", sigma=-1)}), "not valid"),
        (lambda: cct.grm(priors={"loading": cct.Prior("Normal", mu=1, sigma=1)}), "symmetric"),
        (lambda: cct.grm(identify="unit"), "identify must be one of"),
        (lambda: cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Shift]), r"Write Shift\(\)"),
        (lambda: cct.Model(cct.Factors(), cct.ItemThresholds(), [cct.Halo(), cct.Halo()]), "both define"),
        (lambda: cct.grm(subject_effects="__import__('os').system('true')"), "Cannot read the formula"),
        (lambda: cct.grm(subject_effects="years +"), "Cannot read the formula"),
    ],
)
def test_an_invalid_specification_is_rejected_with_its_cause(build_model, message):
    with pytest.raises(cct.ModelError, match=message):
        build_model()


@pytest.mark.parametrize(
    ("model", "ratings", "message"),
    [
        (cct.extended_ltrm(), designs.build_ratings(raters=1), "at least two named raters"),
        (cct.extended_ltrm(), designs.build_ratings(2), "three categories"),
        (cct.grm().replace(difficulty=cct.Difficulty()), designs.build_ratings(), "unpooled item thresholds"),
        (cct.grm().replace(raters=[cct.Halo()]), designs.build_ratings(raters=1), "no subject has a second rater"),
        (cct.grm(), designs.build_ratings(items=2, raters=1), "too few items"),
        (cct.grm({"a": ["i0", "i1", "i2x"]}), designs.build_ratings(items=3), "'i2x'.*Did you mean 'i2'"),
        (cct.grm({"a": ["i0", "i1", "i2"]}), designs.build_ratings(items=4), "No construct lists 'i3'"),
        (cct.extended_ltrm(), designs.read_frame(build_table_with_reversed_item("i2")), "'i2' runs against"),
        (
            cct.grm(identify="marker"),
            designs.read_frame(build_table_with_reversed_item("i0")),
            "marker 'i0' runs against",
        ),
        (
            cct.grm(identify="marker"),
            designs.read_frame(designs.build_table().assign(rating=lambda t: t["rating"].where(t["item"] != "i0", 2))),
            "marker 'i0' .*never varies",
        ),
        (cct.grm(subject_effects="grop"), designs.build_ratings(), "Did you mean 'group'"),
        (cct.grm(subject_effects="role"), designs.build_ratings(), "role"),
    ],
)
def test_unidentifiable_terms_are_rejected(model, ratings, message):
    with pytest.raises((cct.ModelError, cct.DataError), match=message):
        model.build(ratings)


def test_a_declared_reversal_satisfies_positive_loadings():
    pymc_model = cct.extended_ltrm().build(designs.read_frame(build_table_with_reversed_item("i2"), reverse=["i2"]))
    expected = designs.build_table(subjects=40)["rating"] - 1
    np.testing.assert_array_equal(pymc_model["category"].get_value(), expected)


def test_a_dict_a_q_matrix_and_a_column_give_the_same_structure():
    frame = designs.build_table().assign(scale=lambda t: np.where(t["item"] < "i3", "a", "b"))
    q = pd.DataFrame({"a": [1, 1, 1, 0, 0, 0], "b": [0, 0, 0, 1, 1, 1]}, index=[f"i{k}" for k in range(6)])
    for factors in (TWO_CONSTRUCTS, q, "scale"):
        structure = cct.grm(factors).build_design(designs.read_frame(frame)).choices["structure"]
        assert (structure["names"], structure["items"]) == (["a", "b"], [[0, 1, 2], [3, 4, 5]])


def test_formulas_include_lower_order_terms():
    terms = [[factor.column for factor in term] for term in parse_formula("C(a):`b + c` + days in-care")]
    assert terms == [["a"], ["b + c"], ["days in-care"], ["a", "b + c"]]


def test_group_effects_sum_to_zero_and_slopes_use_original_units():
    ratings = designs.build_ratings(subjects=30)
    encoding = encode_formula("group + years", "subject", Design.from_ratings(ratings))
    group, years = (ratings.covariate(name, "subject") for name in ("group", "years"))
    response = group.map({"x": 1.0, "y": -3.0, "z": 2.0}) + 0.25 * (years - years.mean())
    effects = encoding.to_effects @ np.linalg.lstsq(encoding.matrix, response.to_numpy(dtype=float))[0]
    assert encoding.names == ["group[x]", "group[y]", "group[z]", "years"]
    np.testing.assert_allclose(effects, [1, -3, 2, 0.25])


def test_a_missing_group_is_a_level_and_a_missing_slope_is_rejected():
    frame = designs.build_table()
    frame.loc[frame["subject"] == "s1", ["group", "years"]] = np.nan
    design = Design.from_ratings(designs.read_frame(frame))
    assert "group[(missing)]" in encode_formula("group", "subject", design).names
    with pytest.raises(cct.DataError, match=r"'years'.*'s1'"):
        encode_formula("years", "subject", design)


def test_the_default_model_includes_all_identifiable_terms():
    model = cct.default_model(designs.build_ratings(subjects=12))
    assert get_component_names(model) == {
        "Factors",
        "ItemThresholds",
        "Shift",
        "Scale",
        "Competence",
        "Halo",
        "ItemBias",
        "Ordinal",
    }


def test_the_default_model_lists_omitted_terms():
    model = cct.default_model(designs.read_frame(designs.build_table(raters=1).drop(columns="rater")))
    assert get_component_names(model) == {"Factors", "ItemThresholds", "Ordinal"}
    assert "rater shift" in " ".join(note for note in model.notes if note.startswith("Left out"))


def test_the_default_model_assumes_a_halo_where_no_subject_has_a_second_rater():
    frame = designs.build_table(subjects=12)
    model = cct.default_model(
        designs.read_frame(frame[frame["subject"].str[1:].astype(int) % 3 == frame["rater"].str[1].astype(int)])
    )
    assert cct.Halo(assumed=True) in model.raters


@pytest.mark.parametrize("sizes", [{"items": 1}, {"items": 2, "raters": 1}, {"items": 1, "raters": 1}, {"subjects": 1}])
def test_the_default_model_builds_on_sparse_designs(sizes):
    ratings = designs.build_ratings(**sizes)
    pymc_model = cct.default_model(ratings).build(ratings)
    assert pymc_model["rating"] in pymc_model.observed_RVs
    assert "halo_sd" not in {rv.name for rv in pymc_model.free_RVs}
