"""The error types for invalid input, and validation of arguments."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class DataError(ValueError):
    """The ratings, covariates or a saved file are invalid or ambiguous.

    A subclass of `ValueError`.

    Examples
    --------
    >>> try:
    ...     ratings = cct.Ratings.from_long("ratings.csv", subject="patient", rater="rater")
    ... except cct.DataError as error:
    ...     print(error)
    """


class ModelError(ValueError):
    """The model specification or an argument is invalid, or the model does not apply to the data.

    A subclass of `ValueError`.

    Examples
    --------
    >>> try:
    ...     fit = cct.fit(ratings)
    ... except cct.ModelError as error:
    ...     print(error)
    """


class IdentifiabilityError(ModelError):
    """The design does not identify a component of the model."""


def suggest_nearest_name(name: object, options: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" for the option most like `name`, or "" if none is close."""
    by_lower_case = {str(option).casefold(): str(option) for option in options}
    matches = get_close_matches(str(name).casefold(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[matches[0]]!r}?" if matches else ""


def is_real_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def require_probability(name: str, value: Any) -> None:
    if not (is_real_number(value) and 0 < value < 1):
        raise ModelError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")


def require_integer(name: str, value: object, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ModelError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def require_choice(name: str, value: Any, options: tuple[Any, ...]) -> None:
    if not isinstance(value, Hashable) or value not in options:
        raise ModelError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
