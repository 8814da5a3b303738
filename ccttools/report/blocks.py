"""The block types of a report. They hold plain text, which the template escapes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ccttools.checks.result import Status
from ccttools.report.images import Image
from ccttools.report.tables import Table


@dataclass(frozen=True)
class Finding:
    """A message with a status, and optional blocks of evidence."""

    kind: ClassVar[str] = "finding"
    status: Status
    title: str
    text: str
    evidence: Sequence["Block"] = ()


@dataclass(frozen=True)
class Listing:
    kind: ClassVar[str] = "listing"
    text: str


@dataclass(frozen=True)
class Collapsible:
    """Blocks in a `<details>` element that is initially collapsed."""

    kind: ClassVar[str] = "folded"
    title: str
    blocks: Sequence["Block"]


type Block = str | Table | Image | Finding | Listing | Collapsible


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def build_sections(blocks_by_title: Mapping[str, Iterable[Block]]) -> list[Section]:
    """Return a section for each title that has at least one block."""
    return [Section(title, block_list) for title, blocks in blocks_by_title.items() if (block_list := list(blocks))]
