"""Construction of a model from the model flags."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

import ccttools as cct
from ccttools.cli.arguments import MODEL, build_unique_dict, format_flag, select_specified_options
from ccttools.cli.spreadsheets import unescape_formula
from ccttools.cli.values import PriorText
from ccttools.data.files import TABLE_SUFFIXES, read_table
from ccttools.utils.errors import ModelError


def choose_model(options: Namespace, ratings: cct.Ratings) -> "cct.Model":
    presets: dict[str, Callable[..., cct.Model]] = {
        "default": partial(cct.default_model, ratings),
        "rasch": cct.make_rasch_model,
    }
    preset = presets.get(options.model) or getattr(cct, options.model.replace("-", "_"))
    settings = select_specified_options(options, MODEL)
    anchors = _read_anchors(path) if (path := settings.pop("anchors", None)) else None
    if unsupported := [format_flag(name) for name in settings if name not in signature(preset).parameters]:
        raise ModelError(f"--model {options.model} takes no {' or '.join(unsupported)}.")
    if "factors" in settings:
        file = find_q_matrix_file(options)
        settings["factors"] = _read_q_matrix(file) if file else _parse_factors(settings["factors"])
    if settings.get("groups") == ["none"]:
        settings["groups"] = ()
    if "markers" in settings:
        settings["markers"] = build_unique_dict(settings["markers"], "markers")
    if "known" in settings:
        settings["known"] = _read_known_answers(settings["known"])
    if "priors" in settings:
        settings["priors"] = build_unique_dict(
            ((name, _build_prior(text)) for name, text in settings["priors"]), "priors"
        )
    if anchors is None:
        return preset(**settings)
    if options.model == "default":  # it takes the earlier fit's model
        return preset(**settings, anchors=anchors)
    from ccttools.api.anchoring import apply_anchors

    priors = settings.pop("priors", None)  # they may name parameters that the anchors add
    return apply_anchors(preset(**settings), ratings, anchors, priors)


def find_q_matrix_file(options: Namespace) -> Path | None:
    match options.factors:
        case [str(name)] if Path(name).suffix.lower() in TABLE_SUFFIXES:
            return Path(name)
    return None


def _parse_factors(entries: list[Any]) -> str | int | dict[str, list[str]]:
    if not any(isinstance(entry, str) for entry in entries):
        return build_unique_dict(entries, "factors")
    if len(entries) > 1:
        raise ModelError("--factors takes one column, or one Q-matrix file, or entries such as anger=q1,q2.")
    return int(entries[0]) if entries[0].isdecimal() else entries[0]


def _read_q_matrix(file: Path) -> pd.DataFrame:
    table = read_table(file, [])
    cells = table.frame.set_axis(table.names, axis=1).astype("string").fillna("")
    cells = cells[(cells != "").any(axis=1)]
    indicators = cells.iloc[:, 1:].loc[:, list(map(bool, table.names[1:]))].replace("", "0")
    indicators = indicators.apply(pd.to_numeric, errors="coerce")
    if indicators.empty or indicators.columns.has_duplicates or not indicators.isin([0, 1]).all(axis=None):
        raise ModelError(
            f"{file.name} is not a Q-matrix. That has the items in its first column, and one column of 0 "
            "and 1 for each construct, headed by its name."
        )
    return indicators.astype(int).set_axis(cells.iloc[:, 0].tolist())


def _read_known_answers(file: Path) -> pd.Series:
    frame = read_table(file, []).frame.dropna(how="all")
    if frame.shape[1] not in (2, 3):
        raise ModelError(f"{file.name} must have a column of items or subjects, or one of each, and then the answers.")
    return frame.set_index(list(frame.columns[:-1])).iloc[:, 0]


def _read_anchors(file: Path) -> "cct.Fit | pd.DataFrame":
    if file.suffix.lower() == ".nc":
        return cct.load(file)
    table = read_table(file, ["parameter"])
    return table.frame.set_axis(table.names, axis=1).astype(object).map(unescape_formula).dropna(how="all")


def _build_prior(text: PriorText) -> "cct.Prior | float":
    return cct.Prior(text[0], **text[1]) if isinstance(text, tuple) else text
