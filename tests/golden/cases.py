"""Computes the golden values. `python -m tests.golden.cases` records them, after an intended change of a model."""

import json
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytensor

import ccttools as cct
from ccttools.graph.evaluation import AS_BUILT
from ccttools.inference.backend.density import build_density
from tests import designs
from tests.storage import stored

GOLDEN_FILE = Path(__file__).with_name("values.json")


def make_copied_ratings():
    frame = designs.build_table(subjects=30, items=6, categories=5, noise=1.5)
    copies = frame.groupby(["subject", "item"])["rating"].transform("first")
    return designs.read_frame(
        frame.assign(rating=frame["rating"].mask(frame["subject"].str[1:].astype(int) % 2 == 0, copies))
    )


def make_visits(**options):
    return designs.read_frame(designs.build_visit_table(subjects=6, **options))


def make_classes(**sizes):
    return designs.read_frame(designs.build_table(categories=3, **sizes), scale="nominal")


# By name: the model, or a function from the ratings to it, and a function that makes the ratings.
MODELS = {
    "ltrm": (cct.ltrm(), partial(designs.build_ratings, subjects=3)),
    "ltrm, cultures": (cct.ltrm(cultures=2, thresholds="free"), partial(designs.build_ratings, subjects=1, raters=4)),
    "extended_ltrm": (cct.extended_ltrm(designs.TWO_CONSTRUCTS, "group", "role"), designs.build_ratings),
    "grm": (cct.grm(designs.TWO_CONSTRUCTS, "marker"), partial(designs.build_ratings, [2, 3, 5, 5, 4, 3], raters=1)),
    "gcm": (cct.gcm(known={"i1": 2}), partial(designs.build_ratings, 2, subjects=1)),
    "dawid_skene": (cct.dawid_skene(), partial(designs.build_ratings, 3, subjects=4, items=1)),
    "crm": (cct.crm(), partial(designs.build_continuous_ratings, subjects=2)),
    "default": (cct.default_model, partial(designs.build_ratings, noise=1)),
    "default, constructs": (
        partial(cct.default_model, factors=designs.TWO_CONSTRUCTS),
        partial(designs.build_ratings, noise=1),
    ),
    "default, copied forms": (cct.default_model, make_copied_ratings),
    "default, classes": (cct.default_model, partial(make_classes, subjects=8, items=1)),
    "no change": (partial(cct.default_model, change="none"), make_visits),
    "steps": (partial(cct.default_model, change="steps"), make_visits),
    "trend": (partial(cct.default_model, change="trend"), make_visits),
    "drift": (partial(cct.default_model, change="drift"), partial(make_visits, subject_times=True)),
}
SAVED_FITS = sorted(path.name for path in stored.DATA_DIRECTORY.glob("format-*.nc"))


def compute_checksum(values):
    """A weighted sum, which changes with any value and with their order. Non-finite values count as -1."""
    values = np.nan_to_num(np.asarray(values, dtype=float).ravel(), nan=-1, posinf=-1, neginf=-1)
    return float(f"{values @ (2 + np.cos(np.arange(values.size))):.10g}")


def compute_model_values(name):
    model, make_ratings = MODELS[name]
    ratings, rng = make_ratings(), np.random.default_rng(0)
    model = model if isinstance(model, cct.Model) else model(ratings)
    graph = model.build_graph(model.build_design(ratings))
    density, blocks = build_density(graph), graph.coordinates.blocks
    point = [block.start + rng.normal(0, 0.3, block.start.shape) for block in blocks.values()]
    outputs = [density.log_density, *pytensor.grad(density.log_density, density.inputs)]
    with pytensor.config.change_flags(cxx=""):
        log_density, *gradients = pytensor.function(density.inputs, outputs, mode=AS_BUILT)(*point)
    simulation = model.simulate(ratings, seed=1)
    return {
        "components": " ".join(type(component).__name__ for component in model.components),
        "log density": float(log_density),
        **{f"gradient {key}": compute_checksum(value) for key, value in zip(blocks, gradients, strict=True)},
        **{f"simulated {key}": compute_checksum(value) for key, value in simulation.parameters.items()},
        "simulated ratings": compute_checksum(simulation.ratings.codes["category"]),
    }


def compute_table_values(file_name):
    """The columns and a checksum of each table of the saved fit."""
    fit, values = cct.load(stored.DATA_DIRECTORY / file_name), {}
    for name in stored.TABLES:
        with suppress(cct.ModelError), warnings.catch_warnings(action="ignore", category=cct.ConvergenceWarning):
            table = getattr(fit, name)()
            values[f"{name} columns"] = " ".join(table.columns)
            values[name] = compute_checksum(table.select_dtypes(["number", "bool"]).astype(float))
    return values


if __name__ == "__main__":
    golden = {name: compute_model_values(name) for name in MODELS}
    golden |= {name: compute_table_values(name) for name in SAVED_FITS}
    GOLDEN_FILE.write_text(json.dumps(golden, indent=1) + "\n", encoding="utf-8")
