"""Input handling, tested through both entry points: the library and the command line."""

import errno
import os
from inspect import signature
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ccttools as cct
from ccttools.checks import Checks
from ccttools.cli import main
from ccttools.cli.output_directory import MANIFEST, OutputDirectory
from ccttools.inference.chains import Chains
from tests import designs
from tests.plots.edge_cases import FORMULA, MARKUP, build_edge_case_table, get_edge_case_fit

READ_PARAMETERS = set(signature(cct.Ratings.from_wide).parameters)
SAMPLING_PARAMETERS = {"method", "draws", "seed"}
ROLES = {"subject": "subject", "item": "item", "rater": "rater"}
# The tests that sample share the model structure of the edge-case fit, so it is compiled once.
EDGE_CASE_OPTIONS = ROLES | {
    "subject": "patient",
    "factors": "construct",
    "subject_effects": "offence",
    "rater_effects": "role",
}
ADVI_OPTIONS = {"method": "advi", "draws": 100, "seed": 1}


class FitIntercepted(BaseException):
    """Stops a run just before anything is compiled."""


def format_flags(options):
    arguments = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if name == "scale" and isinstance(value, dict):
            arguments += [f"--item-scale={item}={','.join(map(str, scale))}" for item, scale in value.items()]
        elif name == "missing" and isinstance(value, dict):
            arguments += [f"--column-missing={column}={','.join(map(str, codes))}" for column, codes in value.items()]
        elif isinstance(value, dict):
            arguments += [flag, *(f"{key}={','.join(np.atleast_1d(items))}" for key, items in value.items())]
        elif isinstance(value, list | range):
            arguments.append(f"{flag}={','.join(map(str, value))}")
        else:
            arguments += [flag] if value is True else [flag, str(value)]
    return arguments


@pytest.fixture(params=["library", "command line"])
def entry_point(request, tmp_path, monkeypatch, capsys):
    """`run_fit` returns the fit, `prepare_fit` its model and ratings, and `get_error_message` a validation error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cct.Fit, "check", lambda self: Checks([]))
    is_library = request.param == "library"

    def run_fit(source, **options):
        options = ROLES | options
        options = {name: value for name, value in options.items() if value is not None}
        if is_library:
            reading, sampling = (
                {k: options.pop(k) for k in names & options.keys()} for names in (READ_PARAMETERS, SAMPLING_PARAMETERS)
            )
            is_wide = bool({"items", "raters", "column_pattern"} & reading.keys())
            ratings = (cct.Ratings.from_wide if is_wide else cct.Ratings.from_long)(source, **reading)
            preset = options.pop("model", None)
            model = (
                getattr(cct, preset.replace("-", "_"))(**options) if preset else cct.default_model(ratings, **options)
            )
            model.fit(ratings, progress=False, **sampling).save("fit.nc")
            return cct.load("fit.nc")
        if isinstance(source, pd.DataFrame):
            source.to_csv("ratings.csv", index=False)
            source = "ratings.csv"
        capsys.readouterr()
        status = main(["fit", str(source), "--out", ".", "--quiet", *format_flags(options)])
        if status:
            raise {2: ValueError, 1: OSError, 130: KeyboardInterrupt}[status](capsys.readouterr().err)
        return cct.load("fit.nc")

    def prepare_fit(source, **options):
        def intercept_fit(model, ratings, **_):
            model.build(ratings)
            raise FitIntercepted(SimpleNamespace(model=model, ratings=ratings, notes=" ".join(ratings.audit().notes)))

        with monkeypatch.context() as patch, pytest.raises(FitIntercepted) as intercepted:
            patch.setattr(cct.Model, "fit", intercept_fit)
            run_fit(source, **options)
        return intercepted.value.args[0]

    def get_error_message(source, **options):
        with pytest.raises((cct.DataError, cct.ModelError) if is_library else ValueError) as error:
            prepare_fit(source, **options)
        return str(error.value)

    if not is_library:  # the report is tested separately
        monkeypatch.setattr("ccttools.report.write_report", lambda fit, path, **_: None)
    return SimpleNamespace(
        run_fit=run_fit, prepare_fit=prepare_fit, get_error_message=get_error_message, is_library=is_library
    )


@pytest.fixture
def frame():
    return designs.build_table(subjects=4, items=3, raters=2, categories=5, noise=0.8)


def has_same_codes(prepared, frame):
    return prepared.ratings.codes.equals(designs.read_frame(frame).codes)


@pytest.mark.parametrize("recode", [lambda x: x - 1, lambda x: x - 3, lambda x: x * 1.0])
def test_any_coding_gives_the_same_ratings_in_the_users_codes(entry_point, frame, recode):
    prepared = entry_point.prepare_fit(frame.assign(rating=recode(frame["rating"])))
    assert has_same_codes(prepared, frame)
    assert list(prepared.ratings.categories["i0"]) == recode(np.arange(1, 6)).tolist()


def test_an_unused_category_has_positive_probability(entry_point):
    table = build_edge_case_table()
    fit = entry_point.run_fit(
        table.assign(rating=table["rating"].replace(0, 1)), **EDGE_CASE_OPTIONS, **ADVI_OPTIONS, scale=range(-2, 3)
    )
    probabilities = fit.predict(table.head(20))
    assert probabilities.columns.tolist() == [-2, -1, 0, 1, 2]
    assert 0 < probabilities[0].min() < probabilities[0].max() < 0.1


def test_simulated_ratings_stay_within_item_specific_scales(entry_point):
    prepared = entry_point.prepare_fit(
        designs.build_table(items=3, categories=[2, 3, 5]), scale={"i0": [1, 2], "i1": [1, 2, 3]}
    )
    assert prepared.ratings.n_categories.tolist() == [2, 3, 5]
    simulated = prepared.model.simulate(prepared.ratings, seed=0).ratings.to_frame().groupby("item")["rating"].max()
    assert (simulated <= [2, 3, 5]).all()


def test_text_takes_the_declared_order_and_is_never_sorted_alphabetically(entry_point, frame):
    words = ["never", "rarely", "sometimes", "often", "always"]
    text_frame = frame.assign(rating=np.array(words)[frame["rating"] - 1])
    assert has_same_codes(entry_point.prepare_fit(text_frame, scale=words), frame)
    assert "'always'" in entry_point.get_error_message(text_frame)
    numbers = entry_point.prepare_fit(frame.assign(rating=(frame["rating"] + 6).astype(str)))
    assert list(numbers.ratings.categories["i0"]) == [7, 8, 9, 10, 11]


@pytest.mark.parametrize(("outlier", "scale"), [(2.5, None), (99, None), (-9, None), (0, range(1, 6))])
def test_an_outlier_code_is_rejected_unless_declared_missing(entry_point, frame, outlier, scale):
    with_outlier = frame.assign(rating=frame["rating"].astype(float).mask(frame.index == 7, outlier))
    assert str(outlier) in entry_point.get_error_message(with_outlier, scale=scale)
    assert has_same_codes(entry_point.prepare_fit(with_outlier, scale=scale, missing=[outlier]), frame.drop(7))


def test_blanks_and_empty_rows_are_dropped_and_counted(entry_point, frame):
    blanks = frame.head(3).assign(rater="r9", rating=pd.array([None, np.nan, pd.NA], dtype=object))
    prepared = entry_point.prepare_fit(pd.concat([frame, blanks, pd.DataFrame([{}])], ignore_index=True))
    assert has_same_codes(prepared, frame)
    assert prepared.ratings.audit().n_blank >= 3


def test_a_subject_without_ratings_keeps_its_row_and_changes_no_draw(entry_point):
    table = build_edge_case_table()
    fit = entry_point.run_fit(
        pd.concat([table.head(3).assign(patient="absent", rating=None), table]), **EDGE_CASE_OPTIONS, **ADVI_OPTIONS
    )
    xr.testing.assert_equal(fit.idata["posterior"], get_edge_case_fit().idata["posterior"])
    scores = fit.scores() if entry_point.is_library else pd.read_csv("scores.csv")
    assert set(scores.loc[scores["unrated"], "subject"]) == {"absent"}


def test_labels_are_preserved(entry_point, frame):
    subjects = {"s0": "007", "s1": "7", "s2": "Zoë", "s3": "NA"}
    prepared = entry_point.prepare_fit(
        frame.replace({"subject": subjects}).assign(rater=np.where(frame["rater"] == "r0", 101, 205))
    )
    assert set(prepared.ratings.labels["subject"]) == set(subjects.values())
    assert prepared.ratings.labels["rater"].tolist() == [101, 205]


def test_spaces_are_stripped_and_case_variants_are_reported(entry_point, frame):
    raters = np.where(frame["rater"] == "r1", "ann", np.where(frame.index % 4 == 0, "Ann ", "Ann"))
    prepared = entry_point.prepare_fit(frame.assign(rater=raters))
    assert set(prepared.ratings.labels["rater"]) == {"Ann", "ann"}
    assert "differ only in case" in prepared.notes


def test_a_repeated_rating_is_rejected_or_kept_on_request(entry_point, frame):
    duplicated = pd.concat([frame, frame.head(1)], ignore_index=True)
    assert "subject 's0', item 'i0', rater 'r0'" in entry_point.get_error_message(duplicated)
    assert len(entry_point.prepare_fit(duplicated, repeats=True).ratings) == len(duplicated)


def test_missing_ids_conflicts_and_missing_numbers_are_rejected_and_a_missing_group_is_a_level(entry_point, frame):
    first, is_s0 = frame.index == 0, frame["subject"] == "s0"
    assert "'rater' is empty" in entry_point.get_error_message(frame.assign(rater=frame["rater"].mask(first)))
    assert "'s0' has" in entry_point.get_error_message(
        frame.assign(group=frame["group"].mask(first, "q")), subject_effects="group"
    )
    assert "subject 's0'" in entry_point.get_error_message(
        frame.assign(years=frame["years"].mask(is_s0)), subject_effects="years"
    )
    prepared = entry_point.prepare_fit(frame.assign(group=frame["group"].mask(is_s0)), subject_effects="group")
    assert "group[(missing)]" in prepared.model.build(prepared.ratings).coords["score_term"]
    assert has_same_codes(prepared, frame)


def test_unused_columns_are_not_written_and_labels_are_escaped(entry_point):
    fit = entry_point.run_fit(build_edge_case_table(), **EDGE_CASE_OPTIONS, **ADVI_OPTIONS)
    fit.report("page.html", subject=MARKUP)
    assert not any(b"confidential" in path.read_bytes() for path in Path().iterdir() if path.name != "ratings.csv")
    assert MARKUP not in Path("page.html").read_text(encoding="utf-8")
    assert FORMULA in set(fit.scores()["subject"])
    assert entry_point.is_library or f"'{FORMULA}" in set(pd.read_csv("scores.csv")["subject"])


def test_an_undeclared_reversed_item_is_named(entry_point):
    table = build_edge_case_table()
    table = table.assign(rating=table["rating"].mask(table["item"] == "i04", -table["rating"]))
    fit = entry_point.run_fit(table, **EDGE_CASE_OPTIONS, **ADVI_OPTIONS)
    assert fit.items().query("item == 'i04' and parameter == 'loading'")["upper"].item() < 0
    assert any("Negative loading" in note and "'i04'" in note for note in fit.notes)
    construct = table.loc[table["item"] == "i04", "construct"].iloc[0]
    assert "'i04' runs against" in entry_point.get_error_message(table, **EDGE_CASE_OPTIONS, identify="positive")
    assert "'i04' runs against" in entry_point.get_error_message(
        table, **EDGE_CASE_OPTIONS, identify="marker", markers={construct: "i04"}
    )


def test_an_item_or_rater_with_one_value_gives_a_finite_fit_that_names_it(entry_point):
    table = build_edge_case_table()
    table = table.assign(rating=table["rating"].mask((table["item"] == "i04") | (table["rater"] == "r004"), 2))
    fit = entry_point.run_fit(table, **EDGE_CASE_OPTIONS, **ADVI_OPTIONS)
    assert all(np.isfinite(getattr(fit, name)()["mean"]).all() for name in ("scores", "items", "raters"))
    assert all(any("One value" in note and label in note for note in fit.notes) for label in ("'i04'", "'r004'"))
    construct = table.loc[table["item"] == "i04", "construct"].iloc[0]
    assert "never varies" in entry_point.get_error_message(
        table, **EDGE_CASE_OPTIONS, identify="marker", markers={construct: "i04"}
    )


def test_comparisons_across_connected_components_are_flagged_as_prior_dependent(entry_point):
    table = build_edge_case_table()
    fit = entry_point.run_fit(
        table[table["patient"].between("p0004", "p0014") == table["rater"].isin(["r003", "r004", "r005"])],
        **EDGE_CASE_OPTIONS,
        **ADVI_OPTIONS,
    )
    assert any("2 pieces" in note for note in fit.notes)
    assert fit.compare("p0005", "p0020")["rests_on_prior"].all()
    assert not fit.compare("p0005", "p0006")["rests_on_prior"].any()


def test_unidentifiable_terms_are_omitted_or_rejected(entry_point, frame):
    one_rater, one_item = frame[frame["rater"] == "r0"], frame[frame["item"] == "i0"]
    assert "Left out: rater shift" in " ".join(entry_point.prepare_fit(one_rater).model.notes)
    assert "two named raters" in entry_point.get_error_message(one_rater, model="extended-ltrm")
    assert "too few items" in entry_point.get_error_message(one_rater[one_rater["item"] < "i2"], model="grm")
    assert isinstance(entry_point.prepare_fit(one_item, model="grm").model.truth, cct.Factors)


def test_a_misspelt_item_or_column_gets_the_nearest_match(entry_point, frame):
    assert "'i2'" in entry_point.get_error_message(frame, factors={"a": ["i0", "i1", "i22"]})
    assert "No construct lists 'i2'" in entry_point.get_error_message(frame, factors={"a": ["i0", "i1"]})
    assert "'rater'" in entry_point.get_error_message(frame, rater="ratre")
    assert "'years'" in entry_point.get_error_message(frame, subject_effects="yeras")


def test_file_dialects_give_the_same_ratings(entry_point, frame):
    frame = frame.assign(years=frame["years"] + 0.5)
    frame.to_csv("semicolons.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    Path("title.csv").write_text("Ward 3, spring\n\n" + frame.to_csv(index=False))
    frame.rename(columns=str.upper).to_csv("capitals.csv", index=False)
    frame.to_excel("book.xlsx", sheet_name="Forms", index=False)
    for name in ("semicolons.csv", "title.csv", "capitals.csv", "book.xlsx"):
        prepared = entry_point.prepare_fit(name)
        assert has_same_codes(prepared, frame)
        assert prepared.ratings.covariate("years", "rating").tolist() == frame["years"].tolist()


def test_every_layout_gives_the_same_ratings(entry_point, frame):
    by_rater = frame.pivot(index=["subject", "item"], columns="rater", values="rating").reset_index()
    assert has_same_codes(entry_point.prepare_fit(by_rater, raters=["r0", "r1"], rater=None), frame)
    by_both = frame.assign(name=frame["rater"] + "_" + frame["item"]).pivot(
        index="subject", columns="name", values="rating"
    )
    by_both = by_both[[f"r{rater}_i{item}" for item in range(3) for rater in range(2)]].reset_index()
    assert has_same_codes(
        entry_point.prepare_fit(by_both, column_pattern="{rater}_{item}", item=None, rater=None), frame
    )
    frame.assign(n=2, group="é").to_csv("counts.csv", index=False, encoding="cp1252")
    counted = entry_point.prepare_fit("counts.csv", count="n", encoding="cp1252").ratings
    np.testing.assert_array_equal(counted.codes, designs.read_frame(frame).codes.to_numpy().repeat(2, axis=0))


def test_a_sentinel_covariate_is_rejected_until_declared_missing_or_real(entry_point, frame):
    frame = frame.assign(years=frame["years"].mask(frame["subject"] == "s0", 999))
    advice = "missing={'years': [999]}" if entry_point.is_library else "--column-missing years=999"
    assert advice in entry_point.get_error_message(frame, subject_effects="years")
    assert "no number for subject 's0'" in entry_point.get_error_message(
        frame, subject_effects="years", missing={"years": [999]}
    )
    real = entry_point.prepare_fit(frame, subject_effects="years", missing={"years": []})
    assert real.ratings.covariate("years", "subject")["s0"] == 999


def test_new_ratings_are_scored_in_any_layout(entry_point):
    fit, new = get_edge_case_fit(), build_edge_case_table().query("patient == 'p0005'").assign(patient="Zoë")
    new = new[new["rater"].isin(["r003", "r004"])].sort_values(["item", "rater"])
    expected = fit.score_new(new)[["points", "raw_mean"]]
    by_rater = new.pivot(index=["patient", "offence", "item"], columns="rater", values="rating").reset_index()
    by_both = new.assign(name=new["item"] + "|" + new["rater"]).pivot(
        index=["patient", "offence"], columns="name", values="rating"
    )
    layouts = [
        (by_rater, {"raters": ["r003", "r004"]}),
        (by_both.reset_index(), {"column_pattern": "{item}|{rater}"}),
        (pd.concat([new.assign(n=1), new.assign(n=0)]), {"count": "n"}),
    ]
    fit.save("fit.nc")
    for table, options in layouts:
        table.to_csv("new.csv", index=False, encoding="cp1252")
        options["encoding"] = "cp1252"
        if not entry_point.is_library:
            assert main(["score", "fit.nc", "new.csv", "--out", "scored", *format_flags(options)]) == 0
        actual = fit.score_new("new.csv", **options) if entry_point.is_library else pd.read_csv("scored/scores.csv")
        pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-4)


@pytest.mark.parametrize("order", [[2, 10, 100], ["T2", "T10", "T11"], ["13/12/2025", "02/01/2026", "01/02/2026"]])
def test_occasions_are_in_chronological_order(entry_point, order):
    frame = designs.build_visit_table().drop(columns="time")
    prepared = entry_point.prepare_fit(
        frame.assign(occasion=np.array(order)[frame["occasion"] - 1]), occasion="occasion"
    )
    assert prepared.ratings.codes["occasion"].tolist() == (frame["occasion"] - 1).tolist()


def test_ambiguous_dates_are_rejected(entry_point):
    frame = designs.build_visit_table().drop(columns="time")
    dates = np.array(["01/02/2026", "02/03/2026", "03/04/2026"])[frame["occasion"] - 1]
    assert "ambiguous" in entry_point.get_error_message(frame.assign(occasion=dates), occasion="occasion")


def test_oversized_input_is_rejected_with_the_limit(entry_point):
    frame = designs.build_table(subjects=20)
    assert "101" in entry_point.get_error_message(frame.assign(rating=frame.index))
    with pytest.raises(ValueError, match=r"the limit is .* fewer draws"):
        entry_point.run_fit(build_edge_case_table(), **EDGE_CASE_OPTIONS, draws=10**9)


def test_an_interrupt_or_a_full_disk_leaves_the_earlier_file(entry_point, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def raise_disk_full(file_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    OutputDirectory(Path(), ["fit.nc"]).write_output("fit.nc", b"earlier")
    monkeypatch.setattr(Chains, "run_to_draw", raise_interrupt)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    for error, options in ((KeyboardInterrupt, {}), (OSError, ADVI_OPTIONS)):
        with pytest.raises(error):
            entry_point.run_fit(build_edge_case_table(), **EDGE_CASE_OPTIONS, **options)
        assert Path("fit.nc").read_text() == "earlier"
        assert {path.name for path in Path().iterdir()} <= {"fit.nc", "ratings.csv", MANIFEST}


def test_a_truncated_foreign_or_newer_file_is_rejected_with_the_reason(entry_point, capsys):
    get_edge_case_fit().save("whole.nc")
    Path("cut.nc").write_bytes(Path("whole.nc").read_bytes()[:5000])
    xr.Dataset({"x": ("k", [1])}).to_netcdf("foreign.nc", engine="h5netcdf")
    xr.Dataset(attrs={"ccttools": '{"format": 99}'}).to_netcdf("newer.nc", engine="h5netcdf")
    for name, reason in {"cut.nc": "cut short", "foreign.nc": "not a fit saved by", "newer.nc": "Upgrade"}.items():
        if entry_point.is_library:
            with pytest.raises(cct.DataError, match=reason):
                cct.load(name)
        else:
            assert main(["score", name, "unread.csv"]) == 2
            assert reason in capsys.readouterr().err
