from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import ccttools as cct
from ccttools.data.agreement import jackknife, table as agreement_table
from tests.agreement_data import measure_coverage, simulate_panel

NA = np.nan
KRIPPENDORFF = pd.DataFrame(
    {
        "A": [1, 2, 3, 3, 2, 1, 4, 1, 2, NA, NA, NA],
        "B": [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, NA, 3],
        "C": [NA, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, NA],
        "D": [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, NA],
    }
)
SHROUT_FLEISS = pd.DataFrame(
    [(9, 2, 5, 8), (6, 1, 3, 2), (8, 4, 6, 8), (7, 1, 2, 6), (10, 5, 6, 9), (6, 2, 4, 7)], columns=list("ABCD")
)
LONG = KRIPPENDORFF.rename_axis("subject").reset_index().melt("subject", var_name="rater", value_name="rating").dropna()
ESTIMATES = ["value", "lower", "upper"]


def read_wide(frame, **options):
    return cct.Ratings.from_wide(frame, raters=list(frame.columns), **options)


def read_long(frame, **options):
    return cct.Ratings.from_long(frame, **{"subject": "subject", "rater": "rater"} | options)


def compute_table(ratings, **options):
    return ratings.compute_agreement(**options).set_index("statistic")


def assert_values(table, expected):
    assert table["value"][list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)


def test_alpha_equals_krippendorffs_example():
    expected = {"nominal": 0.74342, "ordinal": 0.81539, "interval": 0.84911}
    table = compute_table(read_wide(KRIPPENDORFF), weights="unweighted")
    assert_values(table, {f"krippendorff_alpha_{metric}": value for metric, value in expected.items()})
    assert set(table["n_units"]) == {11}


@pytest.mark.parametrize(
    ("weights", "expected", "cohen"),
    [
        ("unweighted", {"gwet_ac1": 0.77544, "fleiss_kappa": 0.76117}, {"cohen_kappa": 0.54237}),
        ("linear", {"gwet_ac2_linear": 0.85874, "fleiss_kappa_linear": 0.81794}, {"cohen_kappa_linear": 0.71579}),
        (None, {"gwet_ac2_quadratic": 0.914, "fleiss_kappa_quadratic": 0.86494}, {"cohen_kappa_quadratic": 0.85714}),
    ],
)
def test_kappas_equal_the_reference_values(weights, expected, cohen):
    table = compute_table(read_wide(KRIPPENDORFF), weights=weights)
    assert_values(table, expected)
    assert not table.index.str.startswith("cohen").any()
    assert_values(compute_table(read_wide(KRIPPENDORFF[["B", "C"]]), weights=weights), cohen)


def test_gwet_counts_the_declared_categories():
    assert_values(
        compute_table(read_wide(KRIPPENDORFF, scale=range(1, 7)), weights="unweighted"), {"gwet_ac1": 0.78553}
    )


@pytest.mark.parametrize(("scale", "offset"), [(range(1, 11), 0), ("continuous", 0), ("continuous", 1e9)])
def test_iccs_equal_shrout_and_fleiss_example(scale, offset):
    expected = {"icc1": 0.16574, "icc2": 0.28976, "icc3": 0.71484, "icc1k": 0.4428, "icc2k": 0.62005, "icc3k": 0.90932}
    assert_values(compute_table(read_wide(SHROUT_FLEISS + offset, scale=scale)), expected)


def test_iccs_with_missing_cells_are_near_reml():
    ratings = simulate_panel(np.random.default_rng(1), 150, np.linspace(-0.8, 0.8, 6), [-1, 0, 1], 0.6, 0.5)
    subject, rater, y = ratings.codes[["subject", "rater", "category"]].to_numpy().T
    patterns = np.stack([subject[:, None] == subject, rater[:, None] == rater, np.eye(y.size)])

    def compute_restricted_deviance(log_variances):
        covariance = np.tensordot(np.exp(log_variances), patterns, 1)
        ones, values = np.linalg.solve(covariance, np.column_stack([np.ones(y.size), y])).T
        return np.linalg.slogdet(covariance)[1] + np.log(ones.sum()) + y @ values - values.sum() ** 2 / ones.sum()

    variances = np.exp(minimize(compute_restricted_deviance, [-1, -1, -1], method="L-BFGS-B", tol=1e-6).x)
    expected = [variances[0] / variances.sum(), variances[0] / variances[[0, 2]].sum()]
    # The standard errors are about 0.05.
    np.testing.assert_allclose(compute_table(ratings)["value"][["icc2", "icc3"]], expected, atol=0.03)


def test_continuous_alpha_equals_its_definition_by_pairs():
    frame = KRIPPENDORFF + np.random.default_rng(1).normal(size=KRIPPENDORFF.shape)
    units = [row.dropna().tolist() for _, row in frame.iterrows() if row.count() > 1]
    values = np.concatenate(units)
    observed = sum((a - b) ** 2 / (len(unit) - 1) for unit in units for a, b in permutations(unit, 2)) / values.size
    expected = np.mean([(a - b) ** 2 for a, b in permutations(values, 2)])
    table = compute_table(read_wide(frame, scale="continuous"))
    assert_values(table, {"krippendorff_alpha_interval": 1 - observed / expected})
    assert not table.index.str.contains("kappa|gwet|exact").any()


def test_nominal_ratings_get_only_unordered_statistics():
    table = compute_table(read_wide(KRIPPENDORFF.map(dict(enumerate("_vzwyx")).get), scale="nominal"))
    expected = {"krippendorff_alpha_nominal": 0.74342, "gwet_ac1": 0.77544, "fleiss_kappa": 0.76117}
    assert list(table.index) == [*expected, "exact_agreement"]
    assert_values(table, expected | {"exact_agreement": 9 / 11})


@pytest.mark.parametrize("raters", ["ABCD", "BC"])
def test_standard_errors_equal_those_from_deleting_each_subject(raters, monkeypatch):
    frame = KRIPPENDORFF[list(raters)]
    deleted = pd.concat([compute_table(read_wide(frame.drop(row), scale=range(1, 6))) for row in frame.index])
    expected = np.sqrt(11 * deleted.groupby("statistic")["value"].var(ddof=0)).filter(regex="[^k]$")
    monkeypatch.setattr(agreement_table, "compute_interval", lambda x, *_: [jackknife.compute_standard_error(x)] * 2)
    errors, two_way = compute_table(read_wide(frame))["lower"][expected.index], ["icc2", "icc3"]
    np.testing.assert_allclose(errors.drop(two_way), expected.drop(two_way))
    np.testing.assert_allclose(errors[two_way], expected[two_way], rtol=0.15)  # without new rater effects


def test_intervals_cover_the_population_values():
    coverage = measure_coverage(40, 400, shifts=[-0.3, 0, 0, 0.3], cuts=[-1, 0, 1], correlation=0.6, missing_rate=0.3)
    assert coverage.between(0.855, 0.945).all(), coverage  # 0.9 within three Monte Carlo standard errors


def test_deleting_groups_gives_nearly_the_same_interval(monkeypatch):
    ratings = simulate_panel(np.random.default_rng(1), 1500, [0, 0.3], [-1, 0, 1], 0.6, 0.1)
    grouped = compute_table(ratings).eval("upper - lower")
    monkeypatch.setattr(jackknife, "MAX_GROUP_COUNT", 1500)
    np.testing.assert_allclose(grouped, compute_table(ratings).eval("upper - lower"), rtol=0.1)


@pytest.mark.parametrize("role", [{"occasion": "session"}, {"facets": "session"}])
def test_units_of_one_subject_are_deleted_together(role):
    single = compute_table(read_long(LONG)).filter(regex="kappa|gwet", axis=0)
    doubled = compute_table(read_long(pd.concat([LONG.assign(session=1), LONG.assign(session=2)]), **role))
    pd.testing.assert_frame_equal(doubled.loc[single.index, ESTIMATES], single[ESTIMATES])
    assert set(doubled["n_units"]) == {22}


def test_cluster_deletes_groups_of_subjects():
    ratings = read_long(pd.concat([LONG.assign(system=1), LONG.assign(system=2)]), subject=["subject", "system"])
    single, clustered, independent = (
        compute_table(source, cluster=cluster).loc["gwet_ac2_quadratic"]
        for source, cluster in [(read_long(LONG), None), (ratings, "subject"), (ratings, None)]
    )
    assert clustered["lower"] == pytest.approx(single["lower"])
    assert independent["lower"] > single["lower"] + 0.02


def test_equivalent_layouts_give_the_same_table():
    expected = compute_table(read_long(LONG))[ESTIMATES]
    variants = [
        read_long(pd.concat([LONG, LONG.assign(rating=1)]), repeats=True),
        read_long(LONG, subject=None, item="subject"),
        read_long(LONG.assign(item="q"), item="item", reverse=["q"]),
    ]
    for ratings in variants:
        pd.testing.assert_frame_equal(compute_table(ratings)[ESTIMATES], expected)
    anonymous = compute_table(read_long(LONG.drop(columns="rater"), rater=None, repeats=True))[ESTIMATES]
    pd.testing.assert_frame_equal(anonymous, expected.drop(["icc2", "icc3", "icc2k", "icc3k"]))


@pytest.mark.filterwarnings("error")
def test_undefined_values_have_a_note():
    items = {
        "constant": LONG.assign(rating=3),
        "perfect": LONG.assign(rating=LONG["subject"] % 3 + 1),
        "single": LONG[LONG["rater"] == "B"],
        "nested": LONG.assign(rater=LONG["rater"] + LONG["subject"].astype(str)),
    }
    ratings = read_long(pd.concat(items, names=["item"]).reset_index("item"), item="item")
    table = ratings.compute_agreement().set_index(["item", "statistic"])
    assert (table["note"] != "").equals(table[ESTIMATES].isna().any(axis=1))
    assert "do not vary" in table["note"]["constant", "krippendorff_alpha_ordinal"]
    assert "second rater" in table["note"]["single", "icc1"]
    assert "cannot estimate" in table["note"]["nested", "icc2"]
    np.testing.assert_allclose(table["value"]["perfect"], 1)
    assert table["lower"]["perfect"].isna().all()


@pytest.mark.parametrize(
    ("reading", "options", "message"),
    [
        ({"facets": "session"}, {}, "same subject, session"),
        ({"subject": ["subject", "session"], "rater": None}, {}, "rater="),
        ({"subject": None, "item": "subject", "scale": {0: [1, 2]}}, {}, "one scale"),
        ({}, {"weights": "cubic"}, "weights must be one of"),
        ({"scale": "nominal"}, {"weights": "linear"}, "ordered categories"),
        ({}, {"ci_prob": 95}, "ci_prob"),
        ({}, {"cluster": "absent"}, "absent"),
        ({}, {"cluster": "site"}, "two distinct values"),
    ],
)
def test_invalid_input_is_rejected(reading, options, message):
    ratings = read_long(LONG.assign(session=LONG["rater"], site="x"), **reading)
    with pytest.raises((cct.DataError, cct.ModelError), match=message):
        ratings.compute_agreement(**options)


def test_ratings_without_rows_are_rejected():
    with pytest.raises(cct.DataError, match="subjects=False"):
        read_long(LONG).strip_rows([]).compute_agreement()


def test_one_way_icc_of_peer_review(shared_data):
    frame = pd.read_csv(shared_data / "nih_peer_review.csv").query("item == 'overall'")
    table = compute_table(read_long(frame, subject="proposal", rater="reviewer"))
    assert table["value"]["icc1"] == pytest.approx(0.342, abs=5e-4)
