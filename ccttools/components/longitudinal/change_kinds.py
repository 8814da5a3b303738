"""Selection of the change component from a name or a design."""

from typing import Any

from ccttools.components.longitudinal import timeline
from ccttools.components.longitudinal.change import Change, NoChange
from ccttools.components.longitudinal.steps import MAX_STEP_OCCASIONS, Steps
from ccttools.components.longitudinal.timed_change import Drift, Trend
from ccttools.design.design import Design
from ccttools.utils.errors import ModelError, require_choice

CHANGE_KINDS: dict[str, type[Change]] = {kind.name: kind for kind in (NoChange, Steps, Trend, Drift)}


def normalize_change(change: Any) -> Change | None:
    if change is None or isinstance(change, Change):
        return change
    if isinstance(change, type) and issubclass(change, Change):
        raise ModelError(f"Write change={change.__name__}(), with brackets.")
    require_choice("change", change, tuple(CHANGE_KINDS))
    return CHANGE_KINDS[change]()


def select_default_change(design: Design) -> Change:
    """Return `Steps` if subjects share their occasions, else `Drift`; `NoChange` if each subject has one visit."""
    shared = timeline.has_shared_occasions(design) and design.count_levels("occasion") <= MAX_STEP_OCCASIONS
    change = Steps() if shared else Drift()
    return change if design.count_levels("visit") > design.count_levels("subject") else NoChange()
