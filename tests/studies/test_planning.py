import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ccttools as cct
from ccttools.simulation.generating_model import GeneratingModel
from ccttools.studies.assignment import assign_raters, joining_forms
from ccttools.studies.planning import Plan, plan
from ccttools.studies.population import Population
from ccttools.studies.study import Study

quick_settings = settings(max_examples=40, deadline=None, derandomize=True)


def build_ratings(forms):
    table = forms[["subject", "rater"]].assign(rating=1)
    return cct.Ratings.from_long(table, subject="subject", rater="rater", scale=[1, 2])


@quick_settings
@given(st.integers(1, 30), st.integers(2, 6), st.floats(0, 1), st.integers(0, 99))
def test_assignments_are_balanced_and_connected(subjects, size, rater_fraction, seed):
    raters = size + round(rater_fraction * (subjects - 1) * (size - 1))
    forms = assign_raters(subjects, raters, raters_per_subject=size, seed=seed)
    assert forms.groupby("subject")["rater"].nunique().tolist() == [size] * subjects
    workloads = forms["rater"].value_counts()
    assert len(workloads) == raters and workloads.max() - workloads.min() <= 1
    assert not build_ratings(forms).subject_pieces().any()


def test_raters_change_partners_and_a_seed_repeats_the_assignment():
    forms = assign_raters(45, list("abcdefghij"), raters_per_subject=2, seed=1)
    assert forms.groupby("subject")["rater"].sum().nunique() > 35  # of 45 pairs; a ring has 10
    assert forms.equals(assign_raters(45, list("abcdefghij"), raters_per_subject=2, seed=1))
    for size, message in ((1, "nothing links"), (2, "at most 4 raters")):
        with pytest.raises(cct.DataError, match=message):
            assign_raters(3, 3 if size == 1 else 9, raters_per_subject=size)


@quick_settings
@given(st.sets(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=2, max_size=20))
def test_one_form_per_additional_component_connects_a_design(pairs):
    forms = pd.DataFrame([(f"s{s}", f"r{r}") for s, r in sorted(pairs)], columns=["subject", "rater"])
    extra = joining_forms(build_ratings(forms))
    assert len(extra) == extra["rater"].nunique() == build_ratings(forms).subject_pieces().max()
    assert not build_ratings(pd.concat([forms, extra])).subject_pieces().any()


def test_a_pilots_items_are_copied_and_its_subjects_and_raters_resampled(example_fit):
    population = Population.from_source(example_fit, {"halo_sd": 0.7})
    design = population.build_design(subjects=12, items=9, raters=3, raters_per_subject=1)
    generator = GeneratingModel(design, population.build_generator(design), population.expand_parameters(design))
    true = generator.simulate_ratings(np.random.default_rng(1)).parameters
    assert dict(true["score"].sizes) == {"subject": 12, "construct": 3}
    assert ((true["loading"] != 0).sum("item") == 9).all()
    assert (true["threshold"].sel(item="i00") == true["threshold"].sel(item="i00 (2)")).all()
    assert float(true["halo_sd"]) == 0.7 and "score_effect" not in true
    assert float(true["truth_sd"]) in example_fit.idata["posterior"]["truth_sd"].values


def test_a_plan_from_a_pilot_gains_from_more_raters(example_fit):
    sizes = {"subjects": 30, "items": 3, "raters": 6, "raters_per_subject": [2, 6]}
    options = {"replications": 2, "method": "advi", "draws": 100, "seed": 1, "workers": 1, "progress": False}
    options["fit"] = lambda ratings: cct.default_model(ratings, "construct", "offence", "role")  # compiled already
    result = plan(example_fit, **sizes, reliability=0.99, power=0.5, change=1.5, **options)
    few, many = (row for _, row in result.table.iterrows())
    assert (few["ratings"], many["ratings"]) == (540, 1620)
    assert few["power"] < many["power"] and few["reliability"] < many["reliability"] < 0.99
    assert result.best is None and "None of these designs" in repr(result)
    assert len(result.plot("power").axes) == 3


def test_the_best_design_meets_the_target_on_every_construct_without_failures():
    reliabilities = {1: [0.5, 0.5], 2: [0.7, 0.95], 3: [0.9, 0.9], 4: [0.85, 0.86], 5: [0.99, 0.99]}
    rows = pd.DataFrame(
        {"design": design, "replication": k, "method": "model", "parameter": "score", "construct": construct}
        | {"reliability": value if construct == "b" else 0.99, "status": "converged", "seconds": 1.0}
        for design, values in reliabilities.items()
        for k, value in enumerate(values)
        for construct in "ab"
    )
    fits = rows.query("construct == 'a'").assign(status=lambda t: np.where(t.index == 8, "failed", t["status"]))
    designs = pd.DataFrame(
        {"design": list(reliabilities), "items": list(reliabilities), "ratings": list(reliabilities)}
    )
    result = Plan(Study(designs, fits, rows, 0), {"reliability": 0.8})
    assert result.table["enough"].tolist() == [False, False, False, True, True]
    assert "reach reliability 0.8: items=4." in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reliability": None}, "Say what is wanted"),
        ({"reliability": 80}, "between 0 and 1"),
        ({"power": 0.8}, "needs change="),
        ({"parameters": None}, "State the model's parameters"),
        ({"source": cct.ltrm()}, "cct.Factors"),
        ({"items": [3, 0]}, "items must be a whole number"),
        ({"raters_per_subject": 2}, "size of the panel"),
        ({"raters": 2, "raters_per_subject": [1, 3]}, "from 1 to 2"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    call = {"source": cct.grm(), "parameters": {"loading": 1}, "subjects": 20, "items": 3, "reliability": 0.8}
    with pytest.raises((cct.DataError, cct.ModelError), match=message):
        plan(**call | options)


def test_fixed_sds_override_a_pilot_with_several_constructs(example_fit):
    population = Population.from_source(example_fit, {"halo_sd": 0.01, "shift_sd": 0.3})
    design = population.build_design(50, 3, 6, 2)
    generator = GeneratingModel(design, population.build_generator(design), population.expand_parameters(design))
    truth = generator.simulate_ratings(np.random.default_rng(0)).parameters
    assert float(truth["halo"].std()) == pytest.approx(0.01, rel=0.3)
    assert truth["shift_sd"] == 0.3
