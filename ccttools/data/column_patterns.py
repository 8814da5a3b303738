"""Roles taken from column names, by a pattern such as "{rater}_{item}"."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

from ccttools.data.labels import fold_label
from ccttools.data.roles import ROLES
from ccttools.data.summary_rows import is_summary_label
from ccttools.utils.errors import DataError
from ccttools.utils.formatting import format_quoted

type Matches = dict[str, dict[str, str]]

_FIELD = re.compile(r"\{([^{}]*)\}")


def get_pattern_roles(pattern: str) -> list[str]:
    roles = _FIELD.findall(pattern) if isinstance(pattern, str) else []
    if not roles or len(set(roles)) < len(roles) or not set(roles) <= set(ROLES):
        raise DataError(
            f"column_pattern={pattern!r} must contain one or more of {{subject}}, {{item}}, {{rater}} and "
            "{occasion}, each once, as in '{rater}_{item}'."
        )
    return roles


def match_columns(pattern: str, names: Sequence[str], allowed: Mapping[str, Sequence[str]]) -> Matches:
    """Return each role's label for the `names` that match. A role in `allowed` takes only the listed labels."""
    lazy, greedy = (_match_all(pattern, names, allowed, wildcard) for wildcard in (".+?", ".+"))
    if lazy == greedy:
        matches = lazy
    else:
        # The separator occurs within labels too. The correct split has fewer unique labels.
        matches, other = sorted((lazy, greedy), key=lambda split: sum(map(len, _count_labels(split))))
        sizes, other_sizes = ([len(counts) for counts in _count_labels(split)] for split in (matches, other))
        if sum(sizes) == sum(other_sizes) or prod(sizes) > len(matches):
            name = next(name for name in matches if matches[name] != other[name])
            raise DataError(
                f"column_pattern={pattern!r} splits column {name!r} as {matches[name]} or as {other[name]}. "
                "List the labels in items= or raters=."
            )
    if not allowed:
        _reject_unrelated_columns(pattern, matches)
    for name, labels in matches.items():
        if any(role not in allowed and is_summary_label(label) for role, label in labels.items()):
            raise DataError(
                f"column_pattern={pattern!r} also matches {name!r}, which may summarize other columns. "
                "List the labels of the columns that hold ratings in items= or raters=."
            )
    return matches


def _match_all(pattern: str, names: Sequence[str], allowed: Mapping[str, Sequence[str]], wildcard: str) -> Matches:
    parts = _FIELD.split(pattern)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [f"(?P<{role}>{'|'.join(map(re.escape, allowed.get(role, ()))) or wildcard})" for role in parts[1::2]]
    expression = re.compile("".join(parts), re.IGNORECASE | re.DOTALL)
    # "A_Tone" and "B_tone" name one item, in the listed spelling or else the first.
    spellings = {(role, fold_label(label)): label for role, labels in allowed.items() for label in labels}
    return {
        name: {
            role: spellings.setdefault((role, fold_label(label)), label.strip())
            for role, label in match.groupdict().items()
        }
        for name in names
        if (match := expression.fullmatch(name))
    }


def _count_labels(matches: Matches) -> list[Counter[str]]:
    roles = next(iter(matches.values()), {})
    return [Counter(labels[role] for labels in matches.values()) for role in roles]


def _reject_unrelated_columns(pattern: str, matches: Matches) -> None:
    """A covariate such as "birth_year" matches "{rater}_{item}", but shares no label with another column."""
    counts = _count_labels(matches)
    if len(counts) < 2 or len(matches) < 2:
        return
    unrelated = [
        name
        for name, labels in matches.items()
        if sum(
            count[label] == 1 and max(count.values()) > 1 for count, label in zip(counts, labels.values(), strict=True)
        )
        >= max(sum(max(count.values()) > 1 for count in counts), 1)
    ]
    if unrelated:
        raise DataError(
            f"column_pattern={pattern!r} also matches {format_quoted(unrelated)}, whose labels occur in no other "
            "column. List the labels of the columns that hold ratings in items= or raters=."
        )
