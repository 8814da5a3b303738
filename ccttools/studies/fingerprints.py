"""Digests of designs, parameters and models, which detect a change in a study's settings."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ccttools.data import Ratings
from ccttools.studies.fitter import Candidate, resolve_candidate
from ccttools.utils.errors import DataError, ModelError


def compute_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_convert_to_json).encode()).hexdigest()[:16]


def compute_model_digest(candidate: Candidate, ratings: Ratings) -> str:
    """Hash the model's repr and ratings simulated from it, so that a change in a component's code is detected too."""
    parts: list[Any] = []
    try:
        model = resolve_candidate(candidate, ratings)
        parts += [re.sub(" at 0x[0-9a-f]+", "", repr(part)) for part in (model, *model.components)]
        parts.append(model.simulate(ratings, seed=0).ratings)
    except (DataError, ModelError, NotImplementedError) as error:
        parts.append(str(error))
    return compute_digest(parts)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Ratings):
        return value.to_state()
    if isinstance(value, xr.DataArray):
        return [value.dims, value.values, {dim: labels.tolist() for dim, labels in value.indexes.items()}]
    if isinstance(value, pd.Series | pd.DataFrame):
        return [value.to_numpy(), [labels.tolist() for labels in value.axes]]
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)
