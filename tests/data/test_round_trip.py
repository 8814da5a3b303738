"""Random ratings, written in every layout and format, are read back as the same `Ratings`."""

import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlwt

from ccttools.data import Ratings

ROLES = ["subject", "item", "rater"]
ITEMS, RATERS = ["pace", "tone", "voice"], ["Ann", "Bo", "Cy", "Di"]


def simulate_ratings(seed):
    rng = np.random.default_rng(seed)
    subjects = [list(range(101, 113)), [f"{k:03}" for k in range(12)], [f"Zoë {k}" for k in range(12)]][seed % 3]
    table = pd.MultiIndex.from_product([subjects, ITEMS, RATERS], names=ROLES).to_frame(index=False)
    low, step = rng.choice([-2, 0, 1]), rng.choice([1, 1, 0.5])
    table["rating"] = low + step * rng.integers(5, size=len(table))
    table["age"] = table["subject"].map(dict(zip(subjects, rng.integers(40, 140, 12) / 2, strict=True)))
    return table[rng.random(len(table)) < 0.8].reset_index(drop=True)


def pivot_ratings(table, columns):
    index = [name for name in [*ROLES, "age"] if name not in columns]
    wide = table.pivot(index=index, columns=columns, values="rating")
    return wide.set_axis(["_".join(np.atleast_1d(name)) for name in wide.columns], axis=1).reset_index()


def add_counts(table):
    zero_count_rows = table.head(5).assign(subject=table["subject"].iloc[-1], n=0)
    return pd.concat([table.assign(n=1), zero_count_rows], ignore_index=True)


LAYOUTS = {
    "long": (lambda table: table, Ratings.from_long, {"item": "item", "rater": "rater"}),
    "counts": (add_counts, Ratings.from_long, {"item": "item", "rater": "rater", "count": "n"}),
    "items": (lambda table: pivot_ratings(table, ["item"]), Ratings.from_wide, {"items": ITEMS, "rater": "rater"}),
    "raters": (lambda table: pivot_ratings(table, ["rater"]), Ratings.from_wide, {"raters": RATERS, "item": "item"}),
    "pattern": (
        lambda table: pivot_ratings(table, ["item", "rater"]).sort_index(axis=1),
        Ratings.from_wide,
        {"column_pattern": "{item}_{rater}"},
    ),
}


def write_xls(table, path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Ratings")
    for row, cells in enumerate([table.columns, *table.to_numpy(object)]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, None if pd.isna(cell) else cell)
    workbook.save(path)


def write_zip(table, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/ratings.csv", table.to_csv(index=False))
        archive.writestr("__MACOSX/export/._ratings.csv", "metadata")


def write_csv(**options):
    return lambda table, path: table.to_csv(path, index=False, **options)


WRITERS = {
    **dict.fromkeys(["a.csv", "a.csv.gz", "a.csv.bz2", "a.csv.xz"], write_csv()),
    "a.csv.zst": lambda table, path: path.write_bytes(zstd.compress(table.to_csv(index=False).encode())),
    "a.zip": write_zip,
    "cp1252.csv": write_csv(sep=";", decimal=",", encoding="cp1252"),
    "utf-16.tsv": write_csv(sep="\t", encoding="utf-16"),
    "a.txt": write_csv(sep=" ", na_rep="NA"),
    "a.json": lambda table, path: table.to_json(path, orient="records"),
    "a.jsonl.gz": lambda table, path: table.to_json(path, orient="records", lines=True),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
    "a.ods": lambda table, path: table.to_excel(path, index=False, engine="odf"),
    "a.xls": write_xls,
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "a.sav": lambda table, path: pyreadstat.write_sav(table, str(path)),
}


def sort_ratings(table):
    return table[[*ROLES, "rating", "age"]].astype({"item": str}).sort_values(ROLES, ignore_index=True)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_format(layout, name, tmp_path):
    reshape, read, options = LAYOUTS[layout]
    encoding = {"cp1252.csv": "cp1252", "utf-16.tsv": "utf-16"}.get(name)
    for seed in 3 * list(WRITERS).index(name) + np.arange(3):
        table, path = simulate_ratings(seed), tmp_path / name
        WRITERS[name](reshape(table), path)
        expected = Ratings.from_long(table, subject="subject", item="item", rater="rater")
        ratings = read(path, subject="subject", encoding=encoding, **options)
        restored = Ratings.from_state(*ratings.keep_columns([]).to_state())
        for actual in (ratings, restored.new_ratings(path, encoding=encoding)):
            pd.testing.assert_frame_equal(sort_ratings(actual.to_frame()), sort_ratings(table), check_dtype=False)
            assert actual.categories == expected.categories
            assert all(actual.labels[role].equals(expected.labels[role]) for role in ROLES)


@pytest.mark.parametrize("seed", range(3))
def test_counted_patterns_are_subjects(seed, write):
    answers = pd.DataFrame(np.random.default_rng(seed).integers(1, 4, (200, 3)), columns=["A", "B", "C"])
    path = write(answers.value_counts().reset_index().to_csv(index=False))
    for options in ({"raters": ["A", "B", "C"]}, {"items": ["A", "B", "C"]}, {"column_pattern": "{rater}"}):
        ratings = Ratings.from_wide(path, count="count", **options)
        for actual in (ratings, ratings.new_ratings(path)):
            role = "item" if "items" in options else "rater"
            wide = actual.to_frame().pivot(index="subject", columns=role, values="rating")
            assert sorted(wide.to_numpy().tolist()) == sorted(answers.to_numpy().tolist())
