"""A fit as one netCDF file. `docs/file-format.md` describes it."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr

from ccttools.components.raters.halo import FOLLOWS_LOADINGS
from ccttools.components.thresholds import GAPS_SHARE_UNIT
from ccttools.data import Ratings
from ccttools.design.crossings import select_facet_dims
from ccttools.graph.capability import Capability
from ccttools.graph.component import Component
from ccttools.graph.specification import ModelSpecification
from ccttools.inference.convergence import Convergence
from ccttools.posterior.arviz_layout import build_tree
from ccttools.posterior.draws import THINNED_GROUP
from ccttools.posterior.metadata import Record
from ccttools.posterior.posterior import Posterior
from ccttools.storage.anonymization import anonymize_fit
from ccttools.storage.integrity import compute_trailer, verify_coordinates, verify_file
from ccttools.storage.model_json import deserialize_model, is_built_in, serialize_model
from ccttools.tables.change import UNPOOLED_DRAWS
from ccttools.tables.judge_statistics import JUDGE_STATISTICS
from ccttools.tables.judged_subjects import JUDGED_SUBJECTS
from ccttools.tables.points import AVERAGE_RATINGS, RATER_POINTS
from ccttools.tables.reliability import VARIANCE_PROPORTIONS
from ccttools.tables.unpooled_scores import SCORE_MOMENTS
from ccttools.tables.unrated import UNRATED_SCORES
from ccttools.utils.errors import DataError, ModelError
from ccttools.utils.files import write_file

FORMAT_VERSION = 3
HEADER_ATTRIBUTE, RATINGS_GROUP, MEANS_GROUP = "ccttools", "ccttools_ratings", "ccttools_means"
ALL_RATINGS_GROUP = "ccttools_all_ratings"
# These are computed from the model's graph, so they are saved if loading may be unable to rebuild it.
DERIVED = {
    result.name: result
    for result in (
        *(AVERAGE_RATINGS, RATER_POINTS, VARIANCE_PROPORTIONS, SCORE_MOMENTS, UNPOOLED_DRAWS, UNRATED_SCORES),
        *(JUDGED_SUBJECTS, JUDGE_STATISTICS),
    )
}


def save_fit(fit: Posterior, path: str | PathLike[str], subjects: bool = True) -> None:
    write_file(path, *serialize_fit(fit, subjects))


def serialize_fit(fit: Posterior, subjects: bool = True) -> tuple[memoryview, bytes]:
    """Return the netCDF content and its checksum trailer. It is built in memory, as HDF5 crashes on a full disk."""
    fit = fit if subjects else anonymize_fit(fit)
    settings, arrays = fit.ratings.to_state()
    groups = {name: node.to_dataset() for name, node in fit.idata.children.items()}
    header = {
        "format": FORMAT_VERSION,
        "model": serialize_model(fit.model),
        "ratings": settings,
        "record": asdict(fit.record),
    }
    if fit.anonymized_design is not None:
        means = groups.pop(THINNED_GROUP, xr.Dataset())
        dims = {name: variable.dims for name, variable in means.items()}
        header["private"] = {
            **fit.anonymized_design,
            "means": dims,
            "arrays": {k: str(v.dtype) for k, v in arrays.items()},
        }
        groups[MEANS_GROUP] = means.squeeze(select_facet_dims(map(str, means.dims), "subject"))
        groups |= {f"ccttools_{name}": table for name, table in fit.cache.items()}
    else:
        groups[RATINGS_GROUP] = _convert_to_dataset(arrays)
    if fit.all_ratings is not None:
        header["all_ratings"], all_arrays = fit.all_ratings.to_state()
        groups[ALL_RATINGS_GROUP] = _convert_to_dataset(all_arrays)
    if not is_built_in(fit.model) and fit.has_subjects and Capability.CLASSES not in fit.model.traits:
        # Tables must open without the user's classes.
        required_variables = {"score_range": "score", "own_scores": "visit_score"}
        required_variables |= dict.fromkeys([JUDGED_SUBJECTS.name, JUDGE_STATISTICS.name], "judge_slope")
        needed = [
            name
            for name in DERIVED
            if name not in required_variables or required_variables[name] in fit.idata["posterior"]
        ]
        groups |= {f"ccttools_{name}": fit.get_derived_result(DERIVED[name]) for name in needed}
    tree = xr.DataTree.from_dict(groups)
    tree.attrs[HEADER_ATTRIBUTE] = json.dumps(header)
    checksums = {
        f"/{group}": {
            name: {"fletcher32": True} for name, v in dataset.items() if v.size and v.ndim and v.dtype.kind in "biuf"
        }
        for group, dataset in groups.items()
    }
    content = tree.to_netcdf(engine="h5netcdf", encoding=checksums)
    return content, compute_trailer(content)


def load_fit(
    path: str | PathLike[str], components: Iterable[type[Component]], model_class: type[ModelSpecification]
) -> Posterior:
    """Read a file of any format version. The model is restored as an instance of `model_class`."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file {str(path)!r}.")
    try:
        verify_file(file)
        tree = xr.load_datatree(file, engine="h5netcdf")
        verify_coordinates(tree)
    except PermissionError:
        raise
    except (OSError, ValueError, LookupError, RuntimeError, TypeError, AttributeError) as error:
        raise DataError(f"{file.name} is not a saved fit, or is cut short or damaged ({error}).") from None
    if HEADER_ATTRIBUTE not in tree.attrs:
        raise DataError(f"{file.name} is a netCDF file, but not a fit saved by ccttools.")
    try:
        header = json.loads(tree.attrs[HEADER_ATTRIBUTE])
        if header["format"] > FORMAT_VERSION:
            raise DataError(
                f"{file.name} has format version {header['format']}, and this ccttools reads up to "
                f"{FORMAT_VERSION}. Upgrade ccttools to open it."
            )
        groups = {name: node.to_dataset().drop_encoding() for name, node in tree.children.items()}
        if private := header.get("private"):
            arrays = {name: np.empty(0, dtype) for name, dtype in private.pop("arrays").items()}
            groups |= _restore_means(groups.pop(MEANS_GROUP), private.pop("means"))
        else:
            arrays = _convert_to_arrays(groups.pop(RATINGS_GROUP))
        all_ratings = None
        if "all_ratings" in header:
            all_ratings = Ratings.from_state(header["all_ratings"], _convert_to_arrays(groups.pop(ALL_RATINGS_GROUP)))
        cache = {name: groups.pop(f"ccttools_{name}") for name in DERIVED if f"ccttools_{name}" in groups}
        record = header["record"]
        if header["format"] == 1:
            record["choices"][FOLLOWS_LOADINGS] = False
        if header["format"] < 3:
            record["choices"][GAPS_SHARE_UNIT] = False
        record["convergence"] = record["convergence"] and Convergence(**record["convergence"])
        model, ratings = (
            deserialize_model(header["model"], components, model_class),
            Ratings.from_state(header["ratings"], arrays),
        )
        is_current = private or header["format"] >= 3
        idata = xr.DataTree.from_dict(groups) if is_current else build_tree(groups, ratings)
        return Posterior(model, ratings, idata, Record(**record), cache, private or None, all_ratings)
    except DataError, ModelError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{file.name} is damaged: its description of the fit is incomplete ({error!r}).") from None


def _convert_to_dataset(arrays: dict[str, np.ndarray]) -> xr.Dataset:
    return xr.Dataset({name: ("observation", array) for name, array in arrays.items()})


def _convert_to_arrays(dataset: xr.Dataset) -> dict[str, np.ndarray]:
    return {str(name): variable.values for name, variable in dataset.items()}


def _restore_means(saved: xr.Dataset, dims: dict[str, list[str]]) -> dict[str, xr.Dataset]:
    """Return the group of means over forms or ratings, with each averaged dim restored at length 1."""
    means = {name: saved[name].expand_dims(select_facet_dims(d, "subject")).transpose(*d) for name, d in dims.items()}
    return {THINNED_GROUP: xr.Dataset(means)} if means else {}
