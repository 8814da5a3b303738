"""Fitting of a candidate, which is a model or a function from ratings to a model."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from ccttools.api.facades import Fit, Model
from ccttools.data import Ratings
from ccttools.inference.options import Options
from ccttools.posterior.metadata import ConvergenceWarning
from ccttools.utils.errors import ModelError, suggest_nearest_name

type Candidate = Model | Callable[[Ratings], Model]

CONVERGED, NOT_CONVERGED, FAILED = "converged", "not converged", "failed"


class Sampling(Options):
    """The sampling options of a study's fits."""

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Sampling":
        option_names = [field.name for field in fields(cls)]
        for name in options:
            if name not in option_names:
                raise ModelError(
                    f"There is no option {name!r}.{suggest_nearest_name(name, option_names)} Fits take "
                    f"{', '.join(option_names)}."
                )
        return cls(**options)

    def fit_candidate(self, candidate: Candidate, ratings: Ratings, seed: int, cores: int) -> Fit:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the tables report it
            return resolve_candidate(candidate, ratings).fit(
                ratings, seed=seed, cores=cores, progress=False, **vars(self)
            )

    def try_fit(self, candidate: Candidate, ratings: Ratings, seed: int, cores: int) -> tuple[Fit | None, dict]:
        """Return the fit, or None if it fails, and a row with its status, message and seconds."""
        started = time.perf_counter()
        try:
            fit = self.fit_candidate(candidate, ratings, seed, cores)
        except (ValueError, ArithmeticError) as error:  # other exceptions are not caused by the data
            return None, build_failure_row(error) | {"seconds": time.perf_counter() - started}
        status, message = (CONVERGED, "") if fit.converged else (NOT_CONVERGED, fit.record.verdict)
        return fit, {"status": status, "message": message, "seconds": time.perf_counter() - started}


def build_failure_row(error: Exception) -> dict[str, Any]:
    public_type = ModelError if isinstance(error, ModelError) else type(error)
    return {"status": FAILED, "message": f"{public_type.__name__}: {error}", "seconds": 0.0}


def summarize_failures(statuses: pd.Series) -> str | None:
    counts = statuses.value_counts().drop(CONVERGED, errors="ignore")
    return ", ".join(f"{count} of {len(statuses)} fits {status}" for status, count in counts.items()) or None


def require_candidate(candidate: Any) -> None:
    if not isinstance(candidate, Model) and not callable(candidate):
        raise ModelError(f"Expected a Model, a function that returns one, or a dict of them, not {candidate!r}.")


def resolve_candidate(candidate: Candidate, ratings: Ratings) -> Model:
    model = candidate if isinstance(candidate, Model) else candidate(ratings)
    if not isinstance(model, Model):
        raise ModelError(f"The function must return a Model, not {type(model).__name__}.")
    return model
