"""The designs of a study, with a table of the options that distinguish them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ccttools.data import Ratings
from ccttools.studies.designs import complete_design, sparse_design
from ccttools.utils.errors import DataError


@dataclass(frozen=True, eq=False)
class Grid:
    table: pd.DataFrame
    designs: list[Ratings]

    @classmethod
    def from_designs(cls, designs: "Grid | Ratings | Mapping[Any, Ratings]") -> "Grid":
        if isinstance(designs, Grid):
            return designs
        designs_by_name = designs if isinstance(designs, Mapping) else {1: designs}
        if not designs_by_name or not all(isinstance(design, Ratings) for design in designs_by_name.values()):
            raise DataError("designs must be a design, a dict of designs by name, or the result of cct.design_grid.")
        return cls(pd.DataFrame({"design": list(designs_by_name)}), list(designs_by_name.values()))


def design_grid(make: Callable[..., Ratings] | None = None, /, **options: Any) -> Grid:
    """Build a design for each combination of option values, for `run_study`.

    Parameters
    ----------
    make : callable, optional
        A function from the options to a design. The default is `sparse_design` if `raters_per_subject` is among
        the options, and otherwise `complete_design`.
    **options
        Passed to `make`. Lists, ranges and arrays are crossed. Other values, such as a tuple of labels, are constant.

    Returns
    -------
    Grid
        The `designs`, and a `table` with a row of options for each.

    Examples
    --------
    >>> designs = cct.design_grid(subjects=60, items=[4, 8], raters=6, raters_per_subject=[2, 4])
    """
    if make is None:
        make = sparse_design if "raters_per_subject" in options else complete_design
    axes = {name: list(v) for name, v in options.items() if isinstance(v, list | range | np.ndarray)}
    for name, values in axes.items():
        if not values or not all(isinstance(value, Real | str) for value in values) or len(set(values)) < len(values):
            raise DataError(f"{name}= must list one or more different numbers or names to try, not {values!r}.")
    rows: list[dict[str, Any]] = [options | dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    scalar_names = [name for name, value in rows[0].items() if isinstance(value, Real | str)]
    table = pd.DataFrame(
        {"design": range(1, len(rows) + 1), **{name: [row[name] for row in rows] for name in scalar_names}}
    )
    return Grid(table, Grid.from_designs(dict(enumerate(make(**row) for row in rows))).designs)
