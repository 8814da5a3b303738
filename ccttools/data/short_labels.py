"""Long labels, such as complete survey questions, shortened for plots."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

MAX_LABEL_LENGTH = 32


def shorten_label(label: object, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return one line, truncated in the middle, since long labels often differ only at one end."""
    text, half = "".join(c if c.isprintable() else " " for c in str(label)), max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def shorten_labels(labels: Iterable[object], max_length: int = MAX_LABEL_LENGTH) -> list[str]:
    """Shorten labels so that different ones stay different. Those that would collide show where they differ."""
    texts = list(map(str, labels))
    shortened = {text: shorten_label(text, max_length) for text in texts}
    for group in _find_collisions(shortened):
        shortened |= zip(group, (shorten_label(text, max_length) for text in _drop_shared_words(group)), strict=True)
    for group in _find_collisions(shortened):
        shortened |= {text: f"{shortened[text]} ({number})" for number, text in enumerate(group, start=1)}
    return [shortened[text] for text in texts]


def _find_collisions(shortened: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for text, short_text in shortened.items():
        groups[short_text].append(text)
    return [group for group in groups.values() if len(group) > 1]


def _drop_shared_words(texts: Sequence[str]) -> list[str]:
    words = [re.findall(r"[^\W_]+|.", text, re.DOTALL) for text in texts]
    start = _count_shared(words)
    end = _count_shared([row[start:][::-1] for row in words])
    return ["…" * bool(start) + "".join(row[start : len(row) - end]) + "…" * bool(end) for row in words]


def _count_shared(rows: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))))
