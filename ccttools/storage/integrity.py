"""Detection of damage in a saved fit, before the HDF5 library can hang on it or return fill values."""

import hashlib
import mmap
import re
import struct
from collections.abc import Buffer
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# Offset of the end-of-file address, by superblock version (HDF5 File Format Specification, section II.A).
END_ADDRESS_OFFSETS = {0: 40, 1: 44, 2: 28, 3: 28}
HEAP_SIGNATURE, HEAP_HEADER_SIZE = b"GCOL\x01\0\0\0", 16


def compute_trailer(content: Buffer) -> bytes:
    """Return the checksum that is appended to `content`. HDF5 readers ignore bytes past the end-of-file address."""
    return b"ccttools sha256 " + hashlib.sha256(content).hexdigest().encode()


def verify_file(path: Path) -> None:
    """Raise ValueError, or one of h5py's errors, if the file is not intact HDF5."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if len(content) < 64 or content[:8] != HDF5_SIGNATURE or content[8] not in END_ADDRESS_OFFSETS:
            raise ValueError("no HDF5 signature")
        (end,) = struct.unpack_from("<Q", content, END_ADDRESS_OFFSETS[content[8]])
        if end > len(content):
            raise ValueError(f"{len(content):,} of {end:,} bytes")
        if end < len(content):
            with memoryview(content)[:end] as body:
                if content[end:] != compute_trailer(body):
                    raise ValueError("SHA-256 checksum mismatch")
            return
        # Formats 1 and 2, and files that another program has rewritten, have no trailer.
        for start in [match.start() for match in re.finditer(re.escape(HEAP_SIGNATURE), content)]:
            _verify_global_heap(content, start)
    with h5py.File(path) as hdf5:
        hdf5.visititems(_verify_chunks)


def verify_coordinates(tree: xr.DataTree) -> None:
    """Raise ValueError for zeroed labels, which no Fletcher-32 checksum covers. A valid index has at most one."""
    for node in tree.subtree:
        for name, coordinate in node.coords.items():
            is_index, is_text = name in node.dims, coordinate.dtype.kind in "UO"
            zero_count = np.count_nonzero(coordinate.values == ("" if is_text else 0))
            if (is_index and zero_count > 1) or (is_text and not is_index and zero_count):
                raise ValueError(f"zeroed labels in {node.path}/{name}")


def _verify_global_heap(content: mmap.mmap, start: int) -> None:
    """The objects must fill their collection (section III.E). HDF5 loops forever on a zeroed object header."""
    end = start + int.from_bytes(content[start + 8 : start + HEAP_HEADER_SIZE], "little")
    offset = start + HEAP_HEADER_SIZE
    while offset + HEAP_HEADER_SIZE <= end <= len(content):
        index, size = struct.unpack_from("<H6xQ", content, offset)
        if index == 0:  # free space, whose size includes its header
            if offset + size != end:
                raise ValueError(f"invalid heap object at byte {offset:,}")
            return
        offset += HEAP_HEADER_SIZE + -(-size // 8) * 8
    if not offset <= end <= len(content):
        raise ValueError(f"invalid heap at byte {start:,}")


def _verify_chunks(name: str, node: h5py.HLObject) -> None:
    """A normal read returns fill values for a chunk that its index has lost. A direct read raises an error."""
    if isinstance(node, h5py.Dataset) and node.fletcher32 and node.size:
        for slices in node.iter_chunks():
            skipped_filters, _ = node.id.read_direct_chunk(tuple(axis.start for axis in slices))
            if skipped_filters:
                raise ValueError(f"a chunk of {name} has no checksum")
