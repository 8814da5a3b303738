"""Text keys for the entries of a variable, by which two fits with different levels are matched."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from ccttools.design.design import Design, format_group_labels
from ccttools.graph.labelled_values import LabelAliases

KEY_SEPARATOR = "\t"


def list_entry_keys(design: Design, dims: Sequence[str], aliases: LabelAliases) -> pd.Index:
    """Return a key for each entry of a flattened table over `dims`."""
    axes = [part for dim in dims for part in (("item", "gap") if dim == "item_gap" else (dim,))]
    levels = [join_labels(pd.DataFrame(aliases[x]) if x in aliases else design.build_label_table(x)) for x in axes]
    return pd.Index([KEY_SEPARATOR.join(parts) for parts in product(*levels)], dtype=object)


def join_labels(table: pd.DataFrame) -> list[str]:
    """Return a key for each row of `table`, whose columns are labels."""
    columns = (format_group_labels(column) for _, column in table.items())
    return [KEY_SEPARATOR.join(parts) for parts in zip(*columns, strict=True)]
