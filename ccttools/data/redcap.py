"""REDCap's event names. An export lists each record's events in the order of the study."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from ccttools.data.cells import Cell

_ARM_SUFFIX = re.compile(r"(?:_arm_(\d+)| \(Arm (\d+): .*\))$")


def is_event_column(name: str, labels: Sequence[Cell]) -> bool:
    return name.casefold() in ("redcap_event_name", "event name") or all(_ARM_SUFFIX.search(str(x)) for x in labels)


def merge_arms(cells: Sequence[Cell], fitted_labels: Sequence[Cell] | None) -> Sequence[Cell]:
    """With several arms, "week_2_arm_1" and "week_2_arm_2" are the one occasion "week_2"."""
    arms = {match[0] if (match := _ARM_SUFFIX.search(str(cell))) else None for cell in cells}
    is_merged = len(arms) > 1 if fitted_labels is None else not _ARM_SUFFIX.search(str(fitted_labels[0]))
    return [_ARM_SUFFIX.sub("", str(cell)) for cell in cells] if is_merged and None not in arms else cells


def find_event_order(record: np.ndarray, event: np.ndarray) -> list[int] | None:
    """Return the only order of the event codes that agrees with every record's rows, or None."""
    rows = pd.DataFrame({"record": record, "event": event}).drop_duplicates()
    pairs = rows.assign(previous=rows.groupby("record")["event"].shift(fill_value=-1))[["previous", "event"]]
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for previous, current in pairs.drop_duplicates().to_numpy().tolist():
        sorter.add(current, previous)
    try:
        sorter.prepare()
    except CycleError:
        return None
    order: list[int] = []
    while ready := sorter.get_ready():
        if len(ready) > 1:
            return None
        order += ready
        sorter.done(*ready)
    return order[1:]
