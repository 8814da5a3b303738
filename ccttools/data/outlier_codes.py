"""Detection of outlier codes, such as 99 or -9, on an undeclared scale."""

from collections.abc import Mapping, Sequence
from itertools import product

_MAX_OUTLIERS_PER_TAIL = 4
_MIN_SPAN_WITH_OUTLIERS = 7
_MIN_SLIDER_VALUES = 12
_COMMON_MISSING_CODES = {77, 88, 97, 98, 99}
_COMMON_SCALES = {(0, 1), (0, 3), (0, 4), (0, 10), (1, 3), (1, 4), (1, 5), (1, 7), (1, 9), (1, 10)}
_MAX_SHORT_SCALE_SPAN, _MIN_EXPECTED_COUNT, _SAMPLING_ALLOWANCE = 12, 5, 2


def find_outlier_codes(values: Sequence[int]) -> list[int]:
    """Return the outliers among `values`, which are unique integers in ascending order."""
    for n_low, n_high in sorted(product(range(_MAX_OUTLIERS_PER_TAIL + 1), repeat=2), key=sum)[1:]:
        end = len(values) - n_high
        if n_low >= end:
            continue
        low, core, high = values[:n_low], values[n_low:end], values[end:]
        if (
            _is_plausible_scale(core, n_low + n_high)
            and (not low or _are_low_outliers(low, core))
            and (not high or _are_high_outliers(high, core))
        ):
            # `core` may contain further outliers, as with 9 and 99 among 1 to 5.
            return sorted([*low, *high, *find_outlier_codes(core)])
    return []


def find_rare_codes(counts: Mapping[int, int]) -> list[int]:
    """Return codes just outside a short scale whose `counts` are inconsistent with the adjacent categories."""
    values = sorted(counts)
    low, high = values[0], values[-1]
    if len(values) < 3 or high - low > _MAX_SHORT_SCALE_SPAN:
        return []
    # Codes beyond an unused category with a high expected count, such as 7 and 8 with a scale of 1 to 5.
    end = next((value for value in values if value + 1 not in counts), high)
    if 3 <= end - low < high - low and (beyond := [value for value in values if value > end]):
        is_unused_by_chance = _extrapolate_count(counts, end, -1) < _MIN_EXPECTED_COUNT
        is_common = (low, end) in _COMMON_SCALES | {(0, 5), (0, 6), (1, 6)}
        if is_common and not is_unused_by_chance and len(beyond) <= 3:
            return sorted([*find_rare_codes({value: counts[value] for value in values if value <= end}), *beyond])
    # Codes adjacent to the scale, such as 0 or 6 with a scale of 1 to 5.
    rare = []
    for value, step, remainder in ((low, 1, (low + 1, high)), (high, -1, (low, high - 1))):
        is_code = value in (0, -1) and high > 1 if step == 1 else remainder in _COMMON_SCALES
        is_full_range_common = (low, high) in _COMMON_SCALES
        if is_code and (step == 1 or not is_full_range_common):
            # The evidence must be stronger unless the code turns a common scale into an uncommon one.
            is_suspect = step == 1 and remainder in _COMMON_SCALES and not is_full_range_common
            ratio = 25 if high - low == 2 else 5 if is_suspect else 12
            rare += [value] if counts[value] * ratio <= _extrapolate_count(counts, value + step, step) else []
    return rare


def _extrapolate_count(counts: Mapping[int, int], end: int, inward: int) -> float:
    """Return a low estimate of the count one step beyond `end`, from the three counts up to it."""
    first, second, third = (counts.get(end + distance * inward, 0) for distance in range(3))
    if not first or not second:
        return first
    # The counts of a normal distribution have constant second differences on the log scale.
    normal_tail = _SAMPLING_ALLOWANCE * third * (first / second) ** 3 if third else second
    return min(first, first**2 / second, normal_tail)


def _is_plausible_scale(core: Sequence[int], outlier_count: int) -> bool:
    """Whether `core` can be the scale. Outliers may outnumber its categories, as in 0, 1, 97, 98, 99."""
    return outlier_count <= len(core) + 1 and core[-1] >= 0 and core[0] not in _COMMON_MISSING_CODES


def _are_low_outliers(low: Sequence[int], core: Sequence[int]) -> bool:
    if low[-1] >= 0:
        return False
    gap = core[0] - low[-1]
    # A scale with negative categories is roughly symmetric about zero, and has no gap there.
    is_asymmetric = core[0] >= 0 and gap > 1 and core[-1] >= -3 * low[0]
    return is_asymmetric or _is_large_gap(gap, core, core[-1] - low[0])


def _are_high_outliers(high: Sequence[int], core: Sequence[int]) -> bool:
    gap = high[0] - core[-1]
    if high[-1] <= 100 and (len(core) >= _MIN_SLIDER_VALUES or core[-1] > 20):
        return gap > core[-1] - core[0] and _COMMON_MISSING_CODES.issuperset(high)
    # 10 is a common endpoint and a rare missing code, so it is an outlier only for a short, fully used scale.
    if high[-1] == 10 and (len(core) <= 3 or core[-1] > 5):
        return False
    return _is_large_gap(gap, core, high[-1] - min(core[0], 1))


def _is_large_gap(gap: int, core: Sequence[int], total_span: int) -> bool:
    """Whether `gap` separates outliers from `core`. The threshold is lower if `core` is densely used."""
    span = core[-1] - core[0]
    is_full = len(core) > max(1, span / 2)
    return total_span >= _MIN_SPAN_WITH_OUTLIERS and gap >= (max(3, span / 2) if is_full else max(8, 2 * span))
