"""Ratings as JSON settings and numeric arrays. This layout is part of the format of a saved fit."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data.cells import Label, factorize_cells, format_cell
from ccttools.data.covariates import Covariate, Covariates
from ccttools.data.facet import Facet
from ccttools.data.labels import build_label_index
from ccttools.data.layouts import FittedLayout
from ccttools.data.reading import Origin, RatingsParts
from ccttools.data.roles import ROLES
from ccttools.data.scales import ItemScale
from ccttools.data.times import Times
from ccttools.data.unrated import UnratedVisits
from ccttools.utils.errors import DataError


def serialize_ratings(parts: RatingsParts) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return JSON-serializable settings, and arrays with one entry per rating."""
    arrays = {name: facet.codes.copy() for name, facet in parts.facets.items()}
    arrays["category"] = parts.category.copy()
    origin = parts.origin
    settings: dict[str, Any] = {
        "roles": {
            name: {
                "columns": list(facet.columns),
                "labels": facet.labels.tolist(),
                "parts": [part.tolist() for part in facet.parts],
            }
            | ({} if facet.has_population else {"has_population": False})
            for name, facet in parts.facets.items()
        },
        "scales": [_serialize_scale(scale) for scale in parts.scales],
        "origin": {**asdict(origin), "missing": list(origin.missing), "notes": list(origin.notes)},
        "time": None,
        "covariates": [],
        "unrated": {
            "subjects": list(parts.unrated.subjects),
            "occasions": list(parts.unrated.occasions),
            "covariates": {name: list(values) for name, values in parts.unrated.covariates.items()},
        },
    }
    settings["layout"] = settings["origin"].pop("layout")
    settings["layout"]["unused_column_hashes"] = list(origin.layout.unused_column_hashes)
    if parts.times is not None:
        settings["time"] = {"column": parts.times.column, "are_dates": parts.times.are_dates}
        arrays["time"] = parts.times.values.copy()
    for position, name in enumerate(parts.covariates.columns):
        metadata, arrays[f"covariate_{position}"] = _serialize_covariate(parts.covariates, name)
        missing = parts.covariates.columns[name].missing
        settings["covariates"].append(metadata | {"missing": None if missing is None else list(missing)})
    return settings, arrays


def strip_rows(parts: RatingsParts, occasions: Sequence[Label]) -> RatingsParts:
    """Drop all rows, subjects and notes. An emptied list of labels keeps "" or -1, which records their type."""
    settings, arrays = serialize_ratings(parts)

    def build_placeholder_labels(labels: Sequence[Label]) -> list[Label]:
        return [""] if isinstance(labels[0], str) else [-1]

    subject, occasion = settings["roles"]["subject"], settings["roles"]["occasion"]
    subject |= {
        "labels": build_placeholder_labels(subject["labels"]),
        "parts": list(map(build_placeholder_labels, subject["parts"])),
    }
    occasion["labels"] = list(occasions) or build_placeholder_labels(occasion["labels"])
    settings["origin"] |= {"notes": [], "n_blank": 0, "n_missing": 0}
    del settings["unrated"]
    for covariate in settings["covariates"]:
        covariate["levels"] = covariate["levels"] and []
    return _restore_parts(settings, {name: array[:0] for name, array in arrays.items()})


def deserialize_ratings(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> RatingsParts:
    try:
        return _restore_parts(settings, arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise DataError(f"The stored ratings are damaged ({type(error).__name__}: {error}).") from error


def _serialize_scale(scale: ItemScale) -> dict[str, Any]:
    stored = asdict(scale) | {"categories": list(scale.categories), "label_points": list(scale.label_points)}
    return {key: value for key, value in stored.items() if value != []}


def _serialize_covariate(covariates: Covariates, name: str) -> tuple[dict[str, Any], np.ndarray]:
    """Store numbers unchanged, text as indices into its levels, and an invalid column as its error message."""
    try:
        values = covariates.get_rating_values(name)
    except DataError as error:
        return {"name": name, "levels": [], "problem": str(error)}, np.full_like(covariates.rows, -1)
    if values.dtype.kind in "if":
        column = covariates.columns[name]
        has_sentinels = bool(column.find_sentinels(column.parse_values(name)))
        return {"name": name, "levels": None, "problem": None, "has_sentinels": has_sentinels}, values.to_numpy(
            copy=True
        )
    codes, cells = factorize_cells(values)
    return {"name": name, "levels": list(map(format_cell, cells)), "problem": None}, codes


def _restore_parts(settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> RatingsParts:
    n_ratings = len(arrays["category"])

    def read_array(name: str) -> np.ndarray:
        values = np.array(arrays[name])
        if values.shape != (n_ratings,):
            raise ValueError(f"{name} has the wrong length")
        return values

    def read_codes(name: str, limit: int | np.ndarray) -> np.ndarray:
        # Compiled code indexes with these and checks no bounds.
        values = read_array(name)
        if not ((values >= 0) & (values < limit)).all():
            raise ValueError(f"{name} is out of range")
        return values.astype(np.int32)

    facets = {}
    for name in dict.fromkeys([*ROLES, *settings["roles"]]):
        facet = settings["roles"][name]
        labels, parts = build_label_index(facet["labels"]), tuple(map(build_label_index, facet["parts"]))
        codes = read_codes(name, len(labels))
        facets[name] = Facet(labels, codes, tuple(facet["columns"]), parts, facet.get("has_population", True))
    scales = tuple(
        ItemScale(**{**s, "categories": tuple(s["categories"]), "label_points": tuple(s.get("label_points", ()))})
        for s in settings["scales"]
    )
    limits = np.array([len(s.categories) for s in scales])[facets["item"].codes]
    category = read_array("category") if scales[0].is_continuous else read_codes("category", limits)
    times = Times(values=read_array("time"), **settings["time"]) if settings["time"] else None
    columns = {}
    for position, column in enumerate(settings["covariates"]):
        values = read_array(f"covariate_{position}")
        if column["levels"] is not None:
            values = pd.Categorical.from_codes(values, column["levels"])
        missing = None if column.get("missing") is None else tuple(column["missing"])
        columns[column["name"]] = Covariate(
            pd.Series(values), problem=column["problem"], missing=missing, is_verbatim=not column.get("has_sentinels")
        )
    stored = settings["origin"]
    origin = Origin(
        **{**stored, "missing": tuple(stored["missing"]), "notes": tuple(stored["notes"])},
        layout=FittedLayout(**settings.get("layout", {})),
    )
    unrated = UnratedVisits(**settings.get("unrated", {}))
    return RatingsParts(facets, scales, times, Covariates(columns, np.arange(n_ratings)), category, origin, unrated)
