import json
import subprocess
import sys
import textwrap
from pathlib import Path

import arviz as az
import h5netcdf
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ccttools as cct
from ccttools.components.raters.halo import FOLLOWS_LOADINGS
from tests.storage import stored

TABLES = ("scores", "consensus", "raters", "items", "effects", "population", "reliability")


@pytest.fixture(scope="module")
def quick_fit(example_data):
    table = example_data[0].assign(full_name=lambda t: "Private " + t["patient"])
    ratings = cct.Ratings.from_long(table[table["patient"] < "p0015"], subject="patient", item="item", rater="rater")
    return cct.extended_ltrm("construct", "offence", "role").fit(ratings, method="advi", draws=50, seed=1)


@pytest.fixture
def saved_path(quick_fit, tmp_path):
    quick_fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_fit_round_trips_through_a_file(example_fit, tmp_path):
    example_fit.save(tmp_path / "fit.nc")
    loaded = cct.load(tmp_path / "fit.nc")
    assert (loaded.model, loaded.record, repr(loaded)) == (example_fit.model, example_fit.record, repr(example_fit))
    assert loaded.idata.equals(example_fit.idata)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(example_fit, name)())
    rows = example_fit.ratings.to_frame().head(30).assign(rater="new", role="clinician")
    pd.testing.assert_frame_equal(loaded.predict(rows), example_fit.predict(rows))


def test_arviz_opens_the_file_and_it_can_be_overwritten(saved_path):
    cct.load(saved_path).save(saved_path)
    assert az.from_netcdf(saved_path)["posterior"]["score"].dims == ("chain", "draw", "subject", "construct")


def test_unused_columns_are_not_kept(quick_fit, saved_path):
    assert set(quick_fit.ratings.columns) == {"construct", "offence", "role"}
    assert b"offence" in saved_path.read_bytes()
    assert b"Private" not in saved_path.read_bytes()
    assert b"full_name" not in saved_path.read_bytes()


def run_python(code, *arguments):
    """Run in a child process, so that a crash or a hang in HDF5 fails one test."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)


def test_a_full_disk_raises_one_error_and_leaves_the_earlier_file(saved_path):
    code = """
        import resource, sys
        import ccttools as cct
        fit = cct.load(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            fit.save(sys.argv[1])
        except OSError as error:
            sys.exit(str(error))
    """
    before = saved_path.read_bytes()
    result = run_python(code, saved_path)
    assert (result.returncode, result.stderr) == (1, f"[Errno 27] File too large: '{saved_path}'\n")
    assert saved_path.read_bytes() == before
    assert list(saved_path.parent.iterdir()) == [saved_path]


def test_a_zeroed_block_is_detected_in_every_format(saved_path, tmp_path):
    code = """
        import sys
        from pathlib import Path
        import ccttools as cct
        damaged = Path(sys.argv[1])
        for source in map(Path, sys.argv[2:]):
            content, expected = source.read_bytes(), cct.load(source)
            for start in range(0, len(content), 4096):
                block = content[start : start + 4096]
                damaged.write_bytes(content[:start] + bytes(len(block)) + content[start + 4096 :])
                try:
                    fit = cct.load(damaged)
                except cct.DataError:
                    continue
                assert fit.idata.identical(expected.idata) and fit.record == expected.record, (source, start)
                assert fit.ratings.to_frame().equals(expected.ratings.to_frame()), (source, start)
    """
    result = run_python(code, tmp_path / "damaged.nc", saved_path, *stored.DATA_DIRECTORY.glob("format-[12].nc"))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("coordinate", ["observed_data/observation", "posterior/draw", "posterior/form_rater"])
def test_a_zeroed_coordinate_is_detected_in_an_old_file(coordinate, tmp_path):
    content = bytearray((stored.DATA_DIRECTORY / "format-2.nc").read_bytes())
    with h5py.File(stored.DATA_DIRECTORY / "format-2.nc") as file:
        start = file[coordinate].id.get_offset()
    content[start + 16 : start + 48] = bytes(32)
    (tmp_path / "damaged.nc").write_bytes(content)
    with pytest.raises(cct.DataError, match=f"zeroed labels in /{coordinate}"):
        cct.load(tmp_path / "damaged.nc")


def test_any_flipped_bit_is_detected(saved_path):
    content = saved_path.read_bytes()
    for index in [*range(64), *np.random.default_rng(1).integers(len(content), size=200), len(content) - 1]:
        damaged = bytearray(content)
        damaged[index] ^= 1 << index % 8
        saved_path.write_bytes(damaged)
        with pytest.raises(cct.DataError, match="damaged"):
            cct.load(saved_path)


def test_a_file_that_xarray_has_rewritten_opens(quick_fit, saved_path):
    xr.load_datatree(saved_path, engine="h5netcdf").to_netcdf(saved_path, engine="h5netcdf")
    assert cct.load(saved_path).idata.equals(quick_fit.idata)


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"subject,rating\n1,2\n"])
def test_a_damaged_file_gets_a_clear_error(saved_path, damage):
    saved_path.write_bytes(damage(saved_path.read_bytes()))
    with pytest.raises(cct.DataError, match="not a saved fit"):
        cct.load(saved_path)


def test_changed_draws_fail_their_checksum(quick_fit, saved_path):
    content, value = saved_path.read_bytes(), quick_fit.idata["posterior"]["truth_sd"].values[0, 3].tobytes()
    saved_path.write_bytes(content.replace(value, bytes(8)))
    with pytest.raises(cct.DataError, match="damaged"):
        cct.load(saved_path)


def test_foreign_and_newer_files_get_clear_errors(saved_path, tmp_path):
    xr.Dataset({"x": ("k", [1])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(cct.DataError, match="not a fit saved by ccttools"):
        cct.load(tmp_path / "other.nc")
    with h5netcdf.File(saved_path, "a") as file:
        file.attrs["ccttools"] = json.dumps(json.loads(file.attrs["ccttools"]) | {"format": 99})
    with pytest.raises(cct.DataError, match="format version 99"):
        cct.load(saved_path)


def test_a_file_of_format_1_reproduces_its_tables():
    """The file and its expected values were written together, and neither may ever change."""
    fit = cct.load(Path(__file__).with_name("format-1.nc"))
    expected = json.loads(Path(__file__).with_name("format-1.json").read_text())
    for name in TABLES:
        assert getattr(fit, name)()["mean"].tolist() == pytest.approx(expected[name], abs=1e-5), name
    assert fit.predict(fit.ratings).iloc[:, 0].tolist() == pytest.approx(expected["predict"], abs=1e-5)
    unseen = fit.ratings.to_frame().head(1).assign(patient="new", rater="new")
    assert fit.predict(unseen).sum(axis=None) == pytest.approx(1)


@pytest.mark.parametrize("name", ["", "-without-subjects", "-gcm-cultures", "-crm"])
def test_a_file_of_format_2_reproduces_its_tables(name):
    """These files and their expected values must never change."""
    actual = stored.extract_table_values(cct.load(stored.DATA_DIRECTORY / f"format-2{name}.nc"))
    expected = json.loads((stored.DATA_DIRECTORY / "format-2.json").read_text())[f"format-2{name}.nc"]
    assert actual.keys() == expected.keys()
    for table, numbers in expected.items():
        assert actual[table] == pytest.approx(numbers, abs=1e-4), table


@pytest.mark.filterwarnings("ignore::ccttools.ConvergenceWarning")
def test_a_file_of_format_3_reproduces_its_tables():
    actual = stored.extract_table_values(cct.load(stored.DATA_DIRECTORY / "format-3.nc"))
    expected = json.loads((stored.DATA_DIRECTORY / "format-3.json").read_text())
    assert actual == {table: pytest.approx(numbers, abs=1e-4) for table, numbers in expected.items()}


def test_a_fit_of_format_1_keeps_the_halo_that_it_was_fitted_with():
    assert cct.load(stored.DATA_DIRECTORY / "format-1.nc").record.choices[FOLLOWS_LOADINGS] is False
